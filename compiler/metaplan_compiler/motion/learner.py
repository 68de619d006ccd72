"""Turns rollouts into a planner's `Experience`."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from math import frexp

import numpy as np
from scipy.spatial import KDTree

from metaplan import MotionPlanner
from metaplan.compiler_api import REVERSAL_RATIO, Experience, PathOptimizer, list_steps

from ..utils.arrays import Floats, to_kernel_array
from ..utils.statistics import exceeds_confidence_interval
from .collision_model import CollisionModel, Query, Samples, to_stored_floats
from .problems import MotionProblem
from .rollouts import Rollout, get_goal

POINT_COUNT = 32  # of each stored path
MAX_STORED_VALUES = 400_000  # of the paths: about 800 kB once compressed
REFINE_ROUNDS, REFINE_ITERATIONS = 2, 4
REFERENCE_COUNT = 500  # earlier problems with which each one's direction is compared
MIN_FAMILIAR_COUNT, FAMILIAR_FACTOR = 5, 2.0  # times the distance within which 97% of goals have another
MAX_EPOCHS = 60


class Learner:
    """Accumulates samples and paths for `planner`, which is untrained."""

    def __init__(self, planner: MotionPlanner, problems: Sequence[MotionProblem], seed: int) -> None:
        self._planner, self._problems = planner, problems
        self._is_reversed = _choose_directions(problems)
        queries = [self._get_query(index, None) for index in range(len(problems))]
        # A problem that is out of limits is never solved, and would distort the scales of the model's inputs.
        queries = [query for query in queries if all(map(planner.robot.is_within_limits, query[:2]))] or queries
        contexts = (False, True) if planner.context_names else (False,)
        self._models = [CollisionModel(planner.robot, queries, uses_context, seed) for uses_context in contexts]
        self._samples: list[Samples] = []
        self._paths: dict[int, tuple[Query, Floats]] = {}
        self._sampled_indices: set[int] = set()
        self._context_gains: list[float] = []  # in log-loss, on each problem that the models had not seen
        self._is_fitted = False

    def _get_query(self, problem_index: int, path: Floats | None) -> Query:
        problem = self._problems[problem_index]
        start, goal = problem.start, get_goal(problem, path)
        return Query(*((goal, start) if self._is_reversed[problem_index] else (start, goal)), problem.context)

    def add_rollouts(self, rollouts: Sequence[Rollout]) -> None:
        """Store the samples and paths of `rollouts`. A problem's newer path replaces its older one."""
        for rollout in rollouts:
            index, query = rollout.problem_index, self._get_query(rollout.problem_index, rollout.path)
            if rollout.path is not None:
                self._paths[index] = query, rollout.path[::-1] if self._is_reversed[index] else rollout.path
            if len(rollout.is_colliding):
                self._samples.append(samples := Samples(query, rollout.configurations, rollout.is_colliding))
                if self._is_fitted and len(self._models) > 1 and index not in self._sampled_indices:
                    without_context, with_context = (model.compute_log_loss(samples) for model in self._models)
                    self._context_gains.append(without_context - with_context)
                self._sampled_indices.add(index)

    def fit_experience(self, update_count: int) -> Experience | None:
        """Train on `update_count` further draws, and return the experience, or None while no problem is solved."""
        if not self._paths or not self._samples:
            return None
        sample_count = sum(len(samples.is_colliding) for samples in self._samples)
        for model in self._models:
            model.fit_samples(self._samples, min(update_count, MAX_EPOCHS * sample_count))
        self._is_fitted, robot = True, self._planner.robot
        model = self._models[exceeds_confidence_interval(np.array(self._context_gains))]
        metric = to_stored_floats(model.metric)
        experience = Experience(robot, model.get_layers(), metric, (), POINT_COUNT, model.uses_context)
        items = islice(self._paths.values(), MAX_STORED_VALUES // (POINT_COUNT * len(robot.lower)))
        paths = np.concatenate([self._refine_path(experience, query, path) for query, path in items])
        quantum = 2.0 ** (frexp(self._planner.resolution)[1] - 4)  # rounding lets the artifact's zlib halve the paths
        goals = paths.reshape(-1, POINT_COUNT, len(robot.lower))[:, -1]
        gaps = KDTree(goals).query(goals, [2])[0] if len(goals) >= MIN_FAMILIAR_COUNT else None
        distance = np.inf if gaps is None else FAMILIAR_FACTOR * np.quantile(gaps, 0.97) + self._planner.resolution
        stored_paths = to_stored_floats(np.round(paths / quantum) * quantum)
        return replace(experience, paths=stored_paths, max_goal_distance=float(distance))

    def _refine_path(self, experience: Experience, query: Query, path: Floats) -> Floats:
        """Return `path` with `POINT_COUNT` points, moved away from obstacles so that it stays valid when warped."""
        lower, upper = map(to_kernel_array, self._planner.robot.compute_bounds(query[:2]))
        risk_weight = self._planner.config.risk_weight
        optimizer = PathOptimizer(experience.create_field(*query), POINT_COUNT, lower, upper, risk_weight)
        points = to_kernel_array(list_steps(list(map(tuple, path.tolist())), self._planner.resolution))
        for _ in range(REFINE_ROUNDS):
            candidate = optimizer.follow_path(points)
            optimizer.improve_path(candidate, REFINE_ITERATIONS, 0.0)
            points = candidate.get_points()
        return np.array(points)


def _choose_directions(problems: Sequence[MotionProblem]) -> list[bool]:
    """Return whether to reverse each problem, so that approaches and retreats teach one model."""
    references = np.empty((0, 2 * len(problems[0].start)))
    directions = []
    for problem in problems:
        goal = get_goal(problem, None)
        options = np.array([problem.start + goal, goal + problem.start])
        forward, backward = np.linalg.norm(options[:, None] - references, axis=2).min(1, initial=np.inf)
        directions.append(bool(backward < REVERSAL_RATIO * forward))
        if len(references) < REFERENCE_COUNT:
            references = np.vstack([references, options[int(directions[-1])]])
    return directions
