"""Policies are interchangeable only if every index has the same meaning in both."""

import copy
from functools import cache

import pytest

import metaplan
from metaplan.serialization import container
from metaplan_compiler import Problem, ProblemError, compile_policy


def make_path_problem(tail, head):
    arcs = [{"name": "e", "from": tail, "to": head, "cost": 1}]
    master = {"kind": "path", "directed": True, "start": tail, "goal": head}
    return Problem(subproblems=arcs, master=master, worlds={"feasible": [[True], [False]] * 4})


def make_packing_problem(first, second):
    routes = [{"name": "r", "uses": [first], "cost": -1}, {"name": "s", "uses": [second], "cost": -1}]
    master = {"kind": "packing", "capacities": {first: 1, second: 3}}
    return Problem(subproblems=routes, master=master, worlds={"feasible": [[True, False], [False, True]] * 4})


@cache
def get_policies(make_problem):
    """A policy, one with swapped labels, and one with no labels, as in format 1."""
    policy, swapped = (compile_policy(make_problem(*labels), 0.1, "fallback") for labels in ("AB", "BA"))
    body = policy._pack_body()
    body["problem"]["labels"] = []
    return policy, swapped, metaplan.Policy.unpack(container.decode_artifact(container.encode_artifact(body)))


pytestmark = pytest.mark.parametrize("make_problem", [make_path_problem, make_packing_problem])


def test_switch_rejects_other_labels_even_through_unlabeled_policy(make_problem):
    policy, swapped, unlabeled = get_policies(make_problem)
    assert unlabeled.is_compatible(policy) and swapped.is_compatible(unlabeled)
    episode = unlabeled.start()
    for current in (policy, unlabeled):
        episode.switch(current)
        for candidate in (episode, copy.deepcopy(episode)):
            with pytest.raises(metaplan.UsageError, match="nodes, items"):
                candidate.switch(swapped)


def test_switch_rejects_unlabeled_policy_once_labels_are_in_use(make_problem):
    policy, _, unlabeled = get_policies(make_problem)
    episode = policy.start()
    episode.offer("x", 1.0, **({"ends": ("A", "B")} if make_problem is make_path_problem else {"uses": ["B"]}))
    with pytest.raises(metaplan.UsageError, match="format version 1"):
        episode.switch(unlabeled)
    assert episode.policy is policy


def test_reload_and_compile_reject_other_labels(make_problem, tmp_path):
    policy, swapped, _ = get_policies(make_problem)
    (path := tmp_path / "eps-0.1.msgpack").write_bytes(policy.to_bytes())
    directory = metaplan.PolicyFolder(tmp_path)
    with pytest.raises(ProblemError, match="different problem"):
        compile_policy(make_problem("B", "A"), 0.2, "fallback", output=tmp_path)
    path.write_bytes(swapped.to_bytes())
    assert not directory.reload() and directory.errors


def test_unlabeled_policy_does_not_hide_conflict_in_directory(make_problem, tmp_path):
    policy, swapped, unlabeled = get_policies(make_problem)
    (tmp_path / "a.msgpack").write_bytes(unlabeled.to_bytes())
    (tmp_path / "b.msgpack").write_bytes(policy.to_bytes())
    directory = metaplan.PolicyFolder(tmp_path)
    (tmp_path / "c.msgpack").write_bytes(swapped.to_bytes())
    assert not directory.reload() and directory.errors
    with pytest.raises(metaplan.ArtifactError, match="different problems"):
        metaplan.load(tmp_path, 0.1)
