"""Per-sub-problem predictions from an episode's context."""

from collections.abc import Mapping, Sequence
from operator import le
from typing import Any

from ..kernels.arrays import to_doubles, to_ints
from ..kernels.inference.network import ClampedOutputs
from ..numerics import MAX_MAGNITUDE
from ..serialization.fields import Fields, pack_array
from ..state.episode_state import EpisodeState
from .base import Belief, BeliefState
from .network import Network

# The offsets that a head can predict, each with its maximum magnitude.
QUANTITIES = {"log_odds": 100.0, "extra_cost": MAX_MAGNITUDE, "log_effort": 100.0}


class PredictionHead:
    """A network whose output i is for sub-problem `indices[i]`, clamped to [minima[i], maxima[i]]."""

    def __init__(
        self, network: Network, size: int, indices: Sequence[int], minima: Sequence[float], maxima: Sequence[float]
    ) -> None:
        self.network, self.size = network, size
        self.indices, self.min_outputs, self.max_outputs = tuple(indices), tuple(minima), tuple(maxima)
        rows = {subproblem: row for row, subproblem in enumerate(indices)}
        self._arrays = to_ints(rows.get(index, -1) for index in range(size)), to_doubles(minima), to_doubles(maxima)

    def __reduce__(self) -> tuple[Any, ...]:
        return PredictionHead, (self.network, self.size, self.indices, self.min_outputs, self.max_outputs)

    def create_readout(self, context: dict[int, float]) -> ClampedOutputs:
        """Return the lazily evaluated outputs for `context`, which is by index."""
        kernel = self.network.kernel
        return ClampedOutputs(kernel.output_layer, *self._arrays, kernel.compute_hidden(context))

    def pack(self) -> dict[str, object]:
        """Return the values by stored key."""
        limits = {"least": pack_array("d", self.min_outputs), "most": pack_array("d", self.max_outputs)}
        return self.network.pack() | {"subs": pack_array("i", self.indices), **limits}

    @staticmethod
    def unpack(fields: Fields, size: int, context_size: int, limit: float) -> "PredictionHead":
        """Invert `pack`; raise `ArtifactError` if `fields` does not fit the sizes, or has an output over `limit`."""
        indices = fields.get_array("subs", "i", None, 0, size - 1)
        minima, maxima = (fields.get_array(key, "d", len(indices), -limit, limit) for key in ("least", "most"))
        fields.require_valid(all(map(le, minima, maxima)), "least", "has an entry above that of `most`")
        return PredictionHead(Network.unpack(fields, context_size, len(indices)), size, indices, minima, maxima)


class ContextModel(Belief):
    """One head per quantity. `weight` scales the log-odds, since the context and the outcomes are correlated."""

    def __init__(self, heads: Mapping[str, PredictionHead], weight: float) -> None:
        self.heads, self.weight = dict(heads), weight

    def apply_to(self, belief_state: BeliefState, state: EpisodeState) -> None:
        if state.context:
            readouts = {quantity: head.create_readout(state.context) for quantity, head in self.heads.items()}
            updater = belief_state.get_context_updater()
            updater.log_odds, updater.cost_offsets, updater.log_efforts = map(readouts.get, QUANTITIES)
            updater.log_odds_weight = self.weight

    def pack(self) -> dict[str, object]:
        """Return the values by stored key."""
        return {"weight": self.weight, **{quantity: head.pack() for quantity, head in self.heads.items()}}

    @staticmethod
    def unpack(fields: Fields, size: int, context_size: int) -> "ContextModel":
        """Invert `pack`; raise `ArtifactError` if `fields` is invalid for `size` sub-problems and `context_size`."""
        heads = {
            quantity: PredictionHead.unpack(fields.get_section(quantity), size, context_size, limit)
            for quantity, limit in QUANTITIES.items()
            if fields.has_value(quantity)
        }
        return ContextModel(heads, fields.get_number("weight", 0, 100))
