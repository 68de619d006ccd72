"""The rule by which labels and headers are compared."""

import shutil
import tomllib

import networkx as nx
import pytest
from support import ASSETS

import metaplan
from metaplan.arguments import HeaderIndex, match_header, normalize_header, normalize_label
from metaplan.integrations.networkx import lazy_shortest_path
from metaplan.log import read_log, replay
from metaplan.masters import PackingMaster
from metaplan.model.structure import Structure
from metaplan_compiler import Problem, ProblemError, compile_policy, evaluate, from_networkx
from metaplan_compiler.problem.query_instances import Offer, collect_feature_names

VANS = {"kind": "packing", "capacities": {"van": 1}}
ROADS = {
    "subproblems": [{"name": "road", "from": "Caf\xe9", "to": "Hall", "cost": 1.0}],
    "master": {"kind": "path", "directed": True},
    "context": ["Door width (m)"],
}


@pytest.mark.parametrize(
    ("text", "expected"),
    [(" Dock 1\t", "dock 1"), ("CAFE\u0301", "caf\xe9"), ("Straße", "strasse"), ("van\xa0Dijk\xa0", "van dijk")],
)
def test_normalize_label(text, expected):
    assert normalize_label(text) == normalize_label(expected) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" Cost (EUR) ", "cost"),
        ("Time-window  width[s]", "time_window_width"),
        ("load_(kg)", "load"),
        ("q[0]", "q[0]"),
        ("(none)", "(none)"),
        (3, "3"),
    ],
)
def test_normalize_header(text, expected):
    assert normalize_header(text) == expected


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("Costs (EUR)", "cost"),
        ("use", "uses"),
        ("Probability", "probabilities"),
        ("capacities", "capacity"),
        ("plans", "plans"),
        ("user", None),
    ],
)
def test_match_header(header, expected):
    assert match_header(header, ("cost", "uses", "probabilities", "capacity", "plan", "plans")) == expected


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("Loads", "load_(kg)"),
        ("LOAD [kg]", "load_(kg)"),
        ("load (lb)", None),
        ("Stops", "stops"),
        ("Stop (count)", "stop"),
        ("Pose [X]", "pose[x]"),
        ("pose", None),
        ("lod", None),
    ],
)
def test_header_index_prefers_exact_names_and_respects_units(header, expected):
    assert HeaderIndex(["load_(kg)", "stop", "stops", "pose[x]", "pose[y]"]).find_name(header) == expected


def test_training_features_are_unified_unless_an_offer_has_both():
    rows = [{"Load (kg)": 1, "stop": 1, "stops": 2}, {"loads": 1}, {"LOAD": 1}]
    assert collect_feature_names(Offer("r", features=row) for row in rows) == ["load_(kg)", "stop", "stops"]
    with pytest.raises(ProblemError, match="twice, as 'Load' and as 'load'"):
        collect_feature_names([Offer("r", features={"load": 1, "Load": 2})])


def create_offers(feature="Load (kg)"):
    return [
        {"world": day, "name": f"r{load}", "cost": -3.0, "uses": ["van"], feature: load, "km": 1, "feasible": load < 2}
        for day in range(4)
        for load in range(4)
    ]


def compile_and_reload(problem, directory):
    (directory / "p.msgpack").write_bytes(compile_policy(problem, 0.1, "fallback").to_bytes())
    return metaplan.load(directory / "p.msgpack")


@pytest.fixture(scope="module")
def packing_policy(tmp_path_factory):
    return compile_and_reload(Problem(master=VANS, offers=create_offers()), tmp_path_factory.mktemp("packing"))


@pytest.fixture(scope="module")
def path_policy(tmp_path_factory):
    problem = Problem(**ROADS, worlds={"feasible": [[True]], "context": [[1.0]]})
    return compile_and_reload(problem, tmp_path_factory.mktemp("path"))


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [("van", " VAN", "a"), ("Zo\xeb", "zoe\u0308", "a"), ("van", "van Dijk", "ab"), ("van", "vans", "ab")],
)
def test_items_are_one_only_by_normalization(packing_policy, first, second, expected):
    episode, costs = packing_policy.start(), {"a": -4.0, "b": -3.0}
    for name, item in zip(costs, (first, second)):
        episode.offer(name, costs[name], uses=[item])
        episode.tell(name, costs[name])
    assert sorted(episode.plan().subproblems) == list(expected)


def test_exact_label_wins_over_an_ambiguous_one(packing_policy):
    structure = Structure("p", (), PackingMaster((), (1, 1), (), ("bo", "Bo")))
    episode = packing_policy.replace(structure=structure).start()
    episode.offer("a", -1.0, uses=["Bo", "bo"])
    assert episode.state.table.offers[0].uses == ("Bo", "bo")
    with pytest.raises(metaplan.UsageError, match="'BO' could be 'bo' or 'Bo'"):
        episode.offer("b", -1.0, uses=["BO"])


