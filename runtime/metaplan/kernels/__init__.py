"""Hot loops over flat arrays, which Cython compiles with the types in the `.pxd` files.

Compiled and interpreted results must be bit-identical. Compiled code checks bounds, and does not import Cython.
"""

from contextlib import suppress

# Compiled modules import Cython's shared support module from C, where PyInstaller's import analysis cannot see it.
with suppress(ImportError):  # the uncompiled runtime has no such module
    from . import _cython  # type: ignore[attr-defined,unused-ignore]  # noqa: F401
