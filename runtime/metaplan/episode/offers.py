"""Validation of the arguments of `Episode.offer`."""

from collections.abc import Iterable, Mapping
from itertools import repeat
from math import inf
from typing import Any

from ..arguments import (
    format_suggestion,
    is_boolean,
    normalize_label,
    split_header,
    validate_count,
    validate_label,
    validate_number,
)
from ..beliefs.offers import MAX_FEATURES, OfferModel
from ..errors import UsageError
from ..masters import Master
from ..numerics import MAX_MAGNITUDE, MAX_SUBPROBLEMS
from ..state.episode_state import EpisodeState
from ..state.events import Offered
from ..state.subproblem_table import SubproblemTable, compute_closure
from .constraints import require_item_limit

NO_FEATURES: Mapping[str, float] = {}
SEPARATORS = str.maketrans(",;+|", "    ")


def create_offer(
    master: Master,
    model: OfferModel,
    state: EpisodeState,
    name: Any,
    cost: Any,
    ends: Any,
    uses: Any,
    plans: Any,
    requires: Any,
    host_probability: Any,
    effort: Any,
    features: Any,
    probe: bool,
    lower_bound: Any,
    resumable: Any,
    time: float | None,
) -> Offered:
    """Return the next row of the table of `state`, with the predictions of `model`; raise `UsageError` if invalid.

    The row's new nodes or items are added to the table's `spellings`.
    """
    table = state.table
    if not isinstance(name, str) or not name:
        raise UsageError(f"an offer's name must be text, not {name!r}")
    if table.has_name(name):
        raise UsageError(f"there is already a sub-problem named {name!r}")
    if table.row_count >= MAX_SUBPROBLEMS:
        raise UsageError(f"an episode may have at most {MAX_SUBPROBLEMS:,} sub-problems")
    _validate_keyword(master, "ends", ends)
    _validate_keyword(master, "uses", uses)
    _validate_keyword(master, "plans", plans)
    cost = validate_number(cost, "the cost", max(master.min_cost, -MAX_MAGNITUDE), MAX_MAGNITUDE, False, name)
    if lower_bound is None:
        lower_bound = -inf
    else:
        lower_bound = validate_number(lower_bound, "the lower_bound", -inf, MAX_MAGNITUDE, False, name)
    features = NO_FEATURES if features is None else _validate_features(features, name, model, table.has_recorded_offers)
    if host_probability is not None:
        host_probability = validate_number(host_probability, "the chance", 0.0, 1.0, False, name)
    probability, mean_effort = model.predict_offer(cost, features, host_probability)
    effort = mean_effort if effort is None else validate_number(effort, "the effort", 0.0, MAX_MAGNITUDE, False, name)
    direct = () if requires is None else tuple([table.get_index(row) for row in _validate_names(requires, "requires")])
    closure = compute_closure(name, direct, table.get_prerequisites) if direct else ()
    probe = bool(probe) or (ends is None and master.offer_keyword == "ends")
    if uses is None and model.requires_uses and not probe and not table.has_recorded_offers:
        raise UsageError(
            f"{name!r} has no uses=, but every training offer had items, so it would fit every plan; "
            "list its items, or pass uses=[] or probe=True"
        )
    new_spellings: dict[str, str] = {}
    ends = None if ends is None else _validate_ends(ends, master, state, new_spellings)
    amounts: tuple[int, ...] = ()
    if uses is None:
        uses = ()
    else:
        uses = _validate_uses(uses, master, state, new_spellings)
        uses, amounts = tuple(uses), tuple(uses.values()) if sum(uses.values()) > len(uses) else ()
    plans = () if plans is None else _validate_plans(plans, name, table)
    if new_spellings:
        if uses:
            items = [
                x for x in uses if x in new_spellings and x not in table.spellings and x not in master.label_indices
            ]
            require_item_limit(master, table.offered_item_count + len(items))
            table.offered_item_count += len(items)
        table.spellings.update(new_spellings)
    row = table.row_count, name, cost, probability, effort, direct, closure, ends, uses, plans, features, probe
    details = time, host_probability, lower_bound, bool(resumable), amounts
    return tuple.__new__(Offered, row + details)  # several times faster than the generated constructor


def _validate_keyword(master: Master, keyword: str, value: object) -> None:
    if value is not None:
        if keyword != master.offer_keyword:
            raise UsageError(f"{keyword}= is not for a master of kind {master.kind!r}")
        if master.is_unlabeled:
            master.require_labels()


