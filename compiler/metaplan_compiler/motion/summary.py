"""The results of `evaluate_planner`: statistics, the verdict and the table."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import bootstrap

from metaplan import MotionPlanner, MotionResult

from ..utils.arrays import Floats
from ..utils.formatting import escape_unprintable, format_table

TRAINED, UNTRAINED, OMPL = "trained", "untrained", "OMPL RRTConnect"
PLANNER_DESCRIPTIONS = {
    TRAINED: "The compiled planner.",
    UNTRAINED: "The same planner with no model and no stored paths: an RRT-Connect with shortcuts.",
    OMPL: "OMPL's RRTConnect at its default range, then one round of its simplifier, through its Python bindings.",
}
COLUMN_DESCRIPTIONS = {
    "solved": "The number of problems that were solved within the timeout.",
    "mean ms": "The mean wall-clock time of a query, with its checks, in milliseconds. A timeout counts at its limit.",
    "median ms": "The time within which half of the queries end, in milliseconds.",
    "95% ms": "The time within which 95% of the queries end, in milliseconds.",
    "checks": "The mean number of collision checks in a query.",
    "length": "The mean path length in joint space (radians or metres), on the problems that every planner solved.",
    "time ratio": "The trained planner's mean time divided by this one's, with its 95% confidence interval.",
}
MIN_PROBLEMS = 10  # for a confidence interval
RESAMPLE_COUNT, RESAMPLE_BATCH = 2000, 100
TAIL_QUANTILE = 0.95
LENGTH_TOLERANCE = 0.01  # of a baseline's mean length, within which paths count as no longer


class TimedQuery(NamedTuple):
    """A query's `result`, and its wall-clock `seconds`, which are the timeout if it was not solved."""

    seconds: float
    result: MotionResult


class Ratio(NamedTuple):
    """A ratio of paired means, and the `low` and `high` ends of its 95% interval, if there are enough pairs."""

    value: float
    low: float | None = None
    high: float | None = None


class PlannerSummary(NamedTuple):
    """One planner's statistics. The ratios are the trained planner's means divided by this planner's."""

    solved_count: int
    mean_seconds: float
    median_seconds: float
    tail_seconds: float
    mean_checks: float
    mean_length: float | None
    time_ratio: Ratio
    length_ratio: Ratio | None


def compute_ratio(numerators: Floats, denominators: Floats) -> Ratio:
    """Return mean(`numerators`) / mean(`denominators`), with a paired percentile-bootstrap interval."""

    def divide_means(first: Floats, second: Floats, axis: int = -1) -> Any:
        return first.mean(axis) / second.mean(axis)

    value = float(divide_means(numerators, denominators))
    if len(numerators) < MIN_PROBLEMS:
        return Ratio(value)
    options = {"n_resamples": RESAMPLE_COUNT, "batch": RESAMPLE_BATCH, "paired": True, "method": "percentile", "rng": 0}
    return Ratio(value, *map(float, bootstrap((numerators, denominators), divide_means, **options).confidence_interval))


def format_quantity(value: float) -> str:
    """Return `value` to three significant digits, with thousands separators."""
    return f"{float(f'{value:.3g}'):,.12g}"


def _format_ratio(ratio: Ratio) -> str:
    value, low, high = (None if number is None else format_quantity(number) for number in ratio)
    return f"{value} ({low} to {high})" if low else f"{value}"


