"""Robots and random scenes for the tests of the collision checkers."""

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from metaplan.integrations.scene import Box, Cylinder, HeldObject, Mesh, PointCloud, Pose, Scene, Sphere


def format_link(name, geometry="", position="0 0 0", angles="0 0 0"):
    collision = f'<collision><origin xyz="{position}" rpy="{angles}"/><geometry>{geometry}</geometry></collision>'
    return f'<link name="{name}">{collision if geometry else ""}</link>\n'


def format_joint(name, kind, parent, child, position, axis="0 1 0", limits=(-2.8, 2.8), extra=""):
    if kind in ("revolute", "prismatic"):
        extra += f'<limit lower="{limits[0]}" upper="{limits[1]}" effort="1" velocity="1"/>'
    links = f'<parent link="{parent}"/><child link="{child}"/>'
    return f'<joint name="{name}" type="{kind}">{links}<origin xyz="{position}"/><axis xyz="{axis}"/>{extra}</joint>\n'


# At zero it points up: the forearm spans z = 0.6 to 1, and the tool is at 1.15. No joint order is alphabetical.
ARM_URDF = "".join(
    [
        '<robot name="arm">\n',
        format_link("base", '<box size="0.3 0.3 0.1"/>', "0 0 0.05"),
        format_link("turret"),
        format_link("upper_arm", '<cylinder radius="0.04" length="0.4"/>', "0 0 0.2"),
        format_link("forearm", '<mesh filename="forearm.stl" scale="0.001 0.001 0.001"/>', "0 0 0.2", "0 0 0.3"),
        format_link("hand", '<sphere radius="0.05"/>', "0 0 0.03"),
        format_link("right", '<box size="0.02 0.01 0.1"/>', "0 0 0.05", "0.1 0.2 0.3"),
        format_link("left", '<box size="0.02 0.01 0.1"/>', "0 0 0.05"),
        format_link("tool"),
        format_joint("yaw", "continuous", "base", "turret", "0 0 0.1", "0 0 1"),
        format_joint("shoulder", "revolute", "turret", "upper_arm", "0 0 0.1"),
        format_joint("elbow", "revolute", "upper_arm", "forearm", "0 0 0.4"),
        format_joint("wrist", "revolute", "forearm", "hand", "0 0 0.4", "0.6 0.8 0"),
        format_joint("slide", "prismatic", "hand", "right", "0 0 0.08", limits=(0, 0.1)),
        format_joint(
            "follower", "prismatic", "hand", "left", "0 0 0.08", limits=(-0.2, 0),
            extra='<mimic joint="slide" multiplier="-1" offset="-0.01"/>',
        ),
        format_joint("flange", "fixed", "hand", "tool", "0 0 0.15"),
        "</robot>\n",
    ]
)  # fmt: skip
UPRIGHT = (0.0, 0.0, 0.0, 0.0)


def write_arm(directory, text=ARM_URDF, forearm=None):
    (forearm or trimesh.creation.box((100, 100, 400))).export(directory / "forearm.stl")
    (directory / "arm.urdf").write_text(text)
    return directory / "arm.urdf"


def to_mesh(name, mesh, position=(0, 0, 0), orientation=(0, 0, 0, 1)):
    return Mesh(name, mesh.vertices, mesh.faces, Pose(position, orientation))


def sample_pose(rng):
    """Return a pose that is away from the base, which would otherwise collide in every configuration."""
    radius, angle, height = rng.uniform((0.45, -np.pi, 0.2), (0.8, np.pi, 1))
    return Pose((radius * np.cos(angle), radius * np.sin(angle), height), Rotation.random(rng=rng).as_quat())


def sample_scene(rng, link, touch_links, clutter_count=0):
    """Return a scene with each kind of shape. None can lie wholly inside a mesh."""
    ring = trimesh.creation.torus(0.25, 0.01, 10, 4)
    rod = np.linspace((0.001, 0.001, -0.2), (0.101, 0.001, 0.2), 60)
    obstacles = [
        Box("box", rng.uniform((0.22, 0.02, 0.02), (0.5, 0.3, 0.3)), sample_pose(rng)),
        Box("box", (0.3, 0.1, 0.02), sample_pose(rng)),
        Cylinder("cylinder", 0.05, 0.4, sample_pose(rng)),
        Sphere("sphere", 0.12, sample_pose(rng)),
        Mesh("ring", ring.vertices, ring.faces, sample_pose(rng)),
        Mesh("sheet", [(0, 0, 0), (0.4, 0, 0), (0, 0.4, 0)], [(0, 1, 2)], sample_pose(rng)),
        PointCloud("cloud", rod, 0.02, sample_pose(rng)),
        *(Box(f"peg {index}", (0.005, 0.005, 0.25), Pose((0.7, index / 100, 0.5))) for index in range(clutter_count)),
    ]
    shapes = [to_mesh("hoop", trimesh.creation.torus(0.1, 0.005, 6, 3), (0, 0, 0.1)), Sphere("ball", 0.04)]
    return Scene(obstacles, [HeldObject(shapes, link, touch_links)], [("sphere", "hoop")])


def sample_configurations(rng, robot, count):
    return rng.uniform(np.maximum(robot.lower, -7), np.minimum(robot.upper, 7), (count, len(robot.lower))).tolist()
