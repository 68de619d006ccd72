from collections.abc import Callable

INF = float("inf")
POLL_INTERVAL_STEPS = 4096


class SearchLimit:
    """When a search that has a plan may end without proving it optimal.

    That is after `max_steps`, or after `min_steps` once its steps at `step_price` cost as much as its remaining gap.
    """

    def __init__(self, min_steps: float, max_steps: float, step_price: float) -> None:
        self.min_steps, self.max_steps, self.step_price = min_steps, max_steps, step_price


NO_LIMIT = SearchLimit(INF, INF, 0.0)


class StepCounter:
    """Counts search steps, and polls `timeout_callback(has_incumbent)`, which returns True to interrupt.

    A search that takes exponential time also obeys `limit`, and sets `gap` to its plan's cost less its lower bound.
    """

    def __init__(self) -> None:
        self.step_count = 0
        self.timeout_callback: Callable[[bool], bool] | None = None
        self.is_interrupted = False
        self._next_poll_step = POLL_INTERVAL_STEPS
        self.limit, self.gap, self._limit_start = NO_LIMIT, 0.0, 0

    def begin_search(self, grace_steps: int) -> None:
        """Clear the interrupt flag and `gap`, and delay the first poll by `grace_steps`."""
        self.is_interrupted, self.gap = False, 0.0
        self._next_poll_step = self.step_count + POLL_INTERVAL_STEPS + grace_steps

    def restart_limit(self) -> None:
        """Count the steps for `limit` from now."""
        self._limit_start = self.step_count

    def has_reached_limit(self, gap: float) -> bool:
        """Return whether a search whose plan is within `gap` of its lower bound should end."""
        steps, limit = self.step_count - self._limit_start, self.limit
        return steps >= limit.max_steps or (steps >= limit.min_steps and steps * limit.step_price >= gap)

    def add_steps(self, steps: int) -> None:
        """Add `steps` without polling."""
        self.step_count += steps

    def add_and_poll(self, steps: int, has_incumbent: bool) -> bool:
        """Add `steps`, and return whether the search must stop."""
        self.step_count += steps
        if self.step_count >= self._next_poll_step and self.timeout_callback is not None and not self.is_interrupted:
            self._next_poll_step = self.step_count + POLL_INTERVAL_STEPS
            self.is_interrupted = self.timeout_callback(has_incumbent)
        return self.is_interrupted
