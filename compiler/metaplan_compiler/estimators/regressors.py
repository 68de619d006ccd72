"""Fits a `Regressor` in three stages: a linear model, boosted trees, and a weight for each key that recurs.

Each stage takes Newton steps on the loss, and is kept only if it lowers the loss significantly on held-out worlds.
"""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from metaplan.compiler_api import RegressorData

from ..utils import time_limit
from ..utils.arrays import Bools, Floats, Ints
from ..utils.sklearn_trees import convert_tree
from ..utils.statistics import is_significant_gain

NEWTON_STEPS, MAX_STEP = 8, 3.0
LINEAR_PENALTY, DEFAULT_KEY_PENALTY = 1.0, 3.0
KEY_PENALTIES = 0.3, DEFAULT_KEY_PENALTY, 20.0, 100.0
MAX_TREES, TREE_DEPTH, MIN_LEAF_SIZE, LEARNING_RATE, MAX_TREE_SAMPLES, STALL_LIMIT = 40, 4, 20, 0.3, 5000, 5
MIN_KEY_WORLDS, MAX_KEYS = 3, 20_000
MIN_Z_SCORE, MIN_RELATIVE_GAIN = 2.0, 0.002  # of a stage


class Stages(NamedTuple):
    """Which stages a regressor has. It has a penalty for each `KeyMatrix`, or None to leave that out."""

    is_linear: bool = False
    tree_count: int = 0
    key_penalties: tuple[float | None, ...] = ()


class KeyMatrix:
    """A sparse matrix with a row for each of `key_lists`, and a column for each key that recurs across worlds.

    The keys in `excluded` have no column.
    """

    def __init__(self, key_lists: Sequence[list[str]], worlds: Ints, excluded: Container[str]) -> None:
        pairs = dict.fromkeys((key, world) for keys, world in zip(key_lists, worlds.tolist()) for key in keys)
        counts = Counter(key for key, _ in pairs).most_common(MAX_KEYS)
        self.keys = [key for key, count in counts if count >= MIN_KEY_WORLDS and key not in excluded]
        columns = {key: column for column, key in enumerate(self.keys)}
        rows = [[columns[key] for key in keys if key in columns] for keys in key_lists]
        indices, offsets = np.fromiter(chain.from_iterable(rows), int), np.cumsum([0, *map(len, rows)])
        self.matrix = sparse.csr_matrix((np.ones(len(indices)), indices, offsets), (len(rows), len(self.keys)))


