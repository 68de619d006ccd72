"""Trains a planner in rounds. Each one runs the current planner on more problems, and fits the model again."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from math import ceil, inf

import numpy as np

from metaplan import MotionPlanner
from metaplan.compiler_api import Experience, PlannerConfig

from ..utils.statistics import exceeds_confidence_interval
from .learner import Learner
from .problems import MotionProblem
from .rollouts import SEARCHED_STATUSES, Rollout, RolloutJob

UNTRAINED_COUNT, MAX_UNTRAINED_FRACTION = 16, 0.25  # of the problems, which the first round solves with no model
# Each later round's fraction of the other problems, and its fit's fraction of the updates. The last but one also
# tunes the risk weight, and the last measures the planner.
ROUNDS = ((0.1, 0.1), (0.15, 0.12), (0.25, 0.16), (0.25, 0.2), (0.25, 0.5))
FIRST_UPDATE_FRACTION = 0.06
UPDATES_PER_ROLLOUT = 6000
TARGET_ROLLOUTS, MAX_VISITS = 400, 6  # with fewer problems than this target, each is solved several times
REVISIT_FRACTION = 0.2  # of a round's count: the hardest earlier problems are also solved again
MAX_TIMEOUTS = 2  # after which a problem is not tried again
CHECKS_PER_ROLLOUT, MIN_SAMPLES, MAX_SAMPLES = 700, 150, 600
MAX_UNTRAINED_CHECKS, MAX_TRAINED_CHECKS = 20_000, 2000
TUNING_COUNT, RISK_WEIGHT_FACTORS = 40, (0.7, 1.5)

RunJob = Callable[[RolloutJob], list[Rollout]]


@dataclass
class Training:
    """`untrained` and `held_out` are rollouts on problems that the planner had not seen, without and with a model."""

    planner: MotionPlanner
    rollouts: list[Rollout] = field(default_factory=list)
    untrained: list[Rollout] = field(default_factory=list)
    held_out: list[Rollout] = field(default_factory=list)


@dataclass(frozen=True)
class _Round:
    """`new_indices` are unseen problems. `remaining_count` estimates the rollouts of this round and the later ones."""

    new_indices: list[int]
    revisit_count: int
    remaining_count: float
    update_count: int
    tunes_config: bool


def _count_rollouts(problem_count: int) -> int:
    return max(problem_count, min(TARGET_ROLLOUTS, MAX_VISITS * problem_count))


def _list_rounds(problem_count: int, seed: int) -> list[_Round]:
    order, rollout_count = np.random.default_rng(seed).permutation(problem_count), _count_rollouts(problem_count)
    first_count = min(UNTRAINED_COUNT, ceil(MAX_UNTRAINED_FRACTION * problem_count))
    update_count = UPDATES_PER_ROLLOUT * rollout_count * min(1.0, TARGET_ROLLOUTS / rollout_count) ** 0.5
    fractions = np.cumsum([0, *(fraction for fraction, _ in ROUNDS)])
    groups = np.split(order, (first_count + fractions * (problem_count - first_count)).round().astype(int))
    return [
        _Round(
            new_indices=groups[index].tolist(),
            revisit_count=round(fraction * (rollout_count - problem_count) + REVISIT_FRACTION * len(groups[index])),
            remaining_count=(1 + REVISIT_FRACTION) * rollout_count * (1 - fractions[max(0, index - 1)]),
            update_count=int(update_fraction * update_count),
            tunes_config=index == len(ROUNDS) - 1,
        )
        for index, (fraction, update_fraction) in enumerate([(0.0, FIRST_UPDATE_FRACTION), *ROUNDS])
    ]


def _choose_sample_count(training: Training, problem_count: int, remaining_count: float) -> int:
    """Return the samples for each of `remaining_count` rollouts that would use up the budget of checks."""
    used_checks = sum(rollout.total_check_count for rollout in training.rollouts)
    solve_checks = np.mean([rollout.check_count for rollout in training.held_out] or [0])
    budget = (CHECKS_PER_ROLLOUT * _count_rollouts(problem_count) - used_checks) / remaining_count - solve_checks
    return int(np.clip(budget, MIN_SAMPLES, MAX_SAMPLES))


def train_planner(planner: MotionPlanner, problems: Sequence[MotionProblem], run_job: RunJob, seed: int) -> Training:
    """Return the result of training the untrained `planner`. `run_job` returns the rollouts of a job's tasks."""
    training, learner = Training(planner), Learner(planner, problems, seed)
    end_weights = (0.7 if len({problem.start for problem in problems}) > 1 else 0.1, 1.0)
    for round_index, plan in enumerate(_list_rounds(len(problems), seed)):
        planner, tuning_indices = training.planner, plan.new_indices[:TUNING_COUNT]
        indices = plan.new_indices + _select_revisits(training.rollouts, plan.revisit_count)
        sample_count = _choose_sample_count(training, len(problems), plan.remaining_count)
        variants = _list_variants(planner) if plan.tunes_config and planner.experience else []
        tasks = [(planner, index, sample_count) for index in indices]
        tasks += [(variant, index, 0) for variant in variants for index in tuning_indices]
        max_checks = MAX_TRAINED_CHECKS if planner.experience else MAX_UNTRAINED_CHECKS
        rollouts = run_job(RolloutJob(problems, tasks, max_checks, end_weights, seed * 100 + round_index))
        unseen = [rollout for rollout in rollouts if rollout.task_index < len(plan.new_indices)]
        training.rollouts += rollouts
        if planner.experience is None:
            training.untrained += unseen
        elif unseen:
            training.held_out = unseen
        learner.add_rollouts([rollout for rollout in rollouts if rollout.task_index < len(indices)])
        config = _select_config([planner, *variants], tasks, rollouts, tuning_indices)
        training.planner = _replace_parts(planner, config, learner.fit_experience(plan.update_count))
    return training


