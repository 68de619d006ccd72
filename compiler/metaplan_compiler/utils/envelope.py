"""The lower envelope of policies' expected totals, which are linear in epsilon."""

from collections.abc import Iterable

from metaplan import Policy
from metaplan.compiler_api import round_significant


def _compute_crossover(left: Policy, right: Policy) -> float:
    return (right.expected_plan_cost - left.expected_plan_cost) / (left.expected_effort - right.expected_effort)


def compute_lower_envelope(policies: Iterable[Policy], low: float, high: float) -> list[tuple[Policy, float, float]]:
    """Return (policy, start, end) for each interval of epsilon, from `low` to `high`, in which one policy is best."""
    candidates = sorted(policies, key=lambda policy: policy.expected_effort)  # so that ties go to less effort
    current = min(candidates, key=lambda p: round_significant(p.expected_plan_cost + low * p.expected_effort))
    segments: list[tuple[Policy, float, float]] = []
    while True:
        candidates = [policy for policy in candidates if policy.expected_effort < current.expected_effort * (1 - 1e-9)]
        successor = min(candidates, key=lambda p: round_significant(_compute_crossover(current, p)), default=None)
        if successor is None or (crossover := _compute_crossover(current, successor)) >= high * (1 - 1e-9):
            return [*segments, (current, low, high)]
        segments.append((current, low, crossover))
        current, low = successor, crossover
