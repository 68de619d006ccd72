"""Shapes as coal's geometry."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import coal
import numpy as np
import pinocchio

from .collision.geometry import Solid, merge_vertices, to_matrix
from .scene import Box, Cylinder, Mesh, PointCloud, Shape, Vector

MAX_CACHED_MESHES = 16  # the scenes of one cell tend to have the same meshes, at other poses
MIN_THICKNESS = 1e-5  # of a flat mesh's convex hull


class Part(NamedTuple):
    """A shape of the link or object `name`, at `placement` in the frame of Pinocchio's joint `joint_index`.

    `proxy` is the convex hull of a mesh, which is faster to test. For any other shape, it is `exact` itself.
    """

    name: str
    joint_index: int
    placement: Any
    exact: Any
    proxy: Any
    solid: Solid


def create_part(shape: Shape, frame: Any, is_link: bool = False) -> Part:
    """Return `shape`, whose pose is relative to Pinocchio's `frame`."""
    placement = frame.placement * pinocchio.SE3(to_matrix(shape.pose))
    if isinstance(shape, Mesh):
        exact, hull, solid = _create_mesh(shape.vertices, shape.triangles, is_link)
        return Part(shape.name, frame.parentJoint, placement, exact, hull.clone(), solid)
    solid = Solid(shape)
    if isinstance(shape, PointCloud):
        exact = coal.makeOctree(solid.probes, shape.voxel_size)
    elif isinstance(shape, Box):
        exact = coal.Box(*shape.size)
    elif isinstance(shape, Cylinder):
        exact = coal.Cylinder(shape.radius, shape.length)
    else:
        exact = coal.Sphere(shape.radius)
    return Part(shape.name, frame.parentJoint, placement, exact, exact, solid)


@lru_cache(MAX_CACHED_MESHES)
def _create_mesh(points: Sequence[Vector], faces: Sequence[Sequence[int]], is_link: bool) -> tuple[Any, Any, Solid]:
    """Return a mesh's bounding volume hierarchy, convex hull and volume."""
    mesh = Mesh("mesh", points, faces)
    vertices, triangles = merge_vertices(mesh)
    hierarchy = coal.BVHModelOBBRSS()
    hierarchy.beginModel(len(triangles), len(vertices))
    hierarchy.addVertices(vertices)
    hierarchy.addTriangles(triangles)
    hierarchy.endModel()
    hierarchy.computeLocalAABB()
    centered = vertices - vertices.mean(axis=0)
    normal = np.linalg.eigh(centered.T @ centered)[1][:, 0]
    if np.ptp(centered @ normal) < MIN_THICKNESS:  # qhull rejects it, and Pinocchio's broad phase would skip it
        vertices = np.concatenate([vertices + step for step in MIN_THICKNESS * np.vstack([np.eye(3), -np.eye(3)])])
    hull_points = coal.StdVec_Vec3s()
    hull_points.extend(list(vertices))
    return hierarchy, coal.Convex.convexHull(hull_points, True, "Qt"), Solid(mesh, is_link)
