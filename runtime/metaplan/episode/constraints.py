"""Validation of the `capacities`, `required` and `penalties` of `Policy.start`."""

from collections.abc import Iterable
from math import inf
from typing import Any

from ..arguments import format_suggestion, normalize_label, validate_count, validate_label, validate_number
from ..errors import UsageError
from ..masters import Master
from ..numerics import MAX_MAGNITUDE
from ..state.events import ItemConstraints


def create_constraints(master: Master, capacities: Any, required: Any, penalties: Any) -> ItemConstraints:
    """Return the arguments with each item in one spelling, that of `master` if it has one; or raise `UsageError`."""
    if master.offer_keyword != "uses":
        raise UsageError(f"capacities, required and penalties are for a packing, not a master of kind {master.kind!r}")
    master.require_labels()
    new_items: dict[str, str] = {}

    def resolve_item(item: object) -> str:
        if (label := validate_label(item)) in master.label_indices:
            return label
        return master.find_label(label) or new_items.setdefault(normalize_label(label), label)

    def resolve_mapping(values: Any, keyword: str) -> dict[str, Any]:
        if values is not None and not hasattr(values, "items"):
            raise UsageError(f"{keyword} must be a mapping from items to numbers, not {values!r:.60}")
        resolved: dict[str, Any] = {}
        for item, value in () if values is None else values.items():
            if (label := resolve_item(item)) in resolved:
                raise UsageError(f"{keyword} has the item {label!r} twice, once as {item!r}")
            resolved[label] = value
        return resolved

    constraints = ItemConstraints(
        {x: validate_count(value, "the capacity", x) for x, value in resolve_mapping(capacities, "capacities").items()},
        None if required is None else tuple(dict.fromkeys(map(resolve_item, _list_required(required)))),
        {x: _validate_penalty(value, x) for x, value in resolve_mapping(penalties, "penalties").items()},
    )
    require_item_limit(master, len(new_items))
    return constraints


def require_item_limit(master: Master, new_item_count: int) -> None:
    """Raise `UsageError` if `master` cannot have `new_item_count` more labels."""
    if (count := len(master.labels) + new_item_count) > master.max_labels:
        raise UsageError(f"the episode would have {count:,} items, over the limit of {master.max_labels:,}")


def reject_misspelled_capacities(master: Master, constraints: ItemConstraints) -> None:
    """Raise `UsageError` for a capacity of an item that `master` lacks, if it has a similar one."""
    for item in constraints.capacities:
        if item not in master.label_indices and (hint := format_suggestion(item, master.labels)):
            raise UsageError(f"capacities has {item!r}, which no sub-problem uses{hint}")


def _list_required(required: Any) -> Iterable[object]:
    if isinstance(required, str):
        return [required]
    if hasattr(required, "items") or not isinstance(required, Iterable):
        raise UsageError(f"required must be a list of items, not {required!r:.60}")
    return sorted(required, key=str) if isinstance(required, set | frozenset) else required


def _validate_penalty(value: Any, item: str) -> float:
    if isinstance(value, float) and value == inf:
        raise UsageError(f"the penalty of {item!r} is infinite; list the item in required instead")
    return validate_number(value, "the penalty", 0.0, MAX_MAGNITUDE, of=item)
