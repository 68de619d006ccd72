import struct
import zlib

import numpy as np
import pytest
from moveit_support import (
    HALF_TURN,
    QUARTER_TURN,
    URDF,
    create_joint_goal,
    create_object,
    create_pose,
    create_pose_goal,
    create_request,
    create_scene,
    create_state,
    write_message,
)

from metaplan import UsageError
from metaplan.integrations.moveit import UnreachableGoalError, octomaps, read_problem, read_scene, yaml_nodes
from metaplan.integrations.pinocchio import PinocchioRobot
from metaplan.integrations.scene import Box, Cylinder, Mesh, Pose, Sphere

ROBOWFLEX_SCENE = """\
name: ""
robot_model_name: gantry
fixed_frame_transforms:
  - child_frame_id: world
    transform: {rotation: [0, 0, 0, 1], translation: [0, 0, 0]}
robot_state:
  joint_state: {name: [x, y, yaw, grip], position: [0, 0, 0, 4e-02]}
  multi_dof_joint_state:
    joint_names: [virtual_joint]
    transforms: [{translation: [0, 0, 0], rotation: [0, 0, 0, 1]}]
    twist: ~
    wrench: ~
allowed_collision_matrix:
  entry_names: [hand, 007]
  entry_values:
    - [false, true]
    - [true, false]
world:
  collision_objects:
    - id: 007
      primitives:
        - {type: cylinder, dimensions: [0.5, 0.125]}
        - {type: sphere, dimensions: [0.25]}
      primitive_poses:
        - &pose {position: [0.5, 0, 1e-05], orientation: [0, 0, 0, 1]}
        - *pose
    - id: no
      meshes:
        - vertices: [[0, 0, 0], [1, 0, 0], [0, 1, 0]]
          triangles: [[0, 1, 2]]
      mesh_poses:
        - {position: [0, 0, 2], orientation: [0, 0, 0, 0]}
"""
ROS_2_SCENE = """\
robot_state:
  joint_state:
    header: {stamp: {sec: 0, nanosec: 0}, frame_id: base}
    name: [grip]
    position: [0.04]
    velocity: []
  multi_dof_joint_state: {header: {frame_id: base}, joint_names: [], transforms: []}
  attached_collision_objects: []
  is_diff: true
allowed_collision_matrix:
  entry_names: [hand, '007']
  entry_values:
  - enabled: [false, true]
  - enabled: [true, false]
link_padding: [{link_name: hand, padding: 0.0}]
link_scale: [{link_name: hand, scale: 1.0}]
world:
  collision_objects:
  - header: {frame_id: base}
    pose:
      position: {x: 0.5, y: 0.0, z: 1.0e-05}
      orientation: {x: 0.0, y: 0.0, z: 0.0, w: 1.0}
    id: '007'
    type: {key: '', db: ''}
    primitives:
    - {type: 3, dimensions: [0.5, 0.125], polygon: {points: []}}
    - {type: 2, dimensions: [0.25], polygon: {points: []}}
    primitive_poses: []
    planes: []
    operation: "\\0"
  - header: {frame_id: ''}
    id: 'no'
    meshes:
    - vertices: [{x: 0, y: 0, z: 0}, {x: 1}, {y: 1}]
      triangles: [{vertex_indices: [0, 1, 2]}]
    mesh_poses: [{position: {z: 2}, orientation: {w: 1}}]
    operation: !!binary |
      AA==
  octomap:
    origin: {}
    octomap: {binary: false, id: '', resolution: 0.0, data: []}
is_diff: false
---
"""
# From the root to the cell of two voxels' width at (0, 0, 0) to (2, 2, 2): child 7, and then child 0 at each level.
FULL_OCTREE = b"".join(
    struct.pack("<fB", *node) for node in [(1, 128), *[(1, 1)] * 13, (1, 0b111), (1, 0), (-1, 0), (1, 32), (1, 0)]
)
BINARY_OCTREE = struct.pack("<16H", 0b11 << 14, *[0b11] * 13, 0b11_01_10, 0b10 << 10)


@pytest.fixture(scope="module")
def robot(tmp_path_factory):
    return PinocchioRobot(write_message(tmp_path_factory.mktemp("robot") / "gantry.urdf", URDF), tip="hand")


@pytest.fixture
def load_scene(robot, tmp_path):
    return lambda scene, **options: read_scene(write_message(tmp_path / "scene.yaml", scene), robot, **options)


