"""Simulates a policy and the baselines in the same worlds, and builds the `Evaluation`."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import astuple, replace
from functools import partial
from math import inf
from typing import Any

import numpy as np

from metaplan import DriftMonitor, Policy, UsageError
from metaplan.compiler_api import NO_TREE, DecisionEvent, compute_signals

from ..estimators.priors import INDEX_FALLBACK, PriorEstimator
from ..estimators.training_set import TrainingSet
from ..methods.preprocessing import compute_complete_mask, make_training_worlds
from ..problem.query_instances import require_trained_features
from ..problem.sample_groups import find_sample_groups
from ..problem.worlds import Worlds
from ..readers.problem_file import Problem
from ..simulation import simulator
from ..simulation.bounds import compute_declared_bound, enumerate_worlds, simulate_omniscient
from ..simulation.simulator import (
    EpisodeResults,
    MissingOutcomeError,
    Planner,
    SimulatedHost,
    make_policy_planner,
    simulate_worlds,
)
from ..utils.baseline_labels import FALLBACK_ALONE, OMNISCIENT, WITHOUT_LOGS
from ..utils.errors import ProblemError
from ..utils.progress import create_progress_bar
from ..utils.statistics import compute_confidence_half_width
from .baselines import Baselines, Rival, make_rival_planner
from .summary import POLICY, Evaluation, EvaluationRow
from .timeout_baselines import make_timeout_baselines
from .timing import compute_payback, summarize_timing

MAX_SAMPLES, MIN_SAMPLES, TARGET_OUTCOME_COUNT, SEED = 2000, 100, 200_000, 7
MAX_TRAINING_WORLDS = 200  # simulated if no test worlds are given
MAX_ENUMERATED_WORLDS = 4096
LARGE_PROBLEM_SIZE = 500  # above this sub-problem count, a proof of infeasibility can take thousands of solves
MAX_INFEASIBLE_WORLDS, MAX_TIMED_INFEASIBLE_WORLDS = 5, 30  # simulated for a large problem
OVERLAP_PREFIX_LENGTH = 20  # worlds that are compared with the training worlds
MIN_DISTINCT_MATCHES = 5  # among those, to conclude that the seeds are the same
SAME_SEEDS_NOTE = "These begin as the training worlds do, so the results are optimistic; use other seeds or days."

Results = dict[str, EpisodeResults]  # by planner name


def _simulate_signals(policy: Policy, worlds: Worlds) -> list[dict[str, float]]:
    hosts = simulate_worlds(make_policy_planner(policy), worlds)
    return [compute_signals(host.episode) for host in hosts if host.episode]


def find_drift_alarms(policy: Policy, worlds: Worlds, infeasible_worlds: Worlds) -> list[str]:
    """Return the alarms that `worlds` raise, or none if `policy` stores no held-out signals."""
    try:
        monitor = DriftMonitor(policy)
    except UsageError:
        return []
    episode_signals = _simulate_signals(policy, worlds)
    if len(infeasible_worlds) and policy.provenance.get("training_worlds") == 0:  # declared outcomes include them
        episode_signals += _simulate_signals(policy, infeasible_worlds)
    else:
        for values in episode_signals:
            monitor.observe_signals(values)
        if not monitor.alarms or len(np.unique(find_sample_groups(worlds))) == len(worlds):
            return monitor.alarms
        monitor.reset()
    # The monitor assumes independent episodes, so sorted or grouped worlds are shuffled.
    for index in np.random.default_rng(0).permutation(len(episode_signals)):
        monitor.observe_signals(episode_signals[index])
    return monitor.alarms


def _count_decisions(evaluation: Evaluation, hosts: Iterable[SimulatedHost]) -> Iterator[SimulatedHost]:
    """Yield `hosts`, and replace `evaluation.tiers` and `evaluation.reasons` by their weighted counts."""
    evaluation.tiers.clear()
    evaluation.reasons.clear()
    for host in hosts:
        assert host.episode is not None
        for event in host.episode.state.events:
            if isinstance(event, DecisionEvent):
                evaluation.tiers[event.tier] += host.weight  # type: ignore[assignment]
        evaluation.reasons[str(host.episode.reason)] += host.weight  # type: ignore[assignment]
        evaluation.example_host = evaluation.example_host or host
        yield host


def _require_support(planner: Planner, worlds: Worlds, problem: Problem) -> None:
    """Raise `ProblemError` if `planner` requests a missing outcome, since skipping its world would bias the result."""
    missing = []
    for row in range(len(worlds)):
        try:
            planner(SimulatedHost(worlds, row))
        except MissingOutcomeError as error:
            name = problem.get_world_view(worlds, row).master.state.table.get_name(error.index)
            missing.append(f"{name!r} in world {row + 1}")
    if missing:
        raise ProblemError(
            f"these worlds cannot support an evaluation: in {len(missing)} of {len(worlds)} the policy requests "
            f"a missing outcome. Fill in {', '.join(missing[:10])}{' and so on' * (len(missing) > 10)} "
            "(worlds are numbered from 1), or evaluate on complete worlds from collect-worlds"
        )


def _has_same_seeds(worlds: Worlds, training_worlds: Worlds) -> bool:
    """Return whether the first worlds have equal costs, and enough distinct matching costs, offers or efforts."""
    count = min(len(worlds), len(training_worlds), OVERLAP_PREFIX_LENGTH)
    pair = worlds[:count], training_worlds[:count]
    costs, efforts = ([list(map(tuple, getattr(part, key).tolist())) for part in pair] for key in ("cost", "effort"))
    offers = [[tuple(offer.cost for offer in query.offers) for query in part.query_instances or ()] for part in pair]
    matches = (rows for rows, training_rows in (costs, offers, efforts) if rows == training_rows)
    return costs[0] == costs[1] and any(len(set(rows)) >= MIN_DISTINCT_MATCHES for rows in matches)


def _select_worlds(problem: Problem, source: Any, queries: Any, offers: Any, notes: list[str]) -> tuple[Worlds, Worlds]:
    """Return the worlds to score, and the infeasible worlds that are reported separately."""
    if source is not None or (offers is not None and not problem.subproblems):
        worlds = problem.read_worlds(source, queries, offers)
        if problem.has_offers and not any(instance.offers for instance in worlds.query_instances or ()):
            raise ProblemError("the problem has offers, but these worlds have none; pass them with offers= (--offers)")
        if problem.worlds is not None and _has_same_seeds(worlds, problem.worlds):
            notes.append(SAME_SEEDS_NOTE)
    elif problem.is_declared or problem.worlds is None:
        count = max(MIN_SAMPLES, min(MAX_SAMPLES, TARGET_OUTCOME_COUNT // problem.structure.size))
        worlds = problem.read_worlds(problem.sample_with_queries(count, SEED), queries, offers)
        if not worlds.query_instances and problem.worlds is None:
            return worlds, worlds[:0]
    else:
        worlds = problem.read_worlds(problem.worlds, queries, offers)[:MAX_TRAINING_WORLDS]
        option = "--worlds" if problem.subproblems else "--offers"
        notes.append(f"These are training worlds, so the results are optimistic; pass others with {option}.")
    if queries is None and problem.query_assigner.has_random_queries and not problem.query_assigner.training_queries:
        notes.append("Any world that has no query gets a random pair that it connects; pass yours with --queries.")
    if problem.objective_spec.failure_cost is not None or worlds.has_missing_outcomes:
        return worlds, worlds[:0]
    is_feasible = problem.compute_best_costs(worlds) < inf
    return (worlds[is_feasible], worlds[~is_feasible]) if is_feasible.any() else (worlds, worlds[:0])


def _report_infeasible_episodes(results: EpisodeResults, problem: Problem, evaluation: Evaluation) -> None:
    """Report separately the episodes with and without a plan, which the table combines for declared outcomes."""
    has_plan, epsilon = results.plan_cost < inf, evaluation.policy.epsilon
    if problem.objective_spec.failure_cost is None and has_plan.any() and not has_plan.all():
        evaluation.no_plan[POLICY] = results[~has_plan].compute_summary(problem, epsilon)
        summary = results[has_plan].compute_summary(problem, epsilon)
        evaluation.notes.append(
            f"The table counts worlds with no plan, which pay only effort. In the others, the policy's plan cost is "
            f"{summary.plan_cost:.6g} and its effort {summary.effort:.6g}."
        )


def fit_baselines(training_set: TrainingSet) -> dict[str, Planner]:
    """Return, by name, every built-in baseline that applies, fitted to `training_set`."""
    problem, epsilon, estimator = training_set.problem, training_set.epsilon, PriorEstimator(training_set)
    priors = estimator.build_priors(replace(INDEX_FALLBACK, has_context_model=True))
    planners = Baselines(problem, training_set.worlds, priors, epsilon).make_planners()
    if problem.structure.resumable or any(offer.resumable for offer in training_set.worlds.iter_offers()):
        assumed_costs = estimator.outcomes.mean_cost + training_set.price * estimator.outcomes.effort
        planners |= make_timeout_baselines(problem, training_set.worlds, assumed_costs, epsilon)
    fallback_policy = training_set.make_policy(NO_TREE, estimator.build_priors(INDEX_FALLBACK))
    return planners | {FALLBACK_ALONE: make_policy_planner(fallback_policy)}


def _select_baselines(problem: Problem, names: Collection[str] | None, evaluation: Evaluation) -> dict[str, Planner]:
    """Return the baselines in `names`, or all. If there are logs, each is also fitted to the complete worlds alone."""
    worlds, epsilon = make_training_worlds(problem, 0)[0], evaluation.policy.epsilon
    planners = fit_baselines(TrainingSet(problem, worlds, epsilon, 0))
    if problem.worlds is not None and problem.worlds.traces and (rows := compute_complete_mask(problem.worlds)).any():
        variants = fit_baselines(TrainingSet(problem, problem.worlds[rows], epsilon, 0))
        planners |= {name + WITHOUT_LOGS: planner for name, planner in variants.items()}
    elif worlds.observed_mask is not None:
        note = "The baselines learned from this problem's partial worlds too; complete ones would help them."
        evaluation.notes.append(note)
    if unknown_names := set(names or ()) - set(planners):
        raise ProblemError(f"there is no baseline {min(unknown_names)!r}; there are {', '.join(planners)}")
    return {name: planner for name, planner in planners.items() if names is None or name in names}


def _simulate_with_progress(name: str, planner: Planner, worlds: Worlds) -> Any:
    return create_progress_bar(name, simulator.simulate_worlds(planner, worlds), len(worlds))


def _simulate_infeasible_worlds(
    planners: dict[str, Planner], worlds: Worlds, problem: Problem, evaluation: Evaluation
) -> Results:
    """Simulate `planners` in infeasible `worlds`: only two of them for a large problem with no `seconds_per_effort`."""
    is_timed, sample, results = problem.objective_spec.seconds_per_effort is not None, worlds, {}
    if is_large := problem.structure.size > LARGE_PROBLEM_SIZE:
        sample = worlds[: MAX_TIMED_INFEASIBLE_WORLDS if is_timed else MAX_INFEASIBLE_WORLDS]
    for name, planner in planners.items():
        if is_timed or not is_large or name in (POLICY, "LazySP, fail-fast"):
            results[name] = EpisodeResults.from_hosts(_simulate_with_progress(name, planner, sample))
            evaluation.no_plan[name] = results[name].compute_summary(problem, evaluation.policy.epsilon)
    evaluation.notes.append(f"{len(worlds)} worlds have no plan; {len(sample)} of those were simulated separately.")
    return results


def evaluate(
    policy: Policy,
    problem: Problem,
    worlds: Any = None,
    *,
    baselines: Collection[str] | None = None,
    rivals: Mapping[str, Rival] | None = None,
    queries: Any = None,
    offers: Any = None,
) -> Evaluation:
    """Simulate `policy`, baselines and your own planners in the same worlds, and return an `Evaluation`.

    Args:
        worlds: The test worlds, in any form that `Problem` takes. With none, declared outcomes are enumerated if that
            is tractable, and sampled otherwise.
        baselines: Names from docs/compiler.md#baselines; by default all.
        rivals: Your own planners, by name. `function(solve, instance)` calls `solve(name)` for each cost that it needs,
            and its plan is the best that can be made of those. `instance` has `subproblems`, `epsilon`, `start`,
            `goal`, `context`, `estimates`, `chances`, `capacities`, `required`, `penalties` and `offers`, a dict of
            `Episode.offer`'s arguments for each.
        queries: The test worlds' queries, as in `Problem`.
        offers: The test worlds' offers, as in `Problem`.

    Raises:
        ProblemError: The worlds are partial, such as logs, and lack outcomes that the policy requests. It names them.
    """
    if not isinstance(policy, Policy) or not policy.structure.is_compatible(problem.structure):
        raise ProblemError(f"{policy!r} is not for {problem!r}: the sub-problems, master or context differ")
    if policy.objective.moving != problem.objective_spec.moving:
        raise ProblemError(f"{policy!r} is not for {problem!r}: one of them has moving = true, and the other has not")
    epsilon, rivals = policy.epsilon, rivals or {}
    evaluation = Evaluation(policy, rival_names=frozenset(rivals))
    is_declared = worlds is None and problem.worlds is None and queries is None
    sample, infeasible_worlds = _select_worlds(problem, worlds, queries, offers, evaluation.notes)
    require_trained_features(policy, sample.iter_offers())
    (prepared_policy := policy.replace(structure=problem.structure)).prepare()
    planners = {POLICY: make_policy_planner(prepared_policy)}
    if sample.has_missing_outcomes:
        _require_support(planners[POLICY], sample, problem)
        note = "The worlds are partial, so no baseline was simulated, and foresight covers only what was solved."
        evaluation.notes.append(note)
    else:
        planners |= _select_baselines(problem, baselines, evaluation) if baselines is None or baselines else {}
        if duplicates := set(rivals) & {*planners, OMNISCIENT}:
            raise ProblemError(f"the name {min(duplicates)!r} is already in use; choose another key in rivals")
        planners |= {name: make_rival_planner(rival, problem, epsilon) for name, rival in rivals.items()}
    is_timed, sampled, exact = problem.objective_spec.seconds_per_effort is not None, Results(), Results()
    for name, planner in planners.items():
        SimulatedHost(sample, 0).run_planner(planner)  # a warm-up, to exclude lazy initialisation from the timings
        observer: simulator.HostObserver = partial(_count_decisions, evaluation) if name == POLICY else iter
        if is_declared and name not in (*Baselines.RANDOMIZED_NAMES, *rivals):
            has_tree = name == POLICY and len(policy.tree) > 0
            if (results := simulator.simulate_exhaustively(planner, problem, has_tree, observer)) is not None:
                exact[name], observer = results, iter
        if name not in exact or name == POLICY or is_timed:
            sampled[name] = EpisodeResults.from_hosts(observer(_simulate_with_progress(name, planner, sample)))
    strata = [(sampled, len(sample) / (len(sample) + len(infeasible_worlds)))]
    if len(infeasible_worlds):
        strata.append((_simulate_infeasible_worlds(planners, infeasible_worlds, problem, evaluation), 1 - strata[0][1]))
    if is_timed:
        evaluation.clock = {name: summarize_timing(strata, name, POLICY, problem, epsilon) for name in planners}
    sampled[OMNISCIENT] = simulate_omniscient(problem, sample, epsilon)
    if is_declared:
        max_count = MAX_ENUMERATED_WORLDS if problem.structure.size <= LARGE_PROBLEM_SIZE else 1
        all_worlds, weight = enumerate_worlds(problem, max_count)
        if weight is not None:
            exact[OMNISCIENT] = simulate_omniscient(problem, all_worlds, epsilon, weight)
        kind, bound = compute_declared_bound(problem, epsilon)
        evaluation.bound = kind, bound.compute_summary(problem, epsilon).total
        _report_infeasible_episodes(exact.get(POLICY, sampled[POLICY]), problem, evaluation)
    # Training worlds need fewer solves than held-out ones, which is not drift.
    is_training_data = (worlds is None and queries is None and offers is None) or SAME_SEEDS_NOTE in evaluation.notes
    if not is_training_data or policy.provenance.get("problem") != problem.fingerprint:
        evaluation.drift_alarms = find_drift_alarms(prepared_policy, sample, infeasible_worlds)
    evaluation.efforts = sampled[POLICY].effort
    evaluation.rows = dict(_generate_rows([*planners, OMNISCIENT], sampled, exact, problem, epsilon))
    if is_timed and evaluation.best_baseline:
        evaluation.payback = compute_payback(policy, problem, evaluation.clock[evaluation.best_baseline].difference)
    return evaluation


def _generate_rows(
    names: list[str], sampled: Results, exact: Results, problem: Problem, epsilon: float
) -> Iterator[tuple[str, EvaluationRow]]:
    summaries = {name: (exact.get(name) or sampled[name]).compute_summary(problem, epsilon) for name in names}
    totals = {name: results.compute_totals(problem, epsilon) for name, results in sampled.items()}

    def compute_difference(name: str, other: str) -> tuple[float, float]:
        difference = summaries[name].total - summaries[other].total
        if name in exact or other in exact:
            return difference, summaries[name].half_width + summaries[other].half_width
        return difference, compute_confidence_half_width(totals[name] - totals[other])

    for name in names:
        results = (exact | sampled)[name]
        seconds = 0 if results.planner_seconds is None else np.average(results.planner_seconds, weights=results.weight)
        differences = *compute_difference(name, OMNISCIENT), *compute_difference(name, POLICY)
        yield name, EvaluationRow(*astuple(summaries[name]), *differences, float(seconds))  # type: ignore[call-arg]
