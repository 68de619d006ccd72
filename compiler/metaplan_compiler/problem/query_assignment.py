"""Assignment of queries to worlds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from metaplan import UsageError
from metaplan.compiler_api import Structure, get_graph_master, require_graph_master

from ..utils.arrays import Floats
from ..utils.errors import ProblemError
from .dense_master import DenseMaster
from .query_instances import QueryInstance, impute_offer_efforts
from .worlds import Worlds

START_CANDIDATE_COUNT = 12
MAX_REPEATED_CELLS = 20_000_000  # queries × sub-problems; `repeat_per_query` samples any more
QueryEntries = Sequence[tuple[int | None, QueryInstance]]  # each query, after its world's row if it names one


@dataclass(frozen=True)
class QueryAssigner:
    """A problem's distribution of queries: `training_queries` or, if it is empty, the connected node pairs."""

    structure: Structure
    training_queries: tuple[QueryInstance, ...] = ()
    has_random_queries: bool = False  # whether the queries of the training worlds are sampled

    @property
    def is_multi_query(self) -> bool:
        master = get_graph_master(self.structure.master)
        return master is not None and None in (master.start, master.goal)

    def fit(self, worlds: Worlds, entries: QueryEntries) -> "QueryAssigner":
        """Return the assigner for the training `worlds` and their query `entries`."""
        rows = [row for row, _ in entries if row is not None]
        is_fixed = bool(rows) or any(instance.has_query for instance in worlds.query_instances or ())
        is_random = len(set(rows)) < len(rows) or (not is_fixed and (bool(entries) or self.is_multi_query))
        return QueryAssigner(self.structure, tuple(query for _, query in entries), is_random)

    def assign_queries(
        self, worlds: Worlds, entries: QueryEntries = (), seed: int = 0, repeat_worlds: bool = False
    ) -> Worlds:
        """Return `worlds` with one query each or, with `repeat_worlds`, once for each of their queries.

        With `repeat_worlds`, `entries` replace the worlds' own queries. Without it, they are added: a world with
        several has them all as `world_queries`. Raise `ProblemError` if a world's query or offers are invalid.
        """
        candidates = [query for _, query in entries] or self.training_queries
        if not (candidates or worlds.query_instances or self.is_multi_query):
            return worlds
        rng, instances = np.random.default_rng(seed), list(worlds.query_instances or [QueryInstance()] * len(worlds))
        row_entries = [(row, query) for row, query in entries if row is not None]
        if row_entries and repeat_worlds:
            worlds = worlds[[row for row, _ in row_entries]]
            instances = [replace(query, offers=instances[row].offers) for row, query in row_entries]
        else:
            if entries and not repeat_worlds:
                instances = _add_queries(instances, row_entries or _distribute_queries(candidates, instances, rng), rng)
            for row, instance in enumerate(instances):
                if (entries and repeat_worlds) or (not instance.has_query and (candidates or self.is_multi_query)):
                    query = self._sample_query(candidates, worlds.cost[row], rng)
                    instances[row] = replace(query, offers=instance.offers)
        for row, instance in enumerate(instances):
            for query in instance.world_queries or (instance,):
                try:
                    DenseMaster(self.structure, query.replace_offers(instance.offers)).compute_best_cost_among({})
                except UsageError as error:
                    location = f"{query.location}: " if query.location else ""
                    subject = f"the query or offers of world {row}, counting from 0"
                    raise ProblemError(f"{location}{subject}: {error}") from None
        default_effort = float(worlds.effort[0].mean()) if self.structure.size else 1.0
        worlds = replace(worlds, query_instances=impute_offer_efforts(instances, default_effort))
        return repeat_per_query(worlds) if repeat_worlds else worlds

    def resample_queries(self, worlds: Worlds, rng: np.random.Generator) -> Worlds:
        """Return `worlds` with newly sampled queries. It requires `has_random_queries`."""
        instances = []
        for row in range(len(worlds)):
            instance = worlds.get_query_instance(row) or QueryInstance()
            query = self._sample_query(instance.world_queries or self.training_queries, worlds.cost[row], rng)
            instances.append(replace(instance, start=query.start, goals=query.goals))
        return replace(worlds, query_instances=tuple(instances))

    def _sample_query(self, queries: Sequence[QueryInstance], costs: Floats, rng: np.random.Generator) -> QueryInstance:
        return queries[int(rng.integers(len(queries)))] if queries else self._sample_connected_query(costs, rng)

    def _sample_connected_query(self, costs: Floats, rng: np.random.Generator) -> QueryInstance:
        """Sample a start and a goal that feasible arcs connect, keeping whichever the master fixes."""
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import breadth_first_order

        master = require_graph_master(self.structure.master)
        is_feasible, node_count, is_backward = costs != np.inf, len(master.labels), master.goal is not None
        tails, heads = np.array(master.tails)[is_feasible], np.array(master.heads)[is_feasible]
        ends = (heads, tails) if is_backward else (tails, heads)
        graph = csr_array((np.ones(len(tails)), ends), (node_count, node_count))
        fixed_root = master.goal if is_backward else master.start
        roots = rng.integers(node_count, size=START_CANDIDATE_COUNT).tolist() if fixed_root is None else [fixed_root]
        if fixed_root is None and len(tails):  # at least one candidate has an outgoing arc
            roots[0] = ends[0][rng.integers(len(tails))]
        graph = graph if master.directed else graph + graph.T
        reachable = [breadth_first_order(graph, root, True, False) for root in roots]
        # Weighting each root by its number of reachable nodes makes the connected pairs about equally likely.
        weights = np.array([len(nodes) - 1 for nodes in reachable]) + np.finfo(float).tiny
        nodes = reachable[rng.choice(len(roots), p=weights / weights.sum())]
        other = rng.choice(nodes[1:]) if len(nodes) > 1 else rng.integers(node_count)
        start, goal = (other, nodes[0]) if is_backward else (nodes[0], other)
        return QueryInstance(master.labels[start], (master.labels[goal],))


