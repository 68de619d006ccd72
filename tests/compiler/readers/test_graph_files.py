import json
from math import inf

import networkx as nx
import pytest

import metaplan
from metaplan_compiler import Problem, ProblemError, collect, compile_policy, load_problem, read_graph
from metaplan_compiler.evaluation.charts import read_node_coordinates

POINTS = {0: [0, 0], 1: [3, 4], 2: [3, 0]}


def write_nav2_graph(path, *edges, frames=(None, None, None), extra_features=()):
    nodes = [
        {"properties": {"id": node, "frame": frames[node]}, "geometry": {"type": "Point", "coordinates": point}}
        for node, point in POINTS.items()
    ]
    lines = [
        {"properties": {"id": label, "startid": a, "endid": b, **dict(*extra)}, "geometry": {"type": "MultiLineString"}}
        for label, a, b, *extra in edges
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": [*lines, *nodes, *extra_features]}))
    return path


def get_costs(graph):
    return {row["name"]: row["cost"] for row in graph.subproblems}


def test_nav2_graph_is_directed_with_default_costs_and_duplicate_ids(tmp_path):
    fixed_cost = {"cost": 9, "overridable": False}
    edges = (10, 0, 1), (11, 1, 0, fixed_cost), (12, 0, 2, fixed_cost | {"overridable": True}), (12, 2, 1), (13, 1, 2)
    graph = read_graph(write_nav2_graph(tmp_path / "g.geojson", *edges))
    assert graph.directed and get_costs(graph) == {"10": 5, "11": 9, "12:0-2": 3, "12:2-1": 4, "13": 4}
    (tmp_path / "p.toml").write_text('subproblems = "g.geojson"\nmaster = "path"\nworlds = "w.npz"')
    collect(tmp_path / "p.toml", int, lambda seed, name: get_costs(graph)[name], 3, tmp_path / "w.npz", workers=1)
    problem = load_problem(tmp_path / "p.toml")
    plan = compile_policy(problem, 0.01, "fallback").run((get_costs(graph) | {"10": inf}).get, start=0, goal=1)
    assert plan.subproblems == ("12:0-2", "12:2-1") and read_node_coordinates(problem)["1"] == [3, 4]


def test_nav2_cost_is_overridable_by_default_and_other_shapes_are_skipped(tmp_path):
    zones = [{"properties": {"id": 3}, "geometry": {"type": "Polygon"}}, {"properties": None, "geometry": None}]
    path = write_nav2_graph(tmp_path / "g.geojson", (10.0, 0, 1, {"cost": 100}), extra_features=zones)
    assert get_costs(read_graph(path)) == {"10": 5}


def test_nav2_length_requires_one_frame(tmp_path):
    path, frames = tmp_path / "g.geojson", (None, "map", "dock")
    write_nav2_graph(path, (10, 0, 1), (11, 1, 2, {"cost": 9, "overridable": False}), frames=frames)
    assert get_costs(read_graph(path)) == {"10": 5, "11": 9}
    with pytest.raises(ProblemError, match="feature 2: its nodes are in the frames 'map' and 'dock'"):
        read_graph(write_nav2_graph(path, (10, 0, 1), (11, 1, 2), frames=frames))


NODES = '<node id="a"/><node id="b"/><node id="c"/>'


def format_data(**values):
    return "".join(f'<data key="{key}">{value}</data>' for key, value in values.items())


def format_edge(label, ends, attributes="", **values):
    return f'<edge id="{label}" source="{ends[0]}" target="{ends[1]}" {attributes}>{format_data(**values)}</edge>'


def format_nodes(*points):
    return "".join(f'<node id="{name}">{format_data(x=x, y=y)}</node>' for name, (x, y) in zip("abc", points))


def write_graphml(directory, *elements, default="directed", keys='<key id="w" attr.name="weight"/>', encoding="utf-8"):
    keys += "".join(f'<key id="{name}" attr.name="{name}"/>' for name in ("length", "x", "y", "crs"))
    graph = f'<graph edgedefault="{default}">{"".join(elements)}</graph>'
    text = f'<graphml xmlns="http://graphml.graphdrawing.org/xmlns">{keys}{graph}</graphml>'
    (directory / "g.graphml").write_text(f'<?xml version="1.0" encoding="{encoding}"?>{text}', encoding)
    return directory / "g.graphml"


def list_arcs(graph):
    return [(row["name"], row["from"] + row["to"], row["cost"]) for row in graph.subproblems if "from" in row]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "iso-8859-1"])
def test_graphml_keeps_the_order_and_orientation_of_all_edges(encoding, tmp_path):
    group = f'<node id="g"><graph edgedefault="undirected"><node id="d"/>{format_edge("é", "db", w=2)}</graph></node>'
    elements = format_edge("z", "cb", w=1), group, format_edge("r", "ba", w=3), format_edge("r", "ba", w=4)
    graph = read_graph(write_graphml(tmp_path, NODES, *elements, default="undirected", encoding=encoding))
    assert not graph.directed
    assert list_arcs(graph) == [("z", "cb", 1), ("é", "db", 2), ("r:a-b", "ba", 3), ("r:a-b:2", "ba", 4)]


