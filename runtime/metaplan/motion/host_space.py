"""Planning in a host's state space, such as OMPL's, which has its own bounds and its own rule for a valid motion."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from ..errors import UsageError
from ..kernels.motion.geometry import interpolate
from .checks import Checks, Path, Search
from .config import MAX_DIAGONAL_STEPS
from .planner import MotionPlanner
from .query import Status
from .robot import Configuration

BLAME_STEP, BLAME_STEP_COUNT = 500, 1001  # a point near the middle of a segment that is unlikely to be one of its steps


@dataclass(frozen=True)
class Host:
    """The host's callbacks for one query.

    `list_steps(path)` returns the configurations to check on a path, in order and with its ends.
    `find_invalid_segment(path)` is the final test of a path whose steps are valid: it returns an index, or None.
    With `has_validator`, that test makes its own checks, and the steps are only a sample.
    """

    list_steps: Callable[[Path], Sequence[Sequence[float]]]
    find_invalid_segment: Callable[[Path], int | None]
    should_stop: Callable[[], bool]
    has_validator: bool


@lru_cache(16)  # a new `Experience` takes milliseconds to prepare, and MoveIt creates a planner for each request
def adapt_planner(
    planner: MotionPlanner, lower: Configuration, upper: Configuration, resolution: float
) -> MotionPlanner:
    """Return `planner` with other joint limits and another `resolution`. Raise `UsageError` if that is too fine."""
    robot = replace(planner.robot, lower=lower, upper=upper)
    if robot.compute_diagonal() > MAX_DIAGONAL_STEPS * resolution:
        raise UsageError(
            f"steps of {resolution:.3g} are too fine: the limit is {MAX_DIAGONAL_STEPS:,} across the bounds"
        )
    experience = planner.experience and replace(planner.experience, robot=robot)
    return MotionPlanner(robot, replace(planner.config, resolution=resolution), experience, planner.context_names)


class HostChecks(Checks):
    """The checks of a query, in which `host` defines a valid motion. A path may be given in either direction."""

    def __init__(self, resolution: float, host: Host) -> None:
        super().__init__(resolution)
        self.start: Configuration = ()
        self._host, self.are_steps_adjacent = host, not host.has_validator
        self._has_hidden_obstacle = False  # whether a motion was invalid with no invalid configuration on it

    def _get_direction(self, path: Path) -> int:
        return 1 if path[0] == self.start else -1

    def list_steps(self, path: Path) -> Path:
        direction = self._get_direction(path)
        return list(map(tuple, self._host.list_steps(path[::direction])))[::direction]

    def find_invalid_motion(self, path: Path) -> Search[Configuration | None]:
        path = path[:: self._get_direction(path)]
        if (index := self._host.find_invalid_segment(path)) is None:
            return None
        tail, head = path[index : index + 2]
        collision = yield from self.find_collision(super().list_steps([tail, head]))
        if collision is None:  # the model can learn only from a configuration
            collision, self._has_hidden_obstacle = interpolate(tail, head, BLAME_STEP, BLAME_STEP_COUNT), True
            self.results.setdefault(collision, False)
        return collision

    def is_edge_allowed(self, tail: Configuration, head: Configuration) -> bool:
        return not self._has_hidden_obstacle or self._host.find_invalid_segment([tail, head]) is None


class HostPlanner(MotionPlanner):
    """`planner` for one query, whose ends `host` has found valid. `checks.incumbent` is the best path so far."""

    def __init__(self, planner: MotionPlanner, host: Host) -> None:
        super().__init__(planner.robot, planner.config, planner.experience, planner.context_names)
        self.checks, self._host = HostChecks(planner.resolution, host), host

    def _create_checks(self) -> Checks:
        return self.checks

    def _search_path(self, checks: Checks, start: Configuration, goals: Path, *arguments: Any) -> Search[Status]:
        self.checks.start = start
        checks.results.update(dict.fromkeys([start, *goals], True))
        for request in super()._search_path(checks, start, goals, *arguments):
            if not request and self._host.should_stop():
                break
            yield request
        return "timeout"  # which is reported as solved if there is an incumbent
