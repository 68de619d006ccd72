"""Training candidate policies on logged episodes, and comparing them with the incumbent on held-out episodes."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from functools import partial
from math import inf
from typing import NamedTuple

import numpy as np

from metaplan import Policy
from metaplan.compiler_api import NO_TREE, RELATIVE_TOLERANCE

from ..estimators.priors import JOINT_PATH_FALLBACK, PriorEstimator
from ..estimators.training_set import TrainingSet
from ..evaluation.certificate import ValidationRun, compute_logged_certificate
from ..evaluation.off_policy import Fold, OffPolicyEstimate, evaluate_off_policy, simulate_policy
from ..methods.preprocessing import make_imputer, preprocess_worlds
from ..problem.imputation import Imputer
from ..problem.worlds import Worlds
from ..simulation.simulator import EpisodeResults, SimulatedHost, simulate_planner
from ..utils.arrays import Bools, Floats, Ints
from ..utils.statistics import compute_robust_half_width
from ..utils.time_limit import TimeFractions, is_deadline_exceeded, limit_fraction, suspend_limit
from .model_selection import MIN_CERTIFICATE_WORLDS, TunedMethod, filter_scored_worlds, select_method
from .provenance import PolicyMetrics, attach_provenance, update_provenance

FOLD_COUNT = 3
DONOR_FOLD_COUNT = 5  # the parts into which each held-out fold is split for imputation
MAX_INDEPENDENT_FAILURE_RATE = 0.1  # the limit for assuming that the outcomes in a plan are independent
MAX_IMPUTED_EPISODES = 2000


class CrossValidation(NamedTuple):
    method: TunedMethod
    imputer: Imputer
    folds: list[Fold]


class CandidatePolicy(NamedTuple):
    validation: CrossValidation
    estimate: OffPolicyEstimate
    gain_lower_bound: float


def compute_gain_lower_bound(baseline_totals: Floats, totals: Floats, group_ids: Ints) -> float:
    """Return the lower confidence limit of mean(baseline_totals - totals), robust to heavy tails and dependence."""
    if not len(totals) == len(baseline_totals) == len(group_ids) or len(totals) < MIN_CERTIFICATE_WORLDS:
        return -inf
    gains = baseline_totals - totals
    half_width = compute_robust_half_width(gains, group_ids, len(np.unique(group_ids)))
    return float(gains.mean() - half_width - RELATIVE_TOLERANCE * abs(baseline_totals.mean()))


def impute_training_set(logged: TrainingSet, imputer: Imputer, keep_mask: bool = False) -> TrainingSet:
    """Return `logged` with missing outcomes imputed. `keep_mask` retains `observed_mask`, for the method "logged"."""
    problem, rng = logged.problem, logged.make_rng(5)
    worlds = problem.propagate_infeasibility(imputer.impute_for_training(logged.worlds, rng)[:MAX_IMPUTED_EPISODES])
    worlds = worlds if keep_mask else replace(worlds, observed_mask=None)
    return replace(logged, worlds=preprocess_worlds(problem, worlds, rng)[0])


def _build_untuned_policy(training: TrainingSet) -> Policy:
    """Build a policy without a teacher or tuning, which would overfit the correlations of neighbor imputation."""
    return training.make_policy(NO_TREE, PriorEstimator(training).build_priors(JOINT_PATH_FALLBACK))


_UNTUNED_METHOD = TunedMethod("fallback", _build_untuned_policy)


class PolicyComparison:
    """Compares policies on the episodes of `logged` that `behavior_policy` produced, which `on_policy_mask` marks."""

    def __init__(self, logged: TrainingSet, on_policy_mask: Bools, behavior_policy: Policy | None) -> None:
        self._logged, self._problem, self._epsilon = logged, logged.problem, logged.epsilon
        self._behavior_policy, self._scored_mask = behavior_policy, on_policy_mask
        if self._problem.objective_spec.failure_cost is None:
            self._scored_mask = on_policy_mask & (self.replay_episodes(logged.worlds).plan_cost < inf)
        self.validation_set = logged.worlds[self._scored_mask]  # in the order of the folds

    def replay_episodes(self, worlds: Worlds) -> EpisodeResults:
        """Return the logged cost and effort of each episode, excluding exploration."""

        def replay_solves(host: SimulatedHost) -> float:
            for index in np.flatnonzero(~np.isnan(host.worlds.get_outcomes(host.row))).tolist():
                host.solve_subproblem(index)
            return host.compute_plan_cost(self._problem)

        with suspend_limit():
            return simulate_planner(replay_solves, worlds.mask_explored())

    def certify_behavior_policy(self) -> Policy:
        """Return the behavior policy with a certificate from its logged episodes, or a note on why it has none."""
        assert self._behavior_policy is not None
        problem, epsilon, worlds = self._problem, self._epsilon, self.validation_set
        entries = {"kept": True, "epsilon": epsilon, "problem": problem.fingerprint}
        policy = update_provenance(self._behavior_policy, "certificate", "regime", **entries)
        if problem.objective_spec.moving:
            return update_provenance(policy, notes=["There is no certificate from the logs of a moving vehicle."])
        if len(np.unique(worlds.get_group_ids())) < MIN_CERTIFICATE_WORLDS:
            note = f"There is no certificate: that takes at least {MIN_CERTIFICATE_WORLDS} episodes with a plan."
            return update_provenance(policy, notes=[note])
        summary = compute_logged_certificate(problem, epsilon, self.replay_episodes(worlds), worlds)
        policy = policy.replace(expected_plan_cost=summary["plan_cost"], expected_effort=summary["effort"])
        return update_provenance(policy, certificate=summary)

    def cross_validate(
        self, imputer: Imputer, select: Callable[[TrainingSet], TunedMethod], keep_mask: bool = False
    ) -> CrossValidation | None:
        """Cross-validate the method that `select` returns for the first fold; None if episodes or time run out."""
        worlds, method = self._logged.worlds, None
        folds: list[Fold] = []
        fold_rows = [rows for rows in worlds.split_folds(FOLD_COUNT) if self._scored_mask[rows].any()]
        if self._scored_mask.sum() < MIN_CERTIFICATE_WORLDS or len(fold_rows) < 2:
            return None
        for rows in fold_rows:
            if is_deadline_exceeded():
                return None
            remaining = self._logged.select_rows(np.delete(np.arange(len(worlds)), rows))
            training = impute_training_set(remaining, imputer, keep_mask)
            with limit_fraction(TimeFractions.TUNING):
                method = method or select(training)
            with limit_fraction(1 / (2 * FOLD_COUNT)):
                policy = method.factory(replace(training, is_draft=True))
            folds += self._impute_folds(policy, worlds[rows], self._scored_mask[rows], remaining.worlds, imputer)
        assert method is not None
        return CrossValidation(method, imputer, folds)

    def _impute_folds(
        self, policy: Policy, validation_set: Worlds, scored_mask: Bools, training: Worlds, imputer: Imputer
    ) -> Iterator[Fold]:
        """Yield the parts of `validation_set`, each with its missing outcomes imputed from the other parts."""
        # Donors from `training` would repeat its sampling error, and so reward overfitting. A conservative imputer
        # needs many similar episodes, so it does use them, but not for the all-feasible scenario.
        rng = self._logged.make_rng(6)
        for rows in validation_set.split_folds(DONOR_FOLD_COUNT):
            if len(part := validation_set[rows[scored_mask[rows]]]):
                other_rows = np.delete(np.arange(len(validation_set)), rows)
                donors, observed = validation_set[other_rows] if len(other_rows) else training, part.mask_explored()
                imputed = imputer.impute_worlds(observed, training if imputer.is_conservative else donors, rng)
                feasible = imputer.complete_as_feasible(observed, donors, rng)
                yield Fold(policy, part, *map(self._problem.propagate_infeasibility, (imputed, feasible)))

    def generate_candidates(self, incumbent: Policy, method: str, is_outdated: bool) -> Iterator[CandidatePolicy]:
        """Yield a candidate for neighbor and for independent imputation. `is_outdated` means the logs have drifted."""
        for use_neighbors in (True, False):
            imputer = make_imputer(self._problem, use_neighbors, self._behavior_policy)
            is_untuned = use_neighbors and method == "auto"
            select = (lambda _: _UNTUNED_METHOD) if is_untuned else partial(select_method, method=method)
            if (validation := self.cross_validate(imputer, select)) is None:
                return
            is_unlimited = imputer.is_conservative or self._problem.structure.master.has_singleton_plans
            max_failure_rate = 1.0 if is_unlimited else MAX_INDEPENDENT_FAILURE_RATE
            # Upper limits on heavy-tailed errors are wide, and would retain an incumbent that is known to be outdated.
            estimate = evaluate_off_policy(validation.folds, max_failure_rate, imputer.is_conservative, not is_outdated)
            gain = self._compute_worst_gain(incumbent, validation.folds, estimate, is_outdated)
            yield CandidatePolicy(validation, estimate, gain)

    def _compute_worst_gain(
        self, incumbent: Policy, folds: list[Fold], estimate: OffPolicyEstimate, is_outdated: bool
    ) -> float:
        """Return the smaller lower bound on the gain over `incumbent`, of the imputed and all-feasible scenarios."""
        scenarios = [fold.imputed_worlds for fold in folds], [fold.feasible for fold in folds]
        scenario_results, gains = (estimate.results, estimate.feasible_results), []
        for worlds, results, is_unverified in zip(scenarios, scenario_results, estimate.unverified):
            baseline_totals = simulate_policy(incumbent, worlds).compute_totals(self._problem, self._epsilon)
            totals = results.compute_totals(self._problem, self._epsilon)
            # A current incumbent skipped the unlogged solves for a reason, so imputation that no exploration has
            # verified can count as a loss, but not as a gain.
            if not is_outdated and len(totals) == len(baseline_totals):
                totals = np.where(is_unverified, np.maximum(totals, baseline_totals), totals)
            gains.append(compute_gain_lower_bound(baseline_totals, totals, self.validation_set.get_group_ids()))
        return min(gains)

    def build_policy(self, candidate: CandidatePolicy) -> Policy:
        """Refit `candidate` on all episodes. It is certified only if its estimate used no imputed outcome."""
        problem, ((method, imputer, folds), estimate, gain) = self._problem, candidate
        dataset = impute_training_set(self._logged, imputer)
        first_fold = [fold.imputed_worlds for fold in folds if fold.policy is folds[0].policy]
        runs = [ValidationRun(folds[0].policy, problem, filter_scored_worlds(problem, part)) for part in first_fold]
        with limit_fraction(TimeFractions.FINAL_BUILD):
            policy = method.factory(dataset)
        notes = [f"On held-out episodes, it saves at least {gain:.3g} on the policy that it replaces."]
        if estimate.imputed_fraction:
            summary = asdict(estimate.results.compute_summary(problem, self._epsilon))
            notes.append(
                "There is no certificate, as it asks for something that was not logged in "
                f"{estimate.imputed_fraction:.0%} of them. Its own logs, or complete worlds, would give one."
            )
        else:
            summary = compute_logged_certificate(problem, self._epsilon, estimate.results, self.validation_set)
        return attach_provenance(policy, dataset, method.name, PolicyMetrics(runs, summary, notes))
