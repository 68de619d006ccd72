"""The behaviour that the Pinocchio and MuJoCo checkers share."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from math import dist, nan, pi

import numpy as np
import pytest
import trimesh
from collision_support import ARM_URDF, UPRIGHT, sample_configurations, sample_scene, to_mesh, write_arm

from metaplan import MotionPlanner, UsageError
from metaplan.compiler_api import PlannerConfig
from metaplan.integrations.collision.geometry import Solid, to_matrix
from metaplan.integrations.scene import Box, Cylinder, HeldObject, PointCloud, Pose, Scene, Sphere

BALL_IN_FOREARM = Sphere("ball", 0.01, Pose((0, 0, 0.8)))


def load_type(library):
    return getattr(pytest.importorskip(f"metaplan.integrations.{library}"), f"{library.title()}Robot")


@pytest.fixture(scope="module")
def urdf(tmp_path_factory):
    return write_arm(tmp_path_factory.mktemp("arm"))


@pytest.fixture(scope="module", params=["pinocchio", "mujoco"])
def robot(request, urdf):
    return load_type(request.param)(urdf, tip="tool")


def find_collision(robot, configuration=UPRIGHT, **scene):
    return robot.create_checker(Scene(**scene)).find_collision(configuration)


@pytest.mark.parametrize(("padding", "seed"), [(0.0, 0), (0.03, 1)])
def test_libraries_agree_on_random_scenes(urdf, padding, seed):
    robots = [load_type(library)(urdf, padding=padding) for library in ("pinocchio", "mujoco")]
    rng = np.random.default_rng(seed)
    scene, configurations = sample_scene(rng, "tool", ["left", "right"]), sample_configurations(rng, robots[0], 150)
    first, second = (list(map(robot.create_checker(scene), configurations)) for robot in robots)
    assert first == second and 15 < sum(first) < 135


def test_self_collision_is_found_with_default_pairs(robot):
    assert find_collision(robot) is None
    assert find_collision(robot, (0, 0.7, 2.8, 0))[0] == "base"
    assert find_collision(robot, (0, 2.5, 0, 0)) == ("base", "upper_arm")  # two joints apart, so not adjacent


def test_only_pairs_that_always_overlap_are_disabled(robot, tmp_path):
    text = ARM_URDF.replace('<box size="0.3 0.3 0.1"/>', '<sphere radius="0.7"/>')
    checker = type(robot)(write_arm(tmp_path, text), tip="tool").create_checker()
    assert checker(UPRIGHT)  # the base contains the elbow, so it always overlaps the forearm
    assert checker.find_collision((0, 0, 2.2, 0))[0] == "base"


@pytest.mark.parametrize(
    "obstacle",
    [
        BALL_IN_FOREARM,
        to_mesh("ball", trimesh.creation.icosphere(0, 0.01), (0, 0, 0.8)),
        PointCloud("ball", [(0, 0, 0.8), (2, 2, 2)], 0.01),
    ],
)
def test_shape_inside_a_link_collides(robot, obstacle):
    assert find_collision(robot, obstacles=[obstacle]) == ("forearm", "ball")


@pytest.mark.parametrize(("link", "height"), [("base", 0.05), ("upper_arm", 0.4), ("forearm", 0.8), ("hand", 1.03)])
def test_aligned_overlaps_collide(robot, link, height):
    """GJK's simplex is degenerate when centres or faces coincide."""
    for offset in (0, -0.05):
        pose = Pose((0, 0, height + offset))
        for shape in (Box("slab", (2, 2, 0.1), pose), Cylinder("slab", 0.04, 0.1, pose)):
            allowed = [(other, "slab") for other in ("forearm", "left", "right") if link == "hand"]
            assert find_collision(robot, obstacles=[shape], allowed_contacts=allowed) == (link, "slab")