@pytest.fixture
def load_problem(robot, tmp_path):
    def load(request, scene=None):
        scene_path = write_message(tmp_path / "scene.yaml", scene or create_scene(create_object()))
        return read_problem(scene_path, write_message(tmp_path / "request.yaml", request), robot)

    return load


def assert_pose(pose, position, orientation=(0, 0, 0, 1)):
    assert pose.position == pytest.approx(position) and abs(np.dot(pose.orientation, orientation)) == pytest.approx(1)


def create_base(translation, rotation, frame="odom"):
    transforms = [{"translation": translation, "rotation": rotation}]
    return {"multi_dof_joint_state": {"header": {"frame_id": frame}, "joint_names": ["j"], "transforms": transforms}}


def create_fixed_frame(name, child, translation=(0, 0, 0)):
    return {"header": {"frame_id": name}, "child_frame_id": child, "transform": {"translation": list(translation)}}


def create_octomap(data, **fields):
    octomap = {"id": "OcTree", "resolution": 0.1, "data": data} | fields
    return {"world": {"octomap": {"origin": create_pose((0, 0, -0.1)), "octomap": octomap}}}


@pytest.mark.parametrize("text", [ROBOWFLEX_SCENE, ROS_2_SCENE, "\ufeff" + ROS_2_SCENE.replace("\n", "\r\n")], ids=len)
def test_each_spelling_gives_the_same_scene(text, load_scene):
    scene, pose = load_scene(text), Pose((0.5, 0, 1e-5))
    mesh = Mesh("no", [(0, 0, 0), (1, 0, 0), (0, 1, 0)], [(0, 1, 2)], Pose((0, 0, 2)))
    assert scene.obstacles == (Cylinder("007", 0.125, 0.5, pose), Sphere("007", 0.25, pose), mesh)
    assert (scene.allowed_contacts, scene.joint_positions) == ((("hand", "007"),), {"grip": 0.04})


def test_shape_pose_is_composed_with_the_object_pose_and_the_frame(load_scene):
    objects = [
        create_object("a", (1, 0, 0), "odom", pose=create_pose((0, 2, 0), QUARTER_TURN)),
        create_object("b", (1, 0, 0), "/table"),
        create_object("c", (1, 0, 0), "finger"),
    ]
    frames = [create_fixed_frame("odom", "odom"), create_fixed_frame("table", "odom", (0, 0, 5))]
    state = create_state((0.5, 0, np.pi / 2), **create_base([1, 1, 0], HALF_TURN))
    first, second, third = load_scene(
        create_scene(*objects, robot_state=state, fixed_frame_transforms=frames)
    ).obstacles
    assert_pose(first.pose, (1, -2, 0), (0, 0, -(0.5**0.5), 0.5**0.5))
    assert_pose(second.pose, (0, 1, 5), HALF_TURN)
    assert_pose(third.pose, (0.46, 1, 0), QUARTER_TURN)


def test_mesh_resource_is_found_in_a_package_and_scaled(load_scene, tmp_path):
    (package := tmp_path / "packages" / "cell").mkdir(parents=True)
    (package / "part.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    item = {
        "id": "part",
        "pose": create_pose(),
        "meshes": [{"resource": "package://cell/part.obj", "dimensions": [2, 3, 1]}],
    }
    (mesh,) = load_scene(create_scene(item), package_directories=package.parent).obstacles
    assert sorted(mesh.vertices) == [(0, 0, 0), (0, 3, 0), (2, 0, 0)]


def test_matrix_entries_override_defaults_and_unknown_names_are_ignored(load_scene):
    matrix = {"entry_names": ["hand", "post", "removed"], "entry_values": [[False, False, True]] * 3}
    matrix |= {"default_entry_names": ["post", "base"], "default_entry_values": [True, False]}
    pairs = load_scene(create_scene(create_object(), allowed_collision_matrix=matrix)).allowed_contacts
    assert set(pairs) == {(link, "post") for link in ("bridge", "carriage", "finger", "thumb")}


