"""Writes evaluations as one self-contained HTML page."""

from collections.abc import Sequence
from pathlib import Path

from ..readers.problem_file import Problem
from ..utils.envelope import compute_lower_envelope
from ..utils.feature_effects import describe_learning
from ..utils.formatting import format_certificate, format_rules
from . import charts, legend
from .pages import write_page
from .summary import Evaluation


def write_report(evaluations: Sequence[Evaluation], problem: Problem, path: str | Path) -> None:
    """Write an HTML page of the `evaluations` of policies for `problem` to `path`.

    Raise `ProblemError` if the problem's `nodes` are invalid.
    """
    evaluations = sorted(evaluations, key=lambda evaluation: evaluation.policy.epsilon)
    policies = [evaluation.policy for evaluation in evaluations]
    write_page(
        path,
        "evaluation/report.html",
        problem.name,
        problem=problem,
        evaluations=evaluations,
        regimes=compute_lower_envelope(policies, 0.0, float("inf")) if problem.objective_spec.kind == "linear" else [],
        charts=charts,
        legend=legend,
        describe_learning=describe_learning,
        coordinates=charts.read_node_coordinates(problem),
        format_certificate=format_certificate,
        format_rules=format_rules,
    )
