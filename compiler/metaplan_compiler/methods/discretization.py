"""Discretizes outcomes into ordered bins, which a tree's tests can separate."""

from dataclasses import dataclass
from itertools import pairwise
from math import inf

import numpy as np

from metaplan.compiler_api import FEASIBILITY_THRESHOLD

from ..problem.worlds import Worlds
from ..readers.problem_file import Problem
from ..utils.arrays import Floats, Ints
from .tree_builder import SplitTest


@dataclass(frozen=True)
class OutcomeBins:
    """One sub-problem's bins: the mean cost, earliest expiry and probability of each, and the tests between them."""

    cost: Floats
    expiry: Floats
    probability: Floats
    tests: list[SplitTest]
    is_lossy: bool = False

    def __len__(self) -> int:
        return len(self.cost)


def compute_threshold(low: float, high: float) -> float:
    """Return a threshold t with `low` <= t < `high`."""
    if high == inf:
        return FEASIBILITY_THRESHOLD
    return middle if (middle := low / 2 + high / 2) < high else low


def bin_declared_outcomes(problem: Problem) -> list[OutcomeBins]:
    """Return each sub-problem's bins, with one bin per declared outcome."""
    bins = []
    for index, outcomes in enumerate(problem.declared_outcomes):
        tests = [
            (index, compute_threshold(a[0], b[0]))
            if a[0] < b[0]
            else (problem.feature_layout.expiry_offset + index, compute_threshold(a[1], b[1]))
            for a, b in pairwise(outcomes)
        ]
        cost, expiry, probability = np.array(outcomes).T
        bins.append(OutcomeBins(cost, expiry, probability, tests))
    return bins


def _compute_bin_edges(values: Floats, max_bins: int) -> list[float]:
    """Return the edges of at most `max_bins` quantile bins of the finite `values`, and of one more for infinity."""
    distinct = np.unique(values)
    indices = np.arange(len(distinct) - 1)
    if (distinct < inf).sum() > max_bins:
        quantiles = np.quantile(values[values < inf], np.arange(1, max_bins + 1) / max_bins, method="inverted_cdf")
        indices = np.intersect1d(np.searchsorted(distinct, quantiles), indices)
    return [compute_threshold(distinct[index], distinct[index + 1]) for index in indices]


def bin_sampled_outcomes(
    problem: Problem, worlds: Worlds, column: int, max_cost_bins: int, max_expiry_bins: int = 0
) -> tuple[OutcomeBins, Ints]:
    """Return the bins of the sub-problem at `column`, and its bin index in each world."""
    cost, expiry = worlds.cost[:, column], np.full(len(worlds), inf)
    if max_expiry_bins and worlds.valid_until is not None:
        expiry = np.where(cost < inf, worlds.valid_until[:, column], inf)
    cost_edges = _compute_bin_edges(cost, max_cost_bins)
    cost_bins, tests = np.searchsorted(cost_edges, cost), list[SplitTest]()
    bin_indices = cost_bins.copy()
    for index in range(len(cost_edges) + 1):
        mask = cost_bins == index
        expiry_edges = _compute_bin_edges(expiry[mask], max_expiry_bins)
        bin_indices[mask] = len(tests) + np.searchsorted(expiry_edges, expiry[mask])
        tests += [(problem.feature_layout.expiry_offset + column, edge) for edge in expiry_edges]
        tests += [(column, edge) for edge in cost_edges[index : index + 1]]
    masks = [bin_indices == index for index in range(len(tests) + 1)]
    means, expiries, fractions = np.array([(cost[m].mean(), expiry[m].min(), m.mean()) for m in masks]).T.copy()
    is_lossy = any(values[mask].min() < values[mask].max() for mask in masks for values in (cost, expiry))
    return OutcomeBins(means, expiries, fractions, tests, is_lossy), bin_indices
