"""Writes the generated problems, and compiles every directory here, or those named. `make policies` runs it."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.append(str(Path(__file__).resolve().parent.parent / "examples"))  # for the `domains` package

from domains import dispatch, salesmen
from domains.maze import Maze
from metaplan_compiler.cli.compile_policy import main
from metaplan_compiler.domains.roadmap import Roadmap

POLICIES_DIRECTORY = Path(__file__).parent
MAX_NODES = 300  # these files are in the repository, and a node takes 150 bytes of ONNX
SMALL_PROBLEM_EPSILONS = (0.1, 0.25, 0.5, 1, 2)
EPSILONS = {
    **dict.fromkeys(("arcs4", "arcs8", "arcs16", "boxes", "bridge"), SMALL_PROBLEM_EPSILONS),
    "arcs24": SMALL_PROBLEM_EPSILONS[:3],
    "roadmap": (0.001, 0.01, 0.1),
    "maze": (0.25, 1),
    "maze-decomposed": (0.25, 1),
    "salesmen": (0.01, 1),
    "dispatch": (0,),
}


def write_problem(directory, problem, worlds, extra_keys=None, **tables):
    """Write problem.toml, subproblems.csv and train.npz. `tables` are TOML tables by name, beside `extra_keys`."""
    directory.mkdir(exist_ok=True)
    rows = [
        {
            "name": subproblem.name,
            **dict(zip(("from", "to"), subproblem.ends or ())),
            "uses": " ".join(subproblem.uses or ()) or None,
            "cost": subproblem.cost,
        }
        for subproblem in problem.subproblems
    ]
    pd.DataFrame(rows).dropna(axis=1, how="all").to_csv(directory / "subproblems.csv", index=False)
    np.savez_compressed(
        directory / "train.npz",
        names=problem.structure.names,
        **{key: array if array.dtype == bool else array.astype("f4") for key, array in worlds.items()},
    )
    top_level_keys = {
        "name": problem.name,
        "subproblems": "subproblems.csv",
        "worlds": "train.npz",
        **(extra_keys or {}),
    }
    lines = []
    for table_name, keys in {"": top_level_keys, **tables}.items():
        lines += [f"\n[{table_name}]"] * bool(table_name) + [
            f"{key} = {json.dumps(value)}" for key, value in keys.items()
        ]
    (directory / "problem.toml").write_text("\n".join(lines) + "\n")


def generate_problem(name, directory):
    if name == "roadmap":
        roadmap = Roadmap.generate()
        write_problem(
            directory, roadmap.problem(range(2)), roadmap.worlds(range(1000)), master=roadmap.keys()["master"]
        )
        np.savez_compressed(
            directory / "test.npz", names=list(roadmap.edges), **roadmap.worlds(range(1_000_000, 1_000_200))
        )
        lines = (directory / "problem.toml").read_text().splitlines(keepends=True)
        (directory / "any-query.toml").write_text(
            "".join(line for line in lines if not line.startswith(("start", "goal")))
        )
        nodes = pd.DataFrame(roadmap.points, columns=["x", "y"]).rename(index="n{}".format)
        nodes.to_csv(directory / "nodes.csv", index_label="name")
    elif name.startswith("maze"):
        maze = Maze(decomposed=name != "maze")
        instances = maze.generate_instances(1500, 0)
        problem = maze.build_problem(instances[:2])
        master = {"kind": "path", "start": "0", "goal": "63", "directed": True}
        objective = {"kind": "exponential", **problem.objective_spec.parameters}
        write_problem(directory, problem, maze.build_worlds(instances), master=master, objective=objective)
    elif name == "salesmen":
        tables = {"master": {"kind": "packing"}, "master.capacities": {"salesman": salesmen.SALESMAN_COUNT}}
        write_problem(
            directory,
            salesmen.build_problem(range(2)),
            salesmen.build_worlds(range(1000)),
            extra_keys={"maximise": True},
            **tables,
        )
    elif name == "dispatch":
        fleet = dispatch.Fleet()
        solved = fleet.solve_all([dispatch.generate_day(seed) for seed in range(800)])
        seconds_per_effort = fleet.compute_seconds_per_effort(solved, 600)
        top_level_keys = {"maximise": True, "failure_value": 0, "seconds_per_effort": seconds_per_effort}
        master = {"kind": "packing", "required": ["U"]}
        problem = fleet.build_problem(solved, seconds_per_effort)
        worlds = fleet.build_worlds(solved, seconds_per_effort)
        write_problem(directory, problem, worlds, extra_keys=top_level_keys, master=master)


if __name__ == "__main__":
    for name in sys.argv[1:] or EPSILONS:
        generate_problem(name, POLICIES_DIRECTORY / name)
        status = main(
            [
                str(POLICIES_DIRECTORY / name / "problem.toml"),
                *[f"--max-nodes={MAX_NODES}"] * (EPSILONS[name] is not SMALL_PROBLEM_EPSILONS),
                "-o",
                str(POLICIES_DIRECTORY / name),
                *(f"--epsilon={epsilon}" for epsilon in EPSILONS[name]),
            ]
        )
        if status:
            sys.exit(status)
