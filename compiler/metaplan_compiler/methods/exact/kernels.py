"""Kernels over the table of information states.

A state is a mixed-radix number: digit i is sub-problem i's outcome bin, and its highest value means unsolved. A solve
lowers a digit, so one ascending pass over slices is a backward induction. The slices of the lowest `row_digits` digits
are too short to vectorize, so they form a *row*, which is updated from a precomputed list of steps.
"""

import numpy as np
from numpy import uint64  # an unsigned index avoids Numba's wraparound check, which would prevent vectorization

from ...utils.arrays import Array, Floats, Ints, compile_kernel


@compile_kernel
def propagate_plan_costs(table: Array, radix: Ints, stride: Ints, row_digits: int) -> None:
    """Set each state to the minimum over itself and its predecessors, in the digits from `row_digits` up."""
    digits = np.zeros(len(radix), np.int64)
    changed_level = len(radix) - 1
    for start in range(0, len(table), stride[row_digits - 1] * radix[row_digits - 1]):
        for level in range(changed_level, row_digits - 1, -1):
            if digits[level] == 0:  # at the start of a block, propagate from its unsolved slice
                size = stride[level]
                source = start + (radix[level] - 1) * size
                for target in range(start, source, size):
                    for i in range(size):
                        table[uint64(target + i)] = min(table[uint64(target + i)], table[uint64(source + i)])
        changed_level = _increment_digits(digits, radix, row_digits)


@compile_kernel
def run_backward_induction(
    table: Array, radix: Ints, stride: Ints, weights: Array, prices: Array, effort: Floats, slack: Floats,
    row_digits: int,
) -> None:  # fmt: skip
    """Replace stopping costs by state values. A solve costs its price, and must fit in `slack` unless that is empty."""

    def update_value(state: int, index: int) -> None:
        if not len(slack) or effort[index] <= slack[state]:
            mean, bin_count, size = prices[uint64(index)], radix[uint64(index)] - 1, stride[uint64(index)]
            if bin_count == 2:
                mean += weights[uint64(index), 0] * table[uint64(state - 2 * size)]
                mean += weights[uint64(index), 1] * table[uint64(state - size)]
            else:
                for digit in range(bin_count):
                    mean += weights[uint64(index), uint64(digit)] * table[uint64(state - (bin_count - digit) * size)]
            table[uint64(state)] = min(table[uint64(state)], mean)

    width = stride[row_digits - 1] * radix[row_digits - 1]
    steps = np.array([(j, i) for j in range(width) for i in range(row_digits) if (j // stride[i] + 1) % radix[i] == 0])
    digits = np.zeros(len(radix), np.int64)
    level = 0
    for start in range(0, len(table), width):
        if level and digits[level] == radix[level] - 1:
            size = stride[level]
            if radix[level] == 3 and not len(slack):  # the common case, in a form that vectorizes
                price, first_weight, second_weight = prices[level], weights[level, 0], weights[level, 1]
                target, first, second = table[start:], table[start - 2 * size :], table[start - size :]
                for i in range(size):
                    target[i] = min(target[i], price + first_weight * first[i] + second_weight * second[i])
            else:
                for state in range(start, start + size):
                    update_value(state, level)
        for step in range(len(steps)):
            update_value(start + steps[step, 0], steps[step, 1])
        level = _increment_digits(digits, radix, row_digits)


@compile_kernel
def find_best_subproblem(
    table: Array, radix: Ints, stride: Ints, weights: Array, prices: Array, effort: Floats, slack: Floats,
    state: int, tolerance: float,
) -> int:  # fmt: skip
    """Return the sub-problem of least effort that attains the value of `state` within a relative `tolerance`, or -1."""
    best = -1
    for index in np.argsort(effort, kind="mergesort")[::-1]:
        bin_count, size = radix[index] - 1, stride[index]
        if state // size % radix[index] == bin_count and (not len(slack) or effort[index] <= slack[state]):
            terms = (table[state - bin_count * size : state : size] * weights[index, :bin_count]).astype(np.float64)
            # Prices can cancel values, so the rounding error is relative to the terms and not to their sum.
            mean, scale = prices[index] + terms.sum(), prices[index] + np.abs(terms).sum()
            best = index if mean - tolerance * scale <= table[state] else best
    return best


@compile_kernel
def _increment_digits(digits: Ints, radix: Ints, level: int) -> int:
    """Increment the digit at `level` with carry, and return the highest level that changed."""
    while level < len(radix) and digits[level] == radix[level] - 1:
        digits[level] = 0
        level += 1
    if level < len(radix):
        digits[level] += 1
    return level