@dataclass(frozen=True)
class Regression:
    """Predicts `targets` as the inverse of `link` at `offsets` + the regressor, where `mask` is true.

    The mean of the targets of a log link is about 1, as is the deviation of those of an identity link.
    """

    link: Literal["logit", "log", "identity"]
    inputs: Floats
    key_matrices: Sequence[KeyMatrix]
    targets: Floats
    offsets: Floats
    mask: Bools

    def compute_losses(self, outputs: Floats) -> Floats:
        """Return each sample's deviance, up to a factor."""
        values, targets = self.offsets + outputs, self.targets
        if self.link == "logit":
            return np.asarray(np.logaddexp(0, values) - targets * values)
        if self.link == "log":
            return np.asarray(np.exp(values) - targets * (1 + values - np.log(np.maximum(targets, 1e-300))))
        return np.asarray(np.square(targets - values))

    def _compute_newton_step(self, outputs: Floats) -> tuple[Floats, Floats]:
        """Return the step and its weight for each sample in `mask`."""
        values = (self.offsets + outputs)[self.mask]
        if self.link == "identity":
            return self.targets[self.mask] - values, np.ones(len(values))
        means = expit(values) if self.link == "logit" else np.exp(values)
        weights = np.maximum(means * (1 - means) if self.link == "logit" else means, 1e-9)
        weights = np.maximum(weights, np.abs(self.targets[self.mask] - means) / MAX_STEP)
        return (self.targets[self.mask] - means) / weights, weights

    def fit_weights(self, design: Any, outputs: Floats, penalty: float) -> Floats:
        """Return the ridge weights of the columns of `design`, on top of `outputs`."""
        from sklearn.linear_model import ridge_regression

        coefficients, rows = np.zeros(design.shape[1]), design[self.mask]
        for _ in range(1 if self.link == "identity" else NEWTON_STEPS):
            steps, weights = self._compute_newton_step(outputs + design @ coefficients)
            coefficients = ridge_regression(rows, rows @ coefficients + steps, penalty, sample_weight=weights)
        return coefficients

    def fit_linear(self, is_linear: bool) -> tuple[Floats, Floats]:
        """Return the weights of the inputs and of a constant, and the outputs. Unless `is_linear`, only that is set."""
        design = np.c_[self.inputs * is_linear, np.ones(len(self.inputs))]
        weights = self.fit_weights(design, np.zeros(len(design)), LINEAR_PENALTY)
        return weights, design @ weights

    def generate_trees(self, outputs: Floats) -> Iterator[tuple[Any, Floats]]:
        """Yield each boosted tree, and the outputs with it."""
        from sklearn.tree import DecisionTreeRegressor

        rng, inputs = np.random.default_rng(0), self.inputs[self.mask]
        for _ in range(MAX_TREES):
            if time_limit.is_deadline_exceeded():
                return
            (steps, weights), rows = self._compute_newton_step(outputs), rng.permutation(len(inputs))[:MAX_TREE_SAMPLES]
            tree = DecisionTreeRegressor(max_depth=TREE_DEPTH, min_samples_leaf=MIN_LEAF_SIZE, random_state=0)
            tree.fit(inputs[rows], LEARNING_RATE * steps[rows], weights[rows])
            outputs = outputs + tree.predict(self.inputs)
            yield tree.tree_, outputs

    def fit_regressor(self, stages: Stages) -> tuple[RegressorData, Floats]:
        """Return the regressor with `stages`, and its output for every sample."""
        (weights, outputs), forest, key_weights = self.fit_linear(stages.is_linear), [], dict[str, float]()
        for tree, outputs in islice(self.generate_trees(outputs), stages.tree_count):  # noqa: B007, B020
            converted, codes = convert_tree(tree, lambda _, thresholds: thresholds)
            forest.append((converted, tree.value[codes < 0].ravel().tolist()))
        for keys, penalty in zip(self.key_matrices, stages.key_penalties):
            if penalty is not None and keys.keys:
                values = self.fit_weights(keys.matrix, outputs, penalty)
                key_weights |= zip(keys.keys, values.tolist())
                outputs = outputs + keys.matrix @ values
        return RegressorData(weights.tolist(), forest, key_weights), outputs

    def select_stages(self, is_validation: Bools, prefers_keys: bool) -> Stages:
        """Return the stages that lower the loss of the samples with `is_validation`, when fitted to the others.

        If `prefers_keys`, they have `DEFAULT_KEY_PENALTY` unless another choice is significantly better. Failures are
        rare and come together, so that a few worlds seldom prove what a key's history is worth.
        """
        draft, validation_mask = replace(self, mask=self.mask & ~is_validation), self.mask & is_validation
        if not draft.mask.any() or validation_mask.sum() < 2:
            return Stages()

        def compute_loss(outputs: Floats) -> float:
            return float(self.compute_losses(outputs)[validation_mask].mean())

        def select_best(baseline: Floats, options: dict[Any, Floats], default: Any) -> tuple[Any, Floats]:
            best = min(options, key=lambda option: compute_loss(options[option]), default=None)
            gains = (self.compute_losses(baseline) - self.compute_losses(options.get(best, baseline)))[validation_mask]
            is_better = is_significant_gain(gains, MIN_Z_SCORE, MIN_RELATIVE_GAIN * compute_loss(baseline) + 1e-6)
            return (best, options[best]) if is_better else (default, baseline)

        is_linear, outputs = select_best(draft.fit_linear(False)[1], {True: draft.fit_linear(True)[1]}, False)
        boosted, losses = {}, [compute_loss(outputs)]
        for count, (_, boosted[count]) in enumerate(draft.generate_trees(outputs), 1):
            losses.append(compute_loss(boosted[count]))
            if count - np.argmin(losses) >= STALL_LIMIT:
                break
        tree_count, outputs = select_best(outputs, boosted, 0)
        penalties = []
        for keys in self.key_matrices:
            options = KEY_PENALTIES if keys.keys else ()
            keyed: dict[float | None, Floats] = {
                value: outputs + keys.matrix @ draft.fit_weights(keys.matrix, outputs, value) for value in options
            }
            default = DEFAULT_KEY_PENALTY if prefers_keys and keyed else None
            choices: dict[float | None, Floats] = {None: outputs, **keyed}
            penalty, outputs = select_best(choices[default], choices, default)
            penalties.append(penalty)
        return Stages(is_linear, tree_count, tuple(penalties) if any(penalties) else ())
