"""Validation of the host's arguments. Each function raises `UsageError` before anything has changed."""

import re
from collections.abc import Container, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from math import inf, isnan
from typing import Any, NoReturn
from unicodedata import normalize

from .errors import UsageError

Values = Mapping[str, float] | Sequence[float]

MIN_SIMILARITY = 0.6  # of a known name to an unknown one, for it to be suggested
MAX_COMPARED_NAMES, MAX_COMPARED_LENGTH = 20_000, 80
MAX_CACHED_HEADERS = 4096
MAX_COUNT = 10**9  # of an item's capacity or amount, which kernels hold in 32 bits
TRAILING_UNIT = re.compile(r"(?<=.)[(\[](?![\d_,]*[)\]])([^()\[\]]+)[)\]]$")  # an index, as in q[0], is not a unit


def format_suggestion(name: object, known: Iterable[str]) -> str:
    """Return "; did you mean ...?" with the entry of `known` most similar to `name`, or "" if none is similar."""
    from difflib import get_close_matches

    options = {option[:MAX_COMPARED_LENGTH].lower(): option for option in islice(known, MAX_COMPARED_NAMES)}
    matches = get_close_matches(str(name)[:MAX_COMPARED_LENGTH].lower(), options, 1, MIN_SIMILARITY)
    return f"; did you mean {options[matches[0]]!r}?" if matches else ""


def normalize_label(text: str) -> str:
    """Return the form in which labels are compared: `text` in Unicode NFKC, case-folded, without outer spaces."""
    if text.isascii():
        return text.strip().lower()
    return normalize("NFKC", normalize("NFKC", text).casefold()).strip()


@lru_cache(MAX_CACHED_HEADERS)
def split_header(text: str) -> tuple[str, str]:
    """Return the normalized name and unit of the header `text`: ("unit_cost", "eur") for "Unit cost (EUR)"."""
    name = "_".join(normalize_label(text).replace("-", " ").split())
    unit = TRAILING_UNIT.search(name)
    return (name[: unit.start()].removesuffix("_"), unit[1].strip("_")) if unit else (name, "")


def normalize_header(text: object) -> str:
    """Return `normalize_label(text)` with underscores for spaces and hyphens, without a trailing unit in brackets."""
    return split_header(str(text))[0]


def match_header(header: object, keys: Container[str]) -> str | None:
    """Return the entry of the normalized `keys` that `header` names, in the singular or the plural, or else None."""
    name = normalize_header(header)
    forms = [name, name + "s", name.removesuffix("s")]
    for suffix, replacement in (("ies", "y"), ("y", "ies")):
        if name.endswith(suffix):
            forms.append(name.removesuffix(suffix) + replacement)
    for form in forms:
        if form in keys:
            return form
    return None


class HeaderIndex:
    """Matches headers to `names`, which are those of features or of a context."""

    def __init__(self, names: Iterable[str]) -> None:
        self._matches = {name: name for name in names}
        self._groups: dict[str, list[tuple[str, str]]] = {}  # each name, after its unit, by normalized header
        for name in self._matches:
            key, unit = split_header(name)
            self._groups.setdefault(key, []).append((unit, name))
        self._capacity = len(self._matches) + MAX_CACHED_HEADERS

    def find_name(self, header: Any) -> str | None:
        """Return the name that equals `header`, or else the only one that matches it and has no other unit, or None."""
        name = self._matches.get(header)
        if name is not None or not self._groups:
            return name
        unit, group = split_header(str(header))[1], self._groups.get(match_header(header, self._groups) or "", [])
        names = [entry[1] for entry in group if entry[0] == unit]
        names = names or [entry[1] for entry in group if not (unit and entry[0])]
        if len(names) != 1:
            return None
        if len(self._matches) < self._capacity:
            self._matches[header] = names[0]
        return names[0]


def get_index(name: Any, indices: Mapping[str, int], noun: str = "sub-problem") -> int:
    """Return `indices[name]`; raise `UsageError` if there is no such `noun`."""
    try:
        return indices[name]
    except (KeyError, TypeError):
        _reject_name(name, indices, noun)


def _reject_name(name: Any, known: Iterable[str], noun: str) -> NoReturn:
    raise UsageError(f"there is no {noun} named {name!r}{format_suggestion(name, known)}") from None


def validate_label(label: object) -> str:
    """Return the `label` of a node or item as text. Integers are accepted, since problem files make names of them."""
    if isinstance(label, str):
        return label
    if hasattr(label, "__index__") and not isinstance(label, bool):
        return str(label)
    raise UsageError(f"the name of a node or item must be text, not {label!r}")


