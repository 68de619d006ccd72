import json
import re
from math import inf

import numpy as np
import pytest
from support import POLICIES

from metaplan_compiler import Problem, compile_policy, evaluate
from metaplan_compiler.cli import evaluate_policy
from metaplan_compiler.evaluation.legend import describe_planners
from metaplan_compiler.evaluation.validation_verdict import compute_validation_verdict
from metaplan_compiler.pipeline.compile import CompileOptions, run_compilation


def make_worlds(seed):
    """Return worlds in which both sub-problems are feasible, and b takes 1/20 of the mean effort of a."""
    return {"cost": np.zeros((60, 2)), "effort": np.random.default_rng(seed).exponential([20, 1], (60, 2))}


def make_problem(**options):
    return Problem(subproblems=["a", "b"], master="choice", worlds=make_worlds(0), **options)


def generate_worlds(seed, world_count, probabilities=(0.1, 0.1, 0.9)):
    return {"cost": np.where(np.random.default_rng(seed).random((world_count, 3)) < probabilities, 1, inf)}


def solve_all(solve, instance):
    for name in instance.subproblems:
        solve(name)


def test_verdict_requests_recompile_only_after_drift():
    problem = Problem(subproblems=list("abc"), master="choice", worlds=generate_worlds(0, 150), failure_cost=9)
    policy = compile_policy(problem, 0.5, "fallback")
    options = {"baselines": (), "rivals": {"solve all": solve_all}}
    drifted = evaluate(policy, problem, generate_worlds(1, 100, (0.9, 0.9, 0.3)), **options)
    assert drifted.verdict.startswith("Compile again") and "better than the best baseline" in drifted.verdict
    assert "episodes need more solves than in training" in drifted.as_dict()["drift_alarms"]
    costs = generate_worlds(2, 400)["cost"]
    for worlds in (None, {"cost": costs}, {"cost": costs[np.lexsort(costs.T)]}):
        assert evaluate(policy, problem, worlds, **options).verdict.startswith("Use this policy")
    without_signals = policy.replace(provenance={})
    assert not evaluate(without_signals, problem, {"cost": costs}, **options).drift_alarms


def test_infeasible_worlds_are_not_drift_for_declared_outcomes():
    subproblems = [{"name": name, "outcomes": [1, inf], "probabilities": [0.1, 0.9]} for name in "abc"]
    problem = Problem(subproblems=subproblems, master="choice")
    worlds = generate_worlds(0, 600, (0.1, 0.1, 0.1))
    assert not evaluate(compile_policy(problem, 0.5, "fallback"), problem, worlds, baselines=()).drift_alarms


def test_policy_worse_than_best_fixed_choice_is_not_recommended():
    swapped_worlds = {key: array[:, ::-1] for key, array in make_worlds(0).items()}
    policy = compile_policy(Problem(subproblems=["a", "b"], master="choice", worlds=swapped_worlds), 1)
    evaluation = evaluate(policy, make_problem(), make_worlds(1), baselines=["COMMIT", "best fixed choice"])
    assert "worse than the best baseline, best fixed choice" in evaluation.verdict
    evaluation.drift_alarms.clear()  # the swapped efforts are also a drift
    assert evaluation.verdict.startswith("Do not use this policy: best fixed choice")


def test_same_seeds_note_requires_more_than_equal_costs():
    policy = compile_policy(make_problem(), 1)
    notes = [" ".join(evaluate(policy, make_problem(), make_worlds(seed), baselines=()).notes) for seed in (0, 1)]
    assert "other seeds" in notes[0] and not notes[1]


def test_verdict_includes_planner_time(monkeypatch):
    now = [0.0]
    monkeypatch.setattr("metaplan_compiler.simulation.simulator.perf_counter", lambda: now[0])

    def solve_slowly(solve, instance):
        now[0] += 0.05
        solve(instance.subproblems[1])

    problem = make_problem(seconds_per_effort=0.001)
    policy = compile_policy(problem, 1)
    evaluation = evaluate(policy, problem, make_worlds(1), baselines=(), rivals={"mine": solve_slowly})
    policy_timing, rival_timing = evaluation.clock["policy"], evaluation.clock["mine"]
    assert evaluation.rows["mine"].difference == 0 and evaluation.rows["mine"].planner_seconds == pytest.approx(0.05)
    assert rival_timing.mean_seconds == pytest.approx(policy_timing.mean_seconds + 0.05)
    assert policy_timing.tail_seconds == pytest.approx(make_worlds(1)["effort"][:, 1].max() / 1000)
    episode_count = int(np.ceil(make_worlds(0)["effort"].sum() / 1000 / 0.05))
    assert evaluation.payback.episodes == episode_count
    assert evaluation.payback.episodes_per_compile_minute == pytest.approx(60 / 0.05, abs=1)
    assert f"pays back after {episode_count} episodes, and each minute of compiling after 1,20" in evaluation.verdict


