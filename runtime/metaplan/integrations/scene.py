"""The contents of a robot's workspace, as immutable data. Lengths are in metres. Invalid values raise `UsageError`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import hypot, isfinite
from os import PathLike
from pathlib import Path
from typing import Any

from ..arguments import validate_number
from ..errors import UsageError

MIN_LENGTH, MAX_LENGTH = 1e-9, 1e6
MAX_NORM_ERROR = 0.05  # of a quaternion, which files round
MAX_VOXEL_INDEX = 32_767  # an octree has 16 levels

Vector = Sequence[float]


def _set_fields(instance: object, **values: object) -> None:
    vars(instance).update(values)


def _to_tuple(values: Any, label: str, expected: str, length: int | None = None) -> tuple[Any, ...]:
    values = values.tolist() if hasattr(values, "tolist") else values
    if isinstance(values, Iterable) and not isinstance(values, str | bytes | Mapping):
        values = tuple(values)
        if length in (None, len(values)):
            return tuple(values)
    raise UsageError(f"{label} must be {expected}, not {values!r:.80}")


def _to_vector(values: Any, label: str, length: int = 3, low: float = -MAX_LENGTH) -> tuple[float, ...]:
    values = _to_tuple(values, label, f"{length} numbers", length)
    return tuple([validate_number(value, label, low, MAX_LENGTH) for value in values])


def _to_rows(values: Any, label: str) -> list[tuple[float, float, float]]:
    rows = _to_tuple(values, label, "rows of 3 numbers")
    try:
        return [(float(x), float(y), float(z)) for x, y, z in rows]
    except (TypeError, ValueError):
        raise UsageError(f"{label} must be rows of 3 numbers, not {values!r:.80}") from None


def _to_instances(values: Any, label: str, expected_type: Any, noun: str) -> tuple[Any, ...]:
    items = _to_tuple(values, label, f"a list of {noun}")
    for index, item in enumerate(items):
        if not isinstance(item, expected_type):
            raise UsageError(f"{label} must be a list of {noun}, and item {index} is {item!r:.80}")
    return items


def _validate_shape(shape: Any, *length_fields: str) -> None:
    if not isinstance(shape.name, str) or not shape.name:
        raise UsageError(f"a shape's name must be text that is not empty, not {shape.name!r:.80}")
    if not isinstance(shape.pose, Pose):
        raise UsageError(f"pose of {shape.name!r} must be a Pose, not {shape.pose!r:.80}")
    for key in length_fields:
        _set_fields(shape, **{key: validate_number(getattr(shape, key), key, MIN_LENGTH, MAX_LENGTH, of=shape.name)})


@dataclass(frozen=True)
class Pose:
    """A `position`, and an `orientation` as a unit quaternion in ROS's order: x, y, z, w."""

    position: Vector = (0.0, 0.0, 0.0)
    orientation: Vector = (0.0, 0.0, 0.0, 1.0)

    def __post_init__(self) -> None:
        quaternion = _to_vector(self.orientation, "orientation", 4)
        norm = hypot(*quaternion)
        if abs(norm - 1) > MAX_NORM_ERROR:
            raise UsageError(f"orientation={quaternion} must be a unit quaternion (x, y, z, w); its norm is {norm:g}")
        orientation = tuple(value / norm for value in quaternion)
        _set_fields(self, position=_to_vector(self.position, "position"), orientation=orientation)


IDENTITY = Pose()


@dataclass(frozen=True)
class Box:
    """A box that is centred on `pose`. `size` has its full lengths along x, y and z."""

    name: str
    size: Vector
    pose: Pose = IDENTITY

    def __post_init__(self) -> None:
        _validate_shape(self)
        _set_fields(self, size=_to_vector(self.size, f"size of {self.name!r}", low=MIN_LENGTH))


@dataclass(frozen=True)
class Cylinder:
    """A cylinder that is centred on `pose`, with its full `length` along z."""

    name: str
    radius: float
    length: float
    pose: Pose = IDENTITY

    def __post_init__(self) -> None:
        _validate_shape(self, "radius", "length")


@dataclass(frozen=True)
class Sphere:
    """A sphere that is centred on `pose`."""

    name: str
    radius: float
    pose: Pose = IDENTITY

    def __post_init__(self) -> None:
        _validate_shape(self, "radius")


