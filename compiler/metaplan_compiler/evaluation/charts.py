"""The report's charts, as SVG. Text is rendered as paths, and rival names are the only user-supplied text."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection

from metaplan.compiler_api import normalize_label

from ..readers.cells import format_label
from ..readers.problem_file import Problem
from ..readers.tables import read_table
from ..simulation.simulator import SimulatedHost
from ..utils.baseline_labels import OMNISCIENT
from ..utils.errors import ProblemError
from ..utils.formatting import escape_unprintable
from .legend import format_effort_unit, format_total_unit
from .pages import create_axes, render_svg
from .summary import Evaluation

MIN_RELATIVE_REGRET = 1e-9  # of the total
NODE_KEYS = ("name", "x", "y")
BLUE, RED, GREEN, GREY = "#1659a8", "#c8372d", "#2b8a3e", "#d5d9de"


def render_regret_chart(evaluations: Sequence[Evaluation]) -> bytes:
    """Return a log-scale chart with a bar for each planner at each ε. A regret of 0 has no bar."""
    names = [name for name in evaluations[0].rows if name != OMNISCIENT]
    axes, count = create_axes(8, 1 + len(names) * (0.15 + 0.12 * len(evaluations))), len(evaluations)
    regrets = np.array([[evaluation.rows[name].regret for name in names] for evaluation in evaluations])
    visible_regrets = regrets[regrets > MIN_RELATIVE_REGRET * max(abs(evaluation.total) for evaluation in evaluations)]
    for index, (evaluation, values) in enumerate(zip(evaluations, regrets)):
        rows = np.arange(len(names)) + 0.8 * ((index + 0.5) / count - 0.5)
        axes.barh(rows, values, 0.8 / count, color=f"C{index}", label=f"ε = {evaluation.policy.epsilon:g}")
        if values[0] in visible_regrets:
            axes.axvline(values[0], color=f"C{index}", lw=0.8, ls=":")
    axes.set_xlim((visible_regrets.min() / 3, visible_regrets.max() * 2) if visible_regrets.size else (0.1, 1))
    unit = format_total_unit(evaluations[0].policy.objective)
    axes.set(xscale="log", xlabel=f"regret per episode, in {unit} (lower is better)")
    labels = [escape_unprintable(evaluations[0].get_label(name)) for name in names]
    axes.set_yticks(range(len(names)), labels, parse_math=False)
    axes.invert_yaxis()
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return render_svg(axes)


def render_effort_chart(evaluation: Evaluation) -> bytes:
    """Return a histogram of the effort per episode in `evaluation`."""
    axes, efforts = create_axes(4.4, 3.2), evaluation.efforts
    is_integral = (efforts % 1 == 0).all() and np.ptp(efforts) < 60
    bins = np.arange(efforts.min() - 0.5, efforts.max() + 1) if is_integral else 30
    axes.hist(efforts, bins, weights=np.full(len(efforts), 100 / len(efforts)), color=BLUE, rwidth=0.9)
    axes.set(xlabel=f"effort, in {format_effort_unit(evaluation.policy.objective)}", ylabel="% of episodes")
    return render_svg(axes)


def read_node_coordinates(problem: Problem) -> dict[str, Any] | None:
    """Return the x and y of each node of `problem`, or None if any is missing.

    The source is `problem.nodes`, which raises `ProblemError` if invalid, or else a valid nodes.csv in its directory.
    """
    source = problem.nodes or "nodes.csv"
    if isinstance(source, str | Path):
        try:
            source = _read_node_table(source, problem.directory)
        except ProblemError:
            if problem.nodes:
                raise
            return None
    points = {normalize_label(str(name)): point for name, point in source.items()}
    nodes = {node for subproblem in problem.subproblems for node in subproblem.ends or ()}
    coordinates = {node: source.get(node, points.get(normalize_label(node))) for node in nodes}
    return coordinates if nodes and None not in coordinates.values() else None


def _read_node_table(path: str | Path, directory: Path) -> dict[str, Any]:
    table = read_table(path, directory, NODE_KEYS)
    if missing := [key for key in NODE_KEYS if key not in table.keys]:
        table.reject(f"it needs the columns name, x and y, but has no {missing[0]!r}")
    xs, ys = (table.parse_cells(key, table.parse_value) for key in "xy")
    points = zip(table.parse_cells("name", format_label), np.array([xs, ys], float).T.tolist())
    return {name: point for name, point in points if np.isfinite(point).all()}


def draw_episode(
    axes: Any, problem: Problem, coordinates: dict[str, Any], outcomes: dict[str, float], plan: Sequence[str]
) -> None:
    """Draw the arcs of `problem` on `axes` at their nodes' `coordinates`, colored by `outcomes` and `plan`."""
    segments = {arc.name: [coordinates[node] for node in arc.ends] for arc in problem.subproblems if arc.ends}
    layers = (
        (list(segments), GREY, 0.5, None),
        ([name for name, cost in outcomes.items() if cost == np.inf], RED, 1.3, "infeasible"),
        ([name for name, cost in outcomes.items() if cost < np.inf], GREEN, 1.3, "feasible"),
        (plan, BLUE, 3, "plan"),
    )
    for names, color, width, label in layers:
        lines = [segments[name] for name in names if name in segments]
        axes.add_collection(LineCollection(lines, colors=color, linewidths=width, label=label, rasterized=not label))
    axes.autoscale()
    axes.set_aspect("equal")
    axes.set_axis_off()


def render_map_chart(problem: Problem, coordinates: dict[str, Any], host: SimulatedHost) -> bytes:
    """Return a map of the finished episode of `host`, with the nodes of `problem` at `coordinates`."""
    assert host.episode is not None
    axes, plan = create_axes(4.4, 3.2), host.episode.plan()
    draw_episode(axes, problem, coordinates, host.episode.outcomes, plan.subproblems if plan else ())
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return render_svg(axes)
