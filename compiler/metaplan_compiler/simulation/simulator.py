"""Simulates a policy or a baseline in sampled worlds, or along every trajectory that declared outcomes allow."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from math import inf, isnan, prod
from operator import attrgetter
from time import perf_counter
from typing import TypeVar

import numpy as np

from metaplan import Episode, Policy
from metaplan.compiler_api import RELATIVE_TOLERANCE, SubproblemTable, is_at_most

from ..problem.query_instances import QueryInstance
from ..problem.worlds import Worlds
from ..readers.problem_file import Problem
from ..utils import time_limit
from ..utils.arrays import Array, Bools, Floats, Ints
from ..utils.statistics import compute_confidence_half_width
from .offer_schedule import OfferSchedule, create_schedule

SECONDS_PER_STEP, SECONDS_PER_CALL = 2e-9, 2e-6  # in the compiled runtime: a search step, and a solve or an offer
RANDOM_DESCENT_COUNT = 100  # to estimate the number of trajectories
MAX_SOLVES = {True: 2_000_000, False: 30_000}  # in an exhaustive simulation, by `has_tree`
_DEFAULT_INSTANCE = QueryInstance()


class MissingOutcomeError(Exception):
    """A planner solved sub-problem `index`, whose outcome is missing from a logged world."""

    def __init__(self, index: int) -> None:
        self.index = index


@dataclass
class SimulatedHost:
    """The host of one episode in world `row`. Its clock is `effort`, and its columns include the world's offers."""

    worlds: Worlds
    row: int
    effort: float = 0.0
    weight: float = 1.0
    observations: dict[int, tuple[float, float]] = field(default_factory=dict)  # index -> cost, valid_until
    plan_cost: float = inf
    episode: Episode | None = None
    partial_efforts: dict[int, float] = field(default_factory=dict)  # of the resumable solves that were paused
    planner_seconds: float = 0.0  # excludes the time to look up outcomes
    schedule: OfferSchedule | None = None  # if some offers respond to outcomes

    def __post_init__(self) -> None:
        worlds, row = self.worlds, self.row
        self.instance = worlds.get_query_instance(row) or _DEFAULT_INSTANCE
        self.costs = self.extend_column(worlds.cost[row], (offer.outcome for offer in self.instance.offers))
        self.efforts = self.extend_column(worlds.effort[row], (offer.effort for offer in self.instance.offers))
        self._expiries = None if worlds.valid_until is None else self.pad_column(worlds.valid_until[row], inf)

    @property
    def table(self) -> SubproblemTable:
        """The table of `episode`, which only a policy's planner starts."""
        assert self.episode is not None
        return self.episode.state.table

    def start_schedule(self, names: Sequence[str]) -> None:
        """Set `schedule` for a problem whose sub-problems have `names`."""
        self.schedule = create_schedule(names, self.instance.offers)

    def get_index(self, name: str) -> int:
        """Return the index of `name` in this host's columns. With a `schedule`, `table` may have another order."""
        return self.schedule.indices[name] if self.schedule else self.table.get_index(name)

    def list_pending_offers(self) -> list[int]:
        """Make the offers that are due, for a planner with no `episode`, and return the indices of the others."""
        if self.schedule is None:
            return []
        self.schedule.take_due_offers(self.observations)
        return list(self.schedule.pending)

    def mask_pending_offers(self, costs: Floats) -> Floats:
        """Return `costs` with infinity for each of `list_pending_offers`."""
        if pending := self.list_pending_offers():
            costs = costs.copy()
            costs[pending] = inf
        return costs

    def get_next_trigger(self) -> int | None:
        """Return the sub-problem that the host solves to make more offers, when the planner has no plan; or None."""
        return self.schedule.get_next_trigger() if self.schedule else None

    def solve_triggers(self, index: int, solve: Callable[[int], float]) -> None:
        """Call `solve` on each of `get_next_trigger` in turn, until `index` is not a pending offer."""
        while index in self.list_pending_offers() and (trigger := self.get_next_trigger()) is not None:
            solve(trigger)

    def extend_column(self, column: Array, offer_values: Iterable[float]) -> Array:
        """Return `column` followed by `offer_values`; with no offers, `column` itself."""
        return np.concatenate([column, list(offer_values)]) if self.instance.offers else column

    def pad_column(self, column: Array, value: float) -> Array:
        """Return `column` followed by `value` for each offer."""
        return self.extend_column(column, [value] * len(self.instance.offers))

    def get_outcome(self, index: int) -> tuple[float, float]:
        """Return the cost and the `valid_until` of sub-problem `index`."""
        if isnan(cost := self.costs.item(index)):
            raise MissingOutcomeError(index)
        return cost, inf if self._expiries is None else self._expiries.item(index)

    def get_remaining_effort(self, index: int) -> float:
        """Return the effort that solve `index` needs after its earlier slices."""
        effort: float = self.efforts.item(index)
        return max(effort - self.partial_efforts[index], 0.0) if index in self.partial_efforts else effort

    def solve_subproblem(self, index: int) -> float:
        """Finish solve `index`, and return its cost; raise `MissingOutcomeError` or `TimeLimitExceeded`."""
        if time_limit.is_deadline_exceeded():
            raise time_limit.TimeLimitExceeded
        start_time = perf_counter()
        self.observations[index] = self.get_outcome(index)
        self.effort += self.get_remaining_effort(index)
        self.planner_seconds -= perf_counter() - start_time
        return self.observations[index][0]

    def solve_once(self, index: int) -> float:
        """Return the cost of sub-problem `index`, solving it only if it is unsolved."""
        return self.observations[index][0] if index in self.observations else self.solve_subproblem(index)

    def exceeds_budget(self, index: int, budget: float) -> bool:
        """Return whether solve `index` needs over `budget` more effort. A censored solve exceeds its logged effort."""
        if budget == inf:
            return False
        limit, effort = self.partial_efforts.get(index, 0.0) + budget, self.efforts.item(index)
        return is_at_most(limit, effort) if self.worlds.is_cut_off(self.row, index) else not is_at_most(effort, limit)

    def run_slice(self, index: int, budget: float) -> float:
        """Spend `budget` on a solve for which `exceeds_budget` holds, and return its incumbent cost."""
        if time_limit.is_deadline_exceeded():
            raise time_limit.TimeLimitExceeded
        self.get_outcome(index)
        self.effort += budget
        self.partial_efforts[index] = self.partial_efforts.get(index, 0.0) + budget
        return self._get_incumbent_cost(index)

    def _get_incumbent_cost(self, index: int) -> float:
        curve = self.worlds.get_curve(self.row, index)
        return min((cost for effort, cost in curve if is_at_most(effort, self.partial_efforts[index])), default=inf)

    @property
    def decision_overhead(self) -> float:
        """The policy's decision time in seconds, estimated from operation counts so that it is reproducible."""
        if self.episode is None:
            return 0.0
        call_count = len(self.observations) + len(self.partial_efforts) + len(self.table.offers)
        return SECONDS_PER_STEP * self.episode.search.step_counter.step_count + SECONDS_PER_CALL * call_count

    def run_planner(self, planner: "Planner") -> None:
        """Simulate one episode as it would run with no time limit, or raise `TimeLimitExceeded`."""
        with time_limit.require_exact_searches():
            start_time = perf_counter()
            self.plan_cost = planner(self)
            self.planner_seconds += perf_counter() - start_time

    @contextmanager
    def pause_timer(self) -> Iterator[None]:
        """Exclude the enclosed work from `planner_seconds`."""
        start_time = perf_counter()
        yield
        self.planner_seconds -= perf_counter() - start_time

    def compute_plan_cost(self, problem: Problem) -> float:
        """Return the cost of the best plan among the solved, unexpired sub-problems."""
        costs = {index: cost for index, (cost, expiry) in self.observations.items() if expiry >= self.effort}
        paused = (index for index in self.partial_efforts if index not in self.observations)
        costs |= {index: self._get_incumbent_cost(index) for index in paused}
        return problem.get_world_view(self.worlds, self.row).master.compute_best_cost_among(costs)


