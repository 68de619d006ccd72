"""Amounts, bounds, a packing's queries and the order of offers, from each kind of input to the simulator."""

from functools import cache

import pandas as pd
import pytest

from metaplan import Progress
from metaplan_compiler import Problem, ProblemError, collect, compile_policy, evaluate
from metaplan_compiler.simulation.simulator import make_policy_planner, simulate_worlds

OFFERS = [
    {"name": "ab", "cost": 5.0, "uses": {"a": 1, "b": 1, "van": 2}, "lower_bound": 4.0},
    {"name": "a", "cost": 3.0, "uses": ["a", "van"], "resumable": True},
    {"name": "b", "cost": 3.5, "uses": ["b", "van"]},
]
OUTCOMES = {"ab": 5.0, "a": 3.0, "b": 3.5}
ROWS = [{"world": world, **x, "outcome": OUTCOMES[x["name"]], "effort": 1.0} for world in (1, 2) for x in OFFERS]
QUERIES = [{"world": world, "item": "van", "capacity": world} for world in (1, 2)]
QUERIES += [{"world": world, "item": item, "penalty": 10.0} for world in (1, 2) for item in "ab"]


def make_problem(offers=ROWS, queries=QUERIES, **keys):
    return Problem(master="packing", offers=offers, queries=queries, **keys)


@cache
def compile_days():
    return compile_policy(make_problem(), 0.01, "fallback")


def get_start_keywords(van_count):
    return {"capacities": {"van": van_count}, "penalties": {"a": 10.0, "b": 10.0}}


def describe_worlds(problem):
    instances = problem.worlds.query_instances
    return [(x.constraints, [(y.get_uses(), y.lower_bound, y.resumable) for y in x.offers]) for x in instances]


@pytest.mark.parametrize(
    "cell",
    ["c1 dock*2", "c1, dock * 2", "c1 dock dock", "dock;c1;dock", "{'c1': 1, 'dock': 2}", '{"c1":1,"dock":2.0,"x":0}'],
)
def test_amounts_in_a_cell(cell):
    problem = Problem(master="packing", offers=[{"world": 0, "name": "r", "cost": -1, "uses": cell, "outcome": -1}])
    assert next(problem.worlds.iter_offers()).get_uses() == {"c1": 1, "dock": 2}


def test_csv_files_give_the_same_problem_as_dicts(tmp_path):
    for name, rows in (("offers", ROWS), ("queries", QUERIES)):
        pd.DataFrame(rows).to_csv(tmp_path / f"{name}.csv", index=False)
    assert make_problem("offers.csv", "queries.csv", folder=tmp_path).fingerprint == make_problem().fingerprint
    assert make_problem(queries=QUERIES[1:]).fingerprint != make_problem().fingerprint


@pytest.mark.parametrize(
    ("offer", "query", "message"),
    [
        ({"outcome": 3.9}, {}, "offers, row 1: it costs 3.9, but its 'lower_bound' is 4"),
        ({"uses": "van*1.5"}, {}, "offers, row 1: .*must be an integer"),
        ({"offered_after": "b"}, {}, "offers, row 1: it is offered after 'b', which is no"),
        ({}, {"capacity": 1.5}, "queries, row 1: 'capacity' must be an integer"),
        ({}, {"item": "vam", "capacity": 3}, "queries, row 1: .*did you mean 'van'"),
        ({}, {"world": 2}, "queries, row 2: 'capacity' of 'van' is already given by queries, row 1"),
        ({}, {"world": 3}, "queries, row 1: there is no world '3'"),
    ],
)
def test_invalid_rows_are_located(offer, query, message):
    with pytest.raises(ProblemError, match=message):
        make_problem([ROWS[0] | offer, *ROWS[1:]], [QUERIES[0] | query, *QUERIES[1:]])


