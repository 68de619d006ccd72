"""The motion planner against OMPL's RRTConnect in MotionBenchMaker's scenes, with Pinocchio's checks on meshes.

Trained planners and tuned ranges are cached in `build/meshes`.
"""

import argparse
import json
import sys
from functools import cache, partial
from importlib.metadata import distribution
from math import inf
from pathlib import Path
from time import monotonic, process_time

import numpy as np
import pandas as pd
from common import BUILD, check_target, compute_geometric_mean, main, print_table
from ompl_peer import OMPL_PEERS, RANGES, TIMEOUT, Run, run_ompl
from scipy.spatial.transform import Rotation
from sphere_scenes import DIRECTORY, list_families, load_problems

import metaplan
from metaplan.integrations.pinocchio import PinocchioRobot
from metaplan.integrations.scene import Box, Cylinder, Pose, Scene
from metaplan_compiler.motion import compile_planner

EPSILON, RESOLUTION = 0.001, 0.05
FINGER_POSITION = 0.065  # as in the data set's own robot
TUNING_COUNT = 25
CACHE = BUILD / "meshes"
URDF = DIRECTORY / "robot.urdf"  # the same kinematics, with the wider joint limits that the data set's problems use


@cache
def load_robot():
    share = Path(distribution("example-robot-data").locate_file("cmeel.prefix/share"))
    directory = share / "example-robot-data/robots/panda_description"
    return PinocchioRobot(directory / "urdf/panda.urdf", directory / "srdf/panda.srdf", tip="panda_hand")


@cache
def create_untrained():
    return compile_planner(URDF, (), EPSILON, RESOLUTION)


def create_scene(problem):
    shapes, inverse_poses = problem.arrays[-2:]
    obstacles = []
    for index, ((is_cylinder, *half_size), matrix) in enumerate(zip(shapes, np.linalg.inv(inverse_poses))):
        name, size = f"obstacle {index}", 2 * np.array(half_size)
        pose = Pose(matrix[:3, 3], Rotation.from_matrix(matrix[:3, :3]).as_quat())
        obstacles.append(Cylinder(name, half_size[0], size[2], pose) if is_cylinder else Box(name, size, pose))
    return Scene(obstacles, joint_positions={"panda_finger_joint1": FINGER_POSITION})


def iterate_problems(family, split, count):
    """Yield those of the first `count` problems whose ends are valid. That check builds the checker's data."""
    for problem in load_problems(family, split)[:count]:
        checker = load_robot().create_checker(create_scene(problem))
        if checker(problem.start) and checker(problem.goal):
            yield {"is_valid": checker, "start": problem.start, "goal": problem.goal}


def run_planner(name, planner, problem):
    start_time = process_time()
    result = planner.plan(**problem, deadline=monotonic() + TIMEOUT, max_checks=10**9)
    return {name: Run(process_time() - start_time if result else TIMEOUT, result.check_count, result.length)}


def measure_check_seconds(planner, problem):
    """Return the time of the checks alone, by repeating those that `planner` makes."""
    is_valid, configurations = problem["is_valid"], []
    planner.plan(lambda values: configurations.append(values) or is_valid(values), problem["start"], problem["goal"])
    start_time = process_time()
    for configuration in configurations:
        is_valid(configuration)
    return process_time() - start_time


def tune_range(family):
    """Return the range with which RRTConnect and its simplification are fastest on training problems."""
    path = CACHE / f"{family}-range.json"
    if not path.exists():
        problems = iterate_problems(family, "train", TUNING_COUNT)
        runs = np.array(
            [[list(run_ompl(create_untrained(), value, problem).values()) for value in RANGES] for problem in problems]
        )
        path.write_text(json.dumps(dict(zip(RANGES, runs[..., 0].mean(axis=(0, 2)).tolist()))))
    seconds = json.loads(path.read_text())
    return float(min(seconds, key=seconds.get))


def train_planner(family, options):
    directory = CACHE / f"{family}-{options.train}"
    if options.retrain or not list(directory.glob("*.msgpack")):
        problems = iterate_problems(family, "train", options.train)
        compile_planner(URDF, problems, EPSILON, RESOLUTION, output=directory, workers=options.workers, quiet=True)
    return metaplan.load(directory, epsilon=EPSILON)


def run_family(family, options):
    """Return a row for each test problem and planner. The planners take turns to run first."""
    planner, step_range, rows = train_planner(family, options), tune_range(family), []
    runners = [
        partial(run_planner, "trained", planner),
        partial(run_planner, "untrained", create_untrained()),
        partial(run_ompl, planner, step_range),
    ]
    for index, problem in enumerate(iterate_problems(family, "test", options.test)):
        runners = [*runners[1:], runners[0]]
        runs = {name: run for runner in runners for name, run in runner(problem).items()}
        shared = {"family": family, "problem": index, "range": step_range}
        shared |= {"is_solved_by_all": all(run.length < inf for run in runs.values())}
        shared |= {"trained_check_seconds": measure_check_seconds(planner, problem)}
        rows += [{"planner": name, **run._asdict(), **shared} for name, run in runs.items()]
    return rows


def summarize_runs(runs):
    """Lengths are over the problems that every planner solved."""
    return pd.Series(
        {
            "mean_ms": 1e3 * runs["seconds"].mean(),
            "p95_ms": 1e3 * runs["seconds"].quantile(0.95),
            "mean_checks": runs["check_count"].mean(),
            "mean_length": runs["length"][runs["is_solved_by_all"]].mean(),
            "timeouts": (runs["length"] == inf).sum(),
        }
    )


def print_frame(title, frame):
    print_table(title, [["", *frame.columns], *frame.itertuples()])


def compare_planners(options):
    CACHE.mkdir(exist_ok=True)
    runs = pd.DataFrame([row for family in options.families for row in run_family(family, options)])
    runs.to_csv(CACHE / "runs.csv", index=False)
    groups = {name: group.groupby("family") for name, group in runs.groupby("planner")}
    tables = {name: group.apply(summarize_runs) for name, group in groups.items()}
    trained, check_ms = tables["trained"], 1e3 * groups["trained"]["trained_check_seconds"].mean()
    columns = {"check_us": 1e3 * check_ms / trained["mean_checks"], "own_ms": trained["mean_ms"] - check_ms}
    title = (
        f"Trained on those of the first {options.train} problems with valid ends, and tested on those of {options.test}"
    )
    print_frame(title, trained.assign(**columns, problems=groups["trained"].size()))
    print("\nRRTConnect's tuned ranges:", runs.groupby("family")["range"].first().to_dict())
    for name, limit in (("untrained", 0.4), *((peer, 0.1) for peer in OMPL_PEERS)):
        print_frame(name, tables[name])
        ratios = (trained / tables[name]).drop(columns="timeouts")
        ratios.loc["geometric mean"] = means = ratios.apply(compute_geometric_mean)
        print_frame(f"Trained over {name}", ratios)
        check_target(f"mean time over {name} at most {limit}", means["mean_ms"], means["mean_ms"] <= limit)
        check_target(f"mean length over {name} at most 1", means["mean_length"], means["mean_length"] <= 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", type=int, default=400, help="training problems of each family (default: all 400)")
    parser.add_argument("--test", type=int, default=200, help="test problems of each family (default: all 200)")
    parser.add_argument("--families", nargs="+", choices=list_families(), default=list_families())
    parser.add_argument("--workers", type=int, help="processes for training")
    parser.add_argument("--retrain", action="store_true", help="replace the cached planners")
    options, sys.argv[1:] = parser.parse_args(), []
    main(lambda: compare_planners(options))
