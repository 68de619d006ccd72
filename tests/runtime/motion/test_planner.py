import math
import pickle
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from motion_support import Scene, assert_sound, generate_planner

from metaplan import MotionPlanner, UsageError
from metaplan.motion.rrt_connect import Tree

START, GOAL = (-0.5, 0.0), (0.5, 0.0)


@pytest.fixture(params=["none", "random"])
def planner(request):
    return generate_planner(np.random.default_rng(1), 2, request.param)


@pytest.mark.parametrize(
    ("start", "goal", "status", "check_count"),
    [
        ((0.0, 0.9), GOAL, "invalid_start", 1),
        (START, (0.0, 0.9), "invalid_goal", 2),
        (START, [(0.0, 0.9), (0.1, 0.9), (2.0, 0.0)], "invalid_goal", 3),
        (START, [], "invalid_goal", 0),
        ((-1.01, 0.0), GOAL, "out_of_limits", 0),
        (START, (0.5, -1.01), "out_of_limits", 0),
        (START, START, "solved", 1),
    ],
)
def test_status_names_the_cause(planner, start, goal, status, check_count):
    result = planner.plan(lambda q: q[1] < 0.8, start, goal)
    assert (result.status, result.check_count, bool(result)) == (status, check_count, status == "solved")


def test_end_beyond_a_rounded_limit_is_accepted(planner):
    assert planner.plan(lambda q: True, (-1.00001, 0.0), GOAL).waypoints[0] == (-1.00001, 0.0)


def test_reachable_goal_is_chosen_among_nearer_invalid_and_enclosed_ones(planner):
    scene = Scene(np.random.default_rng(0), 2)
    scene.door, scene.balls = 9.0, []
    goals = [(0.0, 0.0), *((0.1, y / 10) for y in range(6)), (-0.9, 0.9)]
    result = planner.plan(scene.is_valid, (-0.1, 0.0), np.array(goals))
    assert_sound(result, scene.checks, (-0.1, 0.0), goals[-1:], scene.is_free)


def test_continuous_joint_has_no_limit(planner):
    robot = replace(planner.robot, lower=(-math.inf, -1.0), upper=(math.inf, 1.0))
    planner = MotionPlanner(robot, planner.config, planner.experience and replace(planner.experience, robot=robot))
    result = planner.plan(lambda q: math.dist(q, (21.0, 0.0)) > 0.3, (20.0, 0.0), (22.0, 0.0))
    assert 2 < result.length < 9
    assert planner.plan(lambda q: True, (-1e6, 0.0), (1e6, 0.0)).status == "timeout"


def test_goal_beyond_max_checks_does_not_widen_the_search(planner):
    robot = replace(planner.robot, lower=(-math.inf, -1.0), upper=(math.inf, 1.0))
    planner, scene = MotionPlanner(robot, planner.config), Scene(np.random.default_rng(0), 2)
    expected = planner.plan(scene.is_free, scene.start, scene.goal, max_checks=2000)
    result = planner.plan(scene.is_free, scene.start, [scene.goal, (1e4, 0.0)], max_checks=2000)
    assert expected and result.waypoints == expected.waypoints


def test_duplicate_goals_change_nothing(planner):
    scene = Scene(np.random.default_rng(0), 2)
    expected = planner.plan(scene.is_free, scene.start, scene.goal)
    assert planner.plan(scene.is_free, scene.start, [scene.goal] * 5) == expected


def test_removing_an_edge_rebuilds_only_later_nodes(monkeypatch):
    tree, added = Tree([(0.0,)]), []
    for value, parent in enumerate([0, 1, 2, 3, 1, 5, 4], 1):
        tree.add_node((float(value),), parent)
    add_node = Tree.add_node
    monkeypatch.setattr(Tree, "add_node", lambda *arguments: added.append(arguments[1]) or add_node(*arguments))
    tree.remove_edge({(3.0,), (9.0,)})
    tree.remove_edge({(3.0,), (4.0,)})
    assert added == [(5.0,), (6.0,)] and len(tree.nodes) == 6
    assert tree.trace_branch(tree.find_nearest((7.0,))) == [(6.0,), (5.0,), (1.0,), (0.0,)]


def test_ends_may_be_pandas_rows_and_tables(planner):
    for goals in (pd.DataFrame({"j1": [0.9, 0.2], "j0": [0.9, 0.5]}), pd.DataFrame([[0.9, 0.9], [0.5, 0.2]])):
        result = planner.plan(lambda q: True, pd.Series([-0.5, 0.1]), goals)
        assert (result.waypoints[0], result.waypoints[-1]) == ((-0.5, 0.1), (0.5, 0.2))


def test_ends_may_be_mappings_of_joint_names(planner):
    result = planner.plan(lambda q: True, {"j1": 0.1, "j0": -0.5}, [{"j0": 0.5, "j1": 0.2}])
    assert (result.waypoints[0], result.waypoints[-1]) == ((-0.5, 0.1), (0.5, 0.2))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"start": (0.0, math.nan)}, "start of 'j1' is NaN"),
        ({"start": (0.0,)}, "start has 1 values, and the robot 2 joints"),
        ({"start": "ab"}, "start must be a sequence"),
        ({"start": {0.0, 0.1}}, "start must be a sequence"),
        ({"start": {"j0": 0.0, "elbow": 0.0}}, "must name exactly"),
        ({"goal": [GOAL, (0.0, 0.0, 0.0)]}, r"goal\[1\] has 3 values"),
        ({"goal": (math.inf, 0.0)}, "goal of 'j0' is inf"),
        ({"deadline": time.time()}, "monotonic"),
        ({"seed": 0.5}, "seed must be an integer"),
        ({"max_checks": 0}, "max_checks must be an integer"),
        ({"context": [1.0]}, "no context"),
        ({"is_valid": None}, "is_valid must be a function"),
        ({"is_valid": lambda q: None}, "must be True"),
        ({"is_valid": lambda q: -0.02}, "must be True"),
        ({"is_valid": lambda q: (False, "hit")}, "must be True"),
    ],
)
def test_invalid_argument_raises_usage_error(planner, arguments, message):
    with pytest.raises(UsageError, match=message):
        planner.plan(**{"is_valid": lambda q: True, "start": START, "goal": GOAL} | arguments)


def test_ask_and_tell_match_plan(planner):
    scene = Scene(np.random.default_rng(2), 2)
    query = planner.start(scene.start, scene.goal)
    while (configuration := query.ask()) is not None:
        assert query.result is None and query.ask() == configuration
        query.tell(configuration, scene.is_free(configuration))
    assert query.result == pickle.loads(pickle.dumps(planner)).plan(scene.is_free, scene.start, scene.goal)


def test_tell_rejects_unasked_and_contradictory_checks(planner):
    query = planner.start(START, GOAL)
    query.tell(query.ask(), True)
    with pytest.raises(UsageError, match="both valid and invalid"):
        query.tell(START, False)
    with pytest.raises(UsageError, match="not asked for"):
        query.tell((0.1, 0.1), True)
    assert query.ask() == GOAL


def test_untrained_shortcuts_are_tried_only_if_worth_their_checks():
    def compute_mean_length(epsilon):
        planner = generate_planner(np.random.default_rng(0), 3, "none", epsilon)
        scenes = [Scene(np.random.default_rng(seed), 3) for seed in range(10)]
        return np.mean([planner.plan(scene.is_free, scene.start, scene.goal).length for scene in scenes])

    assert compute_mean_length(0.001) < 0.9 * compute_mean_length(1.0)
