import math
import pickle
from dataclasses import replace

import numpy as np
import pytest
from motion_support import RESOLUTION, Scene, generate_planner, write_urdf

import metaplan
from metaplan import MotionPlanner, MotionResult, UsageError
from metaplan.integrations import trajectories
from metaplan.integrations.trajectories import compute_trajectory
from metaplan.motion.config import PlannerConfig
from metaplan.motion.robot import Robot
from metaplan_compiler.motion.robots import build_robot

CONFIG = PlannerConfig(0.001, RESOLUTION, 10.0, 6)
CORNER = [(-1, 0), (0, 0), (0, 1)]


def compute_for_path(waypoints, is_valid=lambda _: True, max_accelerations=2.0, velocities=(1.0, 1.0), **options):
    count = len(velocities)
    robot = Robot("test", tuple(f"j{index}" for index in range(count)), (-1.0,) * count, (1.0,) * count)
    planner = MotionPlanner(replace(robot, max_velocities=tuple(velocities)), CONFIG)
    result = MotionResult("solved", [tuple(map(float, waypoint)) for waypoint in waypoints], 0.0, 0)
    return compute_trajectory(planner, result, is_valid, max_accelerations, **options)


def assert_within_limits(trajectory, waypoints, max_velocities, max_accelerations):
    """Check the reported derivatives, and the finite differences, which also reveal a discontinuity."""
    times, step = np.linspace(-0.01 * trajectory.duration, 1.01 * trajectory.duration, 8001, retstep=True)
    positions, velocities, accelerations = trajectory.sample(times)
    slopes, tolerance = np.diff(positions, axis=0) / step, 1 + 1e-6
    assert (positions[0] == waypoints[0]).all() and (positions[-1] == waypoints[-1]).all()
    assert abs(positions).max() <= 1
    assert max((abs(values) / max_velocities).max() for values in (velocities, slopes)) <= tolerance
    assert (abs(accelerations) / max_accelerations).max() <= tolerance
    assert (abs(np.diff(velocities, axis=0)) / step / max_accelerations).max() <= tolerance
    assert (abs(slopes - velocities[1:]) <= step * np.asarray(max_accelerations) + 1e-15 / step).all()
    return np.maximum(abs(velocities) / max_velocities, abs(accelerations) / max_accelerations).max(axis=1)


def generate_path(rng):
    """Return waypoints with reversals, duplicates, tiny segments and points on the joint limits, and the limits."""
    dimension = rng.integers(1, 8)
    waypoints = [rng.uniform(-1, 1, dimension)]
    for _ in range(rng.integers(1, 12)):
        scale = rng.choice([1, 0.3, 0.05, 0.004, 1e-7, 1e-14, 0] if len(waypoints) > 1 else [1, 0.01])
        waypoints.append(np.clip(waypoints[-1] + scale * rng.normal(size=dimension), -1, 1))
        if rng.random() < 0.1:
            waypoints.append(waypoints[-2])
    return waypoints, *10 ** rng.uniform(-1.5, 2, (2, dimension))


@pytest.mark.parametrize("seed", range(16))
def test_limits_hold_between_grid_points(seed):
    waypoints, max_velocities, max_accelerations = generate_path(np.random.default_rng(seed))
    trajectory = compute_for_path(waypoints, lambda q: hash(q) % 20 > 0, max_accelerations, max_velocities, period=1e-3)
    assert np.median(assert_within_limits(trajectory, waypoints, max_velocities, max_accelerations)) > 0.8


@pytest.mark.parametrize(("max_acceleration", "expected"), [(2.0, 2.5), (0.125, 8.0), (1000.0, 2.001)])
def test_line_takes_the_time_of_a_trapezoidal_profile(max_acceleration, expected):
    trajectory = compute_for_path([(-1, 0), (0.1, 0.55), (1, 1)], max_accelerations=max_acceleration, period=1e-3)
    assert expected <= trajectory.duration <= 1.025 * expected


def test_blend_shrinks_around_an_obstacle_down_to_a_stop():
    durations = []
    for clearance in (1.0, 0.05, 1e-6):
        trajectory = compute_for_path(CORNER, lambda q, clearance=clearance: min(-q[0], q[1]) < clearance)
        assert np.minimum(-trajectory.positions[:, 0], trajectory.positions[:, 1]).max() < clearance
        assert_within_limits(trajectory, CORNER, 1.0, 2.0)
        durations.append(trajectory.duration)
    assert durations[0] < durations[1] < durations[2] == pytest.approx(3.0, abs=0.02)


