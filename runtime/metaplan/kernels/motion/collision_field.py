# cython: boundscheck=False
"""The log-odds of collision in one query: a network's prediction, plus a `Residual` from the query's checks.

The constructors validate the sizes that the loops rely on, in place of bounds checks.
"""

import math
from typing import Any

from ..arrays import make_doubles, make_ints
from ..inference.dense_layer import DenseLayer
from . import residual
from .kinematics import Kinematics
from .residual import Residual

MIN_LOGIT = -5.0  # once a check has failed, the network is trusted no further than this
# A point with at most these log-odds is clear of obstacles, before and after a check has failed.
CLEAR_LOGIT, TEMPERED_CLEAR_LOGIT = -8.5, -4.6
EDGE_FRACTION_RATIO = 0.4  # between the distances along an edge of successive points that are evaluated


class CollisionNetwork:
    """Two ReLU layers and a linear output, shared by all queries."""

    def __init__(self, first: DenseLayer, second: DenseLayer, output: DenseLayer) -> None:
        if (first.output_count, second.output_count, 1) != (
            second.input_count,
            output.input_count,
            output.output_count,
        ):
            raise ValueError("the layers' sizes do not match")
        self.first, self.second, self.output = first, second, output
        self.second_transposed = second.transpose()


class CollisionField:
    """A workspace for one thread. `input_map` is from `Kinematics.build_input_map`, and `metric` is for `Residual`."""

    def __init__(self, network: CollisionNetwork, kinematics: Kinematics, input_map: Any, metric: Any) -> None:
        self.network, self.kinematics, self.metric = network, kinematics, metric
        width, first = kinematics.feature_count, network.first
        if len(input_map) != first.input_count * width:
            raise ValueError("input_map does not match the network and the kinematics")
        self.rows = make_ints(max(first.input_count, first.output_count, network.second.output_count, width), 0)
        self.first_hidden = make_doubles(first.output_count, 0.0)
        self.first_gradient = make_doubles(first.output_count, 0.0)
        self.second_hidden = make_doubles(network.second.output_count, 0.0)
        self.feature_gradient, self.previous_features = make_doubles(width, 0.0), make_doubles(width, 0.0)
        self.first = self._fold_inputs(input_map)
        self.first_transposed = self.first.transpose()
        self.has_residual = False
        self.clear_logit = CLEAR_LOGIT

    def _fold_inputs(self, input_map: Any) -> DenseLayer:
        """Return the first layer as a function of the features, which are several times fewer than its inputs."""
        first, width = self.network.first, self.kinematics.feature_count
        result = make_doubles(width * first.output_count, 0.0)
        weights, column = result, make_doubles(first.input_count, 0.0)
        for feature in range(width):
            for index in range(first.input_count):
                column[index] = input_map[index * width + feature]
            first.compute_outputs(column, self.first_hidden, self.rows)
            for unit in range(first.output_count):
                bias = first.bias[unit] if feature < width - 1 else 0.0  # only the constant feature keeps it
                weights[feature * first.output_count + unit] = self.first_hidden[unit] - bias
        return DenseLayer(result, make_doubles(first.output_count, 0.0))

    def _compute_prior(self, points: Any, offset: int) -> float:
        self.kinematics.update_features(points, offset)
        self.first.compute_outputs(self.kinematics.features, self.first_hidden, self.rows)
        for unit in range(self.first.output_count):
            self.first_hidden[unit] = max(self.first_hidden[unit], 0.0)
        self.network.second.compute_outputs(self.first_hidden, self.second_hidden, self.rows)
        logit = self.network.output.bias[0]
        for unit in range(self.network.second.output_count):
            logit += self.network.output.weights[unit] * max(self.second_hidden[unit], 0.0)
        return logit

    def compute_logit(self, points: Any, offset: int) -> float:
        """Return the log-odds that the configuration at `points[offset]` collides."""
        logit = self._compute_prior(points, offset)
        if not self.has_residual:
            return logit
        return self._temper_prior(logit) + self.residual.compute_value(self.kinematics.features)

    def _temper_prior(self, logit: float) -> float:
        """Return a soft maximum of `logit` and `MIN_LOGIT`, and store its slope."""
        excess = residual.compute_softplus(logit - MIN_LOGIT)
        self.prior_slope = 1.0 - math.exp(-excess)
        return MIN_LOGIT + excess

    def compute_gradient(self, gradient: Any, offset: int) -> None:
        """Write the gradient of the last `compute_logit` at `gradient[offset]`."""
        for unit in range(self.network.second.output_count):
            self.second_hidden[unit] = self.network.output.weights[unit] * (self.second_hidden[unit] > 0.0)
        self.network.second_transposed.compute_outputs(self.second_hidden, self.first_gradient, self.rows)
        for unit in range(self.first.output_count):
            self.first_gradient[unit] *= self.first_hidden[unit] > 0.0
        self.first_transposed.compute_outputs(self.first_gradient, self.feature_gradient, self.rows)
        if self.has_residual:
            for index in range(self.kinematics.feature_count):
                self.feature_gradient[index] *= self.prior_slope
            self.residual.add_gradient(self.kinematics.features, self.feature_gradient)
        self.kinematics.pull_back_gradient(self.feature_gradient, gradient, offset)

    def compute_logits(self, points: Any) -> Any:
        """Return the log-odds of collision of each configuration in the flat array `points`."""
        dimension = self.kinematics.dimension
        result = make_doubles(len(points) // dimension, 0.0)
        logits = result
        for index in range(len(logits)):
            logits[index] = self.compute_logit(points, index * dimension)
        return result

    def score_steps(self, points: Any, stride: int) -> tuple[Any, Any]:
        """Return the log-odds of a path's steps, and a score for each gap: how likely it hides an obstacle.

        The score grows with the odds of collision, and with the square of the distance that the links move.
        Between two steps that are `stride` apart and both clear of obstacles, the log-odds are interpolated.
        """
        dimension, count = self.kinematics.dimension, len(points) // self.kinematics.dimension
        if stride < 1 or count < 1:
            raise ValueError("stride and the number of points must be positive")
        result = make_doubles(count, 0.0), make_doubles(count - 1, -1e300)
        logits, scores, first = result[0], result[1], 0
        logits[0] = self.compute_logit(points, 0)
        while first < count - 1:
            last = min(first + stride, count - 1)
            logits[last] = self.compute_logit(points, last * dimension)
            is_clear = max(logits[first], logits[last]) <= self.clear_logit
            self._measure_motion()
            for point in range(last - 1, first - 1, -1):
                if is_clear:
                    logits[point] = logits[first] + (logits[last] - logits[first]) * (point - first) / (last - first)
                    continue
                if point > first:
                    logits[point] = self.compute_logit(points, point * dimension)
                else:
                    self.kinematics.update_features(points, point * dimension)
                scores[point] = max(logits[point], logits[point + 1]) + math.log(self._measure_motion())
            first = last
        return result

    def _measure_motion(self) -> float:
        """Return the squared distance, by `metric`, between the current features and those of the last call."""
        total = 1e-300
        for index in range(min(self.kinematics.feature_count, len(self.metric))):
            difference = self.metric[index] * (self.kinematics.features[index] - self.previous_features[index])
            self.previous_features[index] = self.kinematics.features[index]
            total += difference * difference
        return total

    def select_edge(self, origin: Any, ends: Any, max_hazard: float) -> int:
        """Return the index of the safest edge from `origin` to one of `ends`, or of the first within `max_hazard`.

        An edge's hazard is the sum of −log P(free) at three points, which are denser near `origin`.
        """
        dimension, best_index, best_hazard = self.kinematics.dimension, 0, 1e300
        if len(origin) != dimension:
            raise IndexError("origin has the wrong dimension")
        point = make_doubles(dimension, 0.0)
        for edge in range(len(ends) // dimension):
            hazard, fraction = 0.0, EDGE_FRACTION_RATIO * EDGE_FRACTION_RATIO
            for _ in range(3):
                if hazard < best_hazard:
                    for index in range(dimension):
                        point[index] = origin[index] + fraction * (ends[edge * dimension + index] - origin[index])
                    hazard += residual.compute_softplus(self.compute_logit(point, 0))
                    fraction /= EDGE_FRACTION_RATIO
            if hazard < best_hazard:
                best_index, best_hazard = edge, hazard
            if best_hazard <= max_hazard:
                break
        return best_index

    def add_observations(self, observations: list[tuple[Any, bool]]) -> None:
        """Fit the residual to further (configuration, is_valid) pairs, where each configuration is an array."""
        if not self.has_residual:
            self.residual, self.has_residual = Residual(self.metric), True
            self.clear_logit = TEMPERED_CLEAR_LOGIT
        for configuration, is_valid in observations:
            prior = self._temper_prior(self._compute_prior(configuration, 0))
            self.residual.add_observation(self.kinematics.features, prior, 0.0 if is_valid else 1.0)
        self.residual.fit_coefficients()
