"""Trains a motion planner for a UR5's meshes in a picking cell, and compares it with RRT-Connect in new scenes."""

import shutil
from pathlib import Path

from arm_animation import Panel, write_animation
from tqdm import tqdm

from domains.picking_cell import MAX_ACCELERATION, TIP, URDF, generate_problem
from metaplan.integrations.trajectories import compute_trajectory
from metaplan_compiler.motion import compile_planner, evaluate_planner, write_planner_report

TRAINING_SEEDS, TEST_SEEDS = range(100), range(1_000_000, 1_000_050)
ANIMATED_COUNT = 3  # the first test problems that both planners solve
OUTPUT_DIRECTORY = Path("build/arm")


def generate_problems(seeds, description):
    return [generate_problem(seed) for seed in tqdm(seeds, description, leave=False, disable=None)]


def record_query(title, planner, problem, seed):
    """Return a `Panel` with the checks of one query and its timed trajectory, or None if it is not solved."""
    checker, checks = problem["is_valid"], {}
    result = planner.plan(lambda q: checks.setdefault(q, checker(q)), problem["start"], problem["goal"], seed=seed)
    return Panel(title, checks, compute_trajectory(planner, result, checker, MAX_ACCELERATION)) if result else None


def main():
    shutil.rmtree(OUTPUT_DIRECTORY, ignore_errors=True)
    print(f"Training on {len(TRAINING_SEEDS)} scenes...", flush=True)
    training_problems = generate_problems(TRAINING_SEEDS, "solving inverse kinematics")
    planner = compile_planner(URDF, training_problems, tip=TIP, output=OUTPUT_DIRECTORY / "planner")

    print(f"\nComparing in {len(TEST_SEEDS)} new scenes...", flush=True)
    test_problems = generate_problems(TEST_SEEDS, "solving inverse kinematics")
    evaluation = evaluate_planner(planner, test_problems)
    print(evaluation, flush=True)
    write_planner_report(evaluation, OUTPUT_DIRECTORY / "report.html", name="UR5 picking cell")

    planners, queries = {"RRT-Connect": compile_planner(URDF, tip=TIP), "metaplan": planner}, []
    for seed, problem in enumerate(test_problems):
        panels = [record_query(*entry, problem, seed) for entry in planners.items()]
        if all(panels):
            queries.append((problem["is_valid"], panels))
        if len(queries) == ANIMATED_COUNT:
            break
    write_animation(queries, OUTPUT_DIRECTORY / "arm.gif")
    print(f"\nThe planner, report.html and arm.gif are in {OUTPUT_DIRECTORY}/")


if __name__ == "__main__":
    main()
