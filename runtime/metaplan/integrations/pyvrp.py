"""A learned stopping criterion for PyVRP, and the recorder of its training runs. Effort is iterations."""

import sys
from math import inf
from types import FrameType
from typing import Any

from ..errors import UsageError
from ..search.anytime import StoppingRule
from ..search.controller import Controller

_MIN_INFEASIBLE_COST = 2**62  # PyVRP reports the largest 64-bit integer until it has a feasible solution


def _find_solver_frame() -> FrameType | None:
    """Return the stack frame of the PyVRP search loop that is calling the criterion, if there is one."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        module = frame.f_globals.get("__name__", "")
        if module.startswith("pyvrp.") and not module.startswith("pyvrp.stop"):
            break
        frame = frame.f_back
    return frame


class _StoppingCriterion:
    """Counts a solve's iterations, and resets for each solve.

    PyVRP passes only a cost, so a solve is identified by the stack frame of its search loop. Under any other caller, a
    solve starts after the criterion has returned True, or when the best cost increases.
    """

    def __init__(self, scale: float) -> None:
        self.iteration_count = -1  # PyVRP's first call precedes the first iteration
        self._cost_scale = scale
        self._best_cost = inf
        self._is_stopped = False
        self._solver_frame: FrameType | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_solver_frame": None}

    def __call__(self, best_cost: float) -> bool:
        cost = best_cost / self._cost_scale if best_cost < _MIN_INFEASIBLE_COST else inf
        self.iteration_count = 0 if self._detect_new_solve(cost) else self.iteration_count + 1
        self._best_cost = cost
        self._is_stopped = self._should_stop(cost)
        return self._is_stopped

    def _detect_new_solve(self, cost: float) -> bool:
        frame, previous_frame = _find_solver_frame(), self._solver_frame
        if frame is previous_frame:
            return frame is None and (self._is_stopped or cost > self._best_cost)
        if previous_frame is not None:
            try:
                previous_frame.clear()  # raises if the frame is still executing
            except RuntimeError:
                raise UsageError("another running solve uses this criterion; create one per concurrent solve") from None
        self._solver_frame = frame
        return True

    def _should_stop(self, cost: float) -> bool:
        raise NotImplementedError


class LearnedStop(_StoppingCriterion):
    """A criterion for PyVRP's `stop=`. `scale` divides the costs, and must match that of `RecordRun`."""

    def __init__(self, controller: Controller, scale: float = 1.0) -> None:
        super().__init__(scale)
        self._controller, self._rule = controller, StoppingRule(controller)

    def _should_stop(self, cost: float) -> bool:
        if self.iteration_count == 0:
            self._rule = StoppingRule(self._controller)
        return self._rule(self.iteration_count, cost)


class RecordRun(_StoppingCriterion):
    """A criterion that records a training run, and stops after `iterations`."""

    def __init__(self, iterations: int, scale: float = 1.0) -> None:
        super().__init__(scale)
        self._max_iterations = iterations
        self._improvements: list[tuple[float, float]] = []

    def _should_stop(self, cost: float) -> bool:
        if self.iteration_count == 0:
            self._improvements = []
        if cost < (self._improvements[-1][1] if self._improvements else inf):
            self._improvements.append((self.iteration_count, cost))
        return self.iteration_count >= self._max_iterations

    @property
    def steps(self) -> list[tuple[float, float]]:
        """The latest run's (effort, cost) at each improvement and at the last iteration."""
        end = [(self.iteration_count, self._best_cost)] if self._improvements else []
        return list(dict.fromkeys([*self._improvements, *end]))
