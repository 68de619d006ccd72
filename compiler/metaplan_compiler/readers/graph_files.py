"""Sub-problems from the graph files of Nav2 (GeoJSON), and of OMPL and OSMnx (GraphML)."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from math import isclose
from pathlib import Path
from typing import Any, NamedTuple

from ..utils.errors import ProblemError
from .cells import LabelIndex
from .graphml import parse_graphml
from .nav2_geojson import parse_geojson
from .schema import locate_errors
from .text_files import open_text

MAX_BYTES = 512 << 20
GRAPH_SUFFIXES = (".geojson", ".json", ".graphml", ".xml")
COST_TOLERANCE = 1e-5  # OMPL writes six digits


class Edge(NamedTuple):
    label: str  # which need not be unique
    tail: str
    head: str
    cost: float
    directed: bool = True


@dataclass(frozen=True)
class Graph:
    """`subproblems` in the form that `Problem` takes, and the coordinates of the `nodes` that have any."""

    subproblems: list[dict[str, Any]]
    nodes: dict[str, tuple[float, ...]]
    directed: bool


def read_graph(path: str | Path, *, directed: bool | None = None, check_nodes: bool = False) -> Graph:
    """Return the `subproblems`, `nodes` (with coordinates) and `directed` of the graph file `path`.

    docs/problem-files.md#graph-files lists the formats. There is a sub-problem for each edge, in the file's order.

    If `directed` (by default, as in the file), an undirected edge is two arcs. If not, opposite arcs of equal cost are
    one edge. With `check_nodes`, the nodes come first as sub-problems, and each is a prerequisite of its edges. Raise
    `ProblemError` if the file is invalid, or if a cost or a direction is undetermined.
    """
    with open_text(Path(path), MAX_BYTES) as file, locate_errors(path):
        is_json = "json" in Path(path).suffix.lower()
        fields, points, is_ompl = parse_geojson(file.buffer) if is_json else parse_graphml(file.buffer, directed)
    if not (edges := [Edge(*edge) for edge in fields]):
        raise ProblemError(f"{path}: it has no edges")
    endpoints, labels = {node for edge in edges for node in (edge.tail, edge.head)}, LabelIndex("node")
    nodes = {node: labels.define_label(node, str(path)) for node, point in points.items() if point or node in endpoints}
    if directed is None:  # OMPL writes a roadmap as directed, with two arcs for each edge
        directed = bool(_merge_opposite_arcs(edges)[1]) if is_ompl else any(edge.directed for edge in edges)
    edges = [arc for edge in edges for arc in _split_edge(edge)] if directed else _make_undirected(edges, path)
    names = _create_unique_names(edges, nodes, check_nodes)
    rows: list[Any] = [{"name": name, "from": e.tail, "to": e.head, "cost": e.cost} for name, e in zip(names, edges)]
    if check_nodes:
        rows = [row | {"requires": list(dict.fromkeys((row["from"], row["to"])))} for row in rows]
        rows[:0] = [{"name": node, "cost": 0.0} for node in nodes]
    return Graph(rows, {node: point for node, point in points.items() if point}, directed)


def _create_unique_names(edges: list[Edge], nodes: dict[str, int], are_nodes_named: bool) -> list[str]:
    """Return each edge's label, suffixed with its nodes if it repeats or is a node's name, and then with a counter.

    An undirected edge's suffix follows the order of `nodes`, so that it does not depend on which is the source.
    """
    label_counts, name_counts, names = Counter(edge.label for edge in edges), Counter[str](), []
    are_edge_keys = 2 * len(label_counts) <= len(edges)  # OSMnx's ids only distinguish parallel arcs
    for name, tail, head, _, directed in edges:
        if are_edge_keys or label_counts[name] > 1 or (are_nodes_named and name in nodes):
            name += f":{tail}-{head}" if directed or nodes[tail] < nodes[head] else f":{head}-{tail}"
        name_counts[name] += 1
        names.append(name if name_counts[name] == 1 else f"{name}:{name_counts[name]}")
    return names


def _split_edge(edge: Edge) -> list[Edge]:
    """Return an arc for each direction in which `edge` can be traversed."""
    pairs = [(edge.tail, edge.head)] + [(edge.head, edge.tail)] * (not edge.directed and edge.tail != edge.head)
    return [Edge(edge.label, tail, head, edge.cost) for tail, head in pairs]


def _make_undirected(edges: list[Edge], path: str | Path) -> list[Edge]:
    """Merge opposite arcs. Raise `ProblemError` if the file distinguishes one-way edges from two-way ones."""
    merged, unpaired = _merge_opposite_arcs(edges)
    pairs = {(arc.tail, arc.head) for arc in unpaired}
    has_two_way_edges = len(unpaired) < sum(edge.tail != edge.head for edge in edges)
    for arc in unpaired:
        if has_two_way_edges or (arc.head, arc.tail) in pairs:
            raise ProblemError(
                f"{path}: the edge {arc.label!r:.60} from {arc.tail!r:.60} has no opposite of the same cost; "
                "remove directed = false, which would make it bidirectional"
            )
    return merged


def _merge_opposite_arcs(edges: list[Edge]) -> tuple[list[Edge], list[Edge]]:
    """Return `edges` with only the first of each pair of opposite arcs, and the arcs that have no opposite."""
    merged, unpaired = [], defaultdict[tuple[str, str], list[Edge]](list)
    for edge in edges:
        is_one_way = edge.directed and edge.tail != edge.head
        candidates = unpaired.get((edge.head, edge.tail), []) if is_one_way else []
        if opposite := next((x for x in candidates if isclose(x.cost, edge.cost, rel_tol=COST_TOLERANCE)), None):
            candidates.remove(opposite)
        else:
            merged.append(edge)
            unpaired[edge.tail, edge.head] += [edge] * is_one_way
    return merged, [arc for group in unpaired.values() for arc in group]
