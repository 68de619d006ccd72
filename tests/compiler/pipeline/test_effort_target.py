from math import inf

import numpy as np
import pytest
from support import make_choice_problem

from metaplan_compiler import Problem, ProblemError, compile_policy, evaluate
from metaplan_compiler.pipeline import compile as compile_module

TWO_OPTIONS = [([1, 5], [0.5, 0.5])] * 2  # a policy spends 1 or 1.5


def generate_worlds(seed):
    return {"cost": 1000 * np.random.default_rng(seed).random((150, 12))}


def test_policy_spends_the_target_on_new_worlds_after_few_compiles(monkeypatch):
    epsilons, train_policy = [], compile_module.train_policy

    def record_epsilon(dataset, *arguments):
        epsilons.append(dataset.epsilon)
        return train_policy(dataset, *arguments)

    monkeypatch.setattr(compile_module, "train_policy", record_epsilon)
    problem = Problem(subproblems=list("abcdefghijkl"), master="choice", worlds=generate_worlds(0))
    policy = compile_policy(problem, method="fallback", mean_effort=4)
    assert policy.expected_effort == pytest.approx(4, rel=0.05) and len(epsilons) <= 3
    assert evaluate(policy, problem, generate_worlds(1), baselines=()).rows["policy"].effort == pytest.approx(
        4, rel=0.2
    )


@pytest.mark.parametrize(("target", "effort", "note"), [(9, 1.5, "almost free"), (1.3, 1, "spends 1.5, at epsilon")])
def test_missed_target_gives_the_next_lower_effort_and_a_note(target, effort, note):
    policy = compile_policy(make_choice_problem(*TWO_OPTIONS), mean_effort=target)
    assert policy.expected_effort == effort and note in policy.provenance["notes"][-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mean_effort": 0.5}, "out of reach.* is 1, at"),
        ({"mean_effort": -1}, "'mean_effort'.*at least 0"),
        ({"mean_effort": inf}, "'mean_effort'"),
        ({"mean_effort": 1, "epsilon": 1}, "exactly one"),
        ({}, "exactly one"),
    ],
)
def test_invalid_target_is_rejected(options, message):
    with pytest.raises(ProblemError, match=message):
        compile_policy(make_choice_problem(*TWO_OPTIONS), **options)
