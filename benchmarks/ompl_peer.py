"""OMPL's RRTConnect in C++, on a Python checker. It needs a C++ compiler, pkg-config and OMPL's headers."""

import ctypes
import shlex
import subprocess
import sysconfig
from functools import cache
from math import inf
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import BUILD

TIMEOUT, RANGES = 10.0, (0.25, 0.5, 1.0, 2.0)
OMPL_PEERS = ("OMPL with reduceVertices", "OMPL with simplify")  # the cheapest simplification, and one full round


class Run(NamedTuple):
    seconds: float  # of CPU time
    check_count: float
    length: float


@cache
def load_ompl():
    source, library = (
        Path(__file__).with_name("ompl_peer.cpp"),
        BUILD / f"ompl_peer{sysconfig.get_config_var('EXT_SUFFIX')}",
    )
    if not library.exists() or library.stat().st_mtime < source.stat().st_mtime:
        flags = shlex.split(subprocess.check_output(["pkg-config", "--cflags-only-I", "--libs", "ompl"], text=True))
        options = ["-std=c++17", "-O2", "-shared", "-fPIC", f"-I{sysconfig.get_path('include')}"]
        subprocess.run(["c++", *options, source, "-o", library, *flags], check=True)
    ompl, array = ctypes.PyDLL(library), np.ctypeslib.ndpointer(float)
    ompl.plan_path.argtypes = [ctypes.py_object, ctypes.c_int, array, *[ctypes.c_double] * 3, array]
    ompl.set_seed(1)
    return ompl


def run_ompl(planner, step_range, problem):
    """Return a `Run` for each of `OMPL_PEERS`, within the limits and at the resolution of `planner`."""
    robot, results = planner.robot, np.array([Run(TIMEOUT, np.nan, inf)] * len(OMPL_PEERS))
    rows = np.array([robot.lower, robot.upper, problem["start"], problem["goal"]])
    load_ompl().plan_path(problem["is_valid"], rows.shape[1], rows, planner.resolution, step_range, TIMEOUT, results)
    return {name: Run(*row) for name, row in zip(OMPL_PEERS, results.tolist())}
