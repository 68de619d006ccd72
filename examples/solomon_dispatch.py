"""A dispatch problem from a Solomon file: python examples/solomon_dispatch.py R101.txt

Two vehicles at the depot have the eight customers nearest to it when an urgent request comes in from one of the others.
"""

import sys

import numpy as np
import vrplib

from domains.dispatch import Day, Fleet
from metaplan_compiler import compile_policy, evaluate

if len(sys.argv) != 2:
    sys.exit(__doc__)
instance = vrplib.read_instance(sys.argv[1], instance_format="solomon")
points, demand = instance["node_coord"], instance["demand"]
stops = np.c_[points, instance["time_window"], instance["service_time"]].astype(float)
depot_distance = instance["edge_weight"][0]
nearest = np.argsort(depot_distance, kind="stable")[1:]
regular_customers, other_customers = nearest[:8], nearest[8:40]
fleet = Fleet(2, [*demand[regular_customers], demand[other_customers].max()], instance["capacity"])


def generate_day(seed):
    rng = np.random.default_rng(seed)
    urgent_customer = rng.choice(other_customers)
    due_time = depot_distance[urgent_customer] * rng.uniform(1.2, 3)
    urgent = [*points[urgent_customer], 0, due_time, stops[urgent_customer, 4]]
    reward = 2 * depot_distance[other_customers].max()
    return Day(np.vstack([stops[regular_customers], urgent]), points[[0, 0]], points[0], 1.0, reward=reward)


training, test = (fleet.solve_all([generate_day(seed) for seed in seeds]) for seeds in (range(60), range(1000, 1020)))
seconds_per_effort = fleet.compute_seconds_per_effort(training, slowdown=60)
problem = fleet.build_problem(training, seconds_per_effort)
policy = compile_policy(problem, 0, "lookahead")
test_worlds = fleet.build_worlds(test, seconds_per_effort)
print(evaluate(policy, problem, test_worlds, baselines=["PLAN ALL", "COMMIT", "fallback alone"]))
