"""What a motion planner's compile measured."""

from collections.abc import Sequence
from math import ceil, hypot
from typing import Any

import numpy as np

from ..utils.formatting import format_interval, format_table
from ..utils.statistics import compute_confidence_half_width
from .rollouts import SEARCHED_STATUSES, Rollout
from .training import Training


def _summarize_values(values: Sequence[float]) -> list[float]:
    return [float(np.mean(values)), compute_confidence_half_width(np.array(values))] if values else []


def _select_queries(rollouts: Sequence[Rollout]) -> list[Rollout]:
    return [rollout for rollout in rollouts if rollout.status in SEARCHED_STATUSES]


def summarize_training(training: Training) -> dict[str, Any]:
    """Return the provenance's counts, and each planner's [mean, 95% half-width] on problems that it had not seen."""
    solved = {rollout.problem_index for rollout in training.rollouts if rollout.path is not None}
    check_count = sum(rollout.total_check_count for rollout in training.rollouts)
    summary: dict[str, Any] = {"solved_problems": len(solved), "training_checks": check_count}
    for name, rollouts in (("trained", training.held_out), ("untrained", training.untrained)):
        if queries := _select_queries(rollouts):
            lengths = [rollout.length for rollout in queries if rollout.path is not None]
            checks = _summarize_values([rollout.check_count for rollout in queries])
            counts = {"queries": len(queries), "solved": len(lengths)}
            summary[name] = counts | {"checks": checks, "length": _summarize_values(lengths)}
    return summary


def format_report(training: Training, summary: dict[str, Any], compile_seconds: float) -> str:
    """Return a table of `summary` with times, and the number of queries that repay `compile_seconds`."""
    rows: list[list[object]] = [["held-out mean ± 95%", "solved", "checks", "ms", "length"]]
    milliseconds = {}
    for name, rollouts in (("trained", training.held_out), ("untrained", training.untrained)):
        if row := summary.get(name):
            times = [1e3 * (rollout.planner_seconds + rollout.check_seconds) for rollout in _select_queries(rollouts)]
            milliseconds[name] = _summarize_values(times)
            intervals = row["checks"], milliseconds[name], row["length"]
            rows.append([name, f"{row['solved']} of {row['queries']}", *map(format_interval, intervals)])
    checks = summary["training_checks"]
    lines = [
        f"Trained on {summary['solved_problems']:,} solved problems in {compile_seconds:.0f} s and {checks:,} checks."
    ]
    lines.append(format_table(rows))
    if len(milliseconds) == 2:
        lines.append(_format_payback(milliseconds["trained"], milliseconds["untrained"], compile_seconds))
    return "\n".join(lines)


def _format_payback(trained: Sequence[float], untrained: Sequence[float], compile_seconds: float) -> str:
    """`trained` and `untrained` are a query's mean milliseconds, and half its interval."""
    saving = untrained[0] - trained[0]
    if saving <= 0:
        return "Training does not pay back: with this checker, the untrained planner is as quick."
    caveat = "" if saving > hypot(trained[1], untrained[1]) else ", though the saving is within its interval"
    return f"Training pays back its time after about {ceil(1e3 * compile_seconds / saving):,} queries{caveat}."
