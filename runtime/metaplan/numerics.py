"""Numeric limits, and comparisons with a relative tolerance, so that no decision depends on the units."""

from typing import Any

MAX_MAGNITUDE = 1e100  # no real cost or effort comes near this, and sums of numbers under it cannot overflow
MAX_SUBPROBLEMS = 1_000_000
MAX_SCALED_INPUT = 1000.0  # the bound on a network's |(input − centre) × scale|
RELATIVE_TOLERANCE = 1e-12  # the relative error that a sum of costs can gather
BOUND_TOLERANCE = 1e-6  # relative; it allows for a cost or a bound in single precision
SIGNIFICANT_DIGITS = 9


def is_at_most(first: float, second: float) -> bool:
    """Return whether `first` ≤ `second`, within `RELATIVE_TOLERANCE`."""
    return first <= second or first <= second + RELATIVE_TOLERANCE * abs(second)


def is_below_bound(cost: Any, lower_bound: Any) -> Any:
    """Return whether `cost` is under `lower_bound` by more than `BOUND_TOLERANCE`. Both may be arrays."""
    return cost < lower_bound - BOUND_TOLERANCE * abs(lower_bound)


def round_significant(value: float) -> float:
    """Return `value` rounded to `SIGNIFICANT_DIGITS`, so that sums in different orders compare equal."""
    return float(f"{value:.{SIGNIFICANT_DIGITS}g}")
