"""MotionBenchMaker's problems for a robot that is modelled as spheres, and a collision checker for them."""

import json
import sys
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from common import DATA
from numba import njit
from scipy.spatial.transform import Rotation

DIRECTORY = DATA / "motion" / "panda"
START_OPTION_COUNT = 20


@cache
def load_robot():
    """Return the arrays that `is_free` takes before a scene's. The joints must be revolute."""
    if not (DIRECTORY / "robot.json").exists():
        sys.exit(f"{DIRECTORY} has no robot.json; set METAPLAN_DATA as docs/benchmarks.md describes")
    model = json.loads((DIRECTORY / "robot.json").read_text())
    origins = np.array([[*origin, [0, 0, 0, 1]] for origin in model["origins"]], float)
    cross_matrices = np.array([np.cross(np.eye(3), axis) for axis in model["axes"]])
    return origins, cross_matrices, np.array(model["spheres"]), np.array(model["pairs"])


@njit
def compute_link_poses(configuration, origins, cross_matrices):
    poses, joint_pose = np.zeros((len(origins) + 1, 4, 4)), np.eye(4)
    poses[0] = joint_pose
    for joint in range(len(origins)):
        angle, cross = configuration[joint], cross_matrices[joint]
        joint_pose[:3, :3] = np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * (cross @ cross)
        poses[joint + 1] = poses[joint] @ origins[joint] @ joint_pose
    return poses


@njit
def is_free(configuration, origins, cross_matrices, spheres, pairs, shapes, inverse_poses):
    """A row of `shapes` is whether an obstacle is a cylinder, or else a box, and its three half extents."""
    poses, centers = compute_link_poses(configuration, origins, cross_matrices), np.empty((len(spheres), 3))
    for index in range(len(spheres)):
        centers[index] = _transform_point(poses[int(spheres[index, 0])], spheres[index, 1:4])
    for shape, inverse_pose in zip(shapes, inverse_poses):
        for index in range(len(spheres)):
            x, y, z = _transform_point(inverse_pose, centers[index])
            x, y = (np.sqrt(x * x + y * y), 0.0) if shape[0] else (x, y)
            gaps = max(abs(x) - shape[1], 0.0), max(abs(y) - shape[2], 0.0), max(abs(z) - shape[3], 0.0)
            if gaps[0] ** 2 + gaps[1] ** 2 + gaps[2] ** 2 < spheres[index, 4] ** 2:
                return False
    for pair in range(len(pairs)):
        first, second, squared_distance = pairs[pair, 0], pairs[pair, 1], 0.0
        for axis in range(3):
            squared_distance += (centers[first, axis] - centers[second, axis]) ** 2
        if squared_distance < (spheres[first, 4] + spheres[second, 4]) ** 2:
            return False
    return True


@njit(inline="always")
def _transform_point(pose, point):
    return (
        pose[0, 0] * point[0] + pose[0, 1] * point[1] + pose[0, 2] * point[2] + pose[0, 3],
        pose[1, 0] * point[0] + pose[1, 1] * point[1] + pose[1, 2] * point[2] + pose[1, 3],
        pose[2, 0] * point[0] + pose[2, 1] * point[1] + pose[2, 2] * point[2] + pose[2, 3],
    )


@dataclass(frozen=True)
class SphereProblem:
    arrays: tuple
    start: list
    goal: list

    def is_valid(self, configuration):
        return is_free(np.array(configuration), *self.arrays)


def list_families():
    load_robot()
    return sorted(path.stem for path in DIRECTORY.glob("*.npz"))


def load_problems(family, split):
    """Return the problems of `split`. Each is a stored scene, turned about the vertical and shifted, and a goal."""
    with np.load(DIRECTORY / f"{family}.npz") as data:
        scenes, starts, rows = data["obstacles"], data["starts"], data[split]
    problems = []
    for row in rows:
        obstacles, displacement = scenes[int(row[0])], np.eye(4)
        displacement[:3, :3], displacement[:3, 3] = Rotation.from_euler("z", row[1]).as_matrix(), row[2:5]
        poses = np.tile(np.eye(4), (len(obstacles), 1, 1))
        poses[:, :3] = obstacles[:, 4:].reshape(-1, 3, 4)
        arrays = *load_robot(), obstacles[:, :4].copy(), np.linalg.inv(displacement @ poses)
        problems.append(SphereProblem(arrays, starts[int(row[0])].tolist(), row[5:].tolist()))
    return problems


def replace_starts(problems):
    """Start each problem at another's goal: of some that are valid in its scene, that with the nearest hand."""
    rng, result = np.random.default_rng(0), []
    hands = [compute_link_poses(np.array(problem.goal), *load_robot()[:2])[-1, :3, 3] for problem in problems]
    for index, problem in enumerate(problems):
        others = [other for other in rng.permutation(len(problems)) if other != index]
        options = [other for other in others if problem.is_valid(problems[other].goal)][:START_OPTION_COUNT]
        nearest = min(options, key=lambda other: np.linalg.norm(hands[other] - hands[index]))
        result.append(replace(problem, start=problems[nearest].goal))
    return result
