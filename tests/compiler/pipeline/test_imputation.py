"""Training on partial worlds with prerequisites and heavy-tailed efforts, and on tables with missing outcomes."""

from math import inf, nan

import numpy as np
import pytest

import metaplan
from metaplan_compiler import Problem, ProblemError, compile_policy
from metaplan_compiler.estimators.training_set import TrainingSet
from metaplan_compiler.evaluation.off_policy import Fold, evaluate_off_policy
from metaplan_compiler.methods.preprocessing import make_imputer
from metaplan_compiler.pipeline import partial_worlds
from metaplan_compiler.pipeline.model_selection import TunedMethod
from metaplan_compiler.pipeline.policy_comparison import PolicyComparison, compute_gain_lower_bound
from metaplan_compiler.problem.worlds import EpisodeTrace, Worlds
from metaplan_compiler.utils.statistics import compute_confidence_half_width

POSE_COUNT = 6
POSES, MOTIONS = ([f"{kind}{index}" for index in range(POSE_COUNT)] for kind in ("pose", "motion"))
NAMES = POSES + MOTIONS


def make_problem(worlds):
    """A plan is one motion, which requires its pose."""
    subproblems = [{"name": pose, "cost": 0} for pose in POSES]
    subproblems += [{"name": name, "from": "S", "to": "G", "requires": [pose]} for name, pose in zip(MOTIONS, POSES)]
    master = {"kind": "path", "start": "S", "goal": "G", "directed": True}
    return Problem(subproblems=subproblems, master=master, worlds=worlds)


def sample_worlds(count, seed):
    rng, shape = np.random.default_rng(seed), (count, POSE_COUNT)
    cost = np.hstack([np.where(rng.random(shape) < 0.6, 0, inf), rng.uniform(1, 9, shape)])
    return {"cost": cost, "effort": np.hstack([np.ones(shape), rng.lognormal(4, 1.2, shape)])}


@pytest.fixture(scope="module")
def behavior_policy():
    return compile_policy(make_problem(sample_worlds(100, 0)), 0.02, "fallback")


def test_kept_certificate_charges_nothing_for_dependents_of_infeasible_prerequisites(behavior_policy, tmp_path):
    worlds, log, totals = sample_worlds(60, 1), tmp_path / "log.jsonl", []
    for costs, efforts in zip(worlds["cost"].tolist(), worlds["effort"].tolist()):
        outcomes = {name: metaplan.Outcome(cost, effort=effort) for name, cost, effort in zip(NAMES, costs, efforts)}
        if plan := metaplan.run(episode := behavior_policy.start(log=log), outcomes.get):
            totals.append(plan.cost + 0.02 * episode.effort)
    provenance = compile_policy(make_problem(log), 0.02, "fallback").provenance
    assert provenance["kept"] and provenance["certificate"]["total"] == pytest.approx(np.mean(totals))


def make_choice_problem(cost, **arrays):
    names = [f"s{index}" for index in range(cost.shape[1])]
    return Problem(subproblems=names, master="choice", worlds={"cost": cost, **arrays})


def test_imputed_effort_comes_from_the_donor_of_the_outcome():
    cost = np.array([[1, 2], [1, inf], [1, nan]] * 200)
    problem = make_choice_problem(cost, effort=np.array([[1, 10], [1, 1000], [1, nan]] * 200))
    imputer = make_imputer(problem, False)
    completed = imputer.impute_worlds(problem.worlds, problem.worlds, np.random.default_rng(0))[2::3]
    assert np.median(completed.effort[completed.cost[:, 1] == inf, 1]) == 1000
    assert np.median(completed.effort[completed.cost[:, 1] < inf, 1]) == 10


def test_validation_outcomes_are_not_imputed_from_training_episodes():
    cost = np.random.default_rng(0).uniform(1, 9, (120, 2))
    cost[::2, 1] = nan
    problem, training_costs = make_choice_problem(cost), []
    policy = compile_policy(make_choice_problem(cost[1::2]), 0.1, "fallback")

    def record_training(training):
        training_costs.append(training.worlds.cost[:, 1])
        return policy

    comparison = PolicyComparison(TrainingSet(problem, problem.worlds, 0.1, 0), np.ones(120, bool), None)
    folds = comparison.cross_validate(
        make_imputer(problem, False), lambda _: TunedMethod("fallback", record_training)
    ).folds
    assert not np.isin(np.r_[folds[0].imputed_worlds.cost[:, 1], folds[0].feasible.cost[:, 1]], training_costs[0]).any()


def test_explored_poses_do_not_verify_imputed_motions(behavior_policy):
    feasible = sample_worlds(50, 2)
    feasible["cost"][:, :POSE_COUNT] = 0
    logged = np.where(np.arange(len(NAMES)) < POSE_COUNT, feasible["cost"], nan)
    traces = (EpisodeTrace(None, frozenset(), dict.fromkeys(range(POSE_COUNT), 0.1)),) * 50
    fold = Fold(behavior_policy, Worlds(logged, feasible["effort"], traces=traces), *[Worlds(**feasible)] * 2)
    estimate = evaluate_off_policy([fold], 1.0, False)
    assert (estimate.results.plan_cost == inf).all() and estimate.unverified[1].all()


def test_gain_bound_allows_for_one_more_extreme_loss():
    gains = np.r_[np.ones(39), -11.0]
    assert gains.mean() > compute_confidence_half_width(gains)
    assert compute_gain_lower_bound(gains, np.zeros(40), np.arange(40)) < 0


def test_partial_table_gives_a_policy_as_good_as_its_planner():
    """The probe determines which sub-problem is feasible. The imputer cannot infer that the unsolved one is not."""
    causes = np.random.default_rng(0).integers(2, size=90)
    subproblems = [{"name": "probe", "probe": True}, *({"name": name, "cost": 1} for name in "ab")]
    table = np.array([[0, 1, nan], [inf, nan, 1]])[causes]
    keys = {"subproblems": subproblems, "master": "choice"}
    policy = compile_policy(Problem(**keys, worlds={"cost": table, "effort": np.tile([1.0, 9, 9], (90, 1))}), 0.1)
    for outcomes in ({"probe": 0.0, "a": 1.0, "b": inf}, {"probe": inf, "a": inf, "b": 1.0}):
        metaplan.run(episode := policy.start(), outcomes.get)
        assert episode.effort == 10


def test_table_is_rejected_if_the_learned_policy_is_worse_than_its_planner(monkeypatch):
    worlds = sample_worlds(60, 3)
    exhaustive_policy = compile_policy(make_problem(worlds), 0, "fallback")
    tuned_method = TunedMethod("fallback", lambda _: exhaustive_policy)
    monkeypatch.setattr(partial_worlds, "select_method", lambda training, method: tuned_method)
    is_solved = np.tile(np.eye(POSE_COUNT, dtype=bool), (10, 2))
    table = {key: np.where(is_solved, array, nan) for key, array in worlds.items()}
    with pytest.raises(ProblemError, match="worse than the planner"):
        compile_policy(make_problem(table), 0.1)
