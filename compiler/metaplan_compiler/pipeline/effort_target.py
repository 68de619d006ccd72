"""Finds the epsilon whose policy spends a given mean effort.

A proxy, the untuned fallback on held-out worlds, is cheap to measure at any epsilon. It proposes the first epsilon,
and its curve, scaled to the latest compile, proposes the next until two compiles bracket the target.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from math import inf, sqrt

import numpy as np

from metaplan import Policy
from metaplan.compiler_api import NO_TREE

from ..estimators.priors import INDEX_FALLBACK, PriorEstimator
from ..estimators.training_set import TrainingSet
from ..evaluation.certificate import has_comparable_metrics
from ..methods.preprocessing import make_training_worlds
from ..problem.worlds import Worlds
from ..readers.problem_file import Problem
from ..simulation.simulator import make_policy_planner, simulate_planner
from ..utils.errors import ProblemError
from ..utils.time_limit import is_deadline_exceeded, limit_fraction
from .provenance import append_note

TOLERANCE = 0.05  # of the target
MAX_COMPILES = 6
EXPECTED_COMPILE_COUNT = 3  # the time limit is divided among this many
PROXY_TIME_FRACTION = 0.2
PROXY_WORLD_COUNT = 40
EPSILON_RANGE = 1e5  # the search covers this factor on each side of the mean cost per unit of effort
MIN_BRACKET_RATIO = 1.1  # of two epsilons, below which the effort is taken to jump between them
MIN_STEP_RATIO = 1.25  # between the epsilons of two compiles on the same side of the target
MIN_INTERPOLATION_FRACTION = 0.2  # of a bracket, on a log scale


class _EffortProxy:
    """The mean effort of the fallback as a function of epsilon. Its beliefs are fitted once."""

    def __init__(self, problem: Problem, seed: int) -> None:
        worlds = make_training_worlds(problem, seed)[0]
        self._unit_price = problem.objective_spec.create_objective(1.0).price
        center = _estimate_cost_per_effort(worlds) / self._unit_price
        self.min_epsilon, self.max_epsilon = _round(center / EPSILON_RANGE), _round(center * EPSILON_RANGE)
        self._training, self._validation = next(TrainingSet(problem, worlds, 0, seed).generate_folds(PROXY_WORLD_COUNT))
        self._estimator = PriorEstimator(self._training)
        self.measure_effort = cache(self._simulate_effort)

    def _simulate_effort(self, epsilon: float) -> float:
        priors = self._estimator.build_priors(replace(INDEX_FALLBACK, extra_price=epsilon * self._unit_price))
        policy = replace(self._training, epsilon=epsilon).make_policy(NO_TREE, priors)
        efforts = simulate_planner(make_policy_planner(policy), self._validation).effort
        return float(efforts.mean()) if len(efforts) else 0.0

    def find_epsilon(self, effort: float, low: float, high: float) -> float:
        """Return an epsilon from `low` to `high` that spends about `effort`, by bisection on a log scale."""
        limits = low, high
        while high > MIN_BRACKET_RATIO * low:
            middle = _round(sqrt(low * high))
            measured = self.measure_effort(middle)
            if abs(measured - effort) <= TOLERANCE / 2 * effort or is_deadline_exceeded():
                return middle
            low, high = (middle, high) if measured > effort else (low, middle)
        return low if low == limits[0] else high


def _round(epsilon: float) -> float:
    return float(f"{epsilon:.3g}")


def _estimate_cost_per_effort(worlds: Worlds) -> float:
    offers = np.array([(offer.cost, offer.effort) for offer in worlds.iter_offers()]).reshape(-1, 2)
    costs, efforts = np.r_[worlds.cost[worlds.cost < inf], offers[:, 0]], np.r_[worlds.effort.ravel(), offers[:, 1]]
    return float((np.abs(costs).sum() / max(len(costs), 1) or 1.0) / (np.nanmean(efforts) or 1.0))


def _interpolate_epsilon(above: Policy, below: Policy, target: float) -> float:
    """Return the epsilon for `target`, if effort is linear in log(epsilon) between the two policies."""
    fraction = (above.expected_effort - target) / (above.expected_effort - below.expected_effort)
    fraction = min(max(fraction, MIN_INTERPOLATION_FRACTION), 1 - MIN_INTERPOLATION_FRACTION)
    return _round(above.epsilon * (below.epsilon / above.epsilon) ** fraction)


def _propose_epsilon(proxy: _EffortProxy, policies: list[Policy], target: float) -> float | None:
    """Return the next epsilon to compile after `policies`, or None if no other can come nearer to `target`."""
    if not policies:
        return proxy.find_epsilon(target, proxy.min_epsilon, proxy.max_epsilon)
    above = [policy for policy in policies if policy.expected_effort > target]
    below = [policy for policy in policies if policy.expected_effort <= target]
    if above and below:
        pair = max(above, key=lambda policy: policy.epsilon), min(below, key=lambda policy: policy.epsilon)
        is_narrow = pair[1].epsilon < MIN_BRACKET_RATIO * pair[0].epsilon
        return None if is_narrow else _interpolate_epsilon(*pair, target)
    latest, limit = policies[-1], proxy.max_epsilon if above else proxy.min_epsilon
    if latest.epsilon == limit or len(policies) == MAX_COMPILES - 1:  # the limit decides whether it is reachable
        return None if latest.epsilon == limit else limit
    step = MIN_STEP_RATIO ** (len(policies) ** 2)
    nearest = _round(min(latest.epsilon * step, limit) if above else max(latest.epsilon / step, limit))
    scale = proxy.measure_effort(latest.epsilon) / latest.expected_effort if latest.expected_effort else 1.0
    return proxy.find_epsilon(target * scale, *sorted((nearest, limit)))


def compile_for_effort(problem: Problem, target: float, seed: int, compile_at: Callable[[float], Policy]) -> Policy:
    """Return the result of `compile_at` whose mean effort is nearest to `target`, and at most `TOLERANCE` above it.

    Raises `ProblemError` if every epsilon spends more, or if epsilon is not the price of effort in `problem`.
    """
    if problem.objective_spec.kind == "custom" or problem.objective_spec.moving:
        cause = "moving = true" if problem.objective_spec.moving else "a custom objective"
        raise ProblemError(f"{problem.name} has {cause}, so epsilon cannot be chosen for a mean effort; pass epsilon")
    proxy, policies = _EffortProxy(problem, seed), list[Policy]()
    while len(policies) < MAX_COMPILES and not (policies and is_deadline_exceeded()):
        with limit_fraction(PROXY_TIME_FRACTION):
            epsilon = _propose_epsilon(proxy, policies, target)
        if epsilon is None:
            break
        with limit_fraction(1 / max(EXPECTED_COMPILE_COUNT - len(policies), 2)):
            policies.append(policy := compile_at(epsilon))
        if not has_comparable_metrics(policy):
            raise ProblemError(f"time ran out before the mean effort of {problem.name} was measured; raise the limit")
        if abs(policy.expected_effort - target) <= TOLERANCE * target:
            return append_note(policy, f"Epsilon was chosen for a mean effort of {target:g} ± {TOLERANCE:.0%}.")
    return _select_nearest(problem, policies, target, proxy)


def _select_nearest(problem: Problem, policies: list[Policy], target: float, proxy: _EffortProxy) -> Policy:
    """Return the policy that spends the most under `target`, with a note on why it misses."""

    def format_effort(policy: Policy) -> str:
        return f"{policy.expected_effort:.4g}, at epsilon {policy.epsilon:g}"

    above = [policy for policy in policies if policy.expected_effort > target]
    next_above = min(above, key=lambda policy: policy.expected_effort, default=None)
    if next_above and len(above) == len(policies):
        is_exhausted = policies[-1].epsilon == proxy.max_epsilon
        cause = "is out of reach" if is_exhausted else "was not reached in the time limit"
        least = f"the least that a policy spent is {format_effort(next_above)}"
        raise ProblemError(f"a mean effort of {target:g} {cause} for {problem.name}: {least}")
    below = [policy for policy in policies if policy.expected_effort <= target]
    best = max(below, key=lambda policy: policy.expected_effort)
    if next_above:
        cause = f"The next policy that was found spends {format_effort(next_above)}."
    elif policies[-1].epsilon == proxy.min_epsilon:
        cause = "No policy spent more, even where effort is almost free."
    else:
        cause = "Time ran out before a lower epsilon was tried."
    return append_note(best, f"It spends a mean effort of {best.expected_effort:.4g}, not {target:g}. {cause}")
