"""Evaluates a policy on episodes that another policy logged.

An unlogged outcome is imputed and penalised. Randomly explored outcomes, hidden from the imputer, measure the bias of
imputation for this policy. The penalty is the upper confidence limit of that bias, and is maximal with no exploration.
It is estimated per stratum, since exploration favours sub-problems with low effort and no prerequisites.

A worse outcome can lower the total: a cheap imputed failure steers the policy to the logged plan. So the policy is also
simulated with every unlogged outcome feasible, and with the penalties on cost and effort charged after the episode.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import inf

import numpy as np

from metaplan import Policy

from ..problem.worlds import Worlds
from ..simulation.simulator import EpisodeResults, SimulatedHost, make_policy_planner, simulate_hosts, simulate_worlds
from ..utils.arrays import Bools, Ints
from ..utils.statistics import compute_upper_confidence_limit

CONFIDENCE_LEVEL = 0.95  # one-sided
MIN_EXPLORED_OUTCOMES = 5
MAX_WEIGHT_RATIO = 4.0  # of an importance weight to the median
EFFORT_GAP = 4.0  # the ratio of two consecutive mean efforts above which they are in different strata


@dataclass(frozen=True)
class ImputationPenalty:
    failure_probability: float  # that an outcome which was imputed feasible is infeasible
    extra_cost: float
    extra_effort: float = 0.0


MAX_PENALTY = ImputationPenalty(1.0, 0.0)
Stratum = tuple[int, bool]  # the effort class (-1 for offers), and whether there are prerequisites
Penalties = Mapping[Stratum, ImputationPenalty]


@dataclass(frozen=True)
class Fold:
    """A policy and its held-out episodes: as logged, imputed, and imputed with every unlogged outcome feasible."""

    policy: Policy
    logged_worlds: Worlds
    imputed_worlds: Worlds
    feasible: Worlds


@dataclass(frozen=True)
class OffPolicyEstimate:
    results: EpisodeResults
    feasible_results: EpisodeResults  # in the worlds of `Fold.feasible`
    imputed_fraction: float  # of the episodes, in which the policy used an imputed outcome
    unverified: tuple[Bools, Bools]  # for each episode of `results` and of `feasible_results`


@dataclass(kw_only=True)
class _PenalizingHost(SimulatedHost):
    is_imputed: Bools
    effort_classes: Ints
    penalties: Penalties | None  # None leaves imputed outcomes unchanged
    rng: np.random.Generator

    def __post_init__(self) -> None:
        super().__post_init__()
        self.effort_classes = self.pad_column(self.effort_classes, -1)

    def get_stratum(self, index: int) -> Stratum:
        return self.effort_classes.item(index), bool(self.table.get_prerequisites(index))

    def list_penalties(self, indices: Iterable[int], penalties: Penalties) -> list[ImputationPenalty]:
        return [penalties.get(self.get_stratum(index), MAX_PENALTY) for index in indices if self.is_imputed[index]]

    def get_outcome(self, index: int) -> tuple[float, float]:
        cost, expiry = super().get_outcome(index)
        for penalty in () if self.penalties is None else self.list_penalties([index], self.penalties):
            cost = inf if self.rng.random() < penalty.failure_probability else cost + penalty.extra_cost
        return cost, expiry

    def is_unverified(self, penalties: Penalties) -> bool:
        """Return whether the episode used an imputed outcome of a stratum with too few explored outcomes."""
        return any(penalty is MAX_PENALTY for penalty in self.list_penalties(self.observations, penalties))

    def charge_penalties(self, penalties: Penalties) -> None:
        """After the episode, add the `penalties` that `get_outcome` did not apply."""
        assert self.episode is not None
        self.effort += sum(penalty.extra_effort for penalty in self.list_penalties(self.observations, penalties))
        if self.penalties is None and (plan := self.episode.plan()):
            indices = map(self.table.get_index, plan.subproblems)
            self.plan_cost += sum(penalty.extra_cost for penalty in self.list_penalties(indices, penalties))


def _classify_efforts(folds: Sequence[Fold]) -> Ints:
    """Return a class for each sub-problem. A new class starts wherever the sorted mean efforts jump by `EFFORT_GAP`."""
    means = np.mean([fold.logged_worlds.effort.mean(0) for fold in folds], 0)
    ascending = np.sort(means)
    return np.searchsorted(ascending[1:][ascending[1:] > EFFORT_GAP * ascending[:-1]], means, side="right")


def _estimate_penalty(samples: Sequence[tuple[float, ...]], confidence: float) -> ImputationPenalty:
    """Return the penalty for `samples` of imputed cost, actual cost, exploration probability and effort error."""
    imputed, actual, probabilities, effort_errors = np.array(samples).T
    is_feasible = np.isfinite(imputed) & np.isfinite(actual)
    if is_feasible.sum() < MIN_EXPLORED_OUTCOMES:
        return MAX_PENALTY
    compute_limit = partial(compute_upper_confidence_limit, min_count=MIN_EXPLORED_OUTCOMES)
    weights = np.minimum(1 / probabilities, MAX_WEIGHT_RATIO * np.median(1 / probabilities))
    failures = np.r_[np.isinf(actual) * 1.0 - np.isinf(imputed), 1.0]  # with a pseudo-count of one failure
    failure_limit = compute_limit(failures, np.r_[weights, weights.mean()], CONFIDENCE_LEVEL)
    failure_probability = failure_limit / np.average(np.isfinite(imputed), weights=weights)
    extra_cost = compute_limit(actual[is_feasible] - imputed[is_feasible], weights[is_feasible], confidence)
    extra_effort = compute_limit(effort_errors, weights, confidence)
    if inf in (extra_cost, extra_effort):
        return MAX_PENALTY
    return ImputationPenalty(min(max(failure_probability, 0.0), 1.0), max(extra_cost, 0.0), max(extra_effort, 0.0))


def evaluate_off_policy(
    folds: Sequence[Fold], max_failure_probability: float, is_conservative: bool, is_strict: bool = True
) -> OffPolicyEstimate:
    """Return the penalised results. Unless `is_strict`, cost and effort penalties are lower confidence limits."""
    effort_classes, rng = _classify_efforts(folds), np.random.default_rng(0)

    def simulate_fold(fold: Fold, penalties: Penalties | None = None) -> list[_PenalizingHost]:
        observed = fold.logged_worlds.mask_explored()
        make_host = partial(_PenalizingHost, effort_classes=effort_classes, penalties=penalties, rng=rng)
        masks = (np.isnan(observed.get_outcomes(row)) for row in range(len(observed)))
        hosts = (make_host(fold.imputed_worlds, row, is_imputed=mask) for row, mask in enumerate(masks))
        return list(simulate_hosts(make_policy_planner(fold.policy), hosts))

    samples: dict[Stratum, list[tuple[float, ...]]] = defaultdict(list)
    uses_imputed = []
    for fold in folds:
        for host in simulate_fold(fold):
            trace, logged = fold.logged_worlds.get_trace(host.row), SimulatedHost(fold.logged_worlds, host.row)
            for index, probability in trace.exploration_probabilities.items() if trace else ():
                # A conservative imputer's false failures must not cancel its false successes.
                if index in host.observations and ((cost := host.observations[index][0]) < inf or not is_conservative):
                    effort_error = logged.efforts.item(index) - host.efforts.item(index)
                    samples[host.get_stratum(index)].append((cost, logged.costs.item(index), probability, effort_error))
            uses_imputed.append(host.is_imputed[list(host.observations)].any())
    confidence = CONFIDENCE_LEVEL if is_strict else 1 - CONFIDENCE_LEVEL
    penalties = {stratum: _estimate_penalty(rows, confidence) for stratum, rows in samples.items()}
    accepted = {key: value for key, value in penalties.items() if value.failure_probability <= max_failure_probability}
    hosts = [host for fold in folds for host in simulate_fold(fold, accepted)]
    feasible_hosts = [host for fold in folds for host in simulate_fold(replace(fold, imputed_worlds=fold.feasible))]
    for host in hosts + feasible_hosts if is_strict else hosts:
        host.charge_penalties(penalties)
    results, feasible_results = map(EpisodeResults.from_hosts, (hosts, feasible_hosts))
    masks = [np.array([host.is_unverified(penalties) for host in group], bool) for group in (hosts, feasible_hosts)]
    imputed_fraction = sum(uses_imputed) / max(len(uses_imputed), 1)
    return OffPolicyEstimate(results, feasible_results, imputed_fraction, (masks[0], masks[1]))


def simulate_policy(policy: Policy, batches: Iterable[Worlds]) -> EpisodeResults:
    """Return the results of `policy` in `batches` of imputed worlds, with no penalty."""
    planner = make_policy_planner(policy)
    return EpisodeResults.from_hosts(host for worlds in batches for host in simulate_worlds(planner, worlds))
