"""Fits a one-hidden-layer network with scikit-learn, and quantizes it to the runtime's `Network`."""

import warnings
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from metaplan.compiler_api import MAX_MAGNITUDE, Network, numerics

from ..utils import time_limit
from ..utils.arrays import Array, Bools, Floats
from ..utils.statistics import is_significant_gain

MAX_LAYER_WEIGHTS = 330_000  # about 2 MB of an .onnx file
MAX_HIDDEN_UNITS, MIN_HIDDEN_UNITS = 128, 8
OPERATION_BUDGET, MAX_OPTIMIZER_STEPS = 6e9, 1200  # per fit; an operation is a multiplication in a forward pass
BATCH_SIZE, LEARNING_RATE = 100, 0.01
MIN_OPERATIONS_PER_CALL, MAX_EPOCHS_PER_CALL = 100_000, 10  # to amortize the overhead of `partial_fit`
CHECKPOINT_COUNT = 5  # validations per fit
L2_PENALTIES = (3.0, 0.3, 15.0, 0.03)  # for 1000 outputs or more; scaled down for fewer
INPUT_SCALE = 0.7  # the standard deviation of a scaled input
MIN_Z_SCORE = 2.0  # of a network's gain over a simpler model
MIN_ROWS = 20
FOLD_COUNT = 5  # the first fold validates the hyperparameters


@dataclass(frozen=True)
class Hyperparameters:
    is_binary: bool
    l2_penalty: float
    epoch_count: int
    shrinkage: float = 1.0  # the factor on each output's distance from the best constant


def _fit_scaling(inputs: Floats) -> tuple[Floats, Floats]:
    """Return the median of each column of `inputs`, and a robust scale factor."""
    inputs = np.where(np.isnan(inputs).all(0), 0.0, inputs)
    low, median, high = np.nanquantile(inputs, [0.16, 0.5, 0.84], 0)
    deviation = np.where(high > low, (high - low) / 2, np.nanmax(np.abs(inputs - median), 0) / 2)
    return median, np.clip(INPUT_SCALE / np.where(deviation > 0, deviation, np.inf), 1 / MAX_MAGNITUDE, MAX_MAGNITUDE)


def _transform_inputs(inputs: Floats, centre: Any, scale: Any) -> Array:
    scaled = np.clip(np.nan_to_num((inputs - centre) * scale), -numerics.MAX_SCALED_INPUT, numerics.MAX_SCALED_INPUT)
    return np.asarray(np.arcsinh(scaled), np.float32)


@lru_cache(maxsize=4)
def dequantize_layers(network: Network) -> list[tuple[Floats, Floats]]:
    """Return each layer's inputs × outputs weight matrix, and its biases."""
    layers = []
    for name, data in (("first", network.hidden_weights), ("last", network.output_weights)):
        scale, bias = (np.array(network.columns[f"{name}_{key}"]) for key in ("scale", "bias"))
        layers.append((np.frombuffer(data, np.int8).reshape(len(bias), -1).T * scale, bias))
    return layers


def predict_outputs(network: Network, inputs: Floats) -> Floats:
    """Return the outputs of `network` for each row of `inputs`."""
    (hidden_weights, hidden_bias), (output_weights, output_bias) = dequantize_layers(network)
    scaled = _transform_inputs(inputs, np.array(network.columns["centre"]), np.array(network.columns["scale"]))
    return np.maximum(scaled @ hidden_weights + hidden_bias, 0) @ output_weights + output_bias


def fit_constant(targets: Floats, is_binary: bool) -> Floats:
    """Return the log-odds or the mean of each column of `targets`, ignoring NaN."""
    count, total = (~np.isnan(targets)).sum(0), np.nansum(targets, 0)
    return np.asarray(np.log((total + 0.5) / (count - total + 0.5)) if is_binary else total / np.maximum(count, 1))


def compute_losses(outputs: Floats, targets: Floats, is_binary: bool) -> Floats:
    """Return the log loss or the squared error of each row."""
    return np.nansum(np.logaddexp(0, outputs) - targets * outputs if is_binary else np.square(outputs - targets), 1)


