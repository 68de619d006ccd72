"""Reads a `moveit_msgs/PlanningScene`."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain, combinations, product
from os import PathLike
from pathlib import Path

from numpy.linalg import inv

from ..collision.checker import CollisionRobot
from ..collision.geometry import Floats
from ..scene import HeldObject, Scene
from .frames import RobotState
from .shapes import has_shapes, read_object_name, read_octomap, read_shapes
from .yaml_nodes import Node, read_yaml

FilePath = str | PathLike[str]

SCENE_KEYS = (
    "name robot_state robot_model_name fixed_frame_transforms allowed_collision_matrix link_padding link_scale "
    "object_colors world is_diff"
)


def read_scene(path: FilePath, robot: CollisionRobot, package_directories: Sequence[FilePath] | FilePath = ()) -> Scene:
    """Return the planning scene in the YAML file `path`, in the root frame of `robot`, such as a `PinocchioRobot`.

    `package_directories` are searched for `package://` meshes. Raise `UsageError`, with the file and the line, if
    anything is invalid or cannot be represented.
    """
    return PlanningScene(path, robot, package_directories).create_scene()


class PlanningScene:
    """The message in the file `path`. Its objects keep their poses in the planning frame when `state` changes."""

    def __init__(self, path: FilePath, robot: CollisionRobot, directories: Sequence[FilePath] | FilePath) -> None:
        self._directories = list(map(Path, [directories] if isinstance(directories, str | PathLike) else directories))
        self._message = message = read_yaml(Path(path)).validate_keys(SCENE_KEYS)
        if message["is_diff"].get_boolean():
            message["is_diff"].reject(
                "is true, so this is a change to another scene; if it is complete, remove is_diff"
            )
        _validate_inflation(message, robot)
        state = RobotState(robot).apply_message(message["robot_state"])
        self.state = state = state.add_fixed_frames(message["fixed_frame_transforms"])
        self._objects: dict[str, tuple[Node, Floats]] = {}  # each one's message, and the pose of its header's frame
        self._held_objects: dict[str, HeldObject] = {}
        world = message["world"].validate_keys("collision_objects octomap")
        for item in world["collision_objects"].get_items():
            if (name := read_object_name(item)) in self._objects:
                item["id"].reject(f"{name!r:.60} is also that of an earlier object")
            self._objects[name] = item, state.compute_header_pose(item)
        octomap = world["octomap"].validate_keys("header origin octomap")
        has_data = octomap["octomap"].validate_keys("header binary id resolution data")["data"]
        self._octomap = (octomap, state.compute_header_pose(octomap)) if has_data else None
        self._attach_objects(message["robot_state"])

    def apply_state(self, message: Node) -> None:
        """Move the robot to a `moveit_msgs/RobotState`, and attach its objects."""
        self.state = self.state.apply_message(message)
        self._attach_objects(message)

    def _attach_objects(self, robot_state: Node) -> None:
        """An attached object replaces the world's with the same id, whose shapes it takes if it has none."""
        for item in robot_state["attached_collision_objects"].get_items():
            body = item.validate_keys("link_name object touch_links detach_posture weight")["object"]
            link, name = self.state.read_link(item["link_name"]), read_object_name(body)
            source = self._objects.pop(name, None)
            if source is None or has_shapes(body):
                source = body, self.state.compute_header_pose(body)
            frame = inv(self.state.compute_pose(item["link_name"])) @ source[1]
            names = [node.get_text() for node in item["touch_links"].get_items()]
            touch_links = [name for name in names if name in self.state.robot.tree.parents]
            self._held_objects[name] = HeldObject(read_shapes(source[0], frame, self._directories), link, touch_links)

    def create_scene(self) -> Scene:
        """Return the scene in the robot's root frame, at `state`."""
        to_root, links = inv(self.state.base), self.state.robot.tree.parents
        objects = (read_shapes(item, to_root @ frame, self._directories) for item, frame in self._objects.values())
        obstacles = [shape for shapes in objects for shape in shapes]
        if self._octomap:
            obstacles += read_octomap(self._octomap[0], to_root @ self._octomap[1])
        moving, static = [*links, *self._held_objects], dict.fromkeys(shape.name for shape in obstacles)
        pairs = list(_iter_allowed_pairs(self._message["allowed_collision_matrix"], moving, static))
        with self._message.locate_errors():
            scene = Scene(obstacles, list(self._held_objects.values()), pairs, self.state.get_unplanned_positions())
            self.state.robot.create_checker(scene)  # validates its names
        return scene


def _validate_inflation(message: Node, robot: CollisionRobot) -> None:
    """Reject a link that MoveIt would check as larger than `robot` does."""
    for item in message["link_padding"].get_items():
        if (padding := item.validate_keys("link_name padding")["padding"].get_number("0")) > robot.padding:
            item["padding"].reject(f"is {padding:g}, over the robot's; create the robot with padding={padding:g}")
    for item in message["link_scale"].get_items():
        if item.validate_keys("link_name scale")["scale"].get_number("1") != 1:
            item["scale"].reject("must be 1; scale the link in the URDF, or use padding")


def _iter_allowed_pairs(matrix: Node, moving: Sequence[str], static: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yield the allowed pairs that include one of `moving`. A pair with no entry follows its names' defaults."""
    matrix.validate_keys("entry_names entry_values default_entry_names default_entry_values")
    names = [name.get_text() for name in matrix["entry_names"].get_items()]
    entries: dict[tuple[str, str], bool] = {}
    for name, row in zip(names, matrix["entry_values"].get_items(len(names))):
        cells = row.unwrap("enabled").get_items(len(names))
        entries |= {(name, other): cell.get_boolean() for other, cell in zip(names, cells)}
    default_names = matrix["default_entry_names"].get_items()
    default_values = matrix["default_entry_values"].get_items(len(default_names))
    defaults = {name.get_text(): value.get_boolean() for name, value in zip(default_names, default_values)}
    for first, second in chain(combinations(moving, 2), product(moving, static)):
        values = [entries[pair] for pair in ((first, second), (second, first)) if pair in entries]
        if (values := values or [defaults[name] for name in (first, second) if name in defaults]) and all(values):
            yield first, second
