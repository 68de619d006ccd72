"""The stored form of a perceptron; docs/formats.md describes its fields."""

from array import array
from collections.abc import Mapping, Sequence
from typing import Any

from ..kernels.arrays import to_doubles
from ..kernels.inference.network import Perceptron, QuantizedLayer
from ..numerics import MAX_MAGNITUDE
from ..serialization.fields import Fields, pack_array

MAX_HIDDEN_SCALE = 1e30  # bound on the hidden layer's scales and biases, which prevents overflow
INPUT_KEYS = ("centre", "scale")
LAYER_KEYS = ("first_scale", "first_bias", "last_scale", "last_bias")


class Network:
    """A perceptron with one hidden layer. Each unit has a row of int8 weights, a scale and a bias."""

    def __init__(self, columns: Mapping[str, Sequence[float]], hidden_weights: bytes, output_weights: bytes) -> None:
        self.columns = {key: tuple(columns[key]) for key in (*INPUT_KEYS, *LAYER_KEYS)}
        self.hidden_weights, self.output_weights = hidden_weights, output_weights
        centre, scale, hidden_scale, hidden_bias, output_scale, output_bias = map(to_doubles, self.columns.values())
        self.output_count = len(output_bias)
        hidden_layer = QuantizedLayer(len(centre), array("b", hidden_weights), hidden_scale, hidden_bias)
        output_layer = QuantizedLayer(len(hidden_bias), array("b", output_weights), output_scale, output_bias)
        self.kernel = Perceptron(centre, scale, hidden_layer, output_layer)

    def __reduce__(self) -> tuple[Any, ...]:
        return Network, (self.columns, self.hidden_weights, self.output_weights)

    def predict_scalar(self, inputs: dict[int, float]) -> float:
        """Return the first output for `inputs`, which are by index and may be incomplete."""
        return self.kernel.output_layer.compute_output(0, self.kernel.compute_hidden(inputs))

    def pack(self) -> dict[str, object]:
        """Return the values by stored key."""
        columns = {key: pack_array("d", column) for key, column in self.columns.items()}
        return {**columns, "first": self.hidden_weights, "last": self.output_weights}

    @staticmethod
    def unpack(fields: Fields, input_count: int, output_count: int) -> "Network":
        """Invert `pack`; raise `ArtifactError` if `fields` is invalid for `input_count` and `output_count`."""
        hidden_count = len(fields.get_array("first_bias", "d"))
        shape = input_count, hidden_count, output_count
        fields.require_valid(min(shape) > 0, "first_bias", f"or another layer is empty: the layer sizes are {shape}")
        columns = {key: fields.get_array(key, "d", input_count, -MAX_MAGNITUDE, MAX_MAGNITUDE) for key in INPUT_KEYS}
        fields.require_valid(min(columns["scale"]) > 0, "scale", "must be above 0")
        for key, size in zip(LAYER_KEYS, (hidden_count, hidden_count, output_count, output_count)):
            limit = MAX_MAGNITUDE if key.startswith("last") else MAX_HIDDEN_SCALE  # outputs can be costs
            columns[key] = fields.get_array(key, "d", size, -limit, limit)
        for key, size in (("first", hidden_count * input_count), ("last", output_count * hidden_count)):
            fields.require_valid(len(fields.get_value(key, bytes)) == size, key, f"must have {size} bytes")
        return Network(columns, fields.values["first"], fields.values["last"])
