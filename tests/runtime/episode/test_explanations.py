import pickle
from math import inf

import numpy as np
import pytest
from support import Clock, load_shipped_policy, load_shipped_problem, make_choice_problem

import metaplan
from metaplan.episode.history import EpisodeHistory
from metaplan_compiler import Problem, compile_policy
from metaplan_compiler.estimators.priors import make_index_factory
from metaplan_compiler.estimators.training_set import TrainingSet


def compile_choice(epsilon, *rows, method="fallback", **keys):
    """Return a policy for `make_choice_problem`. The fallback is built without validation, which takes a second."""
    problem = make_choice_problem(*rows, **keys)
    if method != "fallback":
        return compile_policy(problem, epsilon, method)
    training = TrainingSet(problem, problem.sample_worlds(20, np.random.default_rng(0)), epsilon, 0)
    return make_index_factory(training)(training)


def get_figures(decision):
    return decision.probability, decision.cost, decision.effort, decision.gain


def run_roadmap_episode(policy, row, observe):
    """Return the finished episode, and the result of `observe(episode)` after each decision."""
    costs = dict(zip(policy.subproblems, load_shipped_problem("roadmap").worlds.cost[row].tolist()))
    episode, results = policy.start(), []
    while True:
        name = episode.ask()
        results.append(observe(episode))
        if name is None:
            return episode, results
        episode.tell(name, costs[name])


@pytest.mark.parametrize("method", ["exact", "fallback"])
def test_request_and_stop_have_predictions_and_gains(method):
    episode = compile_choice(1, ([4, inf], [0.8, 0.2]), ([1, inf], [0.1, 0.9], {"effort": 2}), method=method).start()
    episode.tell(episode.ask(), 4.0)
    assert episode.done
    request, stop = episode.explain()
    assert get_figures(request) == pytest.approx((0.8, 4, 1, 0.8 * (1 + 2 / 0.1 - 4) - 1))
    assert get_figures(stop) == pytest.approx((0.1, 1, 2, 0.1 * (4 - 1) - 2))
    assert (request.alternative, stop.alternative) == ((), ("b",))
    assert str(request).endswith("]: 80% feasible, cost 4, effort 1; expected gain 12.6 (saves 13.6, effort costs 1)")
    assert "needs b (10% feasible, effort 2), and is not worth its effort: expected gain -1.7" in str(stop)
    assert get_figures(pickle.loads(pickle.dumps(episode.explain()))[1]) == get_figures(stop)


def test_gain_counts_the_spread_of_a_cost():
    episode = compile_choice(0.5, ([3], [1]), ([0, 10], [0.5, 0.5])).start()
    episode.tell("a", 3.0)
    assert episode.ask() == "b"
    assert get_figures(episode.explain()[0]) == pytest.approx((1, 5, 1, 0.5 * 3 - 0.5))


def test_stop_names_the_runner_up_if_nothing_can_be_cheaper():
    episode = compile_choice(0.1, *(([cost, inf], [0.9, 0.1]) for cost in (1, 2, 5, 7))).start()
    episode.tell("a", 1.0)
    episode.tell("b", 2.0)
    assert episode.done and "needs c (90% feasible, effort 1), and is predicted to be worse by 4" in str(
        episode.explain()[0]
    )


def test_only_plan_has_infinite_gain_and_infeasibility_has_no_alternative():
    episode = compile_choice(0.1, ([1, inf], [0.5, 0.5])).start()
    metaplan.run(episode, lambda name: inf)
    request, stop = episode.explain()
    assert request.gain == inf and str(request).endswith("there is no plan without it")
    assert (stop.alternative, stop.gain) == ((), None) and "every plan has an infeasible" in str(stop)


def test_giving_up_is_compared_with_the_failure_cost():
    episode = compile_choice(1, ([1, inf], [0.1, 0.9]), failure_cost=5).start()
    assert episode.reason == "gave_up" and episode.explain()[0].gain == pytest.approx(0.1 * (5 - 1) - 1)


def test_deadline_is_named_if_an_alternative_was_worth_solving():
    clock = Clock()
    episode = compile_choice(0.1, ([9, inf], [0.5, 0.5]), ([1, inf], [0.5, 0.5])).start(clock=clock, deadline=1)
    episode.tell("a", 9.0)
    clock.now = 2
    assert episode.done and episode.explain()[0].gain == pytest.approx(3.9) and "time" in str(episode.explain()[0])


