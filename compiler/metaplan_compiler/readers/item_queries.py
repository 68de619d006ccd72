"""The `queries` table of a packing, which has each world's capacities, required items and penalties."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle

from metaplan.compiler_api import ItemConstraints, PackingMaster, normalize_label

from ..problem.query_instances import QueryInstance
from ..problem.worlds import Worlds
from ..utils.errors import ProblemError
from .cells import normalize_world_label
from .records import ItemRecord, read_records
from .tables import Table

VALUE_KEYS = ("capacity", "penalty", "required")


def read_item_queries(table: Table, master: PackingMaster) -> list[tuple[str | None, QueryInstance]]:
    """Return the constraints of each world of `table`, after its label. Raise `ProblemError` if a row is invalid.

    If the table has no worlds, the one entry has the label None, and applies to every world.
    """
    hint = f"; the ignored columns are {table.other_columns!r:.100}" if table.other_columns else ""
    if "item" not in table.keys or not set(VALUE_KEYS).intersection(table.keys):
        table.reject(f"the queries of a packing need 'item', and 'capacity', 'penalty' or 'required'{hint}")
    rows = read_records(ItemRecord, table)
    has_worlds = any(record.world for _, record in rows)
    groups, locations = defaultdict[str, list[tuple[str, ItemRecord]]](list), dict[tuple[str, str, str], str]()
    for location, record in rows:
        if has_worlds and record.world is None:
            raise ProblemError(f"{location}: its 'world' is empty, though other rows have one")
        groups[world := normalize_world_label(record.world)].append((location, record))
        for key in [key for key in VALUE_KEYS if getattr(record, key) is not None]:
            if (first := locations.setdefault((world, normalize_label(record.item), key), location)) != location:
                raise ProblemError(f"{location}: {key!r} of {record.item!r:.60} is already given by {first}{hint}")
    return [
        (group[0][1].world, QueryInstance(location=group[0][0], constraints=_create_constraints(group, master)))
        for group in groups.values()
    ]


def fill_constraints(worlds: Worlds, queries: Sequence[QueryInstance], replaces: bool = False) -> Worlds:
    """Return `worlds` with the constraints of `queries` in rotation. A world keeps its own, unless `replaces`."""
    if not queries:
        return worlds
    instances = list(worlds.query_instances or [QueryInstance()] * len(worlds))
    for row, query in zip(range(len(worlds)), cycle(queries)):
        if replaces or not instances[row].constraints:
            instances[row] = replace(instances[row], constraints=query.constraints, location=query.location)
    return replace(worlds, query_instances=tuple(instances))


def require_constraints(test_worlds: Worlds, training_worlds: Worlds | None) -> None:
    """Raise `ProblemError` if all `training_worlds` have constraints, and none of `test_worlds` has."""
    training_instances = (training_worlds and training_worlds.query_instances) or ()
    if not training_instances or not all(instance.constraints for instance in training_instances):
        return
    if not any(instance.constraints for instance in test_worlds.query_instances or ()):
        raise ProblemError(
            "every training world has its own capacities, required items or penalties, but these worlds have none; "
            "pass them with queries= (--queries)"
        )


def _create_constraints(rows: list[tuple[str, ItemRecord]], master: PackingMaster) -> ItemConstraints:
    """An item of `master` stays required unless one of `rows` says otherwise."""
    records = [record for _, record in rows]
    required = None
    if stated := {normalize_label(record.item): record for record in records if record.required is not None}:
        defaults = [master.labels[item] for item in master.required]
        kept = [label for label in defaults if normalize_label(label) not in stated]
        required = (*kept, *(record.item for record in stated.values() if record.required))
    return ItemConstraints(
        {record.item: record.capacity for record in records if record.capacity is not None},
        required,
        {record.item: record.penalty for record in records if record.penalty is not None},
    )
