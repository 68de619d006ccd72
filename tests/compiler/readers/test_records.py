"""The rows of sub-problems, offers and queries: their labels, absent values and ignored columns."""

from math import inf
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from metaplan_compiler import Problem, ProblemError, compile_policy
from metaplan_compiler.cli import compile_policy as compile_command
from metaplan_compiler.pipeline.model_selection import filter_scored_worlds
from metaplan_compiler.readers.problem_file import read_problem_outline

PATH = {"kind": "path", "directed": False}
ARCS = "name,from,to,cost\na,dock,bay,1\nb,bay,shelf,1\n"
ROUTES = "name,cost,uses\na,-5,anna bo\nb,-5,bo cy\n"
OFFERS = "world,name,cost,uses,feasible\nmon,a,-5,anna van,yes\nmon,b,-4,bo van,no\n"


@pytest.fixture
def read_csv(tmp_path):
    def read_problem(key, text, master, **keys):
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        worlds = {"worlds": {"feasible": np.ones((2, 2), bool)}} if key == "subproblems" else {}
        return Problem(**{key: tmp_path / "t.csv"}, master=master, **worlds, **keys)

    return read_problem


@pytest.mark.parametrize(
    ("key", "text", "master", "message"),
    [
        ("subproblems", ARCS.replace("b,bay", "b,Bay"), PATH, "line 3.*the nodes 'bay' and 'Bay' differ only"),
        ("subproblems", ARCS.replace("b,bay", "A,bay"), PATH, "line 3.*the sub-problems 'a' and 'A' differ only"),
        ("subproblems", ARCS.replace("shelf", ""), PATH, "line 3.*'to' is missing"),
        ("subproblems", ROUTES.replace("bo cy", "Bo cy"), "packing", "line 3.*the items 'bo' and 'Bo' differ only"),
        ("subproblems", ROUTES.replace("bo cy", ""), "packing", "line 3.*needs 'uses'"),
        ("subproblems", ROUTES, {"kind": "packing", "capacities": {"bo": 2, "BO": 3}}, "'bo' and 'BO' differ only"),
        ("offers", OFFERS.replace("mon,b", "Mon,A"), "packing", "line 3: 'A' cannot be offered.* named 'a'"),
        ("offers", OFFERS.replace("bo van", ""), "packing", "line 3: it has no 'uses'"),
        ("offers", OFFERS.replace("uses", "items"), "packing", r"has no 'uses'.*ignored columns are \['items'\]"),
        ("offers", "world,name,price,outcome\n0,a,2,3\n", "choice", "line 2: it has no 'cost'"),
        ("offers", "world,name,cost,outcome\n0,a,2,3\n0,b,,4\n", "choice", "line 3: it has no 'cost'"),
        ("offers", "world,name,cost,requires\n0,a,2,b\n0,b,2,\n", "choice", "line 2: it requires 'b', which is no"),
        ("offers", "world,name,cost,load,Load\n0,a,2,3,4\n", "choice", "'load' and 'Load' have the same name"),
    ],
)
def test_invalid_table_is_rejected(read_csv, key, text, master, message):
    with pytest.raises(ProblemError, match=message):
        read_csv(key, text, master)


def test_references_resolve_to_the_defined_spelling(read_csv):
    text = "name,from,to,cost,requires\nLeg,Dock,caf\xe9,1,\nb,cafe\u0301,shelf,1,LEG\n"
    problem = read_csv("subproblems", text, PATH | {"start": "dock", "goal": " SHELF"})
    master = problem.structure.master
    assert (list(master.labels), master.start, master.goal) == (["Dock", "caf\xe9", "shelf"], 0, 2)
    assert problem.subproblems[1].requires == ("Leg",)
    master = read_csv("subproblems", ROUTES, {"kind": "packing", "capacities": {"BO": 2}}).structure.master
    assert dict(zip(master.labels, master.capacities)) == {"anna": 1, "bo": 2, "cy": 1}


def test_offers_join_one_world_in_any_spelling(read_csv):
    problem = read_csv("offers", OFFERS.replace("mon,b", "MON ,b"), "packing")
    assert [len(instance.offers) for instance in problem.worlds.query_instances] == [2]


def test_empty_list_and_prerequisite_need_no_items(read_csv):
    assert read_csv("subproblems", ROUTES.replace("bo cy", "[]"), "packing").subproblems[1].uses == ()
    text = "world,name,cost,uses,requires,feasible\n0,gate,,,,yes\n0,a,-1,van,gate,yes\n0,b,-1,[],,yes\n"
    assert [offer.uses for offer in read_csv("offers", text, "packing").worlds.iter_offers()] == [None, ("van",), ()]


def test_unused_item_is_rejected_unless_it_has_the_default_capacity(read_csv):
    for keys in ({"capacities": {"vans": 2}}, {"capacities": {"van": 2, "trailer": 2}}, {"required": ["cy"]}):
        with pytest.raises(ProblemError, match="no sub-problem or training offer uses"):
            read_csv("offers", OFFERS, {"kind": "packing", **keys})
    master = read_csv("offers", OFFERS, {"kind": "packing", "capacities": {"van": 2, "cy": 1}}).structure.master
    assert master.capacities == (2, 1)


