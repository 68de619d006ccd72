from math import inf

import numpy as np
import pytest
from support import list_seeds

from metaplan_compiler import Problem, compile_policy
from metaplan_compiler.estimators.training_set import TrainingSet
from metaplan_compiler.methods.preprocessing import make_training_worlds
from metaplan_compiler.problem.sample_groups import find_sample_groups
from metaplan_compiler.utils import formatting


def make_problem(costs, **options):
    return Problem(subproblems=list("abcdef"), master="choice", worlds={"cost": costs}, **options)


def compile_certificate(costs, **options):
    return compile_policy(make_problem(costs, **options), 0.1, "fallback").provenance["certificate"]


@pytest.mark.parametrize("seed", list_seeds(5, 10))
def test_independent_worlds_are_not_grouped_even_if_equal(seed):
    rng = np.random.default_rng(seed)
    for costs in (rng.random((200, 6)), rng.choice([1, inf], (200, 6), p=[0.8, 0.2])):
        assert find_sample_groups(make_problem(costs).worlds).tolist() == list(range(200))


def test_folds_do_not_split_groups_of_similar_or_duplicate_worlds():
    rng = np.random.default_rng(0)
    scenes, scene_ids = 10 * rng.random((30, 6)), np.arange(30).repeat(8)
    for costs in (scenes[scene_ids] + rng.random((240, 6)) / 1000, scenes[rng.permutation(scene_ids)]):
        worlds, notes = make_training_worlds(make_problem(costs), 0)
        assert "repeat or resemble" in notes[0]
        for training_set, validation_set in TrainingSet(make_problem(costs), worlds, 0.1, 0).generate_folds(240):
            assert np.abs(training_set.worlds.cost[:, None] - validation_set.cost).max(2).min() > 0.01


def test_duplicate_worlds_do_not_narrow_interval():
    costs = np.random.default_rng(0).random((40, 6))
    once, repeated = (compile_certificate(variant)["margin"] for variant in (costs, costs.repeat(10, 0)))
    assert repeated > 0.8 * once


def test_small_sample_is_cross_validated():
    assert compile_certificate(np.random.default_rng(0).random((30, 6)))["worlds"] == 30


def test_certificate_includes_unsimulated_worlds():
    costs = np.ones((1000, 6))
    costs[::50] = inf
    certificate = compile_certificate(costs, failure_cost=100)
    assert certificate["worlds"] == 200 and certificate["plan_cost"] == pytest.approx(0.98 + 0.02 * 100)


def test_possible_unobserved_failure_widens_interval():
    costs = np.ones((60, 6))
    costs[np.arange(6) * 10, np.arange(6)] = inf
    assert compile_certificate(costs, failure_cost=1000)["margin"] > 10
    costs[:, 0] = 1
    assert compile_certificate(costs, failure_cost=1000)["margin"] < 1


@pytest.mark.slow
def test_too_few_worlds_give_note_instead_of_certificate():
    costs = np.random.default_rng(0).random((6, 6))
    for variant in (costs, costs.repeat(20, 0)):
        policy = compile_policy(make_problem(variant), 0.1)
        assert "certificate" not in policy.provenance
        assert "at least 10 independent" in formatting.format_certificate(policy)[-1]


def test_bound_holds_when_plan_shares_prerequisite():
    dependents = [{"name": name, "requires": ["shared"]} for name in "ab"]
    problem = Problem(
        subproblems=[{"name": "shared", "probe": True}, *dependents, {"name": "c"}],
        master={"kind": "plans", "plans": [["a", "b"], ["c"]]},
        worlds={"cost": np.zeros((20, 4)), "effort": np.tile([10, 1, 1, 15], (20, 1))},
    )
    assert compile_policy(problem, 1, "fallback").provenance["certificate"]["bound"] == 12
