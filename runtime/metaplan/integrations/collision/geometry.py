"""Poses as matrices, voxels, and the interior of a mesh, which a test between triangles does not cover."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from ..scene import Mesh, PointCloud, Pose, Shape

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

MERGE_DECIMALS = 7  # vertices that round to the same coordinates are one
GRID_SIZE = 48  # cells along each of the two axes across the rays
# Rays are parallel to the z axis of this frame, so that they miss the edges of a mesh whose coordinates are round.
RAY_FRAME = Rotation.from_rotvec([0.0137, 0.0271, 0.0073]).as_matrix()


def to_matrix(pose: Pose) -> Floats:
    """Return `pose` as a 4 × 4 homogeneous transform."""
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_quat(pose.orientation).as_matrix(), pose.position
    return matrix


def compute_voxel_centers(cloud: PointCloud) -> Floats:
    """Return the centre of each occupied voxel of `cloud`, in its own frame."""
    indices = np.unique(np.floor(np.reshape(cloud.points, (-1, 3)) / cloud.voxel_size), axis=0)
    return np.asarray((indices + 0.5) * cloud.voxel_size)


def merge_vertices(mesh: Mesh) -> tuple[Floats, Indices]:
    """Return the distinct vertices that the triangles of `mesh` use, and the triangles as indices of those."""
    corners = np.array(mesh.vertices)[np.ravel(mesh.triangles)]
    _, first_indices, inverse = np.unique(corners.round(MERGE_DECIMALS), True, True, axis=0)
    return corners[first_indices], inverse.reshape(-1, 3)


class Solid:
    """The volume of `shape`, in its own frame. If `is_closed`, a mesh's holes are defects, and it has an interior.

    Of two shapes whose surfaces do not meet, one overlaps the other only if it contains one of its `probes`.
    """

    def __init__(self, shape: Shape, is_closed: bool = False) -> None:
        self.probes: Floats = np.zeros((1, 3))  # a point of each connected component
        self.interior: MeshInterior | None = None  # None where the collision library itself treats it as solid
        self._probe_tree: Any = None
        self._min_diameter = 0.0  # a lower bound for every component
        if isinstance(shape, PointCloud):
            self.probes = compute_voxel_centers(shape)
            self._probe_tree = KDTree(self.probes)
        elif isinstance(shape, Mesh):
            self._analyze_mesh(*merge_vertices(shape), is_closed)

    def _analyze_mesh(self, vertices: Floats, triangles: Indices, is_closed: bool) -> None:
        count, starts, ends = len(vertices), triangles.ravel(), np.roll(triangles, 1, axis=1).ravel()
        starts, ends = starts[starts != ends], ends[starts != ends]
        _, components = connected_components(coo_array((np.ones(len(starts)), (starts, ends)), (count, count)), False)
        self.probes = vertices[np.unique(components, return_index=True)[1]]
        self._min_diameter = float(np.linalg.norm(vertices[-1] - vertices[0])) if len(self.probes) == 1 else 0.0
        keys = np.minimum(starts, ends) * count + np.maximum(starts, ends)
        edges, edge_indices, face_counts = np.unique(keys, return_inverse=True, return_counts=True)
        is_boundary = face_counts % 2 == 1
        is_oriented = not np.bincount(edge_indices, np.sign(ends - starts))[~is_boundary].any()
        if not is_closed:
            triangles = triangles[~np.isin(components[triangles[:, 0]], components[edges[is_boundary] // count])]
        if len(triangles):
            self.interior = MeshInterior(vertices[triangles], is_oriented)

    def contains_solid(self, other: "Solid", transform: Floats) -> bool:
        """Return whether its `interior` has a probe of `other`, whose pose in this frame is `transform`."""
        if self.interior is None or other._min_diameter > 2 * self.interior.radius:
            return False
        rotation, translation, probes = transform[:3, :3], transform[:3, 3], other.probes
        if other._probe_tree is not None:
            center = (self.interior.center - translation) @ rotation
            probes = probes[other._probe_tree.query_ball_point(center, self.interior.radius)]
        return bool(self.interior.find_inside(probes @ rotation.T + translation))


class MeshInterior:
    """Tests points by the triangles that a line through each crosses. `corners` has each triangle's three vertices.

    If `is_oriented`, crossings are signed, so that overlapping components are a union. Otherwise parity decides.
    """

    def __init__(self, corners: Floats, is_oriented: bool) -> None:
        self.center = (corners.min(axis=(0, 1)) + corners.max(axis=(0, 1))) / 2
        self.radius = float(np.linalg.norm(corners - self.center, axis=2).max())
        corners = corners @ RAY_FRAME
        self._lower, self._upper = corners.min(axis=(0, 1)), corners.max(axis=(0, 1))
        self._cell_size = max(2 * self.radius / GRID_SIZE, 1e-9)
        projections = np.concatenate([corners[:, :, :2], np.ones((len(corners), 3, 1))], axis=2)
        areas = np.linalg.det(projections)
        is_kept = np.abs(areas) > 1e-14 * self.radius**2
        corners, self._signs, self._is_oriented = corners[is_kept], np.sign(areas[is_kept]), is_oriented
        barycentric = np.linalg.inv(projections[is_kept])
        # (x, y, 1) @ _forms[i] is triangle i's three barycentric coordinates at (x, y), and its z there.
        self._forms = np.concatenate([barycentric, barycentric @ corners[:, :, 2:]], axis=2)
        cells = corners[:, :, :2] // self._cell_size
        self._first_cells, self._last_cells = cells.min(axis=1), cells.max(axis=1)
        self._cells: dict[tuple[float, float], Indices] = {}  # the triangles over each cell that has been queried

    def find_inside(self, points: Floats) -> list[int]:
        """Return the indices of the `points` that are inside."""
        points = points @ RAY_FRAME
        indices = ((points > self._lower) & (points < self._upper)).all(axis=1).nonzero()[0]
        return [index for index in indices.tolist() if self._contains_point(*points[index].tolist())]

    def _contains_point(self, x: float, y: float, z: float) -> bool:
        cell = x // self._cell_size, y // self._cell_size
        if cell not in self._cells:
            self._cells[cell] = np.flatnonzero(((self._first_cells <= cell) & (self._last_cells >= cell)).all(axis=1))
        indices = self._cells[cell]
        if len(indices) < 2:
            return False
        values = (x, y, 1.0) @ self._forms[indices]
        crossed = np.flatnonzero(values[:, :3].min(axis=1) > 0)
        windings = [0.0, 0.0]  # below the point, and above it
        for height, sign in zip(values[crossed, 3].tolist(), self._signs[indices[crossed]].tolist()):
            windings[height > z] += sign
        return all(winding if self._is_oriented else winding % 2 for winding in windings)