@pytest.mark.parametrize(
    "message",
    [
        create_octomap(np.frombuffer(FULL_OCTREE, np.int8).tolist()),
        create_octomap(zlib.compress(FULL_OCTREE).hex().upper()),
        create_octomap(np.frombuffer(BINARY_OCTREE, np.int8).tolist(), binary=True),
    ],
)
def test_octomap_occupies_only_its_occupied_cells(message, load_scene, robot):
    scene = load_scene(message)
    cells = [(cloud.voxel_size, *point) for cloud in scene.obstacles for point in cloud.points]
    assert np.allclose(cells, [(0.2, 0.1, 0.1, 0.1), (0.1, 0.15, 0.25, 0.15)])
    assert [robot.create_checker(scene)((x, 0.1, 0)) for x in (-0.06, -0.04, 0.24, 0.26)] == [True, False, False, True]


def test_joint_goals_are_in_the_order_of_the_robot(load_problem):
    problem = load_problem(create_request(create_joint_goal((0.8, 0.1, 1), grip=0.04), create_joint_goal((0, 1, 0))))
    assert (problem["start"], problem["goal"]) == ((-0.8, 0, 0), [(0.8, 0.1, 1), (0, 1, 0)])
    assert problem["is_valid"].find_collision((0, 0, 0)) == ("hand", "post")
    assert problem["is_valid"].scene.joint_positions == {"grip": 0.04}


def test_start_state_overrides_the_scene_state_and_moves_only_the_robot(load_problem):
    scene = create_scene(
        create_object(), robot_state=create_state((0.3, 0.4, 0.5), **create_base([0, 0, 0], [0, 0, 0, 1]))
    )
    state = {"joint_state": {"name": ["y"], "position": [0.9]}} | create_base([0.5, 0, 0], [0, 0, 0, 1])
    problem = load_problem(create_request(start_state=state), scene)
    assert problem["start"] == (0.3, 0.9, 0.5)
    assert_pose(problem["is_valid"].scene.obstacles[0].pose, (-0.5, 0, 0))


def test_joint_that_the_urdf_lacks_is_ignored_if_every_other_has_a_position(load_problem):
    state = {"joint_state": {"name": ["x", "y", "yaw", "grip", "wheel"], "position": [1, 0, 0, 0, 5]}}
    assert load_problem(create_request(start_state=state))["start"] == (1, 0, 0)


def test_pose_goal_follows_its_frame_and_its_offset(load_problem):
    goal = create_pose_goal((0.2, 0.5, 0), QUARTER_TURN, "odom", target_point_offset=[0.1, 0, 0])
    request = create_request(goal, start_state=create_state(**create_base([-0.5, 0, 0], [0, 0, 0, 1])))
    assert load_problem(request, {"name": "empty"})["goal"] == [pytest.approx((0.7, 0.4, np.pi / 2), abs=1e-3)]
    with pytest.raises(UnreachableGoalError, match=r"request\.yaml"):
        load_problem(create_request(create_pose_goal((0, 0, 0))))


@pytest.mark.parametrize(
    "body", [{"id": "post"}, create_object("post", (-0.8, 0.3, 0)), create_object("post", (0, 0.3, 0), "hand")]
)
def test_attached_object_is_relative_to_its_link_and_replaces_the_obstacle(body, load_problem):
    state = create_state(attached_collision_objects=[{"link_name": "hand", "object": body, "touch_links": ["finger"]}])
    world = create_scene(create_object("post", (-0.8, 0.3, 0)), create_object("wall", (0, 0.6, 0)))
    checker = load_problem(create_request(start_state=state), world)["is_valid"]
    (held,) = checker.scene.held_objects
    assert (held.link, held.touch_links, type(held.shapes[0])) == ("hand", ("finger",), Box)
    assert_pose(held.shapes[0].pose, (0, 0.3, 0))
    assert checker.find_collision((0, 0, 0)) == ("post", "wall") and len(checker.scene.obstacles) == 1


