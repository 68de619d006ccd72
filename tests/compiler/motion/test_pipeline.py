import contextlib
import io
import itertools
import math

import numpy as np
import onnxruntime
import pytest
from motion_support import assert_sound, write_urdf
from scipy.special import expit

import metaplan
from metaplan.kernels.arrays import to_doubles
from metaplan_compiler import ProblemError
from metaplan_compiler.cli import inspect_policy
from metaplan_compiler.motion import compile_planner, learner, training

BOUNDS = [(-1, 1)] * 3
START = (-0.9, 0.0, 0.0)


class Pocket:
    """The goal is in a pocket that opens upwards, or downwards if `side` is -1."""

    def __init__(self, seed, side=1):
        self.goal = tuple(np.random.default_rng(seed).uniform([0.3, -0.3, -0.3], [0.5, 0.3, 0.3]).tolist())
        self.side, self.checks = side, []

    def is_free(self, configuration):
        x, y, z = (value - center for value, center in zip(configuration, self.goal))
        return not (0.15 < max(abs(x), abs(y), -self.side * z) < 0.3 and self.side * z < 0.25)

    def is_valid(self, configuration):
        self.checks.append(configuration)
        return self.is_free(configuration)


def create_problems(count):
    return [{"is_valid": scene.is_free, "start": START, "goal": scene.goal} for scene in map(Pocket, range(count))]


def count_checks(planner, is_retreat=False):
    scenes, counts = [Pocket(seed) for seed in range(1000, 1015)], []
    for scene in scenes:
        start, goal = (scene.goal, START) if is_retreat else (START, scene.goal)
        result = planner.plan(scene.is_valid, start, goal)
        assert_sound(result, scene.checks, start, [goal], scene.is_free)
        counts.append(result.check_count)
    return np.mean(counts)


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    directory = tmp_path_factory.mktemp("planners")
    limit = '<limit lower="-1" upper="1"/>'
    axes = {"x": "1 0 0", "y": "0 1 0", "z": "0 0 1"}
    joints = [(name, "prismatic", parent, f'<axis xyz="{axes[name]}"/>{limit}') for name, parent in zip(axes, "_xy")]
    urdf = write_urdf(directory / "gantry.urdf", [("_", "fixed", "base", ""), *joints])
    with contextlib.redirect_stdout(io.StringIO()) as report:
        planner = compile_planner(urdf, iter(create_problems(10)), output=directory / "out", workers=1)
    return planner, directory / "out", report.getvalue()


def test_compile_saves_checks_in_both_directions_and_writes_matching_files(compiled, capsys):
    planner, directory, report = compiled
    approach_checks = count_checks(planner)
    assert approach_checks < 0.5 * count_checks(compile_planner(BOUNDS))
    assert count_checks(planner, is_retreat=True) == pytest.approx(approach_checks, rel=0.1)
    assert sorted(path.name for path in directory.iterdir()) == ["eps-0.001.msgpack", "eps-0.001.onnx"]
    assert count_checks(metaplan.load(directory / "eps-0.001.onnx")) == approach_checks
    assert "untrained" in report and "±" in report and "pay" in report
    assert inspect_policy.main([str(directory)]) == 0 and "10 paths" in capsys.readouterr().out

    kinematics, goal = planner.robot.create_kinematics(), Pocket(0).goal
    points = to_doubles(np.random.default_rng(0).uniform(-1, 1, 300))
    input_map = kinematics.build_input_map(to_doubles(START), to_doubles(goal), to_doubles(()))
    inputs = np.reshape(kinematics.compute_features(points), (100, -1))
    inputs = (inputs @ np.reshape(input_map, (-1, kinematics.feature_count)).T).astype("f4")
    (actual,) = onnxruntime.InferenceSession(directory / "eps-0.001.onnx").run(None, {"inputs": inputs})
    expected = expit(np.array(planner.experience.create_field(START, goal, ()).compute_logits(points)))
    assert actual.ravel() == pytest.approx(expected, abs=1e-4) and np.ptp(expected) > 0.5