@dataclass(frozen=True)
class Mesh:
    """`triangles` has rows of three indices of `vertices`. It may be concave. Its closed components are solid."""

    name: str
    vertices: Sequence[Vector] = field(repr=False)
    triangles: Sequence[Sequence[int]] = field(repr=False)
    pose: Pose = IDENTITY

    def __post_init__(self) -> None:
        _validate_shape(self)
        vertices = _to_rows(self.vertices, f"vertices of {self.name!r}")
        triangles = _to_rows(self.triangles, f"triangles of {self.name!r}")
        if not triangles:
            raise UsageError(f"mesh {self.name!r} has no triangles")
        for index, vertex in enumerate(vertices):
            if not hypot(*vertex) <= MAX_LENGTH:
                raise UsageError(f"vertices[{index}] of {self.name!r} is {vertex}: NaN, or beyond {MAX_LENGTH:g}")
        for value in {value for triangle in triangles for value in triangle}:
            if not (value.is_integer() and 0 <= value < len(vertices)):
                raise UsageError(f"triangles of {self.name!r} has the index {value:g}, with {len(vertices)} vertices")
        _set_fields(self, vertices=tuple(vertices), triangles=tuple((int(a), int(b), int(c)) for a, b, c in triangles))

    @staticmethod
    def from_file(name: str, path: str | PathLike[str], pose: Pose = IDENTITY, scale: float | Vector = 1.0) -> "Mesh":
        """Return the mesh in the file `path` (STL, OBJ, PLY, COLLADA or glTF), which trimesh reads.

        `scale` is one factor, or one for each axis. A COLLADA file's unit is applied, and its up axis is ignored, as
        in ROS. Raise `UsageError` if the file is missing, or has no triangles.
        """
        import trimesh

        factors = _to_vector(scale if isinstance(scale, Iterable) else [scale] * 3, f"scale of {name!r}")
        if not Path(path).is_file():
            raise UsageError(f"{path}: there is no such mesh file")
        try:
            contents = trimesh.load_scene(path, skip_materials=True)
            mesh = (contents.convert_units("meters") if contents.units else contents).to_mesh()
        except Exception as error:  # each of trimesh's parsers has its own errors
            raise UsageError(f"{path} is not a readable mesh: {type(error).__name__}: {error}") from None
        if not len(mesh.faces):
            raise UsageError(f"{path} has no triangles; it may be truncated, or not a mesh")
        return Mesh(name, mesh.vertices * factors, mesh.faces, pose)


@dataclass(frozen=True)
class PointCloud:
    """Each of `points` fills its cube in a grid of `voxel_size`. NaN and infinity mean no return, and are omitted."""

    name: str
    points: Sequence[Vector] = field(repr=False)
    voxel_size: float
    pose: Pose = IDENTITY

    def __post_init__(self) -> None:
        _validate_shape(self, "voxel_size")
        points = tuple(point for point in _to_rows(self.points, f"points of {self.name!r}") if isfinite(sum(point)))
        extent = max((abs(value) for point in points for value in point), default=0.0)
        if extent > MAX_VOXEL_INDEX * self.voxel_size:
            limit = f"{MAX_VOXEL_INDEX:,} × voxel_size={self.voxel_size:g}"
            raise UsageError(f"points of {self.name!r} has a coordinate of magnitude {extent:g}, over {limit}")
        _set_fields(self, points=points)


Shape = Box | Cylinder | Sphere | Mesh | PointCloud


@dataclass(frozen=True)
class HeldObject:
    """`shapes` that move with `link`, and whose poses are relative to it. They may touch it and `touch_links`."""

    shapes: Sequence[Shape]
    link: str
    touch_links: Sequence[str] = ()

    def __post_init__(self) -> None:
        shapes = _to_instances(self.shapes, "shapes", Shape, "shapes")
        if any(isinstance(shape, PointCloud) for shape in shapes):
            raise UsageError(f"the object held by {self.link!r} has a PointCloud, which can only be an obstacle")
        _set_fields(self, shapes=shapes, touch_links=_to_instances(self.touch_links, "touch_links", str, "names"))


@dataclass(frozen=True)
class Scene:
    """`obstacles` are shapes in the robot's root frame. Shapes with the same name are one object.

    `allowed_contacts` has pairs of names, of links or objects, that are not checked against each other.
    `joint_positions` has the positions of joints that are not planned, by name.
    """

    obstacles: Sequence[Shape] = ()
    held_objects: Sequence[HeldObject] = ()
    allowed_contacts: Sequence[Sequence[str]] = ()
    joint_positions: Mapping[str, float] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        pairs = _to_tuple(self.allowed_contacts, "allowed_contacts", "a list of pairs of names")
        if not hasattr(self.joint_positions, "items"):
            raise UsageError(f"joint_positions must map names to positions, not {self.joint_positions!r:.80}")
        _set_fields(
            self,
            obstacles=_to_instances(self.obstacles, "obstacles", Shape, "shapes"),
            held_objects=_to_instances(self.held_objects, "held_objects", HeldObject, "HeldObject"),
            allowed_contacts=tuple(_to_tuple(pair, "each of allowed_contacts", "two names", 2) for pair in pairs),
            joint_positions={
                name: validate_number(value, "the position", -MAX_LENGTH, MAX_LENGTH, of=name)
                for name, value in self.joint_positions.items()
            },
        )
