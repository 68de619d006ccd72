import os
import subprocess
import sysconfig

import numpy as np
import pytest
from cpp.building import build_program, get_command
from support import POLICIES, load_shipped_problem

import metaplan
from metaplan_compiler import Problem, compile_policy, read_graph


@pytest.mark.parametrize("mode", ["library", "thread", "host"])
@pytest.mark.parametrize(("name", "epsilon"), [("roadmap", 0.01), ("arcs16", 0.25)])
def test_four_threads_match_python_decisions(mode, name, epsilon, tmp_path):
    problem, path = load_shipped_problem(name), POLICIES / name / f"eps-{epsilon}.msgpack"
    costs = (
        problem.sample_with_queries(80, 0)
        if problem.is_declared
        else problem.read_worlds(problem.directory / "test.npz")
    ).cost[:80]
    np.savetxt(tmp_path / "worlds.txt", costs)
    policy, expected = metaplan.load(path), []
    for world in costs.tolist():
        plan = metaplan.run(episode := policy.start(), dict(zip(policy.subproblems, world)).get)
        expected.append(" ".join([*episode.outcomes, "|", *(plan.subproblems if plan else ())]))
    environment = os.environ | {"SITE_PACKAGES": sysconfig.get_path("purelib")}
    command = [*get_command("host"), mode, path, tmp_path / "worlds.txt"]
    assert subprocess.check_output(command, text=True, env=environment, timeout=120).splitlines() == expected


def test_packing_keywords_bounds_and_gap(tmp_path):
    offers = [{"world": world, "name": "r", "cost": -1.0, "uses": "van", "outcome": -1.0} for world in range(2)]
    compile_policy(Problem(master="packing", offers=offers), 0.01, "fallback", output=tmp_path)
    command = [*get_command("host"), "packing", tmp_path / "eps-0.01.msgpack"]
    assert subprocess.run(command, timeout=120).returncode == 0


@pytest.mark.parametrize("check_nodes", [False, True])
def test_ompl_planner_returns_valid_paths_and_obeys_termination_condition(check_nodes, tmp_path):
    square = build_program("examples/ompl", "square")
    subprocess.run([square, "store", tmp_path], check=True)
    graph = read_graph(tmp_path / "roadmap.graphml", check_nodes=check_nodes)
    worlds = {"feasible": np.random.default_rng(0).random((30, len(graph.subproblems))) < 0.9}
    problem = Problem(subproblems=tmp_path / "roadmap.graphml", master="path", check_nodes=check_nodes, worlds=worlds)
    compile_policy(problem, 0.01, "fallback", output=tmp_path / "policies")
    *open_lines, closed_line, stopped_line = subprocess.check_output(
        [square, "plan", tmp_path], text=True, timeout=120
    ).splitlines()
    assert len(open_lines) == 3 and all(
        ", valid " in line and 0.9 < float(line.split()[-1]) < 1.6 for line in open_lines
    )
    assert "valid" not in closed_line and "Timeout" not in closed_line
    assert "Timeout" in stopped_line and int(stopped_line.split()[-2]) < 150
