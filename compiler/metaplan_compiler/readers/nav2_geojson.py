"""Parser of Nav2's route graphs. The defaults are those of nav2_route's GeoJSON loader."""

import json
from math import dist
from typing import IO, Annotated, Any

from pydantic import BeforeValidator, Field

from ..utils.errors import ProblemError
from .cells import format_label
from .schema import Items, Name, NonNegative, Number, Schema, locate_errors, validate

Identifier = Annotated[Name, BeforeValidator(lambda x: format_label(x) if isinstance(x, float) else x)]


class _Feature(Schema, extra="ignore"):
    properties: dict[str, Any] = Field({})
    geometry: dict[str, Any] = Field({})


class _FeatureCollection(Schema, extra="ignore"):
    features: Items[_Feature]


class _Node(Schema, extra="ignore"):
    id: Identifier
    coordinates: list[Number] = Field(min_length=2)
    frame: str = "map"


class _Edge(Schema, extra="ignore"):
    id: Identifier
    startid: Identifier
    endid: Identifier
    cost: NonNegative = 0.0
    overridable: bool = True


def parse_geojson(file: IO[bytes]) -> tuple[list[Any], dict[str, tuple[float, ...]], bool]:
    """Return the fields of each `Edge` of `file`, each node's coordinates, and False; or raise `ProblemError`."""
    try:
        root = json.load(file)
    except (ValueError, RecursionError) as error:
        raise ProblemError(f"it is not valid JSON: {error}") from None
    features, nodes, edges = list(enumerate(validate(_FeatureCollection, root).features, 1)), dict[str, _Node](), []
    for number, feature in sorted(features, key=lambda item: item[1].geometry.get("type") != "Point"):
        with locate_errors(f"feature {number}"):
            if (shape := feature.geometry.get("type")) == "Point":
                node = validate(_Node, feature.properties | {"coordinates": feature.geometry.get("coordinates")})
                if nodes.setdefault(node.id, node) != node:
                    raise ProblemError(f"another node has the id {node.id!r:.60}")
            elif shape in ("LineString", "MultiLineString"):
                edge = validate(_Edge, feature.properties)
                edges.append((edge.id, edge.startid, edge.endid, _compute_cost(edge, nodes)))
            elif feature.properties.get("startid") is not None:
                raise ProblemError(f"it has a 'startid', but its geometry is {shape!r:.60}, not a LineString")
    return edges, {name: tuple(node.coordinates[:2]) for name, node in nodes.items()}, False


def _compute_cost(edge: _Edge, nodes: dict[str, _Node]) -> float:
    """Return the cost of `edge` if it is not overridable, and else the distance between its nodes."""
    if missing := [name for name in (edge.startid, edge.endid) if name not in nodes]:
        raise ProblemError(f"there is no node {missing[0]!r:.60}")
    if not (edge.overridable or edge.cost):
        raise ProblemError("'overridable' is false, so Nav2 requires a 'cost' above 0")
    tail, head = nodes[edge.startid], nodes[edge.endid]
    if edge.overridable and (tail.frame or "map") != (head.frame or "map"):
        raise ProblemError(f"its nodes are in the frames {tail.frame!r:.60} and {head.frame!r:.60}; transform one")
    return dist(tail.coordinates[:2], head.coordinates[:2]) if edge.overridable else edge.cost
