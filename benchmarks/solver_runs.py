"""Recorded runs of two routing solvers, on the same instances. They are deterministic, so build/ caches them."""

import json
from importlib.metadata import version

from common import BUILD

from domains import routing

RUN_LENGTHS = {"pyvrp": 2000, "ortools": 300}  # iterations; solutions of guided local search


def run_guided_local_search(data, solution_limit):
    from ortools.constraint_solver import pywrapcp, routing_enums_pb2

    demands, capacity = [0, *(client.delivery[0] for client in data.clients())], data.vehicle_type(0).capacity[0]
    vehicle_count = 2 * sum(demands) // capacity + 2
    model = pywrapcp.RoutingModel(index_manager := pywrapcp.RoutingIndexManager(len(demands), vehicle_count, 0))
    model.SetArcCostEvaluatorOfAllVehicles(model.RegisterTransitMatrix(data.distance_matrix(0).tolist()))
    model.AddDimension(model.RegisterUnaryTransitVector(demands), 0, capacity, True, "load")
    options, costs = pywrapcp.DefaultRoutingSearchParameters(), []
    options.local_search_metaheuristic = routing_enums_pb2.LocalSearchMetaheuristic.GUIDED_LOCAL_SEARCH
    options.solution_limit = solution_limit
    model.AddAtSolutionCallback(lambda: costs.append(model.CostVar().Max() / routing.SCALE))
    model.SolveWithParameters(options)
    assert index_manager and costs
    steps = [(effort, cost) for effort, cost in enumerate(costs, 1) if cost < min(costs[: effort - 1], default=1e19)]
    return [*steps, (solution_limit, min(costs))]


def load_or_record_runs(solver, seeds):
    path = BUILD / f"{solver}-{version(solver)}-{RUN_LENGTHS[solver]}-{seeds.start}-{seeds.stop}.json"
    if not path.exists():
        record_run = routing.record_run if solver == "pyvrp" else run_guided_local_search
        path.write_text(
            json.dumps([record_run(routing.generate_instance(seed), RUN_LENGTHS[solver]) for seed in seeds])
        )
    return json.loads(path.read_text())
