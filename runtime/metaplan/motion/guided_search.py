"""Optimizes paths from experience on the collision model, verifies the best, and learns from each collision."""

from collections.abc import Sequence
from functools import partial
from itertools import islice
from math import inf, sqrt
from operator import attrgetter
from random import Random
from typing import Any

from ..kernels.arrays import to_doubles
from ..kernels.motion.geometry import align_waypoints, bend_path, find_apex, flatten_path, list_steps, resample_path
from ..kernels.motion.optimizer import Candidate, PathOptimizer
from .checks import Checks, Path, Search, compute_length
from .config import PlannerConfig
from .experience import Experience
from .robot import Configuration
from .verification import verify_path

# Each attempt selects, by successive halving, among new paths and the candidates that it has kept. New paths are
# from experience and, after a collision, random bends of the path that collided.
INITIAL_PATH_COUNT, FURTHER_PATH_COUNT, BEND_COUNT = 8, 2, 8
NEW_CANDIDATE_COUNT, KEPT_COUNT = 3, 3
# Each round's candidates, and their iterations. A longer repair would pull a bend back to where the path collided.
FIRST_SCHEDULE, REPAIR_SCHEDULE = ((3, 1), (2, 1), (1, 3)), ((2, 1),)
DECREASE_IN_CHECKS = 10.0  # an iteration must lower the cost by the worth of this many checks
BEND_WIDTH, MIN_BEND, MAX_BEND = 0.2, 0.03, 0.08  # as fractions of the path's length
# After this many collisions, risk weighs more, and bends are probed: a check costs less than an attempt.
CAUTIOUS_FAILURE_COUNT, CAUTIOUS_WEIGHT_RATIO, MAX_PROBES, UNPROBED_COUNT = 2, 3.0, 4, 3
SUCCESS_COUNT = 3  # of the valid checks before a collision, the model learns from this many
# A shortcut is a valid path optimized again with a lower risk weight. It saves about this fraction of the detour.
SHORTCUT_WEIGHT_RATIO, SHORTCUT_SAVING, MAX_SHORTCUTS, SHORTCUT_ITERATIONS = 0.3, 0.05, 3, 10

get_cost = attrgetter("cost")


