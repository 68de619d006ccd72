"""A search problem: a simulator, or recorded runs of an anytime solver."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from metaplan.compiler_api import anytime, normalize_label

from ..readers.cells import format_label
from ..readers.problem_config import read_problem_table
from ..readers.schema import Function, Items, Name, Names, Schema, in_range, locate_errors, validate
from ..readers.tables import is_table, read_table
from ..utils.arrays import Floats
from ..utils.errors import ProblemError

RUN_COLUMNS = ("run", "effort", "cost")


class _SearchConfig(Schema):
    runs: Any = None
    simulator: Function | None = None
    features: Names = ()
    actions: Names = ()
    stop: Name | None = None
    discount: Annotated[float, in_range(0, 1)] = 1.0
    simulations: Annotated[int, in_range(10, 1e7, is_integer=True)] = 1000


class _SearchFile(Schema):
    name: Name | None = None
    search: Any


class _Runs(Schema):
    runs: Items[Items[Items[Annotated[float, in_range(-1e30, np.inf)]]]]


class SearchProblem:
    """Takes the keys of a problem file's `[search]` table; docs/search.md describes them."""

    def __init__(self, name: str = "search", *, directory: str | Path = ".", **keys: Any) -> None:
        config = validate(_SearchConfig, keys, "search", Path(directory))
        self.name = validate(_SearchFile, {"name": name, "search": keys}).name or "search"
        self.runs: list[Floats] = []
        self.simulator: Callable[..., Any] | None = config.simulator
        self.discount, self.simulations = config.discount, config.simulations
        self.features, self.actions, self.stop = config.features, config.actions, config.stop
        if (config.runs is None) == (config.simulator is None):
            raise ProblemError("search: give either 'runs' or 'simulator'")
        if config.runs is not None:
            if other_keys := sorted(config.model_fields_set - {"runs"}):
                raise ProblemError(f"search: the key {other_keys[0]!r} is for a 'simulator', not for 'runs'")
            self.runs = read_runs(config.runs, "search", Path(directory))
            self.features, self.actions, self.stop = anytime.FEATURES, anytime.ACTIONS, "stop"
        elif not self.features or not self.actions:
            raise ProblemError("search: a simulator needs 'features' and 'actions'")
        elif self.stop not in (None, *self.actions):
            raise ProblemError(f"search: 'stop' must be one of the actions, not {self.stop!r}")


def _read_run_table(source: Any, directory: Path) -> list[list[tuple[float, float]]]:
    table = read_table(source, directory, RUN_COLUMNS, "runs")
    if missing := [key for key in RUN_COLUMNS if key not in table.keys]:
        table.reject(f"the column {missing[0]!r} is missing")
    table.reject_summary_rows(["run"])
    runs: dict[str, list[tuple[float, float]]] = {}
    efforts, costs = (table.parse_cells(key, table.parse_value) for key in ("effort", "cost"))
    for row, (name, effort, cost) in enumerate(zip(table.parse_cells("run", format_label), efforts, costs)):
        if name and isinstance(effort, float) and isinstance(cost, float) and 0 <= effort < np.inf and cost > -np.inf:
            runs.setdefault(normalize_label(name), []).append((effort, cost))
        elif (name, effort, cost) != (None, None, None):
            table.reject("a row needs a run, an effort of at least 0, and a cost", row)
    return list(runs.values())


def read_runs(source: Any, location: str, directory: Path) -> list[Floats]:
    """Return each run of `source`, a table in `directory` or a list of runs, as rows of effort and cost, by effort.

    Raise `ProblemError`, which begins with `location`, if a run is invalid or there are fewer than 5.
    """
    runs = validate(_Runs, {"runs": _read_run_table(source, directory) if is_table(source) else source}, location).runs
    for number, steps in enumerate(runs, 1):
        if set(map(len, steps)) != {2} or not 0 < max(steps)[0] < 1e30 or min(cost for _, cost in steps) > 1e30:
            raise ProblemError(
                f"{location}: run {number} must be (effort, cost) pairs, with some effort and a finite cost"
            )
    if len(runs) < 5:
        raise ProblemError(f"{location}: there are {len(runs)} runs; learning needs at least 5, and does well with 100")
    return [np.array(sorted(steps)) for steps in runs]


def load_search_problem(path: str | Path) -> SearchProblem:
    """Read the search problem file at `path`. Raise `ProblemError` if it is invalid."""
    name, keys = read_problem_table(path := Path(path), "search", _SearchConfig)
    with locate_errors(path):
        return SearchProblem(name, directory=path.parent, **keys)
