from collections.abc import Sequence
from typing import Any

from ..kernels.inference.posterior import OutcomeMatrix, SampleUpdater
from ..serialization.fields import Fields, pack_array
from ..state.episode_state import EpisodeState
from .base import Belief, BeliefState

MAX_SAMPLED_WORLDS = 1024


class WorldSamples(Belief):
    """The training worlds, as the rows of an `OutcomeMatrix`.

    For n sub-problems, row i < n of `good` marks the worlds where sub-problem i had a good outcome, and row n + j those
    where context[columns[j]] <= thresholds[j]. Row i of `finite`, if any, marks those with a finite estimate for i.
    """

    def __init__(
        self, world_count: int, good: bytes, finite: bytes, columns: Sequence[int], thresholds: Sequence[float]
    ) -> None:
        self.world_count, self.good_bits, self.finite_estimate_bits = world_count, good, finite
        self.split_columns, self.split_thresholds = tuple(columns), tuple(thresholds)
        self._matrix = OutcomeMatrix(world_count, good, finite)

    def __reduce__(self) -> tuple[Any, ...]:
        splits = self.split_columns, self.split_thresholds
        return WorldSamples, (self.world_count, self.good_bits, self.finite_estimate_bits, *splits)

    def apply_to(self, belief_state: BeliefState, state: EpisodeState) -> None:
        updater = belief_state.evidence = belief_state.updater = SampleUpdater(self._matrix)
        for subproblem in belief_state.fixed_indices:
            updater.exclude_row(subproblem)
        offset = self._matrix.variable_count - len(self.split_thresholds)
        for variable, (column, threshold) in enumerate(zip(self.split_columns, self.split_thresholds), offset):
            if column in state.context:
                updater.observe_outcome(variable, state.context[column] <= threshold)

    def pack(self) -> dict[str, object]:
        """Return the values by stored key."""
        splits = {"cut_columns": pack_array("i", self.split_columns), "cuts": pack_array("d", self.split_thresholds)}
        return {"worlds": self.world_count, "good": self.good_bits, "seen": self.finite_estimate_bits, **splits}

    @staticmethod
    def unpack(fields: Fields, size: int, context_size: int) -> "WorldSamples":
        """Invert `pack`; raise `ArtifactError` if `fields` is invalid for `size` sub-problems and `context_size`."""
        world_count = fields.get_index("worlds", MAX_SAMPLED_WORLDS + 1, 1)
        columns = fields.get_array("cut_columns", "i", None, 0, context_size - 1)
        good, finite = fields.get_value("good", bytes), fields.get_value("seen", bytes)
        good_size, finite_size = ((world_count + 7) // 8 * row_count for row_count in (size + len(columns), size))
        fields.require_valid(len(good) == good_size, "good", f"must have {good_size} bytes")
        fields.require_valid(len(finite) in (0, finite_size), "seen", f"must have 0 or {finite_size} bytes")
        return WorldSamples(world_count, good, finite, columns, fields.get_array("cuts", "d", len(columns)))
