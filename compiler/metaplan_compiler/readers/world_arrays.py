"""Worlds from a mapping of arrays, which are validated and reordered to match the problem's columns."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from math import inf, isnan, nan
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator

from metaplan.compiler_api import (
    MAX_MAGNITUDE,
    HeaderIndex,
    Structure,
    format_suggestion,
    is_below_bound,
    is_boolean,
    match_header,
)

from ..problem.definition import SubProblem
from ..problem.effort_units import EffortUnit, WorldSource
from ..problem.query_instances import select_improvements
from ..problem.worlds import Worlds, check_cell_limit
from ..utils.arrays import Array
from ..utils.errors import ProblemError
from .cells import LabelIndex, format_label
from .query_config import read_query_instance
from .records import select_cost
from .schema import ExtendedNumber, Items, Names, NonNegative, Schema, in_range, locate_errors, validate

BOOLEAN_KEYS = ("feasible", "context", "chances", "finished")
ARRAY_KEYS = ("cost", "value", "effort", "valid_until", "estimates", *BOOLEAN_KEYS)


class ColumnLayout:
    """`names` has each sub-problem, then each context value. `sign` converts a file's outcomes to costs."""

    def __init__(self, structure: Structure, subproblems: Sequence[SubProblem], maximise: bool) -> None:
        self.structure, self.size = structure, structure.size
        self.sign, self.outcome_key = (-1.0, "value") if maximise else (1.0, "cost")
        self.names = LabelIndex("sub-problem or context value", (*structure.names, *structure.context))
        self.subproblems = LabelIndex("sub-problem", structure.names)
        self.context = LabelIndex("context value", structure.context)
        self.fixed_costs = np.array([0.0 if item.probe and isnan(item.cost) else item.cost for item in subproblems])
        self.min_costs = np.full(self.size, max(structure.master.min_cost, -MAX_MAGNITUDE))
        self.min_costs[list(structure.probes)] = -MAX_MAGNITUDE
        self.lower_bounds = np.array([-inf if item.probe else item.lower_bound for item in subproblems])

    @cached_property
    def _headers(self) -> HeaderIndex:
        return HeaderIndex(self.names.labels)

    def match_header(self, header: str) -> str | None:
        """Return the name that `header` matches. A name's own brackets, as in "door (front)", are not a unit."""
        return self.names.find_spelling(header) or self._headers.find_name(header)

    def could_be_booleans(self, outcomes: Array, columns: slice | int = slice(None)) -> bool:
        """Return whether all `outcomes` of `columns` are 0 or 1, and one differs from its fixed cost."""
        is_binary = all(((x == 0) | (x == 1) | np.isnan(x)).all() for x in (outcomes[:1], outcomes))
        return is_binary and bool((np.abs(self.sign * outcomes - self.fixed_costs[columns]) > 0).any())


def _flatten_array(items: Any) -> Any:
    if not isinstance(items, np.ndarray):
        return items
    return [item.decode(errors="replace") if isinstance(item, bytes) else item for item in items.ravel().tolist()]


def _parse_json(item: Any) -> Any:
    try:
        return json.loads(item) if isinstance(item, str | bytes) else item
    except (ValueError, RecursionError):
        raise ValueError("contains invalid JSON") from None


FLAT, JSON = BeforeValidator(_flatten_array), BeforeValidator(_parse_json)
Curves = dict[str, Items[tuple[NonNegative, ExtendedNumber]]]  # one world's (effort, outcome) pairs, by name


class WorldArrays(Schema):
    """The keys of a mapping of arrays. `_read_array` validates those in `ARRAY_KEYS`."""

    cost: Any = None
    value: Any = None
    feasible: Any = None
    effort: Any = None
    valid_until: Any = None
    estimates: Any = None
    context: Any = None
    chances: Any = None
    finished: Any = None
    names: Annotated[Names | None, FLAT] = None
    context_names: Annotated[Names | None, FLAT] = None
    seconds_per_effort: Annotated[Any, in_range(1e-50, 1e50, allow_nan=True), BeforeValidator(np.squeeze)] = None
    situations: Annotated[Items[Annotated[Any, JSON]] | None, FLAT] = None
    curves: Annotated[Items[Annotated[Curves, JSON]] | None, FLAT] = None


