"""Stopping rules for anytime solvers, with the features that training and the runtime share."""

from math import inf, log

from ..arguments import validate_number
from ..errors import UsageError
from ..numerics import MAX_MAGNITUDE
from .controller import Controller

FEATURES = (
    "effort", "stalled", "stalled_share", "cost", "gain_last_half", "gain_last_fifth", "gain_total", "improvements"
)  # fmt: skip
ACTIONS = ("stop", "continue")
DECISION_EFFORT_RATIO = 1.1  # between consecutive decisions, which keeps their overhead negligible
FIRST_DECISION_FRACTION = 1e-3  # of the horizon; applies if the first solution took no effort


class CostHistory:
    """A solver's incumbent cost as a function of effort."""

    def __init__(self) -> None:
        self.improvements: list[tuple[float, float]] = []  # (effort, cost) at each improvement
        self.next_decision_effort = 0.0

    def record_cost(self, effort: float, cost: float) -> list[float] | None:
        """Record the incumbent's `cost`, and return the features if a decision is due."""
        if cost < (self.improvements[-1][1] if self.improvements else inf):
            self.improvements.append((effort, cost))
        if not self.improvements or effort < self.next_decision_effort or effort <= 0:
            return None
        self.next_decision_effort = effort * DECISION_EFFORT_RATIO
        return self.compute_features(effort)

    def compute_features(self, effort: float) -> list[float]:
        """Return the `FEATURES` at `effort`, assuming no further improvement."""
        (_, first_cost), (last_effort, best_cost) = self.improvements[0], self.improvements[-1]
        gains = [
            next((cost for time, cost in reversed(self.improvements) if time <= start), first_cost) - best_cost
            for start in (0.5 * effort, 0.8 * effort, 0 * effort)
        ]
        recent_count = sum(time > effort / 2 for time, _ in self.improvements)
        return [log(effort), effort - last_effort, 1 - last_effort / effort, best_cost, *gains, recent_count]


class StoppingRule:
    """`rule(effort, best_cost)` returns True to stop. A decrease in `effort` starts a new run."""

    def __init__(self, controller: Controller) -> None:
        if (getattr(controller, "features", None), getattr(controller, "actions", None)) != (FEATURES, ACTIONS):
            raise UsageError(f"controller={controller!r} was not compiled from recorded runs of an anytime solver")
        self._controller = controller
        self._history = CostHistory()
        self._last_effort = 0.0
        self._is_stopped = False
        self._max_effort = controller.provenance.get("horizon", inf)  # the longest training run
        self._baseline_limits = controller.provenance.get("limits")  # if set, these replace the forests

    def __call__(self, effort: float, cost: float) -> bool:
        effort, cost = validate_number(effort, "effort", 0), validate_number(cost, "cost")
        if effort < self._last_effort:
            self._history = CostHistory()
        self._last_effort = effort
        features = self._history.record_cost(effort, cost)
        if self._baseline_limits:
            return effort >= self.stop_at
        self._is_stopped = features is not None and self._controller.choose(features) == "stop"
        return self._is_stopped or effort >= self._max_effort

    @property
    def stop_at(self) -> float:
        """The stopping effort if the cost does not improve, for solvers that report only improvements."""
        history, horizon = self._history, min(self._max_effort, MAX_MAGNITUDE)
        if not history.improvements:
            return float(self._max_effort)
        if self._baseline_limits:
            effort_limit, stall_limit = self._baseline_limits[0], self._baseline_limits[1]
            return float(min(effort_limit, history.improvements[-1][0] + stall_limit, self._max_effort))
        if self._is_stopped:
            return self._last_effort
        effort = history.next_decision_effort or FIRST_DECISION_FRACTION * horizon
        while effort < horizon and self._controller.choose(history.compute_features(effort)) != "stop":
            effort *= DECISION_EFFORT_RATIO
        return float(min(effort, self._max_effort))
