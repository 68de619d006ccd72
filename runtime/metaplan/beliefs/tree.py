"""A binary decision tree in flat arrays, shared by policies and search controllers."""

from array import array
from collections.abc import Sequence
from typing import Any

from ..serialization.fields import Fields, pack_array

MAX_NODES = 4_000_000


class Tree:
    """Node i goes to `left[i]` if feature `feature_index[i]` <= `threshold[i]`, else to `right[i]`.

    A *code* is a node index, or negative for a leaf. Each node follows its only parent, so traversal terminates.
    """

    def __init__(
        self, root: int, features: Sequence[int], threshold: Sequence[float], left: Sequence[int], right: Sequence[int]
    ) -> None:
        self.root = root
        self.feature_index = array("i", features)
        self.threshold = array("d", threshold)
        self.left = array("i", left)
        self.right = array("i", right)

    def __reduce__(self) -> tuple[Any, ...]:
        return Tree, (self.root, self.feature_index, self.threshold, self.left, self.right)

    def __len__(self) -> int:
        return len(self.feature_index)

    def pack(self) -> dict[str, object]:
        """Return the values by stored key."""
        splits = {"slot": pack_array("i", self.feature_index), "threshold": pack_array("d", self.threshold)}
        return {"root": self.root, **splits, "left": pack_array("i", self.left), "right": pack_array("i", self.right)}

    @staticmethod
    def unpack(fields: Fields, feature_count: int, leaf_count: int) -> "Tree":
        """Invert `pack`; raise `ArtifactError` unless `fields` is a tree within `feature_count` and `leaf_count`."""
        size = len(fields.get_value("slot", bytes)) // 4
        fields.require_valid(size <= MAX_NODES, "slot", f"has {size:,} nodes; the maximum is {MAX_NODES:,}")
        features = fields.get_array("slot", "i", None, 0, feature_count - 1)
        left, right = (fields.get_array(side, "i", size, -leaf_count, size - 1) for side in ("left", "right"))
        children = [child for side in (left, right) for node, child in enumerate(side) if child > node]
        link_count = sum(child >= 0 for child in left + right)
        is_tree = link_count == len(set(children)) == len(children) == max(size - 1, 0)
        fields.require_valid(is_tree, "left", "and right do not form a tree: found a cycle, shared node or orphan")
        root = fields.get_index("root", 1) if size else fields.get_index("root", 0, -leaf_count)
        return Tree(root, features, fields.get_array("threshold", "d", size), left, right)
