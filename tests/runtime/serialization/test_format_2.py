"""Files of format version 2 must load in every later release. Never regenerate tests/assets/v2."""

import pytest
from support import ASSETS

import metaplan
from metaplan.log import logged_policies, read_log
from metaplan_compiler import compile_policy, load_problem

FROZEN = ASSETS / "v2"


@pytest.mark.parametrize("suffix", ["msgpack", "onnx"])
def test_artifacts_load(suffix):
    doors, solvers, controller = (metaplan.load(FROZEN / f"{n}.{suffix}") for n in ("doors", "solvers", "controller"))
    near, far = (doors.predict([width] * 10 + [0.5] * 10)["log_odds"]["left"] for width in (0.1, 0.9))
    assert near > 1 > -1 > far
    episode = doors.start(start="dock", goal="hall")
    for name, load in (("heavy", 0.95), ("light", 0.1)):
        episode.offer(name, 0.5, ends=("dock", "a"), features={"load": load})
    costs = {"light": 0.5, "hall": 0.0, "left": 1.0}
    assert metaplan.run(episode, costs.__getitem__).subproblems == ("light", "left") and episode.outcomes == costs
    assert solvers.start().budget == 4
    assert controller.choose({"x": 0.9}) == "high"


def test_worlds_load():
    doors, solvers = (load_problem(FROZEN / f"{name}.toml").worlds for name in ("doors", "solvers"))
    assert (doors.cost.shape, doors.context.shape, solvers.cost.shape) == ((150, 4), (150, 20), (40, 2))
    first = doors.get_query_instance(0)
    assert (first.start, first.offers[0].features, first.offers[0].outcome) == ("dock", {"load": 0.04}, 0.5)
    assert solvers.cut_off.any() and solvers.curves


@pytest.mark.parametrize(
    ("name", "events", "effort"), [("doors", {"query", "offer", "advance"}, 4), ("solvers", {"pause"}, 17)]
)
def test_logs_load(name, events, effort):
    (record,) = read_log(FROZEN / f"{name}.jsonl")
    assert events < {event["op"] for event in record["events"]}
    assert list(logged_policies([record])) == [record["policy"]]
    worlds = load_problem(FROZEN / f"{name}.toml").read_worlds(FROZEN / f"{name}.jsonl")
    assert worlds.effort[worlds.cost == worlds.cost].sum() == effort


@pytest.mark.parametrize(
    ("file_name", "keywords"),
    [
        ("routes.msgpack", {"uses": ["van"]}),
        ("routes.onnx", {"uses": ["van"]}),
        ("bids.msgpack", {}),
        ("legs.msgpack", {"ends": ("S", "G")}),
    ],
)
def test_placeholder_is_removed_from_artifacts(file_name, keywords):
    policy = metaplan.load(FROZEN / file_name)
    assert policy.subproblems == ()
    episode, cost = policy.start(), -9.0 if "uses" in keywords else 2.0
    episode.offer("only", cost, **keywords)
    assert metaplan.run(episode, lambda name: cost).subproblems == ("only",)


def test_placeholder_is_removed_from_worlds_and_logs(tmp_path):
    problem = load_problem(FROZEN / "routes.toml")
    assert problem.worlds.cost.shape == (40, 0) and all(item.offers for item in problem.worlds.query_instances)
    records = read_log(FROZEN / "routes.jsonl")
    assert [policy.subproblems for policy in logged_policies(records).values()] == [()]
    assert len(problem.read_worlds(FROZEN / "routes.jsonl")) == len(records)
    compile_policy(problem, 0.5, output=tmp_path)
    assert [metaplan.load(path).subproblems for path in tmp_path.glob("*.onnx")] == [()]
