"""Collision detection with MuJoCo. A scene's mesh is a rigid flex, since a mesh geom collides as its convex hull."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import mujoco
import numpy as np

from ..errors import UsageError
from .collision.checker import Margins, Pair
from .collision.geometry import Floats, Indices, MeshInterior, Solid, compute_voxel_centers, merge_vertices, to_matrix
from .scene import Box, Cylinder, Mesh, PointCloud, Scene, Shape

ARENA_BYTES = 256 << 20  # for contacts; only the part that is used takes memory
MIN_RADIUS = 1e-6  # of a mesh's surface, and of the spheres at its probes
PREFIX = "metaplan/"  # of the elements that are added to a model
GEOM_TYPES = mujoco.mjtGeom


class _Container(NamedTuple):
    """A closed mesh of the object `name`, at `pose` in a body, and the geoms whose centres must stay outside it."""

    name: str
    body_index: int
    pose: Floats
    interior: MeshInterior
    geom_indices: Indices


def configure_geom(geom: Any, padding: float | None) -> None:
    """Make a geom or a flex part of the robot if `padding` is None, or else an obstacle, which meets only the robot."""
    geom.contype, geom.conaffinity, geom.margin, geom.gap = 1, int(padding is None), padding or 0.0, 0.0


class MujocoDetector:
    """Finds the pairs in `margins` that collide, after adding `scene` to `spec`, which it modifies.

    `owners` has the link or fixture of each geom of `spec`, by name. `joint_names` is the order of joint positions.
    """

    def __init__(
        self,
        spec: Any,
        owners: Mapping[str, str | None],
        joint_names: Sequence[str],
        scene: Scene,
        margins: Margins,
        padding: float,
    ) -> None:
        self._spec, self._owners = spec, dict(owners)
        self._pairs: dict[tuple[str | None, ...], Pair] = {}  # in both orders
        self._pairs |= {order: pair for pair in margins for order in (pair, pair[::-1])}
        self._flex_owners: list[str | None] = [None] * len(spec.flexes)
        self._interiors: list[tuple[str, str, MeshInterior, Floats]] = []
        self._add_body("world", scene.obstacles, padding)
        for held in scene.held_objects:
            self._add_body(held.link, held.shapes, None)
        self._exclude_bodies()
        bits = mujoco.mjtDisableBit
        spec.option.disableflags, spec.memory = bits.mjDSBL_FILTERPARENT | bits.mjDSBL_MULTICCD, ARENA_BYTES
        self._model = model = spec.compile()
        self._data = mujoco.MjData(model)
        self._qpos, self._addresses = self._data.qpos, np.array([model.joint(name).qposadr[0] for name in joint_names])
        self._geom_owners = [self._owners[model.geom(index).name] for index in range(model.ngeom)]
        self._containers = [self._create_container(*entry) for entry in self._interiors]
        self._has_moving_flex = any(isinstance(shape, Mesh) for held in scene.held_objects for shape in held.shapes)
        mujoco.mj_kinematics(model, self._data)
        mujoco.mj_flex(model, self._data)
        del self._spec

    def _add_body(self, parent: str, shapes: Sequence[Shape], padding: float | None) -> None:
        """Its joint never moves, but without one MuJoCo would not test it against the bodies that it is welded to."""
        body = self._spec.body(parent).add_body(name=f"{PREFIX}{len(self._spec.bodies)}")
        body.add_joint(type=mujoco.mjtJoint.mjJNT_SLIDE, axis=(0, 0, 1))
        for shape in shapes:
            if isinstance(shape, Mesh):
                self._add_mesh(body, shape, padding)
                continue
            if isinstance(shape, PointCloud):
                kind, size, centers = GEOM_TYPES.mjGEOM_BOX, [shape.voxel_size / 2] * 3, compute_voxel_centers(shape)
            elif isinstance(shape, Box):
                kind, size, centers = GEOM_TYPES.mjGEOM_BOX, [length / 2 for length in shape.size], np.zeros((1, 3))
            elif isinstance(shape, Cylinder):
                kind, size, centers = GEOM_TYPES.mjGEOM_CYLINDER, [shape.radius, shape.length / 2, 0], np.zeros((1, 3))
            else:
                kind, size, centers = GEOM_TYPES.mjGEOM_SPHERE, [shape.radius, 0, 0], np.zeros((1, 3))
            self._add_geoms(body, shape, centers, padding, type=kind, size=size)

    def _add_geoms(self, body: Any, shape: Shape, centers: Floats, padding: float | None, **options: Any) -> None:
        """Add a geom at each of `centers`, in the frame of `shape`. Override whatever the model's defaults may set."""
        pose, (x, y, z, w) = to_matrix(shape.pose), shape.pose.orientation
        for position in (centers @ pose[:3, :3].T + pose[:3, 3]).tolist():
            name = f"{PREFIX}{len(self._owners)}"
            geom = body.add_geom(name=name, pos=position, quat=(w, x, y, z), mass=0, meshname="", **options)
            geom.fromto[0], geom.alt.type = np.nan, mujoco.mjtOrientation.mjORIENTATION_QUAT
            configure_geom(geom, padding)
            self._owners[name] = shape.name

    def _add_mesh(self, body: Any, mesh: Mesh, padding: float | None) -> None:
        solid, pose, (vertices, triangles) = Solid(mesh), to_matrix(mesh.pose), merge_vertices(mesh)
        self._add_geoms(body, mesh, solid.probes, padding, type=GEOM_TYPES.mjGEOM_SPHERE, size=[MIN_RADIUS, 0, 0])
        triangles = triangles[(triangles != np.roll(triangles, 1, axis=1)).all(axis=1)]
        flex = self._spec.add_flex(
            name=f"{PREFIX}{len(self._flex_owners)}",
            dim=2,
            radius=MIN_RADIUS,
            selfcollide=mujoco.mjtFlexSelf.mjFLEXSELF_NONE,
            vertbody=[body.name],
            vert=(vertices @ pose[:3, :3].T + pose[:3, 3]).ravel().tolist(),
            elem=triangles.ravel().tolist(),
        )
        configure_geom(flex, padding)
        self._flex_owners.append(mesh.name)
        if solid.interior is not None:
            self._interiors.append((mesh.name, body.name, solid.interior, pose))

    def _exclude_bodies(self) -> None:
        """Spare MuJoCo the pairs of the robot's bodies whose contacts would all be ignored."""
        bodies = [
            (body.name, {self._owners[geom.name] for geom in body.geoms if geom.conaffinity})
            for body in self._spec.bodies
        ]
        for (first, first_names), (second, second_names) in combinations([item for item in bodies if item[1]], 2):
            if not any((a, b) in self._pairs for a in first_names for b in second_names):
                self._spec.add_exclude(bodyname1=first, bodyname2=second)

    def _create_container(self, name: str, body: str, interior: MeshInterior, pose: Floats) -> _Container:
        indices = np.flatnonzero([(name, owner) in self._pairs for owner in self._geom_owners])
        return _Container(name, self._model.body(body).id, pose, interior, indices)

    def iterate_collisions(self, positions: Floats) -> Iterator[Pair]:
        """Yield the names of each pair that collides at the joints' `positions`, once for each of its contacts."""
        model, data = self._model, self._data
        self._qpos[self._addresses] = positions
        mujoco.mj_kinematics(model, data)
        if self._has_moving_flex:
            mujoco.mj_flex(model, data)
        mujoco.mj_collision(model, data)
        if data.ncon:
            for geoms, flexes in zip(data.contact.geom.tolist(), data.contact.flex.tolist()):
                names = (self._geom_owners[a] if a >= 0 else self._flex_owners[b] for a, b in zip(geoms, flexes))
                if pair := self._pairs.get(tuple(names)):
                    yield pair
            if data.warning[mujoco.mjtWarning.mjWARN_CONTACTFULL].number:
                raise UsageError(
                    "the allowed contacts filled MuJoCo's memory; use a larger voxel_size or coarser meshes"
                )
        for name, body_index, pose, interior, indices in self._containers:
            points = (data.geom_xpos[indices] - data.xpos[body_index]) @ data.xmat[body_index].reshape(3, 3)
            for index in interior.find_inside((points - pose[:3, 3]) @ pose[:3, :3]):
                yield self._pairs[name, self._geom_owners[indices[index]]]
