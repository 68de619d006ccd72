"""What offers learn: their cost given the figure, the history of their keys, shared effects, and run times."""

import pickle
from dataclasses import replace
from math import inf

import numpy as np
import pytest

import metaplan
from metaplan.compiler_api import NO_TREE
from metaplan.serialization.fields import Fields
from metaplan_compiler import Problem, compile_policy
from metaplan_compiler.estimators.outcome_samples import choose_donors
from metaplan_compiler.estimators.priors import INDEX_FALLBACK, PriorEstimator
from metaplan_compiler.estimators.training_set import TrainingSet


def fit_policy(problem, epsilon, **changes):
    training = TrainingSet(problem, problem.worlds, epsilon, 0)
    return training.make_policy(NO_TREE, PriorEstimator(training).build_priors(replace(INDEX_FALLBACK, **changes)))


def start_with_offers(policy, offers, **keywords):
    episode = policy.start(**keywords)
    for offer in offers:
        episode.offer(**{key: value for key, value in offer.items() if key not in ("world", "outcome", "effort")})
    return episode


def run_offers(policy, offers):
    episode, rows, spent = start_with_offers(policy, offers), {offer["name"]: offer for offer in offers}, {}
    while (name := episode.ask()) is not None:
        remaining = rows[name]["effort"] - spent.get(name, 0)
        if remaining > (budget := episode.budget):
            spent[name] = spent.get(name, 0) + budget
            episode.pause(name, budget)
        else:
            episode.tell(name, rows[name]["outcome"], effort=remaining)
    return episode


def generate_bounded_offers(world, ratio):
    costs = np.random.default_rng(world).uniform(4, 6, 12).tolist()
    return [{"world": world, "name": f"{world}/{x}", "cost": x, "outcome": ratio * x, "effort": 1} for x in costs]


@pytest.mark.parametrize("ratio", [3.0, 0.5])
def test_cost_is_learned_from_the_offered_figure(ratio):
    problem = Problem(master="choice", offers=[row for day in range(30) for row in generate_bounded_offers(day, ratio)])
    offers = generate_bounded_offers(99, ratio)
    episode = run_offers(fit_policy(problem, 0.5), offers)
    best_cost = min(offer["outcome"] for offer in offers)
    assert list(episode.outcomes.values()) == [best_cost]
    assert episode.explain()[0].cost == pytest.approx(best_cost, rel=0.03)
    if ratio > 1:
        assert len(run_offers(fit_policy(problem, 0.5, outcome_scope="none"), offers).outcomes) == len(offers)


def generate_joins(world, blocked):
    """Return three offers from each of four nodes to the goal. Those from `blocked` are infeasible."""
    rng, offers = np.random.default_rng(world), []
    for node in "abcd":
        offers.append({"name": f"{world}/{node}", "cost": 1.0, "ends": ("s", node), "outcome": 1.0})
        for index, cost in enumerate((1 + 0.01 * rng.random(3) + (node != blocked) * 0.02).tolist()):
            outcome = inf if node == blocked else cost
            offers.append({"name": f"{world}/{node}{index}", "cost": cost, "ends": (node, "g"), "outcome": outcome})
    return [{"world": world, "effort": 1, **offer} for offer in offers]


PATH = {"kind": "path", "directed": True, "start": "s", "goal": "g"}


def test_history_of_a_node_is_learned():
    def shift_costs(offers):  # so that the cost tells nothing
        return [offer | {"cost": 1.0, "outcome": 1.0 if offer["outcome"] < inf else inf} for offer in offers]

    problem = Problem(master=PATH, offers=[row for day in range(40) for row in shift_costs(generate_joins(day, "a"))])
    episode = run_offers(fit_policy(problem, 0.1), shift_costs(generate_joins(99, "a")))
    assert inf not in episode.outcomes.values()
    assert (
        inf
        in run_offers(
            fit_policy(problem, 0.1, outcome_scope="none"), shift_costs(generate_joins(99, "a"))
        ).outcomes.values()
    )


def generate_grasps(world):
    """Return four offers for each of six items, of which half are blocked at random."""
    rng = np.random.default_rng(world)
    blocked = rng.permutation(6)[:3]
    return [
        {"world": world, "name": f"{item}/{index}", "cost": -1.0, "uses": [f"i{item}"], "effort": 1}
        | {"outcome": inf if item in blocked else -1.0}
        for item in range(6)
        for index in range(4)
    ]


def test_failure_tells_of_the_offers_that_share_an_item():
    problem = Problem(master="packing", offers=[row for day in range(40) for row in generate_grasps(day)])
    policies = fit_policy(problem, 0.3), fit_policy(problem, 0.3, outcome_scope="none")
    episodes = [run_offers(policy, generate_grasps(99)) for policy in policies]
    assert [(episode.plan().cost, episode.effort) for episode in episodes] == [(-3, 6), (-3, 15)]


def generate_runs(world):
    """Return resumable offers that take 1 or, with probability 0.7, 100."""
    efforts = np.where(np.random.default_rng(world).random(10) < 0.3, 1.0, 100.0).tolist()
    rows = [{"name": f"{world}/{index}", "effort": effort} for index, effort in enumerate(efforts)]
    return [{"world": world, "cost": 1.0, "outcome": 1.0, "resumable": True, **row} for row in rows]


@pytest.fixture(scope="module")
def resumable_policy():
    offers = [row for day in range(40) for row in generate_runs(day)]
    return compile_policy(Problem(master="choice", offers=offers), 0.01)


def test_budgets_are_shipped_where_they_beat_running_to_the_end(resumable_policy):
    assert np.mean([run_offers(resumable_policy, generate_runs(day)).effort for day in range(100, 120)]) < 15


