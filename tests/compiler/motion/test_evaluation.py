import json
from functools import lru_cache
from math import inf

import numpy as np
import pytest
from browser_support import open_report
from motion_support import Scene, assert_sound

from metaplan import MotionResult
from metaplan_compiler import ProblemError
from metaplan_compiler.motion import (
    PlannerEvaluation,
    compile_planner,
    evaluate_planner,
    evaluation,
    write_planner_report,
)
from metaplan_compiler.motion.problems import list_unique_checksums, validate_problems
from metaplan_compiler.motion.summary import TimedQuery, compute_ratio

BOUNDS = [(-1, 1)] * 2
TIMES = np.linspace(0.01, 0.03, 20)
UNSAFE_NAME = '<script>document.title="x"</script> $x^$'


def create_problem(seed, **values):
    scene = Scene(np.random.default_rng(seed), 2)
    return {"is_valid": scene.is_free, "start": scene.start, "goal": scene.goal} | values


def create_queries(times, length=1.0):
    """Return a query for each of `times`. One of 1 second is a timeout."""
    results = MotionResult("solved", [], length, 7), MotionResult("timeout", None, inf, 99)
    return [TimedQuery(float(seconds), results[int(seconds == 1)]) for seconds in times]


def create_evaluation(trained, untrained, **others):
    names = [f"{UNSAFE_NAME} {index}" for index in range(len(trained))]
    return PlannerEvaluation(
        compile_planner(BOUNDS), names, {"trained": trained, "untrained": untrained} | others, 1, []
    )


def record_training(planner, problems):
    checked, _ = validate_problems(problems, planner.robot, planner.config)
    planner.provenance = {"problem_checksums": list_unique_checksums(checked)}
    return planner


@pytest.mark.parametrize(
    ("trained", "untrained", "expected"),
    [
        (create_queries(TIMES), create_queries(4 * TIMES), "Use this planner: its mean time is 0.25 times (95%"),
        (create_queries(TIMES), create_queries([*2 * TIMES[1:], 1]), "Use this planner: "),
        (create_queries(2 * TIMES), create_queries(TIMES), "Do not use this planner: its mean time is 2 times"),
        (create_queries(TIMES), create_queries(1.05 * TIMES[::-1]), "No clear reason"),
        (create_queries([*TIMES[1:], 1]), create_queries(2 * TIMES), "No clear reason"),
        (create_queries([*TIMES[1:], 1]), create_queries(30 * TIMES), "Use this planner if mean time matters more"),
        (create_queries(TIMES, 1.2), create_queries(4 * TIMES), "Use this planner if time matters more than path"),
        (create_queries(TIMES[:9]), create_queries(4 * TIMES[:9]), "No verdict: it needs at least 10"),
        (create_queries([1] * 10), create_queries([1] * 10), "No verdict: no problem was solved"),
    ],
)
def test_verdict_follows_the_interval_and_comes_first(trained, untrained, expected):
    result = create_evaluation(trained, untrained)
    assert str(result).startswith(expected)
    assert json.loads(json.dumps(result.as_dict(), allow_nan=False))["verdict"].startswith(expected)


def test_verdict_is_against_the_fastest_baseline():
    others = {"OMPL RRTConnect": create_queries(TIMES / 2)}
    verdict = create_evaluation(create_queries(TIMES), create_queries(4 * TIMES), **others).verdict
    assert verdict.startswith("Do not use") and "OMPL's RRTConnect: 20 ms against 10 ms" in verdict


def test_interval_is_paired():
    times = np.random.default_rng(0).lognormal(0, 2, 30)
    assert compute_ratio(0.9 * times, times) == pytest.approx((0.9, 0.9, 0.9))


def test_runs_are_interleaved_with_equal_seeds_and_a_rotating_order(monkeypatch):
    planner, calls, plan_path = compile_planner(BOUNDS), [], evaluation._plan_path

    def record_call(current, problem, deadline, seed):
        calls.append((problem.name, current is planner))
        return plan_path(current, problem, deadline, seed)

    monkeypatch.setattr(evaluation, "_plan_path", record_call)
    monkeypatch.setattr(evaluation, "has_ompl", lambda: False)
    result = evaluate_planner(planner, [create_problem(0, name="a"), create_problem(2, name="b")])
    assert calls[2:] == [("a", True), ("a", False), ("b", False), ("b", True)]
    trained, untrained = ([query.result for query in queries] for queries in result.queries.values())
    assert all(trained) and trained == untrained


