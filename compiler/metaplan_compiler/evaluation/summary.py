"""The result of an evaluation: its rows, their text and JSON forms, and the verdict."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from math import inf
from typing import Any, ClassVar

import numpy as np

from metaplan import Policy
from metaplan.compiler_api import format_number

from ..simulation.simulator import ResultSummary, SimulatedHost
from ..utils.arrays import Floats
from ..utils.baseline_labels import OMNISCIENT, BaselineLabel, describe_baseline, is_ablation
from ..utils.formatting import escape_unprintable, format_difference, format_half_width, format_table, format_verdict
from .timing import Payback, TimingSummary

Rows = Mapping[str, Mapping[str, float]]  # by planner name, each with at least "total", "lead" and "lead_margin"
POLICY = "policy"
TAIL_WARNING_RATIO = 1.25  # of the policy's 99th percentile to the best baseline's, above which the verdict warns
TIE_TOLERANCE = 1e-9  # relative to the policy's total
_JSON_KEYS = {  # where they differ from the field's name
    "half_width": "margin",
    "regret_half_width": "regret_margin",
    "difference": "lead",
    "difference_half_width": "lead_margin",
    "planner_seconds": "own_seconds",
}


class ResultTable(ABC):
    """Compares the row `SUBJECT` with baselines. A row's "lead" is its total minus that of `SUBJECT`."""

    SUBJECT: ClassVar[str]

    @property
    @abstractmethod
    def verdict(self) -> str:
        """The recommendation on whether to use `SUBJECT`."""

    @abstractmethod
    def get_compared_rows(self) -> Rows:
        """Return the rows from which the verdict is computed."""

    def get_label(self, name: str) -> str:
        """Return the text by which the row `name` is shown."""
        return name

    @property
    def best_baseline(self) -> str | None:
        """The name of the baseline with the minimum total, or None if there is none."""
        rows = self.get_compared_rows()
        return min((name for name in rows if name != self.SUBJECT), key=lambda name: rows[name]["total"], default=None)

    def _format_comparison(self, tolerance: float) -> str:
        if (name := self.best_baseline) is None:
            return "There is no verdict without a baseline."
        row = self.get_compared_rows()[name]
        return format_verdict(self.SUBJECT, self.get_label(name), row["lead"], row["lead_margin"], tolerance)

    def _serialize_rows(self, rows: Rows) -> dict[str, Any]:
        baselines = {name: dict(row) for name, row in rows.items()}
        return {"policy": baselines.pop(self.SUBJECT, None), "baselines": baselines}

    def _format_text(self, heading: str, cells: list[list[str]], notes: Iterable[str] = ()) -> str:
        return "\n".join([escape_unprintable(heading), self.verdict, "", format_table(cells), *notes])


def _to_json_keys(record: object) -> dict[str, Any]:
    return {_JSON_KEYS.get(name, name): value for name, value in vars(record).items()}


@dataclass(frozen=True)
class EvaluationRow(ResultSummary):
    """`regret` is `total` minus OMNISCIENT's, and `difference` is `total` minus the policy's."""

    regret: float
    regret_half_width: float
    difference: float
    difference_half_width: float
    planner_seconds: float  # the mean decision time for an episode


