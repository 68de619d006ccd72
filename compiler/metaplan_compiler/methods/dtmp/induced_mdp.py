"""The MDP that a regression tree induces, and its pruning."""

from dataclasses import dataclass, field
from math import inf
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from metaplan.compiler_api import RELATIVE_TOLERANCE, PolicyTree, is_at_most, round_significant

from ...estimators.training_set import TrainingSet
from ...problem.worlds import Worlds
from ...simulation.bounds import simulate_omniscient
from ...utils.arrays import Bools, Floats, Ints, compute_scale
from ...utils.statistics import is_significant_gain
from ..discretization import compute_threshold
from ..tree_builder import SplitTest, TreeBuilder
from .completion import BinnedWorlds, CompletionAction, PlanCompleter

MAX_CANDIDATE_PLANS, MAX_DEPTH = 32, 60
LABEL_RESOLUTION = 4096  # steps per standard deviation
MIN_TIME_SPLIT_WORLDS, TIME_SPLIT_Z_SCORE = 20, 2.0


@dataclass
class Node:
    """After pruning, a node has a `test` and two `children`, or is a leaf that takes its `action`."""

    rows: Ints
    solved_mask: Bools
    last_solved: int | None
    action: CompletionAction | None = None
    test: SplitTest | None = None
    feature: int = 0
    effort_limit: float | None = None  # if `last_solved` finished later than this, `action` is taken despite `test`
    children: list["Node"] = field(default_factory=list)


def _find_min_mean(totals: list[Floats]) -> int:
    return int(np.argmin([round_significant(values.mean()) for values in totals]))


class TreeEvaluator:
    """Simulates trees and completion actions in `worlds`."""

    def __init__(self, completer: PlanCompleter, worlds: Worlds, binned: BinnedWorlds, recovery_effort: float) -> None:
        training, problem = completer.training_set, completer.training_set.problem
        blocks, layout = [(completer.columns, binned.cost)], problem.feature_layout
        if worlds.context is not None:
            blocks.append((layout.context_offset + np.arange(worlds.context.shape[1]), worlds.context))
        for offset, array in ((layout.estimate_offset, worlds.estimates), (layout.expiry_offset, worlds.valid_until)):
            if array is not None:
                blocks.append((offset + completer.columns, array[:, completer.columns]))
        self.feature_indices = np.concatenate([indices for indices, _ in blocks])
        self.features = np.nan_to_num(np.hstack([array for _, array in blocks]), nan=inf, posinf=inf, neginf=-inf)
        self._completer, self._binned_worlds, self._recovery_effort = completer, binned, recovery_effort
        self._omniscient = simulate_omniscient(problem, worlds, training.epsilon)

    def compute_totals(self, action: CompletionAction, rows: Ints) -> Floats:
        """Return the totals of `action`. If it finds no plan, assume that `recovery_effort` more finds the optimum."""
        training = self._completer.training_set
        cost, effort, _ = self._completer.simulate_action(action, self._binned_worlds, rows)
        has_failed = cost == inf
        effort += has_failed * (self._recovery_effort + self._omniscient.effort[rows])
        if not training.problem.is_timed:
            cost = np.where(has_failed, self._omniscient.plan_cost[rows], cost)
        return training.problem.objective_spec.compute_totals(cost, effort, training.epsilon)

    def compute_elapsed_effort(self, node: Node, rows: Ints) -> Floats:
        """Return the effort of the solves above `node`, in each of the worlds `rows`."""
        return self._binned_worlds.effort[rows][:, node.solved_mask].sum(1)

    def score_tree(self, root: Node) -> float:
        """Return the rounded mean total of the tree at `root`."""
        totals = np.empty(len(self.features))
        queue = [(root, np.arange(len(totals)))]
        for node, rows in queue:
            stops = np.full(len(rows), node.test is None)
            if node.effort_limit is not None:
                stops = self.compute_elapsed_effort(node, rows) > node.effort_limit
            if stops.any() and node.action:
                totals[rows[stops]] = self.compute_totals(node.action, rows[stops])
            if node.test:
                is_left = self.features[rows, node.feature] <= node.test[1]
                queue += zip(node.children, (rows[is_left & ~stops], rows[~is_left & ~stops]))
        return round_significant(totals.mean())