def test_named_subproblems_have_bounds_and_queries():
    rows = [{"name": name, "uses": f"{name} van*2", "lower_bound": 1} for name in "ab"]
    master = {"kind": "packing", "required": ["a"], "capacities": {"van": 4}}
    keys = {"subproblems": rows, "master": master, "queries": [{"item": "b", "required": True}]}
    problem = Problem(**keys, worlds={"cost": [[1.0, 2.0]]})
    assert problem.compute_best_costs(problem.read_worlds({"cost": [[3.0, 4.0]]})).tolist() == [7]
    with pytest.raises(ProblemError, match="world 2, sub-problem 'b': its cost is below its 'lower_bound'"):
        Problem(**keys, worlds={"cost": [[1.0, 2.0], [1.0, 0.5]]})


def test_evaluation_includes_penalties():
    evaluation = evaluate(
        compile_days(), make_problem(), offers=ROWS, queries=QUERIES, baselines=["PLAN ALL", "LazySP"]
    )
    assert len(evaluation.rows) >= 4
    assert {row.plan_cost for row in evaluation.rows.values()} == {(13 + 5) / 2}
    with pytest.raises(ProblemError, match="pass them with queries="):
        evaluate(compile_days(), make_problem(), offers=ROWS)


def solve_route(van_count, name):
    yield Progress(1.0, OUTCOMES[name] + 1 if name == "a" else None)
    while name == "a":
        yield 1.0
    return OUTCOMES[name]


def list_offers(van_count):
    return [*OFFERS[:2], OFFERS[2] | {"offered_after": "a"}]


def test_collect_keeps_constraints_order_and_cut_off_runs(tmp_path):
    keywords = {"seed": 1, "query": get_start_keywords, "offers": list_offers, "workers": 1, "cutoff": 3}
    problem = Problem(master="packing", worlds=collect([], int, solve_route, 2, tmp_path / "days.npz", **keywords))
    assert describe_worlds(problem) == describe_worlds(make_problem())
    _, resumable, last = problem.worlds.query_instances[0].offers
    assert (resumable.cut_off, resumable.outcome, resumable.effort, last.offered_after) == (True, 4.0, 3.0, "a")
    assert problem.worlds.get_curve(0, 1) == ((1.0, 4.0),)


def test_logs_keep_constraints_order_and_cut_off_runs(tmp_path):
    for van_count in (1, 2):
        episode = compile_days().start(**get_start_keywords(van_count), log=tmp_path / "log.jsonl")
        for offer in OFFERS[:2]:
            episode.offer(**offer)
        episode.ask()
        episode.pause("a", 2.0, 4.0)
        episode.tell("ab", 5.0)
        episode.offer(**OFFERS[2])
        episode.plan()
    problem = Problem(master="packing", worlds=tmp_path / "log.jsonl")
    assert describe_worlds(problem) == describe_worlds(make_problem())
    offers = problem.worlds.query_instances[0].offers
    assert [(x.offered_after, x.cut_off) for x in offers] == [(None, False), (None, True), ("ab", False)]


def test_offer_is_made_only_after_its_trigger_is_solved():
    """The policy never needs `poor`, so it never sees `hidden`. `last` is offered when no plan is left."""
    triggers = {"poor": None, "hidden": "poor", "first": None, "second": "first"}
    costs = {"poor": 9.0, "hidden": 1.0, "first": 5.0, "second": 3.0}
    rows = [{"world": 0, "name": x, "cost": costs[x], "outcome": costs[x], "offered_after": triggers[x]} for x in costs]
    rows += [{"world": 1, "name": "probe", "probe": True, "outcome": 0.0}]
    rows += [{"world": 1, "name": "last", "cost": 2.0, "outcome": 2.0, "offered_after": "probe"}]
    problem = Problem(master="choice", offers=rows)
    policy = compile_policy(problem, 0.01, "fallback")
    hosts = list(simulate_worlds(make_policy_planner(policy), problem.worlds))
    assert [list(host.episode.outcomes) for host in hosts] == [["first", "second"], ["probe", "last"]]
    results = evaluate(policy, problem, baselines=["LazySP", "posterior sampling"]).rows
    assert (results["LazySP"].plan_cost, results["LazySP"].effort) == (2.5, 2)
    assert results["posterior sampling"].plan_cost == 3.5  # it stops at its first feasible plan
