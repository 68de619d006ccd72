"""The decider that stops when the incumbent is proven to be within `max_gap` of the best plan."""

from math import inf

from ..masters.base import MasterSearch, MasterSolution
from ..masters.lower_bound import LowerBoundSearch, compute_gap
from ..state.events import FALLBACK, Asked, DecisionEvent, SolveQueue, Stopped
from .base import Decider
from .fallback import FallbackDecider

MIN_SCORE = 1e-9  # so that spent effort also ranks the rows that are expected to close nothing
MAX_BUDGET_RATIO = 1000.0  # to the mean effort; beyond it, a resumable solve runs to its end


class GapDecider(Decider):
    """Stops as soon as the gap is at most `max_gap`. If `inner` stops earlier, it solves the lower bound's plan.

    Only an outcome of that plan can raise the bound. Rows that failed or expired cannot be solved, so they are ignored.
    """

    def __init__(self, search: MasterSearch, fallback: FallbackDecider, inner: Decider, max_gap: float) -> None:
        self._state, self._search, self._fallback, self._inner = search.state, search, fallback, inner
        self._max_gap, self._bounds = max_gap, LowerBoundSearch(search, includes_unavailable=False)
        self._request: Asked | None = None
        self._candidates: list[int] = []  # for `_request`, best first

    def make_decision(self) -> DecisionEvent:
        incumbent, bound = self._search.get_incumbent(), None
        if incumbent is not None:
            bound = self._find_bound()
            if bound is None or compute_gap(incumbent.cost, bound.cost) <= self._max_gap:
                return Stopped("planned", FALLBACK, None, False)
        decision = self._inner.make_decision()
        if not isinstance(decision, Stopped) or decision.reason not in ("planned", "gave_up"):
            return decision
        if (bound := bound or self._find_bound()) is None:
            return Stopped(self._search.diagnose_infeasibility() or decision.reason, FALLBACK, None, False)
        self._candidates = self._rank_open_rows(bound, incumbent.cost if incumbent else inf)
        is_interrupted = self._bounds.is_interrupted
        if not self._candidates:
            return Stopped(decision.reason, FALLBACK, None, True) if is_interrupted else decision
        queue = SolveQueue(bound.indices, self._candidates[:1], set(), is_interrupted)
        self._request = Asked(self._candidates[0], FALLBACK, None, queue)
        self._request.budget = self._compute_budget(self._candidates[0])
        return self._request

    def predict_requests(self, count: int) -> list[int]:
        is_own_request = self._state.decision is self._request
        return self._candidates[:count] if is_own_request else self._inner.predict_requests(count)

    def _find_bound(self) -> MasterSolution | None:
        return self._bounds.find_solution(self._search.step_counter.timeout_callback)

    def _rank_open_rows(self, bound: MasterSolution, incumbent_cost: float) -> list[int]:
        """Return the ready rows of `bound`, by the expected fraction of the excess gap that each closes."""
        state, table = self._state, self._state.table
        excess = incumbent_cost - bound.cost - self._max_gap * abs(bound.cost) if bound.cost > -inf else inf
        posterior, scores = self._fallback.update_posterior(), {}
        self._fallback.update_costs()
        for index in table.list_solve_order(bound.indices):
            if state.is_open(index) and state.is_ready(index):
                probability, mean_cost, _ = posterior.predict_outcome(index)
                increase = 0.0 if table.is_probe(index) else max(mean_cost - self._bounds.get_bound(index), 0.0)
                fraction = 1.0 if increase >= excess else increase / excess
                # Spent effort lowers the score, so that a solve which never finishes does not starve the others.
                effort = 1.0 + state.get_spent_effort(index) / (table.get_mean_effort(index) or 1.0)
                scores[index] = (1.0 - probability * (1.0 - fraction) + MIN_SCORE) / effort
        return sorted(scores, key=scores.__getitem__, reverse=True)

    def _compute_budget(self, index: int) -> float:
        """Double the effort of a resumable solve, whose best cost so far may close the gap before it finishes."""
        table = self._state.table
        budget = max(self._state.get_spent_effort(index), table.get_mean_effort(index))
        is_limited = table.is_resumable(index) and 0 < budget <= MAX_BUDGET_RATIO * table.get_mean_effort(index)
        return budget if is_limited else inf