def test_rejected_offer_leaves_no_spelling(packing_policy):
    episode = packing_policy.start()
    with pytest.raises(metaplan.UsageError, match="must be text"):
        episode.offer("a", -1.0, uses=["ANNA", None])
    episode.offer("a", -1.0, uses=["Anna", "anna"])
    assert episode.state.table.offers[0].uses == ("Anna",)


def test_uses_is_required_if_every_training_offer_had_items(packing_policy):
    episode = packing_policy.start()
    with pytest.raises(metaplan.UsageError, match="'a' has no uses="):
        episode.offer("a", -3.0)
    episode.offer("a", -3.0, uses=[])
    episode.offer("b", probe=True)
    offers = [row | {"uses": ["van"] * (row["name"] != "r0")} for row in create_offers()]
    assert not compile_policy(Problem(master=VANS, offers=offers), 0.1, "fallback").priors.offer_model.requires_uses


def test_features_are_matched_as_headers(packing_policy):
    episode = packing_policy.start()
    for name, features in enumerate([{"Load (kg)": 3}, {"loads": 3, "note": None}, {}]):
        episode.offer(str(name), -3.0, uses=["van"], features=features)
    first, second, missing = (offer.probability for offer in episode.state.table.offers)
    assert first == second < missing


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"km": 1, "weight": 1}, "'weight', which the policy was not trained on"),
        ({"km": 1, "load": 1, "new": 1}, "'new', which the policy was not trained on"),
        ({"load (lb)": 1}, r"did you mean 'load_\(kg\)'"),
        ({"load": 1, "Load (kg)": 2}, "twice, as 'load' and as"),
    ],
)
def test_unknown_or_repeated_feature_is_rejected(packing_policy, features, message):
    with pytest.raises(metaplan.UsageError, match=message):
        packing_policy.start().offer("a", -3.0, uses=["van"], features=features)


def test_evaluation_rejects_a_renamed_feature(packing_policy):
    with pytest.raises(ProblemError, match=r"'weight'.* and lack 'load_\(kg\)'"):
        evaluate(packing_policy, Problem(master=VANS, offers=create_offers("weight")), baselines=())


def test_nodes_of_queries_and_offers_are_normalized(path_policy):
    episode = path_policy.start(start="Dock", goal="hall ")
    episode.offer("join", 1.0, ends=("DOCK", "cafe\u0301"))
    metaplan.run(episode, lambda name: 1.0)
    assert episode.nodes() == ("Dock", "Caf\xe9", "Hall")
    episode.query("dock", "CAF\xc9")
    episode.offer("join", 1.0, ends=("DOCK", "Caf\xe9"))
    metaplan.run(episode, lambda name: 1.0)
    assert episode.nodes() == ("dock", "Caf\xe9")


def test_context_and_controller_features_are_matched_as_headers(path_policy):
    assert path_policy.start(context={"door_width": 2.0}).state.context == {0: 2.0}
    assert metaplan.load(ASSETS / "v2" / "controller.msgpack").choose({" X": 0.9}) == "high"
    with pytest.raises(metaplan.UsageError, match="'door_width' and 'Door-Widths' name the same context value"):
        path_policy.start(context={"door_width": 2.0, "Door-Widths": 3.0})
    with pytest.raises(metaplan.UsageError, match="no context named 'door_wdth'"):
        path_policy.start(context={"door_wdth": 2.0})


def test_released_log_keeps_its_nodes_and_unknown_features(tmp_path):
    """Release 0.2.0 accepted an additional feature, and distinguished a new node "A" from the node "a"."""
    policy, log = metaplan.load(ASSETS / "v2" / "doors.msgpack"), tmp_path / "log.jsonl"
    episode = policy.start(start="dock", goal="A", log=log)
    episode.offer("join", 0.5, ends=("dock", "A"), features={"load": 0.1})
    metaplan.run(episode, lambda name: 0.5)
    log.write_text(log.read_text().replace('"load":', '"new":1.0,"load":'))
    assert read_log(log)[0]["events"][1]["features"] == {"new": 1.0, "load": 0.1}
    assert replay(read_log(log)[0], policy.replace(has_exact_nodes=False)).nodes() == ("dock", "A")
    shutil.copy(ASSETS / "v2" / "doors.csv", tmp_path)
    problem = Problem(**tomllib.loads((ASSETS / "v2" / "doors.toml").read_text()) | {"worlds": log}, folder=tmp_path)
    assert problem.get_world_view(problem.worlds, 0).master.state.query.goals == ("A",)
    assert compile_policy(problem, 0.3, "fallback").priors.fitted_offer_model is not None


def test_networkx_nodes_that_differ_in_case_stay_distinct():
    graph = nx.path_graph(["a", "b", "A"])
    policy = compile_policy(from_networkx(graph, worlds={"feasible": [[True, True]]}), 0.1, "fallback")
    assert lazy_shortest_path(graph, "a", "A", lambda tail, head: True, policy).nodes == ["a", "b", "A"]
