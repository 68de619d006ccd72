"""Builds a policy's tree, node by node or by unrolling a decision rule."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import count
from typing import Generic, TypeVar

from metaplan.compiler_api import FALLBACK, FEASIBILITY_THRESHOLD, PolicyTree, Tree

from ..estimators.training_set import TrainingSet
from ..utils import time_limit
from ..utils.progress import create_progress_bar

State = TypeVar("State")
SplitTest = tuple[int, float]  # a feature index and a threshold
ChildRef = tuple[list[int], int]  # the list and the index that store a child's code


class TreeBuilder:
    """A child that is never set leads to the fallback."""

    def __init__(self) -> None:
        self._root_code = [FALLBACK]
        self.root_ref: ChildRef = (self._root_code, 0)
        self._tests, self._left, self._right = list[SplitTest](), list[int](), list[int]()
        self._annotations: list[tuple[bool, int, int]] = []

    def __len__(self) -> int:
        return len(self._tests)

    @staticmethod
    def set_child(ref: ChildRef, code: int) -> None:
        """Store the node or leaf `code` at `ref`."""
        ref[0][ref[1]] = code

    def add_splits(
        self, ref: ChildRef, tests: Sequence[SplitTest], weights: Sequence[float], support: int, is_mini: bool = False
    ) -> list[ChildRef]:
        """Add a balanced subtree in which `tests[i]` separates bins i and i + 1, and return each bin's reference."""
        if not tests:
            return [ref]
        index = min(range(len(tests)), key=lambda i: (tests[i][0], abs(2 * i + 1 - len(tests))))
        node, end = len(self), index + 1
        fraction = sum(weights[:end]) / (sum(weights) or 1)
        self.set_child(ref, node)
        self._tests.append(tests[index])
        self._left.append(FALLBACK)
        self._right.append(FALLBACK)
        self._annotations.append((is_mini, support, round(255 * fraction)))
        left = self.add_splits((self._left, node), tests[:index], weights[:end], round(support * fraction), is_mini)
        right_support = round(support * (1 - fraction))
        return left + self.add_splits((self._right, node), tests[end:], weights[end:], right_support, is_mini)

    def build_tree(self) -> PolicyTree:
        """Return the tree of the nodes added so far."""
        features, thresholds = [int(index) for index, _ in self._tests], [float(value) for _, value in self._tests]
        is_mini, support, probability = ([int(row[column]) for row in self._annotations] for column in range(3))
        tree = Tree(self._root_code[0], features, thresholds, self._left, self._right)
        return PolicyTree(tree, bytes(is_mini), support, bytes(probability))


@dataclass(frozen=True)
class Branching(Generic[State]):
    """The tests between ordered bins, and each bin's successor state. A bin of probability 0 leads to the fallback."""

    tests: Sequence[SplitTest]
    probabilities: Sequence[float]
    states: Sequence[State]
    support: int = 0
    is_last_test_first: bool = False  # whether the last test is a precondition of the others


def make_branching(
    subproblem_index: int, tests: Sequence[SplitTest], probabilities: Sequence[float], states: Sequence[State]
) -> Branching[State]:
    """Return a `Branching`, with a feasibility test if `tests` is empty, since only a node can request a solve."""
    if tests:
        return Branching(tests, probabilities, states)
    return Branching([(subproblem_index, FEASIBILITY_THRESHOLD)], [1.0, 0.0], [states[0]] * 2)


def unroll_tree(
    choose_action: Callable[[State, float], Branching[State] | int], root: State, training: TrainingSet, max_nodes: int
) -> PolicyTree:
    """Expand `choose_action(state, reach_probability)` from `root`, most probable state first, up to `max_nodes`."""
    max_nodes = max_nodes if training.max_nodes is None else min(max_nodes, training.max_nodes)
    builder, sequence = TreeBuilder(), count()
    frontier = [(-1.0, next(sequence), builder.root_ref, root)]
    with create_progress_bar("growing the tree") as progress:
        while frontier and not time_limit.is_deadline_exceeded():
            priority, _, ref, state = heappop(frontier)
            action = choose_action(state, -priority)
            if isinstance(action, int):
                builder.set_child(ref, action)
                continue
            if len(builder) + len(action.tests) > max_nodes:
                break
            tests, weights, last_refs = action.tests, action.probabilities, []
            if action.is_last_test_first:
                ref, *last_refs = builder.add_splits(ref, tests[-1:], [sum(weights[:-1]), weights[-1]], action.support)
                tests, weights = tests[:-1], weights[:-1]
            refs = builder.add_splits(ref, tests, weights, action.support) + last_refs
            for ref, probability, state in zip(refs, action.probabilities, action.states):
                if probability > 0:
                    heappush(frontier, (priority * probability, next(sequence), ref, state))
            progress.update()
    return builder.build_tree()
