"""A policy's decision tree, and the features that it can test."""

import sys
from array import array
from collections.abc import Sequence
from math import inf
from typing import Any

from ..beliefs.tree import Tree
from ..numerics import is_at_most
from ..serialization.fields import Fields, pack_array
from ..state.episode_state import EpisodeState
from .structure import Structure

EXECUTE, FALLBACK, GIVE_UP = -1, -2, -3  # the leaves
FEASIBILITY_THRESHOLD = sys.float_info.max


class FeatureLayout:
    """The indices of the features that a tree for `structure` can test.

    With n sub-problems and c context values they are: n outcomes, c context values, n estimates, n times at which the
    outcomes were observed, n times at which they expire, and n efforts that the solves took.
    """

    def __init__(self, structure: Structure) -> None:
        self._structure = structure
        self.context_offset = structure.size
        self.estimate_offset = self.context_offset + len(structure.context)
        self.time_offset = self.estimate_offset + structure.size
        self.expiry_offset = self.time_offset + structure.size
        self.effort_offset = self.expiry_offset + structure.size
        self.feature_count = self.effort_offset + structure.size

    def get_subproblem(self, feature: int) -> int | None:
        """Return the sub-problem whose solve determines `feature`, or None if that is known from the start."""
        if feature < self.context_offset:
            return feature
        return (feature - self.time_offset) % self.context_offset if feature >= self.time_offset else None

    def get_name(self, feature: int) -> str:
        """Return the text by which `feature` is shown."""
        names, context = self._structure.names, self._structure.context
        if feature < self.estimate_offset:
            return context[feature - self.context_offset] if feature >= self.context_offset else names[feature]
        block, index = divmod(feature - self.estimate_offset, len(names))
        return f"{('estimate', 'told_at', 'valid_until', 'effort')[block]}({names[index]})"

    def read_feature(self, state: EpisodeState, feature: int, threshold: float) -> float | None:
        """Return `feature` in `state`, or None. The effort of a solve that was paused past `threshold` is infinite."""
        if feature < self.context_offset:
            observation = state.observations.get(feature)
            return None if observation is None else observation.cost
        if feature < self.estimate_offset:
            return state.context.get(feature - self.context_offset)
        if feature < self.time_offset:
            return state.estimates.get(feature - self.estimate_offset)
        index = (feature - self.time_offset) % self.context_offset
        observation = state.observations.get(index)
        if feature >= self.effort_offset:
            effort = state.get_spent_effort(index)
            if observation is None:
                return inf if index in state.paused and is_at_most(threshold, effort) else None
            effort += observation.default_effort if observation.effort is None else observation.effort
            return threshold if is_at_most(effort, threshold) else effort
        if observation is None or observation.timing is None:
            return None
        return observation.timing.observed_at if feature < self.expiry_offset else observation.timing.expires_at


class PolicyTree(Tree):
    """A `tree` whose nodes have `is_mini_tree`, `support` in training worlds, and `left_probability` out of 255."""

    def __init__(self, tree: Tree, is_mini_tree: bytes, support: Sequence[int], left_probability: bytes) -> None:
        super().__init__(tree.root, tree.feature_index, tree.threshold, tree.left, tree.right)
        self.is_mini_tree, self.support, self.left_probability = is_mini_tree, array("i", support), left_probability

    def __reduce__(self) -> tuple[Any, ...]:
        tree = Tree(self.root, self.feature_index, self.threshold, self.left, self.right)
        return PolicyTree, (tree, self.is_mini_tree, self.support, self.left_probability)

    def descend_from(self, layout: FeatureLayout, state: EpisodeState, code: int) -> int:
        """Return the code of the first leaf, or node whose feature `state` does not determine, below `code`."""
        while code >= 0:
            threshold = self.threshold[code]
            if (value := layout.read_feature(state, self.feature_index[code], threshold)) is None:
                break
            code = self.left[code] if value <= threshold else self.right[code]
        return code

    def pack(self) -> dict[str, object]:
        columns = {"mini": self.is_mini_tree, "support": pack_array("i", self.support), "chance": self.left_probability}
        return super().pack() | columns

    @staticmethod
    def from_fields(fields: Fields, feature_count: int) -> "PolicyTree":
        """Invert `pack`; raise `ArtifactError` if `fields` is invalid, or tests a feature past `feature_count`."""
        tree = Tree.unpack(fields, feature_count, -GIVE_UP)
        is_mini_tree, left_probability = (bytes(fields.get_array(key, "B", len(tree))) for key in ("mini", "chance"))
        return PolicyTree(tree, is_mini_tree, fields.get_array("support", "i", len(tree), 0), left_probability)


NO_TREE = PolicyTree(Tree(FALLBACK, (), (), (), ()), b"", (), b"")
