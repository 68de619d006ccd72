"""What a planner learned from its training problems: a collision model, and their paths."""

import dataclasses
from collections.abc import Iterator, Sequence
from functools import cached_property
from math import dist, inf
from typing import Any

from ..kernels.arrays import to_doubles
from ..kernels.inference.dense_layer import DenseLayer
from ..kernels.motion.collision_field import CollisionField, CollisionNetwork
from ..kernels.motion.geometry import find_nearest, shift_path, splice_paths, warp_path
from ..serialization.fields import Fields, pack_array
from .robot import MAX_POSITION, Configuration, Robot

MAX_WEIGHT = 1e12
MAX_PATH_POINTS = 256
SPLICE_FRACTIONS = (0.3, 0.45)  # of each of the two paths that a splice keeps, in turn
REVERSAL_RATIO = 0.5  # a query is reversed if that brings it this much nearer to a training problem

Layer = tuple[Sequence[float], Sequence[float]]  # weights, with a row for each input, and biases


@dataclasses.dataclass(frozen=True, eq=False)
class Experience:
    """`layers` map the inputs of `Kinematics.build_input_map` to the log-odds of collision.

    `metric` scales each feature in the distance between two checks. `paths` is flat, with `point_count`
    configurations for each path. The model reads the context only if `uses_context`. A goal is familiar within
    `max_goal_distance` of a path's.
    """

    robot: Robot
    layers: Sequence[Layer]
    metric: Sequence[float]
    paths: Sequence[float]
    point_count: int
    uses_context: bool = False
    max_goal_distance: float = inf

    def __reduce__(self) -> tuple[Any, ...]:
        return Experience, tuple(getattr(self, field.name) for field in dataclasses.fields(self))  # no caches

    @cached_property
    def _network(self) -> CollisionNetwork:
        return CollisionNetwork(*(DenseLayer(to_doubles(weights), to_doubles(bias)) for weights, bias in self.layers))

    @cached_property
    def _paths(self) -> Any:
        return to_doubles(self.paths)

    def _gather_points(self, *indices: int) -> Any:
        """Return the points of each path that have `indices`, as one flat array."""
        dimension = len(self.robot.lower)
        starts = range(0, len(self.paths), dimension * self.point_count)
        offsets = (start + index * dimension for start in starts for index in indices)
        return to_doubles(value for offset in offsets for value in self.paths[offset : offset + dimension])

    @cached_property
    def _ends(self) -> Any:
        return self._gather_points(0, self.point_count - 1)

    @cached_property
    def _starts(self) -> Any:
        return self._gather_points(0)

    @cached_property
    def _has_several_starts(self) -> bool:
        return bool(self._starts != self._starts[: len(self.robot.lower)] * self.path_count)

    @cached_property
    def _goals(self) -> Any:
        return self._gather_points(self.point_count - 1)

    @property
    def path_count(self) -> int:
        return len(self.paths) // (len(self.robot.lower) * self.point_count)

    def create_field(self, start: Configuration, goal: Configuration, context: Sequence[float]) -> CollisionField:
        """Return the collision model of one query."""
        kinematics, context = self.robot.create_kinematics(), context if self.uses_context else ()
        input_map = kinematics.build_input_map(to_doubles(start), to_doubles(goal), to_doubles(context))
        return CollisionField(self._network, kinematics, input_map, to_doubles(self.metric))

    def should_reverse(self, start: Configuration, goal: Configuration) -> bool:
        """Return whether the query from `goal` to `start` is clearly more like a training problem."""
        forward, backward = (_compute_nearest_distance(self._ends, ends) for ends in (start + goal, goal + start))
        return backward < REVERSAL_RATIO * forward

    def is_familiar(self, goal: Configuration) -> bool:
        """Return whether `goal` is about as near to a training goal as those are to each other."""
        return _compute_nearest_distance(self._goals, goal) <= self.max_goal_distance

    def retrieve_paths(self, start: Configuration, goal: Configuration, count: int) -> Iterator[Any]:
        """Yield at least `count` flat paths from `start` to `goal`, if there are that many, most similar first.

        Each is a stored path, warped. Where starts vary, no stored path may be near both ends, so every other one
        joins the beginning of a path with a near start to the end of one with a near goal.
        """
        point_count, size, ends = self.point_count, len(start) * self.point_count, (to_doubles(start), to_doubles(goal))
        heads, tails = (
            find_nearest(points, end, count) if self._has_several_starts else []
            for points, end in zip((self._starts, self._goals), ends)
        )
        for rank, index in enumerate(find_nearest(self._ends, to_doubles(start + goal), count)):
            yield warp_path(self._paths, index * size, point_count, *ends)
            if heads:
                head = shift_path(self._paths, heads[rank] * size, point_count, 0, ends[0])
                tail = shift_path(self._paths, tails[rank] * size, point_count, point_count - 1, ends[1])
                kept_count = max(1, int(SPLICE_FRACTIONS[rank % len(SPLICE_FRACTIONS)] * point_count))
                yield splice_paths(head, tail, len(start), kept_count)

    def pack(self) -> dict[str, Any]:
        """Return its fields in an artifact."""
        layers = [{"weights": pack_array("f", weights), "bias": pack_array("f", bias)} for weights, bias in self.layers]
        arrays = {"metric": pack_array("f", self.metric), "paths": pack_array("f", self.paths)}
        settings = {"uses_context": self.uses_context, "max_goal_distance": self.max_goal_distance}
        return {"layers": layers, **arrays, "point_count": self.point_count, **settings}

    @staticmethod
    def unpack(fields: Fields, robot: Robot, context_size: int) -> "Experience":
        """Invert `pack`. Raise `ArtifactError` if `fields` is invalid, or does not fit `robot` and `context_size`."""
        kinematics, uses_context = robot.create_kinematics(), fields.get_value("uses_context", bool)
        width = kinematics.count_inputs() + context_size * uses_context
        layers = []
        for layer in (Fields(item, "layers") for item in fields.get_value("layers", list)):
            bias = layer.get_array("bias", "f", None, -MAX_WEIGHT, MAX_WEIGHT)
            layer.require_valid(bias, "bias", "is empty")
            layers.append((layer.get_array("weights", "f", width * len(bias), -MAX_WEIGHT, MAX_WEIGHT), bias))
            width = len(bias)
        fields.require_valid(len(layers) == 3 and width == 1, "layers", "must be two hidden layers and one output")
        metric = fields.get_array("metric", "f", kinematics.feature_count, 0, MAX_WEIGHT)
        paths = fields.get_array("paths", "f", None, -MAX_POSITION, MAX_POSITION)
        point_count = fields.get_index("point_count", MAX_PATH_POINTS + 1, 3)
        fields.require_valid(paths and len(paths) % (point_count * len(robot.lower)) == 0, "paths", "is incomplete")
        max_goal_distance = fields.get_number("max_goal_distance", 0, inf)
        return Experience(robot, layers, metric, paths, point_count, uses_context, max_goal_distance)


def _compute_nearest_distance(points: Any, target: Configuration) -> float:
    """Return the distance from `target` to the nearest point of the flat array `points`."""
    offset = find_nearest(points, to_doubles(target), 1)[0] * len(target)
    return dist(target, points[offset : offset + len(target)])
