import json
from math import inf

import numpy as np
import pytest
from support import Clock

import metaplan
from metaplan.log import logged_policies, read_log, replay
from metaplan_compiler import Problem, compile_policy

NAMES = list("abcdefgh")
MEANS = np.linspace(6, 13, len(NAMES))


def sample_costs(count, seed, means=MEANS):
    return means * np.random.default_rng(seed).lognormal(0, 0.25, (count, len(means)))


def train_policy(worlds, epsilon=0.3, method="auto"):
    return compile_policy(Problem(subproblems=NAMES, master="choice", worlds=worlds), epsilon, method)


@pytest.fixture(scope="module")
def behavior_policy():
    return train_policy({"cost": sample_costs(200, 0)})


def run_episodes(policy, worlds, **options):
    results = []
    for seed, world in enumerate(worlds.tolist()):
        metaplan.run(episode := policy.start(seed=seed, **options), dict(zip(NAMES, world)).get)
        results.append(episode)
    return results


def compute_mean_total(policy, worlds, **options):
    results = run_episodes(policy, worlds, **options)
    return np.mean([episode.plan().cost + policy.epsilon * episode.effort for episode in results])


def test_log_embeds_the_policy_once_per_rotation(behavior_policy, tmp_path):
    log = tmp_path / "log.jsonl"
    for _ in range(2):
        started = [behavior_policy.start(log=log) for _ in range(3)]
        for episode in started:
            metaplan.run(episode, lambda name: 7.0)
        compute_mean_total(behavior_policy, sample_costs(3, 1), log=log)
        assert ["artifact" in json.loads(line) for line in log.read_text().splitlines()] == [True] + [False] * 5
        assert logged_policies(read_log(log))[behavior_policy.identity].to_bytes() == behavior_policy.to_bytes()
        log.unlink()


def test_exploration_uses_its_budget_after_the_policy_stops_and_is_replayable(behavior_policy, tmp_path):
    worlds = sample_costs(1500, 1)
    baseline = run_episodes(behavior_policy, worlds)
    exploring = run_episodes(behavior_policy, worlds, explore=0.2, log=tmp_path / "l.jsonl")
    effort_ratio = sum(episode.effort for episode in exploring) / sum(episode.effort for episode in baseline)
    assert effort_ratio == pytest.approx(1.2, abs=0.02)
    for actual, expected in zip(exploring, baseline):
        assert list(actual.outcomes)[: len(expected.outcomes)] == list(expected.outcomes)
        assert actual.plan().cost <= expected.plan().cost
        assert metaplan.drift.compute_signals(actual) == metaplan.drift.compute_signals(expected)
    records = read_log(tmp_path / "l.jsonl")
    for record, episode in zip(records[:50], exploring[:50], strict=True):
        assert replay(record, behavior_policy).outcomes == episode.outcomes
    # The inverse probability of the first draw is an unbiased estimate of the number of unsolved sub-problems.
    weights = [next((1 / event["chance"] for event in record["events"] if "chance" in event), 0) for record in records]
    assert np.mean(weights) == pytest.approx(len(NAMES) - np.mean([len(e.outcomes) for e in baseline]), rel=0.1)


def test_exploration_respects_the_deadline(behavior_policy):
    clock = Clock()

    def solve(name):
        clock.now += 1
        return 1.0

    metaplan.run(behavior_policy.start(explore=100, clock=clock, deadline=3.5, seconds_per_effort=1), solve)
    assert clock.now == 3


@pytest.mark.slow
def test_behavior_policy_is_retained_and_certified_without_a_significant_gain(behavior_policy, tmp_path):
    logged_total = compute_mean_total(behavior_policy, sample_costs(300, 1), log=(log := tmp_path / "log.jsonl"))
    np.savez(tmp_path / "worlds.npz", cost=sample_costs(200, 0))
    for worlds in (log, [tmp_path / "worlds.npz", log]):
        policy = train_policy(worlds)
        assert policy.tree.pack() == behavior_policy.tree.pack()
        assert policy.priors.pack() == behavior_policy.priors.pack()
        certificate = policy.provenance["certificate"]
        assert "was kept" in policy.provenance["notes"][0]
        assert certificate["total"] == pytest.approx(logged_total) and certificate["gap"] == inf


