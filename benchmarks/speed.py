"""The speed of every interface, against a peer that is timed in the same run."""

import compileall
import importlib.util
import random
import resource
import subprocess
import sys
import tracemalloc
from pathlib import Path
from time import perf_counter

import numpy as np
import peers
from common import BUILD, ROOT, check_target, main, measure_min_seconds, print_table, time_call
from speed_interfaces import measure_controllers, measure_loading, measure_loops, measure_networkx
from speed_motion import measure_motion
from speed_queries import measure_offered_routes, measure_queries

import metaplan
from domains import dispatch
from metaplan.masters import PackingMaster
from metaplan_compiler import Problem, collect, compile_policy, evaluate, from_networkx, load_problem
from metaplan_compiler.domains.roadmap import Roadmap, obstacles

POLICIES = ROOT / "policies"


def time_command(name, *arguments):
    command = [Path(sys.executable).with_name(name), *map(str, arguments)]
    return measure_min_seconds(lambda: subprocess.run(command, check=True, capture_output=True), repeat=3)


def time_tree_decision(policy, world):
    """Return the seconds for an ask and a tell, for `start` and for `plan`. The tree must cover `world`."""
    episode = policy.start()
    metaplan.run(episode, world.get)
    outcomes = [(name, float(cost)) for name, cost in episode.outcomes.items()]

    def time_steps():
        episodes = [policy.start() for _ in range(200)]
        start_time = perf_counter()
        for episode in episodes:
            for name, cost in outcomes:
                episode.ask()
                episode.tell(name, cost)
        end_time = perf_counter()
        for episode in episodes:
            episode.plan()
        return (end_time - start_time) / 200 / len(outcomes), (perf_counter() - end_time) / 200

    step_seconds, plan_seconds = np.min([time_steps() for _ in range(30)], 0)
    return step_seconds, measure_min_seconds(policy.start, 2000), plan_seconds


def measure_decisions():
    large_problem = Roadmap.generate(1200).problem(range(60))
    compile_policy(large_problem, 0.01, "dtmp", output=BUILD / "large")
    rows = []
    for name, directory in (
        ("arcs8", POLICIES / "arcs8"),
        ("roadmap", POLICIES / "roadmap"),
        ("roadmap x10", BUILD / "large"),
    ):
        path = min(directory.glob("*.onnx"))
        policy = metaplan.load(path.with_suffix(".msgpack"))
        problem = large_problem if "x10" in name else load_problem(directory / "problem.toml")
        worlds = problem.worlds or problem.sample_worlds(1, np.random.default_rng(0))
        step_seconds, start_seconds, plan_seconds = time_tree_decision(
            policy, dict(zip(policy.subproblems, worlds.cost[0]))
        )
        session, state = peers.create_onnx_session(path), {"state": np.full((1, problem.structure.size), np.nan)}
        peer_seconds = measure_min_seconds(lambda s=session, state=state: s.run(["action"], state), 1000)
        episode, onnx_policy = policy.start(), metaplan.load(path)
        switch_seconds = measure_min_seconds(lambda e=episode, o=onnx_policy: e.switch(o), 200)
        load_seconds = measure_min_seconds(lambda p=path: metaplan.load(p.with_suffix(".msgpack")))
        times = step_seconds, peer_seconds, start_seconds, plan_seconds, switch_seconds
        rows.append([name, problem.structure.size, *(float(1e6 * seconds) for seconds in times), 1e3 * load_seconds])
    print_table(
        "Microseconds",
        [["", "sub-problems", "ask + tell", "onnxruntime", "start", "plan", "switch", "load, ms"], *rows],
    )
    max_ratio = max(row[2] / row[3] for row in rows)
    check_target("an ask and a tell in a fifth of an onnxruntime call", max_ratio, max_ratio <= 0.2)
    _measure_whole_episodes()


def _measure_whole_episodes():
    path = POLICIES / "arcs16" / "eps-0.25.onnx"
    policy, session, state = metaplan.load(path), peers.create_onnx_session(path), {"state": np.full((1, 16), np.nan)}
    costs = np.random.default_rng(0).choice([0.0, 2.0], (200, 16)).tolist()
    worlds = [dict(zip(policy.subproblems, row)) for row in costs]

    def run_episodes():
        solve_count = 0
        for world in worlds:
            episode = policy.start()
            while (name := episode.ask()) is not None:
                episode.tell(name, world[name])
                solve_count += 1
        return solve_count

    ratio = (
        measure_min_seconds(run_episodes, 5)
        / run_episodes()
        / measure_min_seconds(lambda: session.run(["action"], state), 1000)
    )
    check_target("a whole episode on arcs16 in a third of a call for each solve", ratio, ratio <= 1 / 3)


