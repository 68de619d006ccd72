from importlib.metadata import distribution
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import trimesh
from collision_support import ARM_URDF, UPRIGHT, sample_configurations, sample_scene, write_arm

from metaplan import UsageError
from metaplan.integrations.collision.geometry import to_matrix
from metaplan.integrations.scene import Box, Cylinder, Mesh, Pose, Scene, Sphere
from metaplan_compiler.motion.robots import build_robot

pinocchio, coal = pytest.importorskip("pinocchio"), pytest.importorskip("coal")

from metaplan.integrations.pinocchio import PinocchioRobot  # noqa: E402

FOLDED = (0, 0.7, 2.8, 0)


def write_srdf(directory, body):
    (directory / "arm.srdf").write_text(f'<robot name="arm">{body}</robot>')
    return directory / "arm.srdf"


def format_pairs(pairs, tag="disable_collisions"):
    return "".join(f'<{tag} link1="{first}" link2="{second}"/>' for first, second in pairs)


def convert_shape(shape):
    if isinstance(shape, Mesh):
        mesh = coal.BVHModelOBBRSS()
        mesh.beginModel(0, 0)
        mesh.addVertices(np.array(shape.vertices))
        mesh.addTriangles(np.array(shape.triangles))
        mesh.endModel()
        return mesh
    if isinstance(shape, Box | Sphere):
        return coal.Box(*shape.size) if isinstance(shape, Box) else coal.Sphere(shape.radius)
    if isinstance(shape, Cylinder):
        return coal.Cylinder(shape.radius, shape.length)
    return coal.makeOctree(np.array(shape.points), shape.voxel_size)


def create_brute_force(robot, directory, scene):
    """Return a checker that uses Pinocchio's own readers and mimic joints, and tests every pair."""
    model = pinocchio.buildModelFromUrdf(str(robot.urdf), mimic=True)
    geometry = pinocchio.buildGeomFromUrdf(model, str(robot.urdf), pinocchio.COLLISION, package_dirs=[str(directory)])
    geometry.addAllCollisionPairs()
    pinocchio.removeCollisionPairs(model, geometry, str(robot.srdf))
    names, (held,) = [model.frames[item.parentFrame].name for item in geometry.geometryObjects], scene.held_objects
    allowed, link_count = set(scene.allowed_contacts), len(names)
    allowed |= {(shape.name, link) for shape in held.shapes for link in (held.link, *held.touch_links)}
    for shapes, link in ((held.shapes, held.link), (scene.obstacles, "universe")):
        frame, others = model.frames[model.getFrameId(link)], list(enumerate(names))
        for shape in shapes:
            pose = frame.placement * pinocchio.SE3(to_matrix(shape.pose))
            geometry.addGeometryObject(pinocchio.GeometryObject("", frame.parentJoint, pose, convert_shape(shape)))
            for index, name in others:
                if (shape.name, name) not in allowed:
                    geometry.addCollisionPair(pinocchio.CollisionPair(index, len(names)))
            names.append(shape.name)
    data, geometry_data = model.createData(), geometry.createData()
    for pair, request in zip(geometry.collisionPairs, geometry_data.collisionRequests):
        request.security_margin = robot.padding * (pair.second >= link_count + len(held.shapes))
    indices = [model.idx_vs[model.getJointId(name)] for name in robot.joint_names]

    def is_valid(configuration):
        velocity = np.zeros(model.nv)
        velocity[indices] = configuration
        positions = pinocchio.integrate(model, pinocchio.neutral(model), velocity)
        return not pinocchio.computeCollisions(model, data, geometry, geometry_data, positions, True)

    return is_valid


def compare_with_brute_force(robot, directory, scene, configurations):
    expected = list(map(create_brute_force(robot, directory, scene), configurations))
    assert list(map(robot.create_checker(scene), configurations)) == expected
    assert 0 < sum(expected) < len(expected)


