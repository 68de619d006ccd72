"""Validation of a motion planner's training and test problems."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from metaplan import MotionPlanner
from metaplan.compiler_api import Configuration, PlannerConfig, Robot, Scene, ValidityChecker, format_suggestion

from ..readers.schema import locate_errors
from ..utils.errors import ProblemError

MAX_PROBLEMS, MAX_CONTEXT_SIZE = 100_000, 1000
CHECKSUM_DECIMALS = 6
REQUIRED_KEYS = ("is_valid", "start", "goal")


class MotionProblem(NamedTuple):
    """A query, and the checker of its scene."""

    is_valid: ValidityChecker
    start: Configuration
    goals: list[Configuration]
    context: list[float]
    name: str = ""  # for messages and reports


def validate_problems(
    problems: Iterable[Mapping[str, Any]], robot: Robot, config: PlannerConfig
) -> tuple[list[MotionProblem], MotionPlanner]:
    """Return `problems`, and the untrained planner that names their context. Raise `ProblemError` if one is invalid."""
    result, planner = list[MotionProblem](), MotionPlanner(robot, config)
    for name, problem in iter_named_problems(problems):
        with locate_errors(name):
            context = problem.get("context")
            if not result and context is not None:
                planner = MotionPlanner(robot, config, None, _name_context(context))
            if (context is None) == bool(planner.context_names):
                raise ProblemError("give every problem a context that is not empty, or give none a context")
            result.append(validate_problem(problem, name, planner))
    return result, planner


def iter_named_problems(problems: Iterable[Mapping[str, Any]]) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Yield each of `problems` with its name. Raise `ProblemError` if its keys are invalid, or past `MAX_PROBLEMS`."""
    if isinstance(problems, Mapping) or not isinstance(problems, Iterable):
        raise ProblemError(f"problems must be an iterable of dicts, not a {type(problems).__name__}")
    for index, problem in enumerate(problems):
        if index == MAX_PROBLEMS:
            raise ProblemError(f"there are over {MAX_PROBLEMS:,} problems, the limit")
        name = str(problem["name"]) if isinstance(problem, Mapping) and "name" in problem else f"problems[{index}]"
        with locate_errors(name):
            _validate_keys(problem)
        yield name, problem


def validate_problem(problem: Mapping[str, Any], name: str, planner: MotionPlanner) -> MotionProblem:
    """Return `problem` as a query of `planner`. Raise `UsageError` if its start, goal or context is invalid."""
    robot = planner.robot
    start, goals = robot.validate_configuration(problem["start"], "start"), robot.validate_goals(problem["goal"])
    goals = list(filter(robot.is_within_limits, goals)) or goals  # so that no sample is drawn near the others
    return MotionProblem(problem["is_valid"], start, goals, planner.validate_context(problem.get("context")), name)


def compute_checksum(problem: MotionProblem) -> int:
    """Return a checksum of the query of `problem` and, if its checker has a `Scene`, of the obstacles' poses."""
    scene = getattr(problem.is_valid, "scene", None)
    poses = [shape.pose for shape in scene.obstacles] if isinstance(scene, Scene) else []
    values = chain(problem.start, *problem.goals, *((*pose.position, *pose.orientation) for pose in poses))
    return crc32((np.fromiter(values, float).round(CHECKSUM_DECIMALS) + 0.0).astype("<f8").tobytes())


def list_unique_checksums(problems: Iterable[MotionProblem]) -> list[int]:
    """Return the checksums that identify one of `problems`. One that repeats is of a query that many scenes share."""
    return sorted(checksum for checksum, count in Counter(map(compute_checksum, problems)).items() if count == 1)


def _validate_keys(problem: Any) -> None:
    if not isinstance(problem, Mapping):
        raise ProblemError(f"it must be a dict with is_valid, start and goal, not a {type(problem).__name__}")
    for key in problem:
        if key not in (known := (*REQUIRED_KEYS, "context", "name")):
            raise ProblemError(f"the key {key!r} is unknown{format_suggestion(key, known)}")
    if missing := [key for key in REQUIRED_KEYS if key not in problem]:
        raise ProblemError(f"it has no {missing[0]!r}")
    if not callable(problem["is_valid"]):
        raise ProblemError(f"is_valid must be a function, not a {type(problem['is_valid']).__name__}")


def _name_context(context: Any) -> list[str]:
    size = len(context) if hasattr(context, "keys") else np.array(context, object).size
    if size > MAX_CONTEXT_SIZE:
        raise ProblemError(f"its context has {size:,} values, and the limit is {MAX_CONTEXT_SIZE:,}")
    return list(map(str, context.keys())) if hasattr(context, "keys") else [f"x{index}" for index in range(size)]