def test_checker_builds_its_scene_before_any_timed_query(monkeypatch):
    clock = [0.0]

    @lru_cache(1)
    def build_scene(seed):
        clock[0] += 100

    def create_lazy_problem(seed):
        problem = create_problem(seed)
        return problem | {"is_valid": lambda configuration: build_scene(seed) or problem["is_valid"](configuration)}

    monkeypatch.setattr(evaluation, "perf_counter", lambda: clock[0])
    result = evaluate_planner(compile_planner(BOUNDS), map(create_lazy_problem, (0, 2)))
    assert {query.seconds for queries in result.queries.values() for query in queries} == {0}


def test_timeout_counts_at_its_limit():
    problem = create_problem(0, is_valid=lambda configuration: abs(configuration[0]) > 0.2)
    for row in evaluate_planner(compile_planner(BOUNDS), [problem], timeout=0.02).rows.values():
        assert (row.solved_count, row.mean_seconds, row.mean_length) == (0, 0.02, None)


def test_training_problems_and_invalid_ends_are_excluded():
    planner = record_training(compile_planner(BOUNDS), [create_problem(0)])
    problems = [create_problem(0), create_problem(2), create_problem(3, is_valid=lambda _: False, name="blocked")]
    result = evaluate_planner(planner, problems)
    assert result.problem_names == ["problems[1]"] and result.notes == [
        "Excluded 1 with the start and goal of a training problem, such as problems[0].",
        "Excluded 1 with invalid_start, such as blocked.",
    ]
    with pytest.raises(ProblemError, match="no held-out problem to evaluate; 1 with the start and goal of a training"):
        evaluate_planner(planner, problems[:1])


def test_query_that_training_scenes_share_is_not_excluded():
    planner = record_training(compile_planner(BOUNDS), [create_problem(0)] * 2)
    assert evaluate_planner(planner, [create_problem(0)]).notes == []


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ({"is_valid": lambda _: 1 / 0, "name": "shelf"}, {}, "shelf: ZeroDivisionError"),
        ({"is_valid": lambda _: None}, {}, r"problems\[0\]: a collision check's result must be"),
        ({"start": [0]}, {}, r"problems\[0\]: start has 1 values"),
        ({}, {"timeout": 0}, "timeout"),
    ],
)
def test_invalid_input_is_rejected(values, options, message):
    with pytest.raises(ProblemError, match=message):
        evaluate_planner(compile_planner(BOUNDS), [create_problem(0, **values)], **options)


@pytest.mark.skipif(not evaluation.has_ompl(), reason="needs the ompl package, which has no build for Python 3.14")
def test_ompl_baseline_reaches_a_valid_goal_at_the_same_resolution():
    scene = Scene(np.random.default_rng(0), 2)
    problem = {"is_valid": scene.is_valid, "start": scene.start, "goal": [scene.balls[1], scene.goal]}
    result = evaluate_planner(compile_planner(BOUNDS), [problem]).queries["OMPL RRTConnect"][0].result
    assert_sound(result, scene.checks, scene.start, [scene.goal], scene.is_free)


@pytest.mark.slow
def test_report_renders_in_a_browser(tmp_path):
    solved = create_evaluation(create_queries([*TIMES[:-1], 1]), create_queries(30 * TIMES, 1.1))
    unsolved = create_evaluation(create_queries([1]), create_queries([1]))
    write_planner_report([solved, unsolved], tmp_path / "report.html", UNSAFE_NAME)
    with open_report(tmp_path / "report.html", image_count=3) as page:
        assert page.inner_text("h1") == f"Motion planners for {UNSAFE_NAME}"
        assert solved.verdict in page.inner_text(".verdicts") and "in milliseconds" in page.inner_text("dl")
        slowest_rows = page.locator("table").nth(1).locator("tbody tr")
        assert slowest_rows.count() == 10
        assert slowest_rows.first.locator("td").all_inner_texts() == [
            f"{UNSAFE_NAME} 19",
            "99",
            "none",
            "timeout",
            "900",
        ]