def test_prerequisite_gains_what_its_dependent_saves():
    episode = compile_choice(0.5, ([10, inf], [0.5, 0.5])).start()
    episode.offer("grasp", probe=True, chance=0.5)
    episode.offer("motion", 2.0, requires=["grasp"], chance=1.0)
    episode.tell("a", 10.0)
    assert episode.ask() == "grasp" and episode.explain()[0].gain == pytest.approx(0.5 * (10 - 2 - 0.5) - 0.5)


def test_saving_includes_penalties():
    rows = [
        {"world": world, "name": "r", "cost": -5.0, "uses": ["c"], "feasible": world % 2 == 0} for world in range(8)
    ]
    episode = compile_policy(Problem(master="packing", offers=rows), 1, "fallback").start(penalties={"c": 100.0})
    episode.offer("r", 30.0, uses=["c"], chance=0.5, effort=2)
    assert episode.ask() == "r" and get_figures(episode.explain()[0]) == pytest.approx((0.5, 30, 2, 0.5 * 70 - 2))


def test_explaining_changes_no_decision_and_figures_are_as_of_each_decision():
    policy = load_shipped_policy("roadmap", 0.01)
    episode, texts = run_roadmap_episode(policy, 3, lambda episode: str(episode.explain()[-1]))
    unexplained, _ = run_roadmap_episode(policy, 3, lambda episode: None)
    assert episode.search.step_counter.step_count == unexplained.search.step_counter.step_count
    decisions = unexplained.explain()
    assert list(map(str, reversed(decisions))) == texts[::-1]
    priors = [policy.priors.probability[policy.structure.index[item.name]] for item in decisions[:-1]]
    assert [item.probability for item in decisions[:-1]] != pytest.approx(priors)


def test_tiers_and_names_need_no_replay(monkeypatch):
    monkeypatch.delattr(EpisodeHistory, "create_estimator")
    _, tiers = run_roadmap_episode(load_shipped_policy("roadmap", 0.01), 3, lambda episode: episode.explain()[-1].tier)
    assert tiers[0] == "tree"


def test_decisions_before_a_switch_use_the_earlier_policy():
    rows = ([1, inf], [0.5, 0.5]), ([9], [1])
    episode = compile_choice(0.1, *rows).start()
    episode.ask()
    episode.switch(compile_choice(2, *rows))
    episode.ask()
    assert [decision.gain for decision in episode.explain()] == pytest.approx([0.5 * 8.1 - 0.1, 0.5 * 10 - 2])


def test_figures_after_eviction_are_exact_or_missing():
    policy = load_shipped_policy("arcs8", 0.1)
    episode, texts = policy.start(), []
    episode.tell("SA", 0.25)  # this event is evicted, but its outcome stays
    for _ in range(1100):
        episode.query()
        episode.ask()
    episode.query()
    reference = policy.start()
    reference.tell("SA", 0.25)
    while (name := episode.ask()) is not None:
        assert reference.ask() == name
        texts.append(str(reference.explain()[-1]))
        for target in (episode, reference):
            target.tell(name, 0.5 + len(texts) % 2)
    decisions = episode.explain()
    assert list(map(str, decisions[-len(texts) - 1 : -1])) == texts and decisions[-2].gain is not None
    assert get_figures(decisions[0]) == (None,) * 4


def test_max_gap_is_named_where_it_overrules_the_expected_gain():
    def explain_after_first_solve(epsilon, max_gap):
        rows = [{"world": world, "name": "r", "cost": 5.0, "feasible": world % 2 == 0} for world in range(8)]
        episode = compile_policy(Problem(master="choice", offers=rows), epsilon, "fallback").start(max_gap=max_gap)
        for name, cost in (("a", 101.0), ("b", 100.0)):
            episode.offer(name, cost, lower_bound=cost)
        episode.tell("a", 101.0)
        episode.ask()
        return str(episode.explain()[0])

    assert "the gap of 1% is within max_gap; the best alternative needs b" in explain_after_first_solve(0.01, 0.02)
    assert explain_after_first_solve(5, 0.005).endswith("the gap of 1% is above max_gap")
