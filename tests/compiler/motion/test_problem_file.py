import json
import sys

import pytest
from moveit_support import (
    URDF,
    create_joint_goal,
    create_object,
    create_pose_goal,
    create_request,
    create_scene,
    write_message,
)
from support import POLICIES

import metaplan
from metaplan.integrations.scene import Box, Pose, Scene
from metaplan_compiler import ProblemError
from metaplan_compiler.cli import compile_policy, evaluate_policy
from metaplan_compiler.motion import PlannerProblem, compile_planner, evaluate_planner, load_planner_problem, training

START = (-0.8, 0, 0)


def run_command(command, *arguments):
    return command.main(list(map(str, arguments)))


def write_problem_files(directory, number, goal):
    write_message(directory / f"scene{number}.yaml", create_scene(create_object(position=(0, number / 100, 0))))
    write_message(directory / f"request{number}.yaml", create_request(goal))


@pytest.fixture
def directory(tmp_path):
    """Every problem has the same start and goal, so only its scene identifies it."""
    (tmp_path / "gantry.urdf").write_text(URDF)
    (scenes := tmp_path / "scenes").mkdir()
    for number in range(1, 13):
        write_problem_files(scenes, number, create_joint_goal())
    (scenes / "path0001.yaml").write_text("not a scene")
    (tmp_path / "cell.toml").write_text('[motion]\nurdf = "gantry.urdf"\ntip = "hand"\nscenes = "scenes"\ncount = 2')
    return tmp_path


def create_problem(directory, **keys):
    return PlannerProblem(directory=directory, **{"urdf": "gantry.urdf", "tip": "hand"} | keys)


def create_planner(directory, **options):
    return compile_planner(directory / "gantry.urdf", tip="hand", **options)


def get_names(problems):
    return [problem["name"] for problem in problems]


@pytest.mark.slow
def test_commands_compile_and_evaluate_on_the_remaining_files(directory, capsys, monkeypatch):
    monkeypatch.setattr(training, "UPDATES_PER_ROLLOUT", 100)
    monkeypatch.setattr(training, "MAX_VISITS", 1)
    path, output = directory / "cell.toml", directory / "planners"
    run_command(compile_policy, path, "--epsilon", 0.001, "--epsilon", 0.01, "--workers", 1, "-o", output)
    assert capsys.readouterr().out.startswith("read 2 training problems")
    planner = metaplan.load(output, epsilon=0.01)
    assert planner.experience and (planner.epsilon, planner.joint_names) == (0.01, ("x", "y", "yaw"))
    run_command(evaluate_policy, output, path, "--json", "--timeout", 5, "--count", 1)
    entries = json.loads(capsys.readouterr().out)
    assert [(entry["epsilon"], entry["problem_count"], entry["timeout"], entry["notes"]) for entry in entries] == [
        (0.001, 1, 5, []),
        (0.01, 1, 5, []),
    ]
    options = "--worlds", directory / "scenes", "--count", 3, "--report", directory / "report.html"
    run_command(evaluate_policy, output / "eps-0.01.msgpack", path, *options)
    verdict, note = capsys.readouterr().out.splitlines()[:2]
    assert verdict.startswith("No verdict") and note.startswith("Excluded 2 with the start and goal of a training")
    assert "<td>request3.yaml</td>" in (directory / "report.html").read_text()


def test_files_are_split_in_numeric_order(directory):
    problem = create_problem(directory, scenes="scenes", count=10)
    assert get_names(problem.training_problems)[-2:] == ["request9.yaml", "request10.yaml"]
    assert get_names(problem.read_test_problems(create_planner(directory))) == ["request11.yaml", "request12.yaml"]


def test_training_files_and_other_joints_are_refused(directory):
    problem = create_problem(directory, scenes="scenes")
    with pytest.raises(ProblemError, match="is a training problem; pass another directory"):
        problem.read_test_problems(create_planner(directory))
    with pytest.raises(ProblemError, match="joints or limits differ"):
        problem.read_test_problems(create_planner(directory, joints=["y", "x", "yaw"]), directory / "scenes")


