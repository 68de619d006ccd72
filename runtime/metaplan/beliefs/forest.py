"""Regression forests, as stored by search controllers and `ProximityForest`."""

from collections.abc import Sequence

from ..kernels.arrays import to_doubles, to_ints
from ..kernels.inference.forest import ForestArrays
from ..numerics import MAX_MAGNITUDE
from ..serialization.fields import Fields, pack_array
from .tree import Tree

Forest = Sequence[tuple[Tree, Sequence[float]]]  # trees, each with the value of leaf -1, -2, ...


def pack_forest(forest: Forest) -> list[dict[str, object]]:
    """Return the values of each tree of `forest` by stored key."""
    return [tree.pack() | {"values": pack_array("d", values)} for tree, values in forest]


def unpack_regression_tree(fields: Fields, feature_count: int) -> tuple[Tree, list[float]]:
    """Invert one entry of `pack_forest`; raise `ArtifactError` if `fields` is invalid for `feature_count` features."""
    values = fields.get_array("values", "d", None, -MAX_MAGNITUDE, MAX_MAGNITUDE)
    return Tree.unpack(fields, feature_count, len(values)), values


def flatten_forest(forest: Forest) -> ForestArrays:
    """Concatenate the trees' nodes and leaves, and offset their codes accordingly."""
    roots, features, left, right = (to_ints(()) for _ in range(4))
    thresholds, values = to_doubles(()), to_doubles(())
    for tree, leaves in forest:
        for column, codes in ((roots, [tree.root]), (left, tree.left), (right, tree.right)):
            column.extend([code + len(features) if code >= 0 else code - len(values) for code in codes])
        features.extend(tree.feature_index)
        thresholds.extend(tree.threshold)
        values.extend(leaves)
    return ForestArrays(roots, features, thresholds, left, right, values)