def read_world_arrays(
    values: Mapping[str, Any], location: str, layout: ColumnLayout, labels: Any = None
) -> WorldSource:
    """Return the worlds in `values`, whose rows may have `labels`. Raise `ProblemError`, at `location`, if invalid."""
    with locate_errors(location):
        config, structure = validate(WorldArrays, values), layout.structure
        if bool(structure.context) != (config.context is not None):
            raise ProblemError("the problem and its worlds must both have a 'context', or neither; see --context")
        arrays, sources = dict[str, Array](), {key: _convert_named_columns(getattr(config, key)) for key in ARRAY_KEYS}
        for key in [key for key, source in sources.items() if source is not None]:
            with locate_errors(repr(key)):
                arrays[key] = _read_array(key, sources[key], config, layout)
        indices = [source.index for source in sources.values() if hasattr(source, "iloc")]
        if len({tuple(index) for index in indices}) > len({frozenset(index) for index in indices}):
            raise ProblemError("the data frames differ in their rows; give them the same index, in one order")
        labels = next((index for index in indices if match_header(index.name, ("world",))), labels)
        if not layout.size and "context" in arrays:
            arrays.setdefault("feasible", arrays["context"][:, :0])
        if not arrays.keys() & {"cost", "value", "feasible"}:
            raise ProblemError(f"there must be an array {layout.outcome_key!r} or 'feasible'")
        lists = {"situations": config.situations, "curves": config.curves}
        counts = {key: len(rows) for key, rows in (arrays | lists).items() if rows is not None}
        if not 0 < min(counts.values()) == max(counts.values()):
            raise ProblemError(f"the arrays must have one number of worlds, above 0, but have {counts}")
        worlds = _create_worlds(arrays, layout, labels)
        if config.curves is not None:
            worlds = _add_curves(worlds, config.curves, layout)
        instances = [read_query_instance(item, f"world {n}") for n, item in enumerate(config.situations or (), 1)]
    worlds, seconds = replace(worlds, query_instances=tuple(instances) or None), config.seconds_per_effort
    unit = EffortUnit.UNSPECIFIED if seconds is None else EffortUnit.SECONDS if seconds > 0 else EffortUnit.SOLVER
    unit = unit if "effort" in arrays else EffortUnit.LISTED
    return WorldSource(location, worlds, unit, seconds or 1.0, labels=labels)


def _convert_named_columns(source: Any) -> Any:
    """Return a structured array, a dict of columns, or a list of dicts or series as a frame, and any other as it is."""
    first = source[0] if isinstance(source, list | tuple) and source else source
    has_fields = isinstance(source, np.ndarray) and source.dtype.names
    if hasattr(source, "columns") or not (hasattr(first, "keys") or has_fields):
        return source
    import pandas as pd

    try:
        return pd.DataFrame(source)
    except (ValueError, TypeError, AttributeError) as error:
        raise ProblemError(f"an array with named columns is not a table: {error}") from None


def _read_array(key: str, source: Any, config: WorldArrays, layout: ColumnLayout) -> Array:
    """Return `source`, which is the array `key` of `config`, with the problem's columns."""
    names = layout.structure.context if key == "context" else layout.structure.names
    headers = config.context_names if key == "context" else config.names
    if hasattr(source, "__len__") and getattr(source, "shape", None) != ():
        check_cell_limit(len(source) * len(names), "its size")
    if hasattr(source, "columns") and "context[0]" not in names:  # that name is from a context with only a size
        is_default = list(source.columns) == list(range(len(names)))
        if is_default and set(names) == set(texts := [*map(str, source.columns)]) and list(names) != texts:
            raise ProblemError("the columns 0, 1, ... could be names or positions; convert them to text")
        headers = headers if is_default else tuple(map(str, source.columns))
    if hasattr(source, "iloc") and np.asarray(source.iloc[:1]).dtype == object:  # it has mixed or nullable types
        source = source.to_numpy(object, na_value=nan).tolist()
    try:
        array = np.ma.filled(source.astype(float), nan) if np.ma.is_masked(source) else np.asarray(source)
    except ValueError:
        raise ProblemError("its rows differ in length") from None
    if key == "context" and array.ndim and array.size == len(array) * len(names):
        array = array.reshape(len(array), len(names))
    if array.ndim != 2 or array.shape[1] != len(names):
        raise ProblemError(f"it has shape {array.shape}, but must be (worlds, {len(names)})")
    if array.dtype.kind not in ("biuf" if key in BOOLEAN_KEYS else "iuf"):
        raise ProblemError(f"it must contain numbers, not {array.dtype}")
    if isinstance(source, list | tuple) and key not in BOOLEAN_KEYS:  # NumPy casts booleans that are among numbers
        for row, column in np.argwhere((array == 0) | (array == 1)).tolist():
            if is_boolean(source[row][column]):
                raise ProblemError(f"it must contain numbers, but world {row + 1} has {source[row][column]!r}")
    if headers is None or list(headers) == list(names):
        return array
    indices = {layout.match_header(header) or header: index for index, header in enumerate(headers)}
    if missing := [name for name in names if name not in indices]:
        hint = format_suggestion(missing[0], indices.keys() - names)
        raise ProblemError(f"no column is named {missing[0]!r:.60}{hint}")
    if len(headers) != len(names):
        raise ProblemError(f"it has {len(names)} columns, but there are {len(headers)} names")
    return array[:, [indices[name] for name in names]]


