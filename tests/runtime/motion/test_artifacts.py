import contextlib
import math
import random
import zlib
from dataclasses import replace

import msgpack
import numpy as np
import pytest
from motion_support import Scene, generate_planner

import metaplan
from metaplan import ArtifactError, MotionPlanner
from metaplan.serialization import container
from metaplan_compiler.utils.descriptions import format_summary

INVALID_VALUES = [None, True, -1, 2**40, 1e308, math.nan, "x", b"", b"\xff" * 8, b"\x7f" * 12, [], [[]], {}]


@pytest.fixture
def planner():
    planner = generate_planner(np.random.default_rng(1), 3)
    planner.provenance = {"trained": {"queries": 2, "solved": 2, "checks": [9.0, 1.0], "length": [1.0, 0.5]}}
    return planner


def iter_fields(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from iter_fields(value[key])


def test_policy_folder_selects_the_nearest_epsilon_and_rejects_another_resolution(planner, tmp_path):
    def write_planner(**settings):
        variant = MotionPlanner(planner.robot, replace(planner.config, **settings), planner.experience)
        (tmp_path / f"{variant.epsilon}.msgpack").write_bytes(variant.to_bytes())

    write_planner(epsilon=0.001)
    policy_folder = metaplan.PolicyFolder(tmp_path)
    write_planner(epsilon=0.1)
    assert policy_folder.reload() and policy_folder.get(0.09).epsilon == 0.1
    write_planner(epsilon=1.0, resolution=0.5)
    assert not policy_folder.reload() and "different problem" in str(policy_folder.errors[0])


def test_damaged_file_never_loads(planner, tmp_path):
    data, rng, path = planner.to_bytes(), random.Random(0), tmp_path / "planner.msgpack"
    for offset in [*range(60), *rng.sample(range(len(data)), 100)]:
        for damaged in (data[:offset], data[:offset] + bytes([data[offset] ^ 1 << offset % 8]) + data[offset + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(ArtifactError):
                metaplan.load(path)


def test_resolution_too_fine_for_the_limits_is_rejected(planner, tmp_path):
    path = tmp_path / "planner.msgpack"
    path.write_bytes(MotionPlanner(planner.robot, replace(planner.config, resolution=1e-9)).to_bytes())
    with pytest.raises(ArtifactError, match="resolution"):
        metaplan.load(path)


def test_invalid_field_with_a_valid_checksum_is_rejected_or_harmless(planner, tmp_path):
    body, path = msgpack.unpackb(zlib.decompress(msgpack.unpackb(planner.to_bytes())["body"])), tmp_path / "a.msgpack"
    scene, statuses = Scene(np.random.default_rng(0), 3), []
    for parent, key in list(iter_fields(body)):
        original = parent[key]
        resized = [original[:-4], original * 2, b"\x7f" * len(original)] if isinstance(original, bytes) else []
        for parent[key] in INVALID_VALUES + resized:
            path.write_bytes(container.encode_artifact(body))
            with contextlib.suppress(ArtifactError):
                format_summary(loaded := metaplan.load(path))
                statuses.append(loaded.plan(scene.is_free, scene.start, scene.goal, max_checks=30).status)
        parent[key] = original
    assert set(statuses) == {"timeout"}
