"""The charts of a motion planner's report, as SVG."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from ..evaluation.charts import BLUE, RED
from ..evaluation.pages import create_axes, render_svg
from ..utils.arrays import Floats
from .summary import OMPL, TRAINED, UNTRAINED, PlannerEvaluation, format_quantity

LINE_STYLES = {TRAINED: (BLUE, "-"), UNTRAINED: (RED, "--"), OMPL: ("#545d68", ":")}


def _draw_distribution(axes: Any, label: str, values: Floats, total_count: int, limits: Sequence[float]) -> None:
    """Draw the percentage of `total_count` that `values` has at or below each x within `limits`."""
    counts, (color, line_style) = np.r_[0 : len(values) + 1, len(values)], LINE_STYLES[label]
    xs = np.r_[limits[0], np.sort(values), limits[1]]
    axes.step(xs, 100 * counts / total_count, where="post", color=color, ls=line_style, lw=2, label=label)
    axes.set(xlim=limits, ylim=(0, 102))
    axes.grid(True, alpha=0.3)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)


def render_solved_chart(evaluation: PlannerEvaluation) -> bytes:
    """Return a chart of the percentage of problems that each planner had solved by each time, on a log scale."""
    axes = create_axes(8, 3.4)
    times = [1e3 * query.seconds for queries in evaluation.queries.values() for query in queries]
    limits = min(times) / 1.5, max(times) * 1.5
    for label, queries in evaluation.queries.items():
        solved_times = np.array([1e3 * query.seconds for query in queries if query.result])
        _draw_distribution(axes, label, solved_times, len(queries), limits)
    axes.set(xscale="log", xlabel="time, in milliseconds", ylabel="% of problems solved")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if limits[1] < 1e3 * limits[0] else (1,)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: format_quantity(value)))
    axes.xaxis.set_minor_formatter(NullFormatter())
    return render_svg(axes)


def render_length_chart(evaluation: PlannerEvaluation) -> bytes:
    """Return a chart of each planner's cumulative distribution of `evaluation.lengths`, which must not be empty."""
    axes, all_lengths = create_axes(8, 3.4), np.concatenate(list(evaluation.lengths.values()))
    for label, lengths in evaluation.lengths.items():
        _draw_distribution(axes, label, lengths, len(lengths), (0.95 * all_lengths.min(), 1.05 * all_lengths.max()))
    axes.set(xlabel="path length in joint space, in radians or metres", ylabel="% of paths no longer than this")
    return render_svg(axes)