def test_solves_run_to_their_end_where_budgets_do_not_help():
    rng = np.random.default_rng(0)
    offers = [row | {"effort": rng.uniform(90, 100)} for day in range(20) for row in generate_runs(day)]
    policy = compile_policy(Problem(master="choice", offers=offers), 0.01)
    assert start_with_offers(policy, generate_runs(99)).budget == max(offer["effort"] for offer in offers)


def test_solve_that_outlasts_training_gets_growing_budgets(resumable_policy):
    episode = run_offers(resumable_policy, [generate_runs(0)[0] | {"effort": 1e5}])
    assert episode.plan().cost == 1 and 5 < len(episode.explain()) < 30


def test_model_survives_an_artifact_and_a_pickle(resumable_policy):
    model = resumable_policy.priors.outcome_model
    assert type(model).unpack(Fields(model.pack())).pack() == pickle.loads(pickle.dumps(model)).pack() == model.pack()
    with pytest.raises(metaplan.ArtifactError, match="effort_cuts"):
        type(model).unpack(Fields(model.pack() | {"effort_cuts": np.array([0.5, 0.2]).tobytes()}))


def test_early_cut_off_takes_a_similar_longer_run_and_a_late_one_stays():
    sizes = np.repeat([[0.0], [1.0]], 20, 0)
    effort = np.where(sizes[:, 0] > 0, 99.0, 10.0)
    effort[[0, 20, 21, 22]] = 5.0, 5.0, 100.0, 98.0
    donors = choose_donors(sizes, effort, np.isin(range(40), [0, 20, 22]), np.random.default_rng(0))
    assert 0 < donors[0] < 20 < donors[20] and donors[22] == 22


def test_named_rows_learn_their_cost_from_the_estimate():
    estimates = np.random.default_rng(0).uniform(4, 6, (41, 6))
    names = list("abcdef")
    worlds = {"cost": estimates[:40] ** 2, "estimates": estimates[:40], "names": names}
    problem = Problem(subproblems=[{"name": name} for name in names], master="choice", worlds=worlds)
    episode = fit_policy(problem, 1.0, outcome_scope="named").start(estimates=estimates[40].tolist())
    metaplan.run(episode, lambda name: estimates[40, names.index(name)] ** 2)
    assert list(episode.outcomes.values()) == [estimates[40].min() ** 2]
    assert episode.explain()[0].cost == pytest.approx(estimates[40].min() ** 2, rel=0.05)


@pytest.mark.parametrize("seconds_per_effort", [1.0, None])
def test_short_deadline_secures_the_likely_routes(seconds_per_effort):
    def generate_routes(world):
        rng = np.random.default_rng(world)
        return [
            {"world": world, "name": f"{item}/{index}", "cost": cost, "uses": [f"c{item}"], "effort": 1}
            | {"outcome": inf if index and rng.random() > 0.05 else cost}
            for item in range(5)
            for index, cost in enumerate([-100.0 - item, -150.0, -150.0])
        ]

    problem = Problem(master="packing", offers=[row for day in range(30) for row in generate_routes(day)])
    policy, offers, now = fit_policy(problem, 0.01), generate_routes(99), 0.0
    keywords = {"clock": lambda: now, "deadline": 3.5, "seconds_per_effort": seconds_per_effort}
    episode, outcomes = start_with_offers(policy, offers, **keywords), {x["name"]: x["outcome"] for x in offers}
    assert not episode.timed_out
    while (name := episode.ask()) is not None:
        now += 1
        episode.tell(name, outcomes[name], effort=1)
    assert (episode.plan().cost, episode.reason, episode.timed_out) == (-309, "planned", True)
    assert not run_offers(policy, offers).timed_out
    expired = start_with_offers(policy, offers, **keywords | {"deadline": 0.0})
    assert (expired.reason, expired.plan().subproblems) == ("deadline", ())


def generate_fan(world, is_reversed):
    """Return a trunk and four branches. A branch's cost varies a little more than the trunk's."""
    rng, step = np.random.default_rng(world), -1 if is_reversed else 1
    start, goal = ("s", "g")[::step]
    arcs = [("trunk", (start, "m"), 1.0)] + [(f"branch{index}", ("m", goal), 1.3) for index in range(4)]
    return [
        {"world": world, "name": name, "cost": 1.0, "ends": ends[::step], "effort": 1}
        | {"outcome": 1 + spread * rng.exponential()}
        for name, ends, spread in arcs
    ]


def build_fan_problem(is_reversed):
    offers = [offer for world in range(150) for offer in generate_fan(world, is_reversed)]
    rows = [dict(zip(("from", "to"), offer.pop("ends"))) | offer for offer in offers]
    return Problem(master={"kind": "path", "directed": True, "start": "s", "goal": "g"}, offers=rows)


@pytest.mark.parametrize("is_reversed", [False, True])
def test_arc_that_all_paths_share_is_solved_first(is_reversed):
    problem, offers = build_fan_problem(is_reversed), generate_fan(999, is_reversed)
    assert start_with_offers(fit_policy(problem, 0.05, excess_weight=0.3), offers).ask() == "trunk"
    assert start_with_offers(fit_policy(problem, 0.05), offers).ask() != "trunk"


def test_excess_surcharge_saves_solves_and_vanishes_with_epsilon():
    problem, worlds = build_fan_problem(False), [generate_fan(world, False) for world in range(1000, 1040)]

    def count_solves(epsilon, excess_weight):
        policy = fit_policy(problem, epsilon, excess_weight=excess_weight)
        return sum(len(run_offers(policy, offers).outcomes) for offers in worlds)

    assert count_solves(0.1, 0.3) < count_solves(0.1, 0.0)
    assert count_solves(1e-9, 0.3) == count_solves(1e-9, 0.0)
