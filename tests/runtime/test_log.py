import bz2
import gzip
import json
import lzma
import random
import time
import tracemalloc
import warnings

import pytest
from support import list_seeds, load_shipped_policy

import metaplan
from metaplan import ArtifactError, UsageError
from metaplan.log import logged_policies, read_log, replay


def write_log(path, count=8):
    """Log episodes with distinct costs, and return the byte range of each line."""
    spans = []
    for number in range(count):
        start = path.stat().st_size if number else 0
        load_shipped_policy("arcs4", 1).run(lambda name, number=number: number + 0.5, log=path)
        spans.append((start, path.stat().st_size))
    return spans


def read_episode_numbers(path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return {int(record["events"][1]["cost"]) for record in read_log(path)}


@pytest.mark.parametrize("seed", list_seeds(24, 60))
def test_corruption_affects_only_overlapping_episodes(seed, tmp_path):
    rng, path = random.Random(seed), tmp_path / "log.jsonl"
    spans, data = write_log(path), path.read_bytes()
    start = rng.choice([rng.randrange(len(data)), rng.choice(spans)[0]])
    end = rng.choice([start + rng.randrange(700), next(stop for _, stop in spans if stop > start)])
    path.write_bytes(data[:start] + rng.choice([b"", bytes(4096), rng.randbytes(300), b"12\n[]\n"]) + data[end:])
    expected = {number for number, (first, stop) in enumerate(spans) if stop <= start or first >= end}
    assert read_episode_numbers(path) >= expected


def test_zeros_do_not_count_towards_line_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("metaplan.serialization.log_reader.MAX_LINE_BYTES", 2000)
    spans, data = write_log(path := tmp_path / "log.jsonl"), path.read_bytes()
    path.write_bytes(data[: spans[3][0]] + bytes(9000) + data[spans[3][0] :])
    assert read_episode_numbers(path) == set(range(8))


def test_writer_starts_new_line_after_truncated_line(tmp_path):
    write_log(path := tmp_path / "log.jsonl", 1)
    path.write_bytes(path.read_bytes() + path.read_bytes()[:40])
    load_shipped_policy("arcs4", 1).run(lambda name: 2.0, log=path)
    with pytest.warns(UserWarning, match="line 2"):
        assert len(read_log(path)) == 2


@pytest.mark.parametrize(("index", "cause", "expected"), [(0, "first line", []), (1, "out of sequence", [5])])
def test_episode_ends_at_missing_line(index, cause, expected, tmp_path):
    path = tmp_path / "log.jsonl"
    episode = load_shipped_policy("arcs4", 2).start(log=path)
    for cost in (0.0, 0.5, 0.7):
        episode.forget(metaplan.run(episode, lambda name, cost=cost: cost).subproblems[0])
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(lines[:index] + lines[index + 1 :]))
    with pytest.warns(UserWarning, match=cause):
        assert [len(record["events"]) for record in read_log(path)] == expected


def test_other_file_type_and_newer_version_are_rejected(tmp_path):
    (path := tmp_path / "log.jsonl").write_text("name,cost\na,1\n")
    with pytest.raises(ArtifactError, match="line 1: it is not from an episode log"):
        read_log(path)
    path.write_text('{"metaplan_log":4}\n')
    with pytest.raises(ArtifactError, match="version is 4"):
        read_log(path)


def test_log_identifies_policy_and_release(tmp_path):
    path, policy = tmp_path / "log.jsonl", load_shipped_policy("arcs8", 0.25)
    other = policy.replace(tree=load_shipped_policy("arcs8", 2).tree)
    expected = policy.run(lambda name: 2.0, log=path)
    (record,) = read_log(path)
    assert replay(record, policy, other).plan() == replay(record, other, policy).plan() == expected
    path.write_text(json.dumps(json.loads(path.read_text()) | {"release": "0.0.9"}))
    with pytest.raises(UsageError, match=r"written by release 0\.0\.9"):
        replay(*read_log(path), other)


@pytest.mark.parametrize("kind", ["plain", "timed", "logged"])
def test_long_lived_episode_has_bounded_memory(kind, tmp_path):
    options = {"timed": {"deadline": time.monotonic() + 1000}, "logged": {"log": tmp_path / "log.jsonl"}}
    episode, memory_sizes = load_shipped_policy("arcs8", 0.25).start(**options.get(kind, {})), []
    tracemalloc.start()
    for _ in range(4):
        for _ in range(700):
            episode.forget(metaplan.run(episode, lambda name: 2.0).subproblems[0])
        memory_sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert memory_sizes[3] < memory_sizes[1] + 100_000 and episode.effort > 2100


@pytest.mark.parametrize(("old", "new"), [('"op":"tell"', '"op":"yell"'), ('_log":', '_log":9'), ("3.5", "NaN")])
def test_invalid_line_affects_only_its_episode(old, new, tmp_path):
    write_log(path := tmp_path / "log.jsonl")
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join([*lines[:3], lines[3].replace(old, new), *lines[4:]]))
    assert read_episode_numbers(path) == set(range(8)) - {3}


@pytest.mark.parametrize(("suffix", "module"), [(".gz", gzip), (".BZ2", bz2), (".xz", lzma)])
def test_compressed_log_is_read_up_to_where_it_is_truncated(suffix, module, tmp_path):
    spans, data = write_log(path := tmp_path / "log.jsonl"), path.read_bytes()
    compressed_path, split = tmp_path / f"log.jsonl.1{suffix}", spans[5][0]
    compressed_path.write_bytes(module.compress(data))
    assert read_log(compressed_path) == read_log(path)
    compressed_path.write_bytes(module.compress(data[:split]) + module.compress(data[split:])[:30])
    assert read_episode_numbers(compressed_path) == set(range(5))


def test_max_episodes_keeps_the_latest_and_their_policy(tmp_path):
    write_log(path := tmp_path / "log.jsonl")
    records = read_log(path, max_episodes=2)
    assert [record["events"][1]["cost"] for record in records] == [6.5, 7.5]
    assert list(logged_policies(records)) == [records[0]["policy"]]
