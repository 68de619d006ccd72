import json
import random

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import pyvrp

import metaplan
from domains import routing, search_tasks, tetris
from metaplan.integrations.pyvrp import LearnedStop
from metaplan.search.anytime import StoppingRule
from metaplan.search.frontier import Frontier
from metaplan_compiler import SearchProblem, compile_controller, evaluate_controller
from metaplan_compiler.cli import evaluate_policy
from metaplan_compiler.cli.compile_policy import main


def write_problem(directory, runs):
    rows = [(run, *step) for run, steps in enumerate(runs) for step in steps]
    pd.DataFrame(rows, columns=["run", "effort", "cost"]).to_csv(directory / "runs.csv", index=False)
    (directory / "problem.toml").write_text('[search]\nruns = "runs.csv"')
    return str(directory / "problem.toml")


def run_sampling(controller, seed, reward=lambda gain, effort: None):
    """Maximise over uniform samples. At ε = 0.02 the optimal rule stops at 0.8, and its mean value is 0.82."""
    rng, draw_count = random.Random(seed), 0
    best = rng.random()
    while draw_count < 50 and controller.choose({"best": best}) == "draw":
        gain, draw_count = max(rng.random() - best, 0), draw_count + 1
        best += gain
        reward(gain, 1)
    return best - 0.02 * draw_count


def test_controller_learns_to_stop_and_matches_onnx(tmp_path):
    def simulate(explorer, seed):
        run_sampling(explorer, seed, explorer.reward)

    problem = SearchProblem("toy", features=["best"], actions=["stop", "draw"], stop="stop", simulator=simulate)
    compile_controller(problem, 0.02, output=tmp_path)
    controller = metaplan.load(tmp_path, epsilon=0.02)
    assert np.mean([run_sampling(controller, seed) for seed in range(5000, 7000)]) > 0.805
    thresholds = np.float32([threshold for tree, _ in controller.forests[1] for threshold in tree.threshold])
    rows = np.r_[thresholds, np.nextafter(thresholds, np.float32(2)), np.nextafter(thresholds, np.float32(-2))][:, None]
    (scores,) = onnxruntime.InferenceSession(tmp_path / "eps-0.02.onnx").run(None, {"features": rows})
    assert scores == pytest.approx(np.array([list(controller.scores(row).values()) for row in rows]), abs=1e-5)
    with pytest.raises(metaplan.UsageError, match="missing"):
        controller.choose({})


def test_delayed_reward_is_credited():
    def simulate(explorer, seed):
        kind = seed % 3  # "b" is rewarded only if kind == 1, which no threshold rule can express
        prepared = explorer.choose([0, kind, 0]) == "b"
        explorer.reward(0, int(prepared))
        explorer.choose([1, kind, prepared])
        explorer.reward(5 * prepared * (kind == 1))

    features = ["step", "kind", "prepared"]
    problem = SearchProblem(features=features, actions=["a", "b"], simulator=simulate, simulations=300)
    controllers = (compile_controller(problem, epsilon) for epsilon in (1, 9))
    assert ["".join(item.choose([0, kind, 0]) for kind in range(3)) for item in controllers] == ["aba", "aaa"]


@pytest.mark.slow
def test_controller_from_runs_stops_later_at_lower_epsilon(tmp_path):
    scales = np.random.default_rng(0).uniform(50, 200, 30)
    problem_path = write_problem(tmp_path, [[(step, scale / step) for step in range(1, 300)] for scale in scales])
    main([problem_path, "--epsilon=0.01", "--epsilon=1", "-o", str(tmp_path)])
    for epsilon, expected in ((0.01, 100), (1, 10)):
        rule = StoppingRule(metaplan.load(tmp_path, epsilon))
        assert next(step for step in range(1, 300) if rule(step, 100 / step)) == pytest.approx(expected, rel=0.3)


def test_pyvrp_accepts_learned_criterion():
    runs = [routing.record_run(routing.generate_instance(seed), 40) for seed in range(6)]
    stop = LearnedStop(compile_controller(SearchProblem(runs=runs), 5), routing.SCALE)
    result = pyvrp.solve(routing.generate_instance(99), stop=stop)
    assert result.is_feasible() and result.num_iterations == stop.iteration_count < 40


class LastOptionController:
    def select(self, options):
        return len(options) - 1


def test_frontier_respects_budget_and_matches_depth_2_at_full_effort():
    board, weights = np.zeros(tetris.HEIGHT + 4, np.int64), -np.random.default_rng(0).random(tetris.FEATURE_COUNT)
    turn = tetris.Turn(board, tetris.PIECES[2], tetris.PIECES[5], weights, np.inf, 0, 0)
    search = search_tasks.build_tetris_frontier(turn)
    assert turn.compute_move_values(2)[search.run(LastOptionController())] == turn.compute_move_values(
        2
    ).max() and search.state_count == turn.count_states(2)
    limited = Frontier(turn.list_moves(), turn.expand_move, price=18, budget=60)
    limited.run(LastOptionController())
    assert limited.state_count == 54


def make_stalled_runs(count, seed):
    """Return runs that improve at every step and then stall, so that a stall limit of 1 is optimal."""
    ends = np.random.default_rng(seed).integers(5, 150, count).tolist()
    return [[*((step, 1000.0 - step) for step in range(1, end)), (200, 1001.0 - end)] for end in ends]


def test_rule_is_selected_when_it_validates_better(tmp_path, capsys):
    compile_controller(problem := SearchProblem(runs=make_stalled_runs(30, 0)), 0.2, output=tmp_path)
    controller = metaplan.load(tmp_path / "eps-0.2.onnx")
    rule = StoppingRule(controller)
    assert next(step for step in range(1, 200) if rule(step, max(100.0 - step, 20))) == 81
    assert [controller.choose([4, stalled, 0, 0, 0, 0, 0, 0]) for stalled in (0, 5)] == ["continue", "stop"]
    evaluation = evaluate_controller(controller, problem, make_stalled_runs(20, 1))
    assert evaluation.rows["controller"]["regret"] == pytest.approx(0.2) and "simple rule" in evaluation.verdict
    evaluate_policy.main([str(tmp_path), write_problem(tmp_path, make_stalled_runs(30, 0)), "--json"])
    assert json.loads(capsys.readouterr().out)[0]["baselines"]["learned"]["lead"] > 0


@pytest.mark.slow
def test_stop_at_predicts_stop_without_improvement():
    scales = np.random.default_rng(0).lognormal(5, 1.5, 40)
    runs = [[(step, scale / step) for step in range(1, 300)] for scale in scales]
    controller = compile_controller(SearchProblem(runs=runs), 0.05)
    rule = StoppingRule(controller)
    assert "rule" not in controller.provenance and not any(rule(step, 500 / step) for step in range(1, 20))
    stop_at = rule.stop_at
    assert next(step for step in np.arange(19, 300, 0.01) if rule(step, 500 / 19)) == pytest.approx(stop_at, rel=0.02)


def test_nonterminating_rule_hits_step_limit():
    def simulate(explorer, seed):
        while explorer.choose([0]) == "go":
            explorer.reward(0, 1)

    problem = SearchProblem(features=["x"], actions=["stop", "go"], stop="stop", simulator=simulate, simulations=40)
    assert "always go" not in evaluate_controller(compile_controller(problem, 1), problem).rows
