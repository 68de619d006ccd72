"""Imitates the logged episodes. The tree requests only observed outcomes, so imputation errors cannot mislead it."""

import numpy as np

from metaplan import Policy
from metaplan.compiler_api import EXECUTE, FALLBACK

from ..estimators.priors import DEFAULT_FALLBACK, PriorEstimator
from ..estimators.training_set import PolicyFactory, TrainingSet
from ..utils.arrays import Ints
from .tree_builder import Branching, unroll_tree

NODE_LIMIT = 25_000

State = tuple[Ints, tuple[int, ...]]  # the rows of the worlds at a node, and the sub-problems on its path


def make_cloning_factory(training: TrainingSet) -> PolicyFactory:
    """Return the policy factory, which has no hyperparameters to tune on `training`."""
    return _clone_behavior


def _clone_behavior(training: TrainingSet) -> Policy:
    estimator, cost = PriorEstimator(training), training.worlds.cost
    assert training.worlds.observed_mask is not None
    observed, thresholds = training.worlds.observed_mask > 0, estimator.outcomes.cost_thresholds
    failed = observed & ~estimator.outcomes.good_mask
    failure_rate = failed.sum(0) / (observed.sum(0) + 1)

    def choose_action(state: State, _: float) -> Branching[State] | int:
        rows, solved = state
        counts = observed[rows].sum(0)
        counts[list(solved)] = 0
        if 2 * counts.max() < len(rows):
            return FALLBACK if estimator.outcomes.varying_mask.any() else EXECUTE
        # Among the most frequently solved sub-problems, choose the most frequently failed.
        index = int(np.where(counts == counts.max(), failed[rows].sum(0) + failure_rate, -1).argmax())
        rows = rows[observed[rows, index]]
        is_good = cost[rows, index] <= thresholds[index]
        states = [(subset, (*solved, index)) for subset in (rows[is_good], rows[~is_good])]
        return Branching([(index, thresholds[index])], [is_good.mean(), (~is_good).mean()], states, len(rows))

    root: State = (np.arange(len(cost)), ())
    tree = unroll_tree(choose_action, root, training, NODE_LIMIT)
    return training.make_policy(tree, estimator.build_priors(DEFAULT_FALLBACK))
