"""Animates two vehicles in one scene: one plans and then drives, and the other drives while it plans."""

from pathlib import Path

import numpy as np
from matplotlib.animation import FuncAnimation, PillowWriter
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from metaplan_compiler import Problem, compile_policy
from metaplan_compiler.domains.roadmap import Roadmap, obstacles

EPSILON = 0.06  # the distance that a vehicle covers during one check
SCENE_SEED, FRAME_COUNT = 1_000_003, 48
OUTPUT_PATH = Path(__file__).resolve().parent.parent / "build" / "moving.gif"
ROADMAP, BOXES = Roadmap.generate(70), obstacles(SCENE_SEED)


def simulate_vehicle(policy):
    """Return the checks as (time, name, is_feasible), and the vehicle's trajectory as (time, node)."""
    episode, now, checks, trajectory = policy.start(), 0.0, [], [(0.0, "n0")]
    while True:
        arrival_time, node = trajectory[-1]
        if arrival_time < now + EPSILON and (name := episode.advance()) is not None:
            trajectory += [
                (max(now, arrival_time), node),
                (max(now, arrival_time) + ROADMAP.length(name), episode.position),
            ]
        elif (name := episode.ask()) is not None:
            episode.tell(name, cost := ROADMAP.solve(BOXES, name)[0])
            checks.append((now := now + EPSILON, name, cost < np.inf))
        elif now < arrival_time:
            now = arrival_time
        else:
            return checks, trajectory


def draw_panel(axes, title, checks, trajectory, now):
    def get_segments(names):
        return [ROADMAP.points[list(ROADMAP.edges[name])] for name in names]

    axes.clear()
    for left, bottom, right, top in BOXES:
        axes.add_patch(Rectangle((left, bottom), right - left, top - bottom, color="#8b949e"))
    for is_feasible, colour in ((False, "#c8372d"), (True, "#2b8a3e")):
        checked_names = [name for time, name, result in checks if time <= now and result == is_feasible]
        axes.add_collection(LineCollection(get_segments(checked_names), colors=colour))
    times, positions = [time for time, _ in trajectory], ROADMAP.points[[int(node[1:]) for _, node in trajectory]]
    axes.plot(*ROADMAP.points.T, ".", color="#d5d9de", zorder=0)
    axes.plot(*(np.interp(now, times, column) for column in positions.T), "o", color="#1659a8", markersize=9)
    status = f": arrived at {times[-1]:.2f}" if now >= times[-1] else ""
    axes.set(xlim=(0, 1), ylim=(0, 1), xticks=[], yticks=[], aspect="equal", title=title + status)


runs = {}
for title, moving in (("Plan, then drive", False), ("Both at once", True)):
    problem = Problem(**ROADMAP.keys(), worlds=ROADMAP.worlds(range(400)), moving=moving)
    runs[title] = simulate_vehicle(compile_policy(problem, EPSILON))
figure = Figure(figsize=(7, 3.7), dpi=80)
panels, end_time = figure.subplots(1, 2), max(trajectory[-1][0] for _, trajectory in runs.values())
figure.subplots_adjust(0.02, 0.02, 0.98, 0.9, 0.05)


def draw_frame(now):
    for axes, (title, run) in zip(panels, runs.items()):
        draw_panel(axes, title, *run, now)


OUTPUT_PATH.parent.mkdir(exist_ok=True)
FuncAnimation(figure, draw_frame, np.linspace(0, 1.2 * end_time, FRAME_COUNT)).save(OUTPUT_PATH, PillowWriter(8))
print(OUTPUT_PATH, *(f"{title}: {trajectory[-1][0]:.2f}" for title, (_, trajectory) in runs.items()), sep="\n")
