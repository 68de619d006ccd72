"""Arrays of worlds from a wide table, with a row for each world, or a long table, with a row for each outcome."""

from dataclasses import replace
from functools import cache, partial
from math import nan
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from metaplan.compiler_api import format_suggestion, match_header

from ..problem.effort_units import WorldSource
from ..problem.worlds import check_cell_limit
from ..utils.arrays import Array
from .cells import BOOLEANS, format_label, normalize_world_label
from .csv_files import RawTable, find_empty_cells, read_csv
from .tables import SUMMARY_MESSAGE, Column, Table, convert_table
from .world_arrays import ColumnLayout, read_world_arrays

ARRAY_KEYS = {"effort": "effort", "valid_until": "valid_until", "estimate": "estimates", "chance": "chances"}
LONG_KEYS = ("world", "name", "cost", "value", "feasible", *ARRAY_KEYS)


def read_world_table(source: Any, layout: ColumnLayout) -> WorldSource:
    """Return the worlds of `source`: a CSV file's path, a data frame or a list of dicts; or raise `ProblemError`."""
    find_name, get_long_key = layout.names.find_spelling, cache(partial(match_header, keys=LONG_KEYS))
    get_wide_key = cache(lambda text: find_name(text) or match_header(text, ("world",)) or layout.match_header(text))
    if isinstance(source, Path):
        get_key = cache(lambda header: get_wide_key(header) or get_long_key(header))
        raw = read_csv(source, get_key, lambda header: get_key(header) not in (None, "world", "name"))
    else:
        raw = convert_table(source, "worlds")
    if any(get_long_key(header) == "name" for header in raw.header if not get_wide_key(header)):
        arrays, labels = _read_long_table(table := Table(_drop_empty_rows(raw), get_long_key), layout)
    else:
        check_cell_limit(len(raw.row_numbers) * layout.size, raw.location)
        # In a frame with no labels, an empty row is a world with no solves; dropping it would renumber the others.
        has_labels = "world" in map(get_wide_key, raw.header) and not find_name("world")
        table = Table(_drop_empty_rows(raw) if raw.is_file or has_labels else raw, get_wide_key)
        arrays, labels = _read_wide_table(table, layout), table.columns["world"] if has_labels else None
    return replace(read_world_arrays(arrays, raw.location, layout, labels), ignored_columns=table.other_columns)


def _drop_empty_rows(raw: RawTable) -> RawTable:
    is_empty = np.ones(len(raw.row_numbers), bool)
    for cells in reversed(raw.columns):
        if not (is_empty := is_empty & find_empty_cells(cells)).any():
            return raw
    columns = [cells[~is_empty] for cells in raw.columns]
    return raw._replace(columns=columns, row_numbers=np.asarray(raw.row_numbers)[~is_empty].tolist())


