"""Steers RRT-Connect's edges, and decides which are worth checking."""

from math import inf
from random import Random

from ..kernels.arrays import to_doubles
from ..kernels.motion.collision_field import CollisionField
from ..kernels.motion.geometry import flatten_path, scatter_edge
from .checks import Checks, Path, Search
from .robot import Configuration

REJECTION_LOGIT = 2.0  # the model rejects an edge that has a step with higher log-odds of collision
TRUSTED_LOGIT = -5.0  # a step with lower log-odds is checked only if the final path has it
MAX_SCREENED_EDGES = 10_000  # beyond these the model is not helping, and costs more time than it saves
MAX_MISSED_COLLISIONS = 4  # on edges that passed, after which no step is trusted
MIN_EXPLORATION = 0.1  # the fraction of edges for which the model is always ignored, which keeps the search complete
# An extension takes the safest of this many directions, or the first whose hazard is acceptable.
DIRECTION_COUNT, DIRECTION_SPREAD, ACCEPTABLE_HAZARD = 32, 2.0, 0.2


class Screen:
    """Checks every edge, in the order given. `missed_count` is how many that passed then failed the full check."""

    def __init__(self, checks: Checks) -> None:
        self._checks, self.missed_count = checks, 0
        self.field: CollisionField | None = None

    def steer_edge(self, node: Configuration, end: Configuration) -> Configuration:
        """Return the end of the edge that extends a tree from `node`, in place of `end`."""
        return end

    def check_steps(self, steps: Path) -> Search[bool]:
        """Return whether the edge with the coarse `steps` passes."""
        return (yield from self._checks.find_collision(steps)) is None


class SuccessRates:
    """Counts the successes of the edges that a model favors, and of those that it does not, with a prior."""

    def __init__(self, random: Random) -> None:
        self._random, self._trials, self._successes = random, [4.0, 4.0], [0.5, 2.0]

    def should_follow_model(self) -> bool:
        """Return False with the probability that is the ratio of the two success rates, or `MIN_EXPLORATION`."""
        success_ratio = self._successes[0] * self._trials[1] / (self._successes[1] * self._trials[0])
        return self._random.random() > max(MIN_EXPLORATION, success_ratio)

    def record_trial(self, is_favored: bool, is_valid: bool) -> None:
        self._trials[is_favored] += 1
        self._successes[is_favored] += is_valid


class ModelScreen(Screen):
    """Steers edges away from what `field` predicts, within `bounds`, and skips most that it rejects.

    Each lasts for as long as the edges that ignore it fail more often.
    """

    field: CollisionField

    def __init__(
        self, checks: Checks, field: CollisionField, bounds: tuple[Configuration, Configuration], random: Random
    ) -> None:
        super().__init__(checks)
        self._lower, self._upper = map(to_doubles, bounds)
        self.field, self._random, self._screened_count = field, random, 0
        self._rejection, self._steering = SuccessRates(random), SuccessRates(random)
        self._is_steered: bool | None = None  # the next edge, or None if the model had no better one

    def steer_edge(self, node: Configuration, end: Configuration) -> Configuration:
        if self._screened_count >= MAX_SCREENED_EDGES:
            return end
        origin, noise = to_doubles(node), self._random.randbytes(DIRECTION_COUNT * len(node))
        ends = scatter_edge(origin, to_doubles(end), noise, DIRECTION_SPREAD, self._lower, self._upper)
        offset = len(node) * self.field.select_edge(origin, ends, ACCEPTABLE_HAZARD)
        self._is_steered = self._steering.should_follow_model() if offset else None
        return tuple(ends[offset : offset + len(node)]) if self._is_steered else end

    def check_steps(self, steps: Path) -> Search[bool]:
        if self._screened_count >= MAX_SCREENED_EDGES:
            return (yield from super().check_steps(steps))
        self._screened_count += 1
        logits, is_steered, self._is_steered = self.field.compute_logits(flatten_path(steps)), self._is_steered, None
        is_rejected = max(logits) > REJECTION_LOGIT
        if is_rejected and is_steered is not False and self._rejection.should_follow_model():
            return False
        min_logit = TRUSTED_LOGIT if self.missed_count < MAX_MISSED_COLLISIONS else -inf
        ranked = sorted(zip(logits, steps), reverse=True)
        is_valid = yield from super().check_steps([step for logit, step in ranked if logit >= min_logit])
        self._rejection.record_trial(not is_rejected, is_valid)
        if is_steered is not None:
            self._steering.record_trial(is_steered, is_valid)
        return is_valid
