"""A UR5 with a suction tool goes from a tote to a carton in a wheeled rack. Lengths are in metres."""

from functools import cache
from importlib.metadata import distribution
from itertools import count, product
from math import pi
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from metaplan.integrations.pinocchio import PinocchioRobot
from metaplan.integrations.scene import Box, Cylinder, HeldObject, Pose, Scene

PACKAGE_DIRECTORY = Path(str(distribution("example-robot-data").locate_file("cmeel.prefix/share/example-robot-data")))
UR_DIRECTORY = PACKAGE_DIRECTORY / "robots/ur_description"
URDF, SRDF = UR_DIRECTORY / "urdf/ur5_joint_limited_robot.urdf", UR_DIRECTORY / "srdf/ur5_joint_limited_robot.srdf"
TIP = "tool0"  # the flange, whose z axis points along the tool
PADDING, MAX_ACCELERATION, GOAL_COUNT = 0.005, 6.0, 4
TOOL_LENGTH, STANDOFF = 0.12, 0.02  # the tool stops this far from a carton
TOOL_SHAPE = Cylinder("tool", 0.02, TOOL_LENGTH, Pose((0, 0, TOOL_LENGTH / 2)))
TOOL = HeldObject([TOOL_SHAPE], TIP, touch_links=["wrist_3_link", "ee_link"])
ABOVE_TOTE = (-1.8, -1.5, 1.8, -1.9, -pi / 2, 0.0)  # selects the elbow-up solution for the start
BOARD_HEIGHTS, RACK_DEPTH, RACK_WIDTH, THICKNESS = (0.1, 0.42, 0.74), 0.3, 0.84, 0.02
FIXTURES: tuple[Box | Cylinder, ...] = (
    Box("bench", (1.35, 1.35, 0.04), Pose((0.325, -0.075, -0.02))),
    Cylinder("camera_mast", 0.025, 0.9, Pose((0.42, -0.55, 0.45))),
    *(Box("tote", (0.01, 0.3, 0.15), Pose((x, -0.5, 0.075))) for x in (-0.2, 0.2)),
    *(Box("tote", (0.41, 0.01, 0.15), Pose((0, y, 0.075))) for y in (-0.65, -0.35)),
)


@cache
def load_robot() -> PinocchioRobot:
    """Return the UR5, with its collision meshes."""
    return PinocchioRobot(URDF, SRDF, tip=TIP, padding=PADDING)


def generate_scene(rng: np.random.Generator) -> tuple[Scene, Pose]:
    """Return a scene with four bays of two cartons each, and the flange's pose in front of one carton."""
    origin = rng.uniform((0.52, -0.05, 0), (0.6, 0.05, 0))
    yaw = Rotation.from_euler("z", rng.uniform(-8, 8), degrees=True)

    def create_box(name: str, size: tuple[float, float, float], center: tuple[float, float, float]) -> Box:
        return Box(name, size, Pose(origin + yaw.apply(center), yaw.as_quat()))

    height, middle = BOARD_HEIGHTS[-1], RACK_DEPTH / 2
    boxes = [create_box("rack", (THICKNESS, RACK_WIDTH, height), (RACK_DEPTH, 0, height / 2))]
    for y in (-RACK_WIDTH / 2, 0, RACK_WIDTH / 2):
        boxes.append(create_box("rack", (RACK_DEPTH, THICKNESS, height), (middle, y, height / 2)))
    boxes += [create_box("rack", (RACK_DEPTH, RACK_WIDTH, THICKNESS), (middle, 0, z)) for z in BOARD_HEIGHTS]
    flange_positions = []
    for board_height, slot in product(BOARD_HEIGHTS[:-1], (-0.3, -0.12, 0.12, 0.3)):
        x, y, width, height = rng.uniform((0.06, slot - 0.02, 0.09, 0.12), (0.17, slot + 0.02, 0.13, 0.2))
        z = board_height + (THICKNESS + height) / 2
        boxes.append(create_box("carton", (0.1, width, height), (x + 0.05, y, z)))
        flange_positions.append(origin + yaw.apply((x - STANDOFF - TOOL_LENGTH, y, z)))
    target = Pose(rng.choice(flange_positions), (yaw * Rotation.from_euler("y", pi / 2)).as_quat())
    return Scene([*FIXTURES, *boxes], [TOOL], [("base_link", "bench")]), target


def generate_problem(seed: int) -> dict[str, Any]:
    """Return `is_valid`, a `start` with the tool in the tote, and the `goal`s that reach a carton."""
    rng = np.random.default_rng(seed)
    for attempt in count():
        scene, target = generate_scene(rng)
        checker = load_robot().create_checker(scene)
        release = Pose(rng.uniform((-0.1, -0.55, 0.2), (0.1, -0.45, 0.26)).tolist(), (0, 1, 0, 0))
        if not (starts := checker.solve_goals(release, 1, seed=attempt, start=ABOVE_TOTE)):
            continue
        if goals := checker.solve_goals(target, GOAL_COUNT, seed=attempt, start=starts[0]):
            break
    return {"is_valid": checker, "start": starts[0], "goal": goals}
