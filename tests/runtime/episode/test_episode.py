import ctypes
import random
import subprocess
import sys
import time
from math import inf, nan

import numpy as np
import pytest
from support import POLICIES, Clock, load_shipped_policy, load_shipped_problem, make_choice_problem

import metaplan
from metaplan import UsageError
from metaplan.model.tree import NO_TREE
from metaplan_compiler import compile_policy


def test_runtime_imports_only_msgpack():
    code = "import sys; a = set(sys.modules); import metaplan; metaplan.load(sys.argv[1], 1).run(lambda name: 0)\n"
    code += "print(*{m.split('.')[0] for m in set(sys.modules) - a} - sys.stdlib_module_names)"
    loaded = subprocess.check_output([sys.executable, "-c", code, POLICIES / "arcs8"], text=True).split()
    assert {name for name in loaded if "cython" not in name} == {"metaplan", "msgpack"}


def test_plan_is_in_travel_order_with_fragments():
    plan = load_shipped_policy("arcs4", 0.1).run(lambda name: (0 if "B" in name else 2, name.lower()))
    assert (plan.subproblems, plan.cost, plan.fragments) == (("SB", "BG"), 0, ("sb", "bg"))


@pytest.mark.parametrize(
    ("name", "cost", "message"),
    [
        ("sa", 1, "did you mean 'SA'"),
        (["SA"], 1, "no sub-problem"),
        ("SB", nan, "NaN"),
        ("SB", -1, "at least 0"),
        ("SB", False, "must be a number"),
        ("SB", np.False_, "must be a number"),
        ("SB", np.array(False), "must be a number"),
        ("SB", ctypes.c_bool(False), "must be a number"),
        ("SB", "2", "must be a number"),
        ("SA", 0, "already told"),
    ],
)
def test_invalid_tell_leaves_episode_unchanged(name, cost, message):
    episode = load_shipped_policy("arcs4", 0.1).start()
    episode.tell("SA", 2)
    asked = episode.ask()
    with pytest.raises(UsageError, match=message):
        episode.tell(name, cost)
    assert (episode.ask(), episode.outcomes, episode.effort) == (asked, {"SA": 2}, 1)


def test_repeated_outcome_adds_no_effort():
    episode = load_shipped_policy("arcs4", 0.1).start()
    episode.tell("SA", np.float32(2))
    episode.tell("SA", 2)
    assert episode.effort == 1


def test_decisions_are_independent_of_tell_order():
    policy = load_shipped_policy("roadmap", 0.01).replace(tree=NO_TREE)
    world, rng = dict(zip(policy.subproblems, load_shipped_problem("roadmap").worlds.cost[0])), random.Random(0)
    episode = policy.start()
    while (name := episode.ask()) is not None:
        episode.tell(name, world[name])
        shuffled = policy.start()
        for solved in rng.sample(list(episode.outcomes), len(episode.outcomes)):
            shuffled.tell(solved, world[solved])
        assert shuffled.ask() == episode.ask()


def test_switch_keeps_outcomes_and_rejects_another_problem():
    episode = load_shipped_policy("arcs4", 0.1).start()
    episode.tell("SA", 2)
    episode.tell("AG", 2)
    assert not episode.done
    with pytest.raises(UsageError, match="differ"):
        episode.switch(load_shipped_policy("arcs8", 0.1))
    episode.switch(load_shipped_policy("arcs4", 2))
    assert episode.done and episode.plan().cost == 4


def test_failure_is_not_infeasibility_and_can_be_withdrawn():
    episode = load_shipped_policy("arcs4", 0.1).start()
    episode.fail("SA")
    episode.tell("SB", inf)
    assert episode.reason == "unavailable"
    episode.forget("SA")
    assert episode.ask() == "SA"
    episode.tell("SA", inf)
    assert metaplan.run(episode, lambda name: 0) is None and episode.reason == "infeasible"


def test_giving_up_requires_a_failure_cost():
    subproblems = ([1, inf], [0.01, 0.99]), ([1, inf], [0.01, 0.99])
    for method in ("exact", "lookahead", "fallback"):
        assert compile_policy(make_choice_problem(*subproblems, failure_cost=5), 1, method).start().reason == "gave_up"
        assert compile_policy(make_choice_problem(*subproblems), 1, method).start().reason is None


