import random
import tomllib
from math import inf, nan

import fuzzing
import msgpack
import pytest

from metaplan_compiler import Problem, ProblemError, load_problem

TOKENS = [
    b"",
    b"nan",
    b"-inf",
    b"1e999",
    b"true",
    b'"',
    b"[",
    b"{}",
    b",",
    b"\n",
    b"\0",
    b"\xc0",
    b"\xff",
    b"-1",
    b"9" * 400,
]


@pytest.mark.parametrize("fuzz_target", [fuzzing.fuzz_artifact, fuzzing.fuzz_problem, fuzzing.fuzz_log])
@pytest.mark.slow
def test_mutated_files_raise_only_metaplan_errors(fuzz_target, tmp_path):
    """`fuzz_target` suppresses only `MetaplanError`, so any other exception fails the test."""
    rng, seeds = random.Random(0), fuzzing.build_seed_corpus(fuzz_target)
    for _ in range(500):
        data = bytearray(rng.choice(seeds))
        for _ in range(rng.randint(1, 2)):
            offset = rng.randrange(1, len(data))
            data[offset : offset + rng.choice([1, 1, 3])] = rng.choice([rng.randbytes(1), rng.choice(TOKENS)])
        assert fuzz_target(bytes(data), tmp_path) is None


def test_problem_seed_is_valid_before_mutation(tmp_path):
    fuzzing.fuzz_problem(b"", tmp_path)
    assert len(load_problem(tmp_path / "p.toml").worlds) == 4


INVALID_VALUES = [
    None,
    True,
    -1,
    0,
    2**63,
    1e308,
    inf,
    -inf,
    nan,
    "",
    "x",
    b"",
    b"\xff" * 8,
    [],
    [[]],
    ["x"],
    [nan],
    {},
    {"x": 1},
]


def replace_each_value(tree):
    """Replace each value in `tree`, in place, with each of `INVALID_VALUES`, and yield after every replacement."""
    for key in list(tree if isinstance(tree, dict) else range(min(len(tree), 2))):
        original = tree[key]
        for tree[key] in INVALID_VALUES:
            yield
        tree[key] = original
        if isinstance(original, dict | list):
            yield from replace_each_value(original)


@pytest.mark.slow
@pytest.mark.parametrize("index", range(6), ids=["controller", "policy", "sampled", "steered", "path", "packing"])
def test_invalid_value_anywhere_in_an_artifact_raises_only_metaplan_errors(index, tmp_path):
    body = msgpack.unpackb(fuzzing.build_seed_corpus(fuzzing.fuzz_artifact)[index])
    rng = random.Random(0)
    sample = [msgpack.packb(body) for _ in replace_each_value(body) if rng.random() < 0.4]
    assert len([fuzzing.fuzz_artifact(data, tmp_path) for data in sample]) > 100


@pytest.mark.parametrize("text", [*fuzzing.PROBLEMS[:2], fuzzing.FILES["p.toml"]], ids=["packing", "plans", "path"])
@pytest.mark.filterwarnings("ignore:.*ignoring the keys")
def test_invalid_value_anywhere_in_a_problem_raises_only_metaplan_errors(text, tmp_path):
    fuzzing.fuzz_problem(b"", tmp_path)
    keys, rejected_count = tomllib.loads(text), 0
    for _ in replace_each_value(keys):
        try:
            Problem(**keys, folder=tmp_path)
        except ProblemError:
            rejected_count += 1
    assert rejected_count > 100
