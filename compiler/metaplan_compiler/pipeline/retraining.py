"""Retraining from logs. The behavior policy is replaced only by a policy that is better on held-out data."""

from contextlib import suppress
from dataclasses import asdict, replace
from typing import NamedTuple

import numpy as np

from metaplan import DriftMonitor, Policy
from metaplan.compiler_api import NO_TREE, Priors

from ..estimators.priors import INDEX_FALLBACK, PriorEstimator
from ..estimators.training_set import TrainingSet
from ..evaluation.certificate import ValidationRun
from ..evaluation.off_policy import simulate_policy
from ..methods.preprocessing import (
    compute_complete_mask,
    make_imputer,
    mask_unreachable,
    preprocess_worlds,
    shuffle_worlds,
)
from ..problem.sample_groups import find_sample_groups
from ..problem.worlds import Worlds
from ..simulation.simulator import MissingOutcomeError, SimulatedHost, make_policy_planner
from ..utils.arrays import Bools
from ..utils.time_limit import TimeFractions, TimeLimitExceeded, is_deadline_exceeded, limit_fraction
from .model_selection import MIN_CERTIFICATE_WORLDS, filter_scored_worlds, train_policy
from .partial_worlds import train_on_partial_worlds
from .policy_comparison import PolicyComparison, compute_gain_lower_bound, impute_training_set
from .provenance import PolicyMetrics, attach_provenance, update_provenance

MAX_EPISODES = 6000  # only the most recent are used
MAX_MONITORED_WORLDS = 500
RETAINED_NOTE = "The policy that wrote the logs was kept"
COMPLETE_WORLDS_NOTE = "It was learned from the complete worlds alone"
REPRICED_NOTE = "The policy that wrote the logs was repriced for this epsilon"
MORE_DATA_NOTE = "More complete worlds support a change best. So can more episodes, started with a higher explore=."


class _DataSource(NamedTuple):
    dataset: TrainingSet
    has_drifted: bool  # from the behavior policy's training worlds, which marks it as the more recent source


def retrain_policy(dataset: TrainingSet, method: str) -> Policy:
    """Return the best candidate from the logs if it is significantly better than the incumbent, else the incumbent."""
    policy_id = _find_behavior_policy_id(dataset)
    complete, logs = _partition_sources(dataset, policy_id)
    behavior_policy, tuned_epsilon = None, dataset.epsilon
    if policy_id is not None:
        behavior_policy = _replace_objective(dataset.problem.behavior_policies[policy_id], dataset)
        tuned_epsilon = behavior_policy.provenance["made_for"]
    is_new_epsilon = tuned_epsilon != dataset.epsilon

    # The incumbent is the first available of: a policy from the complete worlds, a repriced one, the behavior policy.
    incumbent, origin = None, COMPLETE_WORLDS_NOTE
    are_worlds_current = complete.has_drifted or is_new_epsilon or not logs.has_drifted
    if len(complete.dataset.worlds) >= MIN_CERTIFICATE_WORLDS and are_worlds_current:
        with limit_fraction(TimeFractions.TUNING):
            incumbent = _train_on_complete_worlds(complete.dataset, method, behavior_policy, is_new_epsilon)
    if not dataset.worlds.traces or (incumbent is None and behavior_policy is None):
        return train_on_partial_worlds(dataset, method)
    comparison = PolicyComparison(logs.dataset, _mask_logged_by(policy_id, logs.dataset.worlds), behavior_policy)
    if incumbent is None and behavior_policy is not None and is_new_epsilon:
        with limit_fraction(TimeFractions.TUNING):
            incumbent, origin = reprice_if_better(behavior_policy, tuned_epsilon, logs.dataset), REPRICED_NOTE
    if incumbent is None:
        incumbent, origin = comparison.certify_behavior_policy(), RETAINED_NOTE

    are_logs_stale = complete.has_drifted and not logs.has_drifted and origin == COMPLETE_WORLDS_NOTE
    is_outdated = logs.has_drifted and origin != COMPLETE_WORLDS_NOTE
    with limit_fraction(TimeFractions.VALIDATION):
        candidates = [] if are_logs_stale else list(comparison.generate_candidates(incumbent, method, is_outdated))
    best = max(candidates, key=lambda candidate: candidate.gain_lower_bound, default=None)
    if best is not None and best.gain_lower_bound > 0 and not is_deadline_exceeded():
        return comparison.build_policy(best)
    notes = [f"{origin}, as the logs support nothing better. {MORE_DATA_NOTE}"]
    if origin == RETAINED_NOTE and is_new_epsilon:
        notes.append(
            f"It was made for epsilon {tuned_epsilon}, and decides as it did there: "
            f"repricing it for epsilon {dataset.epsilon} showed no significant gain."
        )
    return update_provenance(incumbent, notes=notes + incumbent.provenance["notes"])