class GuidedSearch:
    """The search between `ends`, a valid start and goal."""

    def __init__(
        self,
        experience: Experience,
        config: PlannerConfig,
        checks: Checks,
        ends: tuple[Configuration, Configuration],
        context: Sequence[float],
        random: Random,
    ) -> None:
        self._config, self._checks, self._random = config, checks, random
        self._direction = -1 if experience.should_reverse(*ends) else 1
        start, goal = ends[:: self._direction]
        self.is_familiar = experience.is_familiar(goal)
        self.create_field = partial(experience.create_field, start, goal, context)
        self.field = self.create_field()
        self._dimension, self._observed_count = len(start), len(checks.results)
        self._bounds, self._failure_count = experience.robot.compute_bounds(ends), 0
        lower, upper = map(to_doubles, self._bounds)
        self._create_optimizer = partial(PathOptimizer, self.field, experience.point_count, lower, upper)
        self._optimizer = self._create_optimizer(config.risk_weight)
        path_count = INITIAL_PATH_COUNT + FURTHER_PATH_COUNT * config.max_attempts
        self._paths = experience.retrieve_paths(start, goal, path_count)
        line = resample_path(to_doubles(start + goal), len(start), to_doubles([1.0]), experience.point_count)
        self._new_paths = [line, *islice(self._paths, INITIAL_PATH_COUNT)]
        self._candidates: list[Candidate] = []  # best first

    def optimize_candidates(self) -> Search[float]:
        """Optimize any new paths, with no checks, and return the best candidate's cost."""
        optimizer, added = self._optimizer, list[Candidate]()
        for points in self._new_paths:
            max_cost = added[-1].cost if len(added) == NEW_CANDIDATE_COUNT else inf
            candidate = optimizer.create_candidate(points, max_cost, self._candidates[0] if self._candidates else None)
            added = sorted([*added, candidate], key=get_cost)[:NEW_CANDIDATE_COUNT]
            yield []
        candidates = self._candidates + added
        is_first = not self._candidates
        for count, iterations in (FIRST_SCHEDULE if is_first else REPAIR_SCHEDULE) if added else ():
            if count == 1 and is_first:  # else the best candidate could have an obstacle between two waypoints
                candidates[0] = optimizer.follow_path(candidates[0].get_points(), 2)
            for candidate in candidates[:count]:
                optimizer.improve_path(candidate, iterations, DECREASE_IN_CHECKS * self._config.epsilon)
                yield []
            candidates.sort(key=get_cost)
        self._candidates, self._new_paths = candidates[:KEPT_COUNT], []
        return candidates[0].cost

    def list_candidate_paths(self) -> list[Path]:
        """Return the paths that the next attempt would keep, best first."""
        for _ in self.optimize_candidates():
            pass
        return [self._to_waypoints(candidate)[:: self._direction] for candidate in self._candidates]

    def _to_waypoints(self, candidate: Candidate) -> Path:
        return align_waypoints(candidate.get_points(), self._dimension, self._checks.resolution)

    def verify_best(self) -> Search[bool]:
        """Return whether the best candidate is valid, and so the incumbent. If it is not, prepare new paths."""
        path = self._to_waypoints(self._candidates[0])
        collision = yield from verify_path(self._checks, path, self.field)
        if collision is None:
            self._checks.incumbent = path[:: self._direction]
            yield from self._try_shortcuts(path)
            return True
        yield from self._prepare_repair(path, collision)
        return False

    def _prepare_repair(self, path: Path, collision: Configuration) -> Search[None]:
        """Learn from the `collision` on `path`, and set the candidates and new paths of the next attempt."""
        self._learn_from_checks()
        self._failure_count += 1
        if self._failure_count == CAUTIOUS_FAILURE_COUNT:
            self._optimizer = self._create_optimizer(CAUTIOUS_WEIGHT_RATIO * self._config.risk_weight)
        optimizer, length, center = self._optimizer, compute_length(path), to_doubles(collision)
        best = optimizer.follow_path(flatten_path(list_steps(path, 2 * self._checks.resolution)), 3)
        points = best.get_points()
        bends = [bend_path(points, center, self._draw_bend(length), BEND_WIDTH * length) for _ in range(BEND_COUNT)]
        if self._failure_count >= CAUTIOUS_FAILURE_COUNT:
            valid, bends = yield from self._probe_bends(bends, find_apex(points, center) * self._dimension)
            self._learn_from_checks()
            best = optimizer.create_candidate(valid or points, inf)
        others = [optimizer.create_candidate(candidate.get_points(), inf) for candidate in self._candidates[1:2]]
        self._candidates, self._new_paths = [best, *others], [*bends, *islice(self._paths, FURTHER_PATH_COUNT)]

    def _probe_bends(self, bends: list[Any], offset: int) -> Search[tuple[Any, list[Any]]]:
        """Check the waypoints at `offset` of the safest `bends`. Return a valid bend or None, and the next safest."""
        lower, upper = self._bounds
        apexes = [tuple(map(max, lower, map(min, upper, bend[offset : offset + self._dimension]))) for bend in bends]
        order = sorted(range(len(bends)), key=self.field.compute_logits(flatten_path(apexes)).__getitem__)
        valid = None
        for _ in range(MAX_PROBES):
            index = order.pop(0)
            if not (yield from self._checks.find_collision([apexes[index]])):
                valid = bends[index]
                break
        return valid, [bends[index] for index in order[:UNPROBED_COUNT]]

    def _draw_bend(self, length: float) -> Any:
        scale = length * self._random.uniform(MIN_BEND, MAX_BEND) / sqrt(self._dimension)
        return to_doubles([self._random.gauss(0.0, scale) for _ in range(self._dimension)])

    def _learn_from_checks(self) -> None:
        results = list(islice(self._checks.results.items(), self._observed_count, None))
        self._observed_count += len(results)
        successes = [result for result in results if result[1]][:SUCCESS_COUNT]
        observations = successes + [result for result in results if not result[1]]
        self.field.add_observations([(to_doubles(configuration), is_valid) for configuration, is_valid in observations])

    def _try_shortcuts(self, path: Path) -> Search[None]:
        """Replace the valid `path` by riskier and shorter ones, while the expected saving is worth their checks."""
        risk_weight, distance = self._config.risk_weight, compute_length([path[0], path[-1]])
        for _ in range(MAX_SHORTCUTS):
            length, risk_weight = compute_length(path), risk_weight * SHORTCUT_WEIGHT_RATIO
            check_cost = self._config.epsilon * length / self._checks.resolution
            if SHORTCUT_SAVING * (length - distance) <= check_cost:
                return
            optimizer = self._create_optimizer(risk_weight)
            candidate = optimizer.follow_path(flatten_path(path))
            optimizer.improve_path(candidate, SHORTCUT_ITERATIONS, self._config.epsilon)
            shortcut = self._to_waypoints(candidate)
            if length - compute_length(shortcut) > check_cost:
                if (yield from verify_path(self._checks, shortcut, self.field)):
                    return
                path, self._checks.incumbent = shortcut, shortcut[:: self._direction]
            yield []
