"""Random robots, scenes and collision models for the motion planner's tests."""

import math
from itertools import pairwise

import numpy as np

from metaplan import MotionPlanner
from metaplan.motion.config import PlannerConfig
from metaplan.motion.experience import Experience
from metaplan.motion.robot import Robot

RESOLUTION = 0.05
POINT_COUNT = 8
MODEL_KINDS = ("none", "random", "all free", "all blocked", "huge weights")


def generate_robot(rng, dimension):
    """Return a chain of revolute and prismatic joints within ±1, which may have no kinematics."""
    robot = Robot("chain", tuple(f"j{index}" for index in range(dimension)), (-1.0,) * dimension, (1.0,) * dimension)
    if rng.random() < 0.25:
        return robot
    joints = [value for index in range(dimension) for value in (index, index, int(rng.random() < 0.3))]
    placements = [np.r_[np.linalg.qr(rng.normal(size=(3, 3)))[0], rng.normal(0, 0.3, (1, 3))] for _ in robot.lower]
    for placement in placements:
        placement[2] = np.cross(placement[0], placement[1])
    vectors = [value for column in range(4) for value in (dimension, column, dimension)] + [1, 3, dimension]
    kinematics = tuple(joints), tuple(np.ravel(placements).tolist()), (1.0,) * dimension, tuple(vectors)
    return Robot(robot.name, robot.joint_names, robot.lower, robot.upper, *kinematics)


def generate_experience(rng, robot, kind="random"):
    """Return a model that knows nothing of any scene, with paths that may leave the joint limits."""
    kinematics, scale = robot.create_kinematics(), {"random": 0.7, "huge weights": 1e11}.get(kind, 0.0)
    layers = [
        ((scale * rng.normal(size=inputs * outputs)).tolist(), rng.normal(size=outputs).tolist())
        for inputs, outputs in pairwise([kinematics.count_inputs(), 6, 5, 1])
    ]
    layers[-1][1][0] = {"all free": -50.0, "all blocked": 50.0}.get(kind, 0.0)
    paths = rng.uniform(-1.5, 1.5, 5 * POINT_COUNT * len(robot.lower)).tolist()
    return Experience(robot, layers, [2.0] * kinematics.feature_count, paths, POINT_COUNT)


def generate_planner(rng, dimension, kind="random", epsilon=0.001):
    robot = generate_robot(rng, dimension)
    experience = None if kind == "none" else generate_experience(rng, robot, kind)
    return MotionPlanner(robot, PlannerConfig(epsilon, RESOLUTION, 10.0, 6), experience)


class Scene:
    """A thin wall across the first joint, with a doorway, and balls on both sides. It records its checks."""

    def __init__(self, rng, dimension):
        self.door = rng.uniform(-0.7, 0.7)
        self.start, self.goal = ((side, *rng.uniform(-1, 1, dimension - 1).tolist()) for side in (-0.9, 0.9))
        self.balls = [[side, *rng.uniform(-1, 1, dimension - 1).tolist()] for side in (-0.5, 0.5)]
        self.checks = []

    def is_free(self, configuration):
        is_in_wall = abs(configuration[0]) < 0.06 and abs(configuration[1] - self.door) > 0.15
        return not is_in_wall and all(math.dist(configuration, ball) > 0.25 for ball in self.balls)

    def is_valid(self, configuration):
        self.checks.append(configuration)
        return self.is_free(configuration)


def assert_sound(result, checked, start, goals, is_free, limit=1.0):
    """Assert that the path joins the ends, and that each of its steps is among `checked` and is valid."""
    path, checked_array = result.waypoints, np.array(checked)
    assert result.status == "solved" and path[0] == tuple(start) and path[-1] in goals
    assert math.isclose(result.length, sum(math.dist(a, b) for a, b in pairwise(path)))
    for first, second in pairwise(path):
        for step in np.linspace(first, second, max(1, math.ceil(math.dist(first, second) / RESOLUTION - 1e-9)) + 1):
            distances = np.abs(checked_array - step).max(1)
            assert distances.min() < 1e-9 and is_free(checked[distances.argmin()]) and np.abs(step).max() <= limit


def write_urdf(path, joints):
    """Write a URDF of `joints`, each (name, type, parent link, inner XML). A joint's child link has its name."""
    links = "".join(f'<link name="{name}"/>' for name in ["base", *(joint[0] for joint in joints)])
    elements = "\n".join(
        f'<joint name="{name}" type="{kind}"><parent link="{parent}"/><child link="{name}"/>{inner}</joint>'
        for name, kind, parent, inner in joints
    )
    path.write_text(f'<robot name="test">\n{links}\n{elements}\n</robot>')
    return path
