"""Generated motion problems for a serial arm of any number of joints, which reaches into a pocket behind a post."""

from dataclasses import dataclass

import numpy as np
from numba import njit

JOINT_LIMIT, ARM_RADIUS, POINT_COUNT = 2.5, 0.03, 28  # the arm is 1 long
POCKET_OFFSET, POCKET_RADIUS, POST_RADIUS = 0.14, 0.08, 0.1


def write_urdf(path, joint_count):
    """Write an arm whose links lie along x, and whose joints turn about z and y in turn."""
    joints = "".join(
        f'<link name="l{index + 1}"/><joint name="j{index}" type="revolute"><parent link="l{index}"/>'
        f'<child link="l{index + 1}"/><origin xyz="{(index > 0) / joint_count} 0 0"/>'
        f'<axis xyz="0 {index % 2} {1 - index % 2}"/><limit lower="{-JOINT_LIMIT}" upper="{JOINT_LIMIT}"/></joint>'
        for index in range(joint_count)
    )
    path.write_text(f'<robot name="chain"><link name="l0"/>{joints}</robot>')
    return path


@njit
def trace_arm(configuration):
    """Return points along the arm, and the rotation of its hand, with a row for each axis."""
    rotation, points, origin = np.eye(3), np.empty((POINT_COUNT, 3)), np.zeros(3)
    joint_count, point = len(configuration), 0
    for joint in range(joint_count):
        cosine, sine = np.cos(configuration[joint]), np.sin(configuration[joint])
        first, second = (2, 0) if joint % 2 else (0, 1)
        for axis in range(3):
            a, b = rotation[first, axis], rotation[second, axis]
            rotation[first, axis], rotation[second, axis] = cosine * a + sine * b, cosine * b - sine * a
        while (point + 1) * joint_count <= (joint + 1) * POINT_COUNT:
            for axis in range(3):
                offset = (point + 1) / POINT_COUNT - joint / joint_count
                points[point, axis] = origin[axis] + offset * rotation[0, axis]
            point += 1
        for axis in range(3):
            origin[axis] += rotation[0, axis] / joint_count
    return points, rotation


@njit
def is_free(configuration, spheres):
    points = trace_arm(configuration)[0]
    for sphere in range(len(spheres)):
        for point in range(POINT_COUNT):
            squared_distance = 0.0
            for axis in range(3):
                squared_distance += (points[point, axis] - spheres[sphere, axis]) ** 2
            if squared_distance < (spheres[sphere, 3] + ARM_RADIUS) ** 2:
                return False
    return True


@dataclass(frozen=True)
class ChainProblem:
    spheres: np.ndarray  # a row of x, y, z and the radius for each obstacle
    start: list
    goal: list

    def is_valid(self, configuration):
        return is_free(np.array(configuration), self.spheres)


def generate_problems(joint_count, seed):
    """Yield problems with valid ends, without limit. The pocket has three sides, and the post is halfway."""
    rng, is_yaw = np.random.default_rng(seed), np.arange(joint_count) % 2 == 0
    start = np.r_[-1.5, np.where(is_yaw, -1.0, -1.2)[1:] / joint_count]
    while True:
        goal = np.r_[1.0, np.zeros(joint_count - 1)] + rng.normal(0, 0.6 / np.sqrt(joint_count), joint_count)
        points, (_, left, up) = trace_arm(goal)
        pocket = [[*points[-2] + POCKET_OFFSET * side, POCKET_RADIUS] for side in (left, -left, -up)]
        post = [*trace_arm((start + goal) / 2)[0][-5] + rng.normal(0, 0.03, 3), POST_RADIUS]
        problem = ChainProblem(np.array([*pocket, post]), start.tolist(), goal.tolist())
        if problem.is_valid(start) and problem.is_valid(goal) and np.abs(goal).max() < JOINT_LIMIT:
            yield problem
