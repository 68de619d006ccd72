"""Validation of offers, and training and drift detection on problems that have only offers."""

from math import inf

import numpy as np
import pytest

import metaplan
from metaplan_compiler import Problem, ProblemError, collect, compile_policy, evaluate, load_problem

VANS = {"kind": "packing", "capacities": {"van": 2}}


def generate_routes(day):
    loads = np.random.default_rng(day).random(6).round(3).tolist()
    return [
        {"name": f"r{n}", "cost": -3.0, "uses": [f"c{n}", "van"], "features": {"Booked Load": load}}
        for n, load in enumerate(loads)
    ]


def solve_route(offers, name):
    return -3.0 if offers[int(name[1:])]["features"]["Booked Load"] < 0.25 else inf


def create_offer_table(days=40):
    pairs = [(day, route) for day in range(days) for route in generate_routes(day)]
    return [
        route | {"world": f"day {day}", "outcome": solve_route(generate_routes(day), route["name"])}
        for day, route in pairs
    ]


@pytest.fixture(scope="module")
def policy():
    return compile_policy(Problem(master=VANS, offers=create_offer_table()), 1)


def run_episode(policy, day, **keywords):
    episode = policy.start(**keywords)
    for route in generate_routes(day):
        episode.offer(**route)
    metaplan.run(episode, lambda name: solve_route(generate_routes(day), name))
    return episode


def test_exploration_requests_only_offered_names(policy):
    requested = {name for day in range(40) for name in run_episode(policy, day, explore=1, seed=day).outcomes}
    assert requested == {f"r{n}" for n in range(6)}


def test_feature_names_ignore_case_and_uses_must_be_a_list(policy):
    episode = policy.start()
    episode.offer("heavy", -3.0, uses=["van"], features={"booked_load": 0.9})
    episode.offer("light", -2.9, uses=["van"], features={"BOOKED LOAD": 0.05})
    assert metaplan.run(episode, lambda name: -2.9).subproblems == ("light",)
    for uses in ("c1 van", "c1,van"):
        with pytest.raises(metaplan.UsageError, match="must be a list"):
            episode.offer("other", -3.0, uses=uses)
    with pytest.raises(metaplan.UsageError, match="twice"):
        episode.offer("other", -3.0, features={"Booked Load": 1, "booked_load": 2})


@pytest.mark.slow
def test_offer_without_chance_uses_the_model_without_predictor(policy, tmp_path):
    offers = [row | {"chance": 0.99 if row["outcome"] == inf else 0.01} for row in create_offer_table()]
    compile_policy(Problem(master=VANS, offers=offers), 1, output=tmp_path)
    trained_policy = metaplan.load(tmp_path)
    actual, expected = (
        [offer.probability for offer in run_episode(item, 50).state.table.offers] for item in (trained_policy, policy)
    )
    assert actual == pytest.approx(expected)


@pytest.mark.parametrize(
    ("master", "change", "message"),
    [
        (VANS, {"uses": None}, "row 1: it has no 'uses'"),
        (VANS, {"outcome": None}, "none has an outcome"),
        (VANS | {"capacities": {"truck": 2}}, {}, "no sub-problem or training offer uses 'truck'"),
        (VANS, {"outcome": 1}, "could be costs or booleans"),
        (VANS, {"cost": None, "profit": 3, "outcome": None, "feasible": True}, "it has no 'cost'"),
        (VANS, {"uses": ["c1", "C1", "van"]}, "'c1', 'C1'.* contains a name twice"),
        (VANS, {"cost": 3.0, "outcome": 3.0}, "the empty plan is always best"),
        (VANS, {"name": "r"}, "offers, row 2: 'r' cannot be offered.* in world 'day 0'"),
    ],
)
def test_invalid_offer_table_is_rejected(master, change, message):
    with pytest.raises(ProblemError, match=message):
        Problem(master=master, offers=[row | change for row in create_offer_table(3)])


def test_list_cell_may_contain_commas(tmp_path):
    (tmp_path / "o.csv").write_text('world,name,cost,uses,feasible\n1,r,-1,"c1, c2; van",yes\n')
    (offer,) = Problem(master=VANS, offers=tmp_path / "o.csv").worlds.iter_offers()
    assert offer.uses == ("c1", "c2", "van")


@pytest.mark.parametrize("cell", ['"customer 1, van"', "customer 1 customer 2 van"])
def test_names_with_spaces_in_a_cell_are_rejected(tmp_path, cell):
    (tmp_path / "o.csv").write_text(f"world,name,cost,uses,feasible\n1,r,-1,{cell},yes\n")
    with pytest.raises(ProblemError, match=r"o\.csv, line 2, column 'uses'.* quote "):
        Problem(master=VANS, offers=tmp_path / "o.csv")


def test_feature_with_unit_suffix_is_rejected(tmp_path):
    (tmp_path / "o.csv").write_text("world,name,cost,uses,load,feasible\n1,a,-1,van,3.5 kg,yes\n1,b,-1,van,9 kg,no\n")
    with pytest.raises(ProblemError, match="line 2, column 'load': its numbers have 'kg'"):
        Problem(master=VANS, offers=tmp_path / "o.csv")


