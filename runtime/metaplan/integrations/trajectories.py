"""Timed trajectories from a motion planner's paths, by TOPP-RA. It needs the `trajectories` extra."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from math import ceil, inf, isinf
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.interpolate import PPoly
from toppra.algorithm import TOPPRA
from toppra.constraint import LinearConstraint

from ..arguments import get_index, validate_number
from ..errors import UsageError
from ..kernels.motion.geometry import count_steps
from ..motion.planner import MotionPlanner
from ..motion.query import MotionResult, ValidityChecker, to_validity
from ..motion.robot import MIN_RATE_LIMIT, Robot

Floats = NDArray[np.float64]
JointLimits = float | Sequence[float] | Floats | Mapping[str, float]

MAX_RATE_LIMIT = 1e9
MAX_SAMPLE_COUNT = 1_000_000
MAX_BLEND_FRACTION = 0.49  # of a segment, so that the line between two blends is never degenerate
MIN_BLEND_STEPS = 1 / 32  # of the resolution; a waypoint whose blend would be shorter is a stop
SECTION_INTERVALS, MIN_BLEND_INTERVALS = 100, 8  # of TOPP-RA's grid, between two stops and in one blend


class TrajectoryPoint(NamedTuple):
    """The state of the joints at one time, or a row of it for each of several times."""

    positions: Floats
    velocities: Floats
    accelerations: Floats


@dataclass(frozen=True, eq=False)
class Trajectory:
    """A motion from rest to rest, as `compute_trajectory` returns it.

    Attributes:
        joint_names: The order of the columns.
        duration: Its length in seconds, which is a whole number of periods.
        times: The seconds from 0 to `duration`, one period apart.
        positions: A row for each of `times`.
        velocities: A row for each of `times`.
        accelerations: A row for each of `times`.
    """

    joint_names: tuple[str, ...]
    duration: float
    times: Floats = field(repr=False)
    positions: Floats = field(repr=False)
    velocities: Floats = field(repr=False)
    accelerations: Floats = field(repr=False)
    _spline: PPoly = field(repr=False)
    _waypoints: Floats = field(repr=False)

    def sample(self, time: ArrayLike) -> TrajectoryPoint:
        """Return the exact state at `time`, which is in seconds from the start, and may be an array.

        The robot is at rest at the start until 0, and at the goal from `duration` on. Raise `UsageError` for a NaN.
        """
        times = np.asarray(time)
        if times.dtype.kind not in "iuf" or np.isnan(times).any():
            raise UsageError(f"time must be a number of seconds, or an array of them, not {time!r:.80}")
        return _sample_spline(self._spline, self._waypoints, self.duration, times.astype(float))


def compute_trajectory(
    planner: MotionPlanner,
    result: MotionResult,
    is_valid: ValidityChecker,
    max_accelerations: JointLimits,
    *,
    max_velocities: JointLimits | None = None,
    period: float = 0.01,
) -> Trajectory:
    """Return a nearly time-optimal trajectory along the path of `result`, within the limits at every instant.

    Each corner is replaced by a parabolic blend, which is checked at the planner's resolution. A blend that collides
    is halved, until the trajectory stops at that waypoint instead. Jerk is not limited.

    Args:
        planner: The planner that gave `result`. It has the URDF's position and velocity limits.
        result: A solved query. The straight parts of its path are not checked again.
        is_valid: The collision checker, in the same scene.
        max_accelerations: One number for all joints, a sequence in the order of `planner.joint_names`, or a dict by
            joint name. Units are the joint's, per second squared.
        max_velocities: Further limits, in the same forms; a dict may omit joints. The URDF's limits still apply.
        period: The seconds between the trajectory's `times`.

    Raises:
        UsageError: `result` is not solved, a joint has no limit, an argument is invalid, or there would be over
            1,000,000 samples.
    """
    robot, waypoints = planner.robot, _validate_waypoints(planner.robot, result)
    if not callable(is_valid):
        raise UsageError(f"is_valid must be a function of a configuration, not a {type(is_valid).__name__}")
    period = validate_number(period, "period", 1e-6, 1e6)
    velocity_limits = _validate_limits(robot, max_velocities, "max_velocities", robot.max_velocities)
    acceleration_limits = _validate_limits(robot, max_accelerations, "max_accelerations")
    sections = _blend_corners(waypoints, is_valid, planner.resolution)
    timed_sections = [_time_section(section, velocity_limits, acceleration_limits) for section in sections]
    min_duration = sum(durations.sum() for durations, _ in timed_sections)
    if not min_duration < MAX_SAMPLE_COUNT * period:
        cause = f"period={period:g} gives over {MAX_SAMPLE_COUNT:,} samples"
        raise UsageError(f"the trajectory takes {min_duration:.3g} s, so {cause}; raise period or the limits")
    times = period * np.arange(ceil(min_duration / period) + 1, dtype=np.float64)
    duration = float(times[-1])
    spline = _join_sections(timed_sections, duration) if sections else PPoly(waypoints[None], [0, 1])
    samples = _sample_spline(spline, waypoints, duration, times)
    return Trajectory(robot.joint_names, duration, times, *samples, spline, waypoints)


def _validate_waypoints(robot: Robot, result: MotionResult) -> Floats:
    """Return the waypoints of `result`, without consecutive duplicates."""
    if not isinstance(result, MotionResult):
        raise UsageError(f"result must be the MotionResult that plan returned, not a {type(result).__name__}")
    if not result.waypoints:
        raise UsageError(f"result has no path: its status is {result.status!r}")
    waypoints = []
    for index, values in enumerate(result.waypoints):
        waypoints.append(robot.validate_configuration(values, f"result.waypoints[{index}]"))
        if not robot.is_within_limits(waypoints[-1]):
            raise UsageError(f"result.waypoints[{index}] is outside the planner's joint limits")
    return np.array([waypoint for waypoint, _ in groupby(waypoints)])


def _validate_limits(robot: Robot, values: Any, label: str, urdf_limits: Sequence[float] = ()) -> Floats:
    """Return the lower of `values` and `urdf_limits` for each joint. Raise `UsageError` if a joint has neither."""
    names, limits = robot.joint_names, np.array(urdf_limits or [inf] * len(robot.joint_names))
    if not hasattr(values, "items"):
        values = np.asarray([inf] * len(names) if values is None else values, object)
        if values.shape not in ((), limits.shape):
            raise UsageError(f"{label} must be one number, or one for each of the joints {', '.join(names)}")
        values = dict(zip(names, np.broadcast_to(values, limits.shape)))
    indices = {name: index for index, name in enumerate(names)}
    for name, value in values.items():
        index = get_index(name, indices, "joint")
        limits[index] = min(limits[index], validate_number(value, label, MIN_RATE_LIMIT, of=name))
    if missing := [name for name, limit in zip(names, limits) if isinf(limit)]:
        cause = ", since the URDF gives no positive velocity limit" if urdf_limits else ""
        raise UsageError(f"{label} needs a finite value for {', '.join(missing)}{cause}")
    return limits.clip(max=MAX_RATE_LIMIT)


class _Piece(NamedTuple):
    """The curve `origin + tangent × s + curvature × s² / 2`, for s from 0 to `length`. Its speed in s is at most 1."""

    origin: Floats
    tangent: Floats
    curvature: Floats
    length: float

    def compute_positions(self, offsets: Floats) -> Floats:
        return self.origin + np.outer(offsets, self.tangent) + np.outer(offsets**2 / 2, self.curvature)


def _blend_corners(waypoints: Floats, is_valid: ValidityChecker, resolution: float) -> list[list[_Piece]]:
    """Return the sections of the path between its stops, each as lines and blends with a continuous tangent."""
    lengths = np.hypot.reduce(np.diff(waypoints, axis=0), axis=1, initial=0.0)
    tangents = np.diff(waypoints, axis=0) / lengths[:, None]
    sections, offset = list[list[_Piece]](), 0.0
    for index, (length, tangent) in enumerate(zip(lengths, tangents)):
        blend = None
        if index + 1 < len(lengths):
            radius = MAX_BLEND_FRACTION * min(length, lengths[index + 1])
            blend = _find_blend(waypoints[index + 1], tangents[index : index + 2], radius, is_valid, resolution)
        if not offset:
            sections.append([])
        radius = blend.length / 2 if blend else 0.0
        line = _Piece(waypoints[index] + offset * tangent, tangent, np.zeros_like(tangent), length - offset - radius)
        sections[-1] += [line, blend] if blend else [line]
        offset = radius
    return sections


def _find_blend(
    corner: Floats, tangents: Floats, radius: float, is_valid: ValidityChecker, resolution: float
) -> _Piece | None:
    """Return a valid blend from `radius` before `corner` to `radius` after it, halving `radius` as needed, or None.

    A blend is in the convex hull of `corner` and its neighbours, so it is within the joint limits if they are.
    """
    incoming, outgoing = tangents
    while radius >= MIN_BLEND_STEPS * resolution:
        blend = _Piece(corner - radius * incoming, incoming, (outgoing - incoming) / (2 * radius), 2 * radius)
        # An even count includes the apex, which is farthest from the path, and so is checked first.
        offsets = np.linspace(0, blend.length, 2 * count_steps(radius, resolution) + 1)
        steps = blend.compute_positions(offsets[np.argsort(abs(offsets - radius))]).tolist()
        if all(to_validity(is_valid(tuple(step))) for step in steps):
            return blend
        radius /= 2
    return None


class _IntervalConstraint(LinearConstraint):  # type: ignore[misc]
    """For each interval of the grid, `|first × u + second × x| ≤ 1`, and `x ≤ max_squared_speeds` at each point.

    x is the squared speed along the path at the interval's start, and u the acceleration along the path.
    """

    def __init__(self, first: Floats, second: Floats, max_squared_speeds: Floats) -> None:
        super().__init__()
        self.identical, self.dof = True, first.shape[1]
        self._first, self._second = (np.pad(values, ((0, 1), (0, 0))) for values in (first, second))
        self._bounds = np.column_stack([np.zeros_like(max_squared_speeds), max_squared_speeds])

    def compute_constraint_params(self, *_: Any) -> tuple[Floats | None, ...]:
        signs = np.vstack([np.eye(self.dof), -np.eye(self.dof)])
        return self._first, self._second, np.zeros_like(self._first), signs, np.ones(len(signs)), None, self._bounds


def _split_section(pieces: list[_Piece]) -> tuple[Floats, Floats, Floats, Floats]:
    """Return the origin, tangent, curvature and length of each interval of a grid that includes the pieces' ends."""
    total_length, rows = sum(piece.length for piece in pieces), []
    for piece in pieces:
        min_count = MIN_BLEND_INTERVALS if piece.curvature.any() else 1
        count = max(min_count, ceil(SECTION_INTERVALS * (piece.length / total_length)))
        lengths, curvatures = np.full(count, piece.length / count), np.tile(piece.curvature, (count, 1))
        offsets = np.arange(count) * lengths
        tangents = piece.tangent + offsets[:, None] * curvatures
        rows.append((piece.compute_positions(offsets), tangents, curvatures, lengths))
    origins, tangents, curvatures, lengths = map(np.concatenate, zip(*rows))
    return origins, tangents, curvatures, lengths