def _replace_parts(planner: MotionPlanner, config: PlannerConfig, experience: Experience | None) -> MotionPlanner:
    return MotionPlanner(planner.robot, config, experience, planner.context_names)


def _select_revisits(rollouts: Sequence[Rollout], count: int) -> list[int]:
    """Return up to `count` earlier problems: those whose last solve took most checks per unit of length."""
    timeouts = Counter(rollout.problem_index for rollout in rollouts if rollout.status == "timeout")
    difficulties = {
        rollout.problem_index: inf if rollout.path is None else rollout.check_count / (rollout.length or inf)
        for rollout in rollouts
        if rollout.status in SEARCHED_STATUSES and timeouts[rollout.problem_index] < MAX_TIMEOUTS
    }
    return sorted(difficulties, key=difficulties.__getitem__, reverse=True)[:count]


def _list_variants(planner: MotionPlanner) -> list[MotionPlanner]:
    weights = [factor * planner.config.risk_weight for factor in RISK_WEIGHT_FACTORS]
    configs = [replace(planner.config, risk_weight=weight) for weight in weights]
    return [_replace_parts(planner, config, planner.experience) for config in configs]


def _select_config(
    planners: Sequence[MotionPlanner],
    tasks: Sequence[tuple[MotionPlanner, int, int]],
    rollouts: Sequence[Rollout],
    indices: Sequence[int],
) -> PlannerConfig:
    """Return the config of the first of `planners`, unless another has a significantly lower length + ε × checks."""
    totals = np.full((len(planners), len(indices)), np.nan)
    for rollout in rollouts:
        if rollout.problem_index in indices and rollout.path is not None:
            total = rollout.length + planners[0].epsilon * rollout.check_count
            totals[planners.index(tasks[rollout.task_index][0]), indices.index(rollout.problem_index)] = total
    gains = (totals[0] - totals)[:, ~np.isnan(totals).any(0)]
    significant = [row for row in range(1, len(planners)) if exceeds_confidence_interval(gains[row])]
    return planners[max(significant, key=lambda row: gains[row].mean(), default=0)].config
