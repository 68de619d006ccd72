"""The distribution of expiry times, which raises the expected effort of solves whose outcomes may have expired."""

from bisect import bisect_left
from collections.abc import Sequence

from ..numerics import RELATIVE_TOLERANCE
from ..serialization.fields import Fields, pack_array

QUANTILE_COUNT = 8
MAX_EFFORT_FACTOR = 1e6  # applies after the last quantile


class ExpiryModel:
    """`expiries` holds each sub-problem's 1/8, 2/8, ..., 8/8 quantiles of expiry time, in effort since the start."""

    def __init__(self, expiries: Sequence[float], efforts: Sequence[float]) -> None:
        self.expiries = tuple(expiries)
        breakpoints = []
        for index, expiry in enumerate(expiries):
            subproblem, quantile = divmod(index, QUANTILE_COUNT)
            valid_count = QUANTILE_COUNT - 1 - quantile
            factor = QUANTILE_COUNT / valid_count if valid_count else MAX_EFFORT_FACTOR
            breakpoints.append((expiry - efforts[subproblem], quantile, subproblem, factor))
        breakpoints.sort()
        self._breakpoints = [time for time, _, _, _ in breakpoints]
        self._effort_factors = [(subproblem, factor) for _, _, subproblem, factor in breakpoints]

    def count_breakpoints(self, elapsed_effort: float) -> int:
        """Return the number of (sub-problem, quantile) pairs that a solve started at `elapsed_effort` would miss."""
        return bisect_left(self._breakpoints, elapsed_effort * (1 - RELATIVE_TOLERANCE))

    def get_effort_factors(self, start: int, stop: int) -> list[tuple[int, float]]:
        """Return (sub-problem, 1 / P(outcome is valid on completion)) for the breakpoints in [start, stop)."""
        return self._effort_factors[start:stop]

    def pack(self) -> dict[str, object]:
        """Return the values by stored key."""
        return {"expiries": pack_array("d", self.expiries)}

    @staticmethod
    def unpack(fields: Fields, efforts: Sequence[float]) -> "ExpiryModel":
        """Invert `pack`, for sub-problems with mean `efforts`; raise `ArtifactError` if `fields` is invalid."""
        return ExpiryModel(fields.get_array("expiries", "d", QUANTILE_COUNT * len(efforts)), efforts)