def _create_worlds(arrays: dict[str, Array], layout: ColumnLayout, labels: Sequence[Any] | None) -> Worlds:
    def reject_where(is_invalid: Any, message: str) -> None:
        if is_invalid.any():
            row, column = divmod(int(is_invalid.argmax()), layout.size)
            world = row + 1 if labels is None else repr(format_label(labels[row]))
            raise ProblemError(f"world {world}, sub-problem {layout.structure.names[column]!r}: {message}")

    key, feasible = layout.outcome_key, arrays.pop("feasible", None)
    if feasible is None and key in arrays and arrays[key].dtype.kind in "iu" and layout.could_be_booleans(arrays[key]):
        raise ProblemError(f"0 and 1 could be {key}s or booleans; name the array 'feasible', or use floats")
    arrays = {name: array.astype(float, copy=False) for name, array in arrays.items()}
    cost = select_cost(arrays.get("cost"), arrays.get("value"), layout.sign < 0)
    cost = layout.fixed_costs if cost is None else np.add(cost, 0.0, order="C")  # -0.0 becomes 0.0
    if feasible is not None:
        is_true, is_false = (np.equal(feasible, value, order="C") for value in (True, False))
        reject_where(~(is_true | is_false | np.isnan(feasible)), "it must be TRUE or FALSE, like the others")
        cost = np.where(is_true, np.where(np.isnan(cost), layout.fixed_costs, cost), inf)
        reject_where(np.isnan(cost), f"it is feasible, so it needs a fixed {key} in the list of sub-problems")
        cost[~(is_true | is_false)] = nan
    cause = "an arc's cost cannot be negative" if 0 in layout.min_costs else "out of range"
    reject_where(cost < layout.min_costs, cause)
    if layout.structure.lower_bounds:
        reject_where(is_below_bound(cost, layout.lower_bounds), "its cost is below its 'lower_bound'")
    reject_where((cost > MAX_MAGNITUDE) & (cost < inf), f"it is over {MAX_MAGNITUDE:g}; write inf for infeasible")
    effort, expiry, estimates, context, chances = map(arrays.get, ARRAY_KEYS[2:5] + BOOLEAN_KEYS[1:3])
    if effort is not None:
        reject_where((effort < 0) | (effort > MAX_MAGNITUDE), "effort must be finite and not negative")
    if estimates is not None:
        estimates = layout.sign * estimates + 0.0
        reject_where((np.abs(estimates) > MAX_MAGNITUDE) & (estimates < inf), "its estimate is out of range")
    if chances is not None:
        reject_where((chances < 0) | (chances > 1), "its chance must be from 0 to 1")
    if context is not None and (np.abs(context) > MAX_MAGNITUDE).any():
        raise ProblemError("'context' must be finite")
    cut_off = None
    if resumable := list(layout.structure.resumable):
        is_unfinished = arrays["finished"] == 0 if "finished" in arrays else cost == inf
        cut_off = 1.0 * (is_unfinished & np.isin(np.arange(layout.size), resumable))
    effort = np.broadcast_to(nan, cost.shape) if effort is None else effort
    expiry = None if expiry is None else np.where(np.isnan(expiry), inf, expiry)
    return Worlds(cost, effort, expiry, estimates, context, chances, cut_off)


def _add_curves(worlds: Worlds, items: Sequence[Curves], layout: ColumnLayout) -> Worlds:
    """Return `worlds` with the points of `items` at which a cost improves, and each cost at most its curve's last."""
    curves = tuple(dict[int, Any]() for _ in items)
    for row, name, points in ((row, *entry) for row, item in enumerate(items) for entry in item.items()):
        with locate_errors(f"world {row + 1}, the curve of {name!r:.60}"):
            if (index := layout.names.get_index(name)) not in layout.structure.resumable:
                raise ProblemError("it is not a resumable sub-problem")
            total_effort, steps = worlds.effort[row, index], list[tuple[float, float]]()
            for effort, outcome in sorted(points):
                if not effort <= total_effort * (1 + 1e-9):
                    raise ProblemError(f"it has a step at {effort:g}, but its 'effort' is {total_effort:g}")
                if (cost := layout.sign * outcome) < layout.min_costs[index]:
                    raise ProblemError(f"it has a cost of {cost:g}, which must be at least {layout.min_costs[index]:g}")
                if is_below_bound(cost, bound := layout.lower_bounds[index]):
                    raise ProblemError(f"it has a cost of {cost:.9g}, but its 'lower_bound' is {bound:.9g}")
                steps.append((min(effort, total_effort), cost))
            if curve := select_improvements(steps):
                curves[row][index], worlds.cost[row, index] = curve, np.fmin(worlds.cost[row, index], curve[-1][1])
    return replace(worlds, curves=curves)
