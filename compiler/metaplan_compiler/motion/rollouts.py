"""A rollout solves one training problem, and then checks the configurations that would teach the model most."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import dist
from random import Random
from time import perf_counter
from typing import Any

import numpy as np
from scipy.special import expit

from metaplan import MotionPlanner
from metaplan.compiler_api import DEFAULT_MAX_CHECKS, Checks, Configuration, GuidedSearch, to_validity

from ..utils.arrays import Bools, Floats, to_kernel_array
from .problems import MotionProblem

MIN_SPREAD, MAX_SPREAD = 0.005, 0.06  # of a sample's distance from a path, as fractions of the bounds' diagonal
END_WIDTH = 0.13  # samples concentrate within this fraction of a path's length from its ends
END_FRACTION = 0.6
CANDIDATE_FRACTION = 0.4  # of the samples, which are near the optimizer's paths rather than the solution
PROPOSAL_RATIO = 4  # proposals for each sample
MIN_WEIGHT = 0.05  # of a proposal of which the model is sure, so that its errors are found
REFERENCE_LINE_STEPS = 400  # a job's `max_checks` grows in proportion for a problem whose straight line has more
SEARCHED_STATUSES = ("solved", "timeout")  # of a problem with valid ends
MAX_REUSED_CHECKS = 100  # valid ones from the solve, and as many invalid ones


@dataclass(frozen=True)
class Rollout:
    """`path` is None if the problem was not solved. The model is fitted to `configurations` and `is_colliding`."""

    task_index: int
    problem_index: int
    status: str
    path: Floats | None
    length: float
    check_count: int  # of the solve
    total_check_count: int
    planner_seconds: float
    check_seconds: float
    configurations: Floats
    is_colliding: Bools

    @staticmethod
    def from_record(record: dict[str, Any], dimension: int) -> "Rollout":
        """Return the rollout of what `RolloutJob` returned."""
        values: dict[str, Any] = record | {"is_colliding": np.frombuffer(record["is_colliding"], bool)}
        values["configurations"] = np.frombuffer(record["configurations"]).reshape(-1, dimension)
        values["path"] = np.frombuffer(record["path"]).reshape(-1, dimension) if record["path"] else None
        return Rollout(**values)


@dataclass(frozen=True)
class RolloutJob:
    """Maps an index of `tasks`, each a planner, a problem's index and a sample count, to a rollout's record."""

    problems: Sequence[MotionProblem]
    tasks: Sequence[tuple[MotionPlanner, int, int]]
    max_checks: int
    end_weights: tuple[float, float]  # of the samples near the start and near the goal
    seed: int

    def __call__(self, task_index: int) -> dict[str, Any]:
        planner, problem_index, sample_count = self.tasks[task_index]
        problem, results, check_seconds = self.problems[problem_index], dict[Configuration, bool](), 0.0
        rng = np.random.default_rng([self.seed, problem_index])

        def is_valid(configuration: Configuration) -> bool:
            nonlocal check_seconds
            start_time = perf_counter()
            value = problem.is_valid(configuration)
            check_seconds += perf_counter() - start_time
            results[configuration] = to_validity(value)
            return results[configuration]

        start_time, seed, context = perf_counter(), int(rng.integers(2**32)), problem.context or None
        line_steps = dist(problem.start, get_goal(problem, None)) / planner.resolution
        max_checks = min(int(self.max_checks * max(1.0, line_steps / REFERENCE_LINE_STEPS)), DEFAULT_MAX_CHECKS)
        result = planner.plan(is_valid, problem.start, problem.goals, seed=seed, context=context, max_checks=max_checks)
        seconds = {"planner_seconds": perf_counter() - start_time - check_seconds, "check_seconds": check_seconds}
        solve_checks, samples = list(results), []
        if sample_count and result.status in SEARCHED_STATUSES:
            for label in (True, False):
                checked = [configuration for configuration in solve_checks if results[configuration] == label]
                samples += [checked[index] for index in rng.permutation(len(checked))[:MAX_REUSED_CHECKS]]
            proposals = self._draw_samples(planner, problem, result.waypoints, sample_count, rng)
            samples += map(tuple, proposals.tolist())
        is_colliding = [not (results[sample] if sample in results else is_valid(sample)) for sample in samples]
        return seconds | {
            "task_index": task_index,
            "problem_index": problem_index,
            "status": result.status,
            "path": np.array(result.waypoints or (), float).tobytes(),
            "length": result.length,
            "check_count": result.check_count,
            "total_check_count": len(results),
            "configurations": np.array(samples, float).tobytes(),
            "is_colliding": np.array(is_colliding, bool).tobytes(),
        }

    def _draw_samples(
        self,
        planner: MotionPlanner,
        problem: MotionProblem,
        path: Sequence[Configuration] | None,
        count: int,
        rng: np.random.Generator,
    ) -> Floats:
        """Return configurations near `path` and the optimizer's candidates, preferring those of uncertain validity."""
        ends = problem.start, get_goal(problem, path)
        bounds, solution = planner.robot.compute_bounds(ends), np.array(path or ends)
        if planner.experience is None:
            return self._perturb_path(solution, count, bounds, rng)
        checks = Checks(planner.resolution)
        search = GuidedSearch(planner.experience, planner.config, checks, ends, problem.context, Random(0))
        candidates = [np.array(candidate) for candidate in search.list_candidate_paths()]
        candidate_count = int(PROPOSAL_RATIO * count * CANDIDATE_FRACTION / len(candidates))
        groups = [self._perturb_path(candidate, candidate_count, bounds, rng) for candidate in candidates]
        groups.append(self._perturb_path(solution, PROPOSAL_RATIO * count - sum(map(len, groups)), bounds, rng))
        proposals = np.concatenate(groups)
        probabilities = expit(np.array(search.field.compute_logits(to_kernel_array(proposals))))
        weights = np.sqrt(probabilities * (1 - probabilities)) + MIN_WEIGHT
        return proposals[rng.choice(len(proposals), count, replace=False, p=weights / weights.sum())]

    def _perturb_path(
        self, path: Floats, count: int, bounds: tuple[Configuration, Configuration], rng: np.random.Generator
    ) -> Floats:
        arc = np.r_[0, np.linalg.norm(np.diff(path, axis=0), axis=1).cumsum()]
        end_offsets = np.minimum(rng.exponential(END_WIDTH, count), 1)
        is_at_start = rng.random(count) * sum(self.end_weights) < self.end_weights[0]
        near_ends = np.where(is_at_start, end_offsets, 1 - end_offsets)
        positions = arc[-1] * np.where(rng.random(count) < END_FRACTION, near_ends, rng.random(count))
        centers = np.stack([np.interp(positions, arc, column) for column in path.T], axis=1)
        spreads = dist(*bounds) * np.exp(rng.uniform(np.log(MIN_SPREAD), np.log(MAX_SPREAD), (count, 1)))
        samples: Floats = centers + spreads * rng.normal(size=centers.shape) / path.shape[1] ** 0.5
        return np.clip(samples, *bounds)


def get_goal(problem: MotionProblem, path: Sequence[Configuration] | Floats | None) -> Configuration:
    """Return the goal at which `path` ends or, if there is no path, the nearest one."""
    if path is None:
        return min(problem.goals, key=lambda goal: dist(problem.start, goal), default=problem.start)
    return tuple(map(float, path[-1]))
