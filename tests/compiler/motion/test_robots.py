import math

import numpy as np
import pytest
from motion_support import write_urdf
from yourdfpy import URDF

from metaplan.kernels.arrays import to_doubles
from metaplan_compiler import ProblemError
from metaplan_compiler.motion.robots import build_robot

LIMIT = '<limit lower="-2" upper="1.5" effort="1" velocity="1"/>'
ARM = [
    ("lift", "prismatic", "base", LIMIT),
    ("shoulder", "continuous", "lift", ""),
    ("elbow", "revolute", "shoulder", LIMIT),
    ("hand", "fixed", "elbow", ""),
    ("left", "prismatic", "hand", LIMIT),
    ("right", "prismatic", "hand", LIMIT + '<mimic joint="left" multiplier="-1"/>'),
]


def format_vector(values):
    return " ".join(map(repr, values.tolist()))


@pytest.mark.parametrize("seed", range(8))
def test_tip_position_matches_yourdfpy(seed, tmp_path):
    rng, joints = np.random.default_rng(seed), []
    for index, kind in enumerate(["revolute", *rng.choice(["revolute", "prismatic", "continuous", "fixed"], 5)]):
        axis = rng.normal(size=3) if seed else np.array([0.0, 0.0, -1.0])
        inner = f'<origin xyz="{format_vector(rng.normal(size=3))}" rpy="{format_vector(rng.normal(size=3))}"/>'
        inner += f'<axis xyz="{format_vector(axis / np.linalg.norm(axis))}"/>{LIMIT}'
        mimic = '<mimic joint="j0" multiplier="-0.7" offset="0.3"/>' * (index == 3 and kind != "fixed")
        joints.append((f"j{index}", kind, f"j{index - 1}" if index else "base", inner + mimic))
    path = write_urdf(tmp_path / "a.urdf", [*joints, ("tip", "revolute", "j5", f'<origin xyz="1 2 3"/>{LIMIT}')])
    robot, reference = build_robot(path), URDF.load(str(path))
    positions = rng.uniform(-1, 1, len(robot.lower))
    reference.update_cfg(dict(zip(robot.joint_names, positions)))
    vectors = robot.create_kinematics().compute_features(to_doubles(positions))[len(positions) :]
    pose = reference.get_transform("tip")
    assert [*vectors[6:12]] == pytest.approx([*pose[:3, 0], *pose[:3, 3]])  # the joint's axis, x, and its origin


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({}, ("lift", "shoulder", "elbow", "left")),
        ({"tip": "hand"}, ("lift", "shoulder", "elbow")),
        ({"tip": "right"}, ("lift", "shoulder", "elbow", "left")),
        ({"joint_names": ["elbow", "shoulder"]}, ("elbow", "shoulder")),
    ],
)
def test_joints_are_selected_whatever_their_order_in_the_file(options, names, tmp_path):
    robot = build_robot(write_urdf(tmp_path / "a.urdf", ARM[3:] + ARM[2::-1]), **options)
    assert robot.joint_names == names
    assert robot.lower == tuple(-math.inf if name == "shoulder" else -2 for name in names)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_saved_variants_give_the_same_robot(encoding, tmp_path):
    expected = build_robot(path := write_urdf(tmp_path / "a.urdf", ARM))
    extras = '<!-- é --><gazebo><sensor:camera/></gazebo><transmission><joint name="elbow"/></transmission></robot>'
    path.write_text(path.read_text().replace("</robot>", extras), encoding, newline="\r\n")
    assert build_robot(path) == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("</robot>", "", "not valid XML: no element found: line"),
        ("</robot>", '<xacro:include filename="a"/></robot>', "is a xacro file"),
        ('lower="-2"', 'lower="${-pi}"', "joint 'lift': could not convert"),
        ('lower="-2"', 'lower="2"', r"joint 'lift' has the limits \(2, 1.5\)"),
        ('lower="-2"', 'lower="nan"', "joint 'lift' has the limits"),
        (LIMIT, "", "joint 'lift' is prismatic, so it needs <limit"),
        (LIMIT, LIMIT + '<origin xyz="0,5 0"/>', "joint 'lift': <origin xyz='0,5 0'> must be three numbers"),
        (LIMIT, LIMIT + '<origin xyz="0 nan 0"/>', "joint 'lift': its origin"),
        (LIMIT, LIMIT + '<axis xyz="0 0 0"/>', "joint 'lift': its axis is zero"),
        ('"continuous"', '"floating"', "joint 'shoulder' is floating"),
        ('"continuous"', '"hinge"', "joint 'shoulder': its type is 'hinge'"),
        ('parent link="lift"', 'parent link="lyft"', "no link named 'lyft'; did you mean"),
        ('parent link="lift"', 'parent link="elbow"', "must form one tree"),
        ('<parent link="lift"/>', "", "joint 'shoulder': a joint needs"),
        ('joint name="elbow"', 'joint name="lift"', "two joints are named 'lift'"),
        ('joint="left"', 'joint="right"', "joint 'right' mimics 'right'"),
    ],
)
def test_invalid_urdf_names_the_file_and_the_cause(old, new, message, tmp_path):
    path = write_urdf(tmp_path / "a.urdf", ARM)
    path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(ProblemError, match=f"a.urdf.*{message}"):
        build_robot(path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tip": "hnd"}, "did you mean 'hand'"),
        ({"joint_names": ["right"]}, "mimics no other"),
        ({"joint_names": {"lift", "elbow"}}, "joints must be a list of names in order, not a set"),
    ],
)
def test_invalid_selection_is_rejected(options, message, tmp_path):
    with pytest.raises(ProblemError, match=message):
        build_robot(write_urdf(tmp_path / "a.urdf", ARM), **options)


def test_robot_too_large_for_an_artifact_is_rejected(tmp_path):
    path = write_urdf(tmp_path / "a.urdf", ARM + [(f"finger{index}", "continuous", "lift", "") for index in range(60)])
    path.write_text(path.read_text().replace("</joint>", '<origin xyz="1 0 0"/></joint>'))
    with pytest.raises(ProblemError, match=r"a\.urdf.*pass tip="):
        build_robot(path)
