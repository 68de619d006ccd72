"""Parser of GraphML. NetworkX's is not used, since it reorders edges and drops nested ones and those of equal id."""

import re
from collections import Counter
from contextlib import suppress
from math import asin, cos, dist, radians, sin, sqrt
from typing import IO, Any
from xml.etree.ElementTree import Element, ParseError, parse

from metaplan.compiler_api import MAX_MAGNITUDE, normalize_header, normalize_label

from ..utils.errors import ProblemError
from .schema import locate_errors

DIRECTIONS = {"directed": True, "true": True, "1": True, "undirected": False, "false": False, "0": False}
WGS84_PATTERN = re.compile(r"\b4326\b|longlat|crs84", re.IGNORECASE)
EARTH_RADIUS = 6_371_009  # in metres, as in OSMnx
Point = tuple[float, ...]
Record = tuple[str, Element, dict[str, str]]  # a location, an element, and its values by the name of their <key>


def parse_graphml(file: IO[bytes], directed: bool | None) -> tuple[list[Any], dict[str, Point], bool]:
    """Return the fields of each `Edge` of `file`, each node's coordinates, and whether OMPL wrote it.

    `directed` applies where the file states no direction. Raise `ProblemError` if the file is invalid.
    """
    try:
        root = parse(file).getroot()
    except (ParseError, ValueError, LookupError) as error:
        raise ProblemError(f"it is not valid GraphML: {error}") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        if element.tag in ("hyperedge", "locator"):
            raise ProblemError(f"it has a <{element.tag}>, which is not supported")
    if (graph_count := len(root.findall("graph"))) != 1:
        raise ProblemError(f"it has {graph_count} top-level <graph> elements, but must have one")
    graphs, nodes, records = (_read_records(root, tag) for tag in ("graph", "node", "edge"))
    points, crs = _read_points(nodes), graphs[0][2].get("crs", "")
    is_ompl = all(re.fullmatch(r"e\d+", x[1].get("id", "")) for x in records) and any("coords" in x[2] for x in nodes)
    key = next(filter(None, (_find_attribute(records, key) for key in ("weight", "cost", "length"))), "")
    if is_ompl and all(re.fullmatch(r"1(\.0*)?", values.get(key, "")) for *_, values in records):
        key = ""  # OMPL's weights are 1 until computeEdgeWeights is called
    defaults = {child: graph.get("edgedefault") for _, graph, _ in graphs for child in graph}
    edges, parallel_counts = [], Counter[object]()
    for location, edge, values in records:
        with locate_errors(location):
            ends = edge.get("source", ""), edge.get("target", "")
            if missing := [node for node in ends if node not in points]:
                raise ProblemError(f"there is no node {missing[0]!r:.60}")
            text = edge.get("directed") or defaults.get(edge)
            if (is_directed := DIRECTIONS.get(normalize_label(text)) if text else directed) is None:
                raise ProblemError(f"its direction is {text!r:.60}; set 'edgedefault' to 'directed' or 'undirected'")
            if key and key not in values and not (key == "length" and WGS84_PATTERN.search(crs)):  # both in metres
                raise ProblemError(f"it has no {key!r}, which other edges have; give every edge one, in the same unit")
            tail, head = points[ends[0]], points[ends[1]]
            cost = _parse_number(key, values[key], 0) if key in values else _compute_distance(tail, head, crs)
        parallel_counts[pair := ends if is_directed else frozenset(ends)] += 1
        edges.append((edge.get("id") or values.get("key") or str(parallel_counts[pair] - 1), *ends, cost, is_directed))
    return edges, points, is_ompl


def _read_records(root: Element, tag: str) -> list[Record]:
    """Return each element with `tag`, at any depth, in the file's order, with its non-empty values and defaults."""
    names = {key.get("id"): key.get("attr.name") or key.get("id", "?") for key in root.findall("key")}
    keys = [key for key in root.findall("key") if key.get("for", "all") in (tag, "all")]
    defaults, records = [(key.get("id"), key.findtext("default")) for key in keys], []
    for number, element in enumerate(root.iter(tag), 1):
        location = f"{tag} {element.get('id') or number!r:.60}"
        texts = [*defaults, *((data.get("key"), data.text) for data in element.findall("data"))]
        if unknown := [key for key, _ in texts if key not in names]:
            raise ProblemError(f"{location}: no <key> has the id {unknown[0]!r:.60}")
        records.append((location, element, {names[key]: text.strip() for key, text in texts if text and text.strip()}))
    return records


def _find_attribute(records: list[Record], key: str) -> str | None:
    """Return the name under which any of `records` has `key`, or None. An exact match has precedence."""
    names = sorted({name for *_, values in records for name in values if normalize_header(name) == key})
    if len(names) > 1 and key not in names:
        raise ProblemError(f"the attributes {names[0]!r:.60} and {names[1]!r:.60} both mean {key!r}; rename one")
    return key if key in names else next(iter(names), None)


def _parse_number(key: str, text: str, low: float = -MAX_MAGNITUDE) -> float:
    with suppress(ValueError):
        if low <= float(text) <= MAX_MAGNITUDE:
            return float(text)
    raise ProblemError(f"{key!r} must be a finite number{' of at least 0' * (low == 0)}, not {text!r:.60}")


def _read_points(nodes: list[Record]) -> dict[str, Point]:
    points, axes = dict[str, Point](), [_find_attribute(nodes, axis) or axis for axis in "xy"]
    for location, node, values in nodes:
        with locate_errors(location):
            if not (name := node.get("id")) or name in points:
                raise ProblemError("it needs a unique id")
            if (box := node.find("data//Geometry")) is not None:  # from yEd
                values = {axis: box.get(key, "") for axis, key in zip(axes, "xy")} | values
            pairs = [(axis, values[axis]) for axis in axes if values.keys() >= set(axes)]
            pairs = [("coords", text) for text in values["coords"].split(",")] if "coords" in values else pairs
            points[name] = tuple(_parse_number(*pair) for pair in pairs)
    return points


def _compute_distance(tail: Point, head: Point, crs: str) -> float:
    """Return the great-circle distance from `tail` to `head` if `crs` is WGS 84, and else the Euclidean one."""
    if not tail or len(tail) != len(head):
        raise ProblemError("it has no cost, and its nodes have no coordinates from which to compute one")
    may_be_degrees = len(tail) == 2 and all(abs(x) <= 180 and abs(y) <= 90 for x, y in (tail, head))
    if crs and may_be_degrees != bool(WGS84_PATTERN.search(crs)):
        raise ProblemError(f"it has no 'length', and the unit of its coordinates under crs={crs!r:.60} is unknown")
    if not (crs and may_be_degrees):
        return dist(tail, head)
    x1, y1, x2, y2 = map(radians, (*tail, *head))
    haversine = sin((y2 - y1) / 2) ** 2 + cos(y1) * cos(y2) * sin((x2 - x1) / 2) ** 2
    return 2 * EARTH_RADIUS * asin(sqrt(min(haversine, 1)))
