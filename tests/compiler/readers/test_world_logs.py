import gzip
import math
import sys
from contextlib import suppress

import numpy as np
import pytest

from metaplan import UsageError
from metaplan_compiler import Problem, ProblemError, compile_policy

KEYS = {
    "subproblems": [{"name": name, "from": "A", "to": "B", "cost": 1} for name in ("left", "right")],
    "master": {"kind": "path", "directed": False},
    "context": ["range"],
}
QUERY = {"start": "A", "goal": "B", "context": [1.0]}


@pytest.fixture(scope="module")
def policy():
    worlds = {"feasible": [[True, False], [False, True]] * 4, "context": [[1.0], [2.0]] * 4}
    return compile_policy(Problem(**KEYS, worlds=worlds), 0.1, "fallback")


def write_log(policy, path, costs):
    for cost in costs:
        policy.run(lambda name, cost=cost: float(cost), log=path, **QUERY)
    return path


@pytest.mark.parametrize(
    ("cost", "keywords"),
    [(sys.float_info.max, {}), (1.0, {"estimates": {"left": sys.float_info.max}}), (1.0, {"start": "dock"})],
)
def test_invalid_episode_is_skipped(cost, keywords, policy, tmp_path):
    path = write_log(policy, tmp_path / "log.jsonl", [1, 1])
    episode = policy.start(log=path, **QUERY | keywords)
    episode.tell("left", cost)
    with suppress(UsageError):
        episode.plan()
    with pytest.warns(UserWarning, match="skipped 1 of 3 episodes.*episode 3"):
        assert len(Problem(**KEYS, worlds=path).worlds) == 2


def test_log_of_another_problem_is_rejected(policy, tmp_path):
    path = write_log(policy, tmp_path / "log.jsonl", [1, 1])
    with pytest.raises(ProblemError, match=r"episode 1: there is no context value named 'range'"):
        Problem(subproblems=["a"], master="choice", worlds=path)


def test_infinite_context_value_is_missing(policy, tmp_path):
    path = write_log(policy, tmp_path / "log.jsonl", [1])
    policy.run(lambda name: 1.0, log=path, **QUERY | {"context": [math.inf]})
    np.testing.assert_array_equal(Problem(**KEYS, worlds=path).worlds.context, [[1.0], [math.nan]])


def test_training_reads_the_latest_episodes_of_rotated_logs(policy, tmp_path, monkeypatch):
    monkeypatch.setattr("metaplan_compiler.readers.problem_file.MAX_TRAINING_EPISODES", 3)
    older = write_log(policy, tmp_path / "older.jsonl", [1, 2, 3])
    paths = [tmp_path / name for name in ("log.jsonl-20270101.gz", "log.jsonl.1", "log.jsonl")]
    paths[0].write_bytes(gzip.compress(older.read_bytes()))
    write_log(policy, paths[1], [4, 5])
    paths[2].touch()
    problem = Problem(**KEYS, worlds=paths)
    assert np.nanmax(problem.worlds.cost, 1).tolist() == [3, 4, 5]
    assert list(problem.behavior_policies) == [policy.identity]
    assert len(problem.read_worlds(paths)) == 5
