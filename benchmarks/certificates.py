"""Coverage of the certificate's confidence interval and optimality gap, on problems with enumerable worlds."""

from concurrent.futures import ProcessPoolExecutor
from itertools import product
from math import inf, nan

import numpy as np
from common import check_target, main, print_table

import metaplan
from metaplan_compiler import Problem, compile_policy

EPSILON, COMPILE_COUNT = 0.2, 50
NAMES = list("abcde")
ARCS = [{"name": name, "from": tail, "to": head} for name, (tail, head) in zip(NAMES, ["SA", "SB", "AB", "AG", "BG"])]
PATH_KEYS = {"subproblems": ARCS, "master": {"kind": "path", "start": "S", "goal": "G", "directed": False}}
TOURS = [{"name": name, "uses": list(uses)} for name, uses in zip(NAMES, ["wx", "xy", "yz", "zw", "w"])]
THREE_OUTCOMES = [1, 5, 9], [0.25, 0.45, 0.3]

# Each value is (outcomes, probabilities, independent world count, repeat count, keys of `Problem`).
FAMILIES = {
    "20 worlds": (*THREE_OUTCOMES, 20, 1, {}),
    "100 worlds": (*THREE_OUTCOMES, 100, 1, {}),
    "1,000 worlds": (*THREE_OUTCOMES, 1000, 1, {}),
    "20 worlds, 10 times each": (*THREE_OUTCOMES, 20, 10, {}),
    "60 worlds, 3 times each": (*THREE_OUTCOMES, 60, 3, {}),
    "2% fail, 200 worlds": ([1, inf], [0.55, 0.45], 200, 1, {"failure_cost": 100}),
    "2% fail, 40 worlds": ([1, inf], [0.55, 0.45], 40, 1, {"failure_cost": 100}),
    "a path, 50 worlds": (*THREE_OUTCOMES, 50, 1, PATH_KEYS),
    "a path that fails, 300 worlds": ([1, 3, inf], [0.5, 0.4, 0.1], 300, 1, PATH_KEYS | {"failure_cost": 200}),
    "a path with a heavy tail, 100 worlds": ([1, 2, 80], [0.5, 0.38, 0.12], 100, 1, PATH_KEYS),
    "a packing, 30 worlds": ([-4, -1, inf], [0.3, 0.4, 0.3], 30, 1, {"subproblems": TOURS, "master": "packing"}),
}


def measure_family(name):
    outcomes, probabilities, world_count, repeat_count, keys = FAMILIES[name]
    keys = {"subproblems": [{"name": name} for name in NAMES], "master": "choice", **keys}
    worlds = np.array(list(product(outcomes, repeat=len(NAMES))), float)
    weights = np.prod(list(product(probabilities, repeat=len(NAMES))), 1)

    def compute_expected_total(policy):
        totals = []
        for world in worlds.tolist():
            plan = metaplan.run(episode := policy.start(), dict(zip(NAMES, world)).get)
            totals.append((plan.cost if plan else keys["failure_cost"]) + EPSILON * episode.effort)
        return weights @ totals

    declared = [
        subproblem | {"outcomes": outcomes, "probabilities": probabilities} for subproblem in keys["subproblems"]
    ]
    optimum, rows = compute_expected_total(compile_policy(Problem(**keys | {"subproblems": declared}), EPSILON)), []
    for rng in map(np.random.default_rng, range(1000, 1000 + COMPILE_COUNT)):
        sample = worlds[rng.choice(len(worlds), world_count, p=weights)].repeat(repeat_count, 0)
        policy = compile_policy(Problem(**keys, worlds={"cost": sample}), EPSILON)
        certificate, total = policy.provenance.get("certificate"), compute_expected_total(policy)
        if certificate is None:
            continue
        rows.append(
            (
                abs(total - certificate["total"]) <= certificate["margin"],
                total - optimum <= certificate["gap"],
                certificate["margin"],
            )
        )
    return [name, *(np.mean(rows, 0).tolist() if rows else [nan] * 3), COMPILE_COUNT - len(rows)]


def measure_coverage():
    with ProcessPoolExecutor(2) as pool:
        rows = list(pool.map(measure_family, FAMILIES))
    print_table(
        f"Coverage over {COMPILE_COUNT} compiles", [["", "interval", "gap", "mean half-width", "no certificate"], *rows]
    )
    for quantity, column in (("interval", 1), ("gap", 2)):
        min_coverage = np.nanmin([row[column] for row in rows])
        check_target(f"the {quantity} has at least 90% coverage on every family", min_coverage, min_coverage >= 0.9)


if __name__ == "__main__":
    main(measure_coverage)
