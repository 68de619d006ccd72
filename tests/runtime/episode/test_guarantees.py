import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from changing import check_changing, generate_case
from support import check_guarantees, generate_policies, list_seeds

from metaplan.log import read_log, replay


@pytest.mark.parametrize("seed", list_seeds(3, 24))
def test_guarantees_hold_in_worlds_unlike_training_and_logs_replay(seed, tmp_path):
    policies, plans = generate_policies(seed)
    rng = random.Random(seed)
    for _ in range(150):
        check_guarantees(policies, plans, rng)
    episodes = [check_guarantees(policies, plans, rng, tmp_path / "log.jsonl") for _ in range(40)]
    for episode, record in zip(episodes, read_log(tmp_path / "log.jsonl"), strict=True):
        replayed = replay(record, *policies)
        assert (replayed.plan(), replayed.reason, replayed.explain()) == (
            episode.plan(),
            episode.reason,
            episode.explain(),
        )
    assert list(map(str, replayed.explain())) == list(map(str, episode.explain()))


@pytest.mark.parametrize("seed", list_seeds(4, 24))
def test_guarantees_hold_with_queries_offers_and_prerequisites_and_logs_replay(seed, tmp_path):
    case, rng = generate_case(seed), random.Random(seed)
    for _ in range(150):
        check_changing(case, rng)
    for number in range(20):
        episode = check_changing(case, rng, tmp_path / f"{number}.jsonl")
        (record,) = read_log(tmp_path / f"{number}.jsonl")
        replayed = replay(record, *case[0])
        assert (replayed.plan(), replayed.reason, replayed.explain()) == (
            episode.plan(),
            episode.reason,
            episode.explain(),
        )
    assert list(map(str, replayed.explain())) == list(map(str, episode.explain()))


def test_threads_sharing_a_policy_decide_as_one_thread_does(monkeypatch):
    monkeypatch.setattr("metaplan.policy.take_seed_index", lambda *_: 0)  # it depends on the order of the episodes
    policies, plans = generate_policies(3)

    def run_episode(seed):
        return check_guarantees(policies, plans, random.Random(seed)).explain()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run_episode, range(400))) == list(map(run_episode, range(400)))
