"""Minimizes a path's length + `risk_weight` × ∫ −log P(free), with no collision checks, by Levenberg-Marquardt.

The length's Hessian is tridiagonal, and each waypoint near an obstacle adds a term of rank 1, so the Woodbury identity
gives a step from one small dense system.
"""

import math
from typing import Any

from ..arrays import make_doubles, make_ints
from . import geometry, residual
from .collision_field import CollisionField

INITIAL_DAMPING, MIN_DAMPING = 1.0, 0.05
MIN_LENGTH = 1e-6
# In waypoint spacings: how far from its evaluation a clear point's log-odds hold, and another point's gradient
MAX_CLEAR_DRIFT, MAX_LINEAR_DRIFT = 2.0, 0.1
RISK_DENSITY = 6.0  # the waypoints' density is 1 + this × √probability


class Candidate:
    """A path, as a flat array of waypoints, with each one's log-odds, their gradient, and hazard, −log P(free).

    `drifts` bounds each waypoint's distance from where its log-odds were evaluated.
    """

    def __init__(self, points: Any, point_count: int) -> None:
        self.points, self.gradients = points, make_doubles(len(points), 0.0)
        self.logits, self.hazards = make_doubles(point_count, 0.0), make_doubles(point_count, 0.0)
        self.drifts = make_doubles(point_count, 0.0)
        self.cost, self.damping, self.stall_count = 0.0, INITIAL_DAMPING, 0

    def get_points(self) -> Any:
        """Return a copy of the waypoints."""
        result = make_doubles(len(self.points), 0.0)
        points = result
        for index in range(len(points)):
            points[index] = self.points[index]
        return result


