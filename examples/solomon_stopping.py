"""Learns when to stop PyVRP on days drawn from Solomon files: python examples/solomon_stopping.py C101.txt R101.txt"""

import sys

import numpy as np
import pyvrp
import vrplib

import metaplan
from domains import routing
from metaplan.integrations.pyvrp import LearnedStop
from metaplan_compiler import SearchProblem, compile_controller

EPSILON, MAX_ITERATIONS = 0.03, 600  # an iteration costs 0.03 units of distance

if len(sys.argv) < 2:
    sys.exit(__doc__)
instances = [vrplib.read_instance(path, instance_format="solomon") for path in sys.argv[1:]]


def generate_day(seed):
    """Return an instance with a random subset of one file's customers."""
    rng = np.random.default_rng(seed)
    instance = instances[seed % len(instances)]
    customer_count = len(instance["demand"]) - 1
    rows = np.r_[0, 1 + rng.permutation(customer_count)[: rng.integers(customer_count // 5, customer_count * 2 // 3)]]
    points, demand, windows, service = (
        instance[key][rows] for key in ("node_coord", "demand", "time_window", "service_time")
    )
    return routing.build_problem_data(points, demand, instance["capacity"], windows, service)


runs = [routing.record_run(generate_day(seed), MAX_ITERATIONS) for seed in range(40)]
compile_controller(SearchProblem("solomon", runs=runs), EPSILON, output="build/solomon-stop")
controller = metaplan.load("build/solomon-stop", epsilon=EPSILON)
for seed in range(1000, 1005):
    stop = LearnedStop(controller, scale=routing.SCALE)
    cost = pyvrp.solve(generate_day(seed), stop=stop, collect_stats=False).cost() / routing.SCALE
    final_cost = routing.record_run(generate_day(seed), MAX_ITERATIONS)[-1][1]
    print(f"day {seed}: cost {cost:.1f} at iteration {stop.iteration_count}, and {final_cost:.1f} at {MAX_ITERATIONS}")
