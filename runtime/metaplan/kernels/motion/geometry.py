"""Polylines and point sets in joint space. Each is a flat array of configurations with `dimension` values."""

import math
from math import dist
from typing import Any

from ..arrays import make_doubles, make_ints
from . import residual

STEP_TOLERANCE = 1e-9  # keeps rounding from adding a step to a multiple of the resolution
STEP_SHRINKAGE = 1 - 1e-7  # so that a host with no tolerance counts the same steps
GOAL_SHIFT_FRACTION = 0.6  # a warped path moves rigidly with the goal from this fraction of its length on
MIN_BEND = 0.1  # the fraction of a displacement that remains at a path's end
BYTE_DEVIATION = 73.9  # the standard deviation of a random byte
MIN_PRIORITY = 0.003  # a probability of collision that the model is never trusted to exclude
CORRELATION_STEPS = 12.0  # a valid configuration this many steps away halves the probability


def compute_distance(first: Any, first_offset: int, second: Any, second_offset: int, dimension: int) -> float:
    """Return the Euclidean distance between the configurations at the two offsets."""
    total = 0.0
    for index in range(dimension):
        difference = first[first_offset + index] - second[second_offset + index]
        total += difference * difference
    return math.sqrt(total)


def compute_arc_lengths(points: Any, offset: int, point_count: int, dimension: int) -> Any:
    """Return the length up to each point of the path that starts at `points[offset]`."""
    result = make_doubles(point_count, 0.0)
    arc = result
    for point in range(1, point_count):
        source = offset + point * dimension
        arc[point] = arc[point - 1] + compute_distance(points, source, points, source - dimension, dimension)
    return result


def count_steps(distance: float, resolution: float) -> int:
    """Return the number of equal steps in which a segment of length `distance` is checked."""
    return max(1, int(math.ceil(distance / resolution - STEP_TOLERANCE)))  # noqa: RUF046 (a double if compiled)


def interpolate(first: tuple[float, ...], second: tuple[float, ...], step: int, count: int) -> tuple[float, ...]:
    """Return the configuration after `step` of `count` steps. The reversed segment has exactly the same ones."""
    if step == 0 or step == count:
        return second if step else first
    first_weight, second_weight = float(count - step) / count, float(step) / count
    values = []
    for index in range(len(first)):
        a, b = first[index], second[index]
        values.append(max(min(a, b), min(max(a, b), first_weight * a + second_weight * b)))
    return tuple(values)


def list_steps(path: list[tuple[float, ...]], resolution: float) -> list[tuple[float, ...]]:
    """Return every configuration that must be valid for `path` to be, in order."""
    steps = [path[0]]
    for index in range(1, len(path)):
        first, second = path[index - 1], path[index]
        count = count_steps(dist(first, second), resolution)
        for step in range(1, count + 1):
            steps.append(interpolate(first, second, step, count))
    return steps


def flatten_path(path: list[tuple[float, ...]]) -> Any:
    """Return the values of `path`, which is not empty, as a flat array."""
    dimension = len(path[0])
    result = make_doubles(len(path) * dimension, 0.0)
    points = result
    for point in range(len(path)):
        configuration = path[point]
        for index in range(dimension):
            points[point * dimension + index] = configuration[index]
    return result


def align_waypoints(points: Any, dimension: int, resolution: float) -> list[tuple[float, ...]]:
    """Return waypoints along `points` whose segments, but the last, are whole steps, so that no check is wasted."""
    waypoints, current = [], make_doubles(dimension, 0.0)
    for offset in range(0, len(points), dimension):
        fraction = 1.0
        if 0 < offset < len(points) - dimension:
            distance = compute_distance(current, 0, points, offset, dimension)
            if distance < resolution:
                continue
            fraction = math.floor(distance / resolution) * resolution * STEP_SHRINKAGE / distance
        values = []
        for index in range(dimension):
            target = points[offset + index]
            current[index] = target + (1.0 - fraction) * (current[index] - target)
            values.append(current[index])
        waypoints.append(tuple(values))
    return waypoints


def compute_priorities(logits: Any) -> Any:
    """Return, for each step of a path, its probability of collision if all steps of higher priority are valid.

    `logits` are the steps' log-odds. The ends, and steps with a logit of −infinity, are valid and have priority 0.
    """
    count = len(logits)
    result = make_doubles(count, 0.0)
    priorities, probabilities, stack = result, make_doubles(count, 0.0), make_ints(2 * count + 2, 0)
    size, low = 0, 0
    for index in range(1, count):
        probabilities[index] = MIN_PRIORITY + residual.compute_sigmoid(logits[index])
        if logits[index] < -1e300 or index == count - 1:
            stack[size], stack[size + 1] = low, index
            size, low = size + 2, index
    while size:
        size -= 2
        low, high, best, best_priority = stack[size], stack[size + 1], 0, 0.0
        for index in range(low + 1, high):
            gap = float(min(index - low, high - index))
            priority = probabilities[index] * gap / (gap + CORRELATION_STEPS)
            if priority > best_priority:
                best, best_priority = index, priority
        if best:
            priorities[best] = best_priority
            stack[size + 1], stack[size + 2], stack[size + 3] = best, best, high
            size += 4
    return result


