"""A robot crosses a building, and OMPL's RRT-Connect plans each leg. It requires the "bench" extra.

Each leg crosses one room, divided by a wall with a door. A sampling planner cannot distinguish a closed door from a
narrow one except by never terminating. Effort is validity checks.
"""

from collections.abc import Generator
from importlib.util import find_spec

import numpy as np

from metaplan import Outcome, Progress

from . import door_planner, door_planner_client

COLUMN_COUNT, ROW_COUNT = 4, 3
CUTOFF = 40_000
LEGS = {
    f"{x}{y}{direction}": (f"{x}{y}", f"{x + dx}{y + dy}")
    for x in range(COLUMN_COUNT)
    for y in range(ROW_COUNT)
    for direction, dx, dy in (("E", 1, 0), ("N", 0, 1))
    if x + dx < COLUMN_COUNT and y + dy < ROW_COUNT
}
MEAN_WIDTHS = dict(zip(LEGS, np.geomspace(0.02, 0.4, len(LEGS))[np.random.default_rng(1).permutation(len(LEGS))]))
Doors = dict[str, tuple[float, float]]  # name -> (centre, width)


def format_problem_file() -> str:
    rows = [f'  {{name = "{name}", from = "{a}", to = "{b}", resumable = true}},' for name, (a, b) in LEGS.items()]
    master = f'master = {{kind = "path", start = "00", goal = "{COLUMN_COUNT - 1}{ROW_COUNT - 1}", directed = false}}'
    return "\n".join(['name = "rooms"', 'worlds = "train.npz"', master, "subproblems = [", *rows, "]", ""])


def generate_doors(seed: int) -> Doors:
    """Return doors in which one column is closed except for one door, and each other with probability 0.04."""
    rng = np.random.default_rng([seed, 11])
    column, open_row = rng.integers(COLUMN_COUNT - 1), rng.integers(ROW_COUNT)
    closed = {f"{column}{y}E" for y in range(ROW_COUNT) if y != open_row} | {
        name for name in LEGS if rng.random() < 0.04
    }
    widths = {name: 0.0 if name in closed else mean * rng.uniform(0.7, 1.3) for name, mean in MEAN_WIDTHS.items()}
    return {name: (rng.uniform(0.3, 0.7), float(width)) for name, width in widths.items()}


def is_ompl_installed() -> bool:
    """Ignore a namespace package: with `examples/` on `sys.path`, the C++ directory `examples/ompl` is one."""
    spec = find_spec("ompl")
    return spec is not None and spec.origin is not None


def plan_leg(doors: Doors, name: str) -> Generator[Progress, None, Outcome]:
    """Plan the leg `name` with OMPL: in this process if it is installed, and otherwise in a subprocess."""
    steps = (door_planner if is_ompl_installed() else door_planner_client).plan_path(*doors[name])
    while True:
        check_count, solution = next(steps)
        if solution is not None:
            path_length, waypoints = solution
            return Outcome(path_length, waypoints, check_count)
        yield Progress(check_count)
