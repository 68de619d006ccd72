"""Draws trajectories in the picking cell side by side, as a GIF. It rasterizes on the CPU, so it needs no display."""

from functools import cache
from typing import NamedTuple

import numba
import numpy as np
import trimesh
from PIL import Image, ImageDraw, ImageFont
from scipy.spatial.transform import Rotation

from domains import picking_cell
from metaplan.integrations.scene import Box
from metaplan.integrations.trajectories import Trajectory

WIDTH, HEIGHT, SUPERSAMPLING = 420, 340, 2  # of one panel
PIXELS_PER_METRE, VIEW_CENTER = 215 * SUPERSAMPLING, (0.3, -0.1, 0.33)
CAMERA = Rotation.from_euler("ZX", (-58, 66), degrees=True)  # its x axis points right, and its z at the viewer
LIGHT = np.array([-0.3, 0.55, 0.78])  # in the camera's frame
FRAME_SECONDS, PAUSE_SECONDS = 0.08, 1.2
LINK_MESHES = {"base_link": "base", "shoulder_link": "shoulder", "upper_arm_link": "upperarm"}
LINK_MESHES |= {"forearm_link": "forearm", **{f"wrist_{number}_link": f"wrist{number}" for number in (1, 2, 3)}}
COLORS = {"bench": (236, 236, 232), "rack": (205, 210, 216), "carton": (226, 184, 126), "tote": (170, 180, 190)}
ARM_COLOR, DARK_COLOR, VALID_COLOR, INVALID_COLOR = (80, 150, 225), (90, 94, 100), (20, 140, 70), (215, 40, 40)


class Panel(NamedTuple):
    """One planner's query. `checks` has whether each configuration that it checked was valid."""

    title: str
    checks: dict[tuple[float, ...], bool]
    trajectory: Trajectory


@numba.njit
def rasterize_triangles(triangles, colors, pixels, depths):
    """Draw `triangles` of (column, row, depth) vertices into `pixels`, where they are nearer than `depths`."""
    for index in range(len(triangles)):
        (x0, y0, z0), (x1, y1, z1), (x2, y2, z2) = triangles[index]
        area = (x1 - x0) * (y2 - y0) - (x2 - x0) * (y1 - y0)
        if area == 0:
            continue
        for y in range(max(int(min(y0, y1, y2)), 0), min(int(max(y0, y1, y2)) + 1, depths.shape[0])):
            for x in range(max(int(min(x0, x1, x2)), 0), min(int(max(x0, x1, x2)) + 1, depths.shape[1])):
                u = ((x - x0) * (y2 - y0) - (x2 - x0) * (y - y0)) / area
                v = ((x1 - x0) * (y - y0) - (x - x0) * (y1 - y0)) / area
                depth = z0 + u * (z1 - z0) + v * (z2 - z0)
                if min(u, v, 1 - u - v) >= -1e-9 and depth < depths[y, x]:
                    depths[y, x] = depth
                    for channel in range(3):
                        pixels[y, x, channel] = colors[index, channel]


def transform_points(points, pose):
    return points @ Rotation.from_quat(pose.orientation).as_matrix().T + pose.position


def draw_triangles(triangles, color, pixels, depths):
    """Project `triangles`, which are in the cell's frame, and draw them with flat shading."""
    triangles = (triangles - VIEW_CENTER) @ CAMERA.as_matrix()
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    brightness = 0.62 + 0.42 * (trimesh.unitize(normals) @ LIGHT).clip(0, 0.9)
    projected = triangles * PIXELS_PER_METRE * (1, -1, -1) + (depths.shape[1] / 2, depths.shape[0] / 2, 0)
    rasterize_triangles(projected, np.outer(brightness, color).astype(np.uint8), pixels, depths)


def triangulate_shape(shape):
    is_box = isinstance(shape, Box)
    mesh = trimesh.creation.box(shape.size) if is_box else trimesh.creation.cylinder(shape.radius, shape.length)
    return transform_points(mesh.triangles, shape.pose)


@cache
def load_robot_parts():
    """Return the link, triangles and color of each part of the arm."""
    directory = picking_cell.UR_DIRECTORY / "meshes/ur5/collision"
    meshes = {link: trimesh.load_mesh(directory / f"{name}.stl") for link, name in LINK_MESHES.items()}
    tool = picking_cell.TIP, triangulate_shape(picking_cell.TOOL_SHAPE), DARK_COLOR
    return [tool, *((link, mesh.triangles, ARM_COLOR) for link, mesh in meshes.items())]


def draw_background(checker, checks):
    """Return the pixels and depths of the obstacles, with a dot at the tool's tip for each of `checks`."""
    shape = HEIGHT * SUPERSAMPLING, WIDTH * SUPERSAMPLING
    pixels, depths = np.full((*shape, 3), 255, np.uint8), np.full(shape, np.inf)
    for obstacle in checker.scene.obstacles:
        draw_triangles(triangulate_shape(obstacle), COLORS.get(obstacle.name, DARK_COLOR), pixels, depths)
    dot = trimesh.creation.icosphere(0, 0.008).triangles + np.array([0, 0, picking_cell.TOOL_LENGTH])
    for configuration, is_valid in checks.items():
        triangles = transform_points(dot, checker.compute_pose(configuration))
        draw_triangles(triangles, VALID_COLOR if is_valid else INVALID_COLOR, pixels, depths)
    return pixels, depths


def draw_panel(checker, panel, background, time):
    pixels, depths = (array.copy() for array in background)
    configuration = panel.trajectory.sample(time).positions
    for link, triangles, color in load_robot_parts():
        draw_triangles(transform_points(triangles, checker.compute_pose(configuration, link)), color, pixels, depths)
    image = Image.fromarray(pixels).reduce(SUPERSAMPLING)
    caption = f"{panel.title}\n{len(panel.checks):,} checks"
    ImageDraw.Draw(image).text((10, 6), caption, "black", ImageFont.load_default(16))
    return np.asarray(image)


def write_animation(queries, path):
    """Write the GIF file `path`, in real time. Each of `queries` is a checker, and a `Panel` for each planner."""
    frames, durations = [], []
    for checker, panels in queries:
        backgrounds = [draw_background(checker, panel.checks) for panel in panels]
        duration = max(panel.trajectory.duration for panel in panels)
        for time in np.arange(0, duration + FRAME_SECONDS, FRAME_SECONDS):
            images = [draw_panel(checker, panel, background, time) for panel, background in zip(panels, backgrounds)]
            frames.append(Image.fromarray(np.hstack(images)))
            durations.append(1000 * FRAME_SECONDS)
        durations[-1] = 1000 * PAUSE_SECONDS
    # With one palette and no dithering, the pixels that do not move are stored once.
    palette = frames[0].quantize(63, Image.Quantize.FASTOCTREE)
    first, *others = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    first.save(path, save_all=True, append_images=others, duration=durations, loop=0)
