"""Tail-weighted validation: a sample mean over typical queries misses the rare episodes in which a policy fails."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import inf

import numpy as np

from metaplan.compiler_api import get_graph_master

from ..problem.worlds import Worlds
from ..readers.problem_file import Problem
from ..simulation.bounds import simulate_omniscient
from ..utils.arrays import Floats
from ..utils.time_limit import is_deadline_exceeded

QUERY_DRAW_COUNT = 4  # a long query is the longest of this many
TAIL_QUANTILE = 0.9  # of the reference policy's regret
TAIL_WEIGHT = 0.5  # the extra weight of the regret above that quantile
TOLERANCE_FRACTION = 0.05  # of that quantile


def has_path_queries(problem: Problem) -> bool:
    """Return whether the episodes of `problem` have their own starts or goals."""
    return "queries" in problem.fallback_only_features and get_graph_master(problem.structure.master) is not None


def has_random_path_queries(problem: Problem) -> bool:
    """Return whether those are sampled, so that longer ones can be drawn from the same distribution."""
    return problem.query_assigner.has_random_queries and has_path_queries(problem)


def lengthen_queries(problem: Problem, worlds: Worlds, rng: np.random.Generator, stride: int = 1) -> Worlds:
    """Return `worlds` with a long query in every `stride`-th row, or unchanged unless `has_random_path_queries`.

    A long query has the costliest optimal plan among the row's own and further draws from the problem's distribution.
    """
    if not has_random_path_queries(problem) or not worlds.query_instances or is_deadline_exceeded():
        return worlds
    selected = worlds[::stride]
    draws = [selected, *(problem.query_assigner.resample_queries(selected, rng) for _ in range(QUERY_DRAW_COUNT - 1))]
    costs = np.array([problem.compute_best_costs(draw) for draw in draws])
    costs[1:][costs[1:] == inf] = -inf  # so a row has no plan only if its own query has none
    queries = zip(*(draw.query_instances or () for draw in draws))
    instances = list(worlds.query_instances)
    instances[::stride] = [row[index] for row, index in zip(queries, costs.argmax(0))]
    return replace(worlds, query_instances=tuple(instances))


@dataclass(frozen=True)
class TailPenalty:
    """Extra weight on each episode's regret above `regret_threshold`: the Rockafellar-Uryasev form of mean-CVaR."""

    omniscient_totals: Floats  # by episode
    regret_threshold: float = inf  # infinity disables the penalty

    @staticmethod
    def fit(problem: Problem, epsilon: float, batches: Iterable[Worlds], reference_totals: Floats) -> "TailPenalty":
        """Return the penalty for the concatenated `batches`, from a policy's `reference_totals` in the first rows."""
        results = (simulate_omniscient(problem, worlds, epsilon) for worlds in batches)
        omniscient_totals = np.concatenate([result.compute_totals(problem, epsilon) for result in results])
        regrets = reference_totals - omniscient_totals[: len(reference_totals)]
        return TailPenalty(omniscient_totals, float(np.quantile(regrets, TAIL_QUANTILE)) if len(regrets) else inf)

    @property
    def tolerance(self) -> float:
        """The difference in mean total that tail episodes outside a small sample could reverse."""
        return TOLERANCE_FRACTION * self.regret_threshold if 0 < self.regret_threshold < inf else 0.0

    def penalize_totals(self, totals: Floats, rows: slice = slice(None)) -> Floats:
        """Return the tail-weighted `totals` of the episodes `rows`."""
        return totals + TAIL_WEIGHT * np.maximum(totals - self.omniscient_totals[rows] - self.regret_threshold, 0.0)