def test_timing_includes_infeasible_worlds():
    worlds = {"cost": [[1, 1]] * 30 + [[inf, inf]] * 10}
    problem = Problem(subproblems=["a", "b"], master="choice", worlds=worlds, seconds_per_effort=1000)
    clock = evaluate(compile_policy(problem, 1), problem, worlds, baselines=()).clock["policy"]
    assert (clock.mean_seconds, clock.tail_seconds) == pytest.approx((1250, 2000), rel=1e-3)


def test_command_simulates_rival_function(tmp_path, monkeypatch, capsys):
    (tmp_path / "my_rule.py").write_text("def plan(solve, instance):\n    list(map(solve, instance.subproblems))")
    monkeypatch.chdir(tmp_path)
    paths = [str(POLICIES / "arcs4" / name) for name in ("eps-0.1.msgpack", "problem.toml")]
    evaluate_policy.main([*paths, "--rival=my_rule:plan", "--json"])
    assert json.loads(capsys.readouterr().out)[0]["baselines"]["my_rule:plan"]["effort"] == 4


def generate_routes(seed, world_count):
    """Return offers for two customers. Each has one feasible route, and three cheaper ones that are late."""
    rng = np.random.default_rng(seed)
    return [
        {"world": world, "name": f"{customer}{index}", "cost": rng.random() - 10 - bool(index), "uses": [customer]}
        | {"feasible": not index, "features": {"late": float(index > 0)}}
        for world in range(world_count)
        for customer in "ab"
        for index in range(4)
    ]


@pytest.fixture
def routes_problem(monkeypatch):
    """A packing whose offer model is linear, as fitting networks takes seconds."""
    monkeypatch.setattr("metaplan_compiler.estimators.networks.select_hyperparameters", lambda *_: None)
    return Problem("routes", master="packing", offers=generate_routes(0, 12))


def test_packing_is_compared_with_lazy_loops_and_not_with_ablations(routes_problem):
    problem = routes_problem
    policy = compile_policy(problem, 0.2, "fallback")
    evaluation = evaluate(policy, problem, offers=generate_routes(1, 5))
    assert (evaluation.rows["LazySP"].effort, evaluation.rows["lazy with predictions"].effort) == (8, 2)
    text = f"{evaluation} {describe_planners(evaluation)}"
    assert "lazy loop" in text and not re.search("LazySP|edge|path|OMNISCIENT", text)
    evaluation = evaluate(policy, problem, offers=generate_routes(1, 5), baselines=["LazySP", "fallback alone"])
    assert str(evaluation).splitlines()[1].startswith("Use this policy: it is 1.2")
    assert "best baseline, lazy loop." in evaluation.verdict and 'equals "metaplan, fallback alone"' in str(evaluation)


def test_compile_verdict_uses_held_out_worlds_and_the_strongest_baseline(routes_problem):
    compilation = run_compilation(routes_problem, CompileOptions(epsilon=0.2, method="fallback", seed=0))
    verdict = compute_validation_verdict(*compilation)
    assert verdict.startswith("No clear reason to use this policy: it equals") and "on 12 held-out" in verdict
    assert compute_validation_verdict(compilation.policy, compilation.dataset, []).startswith("No verdict yet")


def test_resumable_offers_are_compared_with_a_tuned_timeout():
    rows = [
        {"world": world, "name": name, "cost": 1.0, "outcome": 1.0, "resumable": True}
        | {"effort": 1 if world % 2 == index else 100}
        for world in range(4)
        for index, name in enumerate("ab")
    ]
    problem = Problem(master="choice", offers=rows)
    evaluation = evaluate(compile_policy(problem, 1, "fallback"), problem, baselines=["LazySP", "best fixed time-out"])
    assert evaluation.rows["best fixed time-out"].effort < 3 < 50 < evaluation.rows["LazySP"].effort
