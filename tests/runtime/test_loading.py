import shutil
import subprocess
import sys
import zlib
from math import nan

import msgpack
import pytest
from support import ASSETS, POLICIES, load_shipped_policy, make_choice_problem

import metaplan
from metaplan import ArtifactError, UsageError
from metaplan.log import read_log, replay
from metaplan.serialization import container
from metaplan.serialization.fields import pack_array
from metaplan_compiler import compile_policy


@pytest.mark.parametrize(("epsilon", "effort"), [(0, 3), (0.33, 3), (0.34, 2.625), (0.99, 2.625), (1, 2), (50, 2)])
def test_directory_selects_cheapest_policy_for_epsilon(epsilon, effort):
    assert metaplan.load(POLICIES / "arcs4", epsilon).expected_effort == effort


def test_nonlinear_objective_selects_nearest_epsilon():
    assert metaplan.load(POLICIES / "maze", 0.7).epsilon == 1


def test_directory_requires_epsilon_and_one_problem(tmp_path):
    with pytest.raises(UsageError, match="epsilon="):
        metaplan.load(POLICIES / "arcs4")
    with pytest.raises(ArtifactError, match=r"no \.msgpack"):
        metaplan.load(tmp_path, 1)
    shutil.copy(POLICIES / "arcs4" / "eps-1.msgpack", tmp_path)
    shutil.copy(POLICIES / "arcs8" / "eps-2.msgpack", tmp_path)
    with pytest.raises(ArtifactError, match="different problems"):
        metaplan.load(tmp_path, 1)


@pytest.mark.parametrize(("suffix", "step"), [(".msgpack", 1), (".onnx", 7)])
def test_every_truncation_and_flipped_byte_is_rejected(suffix, step, tmp_path):
    data, path = (POLICIES / "arcs4" / f"eps-2{suffix}").read_bytes(), tmp_path / f"bad{suffix}"
    for offset in range(0, len(data), step):
        flipped = [data[:offset] + bytes([data[offset] ^ bits]) + data[offset + 1 :] for bits in (1, 28, 255)]
        for damaged in (data[:offset], *flipped):
            path.write_bytes(damaged)
            with pytest.raises(ArtifactError, match=r"bad\."):
                metaplan.load(path)


@pytest.mark.parametrize(
    ("section", "key", "value", "message"),
    [
        ("tree", "left", pack_array("i", [1, 0, -1]), "cycle"),
        ("tree", "left", pack_array("i", [9, -1, -1]), "out of range"),
        ("tree", "slot", pack_array("i", [0, 1, 99]), "out of range"),
        ("tree", "threshold", pack_array("d", [0, 1, nan]), "NaN"),
        ("tree", "right", b"", "wrong length"),
        ("problem", "subproblems", ["a", "a", "b", "c"], "repeats"),
        ("objective", "epsilon", -1, "not a number from"),
        ("provenance", "notes", [b"bytes"], "not a string"),
        ("provenance", "certificate", {"total": "high"}, "certificate"),
    ],
)
def test_invalid_field_with_valid_checksum_is_rejected(section, key, value, message, tmp_path):
    body = container.read_artifact(str(POLICIES / "arcs4" / "eps-2.msgpack")).body.values
    body[section][key] = value
    (tmp_path / "p.msgpack").write_bytes(container.encode_artifact(body))
    with pytest.raises(ArtifactError, match=message):
        metaplan.load(tmp_path / "p.msgpack")


def test_newer_version_and_oversized_body_are_rejected(monkeypatch):
    header = msgpack.unpackb(load_shipped_policy("arcs4", 2).to_bytes())
    with pytest.raises(ArtifactError, match="version is 4"):
        container.decode_artifact(msgpack.packb(header | {"version": 4}))
    monkeypatch.setattr(container, "MAX_BYTES", 1 << 20)
    body = zlib.compress(bytes(2 << 20))
    with pytest.raises(ArtifactError, match="limit of 1 MB"):
        container.decode_artifact(msgpack.packb(header | {"checksum": zlib.crc32(body), "body": body}))


def test_reload_keeps_old_policy_when_file_is_invalid(tmp_path):
    path = tmp_path / "eps-1.msgpack"
    shutil.copy(POLICIES / "arcs4" / "eps-0.1.msgpack", path)
    directory = metaplan.PolicyFolder(tmp_path)
    old = directory.get(1)
    assert not directory.reload()
    for content in (path.read_bytes()[:50], (POLICIES / "arcs8" / "eps-1.msgpack").read_bytes()):
        path.write_bytes(content)
        assert not directory.reload() and directory.get(1) is old and len(directory.errors) == 1
    shutil.copy(POLICIES / "arcs4" / "eps-2.msgpack", path)
    assert directory.reload() and directory.get(1).epsilon == 2 and not directory.errors


@pytest.mark.parametrize("suffix", ["msgpack", "onnx"])
def test_format_1_files_load(suffix):
    policy = metaplan.load(ASSETS / "v1" / f"policy.{suffix}")
    (record,) = read_log(ASSETS / "v1" / "log.jsonl")
    assert replay(record, policy).plan().subproblems == ("SA", "AC", "CG")
    assert metaplan.load(ASSETS / "v1" / f"controller.{suffix}").choose({"x": 0.9}) == "high"
    assert metaplan.load(ASSETS / "v1" / "sampled.msgpack").priors.world_samples.world_count == 40
    assert metaplan.load(ASSETS / "v1" / "steered.msgpack").run(lambda name: 1.0).cost == 3


def test_stale_policy_from_other_data_is_not_selected(tmp_path):
    compile_policy(make_choice_problem(([1, 2], [0.5, 0.5])), 1, output=tmp_path)
    with pytest.warns(UserWarning, match="other data"):
        compile_policy(make_choice_problem(([10, 20], [0.5, 0.5])), 0.1, output=tmp_path)
    assert metaplan.load(tmp_path, 0.1).expected_plan_cost == 15


@pytest.mark.parametrize("body", ["zeros", "lists"])
def test_decompression_bomb_is_rejected_under_memory_limit(body, tmp_path):
    deflated = zlib.compress(
        bytes(300 << 20) if body == "zeros" else b"\xdd\x00\x0f\x42\x40" * 2000 + bytes(1 << 20), 1
    )
    header = {"format": "metaplan", "version": 1, "checksum": zlib.crc32(deflated), "body": deflated}
    (tmp_path / "p.msgpack").write_bytes(msgpack.packb(header))
    code = "import resource, sys, metaplan\n"
    code += "resource.setrlimit(resource.RLIMIT_AS, (700 << 20,) * 2); metaplan.load(sys.argv[1])"
    result = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True)
    assert result.stderr.splitlines()[-1].startswith("metaplan.errors.ArtifactError")