HostT = TypeVar("HostT", bound=SimulatedHost)
Planner = Callable[[SimulatedHost], float]  # runs one episode, and returns its plan's cost or infinity
HostObserver = Callable[[Iterable[SimulatedHost]], Iterable[SimulatedHost]]


@dataclass(frozen=True)
class ResultSummary:
    """Means over worlds. `half_width` is that of the 95% interval of `total`, or 0 if that is exact."""

    plan_cost: float
    effort: float
    total: float
    half_width: float
    planned: float  # the fraction of episodes that ended with a plan
    worlds: int


@dataclass(frozen=True)
class EpisodeResults:
    """One value for each episode of a planner. `weight` is None for equally likely samples."""

    plan_cost: Floats
    effort: Floats
    weight: Floats | None = None
    decision_overhead: Floats | None = None  # in seconds, estimated
    planner_seconds: Floats | None = None  # measured

    @staticmethod
    def from_hosts(hosts: Iterable[SimulatedHost], is_weighted: bool = False) -> "EpisodeResults":
        """Return the results of the finished `hosts`, with their weights if `is_weighted`."""
        rows = map(attrgetter("plan_cost", "effort", "weight", "decision_overhead", "planner_seconds"), hosts)
        plan_cost, effort, weight, overhead, seconds = np.array(list(rows)).reshape(-1, 5).T
        return EpisodeResults(plan_cost, effort, weight if is_weighted else None, overhead, seconds)

    @staticmethod
    def concatenate(parts: Sequence["EpisodeResults"]) -> "EpisodeResults":
        """Return the plan costs and efforts of `parts`, which must be unweighted."""
        plan_cost = np.concatenate([part.plan_cost for part in parts])
        return EpisodeResults(plan_cost, np.concatenate([part.effort for part in parts]))

    def __getitem__(self, rows: Bools | Ints) -> "EpisodeResults":
        weight = None if self.weight is None else self.weight[rows]
        return EpisodeResults(self.plan_cost[rows], self.effort[rows], weight)

    def __len__(self) -> int:
        return len(self.effort)

    def compute_totals(self, problem: Problem, epsilon: float) -> Floats:
        """Return each episode's total under the objective of `problem` at `epsilon`."""
        return problem.objective_spec.compute_totals(self.plan_cost, self.effort, epsilon)

    def compute_totals_with_overhead(self, problem: Problem, epsilon: float) -> Floats:
        """Return the totals with `decision_overhead` counted as effort, if `problem` has `seconds_per_effort`."""
        seconds = problem.objective_spec.seconds_per_effort
        overhead = 0.0 if seconds is None or self.decision_overhead is None else self.decision_overhead / seconds
        return problem.objective_spec.compute_totals(self.plan_cost, self.effort + overhead, epsilon)

    def compute_summary(self, problem: Problem, epsilon: float) -> ResultSummary:
        """Return the means over the episodes, under the objective of `problem` at `epsilon`."""
        totals = self.compute_totals(problem, epsilon)
        costs = problem.objective_spec.apply_failure_cost(self.plan_cost, self.effort)
        columns = costs, self.effort, totals, ~problem.objective_spec.compute_failure_mask(self.plan_cost, self.effort)
        cost, effort, total, planned = (float(np.average(column, weights=self.weight)) for column in columns)
        half_width = compute_confidence_half_width(totals) if self.weight is None else 0.0
        return ResultSummary(cost, effort, total, half_width, planned, len(totals))