def find_nearest(points: Any, target: Any, count: int) -> list[int]:
    """Return the indices of the `count` configurations of `points` that are nearest to `target`, nearest first."""
    dimension, size = len(target), 0
    indices, distances = make_ints(count + 1, 0), make_doubles(count + 1, 0.0)
    for point in range(len(points) // dimension):
        total = 0.0
        for index in range(dimension):
            difference = points[point * dimension + index] - target[index]
            total += difference * difference
        if size < count or total < distances[size - 1]:
            rank = size
            while rank and distances[rank - 1] > total:
                indices[rank], distances[rank] = indices[rank - 1], distances[rank - 1]
                rank -= 1
            indices[rank], distances[rank], size = point, total, min(size + 1, count)
    return [indices[rank] for rank in range(size)]


def warp_path(paths: Any, offset: int, point_count: int, start: Any, goal: Any) -> Any:
    """Return the path at `paths[offset]`, with its ends moved to `start` and `goal`, and the rest in proportion."""
    dimension = len(start)
    result, last = make_doubles(point_count * dimension, 0.0), (point_count - 1) * dimension
    points, arc = result, compute_arc_lengths(paths, offset, point_count, dimension)
    for index in range(dimension):
        start_shift, goal_shift = start[index] - paths[offset + index], goal[index] - paths[offset + last + index]
        for point in range(1, point_count - 1):
            fraction = arc[point] / arc[point_count - 1] if arc[point_count - 1] else point / (point_count - 1.0)
            shift = (1.0 - fraction) * start_shift + min(1.0, fraction / GOAL_SHIFT_FRACTION) * goal_shift
            points[point * dimension + index] = paths[offset + point * dimension + index] + shift
        points[index], points[last + index] = start[index], goal[index]
    return result


def splice_paths(head: Any, tail: Any, dimension: int, kept_count: int) -> Any:
    """Return the first `kept_count` points of `head`, the last `kept_count` of `tail`, and a line between them."""
    count, result = len(head) // dimension, make_doubles(len(head), 0.0)
    points, first, last = result, kept_count - 1, count - kept_count
    for point in range(count):
        fraction = max(0.0, min(1.0, float(point - first) / (last - first)))
        for index in range(dimension):
            head_value = head[min(point, first) * dimension + index]
            tail_value = tail[max(point, last) * dimension + index]
            points[point * dimension + index] = (1.0 - fraction) * head_value + fraction * tail_value
    return result


def shift_path(paths: Any, offset: int, point_count: int, anchor: int, target: Any) -> Any:
    """Return the path at `paths[offset]`, translated so that its point with the index `anchor` is at `target`."""
    dimension = len(target)
    result = make_doubles(point_count * dimension, 0.0)
    points = result
    for point in range(point_count):
        for index in range(dimension):
            relative = paths[offset + point * dimension + index] - paths[offset + anchor * dimension + index]
            points[point * dimension + index] = target[index] + relative
    return result


def find_apex(points: Any, center: Any) -> int:
    """Return the index of the inner waypoint that is nearest to `center`, which `bend_path` displaces most."""
    return max(1, min(len(points) // len(center) - 2, find_nearest(points, center, 1)[0]))


def bend_path(points: Any, center: Any, direction: Any, width: float) -> Any:
    """Return a path that is displaced by `direction` where it is nearest to `center`, and not at all `width` away.

    Within `width` of an end, the displacement shrinks in proportion.
    """
    dimension = len(center)
    count, result = len(points) // dimension, make_doubles(len(points), 0.0)
    output, arc = result, compute_arc_lengths(points, 0, count, dimension)
    middle = arc[find_apex(points, center)]
    before, after = min(width, middle) + 1e-12, min(width, arc[count - 1] - middle) + 1e-12
    scale = min(1.0, MIN_BEND + 1.5 * min(before, after) / width)
    for point in range(count):
        weight = max(0.0, 1.0 - max((middle - arc[point]) / before, (arc[point] - middle) / after))
        weight = scale * weight if 0 < point < count - 1 else 0.0
        for index in range(dimension):
            output[point * dimension + index] = points[point * dimension + index] + weight * direction[index]
    return result


def scatter_edge(origin: Any, end: Any, noise: bytes, spread: float, lower: Any, upper: Any) -> Any:
    """Return `end`, and then one point for each row of the random `noise`, at the same distance from `origin`.

    Each is moved from `end` by about `spread` times that distance, and is clipped to `lower` and `upper`.
    """
    dimension, result = len(origin), make_doubles(len(origin) + len(noise), 0.0)
    points, length = result, compute_distance(origin, 0, end, 0, dimension)
    scale = spread * length / (BYTE_DEVIATION * math.sqrt(dimension))
    for offset in range(0, len(points), dimension):
        for index in range(dimension):
            shift = scale * (noise[offset - dimension + index] - 127.5) if offset else 0.0
            points[offset + index] = end[index] + shift
        ratio = length / (compute_distance(origin, 0, points, offset, dimension) or 1.0)
        for index in range(dimension):
            value = origin[index] + ratio * (points[offset + index] - origin[index])
            points[offset + index] = max(lower[index], min(upper[index], value))
    return result


def resample_path(points: Any, dimension: int, densities: Any, point_count: int) -> Any:
    """Return `point_count` points on a path, spaced in inverse proportion to each segment's entry of `densities`."""
    last_segment, last = len(densities) - 1, (point_count - 1) * dimension
    result, masses = make_doubles(point_count * dimension, 0.0), make_doubles(last_segment + 2, 0.0)
    output = result
    for segment in range(last_segment + 1):
        length = compute_distance(points, segment * dimension, points, (segment + 1) * dimension, dimension)
        masses[segment + 1] = masses[segment] + length * densities[segment] + 1e-12
    segment = 0
    for point in range(point_count - 1):
        mass = masses[last_segment + 1] * point / (point_count - 1)
        while segment < last_segment and masses[segment + 1] <= mass:
            segment += 1
        fraction = (mass - masses[segment]) / (masses[segment + 1] - masses[segment])
        for index in range(dimension):
            value = points[segment * dimension + index]
            output[point * dimension + index] = value + fraction * (points[(segment + 1) * dimension + index] - value)
    for index in range(dimension):
        output[last + index] = points[(last_segment + 1) * dimension + index]
    return result
