# cython: boundscheck=False
"""A dense linear layer. Bounds checks would prevent vectorization, so each call validates whole vectors instead."""

from typing import Any

from ..arrays import make_doubles


class DenseLayer:
    """output = bias + vector × weights, where `weights` is flat, with a row for each input. It is immutable."""

    def __init__(self, weights: Any, bias: Any) -> None:
        self.weights, self.bias = weights, bias
        self.output_count = len(bias)
        if not self.output_count or len(weights) % self.output_count:
            raise ValueError(f"{len(weights)} weights do not fill rows of {self.output_count} outputs")
        self.input_count = len(weights) // self.output_count

    def transpose(self) -> "DenseLayer":
        """Return the layer, with no bias, that propagates gradients from the outputs to the inputs."""
        result = make_doubles(len(self.weights), 0.0)
        weights = result
        for row in range(self.input_count):
            for column in range(self.output_count):
                weights[column * self.input_count + row] = self.weights[row * self.output_count + column]
        return DenseLayer(result, make_doubles(self.input_count, 0.0))

    def compute_outputs(self, vector: Any, output: Any, rows: Any) -> None:
        """Write to `output`, and skip the zeros of `vector`, which follow a ReLU. `rows` is scratch space."""
        width, count = self.output_count, 0
        if len(vector) < self.input_count or len(rows) < self.input_count or len(output) < width:
            raise IndexError("vector, output or rows is too short")
        for row in range(self.input_count):
            rows[count] = row
            count += vector[row] != 0.0
        for column in range(width):
            output[column] = self.bias[column]
        for index in range(0, count - 3, 4):
            a, b, c, d = rows[index], rows[index + 1], rows[index + 2], rows[index + 3]
            value_a, value_b, value_c, value_d = vector[a], vector[b], vector[c], vector[d]
            for column in range(width):
                first = value_a * self.weights[a * width + column] + value_b * self.weights[b * width + column]
                second = value_c * self.weights[c * width + column] + value_d * self.weights[d * width + column]
                output[column] += first + second
        for index in range(count - count % 4, count):
            a = rows[index]
            value_a = vector[a]
            for column in range(width):
                output[column] += value_a * self.weights[a * width + column]
