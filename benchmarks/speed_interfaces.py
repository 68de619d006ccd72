"""The runtime's other interfaces, on a small roadmap and on one with ten times the edges. speed.py runs these."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from time import monotonic

import networkx as nx
import numpy as np
import peers
from common import BUILD, measure_min_seconds, print_table, time_call

import metaplan
from metaplan.integrations.networkx import lazy_shortest_path
from metaplan_compiler import SearchProblem, compile_controller, compile_policy, from_networkx
from metaplan_compiler.domains.roadmap import Roadmap

NODE_COUNTS = (120, 1200)


@cache
def compile_roadmap(node_count):
    """Return a roadmap's graph, its policy, the policy's directory, a training world and the feasible test worlds."""
    roadmap, graph, directory = Roadmap.generate(node_count, seed=2), nx.Graph(), BUILD / f"roadmap-{node_count}"
    for index, (name, ends) in enumerate(roadmap.edges.items()):
        graph.add_edge(*ends, weight=roadmap.length(name), index=index)
    order = [index for _, _, index in graph.edges(data="index")]
    problem = from_networkx(graph, 0, 1, worlds={"feasible": roadmap.worlds(range(300))["feasible"][:, order]})
    for index, edge in enumerate(graph.edges):
        graph.edges[edge]["index"] = index
    policy = compile_policy(problem, 0.01, "lookahead", output=directory)
    test_worlds = problem.read_worlds({"feasible": roadmap.worlds(range(9000, 9030))["feasible"][:, order]}).cost
    training_world = next(
        world for world in problem.worlds.cost if problem.dense_master.compute_best_cost(world) < np.inf
    )
    return (
        graph,
        policy,
        directory,
        training_world.tolist(),
        test_worlds[problem.dense_master.compute_best_costs(test_worlds) < np.inf].tolist(),
    )


def measure_loops():
    rows = {}
    for node_count in NODE_COUNTS:
        _, policy, directory, world, _ = compile_roadmap(node_count)
        for name, seconds in _time_loops(policy, dict(zip(policy.subproblems, world)), directory).items():
            rows.setdefault(name, [name]).append(1e6 * seconds)
    sizes = [f"{len(compile_roadmap(node_count)[0].edges)} edges" for node_count in NODE_COUNTS]
    print_table("Microseconds for each solve of an episode in the tree", [["", *sizes], *rows.values()])


def _time_loops(policy, world, directory):
    def run_ask_tell(**start_keywords):
        episode = policy.start(**start_keywords)
        while (name := episode.ask()) is not None:
            episode.tell(name, world[name])
        episode.plan()
        return episode

    def run_ask_many():
        episode = policy.start()
        while names := episode.ask_many(4):
            episode.tell(names[0], world[names[0]])

    async def solve_edge(name):
        return world[name]

    session, log = peers.create_onnx_session(directory / "eps-0.01.onnx"), directory / "log.jsonl"
    as_numpy, solve_count = {name: np.float64(cost) for name, cost in world.items()}, len(run_ask_tell().outcomes)
    with ThreadPoolExecutor(1) as pool, asyncio.Runner() as runner:
        interfaces = {
            "ask and tell, with start and plan": run_ask_tell,
            "run": lambda: policy.run(world.get),
            "run, with NumPy's floats": lambda: policy.run(as_numpy.get),
            "with a deadline": lambda: run_ask_tell(deadline=monotonic() + 1000),
            "with a log": lambda: run_ask_tell(log=log),
            "ask_many(4)": run_ask_many,
            "run on an executor": lambda: policy.run(world.get, pool),
            "run_async": lambda: runner.run(policy.run_async(solve_edge)),
            "peer: onnxruntime in a loop": lambda: peers.run_onnx_episode(session, list(world.values())),
        }
        result = {name: measure_min_seconds(interface, 20) / solve_count for name, interface in interfaces.items()}
    log.unlink()
    return result


def measure_loading():
    rows = []
    for node_count in NODE_COUNTS:
        graph, policy, directory, _, _ = compile_roadmap(node_count)
        paths = directory / "eps-0.01.msgpack", directory / "eps-0.01.onnx"
        times = [
            *(measure_min_seconds(lambda p=path: metaplan.load(p)) for path in paths),
            time_call(peers.create_onnx_session, paths[1])[0],
        ]
        rows.append([len(graph.edges), len(policy.tree), *(1e3 * seconds for seconds in times)])
    print_table("Loading, in ms", [["edges", "nodes", "msgpack", "onnx", "peer: onnxruntime"], *rows])


def measure_networkx():
    rows = []
    for node_count in NODE_COUNTS:
        graph, policy, _, _, test_worlds = compile_roadmap(node_count)
        free_world = [weight for _, _, weight in graph.edges(data="weight")]
        disconnected_world = list(test_worlds[0])
        for _, _, index in nx.edge_boundary(graph, nx.ego_graph(graph, 1), data="index"):
            disconnected_world[index] = np.inf
        for name, worlds in (
            ("unseen", test_worlds[:8]),
            ("no path", [disconnected_world]),
            ("no obstacle", [free_world] * 3),
        ):
            times = np.mean([_time_routes(graph, policy, world) for world in worlds], 0)
            rows.append([name, len(graph.edges), *(1e3 * times).tolist()])
    print_table("lazy_shortest_path, in ms", [["worlds", "edges", "with a policy", "without", "peer: LazySP"], *rows])


def _time_routes(graph, policy, world):
    def check_edge(tail, head):
        return world[graph[tail][head]["index"]]

    def run_peer():
        with suppress(nx.NetworkXNoPath):
            peers.run_lazysp(graph, 0, 1, world)

    return [time_call(lazy_shortest_path, graph, 0, 1, check_edge, variant)[0] for variant in (policy, None)] + [
        time_call(run_peer)[0]
    ]


def measure_controllers():
    rows = []
    for feature_count in (3, 30):
        names = [f"x{index}" for index in range(feature_count)]

        def simulate_search(explorer, seed, feature_count=feature_count):
            for features in np.random.default_rng(seed).random((10, feature_count)):
                if explorer.choose(features.tolist()) == "stop":
                    break
                explorer.reward(np.sin(3 * features).mean(), 1)

        problem = SearchProblem("waves", simulator=simulate_search, features=names, actions=["stop", "go"], stop="stop")
        directory = BUILD / f"controller-{feature_count}"
        controller = compile_controller(problem, 0.6, output=directory)
        session, features = peers.create_onnx_session(directory / "eps-0.6.onnx"), [0.5] * feature_count
        controller_seconds = measure_min_seconds(lambda c=controller, f=features: c.choose(f), 500)
        peer_seconds = measure_min_seconds(
            lambda s=session, f=features: s.run(None, {"features": np.array([f], "f4")})[0].argmax(), 500
        )
        rows.append([feature_count, sum(map(len, controller.forests)), 1e6 * controller_seconds, 1e6 * peer_seconds])
    print_table("A controller's choice, in microseconds", [["features", "trees", "choose", "peer: onnxruntime"], *rows])