def _start_episode(policy: Policy, host: SimulatedHost, is_timed: bool) -> Episode:
    worlds, row = host.worlds, host.row
    episode = host.episode = policy.start(
        context=None if worlds.context is None else worlds.context[row].tolist(),
        estimates=None if worlds.estimates is None else worlds.estimates[row].tolist(),
        chances=None if worlds.chances is None else worlds.chances[row].tolist(),
        clock=(lambda: host.effort) if is_timed else None,
        seconds_per_effort=1.0 if is_timed else None,
        **host.instance.constraint_keywords,
    )
    episode.state.table.has_exact_nodes, episode.state.table.has_recorded_offers = host.instance.has_exact_nodes, True
    if host.instance.has_query:
        episode.query(host.instance.start, host.instance.goals)
    host.start_schedule(policy.subproblems)
    _make_offers(episode, host)
    return episode


def _make_offers(episode: Episode, host: SimulatedHost) -> None:
    for offer in host.schedule.take_due_offers(host.observations) if host.schedule else host.instance.offers:
        episode.offer(offer.name, offer.cost, **offer.keywords)


def _select_trigger(episode: Episode, host: SimulatedHost) -> str | None:
    """Return the sub-problem that the next offer waits for, if `episode` stopped because no plan was possible."""
    if (index := host.get_next_trigger()) is None or episode.reason not in ("infeasible", "unavailable"):
        return None
    names = episode.policy.subproblems
    return names[index] if index < len(names) else host.instance.offers[index - len(names)].name