def _distribute_queries(
    queries: Sequence[QueryInstance], instances: Sequence[QueryInstance], rng: np.random.Generator
) -> list[tuple[int, QueryInstance]]:
    """Pair every query at random with a world's row, and every world that has no query with at least one."""
    rows = [row for row, instance in enumerate(instances) if not instance.has_query]
    pairs = enumerate(rng.permutation(max(len(queries), len(rows))).tolist())
    rows = rows or list(range(len(instances)))
    return [(rows[index % len(rows)], queries[number % len(queries)]) for index, number in pairs]


def _add_queries(
    instances: Sequence[QueryInstance], entries: Sequence[tuple[int, QueryInstance]], rng: np.random.Generator
) -> list[QueryInstance]:
    """Return `instances` with the queries of `entries`. Each keeps its own query, or else gets a sample of them."""
    queries_by_row = [[instance.replace_offers(())] if instance.has_query else [] for instance in instances]
    for row, query in entries:
        queries_by_row[row].append(query)
    has_repeats, result = any(len(queries) > 1 for queries in queries_by_row), []
    for instance, queries in zip(instances, queries_by_row):
        query = instance if instance.has_query or not queries else queries[int(rng.integers(len(queries)))]
        result.append(replace(query, offers=instance.offers, world_queries=tuple(queries) if has_repeats else ()))
    return result


def repeat_per_query(worlds: Worlds) -> Worlds:
    """Return `worlds` with a row for each of their `world_queries`. The rows of a world share its group id."""
    instances = worlds.query_instances or ()
    if not any(instance.world_queries for instance in instances):
        return worlds
    pairs = [(row, query) for row, item in enumerate(instances) for query in item.world_queries or (item,)]
    if len(pairs) > (max_count := max(MAX_REPEATED_CELLS // max(worlds.cost.shape[1], 1), len(worlds))):
        pairs = [pairs[index] for index in np.sort(np.random.default_rng(0).choice(len(pairs), max_count, False))]
    repeated = replace(worlds, group_ids=worlds.get_group_ids())[[row for row, _ in pairs]]
    return replace(repeated, query_instances=tuple(query.replace_offers(instances[row].offers) for row, query in pairs))
