import json
import re

import pytest
from support import ASSETS, ROOT

import metaplan
from metaplan.log import logged_policies, read_log, replay
from metaplan.serialization.log_schema import EVENT_SCHEMAS, HEADER_SCHEMA


def read_event(directory, event):
    line = {"metaplan_log": 2, "episode": "a", "problem": "p", "epsilon": 1, "events": [event]}
    (directory / "log.jsonl").write_text(json.dumps(line))
    return read_log(directory / "log.jsonl")[0]["events"][0]


@pytest.mark.parametrize("name", ["doors", "routes", "solvers"])
def test_replay_writes_the_bytes_of_frozen_events(name, tmp_path, monkeypatch):
    frozen_path, path, start = ASSETS / "v2" / f"{name}.jsonl", tmp_path / "log.jsonl", metaplan.Policy.start
    monkeypatch.setattr(metaplan.Policy, "start", lambda policy, **keywords: start(policy, log=path, **keywords))
    records = read_log(frozen_path)
    for record in records:
        replay(record, *logged_policies(records).values()).plan()
    expected, actual = (re.findall(r'\{"op":[^}]*', log.read_text()) for log in (frozen_path, path))
    assert actual == expected


def test_every_key_is_documented():
    text = (ROOT / "docs" / "formats.md").read_text(encoding="utf-8").partition("## Logs")[2]
    keys = {key for schema in (HEADER_SCHEMA, *EVENT_SCHEMAS.values()) for key in schema.parsers}
    assert keys | set(EVENT_SCHEMAS) <= set(re.findall(r"`(\w+)`", text))


@pytest.mark.parametrize(
    ("event", "key"),
    [
        ({"op": "tell", "name": "a"}, "cost"),
        ({"op": "ahead", "k": "2"}, "k"),
        ({"op": "query", "goal": "G"}, "goal"),
        ({"op": "offer", "name": "a", "cost": 1, "plans": ["a"]}, "plans"),
        ({"op": "offer", "name": "a", "cost": 1, "features": {"load": "high"}}, "features.load"),
    ],
)
def test_missing_or_mistyped_key_is_rejected(event, key, tmp_path):
    with pytest.raises(metaplan.ArtifactError, match=rf"line 1: events\.{key} is"):
        read_event(tmp_path, event)


def test_null_is_omitted_and_unknown_key_is_kept(tmp_path):
    event = {"op": "tell", "name": "a", "cost": "inf", "effort": None, "note": 1}
    assert read_event(tmp_path, event) == {"op": "tell", "name": "a", "cost": float("inf"), "note": 1}