def test_unreachable_pose_is_skipped_and_an_invalid_end_names_its_pair(directory):
    write_problem_files(directory / "scenes", 1, create_pose_goal((0, 0, 0)))
    write_problem_files(directory / "scenes", 2, create_joint_goal((0, 0, 0)))
    with pytest.warns(UserWarning, match=r"1 of 3 problems have a goal pose .* such as request1\.yaml"):
        problems = create_problem(directory, scenes="scenes", count=3).training_problems
    expected = ["Excluded 1 with invalid_goal, such as request2.yaml (hand collides with post)."]
    assert evaluate_planner(create_planner(directory), problems).notes == expected


@pytest.mark.slow
def test_generator_yields_scenes_with_a_goal_pose_or_configuration(directory):
    def generate(seed):
        scene = Scene([Box("post", (0.2, 0.2, 0.2))])
        yield {"scene": scene, "start": START, "goal": Pose((0.5, 0.25 if seed else 0, 0))}
        while True:
            yield {"scene": scene, "start": START, "goal": (0.8, 0, 0)}

    problem = create_problem(directory, generator=generate, count=2, padding=0.1)
    first, second = problem.training_problems
    assert first["goal"] == [pytest.approx((0.5, 0, 0), abs=1e-3)] and second["goal"] == (0.8, 0, 0)
    assert first["is_valid"]((0.26, 0, 0)) and not first["is_valid"]((0.24, 0, 0))
    (held_out,) = problem.read_test_problems(create_planner(directory), count=1)
    assert held_out["goal"] == [pytest.approx((0.5, 0.25, 0), abs=1e-3)]


def test_function_of_a_seed_with_its_own_checker_needs_no_pinocchio(directory, monkeypatch):
    monkeypatch.setitem(sys.modules, "metaplan.integrations.pinocchio", None)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (directory / "seeded_cell.py").write_text("def create(seed): return dict(is_valid=all, start=[seed], goal=[0])")
    (directory / "cell.toml").write_text('[motion]\nurdf = "gantry.urdf"\ngenerator = "seeded_cell:create"\ncount = 3')
    assert [problem["start"] for problem in load_planner_problem(directory / "cell.toml").training_problems] == [
        [0],
        [1],
        [2],
    ]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "either 'scenes' or 'generator'"),
        ({"scenes": "scenes", "generator": print}, "either 'scenes' or 'generator'"),
        ({"scenes": "scenes", "resolutoin": 1}, "did you mean 'resolution'"),
        ({"scenes": "scenes", "srdf": "missing.srdf"}, r"missing\.srdf: No such file"),
        ({"scenes": "missing"}, "must be a directory"),
        ({"scenes": "."}, "has no files named like"),
        ({"generator": lambda seed: 1 / (1 - seed) and {}}, "the generator must give a dict with start, goal"),
        ({"generator": lambda seed: {"goal": 1 / (1 - seed), "is_valid": all}}, "with seed 1: ZeroDivisionError"),
        ({"generator": lambda seed: []}, "yielded no problem"),
    ],
)
def test_invalid_problem_is_rejected(keys, message, directory):
    with pytest.raises(ProblemError, match=message):
        assert create_problem(directory, **keys).training_problems


def test_file_with_no_partner_is_rejected(directory):
    (directory / "scenes" / "request7.yaml").unlink()
    with pytest.raises(ProblemError, match=r"scene7\.yaml has no request file"):
        assert load_planner_problem(directory / "cell.toml").training_problems


@pytest.mark.parametrize(
    ("command", "arguments", "option"),
    [
        (compile_policy, ["cell.toml", "--mean-effort=1", "-oout"], "--mean-effort"),
        (compile_policy, ["cell.toml", "--epsilon=1", "--time-limit=0", "-oout"], "--time-limit"),
        (compile_policy, [POLICIES / "arcs4" / "problem.toml", "--epsilon=1", "--workers=2", "-oout"], "--workers"),
        (evaluate_policy, ["planners", "cell.toml", "--rival=a:b"], "--rival"),
        (evaluate_policy, [POLICIES / "arcs4", "cell.toml", "--count=5"], "--count"),
    ],
)
def test_option_that_does_not_apply_is_rejected(command, arguments, option, directory, capsys, monkeypatch):
    monkeypatch.chdir(directory)
    create_planner(directory, output="planners")
    with pytest.raises(SystemExit, match="2"):
        run_command(command, *arguments)
    assert f"{option} does not apply to" in capsys.readouterr().err
