"""Objectives, which combine plan cost and effort into one total."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

from metaplan.compiler_api import RELATIVE_TOLERANCE, Objective

from ..utils.arrays import Bools, Floats
from ..utils.errors import ProblemError

MAX_EXPONENT = 200  # keeps sums of exponential totals finite


@dataclass(frozen=True)
class ObjectiveSpec:
    """The parameters of an `Objective`, except epsilon."""

    kind: str
    failure_cost: float | None
    maximise: bool
    seconds_per_effort: float | None
    parameters: dict[str, float]
    function: Callable[[float, float], float] | None
    clocked: bool = False  # whether efforts are wall-clock times
    moving: bool = False

    @property
    def deadline(self) -> float:
        return self.parameters.get("deadline", inf)

    def create_objective(self, epsilon: float) -> Objective:
        keys = "failure_cost", "maximise", "seconds_per_effort", "clocked", "moving"
        keywords: dict[str, Any] = {key: getattr(self, key) for key in keys} | self.parameters
        return Objective(self.kind, epsilon, **keywords)

    def compute_failure_mask(self, plan_cost: Floats, effort: Floats) -> Bools:
        """Return where `plan_cost` is infinite or `effort` exceeds the deadline."""
        no_plan = np.isinf(plan_cost)
        return no_plan | (effort > self.deadline * (1 + RELATIVE_TOLERANCE)) if self.deadline < inf else no_plan

    def apply_failure_cost(self, plan_cost: Floats, effort: Floats) -> Floats:
        """Return `plan_cost` with `failure_cost`, or 0 if that is None, for each failure."""
        return np.where(self.compute_failure_mask(plan_cost, effort), self.failure_cost or 0.0, plan_cost)

    def compute_totals(self, plan_cost: Floats, effort: Floats, epsilon: float) -> Floats:
        cost = self.apply_failure_cost(plan_cost, effort)
        if self.function is not None:
            sign = -1 if self.maximise else 1
            try:
                totals: Floats = sign * np.vectorize(self.function, otypes=[float])(sign * cost, effort)
            except Exception as error:
                raise ProblemError(f"the objective's function(plan_cost, effort) raised {error!r}") from error
            if not np.isfinite(totals).all():
                raise ProblemError("the objective's function returned NaN or infinity")
            return totals
        objective = self.create_objective(epsilon)
        totals = cost + objective.price * effort
        if self.kind == "exponential":
            return 100 * np.exp(np.minimum(totals / objective.cost_scale, MAX_EXPONENT))
        return totals

    def compute_effort_price(self, epsilon: float, plan_cost: float, effort: float) -> float:
        """Return the marginal plan cost of one unit of effort, by finite differences at `plan_cost` and `effort`."""
        cost_step, effort_step = 0.1 * abs(plan_cost) or 1.0, effort or 1.0
        costs, efforts = plan_cost + np.array([0, cost_step, 0]), effort + np.array([0, 0, effort_step])
        base, cost_total, effort_total = self.compute_totals(costs, efforts, epsilon)
        increase = max(effort_total - base, 0)
        cost_slope = max(cost_total - base, RELATIVE_TOLERANCE * increase) / cost_step
        return float(increase and increase / effort_step / cost_slope)
