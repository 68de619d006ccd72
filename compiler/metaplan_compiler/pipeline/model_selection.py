"""Training on complete worlds: split them, select a method, refit it on all worlds, and certify it."""

from dataclasses import asdict, replace
from math import inf
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np

from metaplan import Policy

from ..estimators.priors import make_index_factory
from ..estimators.training_set import PolicyFactory, TrainingSet
from ..evaluation import certificate
from ..evaluation.baselines import make_simple_baselines
from ..evaluation.certificate import ValidationRun
from ..methods.exact.resumable import is_tractable
from ..methods.exact.solver import MAX_TIMED_STATES, compute_state_limit, count_states
from ..problem.definition import RESUMABLE_FEATURE
from ..problem.objectives import MAX_EXPONENT
from ..problem.query_assignment import repeat_per_query
from ..problem.worlds import Worlds
from ..readers.problem_file import Problem
from ..simulation.bounds import simulate_exhaustive_planner
from ..simulation.simulator import make_policy_planner
from ..utils.baseline_labels import FALLBACK_ALONE
from ..utils.errors import ProblemError
from ..utils.time_limit import TimeFractions, is_deadline_exceeded, limit_fraction
from .candidate_comparison import is_improvement
from .provenance import PolicyMetrics, attach_provenance

# Imported on use, since scikit-learn alone takes longer to import than a small problem takes to solve.
METHODS = {
    "exact": "methods.exact.solver:tune_exact",
    "dtmp": "methods.dtmp:tune_dtmp",
    "lookahead": "methods.lookahead:tune_lookahead",
    "fallback": "estimators.priors:make_index_factory",
    # Only auto chooses these.
    "logged": "methods.behavior_cloning:make_cloning_factory",
    "scene": "methods.belief_selection:tune_fallback",
}
MAX_DECLARED_STATES = 50_000_000
MAX_SAMPLED_STATES = 2_000_000
MAX_CERTIFICATE_SAMPLES = 2000
EXACT_SAMPLE_COUNT = 100
FOLD_COUNT = 5
MIN_CERTIFICATE_WORLDS = 10  # independent worlds
TARGET_VALIDATION_WORLDS = 100  # further folds are validated until this count is reached
MAX_VALIDATION_WORLDS = 400


class TunedMethod(NamedTuple):
    name: str
    factory: PolicyFactory


class _Split(NamedTuple):
    dataset: TrainingSet
    training: TrainingSet  # `is_draft` if `validation` is held out from it
    validation: Worlds


class _Selection(NamedTuple):
    method: TunedMethod
    run: ValidationRun
    index_policy: Policy  # the "fallback" method's, which is also a baseline


def train_policy(dataset: TrainingSet, method: str, notes: list[str]) -> tuple[Policy, list[ValidationRun]]:
    """Return a certified policy, and the validation runs that its certificate is based on."""
    candidates = _list_candidate_methods(method, dataset)
    split = _split_dataset(dataset, candidates)
    with limit_fraction(TimeFractions.VALIDATION if split.training.is_draft else 1.0):
        selection = _select_best_method(candidates, split)
    policy = _refit_policy(selection, split)
    selection = _revalidate_at_final_depth(selection, split, policy)
    metrics = _certify_selection(selection, split)
    return attach_provenance(policy, dataset, selection.method.name, metrics, notes), metrics.runs


def select_method(dataset: TrainingSet, method: str) -> TunedMethod:
    """Return the candidate for `method` with the best validation total, without refitting or certifying it."""
    candidates = _list_candidate_methods(method, dataset)
    return _select_best_method(candidates, _split_dataset(dataset, candidates)).method


def filter_scored_worlds(problem: Problem, worlds: Worlds) -> Worlds:
    """Return the worlds that metrics include, once per query: without a `failure_cost`, only those with a plan."""
    worlds = repeat_per_query(worlds)
    is_filtered = len(worlds) and problem.fallback_only_features and problem.objective_spec.failure_cost is None
    return worlds[problem.compute_best_costs(worlds) < inf] if is_filtered else worlds


