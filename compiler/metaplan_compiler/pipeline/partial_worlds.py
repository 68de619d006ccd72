"""Training on worlds that have missing outcomes and no behavior policy to compare with."""

from dataclasses import replace
from functools import partial

import numpy as np

from metaplan import Policy

from ..estimators.training_set import TrainingSet
from ..evaluation.off_policy import Fold, evaluate_off_policy, simulate_policy
from ..methods.behavior_cloning import make_cloning_factory
from ..methods.preprocessing import make_table_imputer, make_training_worlds, mask_unreachable, shuffle_worlds
from ..problem.sample_groups import find_sample_groups
from ..simulation.bounds import simulate_omniscient
from ..simulation.simulator import EpisodeResults
from ..utils.errors import ProblemError
from ..utils.time_limit import TimeFractions, is_deadline_exceeded, limit_fraction
from .model_selection import TunedMethod, select_method, train_policy
from .policy_comparison import PolicyComparison, compute_gain_lower_bound
from .provenance import update_provenance

MAX_COMPARED_ROWS = 3000
REGRET_TOLERANCE = 0.25  # the fraction of the planner's regret by which a policy's total may exceed the planner's


def train_on_partial_worlds(dataset: TrainingSet, method: str) -> Policy:
    """Return a policy trained on imputed worlds, with a note in place of a certificate."""
    worlds, notes = make_training_worlds(dataset.problem, dataset.seed)
    if method == "auto":
        with limit_fraction(TimeFractions.VALIDATION):
            method = _select_robust_method(dataset)
    policy, _ = train_policy(replace(dataset, worlds=worlds), method, notes)
    outcomes = np.concatenate([dataset.worlds.get_outcomes(row) for row in range(len(dataset.worlds))])
    note = (
        f"{np.isnan(outcomes).mean():.0%} of the outcomes were imputed, so there is no certificate. These "
        "worlds carry no policy to fall back on, for this problem's sub-problems and master: before you replace one, "
        "compare the two on complete worlds."
    )
    return update_provenance(policy, "certificate", notes=[note, *policy.provenance["notes"]])


def _select_robust_method(dataset: TrainingSet) -> str:
    """Return "logged" unless another method has a lower worst-case total; "auto" if rows or time run out."""
    problem = dataset.problem
    worlds = mask_unreachable(problem, replace(dataset.worlds, group_ids=find_sample_groups(dataset.worlds)))
    worlds = shuffle_worlds(worlds, dataset.make_rng(3))[:MAX_COMPARED_ROWS]
    comparison = PolicyComparison(replace(dataset, worlds=worlds), np.ones(len(worlds), bool), None)
    cross_validate, validations = partial(comparison.cross_validate, make_table_imputer(problem, worlds)), []
    if not problem.fallback_only_features:
        validations.append(cross_validate(lambda training: TunedMethod("logged", make_cloning_factory(training)), True))
    validations.append(cross_validate(partial(select_method, method="auto")))
    folds = {validation.method.name: validation.folds for validation in validations if validation}
    # Totals on imputed worlds alone would favor a method that fits the imputer.
    totals = {name: _compute_worst_total(dataset, folds[name]) for name in folds}
    if not totals or is_deadline_exceeded():
        return next(iter(folds), "auto")
    method = min(totals, key=totals.__getitem__)
    if not problem.objective_spec.moving:  # a table does not record when the vehicle waited
        _require_planner_quality(dataset, comparison, folds[method])
    return method


def _compute_worst_total(dataset: TrainingSet, folds: list[Fold]) -> float:
    """Return the greater mean total, with the missing outcomes all infeasible or all feasible."""
    estimate, problem = evaluate_off_policy(folds, 0.0, False), dataset.problem
    scenarios = estimate.results, estimate.feasible_results
    return max(results.compute_summary(problem, dataset.epsilon).total if results else np.inf for results in scenarios)


def _require_planner_quality(dataset: TrainingSet, comparison: PolicyComparison, folds: list[Fold]) -> None:
    """Raise `ProblemError` if the policies of `folds` are significantly worse than the planner that made the table."""
    problem, epsilon, validation_set = dataset.problem, dataset.epsilon, comparison.validation_set
    planner_totals = comparison.replay_episodes(validation_set).compute_totals(problem, epsilon)
    for scenario in ([fold.imputed_worlds for fold in folds], [fold.feasible for fold in folds]):
        results = [simulate_policy(fold.policy, [worlds]) for fold, worlds in zip(folds, scenario)]
        totals = EpisodeResults.concatenate(results).compute_totals(problem, epsilon)
        bounds = EpisodeResults.concatenate([simulate_omniscient(problem, worlds, epsilon) for worlds in scenario])
        if is_deadline_exceeded():
            return
        regret = max(planner_totals.mean() - bounds.compute_totals(problem, epsilon).mean(), 0.0)
        if compute_gain_lower_bound(totals, planner_totals, validation_set.get_group_ids()) > REGRET_TOLERANCE * regret:
            raise ProblemError(
                f"the worlds of {problem.name} have missing outcomes, and the best policy trained on them is worse "
                f"than the planner that produced them: mean total {totals.mean():.4g} against "
                f"{planner_totals.mean():.4g} on held-out rows. Use complete worlds or the planner's logs, or set "
                "method to 'lookahead' to skip this check"
            )