def test_closed_mesh_is_solid_but_cavities_and_open_meshes_are_not(robot):
    outer, inner = trimesh.creation.box((4, 4, 4)), trimesh.creation.box((3, 3, 3))
    assert find_collision(robot, obstacles=[to_mesh("block", outer)])[1] == "block"
    assert find_collision(robot, obstacles=[to_mesh("blocks", outer + inner)])[1] == "blocks"
    inner.invert()
    assert find_collision(robot, obstacles=[to_mesh("room", outer + inner)]) is None
    outer.update_faces(outer.face_normals[:, 0] < 0.5)
    assert find_collision(robot, obstacles=[to_mesh("booth", outer)]) is None


def test_obstacle_inside_a_held_mesh_collides(robot):
    held = HeldObject([to_mesh("crate", trimesh.creation.box((0.3, 0.3, 0.3)), (0, 0, 0.3))], "tool")
    scene = {"obstacles": [Sphere("ball", 0.01, Pose((0.1, 0, 1.5)))], "held_objects": [held]}
    assert find_collision(robot, **scene) == ("crate", "ball")
    assert find_collision(robot, (0, 1, 0, 0), **scene) is None


@pytest.mark.parametrize("is_oriented", [True, False])
def test_mesh_interior_matches_the_exact_torus(is_oriented):
    rng, torus = np.random.default_rng(0), trimesh.creation.torus(1, 0.4, 40, 20)
    if not is_oriented:
        torus.faces = rng.permuted(torus.faces, axis=1)
    points = rng.uniform(-1.5, 1.5, (600, 3)).round(1) * (1, 1, 0.5)
    depths = 0.4 - np.hypot(np.hypot(points[:, 0], points[:, 1]) - 1, points[:, 2])
    points, depths = points[np.abs(depths) > 0.02], depths[np.abs(depths) > 0.02]
    assert Solid(to_mesh("torus", torus)).interior.find_inside(points) == np.flatnonzero(depths > 0).tolist()


def test_allowed_contact_hides_only_its_own_pair(robot):
    obstacles = [Box("table", (2, 2, 0.1)), Box("crate", (0.2, 0.2, 0.2), Pose((0.7, 0, 0.1)))]
    assert find_collision(robot, obstacles=obstacles) == ("base", "table")
    scene = {"obstacles": obstacles, "allowed_contacts": [("table", "base")]}
    assert find_collision(robot, **scene) is None
    assert find_collision(robot, (pi, 1.9, 0, 0), **scene)[1] == "table"
    assert find_collision(robot, (0, pi / 2, 0, 0), **scene) == ("forearm", "crate")


def test_held_object_touches_only_its_touch_links(robot):
    shapes = [Sphere("ball", 0.03)]
    assert find_collision(robot, held_objects=[HeldObject(shapes, "tool", ["left"])]) == ("right", "ball")
    assert find_collision(robot, held_objects=[HeldObject(shapes, "tool", ["left", "right"])]) is None


def test_padding_applies_to_obstacles_only(robot, urdf):
    padded = type(robot)(urdf, tip="tool", padding=0.1)
    held = [HeldObject([Sphere("ball", 0.01, Pose((0, 0, 0.07)))], "tool")]
    for gap, expected in ((0.099, ("upper_arm", "post")), (0.101, None)):
        post = Sphere("post", 0.01, Pose((0.05 + gap, 0, 0.4)))
        assert find_collision(padded, obstacles=[post], held_objects=held) == expected


def test_unplanned_joint_moves_its_mimic(robot):
    obstacles = [Sphere("ball", 0.005, Pose((0, -0.09, 1.15)))]
    assert find_collision(robot, obstacles=obstacles) is None
    for positions in ({"slide": 0.08}, {"follower": -0.09}, {"slide": 0.08, "follower": -0.09}):
        assert find_collision(robot, obstacles=obstacles, joint_positions=positions) == ("left", "ball")


def test_empty_point_cloud_is_free(robot):
    assert find_collision(robot, obstacles=[PointCloud("scan", [], 0.01)]) is None


