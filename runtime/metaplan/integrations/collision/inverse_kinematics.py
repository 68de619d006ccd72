"""Inverse kinematics within joint limits, by SciPy's bounded least squares."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from scipy.optimize import least_squares

from ...motion.robot import Configuration
from .geometry import Floats

POSE_TOLERANCE = 1e-4  # of each entry of the transform: metres, or about radians
MAX_EVALUATIONS = 40  # of one attempt; a restart is cheaper than a slow convergence
MIN_RANGE = 1e-12  # SciPy rejects equal bounds

# A link's 4 × 4 pose, and its 6 × n Jacobian: linear and then angular velocity, along the root frame's axes.
LinkState = tuple[Floats, Floats]


def solve_pose(
    compute_state: Callable[[Floats], LinkState],
    target: Floats,
    initial: Floats,
    bounds: tuple[Sequence[float], Sequence[float]],
) -> Configuration | None:
    """Return a configuration within `bounds` whose pose is `target`, or None if the search from `initial` fails."""
    get_state = lru_cache(1)(lambda key: compute_state(np.array(key)))

    def compute_residuals(configuration: Floats) -> Floats:
        return np.ravel((get_state(tuple(configuration))[0] - target)[:3].T)

    def compute_jacobian(configuration: Floats) -> Floats:
        pose, jacobian = get_state(tuple(configuration))
        skews = [[[0, z, -y], [-z, 0, x], [y, -x, 0]] for x, y, z in pose[:3, :3].T.tolist()]  # ω ↦ ω × each axis
        return np.vstack([np.reshape(skews, (9, 3)) @ jacobian[3:], jacobian[:3]])

    limits = bounds[0], np.add(bounds[1], MIN_RANGE)
    result = least_squares(compute_residuals, initial, compute_jacobian, limits, ftol=1e-3, max_nfev=MAX_EVALUATIONS)
    return tuple(np.clip(result.x, *bounds).tolist()) if np.abs(result.fun).max() <= POSE_TOLERANCE else None
