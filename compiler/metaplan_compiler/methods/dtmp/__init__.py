"""DTMP, the thesis's Algorithm 4: fit a regression tree, prune it as an MDP, simulate it, and fit again."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from metaplan import Policy
from metaplan.compiler_api import NO_TREE

from ...estimators.priors import DEFAULT_FALLBACK, RISK_NEUTRAL_FALLBACK, PriorEstimator
from ...estimators.training_set import PolicyFactory, TrainingSet
from ...simulation.bounds import simulate_omniscient
from ...simulation.simulator import make_policy_planner, simulate_planner
from ...utils import time_limit
from ...utils.progress import create_progress_bar
from .induced_mdp import Node, TreeEvaluator, TreeLearner

LEAF_COUNTS = (2, 8, 32, 128)
MAX_ITERATIONS = 10
MAX_VALIDATION_WORLDS = 1000
RECOVERY_WORLD_COUNT = 8  # to estimate the effort that the fallback adds where the tree finds no plan
STALL_LIMIT = 2  # iterations with no validation gain, after which the next leaf count is tried


def _generate_trees(learner: TreeLearner, leaf_count: int) -> Iterator[Node]:
    labels = learner.initial_labels
    while True:
        root, labels = learner.fit_tree(labels, leaf_count)
        yield root


def tune_dtmp(training: TrainingSet) -> PolicyFactory:
    """Select the leaf count and the iteration count on one validation fold, and return the factory."""
    data, worlds = next(training.generate_folds(MAX_VALIDATION_WORLDS))
    fallback = RISK_NEUTRAL_FALLBACK if training.problem.worlds is None else DEFAULT_FALLBACK
    planner = make_policy_planner(data.make_policy(NO_TREE, PriorEstimator(data).build_priors(fallback)))
    effort = simulate_planner(planner, worlds[:RECOVERY_WORLD_COUNT]).effort
    min_effort = simulate_omniscient(data.problem, worlds[:RECOVERY_WORLD_COUNT], data.epsilon).effort[: len(effort)]
    recovery_effort = float(np.maximum(effort - min_effort, 0).sum() / max(len(effort), 1))
    learner, scores = TreeLearner(data, recovery_effort), {}
    evaluator = TreeEvaluator(learner.completer, worlds, learner.completer.bin_worlds(worlds), recovery_effort)
    for leaf_count in create_progress_bar("sizing the tree", LEAF_COUNTS):
        for iteration, root in enumerate(islice(_generate_trees(learner, leaf_count), MAX_ITERATIONS)):
            scores[leaf_count, iteration] = evaluator.score_tree(root)
            best = min(range(iteration + 1), key=lambda earlier: scores[leaf_count, earlier])
            if time_limit.is_deadline_exceeded() or iteration - best >= STALL_LIMIT:
                break
        if time_limit.is_deadline_exceeded():
            break
    best_leaf_count, best_iteration = min(scores, key=scores.__getitem__)

    def build_policy(training: TrainingSet) -> Policy:
        learner = TreeLearner(training, recovery_effort)
        roots = list(islice(_generate_trees(learner, best_leaf_count), best_iteration + 1))
        tree = learner.build_policy_tree(min(roots, key=learner.evaluator.score_tree))
        return training.make_policy(tree, PriorEstimator(training).build_priors(fallback))

    return build_policy
