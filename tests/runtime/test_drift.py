import copy
import pickle
import random
from math import inf

import pytest

import metaplan
from metaplan.drift import compute_signals
from metaplan_compiler import Problem, compile_policy


def generate_offers(seed, probability=0.6):
    rng = random.Random(seed)
    return [
        {"name": f"r{index}", "cost": rng.uniform(5, 10), "feasible": rng.random() < probability} for index in range(12)
    ]


@pytest.fixture(scope="module")
def policy():
    offers = [offer | {"world": seed, "effort": 1} for seed in range(150) for offer in generate_offers(seed)]
    return compile_policy(Problem(master="choice", offers=offers), 0.2, "fallback")


def run_episode(policy, offers, known_count=0, effort=1):
    episode = policy.start()
    outcomes = {offer["name"]: offer["cost"] if offer["feasible"] else inf for offer in offers}
    for offer in offers:
        episode.offer(offer["name"], offer["cost"])
    for name in list(outcomes)[:known_count]:
        episode.tell(name, outcomes[name], effort=0)
    metaplan.run(episode, lambda name: metaplan.Outcome(outcomes[name], effort=effort))
    return episode


@pytest.mark.parametrize("known_count", [3, 12])
@pytest.mark.parametrize(("probability", "is_drift"), [(0.6, False), (0.15, True)])
def test_known_outcomes_neither_raise_nor_hide_alarms(policy, known_count, probability, is_drift):
    monitor = metaplan.DriftMonitor(policy)
    for seed in range(1000, 1150):
        monitor.observe(run_episode(policy, generate_offers(seed, probability), known_count))
    assert monitor.drifted == is_drift


def test_effort_signal_covers_only_requested_solves_with_reported_effort(policy):
    offers = generate_offers(0, probability=0)
    assert compute_signals(run_episode(policy, offers, known_count=3, effort=2))["slower"] == 2
    assert "slower" not in compute_signals(run_episode(policy, offers, effort=None))


@pytest.mark.parametrize("explore", [0, 0.05])
def test_history_keeps_every_offer(policy, explore):
    episode = policy.start(explore=explore, seed=0)
    for index in range(2100):
        episode.offer(f"r{index}", 5.0 + index)
    metaplan.run(episode, lambda name: 5.0 + int(name[1:]))
    assert compute_signals(episode)["solves"] == 1 and compute_signals(episode)["outcomes"] > 0


def test_long_lived_episode_keeps_signals_of_first_query():
    arcs = [{"name": name, "from": name[0], "to": name[1], "cost": 1} for name in ("ab", "bc")]
    master = {"kind": "path", "directed": True, "start": "a", "goal": "c"}
    problem = Problem(subproblems=arcs, master=master, worlds={"cost": [[1, 1]] * 20})
    policy = compile_policy(problem, 0.1, "fallback")
    episode = policy.start()
    metaplan.run(episode, lambda name: 1.0)
    expected = compute_signals(episode)
    for _ in range(1500):
        episode.query("a", "b")
        episode.ask()
    assert len(episode.state.events) < 2100
    for restored in (episode, copy.deepcopy(episode), pickle.loads(pickle.dumps(episode))):
        assert compute_signals(restored) == expected

    informed = policy.start()
    informed.tell("ab", 1.0)
    informed.query("a", "c")
    metaplan.run(informed, lambda name: 1.0)
    assert compute_signals(informed)["solves"] == expected["solves"]
