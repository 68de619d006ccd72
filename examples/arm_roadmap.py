"""Builds a roadmap for a real arm model, collects worlds, compiles a policy, and compares it with LazyPRM."""

import json
import shutil
from itertools import product
from math import inf
from pathlib import Path
from time import perf_counter

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

import metaplan
from domains import arm
from domains.lazy_prm import LazyPRM
from metaplan_compiler import collect, compile_policy, load_problem
from metaplan_compiler.utils.formatting import format_certificate, format_table

EPSILON = 0.0005  # the cost of checking one configuration, in radians of motion
WORLD_COUNT, SCENE_COUNT = 200, 200
OUTPUT_DIRECTORY = Path("build/arm_roadmap")


def write_problem(roadmap):
    scene, edges = arm.generate_scene(0), list(roadmap.edges)
    start_time = perf_counter()
    effort = sum(arm.solve_subproblem(scene, name).effort for name in edges)
    seconds_per_effort = (perf_counter() - start_time) / effort
    rows = [f"{node},,,0," for node in roadmap.nodes] + [
        f"{n},{a},{b},{c},{a} {b}" for n, (a, b, c) in roadmap.edges.items()
    ]
    (OUTPUT_DIRECTORY / "roadmap.csv").write_text("\n".join(["name,from,to,cost,requires", *rows]) + "\n")
    keys = {
        "subproblems": "roadmap.csv",
        "worlds": "train.npz",
        "seconds_per_effort": float(f"{seconds_per_effort:.2g}"),
    }
    lines = [f"{key} = {json.dumps(value)}" for key, value in keys.items()]
    lines += ["[master]", 'kind = "path"', 'start = "start"', 'goal = "goal"', "directed = false"]
    (OUTPUT_DIRECTORY / "arm.toml").write_text("\n".join(lines) + "\n")
    return OUTPUT_DIRECTORY / "arm.toml"


def plan_with_policy(scene, check):
    episode = policy.start()
    for offer in scene.offers:
        episode.offer(**offer)
    while (name := episode.ask()) is not None:
        episode.tell(name, check(name))
    plan = episode.plan()
    return plan and plan.subproblems


def plan_with_lazy_prm(scene, check):
    peer.reset()
    return peer.find_path("start", "goal", check, scene.offers)


def measure_planner(planner, scene):
    """Return (milliseconds, count of configurations checked, path length), and the path."""
    outcomes = {}

    def check_subproblem(name):
        outcomes[name] = arm.solve_subproblem(scene, name)
        return outcomes[name].cost

    start_time = perf_counter()
    path = planner(scene, check_subproblem)
    seconds, effort = perf_counter() - start_time, sum(outcome.effort for outcome in outcomes.values())
    return (1e3 * seconds, effort, sum(outcomes[name].cost for name in path) if path else inf), path


def draw_figure(scene, path, times):
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    side_axes, time_axes = figure.subplots(1, 2)
    for (x, _, z), (width, _, height) in [*arm.SHELF[:-2], *product(scene.boxes, [arm.BOX_HALF_SIZE])]:
        side_axes.add_patch(Rectangle((x - width, z - height), 2 * width, 2 * height, color="#8a6d3b", alpha=0.5, lw=0))
    waypoints = [scene.motions[path[0]][0], scene.motions[path[0]][1]]
    for name in path[1:-1]:
        ends = [roadmap.nodes[node] for node in roadmap.edges[name][:2]]
        waypoints.append(ends[0] if ends[1] is waypoints[-1] else ends[1])
    for index, waypoint in enumerate([*waypoints, scene.motions[path[-1]][0]], 1):
        side_axes.plot(
            *arm.compute_joint_positions(waypoint)[:, ::2].T,
            "o-",
            color="#1659a8",
            lw=4,
            alpha=(index / (len(waypoints) + 1)) ** 1.5,
        )
    side_axes.set(aspect="equal", title="One path, side view", xlabel="m")
    for name, milliseconds in times.items():
        time_axes.ecdf(milliseconds, label=name)
    time_axes.set(xlabel="ms for a query, with its checks", ylabel="fraction of scenes", title="Wall-clock time")
    time_axes.legend(frameon=False)
    figure.savefig(OUTPUT_DIRECTORY / "arm_roadmap.png", dpi=110)


shutil.rmtree(OUTPUT_DIRECTORY, ignore_errors=True)
OUTPUT_DIRECTORY.mkdir(parents=True)
roadmap = arm.build_roadmap()
print(f"Collecting {WORLD_COUNT} worlds on {len(roadmap.nodes)} nodes and {len(roadmap.edges)} edges...", flush=True)
problem = write_problem(roadmap)
worlds_path = OUTPUT_DIRECTORY / "train.npz"
collect(problem, arm.generate_scene, arm.solve_subproblem, WORLD_COUNT, worlds_path, offers=arm.get_offers)
print(
    *format_certificate(compile_policy(load_problem(problem), EPSILON, output=OUTPUT_DIRECTORY / "policies")), sep="\n"
)
policy = metaplan.load(OUTPUT_DIRECTORY / "policies")
peer = LazyPRM(roadmap.edges, False, roadmap.nodes, ("start", "goal"))

planners, results, example = {"LazyPRM": plan_with_lazy_prm, "metaplan": plan_with_policy}, [], None
for scene in map(arm.generate_scene, range(1_000_000, 1_000_000 + SCENE_COUNT)):
    runs = [[measure_planner(planner, scene) for planner in planners.values()] for _ in range(3)]
    results.append(np.median([[metrics for metrics, _ in run] for run in runs], 0))
    example = example or (runs[0][1][1] and (scene, runs[0][1][1]))
rows = [[f"{SCENE_COUNT} new scenes", "mean ms", "99% ms", "checks", "length", "paths"]]
by_planner = np.swapaxes(results, 0, 1)
for name, (ms, effort, length) in zip(planners, by_planner.transpose(0, 2, 1)):
    metrics = ms.mean(), np.percentile(ms, 99), effort.mean(), length[length < inf].mean(), (length < inf).sum()
    rows.append([name, *(f"{metric:.4g}" for metric in metrics)])
draw_figure(*example, dict(zip(planners, by_planner[:, :, 0])))
print("", format_table(rows), f"\nThe policy and a figure are in {OUTPUT_DIRECTORY}/", sep="\n")
