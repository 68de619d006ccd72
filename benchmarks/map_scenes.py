"""Generated 2D scenes of several kinds on a random roadmap, each with a noisy 8 × 8 occupancy map as its context."""

import numpy as np

from metaplan_compiler import Problem
from metaplan_compiler.domains.roadmap import Roadmap, detect_collisions

MAP_SIZE, SAMPLES_PER_CELL, MAP_NOISE = 8, 8, 0.1
NODE_COUNT = 120
WALL_THICKNESS = 0.05


def generate_clutter(rng):
    """Return nine independent boxes."""
    corners, sizes = rng.uniform(0, 0.88, (9, 2)), rng.uniform(0.06, 0.18, (9, 2))
    return np.c_[corners, corners + sizes].tolist()


def generate_wall(x, gap_bottom, gap_height):
    return [(x, 0.0, x + WALL_THICKNESS, gap_bottom), (x, gap_bottom + gap_height, x + WALL_THICKNESS, 1.0)]


def generate_walls(rng):
    """Return two vertical walls, each with a gap at a random height."""
    return [box for x in (0.25, 0.6) for box in generate_wall(x + rng.uniform(0, 0.1), rng.uniform(0, 0.8), 0.2)]


def generate_trap(rng):
    """Return a U-shaped obstacle at a random position, which opens in one of four directions."""
    radius = rng.uniform(0.2, 0.3)
    inner = radius - WALL_THICKNESS
    sides = [(-radius, -radius, -inner, radius), (inner, -radius, radius, radius)]
    sides += [(-radius, -radius, radius, -inner), (-radius, inner, radius, radius)]
    return (np.delete(sides, rng.integers(4), 0) + np.tile(rng.uniform(0.35, 0.65, 2), 2)).tolist()


def generate_doors(rng):
    """Return three fixed walls with three doors each, of which at least one is open."""
    boxes = []
    for x in (0.22, 0.48, 0.74):
        boxes += [(x, bottom, x + WALL_THICKNESS, top) for bottom, top in ((0.22, 0.39), (0.61, 0.78))]
        is_closed = (rng.random(3) < 0.7) & (np.arange(3) != rng.integers(3))
        boxes += [(x, bottom, x + WALL_THICKNESS, bottom + 0.22) for bottom in np.array([0, 0.39, 0.78])[is_closed]]
    return boxes


GENERATORS = {"clutter": generate_clutter, "walls": generate_walls, "trap": generate_trap, "doors": generate_doors}


def render_map(boxes, rng):
    """Return the occupied fraction of each cell, plus Gaussian noise."""
    axis = (np.arange(MAP_SIZE * SAMPLES_PER_CELL) + 0.5) / (MAP_SIZE * SAMPLES_PER_CELL)
    left, bottom, right, top = np.array(boxes).T[:, :, None]
    is_occupied = ((left <= axis) & (axis <= right)).T @ ((bottom <= axis) & (axis <= top))
    fractions = is_occupied.reshape(MAP_SIZE, SAMPLES_PER_CELL, MAP_SIZE, SAMPLES_PER_CELL).mean((1, 3))
    return fractions.ravel() + rng.normal(0, MAP_NOISE, MAP_SIZE**2)


def generate_worlds(kind, seeds):
    """Return the `feasible` and `context` arrays of the scenes of `kind`, with a row for each of `seeds`."""
    roadmap, feasible, context = Roadmap.generate(NODE_COUNT), [], []
    tails, heads = roadmap.points[np.array(list(roadmap.edges.values())).T]
    for seed in seeds:
        boxes = GENERATORS[kind](rng := np.random.default_rng(seed))
        feasible.append(~detect_collisions(tails, heads, boxes))
        context.append(render_map(boxes, rng))
    return {"feasible": np.array(feasible), "context": np.array(context)}


def build_problem(worlds):
    """Return the any-query problem with the training `worlds`, which may have no `context`."""
    keys = Roadmap.generate(NODE_COUNT).keys() | {"master": {"kind": "path", "directed": False}}
    return Problem(**keys, worlds=worlds, context=MAP_SIZE**2 if "context" in worlds else None)
