import csv
from functools import cache
from math import inf

import numpy as np
import pytest
from scipy.optimize import brentq
from support import ASSETS, generate_problem, load_shipped_problem, make_choice_problem

from metaplan_compiler import Problem, ProblemError, compile_policy, compile_range, evaluate

with open(ASSETS / "optima.csv") as file:
    OPTIMA = [(name, float(epsilon), float(cost)) for name, epsilon, cost in list(csv.reader(file))[1:]]
OPTIMA = [row for row in OPTIMA if row[0] != "arcs16" or row[1] == 0.25]


def compute_total(problem, epsilon, method):
    """Compile a policy, and return its exact expected total in the runtime."""
    certificate = compile_policy(problem, epsilon, method).provenance["certificate"]
    assert certificate["margin"] == 0
    return certificate["total"]


@pytest.mark.parametrize(("name", "epsilon", "optimum"), OPTIMA)
@pytest.mark.slow
def test_each_method_is_near_the_optimum(name, epsilon, optimum):
    problem = load_shipped_problem(name)
    assert compute_total(problem, epsilon, "exact") == pytest.approx(optimum, abs=1e-6)
    assert compute_total(problem, epsilon, "lookahead") == pytest.approx(optimum, rel=0.003)
    if epsilon in (0.25, 1):
        assert compute_total(problem, epsilon, "dtmp") == pytest.approx(optimum, rel=0.03 if name == "arcs16" else 0.01)


@pytest.mark.parametrize("seed", range(6))
def test_choice_follows_weitzman(seed):
    rng = np.random.default_rng(seed)
    boxes = [(rng.uniform(-5, 9, 3), rng.dirichlet([1] * 3), {"effort": rng.uniform(0.2, 3)}) for _ in range(5)]
    index = [brentq(lambda z, b=box: b[1] @ np.maximum(z - b[0], 0) - 0.4 * b[2]["effort"], -9, 99) for box in boxes]

    def compute_value(order, best):
        if not order or best <= index[order[0]]:
            return best
        values, weights, keys = boxes[order[0]]
        return 0.4 * keys["effort"] + sum(p * compute_value(order[1:], min(best, v)) for v, p in zip(values, weights))

    expected = compute_value(np.argsort(index).tolist(), inf)
    for method in ("exact", "fallback"):
        assert compute_total(make_choice_problem(*boxes), 0.4, method) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(4))
def test_all_or_nothing_follows_simon_and_kadane(seed):
    probabilities, efforts = np.random.default_rng(seed).uniform(0.1, 0.9, (2, 6))
    problem = make_choice_problem(*[([0, inf], [p, 1 - p], {"effort": q}) for p, q in zip(probabilities, efforts)])
    episode = compile_policy(problem, 1, "exact").start()
    while (name := episode.ask()) is not None:
        episode.tell(name, inf)
    assert list(episode.outcomes) == ["abcdef"[i] for i in np.argsort(-probabilities / efforts)]


def solve_by_brute_force(problem, plans, epsilon):
    efforts, objective = [subproblem.effort for subproblem in problem.subproblems], problem.objective_spec

    def compute_plan_cost(state, time):
        usable = [cost if expiry >= time else inf for cost, expiry in (outcome or (inf, inf) for outcome in state)]
        return (
            min(sum(usable[subproblem] for subproblem in plan) for plan in plans) if time <= objective.deadline else inf
        )

    @cache
    def compute_value(state):
        time = sum(effort for effort, outcome in zip(efforts, state) if outcome)
        plan_cost = compute_plan_cost(state, time)
        possible = any(
            all(not state[subproblem] or state[subproblem][0] < inf for subproblem in plan) for plan in plans
        )
        may_stop = plan_cost < inf or objective.failure_cost is not None or not possible
        stopping_cost = objective.compute_totals(np.array([plan_cost], float), np.array([time], float), epsilon)[0]
        options = [stopping_cost] * may_stop
        for i, outcomes in enumerate(problem.declared_outcomes):
            # The runtime starts no solve that would outlast the best solved plan.
            if not state[i] and time < objective.deadline and compute_plan_cost(state, time + efforts[i]) <= plan_cost:
                options.append(sum(p * compute_value((*state[:i], (c, v), *state[i + 1 :])) for c, v, p in outcomes))
        return min(options)

    return compute_value((None,) * len(efforts))


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("seed", range(25))
def test_exact_agrees_with_brute_force(seed, timed):
    problem, plans = generate_problem(seed, timed=timed, size=2 + seed % 4)
    assert compute_total(problem, 0.2, "exact") == pytest.approx(solve_by_brute_force(problem, plans, 0.2), abs=1e-7)


