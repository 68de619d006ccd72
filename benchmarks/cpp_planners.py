"""The OMPL planner against RRTConnect, Lightning and Thunder, from C++, on MotionBenchMaker's problems for a Panda.

All share one checker: the arm's spheres, with a busy wait that gives each check a fixed duration. Time is CPU time.
The peers get the same training problems, and the settings that are fastest on a part of those. Their paths get one
pass of reduceVertices and shortcutPath. Lightning and Thunder run recall and RRTConnect on two threads, so each is
timed as the faster of the two, with no overhead.
"""

import json
import sys
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
from common import BUILD, check_target, compute_geometric_mean, main, print_table
from cpp_timing import run_benchmark_program
from sphere_scenes import DIRECTORY, list_families, load_problems, load_robot

from metaplan_compiler.motion import compile_planner

OUTPUT = BUILD / "cpp-planners"
PLANNERS = ("metaplan", "untrained", "RRTConnect", "Lightning", "Thunder")
MAX_TIME_RATIOS = {"RRTConnect": 0.15, "Lightning": 0.5, "Thunder": 0.5}
METRICS = ("ms", "95th percentile", "ms to a path", "checks", "length", "unsolved", "fail check()")


def parse_arguments():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", help="by default, all seven")
    parser.add_argument("--train", type=int, default=400, help="training problems per family")
    parser.add_argument("--validation", type=int, default=50, help="of those, how many select the peers' settings")
    parser.add_argument("--test", type=int, default=200, help="test problems per family")
    parser.add_argument("--check-microseconds", type=float, default=50.0)
    parser.add_argument("--timeout", type=float, default=10.0, help="in seconds")
    parser.add_argument("--thunder-radii", type=float, nargs="+", default=[0.05, 0.1], help="over the extent")
    parser.add_argument("--planners", type=Path, help="has a planner for each family, compiled from --train problems")
    return parser.parse_args()


def list_input_rows(*problem_sets):
    """Return the robot and each of `problem_sets`, as cpp_programs/planners.cpp reads them."""
    model, (origins, _, spheres, pairs) = json.loads((DIRECTORY / "robot.json").read_text()), load_robot()
    rows = [len(origins), np.c_[origins.reshape(-1, 16), model["axes"]], len(spheres), spheres, len(pairs), pairs]
    rows.append(np.c_[model["lower"], model["upper"]])
    for problems in problem_sets:
        rows.append(len(problems))
        for problem in problems:
            shapes, inverse_poses = problem.arrays[-2:]
            rows += [problem.start, problem.goal, len(shapes), np.c_[shapes, inverse_poses.reshape(-1, 16)]]
    return rows


def measure_family(family, options):
    """Print and return each planner's `METRICS`. Lengths are over the problems that all of them solved."""
    training, test = load_problems(family, "train")[: options.train], load_problems(family, "test")[: options.test]
    directory = (options.planners or OUTPUT) / family
    if not options.planners:
        run_benchmark_program("planners", list_input_rows(training), "compile", DIRECTORY / "robot.urdf", directory)
    settings = 1e-6 * options.check_microseconds, options.timeout, options.validation, *options.thunder_radii
    rows = list_input_rows(training, test)
    lines = run_benchmark_program("planners", rows, "time", directory, OUTPUT / "untrained", *settings)
    trials = np.loadtxt(lines, usecols=range(1, 6)).reshape(-1, len(PLANNERS), 5)
    first_seconds, seconds, checks, lengths, is_invalid = trials.transpose(2, 0, 1)
    is_solved = np.isfinite(lengths)
    milliseconds = 1e3 * np.array([seconds.mean(0), np.percentile(seconds, 95, axis=0), first_seconds.mean(0)])
    outcomes = checks.mean(0), lengths[is_solved.all(1)].mean(0), (~is_solved).sum(0), is_invalid.sum(0)
    metrics = np.array([*milliseconds, *outcomes]).T
    print_table(family, [["", *METRICS], *([name, *row] for name, row in zip(PLANNERS, metrics.tolist()))])
    print(*(line for line in lines if line.startswith("#")), sep="\n", flush=True)
    return metrics


def compare_planners(options):
    compile_planner(DIRECTORY / "robot.urdf", output=OUTPUT / "untrained")
    metrics = np.array([measure_family(family, options) for family in options.families or list_families()])
    ratios = {
        name: [compute_geometric_mean(column) for column in (metrics[:, 0, :5] / metrics[:, index, :5]).T]
        for index, name in enumerate(PLANNERS[1:], 1)
    }
    rows = [[name, *row] for name, row in ratios.items()]
    print_table("metaplan over each, in the geometric mean of the families", [["", *METRICS[:5]], *rows])
    for name, limit in MAX_TIME_RATIOS.items():
        check_target(f"at most {limit} of {name}'s mean time", ratios[name][0], ratios[name][0] <= limit)
    check_target("no path fails check()", count := int(metrics[:, :2, -1].sum()), count == 0)


if __name__ == "__main__":
    options, sys.argv[1:] = parse_arguments(), []  # `main` would read the arguments as names of sections
    main(lambda: compare_planners(options))
