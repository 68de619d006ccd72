"""Queries, prerequisites and offers through each interface, at two sizes. speed.py runs these."""

import asyncio
import itertools
from concurrent.futures import ThreadPoolExecutor
from math import inf
from time import monotonic

import numpy as np
import peers
from common import BUILD, print_table, time_call

import metaplan
from domains import deliveries
from domains.lazy_prm import LazyPRM
from metaplan_compiler import Problem, compile_policy
from metaplan_compiler.domains.roadmap import Roadmap, detect_collisions, obstacles

NODES, TEST_SEEDS, NEIGHBOR_COUNT, REPEATED_QUERY_COUNT = (120, 1200), range(9000, 9040), 8, 5
FEATURES = "a new query", "repeated queries", "prerequisites", "offers"


def compute_free_mask(roadmap, seed):
    return ~detect_collisions(roadmap.points, roadmap.points, obstacles(seed))


def train_policy(roadmap, with_nodes):
    subproblems, feasible = roadmap.keys()["subproblems"], roadmap.worlds(range(200))["feasible"]
    if with_nodes:
        nodes = [{"name": f"n{node}", "cost": 0} for node in range(len(roadmap.points))]
        subproblems = [
            subproblem | {"requires": [subproblem["from"], subproblem["to"]]} for subproblem in subproblems
        ] + nodes
        feasible = np.c_[feasible, [compute_free_mask(roadmap, seed) for seed in range(200)]]
    master = {"kind": "path", "directed": False}
    # A check is assumed to take 0.1 ms, so that the compile counts the decision overhead.
    problem = Problem(subproblems=subproblems, master=master, worlds={"feasible": feasible}, seconds_per_effort=1e-4)
    policy = compile_policy(problem, 0.005)
    policy.prepare()
    return policy


def generate_case(roadmap, seed, feature):
    """Return the outcomes by name, the queries and the offers of scene `seed`."""
    free_mask, rng = compute_free_mask(roadmap, seed), np.random.default_rng(seed)
    feasible = roadmap.worlds(range(seed, seed + 1))["feasible"][0]
    world = {name: roadmap.length(name) if is_free else inf for name, is_free in zip(roadmap.edges, feasible)}
    world |= {f"n{node}": 0.0 if is_free else inf for node, is_free in enumerate(free_mask)}
    pairs = [
        rng.choice(np.flatnonzero(free_mask), 2, replace=False)
        for _ in range(REPEATED_QUERY_COUNT if feature == FEATURES[1] else 1)
    ]
    if feature != "offers":
        return world, [(f"n{start}", f"n{goal}") for start, goal in pairs], []
    offers = []
    for end, point in zip(("start", "goal"), roadmap.points[pairs[0]] + 1e-3):
        lengths = np.linalg.norm(roadmap.points - point, axis=1)
        for node in np.argsort(lengths)[:NEIGHBOR_COUNT].tolist():
            name, cost = f"{end}-{node}", float(lengths[node])
            world[name] = inf if detect_collisions(point[None], roadmap.points[[node]], obstacles(seed))[0] else cost
            offers.append({"name": name, "cost": cost, "ends": (end, f"n{node}"), "requires": [f"n{node}"]})
    return world, [("start", "goal")], offers


def run_ask_tell(episode, check):
    while (name := episode.ask()) is not None:
        episode.tell(name, check(name))
    episode.plan()


def run_ask_many(episode, check):
    while names := episode.ask_many(4):
        for name in names:
            episode.tell(name, check(name))
    episode.plan()


def make_interfaces(policy, peer, pool, runner):
    def make_policy_interface(run_loop, get_start_keywords=dict):
        def run_queries(world, queries, offers):
            episode = policy.start(**get_start_keywords())
            for query in queries:
                episode.query(*query)
                for offer in offers:
                    episode.offer(**offer)
                run_loop(episode, world.get)

        return run_queries

    def run_async_loop(episode, check):
        async def solve_edge(name):
            return check(name)

        runner.run(metaplan.run_async(episode, solve_edge))

    def make_peer_interface(make_check):
        def run_queries(world, queries, offers):
            peer.reset()
            for query in queries:
                peer.find_path(*query, make_check(world), offers)

        return run_queries

    return {
        "ask and tell": make_policy_interface(run_ask_tell),
        "run": make_policy_interface(metaplan.run),
        "with a deadline": make_policy_interface(run_ask_tell, lambda: {"deadline": monotonic() + 1000}),
        "with a log": make_policy_interface(run_ask_tell, lambda: {"log": BUILD / "speed.jsonl"}),
        "ask_many(4)": make_policy_interface(run_ask_many),
        "on an executor": make_policy_interface(lambda episode, check: metaplan.run(episode, check, pool)),
        "run_async": make_policy_interface(run_async_loop),
        "peer: LazyPRM": make_peer_interface(lambda world: world.get),
        "the peer on the executor": make_peer_interface(
            lambda world: lambda name: pool.submit(world.get, name).result()
        ),
    }


def measure_queries():
    rows = []
    with ThreadPoolExecutor(1) as pool, asyncio.Runner() as runner:
        for roadmap, with_nodes in itertools.product([Roadmap.generate(size, seed=2) for size in NODES], (False, True)):
            edges = {name: (f"n{a}", f"n{b}", roadmap.length(name)) for name, (a, b) in roadmap.edges.items()}
            nodes, policy = [f"n{node}" for node in range(len(roadmap.points))], train_policy(roadmap, with_nodes)
            for feature in FEATURES[2:] if with_nodes else FEATURES[:2]:
                peer = LazyPRM(edges, False, nodes * with_nodes, ("start", "goal") * (feature == "offers"))
                interfaces = make_interfaces(policy, peer, pool, runner)
                cases = [generate_case(roadmap, seed, feature) for seed in TEST_SEEDS]
                times = [
                    [[time_call(interface, *case)[0] for case in cases] for interface in interfaces.values()]
                    for _ in range(3)
                ]
                rows.append([feature, len(edges), *(1e3 * np.median(times, 0).mean(1) / len(cases[0][1])).tolist()])
    (BUILD / "speed.jsonl").unlink()
    print_table("Milliseconds for each query, with zero-time checks", [["", "edges", *interfaces], *sorted(rows)])


def measure_offered_routes():
    policy, rows = compile_policy(deliveries.build_problem(range(60)), 1.0), []
    days = [deliveries.Day.generate(seed) for seed in range(9000, 9030)]

    def run_policy(routes, outcomes):
        episode = policy.start()
        for route in routes:
            episode.offer(**route)
        metaplan.run(episode, outcomes.get)

    for day_count in (1, 10):  # a larger instance is a disjoint union of days
        times = []
        for first_index in range(0, 3 * day_count, day_count):
            routes, outcomes = [], {}
            for index, day in enumerate(days[first_index : first_index + day_count]):
                for route in day.generate_routes():
                    name, uses = f"{index}:{route['name']}", [f"{index}:{item}" for item in route["uses"]]
                    routes.append(route | {"name": name, "uses": uses})
                    outcomes[name] = day.check_route(route["name"])
            times.append(
                [
                    len(routes),
                    *(
                        1e3 * time_call(interface, routes, outcomes)[0]
                        for interface in (run_policy, peers.run_lazy_packing)
                    ),
                ]
            )
        rows.append(np.mean(times, 0).tolist())
    print_table(
        "Offered routes: milliseconds for each day", [["routes", "metaplan", "peer: lazy search on milp"], *rows]
    )