@dataclass(frozen=True)
class PlannerEvaluation:
    """What `evaluate_planner` measured. `print` gives the verdict and a table.

    Attributes:
        planner: The trained planner.
        problem_names: The name of each problem that was run.
        queries: By "trained", "untrained" and possibly "OMPL RRTConnect", a `TimedQuery` for each problem.
        timeout: The limit of each query, in seconds.
        notes: Sentences on the problems that were excluded.
    """

    planner: MotionPlanner
    problem_names: list[str]
    queries: dict[str, list[TimedQuery]]
    timeout: float
    notes: list[str]

    @cached_property
    def lengths(self) -> dict[str, Floats]:
        """Each planner's path lengths, on the problems that all of them solved with a path of some length."""
        lengths = np.array([[query.result.length for query in queries] for queries in self.queries.values()])
        return dict(zip(self.queries, lengths[:, ((lengths > 0) & (lengths < np.inf)).all(0)]))

    @cached_property
    def rows(self) -> dict[str, PlannerSummary]:
        """Each planner's `PlannerSummary`."""
        return {label: self._summarize_planner(label) for label in self.queries}

    def _summarize_planner(self, label: str) -> PlannerSummary:
        queries, lengths = self.queries[label], self.lengths[label]
        seconds, trained_seconds = (
            np.array([query.seconds for query in self.queries[key]]) for key in (label, TRAINED)
        )
        return PlannerSummary(
            sum(bool(query.result) for query in queries),
            float(seconds.mean()),
            float(np.median(seconds)),
            float(np.quantile(seconds, TAIL_QUANTILE, method="inverted_cdf")),
            float(np.mean([query.result.check_count for query in queries])),
            float(lengths.mean()) if len(lengths) else None,
            compute_ratio(trained_seconds, seconds),
            compute_ratio(self.lengths[TRAINED], lengths) if len(lengths) else None,
        )

    @property
    def verdict(self) -> str:
        """Whether to adopt the planner, from its mean time and path length beside those of the fastest baseline."""
        label = min((label for label in self.rows if label != TRAINED), key=lambda label: self.rows[label].mean_seconds)
        trained, baseline, count = self.rows[TRAINED], self.rows[label], len(self.problem_names)
        (ratio, low, high), length_ratio = baseline.time_ratio, baseline.length_ratio
        if low is None or high is None:
            return f"No verdict: it needs at least {MIN_PROBLEMS} held-out problems, and there are {count}."
        if not trained.solved_count and not baseline.solved_count:
            return f"No verdict: no problem was solved within the timeout of {self.timeout:g} s."
        if high >= 1:
            advice = "Do not use this planner" if low > 1 else "No clear reason to use this planner"
        elif trained.solved_count < baseline.solved_count:
            advice = "Use this planner if mean time matters more than the number solved"
        elif length_ratio and (length_ratio.low or length_ratio.value) > 1 + LENGTH_TOLERANCE:
            advice = "Use this planner if time matters more than path length"
        else:
            advice = "Use this planner"
        name = "the untrained planner, an RRT-Connect" if label == UNTRAINED else "OMPL's RRTConnect"
        value, interval = format_quantity(ratio), f"95% interval {format_quantity(low)} to {format_quantity(high)}"
        times = " against ".join(f"{format_quantity(1e3 * row.mean_seconds)} ms" for row in (trained, baseline))
        text = f"{advice}: its mean time is {value} times ({interval}) that of {name}: {times}."
        text += f" It solves {trained.solved_count:,} of {count:,} problems, against {baseline.solved_count:,}"
        if length_ratio:
            text += (
                f", with paths {abs(length_ratio.value - 1):.1%} {'longer' if length_ratio.value > 1 else 'shorter'}"
            )
        return f"{text}." + " More test problems would narrow the interval." * (low <= 1 <= high)

    def format_cells(self) -> list[list[str]]:
        """Return the table's header, and a row for each planner."""
        cells = [["planner", *COLUMN_DESCRIPTIONS]]
        for label, row in self.rows.items():
            values = 1e3 * row.mean_seconds, 1e3 * row.median_seconds, 1e3 * row.tail_seconds, row.mean_checks
            solved = f"{row.solved_count:,} of {len(self.problem_names):,}"
            length = "none" if row.mean_length is None else format_quantity(row.mean_length)
            ratio = "" if label == TRAINED else _format_ratio(row.time_ratio)
            cells.append([label, solved, *map(format_quantity, values), length, ratio])
        return cells

    def list_legend(self) -> list[tuple[str, str]]:
        """Return each planner and column of the table, with its description."""
        return [*((label, PLANNER_DESCRIPTIONS[label]) for label in self.queries), *COLUMN_DESCRIPTIONS.items()]

    def as_dict(self) -> dict[str, Any]:
        """Return the verdict and the statistics as JSON data."""
        planners = {
            label: {key: value._asdict() if isinstance(value, Ratio) else value for key, value in row._asdict().items()}
            for label, row in self.rows.items()
        }
        values = {"epsilon": self.planner.epsilon, "verdict": self.verdict, "problem_count": len(self.problem_names)}
        return values | {"timeout": self.timeout, "notes": self.notes, "planners": planners}

    def __str__(self) -> str:
        title = f"At epsilon {self.planner.epsilon:g}, with a timeout of {self.timeout:g} s:"
        return "\n".join([self.verdict, *map(escape_unprintable, self.notes), title, format_table(self.format_cells())])
