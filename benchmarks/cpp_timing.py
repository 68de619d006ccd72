"""Builds the benchmarks' C++ programs, and times `MotionPlanner::plan` from C++."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from common import ROOT

sys.path.append(str(ROOT / "tests" / "cpp"))
from building import build_program as build_program


def format_rows(rows):
    """Return the input of a C++ program: a line for each row, which is a number or an array of them."""
    return "\n".join(" ".join(map(repr, np.ravel(row).astype(float).tolist())) for row in rows)


def run_benchmark_program(name, rows, *arguments):
    """Return the lines that the program `name` of cpp_programs/ prints for the input `rows`."""
    command = [build_program("benchmarks/cpp_programs", name), *map(str, arguments)]
    return subprocess.check_output(command, input=format_rows(rows), text=True).splitlines()


def time_cpp_plans(planner, problems, check_seconds=0.0, repeat_count=3):
    """Return a row for each problem: the least CPU milliseconds of `plan` from C++, its checks and its path's length.

    A problem has `is_valid`, `start` and one `goal`. The C++ checker looks up the results of the same query in Python,
    and waits until the check has taken `check_seconds`. So with 0, the time is the planner's own.
    """
    rows = []
    for problem in problems:
        recorded = {}

        def record_check(configuration, problem=problem, recorded=recorded):
            return recorded.setdefault(configuration, problem.is_valid(configuration))

        planner.plan(record_check, problem.start, problem.goal)
        rows += [len(recorded), problem.start, problem.goal, [[*key, value] for key, value in recorded.items()]]
    with TemporaryDirectory() as directory:
        (path := Path(directory, "planner.msgpack")).write_bytes(planner.to_bytes())
        lines = run_benchmark_program("timing", rows, "plan", path, check_seconds, repeat_count)
    return np.loadtxt(lines, ndmin=2) * [1e3, 1, 1]
