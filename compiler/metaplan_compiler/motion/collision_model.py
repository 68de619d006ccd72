"""Fits the network that predicts collision from a configuration's kinematics, relative to the query's ends."""

import warnings
from collections.abc import Sequence
from math import dist
from typing import NamedTuple

import numpy as np
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

from metaplan.compiler_api import Configuration, Layer, Robot

from ..utils.arrays import Bools, Floats, to_kernel_array
from .robots import ORIGIN_COLUMN

HIDDEN_SIZES = (64, 32)
WEIGHT_DECAY, LEARNING_RATE, BATCH_SIZE = 0.2, 0.006, 512
MIN_BATCH_COUNT = 200  # in a fit: with few samples, the batches are smaller
SCHEDULE = ((1.0, 0.45), (0.4, 0.3), (0.12, 0.15), (0.03, 0.1))  # the rate's factor, and the fraction of the updates
# A larger scale lets the network rely more on an input. An end's own pose could identify the scene, and be memorized.
JOINT_SCALE, BASE_SCALE, RELATIVE_SCALE, END_SCALE, CONTEXT_SCALE = 0.5, 0.7, 3.0, 0.5, 1.0
# In the distance between two checks: the weight of the joints, of the tip's axes, and of the origins from the tip on
JOINT_METRIC, AXIS_METRIC, ORIGIN_METRICS = 10.0, 1.5, (8.0, 4.0, 2.7, 2.3)
JOINT_ONLY_METRIC = 40.0


class Query(NamedTuple):
    """What the model is conditioned on."""

    start: Configuration
    goal: Configuration
    context: Sequence[float]


class Samples(NamedTuple):
    """The checks of one `query`."""

    query: Query
    configurations: Floats
    is_colliding: Bools