@pytest.mark.parametrize(("seed", "padding", "clutter_count"), [(0, 0.0, 0), (1, 0.02, 0), (2, 0.02, 110)])
def test_concave_arm_matches_brute_force(tmp_path, seed, padding, clutter_count):
    text = ARM_URDF.replace('"follower"', '"slide_follower"').replace('"forearm.stl"', '"package://./forearm.stl"')
    urdf = write_arm(tmp_path, text, trimesh.creation.torus(150, 10, 8, 4))
    pairs = [*combinations(["hand", "left", "right"], 2), ("upper_arm", "forearm"), ("hand", "forearm")]
    robot, rng = (
        PinocchioRobot(urdf, write_srdf(tmp_path, format_pairs(pairs)), padding=padding),
        np.random.default_rng(seed),
    )
    scene = sample_scene(rng, "tool", ["left", "right"], clutter_count)
    compare_with_brute_force(robot, tmp_path, scene, sample_configurations(rng, robot, 150))


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 12))])
def test_panda_matches_brute_force(seed):
    share = Path(distribution("example-robot-data").locate_file("cmeel.prefix/share"))
    directory, rng = share / "example-robot-data/robots/panda_description", np.random.default_rng(seed)
    robot = PinocchioRobot(directory / "urdf/panda.urdf", directory / "srdf/panda.srdf", padding=0.02 * (seed % 2))
    scene = sample_scene(rng, "panda_hand_tcp", ["panda_hand", "panda_leftfinger", "panda_rightfinger"])
    compare_with_brute_force(robot, share, scene, sample_configurations(rng, robot, 500 if seed else 100))


@pytest.mark.parametrize("options", [{}, {"tip": "left"}, {"tip": "forearm"}, {"joints": ["wrist", "yaw"]}])
def test_joints_are_those_of_compile_planner(tmp_path, options):
    text = ARM_URDF.replace('<mimic joint="slide" multiplier="-1" offset="-0.01"/>', "") if not options else ARM_URDF
    urdf = write_arm(tmp_path, text)
    robot, expected = PinocchioRobot(urdf, **options), build_robot(urdf, options.get("tip"), options.get("joints"))
    assert (robot.joint_names, robot.lower, robot.upper) == (expected.joint_names, expected.lower, expected.upper)


def test_link_mesh_with_a_hole_is_solid(tmp_path):
    forearm = trimesh.creation.box((100, 100, 400))
    forearm.update_faces(forearm.face_normals[:, 0] < 0.5)
    robot = PinocchioRobot(write_arm(tmp_path, forearm=forearm), tip="tool")
    assert not robot.create_checker(Scene([Sphere("ball", 0.01, Pose((0, 0, 0.8)))]))(UPRIGHT)


def test_srdf_defaults_can_be_enabled_again(tmp_path):
    body = "".join(f'<disable_default_collisions link="{link}"/>' for link in ("base", "forearm", "upper_arm"))
    for pairs, expected in (((), None), ([("hand", "base")], ("base", "hand"))):
        srdf = write_srdf(tmp_path, body + format_pairs(pairs, "enable_collisions"))
        assert PinocchioRobot(write_arm(tmp_path), srdf, tip="tool").create_checker().find_collision(FOLDED) == expected


def test_unknown_srdf_link_is_reported(tmp_path):
    with pytest.warns(UserWarning, match="did you mean 'forearm'"):
        PinocchioRobot(write_arm(tmp_path), write_srdf(tmp_path, format_pairs([("hand", "forarm")])))


def test_packages_are_found_in_given_directories_and_ros_paths(tmp_path, monkeypatch):
    (package := tmp_path / "install/share/arm_description").mkdir(parents=True)
    urdf = write_arm(package, ARM_URDF.replace('"forearm.stl"', '"package://arm_description/forearm.stl"'))
    assert PinocchioRobot(urdf).joint_names
    urdf = urdf.rename(tmp_path / "arm.urdf")
    with pytest.raises(UsageError, match=r"link 'forearm'.*package_directories"):
        PinocchioRobot(urdf)
    assert PinocchioRobot(urdf, package_directories=[package]).joint_names
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path / "install"))
    assert PinocchioRobot(urdf).joint_names


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("<sphere", "<capsule", r"link 'hand'.*\['capsule'\]"),
        ('radius="0.05"', 'radius="0,05"', "link 'hand'.*'0,05'"),
        ('<parent link="forearm"/>', '<parent link="forarm"/>', "joint 'wrist'.*did you mean 'forearm'"),
        ('type="continuous"', 'type="floating"', "joint 'yaw' has several degrees of freedom"),
        ('mimic joint="slide"', 'mimic joint="follower"', "joint 'follower' mimics"),
        ('name="flange"', 'name="wrist"', "are named 'wrist'"),
        ("</robot>", '<link name="spare"/></robot>', "one tree.*'spare'"),
        ("</robot>", "<xacro:include/></robot>", "xacro"),
        ("</robot>", "", "not valid XML"),
        ("collision>", "visual>", "has collision geometry"),
    ],
)
def test_invalid_urdf_is_rejected_with_its_location(tmp_path, old, new, message):
    with pytest.raises(UsageError, match=rf"arm\.urdf.*{message}"):
        PinocchioRobot(write_arm(tmp_path, ARM_URDF.replace(old, new)))
