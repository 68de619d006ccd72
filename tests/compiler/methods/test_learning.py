from math import inf

import numpy as np
import pytest
from support import load_shipped_policy, load_shipped_problem

import metaplan
from metaplan.model.fallback_config import FallbackConfig
from metaplan.model.priors import Priors
from metaplan_compiler import Problem, ProblemError, compile_policy, evaluate
from metaplan_compiler.domains.roadmap import Roadmap
from metaplan_compiler.simulation import simulator
from metaplan_compiler.utils.formatting import format_certificate

ROADMAP = Roadmap.generate(60)
TEST_WORLDS = ROADMAP.worlds(range(9000, 9060))


@pytest.mark.parametrize("method", ["lookahead", "dtmp"])
@pytest.mark.slow
def test_learning_beats_lazy_search_and_is_reproducible(method):
    problem = ROADMAP.problem(range(200))
    policy = compile_policy(problem, 0.02, method, max_nodes=600)
    rows = evaluate(policy, problem, TEST_WORLDS, baselines=["LazySP", "fallback alone"]).rows
    assert rows["policy"].regret < min(rows["LazySP"].regret / 2, rows["fallback alone"].regret)
    tree_only = policy.replace(priors=Priors(policy.priors.columns, FallbackConfig(price=0.0, risk_weight=0.0)))
    assert evaluate(tree_only, problem, TEST_WORLDS, baselines=()).regret < 0.8 * rows["LazySP"].regret
    assert 0 < len(policy.tree) <= 600 and rows["policy"].planned == 1
    assert policy.to_bytes() == compile_policy(problem, 0.02, method, max_nodes=600).to_bytes()


def test_zero_time_limit_gives_complete_policy():
    problem = ROADMAP.problem(range(60))
    policy = compile_policy(problem, 0.02, time_limit=0)
    assert evaluate(policy, problem, TEST_WORLDS, baselines=()).rows["policy"].planned == 1


@pytest.mark.parametrize("count", [1, 2, 5, 12])
def test_small_training_set_compiles(count):
    problem = ROADMAP.problem(range(40))
    solvable = problem.worlds.cost[problem.dense_master.compute_best_costs(problem.worlds.cost) < inf]
    policy = compile_policy(Problem(worlds={"cost": solvable[:count]}, **ROADMAP.keys()), 0.02, max_nodes=100)
    assert evaluate(policy, problem, {"cost": solvable[-5:]}, baselines=()).rows["policy"].planned == 1


def make_door_worlds(count, seed, signal):
    """Return worlds with one open door of six. `signal` is a probe or a context value that identifies its half."""
    open_door = np.random.default_rng(seed).integers(6, size=count)
    cost = np.where(open_door[:, None] == np.arange(6), 1.0, inf)
    half = (open_door[:, None] < 3).astype(float)
    return {"cost": np.hstack([cost, half])} if signal == "probe" else {"cost": cost, "context": half}


@pytest.mark.parametrize(
    ("method", "signal"), [("lookahead", "probe"), ("lookahead", "context"), ("exact", "probe"), ("auto", "context")]
)
@pytest.mark.slow
def test_probes_and_context_halve_the_search(method, signal):
    subproblems = [*"abcdef", *[{"name": "probe", "probe": True, "effort": 0.1}] * (signal == "probe")]
    train, test = (make_door_worlds(400, seed, signal) for seed in (0, 1))
    problem = Problem(subproblems=subproblems, master="choice", worlds=train, context=["west"] * (signal == "context"))
    policy = compile_policy(problem, 1, method)
    assert evaluate(policy, problem, test, baselines=()).rows["policy"].effort < 2.3  # 3.5 with no signal
    assert policy.run({**dict.fromkeys("abcde", inf), "f": 1, "probe": 0}.get).subproblems == ("f",)


@pytest.mark.parametrize("method", ["lookahead", "dtmp"])
@pytest.mark.slow
def test_estimates_reduce_regret(method):
    def make_worlds(seed):
        rng = np.random.default_rng(seed)
        cost = rng.uniform(0, 10, (400, 5))
        return {"cost": cost, "estimates": cost + rng.normal(0, 0.3, cost.shape)}

    problem = Problem(subproblems=list("abcde"), master="choice", worlds=make_worlds(0))
    policy = compile_policy(problem, 1, method)
    assert evaluate(policy, problem, make_worlds(1), baselines=()).regret < 1.2  # about 1.8 with no estimates


