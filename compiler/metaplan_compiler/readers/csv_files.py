"""CSV files: their delimiter, header row and decimal mark, and their cells."""

import csv
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..problem.worlds import check_cell_limit
from ..utils.arrays import Array, Bools
from ..utils.errors import ProblemError
from .text_files import open_text

MAX_BYTES = 1 << 30
SCAN_BYTES = 1 << 17
MAX_HEADER_ROW = 30
SAMPLED_CELLS = 1000  # the first cells, from which the decimal mark is chosen
MAX_UNCHUNKED_CELLS = 1 << 22  # parsing in chunks bounds memory, but repeats the work for each column
MAX_FIXED_LENGTH = 36  # shorter text is parsed as bytes, which avoids an object for each cell
UNAMBIGUOUS_NUMBER = r"(?<![^\s;|])[-+]?(?![1-9]\d?\d?[.,]\d\d\d\b)\d*[%s]\d+(?![^\s;|eE])"  # unlike 1,500
KeyMatcher = Callable[[str], str | None]  # returns the key that a header names, if any
csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))  # a cell may contain a whole geometry


class RawTable(NamedTuple):
    """A table whose `columns` are arrays, in which text may be bytes. `row_numbers` are lines, or count from 1."""

    location: str
    header: list[str]
    columns: list[Array]
    row_numbers: Sequence[int]
    is_file: bool = False
    decimal_mark: str = "."


def read_csv(path: Path, get_key: KeyMatcher, is_numeric: Callable[[str], object] | None = None) -> RawTable:
    """Read the file `path`, whose header is the row in which `get_key` matches the most cells.

    Cells are text, but a column whose header `is_numeric` may be converted. Raise `ProblemError` if it is malformed.
    """
    _, _, _, delimiter, header_line, header = max(_score_headers(path, get_key), default=(0, 0, 0, ",", 0, []))
    if not any(map(get_key, header)):
        raise ProblemError(f"{path}: no header row was found, since none of the first rows names a known column")
    sample = [row for _, row in islice(_iter_rows(path, delimiter, header_line), SAMPLED_CELLS // len(header) + 2)]
    text, marks = " ".join(map(" ".join, sample)), ",." if delimiter == ";" else ".,"  # the usual mark is first
    mark = next((mark for mark in marks if mark in text and re.search(UNAMBIGUOUS_NUMBER % mark, text)), marks[0])
    table = RawTable(str(path), header, [], [], True, mark)
    if is_numeric:
        positions = [position for position, name in enumerate(header) if not is_numeric(name)]
        length = max((len(cell) for row in sample for x in positions for cell in row[x : x + 1]), default=0)
        for text_type in (f"S{(length + 11) // 8 * 8}", "O")[length > MAX_FIXED_LENGTH :]:
            if parsed := _parse_regular_file(table, delimiter, header_line, dict.fromkeys(positions, text_type)):
                return parsed
    width, rows = max(index for index, name in enumerate(header, 1) if name), {}
    for line, row in _iter_rows(path, delimiter, header_line, strict=True):
        if "\0" in "".join(row):
            raise ProblemError(f"{path}, line {line}: it contains a NUL character")
        if len(row) < width or "".join(row[width:]).strip():
            raise ProblemError(f"{path}, line {line}: it has {len(row)} cells, but the header has {width}")
        rows[line] = [sys.intern(cell.strip()) or None for cell in row[:width]]
        check_cell_limit(len(rows) * width, table.location)
    if not rows:
        raise ProblemError(f"{path}: there are no rows under the header")
    columns = list(np.array(list(rows.values()), object).T)
    return table._replace(header=header[:width], columns=columns, row_numbers=list(rows))


def _iter_rows(path: Path, delimiter: str, after: int = 0, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the cells of each row that is not empty, beyond the line `after`."""
    with open_text(path, MAX_BYTES) as file:
        reader = csv.reader(islice(file, after, None), delimiter=delimiter, skipinitialspace=True, strict=strict)
        try:
            yield from ((after + reader.line_num, row) for row in reader if any(map(str.strip, row)))
        except csv.Error as error:
            raise ProblemError(f"{path}, line {after + reader.line_num}: {error}") from None


def _score_headers(path: Path, get_key: KeyMatcher) -> Iterator[tuple[int, int, int, str, int, list[str]]]:
    """Yield each candidate's key count, minus its line and its width, and then its delimiter, line and cells."""
    for row_count, delimiter in product((1, MAX_HEADER_ROW), ",;\t|"):  # the first row is usually the header
        for line, row in islice(_iter_rows(path, delimiter), row_count):
            key_count = len(set(map(get_key, header := [cell.strip() for cell in row])) - {None})
            yield key_count, -line, len(row), delimiter, line, header
            if key_count > 20 or key_count == len(row) > 1:  # no line above the header has so many
                return


def _parse_regular_file(table: RawTable, delimiter: str, skipped: int, text_types: dict[int, str]) -> RawTable | None:
    """Return `table` with its cells, parsed by pandas; or None unless each line after `skipped` is one whole row."""
    import pandas as pd

    width, counts = len(table.header), np.zeros(5, int)
    with open_text(Path(table.location), MAX_BYTES) as text_file:
        start = sum(map(len, islice(file := text_file.buffer, skipped)))
        while chunk := (file.read(SCAN_BYTES) + file.readline()).rstrip(b"\r\n"):
            data = np.frombuffer(chunk, np.uint8)
            breaks, delimiters = (np.count_nonzero(data == ord(byte)) for byte in ("\n", delimiter))
            counts += breaks + 1, delimiters, b'"' in chunk, b" " in chunk, "\0" in chunk.decode()
        row_count, delimiters, has_quotes, has_spaces, has_nul = counts.tolist()
        check_cell_limit(row_count * (width - len(text_types)), table.location)
        file.seek(start)
        frame = pd.DataFrame()
        is_narrow = row_count > 100 * width  # a dtype has an overhead for each column, and a converter for each row
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):
            frame = pd.read_csv(
                file,
                sep=delimiter,
                decimal=table.decimal_mark,
                header=None,
                skipinitialspace=bool(has_spaces),
                keep_default_na=False,
                na_values=[""],
                low_memory=is_narrow or row_count * width > MAX_UNCHUNKED_CELLS,
                dtype=text_types if is_narrow else None,
                converters=None if is_narrow else dict.fromkeys(text_types, lambda text: text or None),
            )
    if frame.shape != (row_count, width) or has_nul:
        return None
    # With thousands of columns, the public accessor takes half as long as parsing.
    arrays = getattr(frame, "_iter_column_arrays", lambda: (cells for _, cells in frame.items()))()
    columns = [np.ascontiguousarray(cells) for cells in arrays]
    is_truncated = any(x.dtype.kind == "S" and x.view("B")[x.itemsize - 1 :: x.itemsize].any() for x in columns)
    may_be_padded = (has_quotes or delimiters != row_count * (width - 1)) and find_empty_cells(columns[-1]).any()
    if is_truncated or may_be_padded:  # pandas rejects a long row, but pads a short one
        return None
    return table._replace(columns=columns, row_numbers=range(skipped + 1, skipped + 1 + row_count))


def find_empty_cells(cells: Array) -> Bools:
    """Return whether each of `cells`, which is a column of a `RawTable`, is empty."""
    import pandas as pd

    return np.asarray(cells == b"" if cells.dtype.kind == "S" else pd.isna(cells))
