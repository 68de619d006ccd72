"""Helpers of the Numba kernels that simulate greedy policies.

Numba's cache does not notice edits to these functions: after one, touch the files that import them.
"""

from metaplan.compiler_api import numerics

from ..utils.arrays import Floats, Ints, compile_kernel

SOLVED_URGENCY = -1.0
is_at_most = compile_kernel(numerics.is_at_most)


@compile_kernel
def select_max_urgency(plan: Ints, urgencies: Floats) -> int:
    """Return the first index in `plan` with the maximum of `urgencies`, or -1 if all are solved."""
    selected, max_urgency = -1, SOLVED_URGENCY
    for index in plan:
        if urgencies[index] > max_urgency:
            selected, max_urgency = index, urgencies[index]
    return selected