@pytest.mark.parametrize(("default", "directed"), [("directed", None), ("undirected", True)])
def test_undirected_edge_is_two_arcs_in_a_directed_graph(default, directed, tmp_path):
    edges = format_edge("p", "ab", 'directed="false"', w=1), format_edge("q", "bc", 'directed="1"', w=2)
    graph = read_graph(write_graphml(tmp_path, NODES, *edges, default=default), directed=directed)
    assert graph.directed and list_arcs(graph) == [("p:a-b", "ab", 1), ("p:b-a", "ba", 1), ("q", "bc", 2)]


def test_edge_with_the_id_of_a_checked_node_is_renamed(tmp_path):
    path = write_graphml(tmp_path, NODES, format_edge("a", "cb", w=1), format_edge("p", "ab", w=1))
    assert list(get_costs(read_graph(path, check_nodes=True))) == ["a", "b", "c", "a:c-b", "p"]


def test_cost_key_is_normalized_and_has_a_default(tmp_path):
    keys = '<key id="w" attr.name="Weight (s)"><default>6</default></key>'
    path = write_graphml(tmp_path, NODES, format_edge("p", "ab", w=2), format_edge("q", "bc", length=9), keys=keys)
    assert get_costs(read_graph(path)) == {"p": 2, "q": 6}


@pytest.mark.parametrize(
    ("crs", "points", "length", "expected"),
    [
        ("epsg:4326", [(10, 48), (10.01, 48), (10.01, 48.01)], 750, [750, 1337.9]),
        ("+init=EPSG:4326", [(10, 48), (10.01, 48), (10.01, 48.01)], "", [744.0, 1337.9]),
        ("EPSG:32632", [(500, 0), (503, 0), (503, 4)], "", [3, 5]),
        ("", [(0, 0), (3, 0), (3, 4)], "", [3, 5]),
    ],
)
def test_distance_follows_the_coordinate_system(crs, points, length, expected, tmp_path):
    edges = format_edge("p", "ab", length=length), format_edge("q", "ac")
    graph = read_graph(write_graphml(tmp_path, format_data(crs=crs), format_nodes(*points), *edges))
    assert list(get_costs(graph).values()) == pytest.approx(expected, abs=0.1)


def test_yed_geometry_gives_coordinates(tmp_path):
    node = (
        '<node id="{}"><data key="w"><y:ShapeNode xmlns:y="y"><y:Geometry x="{}" y="{}"/></y:ShapeNode></data></node>'
    )
    path = write_graphml(tmp_path, node.format("a", 0, 0), node.format("b", 3, 4), format_edge("p", "ab"))
    assert get_costs(read_graph(path)) == {"p": 5}


@pytest.mark.parametrize(
    ("elements", "message"),
    [
        ([format_edge("q", "bc", length=5)], "edge 'q': it has no 'weight', which other edges have"),
        ([format_edge("q", "bc")], "edge 'q': it has no 'weight'"),
        ([format_edge("q", "bd", w=1)], "edge 'q': there is no node 'd'"),
        ([format_edge("q", "bc", w="1,5")], "edge 'q': 'weight' must be a finite number.*'1,5'"),
        ([format_edge("q", "bc", v=1)], "edge 'q': no <key> has the id 'v'"),
        ([format_edge("q", "bc", 'directed="both"', w=1)], "edge 'q': its direction is 'both'"),
        (['<node id="a"/>'], "node 'a': it needs a unique id"),
        (['<node id="A"/>', format_edge("q", "Ab", w=1)], "the nodes 'a' and 'A' differ only"),
        (["<hyperedge/>"], "<hyperedge>, which is not supported"),
        (["</graph><graph>"], "2 top-level <graph> elements"),
    ],
)
def test_ambiguous_graphml_is_rejected(elements, message, tmp_path):
    nodes = format_nodes(*POINTS.values())
    with pytest.raises(ProblemError, match=rf"g\.graphml.*{message}"):
        read_graph(write_graphml(tmp_path, nodes, format_edge("p", "ab", w=1), *elements))


def test_coordinates_of_unknown_unit_are_rejected(tmp_path):
    elements = format_data(crs="epsg:4269"), format_nodes((10, 48), (11, 48)), format_edge("p", "ab")
    with pytest.raises(ProblemError, match="crs='epsg:4269' is unknown"):
        read_graph(write_graphml(tmp_path, *elements))


def test_missing_edgedefault_requires_directed(tmp_path):
    path = write_graphml(tmp_path, NODES, format_edge("p", "ba", w=1), default="")
    assert list_arcs(read_graph(path, directed=True)) == [("p", "ba", 1)]
    with pytest.raises(ProblemError, match="set 'edgedefault'"):
        read_graph(path)


