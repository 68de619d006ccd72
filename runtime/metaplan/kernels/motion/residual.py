# cython: boundscheck=False
"""A Gaussian-process correction to a model's log-odds, from the checks of one query.

Bounds checks would prevent vectorization, so each method validates whole vectors instead.
"""

import math
from typing import Any

from ..arrays import make_doubles

VARIANCE = 20.0  # in squared log-odds
CAPACITY = 200  # observations
MIN_COEFFICIENT = 0.2  # an observation with a smaller one is left out of predictions
SWEEP_COUNT, NEWTON_STEPS = 4, 4


def compute_sigmoid(logit: float) -> float:
    """Return the probability whose log-odds are `logit`."""
    return 1.0 / (1.0 + math.exp(-max(logit, -60.0)))


def compute_softplus(logit: float) -> float:
    """Return −log(1 − p), where p is the probability whose log-odds are `logit`."""
    return logit if logit > 30.0 else math.log(1.0 + math.exp(logit))


class Residual:
    """The kernel is `VARIANCE` / (1 + d²)², where d is the distance between two vectors of features, times `metric`."""

    def __init__(self, metric: Any) -> None:
        self.metric, self.width, self.count, self.active_count = metric, len(metric), 0, 0
        self.observations = make_doubles(CAPACITY * self.width, 0.0)
        self.centers = make_doubles(CAPACITY * self.width, 0.0)  # of the active observations, a row for each feature
        self.gram = make_doubles(CAPACITY * (CAPACITY + 1) // 2, 0.0)  # its lower triangle, with a zero diagonal
        self.labels, self.priors = make_doubles(CAPACITY, 0.0), make_doubles(CAPACITY, 0.0)
        self.coefficients, self.weights = make_doubles(CAPACITY, 0.0), make_doubles(CAPACITY, 0.0)
        self.slopes = make_doubles(CAPACITY, 0.0)

    def _require_width(self, features: Any) -> None:
        if len(features) != self.width:
            raise IndexError("features and metric differ in length")

    def add_observation(self, features: Any, prior: float, label: float) -> int:
        """Store a check with the log-odds `prior`, and `label` 1 for a collision. Return 0 if there is no space."""
        self._require_width(features)
        width, count = self.width, self.count
        if count == CAPACITY:
            return 0
        for index in range(width):
            self.observations[count * width + index] = self.metric[index] * features[index]
        for other in range(count):
            total = 1.0
            for index in range(width):
                difference = self.observations[count * width + index] - self.observations[other * width + index]
                total += difference * difference
            self.gram[count * (count + 1) // 2 + other] = 1.0 / (total * total)
        self.labels[count], self.priors[count], self.count = label, prior, count + 1
        return 1

    def fit_coefficients(self) -> None:
        """Move the coefficients towards the posterior's mode, where each is `VARIANCE` × (label − probability)."""
        count = self.count
        for step in range(SWEEP_COUNT * count):
            index = count - 1 - step % count
            logit, coefficient = self.priors[index], self.coefficients[index]
            for other in range(count):
                row, column = max(index, other), min(index, other)
                logit += self.gram[row * (row + 1) // 2 + column] * self.coefficients[other]
            for _ in range(NEWTON_STEPS):  # the slope is bounded below, so that the steps cannot oscillate
                probability = compute_sigmoid(logit + coefficient)
                error = VARIANCE * (self.labels[index] - probability) - coefficient
                coefficient += error / (1.0 + VARIANCE * max(probability * (1.0 - probability), 0.15))
            self.coefficients[index] = coefficient
        self.active_count = 0
        for index in range(count):
            if abs(self.coefficients[index]) >= MIN_COEFFICIENT:
                for row in range(self.width):
                    self.centers[row * CAPACITY + self.active_count] = self.observations[index * self.width + row]
                self.weights[self.active_count] = self.coefficients[index]
                self.active_count += 1

    def compute_value(self, features: Any) -> float:
        """Return the correction at `features`."""
        self._require_width(features)
        count, value = self.active_count, 0.0
        for center in range(count):
            self.slopes[center] = 1.0
        for row in range(self.width):
            scaled, offset = self.metric[row] * features[row], row * CAPACITY
            for center in range(count):
                difference = scaled - self.centers[offset + center]
                self.slopes[center] += difference * difference
        for center in range(count):
            proximity = 1.0 / self.slopes[center]
            term = self.weights[center] * proximity * proximity
            value += term
            self.slopes[center] = -4.0 * term * proximity
        return value

    def add_gradient(self, features: Any, gradient: Any) -> None:
        """Add the gradient of the last `compute_value`, which was at `features`, to `gradient`."""
        self._require_width(features)
        self._require_width(gradient)
        for center in range(self.active_count):
            slope = self.slopes[center]
            for row in range(self.width if abs(slope) > 0.01 else 0):
                difference = self.metric[row] * features[row] - self.centers[row * CAPACITY + center]
                gradient[row] += slope * difference * self.metric[row]
