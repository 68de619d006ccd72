"""OMPL's RRTConnect as a baseline. Requires the `ompl` package."""

from importlib.metadata import distributions
from math import inf
from time import monotonic
from typing import Any

from metaplan import MotionPlanner, MotionResult

from .problems import MotionProblem


def has_ompl() -> bool:
    """Return whether release 2 or later of the `ompl` package is installed. Earlier bindings have another API."""
    return any(int(package.version.partition(".")[0]) >= 2 for package in distributions(name="ompl"))


def plan_with_ompl(planner: MotionPlanner, problem: MotionProblem, deadline: float, seed: int) -> MotionResult:
    """Run RRTConnect until `deadline`, then one round of OMPL's simplifier, at the limits and resolution of `planner`.

    `seed` is ignored, because OMPL can be seeded only once in a process.
    """
    from ompl import base, geometric, util

    dimension, check_count = len(problem.start), 0
    space, bounds = base.RealVectorStateSpace(dimension), base.RealVectorBounds(dimension)
    for index, (low, high) in enumerate(zip(*planner.robot.compute_bounds([problem.start, *problem.goals]))):
        bounds.setLow(index, low)
        bounds.setHigh(index, high)
    space.setBounds(bounds)

    def is_valid(state: Any) -> bool:
        nonlocal check_count
        check_count += 1
        return bool(problem.is_valid(tuple(state[0:dimension])))

    def create_state(configuration: tuple[float, ...]) -> Any:
        state = space.allocState()
        state[0:dimension] = configuration
        return state

    setup = geometric.SimpleSetup(space)
    information = setup.getSpaceInformation()
    setup.setStateValidityChecker(is_valid)
    information.setStateValidityCheckingResolution(min(planner.resolution / space.getMaximumExtent(), 0.5))
    goals = base.GoalStates(information)
    for goal in problem.goals:
        goals.addState(create_state(goal))
    setup.setStartState(create_state(problem.start))
    setup.setGoal(goals)
    setup.setPlanner(geometric.RRTConnect(information))
    log_level = util.getLogLevel()
    util.setLogLevel(util.LOG_NONE)
    try:
        setup.solve(max(deadline - monotonic(), 0.0))
        if not setup.haveExactSolutionPath():
            return MotionResult("timeout", None, inf, check_count)
        path = setup.getSolutionPath()
        geometric.PathSimplifier(information).simplify(path, 0.0, True)
    finally:
        util.setLogLevel(log_level)
    return MotionResult("solved", [tuple(state[0:dimension]) for state in path.getStates()], path.length(), check_count)
