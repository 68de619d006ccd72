"""Compiles each module that has a `.pxd` file. Where that fails, as with no C compiler, the plain source is used."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

RUNTIME = Path("runtime")
SHARED = "metaplan.kernels._cython"  # Cython's own support code, which each module would otherwise repeat
DIRECTIVES = {
    "language_level": 3,
    "annotation_typing": False,  # the annotations are for mypy, and the .pxd files for Cython
}
# Kernels count in C's numbers, and a negative index is an error. Indices are checked.
KERNEL_DIRECTIVES = {
    "auto_pickle": False,
    "infer_types": True,
    "wraparound": False,
    "initializedcheck": False,
    "cdivision": True,
    "cpow": True,
}
# Fused multiplication would round differently from Python.
# No flag may select an instruction set: wheels run on the architecture's baseline. Loop unswitching moves the
# run-time test for POPCNT out of the loops in kernels/inference/bitsets.
FLAGS = ["-g0", "-w", "-fno-math-errno", "-fno-semantic-interposition", "-ffp-contract=off"]
KERNEL_OPTIMIZATION = ["-O2", "-funroll-loops", "-funswitch-loops", "-ftree-vectorize"]


class AllOrNone(build_ext):
    """The modules call each other directly, so the two forms cannot be mixed."""

    def build_extensions(self):
        self.parallel = True
        super().build_extensions()
        built = [Path(self.get_ext_fullpath(extension.name)) for extension in self.extensions]
        if not all(path.exists() for path in built):
            for path in built:
                path.unlink(missing_ok=True)


def create_extensions(types, directives, optimization, *more):
    """Cythonize the module of each `.pxd` file in `types`. An optimization level in CFLAGS replaces `optimization`."""
    has_level = any(flag.startswith("-O") for flag in os.environ.get("CFLAGS", "").split())
    flags = FLAGS if has_level else [*FLAGS, *optimization]
    sources = [path.with_suffix(".py") for path in types]
    modules = {".".join(path.relative_to(RUNTIME).with_suffix("").parts): path.as_posix() for path in sources}
    extensions = cythonize(
        [Extension(name, [source], extra_compile_args=flags) for name, source in [*modules.items(), *more]],
        build_dir="build/cython",
        include_path=[str(RUNTIME)],
        compiler_directives=directives,
        shared_utility_qualified_name=SHARED,
        quiet=True,
    )
    for extension in extensions:
        extension.optional = True
    return extensions


kernels = sorted(RUNTIME.glob("*/kernels/**/*.pxd"))
others = sorted(set(RUNTIME.rglob("*.pxd")) - set(kernels))
Path("build/cython").mkdir(parents=True, exist_ok=True)
setup(
    ext_modules=[
        *create_extensions(
            kernels, DIRECTIVES | KERNEL_DIRECTIVES, KERNEL_OPTIMIZATION, (SHARED, "build/cython/_cython.c")
        ),
        *create_extensions(others, DIRECTIVES, ["-O1"]),
    ],
    cmdclass={"build_ext": AllOrNone},
)