@dataclass
class Evaluation(ResultTable):
    """The result of `evaluate`. `str` gives the verdict and a table.

    All totals are costs. For a maximisation problem, `str` and `as_dict` convert them to values.

    Attributes:
        verdict: Whether to use the policy: see docs/compiler.md#the-verdict.
        rows: Each planner's results, by name.
        clock: Each planner's times, by name. It is empty unless `seconds_per_effort` is known.
        payback: The `episodes` that repay collecting the training worlds, and `episodes_per_compile_minute`.
        drift_alarms: The alarms that the worlds raise in the policy's `DriftMonitor`.
    """

    SUBJECT = POLICY

    policy: Policy
    rows: dict[str, EvaluationRow] = field(default_factory=dict)
    no_plan: dict[str, ResultSummary] = field(default_factory=dict)  # in the infeasible worlds
    clock: dict[str, TimingSummary] = field(default_factory=dict)  # empty without `seconds_per_effort`
    payback: Payback | None = None
    bound: tuple[str, float] | None = None
    tiers: Counter[str] = field(default_factory=Counter)
    reasons: Counter[str] = field(default_factory=Counter)
    efforts: Floats = field(default_factory=lambda: np.empty(0))
    example_host: SimulatedHost | None = None
    notes: list[str] = field(default_factory=list)
    drift_alarms: list[str] = field(default_factory=list)  # that the worlds raise in the policy's `DriftMonitor`
    rival_names: frozenset[str] = frozenset()  # of the user's planners

    @property
    def total(self) -> float:
        """The policy's mean total."""
        return self.rows[POLICY].total

    @property
    def regret(self) -> float:
        """The policy's mean total minus that of OMNISCIENT."""
        return self.rows[POLICY].regret

    def get_compared_rows(self) -> Rows:
        """Return `clock`, or `rows` if that is empty, without OMNISCIENT and the ablations of metaplan."""
        excluded = {OMNISCIENT, *self._list_ablations()}
        return {name: _to_json_keys(row) for name, row in (self.clock or self.rows).items() if name not in excluded}

    def _list_ablations(self) -> list[str]:
        return [name for name in self.rows if is_ablation(name) and name not in self.rival_names]

    def describe_planner(self, name: str) -> BaselineLabel:
        """Return the label and the description of the row `name`, in the terms of the policy's master."""
        if name == POLICY or name in self.rival_names:
            return BaselineLabel(name, "The compiled metaplan policy." if name == POLICY else "Your planner.")
        return describe_baseline(name, self.policy.structure.master.kind)

    def get_label(self, name: str) -> str:
        return self.describe_planner(name).text

    @property
    def verdict(self) -> str:
        if self.drift_alarms:
            return self._format_drift_verdict()
        text = self._format_comparison(TIE_TOLERANCE * abs(self.total))
        if self.best_baseline is None:
            return text
        text += f" {self._format_means(self.rows[self.best_baseline])}"
        if not self.clock:
            return text
        text += " The verdict counts each planner's decision time."
        policy_tail, baseline_tail = self.clock[POLICY].tail_seconds, self.clock[self.best_baseline].tail_seconds
        if policy_tail > TAIL_WARNING_RATIO * baseline_tail > 0:
            text += f" Its 99th percentile on the clock is {policy_tail / baseline_tail:.2g} times as long."
        if self.payback and self.payback.episodes < inf and text.startswith("Use"):
            text += f" {self.payback.format_text()}"
        return text

    def _format_means(self, baseline: EvaluationRow) -> str:
        (sign, noun), row = (-1, "value") if self.policy.objective.maximise else (1, "cost"), self.rows[POLICY]
        costs = f"{sign * row.plan_cost + 0:.5g} against {sign * baseline.plan_cost + 0:.5g}"
        return f"Its mean plan {noun} is {costs}, for an effort of {row.effort:.4g} against {baseline.effort:.4g}."

    def format_ablations(self) -> list[str]:
        """Return a sentence on each row that is a form of metaplan."""
        rows = {self.get_label(name): (self.clock or self.rows)[name] for name in self._list_ablations()}
        prefix = "With decision time, the policy" if self.clock else "The policy"
        return [
            f'{prefix} is {format_difference(row.difference, row.difference_half_width)} than "{label}".'
            if abs(row.difference) > TIE_TOLERANCE * abs(self.total)
            else f'{prefix} equals "{label}".'
            for label, row in rows.items()
        ]

    def _format_drift_verdict(self) -> str:
        alarms = "; ".join(self.drift_alarms)
        text = f"Compile again, on worlds like these: they set off this policy's drift monitor ({alarms})."
        if self.best_baseline is None:
            return text
        row, label = (self.clock or self.rows)[self.best_baseline], self.get_label(self.best_baseline)
        comparison = format_difference(row.difference, row.difference_half_width)
        return f"{text} It is {comparison} than the best baseline, {escape_unprintable(label)}."

    def _serialize_record(self, record: ResultSummary | TimingSummary | Payback) -> dict[str, Any]:
        """Return `record` for JSON: costs become values if the policy maximises, and infinity becomes None."""
        values = _to_json_keys(record)
        if self.policy.objective.maximise and "total" in values:
            values["total"] = 0 - values["total"]
            values |= {"plan_value": 0 - values.pop("plan_cost")} if "plan_cost" in values else {}
        return {key: None if value == inf else value for key, value in values.items()}

    def as_dict(self) -> dict[str, Any]:
        """Return the results by the keys of `evaluate-policy --json`."""
        maximise = self.policy.objective.maximise
        return {
            "problem": self.policy.structure.name,
            "epsilon": self.policy.epsilon,
            "maximise": maximise,
            **self._serialize_rows({name: self._serialize_record(row) for name, row in self.rows.items()}),
            "labels": {name: self.get_label(name) for name in self.rows},
            "no_plan": {name: self._serialize_record(row) for name, row in self.no_plan.items()},
            "clock": {name: self._serialize_record(row) for name, row in self.clock.items()},
            "payback": self.payback and self._serialize_record(self.payback),
            "bound": self.bound and {"kind": self.bound[0], "total": self.bound[1] * (-1 if maximise else 1)},
            "tiers": dict(self.tiers),
            "reasons": dict(self.reasons),
            "drift_alarms": self.drift_alarms,
            "verdict": self.verdict,
            "notes": self.notes,
        }

    def format_cells(self) -> list[list[str]]:
        """Return the table's cells as text: a header, and a row for each planner."""
        sign, noun = (-1, "value") if self.policy.objective.maximise else (1, "cost")
        cells = [["", f"plan {noun}", "effort", "total", "regret", "95% ±", "planned", "planner ms"]]
        cells[0] += ["clock ms", "99th percentile"] if self.clock else []
        for name, row in self.rows.items():
            means = sign * row.plan_cost + 0, row.effort, sign * row.total + 0, row.regret
            interval = format_half_width(row.regret_half_width) if row.half_width else "exact"
            interval = "" if name == OMNISCIENT else interval
            cells.append([self.get_label(name), *(f"{mean:.6g}" for mean in means), interval, f"{row.planned:.0%}"])
            timing = self.clock.get(name)
            seconds = [row.planner_seconds, *((timing.mean_seconds, timing.tail_seconds) if timing else ())]
            cells[-1] += [format_number(1000 * value) for value in seconds if name != OMNISCIENT]
            cells[-1] += [""] * (len(cells[0]) - len(cells[-1]))
        return cells

    def __str__(self) -> str:
        efforts = "; ".join(f"{self.get_label(name)} {row.effort:.6g}" for name, row in self.no_plan.items())
        notes = [escape_unprintable(f"Effort in worlds with no plan: {efforts}")] if efforts else []
        notes += [*self.format_ablations(), *self.notes]
        heading = f"{self.policy.structure.name} at epsilon {self.policy.epsilon:g}"
        return self._format_text(heading, self.format_cells(), notes)
