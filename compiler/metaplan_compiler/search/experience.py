"""Transitions for Q-iteration, from a simulator or from recorded runs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from metaplan import Controller, UsageError
from metaplan.compiler_api import DECISION_EFFORT_RATIO, CostHistory, validate_number

from ..utils.arrays import Floats
from .problem import SearchProblem

MAX_MAGNITUDE = 1e30  # features and rewards must fit in the single precision that scikit-learn's trees use
MAX_ITERATIONS = 1e6  # integer efforts up to this are treated as iteration counts
STOP_PROBABILITY = 0.12  # of a random decision


@dataclass
class Transition:
    options: list[tuple[int, list[float]]]  # action, features
    chosen_index: int
    simulation_index: int
    reward: float = 0.0
    is_terminal: bool = False


class StepLimitExceeded(BaseException):
    """A simulation exceeded `Explorer.max_steps`. A simulator's `except Exception` must not catch this."""


class Explorer(Controller):
    """The controller during training: it makes ε-greedy decisions, and records transitions and rewards."""

    def __init__(self, problem: SearchProblem, epsilon: float, rng: np.random.Generator) -> None:
        super().__init__(problem.name, problem.features, problem.actions, [()] * len(problem.actions), epsilon)
        self.transitions: list[Transition] = []
        self.simulation_index = 0
        self.exploration_rate = 1.0
        self.max_steps = np.inf
        self._stop_action, self._rng = problem.stop, rng

    def set_behavior_policy(self, forests: Iterable[Any], exploration_rate: float) -> None:
        """Decide by `forests`, except for a random fraction `exploration_rate` of the decisions."""
        self._set_forests(forests)
        self.exploration_rate = exploration_rate

    def choose(self, features: object) -> str:
        return self.actions[self.select([(action, features) for action in self.actions])]

    def select(self, options: Sequence[tuple[str, Any]]) -> int:
        if len(self.transitions) > self.max_steps:
            raise StepLimitExceeded
        chosen_index = super().select(options)
        if self._rng.random() < self.exploration_rate:
            stops = [index for index, (action, _) in enumerate(options) if action == self._stop_action]
            others = [index for index in range(len(options)) if index not in stops]
            candidates = stops if not others or (stops and self._rng.random() < STOP_PROBABILITY) else others
            chosen_index = candidates[self._rng.integers(len(candidates))]
        vectors = np.clip([self._to_feature_vector(row) for _, row in options], -MAX_MAGNITUDE, MAX_MAGNITUDE).tolist()
        rows = [(self._action_indices[action], vector) for (action, _), vector in zip(options, vectors)]
        is_terminal = options[chosen_index][0] == self._stop_action
        self.transitions.append(Transition(rows, chosen_index, self.simulation_index, is_terminal=is_terminal))
        return chosen_index

    def reward(self, value: float, effort: float = 0.0) -> None:
        """Add `value` − ε × `effort` to the reward of the latest decision."""
        if not self.transitions or (step := self.transitions[-1]).simulation_index != self.simulation_index:
            raise UsageError("a reward must come after a decision")
        gain = validate_number(value, "the reward", -MAX_MAGNITUDE, MAX_MAGNITUDE)
        gain -= self.epsilon * validate_number(effort, "the effort", 0, MAX_MAGNITUDE)
        if gain and self.actions[step.options[step.chosen_index][0]] == self._stop_action:
            raise UsageError(f"the reward of stop action {self._stop_action!r} must be 0; reward the other actions")
        step.reward += gain

    def end(self) -> None:
        """Mark the latest decision as terminal. The end of a simulation does this implicitly."""
        if self.transitions:
            self.transitions[-1].is_terminal = True


def sample_cost_curve(run: Floats) -> list[tuple[float, float]]:
    """Return the efforts at which a host would query the controller, with the incumbent cost at each."""
    end = run[-1, 0]
    is_integral = (run[:, 0] % 1 == 0).all() and end <= MAX_ITERATIONS
    start = 1.0 if is_integral else max(min(run[run[:, 0] > 0, 0].min(), end / 100), end / MAX_ITERATIONS)
    point_count = int(4 * np.log(end / start) / np.log(DECISION_EFFORT_RATIO)) + 1
    grid = start * DECISION_EFFORT_RATIO ** (np.arange(point_count) / 4)  # a host also queries between improvements
    efforts = np.union1d(np.ceil(grid) if is_integral else grid, run[:, 0])
    costs = np.r_[np.inf, np.minimum.accumulate(run[:, 1])][np.searchsorted(run[:, 0], efforts, "right")]
    return list(zip(efforts.tolist(), costs.tolist()))


def replay_run(run: Floats, simulation_index: int, epsilon: float) -> list[Transition]:
    """Return `run` as "continue" transitions, each rewarded by the decrease in cost minus ε × effort."""
    history = CostHistory()
    points = [(*point, features) for point in sample_cost_curve(run) if (features := history.record_cost(*point))]
    next_points = [*points[1:], (run[-1, 0], run[:, 1].min(), None)]
    steps = [
        Transition([(0, features), (1, features)], 1, simulation_index, cost - new_cost - epsilon * (end - effort))
        for (effort, cost, features), (end, new_cost, _) in zip(points, next_points)
    ]
    if steps:
        steps[-1].is_terminal = True
    return steps
