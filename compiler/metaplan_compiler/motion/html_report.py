"""Writes a motion planner's evaluations as one self-contained HTML page."""

from collections.abc import Sequence
from pathlib import Path

from .summary import TRAINED, PlannerEvaluation, TimedQuery, format_quantity

SLOWEST_COUNT = 10


def write_planner_report(
    evaluations: PlannerEvaluation | Sequence[PlannerEvaluation], path: str | Path, name: str | None = None
) -> None:
    """Write one or several results of `evaluate_planner` to the HTML file `path`.

    The page has the verdicts, each planner's fraction solved against time, path lengths and the slowest queries.
    `name` is for its title, and is by default the robot's. Raise `ProblemError` if `path` cannot be written.
    """
    from ..evaluation.pages import write_page  # Matplotlib is slow to import
    from . import charts

    evaluations = [evaluations] if isinstance(evaluations, PlannerEvaluation) else evaluations
    write_page(
        path,
        "motion/report.html",
        name or evaluations[0].planner.robot.name,
        evaluations=sorted(evaluations, key=lambda evaluation: evaluation.planner.epsilon),
        charts=charts,
        format_slowest_queries=_format_slowest_queries,
    )


def _format_slowest_queries(evaluation: PlannerEvaluation) -> list[list[str]]:
    """Return a header, and a row for each of the problems on which the trained planner was slowest."""
    trained = evaluation.queries[TRAINED]
    indices = sorted(range(len(trained)), key=lambda index: -trained[index].seconds)[:SLOWEST_COUNT]
    cells = [["problem", "checks", "length", *(f"{label} ms" for label in evaluation.queries)]]
    for index in indices:
        result, times = trained[index].result, [_format_time(queries[index]) for queries in evaluation.queries.values()]
        length = format_quantity(result.length) if result else "none"
        cells.append([evaluation.problem_names[index], f"{result.check_count:,}", length, *times])
    return cells


def _format_time(query: TimedQuery) -> str:
    return format_quantity(1e3 * query.seconds) if query.result else "timeout"
