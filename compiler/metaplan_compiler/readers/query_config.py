"""Queries and offers: from their tables, and as collected worlds and logs store them."""

from collections import defaultdict
from dataclasses import replace
from math import inf, isnan
from typing import Any

from metaplan.compiler_api import ItemConstraints, Structure, get_graph_master, normalize_label

from ..problem.query_instances import Offer, QueryInstance, select_improvements
from ..utils.errors import ProblemError
from .cells import LabelIndex
from .records import Capacity, OfferRecord, OneOrMoreNames, QueryRecord, read_records, select_cost
from .schema import Items, Name, NonNegative, Schema, locate_errors, validate
from .tables import Table
from .uses import split_amounts


class _InstanceConfig(Schema):
    start: Name | None = None
    goal: OneOrMoreNames | None = None
    offers: Items[OfferRecord] = ()
    capacities: dict[Name, Capacity] | None = None
    required: OneOrMoreNames | None = None
    penalties: dict[Name, NonNegative] | None = None


def read_query_instance(source: Any, location: str) -> QueryInstance:
    """Return the query and offers in the mapping `source`, as `collect` stores them. Errors begin with `location`."""
    with locate_errors(location):
        config = validate(_InstanceConfig, source)
        offers, constraints = [], None
        for record in config.offers:
            with locate_errors(f"the offer {record.name!r:.60}"):
                offers.append(_create_offer(record, False))
        if config.capacities or config.penalties or config.required is not None:
            constraints = ItemConstraints(config.capacities or {}, config.required, config.penalties or {})
        return QueryInstance(config.start, config.goal, tuple(offers), constraints=constraints)


def read_queries(table: Table, structure: Structure) -> list[tuple[str | None, QueryInstance]]:
    """Return each query of `table`, after its world's label. Raise `ProblemError` if one is invalid."""
    if (master := get_graph_master(structure.master)) is None:
        table.reject("only a path or a packing has queries")
    rows = read_records(QueryRecord, table, labels=master.label_indices) or table.reject(
        "there is no 'start' or 'goal'"
    )
    has_worlds = any(record.world for _, record in rows)
    for location, record in rows:
        if record.start is None and record.goal is None:
            raise ProblemError(f"{location}: a query needs a 'start' or a 'goal'")
        if has_worlds and record.world is None:
            raise ProblemError(f"{location}: its 'world' is empty, though other queries have one")
    return [(record.world, QueryInstance(record.start, record.goal, location=location)) for location, record in rows]


def read_offers(table: Table, structure: Structure, maximise: bool) -> list[tuple[str | None, QueryInstance]]:
    """Return the offers in `table` of each world, after its label. Raise `ProblemError` if one is invalid."""
    rows = read_records(OfferRecord, table, structure.names, set(structure.master.labels))
    worlds, names, keyword = LabelIndex("world"), LabelIndex("name", structure.names), structure.master.offer_keyword
    offers, locations = defaultdict[int, dict[str, Offer]](dict), dict[int, str]()
    hint = f"; the ignored columns are {table.other_columns!r:.100}" if table.other_columns else ""

    def get_spelling(name: str) -> str:
        return names.labels[names.add_label(name)]

    required = {(normalize_label(row.world or ""), normalize_label(name)) for _, row in rows for name in row.requires}
    for location, record in rows:
        with locate_errors(location):
            if record.world is None:
                raise ProblemError(f"'world' is missing{hint}")
            earlier, name = offers[world := worlds.add_label(record.world)], get_spelling(record.name)
            if name in earlier or name in structure.index:
                noun = f"an offer in world {record.world!r:.60}" if name in earlier else "a sub-problem"
                raise ProblemError(f"{record.name!r:.60} cannot be offered: there is already {noun} named {name!r:.60}")
            requires = tuple(map(get_spelling, record.requires))
            if unknown := [other for other in requires if other not in earlier and other not in structure.index]:
                raise ProblemError(f"it requires {unknown[0]!r:.60}, which is no sub-problem and no earlier offer")
            plans = tuple(tuple(map(get_spelling, plan)) for plan in record.plans) or None
            trigger = record.offered_after and get_spelling(record.offered_after)
            if trigger and trigger not in earlier and trigger not in structure.index:
                raise ProblemError(f"it is offered after {trigger!r:.60}, which is no sub-problem and no earlier offer")
            spellings: dict[str, Any] = {"name": name, "requires": requires, "plans": plans, "offered_after": trigger}
            offer = earlier[name] = replace(_create_offer(record, maximise), **spellings)
            locations.setdefault(world, location)
            is_required = (normalize_label(record.world), normalize_label(name)) in required
            if offer.probe or ((is_required or keyword == "ends") and not (offer.ends or offer.uses or plans)):
                continue
            if record.cost is None and record.value is None:
                raise ProblemError(f"it has no {'value' if maximise else 'cost'!r}; write 0 if it is free{hint}")
            if keyword == "uses" and offer.uses is None:
                raise ProblemError(f"it has no 'uses', so it would fit every plan; for no item, write []{hint}")
    if keyword and rows and not any(x.probe or getattr(x, keyword) for row in offers.values() for x in row.values()):
        table.reject(f"no offer has {'from' if keyword == 'ends' else keyword!r}, which the master needs{hint}")
    solved = [(row.outcome, row.cost or row.value or 0) for _, row in rows if not isnan(row.outcome)]
    if all(outcome in (0, 1) for outcome, _ in solved) and any(cost not in (0, 1) for _, cost in solved):
        table.reject("every 'outcome' is 0 or 1, which could be costs or booleans; put booleans in 'feasible'")
    return [
        (worlds.labels[world], QueryInstance(offers=tuple(offers[world].values()), location=location))
        for world, location in locations.items()
    ]


def _create_offer(record: OfferRecord, maximise: bool) -> Offer:
    """Return the offer of `record`, whose outcome defaults to its offered cost if it is `feasible`."""
    cost = select_cost(record.cost, record.value, maximise) or 0.0
    outcome = -record.outcome if maximise else record.outcome
    if record.feasible is not None:
        outcome = inf if not record.feasible else cost if isnan(outcome) else outcome
    features = {key: value for key, value in record.features.items() if value is not None and not isnan(value)}
    uses, amounts = split_amounts(record.uses)
    placement = record.get_ends() or record.ends, uses, record.plans or None, record.requires
    is_unfinished = outcome == inf if record.finished is None else not record.finished
    if curve := select_improvements(record.curve if record.resumable else ()):
        outcome = min(curve[-1][1], outcome)
    return Offer(
        *(record.name, cost, *placement, features, record.probe, outcome, record.effort, record.chance),
        lower_bound=record.get_lower_bound([outcome], maximise),
        resumable=record.resumable,
        cut_off=record.resumable and is_unfinished,
        amounts=amounts,
        offered_after=record.offered_after,
        curve=curve,
    )