def test_explain_gives_tiers_and_support():
    episode = load_shipped_policy("roadmap", 0.01).start()
    episode.fail(episode.ask())
    episode.ask()
    first, second = episode.explain()
    assert (first.tier, second.tier, second.support) == ("tree", "fallback", None) and first.support > 900


def test_policy_is_immutable():
    with pytest.raises(AttributeError):
        load_shipped_policy("arcs4", 0.1).timed = True


def start_timed_episode(**start):
    clock = Clock()
    problem = make_choice_problem(([1, 9], [0.8, 0.2]), ([2, 9], [0.5, 0.5], {"effort": 3}))
    episode = compile_policy(problem, 0.1).start(clock=clock, **start)
    assert episode.ask() == "a"
    return episode, clock


@pytest.mark.parametrize(
    ("elapsed", "start", "valid_until", "stops"),
    [
        (1, {}, 100, False),
        (1, {}, 3, True),  # the next solve, of b, takes 3
        (1, {"deadline": 3}, None, True),
        (1, {"deadline": 4.5}, None, False),
        (1, {"deadline": 4.5, "margin": 1}, None, True),
        (3, {"deadline": 10}, None, True),  # at this rate b takes 9
    ],
)
def test_no_solve_starts_that_would_lose_the_plan(elapsed, start, valid_until, stops):
    episode, clock = start_timed_episode(**start)
    clock.now += elapsed
    episode.tell("a", 9, valid_until=valid_until)
    assert episode.done == stops and episode.plan().cost == 9


def test_expired_outcome_is_unusable_and_not_requested_again():
    episode, clock = start_timed_episode()
    episode.tell("a", 1, valid_until=5)
    assert episode.done
    clock.now = 6
    assert episode.plan() is None and episode.ask() not in (None, "a")


def test_reason_is_deadline_without_a_plan():
    episode, clock = start_timed_episode(deadline=2)
    clock.now = 2
    assert episode.ask() is None and episode.reason == "deadline"


@pytest.mark.parametrize("answer", [0, 1, np.int32(0), np.array(1, np.uint8)])
def test_binary_integer_is_rejected_where_costs_are_fixed(answer):
    episode = load_shipped_policy("roadmap", 0.01).start()
    with pytest.raises(UsageError, match="may be meant as"):
        episode.tell(episode.ask(), answer)
    episode.tell(name := episode.ask(), float(answer))
    assert (
        episode.outcomes == {name: answer}
        and load_shipped_policy("arcs4", 1).run(lambda name: answer).cost == 2 * answer
    )


@pytest.mark.parametrize("seconds", [1e-6, 1e-3, 100])
@pytest.mark.parametrize(("effort_limit", "stops"), [(4.5, False), (3.5, True)])
def test_seconds_per_effort_is_estimated_if_not_given(seconds, effort_limit, stops):
    episode, clock = start_timed_episode(deadline=effort_limit * seconds)
    clock.now += seconds
    episode.tell("a", 9)
    assert episode.done == stops


def test_given_seconds_per_effort_overrides_faster_solves():
    episode, _ = start_timed_episode(deadline=2, seconds_per_effort=1)
    episode.tell("a", 9)
    assert episode.done


@pytest.mark.parametrize(
    ("clock", "timestamp", "message"),
    [(None, time.time() + 2, r"reading of time\.time"), (time.time, 2, "duration"), (time.time, 5e5, "another clock")],
    ids=["calendar", "duration", "monotonic"],
)
def test_timestamp_of_another_clock_is_rejected(clock, timestamp, message):
    policy = load_shipped_policy("arcs4", 1)
    with pytest.raises(UsageError, match=message):
        policy.start(clock=clock, deadline=timestamp)
    with pytest.raises(UsageError, match=message):
        policy.start(clock=clock).tell("SA", 2.0, valid_until=timestamp)
    assert policy.start(clock=time.time, deadline=time.time() + 100).ask()
