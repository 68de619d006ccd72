from math import inf

import numpy as np
import onnxruntime
import pytest

import metaplan
from domains import deliveries
from metaplan.log import read_log, replay
from metaplan_compiler import Problem, ProblemError, compile_policy, evaluate

DOORS = [f"d{i}" for i in range(12)]

pytestmark = pytest.mark.slow


def make_door_worlds(count, seed):
    """Return worlds with one open door, a noisy image of it, and underconfident host probabilities."""
    rng = np.random.default_rng(seed)
    is_open = rng.integers(12, size=count)[:, None] == np.arange(12)
    image = (is_open + rng.normal(0, 0.2, is_open.shape)).reshape(-1, 3, 4).repeat(2, 2)
    return {"cost": np.where(is_open, 1.0, inf), "context": image, "chances": 0.5 + 0.02 * is_open}


def select_arrays(worlds, *keys):
    return {key: worlds[key] for key in ("cost", *keys)}


def make_door_problem(worlds):
    return Problem(subproblems=DOORS, master="choice", worlds=worlds, context=24 if "context" in worlds else None)


@pytest.fixture(scope="module")
def policy_path(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("context")
    compile_policy(make_door_problem(select_arrays(make_door_worlds(400, 0), "context")), 1, output=output_directory)
    return output_directory / "eps-1.onnx"


def compute_mean_effort(policy, worlds):
    return evaluate(policy, make_door_problem(worlds), worlds, baselines=()).rows["policy"].effort


def test_context_of_any_shape_predicts_feasibility(policy_path):
    policy, worlds = metaplan.load(policy_path), select_arrays(make_door_worlds(200, 1), "context")
    assert compute_mean_effort(policy, worlds) < 1.2  # 6.5 with no context
    image, door = worlds["context"][0], DOORS[worlds["cost"][0].argmin()]
    assert [policy.start(context=form).ask() for form in (image, image.tolist(), image.ravel())] == [door] * 3


def test_baselines_use_context(policy_path):
    names = ["best predicted choice", "lazy with priors"]
    problem = make_door_problem(select_arrays(make_door_worlds(400, 0), "context"))
    worlds = select_arrays(make_door_worlds(100, 1), "context")
    rows = evaluate(metaplan.load(policy_path), problem, worlds, baselines=names).rows
    assert max(rows[name].effort for name in names) < 1.5


@pytest.mark.parametrize("context", [None, [1e300] * 24, [-inf] * 24, {"context[3]": 5}])
def test_episode_is_complete_for_any_context(context, policy_path):
    policy = metaplan.load(policy_path)
    for door in DOORS:
        plan = policy.run(lambda name, door=door: 1.0 if name == door else inf, context=context, chances={door: 0})
        assert plan.subproblems == (door,)


def test_cost_and_effort_predictions_match_onnxruntime(tmp_path):
    def make_worlds(seed):
        rng = np.random.default_rng(seed)
        context = rng.normal(0, 1, (400, 20)) * np.geomspace(1e-3, 1e3, 20)
        signs = np.sign(context)
        cost = np.where(
            signs[:, 6:9] + rng.normal(0, 1, (400, 3)) > -1, 10 + 4 * signs[:, :3] + rng.random((400, 3)), inf
        )
        return {"cost": cost, "effort": 3.0 ** signs[:, 3:6], "context": context}

    problem = Problem(subproblems=list("abc"), master="choice", worlds=make_worlds(0), context=20, failure_cost=30)
    policy = compile_policy(problem, 1, output=tmp_path)
    baseline = evaluate(policy, problem, make_worlds(1), baselines=["fallback alone"]).rows["fallback alone"]
    assert baseline.difference > baseline.regret / 3
    contexts = make_worlds(2)["context"][:30]
    contexts[::3, :5] = np.nan
    quantities = ["log_odds", "extra_cost", "log_effort"]
    state = np.c_[np.full((30, 3), np.nan), contexts]
    outputs = onnxruntime.InferenceSession(tmp_path / "eps-1.onnx").run(quantities, {"state": state})
    for quantity, actual in zip(quantities, outputs):
        expected = [list(policy.predict(context)[quantity].values()) for context in contexts]
        assert actual == pytest.approx(np.array(expected), abs=1e-4) and np.ptp(expected) > 1


def test_uninformative_context_has_no_model():
    worlds = select_arrays(make_door_worlds(300, 0)) | {"context": np.random.default_rng(5).random((300, 24))}
    assert compile_policy(make_door_problem(worlds), 1).priors.context_model is None


@pytest.mark.parametrize("is_inverted", [False, True])
def test_host_probabilities_are_calibrated(is_inverted, tmp_path):
    train, test = (select_arrays(make_door_worlds(200, seed), "chances") for seed in (0, 1))
    for worlds in (train, test) if is_inverted else ():
        worlds["chances"] = 1.0 * (worlds["cost"] == inf)
    policy = compile_policy(make_door_problem(train), 1)
    assert compute_mean_effort(policy, test) < 1.1
    policy.run(lambda name: 1.0, chances=test["chances"][3], log=tmp_path / "log.jsonl")
    assert replay(*read_log(tmp_path / "log.jsonl"), policy).plan().subproblems == (DOORS[test["cost"][3].argmin()],)


def test_uncalibrated_probabilities_are_used_and_range_checked():
    policy = compile_policy(make_door_problem(select_arrays(make_door_worlds(100, 0))), 1, "fallback")
    assert policy.start(chances={"d7": 0.9}).ask() == "d7"
    with pytest.raises(metaplan.UsageError, match="at most 1"):
        policy.start(chances={"d7": 90})
    with pytest.raises(ProblemError, match="from 0 to 1"):
        make_door_problem(select_arrays(make_door_worlds(10, 0)) | {"chances": np.full((10, 12), 50)})


def make_ring_offers(days, seed):
    """Return uniquely named offers that are feasible in an annulus, which is not linearly separable."""
    points = np.random.default_rng(seed).normal(0, 1, (days, 12, 2)).tolist()
    return [
        {"world": f"day {day}", "name": f"{day}/{i}", "cost": 1, "x": x, "y": y, "effort": 1}
        | {"feasible": bool(0.6 < np.hypot(x, y) < 1.1)}
        for day, day_points in enumerate(points)
        for i, (x, y) in enumerate(day_points)
    ]


def test_offer_model_learns_nonlinear_feasibility():

    problem = Problem(master="choice", offers=make_ring_offers(200, 0))
    evaluation = evaluate(compile_policy(problem, 1), problem, offers=make_ring_offers(100, 1), baselines=())
    assert evaluation.rows["policy"].effort < 1.6  # 3.3 at random


def test_item_variance_reduces_total_for_correlated_offers():
    rng, offers = np.random.default_rng(0), []
    pairs = [(a, b) for a in range(8) for b in range(a)]
    for day in range(150):
        blocked = set(rng.choice(8, 4, replace=False).tolist())
        offers += [
            {"world": day, "name": str(pair), "cost": -10, "uses": [*pair, "van"], "feasible": blocked.isdisjoint(pair)}
            for pair in pairs
        ]
    policy = compile_policy(problem := Problem(master="packing", offers=offers), 1)
    priors = policy.priors
    ablated = type(priors)(priors.columns, priors.config, priors.world_samples, True, priors.fitted_offer_model)
    totals = [evaluate(variant, problem, baselines=()).total for variant in (policy, policy.replace(priors=ablated))]
    assert totals[0] < totals[1] - 0.5


def test_deliveries_serve_each_customer_at_most_once():
    policy, day = compile_policy(deliveries.build_problem(range(12)), 1, "fallback"), deliveries.Day.generate(99)
    episode = policy.start()
    for route in day.generate_routes():
        episode.offer(**route)
    plan = metaplan.run(episode, day.check_route)
    stops = "-".join(plan.subproblems).split("-")
    assert len(set(stops)) == len(stops) > 5 and plan.cost == pytest.approx(sum(map(day.check_route, plan.subproblems)))
