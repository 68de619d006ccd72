"""Reading of a problem's worlds, together with their queries and offers."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from metaplan.compiler_api import PackingMaster, format_suggestion

from ..problem.definition import ProblemDefinition
from ..problem.effort_units import EffortScale, EffortUnit, WorldSource, merge_test_sources, merge_training_sources
from ..problem.query_assignment import QueryEntries
from ..problem.query_instances import QueryInstance
from ..problem.worlds import Worlds, check_cell_limit
from ..utils.errors import ProblemError
from .cells import format_label, normalize_world_label
from .item_queries import fill_constraints, read_item_queries, require_constraints
from .npz_files import read_npz
from .query_config import read_offers, read_queries
from .records import ItemRecord, OfferRecord, QueryRecord
from .tables import read_table
from .world_arrays import ColumnLayout, read_world_arrays
from .world_logs import read_log_sources

LOG_SUFFIX = re.compile(r"(?i)\.jsonl([-._][-._\dT:]*)?(\.?(gz|bz2|xz|zst))?$")  # perhaps rotated and compressed
# A column "end" or "curve" can be a feature.
OFFER_COLUMNS = [key for key in OfferRecord.get_keys() if key not in ("ends", "features", "curve")]
Labeled = Sequence[tuple[str | None, QueryInstance]]  # queries or offers, each after its world's label


class WorldReader:
    """Reads the training worlds of `problem`, which set the unit of effort, and then any number of test worlds."""

    def __init__(self, problem: ProblemDefinition) -> None:
        self._problem, self._rate = problem, problem.objective_spec.seconds_per_effort
        self._layout = ColumnLayout(problem.structure, problem.subproblems, problem.objective_spec.maximise)
        self._effort_scale = EffortScale(EffortUnit.LISTED, np.array([item.effort for item in problem.subproblems]))
        self._default_queries = list[QueryInstance]()  # of a packing, for the worlds that have none
        self.ignored_columns = dict[str, Sequence[str]]()  # by the location of each table that was read

    def read_training_worlds(self, source: Any, queries: Any, offers: Any, directory: Path, limit: int) -> Any:
        """Return the problem with the worlds of `source` in `directory`, of which at most `limit` are from logs."""
        problem, objective = self._problem, self._problem.objective_spec
        queries, offers = self._read_query_tables(queries, offers, directory)
        self._default_queries = [query for world, query in queries if query.constraints and not world]
        worlds, sources = source, self._read_sources(source, offers, directory, limit)
        if offers and sources and not problem.subproblems and all(item.worlds.query_instances for item in sources):
            (table,) = self._read_sources(None, offers, directory)  # the table's worlds are separate from the others
            own = [(world, query) for world, query in queries if world and query.constraints]
            joined = problem.query_assigner.assign_queries(self._join_tables(table.worlds, [table], own, offers)[0])
            sources, offers, queries = [replace(table, worlds=joined), *sources], (), () if own else queries
        if sources:
            worlds, self._effort_scale = merge_training_sources(sources, self._effort_scale.mean_efforts, self._rate)
        if self._effort_scale.unit is EffortUnit.SECONDS:
            objective = replace(objective, seconds_per_effort=self._rate or 1.0, clocked=True)
        worlds, entries = self._join_tables(worlds, sources, queries, offers)
        assigner = problem.query_assigner.fit(worlds, entries)
        worlds = assigner.assign_queries(worlds, entries)  # not repeated, so that a world is in only one fold
        policies = {identity: policy for item in sources for identity, policy in item.behavior_policies.items()}
        self.ignored_columns = {item.location: item.ignored_columns for item in sources} | self.ignored_columns
        self._problem = replace(
            problem, objective_spec=objective, query_assigner=assigner, worlds=worlds, behavior_policies=policies
        )
        return self._problem

    def read_test_worlds(self, source: Any, queries: Any, offers: Any) -> Worlds:
        """Return the worlds of `source`, once per query. Paths are relative to the working directory."""
        queries, offers = self._read_query_tables(queries, offers, Path())
        sources = self._read_sources(source, offers, Path())
        worlds = merge_test_sources(sources, self._effort_scale, self._rate) if sources else source
        worlds, entries = self._join_tables(worlds, sources, queries, offers, is_test=True)
        worlds = fill_constraints(worlds, self._default_queries)
        require_constraints(worlds, self._problem.worlds)
        return self._problem.query_assigner.assign_queries(worlds, entries, seed=1, repeat_worlds=True)

    def _read_query_tables(self, queries: Any, offers: Any, directory: Path) -> tuple[Labeled, Labeled]:
        if isinstance(queries, list | tuple | set):  # a set's order varies between runs
            keys, queries = ("start", "goal"), sorted(queries, key=str) if isinstance(queries, set) else queries
            queries = [dict(zip(keys, x)) if isinstance(x, list | tuple) and len(x) < 3 else x for x in queries]
        if queries is not None:
            structure = self._problem.structure
            if isinstance(structure.master, PackingMaster):
                table = read_table(queries, directory, ItemRecord.get_keys(), "queries", is_strict=True)
                queries = read_item_queries(table, structure.master)
                if self._problem.is_declared:  # its worlds are sampled, so they have no labels
                    queries = [(None, query) for _, query in queries]
            else:
                table = read_table(queries, directory, QueryRecord.get_keys(), "queries", is_strict=True)
                queries = read_queries(table, structure)
            self.ignored_columns[table.raw.location] = table.other_columns
        if offers is not None:
            table = read_table(offers, directory, OFFER_COLUMNS, "offers")
            offers = read_offers(table, self._problem.structure, self._layout.sign < 0)
            self.ignored_columns[table.raw.location] = table.other_columns
        return queries or (), offers or ()

    def _read_sources(self, source: Any, offers: Labeled, directory: Path, limit: Any = None) -> list[WorldSource]:
        """Read `source`, with the latest `limit` logged episodes. If it is None, `offers` names the worlds."""
        layout, sources = self._layout, list[WorldSource]()
        if isinstance(source, Worlds):
            return []
        if source is None and offers and not layout.size:
            labels = [label for label, _ in offers]
            return [read_world_arrays({"feasible": np.ones((len(labels), 0))}, "the offers", layout, labels)]
        if isinstance(source, Mapping):
            return [read_world_arrays(source, "worlds", layout)]
        is_list = isinstance(source, list | tuple) and source and all(isinstance(x, str | Path) for x in source)
        for item in reversed(source if is_list else [source]):
            path = directory / item if isinstance(item, str | Path) else None
            if path is None or path.suffix.lower() in (".csv", ".tsv", ".txt"):
                from .world_tables import read_world_table  # pandas is slow to import

                sources.insert(0, read_world_table(path or item, layout))
            elif path.suffix.lower() == ".npz":
                sources.insert(0, read_world_arrays(read_npz(path), str(path), layout))
            elif not LOG_SUFFIX.search(path.name):
                raise ProblemError(f"{path}: worlds must be in a .npz, .csv or .jsonl file")
            elif limit != 0:  # logrotate leaves empty files, so an empty log is not an error
                sources[:0] = logs = read_log_sources(path, layout, self._rate, limit)
                limit = limit and limit - sum(len(log.worlds) for log in logs)
            check_cell_limit(sum(item.worlds.cost.size for item in sources), f"{path} and the files after it")
        if not sources:
            raise ProblemError(f"{path}: it has no episodes")
        return sources

    def _join_tables(
        self, worlds: Worlds, sources: Sequence[WorldSource], queries: Labeled, offers: Labeled, is_test: bool = False
    ) -> tuple[Worlds, QueryEntries]:
        """Return `worlds`, which are from `sources`, with `offers`; and each of `queries` after its world's row.

        The queries of a packing become part of the worlds. If `is_test`, they replace what those had.
        """
        if worlds.cost.shape[1] != self._layout.size:
            raise ProblemError(f"the worlds have {worlds.cost.shape[1]} sub-problems, not {self._layout.size}")
        worlds = self._problem.propagate_infeasibility(worlds)
        if not (queries or offers):
            return worlds, ()
        labels = [x for item in sources for x in ([None] * len(item.worlds) if item.labels is None else item.labels)]
        rows_by_label = defaultdict[str, list[int]](list)
        for row, label in enumerate(map(format_label, labels or [None] * len(worlds))):
            rows_by_label[normalize_world_label(label or row)].append(row)

        def get_row(label: str | None, entry: QueryInstance) -> int:
            if len(rows := rows_by_label.get(normalize_world_label(label), [])) == 1:
                return rows[0]
            cause = f"the worlds {rows[:2]}, counting from 0, are both {label!r:.60}; give each its own label"
            hint = format_suggestion(label, map(format_label, labels)) or "; unlabeled worlds are numbered from 0"
            raise ProblemError(f"{entry.location}: {cause if rows else f'there is no world {label!r:.60}{hint}'}")

        instances = list(worlds.query_instances or [QueryInstance()] * len(worlds))
        for world, entry in offers:
            if instances[row := get_row(world, entry)].offers:
                raise ProblemError(f"{entry.location}: its world has offers both in 'worlds' and in 'offers'")
            instances[row] = instances[row].replace_offers(entry.offers)
        for world, entry in [(world, entry) for world, entry in queries if world and entry.constraints]:
            if instances[row := get_row(world, entry)].constraints and not is_test:
                raise ProblemError(f"{entry.location}: its world has items both in 'worlds' and in 'queries'")
            instances[row] = replace(instances[row], constraints=entry.constraints, location=entry.location)
        if offers or any(instance.constraints for instance in instances):
            worlds = replace(worlds, query_instances=tuple(instances))
        worlds = fill_constraints(
            worlds, [entry for world, entry in queries if not world and entry.constraints], is_test
        )
        queries = [(world, query) for world, query in queries if query.has_query]
        return worlds, [(get_row(world, query) if world else None, query) for world, query in queries]
