import re
from math import inf

import numpy as np
from support import ASSETS

import metaplan
from metaplan.beliefs.network import Network
from metaplan.beliefs.offers import OfferModel
from metaplan.model.priors import Priors
from metaplan_compiler import Problem, compile_policy
from metaplan_compiler.estimators.priors import DEFAULT_FALLBACK, PriorEstimator
from metaplan_compiler.estimators.training_set import TrainingSet
from metaplan_compiler.utils.descriptions import format_summary


def find_line(policy, prefix):
    (line,) = (line.strip() for line in format_summary(policy) if line.strip().startswith(prefix))
    return line


def test_offer_features_have_direction_and_size():
    rows = [
        {"world": world, "name": f"o{load}", "cost": 1.0, "feasible": load < 5, "effort": 1 + stops}
        | {"features": {"load": load, "stops": stops}}
        for world, stops in enumerate([0, 4])
        for load in range(10)
    ]
    policy = compile_policy(Problem(master="choice", offers=rows), 0.1, "fallback")
    assert re.fullmatch(
        r"load, from 0 to 9: feasibility falls from >?9\d% to <?\d%; little effect on effort", find_line(policy, "load")
    )
    assert re.fullmatch(
        r"stops, from 0 to 4: little effect on feasibility; effort rises from 1(\.0\d?)? to (5|4\.9\d)",
        find_line(policy, "stops"),
    )
    assert "always 1 in training" in find_line(policy, "the offered cost")
    assert find_line(policy, "worst-case solves").startswith("worst-case solves: one for each offer")


def test_network_with_a_peak_is_not_described_as_monotonic():
    columns = {"centre": [0, 5], "scale": [1, 1], "first_scale": [1, 1], "first_bias": [0, 0]}
    layers = np.int8([0, 1, 0, -1]).tobytes(), np.int8([-1, -1]).tobytes()  # minus the distance from the centre
    network = Network(columns | {"last_scale": [1], "last_bias": [0]}, *layers)
    linear = {"lowest": [1, 0], "mean": [1, 5], "highest": [1, 10], "odds": [0, 0, 0], "effort": [0, 0, 1]}
    policy = metaplan.load(ASSETS / "v2" / "bids.msgpack")
    model = OfferModel(["angle"], linear, 1, {"odds": network})
    policy = policy.replace(priors=Priors(policy.priors.columns, policy.priors.config, offer_model=model))
    assert "feasibility rises from 9% to 50%, then falls to 9%" in find_line(policy, "angle")


def test_context_value_names_the_most_affected_subproblem():
    context = np.random.default_rng(0).random((60, 2))
    costs = np.c_[np.where(context[:, 0] < 0.5, 1, inf), np.full(60, 3.0)]
    worlds = {"cost": costs, "context": context * [1, 0]}
    problem = Problem(subproblems=["ford", "bridge"], master="choice", context=["rain", "moon"], worlds=worlds)
    training = TrainingSet(problem, problem.worlds, 0.1, 0)
    policy = compile_policy(problem, 0.1, "fallback").replace(
        priors=PriorEstimator(training).build_priors(DEFAULT_FALLBACK)
    )
    assert re.search(r"feasibility of ford falls from (>?9\d|100)% to <?\d%$", find_line(policy, "rain"))
    assert find_line(policy, "not used") == "not used: moon"