@pytest.mark.slow
def test_unsolved_offers_do_not_bias_the_offer_model():
    partial_offers = [row | {"outcome": None} if number % 3 else row for number, row in enumerate(create_offer_table())]
    trained_policy = compile_policy(Problem(master=VANS, offers=partial_offers), 1)
    episode = trained_policy.start()
    episode.offer("heavy", -3.0, uses=["van"], features={"Booked Load": 0.8})
    assert episode.state.table.offers[0].probability < 0.03
    assert trained_policy.provenance["notes"][0].startswith("67% of the outcomes were imputed")


def test_evaluation_on_training_worlds_adds_a_note(policy):
    days = [row | {"cost": -3.0 - row["features"]["Booked Load"]} for row in create_offer_table(12)]
    problem = Problem(master=VANS, offers=days)
    notes = [" ".join(evaluate(policy, problem, offers=rows, baselines=[]).notes) for rows in (days[:36], days[36:])]
    assert ["begin as the training worlds" in note for note in notes] == [True, False]


def test_ask_between_offers_does_not_change_drift_signals(policy):
    def count_solves(episode):
        return metaplan.drift.compute_signals(episode)["solves"]

    streamed, batched = policy.start(), policy.start()
    for number in range(6):  # each is better than the last
        for episode in (streamed, batched):
            episode.offer(f"r{number}", -3.0 * 2**number, uses=["van"], features={"Booked Load": 0.1})
        metaplan.run(streamed, lambda name: -3.0 * 2 ** int(name[1:]))
    metaplan.run(batched, lambda name: -3.0 * 2 ** int(name[1:]))
    assert count_solves(streamed) == count_solves(batched) < len(streamed.outcomes)


def test_drift_signals_cover_all_validation_worlds(policy):
    assert len(policy.provenance["signals"]["solves"]) == 40


def test_drift_monitor_detects_rescaled_features(policy):
    monitor = metaplan.DriftMonitor(policy)
    for day in range(100, 160):
        episode = policy.start()
        for route in generate_routes(day):
            episode.offer(**route | {"features": {"Booked Load": 1000 * route["features"]["Booked Load"]}})
        metaplan.run(episode, lambda name, day=day: solve_route(generate_routes(day), name))
        monitor.observe(episode)
    assert "episodes need fewer solves than in training" in monitor.alarms


@pytest.mark.slow
def test_retraining_after_drift_uses_only_later_episodes(tmp_path):
    def create_offers(numbers, limit):
        pairs = [(day, route) for day in numbers for route in generate_routes(day)]
        return [
            route | {"world": day, "outcome": -3.0 if route["features"]["Booked Load"] < limit else inf}
            for day, route in pairs
        ]

    history = [
        row | {"outcome": None} if number % 3 else row for number, row in enumerate(create_offers(range(150), 0.95))
    ]
    old, log = compile_policy(Problem(master=VANS, offers=history), 1, "fallback"), tmp_path / "log.jsonl"
    for day in range(200, 300):
        episode = old.start(log=log)
        for route in generate_routes(day):
            episode.offer(**route)
        outcomes = {row["name"]: row["outcome"] for row in create_offers([day], 0.95 if day < 260 else 0.1)}
        metaplan.run(episode, outcomes.get)
        if day == 259:
            kept = compile_policy(Problem(master=VANS, offers=history, worlds=log), 1, "fallback")
            assert kept.provenance["kept"] and kept.provenance["certificate"]["worlds"] == 60
    new = compile_policy(Problem(master=VANS, offers=history, worlds=log), 1, "fallback")
    assert "kept" not in new.provenance and 35 <= new.provenance["training_worlds"] <= 50


@pytest.mark.slow
def test_offer_table_combines_with_logs_and_collected_worlds(policy, tmp_path):
    for day in range(100, 130):
        run_episode(policy, day, log=tmp_path / "log.jsonl")
    (tmp_path / "p.toml").write_text(
        'worlds = ["w.npz", "log.jsonl"]\n[master]\nkind = "packing"\ncapacities = {van = 2}'
    )
    collect(tmp_path / "p.toml", generate_routes, solve_route, 5, tmp_path / "w.npz", offers=list, workers=1)
    assert len(load_problem(tmp_path / "p.toml").worlds) == 35
    both = Problem(master=VANS, offers=create_offer_table(), worlds=tmp_path / "log.jsonl")
    assert [instance.offers[0].features for instance in both.worlds.query_instances] == [
        generate_routes(day)[0]["features"] for day in (*range(40), *range(100, 130))
    ]
    assert compile_policy(both, 1).provenance["certificate"]["total"] < 0
    rows = evaluate(policy, both, offers=create_offer_table(10)).rows
    alone = evaluate(policy, Problem(master=VANS, offers=create_offer_table()), offers=create_offer_table(10)).rows[
        "fallback alone"
    ]
    assert rows["fallback alone, without the logs"].total == pytest.approx(alone.total)
