"""Lookahead: distills a slow offline teacher into a tree of its most probable branches."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import inf

import numpy as np

from metaplan import Policy
from metaplan.compiler_api import FALLBACK, MAX_NODES, PolicyTree, round_significant

from ...estimators.outcome_priors import OutcomeStatistics
from ...estimators.training_set import PolicyFactory, TrainingSet
from ...problem.worlds import Worlds
from ...simulation.simulator import make_policy_planner, simulate_planner
from ...utils import time_limit
from ...utils.arrays import Ints
from ..belief_selection import tune_fallback
from ..fallback import MIN_TUNING_WORLDS, FallbackTuner
from ..tree_builder import Branching, unroll_tree
from .rollouts import build_rollout_policy
from .teacher import PackedObservations, Teacher, TeacherConfig, TeacherData
from .tuning import BALANCED_CONFIG, MIN_VALIDATION_WORLDS, tune_teacher

NODE_LIMIT, DRAFT_NODE_LIMIT = 25_000, 5_000
MIN_BRANCH_PROBABILITY = 5e-6

VisitedState = tuple[PackedObservations, Ints]  # with the rows of the worlds that reach it


def tune_lookahead(training: TrainingSet) -> PolicyFactory:
    """Select and tune the teacher for `training`, and return the factory of its distilled policy."""
    worlds, problem = training.worlds, training.problem
    if problem.worlds is None:
        prices = sorted({0.0, *OutcomeStatistics(training).extra_prices})
        return _select_factory([partial(build_rollout_policy, extra_price=p) for p in prices], training, worlds[:1000])
    if problem.fallback_only_features:
        return tune_fallback(training)
    is_binary = worlds.estimates is None and not problem.is_timed and not problem.objective_spec.function
    if is_binary and not OutcomeStatistics(training).varying_mask.any():
        config = tune_teacher(training)
        if problem.objective_spec.seconds_per_effort is not None:
            fallback = FallbackTuner(training, MIN_TUNING_WORLDS, config.fallback).tune_overhead()
            config = replace(config, fallback=fallback)
        return partial(_distill_teacher, config, NODE_LIMIT)
    # The tree observes less than the fallback here, so a small tree or none may be best.
    config = replace(BALANCED_CONFIG, fallback=FallbackTuner(training, MIN_TUNING_WORLDS).tune_all())
    if worlds.estimates is not None and worlds.context is None and not problem.structure.probes:
        return partial(_distill_teacher, config, 0)
    factories = [partial(_distill_teacher, config, max_nodes) for max_nodes in (3000, 30, 3, 0)]
    return _select_factory(factories, *next(training.generate_folds(MIN_VALIDATION_WORLDS)))


def _select_factory(factories: Sequence[PolicyFactory], training: TrainingSet, worlds: Worlds) -> PolicyFactory:
    def compute_total(factory: PolicyFactory) -> float:
        results = simulate_planner(make_policy_planner(factory(training)), worlds)
        if len(results) < len(worlds):
            return inf
        return round_significant(results.compute_summary(training.problem, training.epsilon).total)

    is_decided = time_limit.is_deadline_exceeded() or len(factories) == 1
    return factories[0] if is_decided else min(factories, key=compute_total)


def _distill_teacher(config: TeacherConfig, max_nodes: int, training: TrainingSet) -> Policy:
    data, min_probability = TeacherData(training), 1.0
    teacher = Teacher(data, replace(config, fallback=replace(config.fallback, has_world_samples=True)))
    if training.validation_set is not None and training.min_branch_probability is not None:
        tree = _unroll_visited_branches(training.validation_set, teacher, training)
        return training.make_policy(tree, data.estimator.build_priors(config.fallback))

    def choose_action(state: PackedObservations, probability: float) -> Branching[PackedObservations] | int:
        nonlocal min_probability
        min_probability = max(probability, MIN_BRANCH_PROBABILITY)
        return teacher.choose_action(state) if probability > MIN_BRANCH_PROBABILITY and max_nodes else FALLBACK

    limit = training.max_nodes if max_nodes == NODE_LIMIT and training.max_nodes is not None else max_nodes
    tree = unroll_tree(choose_action, b"", training, min(limit, DRAFT_NODE_LIMIT) if training.is_draft else limit)
    policy = training.make_policy(tree, data.estimator.build_priors(config.fallback))
    if len(tree) > DRAFT_NODE_LIMIT:
        return policy.replace(provenance={"notes": [], "rarest_branch": min_probability})
    return policy


def _unroll_visited_branches(worlds: Worlds, teacher: Teacher, training: TrainingSet) -> PolicyTree:
    """Return the branches that `worlds` visit and whose probability exceeds `training.min_branch_probability`."""
    features = worlds.cost if worlds.context is None else np.hstack([worlds.cost, worlds.context])

    def choose_action(state: VisitedState, probability: float) -> Branching[VisitedState] | int:
        observations, rows = state
        is_included = rows.size and probability > (training.min_branch_probability or 0)
        action = teacher.choose_action(observations) if is_included else FALLBACK
        if isinstance(action, int):
            return action
        ((feature_index, threshold),) = action.tests
        is_left = features[rows, feature_index] <= threshold
        states = list(zip(action.states, (rows[is_left], rows[~is_left])))
        return Branching(action.tests, action.probabilities, states, action.support)

    return unroll_tree(choose_action, (b"", np.arange(len(worlds))), training, MAX_NODES)
