"""The decider that keeps searches and solves within deadlines and expiries."""

from math import inf

from ..masters.base import MasterSearch
from ..model.policy_data import PolicyData
from ..numerics import is_at_most
from ..state.events import FALLBACK, Asked, DecisionEvent, Expired, Explored, Stopped, TimedOut
from ..state.timer import Timer, is_before
from .base import Decider

# The fractions of the remaining time that one decision may search for: with an incumbent, and without.
IMPROVEMENT_TIME_FRACTION, FIRST_SOLUTION_TIME_FRACTION = 0.2, 0.8
MASTER_CALLS_PER_DECISION = 2  # for the heuristic solution, and for the incumbent


class DeadlineDecider(Decider):
    """Passes on the decisions of `inner`, but stops where a solve would miss the deadline or lose the incumbent."""

    def __init__(self, policy: PolicyData, search: MasterSearch, inner: Decider, timer: Timer) -> None:
        self._policy, self._state, self._search, self._inner, self._timer = policy, search.state, search, inner, timer
        self._cutoff = inf
        self._overhead = 0.0  # the seconds to allow for a decision, if the master cannot be interrupted

    def update_time(self) -> None:
        """Read the clock, record what has expired, and set the timeout of later searches."""
        now = self._timer.read_clock()
        if expired := self._find_expiring(now):
            self._state.record_expiry(Expired(tuple(expired), now))
        if self._timer.seconds_per_effort:
            self._state.clock_effort = (now - self._timer.started) / self._timer.seconds_per_effort
        self._cutoff = self._compute_cutoff()
        if self._cutoff < inf:
            self._search.step_counter.timeout_callback = self._is_search_overdue

    def _compute_cutoff(self) -> float:
        """Return the earlier of the host's deadline and the objective's, which time or reported effort consumes."""
        timer, limit = self._timer, self._policy.objective.deadline
        if limit == inf or timer.seconds_per_effort is None:
            return timer.deadline
        spent_effort = max(self._state.effort, (timer.now - timer.started) / timer.seconds_per_effort)
        return min(timer.deadline, timer.now + (limit - spent_effort) * timer.seconds_per_effort)

    def _is_search_overdue(self, has_incumbent: bool) -> bool:
        timer, fraction = self._timer, IMPROVEMENT_TIME_FRACTION if has_incumbent else FIRST_SOLUTION_TIME_FRACTION
        return timer.peek_clock() - timer.now >= fraction * (self._cutoff - timer.margin - timer.now)

    def _find_expiring(self, timestamp: float) -> list[int]:
        return [index for index, expiry in self._state.expiries.items() if is_before(expiry, timestamp)]

    def make_decision(self) -> DecisionEvent:
        self.update_time()
        timer, decision = self._timer, self._state.decision
        if isinstance(decision, Stopped):
            return decision
        if not is_before(timer.now + timer.margin, self._cutoff) or self._get_remaining_effort() <= 0:
            return self._create_stop(False)
        if decision is None:
            if not is_before(timer.now + timer.margin + self._overhead, self._cutoff):
                return self._create_stop(True)
            decision = self._inner.make_decision()
            decision.time = timer.now
            if self._cutoff < inf and not self._search.master.is_interruptible:
                self._overhead = max(self._overhead, MASTER_CALLS_PER_DECISION * (timer.peek_clock() - timer.now))
        if not isinstance(decision, Asked):
            return decision
        if self._state.table.is_resumable(decision.subproblem_index):
            budget = self.get_remaining_budget()
            if budget <= 0 and self._search.get_incumbent():
                return self._create_stop(decision.is_interrupted)
            # `Episode.budget` limits an explored solve.
            if decision is not self._state.decision and not isinstance(decision, Explored) and budget > 0:
                decision.budget = min(decision.budget, budget)
        elif self._would_overrun(decision.subproblem_index):
            return self._create_stop(decision.is_interrupted or self._overhead > 0)
        timer.start_solve(decision.subproblem_index)
        return decision

    def _create_stop(self, is_interrupted: bool) -> Stopped:
        incumbent = self._search.get_incumbent()
        has_plan = incumbent is not None and (incumbent.indices or not self._search.master.has_additive_parts)
        stop = TimedOut("planned" if has_plan else "deadline", FALLBACK, None, is_interrupted)
        stop.time = self._timer.now
        return stop

    def _get_remaining_effort(self) -> float:
        """Return the effort until the objective's deadline, or infinity if `_compute_cutoff` covers that."""
        limit, spent_effort = self._policy.objective.deadline, self._state.effort
        if limit == inf or self._timer.seconds_per_effort is not None:
            return inf
        return 0.0 if is_at_most(limit, spent_effort) else limit - spent_effort

    def get_remaining_budget(self) -> float:
        """Return the effort for which a resumable solve can run before the deadline or the incumbent's expiry."""
        timer, limit = self._timer, self._get_time_limit()
        has_time = is_before(timer.now + timer.margin + self._overhead, limit)
        budget = timer.to_effort(limit - timer.now - timer.margin - self._overhead) if has_time else 0.0
        return min(budget, self._get_remaining_effort())

    def _would_overrun(self, index: int) -> bool:
        """Return whether solving `index` is likely to miss the deadline, or to outlast the incumbent."""
        effort = self._state.table.get_p95_effort(index)
        dispatch_time = self._timer.estimate_dispatch_time(index, effort) + self._overhead
        is_exceeded = is_before(self._cutoff, dispatch_time) or not is_at_most(effort, self._get_remaining_effort())
        expiring = set(self._find_expiring(dispatch_time))
        incumbent = self._search.get_incumbent() if is_exceeded or expiring else None
        if incumbent is None or is_exceeded:
            return incumbent is not None
        costs, list_solve_order = self._state.usable_costs, self._state.table.list_solve_order
        if expiring.isdisjoint(list_solve_order(incumbent.indices)):
            return False
        lasting = {row: cost for row, cost in costs.items() if expiring.isdisjoint(list_solve_order([row]))}
        remaining = self._search.solve_sparse(lasting)
        return remaining is None or remaining.cost > incumbent.cost

    def predict_requests(self, count: int) -> list[int]:
        is_resumable, indices = self._state.table.is_resumable, self._inner.predict_requests(count)
        return [index for index in indices if is_resumable(index) or not self._would_overrun(index)]

    def get_time_left(self) -> float:
        """Read the clock, and return the seconds until the plan must be dispatched."""
        self._timer.read_clock()
        return max(0.0, self._get_time_limit() - self._timer.now - self._timer.margin)

    def _get_time_limit(self) -> float:
        expiries = self._state.expiries
        incumbent = self._search.get_incumbent() if expiries else None
        indices = self._state.table.list_solve_order(incumbent.indices) if incumbent else []
        return min([self._compute_cutoff(), *(expiries.get(index, inf) for index in indices)])