def measure_masters():
    rng, fleet = random.Random(0), dispatch.Fleet()
    solved = fleet.solve_all([dispatch.generate_day(seed) for seed in range(2)])
    master = fleet.build_problem(solved, 1).structure.master
    values = {index: -10 * len(stops) + rng.uniform(2, 25) for index, (_, stops) in enumerate(fleet.missions.values())}
    subset_seconds, full_seconds = (
        measure_min_seconds(lambda c=costs: master.find_solution(c), 5)
        for costs in (dict(rng.sample(list(values.items()), 20)), values)
    )
    rows = [["packing", 1022, 1e6 * subset_seconds, 1e6 * full_seconds]]
    for size in (1000, 10_000):
        names, costs = list(map(str, range(size))), {index: rng.random() for index in range(size)}
        kinds = {
            "choice": "choice",
            "plans": {"kind": "plans", "plans": [rng.sample(names, 5) for _ in names]},
            "host": lambda offered: [min(offered, key=offered.get)],
        }
        for kind, spec in kinds.items():
            master = Problem(subproblems=names, master=spec, worlds={"cost": [[0] * size]}).structure.master
            times = (
                measure_min_seconds(lambda m=master, c=c: m.find_solution(c), 5)
                for c in (dict(list(costs.items())[:20]), costs)
            )
            rows.append([kind, size, *(1e6 * seconds for seconds in times)])
    print_table("Masters, in microseconds", [["", "sub-problems", "20 solved", "all"], *rows])
    check_target("packing: under 1 ms on solved missions", 1e3 * subset_seconds, subset_seconds < 1e-3)
    check_target("packing: 20 ms on all of them", 1e3 * full_seconds, full_seconds <= 0.02)