@pytest.mark.slow
def test_drift_in_unsolved_subproblem_is_learned_only_with_exploration(behavior_policy, tmp_path):
    means = np.r_[MEANS[:-1], 2]
    test, regrets = sample_costs(500, 2, means), []
    best = compute_mean_total(train_policy({"cost": sample_costs(200, 3, means)}), test)
    for explore in (0, 0.05):
        compute_mean_total(
            behavior_policy, sample_costs(1500, 1, means), log=(log := tmp_path / f"{explore}.jsonl"), explore=explore
        )
        regrets.append(compute_mean_total(policy := train_policy(log), test) - best)
    assert regrets[1] < 0.1 * regrets[0] and "certificate" not in policy.provenance


@pytest.mark.parametrize("world_count", [30, 200])
def test_drifted_complete_worlds_replace_the_behavior_policy(world_count, behavior_policy, tmp_path):
    compute_mean_total(behavior_policy, sample_costs(50, 1), log=(log := tmp_path / "log.jsonl"))
    np.savez(tmp_path / "new.npz", cost=sample_costs(world_count, 0, MEANS[::-1]))
    assert train_policy([log, tmp_path / "new.npz"]).start().ask() == "h"


@pytest.mark.slow
def test_complete_worlds_take_precedence_at_another_epsilon(behavior_policy, tmp_path):
    compute_mean_total(behavior_policy, sample_costs(50, 1), log=(log := tmp_path / "log.jsonl"))
    np.savez(worlds := tmp_path / "worlds.npz", cost=sample_costs(30, 0))
    assert "kept" not in train_policy([worlds, log], 0.4).provenance
    kept = train_policy(log, 0.31)
    assert "made for epsilon 0.3," in kept.provenance["notes"][1]
    compute_mean_total(kept, sample_costs(50, 1), log=(later := tmp_path / "later.jsonl"))
    assert "kept" not in train_policy([worlds, later], 0.31).provenance


def test_retraining_uses_logged_failures_and_their_effort(behavior_policy, tmp_path):
    for world in sample_costs(300, 1).tolist():
        episode = behavior_policy.start(log=tmp_path / "log.jsonl")
        while (name := episode.ask()) is not None:
            episode.fail(name, effort=30) if name == "a" else episode.tell(name, world[NAMES.index(name)], effort=1)
        episode.plan()
    assert "a" not in run_episodes(train_policy(tmp_path / "log.jsonl"), sample_costs(1, 2))[0].outcomes


def test_table_with_missing_outcomes_gives_no_certificate():
    costs = sample_costs(100, 0)
    costs[::2, 3:] = np.nan
    provenance = train_policy({"cost": costs}).provenance
    assert "certificate" not in provenance and "no policy to fall back on" in provenance["notes"][0]


def test_logs_at_a_much_lower_epsilon_give_a_policy_that_solves_more(tmp_path):
    train, live, test = np.random.default_rng(0).uniform(0, 10, (3, 100, len(NAMES)))
    old = train_policy({"cost": train}, 5, "fallback")
    compute_mean_total(old, live, log=(log := tmp_path / "log.jsonl"))
    new = train_policy(log, 0.01, "fallback")
    assert "repriced" in new.provenance["notes"][0] and "certificate" not in new.provenance
    assert compute_mean_total(new, test) < 1.25 * (test.min(1).mean() + 0.01 * len(NAMES))


def test_logs_at_a_much_higher_epsilon_give_a_policy_that_solves_less(behavior_policy, tmp_path):
    compute_mean_total(behavior_policy, sample_costs(100, 1), log=(log := tmp_path / "log.jsonl"))
    new = train_policy(log, 20, "fallback")
    assert {episode.effort for episode in run_episodes(new, sample_costs(50, 2))} == {1}