class CollisionModel:
    """A network that each `fit_samples` trains further. `queries` sets the scales of its inputs."""

    def __init__(self, robot: Robot, queries: Sequence[Query], uses_context: bool, seed: int) -> None:
        self.uses_context, self._kinematics = uses_context, robot.create_kinematics()
        self._rng, self._center = np.random.default_rng(seed), np.zeros(0)
        self._network = MLPClassifier(HIDDEN_SIZES, alpha=WEIGHT_DECAY, shuffle=False, warm_start=True)
        self._network.set_params(random_state=seed, n_iter_no_change=np.inf)
        lower, upper = robot.compute_bounds([end for query in queries for end in query[:2]])
        extent, dimension, vectors = dist(lower, upper) or 1.0, len(lower), np.reshape(robot.vectors, (-1, 3))
        is_origin, reach = vectors[:, 1] == ORIGIN_COLUMN, _measure_reach(robot, lower, upper)
        joint_units = np.full(dimension, 0.3 * extent / dimension**0.5)
        units = np.repeat(np.where(is_origin, reach / 4.5, 0.5), 3) if len(vectors) else joint_units
        # A continuous joint's position can be any number of turns, so only its effect on the links is an input.
        joint_scales = (JOINT_SCALE * np.isfinite(robot.lower) if len(vectors) else BASE_SCALE) / joint_units
        scales = [joint_scales, BASE_SCALE / units[: 3 * len(vectors)]]
        for ends in ([query.goal for query in queries], [query.start for query in queries]):
            is_variable = np.ptp(ends, axis=0).max() > 1e-6 * extent  # a fixed end adds nothing to the base frame
            scales += [is_variable * RELATIVE_SCALE / units, is_variable * END_SCALE / units]
        if not np.concatenate(scales[2:]).any():
            scales[2] = RELATIVE_SCALE / units
        if uses_context:
            deviations = np.std([query.context for query in queries], axis=0)
            scales.append(CONTEXT_SCALE / np.where(deviations > 1e-6, deviations, np.inf))
        self._scales = np.concatenate(scales)
        self.metric = [(JOINT_METRIC if len(vectors) else JOINT_ONLY_METRIC) / extent] * dimension
        rank = 0
        for has_position in is_origin:
            self.metric += [ORIGIN_METRICS[rank] / reach if has_position else AXIS_METRIC] * 3
            rank = rank + 1 if has_position else 0
        self.metric.append(0.0)

    def compute_inputs(self, query: Query, configurations: Floats) -> Floats:
        """Return the model's inputs, with a row for each of `configurations`."""
        width, context = self._kinematics.feature_count, query.context if self.uses_context else ()
        features = np.reshape(self._kinematics.compute_features(to_kernel_array(configurations)), (-1, width))
        input_map = self._kinematics.build_input_map(*map(to_kernel_array, (query.start, query.goal, context)))
        inputs: Floats = features @ np.reshape(input_map, (-1, width)).T
        return inputs

    def _scale_inputs(self, query: Query, configurations: Floats) -> Floats:
        inputs: Floats = (self.compute_inputs(query, configurations) - self._center) * self._scales
        return inputs[:, self._scales > 0].astype(np.float32)

    def fit_samples(self, groups: Sequence[Samples], update_count: int) -> None:
        """Train on `update_count` draws from `groups`."""
        fraction = min(1.0, update_count / sum(len(group.is_colliding) for group in groups))
        masks = [self._rng.random(len(group.is_colliding)) < fraction for group in groups]
        if not len(self._center):
            self._center = np.concatenate([self.compute_inputs(*group[:2]) for group in groups]).mean(0)
        with threadpool_limits(1), warnings.catch_warnings(action="ignore"):  # threads slow such small products
            pairs = list(zip(groups, masks))
            inputs = np.concatenate([self._scale_inputs(item.query, item.configurations[mask]) for item, mask in pairs])
            labels = np.concatenate([group.is_colliding[mask] for group, mask in pairs])
            for rate, stage_fraction in SCHEDULE:
                count = max(2, int(stage_fraction * update_count))
                rows = self._rng.permutation(len(inputs))[:count]
                stage_labels = labels[rows]
                if stage_labels.min() == stage_labels.max():  # scikit-learn needs both classes
                    stage_labels[0] ^= True
                batch_size = max(1, min(BATCH_SIZE, update_count // MIN_BATCH_COUNT, len(rows)))
                self._network.set_params(learning_rate_init=rate * LEARNING_RATE, batch_size=batch_size)
                self._network.set_params(max_iter=max(1, round(count / len(rows)))).fit(inputs[rows], stage_labels)

    def compute_log_loss(self, samples: Samples) -> float:
        """Return the mean log-loss on `samples`."""
        probabilities = self._network.predict_proba(self._scale_inputs(samples.query, samples.configurations))
        return float(-np.log(np.choose(samples.is_colliding, probabilities.T) + 1e-6).mean())

    def get_layers(self) -> list[Layer]:
        """Return the layers for the runtime, with the inputs' scaling folded in, rounded as in an artifact."""
        weights, biases = list(self._network.coefs_), list(self._network.intercepts_)
        first = np.zeros((len(self._scales), HIDDEN_SIZES[0]))
        first[self._scales > 0] = weights[0]
        weights[0] = first * self._scales[:, None]
        biases[0] = biases[0] - self._center @ weights[0]
        return [(to_stored_floats(weight), to_stored_floats(bias)) for weight, bias in zip(weights, biases)]


def to_stored_floats(values: Sequence[float] | Floats) -> list[float]:
    """Return `values` flat and in single precision, so that a planner is the same before and after it is saved."""
    result: list[float] = np.array(values, np.float32).ravel().tolist()
    return result


def _measure_reach(robot: Robot, lower: Configuration, upper: Configuration) -> float:
    """Return the length of the longest chain of links, with its prismatic joints extended."""
    reaches = [0.0]
    for (parent, index, is_prismatic), placement in zip(
        np.reshape(robot.joints, (-1, 3)), np.reshape(robot.placements, (-1, 4, 3))
    ):
        offset = np.linalg.norm(placement[ORIGIN_COLUMN]) if parent else 0.0
        reaches.append(reaches[parent] + float(offset) + is_prismatic * (upper[index] - lower[index]))
    return max(reaches) or 1.0
