from typing import Any


class ForestArrays:
    """Decision trees in shared arrays. A code c >= 0 is a node index, and c < 0 refers to `leaf_value[-1 - c]`."""

    def __init__(self, roots: Any, feature_index: Any, threshold: Any, left: Any, right: Any, leaf_value: Any) -> None:
        self.roots = roots
        self.feature_index = feature_index
        self.threshold = threshold
        self.left = left
        self.right = right
        self.leaf_value = leaf_value

    def sum_leaf_values(self, features: Any) -> float:
        """Return the sum over the trees of the value of the leaf that `features` reach."""
        total = 0.0
        for tree in range(len(self.roots)):
            total += self.leaf_value[self.find_leaf(tree, features)]
        return total

    def find_leaf(self, tree: int, features: Any) -> int:
        """Return the index in `leaf_value` of the leaf of `tree` that `features` reach."""
        code = self.roots[tree]
        while code >= 0:
            code = self.left[code] if features[self.feature_index[code]] <= self.threshold[code] else self.right[code]
        return -1 - code
