"""The rule-based baselines for a learned controller, and their tuning."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, log
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestRegressor

from metaplan.compiler_api import round_significant

from ..utils.arrays import Floats
from ..utils.sklearn_trees import fit_rescaled
from .problem import SearchProblem

GRID_SIZE = 60  # geometrically spaced limits of a `LimitRule`
THRESHOLD_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)  # of a feature, for a `ThresholdRule`
MAX_RULES = 128  # that are raced in a simulator


def _build_stump(problem: SearchProblem, index: int, threshold: float, below: float, above: float) -> Any:
    """Return a scikit-learn forest with one split on feature `index`, which exports like a learned one."""
    rows = np.zeros((2, len(problem.features)))
    rows[:, index] = threshold + np.array([-0.5, 0.5]) * (abs(threshold) or 1.0)
    return fit_rescaled(RandomForestRegressor(1, bootstrap=False, random_state=0), rows, np.array([below, above]))


@dataclass(frozen=True)
class LimitRule:
    """Stops an anytime solver at `max_effort`, or after `stall_limit` with no improvement. One of them is infinite."""

    max_effort: float = inf
    stall_limit: float = inf

    def __str__(self) -> str:
        if self.max_effort < inf:
            return f"stop at {self.max_effort:.4g}"
        return f"stop after {self.stall_limit:.4g} with no improvement"

    def compute_stop_effort(self, run: Floats) -> float:
        """Return the effort at which the rule stops `run`, which is at least that of the first solution."""
        best_costs = np.minimum.accumulate(run[:, 1])
        efforts = run[best_costs < np.r_[inf, best_costs[:-1]], 0]  # of the improvements
        is_stalled = np.append(np.diff(efforts) > self.stall_limit, True)
        return float(min(max(self.max_effort, efforts[0]), efforts[is_stalled.argmax()] + self.stall_limit, run[-1, 0]))

    def build_models(self, problem: SearchProblem) -> list[Any]:
        """Return a forest for each action of `problem`, whose scores implement the rule."""
        feature, limit = ("effort", log(self.max_effort)) if self.max_effort < inf else ("stalled", self.stall_limit)
        continue_model = _build_stump(problem, problem.features.index(feature), limit, 1.0, -1.0)
        return [_build_stump(problem, 0, 0.0, 0.0, 0.0), continue_model]


def compute_total_at(run: Floats, effort: float, epsilon: float) -> float:
    """Return the best cost of `run` at `effort`, plus `epsilon` × `effort`."""
    return float(run[run[:, 0] <= effort, 1].min(initial=inf) + epsilon * effort)


def tune_limit_rules(runs: Sequence[Floats], epsilon: float) -> dict[str, LimitRule]:
    """Return the best rule of each kind, in order of mean total."""
    horizon, efforts = max(run[-1, 0] for run in runs), np.concatenate([run[:, 0] for run in runs])
    limits = np.geomspace(min(efforts[efforts > 0].min(), horizon / 100), horizon, GRID_SIZE)
    if (efforts % 1 == 0).all():
        limits = np.unique(np.maximum(np.floor(limits), 1))

    def compute_mean_total(rule: LimitRule) -> float:
        totals = [compute_total_at(run, rule.compute_stop_effort(run), epsilon) for run in runs]
        return round_significant(np.mean(totals).item())

    rules = {
        "fixed effort": min((LimitRule(limit) for limit in limits.tolist()), key=compute_mean_total),
        "no improvement": min((LimitRule(inf, limit) for limit in limits.tolist()), key=compute_mean_total),
    }
    return dict(sorted(rules.items(), key=lambda item: compute_mean_total(item[1])))


@dataclass(frozen=True)
class ThresholdRule:
    """Takes `action` while `feature` is on one side of `threshold`, and otherwise the stop action if there is one."""

    action: str
    feature: str | None = None  # None takes `action` always
    threshold: float = 0.0
    is_below: bool = True

    def __str__(self) -> str:
        if self.feature is None:
            return f"always {self.action}"
        return f"{self.action} while {self.feature} {'<=' if self.is_below else '>'} {self.threshold:.4g}"

    def build_models(self, problem: SearchProblem) -> list[Any]:
        """Return a forest for each action of `problem`, whose scores implement the rule."""
        scores = {action: 0.0 if problem.stop in (None, action) else -1.0 for action in problem.actions}
        splits = {action: (0, 0.0, score, score) for action, score in (scores | {self.action: 2.0}).items()}
        if self.feature is not None:
            score = 2.0 if self.is_below else -2.0
            splits[self.action] = problem.features.index(self.feature), self.threshold, score, -score
        return [_build_stump(problem, *split) for split in splits.values()]


def generate_threshold_rules(problem: SearchProblem, features: Floats, rng: np.random.Generator) -> list[ThresholdRule]:
    """Return at most `MAX_RULES` rules, with thresholds at quantiles of the columns of `features`."""
    actions = [action for action in problem.actions if action != problem.stop]
    rules = [
        ThresholdRule(action, feature, threshold, is_below)
        for action in (actions[-1:] if len(problem.actions) == 2 else actions)
        for feature, values in zip(problem.features, features.T)
        for threshold in np.unique(np.quantile(values, THRESHOLD_QUANTILES)).tolist()
        for is_below in (True, False)
    ]
    return [rules[index] for index in sorted(rng.permutation(len(rules))[:MAX_RULES])]