class TreeLearner:
    def __init__(self, training: TrainingSet, recovery_effort: float) -> None:
        self._training_set, self._problem, self.completer = training, training.problem, PlanCompleter(training)
        self.evaluator = TreeEvaluator(self.completer, training.worlds, self.completer.binned_worlds, recovery_effort)
        # scikit-learn compares in float32 and rejects infinity, so it is given ranks, which preserve the order.
        ranks = np.stack([np.unique(column, return_inverse=True)[1] for column in self.evaluator.features.T], 1)
        self._ranks = np.asfortranarray(ranks, dtype=np.float32)
        # As in the thesis, the initial labels are the totals of the optimal plans, with no effort.
        costs = self._problem.compute_best_costs(training.worlds)
        self.initial_labels = self._problem.objective_spec.compute_totals(costs, np.zeros(len(costs)), training.epsilon)

    def fit_tree(self, labels: Floats, max_leaves: int) -> tuple[Node, Floats]:
        """Return a pruned tree with at most `max_leaves` leaves, and its total in each training world."""
        seed = self._training_set.seed % 2**32
        model = DecisionTreeRegressor(max_leaf_nodes=max_leaves, max_depth=MAX_DEPTH, random_state=seed)
        # Integers sum exactly, so ties between splits do not depend on the units.
        tree = model.fit(self._ranks, np.round(LABEL_RESOLUTION * (labels - labels.mean()) / (labels.std() or 1))).tree_
        root = Node(np.arange(len(labels)), np.zeros(len(self.completer.columns), dtype=bool), None)
        return root, self._prune_subtree(root, tree, 0, [])

    def _prune_subtree(self, node: Node, tree: Any, node_id: int, parent_plans: list[tuple[int, ...]]) -> Floats:
        """Choose by backward induction between the completion actions and the split, and return the totals."""
        completer, optimal_plans = self.completer, self._training_set.rank_optimal_plans(node.rows.tolist())
        plans = list(dict.fromkeys(optimal_plans + parent_plans))[:MAX_CANDIDATE_PLANS]
        actions = completer.list_actions(node.rows, node.solved_mask, plans)
        if (completer.simulate_action(actions[0], completer.binned_worlds, node.rows)[0] == inf).any():
            del actions[0]  # some world has no plan to execute
        totals = [self.evaluator.compute_totals(action, node.rows) for action in actions]
        best = _find_min_mean(totals)
        node.action, stop_totals = actions[best], totals[best]
        if (feature := int(tree.feature[node_id])) < 0:
            return stop_totals
        is_left = self._ranks[node.rows, feature] <= tree.threshold[node_id]
        values = self.evaluator.features[node.rows, feature]
        feature_index = int(self.evaluator.feature_indices[feature])
        solved, last_solved = node.solved_mask.copy(), node.last_solved
        index = self._problem.feature_layout.get_subproblem(feature_index)
        if index is not None and not solved[completer.column_by_index[index]]:
            solved[completer.column_by_index[index]], last_solved = True, index
        children, split_totals = list[Node](), np.empty(len(stop_totals))
        for mask, child_ids in ((is_left, tree.children_left), (~is_left, tree.children_right)):
            children.append(Node(node.rows[mask], solved, last_solved))
            split_totals[mask] = self._prune_subtree(children[-1], tree, child_ids[node_id], plans)
        split_totals = self._split_on_time(node, split_totals, stop_totals)
        if is_at_most(stop_totals.mean(), split_totals.mean()):
            node.effort_limit = None
            return stop_totals
        node.test = feature_index, compute_threshold(values[is_left].max(), values[~is_left].min())
        node.feature, node.children = feature, children
        return split_totals

    def _split_on_time(self, node: Node, split_totals: Floats, stop_totals: Floats) -> Floats:
        """Set `node.effort_limit` if that is significantly better than always or never splitting. Return the totals."""
        if not self._problem.is_timed or node.last_solved is None or len(split_totals) < MIN_TIME_SPLIT_WORLDS:
            return split_totals
        times = np.unique(elapsed := self.evaluator.compute_elapsed_effort(node, node.rows))
        octiles = np.unique(np.arange(1, 8) * (len(times) - 1) // 8)[: len(times) - 1]
        limits = [compute_threshold(*times[index : index + 2]) for index in octiles]
        if totals := [np.where(elapsed <= limit, split_totals, stop_totals) for limit in limits]:
            best = _find_min_mean(totals)
            gains = min(split_totals, stop_totals, key=np.mean) - totals[best]
            if is_significant_gain(gains, TIME_SPLIT_Z_SCORE, RELATIVE_TOLERANCE * compute_scale(split_totals)):
                node.effort_limit = limits[best]
                return totals[best]
        return split_totals

    def build_policy_tree(self, root: Node) -> PolicyTree:
        """Return the tree at `root` with a mini-tree at each leaf, within the training set's `max_nodes`."""
        max_nodes = inf if self._training_set.max_nodes is None else self._training_set.max_nodes
        builder, leaves = TreeBuilder(), []
        queue = [(root, builder.root_ref)]
        for node, ref in queue:
            if not node.test or len(builder) + 2 > max_nodes:
                leaves.append((node, ref))
                continue
            if node.effort_limit is not None and node.last_solved is not None:
                fraction = float((self.evaluator.compute_elapsed_effort(node, node.rows) <= node.effort_limit).mean())
                test = self._problem.feature_layout.time_offset + node.last_solved, node.effort_limit
                ref, timeout_ref = builder.add_splits(ref, [test], [fraction, 1 - fraction], len(node.rows))
                leaves.append((node, timeout_ref))
            sizes = [len(child.rows) for child in node.children]
            queue += zip(node.children, builder.add_splits(ref, [node.test], sizes, len(node.rows)))
        for node, ref in sorted(leaves, key=lambda leaf: -len(leaf[0].rows)):
            if node.action:
                self.completer.write_mini_tree(node.action, node.rows, builder, ref, max_nodes)
        return builder.build_tree()
