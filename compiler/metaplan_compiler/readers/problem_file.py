"""Construction of a problem from a TOML file, keywords or a NetworkX graph, with checks that its parts agree."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from math import isnan
from pathlib import Path
from typing import Any

import numpy as np

from metaplan.compiler_api import PackingMaster, Structure, format_suggestion, graphs, normalize_label

from ..problem.definition import ProblemDefinition, SubProblem
from ..problem.objectives import ObjectiveSpec
from ..problem.query_assignment import QueryAssigner
from ..problem.worlds import Worlds
from ..utils.errors import ProblemError
from .cells import LabelIndex
from .graph_files import GRAPH_SUFFIXES, read_graph
from .problem_config import MASTER_SCHEMAS, PathConfig, ProblemConfig, read_toml
from .records import SubproblemRecord
from .schema import Items, Schema, locate_errors, validate, validate_variant
from .subproblems import get_prerequisite_indices, read_subproblems
from .tables import Table, is_table, read_table
from .world_reader import WorldReader

SAMPLED_WORLD_COUNT = 2000
MAX_TRAINING_EPISODES = 6000  # training reads only the latest logged episodes


class _SubproblemList(Schema):
    subproblems: Items[Any] = ()


class Problem(ProblemDefinition):
    """A problem built from the keys that docs/problem-files.md describes. Paths are relative to `folder`.

    Tables may be pandas frames, and `worlds` a dict of arrays.

    Attributes:
        ignored_columns: By the location of each table that has any, its columns that were not read.
    """

    def __init__(self, name: str = "problem", *, folder: str | Path = ".", **keys: Any) -> None:
        config, self.directory = validate(ProblemConfig, {"name": name, **keys}), Path(folder)
        self.provenance: dict[str, Any] = {}  # added to the provenance of the problem's policies
        table = _read_subproblem_table(config, self.directory, config.offers is not None or config.worlds is not None)
        problem, source = _create_definition(config, table, self.directory), config.worlds
        check_outcomes(problem, config.offers is not None)
        self._world_reader = reader = WorldReader(problem)
        # The methods for declared outcomes support only one query, and one effort per sub-problem.
        has_queries = problem.query_assigner.is_multi_query or config.queries is not None
        if problem.is_declared and (has_queries or problem.fallback_only_features or problem.has_outcome_efforts):
            source = problem.sample_worlds(SAMPLED_WORLD_COUNT, np.random.default_rng(0))
        if source is not None or not problem.is_declared:
            is_implicit = config.subproblems is None and config.offers is None
            with locate_errors("'subproblems' is missing, which is valid only for worlds of offers" * is_implicit):
                tables = source, config.queries, config.offers
                problem = reader.read_training_worlds(*tables, self.directory, MAX_TRAINING_EPISODES)
        check_training_data(problem, config.offers is not None)
        if fixed_costs := problem.list_fixed_costs():
            problem = replace(problem, structure=problem.structure.with_fixed_costs(fixed_costs))
        self.nodes: Any = config.nodes
        ignored_columns = {table.raw.location: table.other_columns} | reader.ignored_columns
        self.ignored_columns = {location: columns for location, columns in ignored_columns.items() if columns}
        super().__init__(**{field.name: getattr(problem, field.name) for field in fields(problem)})

    def read_worlds(self, source: Any, queries: Any = None, offers: Any = None) -> Worlds:
        """Read test worlds. The arguments take the same forms as the keys `worlds`, `queries` and `offers`."""
        return self._world_reader.read_test_worlds(source, queries, offers)


def load_problem(path: str | Path, master: Callable[..., Any] | None = None) -> Problem:
    """Read the problem file at `path`. `master` is the host's function, for a master of `kind = "host"`."""
    config = validate(ProblemConfig, read_toml(path := Path(path)), str(path))
    keys: dict[str, Any] = {"name": path.stem} | {key: getattr(config, key) for key in config.model_fields_set}
    keys["master"] = master or config.master
    with locate_errors(path):
        return Problem(**keys, folder=path.parent)


