"""The decider that secures a good plan when the host's deadline leaves time for only a few solves."""

from math import inf

from ..masters.base import MasterSearch
from ..state.events import Asked, DecisionEvent, SolveQueue
from ..state.timer import Timer
from .base import Decider
from .fallback import FallbackDecider

PRICE_RATIO, MAX_LEVEL = 2**0.5, 63  # at level k, the price of effort is multiplied by PRICE_RATIO^k
SECONDS_PER_STEP = 4e-9  # of a search, on a slow machine
MAX_TIME_FRACTION = 0.2  # of the remaining time, which a bisection may take
MIN_PROBABILITY = 1e-6


class SecuringDecider(Decider):
    """Raises the price of effort until the effort that the plan of `fallback` is expected to need fits the time left.

    That price is the deadline's Lagrange multiplier. At it, a solve that probably succeeds beats a long shot.
    """

    def __init__(self, search: MasterSearch, fallback: FallbackDecider, timer: Timer) -> None:
        self._search, self._fallback, self._timer = search, fallback, timer

    def predict_requests(self, count: int) -> list[int]:
        return self._fallback.predict_requests(count)

    def make_decision(self) -> DecisionEvent:
        timer, decision = self._timer, self._fallback.make_decision()
        seconds = timer.deadline - timer.margin - timer.now
        max_effort = timer.to_effort(seconds)
        if max_effort == inf and self._search.master.has_additive_parts:  # no solve has been timed yet
            max_effort = 0.0
        if self._is_affordable(decision, max_effort):
            return decision
        if self._search.master.is_interruptible:
            level = self._find_level(max_effort, MAX_TIME_FRACTION * seconds / SECONDS_PER_STEP)
            secured = self._fallback.replan(PRICE_RATIO**level) if level else decision
            decision = decision if secured.is_interrupted else secured
        return self._order_by_gain(decision)

    def _order_by_gain(self, decision: DecisionEvent) -> DecisionEvent:
        """Where each part of a plan is useful alone, request the one with the highest expected saving per effort."""
        queue = decision.solve_queue if isinstance(decision, Asked) else None
        if queue is None or not self._search.master.has_additive_parts:
            return decision
        state, posterior = self._search.state, self._fallback.update_posterior()

        def compute_gain_rate(index: int) -> float:
            probability, cost, _ = posterior.predict_outcome(index)
            effort = self._estimate_effort(state.table.list_solve_order([index])) * max(probability, MIN_PROBABILITY)
            return probability * (self._search.get_penalty_saving(index) - cost) / (effort or MIN_PROBABILITY)

        pending = set(filter(state.is_open, queue.indices))  # without the paused solves that are not worth resuming
        rows = sorted(filter(pending.__contains__, queue.plan), key=compute_gain_rate, reverse=True)
        indices = list(filter(pending.__contains__, dict.fromkeys(state.table.list_solve_order(rows))))
        if not indices:
            return decision
        return Asked(indices[0], decision.tier, None, SolveQueue(queue.plan, indices, set(), queue.is_interrupted))

    def _find_level(self, max_effort: float, max_steps: float) -> int:
        """Return the lowest level that fits `max_effort`, or else the highest that solves anything.

        The bisection ends early after `max_steps` of search, or at an interruption.
        """
        low, high, is_request, counter = 0, MAX_LEVEL + 1, False, self._search.step_counter
        max_steps += counter.step_count
        while high - low > 1 and counter.step_count < max_steps:
            level = (low + high) // 2
            decision = self._fallback.replan(PRICE_RATIO**level)
            if decision.is_interrupted:
                return 0
            if self._is_affordable(decision, max_effort):
                high, is_request = level, isinstance(decision, Asked)
            else:
                low = level
        return high if is_request else low

    def _is_affordable(self, decision: DecisionEvent, max_effort: float) -> bool:
        queue = decision.solve_queue if isinstance(decision, Asked) else None
        return (
            queue is None
            or decision.is_interrupted
            or max_effort == inf
            or self._estimate_effort(queue.indices) <= max_effort
        )

    def _estimate_effort(self, indices: list[int]) -> float:
        """Return the effort until each open solve of `indices`, or one like it, has succeeded."""
        posterior = self._fallback.update_posterior()
        predictions = map(posterior.predict_outcome, filter(self._search.state.is_open, indices))
        return sum(effort / max(probability, MIN_PROBABILITY) for probability, _, effort in predictions)
