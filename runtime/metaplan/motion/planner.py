"""`MotionPlanner`: a compiled artifact that plans with the host's collision checker."""

from collections.abc import Mapping, Sequence
from math import dist, inf
from random import Random
from time import monotonic
from typing import Any

from ..arguments import Values, index_values
from ..errors import UsageError
from ..serialization import container
from ..serialization.fields import Fields
from ..serialization.provenance import validate_provenance
from ..state.timer import validate_timestamp
from .checks import Checks, Search
from .config import MAX_DIAGONAL_STEPS, PlannerConfig
from .experience import Experience
from .guided_search import GuidedSearch
from .query import MotionQuery, MotionResult, Status, ValidityChecker
from .robot import MAX_POSITION, Configuration, Robot
from .rrt_connect import RRTConnect
from .screening import ModelScreen, Screen

DEFAULT_MAX_CHECKS = 100_000
MAX_GUIDED_GOALS = 4  # the nearest valid goals, whose candidates compete
# RRT-Connect takes over once paths that collided have taken this many times the checks of the straight line.
FAMILIAR_CHECK_RATIO, UNFAMILIAR_CHECK_RATIO = 2.0, 0.1
MIN_LINE_STEPS = 20

Goal = Sequence[float] | Sequence[Sequence[float]]


class MotionPlanner:
    """An immutable, thread-safe planner for `robot`. With no `experience`, it is an RRT-Connect."""

    def __init__(
        self,
        robot: Robot,
        config: PlannerConfig,
        experience: Experience | None = None,
        context_names: Sequence[str] = (),
        provenance: Mapping[str, Any] | None = None,
    ) -> None:
        self.robot, self.config, self.experience = robot, config, experience
        self.context_names, self.provenance = tuple(context_names), provenance or {}
        self.epsilon, self.resolution, self.joint_names = config.epsilon, config.resolution, robot.joint_names
        self._context_indices = {name: index for index, name in enumerate(self.context_names)}

    def __repr__(self) -> str:
        return f"<MotionPlanner for {self.robot.name!r} at epsilon {self.epsilon:g}>"

    def is_compatible(self, other: object) -> bool:
        """Return whether `other` is a planner with the same joints, limits, resolution and context."""
        return isinstance(other, MotionPlanner) and self._get_signature() == other._get_signature()

    def _get_signature(self) -> tuple[Any, ...]:
        return self.joint_names, self.robot.lower, self.robot.upper, self.resolution, self.context_names

    def plan(
        self,
        is_valid: ValidityChecker,
        start: Sequence[float],
        goal: Goal,
        deadline: float | None = None,
        seed: int = 0,
        *,
        context: Values | None = None,
        max_checks: int = DEFAULT_MAX_CHECKS,
    ) -> MotionResult:
        """Return a path on which `is_valid(configuration)` was true at every step. See `start` for the arguments."""
        if not callable(is_valid):
            raise UsageError(f"is_valid must be a function of a configuration, not a {type(is_valid).__name__}")
        return self.start(start, goal, deadline, seed, context=context, max_checks=max_checks).run(is_valid)

    def start(
        self,
        start: Sequence[float],
        goal: Goal,
        deadline: float | None = None,
        seed: int = 0,
        *,
        context: Values | None = None,
        max_checks: int = DEFAULT_MAX_CHECKS,
    ) -> MotionQuery:
        """Return a query from `start` to `goal`, a configuration or a list of them, for a host that owns the loop.

        It times out at `deadline`, a `time.monotonic()` timestamp, or after `max_checks`. The same `seed` and results
        give the same path. Raise `UsageError` if an argument is invalid.
        """
        for name, value, low in (("seed", seed, 0), ("max_checks", max_checks, 1)):
            if not hasattr(value, "__index__") or value < low:
                raise UsageError(f"{name} must be an integer of at least {low}, not {value!r}")
        deadline = inf if deadline is None else validate_timestamp(deadline, "deadline", monotonic)
        ends = self.robot.validate_configuration(start, "start"), self.robot.validate_goals(goal)
        checks = self._create_checks()
        search = self._search_path(checks, *ends, self.validate_context(context), Random(int(seed)), max_checks)
        return MotionQuery(search, checks, deadline, max_checks)

    def _create_checks(self) -> Checks:
        return Checks(self.resolution)

    def validate_context(self, context: Values | None) -> list[float]:
        """Return the values of `context` in order. Raise `UsageError` if one is invalid, or is missing and needed."""
        if context is None and not (self.experience and self.experience.uses_context):
            return []
        context = {} if context is None else context
        values = index_values(context, self._context_indices, "context", -MAX_POSITION, MAX_POSITION, are_headers=True)
        if missing := [name for name, index in self._context_indices.items() if index not in values]:
            raise UsageError(f"these context values are missing or NaN: {', '.join(missing[:10])}")
        return [values[index] for index in range(len(values))]

    def _search_path(
        self,
        checks: Checks,
        start: Configuration,
        goals: list[Configuration],
        context: list[float],
        random: Random,
        max_checks: int,
    ) -> Search[Status]:
        if not goals:  # as when inverse kinematics has no valid solution
            return "invalid_goal"
        goals = sorted(filter(self.robot.is_within_limits, dict.fromkeys(goals)), key=lambda goal: dist(start, goal))
        if not goals or not self.robot.is_within_limits(start):
            return "out_of_limits"
        if (yield from checks.find_collision([start])):
            return "invalid_start"
        nearest = yield from _filter_valid(checks, goals, MAX_GUIDED_GOALS)
        if not nearest:
            return "invalid_goal"
        if nearest[0] == start:
            checks.incumbent = [start, start]
            return "solved"
        goals = [goal for goal in goals if dist(start, goal) <= max_checks * self.resolution]
        reachable = [goal for goal in nearest if goal in goals]
        if not reachable:
            return "timeout"
        screen = yield from self._search_with_model(checks, start, reachable, context, random)
        if checks.incumbent is not None:
            return "solved"
        goals = yield from _filter_valid(checks, goals, len(goals))
        bounds = self.robot.compute_bounds([start, *goals])
        yield from RRTConnect(checks, start, goals, bounds, screen, random).find_path(self.epsilon)
        return "solved"

    def _search_with_model(
        self, checks: Checks, start: Configuration, goals: list[Configuration], context: list[float], random: Random
    ) -> Search[Screen]:
        """Verify the cheapest candidate of any goal until one is valid, or else return the screen for RRT-Connect."""
        if self.experience is None:
            return Screen(checks)
        searches: list[GuidedSearch] = []
        line_steps = MIN_LINE_STEPS + dist(start, goals[0]) / self.resolution
        initial_count, is_familiar = len(checks.results), False
        for _ in range(self.config.max_attempts):
            costs = [inf] * len(goals)
            for index, goal in enumerate(goals):
                if dist(start, goal) >= min(costs):  # a lower bound on the cost of this goal and of the later ones
                    break
                if index == len(searches):
                    searches.append(GuidedSearch(self.experience, self.config, checks, (start, goal), context, random))
                    is_familiar |= searches[index].is_familiar
                    yield []
                costs[index] = yield from searches[index].optimize_candidates()
            max_checks = initial_count + (FAMILIAR_CHECK_RATIO if is_familiar else UNFAMILIAR_CHECK_RATIO) * line_steps
            if (yield from searches[costs.index(min(costs))].verify_best()) or len(checks.results) > max_checks:
                break
        if checks.incumbent is not None or not is_familiar:
            return Screen(checks)
        return ModelScreen(checks, searches[0].create_field(), self.robot.compute_bounds([start, *goals]), random)

    def to_bytes(self) -> bytes:
        """Return the contents of its `.msgpack` file."""
        return container.encode_artifact(
            {
                "kind": "motion_planner",
                "robot": self.robot.pack(),
                "config": self.config.pack(),
                "experience": self.experience and self.experience.pack(),
                "context": self.context_names,
                "provenance": self.provenance,
            }
        )

    @staticmethod
    def unpack(body: Fields) -> "MotionPlanner":
        """Return the planner of an artifact's `body`. Raise `ArtifactError` if it is invalid."""
        robot, context_names, experience = Robot.unpack(body.get_section("robot")), body.get_names("context"), None
        if body.has_value("experience"):
            experience = Experience.unpack(body.get_section("experience"), robot, len(context_names))
        validate_provenance(body.get_section("provenance"))
        config = PlannerConfig.unpack(body.get_section("config"))
        is_valid = robot.compute_diagonal() <= MAX_DIAGONAL_STEPS * config.resolution
        body.require_valid(is_valid, "config", "has a resolution that is too fine for the joint limits")
        return MotionPlanner(robot, config, experience, context_names, body.get_value("provenance", dict))


def _filter_valid(checks: Checks, goals: list[Configuration], max_count: int) -> Search[list[Configuration]]:
    valid: list[Configuration] = []
    for goal in goals:
        if len(valid) < max_count and not (yield from checks.find_collision([goal])):
            valid.append(goal)
    return valid