def read_problem_outline(
    source: str | Path | Sequence[Any] | Problem, has_offers: bool
) -> tuple[list[SubProblem], list[str], ObjectiveSpec]:
    """Return the sub-problems, context names and objective of `source`, without reading its worlds or its master.

    `source` is a `Problem`, the path of a problem file, or a list of sub-problems. With `has_offers`, a file need not
    list any. Raise `ProblemError` if it is invalid.
    """
    if isinstance(source, Problem):
        return list(source.subproblems), list(source.structure.context), source.objective_spec
    path = Path(source) if isinstance(source, str | Path) else None
    keys, directory = (read_toml(path), path.parent) if path else ({"subproblems": source}, Path())
    with locate_errors(path):
        config = validate(ProblemConfig, keys)
        subproblems = read_subproblems(_read_subproblem_table(config, directory, has_offers), config.maximise)
        return subproblems, list(config.context), config.create_objective(directory)


def _read_subproblem_table(config: ProblemConfig, directory: Path, is_optional: bool) -> Table:
    """Read the key `subproblems`. A graph file also sets the master's `directed`, and the default `nodes`."""
    source, location = config.subproblems, "subproblems"
    if source is None and not is_optional:
        raise ProblemError("'subproblems' is missing")
    if isinstance(source, str | Path) and Path(source).suffix.lower() in GRAPH_SUFFIXES:
        master = validate_variant({"path": PathConfig}, config.master or "path", "master", directory, "host")
        graph = read_graph(directory / source, directed=master.directed, check_nodes=bool(config.check_nodes))
        source, location, config.master = graph.subproblems, str(source), dict(master) | {"directed": graph.directed}
        if config.nodes is None and graph.nodes and min(map(len, graph.nodes.values())) > 1:
            config.nodes = {name: list(point[:2]) for name, point in graph.nodes.items()}
    elif config.check_nodes is not None:
        raise ProblemError("'check_nodes' is for sub-problems in a graph file; elsewhere, give each arc 'requires'")
    if not is_table(source):
        rows = validate(_SubproblemList, {"subproblems": source}).subproblems
        source = [{"name": row} if isinstance(row, str) else row for row in rows]
    return read_table(source, directory, SubproblemRecord.get_keys(), location, True)


def _create_definition(config: ProblemConfig, table: Table, directory: Path) -> ProblemDefinition:
    """Return the problem that `config` defines, with the sub-problems of `table` and without worlds."""
    if config.master is None:
        raise ProblemError("'master' is missing")
    master_config = validate_variant(MASTER_SCHEMAS, config.master, "master", directory, "host")
    subproblems = master_config.mark_probes(read_subproblems(table, config.maximise), config.offers is not None)
    if config.moving and master_config.kind != "path":
        raise ProblemError("'moving' is for a master of kind 'path'")
    names, requires = [subproblem.name for subproblem in subproblems], get_prerequisite_indices(subproblems)
    columns = LabelIndex("name", names if config.context else ())
    if shared := [name for name in config.context if columns.define_label(name, "'context'") < len(names)]:
        raise ProblemError(f"{shared[0]!r} names both a context value and a sub-problem")
    probes = [index for index, subproblem in enumerate(subproblems) if subproblem.probe]
    resumable = [index for index, subproblem in enumerate(subproblems) if subproblem.is_resumable]
    master, bounds = master_config.build_master(subproblems), [subproblem.lower_bound for subproblem in subproblems]
    with locate_errors():
        structure = Structure(config.name, names, master, list(config.context), probes, requires, resumable, bounds)
    is_declared = config.worlds is None and (bool(subproblems) or config.offers is None)
    objective = config.create_objective(directory)
    return ProblemDefinition(structure, subproblems, objective, QueryAssigner(structure), is_declared)


def check_outcomes(problem: ProblemDefinition, has_offer_table: bool) -> None:
    """Check that the outcomes of `problem` are valid, and are either declared or left to worlds."""
    for item in problem.subproblems:
        if not item.probe and min(item.outcomes or [item.cost]) < problem.structure.master.min_cost:
            raise ProblemError(f"{item.location}: an arc's cost cannot be negative")
        if not problem.is_declared and item.outcomes:
            raise ProblemError(f"{item.location}: give either declared outcomes or 'worlds', not both")
        if problem.is_declared and not item.outcomes and isnan(item.cost):
            raise ProblemError(f"{item.location}: it has no outcomes; declare them, or give the problem 'worlds'")
    if problem.is_declared and (problem.structure.context or has_offer_table):
        raise ProblemError(f"{'offers' if has_offer_table else 'context'!r} requires 'worlds'")