def _time_section(pieces: list[_Piece], velocity_limits: Floats, acceleration_limits: Floats) -> tuple[Floats, Floats]:
    """Return each interval's duration, and its position as a quartic in the elapsed fraction of that duration."""
    origins, tangents, curvatures, lengths = _split_section(pieces)
    # The section is rescaled to a length of 1, since TOPP-RA's tolerances are absolute.
    total_length = lengths.sum()
    lengths, tangents, curvatures = lengths / total_length, tangents * total_length, curvatures * total_length**2
    speeds = _compute_speeds(lengths, tangents, curvatures, velocity_limits, acceleration_limits)
    durations = 2 * lengths / (speeds[:-1] + speeds[1:])
    linear = (speeds[:-1] * durations)[:, None]
    quadratic = lengths[:, None] - linear
    coefficients = [
        curvatures * quadratic**2 / 2,
        curvatures * linear * quadratic,
        tangents * quadratic + curvatures * linear**2 / 2,
        tangents * linear,
        origins,
    ]
    return durations, np.array(coefficients)


def _compute_speeds(
    lengths: Floats, tangents: Floats, curvatures: Floats, velocity_limits: Floats, acceleration_limits: Floats
) -> Floats:
    """Return the speed along the path at each grid point, from rest to rest.

    TOPP-RA's own constraints hold only at grid points. These hold throughout an interval, where the tangent, the
    squared speed and so each joint's acceleration are linear in the path's parameter, and are extreme at its ends.
    """
    changes = lengths[:, None] * curvatures
    first = np.hstack([tangents, tangents + 3 * changes]) / np.tile(acceleration_limits, 2)
    second = np.tile(curvatures / acceleration_limits, 2)
    velocity_ratios = (np.maximum(abs(tangents), abs(tangents + changes)) / velocity_limits).max(axis=1)
    # Keeping a constant speed feasible in each interval prevents the greedy forward pass from forcing a stop.
    loads = np.maximum(velocity_ratios**2, abs(second).max(axis=1))
    loads = np.maximum(np.append(loads, 0), np.append(0, loads))
    squared_time_unit = max(velocity_ratios.max() ** 2, abs(first).max())
    first, second, loads = first / squared_time_unit, second / squared_time_unit, loads / squared_time_unit
    bounds = 1 / np.maximum(loads, 1e-4)
    grid = np.append(0, lengths.cumsum())
    path = SimpleNamespace(path_interval=grid[[0, -1]])
    solver = TOPPRA([_IntervalConstraint(first, second, bounds)], path, grid, solver_wrapper="seidel")
    speeds = solver.compute_parameterization(0, 0)[1]
    if speeds is None or not (speeds[1:-1] > 0).all():  # a numerical failure; the scaling below makes any profile safe
        speeds = np.sqrt(np.minimum(bounds.min(), 2 * np.minimum(grid, grid[-1] - grid)))
    speeds[[0, -1]] = 0
    squared = speeds**2
    acceleration_ratios = first * (np.diff(squared) / (2 * lengths))[:, None] + second * squared[:-1, None]
    excess = max(1, abs(acceleration_ratios).max(), (squared * loads).max())
    return np.asarray(speeds / np.sqrt(excess * squared_time_unit))


def _join_sections(timed_sections: list[tuple[Floats, Floats]], duration: float) -> PPoly:
    """Return the position as a function of time, with the results of `_time_section` stretched to `duration`."""
    durations = np.concatenate([durations for durations, _ in timed_sections])
    durations *= duration / durations.sum()
    coefficients = np.concatenate([coefficients for _, coefficients in timed_sections], axis=1)
    return PPoly(coefficients / durations[:, None] ** np.arange(4, -1, -1)[:, None, None], np.r_[0, durations.cumsum()])


def _sample_spline(spline: PPoly, waypoints: Floats, duration: float, times: Floats) -> TrajectoryPoint:
    positions, velocities, accelerations = (spline(times.clip(0, spline.x[-1]), order) for order in range(3))
    for is_at_rest, position in ((times <= 0, waypoints[0]), (times >= duration, waypoints[-1])):
        positions[is_at_rest], velocities[is_at_rest], accelerations[is_at_rest] = position, 0, 0
    # Rounding must not take a joint past a limit on which a waypoint lies.
    return TrajectoryPoint(positions.clip(waypoints.min(axis=0), waypoints.max(axis=0)), velocities, accelerations)
