from dataclasses import replace
from math import inf
from unittest.mock import Mock

from metaplan_compiler import Problem
from metaplan_compiler.estimators import priors
from metaplan_compiler.estimators.priors import DEFAULT_FALLBACK
from metaplan_compiler.estimators.training_set import TrainingSet


def make_estimator():
    problem = Problem(subproblems=["a", "b"], master="choice", worlds={"cost": [[1, 2], [inf, 3], [1, 5]]})
    return priors.PriorEstimator(TrainingSet(problem, problem.worlds, epsilon=2.0, seed=0))


def test_price_scale_applies_to_effort_but_not_to_risk():
    candidate = replace(DEFAULT_FALLBACK, price_scale=0.5).replace_config(risk_weight=3.0, hedge_weight=7.0)
    config = make_estimator().build_priors(candidate).config
    assert (config.price, config.risk_weight, config.hedge_weight) == (1.0, 6.0, 7.0)


def test_beliefs_are_fitted_once_for_all_candidates(monkeypatch):
    names = ("fit_outcome_priors", "fit_world_samples", "fit_calibration", "fit_offer_model", "fit_expiry_model")
    for name in names:
        monkeypatch.setattr(priors, name, Mock(wraps=getattr(priors, name)))
    estimator = make_estimator()
    for risk_weight in (1.0, 2.0):
        estimator.build_priors(DEFAULT_FALLBACK.replace_config(risk_weight=risk_weight))
    assert [getattr(priors, name).call_count for name in names] == [1] * len(names)
