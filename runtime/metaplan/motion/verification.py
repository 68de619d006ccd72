"""Checks every step of a path, likeliest collision first."""

from itertools import compress
from math import ceil, inf

from ..kernels.arrays import make_doubles
from ..kernels.motion.collision_field import CollisionField
from ..kernels.motion.geometry import compute_priorities, flatten_path, interpolate
from .checks import Checks, Path, Search
from .robot import Configuration

# A gap between two steps is checked in halves above the first grazing score, and in thirds above the second.
HALVING_SCORE, TRISECTION_SCORE = -7.4, -5.0
SCORING_STRIDE = 6  # steps between evaluations of the model, where it sees no obstacle
MAX_GAP_FRACTION = 0.1  # bounds the cost of a model that sees obstacles everywhere


def verify_path(checks: Checks, path: Path, field: CollisionField | None) -> Search[Configuration | None]:
    """Return a collision on `path`, or None if all its steps are valid.

    With no `field`, the order is that of bisection. With one, gaps that may graze an obstacle are also checked.
    """
    steps, between = checks.list_steps(path), []
    if field is None:
        logits = make_doubles(len(steps), 0.0)
    else:
        logits, scores = field.score_steps(flatten_path(steps), SCORING_STRIDE)
        gaps = sorted((index for index, score in enumerate(scores) if score > HALVING_SCORE), key=scores.__getitem__)
        for index in gaps[::-1][: ceil(MAX_GAP_FRACTION * len(steps)) if checks.are_steps_adjacent else 0]:
            count = 3 if scores[index] > TRISECTION_SCORE else 2
            between += [interpolate(steps[index], steps[index + 1], step, count) for step in range(1, count)]
    for index in compress(range(len(steps)), map(checks.results.get, steps)):
        logits[index] = -inf
    order = sorted(range(len(steps)), key=compute_priorities(logits).__getitem__, reverse=True)
    collision = yield from checks.find_collision([steps[index] for index in order] + between)
    return collision or (yield from checks.find_invalid_motion(path))
