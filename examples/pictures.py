"""Runs the shipped maze, salesmen and dispatch policies in their hosts, and draws one episode of each."""

from functools import partial
from itertools import permutations
from math import inf
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import metaplan
from domains import dispatch, salesmen
from domains.maze import Maze
from metaplan_compiler.evaluation.charts import BLUE, GREEN, GREY, RED

POLICIES, OUTPUT_DIRECTORY, SEED = Path(__file__).parent.parent / "policies", Path("build"), 1_000_003


def draw_maze(axes):
    host = Maze()
    (instance,) = host.generate_instances(1, SEED)
    episode = metaplan.load(POLICIES / "maze", 0.25).start()
    plan = metaplan.run(episode, partial(host.solve_corridor, instance))
    for name, cells in host.corridors.items():
        status_color = GREY if name not in episode.outcomes else RED if episode.outcomes[name] == inf else GREEN
        axes.plot(*np.transpose(cells), color=BLUE if name in plan.subproblems else status_color, lw=3)
    axes.plot(*np.transpose(list(instance.blocked)), "kx")
    return f"{len(episode.outcomes)} of {len(host.corridors)} corridors scanned"


def draw_tours(axes):
    points = salesmen.generate_locations(SEED)
    estimates = {name: salesmen.estimate_cost(points, name) for name in salesmen.TOURS}
    episode = metaplan.load(POLICIES / "salesmen", 0.01).start(estimates=estimates)
    plan = metaplan.run(episode, partial(salesmen.solve_tour, points))
    for name in plan.subproblems:
        order = min(permutations(salesmen.TOURS[name]), key=partial(salesmen.compute_length, points))
        axes.plot(*np.transpose([salesmen.BASE, *(points[index] for index in order), salesmen.BASE]))
    axes.plot(*np.transpose(points), "ko", *salesmen.BASE, "ks")
    return f"{len(episode.outcomes)} of {len(salesmen.TOURS)} tours solved, value {plan.value:.1f}"


def draw_dispatch(axes):
    day, missions, policy = dispatch.generate_day(SEED), dispatch.Fleet().missions, metaplan.load(POLICIES / "dispatch")
    now = 0.0
    estimates = {name: day.estimate_cost(*mission) for name, mission in missions.items()}
    episode = policy.start(estimates=estimates, clock=lambda: now)
    while (name := episode.ask()) is not None:
        outcome = day.solve_mission(*missions[name])
        now += outcome.effort * policy.objective.seconds_per_effort
        episode.tell(name, outcome.cost, effort=outcome.effort, valid_until=60 * outcome.valid_until)
    plan = episode.plan()
    for vehicle, stops in map(missions.get, plan.subproblems):
        axes.plot(*day.vehicles[vehicle], "^", *day.stops[stops, :2].T, "o", color=f"C{vehicle}", ms=9)
    labels = [
        (day.depot, "depot"),
        (day.stops[-1, :2], "urgent"),
        *((location, "vehicle") for location in day.vehicles),
    ]
    for location, label in labels + [(stop[:2], f"{stop[2]:g}-{stop[3]:g} min") for stop in day.stops[:-1]]:
        axes.annotate(label, location, (0, 8), textcoords="offset points", ha="center", fontsize=8)
    axes.plot(*day.depot, "ks")
    axes.margins(0.12)
    return f"{len(episode.outcomes)} of {len(missions)} missions solved in {now:.0f} s, value {plan.value:.1f}"


OUTPUT_DIRECTORY.mkdir(exist_ok=True)
for name, draw_episode in (("maze", draw_maze), ("salesmen", draw_tours), ("dispatch", draw_dispatch)):
    axes = Figure(figsize=(4.4, 4.2), layout="constrained").subplots()
    axes.set_title(draw_episode(axes), fontsize=10)
    axes.set_aspect("equal")
    axes.set_axis_off()
    axes.figure.savefig(OUTPUT_DIRECTORY / f"{name}.png", dpi=90)
    print(OUTPUT_DIRECTORY / f"{name}.png", axes.get_title())
