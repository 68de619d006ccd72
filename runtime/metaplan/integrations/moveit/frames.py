"""A robot's state, and the poses of the frames that a message may name."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.spatial.transform import Rotation

from ...arguments import format_suggestion
from ..collision.checker import CollisionRobot
from ..collision.geometry import Floats, to_matrix
from ..scene import IDENTITY, Pose
from .yaml_nodes import Node

DEFAULT_FRAME = "world"  # Robowflex omits this name


def read_transform(node: Node, keys: str = "position orientation") -> Floats:
    """Return a pose, whose fields are `keys`, as a matrix. What is absent or all zero is the identity, as in MoveIt."""
    position, orientation = (node.validate_keys(keys)[key] for key in keys.split())
    with node.locate_errors():
        return to_matrix(Pose(position.get_vector(), read_orientation(orientation)))


def read_orientation(node: Node) -> tuple[float, ...]:
    quaternion = node.get_vector("xyzw") if node else ()
    return quaternion if any(quaternion) else tuple(IDENTITY.orientation)


def to_pose(matrix: Floats) -> Pose:
    return Pose(matrix[:3, 3].tolist(), Rotation.from_matrix(matrix[:3, :3]).as_quat())


def _read_frame_name(node: Node) -> str:
    return node.get_text("").removeprefix("/") or DEFAULT_FRAME


def _get_frame_id(message: Node) -> Node:
    return message["header"].validate_keys("seq stamp frame_id")["frame_id"]


@dataclass(frozen=True)
class RobotState:
    """`positions` of independent joints, and the poses in the planning frame of the root link and of other frames."""

    robot: CollisionRobot
    positions: dict[str, float] = field(default_factory=dict)
    base: Floats = field(default_factory=lambda: np.eye(4))
    fixed_frames: dict[str, Floats] = field(default_factory=dict)

    def apply_message(self, message: Node) -> "RobotState":
        """Return this state with the joints and the base of a `moveit_msgs/RobotState`."""
        message.validate_keys("joint_state multi_dof_joint_state attached_collision_objects is_diff")
        state = replace(self, positions=self.positions | self._read_positions(message["joint_state"]))
        joints = message["multi_dof_joint_state"].validate_keys("header joint_names transforms twist wrench")
        transforms = joints["transforms"].get_items(len(joints["joint_names"].get_items()))
        if not transforms:
            return state
        base, frame = read_transform(transforms[0], "translation rotation"), _read_frame_name(_get_frame_id(joints))
        if len(transforms) > 1 or (frame in self.robot.tree.parents and not np.allclose(base, np.eye(4))):
            joints.reject("can have only the virtual joint between the planning frame and the URDF's root link")
        state = replace(state, fixed_frames=self.fixed_frames or {frame: np.eye(4)})
        return replace(state, base=state.compute_header_pose(joints) @ base)

    def _read_positions(self, message: Node) -> dict[str, float]:
        names = message.validate_keys("header name position velocity effort")["name"].get_items()
        joints, positions = {joint.name: joint for joint in self.robot.tree.joints}, dict[str, float]()
        for name, position in zip(names, message["position"].get_items(len(names))):
            if positions.setdefault(name.get_text(), position.get_number()) != position.get_number():
                name.reject(f"has {name.value!r:.60} twice")
        independent = [name for name, joint in joints.items() if not joint.mimic]
        # A joint that the URDF has fixed or removed has no effect, but a misspelled one would stay at 0.
        if missing := [name for name in independent if name not in positions]:
            for name in (name for name in names if name.value not in joints):
                name.reject(
                    f"has {name.value!r:.60}, which is not a moving joint{format_suggestion(name.value, missing)}"
                )
        return {name: positions[name] for name in independent if name in positions}

    def add_fixed_frames(self, transforms: Node) -> "RobotState":
        """Return this state with a scene's `fixed_frame_transforms`.

        MoveIt's direction is the reverse of tf's: each is the pose of its header's frame in its `child_frame_id`.
        """
        items = [item.validate_keys("header child_frame_id transform") for item in transforms.get_items()]
        names = [(_read_frame_name(_get_frame_id(item)), _read_frame_name(item["child_frame_id"])) for item in items]
        frames = {name: np.eye(4) for name, child in names if name == child} | self.fixed_frames
        state = replace(self, fixed_frames=frames)
        for item, (name, child) in zip(items, names):
            if name == child:
                continue
            if name in frames or name in self.robot.tree.parents:
                item["child_frame_id"].reject(f"must be the planning frame, but is {child!r:.60} for {name!r:.60}")
            pose = read_transform(item["transform"], "translation rotation")
            frames[name] = state.compute_pose(item["child_frame_id"]) @ pose
        return state

    def compute_pose(self, frame_id: Node) -> Floats:
        """Return the pose in the planning frame of the frame that `frame_id` names, or reject an unknown one."""
        name, tree = _read_frame_name(frame_id), self.robot.tree
        if frame_id.value == "":
            return np.eye(4)
        if frame_id.value and name in tree.parents:
            planned = [self.positions.get(joint, 0.0) for joint in self.robot.joint_names]
            positions = tree.matrix @ planned + tree.compute_offsets(self.get_unplanned_positions())
            return self.base @ self.robot.compute_link_state(positions, name)[0]
        if name != DEFAULT_FRAME and name not in self.fixed_frames:
            hint = format_suggestion(name, [*tree.parents, *self.fixed_frames])
            frame_id.reject(f"is {name!r:.60}, which is not the planning frame, a link or a fixed frame{hint}")
        return self.fixed_frames.get(name, np.eye(4))

    def compute_header_pose(self, message: Node) -> Floats:
        """Return the pose of the frame in the header of `message`."""
        return self.compute_pose(_get_frame_id(message))

    def get_unplanned_positions(self) -> dict[str, float]:
        return {name: value for name, value in self.positions.items() if name not in self.robot.joint_names}

    def read_link(self, name: Node) -> str:
        """Return the link that `name` has, or reject it."""
        with name.locate_errors():
            return self.robot.tree.validate_link(name.get_text())
