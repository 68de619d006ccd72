"""Fitting scikit-learn trees independently of units, and converting them for the runtime."""

from collections.abc import Callable
from typing import Any

import numpy as np

from metaplan.compiler_api import Tree

from .arrays import Array, Floats, Ints, compute_scale

MAX_MAGNITUDE = 1e30  # features and targets must fit in float32; this value represents infinity
TARGET_SCALE = 2.0**-6  # small enough that rounding errors in equal targets do not count as variance


def fit_rescaled(model: Any, features: Array, targets: Floats) -> Any:
    """Fit the regression tree or forest `model` to normalized data, and restore the units of its nodes."""
    # scikit-learn has absolute tolerances: 1e-7 on features and 2e-16 on variance. Powers of two scale exactly.
    feature_scales = np.array([_compute_binary_scale(column) for column in features.T])
    target_scale = _compute_binary_scale(targets) / TARGET_SCALE
    scaled = np.clip(features / feature_scales, -MAX_MAGNITUDE, MAX_MAGNITUDE)
    model.fit(np.where(np.abs(features) < MAX_MAGNITUDE, scaled, features), targets / target_scale)
    for estimator in getattr(model, "estimators_", [model]):
        tree = estimator.tree_
        is_finite_split = (tree.feature >= 0) & (np.abs(tree.threshold) < MAX_MAGNITUDE / 4)
        tree.threshold[is_finite_split] *= feature_scales[tree.feature[is_finite_split]]
        tree.value[:] *= target_scale
    return model


def _compute_binary_scale(values: Array) -> float:
    return float(2.0 ** np.frexp(compute_scale(values[np.abs(values) < MAX_MAGNITUDE]))[1])


def convert_tree(tree: Any, map_thresholds: Callable[[Ints, Floats], Floats]) -> tuple[Tree, Ints]:
    """Return a scikit-learn `tree` as a runtime `Tree`, and its node codes. `map_thresholds` converts the splits."""
    is_split = tree.children_left >= 0
    codes = np.where(is_split, is_split.cumsum() - 1, -(~is_split).cumsum())
    left, right = (codes[children[is_split]].tolist() for children in (tree.children_left, tree.children_right))
    thresholds = map_thresholds(tree.feature[is_split], tree.threshold[is_split])
    return Tree(int(codes[0]), tree.feature[is_split].tolist(), thresholds.tolist(), left, right), codes
