"""Reads duck-typed NetworkX graphs with NetworkX's semantics, without importing it."""

import zlib
from array import array
from collections.abc import Callable, Sequence
from contextlib import suppress
from math import inf
from typing import Any

from ..arguments import normalize_label, validate_number
from ..errors import UsageError

Edge = tuple[Any, ...]  # two nodes and, in a multigraph, a key
Weight = str | Callable[[Any, Any, Any], float | None] | None

DEFAULT_WEIGHT = 1.0  # of an edge without the weight attribute


def list_edges(graph: Any) -> list[Edge]:
    """Return `graph.edges`, with each endpoint replaced by the equal object in `graph.nodes`."""
    nodes = {node: node for node in graph}
    return [(nodes[edge[0]], nodes[edge[1]], *edge[2:]) for edge in graph.edges]


def format_edge_name(edge: Edge, labels: dict[Any, str]) -> str:
    """Return the sub-problem name of `edge`, from the `labels` of its nodes and any key."""
    return f"{labels[edge[0]]} -> {labels[edge[1]]}" + (f" #{edge[2]}" if len(edge) > 2 else "")


def choose_node_labels(graph: Any, edges: Sequence[Edge]) -> dict[Any, str]:
    """Label nodes by `str`, `repr` or index: the first that gives stable names that are unique once normalized."""
    for texts in (map(str, graph), map(repr, graph), map("node {}".format, range(len(graph)))):
        labels = dict(zip(graph, texts))
        is_stable = all(label.strip() and " at 0x" not in label for label in labels.values())
        names = {format_edge_name(edge, labels) for edge in edges}
        if is_stable and len(set(map(normalize_label, labels.values()))) == len(labels) and len(names) == len(edges):
            return labels
    raise UsageError("graph has parallel edges whose keys have the same str(); give them distinct keys")


def get_edge_attributes(graph: Any, edges: Sequence[Edge]) -> list[Any]:
    """Return each edge's attribute dict. Raise `KeyError` if `graph` lacks one of `edges`."""
    neighbours = dict(graph.adjacency())
    if graph.is_multigraph():
        return [neighbours[tail][head][key] for tail, head, key in edges]
    return [neighbours[tail][head] for tail, head in edges]


def read_weights(
    graph: Any, edges: Sequence[Edge], data: Sequence[Any], weight: Weight, default: float = DEFAULT_WEIGHT
) -> list[float]:
    """Return each edge's weight. A weight of None, which hides the edge in NetworkX, becomes infinity."""
    if not callable(weight):
        values = [attributes.get(weight, default) for attributes in data]
    elif graph.is_multigraph():
        pairs = dict.fromkeys(edge[:2] for edge in edges)
        by_pair = {pair: _read_parallel_weights(pair, graph.get_edge_data(*pair), weight) for pair in pairs}
        return [by_pair[edge[:2]][edge[2]] for edge in edges]
    else:
        values = [weight(edge[0], edge[1], edge_data) for edge, edge_data in zip(edges, data)]
    return [
        value if type(value) is float and value >= 0 else _parse_weight(value, edges[index])
        for index, value in enumerate(values)
    ]


def _read_parallel_weights(pair: Edge, data_by_key: Any, weight: Callable[..., Any]) -> dict[Any, float]:
    """Return each key's weight. As in NetworkX, `weight` receives all parallel edges and gives one value for them.

    If that value is the minimum of the single edges' values, each edge keeps its own instead.
    """
    pair_weight = _parse_weight(weight(*pair, data_by_key), pair)
    if len(data_by_key) > 1:
        with suppress(Exception):  # the function need not be defined on a subset of the keys
            by_key = {key: _parse_weight(weight(*pair, {key: data}), pair) for key, data in data_by_key.items()}
            if min(by_key.values()) == pair_weight:
                return by_key
    return dict.fromkeys(data_by_key, pair_weight)


def _parse_weight(value: Any, edge: Edge) -> float:
    if type(value) is int and 0 <= value < 2**53:
        return float(value)
    return inf if value is None else validate_number(value, f"the weight of the edge {edge!r}", 0)


def read_reverse_weights(graph: Any, edges: Sequence[Edge], data: Sequence[Any], weight: Weight) -> list[float] | None:
    """Return the weights from head to tail if they can differ, as for a function on an undirected graph, else None."""
    if graph.is_directed() or not callable(weight):
        return None
    return read_weights(graph, [(edge[1], edge[0], *edge[2:]) for edge in edges], data, weight)


def compute_checksum(weights: Sequence[float]) -> str:
    """Return the CRC-32 of `weights`, in hexadecimal."""
    return f"{zlib.crc32(array('d', weights)):08x}"
