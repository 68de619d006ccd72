"""The `uses` of a sub-problem or an offer: its items, each with an amount."""

import re
from collections.abc import Container, Mapping
from itertools import groupby
from typing import Annotated, Any

from pydantic import PlainValidator

from metaplan import UsageError
from metaplan.compiler_api import normalize_label, validate_count

from ..utils.errors import ProblemError
from .cells import parse_list, parse_literal
from .schema import parse_collection, parse_name

DICT_TEXT = re.compile(r"""\{\s*('[^']*'|"[^"]*"|[^'"\s:,]+)\s*:(\s.*|(?<=['"]:).*)\}""", re.DOTALL)
ITEM_AND_AMOUNT = re.compile(r"(.+)[*×]([-+]?[\d.]+)")
SPACED_OPERATOR = re.compile(r"\s*([*×])\s*(?=[-+]?\d)")


def parse_uses_cell(cell: Any, labels: Container[str]) -> Any:
    """Return the dict or the list in `cell`. Text is a dict's repr, or a list in which `dock*4` is 4 units of dock.

    A quoted name, or one of `labels`, is never split. Raise `ValueError` if the text is invalid.
    """
    if not isinstance(cell, str) or cell in labels:
        return cell if isinstance(cell, Mapping) else parse_list(cell, labels)
    if DICT_TEXT.fullmatch(cell):
        return parse_literal(cell)
    has_quotes = cell.count("'") > 1 or '"' in cell
    items = parse_list(cell if has_quotes else SPACED_OPERATOR.sub(r"\1", cell), labels)
    if not all(isinstance(item, str) for item in items):
        return items
    runs = [name for name, _ in groupby(map(normalize_label, items))]
    if len(set(runs)) < len(runs) and not has_quotes and not re.search("[,;|]", cell):  # as in `stop 1 stop 2`
        hint = "quote a name that has spaces, as in ['a b', 'c'], or write an amount, as in a*2"
        raise ValueError(f"{items!r:.80} contains a name twice; {hint}")
    amounts = dict[str, float]()
    for item in items:
        is_whole = item in labels or f"'{item}'" in cell or f'"{item}"' in cell
        match = None if is_whole else ITEM_AND_AMOUNT.fullmatch(item)
        name, amount = (match[1].strip("'\""), float(match[2])) if match else (item, 1.0)
        amounts[name] = amounts.get(name, 0.0) + amount
    return amounts


def _parse_amounts(value: object) -> dict[str, int]:
    """Return the positive amount of each item of `value`, which is a mapping, or a list that may repeat an item."""
    value = value if isinstance(value, Mapping) else parse_uses_cell(value, ())
    pairs = value.items() if isinstance(value, Mapping) else [(item, 1) for item in parse_collection(value)]
    amounts, spellings = dict[str, int](), dict[str, str]()
    for item, amount in pairs:
        if (first := spellings.setdefault(normalize_label(name := parse_name(item)), name)) != name:
            raise ValueError(f"{[first, name]!r:.80} contains a name twice, in two spellings; use one, or rename one")
        try:
            amounts[name] = amounts.get(name, 0) + validate_count(amount, "the amount", name)
        except UsageError as error:
            raise ProblemError(str(error)) from None
    return {name: amount for name, amount in amounts.items() if amount}


def split_amounts(uses: Mapping[str, int] | None) -> tuple[tuple[str, ...] | None, tuple[int, ...]]:
    """Return the items of `uses`, and their amounts unless all are 1."""
    if uses is None:
        return None, ()
    return tuple(uses), tuple(uses.values()) if sum(uses.values()) > len(uses) else ()


Uses = Annotated[dict[str, int], PlainValidator(_parse_amounts)]