def _list_candidate_methods(method: str, dataset: TrainingSet) -> list[str]:
    """Return the names of the methods to validate, in order of preference."""
    problem, worlds, features = dataset.problem, dataset.worlds, dataset.problem.fallback_only_features
    if features and method in ("exact", "dtmp") and (method, features) != ("exact", [RESUMABLE_FEATURE]):
        raise ProblemError(f"the method {method} cannot handle {' or '.join(features)}; use lookahead or auto")
    # Checked only here: a later check, with less time left, would fail a compile that has already chosen exact.
    if method == "exact" and not features and compute_state_limit() < count_states(dataset) < inf:
        raise ProblemError(f"{problem.name} has too many states for exact in the time limit; use --method lookahead")
    if method != "auto":
        return [method]
    if features == [RESUMABLE_FEATURE] and is_tractable(dataset):
        return ["exact"] if problem.is_declared else ["exact", "lookahead"]
    if features:  # the tuning of lookahead covers the fallback's settings, but on a mix of short and long queries
        return (
            ["lookahead", "fallback"] if "queries" in features and RESUMABLE_FEATURE not in features else ["lookahead"]
        )
    state_count, state_limit = count_states(dataset), compute_state_limit()
    max_declared_states = MAX_TIMED_STATES / 10 if problem.is_timed else MAX_DECLARED_STATES
    if problem.worlds is None and state_count <= min(state_limit, max_declared_states):
        return ["exact"]
    # On sampled worlds, exact is optimal only for its fitted model, so it is validated like any other method.
    is_small = problem.worlds is not None and state_count <= min(state_limit, MAX_SAMPLED_STATES)
    is_applicable = {
        "logged": worlds.observed_mask is not None,
        "exact": is_small and worlds.context is None and worlds.estimates is None,
        "scene": worlds.context is not None or worlds.chances is not None,
    }
    names = "logged", "exact", "lookahead", "scene", "fallback", "dtmp"
    return [name for name in names if is_applicable.get(name, True)]