def _validate_names(names: Any, keyword: str) -> Any:
    """Return `names` as an iterable. A single name stands for a list of one."""
    if isinstance(names, str):
        if keyword == "uses" and len(parts := names.translate(SEPARATORS).split()) > 1:
            raise UsageError(f"uses must be a list: {parts!r} for several items, or {[names]!r} for one")
        return (names,)
    if not isinstance(names, (list, tuple, Iterable)):
        raise UsageError(f"{keyword} must be a list of names, not {names!r}")
    return names


def _resolve_label(value: Any, master: Master, state: EpisodeState, new_spellings: dict[str, str]) -> Any:
    """Return the spelling that `master` or `state` has for the label `value`, or else add it to `new_spellings`."""
    label, spellings = value if type(value) is str else validate_label(value), state.table.spellings
    if label in master.label_indices:
        return label
    if (spelling := spellings.get(label)) is not None:
        return spelling
    if state.query is not None and not spellings and not new_spellings:
        for node in (state.query.start, *(state.query.goals or ())):
            if node is not None:
                new_spellings[normalize_label(node)] = node
    key = normalize_label(label)
    spelling = master.find_label(label) or spellings.get(key) or new_spellings.setdefault(key, label)
    new_spellings[label] = spelling
    return spelling


def _validate_uses(uses: Any, master: Master, state: EpisodeState, new_spellings: dict[str, str]) -> dict[str, int]:
    """Return the positive amount of each item of `uses`, which is a mapping, or a list that may repeat an item."""
    amounts: dict[str, int] = {}
    has_amounts = type(uses) is not list and hasattr(uses, "items")
    for item, amount in uses.items() if has_amounts else zip(_validate_names(uses, "uses"), repeat(1)):
        if not has_amounts or (amount := validate_count(amount, "the amount", item)):
            label = _resolve_label(item, master, state, new_spellings)
            amounts[label] = amounts.get(label, 0) + amount
    return amounts


def _validate_ends(ends: Any, master: Master, state: EpisodeState, new_spellings: dict[str, str]) -> tuple[str, str]:
    if not isinstance(ends, (tuple, list)) or len(ends) != 2:
        raise UsageError(f"ends must be a pair of nodes, not {ends!r}")
    if state.table.has_exact_nodes:
        return validate_label(ends[0]), validate_label(ends[1])
    return _resolve_label(ends[0], master, state, new_spellings), _resolve_label(ends[1], master, state, new_spellings)


def _validate_plans(plans: Any, name: str, table: SubproblemTable) -> tuple[tuple[int, ...], ...]:
    result, new_index = [], table.row_count
    for plan in _validate_names(plans, "plans"):
        if isinstance(plan, str):
            raise UsageError(f"each of the plans of {name!r} must be a list of names, not {plan!r}")
        indices = [new_index if step == name else table.get_index(step) for step in _validate_names(plan, "a plan")]
        for index in indices:
            if index != new_index and table.is_probe(index):
                raise UsageError(f"{table.get_name(index)!r} is a probe or only a prerequisite, so it is in no plan")
        result.append(tuple(dict.fromkeys([*indices, new_index])))
    return tuple(result)


def _validate_features(features: Any, name: str, model: OfferModel, is_recorded: bool) -> dict[str, float]:
    """Return `features` as floats, without None and NaN. Unless `is_recorded`, each must be one that `model` has."""
    if not hasattr(features, "items"):
        raise UsageError(f"the features of {name!r} must be a mapping from names to numbers")
    values: dict[str, float] = {}
    keys: dict[object, object] = {}
    for key, value in features.items():
        if value is not None and not (type(value) is float and -MAX_MAGNITUDE <= value <= MAX_MAGNITUDE):
            value = float(value) if is_boolean(value) else value
            value = validate_number(value, f"the feature {key!r}", -MAX_MAGNITUDE, MAX_MAGNITUDE, True, name)
        if value is None or value != value:
            continue
        values[str(key)] = value
        if not is_recorded:
            feature = model.feature_index.find_name(key)
            if feature is None and 0 < len(model.host_features) < MAX_FEATURES:
                hint = format_suggestion(key, model.host_features) or f"; it has {list(model.host_features)!r:.200}"
                raise UsageError(f"{name!r} has the feature {key!r}, which the policy was not trained on{hint}")
            if (first := keys.setdefault(feature or split_header(str(key)), key)) is not key:
                raise UsageError(f"{name!r} has a feature twice, as {first!r} and as {key!r}")
    return values
