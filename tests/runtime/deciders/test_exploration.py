import json
import pickle
from math import inf

import pytest

import metaplan
from metaplan.log import read_log, replay
from metaplan_compiler import Problem, compile_policy

NAMES = list("abcdef")


def compile_choice(**keys):
    subproblems = [{"name": name, "cost": 1, **keys} for name in NAMES]
    worlds = {"cost": [[1.0] * 5 + [inf], [inf] + [1.0] * 5] * 10, "effort": [[2.0] * 6, [3.0] * 6] * 10}
    return compile_policy(Problem(subproblems=subproblems, master="choice", worlds=worlds), 0.1, "fallback")


@pytest.fixture(scope="module")
def serialized_policy():
    return pickle.dumps(compile_choice())


def count_solves(policy, cost=1.0, **keywords):
    metaplan.run(episode := policy.start(explore=0.2, **keywords), lambda name: cost)
    return len(episode.outcomes)


@pytest.mark.parametrize("seeds", [[7], [1, 2, 3]])
def test_identical_episodes_with_repeated_seeds_spend_the_fraction_reproducibly(serialized_policy, seeds):
    first, second = (
        [count_solves(policy, seed=seed) for seed in seeds * (900 // len(seeds))]
        for policy in (pickle.loads(serialized_policy), pickle.loads(serialized_policy))
    )
    assert sum(first) / 900 == pytest.approx(1.2, abs=0.04) and first == second


def test_outcomes_vary_the_draws_of_a_policy_that_is_loaded_for_each_episode(serialized_policy):
    counts = [count_solves(pickle.loads(serialized_policy), index / 400, seed=7) for index in range(400)]
    assert sum(counts) / 400 == pytest.approx(1.2, abs=0.06)


def test_replay_is_exact_and_takes_no_seed_index(serialized_policy, tmp_path):
    policy, log = pickle.loads(serialized_policy), tmp_path / "log.jsonl"
    counts = [count_solves(policy, seed=7, log=log) for _ in range(30)]
    assert [len(replay(record, policy).outcomes) for record in read_log(log)] == counts and len(set(counts)) > 1
    assert policy.start(explore=0.2, seed=7).state.exploration.seed_index == 30


def test_log_without_seed_index_replays(serialized_policy, tmp_path):
    policy, log = pickle.loads(serialized_policy), tmp_path / "log.jsonl"
    for seed in range(30):
        episode = policy.start(explore=0.5, seed=seed, log=log)
        episode.state.exploration = episode.state.exploration._replace(seed_index=None)
        metaplan.run(episode, lambda name: 1.0)
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    log.write_text("".join(json.dumps({k: v for k, v in line.items() if k != "seed_index"}) + "\n" for line in lines))
    assert max(len(replay(record, policy).outcomes) for record in read_log(log)) > 1


def test_explored_resumable_solve_keeps_its_probability_and_the_deadline(tmp_path):
    policy, log = compile_choice(resumable=True), tmp_path / "log.jsonl"
    episode = policy.start(explore=2, seed=0, clock=lambda: 0.0, deadline=100.0, seconds_per_effort=1.0, log=log)
    while names := episode.ask_many(2):
        assert episode.budget <= 100
        episode.tell(names[0], 1.0, effort=2.0)
    explored = [event for event in read_log(log)[0]["events"] if "chance" in event]
    assert len(explored) == len(episode.outcomes) - 1 > 0
