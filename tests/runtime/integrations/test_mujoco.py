import pickle
from math import pi

import pytest

from metaplan import UsageError
from metaplan.integrations.scene import Pose, Scene, Sphere

mujoco = pytest.importorskip("mujoco")

from metaplan.integrations.mujoco import MujocoRobot  # noqa: E402

# Its filters, margin and flag would each give a wrong result. At zero, it is a horizontal line at a height of 0.5.
MODEL = """
<mujoco>
  <option><flag contact="disable"/></option>
  <default><geom type="capsule" size="0.02" fromto="0 0 0 0.4 0 0" contype="2" conaffinity="0" margin="0.3"/></default>
  <worldbody>
    <geom name="floor" type="capsule" fromto="-2 0 0 2 0 0"/>
    <body name="upper_arm" pos="0 0 0.5">
      <joint name="shoulder" axis="0 1 0" range="-120 120"/><geom name="upper"/>
      <geom size="0.2" contype="0"/>
      <body name="forearm" pos="0.4 0 0">
        <joint name="elbow" axis="0 1 0"/><geom name="lower"/>
        <body name="hand" pos="0.4 0 0"><joint name="wrist" axis="0 1 0"/><geom/><site name="tip" pos="0.4 0 0"/></body>
      </body>
    </body>
    <body name="bar" pos="-0.2 0 1.5"><freejoint name="loose"/><geom/></body>
  </worldbody>
  <keyframe><key qpos="0 0 0 0 0 0 1 0 0 0"/></keyframe>
  {}
</mujoco>
"""
STRAIGHT, FOLDED = (0, 0, 0), (0, -2.3, -2.3)


def load_robot(extra="", **options):
    return MujocoRobot(mujoco.MjSpec.from_string(MODEL.format(extra)), **{"tip": "tip", **options})


def test_filters_and_margins_for_simulation_are_replaced():
    checker = load_robot().create_checker(Scene([Sphere("ball", 0.01, Pose((0.2, 0.1, 0.5)))]))
    assert checker(STRAIGHT)
    assert checker.find_collision(FOLDED) == ("upper_arm", "hand")
    assert checker.find_collision((0.5, 0, 0)) == ("hand", "floor")
    assert checker.find_collision((-pi / 2, 0, 0)) == ("hand", "bar")
    assert not checker.robot.create_checker(Scene([Sphere("ball", 0.01, Pose((0.2, 0.029, 0.5)))]))(STRAIGHT)


def test_fixtures_have_padding_and_allowed_contacts():
    assert load_robot(padding=0.45).create_checker()(STRAIGHT)
    assert not load_robot(padding=0.47).create_checker()(STRAIGHT)
    assert load_robot().create_checker(Scene(allowed_contacts=[("floor", "hand")]))((0.5, 0, 0))


def test_explicit_excludes_and_pairs_are_kept():
    excludes = '<exclude body1="hand" body2="upper_arm"/><exclude body1="world" body2="hand"/>'
    checker = load_robot(f"<contact>{excludes}</contact>").create_checker()
    assert checker(FOLDED) and checker((0.5, 0, 0))
    checker = load_robot('<contact><pair geom1="upper" geom2="lower"/></contact>').create_checker()
    assert checker.find_collision(STRAIGHT) == ("upper_arm", "forearm")


def test_linear_equality_is_a_mimic_and_survives_pickling():
    robot = load_robot('<equality><joint joint1="wrist" joint2="elbow" polycoef="0 -1 0 0 0"/></equality>')
    checker = pickle.loads(pickle.dumps(robot.create_checker()))
    assert checker.robot.joint_names == ("shoulder", "elbow")
    assert checker.robot.upper[0] == pytest.approx(2 * pi / 3, abs=1e-4)
    assert checker.compute_pose((0, -pi / 2)).position == pytest.approx((0.8, 0, 0.9))


@pytest.mark.parametrize(
    ("extra", "options", "message"),
    [
        ("", {"tip": None}, "'loose' has several degrees of freedom"),
        ("", {"tip": "tips"}, "did you mean 'tip'"),
        ('<equality><weld name="grasp" body1="hand" body2="bar"/></equality>', {}, "equality 'grasp'"),
        ('<equality><joint joint1="wrist" joint2="elbow" polycoef="0 0 1 0 0"/></equality>', {}, "equality 0"),
    ],
)
def test_unsupported_model_is_rejected(extra, options, message):
    with pytest.raises(UsageError, match=message):
        load_robot(extra, **options)


def test_compiled_model_and_missing_file_are_rejected(tmp_path):
    with pytest.raises(UsageError, match="not a MjModel"):
        MujocoRobot(mujoco.MjModel.from_xml_string(MODEL.format("")))
    with pytest.raises(UsageError, match=r"missing\.xml"):
        MujocoRobot(tmp_path / "missing.xml")
