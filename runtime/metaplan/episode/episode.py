"""One run of the host's planner. It validates the host's arguments, records its calls as events, and asks the deciders.

A call that raises `UsageError` has changed nothing.
"""

from collections.abc import Iterable, Mapping
from math import inf
from time import monotonic
from typing import TYPE_CHECKING, Any

from ..arguments import is_binary_integer, reject_binary_integer, validate_number
from ..deciders.base import Decider
from ..deciders.budget import BudgetDecider
from ..deciders.deadline import DeadlineDecider
from ..deciders.fallback import FallbackDecider
from ..deciders.gap import GapDecider
from ..deciders.securing import SecuringDecider
from ..deciders.tree import TreeDecider
from ..deciders.vehicle import VehicleDecider
from ..errors import UsageError
from ..masters.graph import require_graph_master
from ..masters.lower_bound import LowerBoundSearch, compute_gap
from ..model.policy_data import PolicyData
from ..model.structure import Structure
from ..numerics import MAX_MAGNITUDE, is_below_bound
from ..state import events
from ..state.episode_state import EpisodeState
from ..state.events import Asked, Observation, Stopped
from ..state.timer import Timer, validate_timestamp
from .offers import create_offer
from .plan import Plan

if TYPE_CHECKING:
    from .explanations import Decision
    from .recorder import Recorder

MAX_IDLE_PAUSES = 64  # with no effort or no budget; the solve then counts as failed