def test_opposite_arcs_of_unequal_cost_are_rejected_when_undirected(tmp_path):
    path = write_graphml(tmp_path, NODES, format_edge("up", "ab", w=5), format_edge("down", "ba", w=1))
    with pytest.raises(ProblemError, match="'up' from 'a' has no opposite of the same cost"):
        read_graph(path, directed=False)


def write_ompl_graph(path, weights, pairs=((0, 1), (1, 0), (2, 1), (1, 2))):
    keys = '<key id="a" for="node" attr.name="coords" attr.type="string"/>'
    keys += '<key id="b" for="edge" attr.name="weight" attr.type="double"/>'
    nodes = [f'<node id="n{node}"><data key="a">{x},{y},0</data></node>' for node, (x, y) in POINTS.items()]
    edges = [
        f'<edge id="e{index}" source="n{a}" target="n{b}"><data key="b">{weight}</data></edge>'
        for index, ((a, b), weight) in enumerate(zip(pairs, weights))
    ]
    path.write_text(f'<graphml>{keys}<graph edgedefault="directed">{"".join(nodes + edges)}</graph></graphml>')
    return path


def test_ompl_opposite_arcs_are_merged_and_default_weights_are_replaced(tmp_path):
    for weights, expected in (([2, 2, 7, 7], {"e0": 2, "e2": 7}), ([1] * 4, {"e0": 5, "e2": 4})):
        graph = read_graph(write_ompl_graph(tmp_path / "g.graphml", weights))
        assert not graph.directed and get_costs(graph) == expected
    assert len(read_graph(tmp_path / "g.graphml", directed=True).subproblems) == 4
    assert read_graph(write_ompl_graph(tmp_path / "g.graphml", [2, 2, 7, 8])).directed


def test_check_nodes_makes_nodes_prerequisites(tmp_path):
    keys = {"subproblems": write_ompl_graph(tmp_path / "g.graphml", [1] * 4), "master": "path", "check_nodes": True}
    episode = compile_policy(Problem(**keys, worlds={"feasible": [[True] * 5]}), 0.1, "fallback").start(
        start="n0", goal="n2"
    )
    episode.tell("n1", inf)
    assert episode.reason == "infeasible"


def test_osmnx_string_numbers_and_edge_keys_are_parsed(tmp_path):
    streets = nx.MultiDiGraph()
    streets.add_nodes_from((node, {"x": str(x), "y": str(y)}) for node, (x, y) in POINTS.items())
    streets.add_edges_from(
        (a, b, {"length": length}) for a, b, length in [(0, 1, "80.5"), (0, 1, "95"), (1, 0, "80.5"), (1, 2, "7")]
    )
    nx.write_graphml(streets, tmp_path / "g.graphml")
    graph = read_graph(tmp_path / "g.graphml")
    assert graph.directed and get_costs(graph) == {"0:0-1": 80.5, "1:0-1": 95, "0:1-0": 80.5, "0:1-2": 7}


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda directory: write_nav2_graph(directory / "g.geojson", (10, 0, 7)), "feature 1: there is no node '7'"),
        (lambda directory: write_nav2_graph(directory / "g.geojson"), "no edges"),
        (lambda directory: write_nav2_graph(directory / "g.geojson", (9, 0, 1, {"overridable": False})), "above 0"),
        (
            lambda directory: write_nav2_graph(
                directory / "g.geojson", extra_features=[{"properties": {"startid": 0}}]
            ),
            "feature 4: it has a 'startid'",
        ),
        (lambda directory: write_ompl_graph(directory / "g.graphml", [-1]), "edge 'e0'.*at least 0"),
        (lambda directory: write_ompl_graph(directory / "g.graphml", ["inf"]), "edge 'e0'.*weight"),
        (lambda directory: write_ompl_graph(directory / "g.graphml", ["<"]), "not valid GraphML.*line 1"),
        (lambda directory: write_ompl_graph(directory / "g.geojson", [1]), "not valid JSON"),
    ],
)
def test_error_names_the_file_and_cause(write, message, tmp_path):
    with pytest.raises(ProblemError, match=rf"g\.g.*{message}"):
        read_graph(write(tmp_path))


def test_unpaired_arc_is_rejected_when_undirected(tmp_path):
    pair = (10, 0, 1), (11, 1, 0)
    with pytest.raises(ProblemError, match="'12' from '1' has no opposite"):
        read_graph(write_nav2_graph(tmp_path / "g.geojson", *pair, (12, 1, 2)), directed=False)
    graph = read_graph(write_nav2_graph(tmp_path / "g.geojson", *pair, (12, 1, 2), (13, 2, 1)), directed=False)
    keys = {"subproblems": graph.subproblems, "master": {"kind": "path", "directed": False}}
    episode = compile_policy(Problem(**keys, worlds={"feasible": [[True, True]]}), 1).start(start=2, goal="dock")
    episode.offer("in", 1.0, ends=("dock", 0))
    assert episode.nodes() is None
    metaplan.run(episode, lambda name: 1.0)
    assert episode.nodes() == ("2", "1", "0", "dock")