def test_untrained_planner_has_both_files(tmp_path):
    assert compile_planner(BOUNDS, [], 0.01, output=tmp_path).experience is None
    assert metaplan.load(tmp_path, 0.01).plan(lambda q: True, START, (0, 0, 0)).length == pytest.approx(0.9)
    assert onnxruntime.InferenceSession(tmp_path / "eps-0.01.onnx").get_outputs()[0].name == "collision_probability"


def test_unsolved_problems_are_skipped_with_a_warning(monkeypatch):
    monkeypatch.setattr(training, "MAX_UNTRAINED_CHECKS", 500)
    monkeypatch.setattr(training, "MAX_TRAINED_CHECKS", 500)
    monkeypatch.setattr(training, "MAX_VISITS", 1)
    checkers = [lambda q: True, lambda q: False, lambda q: abs(q[0]) > 0.1, lambda q: 1 / 0]
    problems = [*create_free_problems(checkers), {"is_valid": checkers[0], "start": START, "goal": []}]
    with pytest.warns(UserWarning, match=r"skipped 4 of 5.*invalid_start.*timeout.*ZeroDivisionError.*problems\[3\]"):
        assert compile_planner(BOUNDS, problems, workers=1, quiet=True).experience.path_count == 1
    with pytest.raises(ProblemError, match="no training problem was solved"):
        compile_planner(BOUNDS, problems[1:], workers=1)


@pytest.fixture
def short_training(monkeypatch):
    for name, value in {"MAX_VISITS": 1, "UPDATES_PER_ROLLOUT": 150, "MIN_SAMPLES": 20, "MAX_SAMPLES": 20}.items():
        monkeypatch.setattr(training, name, value)


def create_free_problems(checkers):
    return [{"is_valid": checker, "start": START, "goal": (0.5, 0, 0)} for checker in checkers]


def test_training_limit_of_checks_grows_with_a_fine_resolution(short_training):
    problems = create_free_problems([lambda q: True] * 2)
    planner = compile_planner(BOUNDS, problems, resolution=0.0006, workers=1, quiet=True)
    assert planner.provenance["solved_problems"] == 2


def test_end_out_of_limits_does_not_rescale_the_model(short_training):
    first, second, third = create_free_problems([lambda q: True] * 3)
    problems = [first, second | {"start": (90, 0, 0)}, third | {"goal": [(90, 0, 0), (99, 0, 0)]}]
    expected = compile_planner(BOUNDS, [first], workers=1, quiet=True).experience.metric
    with pytest.warns(UserWarning, match="2 with out_of_limits"):
        assert compile_planner(BOUNDS, problems, workers=1, quiet=True).experience.metric == expected


def interrupt_compile(problems, directory, monkeypatch):
    """Compile until the fourth round's rollouts are in their journal."""
    rounds, add_rollouts = itertools.count(1), learner.Learner.add_rollouts

    def add_or_interrupt(*arguments):
        if next(rounds) == 4:
            raise KeyboardInterrupt
        add_rollouts(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(learner.Learner, "add_rollouts", add_or_interrupt)
        compile_planner(BOUNDS, problems, output=directory, workers=1, quiet=True)


def test_resume_after_a_checker_recovered_gives_the_same_artifact(short_training, monkeypatch, tmp_path):
    problems = create_free_problems([lambda q: True] * 5)
    expected = compile_planner(BOUNDS, problems, workers=1, quiet=True).to_bytes()
    calls = itertools.count()
    failing = create_free_problems([lambda q: q != START or next(calls) > 0 or 1 / 0] * 5)
    interrupt_compile(failing, tmp_path, monkeypatch)
    assert compile_planner(BOUNDS, problems, output=tmp_path, workers=1, quiet=True).to_bytes() == expected
    assert len(list(tmp_path.iterdir())) == 2


def test_resume_rejects_a_scene_that_changed_beside_the_straight_line(short_training, monkeypatch, tmp_path):
    interrupt_compile(create_free_problems([lambda q: True] * 2), tmp_path, monkeypatch)
    changed = create_free_problems([lambda q: q[1] < 0.01] * 2)
    with pytest.raises(ProblemError, match=r"problems\[\d\].*reuse=True"):
        compile_planner(BOUNDS, changed, output=tmp_path, workers=1, quiet=True)
    assert compile_planner(BOUNDS, changed, output=tmp_path, workers=1, quiet=True, reuse=True).experience


def test_checker_is_called_only_in_tasks_which_have_a_timeout(short_training, tmp_path):
    calls = []
    problems = create_free_problems([lambda q: calls.append(q) is None])
    planner = compile_planner(BOUNDS, problems, output=tmp_path, workers=1, quiet=True)
    assert len(calls) == planner.provenance["training_checks"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"start": (0, math.nan, 0)}, "start of 'q1' is NaN"),
        ({"goal": (0, 0)}, "goal has 2 values"),
        ({"gaol": START}, "the key 'gaol' is unknown; did you mean 'goal'"),
        ({"is_valid": True}, "is_valid must be a function"),
        ({"context": [1.0]}, "give every problem a context"),
    ],
)
def test_invalid_problem_is_named(change, message):
    first, second = create_problems(2)
    with pytest.raises(ProblemError, match=rf"problems\[1\]: {message}"):
        compile_planner(BOUNDS, [first, second | change])


