"""Builds a `Robot` from a URDF file, or from bounds alone."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from math import inf
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from metaplan.compiler_api import MAX_FRAMES, MAX_JOINTS, MAX_POSITION, MIN_RATE_LIMIT, Robot, format_suggestion

from ..utils.arrays import Floats
from ..utils.errors import ProblemError
from .urdf import MOVING_TYPES, Joint, read_urdf

ORIGIN_COUNT = 4  # of the links nearest to a tip, whose positions are features
ORIGIN_COLUMN = 3

RobotSource = str | PathLike[str] | Sequence[Sequence[float]] | Floats


def build_robot(source: RobotSource, tip: str | None = None, joint_names: Sequence[str] | None = None) -> Robot:
    """Return the robot of a URDF file, or of a (lower, upper) pair for each joint. Raise `ProblemError` if invalid.

    A configuration has `joint_names`; or else the joints from the root to the link `tip`; or else all, depth first.
    Other joints stay at 0.
    """
    if isinstance(joint_names, str | Set | Iterator):
        raise ProblemError(f"joints must be a list of names in order, not a {type(joint_names).__name__}")
    if not isinstance(source, str | PathLike):
        if tip is not None:
            raise ProblemError(f"tip={tip!r} needs a URDF file, and robot is a list of bounds")
        return _build_from_bounds(source, joint_names)
    name, joints = read_urdf(Path(source))
    try:
        chain = joints if tip is None else _find_chain(joints, tip)
        drivers = {joint.name: _resolve_mimic(joint, joints) for joint in joints if joint.type in MOVING_TYPES}
        if joint_names is None:
            _reject_unsupported(chain)
            joint_names = list(dict.fromkeys(drivers[joint.name][0].name for joint in chain if joint.name in drivers))
        independent = {driver.name: driver for driver, _, _ in drivers.values()}
        for joint_name in joint_names:
            if joint_name not in independent:
                cause = f"{joint_name!r} is not a revolute, prismatic or continuous joint that mimics no other"
                raise ProblemError(cause + format_suggestion(joint_name, independent))
        robot = _build_from_bounds([_get_limits(independent[joint_name]) for joint_name in joint_names], joint_names)
        max_velocities = _compute_max_velocities(robot.joint_names, joints, drivers)
        return _add_kinematics(replace(robot, name=name, max_velocities=max_velocities), chain, drivers)
    except ProblemError as error:
        raise ProblemError(f"{source}: {error}") from None


def _build_from_bounds(bounds: Any, joint_names: Sequence[str] | None) -> Robot:
    try:
        pairs = [(float(low), float(high)) for low, high in bounds]
    except (TypeError, ValueError):
        raise ProblemError("robot must be a URDF file's path, or a (lower, upper) pair for each joint") from None
    names = [f"q{index}" for index in range(len(pairs))] if joint_names is None else list(map(str, joint_names))
    if not 0 < len(pairs) <= MAX_JOINTS:
        raise ProblemError(f"the robot has {len(pairs)} moving joints, and must have 1 to {MAX_JOINTS}")
    if not len(names) == len(set(names)) == len(pairs):
        raise ProblemError(f"joints must have {len(pairs)} different names")
    for name, (low, high) in zip(names, pairs):
        if not (-MAX_POSITION <= low <= high <= MAX_POSITION or (low, high) == (-inf, inf)):
            expected = f"in order and within ±{MAX_POSITION:g}, or (-inf, inf) for a continuous joint"
            raise ProblemError(f"joint {name!r} has the limits ({low:g}, {high:g}), which must be {expected}")
    lower, upper = zip(*pairs)
    return Robot("robot", tuple(names), lower, upper)


def _find_chain(joints: Sequence[Joint], tip: str) -> list[Joint]:
    by_child, chain = {joint.child: joint for joint in joints}, list[Joint]()
    if tip not in by_child:
        raise ProblemError(f"tip={tip!r} is not the child link of a joint{format_suggestion(tip, by_child)}")
    while tip in by_child:
        chain.append(by_child[tip])
        tip = chain[-1].parent
    return chain[::-1]


def _reject_unsupported(joints: Sequence[Joint]) -> None:
    for joint in joints:
        if joint.type not in (*MOVING_TYPES, "fixed"):
            raise ProblemError(f"joint {joint.name!r} is {joint.type}; pass joints= without it, or split it into axes")


def _resolve_mimic(joint: Joint, joints: Sequence[Joint]) -> tuple[Joint, float, float]:
    """Return the independent joint that drives `joint`, and the multiplier and offset of its position."""
    multiplier, offset, visited = 1.0, 0.0, {joint.name}
    while mimic := joint.mimic:
        multiplier, offset = multiplier * mimic.multiplier, offset + multiplier * mimic.offset
        driver = next((other for other in joints if other.name == mimic.joint and other.type in MOVING_TYPES), None)
        if driver is None or driver.name in visited:
            raise ProblemError(f"joint {joint.name!r} mimics {mimic.joint!r}, which is missing, fixed, or mimics it")
        visited.add((joint := driver).name)
    return joint, multiplier, offset


def _get_limits(joint: Joint) -> tuple[float, float]:
    if joint.type == "continuous":
        return -inf, inf
    if joint.limit is None or joint.limit.lower is joint.limit.upper is None:
        raise ProblemError(f'joint {joint.name!r} is {joint.type}, so it needs <limit lower="..." upper="..."/>')
    return joint.limit.lower or 0.0, joint.limit.upper or 0.0  # URDF's default


def _compute_max_velocities(
    joint_names: Sequence[str], joints: Sequence[Joint], drivers: dict[str, tuple[Joint, float, float]]
) -> tuple[float, ...]:
    """Return the velocity of each of `joint_names` at which it, or a joint that mimics it, reaches its limit.

    Exporters write a limit of 0 or -1 where there is none, so those count as infinite, like a missing one.
    """
    max_velocities = dict.fromkeys(joint_names, inf)
    for joint in joints:
        if joint.name in drivers and joint.limit and (joint.limit.velocity or 0) > 0:
            driver, multiplier, _ = drivers[joint.name]
            if multiplier and driver.name in max_velocities:
                limit = max(joint.limit.velocity / abs(multiplier), MIN_RATE_LIMIT)
                max_velocities[driver.name] = min(max_velocities[driver.name], limit)
    return tuple(max_velocities.values())


def _add_kinematics(robot: Robot, joints: Sequence[Joint], drivers: dict[str, tuple[Joint, float, float]]) -> Robot:
    """Merge the fixed joints of `joints` into the others, and turn each frame so that its joint's axis is z."""
    links: dict[str, tuple[int, Floats]] = {}  # each link's frame, and its pose in that frame
    rows, placements, multipliers = list[tuple[int, int, int]](), list[Floats](), list[float]()
    for joint in joints:
        frame, pose = links.get(joint.parent, (0, np.eye(4)))
        pose = pose @ joint.origin
        if joint.name in drivers:
            (driver, multiplier, offset), is_prismatic = drivers[joint.name], joint.type == "prismatic"
            alignment, motion = np.eye(4), np.eye(4)
            alignment[:3, :3] = Rotation.align_vectors(joint.axis, [0, 0, 1])[0].as_matrix()
            motion[:3, :3] = Rotation.from_rotvec([0, 0, 0 if is_prismatic else offset]).as_matrix()
            motion[2, 3] = offset if is_prismatic else 0
            pose = pose @ alignment @ motion
            if driver.name in robot.joint_names:
                rows.append((frame, robot.joint_names.index(driver.name), int(is_prismatic)))
                placements.append(pose[:3].T)
                multipliers.append(multiplier)
                frame, pose = len(rows), np.eye(4)
            pose = pose @ alignment.T
        links[joint.child] = frame, pose
    vectors = _select_vectors(rows, placements)
    if max(len(rows), len(vectors)) > MAX_FRAMES:
        counts = f"{len(rows)} moving links and {len(vectors)} feature vectors"
        raise ProblemError(f"the robot has {counts}, and the limit of each is {MAX_FRAMES}; pass tip= or fewer joints=")
    return replace(
        robot,
        joints=tuple(value for row in rows for value in row),
        placements=tuple(np.ravel(placements).tolist()),
        multipliers=tuple(multipliers),
        vectors=tuple(value for vector in vectors for value in vector),
    )


def _select_vectors(rows: Sequence[tuple[int, int, int]], placements: Sequence[Floats]) -> list[tuple[int, int, int]]:
    """Return the (frame, column, tip) of each tip's axes, and of the last `ORIGIN_COUNT` distinct origins before it."""
    vectors = []
    for tip in sorted(set(range(1, len(rows) + 1)) - {parent for parent, _, _ in rows}):
        origins, frame = [tip], tip
        while len(origins) < ORIGIN_COUNT and (parent := rows[frame - 1][0]):
            if rows[frame - 1][2] or np.linalg.norm(placements[frame - 1][ORIGIN_COLUMN]) > 1e-9:
                origins.append(parent)
            frame = parent
        vectors += [(tip, column, tip) for column in range(3)] + [(origin, ORIGIN_COLUMN, tip) for origin in origins]
    return vectors