def _step_episode(episode: Episode, host: SimulatedHost, is_timed: bool) -> bool:
    """Run the solve or the slice that `episode` requests. Return False if it requests none."""
    if time_limit.has_deadline():
        time_limit.set_search_deadline(episode.search.step_counter)
    if (name := episode.ask() or _select_trigger(episode, host)) is None:
        return False
    index, worlds, table = host.get_index(name), host.worlds, episode.state.table
    is_resumable = table.has_resumable_rows and table.is_resumable(table.get_index(name))
    if is_resumable and host.exceeds_budget(index, budget := episode.budget_for(name)):
        episode.pause(name, budget, host.run_slice(index, budget))
        return True
    effort, cost, trace = host.get_remaining_effort(index), host.solve_subproblem(index), worlds.get_trace(host.row)
    is_censored = is_resumable and cost == inf and worlds.is_cut_off(host.row, index)
    if is_censored or (trace and index in trace.failed_indices):
        episode.fail(name, effort=effort)
    else:
        episode.tell(name, cost, effort=effort, valid_until=host.observations[index][1] if is_timed else None)
    if host.schedule:
        _make_offers(episode, host)
    return True


def _simulate_vehicle(episode: Episode, host: SimulatedHost, is_timed: bool) -> float:
    """Return the cost of the driven arcs, and set `host.effort` to the vehicle's idle time."""
    price, state = episode.policy.objective.price, episode.state
    driven_cost = arrival_time = 0.0  # the vehicle's times are in units of plan cost
    mean_solve_time = price * episode.policy.priors.overall_mean_effort
    while True:
        now = price * host.effort
        if (arrival_time < now + mean_solve_time or arrival_time <= now) and (name := episode.advance()) is not None:
            cost = state.get_cost(state.table.get_index(name))
            driven_cost, arrival_time = driven_cost + cost, max(now, arrival_time) + cost
        elif not _step_episode(episode, host, is_timed):
            if arrival_time <= now:
                break
            host.effort = arrival_time / price * (1 + RELATIVE_TOLERANCE)
    if episode.plan() is None:
        return inf
    host.effort = max(arrival_time - driven_cost, 0.0) / price
    return driven_cost


def make_policy_planner(policy: Policy) -> Planner:
    """Return a planner that runs one episode of `policy`, and returns its plan's cost."""

    def run_episode(host: SimulatedHost) -> float:
        is_timed = policy.timed or host.worlds.valid_until is not None
        episode = _start_episode(policy, host, is_timed)
        if policy.objective.moving and policy.objective.price:
            return _simulate_vehicle(episode, host, is_timed)
        while _step_episode(episode, host, is_timed):
            pass
        return inf if (plan := episode.plan()) is None else plan.cost

    return run_episode


