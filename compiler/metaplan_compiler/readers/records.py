"""The schemas of the rows of sub-problems, offers and queries, and the one reader of their tables."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from math import inf, nan
from numbers import Integral
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from metaplan.compiler_api import MAX_COUNT, MAX_MAGNITUDE, is_below_bound, is_boolean, split_header

from ..utils.errors import ProblemError
from .cells import (
    AMBIGUOUS_NULLS,
    BOOLEANS,
    format_label,
    is_empty,
    parse_list,
    parse_literal,
    parse_names,
    parse_number_list,
)
from .schema import ExtendedNumber, Items, Model, Name, Names, NonNegative, Number, Schema, in_range, validate
from .tables import Table
from .uses import Uses, parse_uses_cell

NUMBER_AND_UNIT = re.compile(r"[-+−]?(?:inf|(?=\.?\d)\d*(?:[.,]\d{3})*[.,]?\d*(?:e[-+]?\d+)?)\s?([^-\d\s.,:/]\S{0,5}|)")
Probability = Annotated[float, in_range(0, 1)]
OneOrMoreNames = Annotated[Items[Name], BeforeValidator(lambda x: [x] if isinstance(x, str | Integral) else x)]
Capacity = Annotated[int, in_range(0, MAX_COUNT, is_integer=True)]
Feature = Annotated[float, in_range(allow_nan=True), BeforeValidator(lambda x: float(x) if is_boolean(x) else x)]


class QueryRecord(Schema):
    world: Name | None = None
    start: Name | None = None
    goal: OneOrMoreNames | None = None


class ItemRecord(Schema):
    """A row of the queries of a packing."""

    world: Name | None = None
    item: Name
    capacity: Capacity | None = None
    penalty: NonNegative | None = None
    required: bool | None = None


class SolveRecord(Schema):
    """The keys that sub-problems and offers share."""

    name: Name
    tail: Name | None = Field(None, alias="from")
    head: Name | None = Field(None, alias="to")
    cost: ExtendedNumber | None = None
    value: ExtendedNumber | None = None
    uses: Uses | None = None
    requires: OneOrMoreNames = ()
    probe: bool = False
    resumable: bool = False
    lower_bound: Annotated[float, in_range(-inf, MAX_MAGNITUDE)] = -inf

    def get_ends(self) -> tuple[str, str] | None:
        """Return `from` and `to`, or None for neither. Raise `ProblemError` if only one is given."""
        if bool(self.tail) != bool(self.head):
            raise ProblemError(f"{'to' if self.tail else 'from'!r} is missing")
        return (self.tail, self.head) if self.tail and self.head else None

    def get_lower_bound(self, costs: Iterable[float], maximise: bool) -> float:
        """Return `lower_bound`. Raise `ProblemError` if one of the row's `costs` is below it."""
        for cost in () if self.probe else costs:
            if is_below_bound(cost, self.lower_bound):
                hint = "; it bounds the cost, which is minus the value" * maximise
                raise ProblemError(f"it costs {cost:.9g}, but its 'lower_bound' is {self.lower_bound:.9g}{hint}")
        return self.lower_bound


class SubproblemRecord(SolveRecord):
    effort: Annotated[Items[NonNegative], BeforeValidator(parse_list)] = (1.0,)  # one, or one for each outcome
    outcomes: Items[ExtendedNumber] = ()
    probabilities: Items[Probability] = ()
    valid_until: Items[ExtendedNumber] = ()


class OfferRecord(SolveRecord):
    cost: Number | None = None
    value: Number | None = None
    world: Name | None = None
    plans: Items[Names] = ()
    feasible: bool | None = None
    finished: bool | None = None
    outcome: Annotated[float, in_range(-inf, inf, allow_nan=True)] = nan
    effort: Annotated[float, in_range(0, inf, allow_nan=True)] = nan
    chance: Probability | None = None
    offered_after: Name | None = None
    curve: Items[tuple[NonNegative, ExtendedNumber]] = ()
    ends: tuple[Name, Name] | None = None
    features: dict[Name, Feature | None] = Field({})


def select_cost(cost: Any, value: Any, maximise: bool, prefix: str = "") -> Any:
    """Return `cost` or, if `maximise`, minus `value`. Raise `ProblemError` if the other is not None."""
    if (cost if maximise else value) is not None:
        key, other_key = (prefix + name for name in (("value", "cost") if maximise else ("cost", "value")))
        raise ProblemError(f"this problem has maximise = {str(maximise).lower()}, so write {key!r}, not {other_key!r}")
    return cost if value is None else 0.0 - value


def read_records(schema: type[Model], table: Table, names: Any = (), labels: Any = ()) -> list[tuple[str, Model]]:
    """Return the location and the `schema` of each row of `table` that is not empty, or raise `ProblemError`.

    In a list, no sub-problem of `names`, and no node or item of `labels`, is split at its spaces.
    """
    table.reject_summary_rows(["world"] if "world" in table.keys else [])
    names = {*names, *(table.parse_cells("name", format_label) if "name" in table.keys else ())}
    keys = [*table.keys, *({"ends", "features"}.intersection(table.other_columns) if schema is OfferRecord else ())]
    columns = {key: table.parse_cells(key, _get_parser(key, table, names, labels)) for key in keys}
    rows = [{key: x for key, x in zip(keys, cells) if not is_empty(x)} for cells in zip(*columns.values())]
    if schema is OfferRecord:
        _add_features(table, rows)
    locations = map(table.get_location, range(len(rows)))
    return [(location, validate(schema, row, location)) for location, row in zip(locations, rows) if row]


def _get_parser(key: str, table: Table, names: Any, labels: Any) -> Callable[[Any], Any]:
    if key in ("world", "name", "from", "to", "start", "item", "offered_after"):
        return format_label
    if key == "uses":
        return partial(parse_uses_cell, labels=labels)
    if key in ("goal", "requires"):
        return partial(parse_names, names=names if key == "requires" else labels)
    if key == "plans":  # a flat list is one plan
        return lambda cell: [plan] if (plan := parse_list(cell, names)) and isinstance(plan[0], str | int) else plan
    if key in ("ends", "features"):
        return parse_list if key == "ends" else parse_literal
    is_list = key in ("outcomes", "probabilities", "valid_until") or (key == "effort" and "outcomes" in table.keys)
    return partial(parse_number_list, decimal_mark=table.raw.decimal_mark) if is_list else table.parse_value


def _add_features(table: Table, rows: list[dict[str, Any]]) -> None:
    """Move each of the `other_columns` of `table` that has a number, or only booleans, to the features of `rows`."""
    features = dict[tuple[str, str], str]()
    for column in [column for column in table.other_columns if column not in ("ends", "features")]:
        texts = {text.lower() for text in table.parse_cells(column, str) if text}.difference(AMBIGUOUS_NULLS)
        units = {match[1] if (match := NUMBER_AND_UNIT.fullmatch(text)) else None for text in texts}
        if "" in units or (texts and texts <= BOOLEANS.keys()):
            if (first := features.setdefault(split_header(column), column)) != column:
                table.reject(f"the columns {first!r} and {column!r} have the same name; remove one")
        elif len(units) == 1 < len(texts) and (unit := units.pop()):
            table.reject(f"its numbers have {unit!r} as a suffix; move the unit to the header", 0, column)
    for row, values in zip(rows, zip(*(table.parse_cells(column, table.parse_value) for column in features.values()))):
        if row and isinstance(row.get("features", {}), dict):
            row["features"] = dict(zip(features.values(), values)) | row.get("features", {})
    table.other_columns = [x for x in table.other_columns if x not in (*features.values(), "ends", "features")]
