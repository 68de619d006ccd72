"""Shortcuts, learning from collisions, and the screening of RRT-Connect's edges."""

from dataclasses import replace
from random import Random

import numpy as np
from motion_support import POINT_COUNT, assert_sound, generate_planner

from metaplan import MotionPlanner
from metaplan.kernels.arrays import to_doubles
from metaplan.motion import guided_search
from metaplan.motion.checks import Checks
from metaplan.motion.query import MotionQuery
from metaplan.motion.screening import MIN_EXPLORATION, ModelScreen

START, GOAL = (-0.9, 0.1, 0.0), (0.9, 0.0, 0.2)
BOUNDS = (-1.0,) * 3, (1.0,) * 3


def run_search(search, checks, is_valid):
    MotionQuery(search, checks, np.inf, 10**6).run(is_valid)


def test_shortcuts_shorten_a_retreat_and_keep_its_direction(monkeypatch):
    def sum_lengths():
        total = 0.0
        for seed in range(6):
            planner, checked = generate_planner(np.random.default_rng(seed), 3, "random", epsilon=0.0), []
            experience = replace(planner.experience, paths=np.linspace(GOAL, START, POINT_COUNT).ravel().tolist())
            assert experience.should_reverse(START, GOAL)
            planner = MotionPlanner(planner.robot, planner.config, experience)
            result = planner.plan(lambda q, checked=checked: checked.append(q) is None, START, GOAL)
            assert_sound(result, checked, START, [GOAL], lambda q: True)
            total += result.length
        return total

    with_shortcuts = sum_lengths()
    monkeypatch.setattr(guided_search, "MAX_SHORTCUTS", 0)
    assert with_shortcuts < sum_lengths()


def test_collision_on_a_candidate_updates_the_model():
    planner, checks = generate_planner(np.random.default_rng(0), 3, "all free"), Checks(0.05)
    search = guided_search.GuidedSearch(planner.experience, planner.config, checks, (START, GOAL), (), Random(0))
    search.list_candidate_paths()
    run_search(search.verify_best(), checks, lambda q: abs(q[0]) > 0.5)
    collision = to_doubles(next(q for q, is_valid in checks.results.items() if not is_valid))
    assert search.create_field().compute_logits(collision)[0] < -5 and search.field.compute_logits(collision)[0] > 0


def test_rejected_edges_are_mostly_skipped_until_the_scene_contradicts_the_model():
    def compute_checked_fraction(is_valid):
        experience, checks = generate_planner(np.random.default_rng(0), 3, "all blocked").experience, Checks(0.05)
        screen = ModelScreen(checks, experience.create_field(START, GOAL, ()), BOUNDS, Random(0))
        for index in range(500):
            run_search(screen.check_steps([(index / 500, 0.0, 0.0)]), checks, lambda q: is_valid)
        return len(checks.results) / 500

    assert 0.7 * MIN_EXPLORATION < compute_checked_fraction(False) < 2 * MIN_EXPLORATION
    assert compute_checked_fraction(True) > 0.9


def test_repeated_collisions_probe_for_a_valid_bend():
    planner, checks = generate_planner(np.random.default_rng(0), 3, "all free"), Checks(0.05)
    search = guided_search.GuidedSearch(planner.experience, planner.config, checks, (START, GOAL), (), Random(0))
    collision_counts = []
    for _ in range(guided_search.CAUTIOUS_FAILURE_COUNT):
        search.list_candidate_paths()
        run_search(search.verify_best(), checks, lambda q: False)
        collision_counts.append(len(checks.results) - sum(collision_counts))
    assert collision_counts == [1, 1 + guided_search.MAX_PROBES]


def test_steered_edges_keep_their_length_and_are_safer():
    field = generate_planner(np.random.default_rng(0), 3, "random").experience.create_field(START, GOAL, ())
    field.add_observations([(to_doubles((0.3, 0.0, 0.0)), False)])
    screen, node, end = ModelScreen(Checks(0.05), field, BOUNDS, Random(0)), (0.0, 0.0, 0.0), (0.3, 0.0, 0.0)
    ends = [screen.steer_edge(node, end) for _ in range(40)]
    logits = np.array(field.compute_logits(to_doubles(np.ravel([end, *ends]))))
    assert np.allclose(np.linalg.norm(ends, axis=1), 0.3) and np.median(logits[1:]) < logits[0] - 1
    assert end in ends  # some are not steered, which keeps the search complete


def test_goal_farther_than_the_best_cost_is_not_searched(monkeypatch):
    planner, searched_goals = generate_planner(np.random.default_rng(0), 3, "all free"), []
    create_field = type(planner.experience).create_field

    def record_goal(experience, start, goal, context):
        searched_goals.append({start, goal} - {START})
        return create_field(experience, start, goal, context)

    monkeypatch.setattr(type(planner.experience), "create_field", record_goal)
    near_goal = (-0.6, 0.1, 0.0)
    assert planner.plan(lambda q: True, START, [GOAL, near_goal]).waypoints[-1] == near_goal
    assert searched_goals == [{near_goal}]
