"""The CPU time of a whole episode with 1,000 and with 10,000 offers, for each master.

    python benchmarks/offer_scale.py [choice] [plans] [packing] [path]

A scenario generates groups of offers. A regime says how many are feasible, and whether the host makes them all at once
or in batches between solves, as in column generation. Each time is the minimum of several runs.
"""

import gc
import math
import random
from time import process_time

from common import check_target, main, print_table

from metaplan_compiler import Problem, compile_policy

OFFER_COUNTS, MAX_RATIO, EPSILON = (1000, 10_000), 15, 0.1
MAX_RUNS, MEASURED_SECONDS = 5, 1.0  # runs end at either
BATCH_SIZE, SOLVES_PER_BATCH = 10, 5
REGIMES = {  # the probability that an offer is feasible, and whether offers come in batches
    "all rejected": (0.0, False),
    "half feasible": (0.5, False),
    "batches, all rejected": (0.0, True),
    "batches, half feasible": (0.5, True),
}


def generate_options(rng, count):
    for index in range(count):
        yield {"name": f"o{index}", "cost": rng.uniform(1, 2)}


def generate_options_with_prerequisites(rng, count):
    """Four motions require each grasp."""
    for index in range(count // 5):
        yield {"name": f"g{index}", "cost": 0.0, "probe": True}
        for motion in range(4):
            yield {"name": f"m{index}.{motion}", "cost": rng.uniform(1, 2), "requires": [f"g{index}"]}


def generate_two_step_plans(rng, count):
    """Each place makes a plan with three earlier picks."""
    for index in range(count // 2):
        yield {"name": f"pick{index}", "cost": rng.uniform(1, 2), "plans": [[f"pick{max(index - 1, 0)}"]]}
        picks = sorted({rng.randint(0, index) for _ in range(3)})
        yield {"name": f"place{index}", "cost": rng.uniform(1, 2), "plans": [[f"pick{pick}"] for pick in picks]}


def create_route(rng, name, customers):
    route = rng.sample(customers, rng.randint(2, 5))
    return {"name": name, "cost": -sum(rng.uniform(5, 10) for _ in route), "uses": [f"c{stop}" for stop in route]}


def generate_routes(rng, count):
    """Routes among 30 customers compete for the vans."""
    for index in range(count):
        route = create_route(rng, f"r{index}", range(30))
        yield route | {"uses": [*route["uses"], "van"]}


def generate_routes_with_prerequisites(rng, count):
    """Four routes require each loading check."""
    for index, route in enumerate(generate_routes(rng, count * 4 // 5)):
        if index % 4 == 0:
            yield {"name": f"load{index // 4}", "cost": 0.0, "probe": True}
        yield route | {"requires": [f"load{index // 4}"]}


def generate_regional_routes(rng, count):
    """Each region has 12 customers and 100 routes, so a plan grows with `count`."""
    for index in range(count):
        yield create_route(rng, f"r{index}", range(index // 100 * 12, index // 100 * 12 + 12))


def generate_grasp_arcs(rng, count):
    """Each grasp has an arc from the start and one to the goal."""
    for index in range(count // 2):
        yield {"name": f"in{index}", "cost": rng.uniform(1, 2), "ends": ("start", f"g{index}")}
        yield {"name": f"out{index}", "cost": rng.uniform(1, 2), "ends": (f"g{index}", "goal")}


def generate_grasp_arcs_with_prerequisites(rng, count):
    for index, arc in enumerate(generate_grasp_arcs(rng, count * 2 // 3)):
        if index % 2 == 0:
            yield {"name": f"ik{index // 2}", "cost": 0.0, "probe": True}
        yield arc | {"requires": [f"ik{index // 2}"]}


def generate_lattice_arcs(rng, count):
    """A square lattice with one diagonal in each cell, so a path's length grows as the square root of `count`."""
    side = round(math.sqrt(count / 3))
    labels = {(0, 0): "start", (side, side): "goal"}
    cells = sorted(((x, y) for x in range(side + 1) for y in range(side + 1)), key=lambda cell: cell[0] != cell[1])
    for x, y in cells:
        for head in ((x + 1, y + 1), (x + 1, y), (x, y + 1)):
            if max(head) <= side:
                ends = tuple(labels.get(node, f"n{node[0]}x{node[1]}") for node in ((x, y), head))
                yield {"name": "-".join(ends), "cost": rng.uniform(1, 2), "ends": ends}


def compile_scenario(master, generate):
    rng, rows = random.Random(0), []
    for world in range(20):
        rows += [{"world": world, **offer, "feasible": rng.random() < 0.5} for offer in generate(rng, 12)]
    return compile_policy(Problem(master=master, offers=rows), EPSILON)


def run_episode(policy, offers, outcomes, is_batched):
    """Return the CPU seconds and the solve count of an episode."""
    start_time, episode = process_time(), policy.start()
    first_count = len(offers) // 20 if is_batched else len(offers)  # the first batch must touch the goal
    starts = [0, *range(first_count, len(offers), BATCH_SIZE)]
    for start, stop in zip(starts, [*starts[1:], len(offers)]):
        for offer in offers[start:stop]:
            episode.offer(**offer)
        for _ in range(SOLVES_PER_BATCH if stop < len(offers) else len(offers)):
            if (name := episode.ask()) is None:
                break
            episode.tell(name, outcomes[name])
    episode.plan()
    return process_time() - start_time, len(episode.outcomes)


def time_episode(policy, generate, count, probability, is_batched):
    rng, runs = random.Random(1), []
    offers = list(generate(rng, count))
    outcomes = {
        offer["name"]: offer["cost"] if rng.random() < (0.5 if "probe" in offer else probability) else math.inf
        for offer in offers
    }
    gc.collect()
    gc.freeze()  # so that no collection in an episode traverses the compiler's objects
    while len(runs) < MAX_RUNS and sum(seconds for seconds, _ in runs) < MEASURED_SECONDS:
        runs.append(run_episode(policy, offers, outcomes, is_batched))
    return min(runs)


def compare_offer_counts(master, *generators):
    rows = [["scenario", "regime", "ms, 1,000", "ms, 10,000", "solves, 1,000", "solves, 10,000", "ratio"]]
    for generate in generators:
        policy = compile_scenario(master, generate)
        for regime, settings in REGIMES.items():
            small, large = (time_episode(policy, generate, count, *settings) for count in OFFER_COUNTS)
            scenario = generate.__name__.removeprefix("generate_").replace("_", " ")
            rows.append([scenario, regime, 1e3 * small[0], 1e3 * large[0], small[1], large[1], large[0] / small[0]])
    print_table(f"Offers to a master of kind {master['kind']}", rows)
    for scenario, regime, *_, ratio in rows[1:]:
        check_target(f"{scenario}, {regime}: a ratio of at most {MAX_RATIO}", ratio, ratio <= MAX_RATIO)


def measure_choice():
    compare_offer_counts({"kind": "choice"}, generate_options, generate_options_with_prerequisites)


def measure_plans():
    compare_offer_counts({"kind": "plans", "plans": []}, generate_two_step_plans, generate_options_with_prerequisites)


def measure_packing():
    compare_offer_counts(
        {"kind": "packing", "capacities": {"van": 6}}, generate_routes, generate_routes_with_prerequisites
    )
    compare_offer_counts({"kind": "packing"}, generate_regional_routes)


def measure_path():
    master = {"kind": "path", "start": "start", "goal": "goal", "directed": False}
    compare_offer_counts(master, generate_grasp_arcs, generate_grasp_arcs_with_prerequisites, generate_lattice_arcs)


if __name__ == "__main__":
    main(measure_choice, measure_plans, measure_packing, measure_path)
