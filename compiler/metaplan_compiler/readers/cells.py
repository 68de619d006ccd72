"""The labels, numbers, booleans and lists in a table's cells. A parser raises `ValueError` for an invalid cell."""

import ast
import re
from collections.abc import Container, Iterable
from contextlib import suppress
from typing import Any
from unicodedata import normalize

import numpy as np

from metaplan.compiler_api import format_suggestion, normalize_label

from ..utils.errors import ProblemError

BOOLEANS = dict.fromkeys(("true", "yes", "y", "t"), True) | dict.fromkeys(("false", "no", "n", "f"), False)
AMBIGUOUS_NULLS = ("na", "n/a", "#n/a", "null", "none", "-")
NUMPY_SCALAR = re.compile(r"np\.\w+\(('[^']*'|\"[^\"]*\"|[^()]*)\)")  # such as np.float64(1.5), in a list's repr
QUOTED_ITEM = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
# A separator within brackets, as in slot[1,2], is part of an item.
LIST_ITEM = re.compile(rf"(?:{QUOTED_ITEM})(?![^\s,;|])|(?:\([^\s()]*\)|\[[^\s\[\]]*\]|[^\s,;|])+")
# Parentheses delimit a list only as Python writes a tuple, so that (1,2) can be a name.
BRACKETED_LIST = re.compile(r"""\[(?!\S*\][\s,;|]+\[).*\]|\{.*\}|\((|['"].*|[^()]*(, [^()]*|,))\)""", re.DOTALL)
NUMBER_WITH_COMMA = re.compile(r"[^.,]*,\d[^.,]*|[+-]?[1-9]\d{0,2}([.,]\d{3})+([.,]\d+)?")


def is_empty(cell: object) -> bool:
    """Return whether `cell` is None, NaN, or a missing value of pandas."""
    is_float = isinstance(cell, float | np.floating)
    return cell != cell if is_float else cell is None or type(cell).__name__ in ("NAType", "NaTType")


def format_label(cell: object) -> str:
    """Return `cell` as a CSV file would have it: 3.0 is "3", a date has no time of day, and an empty cell is ""."""
    if isinstance(cell, str | bytes):
        return (cell if isinstance(cell, str) else cell.decode(errors="replace")).strip()
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if is_empty(cell) else str(cell).removesuffix(" 00:00:00")


def normalize_world_label(cell: object) -> str:
    """Return the form in which worlds' labels are compared, which lacks the ".0" that pandas may add to an integer."""
    label = normalize_label(format_label(cell))
    return label.removesuffix(".0") if label[:-2].lstrip("-").isdecimal() else label


class LabelIndex:
    """Distinct `labels`, in order of first occurrence, which any spelling finds. Errors call one a `noun`."""

    def __init__(self, noun: str, labels: Iterable[str] = ()) -> None:
        self.noun, self.labels = noun, list(labels)
        self._indices = {normalize_label(label): index for index, label in enumerate(self.labels)}

    def find_spelling(self, label: str) -> str | None:
        """Return the entry of `labels` that `label` names, or None."""
        index = self._indices.get(normalize_label(label))
        return None if index is None else self.labels[index]

    def get_index(self, label: str) -> int:
        """Return the index of `label`. Raise `ProblemError` if it is absent."""
        if (index := self._indices.get(normalize_label(label))) is None:
            raise ProblemError(f"there is no {self.noun} named {label!r:.60}{format_suggestion(label, self.labels)}")
        return index

    def add_label(self, label: str) -> int:
        """Return the index of `label`, and append it if it is absent."""
        if (index := self._indices.setdefault(normalize_label(label), len(self.labels))) == len(self.labels):
            self.labels.append(label)
        return index

    def define_label(self, label: str, location: str) -> int:
        """Return `add_label(label)`. Raise `ProblemError` at `location` for a second spelling, which is ambiguous."""
        first = self.labels[index := self.add_label(label)]
        if first != label and normalize("NFC", first) != normalize("NFC", label):
            cause = "differ only in letter case, outer spaces or Unicode form; use one spelling, or rename one"
            raise ProblemError(f"{location}: the {self.noun}s {first!r:.60} and {label!r:.60} {cause}")
        return index


