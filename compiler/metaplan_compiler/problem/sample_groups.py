"""Detection of dependent worlds: autocorrelated sequences and duplicates."""

import numpy as np

from ..utils.arrays import Floats, Ints
from ..utils.statistics import is_significant_gain
from .worlds import Worlds

MAX_COLUMNS = 400
MIN_GROUPS = 4
MIN_Z_SCORE = 3.5  # for the test that adjacent worlds are closer than random pairs
INDEPENDENT_DISTANCE_FRACTION = 0.9  # worlds at this fraction of the mean distance are treated as independent
CONTINUOUS_FRACTION = 0.5  # a column with this fraction of unique values is treated as continuous


def find_sample_groups(worlds: Worlds) -> Ints:
    """Return a group id from 0 for each of `worlds`, which must be in file order. Dependent worlds share an id."""
    if not worlds.cost.size:
        return np.arange(len(worlds))
    costs = worlds.cost[:, :: 1 + worlds.cost.shape[1] // MAX_COLUMNS]
    group_ids = _group_adjacent_rows(_standardize_ranks(costs))
    _, rows, inverse = np.unique(np.nan_to_num(costs, nan=np.inf), axis=0, return_index=True, return_inverse=True)
    # With discrete outcomes, equal worlds can be independent; with continuous ones, they are duplicates.
    if len(rows) < len(costs) and _is_continuous(costs[rows]):
        group_ids = group_ids[rows[inverse.ravel()]]
    return np.unique(group_ids, return_inverse=True)[1]


def _is_continuous(costs: Floats) -> bool:
    unique_counts = (np.diff(np.sort(np.nan_to_num(costs, nan=0, posinf=0), 0), axis=0) != 0).sum(0) + 1
    return bool(unique_counts.max() > max(CONTINUOUS_FRACTION * len(costs), 10))


def _standardize_ranks(costs: Floats) -> Floats:
    """Return each cost's rank in its column, divided by the standard deviation of that column's ranks."""
    ranks = np.transpose([np.searchsorted(np.sort(column), column) for column in costs.T])
    return ranks / np.maximum(ranks.std(0), 1)  # type: ignore[no-any-return]


def _group_adjacent_rows(points: Floats) -> Ints:
    """Return group ids that change at each discontinuity, and after twice the decorrelation lag."""
    row_count = len(points)
    if row_count < 2 * MIN_GROUPS:
        return np.arange(row_count)

    def compute_distances(lag: int) -> Floats:
        return np.square(points[lag:] - points[:-lag]).sum(1)

    steps, mean_distance = compute_distances(1), 2 * points.var(0, ddof=1).sum()
    independent_distance = INDEPENDENT_DISTANCE_FRACTION * mean_distance
    if not is_significant_gain(mean_distance - steps, MIN_Z_SCORE) or steps.mean() > independent_distance:
        return np.arange(row_count)
    lag = 2
    while 2 * lag < row_count / MIN_GROUPS and compute_distances(lag).mean() < independent_distance:
        lag += 1 + lag // 4
    group_ids, group_start = [0], 0
    for row, is_discontinuity in enumerate((steps > (steps.mean() + mean_distance) / 2).tolist(), 1):
        is_new_group = is_discontinuity or row - group_start >= 2 * lag
        group_ids.append(group_ids[-1] + is_new_group)
        group_start = row if is_new_group else group_start
    return np.array(group_ids)
