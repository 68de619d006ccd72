"""Certificates: a policy's expected total, a bound on its optimality gap, and its comparison with baselines."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from itertools import pairwise
from math import inf
from typing import Any

import numpy as np

from metaplan import Policy
from metaplan.compiler_api import RELATIVE_TOLERANCE, SIGNAL_MESSAGES, compute_signals

from ..methods.racing import run_race
from ..problem.worlds import Worlds
from ..readers.problem_file import Problem
from ..simulation import simulator
from ..simulation.bounds import compute_declared_bound, simulate_omniscient
from ..simulation.simulator import EpisodeResults, Planner, ResultSummary, SimulatedHost
from ..utils import time_limit
from ..utils.arrays import Floats, Ints
from ..utils.progress import create_progress_bar
from ..utils.statistics import compute_robust_half_width, exceeds_confidence_interval

MAX_SIGNAL_WORLDS = 400
MAX_SEARCH_STEPS, MIN_WORLDS = 1e9, 40  # validation ends once it exceeds both
STAGES = [slice(*bounds) for bounds in pairwise((0, 5, 10, 16, 32, 64, 128, 256, None))]
SMALL_SAMPLE_SIZE, SMALL_SAMPLE_FACTOR = 16, 1.3  # up to this size, the elimination interval is wider by this factor
MIN_SIMULATED_WORLDS = 10  # for a certificate under a time limit
BOUND_TIME_FRACTION = 0.5  # of the remaining time, for the bound of declared outcomes
TIMEOUT = "timeout"  # the `bound_kind` of a bound that the time limit interrupted

NO_BOUND_NOTE = "Time ran out before the bound on the optimum was computed, so it is omitted; raise the time limit."
SMALL_SAMPLE_NOTE = (
    f"Time ran out before {MIN_SIMULATED_WORLDS} worlds were simulated, so there is no certificate, and the expected "
    "cost and effort are means over fewer; raise the time limit."
)
UNMEASURED_NOTE = (
    "Time ran out before any world was simulated, so there is no certificate, and the expected cost and effort are "
    "those of solving every sub-problem; raise the time limit."
)


def race_planner(
    planner: Planner, worlds: Worlds, reference: Floats, problem: Problem, epsilon: float, with_overhead: bool = False
) -> Floats:
    """Return the totals of `planner`, up to the stage at which they are significantly above the `reference` totals."""

    def score_stage(planner: Planner, stage: slice) -> Floats:
        results = simulator.simulate_planner(planner, worlds, range(len(worlds))[stage])
        return (results.compute_totals_with_overhead if with_overhead else results.compute_totals)(problem, epsilon)

    def find_survivors(totals: dict[Planner, Floats], stage: slice) -> list[Planner]:
        losses = totals[planner] - reference[: len(totals[planner])]
        width_factor = SMALL_SAMPLE_FACTOR if stage.start < SMALL_SAMPLE_SIZE else 1
        return [] if exceeds_confidence_interval(losses, width_factor) else [planner]

    return run_race(score_stage, [planner], STAGES, find_survivors)[0][planner]


class ValidationRun:
    """The results of simulating `policy` in held-out `worlds`."""

    def __init__(self, policy: Policy, problem: Problem, worlds: Worlds) -> None:
        self.policy, self.problem = policy, problem
        self.signals: dict[str, list[float]] = {name: [] for name in SIGNAL_MESSAGES}
        hosts = simulator.simulate_worlds(simulator.make_policy_planner(policy), worlds)
        hosts = create_progress_bar("validating", hosts, len(worlds))
        hosts = simulator.limit_search_steps(hosts, MAX_SEARCH_STEPS, MIN_WORLDS)
        self.results = EpisodeResults.from_hosts(self._record_signals(hosts))
        self.worlds = worlds[: len(self.results)]
        self.totals = self.results.compute_totals(problem, policy.epsilon)
        self.totals_with_overhead = self.results.compute_totals_with_overhead(problem, policy.epsilon)
        solve_count, fallback_count = sum(self.signals["solves"]), sum(self.signals["fallback"])
        self.tree_fraction = max(1 - fallback_count / solve_count, 0.0) if solve_count else float(len(policy.tree) > 0)
        if policy.structure.resumable:  # its tree is not in the ONNX model
            self.tree_fraction = 0.0

    def _record_signals(self, hosts: Iterable[SimulatedHost]) -> Iterator[SimulatedHost]:
        for host in hosts:
            if host.episode and len(self.signals["solves"]) < MAX_SIGNAL_WORLDS:
                for name, value in compute_signals(host.episode).items():
                    self.signals[name].append(value)
            yield host

    def compare_baselines(self, baselines: Mapping[str, Planner]) -> tuple[list[str], list[str]]:
        """Return the baselines that are not significantly worse than the policy, and a note on those that timed out."""
        unbeaten, timed_out = [], []
        tolerance = RELATIVE_TOLERANCE * abs(self.totals.mean()) if len(self.totals) else 0.0
        for name, planner in baselines.items():
            totals = race_planner(planner, self.worlds, self.totals, self.problem, self.policy.epsilon)
            if time_limit.is_deadline_exceeded() and len(totals) < len(self.totals):
                timed_out.append(name)
            elif not exceeds_confidence_interval(totals - self.totals[: len(totals)], tolerance=tolerance):
                unbeaten.append(name)
        return unbeaten, [f"Time ran out before it was compared with {' or '.join(timed_out)}."] if timed_out else []


def _compute_omniscient_results(problem: Problem, worlds: Worlds, epsilon: float) -> EpisodeResults | None:
    """Return the result of `simulate_omniscient`, or None if the time limit interrupted its master."""
    with suppress(time_limit.TimeLimitExceeded):
        with time_limit.require_exact_searches():
            results = simulate_omniscient(problem, worlds, epsilon) if len(worlds) else EpisodeResults.from_hosts([])
        return results
    return None


def _compute_failure_total(problem: Problem, epsilon: float) -> float:
    """Return the total of an episode with no plan, or minus infinity if `problem` rules that out."""
    if problem.objective_spec.failure_cost is None or problem.worlds is None:
        return -inf
    worst_costs = np.where(np.isinf(problem.worlds.cost).any(0), inf, 0.0)
    is_static = not problem.is_timed and not problem.fallback_only_features
    if is_static and problem.dense_master.compute_best_cost(worst_costs) < inf:
        return -inf
    return float(problem.objective_spec.compute_totals(np.array([inf]), np.zeros(1), epsilon)[0])


def _summarize_groups(results: EpisodeResults, group_ids: Ints, problem: Problem, epsilon: float) -> ResultSummary:
    """Return the summary of `results`, with an interval that allows for dependent worlds and unobserved failures."""
    totals, failure_total = results.compute_totals(problem, epsilon), _compute_failure_total(problem, epsilon)
    half_width = compute_robust_half_width(totals, group_ids, len(np.unique(group_ids)), failure_total)
    return replace(results.compute_summary(problem, epsilon), half_width=half_width)


def _compute_gap(regrets: Floats, group_ids: Ints) -> float:
    """Return the upper confidence limit of the mean of `regrets`."""
    return max(float(regrets.mean()), 0.0) + compute_robust_half_width(regrets, group_ids, len(np.unique(group_ids)))


def _make_certificate(summary: ResultSummary, kind: str, bound: float = -inf, gap: float = inf) -> dict[str, Any]:
    values = {"total": summary.total, "margin": summary.half_width, "plan_cost": summary.plan_cost}
    return values | {"effort": summary.effort, "worlds": summary.worlds, "bound": bound, "bound_kind": kind, "gap": gap}


def compute_declared_certificate(run: ValidationRun) -> dict[str, Any]:
    """Return the certificate for declared outcomes, which is exact if all trajectories can be enumerated."""
    problem, policy, epsilon = run.problem, run.policy, run.policy.epsilon
    kind, bound_results = TIMEOUT, None
    with suppress(time_limit.TimeLimitExceeded):
        with time_limit.limit_fraction(BOUND_TIME_FRACTION), time_limit.require_exact_searches():
            result = compute_declared_bound(problem, epsilon)
        kind, bound_results = result
    exact = simulator.simulate_exhaustively(simulator.make_policy_planner(policy), problem, len(policy.tree) > 0)
    summary = (exact or run.results).compute_summary(problem, epsilon)
    if exact:
        summary = replace(summary, worlds=0)
    elif time_limit.has_deadline() and len(run.results) < MIN_SIMULATED_WORLDS:
        return asdict(summary)
    else:
        half_width = compute_robust_half_width(run.totals, run.worlds.get_group_ids(), summary.worlds)
        summary = replace(summary, half_width=half_width)
    if bound_results is None:
        return _make_certificate(summary, kind)
    bound = bound_results.compute_summary(problem, epsilon)
    gap = max(summary.total - bound.total, 0.0) + summary.half_width + bound.half_width
    return _make_certificate(summary, kind, bound.total, gap)


def compute_sampled_certificate(runs: Sequence[ValidationRun], other_worlds: Worlds | None) -> dict[str, Any]:
    """Return a certificate with the omniscient total as control variate. The bound requires `other_worlds`."""
    problem, epsilon = runs[0].problem, runs[0].policy.epsilon
    results = EpisodeResults.concatenate([run.results for run in runs])
    summary, count = results.compute_summary(problem, epsilon), len(results)
    if time_limit.has_deadline() and count < MIN_SIMULATED_WORLDS:
        return asdict(summary)
    batches, bounds = [run.worlds for run in runs] + ([] if other_worlds is None else [other_worlds]), []
    for worlds in batches:
        if (batch_results := _compute_omniscient_results(problem, worlds, epsilon)) is None:
            break
        bounds.append(batch_results)
    group_ids = np.concatenate([worlds.get_group_ids() for worlds in batches[: max(len(bounds), len(runs))]])
    if len(bounds) < len(runs):
        return _make_certificate(_summarize_groups(results, group_ids, problem, epsilon), TIMEOUT)
    omniscient = EpisodeResults.concatenate(bounds)
    bound_totals = omniscient.compute_totals(problem, epsilon)
    regrets = results.compute_totals(problem, epsilon) - bound_totals[:count]
    terms = bound_totals + regrets.mean()  # their mean is the estimate, and their variance gives its error
    terms[:count] += (regrets - regrets.mean()) * len(bound_totals) / count
    bound, paired = (part.compute_summary(problem, epsilon) for part in (omniscient, omniscient[np.arange(count)]))
    group_count = len(np.unique(group_ids[:count]))
    summary = replace(
        summary,
        total=float(terms.mean()),
        half_width=compute_robust_half_width(terms, group_ids, group_count, _compute_failure_total(problem, epsilon)),
        plan_cost=summary.plan_cost + bound.plan_cost - paired.plan_cost,
        effort=max(summary.effort + bound.effort - paired.effort, 0.0),
    )
    kind, bound_total = ("omniscient", bound.total) if len(bounds) > len(runs) else (TIMEOUT, -inf)
    return _make_certificate(summary, kind, bound_total, _compute_gap(regrets, group_ids[:count]))


def compute_logged_certificate(
    problem: Problem, epsilon: float, results: EpisodeResults, logged_worlds: Worlds
) -> dict[str, Any]:
    """Return the certificate of `results` that use no imputed outcome. Its bound assumes the best for missing ones."""
    group_ids, is_missing = logged_worlds.get_group_ids(), np.isnan(logged_worlds.cost)
    summary = _summarize_groups(results, group_ids, problem, epsilon)
    fixed_costs = np.array([0.0 if subproblem.probe else subproblem.cost for subproblem in problem.subproblems])
    costs = np.where(is_missing, fixed_costs, logged_worlds.cost)
    if np.isnan(costs).any() or problem.has_offers:
        return _make_certificate(summary, "none") | {"unbeaten": []}
    optimistic_worlds = replace(logged_worlds, cost=costs, effort=np.where(is_missing, 0.0, logged_worlds.effort))
    if (omniscient := _compute_omniscient_results(problem, optimistic_worlds, epsilon)) is None:
        return _make_certificate(summary, TIMEOUT) | {"unbeaten": []}
    bound_totals = omniscient.compute_totals(problem, epsilon)
    gap = _compute_gap(results.compute_totals(problem, epsilon) - bound_totals, group_ids)
    return _make_certificate(summary, "optimistic", float(bound_totals.mean()), gap) | {"unbeaten": []}


def describe_timeouts(certificate: Mapping[str, Any]) -> list[str]:
    """Return a note on what the time limit removed from a declared or sampled `certificate`."""
    if "gap" not in certificate:
        return [SMALL_SAMPLE_NOTE]
    return [NO_BOUND_NOTE] if certificate["bound_kind"] == TIMEOUT else []


def has_comparable_metrics(policy: Policy) -> bool:
    """Return False if the time limit left the expected cost and effort of `policy` too imprecise to rank it."""
    is_exact = policy.provenance.get("certificate", {}).get("worlds") == 0
    return is_exact or {UNMEASURED_NOTE, SMALL_SAMPLE_NOTE, NO_BOUND_NOTE}.isdisjoint(policy.provenance["notes"])
