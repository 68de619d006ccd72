"""Per-sub-problem priors, and the heuristic cost derived from them: a generalized Weitzman index."""

from math import exp
from typing import Any

from ... import numerics
from ..arrays import copy_into, make_doubles
from .posterior import PosteriorUpdater

INF = float("inf")
HUGE = numerics.MAX_MAGNITUDE
MIN_PROBABILITY = 1e-9
BASE, LOW, HIGH, SPLIT, PROBABILITY, EFFORT, ROW_SIZE = range(7)  # the layout of a row of `PriorArrays`


class PriorArrays:
    """Two-point priors: the cost is `base_cost` plus `low_offset` with `probability`, and else plus `high_offset`.

    `rows` has the `ROW_SIZE` values of each sub-problem together, so that reading them takes one cache miss.
    """

    def __init__(self, rows: Any) -> None:
        self.rows, self.size = rows, len(rows) // ROW_SIZE
        self.base_cost, self.low_offset = self.rows[BASE::ROW_SIZE], self.rows[LOW::ROW_SIZE]
        self.high_offset, self.split_offset = self.rows[HIGH::ROW_SIZE], self.rows[SPLIT::ROW_SIZE]
        self.probability, self.effort = self.rows[PROBABILITY::ROW_SIZE], self.rows[EFFORT::ROW_SIZE]

    def with_estimates(self, estimates: dict[int, float], infinite_probability: float) -> "PriorArrays":
        """Return a copy with `estimates` as base costs. An infinite one sets `infinite_probability` instead."""
        rows = copy_into(self.rows, make_doubles(len(self.rows), 0.0))
        for index, estimate in estimates.items():
            if estimate < INF:
                rows[ROW_SIZE * index + BASE] = min(estimate, HUGE)
            else:
                rows[ROW_SIZE * index + HIGH], rows[ROW_SIZE * index + PROBABILITY] = INF, infinite_probability
        return PriorArrays(rows)

    def is_good_outcome(self, subproblem: int, cost: float) -> bool:
        """Return whether `cost` is finite and within the `split` offset of `subproblem`."""
        return cost < INF and cost - self.base_cost[subproblem] <= self.split_offset[subproblem]


class RiskParameters:
    """The heuristic cost is base + min(low + t × (1 + w × (p^−k − 1) / k), p × low + (1 − p) × high + t).

    p is the probability, t = `effort_price` × effort, w = `risk_weight` and k = `risk_exponent`. w = k = 1 gives the
    Weitzman index. Other values suit correlated failures. The result is at least `min_cost`.
    """

    def __init__(self, effort_price: float, risk_weight: float, risk_exponent: float, min_cost: float) -> None:
        self.effort_price = effort_price
        self.risk_weight = risk_weight
        self.risk_exponent = risk_exponent
        self.min_cost = min_cost

    def compute_expected_failures(self, probability: float) -> float:
        """Return w × (p^−k − 1) / k. For w = k = 1, this is the expected number of failures per success."""
        if probability >= 1.0:
            return 0.0
        odds = (probability if probability > MIN_PROBABILITY else MIN_PROBABILITY) ** -self.risk_exponent - 1.0
        return self.risk_weight * odds / self.risk_exponent

    def compute_effort_cost(self, effort: float, probability: float) -> float:
        """Return the cost of the expected effort per success."""
        return self.effort_price * effort * (1.0 + self.compute_expected_failures(probability))

    def compute_heuristic_cost(
        self, priors: PriorArrays, subproblem: int, probability: float, cost_offset: float, effort_factor: float
    ) -> float:
        """Return the heuristic cost of `subproblem` in `priors` at `probability`, adjusted by the context."""
        low, high = priors.low_offset[subproblem], priors.high_offset[subproblem]
        effort = priors.effort[subproblem] * effort_factor
        weitzman_index = low + self.compute_effort_cost(effort, probability)
        mean = HUGE if high == INF else probability * low + (1.0 - probability) * high + self.effort_price * effort
        return self.clamp_cost(priors.base_cost[subproblem] + cost_offset + min(mean, weitzman_index))

    def clamp_cost(self, cost: float) -> float:
        """Return `cost` clamped to the range from `min_cost` to twice `MAX_MAGNITUDE`."""
        return self.min_cost if cost < self.min_cost else cost if cost < 2 * HUGE else 2 * HUGE

    def fill_heuristic_costs(self, priors: PriorArrays, probabilities: Any, costs: Any) -> None:
        """Write to `costs` the heuristic cost of each row of `priors` at its entry in `probabilities`."""
        for subproblem in range(priors.size):
            costs[subproblem] = self.compute_heuristic_cost(priors, subproblem, probabilities[subproblem], 0.0, 1.0)

    def compute_lower_bounds(self, priors: PriorArrays, updater: PosteriorUpdater) -> Any:
        """Return a lower bound on each heuristic cost that holds for any observations."""
        result = make_doubles(priors.size, 0.0)
        bounds = result
        for index in range(priors.size):
            low, high = priors.low_offset[index], priors.high_offset[index]
            probability = updater.get_max_posterior(index, priors.probability[index]) if low <= high else 0.0
            offset = 0.0 if updater.cost_offsets is None else updater.cost_offsets.get_min_output(index)
            factor = 1.0 if updater.log_efforts is None else exp(updater.log_efforts.get_min_output(index))
            bounds[index] = self.compute_heuristic_cost(priors, index, probability, offset, factor)
        return result