def _factorize(cells: Array) -> tuple[Array, Array]:
    """Return each cell's index among the distinct `cells`, in order, and the first row of each of those."""
    if cells.dtype == object and pd.api.types.infer_dtype(cells) != "string":
        cells = np.fromiter(map(repr, cells), object)  # True equals 1, and a list is not hashable
    # Bytes are compared as 8-byte words, each of which refines the codes.
    first, *words = cells.view("u8").reshape(-1, cells.itemsize // 8).T if cells.dtype.kind == "S" else [cells]
    codes = pd.factorize(first, use_na_sentinel=False, size_hint=1024)[0]
    for word in filter(np.any, words):
        codes = pd.factorize(codes * len(cells) + pd.factorize(word)[0])[0]
    return codes, np.searchsorted(np.maximum.accumulate(codes), np.arange(codes.max(initial=-1) + 1))


def _parse_column(table: Table, column: Column) -> tuple[Array, Any]:
    """Return the numbers in `column`, with NaN for empty cells, and whether they (or which of them) are booleans."""
    cells = table.columns[column]
    if cells.dtype.kind in "biuf":
        return cells, np.bool_(cells.dtype == bool)
    if pd.api.types.infer_dtype(cells) == "boolean":
        return np.where(is_empty := pd.isna(cells), nan, cells).astype(float), ~is_empty
    codes, rows = _factorize(cells)
    values = table.parse_cells(column, table.parse_value, rows)
    return np.array(values, float)[codes], np.array([isinstance(value, bool) for value in values], bool)[codes]


def _read_wide_table(table: Table, layout: ColumnLayout) -> dict[str, Array]:
    names = dict.fromkeys(layout.names.labels)
    if missing := [name for name in names if name not in table.columns]:
        hint = format_suggestion(missing[0], table.other_columns) or "; leave it empty if it was never solved"
        table.reject(f"there is no column for {missing[0]!r:.60}{hint}")
    table.reject_summary_rows([column for column in table.columns if column not in names])
    columns = [_parse_column(table, name) for name in names]
    values = np.array([values for values, _ in columns]).reshape(len(names), len(table.raw.row_numbers)).T
    outcomes = values[:, : layout.size]
    has_booleans = np.array([mask.any() if mask.ndim else mask for _, mask in columns[: layout.size]], bool)
    arrays = {"context": values[:, layout.size :]} if layout.structure.context else {}
    if has_booleans.all():
        return arrays | {"feasible": outcomes}
    is_binary = ((outcomes == 0) | (outcomes == 1) | np.isnan(outcomes)).all(0)
    for index in np.flatnonzero(is_binary & ~has_booleans & (layout.fixed_costs != 0)).tolist():
        if layout.could_be_booleans(outcomes[:, index], index):
            table.reject("0 and 1 could be costs or booleans; write TRUE and FALSE", None, layout.names.labels[index])
    if has_booleans.any():
        arrays["feasible"] = np.where(has_booleans | np.isnan(outcomes), outcomes, 1)
        outcomes = np.where(has_booleans, nan, outcomes)
    if _is_last_row_total(outcomes):
        table.reject(SUMMARY_MESSAGE, len(outcomes) - 1)
    return arrays | {layout.outcome_key: outcomes.astype(float, copy=False)}


def _is_last_row_total(rows: Array) -> bool:
    """Return whether the last of `rows` is the sum of the others. With few terms, that is often a coincidence."""
    long_column_count = 0
    for column in (column for column in rows.T if np.isfinite(column[-1:]).any()):
        if not np.isclose(2 * column[-1], np.where(np.isfinite(column), column, 0).sum(), 1e-6, 0):
            return False
        long_column_count += int(np.count_nonzero(np.isfinite(column) & (column != 0)) > 3)
    return long_column_count > 1


def _read_long_table(table: Table, layout: ColumnLayout) -> tuple[dict[str, Array], Any]:
    key, size, width = layout.outcome_key, layout.size, len(layout.names.labels)
    if "world" not in table.keys or not {"cost", "value", "feasible"} & {*table.keys}:
        table.reject(f"a long table needs the columns 'world', 'name', and {key!r} or 'feasible'")
    if "cost" in table.keys and "value" in table.keys:
        table.keys.remove(other_key := "cost" if key == "value" else "value")
        table.other_columns.append(table.headers[other_key])
    rows, labels = _index_worlds(table)
    check_cell_limit(len(labels) * max(size, width - size), table.raw.location)
    codes, first_rows = _factorize(table.columns["name"])
    indices = table.parse_cells("name", lambda cell: layout.names.get_index(format_label(cell)), first_rows)
    if None in indices:
        table.reject("the cell is empty", first_rows[indices.index(None)], "name")
    cells, is_set = rows * width + np.array(indices, int)[codes], np.zeros(len(labels) * width, bool)
    is_set[cells] = True
    if np.count_nonzero(is_set) < len(cells):
        table.reject("its name appears twice in its world", int(pd.Index(cells).duplicated().argmax()))
    arrays = dict[str, Array]()
    for column in [column for column in LONG_KEYS[2:] if column in table.keys]:
        values, is_boolean = _parse_column(table, column)
        if column != "feasible" and is_boolean.any() and (is_invalid := is_boolean & (cells % width < size)).any():
            table.reject("it must be a number, not a boolean", int(is_invalid.argmax()), column)
        array = arrays[ARRAY_KEYS.get(column, column)] = np.full((len(labels), width), nan)
        array.ravel()[cells] = values
    outcomes, feasible = arrays.get(key), arrays.get("feasible")
    if outcomes is not None and feasible is None:
        _reject_unread_feasibility(table, outcomes[:, :size], layout)
    elif outcomes is not None and feasible is not None:
        feasible[np.isnan(feasible) & ~np.isnan(outcomes)] = 1
        np.copyto(outcomes[:, size:], feasible[:, size:], where=np.isnan(outcomes[:, size:]))
    context = {"context": arrays.get(key, next(iter(arrays.values())))[:, size:]} if width > size else {}
    return {name: array[:, :size] for name, array in arrays.items()} | context, labels


def _index_worlds(table: Table) -> tuple[Array, Array]:
    """Return the index of each row's world, and each world's label as it is first spelled."""
    codes, rows = _factorize(table.columns["world"])
    table.reject_summary_rows(["world"], rows)
    labels = table.columns["world"][rows]
    if labels.dtype.kind == "S" and (text := labels.tobytes()).isascii() and b".0" not in text:
        keys = np.strings.strip(np.frombuffer(text.lower(), labels.dtype))
    else:
        keys = np.array([normalize_world_label(label) or None for label in labels], object)
    if (is_empty := find_empty_cells(keys)).any():
        table.reject("the cell is empty", rows[is_empty.argmax()], "world")
    if keys.dtype.kind == "S" and np.array_equal(keys, labels):
        return codes, labels
    indices, first_spellings = _factorize(keys)
    return indices[codes], labels[first_spellings]


def _reject_unread_feasibility(table: Table, outcomes: Array, layout: ColumnLayout) -> None:
    """Raise `ProblemError` if a long table with no column "feasible" may state feasibility in another."""
    if layout.could_be_booleans(outcomes):
        table.reject("0 and 1 could be costs or booleans; name the column 'feasible'", None, layout.outcome_key)
    for column in table.other_columns if not np.isinf(outcomes).any() else ():
        texts = table.parse_cells(column, format_label, _factorize(table.columns[column])[1][:10])
        values = {(BOOLEANS | {"0": False, "1": True}).get(text.lower()) for text in texts if text}
        if False in values and None not in values:
            table.reject("it has booleans and no outcome is infeasible; name it 'feasible' or remove it", None, column)