def check_training_data(problem: ProblemDefinition, has_offer_table: bool) -> None:
    """Check the master and the objective of `problem` against its sub-problems and training worlds."""
    master, offers = problem.structure.master, list(problem.worlds.iter_offers()) if problem.worlds else []
    users: list[Any] = [*problem.subproblems, *offers]
    if not users:
        raise ProblemError("there are no sub-problems, and no world has offers; list them under 'subproblems'")
    if has_offer_table and offers and all(isnan(offer.outcome) for offer in offers):
        raise ProblemError("offers: none has an outcome; add the column 'feasible' or 'outcome'")
    labels = list(master.labels) if not offers else []
    instances = (problem.worlds and problem.worlds.query_instances) or ()
    constraints = [instance.constraints for instance in instances if instance.constraints]
    if isinstance(master, PackingMaster):
        if not any(user.uses for user in users):
            raise ProblemError("nothing has 'uses', so the packing is unconstrained; list the items of each")
        has_demand = master.required or any(item.required or item.penalties for item in constraints)
        if not (problem.subproblems or has_demand or any(x.cost < 0 or x.outcome < 0 for x in offers)):
            raise ProblemError("offers: no cost is negative, so the empty plan is always best; give cost minus revenue")
        # If such an item is misspelled, the intended one would silently have the default capacity, and be optional.
        labels = [name for i, name in enumerate(master.labels) if master.capacities[i] > 1 or i in master.required]
    used = {normalize_label(label): label for user in users for label in (*(user.ends or ()), *(user.uses or ()))}
    if unused := [label for label in labels if normalize_label(label) not in used]:
        hint = format_suggestion(unused[0], used.values())
        raise ProblemError(f"master: no sub-problem or training offer uses {unused[0]!r:.60}{hint}")
    for instance in instances:
        items = instance.constraints.capacities if instance.constraints else {}
        if unused := [item for item, capacity in items.items() if capacity != 1 and normalize_label(item) not in used]:
            cause = f"no sub-problem or training offer uses {unused[0]!r:.60}, which has a capacity"
            raise ProblemError(f"{instance.location or 'worlds'}: {cause}{format_suggestion(unused[0], used.values())}")
    zero_costs = {index: 0.0 for index, subproblem in enumerate(problem.subproblems) if not subproblem.probe}
    if (
        not (offers or constraints or problem.query_assigner.is_multi_query)
        and master.find_solution(zero_costs) is None
    ):
        raise ProblemError(f"master: {master.infeasible_message}, even if every sub-problem is feasible")
    if problem.is_timed and problem.objective_spec.failure_cost is None:
        key = "failure_value" if problem.objective_spec.maximise else "failure_cost"
        raise ProblemError(f"a problem with a deadline or expiry must set {key}; otherwise a failure would cost 0")


def from_networkx(
    graph: Any, start: Any = None, goal: Any = None, *, weight: graphs.Weight = "weight", **keys: Any
) -> Problem:
    """Return a path problem with a sub-problem for each edge, in the order of `graph.edges`.

    Without `start` and `goal` it is multi-query. `weight` selects an edge's cost when feasible, as in NetworkX. The
    attributes "effort", "outcomes" and "probabilities" are read too. Other keywords are passed to `Problem`.
    """
    for node in (start, goal):
        if node is not None and node not in graph:
            raise ProblemError(f"the graph has no node {node!r}")
    edges = graphs.list_edges(graph)
    data, worlds = graphs.get_edge_attributes(graph, edges), keys.get("worlds")
    with locate_errors():
        labels, weights = graphs.choose_node_labels(graph, edges), graphs.read_weights(graph, edges, data, weight)
        if graphs.read_reverse_weights(graph, edges, data, weight) not in (None, weights):
            raise ProblemError("the weights depend on the direction of travel; use graph.to_directed()")
    has_costs = isinstance(worlds, Mapping) and "cost" in worlds
    subproblems = []
    for edge, attributes, cost in zip(edges, data, weights):
        is_unweighted = has_costs and not callable(weight) and weight not in attributes
        keywords = {key: attributes.get(key) for key in ("effort", "outcomes", "probabilities")}
        keywords |= {"name": graphs.format_edge_name(edge, labels), "from": labels[edge[0]], "to": labels[edge[1]]}
        subproblems.append(keywords | {"cost": None if "outcomes" in attributes or is_unweighted else cost})
    master = {"kind": "path", "start": labels.get(start), "goal": labels.get(goal), "directed": graph.is_directed()}
    problem = Problem(**{"name": str(graph.name or "graph"), **keys}, subproblems=subproblems, master=master)
    problem.provenance["weights"] = graphs.compute_checksum(weights)
    return problem