@pytest.mark.parametrize(
    "arguments", [{"epsilon": -1}, {"resolution": 0}, {"resolution": 1e-7}, {"robot": [1, 2]}, {"problems": {}}]
)
def test_invalid_argument_is_named(arguments):
    with pytest.raises(ProblemError, match=next(iter(arguments))):
        compile_planner(**{"robot": BOUNDS} | arguments)


def test_retreats_are_reversed_for_training():
    problems = [learner.MotionProblem(None, START, [Pocket(seed).goal], []) for seed in range(6)]
    problems[1::2] = [problem._replace(start=problem.goals[0], goals=[START]) for problem in problems[1::2]]
    assert learner._choose_directions(problems) == [False, True] * 3


@pytest.mark.slow
@pytest.mark.parametrize("is_informative", [True, False])
def test_context_is_used_only_if_it_validates(is_informative):
    scenes = [Pocket(seed, (-1) ** seed) for seed in range(24)]
    contexts = [{"side": scene.side if is_informative else math.sin(1e4 * scene.goal[0])} for scene in scenes]
    problems = [{"is_valid": s.is_free, "start": START, "goal": s.goal, "context": c} for s, c in zip(scenes, contexts)]
    planner = compile_planner(BOUNDS, problems, workers=1, quiet=True)
    assert planner.experience.uses_context == is_informative
    assert planner.plan(scenes[0].is_free, START, scenes[0].goal, context={"side": 1})
    with pytest.raises(metaplan.UsageError, match="missing") if is_informative else contextlib.nullcontext():
        planner.plan(scenes[0].is_free, START, scenes[0].goal)


@pytest.mark.slow
def test_workers_dask_and_a_resumed_compile_give_the_same_artifact(tmp_path):
    from distributed import LocalCluster

    expected = compile_planner(BOUNDS, create_problems(4), workers=1, quiet=True)
    assert compile_planner(BOUNDS, create_problems(4), workers=2, quiet=True).to_bytes() == expected.to_bytes()
    with LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        on_cluster = compile_planner(BOUNDS, create_problems(4), dask=cluster.scheduler_address, quiet=True)
    assert on_cluster.to_bytes() == expected.to_bytes()

    total_count, calls = expected.provenance["training_checks"], []

    def count_call(is_valid, configuration):
        calls.append(None)
        if len(calls) == total_count // 2:
            raise KeyboardInterrupt
        return is_valid(configuration)

    problems = [p | {"is_valid": lambda q, p=p: count_call(p["is_valid"], q)} for p in create_problems(4)]
    with pytest.raises(KeyboardInterrupt):
        compile_planner(BOUNDS, problems, output=tmp_path, workers=1, quiet=True)
    assert compile_planner(BOUNDS, problems, output=tmp_path, workers=1, quiet=True).to_bytes() == expected.to_bytes()
    assert len(calls) < 1.2 * total_count and len(list(tmp_path.iterdir())) == 2
