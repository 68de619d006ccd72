"""One interface to CSV files, data frames and lists of dicts."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from metaplan.compiler_api import format_suggestion, match_header

from ..utils.arrays import Array
from ..utils.errors import ProblemError
from .cells import format_label, is_empty, parse_value
from .csv_files import KeyMatcher, RawTable, read_csv

TOTAL_LABEL = re.compile(r"(?i)((grand|sub)[ -]?)?(totals?|sums?):?")
SUMMARY_LABEL = re.compile(TOTAL_LABEL.pattern + r"|(mean|average|avg|median|min|max|count|std|stdev)[.:]?")
SUMMARY_MESSAGE = "this row is a summary, not data; remove it"
Column = str | int  # a key, another column's header, or the position of a column with no header


class Table:
    """The `columns` of `raw`, by the `keys` that `get_key` matches, or else by the headers in `other_columns`."""

    def __init__(self, raw: RawTable, get_key: KeyMatcher) -> None:
        self.raw, self.keys, self.other_columns = raw, list[str](), list[str]()
        self.headers = dict[Column, str]()
        for position, header in enumerate(raw.header):
            column: Column = position
            if header and not header.startswith("Unnamed: "):  # pandas' name for a column with no header
                column = (key := get_key(header)) or header
                (self.keys if key else self.other_columns).append(column)
            if column in self.headers:
                self.reject(f"the columns {self.headers[column]!r} and {header!r} have the same name; remove one")
            self.headers[column] = header
        self.columns = dict(zip(self.headers, raw.columns))

    def get_location(self, row: int) -> str:
        """Return the location of the row at the index `row`."""
        return f"{self.raw.location}, {'line' if self.raw.is_file else 'row'} {self.raw.row_numbers[row]}"

    def reject(self, message: str, row: int | None = None, column: Column | None = None) -> NoReturn:
        """Raise `ProblemError` with `message`, at the location of `row` and `column`."""
        location = self.raw.location if row is None else self.get_location(row)
        raise ProblemError(f"{location}{'' if column is None else f', column {self.headers[column]!r}'}: {message}")

    def parse_cells(self, column: Column, parse: Callable[[Any], Any], rows: Array | None = None) -> list[Any]:
        """Return `parse(cell)` for `rows` of `column`, or None for an empty cell. A `ValueError` gets its location."""
        results = list[Any]()
        try:
            for cell in self.columns[column][slice(None) if rows is None else rows].tolist():
                cell = format_label(cell) or None if isinstance(cell, str | bytes) else cell
                results.append(None if is_empty(cell) else parse(cell))
        except ValueError as error:
            self.reject(str(error), len(results) if rows is None else rows[len(results)], column)
        return results

    def parse_value(self, cell: Any) -> Any:
        """Return the float or boolean in `cell`, by this table's decimal mark. Raise `ValueError` if it has none."""
        return parse_value(cell, self.raw.decimal_mark)

    def reject_summary_rows(self, columns: Sequence[Column], rows: Array | None = None) -> None:
        """Reject a total in `rows` of the first of `columns`, or a statistic that is once near the end of any."""
        for column in columns:
            cells = self.columns[column] if rows is None else self.columns[column][rows]
            text = (cells.tobytes() if cells.dtype.kind == "S" else ascii(cells.tolist()).encode()).lower()
            may_have_total = column == columns[0] and (b"total" in text or b"sum" in text)
            for row in range(len(cells))[0 if may_have_total else -3 :]:
                label = format_label(cells[row])
                is_last = row >= len(cells) - 3 and SUMMARY_LABEL.fullmatch(label) and (cells == cells[row]).sum() == 1
                if is_last or (may_have_total and TOTAL_LABEL.fullmatch(label)):
                    self.reject(SUMMARY_MESSAGE, row if rows is None else rows[row])


def is_table(source: Any) -> bool:
    """Return whether `source` is a path or a data frame."""
    return isinstance(source, str | Path) or hasattr(source, "columns")


def read_table(source: Any, directory: Path, keys: Collection[str], name: str = "", is_strict: bool = False) -> Table:
    """Read `source`, a CSV file in `directory` or else the frame or list of dicts `name`, by the columns `keys`.

    Raise `ProblemError` if it is malformed or, with `is_strict`, if a dict has an unknown key.
    """
    get_key, is_file = partial(match_header, keys=keys), isinstance(source, str | Path)
    table = Table(read_csv(directory / source, get_key) if is_file else convert_table(source, name), get_key)
    for key in table.other_columns if is_strict and not is_table(source) else ():
        row = next((row for row, cell in enumerate(table.columns[key]) if cell is not None), None)
        table.reject(f"unknown key {key!r:.60}{format_suggestion(key, keys)}", row)
    return table


def convert_table(source: Any, location: str) -> RawTable:
    """Return the columns of a data frame or a list of dicts. A frame's index is a column, unless it is the default."""
    if hasattr(source, "columns") and hasattr(source, "reset_index"):
        if source.index.names != [None] or source.index.dtype.kind != "i":
            names = ["" if name is None or name in source.columns else name for name in source.index.names]
            source = source.reset_index(names=names, allow_duplicates=True)
        columns = [(name, _convert_series(series)) for name, series in source.items()]
    elif hasattr(source, "columns"):  # such as a frame of Polars
        columns = [(name, np.fromiter(source[name], object)) for name in source.columns]
    elif isinstance(source, Collection) and np.iterable(source) and all(isinstance(row, Mapping) for row in source):
        keys = {key: None for row in source for key in row}
        columns = [(key, np.fromiter((row.get(key) for row in source), object)) for key in keys]
    else:
        raise ProblemError(f"{location} must be a path, a data frame or a list of dicts, not {source!r:.60}")
    header = [str(name).strip() for name, _ in columns]
    return RawTable(location, header, [cells for _, cells in columns], range(1, len(source) + 1))


def _convert_series(series: Any) -> Any:
    is_numeric = isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf"
    return series.to_numpy() if is_numeric else series.to_numpy(object, na_value=None)
