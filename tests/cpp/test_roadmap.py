import subprocess

import numpy as np
import pytest
from cpp.building import get_command

from metaplan_compiler import Problem, compile_policy, read_graph


@pytest.fixture
def run_planner(tmp_path):
    command = get_command("roadmap")

    def run_planner(space, mode="paths", export="unweighted", check_nodes=True, **master):
        subprocess.run([*command, space, "store", tmp_path], check=True)
        path = tmp_path / f"{export}.graphml"
        subproblem_count = len(read_graph(path, check_nodes=check_nodes, **master).subproblems)
        worlds = {"feasible": np.random.default_rng(0).random((10, subproblem_count)) < 0.9}
        problem = Problem(subproblems=path, master={"kind": "path", **master}, check_nodes=check_nodes, worlds=worlds)
        (tmp_path / "policy.msgpack").write_bytes(compile_policy(problem, 0.01, "fallback").to_bytes())
        return subprocess.check_output([*command, space, mode, tmp_path], text=True, timeout=120)

    return run_planner


@pytest.mark.parametrize("space", ["dubins", "compound_dubins"])
def test_undirected_policy_is_rejected_in_asymmetric_space(space, run_planner):
    assert "directed = true" in run_planner(space)


@pytest.mark.parametrize(
    ("space", "options"),
    [
        ("dubins", {"export": "weighted"}),
        ("dubins", {"directed": True, "check_nodes": False}),
        ("one_way", {"directed": True}),
        ("one_way", {}),
    ],
)
def test_paths_are_valid_in_direction_travelled(space, options, run_planner):
    valid_count, invalid_count, _ = map(float, run_planner(space, **options).split())
    assert invalid_count == 0 and valid_count >= 30


def test_path_length_does_not_depend_on_exported_weights(run_planner):
    actual, expected = (run_planner("torus", export=export).split() for export in ("unweighted", "weighted"))
    assert actual[:2] == ["40", "0"] and float(actual[2]) == pytest.approx(float(expected[2]), rel=0.005)


def test_remaining_goals_are_tried(run_planner):
    assert dict(line.split("=") for line in run_planner("wall", "goals").splitlines()) == {
        "after_invalid": "Exact solution",
        "after_unreachable": "Exact solution",
        "region": "Exact solution",
        "lazy": "Exact solution",
        "all_invalid": "Invalid goal",
        "all_unreachable": "Abort",
        "unreachable_lazy": "Abort",
        "unreachable_region": "Timeout",
    }