def _count_hidden_units(inputs: Floats, targets: Floats) -> int:
    width = int(max(inputs.shape[1], targets.shape[1]))
    return max(min(16 + 2 * width, MAX_HIDDEN_UNITS, MAX_LAYER_WEIGHTS // width), MIN_HIDDEN_UNITS)


def _count_weights(inputs: Floats, targets: Floats) -> int:
    return _count_hidden_units(inputs, targets) * int(inputs.shape[1] + targets.shape[1])


class _NetworkTrainer:
    """An incremental fit, whose weights are averaged over the last third of its epochs."""

    def __init__(self, inputs: Floats, targets: Floats, is_binary: bool, l2_penalty: float, seed: int) -> None:
        from sklearn.neural_network import MLPClassifier, MLPRegressor

        self._is_binary, self._scaling = is_binary, _fit_scaling(inputs)
        self._constants, self._target_scale = fit_constant(targets, is_binary), 1.0
        if is_binary:
            imputed = np.random.default_rng(seed).logistic(size=targets.shape) < self._constants
            labels = np.where(np.isnan(targets), imputed, targets > 0)
            if targets.shape[1] == 1:  # scikit-learn would read a single column as class numbers
                labels = labels.repeat(2, 1)
        else:
            self._target_scale = float(np.sqrt(np.nanmean(np.square(targets - self._constants)))) or 1.0
            labels = np.nan_to_num((targets - self._constants) / self._target_scale)
        self._model = (MLPClassifier if is_binary else MLPRegressor)(
            hidden_layer_sizes=(_count_hidden_units(inputs, targets),),
            alpha=l2_penalty * min(targets.shape[1] / 1000, 1.0) ** 0.5,
            batch_size=min(max(BATCH_SIZE, len(inputs) // 40), len(inputs)),
            learning_rate_init=LEARNING_RATE,
            n_iter_no_change=MAX_OPTIMIZER_STEPS,
            random_state=np.random.RandomState(seed % 2**32),
        )
        operations_per_epoch = len(inputs) * _count_weights(inputs, targets)
        self._epochs_per_call = min(max(MIN_OPERATIONS_PER_CALL // operations_per_epoch, 1), MAX_EPOCHS_PER_CALL)
        self._inputs = np.tile(_transform_inputs(inputs, *self._scaling), (self._epochs_per_call, 1))
        # scikit-learn sorts the labels in each call, which is slow for booleans.
        self._labels = np.tile(labels.astype(np.float32), (self._epochs_per_call, 1))
        self._history: list[list[Array]] = []

    def train_until(self, epoch_count: int) -> None:
        from sklearn import config_context

        classes = {"classes": np.arange(self._labels.shape[1])} if self._is_binary else {}
        with warnings.catch_warnings(), config_context(assume_finite=True, skip_parameter_validation=True):
            warnings.simplefilter("ignore")  # about column vectors and convergence
            while len(self._history) * self._epochs_per_call < epoch_count:
                if self._history and time_limit.is_deadline_exceeded():
                    return
                self._model.partial_fit(self._inputs, self._labels, **({} if self._history else classes))
                self._history.append([array.copy() for array in (*self._model.coefs_, *self._model.intercepts_)])

    def export_network(self, shrinkage: float, origin: Floats) -> Network:
        """Return the quantized network, with `origin` subtracted from its outputs."""
        recent = self._history[len(self._history) * 2 // 3 :]
        hidden, output, hidden_bias, output_bias = (np.mean(arrays, 0, dtype=float) for arrays in zip(*recent))
        count, factor = len(self._constants), shrinkage * self._target_scale
        distance = output_bias[:count] - (self._constants if self._is_binary else 0.0)
        columns = dict(zip(("centre", "scale"), self._scaling), first_bias=hidden_bias)
        columns["last_bias"] = self._constants - origin + factor * distance
        layers = []
        for name, weights in (("first", hidden.T), ("last", factor * output.T[:count])):
            scale = columns[f"{name}_scale"] = np.abs(weights).max(1) / 127
            layers.append(np.round(weights / np.where(scale > 0, scale, 1)[:, None]).astype(np.int8).tobytes())
        return Network({key: column.tolist() for key, column in columns.items()}, *layers)


def select_hyperparameters(
    inputs: Floats, targets: Floats, is_binary: bool, is_validation: Bools, seed: int
) -> tuple[Hyperparameters, Floats] | None:
    """Return the best hyperparameters and their held-out losses, or None unless they beat a constant significantly."""
    row_count, validation_targets = int((~is_validation).sum()), targets[is_validation]
    if min(len(validation_targets) * 4, row_count) < MIN_ROWS:
        return None
    batch_count = -(-row_count // max(BATCH_SIZE, row_count // 40))
    epoch_budget = OPERATION_BUDGET / (row_count * _count_weights(inputs, targets))
    max_epochs = int(max(min(epoch_budget, MAX_OPTIMIZER_STEPS / batch_count, 200), CHECKPOINT_COUNT))
    checkpoints = np.unique(np.geomspace(max(max_epochs / 6, 1), max_epochs, CHECKPOINT_COUNT).round().astype(int))
    constants, losses = fit_constant(targets[~is_validation], is_binary), {}
    for l2_penalty in L2_PENALTIES[: 2 if epoch_budget < 2 * max_epochs else None]:
        trainer = _NetworkTrainer(inputs[~is_validation], targets[~is_validation], is_binary, l2_penalty, seed)
        for epoch_count in checkpoints.tolist():
            trainer.train_until(epoch_count)
            offsets = predict_outputs(trainer.export_network(1.0, constants), inputs[is_validation])
            for shrinkage in (1.0, 0.8, 0.5):
                candidate = Hyperparameters(is_binary, l2_penalty, epoch_count, shrinkage)
                losses[candidate] = compute_losses(constants + shrinkage * offsets, validation_targets, is_binary)
        if time_limit.is_deadline_exceeded():
            break
    best = min(losses, key=lambda candidate: losses[candidate].mean())
    gains = compute_losses(constants, validation_targets, is_binary) - losses[best]
    return (best, losses[best]) if is_significant_gain(gains, MIN_Z_SCORE) else None


def fit_network(
    inputs: Floats, targets: Floats, hyperparameters: Hyperparameters, seed: int, origin: Floats | None = None
) -> Network:
    """Return a network that predicts the log-odds or the values of `targets`, minus `origin`."""
    trainer = _NetworkTrainer(inputs, targets, hyperparameters.is_binary, hyperparameters.l2_penalty, seed)
    trainer.train_until(hyperparameters.epoch_count)
    return trainer.export_network(hyperparameters.shrinkage, np.zeros(targets.shape[1]) if origin is None else origin)


def correct_log_bias(network: Network, inputs: Floats, log_targets: Floats) -> Network:
    """Shift `network`, which predicts the mean of a logarithm, to predict the logarithm of the mean."""
    predicted = np.exp(predict_outputs(network, inputs)).sum(0, where=~np.isnan(log_targets))
    bias = network.columns["last_bias"] + np.log(np.nansum(np.exp(log_targets), 0) / predicted)
    return Network({**network.columns, "last_bias": bias.tolist()}, network.hidden_weights, network.output_weights)