def measure_packing():
    """Time random packings of n tours and n / 2 items. Each tour uses 3 items, and has a value from 5 to 10."""
    rows = []
    for size in (20, 40, 80, 150, 300):
        times = []
        for rng in map(np.random.default_rng, range(5)):
            uses, costs = [rng.choice(size // 2, 3, False).tolist() for _ in range(size)], -rng.uniform(5, 10, size)
            seconds, solution = time_call(
                PackingMaster(uses, [1] * (size // 2), []).find_solution, dict(enumerate(costs.tolist()))
            )
            peer_seconds, optimum = time_call(peers.solve_packing_with_milp, uses, costs)
            assert solution.cost <= optimum + 1e-6
            times.append((seconds, peer_seconds))
        rows.append([size, *np.mean(times, 0).tolist()])
    print_table("Packing, in seconds", [["tours", "metaplan", "SciPy's milp"], *rows])
    max_ratio = max(seconds / peer_seconds for _, seconds, peer_seconds in rows)
    check_target("at least as fast as milp", max_ratio, max_ratio <= 1)


def time_import(module):
    code = f"from time import perf_counter as now; start_time = now(); import {module}; print(now() - start_time)"
    return min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(7))


def measure_commands():
    for directory in ("runtime", "compiler"):  # as pip does when it installs
        compileall.compile_dir(ROOT / directory, quiet=1)
    metaplan_seconds, numpy_seconds = time_import("metaplan"), time_import("numpy")
    problem, output = POLICIES / "arcs8" / "problem.toml", BUILD / "arcs8"
    seconds = {
        "import metaplan": metaplan_seconds,
        "import numpy": numpy_seconds,
        "compile-policy --help": time_command("compile-policy", "--help"),
        "compile-policy, arcs8": time_command("compile-policy", problem, "--epsilon=0.25", "-o", output),
        "evaluate-policy, arcs8": time_command("evaluate-policy", output, problem),
        "inspect-policy, roadmap": time_command("inspect-policy", POLICIES / "roadmap"),
    }
    print_table("Commands", [["", "seconds"], *map(list, seconds.items())])
    check_target("import in a quarter of numpy's time", ratio := metaplan_seconds / numpy_seconds, ratio <= 0.25)
    for name, limit in (("compile-policy --help", 0.3), ("compile-policy, arcs8", 2)):
        check_target(f"{name} within {limit} s", seconds[name], seconds[name] <= limit)


def measure_exact():
    graph, paths = peers.build_grid()
    problem = from_networkx(graph, (0, 0), (1, 4))
    optimum = compile_policy(problem, 0.25, "exact").provenance["certificate"]["total"]
    timings = [
        (time_call(compile_policy, problem, 0.25, "exact")[0], time_call(peers.solve_with_numpy, paths, 13, 0.25))
        for _ in range(10)
    ]
    exact_seconds = min(seconds for seconds, _ in timings)
    peer_results = {"NumPy": (5, *min(peer_timing for _, peer_timing in timings))}
    if importlib.util.find_spec("stormpy"):
        peer_results["Storm"] = (100, *time_call(peers.solve_with_storm, paths, 13, 0.25, BUILD / "grid.prism"))
    else:
        print("Skipping Storm; to install it: .uv/bin/uv pip install --python .venv stormpy")
    rows = [
        ["exact, with its certificate", exact_seconds, optimum],
        *([name, t, float(v)] for name, (_, t, v) in peer_results.items()),
    ]
    print_table("13 arcs", [["", "seconds", "optimum"], *rows])
    for name, (factor, seconds, value) in peer_results.items():
        check_target(
            f"{factor} times faster than {name}",
            seconds / exact_seconds,
            seconds / exact_seconds >= factor and abs(value - optimum) < 1e-4,
        )
    arcs16 = load_problem(POLICIES / "arcs16" / "problem.toml")
    seconds = measure_min_seconds(lambda: compile_policy(arcs16, 0.25, "exact"), repeat=2)
    check_target("arcs16 in 2 s", seconds, seconds <= 2)


def measure_arcs20():
    seconds, policy = time_call(compile_policy, load_problem(ROOT / "benchmarks" / "arcs20.toml"), 0.25, "exact")
    peak_gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    total = policy.provenance["certificate"]["total"]
    check_target("arcs20 in 600 s", seconds, seconds <= 600)
    check_target("arcs20 in 16 GB", peak_gigabytes, peak_gigabytes <= 16)
    check_target("at a cost from 4.790817 to 5.085882", f"{total:.6f}", 4.790817 <= total <= 5.085882)


def measure_time_and_memory(function, *arguments):
    """Return the seconds that `function` takes, the peak megabytes that Python and NumPy allocate, and its result."""
    seconds, result = time_call(function, *arguments)
    tracemalloc.start()
    function(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 1e6, result


def measure_scaling():
    sizes = {"baseline": (60, 150), "worlds x10": (60, 1500), "edges x10": (490, 150)}
    rows, max_ratio = [], 0.0
    compile_policy(Roadmap.generate(60).problem(range(30)), 0.01, max_nodes=10)
    for method in ("lookahead", "dtmp"):
        for name, (node_count, world_count) in sizes.items():
            roadmap = Roadmap.generate(node_count, seed=1)
            problem = roadmap.problem(range(world_count))
            seconds, megabytes, policy = measure_time_and_memory(compile_policy, problem, 0.01, method)
            evaluation_seconds = time_call(evaluate, policy, problem, roadmap.worlds(range(9000, 9020)))[0]
            baseline = (seconds, megabytes) if name == "baseline" else baseline  # noqa: F821
            max_ratio = max(max_ratio, seconds / baseline[0], megabytes / baseline[1])
            rows.append([f"{method}, {name}", len(roadmap.edges), world_count, seconds, megabytes, evaluation_seconds])
    print_table("Learning", [["", "edges", "worlds", "seconds", "MB", "evaluate 20 worlds, s"], *rows])
    check_target("ten times the input for at most twelve times the time and memory", max_ratio, max_ratio <= 12)


def measure_collecting():
    roadmap, path, rows = Roadmap.generate(60), BUILD / "collected.npz", []
    for world_count in (30, 300):
        path.unlink(missing_ok=True)
        collect_seconds = time_call(collect, list(roadmap.edges), obstacles, roadmap.solve, world_count, path)[0]
        loop_seconds = time_call(
            lambda n=world_count: [[roadmap.solve(b, e) for e in roadmap.edges] for b in map(obstacles, range(n))]
        )[0]
        rows.append([world_count, collect_seconds, loop_seconds])
    print_table("Collecting, in seconds", [["worlds", "collect", "a plain loop"], *rows])


if __name__ == "__main__":
    runtime_sections = (
        measure_decisions,
        measure_loops,
        measure_queries,
        measure_loading,
        measure_masters,
        measure_packing,
        measure_offered_routes,
        measure_networkx,
        measure_controllers,
        measure_motion,
    )
    main(
        *runtime_sections,
        measure_commands,
        measure_exact,
        measure_collecting,
        measure_scaling,
        optional=(measure_arcs20,),
    )
