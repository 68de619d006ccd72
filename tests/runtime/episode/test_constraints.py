from functools import cache
from math import inf

import pytest

import metaplan
from metaplan import UsageError
from metaplan.drift import compute_signals
from metaplan.masters.packing import MAX_ITEMS
from metaplan.serialization.container import decode_artifact
from metaplan_compiler import Problem, compile_policy


@cache
def compile_packing():
    """Each row is feasible half of the time. `a` and `b` have fixed costs, and `c` has only a lower bound."""
    rows = [
        {"name": "a", "outcomes": [-10, inf], "uses": {"van": 1, "dock": 4}},
        {"name": "b", "outcomes": [-8, inf], "uses": ["van", *["dock"] * 4]},
        {"name": "c", "outcomes": [-5, -4], "uses": ["van", "anna"], "lower_bound": -6},
    ]
    master = {"kind": "packing", "capacities": {"van": 3, "dock": 7}}
    problem = Problem(subproblems=[row | {"probabilities": [0.5, 0.5]} for row in rows], master=master)
    return metaplan.Policy.unpack(decode_artifact(compile_policy(problem, 0.01, "exact").to_bytes()))


def run_episode(**keywords):
    metaplan.run(episode := compile_packing().start(**keywords), {"a": -10.0, "b": -8.0, "c": -5.0}.get)
    return episode


@pytest.mark.parametrize(
    ("keywords", "names", "cost", "tier"),
    [
        ({}, "ac", -15, "tree"),
        ({"capacities": {"Van": 3}, "penalties": {"anna": 0}, "required": []}, "ac", -15, "tree"),
        ({"capacities": {"dock": 8}}, "abc", -23, "fallback"),
        ({"capacities": {"van": 1}, "required": "anna"}, "c", -5, "fallback"),
        ({"capacities": {"van": 1}, "penalties": {"anna": 2, "bo": 1}}, "a", -7, "fallback"),
        ({"capacities": {"van": 0}, "penalties": {"dock": 2}}, "", 2, "fallback"),
    ],
)
def test_tree_is_followed_only_under_the_compiled_master(keywords, names, cost, tier):
    episode = run_episode(**keywords)
    assert (episode.plan().subproblems, episode.plan().cost) == (tuple(names), cost)
    assert episode.explain()[0].tier == tier


def test_penalty_saving_sums_the_penalties_of_a_row():
    episode = compile_packing().start(penalties={"anna": 2, "van": 3, "bo": 7})
    episode.offer("d", -1.0, uses=["BO"])
    assert list(map(episode.search.get_penalty_saving, range(4))) == [3, 3, 5, 7]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"capacities": {"van": 1.5}}, "capacity of 'van' must be an integer"),
        ({"capacities": {"van": -1}}, "at least 0"),
        ({"capacities": {"vann": 2}}, "did you mean 'van'"),
        ({"capacities": {"van": 2, "VAN": 1}}, "twice"),
        ({"penalties": ["anna"]}, "must be a mapping"),
        ({"penalties": {"anna": inf}}, "list the item in required"),
        ({"penalties": dict.fromkeys(range(MAX_ITEMS), 1)}, "over the limit"),
        ({"required": {"anna": False}}, "must be a list"),
        ({"max_gap": -0.1}, "at least 0"),
    ],
)
def test_start_rejects_invalid_keywords(keywords, message):
    with pytest.raises(UsageError, match=message):
        compile_packing().start(**keywords)


def test_offer_over_the_item_limit_is_rejected_and_changes_nothing():
    episode = compile_packing().start()
    episode.offer("wide", -1.0, uses=[f"Item{index}" for index in range(MAX_ITEMS - 4)])
    with pytest.raises(UsageError, match="4,097 items"):
        episode.offer("last", -1.0, uses=["x", "y"])
    episode.offer("last", -1.0, uses=["z", "item0", "van"])
    episode.tell("last", -1.0)
    assert episode.plan().subproblems == ("last",)


def test_outcome_below_its_lower_bound_is_rejected():
    episode = compile_packing().start()
    episode.offer("d", 1.0, uses=[], lower_bound=0.3, resumable=True)
    for call in (lambda: episode.tell("c", -6.1), lambda: episode.tell("d", 0.2), lambda: episode.pause("d", 1, 0.2)):
        with pytest.raises(UsageError, match="its lower_bound is"):
            call()
    assert episode.effort == 0
    episode.tell("d", 0.3 - 1e-9)
    assert list(episode.outcomes) == ["d"]


def test_fixed_cost_is_a_bound_until_an_outcome_contradicts_it():
    with pytest.raises(UsageError, match="fixed cost"):
        compile_packing().start(max_gap=0.1).tell("a", -11.0)
    episode = compile_packing().start()
    assert episode.lower_bound == -16
    episode.tell("a", -11.0)
    assert (episode.lower_bound, episode.gap) == (-inf, inf)


def test_drift_replay_uses_the_constraints_of_the_episode():
    episode = compile_packing().start(capacities={"dock": 8})
    episode.tell("c", -5.0)
    metaplan.run(episode, {"a": -10.0, "b": -8.0}.get)
    assert compute_signals(episode) == compute_signals(run_episode(capacities={"dock": 8}))
    assert compute_signals(episode)["solves"] == 3