def parse_value(cell: Any, decimal_mark: str) -> Any:
    """Return the float or boolean in `cell`, or NaN if it is empty. `decimal_mark` applies if it is text."""
    if not isinstance(cell, str):
        with suppress(TypeError, ValueError, OverflowError):
            return bool(cell) if isinstance(cell, bool | np.bool_) else float(np.nan if cell is None else cell)
        raise ValueError(f"{cell!r:.60} is not a number")
    text = cell.strip().lower().replace("−", "-").replace("∞", "inf")
    if (boolean := BOOLEANS.get(text)) is not None:
        return boolean
    if (other_mark := ",.".replace(decimal_mark, "")) not in text and "_" not in text:
        with suppress(ValueError):
            return float(text.replace(",", ".") or "nan")
    hint = "; leave the cell empty for unknown or, for a cost, write inf for infeasible" * (text in AMBIGUOUS_NULLS)
    if re.fullmatch(r"[-+]?\d[\d.,'\s]*", text):
        hint = f"; {other_mark!r} could mark decimals or thousands, so write only {decimal_mark!r}, for decimals"
    raise ValueError(f"{cell!r:.60} is not a number{hint}")


def parse_list(cell: Any, names: Container[str] = ()) -> list[Any]:
    """Return the items of a collection, a scalar, or text such as `a b`, `a;b` or `['a', 'b']`. `names` stay whole."""
    cell = cell.tolist() if isinstance(cell, np.ndarray) else cell
    if isinstance(cell, list | tuple | set | frozenset):
        return list(cell) if isinstance(cell, list | tuple) else sorted(cell, key=str)
    if not isinstance(cell, str) or cell in names:
        return [int(cell) if isinstance(cell, float) and cell.is_integer() else cell]  # pandas converts 3 to 3.0
    if all(word in names for word in cell.split()):
        return cell.split()
    text = NUMPY_SCALAR.sub(r"\1", cell) if cell != "set()" else ""
    if BRACKETED_LIST.fullmatch(text) and re.fullmatch(r"\[.*\]", text := text[1:-1], re.DOTALL):
        return [parse_list(inner) for inner in re.findall(rf"\[(?:{QUOTED_ITEM}|[^\[\]])*\]", text)]
    items, separators = LIST_ITEM.findall(text), LIST_ITEM.split(text)[1:-1]
    if len({separator.isspace() for separator in separators}) > 1:
        raise ValueError(f"{cell!r:.60} has spaces and other separators; quote each name, as in ['a b', 'c']")
    if "..." in items:
        raise ValueError(f"{cell!r:.60} was truncated by NumPy; convert the array with tolist() before saving it")
    return [parse_literal(item) if re.fullmatch(QUOTED_ITEM, item) else item for item in items]


def parse_names(cell: Any, names: Container[str]) -> list[Any]:
    """Return `parse_list(cell, names)`, in which no item may repeat."""
    items = parse_list(cell, names)
    if len({normalize_label(str(item)) for item in items}) < len(items):
        raise ValueError(f"{items!r:.80} contains a name twice; quote a name that has spaces, as in ['a b', 'c']")
    return items


def parse_number_list(cell: Any, decimal_mark: str) -> list[Any]:
    """Return the numbers in `cell`. A comma that may be part of a number is no separator, except in brackets."""
    if not isinstance(cell, str) or BRACKETED_LIST.fullmatch(cell):
        return [parse_value(item, ".") for item in parse_list(cell)]
    words = re.sub(r"\s*,\s|[;|]", " ", cell).split()
    items = parse_list(cell) if len(words) == 1 and not NUMBER_WITH_COMMA.fullmatch(cell) else words
    return [parse_value(item, decimal_mark) for item in items]


def parse_literal(cell: Any) -> Any:
    """Return the Python value in the text `cell`, such as the dict that pandas wrote there; or else `cell` itself."""
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return ast.literal_eval(NUMPY_SCALAR.sub(r"\1", cell).replace(": nan", ": None")) if type(cell) is str else cell
    raise ValueError(f"{cell!r:.60} is not a valid Python literal")
