"""Selects the teacher's configuration by cross-validation."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...estimators.priors import DEFAULT_FALLBACK
from ...estimators.training_set import TrainingSet
from ...utils.arrays import Floats
from ..racing import EliminationRace, split_stage_rows
from .teacher import Teacher, TeacherConfig, TeacherData

MIN_VALIDATION_WORLDS = 240
OPERATION_BUDGET = 1.25e7  # per configuration: worlds × sub-problems × plan length

BALANCED_CONFIG = TeacherConfig(
    blend_weight=0.3,
    smoothing=0.25,
    plan_risk_weight=3.0,
    plan_risk_exponent=0.4,
    joint_weight=0.35,
    information_weight=1.0,
)
INITIAL_CONFIGS = (
    BALANCED_CONFIG,
    TeacherConfig(),  # for outcomes that are only locally correlated
    TeacherConfig(blend_weight=0.4),
    # The same, with a small weight on whole plans, and informative tests at the start.
    TeacherConfig(
        smoothing=5.0,
        plan_risk_weight=0.6,
        plan_risk_exponent=0.3,
        marginal_risk_fraction=0.75,
        information_weight=1.0,
        min_support=30,
        exploration_threshold=0.5,
    ),
    # For many improbable plans: first test what most of them need, and what discriminates between them.
    TeacherConfig(
        DEFAULT_FALLBACK.replace_config(risk_weight=5.0, risk_exponent=0.85),
        mismatch_decay=1.5,
        plan_risk_weight=5.0,
        plan_risk_exponent=0.6,
        joint_weight=0.0,
        information_weight=0.3,
        min_support=5,
        exploration_threshold=0.5,
    ),
    # For a few latent variables that determine every outcome.
    TeacherConfig(
        DEFAULT_FALLBACK.replace_config(risk_weight=1.75),
        blend_weight=0.85,
        smoothing=0.015,
        plan_risk_weight=2.1,
        plan_risk_exponent=0.85,
        joint_weight=0.9,
        information_weight=0.7,
        min_support=3,
        exploration_threshold=0.8,
        detour_exponent=0.0,
    ),
    # For independent outcomes: prefer the sub-problems that many good plans share.
    TeacherConfig(
        replace(DEFAULT_FALLBACK, has_world_samples=False).replace_config(risk_weight=10.0),
        plan_risk_weight=8.0,
        plan_risk_exponent=0.1,
        joint_weight=0.0,
        plan_bandwidth=4.0,
        is_independent=True,
    ),
)


def _scale_risk_weights(config: TeacherConfig, factor: float) -> TeacherConfig:
    fallback = config.fallback.replace_config(risk_weight=config.fallback.config.risk_weight * factor)
    return replace(config, fallback=fallback, plan_risk_weight=config.plan_risk_weight * factor)


def _generate_variants(config: TeacherConfig) -> Iterator[TeacherConfig]:
    fallback = config.fallback.replace_config(risk_exponent=0.85)
    yield replace(config, fallback=fallback, plan_risk_exponent=min(config.plan_risk_exponent + 0.3, 1.0))
    if config.information_weight:
        yield replace(config, information_weight=2.5 * config.information_weight)
    if config.detour_exponent and not config.plan_bandwidth:
        yield replace(config, detour_exponent=0.0)
    if config.joint_weight > 0.5:
        yield replace(config, blend_weight=1.0, joint_weight=1.0)


def tune_teacher(training: TrainingSet) -> TeacherConfig:
    """Race `INITIAL_CONFIGS`, then variants of the winner, and return the best."""
    plan_length = max(float(np.mean([len(plan or ()) for plan in training.optimal_plans])), 1)
    world_count = max(MIN_VALIDATION_WORLDS, int(OPERATION_BUDGET / (training.problem.structure.size * plan_length)))
    folds = [(TeacherData(data), worlds) for data, worlds in training.generate_folds(world_count)]

    def score_config(config: TeacherConfig, stage: slice) -> Floats:
        totals, objective = [np.empty(0)], training.problem.objective_spec
        for (data, fold), rows in zip(folds, split_stage_rows([len(fold) for _, fold in folds], stage)):
            if count := len(worlds := fold[rows]):
                result = Teacher(data, config).simulate_worlds(worlds, data.outcomes.proof_threshold * count)
                totals.append(objective.compute_totals(*result, training.epsilon) if result else np.full(count, np.inf))
        return np.concatenate(totals)

    race = EliminationRace(score_config, BALANCED_CONFIG)
    race.try_candidates(INITIAL_CONFIGS)
    race.try_candidates([_scale_risk_weights(race.best_candidate, factor) for factor in (0.5, 2.0)])
    race.try_candidates(_generate_variants(race.best_candidate))
    return race.best_candidate