def _split_dataset(dataset: TrainingSet, candidates: list[str]) -> _Split:
    """Hold out whole sample groups or, for declared outcomes, sample new validation worlds."""
    problem, worlds = dataset.problem, dataset.worlds
    if problem.worlds is None:
        # exact trains on the declared probabilities and is evaluated exactly, so a small sample suffices.
        training = dataset.select_rows(slice(EXACT_SAMPLE_COUNT)) if candidates == ["exact"] else dataset
        sample_count = min(len(training.worlds), MAX_CERTIFICATE_SAMPLES)
        return _Split(dataset, training, problem.sample_worlds(sample_count, dataset.make_rng(1)))
    group_ids = worlds.get_group_ids()
    is_validation = np.isin(group_ids, group_ids[: min(len(worlds) // FOLD_COUNT, MAX_VALIDATION_WORLDS)])
    if is_validation.all() or len(validation := filter_scored_worlds(problem, worlds[is_validation])) < 2:
        return _Split(dataset, dataset, filter_scored_worlds(problem, worlds))
    return _Split(dataset, replace(dataset.select_rows(~is_validation), is_draft=True), validation)


def _select_best_method(candidates: list[str], split: _Split) -> _Selection:
    """Tune and validate each candidate. A later one replaces the incumbent only if it `is_improvement`."""
    training, best = split.training, None
    index_policy = make_index_factory(training)(training)
    for name in candidates:
        if best and is_deadline_exceeded():
            break
        with limit_fraction(TimeFractions.TUNING):
            factory = resolve_name(f"metaplan_compiler.{METHODS[name]}")(training)
        with limit_fraction(TimeFractions.DRAFT_BUILD if training.is_draft else TimeFractions.FINAL_BUILD):
            policy = index_policy if name == "fallback" else factory(training)
        if best is None or is_improvement(policy, best.run, split.dataset):
            run = ValidationRun(policy, training.problem, split.validation)
            if best is None or len(run.totals) >= len(best.run.totals):
                best = _Selection(TunedMethod(name, factory), run, index_policy)
    assert best is not None
    return best


def _refit_policy(selection: _Selection, split: _Split) -> Policy:
    """Build the selected method's policy from all worlds, if any were held out and time remains."""
    if not split.training.is_draft or is_deadline_exceeded():
        return selection.run.policy
    with limit_fraction(TimeFractions.FINAL_BUILD):
        return selection.method.factory(split.dataset)


def _revalidate_at_final_depth(selection: _Selection, split: _Split, policy: Policy) -> _Selection:
    """Validate a draft that is expanded to the same minimum branch probability as the final `policy`."""
    if "rarest_branch" not in policy.provenance or not split.training.is_draft or is_deadline_exceeded():
        return selection

    def build_draft(training: TrainingSet) -> Policy:
        return selection.method.factory(replace(training, min_branch_probability=policy.provenance["rarest_branch"]))

    with limit_fraction(TimeFractions.FINAL_BUILD):
        draft = build_draft(replace(split.training, validation_set=split.validation))
        run = ValidationRun(draft, split.dataset.problem, split.validation)
    longest_run = run if len(run.totals) >= len(selection.run.totals) else selection.run
    return selection._replace(method=TunedMethod(selection.method.name, build_draft), run=longest_run)


def _certify_selection(selection: _Selection, split: _Split) -> PolicyMetrics:
    """Return the certificate or, if there cannot be one, the mean cost and effort with an explanatory note."""
    problem, run = split.dataset.problem, selection.run
    if problem.objective_spec.kind == "exponential" and run.totals.max(initial=0) >= np.exp(MAX_EXPONENT):
        raise ProblemError(f"the exponential objective of {problem.name} overflows; raise cost_scale or effort_scale")
    if note := _explain_missing_certificate(run, split):
        results = run.results or simulate_exhaustive_planner(problem, split.validation)
        return PolicyMetrics([run], asdict(results.compute_summary(problem, split.dataset.epsilon)), [note])
    with limit_fraction(TimeFractions.FINAL_BUILD):  # the remainder is for the bound and the baselines
        runs = [run] if problem.worlds is None else _cross_validate(selection, split)
    summary = _compute_certificate(runs, split.dataset)
    baselines = make_simple_baselines(problem, np.array(selection.index_policy.priors.mean_cost))
    if selection.method.name != "fallback":
        baselines = baselines | {FALLBACK_ALONE: make_policy_planner(selection.index_policy)}
    summary["unbeaten"], baseline_notes = run.compare_baselines(baselines)
    return PolicyMetrics(runs, summary, [*certificate.describe_timeouts(summary), *baseline_notes])


def _explain_missing_certificate(run: ValidationRun, split: _Split) -> str | None:
    group_count = len(np.unique(split.dataset.worlds.get_group_ids()))
    if run.problem.worlds is not None and (not split.training.is_draft or group_count < MIN_CERTIFICATE_WORLDS):
        return f"There is no certificate: that takes at least {MIN_CERTIFICATE_WORLDS} independent worlds with a plan."
    return None if len(run.totals) else certificate.UNMEASURED_NOTE


def _cross_validate(selection: _Selection, split: _Split) -> list[ValidationRun]:
    """Return the selection's run, and runs on further folds until `TARGET_VALIDATION_WORLDS` have been held out."""
    dataset, worlds, runs = split.dataset, split.training.worlds, [selection.run]
    group_ids = dataset.worlds.get_group_ids()
    validation_count = len(np.setdiff1d(group_ids, worlds.get_group_ids()))
    for rows in worlds.split_folds(FOLD_COUNT - 1):
        if validation_count >= TARGET_VALIDATION_WORLDS or is_deadline_exceeded():
            break
        validation_count += len(np.unique(worlds.get_group_ids()[rows]))
        if len(validation := filter_scored_worlds(dataset.problem, worlds[rows])):
            training = dataset.select_rows(~np.isin(group_ids, validation.get_group_ids()))
            with limit_fraction(TimeFractions.DRAFT_BUILD):
                policy = selection.method.factory(replace(training, is_draft=True, validation_set=validation))
            runs.append(ValidationRun(policy, dataset.problem, validation))
    return runs


def _compute_certificate(runs: list[ValidationRun], dataset: TrainingSet) -> dict[str, Any]:
    if dataset.problem.worlds is None:
        return certificate.compute_declared_certificate(runs[0])
    validated_ids = np.concatenate([run.worlds.get_group_ids() for run in runs])
    remaining = dataset.worlds[~np.isin(dataset.worlds.get_group_ids(), validated_ids)]
    scored = None if is_deadline_exceeded() and len(remaining) else filter_scored_worlds(dataset.problem, remaining)
    return certificate.compute_sampled_certificate(runs, scored)