def _get_type_name(value: object) -> str:
    """Return the name of the type of `value`, or of its elements if it is an array or a tensor."""
    return str(getattr(value, "dtype", type(value).__name__)).lower()


def is_boolean(value: object) -> bool:
    """Return whether `value` is a boolean of Python, NumPy, PyTorch, ctypes or the like."""
    return "bool" in _get_type_name(value)


def is_binary_integer(value: Any) -> bool:
    """Return whether `value` is the integer 0 or 1, which may be a boolean from C."""
    return "int" in _get_type_name(value) and not getattr(value, "ndim", 0) and value in (0, 1)


def reject_binary_integer(value: float, name: str, fixed_cost: float) -> NoReturn:
    """Raise `UsageError` for the integer `value` as the cost of `name`, which has another `fixed_cost`."""
    cause = f"{name!r} costs {fixed_cost:g} when feasible, so the integer {value} may be meant as {bool(value)}"
    raise UsageError(f"{cause}; give a float, with math.inf for infeasible")


def validate_number(
    value: Any, label: str, low: float = -inf, high: float = inf, nan: bool = False, of: object = ""
) -> float:
    """Return `value` as a float from `low` to `high`, or NaN if `nan`. An error names it as `label` of `of`."""
    if type(value) is float and low <= value <= high:
        return value
    label += f" of {of!r}" if of else ""
    try:
        # A boolean is rejected because False, meant as "blocked", would be read as a cost of 0.
        if not isinstance(value, float) and (isinstance(value, str | bytes) or is_boolean(value)):
            raise TypeError
        result = float(value)
    except (TypeError, ValueError, OverflowError):
        raise UsageError(f"{label} must be a number, not {value!r}") from None
    if isnan(result) and not nan:
        raise UsageError(f"{label} is NaN")
    if result < low or result > high:
        limit = f"at least {low:g}" if result < low else f"at most {high:g}"
        raise UsageError(f"{label} is {result:g}, but must be {limit}")
    return result


def validate_count(value: Any, label: str, of: object) -> int:
    """Return `value` as an integer from 0 to `MAX_COUNT`. An error names it as `label` of `of`."""
    number = validate_number(value, label, 0, MAX_COUNT, False, str(of))
    if not number.is_integer():
        raise UsageError(f"{label} of {of!r} must be an integer, not {value!r}; use a smaller unit")
    return int(number)


def _flatten_values(values: Any) -> Any:
    if hasattr(values, "reshape"):
        return values.reshape(-1).tolist()
    while isinstance(values, (list, tuple)) and values and all(isinstance(row, (list, tuple)) for row in values):
        values = [value for row in values for value in row]
    return values


def _match_headers(values: Any, indices: Mapping[str, int], noun: str) -> list[tuple[int, Any, Any]]:
    """Return the (index, header, value) of each item of `values`; raise `UsageError` if one is unknown or repeated."""
    names, entries = HeaderIndex(indices), dict[int, tuple[int, Any, Any]]()
    for header, value in values.items():
        index = get_index(names.find_name(header) or header, indices, noun)
        if index in entries:
            raise UsageError(f"{entries[index][1]!r} and {header!r} name the same {noun} value; give one")
        entries[index] = index, header, value
    return list(entries.values())


def index_values(
    values: Any,
    indices: Mapping[str, int],
    noun: str,
    low: float = -inf,
    high: float = inf,
    booleans: bool = True,
    are_headers: bool = False,
) -> dict[int, float]:
    """Return `values`, given by name or all in order, by index, without None and NaN. `booleans` count as 0 and 1.

    If `are_headers`, names are matched by `HeaderIndex`. Raise `UsageError` for an unknown name or an invalid value.
    """
    if not hasattr(values, "items"):
        values = _flatten_values(values)
    if hasattr(values, "items"):
        entries: Iterable[Any] = [(indices.get(name), name, value) for name, value in values.items()]
        for index, name, _ in entries:
            if index is None:
                entries = _match_headers(values, indices, noun) if are_headers else _reject_name(name, indices, noun)
                break
    elif hasattr(values, "__len__") and len(values) == len(indices):
        entries = zip(range(len(indices)), indices, values)
    elif not indices:
        raise UsageError(f"this policy was compiled with no {noun}")
    else:
        count = f", not {len(values)}" if hasattr(values, "__len__") else ""
        raise UsageError(f"give {noun} values as a mapping from names, or as a sequence of all {len(indices)}{count}")
    result = {}
    for index, name, value in entries:
        if (isinstance(value, float) and low <= value <= high) or (booleans and is_boolean(value)):
            result[index] = float(value)
        elif value is not None:
            value = validate_number(value, f"the {noun} value for {name!r}", low, high, nan=True)
            if not isnan(value):
                result[index] = value
    return result
