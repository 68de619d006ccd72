"""Decisions are independent of the units of cost and effort, whether or not rescaling introduces rounding errors."""

from math import inf

import numpy as np
import pytest

import metaplan
from metaplan.search.anytime import StoppingRule
from metaplan_compiler import Problem, SearchProblem, compile_controller, compile_policy, compile_range

SCALES = [(2.0**-50, 1.0), (1.0, 2.0**-50), (2.0**40, 2.0**50), (1e-6, 1.0), (3.7, 1e9)]
DISTRIBUTIONS = [
    ([1, 9], [0.2, 0.8], 1),
    ([4, 6], [0.5, 0.5], 1),
    ([0, 5, inf], [0.3, 0.3, 0.4], 3),
    ([2, 7], [0.6, 0.4], 4),
]
EDGES = ["SA", "SB", "AB", "AG", "BG", "SG"]
PATH = {"kind": "path", "start": "S", "goal": "G", "directed": False}


def make_choice_problem(cost, effort, **keys):
    subproblems = [
        {"name": f"b{i}", "outcomes": np.multiply(values, cost), "probabilities": weights, "effort": units * effort}
        for i, (values, weights, units) in enumerate(DISTRIBUTIONS)
    ]
    return Problem(subproblems=subproblems, master="choice", **keys)


def make_path_problem(cost, effort, has_varying_costs, **keys):
    rng = np.random.default_rng(0)
    costs = np.where(rng.random((80, 6)) < 0.3, inf, rng.uniform(1, 3, (80 if has_varying_costs else 1, 6)))
    worlds = {"cost": costs * cost, "effort": rng.uniform(0.5, 2, (80, 6)) * effort}
    subproblems = [{"name": edge, "from": edge[0], "to": edge[1]} for edge in EDGES]
    return Problem(subproblems=subproblems, master=PATH, worlds=worlds, **keys)


def make_deadline_options(cost, effort):
    return {"objective": {"kind": "deadline", "deadline": 5 * effort}, "failure_cost": 20 * cost}


def make_quadratic_objective(cost_unit, effort_unit):
    return lambda cost, effort: cost + cost_unit * 0.05 * (effort / effort_unit) ** 2


PROBLEMS = {
    "declared": make_choice_problem,
    "declared, with a deadline": lambda *units: make_choice_problem(*units, **make_deadline_options(*units)),
    "fixed costs": lambda *units: make_path_problem(*units, False),
    "varying costs": lambda *units: make_path_problem(*units, True),
    "varying costs, with a deadline": lambda *units: make_path_problem(*units, True, **make_deadline_options(*units)),
    "a function": lambda *units: make_path_problem(*units, True, objective=make_quadratic_objective(*units)),
}


def record_decisions(problem, epsilon, method):
    policy = compile_policy(problem, epsilon, method, max_nodes=200)
    result = [list(policy.tree.feature_index), policy.provenance["method"]]
    for world in (problem.worlds or problem.sample_worlds(30, np.random.default_rng(0))).cost[:30].tolist():
        episode = policy.start(clock=lambda: 0.0)
        metaplan.run(episode, dict(zip(policy.subproblems, world)).get)
        result.append(list(episode.outcomes))
    return result


@pytest.mark.parametrize("method", ["exact", "dtmp", "lookahead", "fallback"])
@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.slow
def test_rescaling_changes_no_decision(name, method):
    expected = record_decisions(PROBLEMS[name](1.0, 1.0), 0.2, method)
    for cost, effort in SCALES[2::2]:  # an exact rescaling, and one with rounding
        assert record_decisions(PROBLEMS[name](cost, effort), 0.2 * cost / effort, method) == expected


@pytest.mark.parametrize(("cost", "effort"), SCALES[:3])
@pytest.mark.slow
def test_rescaling_changes_no_regime(cost, effort):
    def compute_regimes(cost, effort):
        policies = compile_range(make_choice_problem(cost, effort), 0.01 * cost / effort, 3 * cost / effort)
        return np.array([policy.provenance["regime"] for policy in policies]) * effort / cost

    assert compute_regimes(cost, effort) == pytest.approx(compute_regimes(1.0, 1.0))


@pytest.mark.slow
def test_rescaling_changes_no_stop_of_an_anytime_solver():
    def find_stopping_steps(cost, effort):
        rng = np.random.default_rng(0)
        curves = 10 + rng.uniform(1, 9, (24, 1)) * np.exp(-np.arange(1, 41) / rng.uniform(2, 15, (24, 1)))
        runs = [list(zip(np.arange(1, 41) * 0.37 * effort, curve * cost)) for curve in curves]
        controller = compile_controller(SearchProblem(runs=runs), 0.3 * cost / effort)
        return [
            next(step for step, row in enumerate(run) if rule(*row))
            for run in runs
            for rule in [StoppingRule(controller)]
        ]

    expected = find_stopping_steps(1.0, 1.0)
    assert len(set(expected)) > 3
    for units in SCALES[2::2]:
        assert np.abs(np.subtract(find_stopping_steps(*units), expected)).mean() < 1