class PathOptimizer:
    """A workspace that moves the inner waypoints of paths with `point_count`, within `lower` and `upper`."""

    def __init__(self, field: CollisionField, point_count: int, lower: Any, upper: Any, risk_weight: float) -> None:
        self.field, self.lower, self.upper, self.risk_weight = field, lower, upper, risk_weight
        self.dimension, self.count = len(lower), point_count
        size, count = point_count * len(lower), point_count
        self.trial = Candidate(make_doubles(size, 0.0), count)
        self.step, self.normals = make_doubles(size, 0.0), make_doubles(size, 0.0)
        self.lengths, self.stiffness = make_doubles(count, 0.0), make_doubles(count, 0.0)
        self.pivots, self.compliance = make_doubles(count, 0.0), make_doubles(count, 0.0)
        self.forces, self.active = make_doubles(count, 0.0), make_ints(count, 0)
        self.responses, self.system = make_doubles(count * count, 0.0), make_doubles(count * count, 0.0)

    def create_candidate(self, points: Any, max_cost: float, original: Candidate | None = None) -> Candidate:
        """Return a candidate that takes over `points`. Its evaluation stops once its cost reaches `max_cost`.

        Waypoints near those of `original`, whose evaluation is complete and current, are not evaluated again.
        """
        if len(points) != len(self.step):
            raise ValueError(f"points must have {len(self.step)} values, not {len(points)}")
        path = Candidate(points, self.count)
        self._evaluate_path(path, max_cost, original)
        return path

    def follow_path(self, points: Any, stride: int = 1) -> Candidate:
        """Return a candidate along the polyline `points`, with waypoints closer together where collision is likely.

        `stride` is as for `CollisionField.score_steps`.
        """
        logits = self.field.score_steps(points, stride)[0]
        densities = make_doubles(len(logits) - 1, 0.0)
        for index in range(len(densities)):
            densities[index] = 1.0 + RISK_DENSITY * math.exp(0.5 * min(0.0, max(logits[index], logits[index + 1])))
        return self.create_candidate(geometry.resample_path(points, self.dimension, densities, self.count), 1e300)

    def _evaluate_path(self, path: Candidate, max_cost: float, original: Candidate | None) -> None:
        """Clip `path` to the bounds, and set its cost, or one of at least `max_cost`."""
        dimension, cost = self.dimension, 0.0
        for point in range(1, self.count - 1):
            for index in range(dimension):
                value = path.points[point * dimension + index]
                path.points[point * dimension + index] = max(self.lower[index], min(self.upper[index], value))
        self._measure_segments(path)
        for point in range(self.count - 1):
            cost += self.lengths[point]
        spacing = cost / self.count
        for point in range(self.count - 2, 0, -1):
            if cost >= max_cost:
                break
            offset = point * dimension
            if not self._reuse_logit(path, point, original, spacing):
                path.logits[point], path.drifts[point] = self.field.compute_logit(path.points, offset), 0.0
                if path.logits[point] > self.field.clear_logit:
                    self.field.compute_gradient(path.gradients, offset)
            path.hazards[point] = residual.compute_softplus(path.logits[point])
            cost += 0.5 * self.risk_weight * (self.lengths[point - 1] + self.lengths[point]) * path.hazards[point]
        path.cost = cost

    def _reuse_logit(self, path: Candidate, point: int, original: Candidate | None, spacing: float) -> bool:
        """Estimate the log-odds of `point` from an evaluation near it, and return whether there was one.

        That is at the same waypoint of `original`, or at the next one of `path`. `spacing` is the mean segment length.
        """
        dimension, offset, clear_logit = self.dimension, point * self.dimension, self.field.clear_logit
        if original is not None:
            distance = geometry.compute_distance(path.points, offset, original.points, offset, dimension)
            path.logits[point], path.drifts[point] = original.logits[point], original.drifts[point] + distance
            if path.logits[point] <= clear_logit:
                if path.drifts[point] <= MAX_CLEAR_DRIFT * spacing:
                    return True
            elif path.drifts[point] <= MAX_LINEAR_DRIFT * spacing:
                for index in range(offset, offset + dimension):
                    path.gradients[index] = original.gradients[index]
                    path.logits[point] += path.gradients[index] * (path.points[index] - original.points[index])
                return True
        path.logits[point], path.drifts[point] = path.logits[point + 1], path.drifts[point + 1] + self.lengths[point]
        is_clear = point < self.count - 2 and path.logits[point] <= clear_logit
        return is_clear and path.drifts[point] <= MAX_CLEAR_DRIFT * spacing

    def _measure_segments(self, path: Candidate) -> None:
        dimension = self.dimension
        for point in range(self.count - 1):
            offset = point * dimension
            length = geometry.compute_distance(path.points, offset, path.points, offset + dimension, dimension)
            self.lengths[point] = max(length, MIN_LENGTH)

    def improve_path(self, path: Candidate, max_iterations: int, min_decrease: float) -> None:
        """Iterate until two successive steps have each lowered the cost of `path` by under `min_decrease`."""
        for _ in range(max_iterations):
            if path.stall_count < 2:
                previous_cost = path.cost
                self._try_step(path)
                path.stall_count = path.stall_count + 1 if previous_cost - path.cost < min_decrease else 0

    def _try_step(self, path: Candidate) -> None:
        trial = self.trial
        self._factor_hessian(path)
        self._apply_obstacle_terms(self._compute_descent(path))
        for index in range(len(self.step)):
            trial.points[index] = path.points[index] + self.step[index]
        self._evaluate_path(trial, path.cost, path)
        if trial.cost < path.cost:
            path.points, trial.points = trial.points, path.points
            path.gradients, trial.gradients = trial.gradients, path.gradients
            path.hazards, trial.hazards = trial.hazards, path.hazards
            path.logits, trial.logits = trial.logits, path.logits
            path.drifts, trial.drifts = trial.drifts, path.drifts
            path.cost, path.damping = trial.cost, max(MIN_DAMPING, 0.5 * path.damping)
        else:
            path.damping = 5.0 * path.damping + 1.0

    def _factor_hessian(self, path: Candidate) -> None:
        """Set the reciprocal `pivots` of the tridiagonal matrix, whose off-diagonal is −`stiffness`."""
        self._measure_segments(path)
        for point in range(self.count - 1):
            tension = 1.0 + 0.5 * self.risk_weight * (path.hazards[point] + path.hazards[point + 1])
            self.stiffness[point] = tension / self.lengths[point]
        for point in range(1, self.count - 1):
            previous = self.stiffness[point - 1]
            mass = 0.5 * path.damping * (self.lengths[point - 1] + self.lengths[point])
            diagonal = previous + self.stiffness[point] + mass - previous * previous * self.pivots[point - 1]
            self.pivots[point] = 1.0 / max(diagonal, MIN_LENGTH)

    def _solve_tridiagonal(self, values: Any, width: int) -> None:
        """Solve in place for `width` right-hand sides. The rows of the path's ends are zero."""
        for point in range(2, self.count - 1):
            factor = self.stiffness[point - 1] * self.pivots[point - 1]
            for index in range(point * width, (point + 1) * width):
                values[index] += factor * values[index - width]
        for point in range(self.count - 2, 0, -1):
            stiffness, pivot = self.stiffness[point], self.pivots[point]
            for index in range(point * width, (point + 1) * width):
                values[index] = (values[index] + stiffness * values[index + width]) * pivot

    def _compute_descent(self, path: Candidate) -> int:
        """Set `step` without the obstacles' curvature, and return the number of `active` waypoints, which have some.

        Gradients are projected across the path, or waypoints would slide along it and skip obstacles.
        """
        dimension, active_count = self.dimension, 0
        for point in range(1, self.count - 1):
            offset, hazard = point * dimension, path.hazards[point]
            weight = 0.5 * self.risk_weight * (self.lengths[point - 1] + self.lengths[point])
            force = weight * (1.0 - math.exp(-hazard)) if path.logits[point] > self.field.clear_logit else 0.0
            norm, step_dot, gradient_dot = MIN_LENGTH * MIN_LENGTH, 0.0, 0.0
            for index in range(offset, offset + dimension):
                backward = path.points[index - dimension] - path.points[index]
                forward = path.points[index + dimension] - path.points[index]
                self.step[index] = self.stiffness[point - 1] * backward + self.stiffness[point] * forward
                norm += (forward - backward) * (forward - backward)
                step_dot += self.step[index] * (forward - backward)
                gradient_dot += path.gradients[index] * (forward - backward)
            for index in range(offset, offset + dimension):
                tangent = (path.points[index + dimension] - path.points[index - dimension]) / norm
                self.normals[index] = path.gradients[index] - gradient_dot * tangent
                self.step[index] -= step_dot * tangent + force * self.normals[index]
            if force > 0.0:  # softplus has no curvature inside an obstacle, so aim for a logit just below 0
                self.active[active_count], self.compliance[active_count] = point, (1.0 + 1.5 * hazard) / force
                active_count += 1
        self._solve_tridiagonal(self.step, dimension)
        return active_count

    def _apply_obstacle_terms(self, size: int) -> None:
        """Correct `step` for the curvature of the `size` active waypoints."""
        dimension = self.dimension
        for index in range(self.count * size):
            self.responses[index] = 0.0
        for row in range(size):
            self.responses[self.active[row] * size + row] = 1.0
        self._solve_tridiagonal(self.responses, size)
        for row in range(size):
            offset = self.active[row] * dimension
            self.forces[row] = _dot(self.normals, offset, self.step, offset, dimension)
            for column in range(row + 1):  # Cholesky's factorization, and its forward substitution
                value = _dot(self.normals, offset, self.normals, self.active[column] * dimension, dimension)
                value *= self.responses[self.active[row] * size + column]
                value -= _dot(self.system, row * size, self.system, column * size, column)
                if column < row:
                    self.system[row * size + column] = value * self.system[column * size + column]
                else:
                    self.system[row * size + row] = 1.0 / math.sqrt(max(value + self.compliance[row], 1e-12))
            self.forces[row] -= _dot(self.system, row * size, self.forces, 0, row)
            self.forces[row] *= self.system[row * size + row]
        for row in range(size - 1, -1, -1):
            self.forces[row] *= self.system[row * size + row]
            for column in range(row):
                self.forces[column] -= self.system[row * size + column] * self.forces[row]
        for index in range(len(self.step)):
            self.trial.points[index] = 0.0
        for row in range(size):
            for index in range(self.active[row] * dimension, (self.active[row] + 1) * dimension):
                self.trial.points[index] = self.forces[row] * self.normals[index]
        self._solve_tridiagonal(self.trial.points, dimension)
        for index in range(len(self.step)):
            self.step[index] -= self.trial.points[index]


def _dot(first: Any, first_offset: int, second: Any, second_offset: int, count: int) -> float:
    total = 0.0
    for index in range(count):
        total += first[first_offset + index] * second[second_offset + index]
    return total