@pytest.mark.parametrize(
    ("scene", "message"),
    [
        (create_scene(create_object(kind=4)), "type is 'cone'"),
        (create_scene(create_object(planes=[{"coef": [0, 0, 1, 0]}])), "planes are not supported"),
        (create_scene(create_object(frame="camera")), "frame_id is 'camera', which is not"),
        (create_scene(create_object(operation="remove")), "operation must be add"),
        (create_scene(create_object(dimensions=[1, 1])), "dimensions must have 3 items, not 2"),
        (create_scene(create_object(dimensions=[1, 1, -1])), r"line \d+: primitives is invalid: size of 'post'"),
        (create_scene(create_object(dimensions=[1, 1, float("nan")])), "must be a finite number"),
        (create_scene(create_object(primitive_poses=[create_pose()] * 2)), "primitive_poses must have 1 items"),
        (create_scene(create_object(primitive_poses=None)), "primitive_poses must have 1 items, not 0"),
        (create_scene(create_object(pose=create_pose(orientation=[1, 1, 1, 1]))), "unit quaternion"),
        (create_scene(create_object(), create_object()), "id 'post' is also that of an earlier object"),
        (create_scene(create_object("hand")), "'hand' names more than one"),
        (create_scene({"id": "post"}), "has no primitives and no meshes"),
        (
            create_scene({"id": "a", "pose": create_pose(), "meshes": [{"resource": "package://a/b.stl"}]}),
            "was not found",
        ),
        (create_scene(create_object(), "..."), "--full-length"),
        (create_scene(is_diff=True), "a change to another scene"),
        (create_scene(link_padding=[{"link_name": "hand", "padding": 0.01}]), "padding=0.01"),
        (create_scene(link_scale=[{"link_name": "hand", "scale": 1.1}]), "scale must be 1"),
        (create_scene(robot_state=create_base([1, 0, 0], HALF_TURN, "base")), "only the virtual joint"),
        (create_scene(fixed_frame_transforms=[create_fixed_frame("base", "table")]), "must be the planning frame"),
        (create_octomap([1, 2, 3]), "not a complete octree"),
        (create_octomap([255] * 200), "not a complete octree"),
        (create_octomap(list(FULL_OCTREE * 2)), "continues after the end"),
        (create_octomap("not hexadecimal"), "zlib stream"),
        (create_octomap([0] * 5, id="ColorOcTree"), "only an OcTree"),
        (create_request(), "goal_constraints is an unknown key"),
        ("name: a\nworld:\n  collision_object: []", "line 3: collision_object is an unknown key; did you mean"),
        ("world: {}\nworld: {}", "line 2: the file has the key 'world' twice"),
        ("name: a\n---\nname: b", "must have one message, and has 2"),
        ("", "must have one message, and has 0"),
        ("world:\n\t- a", "line 2: it is not valid YAML"),
        ("world: *a", "undefined alias"),
        ("world: !!python/object/apply:print [a]", "world must be a mapping"),
        ("world: " + "[" * 100, "32 levels"),
        ("- &a0 [0]\n" + "".join(f"- &a{n + 1} [*a{n}, *a{n}]\n" for n in range(30)), "2,000,000 values"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else None,
)
def test_invalid_scene_is_rejected_with_its_location(scene, message, load_scene):
    with pytest.raises(UsageError, match=rf"^\S+scene\.yaml.*{message}"):
        load_scene(scene)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"path_constraints": create_pose_goal((0, 0, 0))}, "path_constraints cannot be planned for"),
        ({"trajectory_constraints": {"constraints": [create_joint_goal()]}}, "constraints cannot be planned for"),
        ({"goal_constraints": []}, "at least one goal"),
        ({"goal_constraints": [create_joint_goal() | create_pose_goal((0, 0, 0))]}, "joint_constraints alone"),
        ({"goal_constraints": [create_pose_goal((0, 0, 0)) | {"orientation_constraints": []}]}, "not position_con"),
        ({"goal_constraints": [create_pose_goal((0, 0, 0), link_name="finger")]}, "that of the position constraint"),
        ({"goal_constraints": [create_joint_goal(grip=0.08)]}, "'grip' must move, but is not a planned joint"),
        ({"goal_constraints": [create_joint_goal((0, 0))]}, "has no position for 'yaw'"),
        ({"start_state": {}}, "start_state has no position for 'x'"),
        ({"start_state": {"joint_state": {"name": ["gripp"], "position": [0]}}}, "did you mean 'grip'"),
    ],
)
def test_invalid_request_is_rejected_with_its_location(fields, message, load_problem):
    with pytest.raises(UsageError, match=rf"request\.yaml, line \d+: .*{message}"):
        load_problem(create_request(**fields))


def test_size_limits_are_enforced(load_scene, monkeypatch):
    monkeypatch.setattr(octomaps, "MAX_OCTOMAP_BYTES", 50)
    with pytest.raises(UsageError, match="once decompressed"):
        load_scene(create_octomap(zlib.compress(FULL_OCTREE).hex()))
    monkeypatch.setattr(yaml_nodes, "MAX_FILE_BYTES", 50)
    with pytest.raises(UsageError, match="over the limit"):
        load_scene(ROBOWFLEX_SCENE)