@pytest.mark.parametrize(
    ("scene", "message"),
    [
        ({"allowed_contacts": [("base", "forarm")]}, "did you mean 'forearm'"),
        ({"held_objects": [HeldObject([], "tol")]}, "did you mean 'tool'"),
        ({"held_objects": [HeldObject([], "tool", ["lefty"])]}, "did you mean 'left'"),
        ({"joint_positions": {"slider": 0}}, "did you mean 'slide'"),
        ({"joint_positions": {"elbow": 0}}, "set by the configuration"),
        ({"joint_positions": {"slide": 0, "follower": 0.1}}, "mimics 'slide'"),
        ({"obstacles": [Sphere("hand", 1)]}, "'hand' names more than one"),
    ],
)
def test_invalid_scene_is_rejected(robot, scene, message):
    with pytest.raises(UsageError, match=message):
        robot.create_checker(Scene(**scene))


@pytest.mark.parametrize("configuration", [(0, 0, 0), (0, nan, 0, 0), None, "0000", np.zeros((4, 1)), {"yaw": 0}])
def test_invalid_configuration_is_rejected(robot, configuration):
    with pytest.raises(UsageError, match="configuration"):
        robot.create_checker()(configuration)


def test_pickled_and_shared_checkers_give_the_same_results(robot):
    rng = np.random.default_rng(2)
    checker = robot.create_checker(sample_scene(rng, "tool", ["left", "right"]))
    configurations = sample_configurations(rng, robot, 40)
    expected = list(map(checker, configurations))
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(pickle.loads(pickle.dumps(checker)), configurations)) == expected
    assert len(set(expected)) == 2


def test_goals_are_distinct_valid_and_at_the_pose(robot):
    target, checker = (0.5, 0.4, 1.0, 0.0), robot.create_checker()
    pose = checker.compute_pose(target)
    assert pose.position[2] == pytest.approx(0.2 + 0.4 * np.cos(0.4) + 0.55 * np.cos(1.4))
    (goal,) = checker.solve_goals(pose, 1, start=(0.4, 0.5, 0.9, 0.1))
    assert goal == pytest.approx(target, abs=1e-3)


@pytest.mark.slow
def test_goals_that_collide_are_omitted(robot):
    pose = robot.create_checker().compute_pose(target := (0.5, 0.4, 1.0, 0.0))
    blocked = robot.create_checker(Scene([Sphere("post", 0.07, pose)]))
    assert blocked.solve_goals(pose, 1, start=target) == []
    assert "collides with 'post'" in blocked.diagnose_goal(pose)
    assert "out of reach" in blocked.diagnose_goal(Pose((9, 0, 0)))


def test_redundant_goal_has_several_solutions(robot):
    checker = robot.create_checker()
    pose = checker.compute_pose((0.5, 0.4, 0, 0), "upper_arm")
    goals = checker.solve_goals(pose, 3, "upper_arm")
    assert len(goals) == 3 and min(dist(*pair) for pair in combinations(goals, 2)) >= 0.1
    for goal in goals:
        assert checker(goal) and robot.tree.space.is_within_limits(goal)
        assert to_matrix(checker.compute_pose(goal, "upper_arm")) == pytest.approx(to_matrix(pose), abs=1e-4)


def test_invalid_start_or_goal_names_the_pair(robot):
    planner = MotionPlanner(robot.tree.space, PlannerConfig(0.001, 0.05, 20.0, 20))
    checker, bent = robot.create_checker(Scene([BALL_IN_FOREARM])), (0, 1, 0, 0)
    results = [planner.plan(checker, *ends) for ends in ((UPRIGHT, bent), (bent, UPRIGHT), (bent, (0, -1, 0, 0)))]
    assert [result.status for result in results] == ["invalid_start", "invalid_goal", "solved"]
    assert [result.collision for result in results] == [("forearm", "ball"), ("forearm", "ball"), None]