def _find_behavior_policy_id(dataset: TrainingSet) -> str | None:
    """Return the ID of the logged policy with the nearest epsilon, preferring the most recent."""
    policies = dataset.problem.behavior_policies
    logged_ids = [trace.behavior_policy_id for trace in reversed(dataset.worlds.traces or ()) if trace]
    known_ids = [policy_id for policy_id in logged_ids if policy_id is not None and policy_id in policies]
    return min(known_ids, key=lambda policy_id: abs(policies[policy_id].epsilon - dataset.epsilon), default=None)


def _partition_sources(dataset: TrainingSet, policy_id: str | None) -> tuple[_DataSource, _DataSource]:
    """Return the complete worlds, and the shuffled partial worlds from the onset of any drift."""
    problem, worlds, policy = dataset.problem, dataset.worlds, dataset.problem.behavior_policies.get(policy_id or "")
    # Without logs, complete rows are a biased sample: those in which the planner had to solve everything.
    is_complete = compute_complete_mask(worlds) & bool(worlds.traces)
    complete = _assign_sample_groups(worlds[is_complete])
    logged = _assign_sample_groups(mask_unreachable(problem, worlds[~is_complete]))[-MAX_EPISODES:]
    world_onset = _find_drift_onset(policy, complete[:MAX_MONITORED_WORLDS])
    on_policy_rows = np.flatnonzero(_mask_logged_by(policy_id, logged))
    log_onset = _find_drift_onset(policy, problem.propagate_infeasibility(logged[on_policy_rows].mask_explored()))
    if log_onset is not None:
        logged = logged[[row for row in range(on_policy_rows[log_onset], len(logged)) if logged.get_trace(row)]]
    logs = _DataSource(replace(dataset, worlds=shuffle_worlds(logged, dataset.make_rng(3))), log_onset is not None)
    return _DataSource(replace(dataset, worlds=complete), world_onset is not None), logs


def _assign_sample_groups(worlds: Worlds) -> Worlds:
    """Group table rows and logged episodes separately, since together they would appear to be two large groups."""
    is_logged = np.array([bool(worlds.get_trace(row)) for row in range(len(worlds))], bool)
    group_ids = np.zeros(len(worlds), int)
    for mask, offset in ((~is_logged, 0), (is_logged, len(worlds))):
        if mask.any():
            group_ids[mask] = offset + find_sample_groups(worlds[mask])
    return replace(worlds, group_ids=group_ids)


def _mask_logged_by(policy_id: str | None, worlds: Worlds) -> Bools:
    """Return a mask of the episodes that `policy_id` logged, or of all worlds if it is None."""
    logged_ids = (trace and trace.behavior_policy_id for trace in map(worlds.get_trace, range(len(worlds))))
    return np.array([policy_id in (None, logged_id) for logged_id in logged_ids], bool)


def _find_drift_onset(policy: Policy | None, worlds: Worlds) -> int | None:
    """Return the row at which drift from `policy` began, or None. Worlds that it cannot complete are skipped."""
    if policy is None or not all(policy.provenance.get("signals", {"": ()}).values()):
        return None
    monitor, planner, observed_rows = DriftMonitor(policy), make_policy_planner(policy), []
    for row in range(len(worlds)):
        with suppress(MissingOutcomeError, TimeLimitExceeded):
            (host := SimulatedHost(worlds, row)).run_planner(planner)
            if host.episode:
                observed_rows.append(row)
                if monitor.observe(host.episode):
                    return observed_rows[-monitor.detection_delay]
    return None


