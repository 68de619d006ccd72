"""Fits the marginal distribution of each sub-problem's outcome, effort and expiry time."""

from functools import cached_property

import numpy as np

from metaplan.compiler_api import FEASIBILITY_THRESHOLD, QUANTILE_COUNT, ExpiryModel

from ..simulation.bounds import compute_weitzman_index, tabulate_declared_outcomes
from ..utils.arrays import Array, Bools, Floats, compute_scale
from .training_set import TrainingSet

MIN_PROOF_THRESHOLD, FAILURES_PER_PLAN_STEP = 300, 20
EXTRA_PRICE_FACTORS = (0.02, 0.004, 0.1, 0.4, 1.0)  # relative to the optimal plans' cost per unit of effort
EFFORT_QUANTILE = 0.95  # that a deadline must allow for
MAX_FAILURE_RATE = 0.05  # above this rate an outcome is good if it is feasible; otherwise, if it is cheap


def _compute_weighted_mean(values: Floats, weights: Array, default: Floats | float) -> Floats:
    """Return the weighted mean of each column of `values`, or `default` where `weights` sum to 0."""
    is_mask, mass = weights.dtype == bool, weights.sum(0)
    sums = values.sum(0, where=weights) if is_mask else (np.where(weights > 0, values, 0.0) * weights).sum(0)
    return np.where(mass > 0, sums / np.where(mass > 0, mass, 1), default)


class OutcomeStatistics:
    """Outcomes as residuals from the host's estimate, or else from the mean cost, less `predicted_residual`."""

    def __init__(self, training: TrainingSet, predicted_residual: Floats | None = None) -> None:
        self.training_set, problem, worlds = training, training.problem, training.worlds
        self.is_declared = problem.worlds is None
        self.sample_weights: Array  # the probability of a declared outcome, or a mask of the usable samples
        cost, self.sample_weights = (
            tabulate_declared_outcomes(problem) if self.is_declared else (worlds.cost, np.ones_like(worlds.cost, bool))
        )
        feasible, fixed_cost = cost < np.inf, np.array([subproblem.cost for subproblem in problem.subproblems])
        min_cost, max_cost = cost.min(0), np.max(cost, 0, where=feasible, initial=-np.inf)
        default_cost = np.where(np.isfinite(fixed_cost), fixed_cost, max_cost.max() if feasible.any() else 0.0)
        self.mean_cost = _compute_weighted_mean(cost, self.sample_weights * feasible, default_cost)
        is_constant = max_cost == min_cost
        self.mean_cost[is_constant] = min_cost[is_constant]  # a mean of equal values can have a rounding error
        is_probe = np.array([subproblem.probe for subproblem in problem.subproblems], bool)
        self.is_pass_or_fail = bool(
            ((~feasible & (self.sample_weights > 0)).any() or not np.isnan(fixed_cost).any())
            and (is_constant | ~feasible.any(0) | is_probe).all()
            and all(offer.outcome in (offer.cost, np.inf) for offer in worlds.iter_offers())
        )
        base_cost, self.infinite_estimate_probability = self.mean_cost, 0.5
        if worlds.estimates is not None:
            base_cost = np.where(np.isnan(worlds.estimates), self.mean_cost, worlds.estimates)
            self.sample_weights = is_finite = base_cost < np.inf
            labels = feasible[~is_finite]
            self.infinite_estimate_probability = float((labels.sum() + 0.01) / (labels.size + 0.02))
            base_cost = np.where(is_finite, base_cost, 0.0)
        self.effort = worlds.effort.mean(0)
        if problem.structure.transitive_prerequisites:  # a solve happens only where its prerequisites are feasible
            ready = problem.prerequisites.compute_ready_mask(feasible)
            self.sample_weights = np.logical_and(self.sample_weights, ready)
            self.effort = _compute_weighted_mean(worlds.effort, ready, worlds.effort.sum(where=ready) / ready.sum())
        self.residual = cost - base_cost if predicted_residual is None else cost - base_cost - predicted_residual
        self.feasible = feasible & (self.sample_weights > 0)
        max_residual = np.max(self.residual, 0, where=self.feasible, initial=-np.inf)
        self.varying_mask = max_residual > np.min(self.residual, 0, where=self.feasible, initial=np.inf)

    def estimate_probability(self, mask: Bools) -> Floats:
        """Return the smoothed probability that each column of `mask` is true."""
        hits, total = (mask * self.sample_weights).sum(0), self.sample_weights.sum(0)
        if self.is_declared:
            return np.clip(hits, 0, 1)
        if self.training_set.worlds.estimates is not None:  # finite estimates may be rare: shrink to the pooled rate
            return np.asarray((hits + 2 * (hits.sum() + 1) / (total.sum() + 2)) / (total + 2))
        return np.asarray(np.maximum(hits / np.maximum(total, 1), 1 / (total**2 + 2)))

    @cached_property
    def residual_thresholds(self) -> Floats:
        """The maximum residual of a good outcome: just above the median, or infinity if any feasible one is good."""
        thresholds = np.full(len(self.mean_cost), np.inf)
        is_reliable = self.feasible.sum(0) >= (1 - MAX_FAILURE_RATE) * self.sample_weights.sum(0)
        for column in np.flatnonzero(self.varying_mask & is_reliable):
            distinct = np.unique(values := self.residual[self.feasible[:, column], column])
            index = min(int(np.searchsorted(distinct, np.quantile(values, 0.5, method="lower"))), len(distinct) - 2)
            thresholds[column] = distinct[index : index + 2].mean()
        return thresholds

    @cached_property
    def cost_thresholds(self) -> Floats:
        """`residual_thresholds` as absolute costs, for a tree's tests."""
        thresholds = self.residual_thresholds
        return np.where(thresholds < np.inf, self.mean_cost + thresholds, FEASIBILITY_THRESHOLD)

    @cached_property
    def good_mask(self) -> Bools:
        """Whether each outcome is feasible and within `residual_thresholds`."""
        return self.feasible & (self.residual <= self.residual_thresholds)

    @cached_property
    def good_cost(self) -> Floats:
        """Each sub-problem's mean cost over its good outcomes."""
        return self.mean_cost + _compute_weighted_mean(self.residual, self.good_mask, 0.0)

    @cached_property
    def usage_fraction(self) -> Floats:
        """The fraction of the worlds whose optimal plan includes each sub-problem."""
        indices = np.array([index for plan in self.training_set.optimal_plans for index in plan or ()], dtype=int)
        size = len(self.mean_cost)
        return np.bincount(indices, minlength=size)[:size] / len(self.training_set.worlds)

    @cached_property
    def extra_prices(self) -> list[float]:
        """The values of `extra_price` to try: ε understates the price under a deadline, expiry or custom objective."""
        if not self.training_set.problem.is_timed and not self.training_set.problem.objective_spec.function:
            return [0.0]
        plan_effort = self.usage_fraction @ self.effort or compute_scale(self.effort)
        return [float(self.usage_fraction @ np.abs(self.mean_cost) / plan_effort) * f for f in EXTRA_PRICE_FACTORS]

    @cached_property
    def proof_threshold(self) -> int:
        """The count of infeasible outcomes after which the fallback only searches for a proof of infeasibility."""
        max_length = max(len(plan or ()) for plan in self.training_set.optimal_plans)
        return max(MIN_PROOF_THRESHOLD, FAILURES_PER_PLAN_STEP * max_length)


