"""The table of sub-problems."""

from collections.abc import Sequence
from math import inf, isclose, nan

import numpy as np

from metaplan.compiler_api import MAX_SUBPROBLEMS

from ..problem.definition import SubProblem
from ..utils.errors import ProblemError
from .cells import LabelIndex
from .records import SubproblemRecord, read_records, select_cost
from .schema import locate_errors
from .tables import SUMMARY_LABEL, SUMMARY_MESSAGE, Table
from .uses import split_amounts


def read_subproblems(table: Table, maximise: bool) -> list[SubProblem]:
    """Return a sub-problem for each row of `table`, which has values if `maximise`; or raise `ProblemError`."""
    if len(table.raw.row_numbers) > MAX_SUBPROBLEMS:
        table.reject(f"{len(table.raw.row_numbers):,} rows are over the limit of {MAX_SUBPROBLEMS:,}")
    rows, names, subproblems = read_records(SubproblemRecord, table), LabelIndex("sub-problem"), []
    if len(rows) > 2 and _is_summary([record for _, record in rows]):
        raise ProblemError(f"{rows[-1][0]}: {SUMMARY_MESSAGE}")
    for row, (location, record) in enumerate(rows):
        if (first := names.define_label(record.name, location)) != row:
            raise ProblemError(f"{location}: the name {record.name!r:.60} is a duplicate of {rows[first][0]}")
    for location, record in rows:
        with locate_errors(location := f"{location} ({record.name!r:.60})"):
            subproblems.append(_create_subproblem(record, location, maximise, names))
    return subproblems


def get_prerequisite_indices(subproblems: Sequence[SubProblem]) -> list[list[int]]:
    """Return each sub-problem's `requires`, as indices."""
    indices = {subproblem.name: index for index, subproblem in enumerate(subproblems)}
    return [[indices[name] for name in subproblem.requires] for subproblem in subproblems]


def _is_summary(records: Sequence[SubproblemRecord]) -> bool:
    """Return whether the last of `records` is named like a summary, and has the sum or mean of a varying column."""
    if records[-1].outcomes or not SUMMARY_LABEL.fullmatch(records[-1].name):
        return False
    columns = zip(*((record.cost or record.value or 0, sum(record.effort)) for record in records))
    return any(
        len({last, *others}) > 1 and isclose(last, sum(others) / count, rel_tol=1e-2)
        for *others, last in columns
        for count in (1, len(others))
    )


def _create_subproblem(record: SubproblemRecord, location: str, maximise: bool, names: LabelIndex) -> SubProblem:
    cost, probabilities = select_cost(record.cost, record.value, maximise), record.probabilities
    outcomes = tuple(0.0 - outcome if maximise else outcome + 0.0 for outcome in record.outcomes)
    efforts = record.effort if len(record.effort) > 1 else ()
    for key, numbers in (("probabilities", probabilities), ("valid_until", record.valid_until), ("effort", efforts)):
        if len(numbers) != len(outcomes) and (numbers or key == "probabilities"):
            raise ProblemError(f"there are {len(outcomes)} 'outcomes', but {key!r} has {len(numbers)} numbers")
    if outcomes and abs(sum(probabilities) - 1) > 1e-5:
        raise ProblemError(f"the probabilities sum to {sum(probabilities):.6g}, not 1")
    if outcomes and cost is not None:
        raise ProblemError(f"give either {'value' if maximise else 'cost'!r} or 'outcomes', not both")
    if -inf in (cost, *outcomes):
        raise ProblemError(f"an infeasible outcome is written {'-inf, not inf' if maximise else 'inf, not -inf'}")
    uses, amounts = split_amounts(record.uses)
    return SubProblem(
        record.name,
        location,
        nan if cost is None else cost,
        effort=float(np.average(efforts, weights=probabilities)) if efforts else (*record.effort, 1.0)[0],
        ends=record.get_ends(),
        uses=uses,
        requires=tuple(names.labels[names.get_index(name)] for name in record.requires),
        probe=record.probe,
        is_resumable=record.resumable,
        outcomes=outcomes,
        probabilities=tuple(probability / sum(probabilities) for probability in probabilities),
        valid_until=record.valid_until,
        outcome_efforts=efforts,
        amounts=amounts,
        lower_bound=record.get_lower_bound([*outcomes, nan if cost is None else cost], maximise),
    )