def _replace_objective(policy: Policy, dataset: TrainingSet) -> Policy:
    """Return `policy` with the objective of `dataset`. Its provenance's "made_for" is the epsilon it was tuned for."""
    epsilon = policy.provenance.get("made_for")
    policy = update_provenance(policy, notes=[], made_for=epsilon if isinstance(epsilon, float) else policy.epsilon)
    return policy.replace(objective=dataset.problem.objective_spec.create_objective(dataset.epsilon))


def _train_on_complete_worlds(
    dataset: TrainingSet, method: str, behavior_policy: Policy | None, is_new_epsilon: bool
) -> Policy | None:
    """Return a policy if it is significantly better than `behavior_policy` or, if `is_new_epsilon`, not worse."""
    worlds, notes = preprocess_worlds(dataset.problem, dataset.worlds, dataset.make_rng(4))
    policy, runs = train_policy(replace(dataset, worlds=worlds), method, notes)
    if behavior_policy is None:
        return policy
    baseline_results = simulate_policy(behavior_policy, [run.worlds for run in runs])
    baseline_totals = baseline_results.compute_totals(dataset.problem, dataset.epsilon)
    totals = np.concatenate([run.totals for run in runs])
    group_ids = np.concatenate([run.worlds.get_group_ids() for run in runs])
    if is_new_epsilon:
        return policy if compute_gain_lower_bound(totals, baseline_totals, group_ids) <= 0 else None
    return policy if compute_gain_lower_bound(baseline_totals, totals, group_ids) > 0 else None


def reprice_policy(policy: Policy, old_epsilon: float, training: TrainingSet) -> Policy:
    """Return the fallback of `policy` at the effort price of `training`. The tree is specific to `old_epsilon`."""
    old_training, priors = replace(training, epsilon=old_epsilon), policy.priors
    old_low, new_low = (
        PriorEstimator(data).compute_columns(INDEX_FALLBACK)["low"] for data in (old_training, training)
    )
    # The index of each variable cost is shifted by its change between the two prices in `training.worlds`.
    low = priors.good_offset + np.where(np.isinf(priors.split_offset), new_low - old_low, 0.0)
    # The stored price is the objective's times a tuned factor or, where time is limited, plus a surcharge.
    if training.problem.is_timed or not old_training.price:
        price = max(priors.config.price - old_training.price, 0.0) + training.price
    else:
        price = priors.config.price * training.price / old_training.price
    beliefs = priors.fitted_offer_model, priors.context_model, priors.calibration, priors.runtime_distribution
    columns, settings = {**priors.columns, "low": low.tolist()}, priors.config._replace(price=price)
    models = priors.expiry_model, priors.outcome_model
    repriced = Priors(columns, settings, priors.world_samples, priors.is_pass_or_fail, *beliefs, *models)
    return policy.replace(tree=NO_TREE, priors=repriced, provenance={"notes": []})


def reprice_if_better(behavior_policy: Policy, old_epsilon: float, logged: TrainingSet) -> Policy | None:
    """Return the repriced policy, or None if enough imputed episodes show no gain over `behavior_policy`."""
    # No imputation penalty applies: the priors are not fitted to these worlds, and a lower epsilon requires solves
    # that the logs cannot contain.
    problem, epsilon = logged.problem, logged.epsilon
    training = impute_training_set(logged, make_imputer(problem, False, behavior_policy))
    policy = reprice_policy(behavior_policy, old_epsilon, training)
    run = ValidationRun(policy, problem, filter_scored_worlds(problem, training.worlds))
    baseline_totals = simulate_policy(behavior_policy, [run.worlds]).compute_totals(problem, epsilon)
    is_comparable = len(baseline_totals) == len(run.totals) >= MIN_CERTIFICATE_WORLDS
    gain = compute_gain_lower_bound(baseline_totals, run.totals, run.worlds.get_group_ids())
    if not len(run.totals) or (is_comparable and gain <= 0):
        return None
    note = "There is no certificate, as its metrics depend on imputed outcomes. Its own logs would give one."
    metrics = PolicyMetrics([run], asdict(run.results.compute_summary(problem, epsilon)), [note])
    return attach_provenance(policy, training, "fallback", metrics)
