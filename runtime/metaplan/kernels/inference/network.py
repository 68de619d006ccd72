"""A perceptron with one hidden layer, whose outputs are evaluated individually."""

from math import asinh
from typing import Any

from ... import numerics
from ..arrays import make_doubles

MAX_SCALED_INPUT = numerics.MAX_SCALED_INPUT


class QuantizedLayer:
    """A linear layer with int8 weights: output[i] = bias[i] + scale[i] × dot(weights[i], vector)."""

    def __init__(self, input_count: int, weights: Any, scale: Any, bias: Any) -> None:
        self.input_count = input_count
        self.output_count = len(bias)
        self.weights = weights
        self.scale = scale
        self.bias = bias

    def compute_output(self, row: int, vector: Any) -> float:
        """Return output[row]. Four accumulators shorten the dependency chain of the additions."""
        weights, offset = self.weights, row * self.input_count
        sum0 = sum1 = sum2 = sum3 = 0.0
        unrolled_count = self.input_count - self.input_count % 4
        for index in range(0, unrolled_count, 4):
            sum0 += weights[offset + index] * vector[index]
            sum1 += weights[offset + index + 1] * vector[index + 1]
            sum2 += weights[offset + index + 2] * vector[index + 2]
            sum3 += weights[offset + index + 3] * vector[index + 3]
        for index in range(unrolled_count, self.input_count):
            sum0 += weights[offset + index] * vector[index]
        return self.bias[row] + self.scale[row] * ((sum0 + sum1) + (sum2 + sum3))


class ClampedOutputs:
    """Lazily evaluated, clamped outputs of `layer`. `row_indices` maps a sub-problem to its row, or to -1 for 0.0."""

    def __init__(self, layer: QuantizedLayer, row_indices: Any, minima: Any, maxima: Any, activations: Any) -> None:
        self.layer = layer
        self.row_indices = row_indices
        self.min_values = minima
        self.max_values = maxima
        self.activations = activations

    def compute_output(self, subproblem: int) -> float:
        """Return the clamped output for `subproblem`."""
        row = self.row_indices[subproblem]
        if row < 0:
            return 0.0
        value = self.layer.compute_output(row, self.activations)
        return self.min_values[row] if value < self.min_values[row] else min(self.max_values[row], value)

    def get_min_output(self, subproblem: int) -> float:
        """Return the minimum of `compute_output` for `subproblem` over all contexts."""
        return 0.0 if self.row_indices[subproblem] < 0 else self.min_values[self.row_indices[subproblem]]


class Perceptron:
    """Input x is transformed to asinh((x − centre) × scale), which compresses outliers. A missing input becomes 0."""

    def __init__(self, centre: Any, scale: Any, hidden_layer: QuantizedLayer, output_layer: QuantizedLayer) -> None:
        self.centre = centre
        self.scale = scale
        self.hidden_layer = hidden_layer
        self.output_layer = output_layer

    def compute_hidden(self, inputs: dict[int, float]) -> Any:
        """Return the ReLU activations, which are the input of `output_layer.compute_output`."""
        vector = make_doubles(self.hidden_layer.input_count, 0.0)
        for index, value in inputs.items():
            scaled = (value - self.centre[index]) * self.scale[index]
            vector[index] = asinh(max(-MAX_SCALED_INPUT, min(MAX_SCALED_INPUT, scaled)))
        result = make_doubles(self.hidden_layer.output_count, 0.0)
        hidden = result
        for row in range(self.hidden_layer.output_count):
            total = self.hidden_layer.compute_output(row, vector)
            hidden[row] = total if total > 0.0 else 0.0
        return result
