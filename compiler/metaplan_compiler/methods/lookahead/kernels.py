"""Numba kernels of the teacher for sampled worlds. `offsets` and `indices` are plans in CSR form."""

import numpy as np
from numpy import uint64

from ...utils.arrays import Array, Floats, Ints, compile_kernel

MAX_NEGATIVE_LOG_WEIGHT = 7.0  # beyond this, a world or a plan is ignored
MAX_WEIGHTED_WORLDS, MIN_TIED_WORLDS = 150, 40  # the maximum is lifted if at least `MIN_TIED_WORLDS` match best


@compile_kernel
def count_mismatches(results_by_test: Array, tests: Ints, results: Ints) -> Array:
    """Return, for each world, the count of `tests` whose result there differs from `results`."""
    counts = np.zeros(results_by_test.shape[1], np.int32)
    for i in range(len(tests)):
        row, result = results_by_test[tests[i]], np.uint8(results[i])
        for world in range(len(counts)):
            counts[world] += row[world] ^ result
    return counts


@compile_kernel
def compute_world_weights(mismatches: Array, decay: float) -> tuple[Ints, Array]:
    """Return the rows of the best-matching worlds, and their weights exp(-`decay` × excess mismatches)."""
    excess = mismatches - mismatches.min()
    rows = np.flatnonzero(excess * decay < MAX_NEGATIVE_LOG_WEIGHT)
    if len(rows) > MAX_WEIGHTED_WORLDS and (excess == 0).sum() < MIN_TIED_WORLDS:
        rows = rows[np.argsort(excess[rows], kind="mergesort")[:MAX_WEIGHTED_WORLDS]]
    return rows, np.exp(-decay * excess[rows]).astype(np.float32)


@compile_kernel
def sum_weighted_rows(table: Array, rows: Ints, weights: Array) -> Array:
    """Return `weights @ table[rows]` in single precision, without copying the rows."""
    sums = np.zeros(table.shape[1], np.float32)
    for i in range(len(rows)):
        row, weight = table[rows[i]], weights[i]
        for column in range(len(sums)):
            sums[column] += weight * np.float32(row[column])
    return sums


@compile_kernel
def blend_probabilities(posterior: Floats, sums: Array, mass: float, smoothing: float, weight: float) -> Floats:
    """Return the geometric interpolation, by `weight`, from `posterior` to the smoothed frequencies `sums / mass`."""
    blend = np.empty(len(posterior))
    for i in range(len(posterior)):
        mean = (sums[i] + smoothing * posterior[i]) / (mass + smoothing)
        blend[i] = mean if weight == 1 else posterior[i] * np.float32(mean / posterior[i]) ** np.float32(weight)
    return blend


@compile_kernel
def score_plans(
    offsets: Ints, indices: Ints, proposal: Ints, cost: Floats, effort_cost: Floats, log_marginals: Floats,
    joint: Floats, risk_weight: float, exponent: float, joint_weight: float, smoothing: float, mass: float,
    score_all: bool,
) -> tuple[Floats, Floats]:  # fmt: skip
    """Return each plan's score, with `proposal` last, and the part of it that is a surcharge for effort and risk.

    A plan's probability is interpolated by `joint_weight` from the product of marginals to `joint / mass`, its weighted
    frequency. Unless `score_all` is set, a plan that cannot be the best scores infinity.
    """
    scores, surcharges = np.full(len(joint), np.inf), np.full(len(joint), np.inf)
    bound = np.inf
    for plan in range(len(joint) - 1, -1, -1):
        total = surcharge = log_product = log_min = cost_at_risk = 0.0
        is_in_library = plan < len(joint) - 1
        for i in range(offsets[plan], offsets[plan + 1]) if is_in_library else range(len(proposal)):
            index = uint64(indices[uint64(i)] if is_in_library else proposal[i])
            total += cost[index]
            if total + surcharge >= bound:
                break
            surcharge += effort_cost[index]
            log_product += log_marginals[index]
            if log_marginals[index] < log_min:
                log_min, cost_at_risk = log_marginals[index], effort_cost[index]
        if total + surcharge < bound:
            if log_min < 0:
                frequency = (joint[plan] + smoothing * np.exp(log_product)) / (mass + smoothing)
                log_blend = joint_weight * min(log_min, np.log(frequency + 1e-30)) + (1 - joint_weight) * log_product
                surcharge += risk_weight * cost_at_risk * (np.exp(-exponent * log_blend) - 1) / exponent
            scores[plan], surcharges[plan] = total + surcharge, surcharge
            bound = bound if score_all else min(bound, total + surcharge)
    return scores, surcharges


@compile_kernel
def assign_plans(plan_costs: Array, surcharges: Floats, rows: Ints) -> Ints:
    """Return the plan with the minimum cost plus surcharge in each of the worlds `rows`, or -1."""
    candidates, plans = np.flatnonzero(surcharges < np.inf), np.full(len(rows), -1)
    for i in range(len(rows)):
        costs, min_cost = plan_costs[rows[i]], np.inf
        for plan in candidates:
            if costs[plan] + surcharges[plan] < min_cost:
                min_cost, plans[i] = costs[plan] + surcharges[plan], plan
    return plans


@compile_kernel
def compute_split_statistics(
    results: Array, rows: Ints, weights: Array, plans: Ints, offsets: Ints, indices: Ints
) -> tuple[Floats, Array]:
    """Return, for each test, the weight of the worlds whose plan uses it, and its within-plan variance."""
    usage, variance = np.zeros(results.shape[1]), np.zeros(results.shape[1], np.float32)
    order, start = np.argsort(plans, kind="mergesort"), 0
    for end in range(1, len(order) + 1):
        plan = plans[order[start]]
        if end == len(order) or plans[order[end]] != plan:
            group = order[start:end]
            mass = weights[group].sum()
            if plan >= 0:
                for index in indices[offsets[plan] : offsets[plan + 1]]:
                    usage[index] += mass
            if len(group) > 1:
                sums = sum_weighted_rows(results, rows[group], weights[group])
                for test in range(len(sums)):
                    variance[test] += sums[test] * (1 - sums[test] / mass)
            start = end
    return usage, variance


@compile_kernel
def compute_plan_usage(offsets: Ints, indices: Ints, gaps: Floats, bandwidth: float, size: int) -> Floats:
    """Return, for each of `size` sub-problems, the sum of exp(-gap / `bandwidth`) over the plans that use it."""
    usage = np.zeros(size)
    for plan in range(len(gaps)):
        if gaps[plan] < MAX_NEGATIVE_LOG_WEIGHT * bandwidth:
            weight = np.exp(-gaps[plan] / bandwidth)
            for index in indices[offsets[plan] : offsets[plan + 1]]:
                usage[index] += weight
    return usage
