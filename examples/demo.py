"""Compiles one policy for a generated 2D roadmap, and compares it with LazySP on new scenes and queries."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

import metaplan
from domains.lazy_prm import LazyPRM
from metaplan_compiler import compile_policy
from metaplan_compiler.domains.roadmap import Roadmap, obstacles
from metaplan_compiler.evaluation.charts import draw_episode
from metaplan_compiler.utils.formatting import format_certificate, format_table

EPSILON = 0.01  # the cost of one collision check, as a fraction of the map's width
OUTPUT_DIRECTORY = Path("build/demo")
PLOTTED_SCENE_COUNT = 3

roadmap = Roadmap.generate()
problem = roadmap.problem(range(600), any_query=True)
print(f"Compiling a policy for any query on {len(roadmap.edges)} edges, from 600 scenes...", flush=True)
print(*format_certificate(compile_policy(problem, EPSILON, output=OUTPUT_DIRECTORY)), sep="\n")
policy = metaplan.load(OUTPUT_DIRECTORY, epsilon=EPSILON)
peer = LazyPRM(
    {subproblem.name: (*subproblem.ends, subproblem.cost) for subproblem in problem.subproblems}, directed=False
)


def plan_with_policy(boxes, start, goal):
    episode = policy.start(start=start, goal=goal)
    while (name := episode.ask()) is not None:
        cost, segment = roadmap.solve(boxes, name)
        episode.tell(name, cost, fragment=segment)
    plan = episode.plan()
    return episode.outcomes, plan.subproblems if plan else ()


def plan_with_lazysp(boxes, start, goal):
    checked = {}
    peer.reset()
    return checked, peer.find_path(
        start, goal, lambda name: checked.setdefault(name, roadmap.solve(boxes, name)[0])
    ) or ()


def sample_query(seed):
    """Return a random start node near the left edge, and a random goal node near the right edge."""
    sides = (np.flatnonzero(roadmap.points[:, 0] < 0.14), np.flatnonzero(roadmap.points[:, 0] > 0.82))
    return [f"n{node}" for node in map(np.random.default_rng(seed).choice, sides)]


scenes = [(obstacles(seed), *sample_query(seed)) for seed in range(1_000_000, 1_000_100)]
runs = {
    "LazySP": [plan_with_lazysp(*scene) for scene in scenes],
    "metaplan": [plan_with_policy(*scene) for scene in scenes],
}
rows = [["100 new scenes", "path length", "checks", "total"]]
for name, results in runs.items():
    length, checks = np.mean([(sum(map(outcomes.get, plan)), len(outcomes)) for outcomes, plan in results if plan], 0)
    rows.append([name, f"{length:.3f}", f"{checks:.1f}", f"{length + EPSILON * checks:.3f}"])
print("", format_table(rows), sep="\n")

# The scenes at the quartiles of LazySP's checks.
plotted_scenes = np.argsort([len(outcomes) for outcomes, _ in runs["LazySP"]])[
    len(scenes) * np.arange(1, PLOTTED_SCENE_COUNT + 1) // (PLOTTED_SCENE_COUNT + 1)
]
figure = Figure(figsize=(9, 6.2), layout="constrained")
for row, (name, results) in zip(figure.subplots(2, PLOTTED_SCENE_COUNT), runs.items()):
    for axes, scene in zip(row, plotted_scenes):
        (boxes, start, goal), (outcomes, plan) = scenes[scene], results[scene]
        for left, bottom, right, top in boxes:
            axes.add_patch(Rectangle((left, bottom), right - left, top - bottom, color="#59636e", zorder=2))
        draw_episode(axes, problem, problem.nodes, outcomes, plan)
        for node, marker in ((start, "o"), (goal, "*")):
            axes.plot(*problem.nodes[node], marker, color="black", markersize=9, zorder=3)
        axes.set_title(f"{name}: {len(outcomes)} checks, length {sum(map(outcomes.get, plan)):.2f}", fontsize=10)
figure.savefig(OUTPUT_DIRECTORY / "demo.png", dpi=100)
print(f"\nThe policy and a figure are in {OUTPUT_DIRECTORY}/")