@pytest.mark.parametrize(
    "objective",
    [
        {"kind": "deadline", "deadline": 3},
        {"kind": "exponential", "cost_scale": 4, "effort_scale": 2},
        lambda cost, effort: cost + 0.2 * effort**2,
    ],
)
@pytest.mark.slow
def test_every_method_supports_every_objective(objective):
    subproblems = (
        ([1, 9], [0.3, 0.7]),
        ([2, inf], [0.5, 0.5], {"effort": 2}),
        ([0, 6], [0.2, 0.8]),
        ([3, 4], [0.5, 0.5]),
    )
    problem = make_choice_problem(*subproblems, objective=objective, failure_cost=20)
    optimum = solve_by_brute_force(problem, [(0,), (1,), (2,), (3,)], 0.1)
    assert compute_total(problem, 0.1, "exact") == pytest.approx(optimum)
    for method in ("dtmp", "lookahead"):
        assert optimum - 1e-9 <= compute_total(problem, 0.1, method) < 1.25 * optimum


def test_continuous_outcomes_are_binned_with_a_note():
    costs = np.random.default_rng(0).uniform(0, 10, (1500, 3))
    problem = Problem(subproblems=["a", "b", "c"], master="choice", worlds={"cost": costs[:1000]})
    policy = compile_policy(problem, 0.5, "exact")
    assert "binned" in " ".join(policy.provenance["notes"])
    assert evaluate(policy, problem, {"cost": costs[1000:]}, baselines=["PLAN ALL"]).rows["PLAN ALL"].difference > 0.2


def test_size_error_reports_the_state_count():
    with pytest.raises(ProblemError, match=r"2.82e\+11 states.*lookahead"):
        compile_policy(load_shipped_problem("arcs24"), 0.1, "exact")


def test_arcs4_has_three_regimes():
    policies = compile_range(load_shipped_problem("arcs4"), 0.01, 2)
    regimes = [policy.provenance["regime"] for policy in policies]
    assert np.array(regimes) == pytest.approx(np.array([[0.01, 1 / 3], [1 / 3, 1], [1, 2]]))
    assert all(low < policy.epsilon < high for policy, (low, high) in zip(policies, regimes))


def test_large_outcome_does_not_reduce_precision_of_small_ones():
    small = [0.1, 0.2], [0.5, 0.5]
    assert compute_total(make_choice_problem(small, small, ([0.1, 1e9], [0.5, 0.5])), 0.01, "exact") == pytest.approx(
        0.13
    )


def test_subproblem_is_selected_when_state_value_is_zero():
    for epsilon in np.linspace(0.05, 0.95, 19):
        distribution = [-3 * epsilon - 1, -1, 0.5], [0.4, 0.2, 0.4]
        shift = np.dot(*distribution) + epsilon  # makes the expected total of solving it 0
        problem = make_choice_problem(
            ([cost - shift for cost in distribution[0]], distribution[1]), ([50], [1]), failure_cost=1
        )
        assert compile_policy(problem, epsilon, "exact").start().ask() == "a"


def test_single_precision_finds_the_same_optimum(monkeypatch):
    double = compile_policy(load_shipped_problem("bridge"), 0.25, "exact")
    monkeypatch.setattr("metaplan_compiler.methods.exact.solver.MAX_FLOAT64_STATES", 0)
    single = compile_policy(load_shipped_problem("bridge"), 0.25, "exact")
    assert "single precision" in single.provenance["notes"][0]
    assert single.provenance["certificate"]["total"] == pytest.approx(double.provenance["certificate"]["total"])
