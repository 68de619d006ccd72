"""Reads the shapes of a `moveit_msgs/CollisionObject`, and of an octomap."""

from collections.abc import Iterator, Sequence
from itertools import repeat
from pathlib import Path

import numpy as np

from ..collision.geometry import Floats
from ..collision.urdf import resolve_mesh_path
from ..scene import Box, Cylinder, Mesh, PointCloud, Pose, Shape, Sphere
from .frames import read_transform, to_pose
from .octomaps import read_occupied_cells
from .yaml_nodes import Node

OCTOMAP_NAME = "<octomap>"  # MoveIt's name for it in the allowed-collision matrix
PRIMITIVE_TYPES = {"1": "box", "2": "sphere", "3": "cylinder", "4": "cone", "5": "prism"}
DIMENSION_COUNTS = {"box": 3, "sphere": 1, "cylinder": 2}
ADD_OPERATIONS = ("add", "0", "\0", "aa==")  # ROS 2 prints a byte as a character, or in base 64
OBJECT_KEYS = (
    "header pose id type primitives primitive_poses meshes mesh_poses planes plane_poses "
    "subframe_names subframe_poses operation"
)


def read_object_name(message: Node) -> str:
    """Return the id of a collision object. Reject one that is not added, or that has planes."""
    if message.validate_keys(OBJECT_KEYS)["operation"].get_text("add").strip().lower() not in ADD_OPERATIONS:
        message["operation"].reject("must be add; save the whole scene, not a change to it")
    if message["planes"].get_items():
        message["planes"].reject("are not supported; use a large box")
    return message["id"].get_text()


def has_shapes(message: Node) -> bool:
    return bool(message["primitives"] or message["meshes"])


def iter_posed_items(message: Node, key: str, poses_key: str) -> Iterator[tuple[Node, Floats]]:
    """Yield each item of the list `key` with its transform in `poses_key`, which may be absent if it has a `pose`."""
    items, poses = message[key].get_items(), message[poses_key]
    if message["pose"] and not poses:
        return zip(items, repeat(np.eye(4)))
    return zip(items, map(read_transform, poses.get_items(len(items))))


def read_shapes(message: Node, frame: Floats, package_directories: Sequence[Path]) -> list[Shape]:
    """Return the shapes of a collision object whose header's frame has the pose `frame`."""
    name, origin, shapes = read_object_name(message), frame @ read_transform(message["pose"]), list[Shape]()
    if not has_shapes(message):
        message["id"].reject(f"{name!r:.60} has no primitives and no meshes")
    for primitive, transform in iter_posed_items(message, "primitives", "primitive_poses"):
        with primitive.locate_errors():
            shapes.append(_read_primitive(primitive, name, to_pose(origin @ transform)))
    for mesh, transform in iter_posed_items(message, "meshes", "mesh_poses"):
        with mesh.locate_errors():
            shapes.append(_read_mesh(mesh, name, to_pose(origin @ transform), package_directories))
    return shapes


def _read_primitive(message: Node, name: str, pose: Pose) -> Shape:
    text = message.validate_keys("type dimensions polygon")["type"].get_text().lower()
    if (kind := PRIMITIVE_TYPES.get(text, text)) not in DIMENSION_COUNTS:
        message["type"].reject(f"is {kind!r:.60}, but must be box, sphere or cylinder; use a mesh for another shape")
    sizes = [item.get_number() for item in message["dimensions"].get_items(DIMENSION_COUNTS[kind])]
    if kind == "cylinder":
        return Cylinder(name, radius=sizes[1], length=sizes[0], pose=pose)
    return Box(name, sizes, pose) if kind == "box" else Sphere(name, sizes[0], pose)


def _read_mesh(message: Node, name: str, pose: Pose, package_directories: Sequence[Path]) -> Mesh:
    if message["resource"]:
        scale = message.validate_keys("resource dimensions")["dimensions"]
        path = resolve_mesh_path(message["resource"].get_text(), message.path.absolute(), package_directories)
        return Mesh.from_file(name, path, pose, scale.get_vector() if scale else 1.0)
    vertices = [vertex.get_vector() for vertex in message.validate_keys("triangles vertices")["vertices"].get_items()]
    rows = (triangle.unwrap("vertex_indices").get_items(3) for triangle in message["triangles"].get_items())
    return Mesh(name, vertices, [[index.get_integer() for index in row] for row in rows], pose)


def read_octomap(message: Node, frame: Floats) -> list[Shape]:
    """Return the occupied cells of an `OctomapWithPose`, as a point cloud for each size of cell."""
    with message.locate_errors():
        pose, cells = to_pose(frame @ read_transform(message["origin"])), read_occupied_cells(message["octomap"])
        return [PointCloud(OCTOMAP_NAME, centers, size, pose) for size, centers in cells.items()]