def test_columns_of_numbers_or_booleans_are_features(read_csv):
    text = "world,name,cost,outcome,Load (kg),urgent,heading,slot\n0,a,2,3,7,y,N,08:00\n0,b,2,3,,n,S,09:00\n"
    problem = read_csv("offers", text, "choice")
    assert [offer.features for offer in problem.worlds.iter_offers()] == [{"Load (kg)": 7, "urgent": 1}, {"urgent": 0}]
    assert list(problem.ignored_columns.values()) == [["heading", "slot"]]


def test_offer_arguments_survive_to_csv(tmp_path):
    arcs = [{"name": "a", "from": "dock", "to": "bay", "cost": 1}]
    keys = {"subproblems": arcs, "master": PATH | {"start": "in", "goal": "bay"}, "worlds": {"feasible": [[True]]}}
    row = {"world": 0, "name": "x", "cost": 2, "ends": ("in", "dock"), "features": {"gap": 0.5}, "end": 9, "outcome": 3}
    pd.DataFrame([row]).to_csv(tmp_path / "o.csv")
    for source in ([row], tmp_path / "o.csv"):
        (offer,) = Problem(**keys, offers=source).worlds.iter_offers()
        assert (offer.ends, offer.features) == (("in", "dock"), {"gap": 0.5, "end": 9})


def test_unknown_column_is_ignored_but_unknown_key_of_a_dict_is_rejected(read_csv):
    problem = read_csv("subproblems", "name,cost,user\na,1,anna\nb,2,bo\n", "choice")
    assert list(problem.ignored_columns.values()) == [["user"]]
    with pytest.raises(ProblemError, match="subproblems, row 2: unknown key 'efort'; did you mean 'effort'"):
        Problem(subproblems=["a", {"name": "b", "efort": 2}], master="choice", worlds={"cost": [[2.5, 3]]})


@pytest.mark.parametrize("keys", [{"subproblems": ["caf\udce9"]}, {"name": "caf\udce9"}, {"context": ["caf\udce9"]}])
def test_name_with_a_lone_surrogate_is_rejected(keys):
    with pytest.raises(ProblemError, match="lone surrogate"):
        Problem(**{"subproblems": ["a"], "master": "choice", "worlds": {"cost": [[2.5]]}} | keys)


def test_problem_with_only_certain_outcomes_has_an_outline_but_does_not_compile():
    problem = Problem(subproblems=[{"name": "a", "cost": 1}], master="choice")
    assert read_problem_outline(problem, False) == (problem.subproblems, [], problem.objective_spec)
    with pytest.raises(ProblemError, match="no outcome is uncertain"):
        compile_policy(problem, 0.1)


def create_chain_problem(queries, world_count):
    arcs = [{"name": f"e{index}", "from": index, "to": index + 1, "cost": 1} for index in range(9)]
    return Problem(subproblems=arcs, master=PATH, worlds={"feasible": np.ones((world_count, 9), bool)}, queries=queries)


@pytest.mark.parametrize("has_world_column", [False, True])
def test_every_query_is_scored_and_each_world_is_stored_once(has_world_column):
    queries = [{"start": 0, "goal": goal, "world": goal % 3 if has_world_column else None} for goal in range(1, 10)]
    problem = create_chain_problem(queries, 3)
    scored = filter_scored_worlds(problem, problem.worlds)
    assert len(problem.worlds) == 3 and scored.get_group_ids().tolist() == [0] * 3 + [1] * 3 + [2] * 3
    assert sorted(problem.compute_best_costs(scored)) == list(range(1, 10))
    queries[0]["goal"] = 5
    assert create_chain_problem(queries, 3).fingerprint != problem.fingerprint


def test_certificate_averages_all_queries_of_each_world():
    queries = [{"world": world, "start": 0, "goal": goal} for world in range(10) for goal in (9, 5, 1)]
    certificate = compile_policy(create_chain_problem(queries, 10), 0.1, "fallback").provenance["certificate"]
    assert certificate["total"] == pytest.approx(5 * 1.1)


@pytest.mark.parametrize(
    ("query", "message"),
    [({"start": 0, "goal": 2}, "its 'world' is empty"), ({"world": 0, "start": 0, "goal": "x"}, ".*node named 'x'")],
)
def test_invalid_query_is_rejected_with_its_row(query, message):
    with pytest.raises(ProblemError, match=f"queries, row 2: {message}"):
        create_chain_problem([{"world": 0, "start": 0, "goal": 1}, query], 1)


def test_compile_command_prints_what_it_read(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("metaplan_compiler.pipeline.compile.run_compilation", lambda *_: SimpleNamespace(policy=None))
    monkeypatch.setattr("metaplan_compiler.export.files.save", lambda *_: [])
    rows = [{"world": n // 2, "name": n, "Cost (EUR)": 2, "outcome": inf, "load": n, "driver": "Bo"} for n in range(4)]
    pd.DataFrame(rows).to_csv("o.csv")
    (tmp_path / "p.toml").write_text('offers = "o.csv"\nmaster = "choice"')
    assert compile_command.main(["p.toml", "--epsilon=0.1", "-o", "out"]) == 0
    expected = ["read 2 worlds, 4 offers", "  the offers' features: 'load'", "  ignored columns of o.csv: 'driver'"]
    assert capsys.readouterr().out.splitlines() == expected