@pytest.mark.parametrize("seed", [0, 2, 3])
def test_planned_trajectory_stays_within_half_a_step_of_valid_checks(seed):
    rng = np.random.default_rng(seed)
    planner, scene = generate_planner(rng, 3, "none"), Scene(rng, 3)
    result = planner.plan(scene.is_valid, scene.start, scene.goal)
    trajectory = compute_trajectory(planner, result, scene.is_valid, 3.0, max_velocities=1.0)
    valid_checks = np.array(list(filter(scene.is_free, scene.checks)))
    distances = np.linalg.norm(trajectory.positions[:, None] - valid_checks, axis=2).min(axis=1)
    assert len(result.waypoints) > 2 and distances.max() <= RESOLUTION / 2 + 1e-9


def test_solver_failure_still_gives_a_trajectory_within_limits(monkeypatch):
    monkeypatch.setattr(trajectories.TOPPRA, "compute_parameterization", lambda *_: (None, None, None))
    assert assert_within_limits(compute_for_path(CORNER), CORNER, 1.0, 2.0).max() > 0.5


def test_samples_are_one_period_apart_and_survive_pickling():
    trajectory = pickle.loads(pickle.dumps(compute_for_path(CORNER, period=0.25)))
    assert np.diff(trajectory.times) == pytest.approx(0.25) and trajectory.times[-1] == trajectory.duration
    rows = trajectory.positions, trajectory.velocities, trajectory.accelerations
    assert np.array_equal(trajectory.sample(0.5), [values[2] for values in rows])
    assert np.array_equal(trajectory.sample(math.inf), [(0, 1), (0, 0), (0, 0)])
    with pytest.raises(UsageError, match="time must be a number"):
        trajectory.sample([0, math.nan])


def test_path_from_the_goal_has_no_duration():
    trajectory = compute_for_path([(0.5, 0), (0.5, 0)])
    assert trajectory.duration == 0 and trajectory.positions.tolist() == [[0.5, 0]] and not trajectory.velocities.any()


def test_urdf_velocity_limits_reach_the_trajectory_through_the_artifact(tmp_path):
    limit = '<limit lower="-1" upper="1" velocity="{}"/>'.format
    joints = [
        ("lift", "prismatic", "base", limit(0.5)),
        ("elbow", "revolute", "lift", limit(2)),
        ("link", "revolute", "lift", limit(3) + '<mimic joint="elbow" multiplier="-4"/>'),
        ("wrist", "continuous", "elbow", ""),
        ("finger", "revolute", "wrist", limit(0)),
    ]
    robot = build_robot(write_urdf(tmp_path / "a.urdf", joints), tip="finger")
    (tmp_path / "a.msgpack").write_bytes(MotionPlanner(robot, CONFIG).to_bytes())
    planner = metaplan.load(tmp_path / "a.msgpack")

    def compute_peak_velocity(index, max_velocities):
        result = planner.plan(bool, [0, 0, 0, 0], np.eye(4)[index])
        return compute_trajectory(planner, result, bool, 50, max_velocities=max_velocities).velocities.max()

    peaks = [compute_peak_velocity(index, {"lift": 9, "wrist": 0.2, "finger": 0.1}) for index in range(4)]
    assert peaks == pytest.approx([0.5, 0.75, 0.2, 0.1], rel=0.01)
    with pytest.raises(UsageError, match="max_velocities needs a finite value for wrist, finger, since the URDF"):
        compute_peak_velocity(0, None)
    with pytest.raises(UsageError, match="its status is 'invalid_start'"):
        compute_trajectory(planner, planner.plan(lambda _: False, [0] * 4, [1] * 4), bool, 1, max_velocities=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_accelerations": 0}, "max_accelerations of 'j0' is 0"),
        ({"max_accelerations": [1, math.nan]}, "max_accelerations of 'j1' is NaN"),
        ({"max_accelerations": [1, 2, 3]}, "one for each of the joints j0, j1"),
        ({"max_accelerations": "fast"}, "must be a number"),
        ({"max_accelerations": {"j0": 1}}, "max_accelerations needs a finite value for j1"),
        ({"max_velocities": {"j11": 1}}, "no joint named 'j11'; did you mean 'j1'"),
        ({"period": 0}, "period is 0"),
        ({"max_velocities": 1e-6}, "over 1,000,000 samples"),
        ({"is_valid": lambda _: 0.3}, "must be True"),
        ({"is_valid": None}, "is_valid must be a function"),
        ({"waypoints": [(0, 0), (0, 1.1)]}, r"waypoints\[1\] is outside"),
    ],
)
def test_invalid_argument_is_rejected(options, message):
    with pytest.raises(UsageError, match=message):
        compute_for_path(**{"waypoints": CORNER} | options)