class Episode:
    """The ask-and-tell interface that `Policy.start` returns. It belongs to one thread at a time."""

    def __init__(
        self, policy: PolicyData, state: EpisodeState, timer: Timer | None, recorder: "Recorder | None"
    ) -> None:
        self.policy, self.state, self._table, self.timer, self._recorder = policy, state, state.table, timer, recorder
        self._labeled_structure: Structure | None = None  # of the last policy that had labels
        self._build_deciders()

    def _build_deciders(self) -> None:
        """The search and the deciders hold only caches, so they can be rebuilt at any time."""
        policy, state = self.policy, self.state
        self._table.priors = policy.priors
        search = self.search = policy.structure.master.create_search(state)
        search.effort_price, search.seconds_per_effort = (
            policy.objective.price,
            policy.objective.seconds_per_effort or 0.0,
        )
        fallback = self._fallback = FallbackDecider(policy, search)
        self._decider: Decider = fallback
        self._vehicle: VehicleDecider | None = None
        self._budgets: BudgetDecider | None = None
        self._deadlines: DeadlineDecider | None = None
        self._bounds: LowerBoundSearch | None = None
        if policy.objective.moving:
            self._decider = self._vehicle = VehicleDecider(policy, search, fallback)
        elif self.timer and self.timer.deadline < inf == policy.objective.deadline:  # else it was tuned for one
            self._decider = SecuringDecider(search, fallback, self.timer)
        if self._table.has_resumable_rows:
            self._decider = self._budgets = BudgetDecider(fallback, self._decider)
        self._decider = TreeDecider(policy, search, self._decider)
        if state.max_gap is not None:
            self._decider = GapDecider(search, fallback, self._decider, state.max_gap)
        if state.exploration:
            from ..deciders.exploration import ExplorationDecider

            self._decider = ExplorationDecider(policy, search, self._decider, state.exploration.effort_fraction)
        if self.timer:
            self._decider = self._deadlines = DeadlineDecider(policy, search, self._decider, self.timer)

    def __reduce__(self) -> tuple[Any, ...]:
        slots = {"_labeled_structure": self._labeled_structure}
        return Episode, (self.policy, self.state, self.timer, self._recorder), (None, slots)

    def _start_timer(self) -> Timer:
        self.timer = Timer(monotonic, inf, 0.0, self.policy.objective.seconds_per_effort)
        if self._recorder:
            self._recorder.timer = self.timer
        self._build_deciders()
        return self.timer

    def _read_clock(self) -> float | None:
        return self.timer.read_clock() if self.timer else None

    def ask(self) -> str | None:
        """Return the name of the sub-problem to solve next, or None to stop. It repeats until something is reported."""
        decision = self.state.decision
        if decision is None or self._deadlines:  # time alone can invalidate a decision
            decision = self._decider.make_decision()
            if decision is not self.state.decision:
                self.state.record_decision(decision)
        return decision.name

    def ask_many(self, k: int) -> list[str]:
        """Return up to `k` names to solve concurrently: `ask()`, then its likeliest successors.

        Names that are already being solved repeat. An empty list means stop.
        """
        if not hasattr(k, "__index__") or k < 1:
            raise UsageError(f"k must be a whole number of at least 1, not {k!r}")
        if (name := self.ask()) is None:
            return []
        indices = tuple(dict.fromkeys([self._table.get_index(name), *self._decider.predict_requests(k)]))[:k]
        if self.timer:
            for index in indices:
                self.timer.start_solve(index)
        self.state.record_ask_many(events.AskedMany(int(k), indices, self.timer.now if self.timer else None))
        return [self._table.get_name(index) for index in indices]

    def tell(
        self,
        name: str,
        cost: float,
        fragment: Any = None,
        *,
        effort: float | None = None,
        valid_until: float | None = None,
    ) -> None:
        """Report the outcome of the sub-problem `name`, requested or not.

        Args:
            cost: `math.inf` means infeasible. A boolean is rejected: see docs/episodes.md#costs-and-truth-values.
            fragment: Any object, which is returned with the plan.
            effort: What the solve took. After `pause`, it is only the last slice's effort.
            valid_until: The reading of the episode's clock at which the outcome expires.

        Raises:
            UsageError: `name` is unknown; or `cost` is NaN, is negative for an arc, is below its `lower_bound`, or
                contradicts an earlier outcome.
        """
        index = self._table.get_index(name)
        cost = float(cost) if isinstance(cost, float) and cost >= 0 else self._validate_cost(index, cost)
        self._validate_bound(index, cost)
        if effort is not None:
            effort = validate_number(effort, "the effort", 0.0, MAX_MAGNITUDE, False, name)
        if valid_until is not None:
            clock = self.timer.clock if self.timer else monotonic
            valid_until = validate_timestamp(valid_until, "valid_until", clock, name)
        if index in self.state.observations:
            return self._repeat_observation(name, self.state.observations[index], cost, valid_until, fragment)
        timing = None if self.timer is None and valid_until is None else self._finish_timing(index, effort, valid_until)
        observation = Observation(index, cost, effort, self._get_default_effort(index), valid_until)
        observation.timing = timing
        self.state.record_observation(observation, fragment)

    def _get_default_effort(self, index: int) -> Any:
        effort = self._table.get_mean_effort(index)
        return min(effort, self._get_budget(index)) if self._budgets else effort

    @property
    def budget(self) -> float:
        """The further effort to spend on `ask()` before pausing it; infinite unless that sub-problem is resumable."""
        name = self.ask()
        return inf if name is None else self.budget_for(name)

    def budget_for(self, name: str) -> float:
        """Return the `budget` of `name`, which `ask_many` returned."""
        return self._get_budget(self._table.get_index(name))

    def _get_budget(self, index: int) -> float:
        decision = self.state.decision
        if not self._budgets or not self._table.is_resumable(index):
            return inf
        if type(decision) is Asked and decision.subproblem_index == index:  # an explored request has no budget yet
            return decision.budget
        budget = self._budgets.compute_budget(index)
        return min(budget, self._deadlines.get_remaining_budget() or inf) if self._deadlines else budget

    def _get_unsolved_index(self, name: str) -> int:
        if (index := self._table.get_index(name)) in self.state.observations:
            raise UsageError(f"{name!r} already has an outcome; to withdraw it, call forget({name!r})")
        return index

    def pause(self, name: str, effort: float, cost: float | None = None, fragment: Any = None) -> None:
        """Report that resumable `name` took `effort` more without finishing: see docs/concepts.md#resumable-solves.

        `cost` and `fragment` are its best so far, which a plan may use.
        """
        if not self._table.is_resumable(index := self._get_unsolved_index(name)):
            raise UsageError(f"{name!r} is not resumable; if it timed out, call fail({name!r})")
        effort = validate_number(effort, "the effort", 0.0, MAX_MAGNITUDE, of=name)
        cost = inf if cost is None else self._validate_cost(index, cost)
        self._validate_bound(index, cost)
        is_idle = effort == 0 or self._get_budget(index) == inf
        now = self._read_clock()
        if self.timer:
            self.timer.finish_solve(index, effort, effort, effort)
        self.state.record_pause(events.Paused(index, effort, cost, now), fragment, is_idle)
        if self.state.paused[index].idle_count >= MAX_IDLE_PAUSES:
            self.fail(name, effort=0.0)

    def _validate_cost(self, index: int, cost: Any) -> float:
        table, structure = self._table, self.policy.structure
        name, is_probe = table.get_name(index), table.is_probe(index)
        is_ambiguous = is_binary_integer(cost) and table.has_fixed_cost(index) and cost != table.get_mean_cost(index)
        if is_ambiguous and (not is_probe or structure.transitive_prerequisites):
            reject_binary_integer(cost, name, table.get_mean_cost(index))
        min_cost = -MAX_MAGNITUDE if is_probe else max(structure.master.min_cost, -MAX_MAGNITUDE)
        return validate_number(cost, "the cost", min_cost, of=name)

    def _validate_bound(self, index: int, cost: float) -> None:
        """A fixed cost is enforced as a bound only if `max_gap` relies on it."""
        table, has_max_gap = self._table, self.state.max_gap is not None
        if not (table.has_lower_bounds or has_max_gap) or table.has_recorded_offers or table.is_probe(index):
            return
        bound, noun = table.get_lower_bound(index), "lower_bound"
        if has_max_gap and table.get_fixed_cost(index) > bound:
            bound, noun = table.get_fixed_cost(index), "fixed cost, which max_gap takes as its lower bound,"
        if cost < bound and is_below_bound(cost, bound):
            raise UsageError(f"the cost of {table.get_name(index)!r} is {cost:.9g}, but its {noun} is {bound:.9g}")

    def _repeat_observation(self, name: str, first: Observation, cost: float, expiry: Any, fragment: Any) -> None:
        if cost != first.cost or expiry not in (None, first.valid_until):
            raise UsageError(
                f"{name!r} was already told, with cost {first.cost:g}; if the world changed, forget it first"
            )
        if fragment is not None:
            self.state.fragments[first.subproblem_index] = fragment

    def _finish_timing(self, index: int, effort: float | None, valid_until: float | None) -> events.Timing:
        timer, mean_effort = self.timer or self._start_timer(), self._get_default_effort(index)
        effort = mean_effort if effort is None else effort
        timer.read_clock()
        if self._table.is_resumable(index):  # a slice has no effort in training to compare with
            seconds = timer.finish_solve(index, effort, effort, effort)
        else:
            seconds = timer.finish_solve(index, effort, mean_effort, self._table.get_p95_effort(index))
        return timer.create_timing(seconds, self.state.effort + effort, valid_until)

    def fail(self, name: str, *, effort: float | None = None) -> None:
        """Report that the solve of `name` crashed or timed out after `effort`, so that `name` is unusable.

        That is not evidence, except for a resumable solve in the model of outcomes
        (docs/concepts.md#the-model-of-outcomes). A late `tell` is accepted.
        """
        index, state = self._get_unsolved_index(name), self.state
        if effort is not None:
            effort = validate_number(effort, "the effort", 0.0, MAX_MAGNITUDE, of=name)
        if state.is_feasible(index):  # its best cost at the last pause becomes its outcome
            self.tell(name, state.get_cost(index), state.fragments[index], effort=effort)
        elif index not in state.failed:
            now = self._read_clock()
            seconds = self.timer.stop_solve(index) if self.timer else None
            state.record_failure(events.Failed(index, effort, self._get_default_effort(index), now, seconds))

    def forget(self, name: str) -> None:
        """Withdraw the outcome, failure or expiry of `name`, so that it may be requested again."""
        index, now = self._table.get_index(name), self._read_clock()
        if self.timer:
            self.timer.stop_solve(index)
        self.state.record_forget(events.Forgot(index, now))

    def offer(
        self,
        name: str,
        cost: float = 0.0,
        *,
        ends: tuple[str, str] | None = None,
        uses: Iterable[str] | Mapping[str, int] | None = None,
        plans: Iterable[Iterable[str]] | None = None,
        requires: Iterable[str] | None = None,
        chance: float | None = None,
        effort: float | None = None,
        features: Mapping[str, float] | None = None,
        probe: bool = False,
        lower_bound: float | None = None,
        resumable: bool = False,
    ) -> None:
        """Add the sub-problem `name` until the next `query`. It may be called at any time, even after a stop.

        Args:
            cost: Your figure for its cost if feasible, such as an estimate or a bound. The policy learns from the
                training offers how outcomes differ from it.
            ends: For a path, its two nodes, which may be new. With none it is only a prerequisite.
            uses: For a packing, a list of its items, or a dict of their integer amounts, such as `{"anna": 1, "dock":
                4}`. An item that a list repeats counts each time. A new item has a capacity of 1, unless `start` set
                it. It is required, except for a probe, if every training offer had items; pass `[]` for none.
            plans: For a list of plans, those that it completes, as lists of names. By default it is a plan by itself.
            requires: Names that must be told feasible before it is requested or used. An offer that is required, and
                has no `ends`, `uses` or `plans`, is only a prerequisite.
            chance: Your probability that it is feasible. It is calibrated if the training offers had some. Otherwise it
                is taken as given, and in a packing an offer with 0 may never be requested.
            effort: Your figure for its effort, which is scaled by what the policy learned of its name, ends and items.
            features: Numbers by name, from which its probability, cost and effort are predicted: see
                docs/problem-files.md#queries-and-offers. One may be omitted or None. If the policy was trained on no
                features, they are only logged.
            probe: If true, it is in no plan.
            lower_bound: Its cost is never less. `cost` is only an estimate, and proves nothing.
            resumable: If true, it has a `budget`, and can be paused.

        Raises:
            UsageError: An argument is invalid, a feature is unknown, or the episode would have over 4,096 items.
        """
        master, model, state, now = self.search.master, self._table.priors.offer_model, self.state, self._read_clock()
        row = create_offer(
            master, model, state, name, cost, ends, uses, plans, requires, chance, effort, features, probe,
            lower_bound, resumable, now,
        )  # fmt: skip
        state.record_offer(row)
        if resumable and not self._budgets:
            self._build_deciders()

    def query(self, start: str | None = None, goal: str | Iterable[str] | None = None) -> None:
        """Plan again in the same world, from `start` to one `goal` or any of several. Outcomes stay, and offers go."""
        master = require_graph_master(self.search.master)
        event = master.create_query(start, goal, self._read_clock(), self._table.has_exact_nodes)
        if self.timer:
            for offer in self._table.offers:
                self.timer.stop_solve(offer.subproblem_index)
        self.state.record_query(event)

    def advance(self) -> str | None:
        """Report that the vehicle is free, and return the name of the arc to execute now, or None to wait.

        The start moves to that arc's end, which `position` names: see docs/concepts.md#moving.
        """
        state, vehicle = self.state, self._get_vehicle_decider()
        if state.vehicle and state.vehicle.free_at > state.effort:
            state.record_wait(events.Waited(self._read_clock()))
        self.ask()
        if (move := vehicle.select_move(state.decision, self.timer.now if self.timer else None)) is None:
            return None
        state.record_advance(move, vehicle.position or "")
        return self._table.get_name(move.subproblem_index)

    @property
    def position(self) -> str | None:
        """The node at which the vehicle is, or will be once it has executed all that `advance` returned."""
        return self._get_vehicle_decider().position

    def _get_vehicle_decider(self) -> VehicleDecider:
        """A policy that was not compiled for moving can drive too, but makes its requests as if it stood still."""
        self._vehicle = self._vehicle or VehicleDecider(self.policy, self.search, self._fallback)
        return self._vehicle

    def switch(self, policy: PolicyData) -> None:
        """Continue under `policy`, keeping every outcome.

        Raise `UsageError` unless the sub-problems, master, context, and names of nodes or items agree. A policy of
        format 1 has no such names: it matches any, but is rejected once the episode has a query or an offer that uses
        them.
        """
        current = self.policy.structure
        reference = current if current.master.labels else self._labeled_structure or current
        if not isinstance(policy, PolicyData) or not reference.is_compatible(policy.structure):
            cause = f"its sub-problems, master, nodes, items or context differ from those of {self.policy!r}"
            raise UsageError(f"cannot switch to {policy!r}: {cause}")
        policy.structure.master.require_ready(policy.structure.name)
        if (
            self.state.query
            or self.state.item_constraints
            or any(offer.ends or offer.uses for offer in self._table.offers)
        ):
            policy.structure.master.require_labels()  # these refer to nodes or items by label
        previous, self.policy, self._labeled_structure = self.policy, policy, reference
        if policy.timed and not self.timer:
            self._start_timer()
        self._build_deciders()
        identity = policy.identity if self._recorder else None
        self.state.record_switch(events.Switched(policy.epsilon, identity, self._read_clock(), previous))

    def nodes(self) -> tuple[str, ...] | None:
        """Return the plan's nodes from its start to the goal that it reaches, or None if there is no plan.

        They give each edge's direction. The start moves with a vehicle. Raise `UsageError` unless the master is a path.
        """
        master = require_graph_master(self.search.master, "only a path has nodes")
        incumbent = self.search.get_incumbent()
        return None if incumbent is None else master.list_nodes(self.state, incumbent.indices)

    def plan(self) -> Plan | None:
        """Return the cheapest plan of sub-problems that were reported feasible and have not expired, or None."""
        if self._deadlines:
            self._deadlines.update_time()
        if self._recorder:
            self._recorder.flush()
        if (incumbent := self.search.get_incumbent()) is None:
            return None
        names = tuple([self._table.get_name(index) for index in incumbent.indices])
        cost = sum([self.state.get_cost(index) for index in incumbent.indices], 0.0)
        if self.state.item_constraints is not None:
            cost += self.search.compute_penalty(incumbent.indices)
        return Plan(names, cost, tuple([self.state.fragments[index] for index in incumbent.indices]))

    @property
    def lower_bound(self) -> float:
        """The best plan's cost with each unsolved sub-problem at its bound: -inf if one has none, inf for no plan."""
        if self._deadlines:
            self._deadlines.update_time()
        self._bounds = self._bounds or LowerBoundSearch(self.search, includes_unavailable=True)
        solution = self._bounds.find_solution()
        return inf if solution is None else solution.cost

    @property
    def gap(self) -> float:
        """(`plan().cost` − `lower_bound`) / abs(`lower_bound`), or infinity if there is no plan or no bound.

        See docs/episodes.md#bounds-and-gaps.
        """
        lower_bound, incumbent = self.lower_bound, self.search.get_incumbent()
        return compute_gap(inf if incumbent is None else incumbent.cost, lower_bound)

    @property
    def done(self) -> bool:
        """Whether it is time to stop."""
        return self.ask() is None

    @property
    def reason(self) -> str | None:
        """None while it runs; then planned, infeasible, unavailable, deadline or gave_up.

        See docs/concepts.md#guarantees.
        """
        self.ask()
        decision = self.state.decision
        return decision.reason if isinstance(decision, Stopped) else None

    @property
    def timed_out(self) -> bool:
        """Whether a deadline or an expiry ended the search, even if there is a plan."""
        decision = self.state.decision if self.done else None
        return decision is not None and (decision.is_interrupted or isinstance(decision, events.TimedOut))

    @property
    def time_left(self) -> float:
        """Seconds until the deadline or the next expiry, less `margin`: how long the host may wait for a solve."""
        return self._deadlines.get_time_left() if self._deadlines else inf

    @property
    def effort(self) -> float:
        """The effort spent. A solve with no reported effort counts its mean in training."""
        return self.state.effort

    @property
    def outcomes(self) -> dict[str, float]:
        """The costs that were reported and not withdrawn, by name."""
        return {self._table.get_name(index): event.cost for index, event in self.state.observations.items()}

    def explain(self) -> "list[Decision]":
        """Return a `Decision` for each decision so far: see docs/episodes.md#explanations."""
        from .explanations import list_decisions

        return list_decisions(self.policy, self.state, self.timer)