def test_dtmp_branches_on_elapsed_time():
    """The deadline allows the high-variance b before the constant c only if a took little effort."""
    rng = np.random.default_rng(0)
    cost = np.c_[rng.choice([0, 30], 800), rng.choice([0, 70], 800), np.full(800, 20)].astype(float)
    effort = np.c_[rng.choice([0.2, 5], 800, p=[0.4, 0.6]), np.ones(800), np.ones(800)]
    problem = Problem(
        subproblems=list("abc"),
        master={"kind": "plans", "plans": [["a", "b"], ["a", "c"]]},
        worlds={"cost": cost, "effort": effort},
        objective={"kind": "deadline", "deadline": 6.5},
        failure_cost=105,
    )
    policy = compile_policy(problem, 0.01, "dtmp")
    assert "told_at(a)" in map(policy.feature_layout.get_name, policy.tree.feature_index)
    assert evaluate(policy, problem, baselines=()).rows["policy"].planned == 1


def test_certificate_reports_insignificant_gain():
    problem = Problem(subproblems=["only"], master="choice", worlds={"cost": np.random.default_rng(0).random((50, 1))})
    assert "does not clearly beat" in " ".join(format_certificate(compile_policy(problem, 0.1)))


def test_the_certificate_brackets_the_optimum():
    certificate = load_shipped_policy("arcs16", 0.25).provenance["certificate"]
    assert certificate["bound_kind"] == "price of information"
    assert certificate["total"] - certificate["gap"] < 3.694870889 < certificate["total"] + 1e-9


def test_evaluation_on_logs_rejects_unobserved_outcomes(tmp_path):
    problem, log = load_shipped_problem("roadmap"), tmp_path / "log.jsonl"
    for world in problem.worlds.cost[:20]:
        load_shipped_policy("roadmap", 0.1).run(dict(zip(problem.structure.names, world)).get, log=log)
    logged = problem.read_worlds(log)
    is_observed = ~np.isnan(logged.cost)
    assert (logged.cost[is_observed] == problem.worlds.cost[:20][is_observed]).all() and is_observed.mean() < 0.05
    assert evaluate(load_shipped_policy("roadmap", 0.1), problem, log).rows["policy"].planned == 1
    with pytest.raises(ProblemError, match=r"Fill in 'e\d+' in world \d+"):
        evaluate(load_shipped_policy("roadmap", 0.001), problem, log)


def test_evaluation_is_exact_and_separates_infeasible_worlds():
    rows = evaluate(metaplan.load(load_shipped_problem("arcs4").directory, 0.1), load_shipped_problem("arcs4")).rows
    totals = [rows[name].total for name in ("policy", "PLAN ALL", "COMMIT", "OMNISCIENT")]
    assert totals == pytest.approx([1.55, 1.65, 2.2, 1.45])
    worlds = {"cost": [[0, 0, 0, 0], [inf, inf, 0, 0], [2, 0, 2, 0]]}
    evaluation = evaluate(load_shipped_policy("arcs4", 0.1), load_shipped_problem("arcs4"), worlds)
    assert evaluation.rows["policy"].worlds == 2 and evaluation.no_plan["policy"].planned == 0


def test_large_improbable_subtree_is_sampled(monkeypatch):
    monkeypatch.setitem(simulator.MAX_SOLVES, False, 1000)
    gates = [{"name": f"g{i}", "outcomes": [1, np.inf], "probabilities": [0.5, 0.5]} for i in range(16)]
    rest = [{"name": f"r{i}", "outcomes": [1, 2, 3], "probabilities": [0.3, 0.4, 0.3]} for i in range(25)]
    plans = [[subproblem["name"] for subproblem in gates + rest], ["other"]]
    problem = Problem(
        subproblems=[*gates, *rest, {"name": "other", "cost": 1e6}], master={"kind": "plans", "plans": plans}
    )
    policy = compile_policy(problem, 0.1, "fallback")
    evaluation = evaluate(policy, problem, baselines=())
    assert policy.provenance["certificate"]["worlds"] > 0
    assert evaluation.reasons.total() == evaluation.rows["policy"].worlds