def simulate_hosts(planner: Planner, hosts: Iterable[HostT]) -> Iterator[HostT]:
    """Yield each of `hosts` after its episode, until the time limit expires."""
    with suppress(time_limit.TimeLimitExceeded):
        for host in hosts:
            host.run_planner(planner)
            yield host


def simulate_worlds(planner: Planner, worlds: Worlds, rows: Iterable[int] | None = None) -> Iterator[SimulatedHost]:
    """Run `planner` on the `rows` of `worlds`, or on all, and yield each finished host."""
    rows = range(len(worlds)) if rows is None else rows
    return simulate_hosts(planner, (SimulatedHost(worlds, row) for row in rows))


def simulate_planner(planner: Planner, worlds: Worlds, rows: Iterable[int] | None = None) -> EpisodeResults:
    """Return the results of `planner` on the `rows` of `worlds`, or on all."""
    return EpisodeResults.from_hosts(simulate_worlds(planner, worlds, rows))


def limit_search_steps(hosts: Iterable[SimulatedHost], max_steps: float, min_count: int) -> Iterator[SimulatedHost]:
    """Yield at least `min_count` of `hosts`, and more until their search steps exceed `max_steps` in total."""
    for count, host in enumerate(hosts, 1):
        yield host
        max_steps -= host.episode.search.step_counter.step_count if host.episode else 0
        if max_steps < 0 and count >= min_count:
            return


@dataclass
class _BranchingHost(SimulatedHost):
    """Replays `outcome_indices`, then extends it with first outcomes, or with random ones if `rng` is set."""

    declared_outcomes: Sequence[Sequence[tuple[float, float, float]]] = ()
    outcome_indices: list[int] = field(default_factory=list)
    rng: np.random.Generator | None = None

    def get_outcome(self, index: int) -> tuple[float, float]:
        outcomes = self.declared_outcomes[index]
        if len(self.observations) == len(self.outcome_indices):
            self.outcome_indices.append(int(self.rng.integers(len(outcomes))) if self.rng else 0)
        cost, expiry, probability = outcomes[self.outcome_indices[len(self.observations)]]
        self.weight *= len(outcomes) if self.rng else probability
        return cost, expiry


def simulate_exhaustively(
    planner: Planner, problem: Problem, has_tree: bool, observer: HostObserver = iter
) -> EpisodeResults | None:
    """Return the weighted results of every trajectory of a deterministic `planner`, or None if there are too many."""
    max_solves, outcomes, rng = MAX_SOLVES[has_tree], problem.declared_outcomes, np.random.default_rng(0)
    template = problem.sample_worlds(1, rng)
    prefix: list[int] = []

    def simulate_trajectory(indices: list[int], rng: np.random.Generator | None = None) -> SimulatedHost:
        host = _BranchingHost(template, 0, declared_outcomes=outcomes, outcome_indices=indices, rng=rng)
        host.run_planner(planner)
        return host

    def generate_trajectories() -> Iterator[SimulatedHost]:
        remaining_solves = 2 * max_solves  # the random descents can miss a large, improbable subtree
        while remaining_solves > 0:
            yield (host := simulate_trajectory(prefix))
            remaining_solves -= len(host.observations)
            last_indices = [len(outcomes[index]) - 1 for index in host.observations]
            while prefix and prefix[-1] == last_indices[len(prefix) - 1]:
                prefix.pop()
            if not prefix:
                return
            prefix[-1] += 1

    with suppress(time_limit.TimeLimitExceeded):
        estimated_solves = 0.0  # Knuth's estimate of the size of a tree
        for _ in range(RANDOM_DESCENT_COUNT if prod(map(len, outcomes)) * len(outcomes) > max_solves else 0):
            host = simulate_trajectory([], rng)
            estimated_solves += host.weight * len(host.observations) / RANDOM_DESCENT_COUNT
            if estimated_solves > max_solves:
                return None
        results = EpisodeResults.from_hosts(observer(generate_trajectories()), is_weighted=True)
        return None if prefix else results
    return None
