"""OMPL's RRT-Connect in a unit square that a wall with one door divides.

This module is also a script that serves the planner as JSON lines on stdin and stdout. It imports only OMPL and the
standard library, so it runs on any Python that has an OMPL wheel.
"""

import json
import sys
from collections.abc import Generator
from typing import Any

MIN_CHECKS_PER_STEP = 25

# The validity checks since the previous step and, in the last step only, the path's length and waypoints.
Step = tuple[int, tuple[float, list[tuple[float, float]]] | None]


def plan_path(door_centre: float, door_width: float) -> Generator[Step, None, None]:
    """Yield a step each time the planner pauses. It keeps its trees between steps, which makes it resumable."""
    from ompl import base, geometric, util

    util.setLogLevel(util.LOG_NONE)
    check_count = reported_count = 0

    def is_valid(state: Any) -> bool:
        nonlocal check_count
        check_count += 1
        return bool(abs(state[0] - 0.5) > 0.1 or abs(state[1] - door_centre) < door_width / 2)

    def should_pause() -> bool:
        return check_count >= reported_count + max(MIN_CHECKS_PER_STEP, reported_count // 20)

    space, bounds = base.RealVectorStateSpace(2), base.RealVectorBounds(2)
    bounds.setLow(0)
    bounds.setHigh(1)
    space.setBounds(bounds)
    setup, start, goal = geometric.SimpleSetup(space), space.allocState(), space.allocState()
    start[0], start[1], goal[0], goal[1] = 0.1, 0.1, 0.9, 0.1
    setup.setStateValidityChecker(is_valid)
    setup.setStartAndGoalStates(start, goal)
    setup.setPlanner(geometric.RRTConnect(setup.getSpaceInformation()))
    termination_condition = base.PlannerTerminationCondition(should_pause)
    while True:
        setup.solve(termination_condition)
        if setup.haveExactSolutionPath():
            break
        yield check_count - reported_count, None
        reported_count = check_count
    path, simplifier = setup.getSolutionPath(), geometric.PathSimplifier(setup.getSpaceInformation())
    simplifier.reduceVertices(path)
    yield check_count - reported_count, (path.length(), [(state[0], state[1]) for state in path.getStates()])


def serve_requests() -> None:
    """Reply to each request with one step. `[door_centre, door_width]` starts a new search, and `null` resumes it."""
    for line in sys.stdin:
        if (door := json.loads(line)) is not None:
            steps = plan_path(*door)
        print(json.dumps(next(steps)), flush=True)


if __name__ == "__main__":
    serve_requests()
