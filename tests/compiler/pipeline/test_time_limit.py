"""Metrics under a time limit are those without one, or are omitted with a note. The clock is fake."""

import random
from itertools import count
from math import inf

import numpy as np
import pytest
from support import load_shipped_problem

from metaplan_compiler import Problem, compile_policy, compile_range
from metaplan_compiler.evaluation import certificate
from metaplan_compiler.simulation.simulator import make_policy_planner, simulate_worlds
from metaplan_compiler.utils import formatting, time_limit

EPSILON, WORLD_COUNT, ROUTE_COUNT = 0.01, 12, 50


def generate_routes(rng):
    for index in range(ROUTE_COUNT):
        uses = [f"c{number}" for number in rng.sample(range(20), rng.randint(2, 4))]
        yield {"name": f"r{index}", "cost": rng.uniform(40, 90) - 100 * len(uses), "uses": uses}


@pytest.fixture(scope="module")
def problem():
    rng = random.Random(0)
    offers = [
        route | {"world": world, "feasible": rng.random() < 0.95, "effort": 1}
        for world in range(WORLD_COUNT)
        for route in generate_routes(rng)
    ]
    return Problem(master="packing", offers=offers)


@pytest.fixture(scope="module")
def policy(problem):
    return compile_policy(problem, EPSILON, "fallback")


@pytest.fixture(autouse=True)
def install_fake_clock(monkeypatch):
    """Each reading advances the clock by one second, and each search times out at once unless it must be exact."""
    monkeypatch.setattr(time_limit, "monotonic", count().__next__)
    monkeypatch.setattr(time_limit, "SEARCH_TIME_FRACTION", 0.0)


def test_sufficient_time_limit_gives_same_certificate(problem, policy):
    limited = compile_policy(problem, EPSILON, "fallback", time_limit=1e9)
    assert limited.provenance["certificate"] == policy.provenance["certificate"]


@pytest.mark.parametrize("seconds", [0, 200, 1000, 3000])
def test_bound_is_exact_or_omitted_with_note(problem, policy, seconds):
    limited = compile_policy(problem, EPSILON, "fallback", time_limit=seconds)
    bound = limited.provenance.get("certificate", {}).get("bound", -inf)
    if bound == -inf:
        assert "Time ran out" in " ".join(formatting.format_certificate(limited))
    else:
        assert bound == pytest.approx(policy.provenance["certificate"]["bound"])


def test_interrupted_bound_is_omitted(problem, policy):
    runs = [certificate.ValidationRun(policy, problem, problem.worlds)]
    with time_limit.limit_seconds(0):
        summary = certificate.compute_sampled_certificate(runs, problem.worlds[:0])
    assert (summary["bound"], summary["gap"], summary["total"]) == (-inf, inf, pytest.approx(runs[0].totals.mean()))
    assert certificate.describe_timeouts(summary) == [certificate.NO_BOUND_NOTE]


def test_interrupted_episode_is_dropped(problem, policy):
    planner = make_policy_planner(policy)
    expected = [host.plan_cost for host in simulate_worlds(planner, problem.worlds)]
    for seconds in range(0, 150, 7):
        with time_limit.limit_seconds(seconds):
            costs = [host.plan_cost for host in simulate_worlds(planner, problem.worlds)]
        assert costs == expected[: len(costs)]


def test_timed_out_baseline_is_not_reported_as_unbeaten(problem, policy):
    run = certificate.ValidationRun(policy, problem, problem.worlds)
    with time_limit.limit_seconds(0):
        unbeaten, notes = run.compare_baselines({"itself": make_policy_planner(policy)})
    assert not unbeaten and "compared with itself" in notes[0]


def test_unmeasured_policy_has_pessimistic_metrics(problem):
    assert compile_policy(problem, EPSILON, "fallback", time_limit=0).expected_effort >= ROUTE_COUNT


def test_unmeasured_policies_get_no_regime():
    costs = np.random.default_rng(0).random((30, 3))
    problem = Problem(subproblems=list("abc"), master="choice", worlds={"cost": costs})
    policies = compile_range(problem, 0.01, 1, "fallback", time_limit=0)
    assert [(policy.epsilon, "regime" in policy.provenance) for policy in policies] == [(0.01, False), (1, False)]


def test_exact_is_not_rejected_after_it_was_selected(monkeypatch):
    monkeypatch.setattr("metaplan_compiler.pipeline.model_selection.compute_state_limit", lambda: 1e9)
    monkeypatch.setattr("metaplan_compiler.methods.exact.solver.compute_state_limit", lambda: 0)
    assert compile_policy(load_shipped_problem("arcs4"), 1).provenance["method"] == "exact"
