"""`MotionPlanner` from C++, and as an OMPL planner. The programs also assert, as motion.cpp and ompl.cpp show."""

import subprocess

import numpy as np
import pytest
from cpp.building import get_command, get_plugin_command
from motion_support import generate_planner
from support import POLICIES

import metaplan

SERVED_SPACES = ["box", "fine", "coarse", "factor", "narrow", "wide", "named", "torus", "model_based"]


@pytest.fixture(scope="module")
def planners(tmp_path_factory):
    """Return the files of planners for three joints, by the kind of their model, which knows nothing of any scene."""
    paths = {kind: tmp_path_factory.mktemp("planner") / "planner.msgpack" for kind in ("none", "random", "all free")}
    for kind, path in paths.items():
        path.write_bytes(generate_planner(np.random.default_rng(0), 3, kind).to_bytes())
    return paths


def run_program(name, *arguments):
    return subprocess.check_output([*get_command(name), *arguments], text=True, timeout=300)


@pytest.mark.parametrize("model", ["none", "random"])
def test_four_threads_match_python_paths(model, planners):
    planner, expected = metaplan.load(planners[model]), []
    for seed in range(4):
        goals = [(0, 0, 0), (0.9, 0, 0.2)]
        result = planner.plan(lambda q: abs(q[0]) > 0.06 or abs(q[1] - 0.5) < 0.15, (-0.9, 0, 0), goals, seed=seed)
        expected.append([result.check_count, result.length, *np.ravel(result.waypoints)])
    lines = run_program("motion", "paths", planners[model]).splitlines()
    assert [list(map(float, line.split())) for line in lines] == expected


def test_statuses_limits_and_errors(planners):
    assert run_program("motion", "errors", planners["none"], POLICIES / "arcs4" / "eps-0.1.msgpack") == ""


@pytest.mark.parametrize(
    ("model", "space"),
    [
        *(("random", space) for space in [*SERVED_SPACES, "thin_wall", "one_way"]),
        *(("none", space) for space in ["box", "torus", "thin_wall", "one_way"]),
    ],
)
def test_ompl_paths_pass_check(model, space, planners):
    assert run_program("ompl", "paths", planners[model], space) == ""


@pytest.mark.parametrize(
    ("space", "max_ratio"),
    [*((space, 1) for space in ["fine", "coarse", "torus", "model_based"]), ("custom", 1.2), ("coarse_custom", 1.25)],
)
def test_valid_path_costs_about_the_checks_of_ompl_check(space, max_ratio, planners):
    assert 1 <= float(run_program("ompl", "ratio", planners["all free"], space)) <= max_ratio


@pytest.mark.parametrize(
    ("scenario", "space"),
    [("bounds", "wide"), ("bounds", "narrow"), ("order", "named"), ("order", "box"), ("exceptions", "box")],
)
def test_host_bounds_joint_order_and_exceptions(scenario, space, planners):
    assert run_program("ompl", scenario, planners["random"], space) == ""


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        ("four_joints", "has 4 dimensions and 4 values, and the planner has 3 joints: j0, j1, j2"),
        ("rotation", "has 3 dimensions and 4 values"),
        ("discrete", "has 4 dimensions and 3 values"),
        ("unbounded", "neither bounds j2"),
        ("constrained", "is constrained"),
        ("dubins", "does not interpolate its values linearly"),
        ("misnamed", "has the joints j1, j2, wrist, and the planner has j0, j1, j2"),
        ("too_fine", "too fine"),
    ],
)
def test_setup_rejects_unsupported_space(space, cause, planners):
    assert cause in run_program("ompl", "setup", planners["none"], space)


def test_goal_types_and_several_starts(planners):
    solved = ["after_invalid", "after_unreachable", "same_as_start", "farther_start", "valid_pair", "region", "lazy"]
    assert dict(line.split("=") for line in run_program("ompl", "goals", planners["random"], "box").splitlines()) == {
        **dict.fromkeys(solved, "Exact solution"),
        "all_invalid": "Invalid goal",
        "no_valid_pair": "Invalid goal",
        "invalid_start": "Invalid start",
        "unsampled": "Unrecognized goal type",
        "unreachable": "Timeout",
    }


def test_ompl_planner_in_two_plugins(planners):
    command = get_plugin_command("serial", "run_ompl_planner", planners["random"], ["first", "second"])
    assert subprocess.check_output(command, text=True, timeout=120).splitlines() == ["planned"] * 2


def test_training_with_host_checkers(tmp_path):
    assert "untrained" in run_program("ompl", "train", tmp_path, "box").lower()
    planner = metaplan.load(tmp_path)
    assert planner.experience.path_count >= 3 and planner.resolution == pytest.approx(0.01 * 12**0.5, rel=0.03)
