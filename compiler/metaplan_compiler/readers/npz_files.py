"""NumPy's .npz files, and the migration of those in earlier formats."""

import zlib
from math import prod
from pathlib import Path
from tokenize import TokenError
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.lib.format import read_array_header_1_0, read_array_header_2_0, read_magic

from ..problem.worlds import check_cell_limit
from ..utils.arrays import Array
from ..utils.errors import ProblemError
from .migrations import migrate_arrays
from .schema import validate
from .world_arrays import WorldArrays


def read_npz(path: Path) -> dict[str, Array]:
    """Return the arrays at `path`, or raise `ProblemError`. Headers are checked first, so as not to exhaust memory."""
    try:
        with ZipFile(path) as archive:
            for member in archive.namelist():
                validate(WorldArrays, {member.removesuffix(".npy"): None})
                with archive.open(member) as file:
                    read_header = read_array_header_1_0 if read_magic(file)[0] == 1 else read_array_header_2_0
                    shape, _, dtype = read_header(file)
                if dtype.hasobject:
                    raise ProblemError(f"{member} contains pickled objects, which are never loaded")
                check_cell_limit(prod(shape) * -(-dtype.itemsize // 8), member)
        with np.load(path) as arrays:
            return migrate_arrays(dict(arrays))
    except (OSError, ValueError, EOFError, RuntimeError, SyntaxError, TokenError, BadZipFile, zlib.error) as error:
        prefix = "" if isinstance(error, ProblemError) else "it is not a valid .npz file: "
        raise ProblemError(f"{path}: {getattr(error, 'strerror', None) or f'{prefix}{error}'}") from None
