"""Vehicle routing instances for learning when to stop PyVRP. Costs are integers, in units of 1 / `SCALE`."""

from typing import Any

import numpy as np
import pyvrp

from metaplan.integrations.pyvrp import RecordRun
from metaplan_compiler.utils.arrays import Array

SCALE = 10


def build_problem_data(
    points: Array, demands: Array, capacity: int, windows: Array | None = None, service: Array | None = None
) -> Any:
    """Return a `pyvrp.ProblemData`. Row 0 of each array is the depot."""
    distance = (SCALE * np.linalg.norm(points[:, None] - points, axis=2)).astype(np.int64)
    timing: list[dict[str, int]] = [{}] * len(points)
    if windows is not None and service is not None:
        columns = (SCALE * np.c_[windows, service]).astype(int).tolist()
        timing = [dict(zip(("tw_early", "tw_late", "service_duration"), row)) for row in columns]
    clients = [pyvrp.Client(index, delivery=[int(demands[index])], **timing[index]) for index in range(1, len(points))]
    shift = {key: value for key, value in timing[0].items() if key != "service_duration"}
    fleet = pyvrp.VehicleType(len(clients), capacity=[capacity], **shift)
    locations = [pyvrp.Location(x, y) for x, y in points.tolist()]
    return pyvrp.ProblemData(locations, clients, [pyvrp.Depot(0)], [fleet], [distance], [distance])


def generate_instance(seed: int) -> Any:
    """Return an instance with 15 to 120 uniform or clustered customers, and a random vehicle capacity."""
    rng = np.random.default_rng([seed, 7])
    size = int(np.exp(rng.uniform(np.log(15), np.log(120)))) + 1
    points = rng.uniform(0, 100, (size, 2))
    if rng.random() < 0.5:
        points = points[rng.integers(5, size=size)] + rng.normal(0, 6, (size, 2))
    return build_problem_data(points, rng.integers(1, 30, size), int(rng.integers(60, 250)))


def record_run(data: Any, iterations: int, seed: int = 0) -> list[tuple[float, float]]:
    """Run PyVRP for `iterations`, and return its (iteration, best cost) curve."""
    recorder = RecordRun(iterations, SCALE)
    pyvrp.solve(data, stop=recorder, seed=seed, collect_stats=False)
    return recorder.steps
