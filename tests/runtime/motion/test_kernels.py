import math
from dataclasses import replace

import numpy as np
import pytest
from motion_support import POINT_COUNT, generate_experience, generate_robot

from metaplan.kernels.arrays import to_doubles
from metaplan.kernels.motion import geometry
from metaplan.kernels.motion.optimizer import PathOptimizer
from metaplan.motion.checks import Checks
from metaplan.motion.verification import verify_path


def create_field(seed, kind="random"):
    rng = np.random.default_rng(seed)
    experience = generate_experience(rng, generate_robot(rng, 4), kind)
    start, goal = map(tuple, rng.uniform(-1, 1, (2, 4)).tolist())
    return experience, experience.create_field(start, goal, ()), start, goal


@pytest.mark.parametrize("seed", range(6))
def test_folded_network_matches_the_layers(seed):
    experience, field, start, goal = create_field(seed)
    kinematics, points = experience.robot.create_kinematics(), to_doubles(np.linspace(-1, 1, 12).tolist())
    input_map = kinematics.build_input_map(to_doubles(start), to_doubles(goal), to_doubles(()))
    values = np.reshape(kinematics.compute_features(points), (3, -1))
    values = values @ np.reshape(input_map, (-1, kinematics.feature_count)).T
    for weights, bias in experience.layers:
        values = np.maximum(logits := values @ np.reshape(weights, (-1, len(bias))) + bias, 0)
    assert list(field.compute_logits(points)) == pytest.approx(logits.ravel())


@pytest.mark.parametrize("has_collision", [False, True])
def test_optimizer_reaches_a_stationary_path(has_collision):
    """A wrong gradient would leave moves across the path that still lower the cost."""
    gains = []
    for seed in range(8):
        _, field, start, goal = create_field(seed)
        if has_collision:
            field.add_observations([(to_doubles(np.mean([start, goal], 0) + 0.05), False)])
        optimizer = PathOptimizer(field, POINT_COUNT, to_doubles([-9.0] * 4), to_doubles([9.0] * 4), 0.3)
        candidate = optimizer.create_candidate(to_doubles(np.linspace(start, goal, POINT_COUNT).ravel()), math.inf)
        initial_cost = candidate.cost
        optimizer.improve_path(candidate, 60, -1.0)
        points, costs = np.reshape(candidate.get_points(), (-1, 4)), []
        for direction in np.random.default_rng(0).normal(size=(40, 4)):
            moved, index = points.copy(), 1 + len(costs) % (POINT_COUNT - 2)
            tangent = points[index + 1] - points[index - 1]
            moved[index] += 0.01 * (direction - tangent * (direction @ tangent) / (tangent @ tangent))
            costs.append(optimizer.create_candidate(to_doubles(moved.ravel()), math.inf).cost)
        gains.append((initial_cost - candidate.cost, candidate.cost - min(costs)))
    optimized_gain, remaining_gain = np.sum(gains, 0)
    assert remaining_gain < 0.01 * optimized_gain


@pytest.mark.parametrize("has_collision", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_first_step_opposes_the_finite_difference_gradient(seed, has_collision):
    """On a straight path with one inner waypoint, only the model's gradient across the path moves that waypoint."""
    experience, _, start, goal = create_field(seed)
    robot = replace(experience.robot, multipliers=(-0.6, 1.5, 1.0, 2.0)[: len(experience.robot.multipliers)])
    middle, tangent = np.mean([start, goal], 0), np.subtract(goal, start) / math.dist(start, goal)
    logit = replace(experience, robot=robot).create_field(start, goal, ()).compute_logits(to_doubles(middle))[0]
    *hidden, (weights, bias) = experience.layers
    layers = [*hidden, (weights, [bias[0] - logit - 5.0])]  # where a collision halves the network's slope
    field = replace(experience, robot=robot, layers=layers).create_field(start, goal, ())
    if has_collision:
        field.add_observations([(to_doubles(middle + 0.05), False)])
    offsets = 1e-6 * np.eye(4)
    gradient = np.subtract(*(field.compute_logits(to_doubles((middle + item).ravel())) for item in (offsets, -offsets)))
    expected = tangent * (gradient @ tangent) - gradient
    optimizer = PathOptimizer(field, 3, to_doubles([-9.0] * 4), to_doubles([9.0] * 4), 1e-3)
    candidate = optimizer.create_candidate(to_doubles([*start, *middle, *goal]), math.inf)
    optimizer.improve_path(candidate, 1, 0.0)
    step = candidate.get_points()[4:8] - middle
    assert step / np.linalg.norm(step) == pytest.approx(expected / np.linalg.norm(expected), abs=1e-4)


def test_collision_raises_the_log_odds_nearby_and_success_lowers_them():
    _, field, start, goal = create_field(0, "all free")
    field.add_observations([(to_doubles(start), False)])
    near_collision, far = field.compute_logits(to_doubles(start + goal))
    field.add_observations([(to_doubles(start), True)])
    assert far < -3 and near_collision > 0 and field.compute_logits(to_doubles(start))[0] < near_collision - 1


def test_reversed_segment_has_identical_steps():
    path = [tuple(row) for row in np.random.default_rng(0).normal(size=(5, 3)).tolist()]
    assert geometry.list_steps(path, 0.05) == geometry.list_steps(path[::-1], 0.05)[::-1]


def test_aligned_waypoints_waste_at_most_one_step():
    points = np.cumsum(np.random.default_rng(0).uniform(0, 0.2, (20, 3)), 0)
    path = geometry.align_waypoints(to_doubles(points.ravel()), 3, 0.05)
    assert (path[0], path[-1]) == (tuple(points[0]), tuple(points[-1]))
    assert len(geometry.list_steps(path, 0.05)) <= 2.001 + sum(map(math.dist, path, path[1:])) / 0.05


def test_likeliest_collision_is_first_and_its_neighbors_wait():
    logits = [-6.0] * 41
    logits[10], logits[11], logits[30] = 1.0, 0.9, -1.0
    assert list(np.argsort(geometry.compute_priorities(to_doubles(logits)))[::-1][:2]) == [11, 30]


@pytest.mark.parametrize(("kind", "has_extra_checks"), [("all free", False), ("all blocked", True)])
def test_gaps_are_checked_only_near_predicted_obstacles(kind, has_extra_checks):
    _, field, start, goal = create_field(0, kind)
    steps = geometry.list_steps([start, goal], 0.05)
    requested = next(verify_path(Checks(0.05), [start, goal], field))
    assert set(steps) <= set(requested) and len(requested) <= 1.3 * len(steps)
    assert (len(requested) > len(steps)) == has_extra_checks


@pytest.mark.parametrize("seed", range(2))
def test_stride_interpolates_only_between_clear_steps(seed):
    experience, field, start, goal = create_field(seed)
    points = geometry.flatten_path(geometry.list_steps([start, goal], 0.05))
    *hidden, (weights, bias) = experience.layers
    layers = [*hidden, (weights, [bias[0] - np.median(field.compute_logits(points)) - 8.5])]  # half are clear
    field = replace(experience, layers=layers).create_field(start, goal, ())
    exact, exact_scores = map(np.array, field.score_steps(points, 1))
    logits, scores = map(np.array, field.score_steps(points, 6))
    is_scored = scores > -1e300
    assert list(exact) == list(field.compute_logits(points)) and 0 < is_scored.sum() < len(scores)
    assert list(logits[:-1][is_scored]) == list(exact[:-1][is_scored]) and max(logits[:-1][~is_scored]) <= -8.5
    assert list(scores[exact_scores > -1e300]) == pytest.approx(exact_scores[exact_scores > -1e300])
