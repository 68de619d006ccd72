import copy
import os
import pickle
import resource
import shutil
import stat
import warnings
from contextlib import contextmanager

import pytest
from support import POLICIES, load_shipped_policy

import metaplan
from metaplan.log import logged_policies, read_log
from metaplan.serialization import log_file


@pytest.fixture
def log_path(tmp_path):
    return tmp_path / "log.jsonl"


@contextmanager
def limit_file_size(byte_count):
    original = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, original[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original)


def get_logged_costs(path):
    return [[event["cost"] for event in record["events"] if event["op"] == "tell"] for record in read_log(path)]


def load_with_mode(directory, mode):
    path = shutil.copy(POLICIES / "arcs4" / "eps-1.msgpack", directory)
    os.chmod(path, mode)
    return metaplan.load(path)


def test_full_disk_with_warnings_as_errors_keeps_plan_and_retries(log_path, caplog):
    episode = load_shipped_policy("arcs4", 1).start(log=log_path)
    with limit_file_size(10), warnings.catch_warnings(action="error"):
        assert metaplan.run(episode, lambda name: 2.0).cost == 4
    assert "cannot write the log" in caplog.text
    episode.plan()
    with pytest.warns(UserWarning, match="line 1: skipped"):
        assert get_logged_costs(log_path) == [[2.0, 2.0]]


def test_missing_directory_is_an_error_only_on_first_use(tmp_path):
    policy, path = load_shipped_policy("arcs4", 1), tmp_path / "logs" / "log.jsonl"
    with pytest.raises(metaplan.UsageError, match="cannot write the log"):
        policy.start(log=path)
    path.parent.mkdir()
    policy.run(lambda name: 2.0, log=path)
    shutil.rmtree(path.parent)
    with pytest.warns(UserWarning, match="cannot write the log"):
        assert policy.run(lambda name: 2.0, log=path).cost == 4


def test_named_pipe_without_reader_does_not_block(log_path):
    os.mkfifo(log_path)
    with pytest.warns(UserWarning, match="cannot write the log"):
        assert load_shipped_policy("arcs4", 1).run(lambda name: 2.0, log=log_path).cost == 4


@pytest.mark.parametrize("rotate", [lambda path: os.truncate(path, 0), lambda path: path.rename(f"{path}.1")])
def test_log_rotated_during_episode_embeds_policy_again(rotate, log_path):
    policy = load_shipped_policy("arcs4", 1)
    policy.run(lambda name: 2.0, log=log_path)
    episode = policy.start(log=log_path)
    rotate(log_path)
    metaplan.run(episode, lambda name: 2.0)
    assert list(logged_policies(read_log(log_path))) == [policy.identity]


@pytest.mark.parametrize(("padding_size", "expected_count"), [(1000, 1), (2 * log_file.MIN_SEARCH_BYTES, 2)])
def test_new_process_searches_only_the_end_of_a_log(padding_size, expected_count, log_path):
    policy = load_shipped_policy("arcs4", 1)
    policy.run(lambda name: 2.0, log=log_path)
    log_path.write_bytes(log_path.read_bytes() + b"\n" * padding_size)
    policy.run(lambda name: 2.0, log=log_path)
    assert log_path.read_bytes().count(b"artifact_of") == 1
    log_file._marker_offsets.clear()
    policy.run(lambda name: 2.0, log=log_path)
    assert log_path.read_bytes().count(b"artifact_of") == expected_count


def test_loaded_policy_is_logged_without_encoding(log_path, monkeypatch):
    policy = load_shipped_policy("arcs4", 1)
    expected_identity = policy.identity
    monkeypatch.delattr("metaplan.serialization.container.encode_artifact")
    policy.run(lambda name: 2.0, log=log_path)
    assert list(logged_policies(read_log(log_path))) == [expected_identity]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda episode: pickle.loads(pickle.dumps(episode))])
def test_copy_of_episode_is_logged_separately(clone, log_path):
    episode = load_shipped_policy("arcs4", 2).start(log=log_path)
    metaplan.run(clone(episode), lambda name: 0.0)
    plan = metaplan.run(episode, lambda name: 2.0)
    assert clone(episode).plan() == plan
    continued = clone(episode)
    continued.forget(plan.subproblems[0])
    metaplan.run(continued, lambda name: 1.0)
    assert get_logged_costs(log_path) == [[0.0, 0.0], [2.0, 2.0], [2.0, 2.0, 1.0]]


@pytest.mark.parametrize("mode", [0o600, 0o400, 0o640, 0o644])
def test_new_log_is_no_more_readable_than_policy_file(mode, log_path):
    policy = pickle.loads(pickle.dumps(load_with_mode(log_path.parent, mode)))
    previous_umask = os.umask(0o022)
    try:
        policy.run(lambda name: 2.0, log=log_path)
    finally:
        os.umask(previous_umask)
    assert stat.S_IMODE(log_path.stat().st_mode) == mode | 0o600
    assert logged_policies(read_log(log_path))


def test_private_policy_is_not_embedded_in_a_public_log(log_path):
    log_path.touch()
    log_path.chmod(0o644)
    with pytest.warns(UserWarning, match="omits the policy"):
        load_with_mode(log_path.parent, 0o600).run(lambda name: 2.0, log=log_path)
    assert ["artifact" in record for record in read_log(log_path)] == [False]


def test_identity_survives_saving_and_loading(tmp_path):
    policy = load_shipped_policy("arcs4", 1).replace()
    (tmp_path / "p.msgpack").write_bytes(policy.to_bytes())
    assert metaplan.load(tmp_path / "p.msgpack").identity == policy.identity