def fit_outcome_priors(outcomes: OutcomeStatistics, index_price: float, splits_costs: bool) -> dict[str, list[float]]:
    """Return the columns of `Priors`. With `splits_costs`, varying costs are classified as good or bad."""
    varies, residual, effort = outcomes.varying_mask, outcomes.residual, outcomes.training_set.worlds.effort
    probability = outcomes.estimate_probability(outcomes.feasible)
    split, high = np.full((2, len(varies)), np.inf)
    weights = outcomes.sample_weights * outcomes.feasible
    low = _compute_weighted_mean(residual, weights, 0.0)
    # The Weitzman index of a varying cost, less the expected effort cost, which the runtime adds.
    effort_cost = index_price * outcomes.effort[varies] / probability[varies]
    distribution = weights[:, varies] / weights[:, varies].sum(0)
    low[varies] = compute_weitzman_index(residual[:, varies], distribution, effort_cost) - effort_cost
    if splits_costs and (is_split := outcomes.residual_thresholds < np.inf).any():
        split = outcomes.residual_thresholds
        probability = np.where(is_split, outcomes.estimate_probability(outcomes.good_mask), probability)
        low[is_split] = (outcomes.good_cost - outcomes.mean_cost)[is_split]
        high[is_split] = _compute_weighted_mean(residual, outcomes.feasible & ~outcomes.good_mask, 0.0)[is_split]
    mean_effort = long_effort = effort[0]
    if effort.strides[0]:  # otherwise one row is broadcast to all worlds
        mean_effort, long_effort = outcomes.effort, np.quantile(effort, EFFORT_QUANTILE, 0)
    if outcomes.training_set.problem.structure.transitive_prerequisites:
        long_effort = np.maximum(long_effort, outcomes.effort)
    columns = {"typical": outcomes.mean_cost, "low": low, "high": high, "split": split, "chance": probability}
    columns |= {"share": outcomes.usage_fraction, "effort": mean_effort, "long_effort": long_effort}
    return {key: column.tolist() for key, column in columns.items()}


def fit_expiry_model(outcomes: OutcomeStatistics) -> ExpiryModel | None:
    """Return the quantiles of `valid_until` among the feasible outcomes, or None if nothing expires."""
    worlds = outcomes.training_set.worlds
    if worlds.valid_until is None:
        return None
    feasible = worlds.cost < np.inf
    ordered, counts = np.sort(np.where(feasible, worlds.valid_until, np.inf), 0), np.maximum(feasible.sum(0), 1)
    ranks = np.ceil(np.arange(1, QUANTILE_COUNT + 1)[:, None] / QUANTILE_COUNT * counts).astype(int) - 1
    return ExpiryModel(np.take_along_axis(ordered, ranks, 0).T.ravel().tolist(), outcomes.effort.tolist())
