from dataclasses import replace

import numpy as np
import pytest

from metaplan.model.tree import NO_TREE
from metaplan_compiler import Problem
from metaplan_compiler.domains.roadmap import Roadmap
from metaplan_compiler.estimators.priors import DEFAULT_FALLBACK, INDEX_FALLBACK, PriorEstimator
from metaplan_compiler.estimators.training_set import TrainingSet
from metaplan_compiler.evaluation.certificate import ValidationRun
from metaplan_compiler.methods.fallback import FallbackTuner
from metaplan_compiler.methods.preprocessing import make_training_worlds
from metaplan_compiler.methods.tail_risk import lengthen_queries
from metaplan_compiler.pipeline.candidate_comparison import is_improvement

ROADMAP = Roadmap.generate(40)


def make_dataset(problem, epsilon=0.1):
    return TrainingSet(problem, make_training_worlds(problem, 0)[0], epsilon, 0)


def make_policy(dataset, candidate):
    return dataset.make_policy(NO_TREE, PriorEstimator(dataset).build_priors(candidate))


def make_chain_problem(queries, feasible):
    arcs = [{"name": f"e{index}", "from": f"n{index}", "to": f"n{index + 1}", "cost": 1} for index in range(3)]
    master = {"kind": "path", "directed": True}
    return Problem(subproblems=arcs, master=master, worlds={"feasible": np.array(feasible)}, queries=queries)


def list_goals(worlds):
    return [instance.goals[0] for instance in worlds.query_instances]


@pytest.fixture(scope="module")
def dataset():
    return make_dataset(ROADMAP.problem(range(48), any_query=True))


def test_long_queries_come_from_the_users_table_and_keep_a_plan():
    problem = make_chain_problem([{"start": "n0", "goal": f"n{i}"} for i in (1, 2, 3)], [[True, True, False]] * 30)
    original = list_goals(problem.worlds)
    goals = list_goals(lengthen_queries(problem, problem.worlds, np.random.default_rng(0)))
    assert set(zip(original, goals)) - {("n1", "n1")} == {("n1", "n2"), ("n2", "n2"), ("n3", "n3")}


def test_world_with_one_query_keeps_it():
    queries = [{"world": row, "start": "n0", "goal": f"n{1 + row % 3}"} for row in range(12)]
    problem = make_chain_problem(queries, [[True] * 3] * 12)
    assert list_goals(lengthen_queries(problem, problem.worlds, np.random.default_rng(0))) == list_goals(problem.worlds)


def test_tuner_alternates_long_and_typical_queries_and_weighs_the_tail(dataset):
    tuner = FallbackTuner(dataset, 40)
    lengths = [dataset.problem.compute_best_costs(worlds) for _, worlds in tuner._folds]
    long_mean, typical_mean = (np.concatenate([row[start::2] for row in lengths]).mean() for start in (0, 1))
    assert long_mean > 1.3 * typical_mean
    estimator, worlds = tuner._folds[0]
    totals = ValidationRun(make_policy(estimator.training_set, INDEX_FALLBACK), dataset.problem, worlds).totals
    penalties = tuner._score_candidate(INDEX_FALLBACK, slice(len(worlds))) - totals
    assert penalties.min() == 0 < penalties.max()


def test_index_policy_that_wins_on_a_lucky_sample_is_rejected_on_long_queries(dataset):
    robust, fragile = (make_policy(dataset, candidate) for candidate in (DEFAULT_FALLBACK, INDEX_FALLBACK))
    problem, worlds = dataset.problem, dataset.worlds
    robust_run, fragile_run = (ValidationRun(policy, problem, worlds) for policy in (robust, fragile))
    lucky_rows = np.flatnonzero(fragile_run.totals < robust_run.totals).repeat(4)
    lucky_rows = np.r_[lucky_rows, np.flatnonzero(fragile_run.totals == robust_run.totals)]
    assert len(lucky_rows) >= 20
    assert not is_improvement(fragile, ValidationRun(robust, problem, worlds[lucky_rows]), dataset)
    assert is_improvement(robust, fragile_run, dataset)


def test_lower_mean_with_a_heavier_tail_is_not_an_improvement():
    # Solving `risky` first saves 0.1 in 96% of the worlds, and costs 1.7 in the rest.
    subproblems = [{"name": "risky", "cost": 1.0}, {"name": "safe", "cost": 1.1}]
    is_failure = np.arange(500) % 25 == 0
    feasible, effort = (
        np.c_[~is_failure, np.ones(500, bool)],
        np.c_[np.where(is_failure, 1.7, 0.01), np.full(500, 0.01)],
    )
    problem = Problem(subproblems=subproblems, master="choice", worlds={"feasible": feasible, "effort": effort})
    dataset = TrainingSet(problem, problem.worlds, 1.0, 0)
    risky, safe = (make_policy(dataset, INDEX_FALLBACK.replace_config(risk_weight=weight)) for weight in (0.0, 1e3))
    risky_run, safe_run = (ValidationRun(policy, problem, problem.worlds) for policy in (risky, safe))
    gains = safe_run.totals - risky_run.totals
    assert gains.mean() > 1.2 * gains.std() / len(gains) ** 0.5
    assert not is_improvement(risky, safe_run, dataset)


@pytest.mark.parametrize(("z_score", "expected_samples"), [(1.0, True), (3.0, False)])
def test_lazy_search_on_the_context_model_needs_a_clear_gain(dataset, z_score, expected_samples):
    class SyntheticTuner(FallbackTuner):
        def _score_candidate(self, candidate, stage):
            is_lazy = not candidate.has_world_samples and candidate.config.risk_exponent < 0.1
            return (np.resize([1.0, -1.0], 100) - z_score / 10)[stage] * is_lazy + (not candidate.has_context_model)

    best = SyntheticTuner(dataset, 8, replace(DEFAULT_FALLBACK, has_context_model=True)).tune_all()
    assert (best.has_context_model, best.has_world_samples) == (True, expected_samples)
