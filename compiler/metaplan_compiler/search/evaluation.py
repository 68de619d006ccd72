"""Compares a controller with tuned rules on held-out runs or simulations. Totals are costs."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, pairwise
from math import ceil, inf, log2
from typing import Any

import numpy as np

from metaplan import Controller
from metaplan.compiler_api import RELATIVE_TOLERANCE, StoppingRule

from ..evaluation.summary import ResultTable, Rows
from ..methods.racing import run_race
from ..utils.arrays import Floats
from ..utils.formatting import escape_unprintable
from ..utils.statistics import compute_confidence_half_width
from .baselines import compute_total_at
from .experience import Explorer, StepLimitExceeded, sample_cost_curve
from .problem import SearchProblem

CONTROLLER_NAME = "controller"
STEP_LIMIT_FACTOR = 20  # times the step count of the longest training simulation
COLUMN_NAMES = {"total": "total", "margin": "95% ±", "regret": "regret", "lead": "behind by", "lead_margin": "95% ±"}


def _compute_stop_effort(controller: Controller, run: Floats) -> float:
    rule = StoppingRule(controller)
    for effort, cost in sample_cost_curve(run):
        if "limits" in controller.provenance and rule.stop_at < effort:
            return max(rule.stop_at, float(run[run[:, 1] < inf, 0][0]))
        if rule(effort, cost) and cost < inf:
            return effort
    return float(run[-1, 0])


def compute_run_totals(controller: Controller, runs: Iterable[Floats]) -> Floats:
    """Return cost + ε × effort for each of `runs`, where `controller` stops it or else at its end."""
    return np.array([compute_total_at(run, _compute_stop_effort(controller, run), controller.epsilon) for run in runs])


def simulate_totals(controller: Controller, problem: SearchProblem, seeds: Sequence[int], max_steps: int) -> Floats:
    """Return the negated sum of rewards for each of `seeds`: infinity from the first that exceeds `max_steps` on."""
    assert problem.simulator is not None
    explorer, totals = Explorer(problem, controller.epsilon, np.random.default_rng(0)), np.full(len(seeds), inf)
    explorer.set_behavior_policy(controller.forests, 0.0)
    explorer.max_steps = max_steps
    with suppress(StepLimitExceeded):
        for index, seed in enumerate(seeds):
            explorer.transitions.clear()
            problem.simulator(explorer, seed)
            totals[index] = -sum(step.reward for step in explorer.transitions)
    return totals


def select_best_controller(controllers: Sequence[Controller], problem: SearchProblem, seed: int, max_steps: int) -> int:
    """Return the best index by successive halving, in about `problem.simulations` simulations from `seed` on."""
    count, stage_count = len(controllers), ceil(log2(len(controllers)))
    sizes = [max(problem.simulations // (stage_count * ceil(count / 2**stage)), 2) for stage in range(stage_count)]
    stages = [slice(*bounds) for bounds in pairwise(accumulate(sizes, initial=seed))]

    def score_stage(index: int, stage: slice) -> Floats:
        return np.array([simulate_totals(controllers[index], problem, range(stage.start, stage.stop), max_steps).sum()])

    def find_survivors(totals: dict[int, Floats], _: slice) -> list[int]:
        return sorted(totals, key=lambda index: totals[index].sum())[: ceil(len(totals) / 2)]

    return run_race(score_stage, range(count), stages, find_survivors)[1][0]


def summarize_totals(totals: Mapping[str, Floats], runs: Sequence[Floats], epsilon: float) -> Rows:
    """Return a row for each planner whose `totals` are finite. With `runs`, it has the regret in hindsight."""
    rows, reference = {}, totals[CONTROLLER_NAME]
    optimal_totals = np.array([(run[:, 1] + epsilon * run[:, 0]).min() for run in runs])
    for name, values in totals.items():
        if np.isfinite(values).all():
            gains = values - reference if np.isfinite(reference).all() else np.full(len(values), -values.max() - 1)
            rows[name] = {"total": float(values.mean()), "margin": compute_confidence_half_width(values)}
            rows[name] |= {"lead": float(gains.mean()), "lead_margin": compute_confidence_half_width(gains)}
            rows[name] |= {"regret": float((values - optimal_totals).mean())} if runs else {}
    return rows


@dataclass(frozen=True)
class ControllerEvaluation(ResultTable):
    """`rows` is the result of `summarize_totals` for `sample_count` samples from `sample_source`."""

    SUBJECT = CONTROLLER_NAME

    controller: Controller
    rows: Rows
    sample_count: int
    sample_source: str

    def get_compared_rows(self) -> Rows:
        return self.rows

    @property
    def verdict(self) -> str:
        if CONTROLLER_NAME not in self.rows:
            return "Do not use this controller: some simulation would not end."
        text = self._format_comparison(RELATIVE_TOLERANCE * abs(self.rows[self.best_baseline or self.SUBJECT]["total"]))
        if self.best_baseline and (rule := self.controller.provenance.get("rule")):
            text += f" It is itself a simple rule, as nothing learned was clearly better: {escape_unprintable(rule)}."
        return text

    def as_dict(self) -> dict[str, Any]:
        """Return the results by the keys of `evaluate-policy --json`."""
        values = {"problem": self.controller.name, "epsilon": self.controller.epsilon, "count": self.sample_count}
        return values | {"basis": self.sample_source, **self._serialize_rows(self.rows), "verdict": self.verdict}

    def __str__(self) -> str:
        keys = [key for key in COLUMN_NAMES if all(key in row for row in self.rows.values())]
        cells = [["", *(COLUMN_NAMES[key] for key in keys)]]
        cells += [[name, *(f"{row[key]:.5g}" for key in keys)] for name, row in self.rows.items()]
        heading = f"{self.controller.name} at epsilon {self.controller.epsilon:g}"
        return self._format_text(f"{heading}, on {self.sample_count} {self.sample_source}", cells)
