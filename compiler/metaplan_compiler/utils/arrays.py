"""Array type aliases, array helpers, and the decorator for Numba kernels."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from metaplan.compiler_api import COMPILED

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Array = NDArray[Any]

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])


def compile_kernel(function: FunctionT) -> FunctionT:
    """Compile `function` with Numba, releasing the GIL, caching on disk, and preserving infinity and NaN."""
    import numba

    compiled = numba.njit(nogil=True, fastmath={"reassoc", "contract", "nsz"}, error_model="numpy")(function)
    with suppress(RuntimeError):  # Numba found no writable cache directory
        compiled.enable_caching()
    return cast(FunctionT, compiled)


def compute_scale(values: Array) -> float:
    """Return the median magnitude of the finite, nonzero `values`, or 1 if there are none."""
    magnitudes = np.abs(values[np.isfinite(values) & (values != 0)])
    return float(np.median(magnitudes)) if magnitudes.size else 1.0


def clamp_divisor(effort: Floats) -> Floats:
    """Return `effort` with a small positive lower bound, relative to its scale, for use as a divisor."""
    return np.maximum(effort, 1e-9 * compute_scale(effort))


def to_kernel_array(values: ArrayLike) -> Any:
    """Return `values` flat, as the runtime's kernels take them: a contiguous buffer if compiled, else a list."""
    flat = np.require(np.ravel(values), float, ["C", "W"])
    return flat if COMPILED else flat.tolist()
