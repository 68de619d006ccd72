"""Soundness, completeness and deadlines, on random chains and scenes, with wrong and adversarial models."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from motion_support import MODEL_KINDS, Scene, assert_sound, generate_planner

from metaplan.motion import query as query_module


def generate_case(seed, kind):
    rng = np.random.default_rng(seed)
    dimension = 2 + seed % 7
    return generate_planner(rng, dimension, kind, epsilon=[0.0, 0.001, 1.0][seed % 3]), Scene(rng, dimension)


@pytest.mark.parametrize("kind", MODEL_KINDS)
def test_path_is_found_and_every_step_was_checked(kind):
    for seed in range(14):
        planner, scene = generate_case(seed, kind)
        result = planner.plan(scene.is_valid, scene.start, scene.goal, seed=seed)
        assert_sound(result, scene.checks, scene.start, [scene.goal], scene.is_free)
        assert result.check_count == len(scene.checks) == len(set(scene.checks))


@pytest.mark.parametrize("kind", MODEL_KINDS)
def test_shuffled_and_partial_batches_are_sound(kind):
    for seed in range(5):
        (planner, scene), rng = generate_case(seed, kind), random.Random(seed)
        query, in_flight = planner.start(scene.start, scene.goal), []
        while batch := query.ask_many(rng.randint(1, 30)):
            in_flight += batch
            rng.shuffle(in_flight)
            for _ in range(rng.randint(1, len(in_flight))):
                configuration = in_flight.pop()
                query.tell(np.array(configuration), np.bool_(scene.is_valid(configuration)))
        assert_sound(query.result, scene.checks, scene.start, [scene.goal], scene.is_free)


@pytest.mark.parametrize("kind", MODEL_KINDS[1:])
def test_wrong_model_takes_bounded_extra_checks(kind):
    def count_checks(model_kind):
        planners = [generate_planner(np.random.default_rng(seed), 4, model_kind) for seed in range(20)]
        scenes = [Scene(np.random.default_rng(seed), 4) for seed in range(20)]
        return sum(p.plan(scene.is_valid, scene.start, scene.goal).check_count for p, scene in zip(planners, scenes))

    assert count_checks(kind) < 2 * count_checks("none")


@pytest.mark.parametrize("kind", MODEL_KINDS)
def test_no_check_starts_after_the_deadline(kind, monkeypatch):
    for deadline in (0, 1, 2, 7, 40):
        planner, scene = generate_case(deadline, kind)
        monkeypatch.setattr(query_module, "monotonic", lambda scene=scene: len(scene.checks) - 1000.0)
        scene.door = 9.0
        result = planner.plan(scene.is_valid, scene.start, scene.goal, deadline=deadline - 1000.0)
        assert (result.status, result.waypoints, len(scene.checks)) == ("timeout", None, deadline)


def test_deadline_interrupts_optimization(monkeypatch):
    (planner, scene), readings = generate_case(1, "random"), iter(range(-1000, 0))
    monkeypatch.setattr(query_module, "monotonic", readings.__next__)
    assert planner.plan(scene.is_valid, scene.start, scene.goal, deadline=-995).check_count == 2
    assert next(readings) == -994


@pytest.mark.parametrize("kind", MODEL_KINDS)
def test_impossible_query_stops_at_max_checks(kind):
    planner, scene = generate_case(3, kind)
    scene.door = 9.0
    result = planner.plan(scene.is_valid, scene.start, scene.goal, max_checks=1500)
    assert not result and (result.status, result.check_count, result.length) == ("timeout", 1500, np.inf)


def test_threads_share_a_planner_and_the_seed_decides_the_path():
    planner, scene = generate_case(2, "random")

    def plan_path(seed):
        return planner.plan(scene.is_free, scene.start, scene.goal, seed=seed).waypoints

    with ThreadPoolExecutor(4) as pool:
        paths = list(pool.map(plan_path, [0, 1, 2] * 4))
    assert paths == [plan_path(seed) for seed in range(3)] * 4 and len(set(map(tuple, paths))) > 1
