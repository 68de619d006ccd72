"""Shared benchmark utilities: tables, targets, timers and the command line."""

import os
import platform
import sys
import timeit
from pathlib import Path
from time import perf_counter

import numpy as np

from metaplan_compiler.utils.formatting import format_table
from metaplan_compiler.utils.statistics import compute_confidence_half_width

ROOT = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("METAPLAN_DATA", ROOT.parent / "shared" / "data"))
BUILD = ROOT / "build"

sys.path.append(str(ROOT / "examples"))  # for the `domains` package

_missed_targets = []


def print_table(title, rows):
    cells = [[f"{cell:.4g}" if isinstance(cell, float) else cell for cell in row] for row in rows]
    print(f"\n{title}\n{format_table(cells)}", flush=True)


def check_target(description, value, is_met):
    """Print a target and its measured `value`. Unless `is_met`, `main` exits with status 1."""
    print(
        f"{'met   ' if is_met else 'MISSED'} {description}: {f'{value:.4g}' if isinstance(value, float) else value}",
        flush=True,
    )
    if not is_met:
        _missed_targets.append(description)


def compute_paired_difference(values, baseline_values):
    """Return mean(values - baseline_values), and the half-width of its 95% confidence interval."""
    differences = np.asarray(values, float) - np.asarray(baseline_values, float)
    return float(differences.mean()), compute_confidence_half_width(differences)


def compute_geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def time_call(function, *arguments, **keywords):
    """Return the seconds that a call takes, and its result."""
    start_time = perf_counter()
    result = function(*arguments, **keywords)
    return perf_counter() - start_time, result


def measure_min_seconds(function, number=1, repeat=5):
    """Return the seconds per call, as the minimum over `repeat` measurements."""
    return min(timeit.repeat(function, number=number, repeat=repeat)) / number


def get_roadmap_directory():
    if not (DATA / "roadmaps" / "peers.csv").exists():
        sys.exit(f"{DATA}/roadmaps has no peers.csv; set METAPLAN_DATA as docs/benchmarks.md describes")
    return DATA / "roadmaps"


def main(*sections, optional=()):
    """Run the sections named on the command line, or else `sections`. `measure_x` is selected by the name `x`."""
    sections_by_name = {section.__name__.removeprefix("measure_"): section for section in (*sections, *optional)}
    if unknown := set(sys.argv[1:]) - set(sections_by_name):
        sys.exit(f"unknown section {min(unknown)!r}; the sections are {', '.join(sections_by_name)}")
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    BUILD.mkdir(exist_ok=True)
    for section in [sections_by_name[name] for name in sys.argv[1:]] or sections:
        section()
    sys.exit(1 if _missed_targets else 0)
