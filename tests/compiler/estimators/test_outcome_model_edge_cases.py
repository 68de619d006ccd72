"""The model of outcomes with extreme inputs, and with saving, repricing, deadlines and queries."""

from dataclasses import replace
from math import inf

import numpy as np

import metaplan
from metaplan.compiler_api import NO_TREE
from metaplan_compiler import Problem
from metaplan_compiler.estimators.priors import INDEX_FALLBACK, PriorEstimator
from metaplan_compiler.estimators.training_set import TrainingSet
from metaplan_compiler.pipeline.retraining import reprice_policy

NAMES = list("abc")


def fit_policy(problem, epsilon=0.1, **changes):
    training = TrainingSet(problem, problem.worlds, epsilon, 0)
    return training.make_policy(NO_TREE, PriorEstimator(training).build_priors(replace(INDEX_FALLBACK, **changes)))


def reload_policy(policy, directory):
    (path := directory / "policy.msgpack").write_bytes(policy.to_bytes())
    return metaplan.load(path)


def test_repriced_policy_keeps_its_model_of_outcomes(tmp_path):
    worlds = {"cost": np.random.default_rng(0).uniform(1, 2, (2, 3)), "names": NAMES}
    problem = Problem(subproblems=[{"name": name, "resumable": True} for name in NAMES], master="choice", worlds=worlds)
    policy = fit_policy(problem, outcome_scope="named")
    repriced = reprice_policy(policy, 0.1, TrainingSet(problem, problem.worlds, 0.5, 0))
    assert reload_policy(repriced, tmp_path).priors.outcome_model.pack() == policy.priors.outcome_model.pack()


def test_solve_that_may_take_no_effort_stays_open_after_an_idle_pause():
    rows = [{"name": f"o{index}", "effort": index % 2, "resumable": True} for index in range(60)]
    problem = Problem(master="choice", offers=[{"world": 0, "cost": 1.0, "outcome": 1.0, **row} for row in rows])
    episode = fit_policy(problem, pause_quantile=0.0).start()
    episode.offer("a", 1.0, resumable=True)
    assert episode.ask() == "a"
    episode.pause("a", 0.0)
    assert (episode.ask(), episode.budget) == ("a", 1.0)


def test_model_of_tiny_costs_loads(tmp_path):
    rows = [{"name": name, "cost": cost, "outcome": 2 * cost} for name, cost in zip(NAMES, (1e-120, 2e-120, 5e-120))]
    policy = fit_policy(
        Problem(master="choice", offers=[{"world": 0, "effort": row["cost"] * 1e120, **row} for row in rows])
    )
    assert reload_policy(policy, tmp_path).priors.pack() == policy.priors.pack()


def test_short_deadline_does_not_resume_a_solve_that_cannot_improve():
    offers = [{"world": 0, "name": name, "cost": -1.0, "outcome": -1.0, "effort": 1, "uses": [name]} for name in NAMES]
    policy = fit_policy(Problem(master="packing", offers=offers))
    episode = policy.start(clock=lambda: 0.0, deadline=1.5, seconds_per_effort=1.0)
    for name, cost in zip(NAMES, (-100.0, -10.0, -10.0)):
        episode.offer(name, cost, uses=[name], resumable=True)
    episode.pause("a", 0.1, -100.0)
    assert episode.ask() == "b"


def test_named_model_is_fitted_where_every_estimate_is_infinite():
    worlds = {"cost": np.ones((2, 3)), "estimates": np.full((2, 3), inf), "names": NAMES}
    problem = Problem(subproblems=[{"name": name, "resumable": True} for name in NAMES], master="choice", worlds=worlds)
    assert fit_policy(problem, outcome_scope="named").run(lambda name: 1.0).cost == 1.0


def test_lower_bound_is_computed_again_after_a_query_removes_its_offers():
    offers = [{"world": 0, "name": "a", "cost": 1.0, "outcome": 1.0, "effort": 1, "ends": ("s", "g")}]
    master = {"kind": "path", "directed": True, "start": "s", "goal": "g"}
    episode = fit_policy(Problem(master=master, offers=offers)).start()
    episode.offer("a", 1.0, ends=("s", "g"), lower_bound=0.5)
    assert episode.lower_bound == 0.5
    episode.query("s", "g")
    assert episode.lower_bound == inf
