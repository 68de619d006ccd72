"""Queries, offers and prerequisites, from problem files to reports."""

import json
import pickle
from math import inf

import networkx as nx
import numpy as np
import pytest

import metaplan
from metaplan import UsageError
from metaplan.drift import compute_signals
from metaplan.integrations.networkx import lazy_shortest_path
from metaplan_compiler import Problem, ProblemError, collect, compile_policy, evaluate, from_networkx, load_problem
from metaplan_compiler.cli import compile_policy as compile_command
from metaplan_compiler.cli import evaluate_policy
from metaplan_compiler.domains.roadmap import Roadmap
from metaplan_compiler.simulation.simulator import make_policy_planner, simulate_worlds

# Offers join a start and a goal to a line of nodes a, b, c. Those with some clearance are feasible.
FILES = {
    "p.toml": 'subproblems = "subs.csv"\nworlds = "worlds.csv"\noffers = "offers.csv"\nseconds_per_effort = 1e-3\n'
    '[master]\nkind = "path"\nstart = "start"\ngoal = "goal"\ndirected = false',
    "subs.csv": "name,from,to,cost,requires\na,,,,\nb,,,,\nc,,,,\nab,a,b,1.5,a b\nbc,b,c,1.5,b c\n",
    "worlds.csv": "world,a,b,c,ab,bc\n"
    + "".join(f"w{n},TRUE,{n % 3 > 0},TRUE,{n % 3 > 0},{n % 3 > 0}\n" for n in range(30)),
    "offers.csv": "world,name,from,to,cost,requires,feasible,effort,clearance\n"
    + "".join(
        f"w{n},in,start,a,2,a,TRUE,3,{5 + n}\nw{n},out,c,goal,2,c,TRUE,3,{9 + n}\nw{n},jump,a,goal,2,a,FALSE,3,-{n}\n"
        for n in range(30)
    ),
}


@pytest.fixture
def directory(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def start_with_offers(policy, **start):
    episode = policy.start(**start)
    episode.offer("in", 2.0, ends=("start", "a"), requires=["a"], features={"clearance": 20})
    episode.offer("out", 2.0, ends=("c", "goal"), requires=["c"], features={"clearance": 20})
    return episode


def test_infeasible_prerequisite_excludes_its_dependents(directory):
    episode = start_with_offers(compile_policy(load_problem(directory / "p.toml"), 0.1))
    assert metaplan.run(episode, lambda name: inf if name == "b" else 0.0) is None
    assert (episode.reason, episode.outcomes) == ("infeasible", {"b": inf})


def test_prerequisites_are_not_listed_in_a_plan(directory):
    plan = metaplan.run(start_with_offers(compile_policy(load_problem(directory / "p.toml"), 0.1)), lambda name: 1.5)
    assert (plan.subproblems, plan.cost) == (("in", "ab", "bc", "out"), 6)


def test_offer_probability_and_effort_are_learned_from_features(directory):
    model = compile_policy(load_problem(directory / "p.toml"), 0.1).priors.fitted_offer_model
    (high_probability, effort), (low_probability, _) = (
        model.predict_inputs(2.0, {"clearance": value}) for value in (25, -15)
    )
    assert high_probability > 0.9 and low_probability < 0.1 and effort == pytest.approx(3)


@pytest.mark.slow
def test_offer_csv_dialect_gives_the_same_policy(directory):
    expected = compile_policy(load_problem(directory / "p.toml"), 0.1).to_bytes()
    header, rest = FILES["offers.csv"].split("\n", 1)
    saved = "\ufeffOffers\n\n" + header.replace("clearance", "x").upper().replace("X", "clearance") + "\n\n" + rest
    (directory / "offers.csv").write_bytes(saved.replace(",", ";").replace("\n", "\r\n").encode())
    assert compile_policy(load_problem(directory / "p.toml"), 0.1).to_bytes() == expected


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("offers.csv", "w0,in", "w99,in", "offers.csv, line 2.*no world 'w99'"),
        ("offers.csv", "w0,in,start,a,2,a", "w0,in,start,a,2,z", "'z'"),
        ("offers.csv", "w0,in,", "w0,ab,", "already a sub-problem named 'ab'"),
        ("subs.csv", "a,,,,", "a,,,,ab", "require"),
        ("offers.csv", "w0,in,start,a,2,", "w0,in,start,a,,", "line 2.*no 'cost'"),
        ("subs.csv", "a b", "a z", "'z'"),
    ],
)
def test_error_names_the_invalid_value(directory, name, old, new, message):
    (directory / name).write_text(FILES[name].replace(old, new, 1))
    with pytest.raises(ProblemError, match=message):
        load_problem(directory / "p.toml")


@pytest.mark.parametrize("method", ["exact", "dtmp"])
def test_unsupported_feature_is_named_in_the_error(directory, method):
    with pytest.raises(ProblemError, match=f"{method} cannot handle .*offers"):
        compile_policy(load_problem(directory / "p.toml"), 0.1, method)


@pytest.mark.slow
def test_commands_accept_offers_and_report_onnx_support(directory, capsys):
    problem, output = str(directory / "p.toml"), str(directory / "out")
    assert compile_command.main([problem, "--epsilon=0.1", "-o", output]) == 0
    assert "ONNX" in capsys.readouterr().out
    arguments = [output, problem, "--worlds", str(directory / "worlds.csv")]
    with pytest.raises(SystemExit, match="2"):
        evaluate_policy.main(arguments)
    assert "--offers" in capsys.readouterr().err
    arguments += ["--offers", str(directory / "offers.csv"), "--report", str(directory / "r.html"), "--json"]
    assert evaluate_policy.main(arguments) == 0
    assert (
        "LazyPRM" in json.dumps(json.loads(capsys.readouterr().out)) and "LazyPRM" in (directory / "r.html").read_text()
    )


@pytest.mark.slow
def test_logs_with_offers_train_a_policy(directory):
    policy = compile_policy(load_problem(directory / "p.toml"), 0.1)
    for number in range(20):
        costs = {"a": 0.0, "b": 0.0, "c": 0.0, "ab": 1.5, "bc": 1.5, "in": 2.0, "out": 2.0 if number % 4 else inf}
        metaplan.run(start_with_offers(policy, log=directory / "log.jsonl"), costs.get)
    (directory / "p.toml").write_text(FILES["p.toml"].replace("worlds.csv", "log.jsonl").replace("offers =", "# "))
    outcomes = [offer.outcome for offer in load_problem(directory / "p.toml").worlds.iter_offers()]
    assert outcomes.count(inf) == 5 and compile_policy(load_problem(directory / "p.toml"), 0.1).provenance["kept"]


def create_two_option_problem(kind, **keys):
    master = {"kind": "plans", "plans": [["a"], ["b"]]} if kind == "plans" else kind
    return Problem(subproblems=["a", "b"], master=master, worlds={"cost": [[1.5, 2.5]] * 5}, **keys)


@pytest.mark.parametrize("kind", ["choice", "plans"])
def test_offered_prerequisite_is_not_a_plan(kind):
    episode = compile_policy(create_two_option_problem(kind), 0.01, "fallback").start()
    episode.offer("reach")
    episode.tell("reach", 0.0)
    episode.offer("grasp", 0.5, requires=["reach"])
    assert episode.plan() is None
    assert metaplan.run(episode, lambda name: 0.5).subproblems == ("grasp",)


def test_offer_plans_are_nested_lists_in_calls_and_one_per_cell_in_tables(tmp_path):
    (tmp_path / "o.csv").write_text("world,name,cost,feasible,plans\n0,z,0.5,TRUE,a z\n")
    problem = create_two_option_problem("plans", offers=tmp_path / "o.csv")
    assert problem.worlds.query_instances[0].offers[0].plans == (("a", "z"),)
    with pytest.raises(UsageError, match="must be a list of names, not 'a'"):
        compile_policy(problem, 0.01, "fallback").start().offer("z", plans=["a", "z"])


def test_logged_offer_keeps_its_assumed_effort(tmp_path):
    problem = create_two_option_problem("choice")
    policy = compile_policy(problem, 0.1, "fallback")
    episode = policy.start(log=tmp_path / "log.jsonl")
    episode.offer("z", 0.5, effort=3)
    metaplan.run(episode, lambda name: 0.5)
    assert evaluate(policy, problem, tmp_path / "log.jsonl", baselines=()).total == pytest.approx(0.8)


def test_collect_stores_queries_and_offers(tmp_path):
    keys = {"subproblems": [{"name": "ab", "from": "a", "to": "b"}], "master": {"kind": "path", "directed": True}}
    (tmp_path / "p.toml").write_text(
        'subproblems = [{name = "ab", from = "a", to = "b"}]\nmaster = {kind = "path", directed = true}'
    )
    collect(
        tmp_path / "p.toml",
        int,
        lambda seed, name: metaplan.Outcome(seed + len(name), effort=1),
        3,
        tmp_path / "w.npz",
        workers=1,
        query=lambda seed: (f"s{seed}", "b"),
        offers=lambda seed: [{"name": "new", "cost": 1.0, "ends": (f"s{seed}", "a")}],
    )
    instances = Problem(**keys, worlds=tmp_path / "w.npz").worlds.query_instances
    assert [(item.start, item.offers[0].outcome) for item in instances] == [("s0", 3), ("s1", 4), ("s2", 5)]


@pytest.fixture(scope="module")
def multi_query_setup():
    roadmap = Roadmap.generate(40)
    problem = roadmap.problem(range(150), any_query=True)
    return roadmap, problem, compile_policy(problem, 0.05)


def test_multi_query_policy_beats_lazysp_on_new_queries(multi_query_setup):
    roadmap, problem, policy = multi_query_setup
    evaluation = evaluate(policy, problem, roadmap.worlds(range(5000, 5100)), baselines=["LazySP"])
    assert evaluation.regret < 0.6 * (evaluation.rows["LazySP"].total - evaluation.total + evaluation.regret)


def test_prepared_policy_gives_the_same_plan_in_fewer_steps(multi_query_setup):
    roadmap, _, policy = multi_query_setup
    cold, warm = (pickle.loads(pickle.dumps(policy)) for _ in range(2))
    warm.prepare()
    first, second = (item.start(start="n7", goal="n21") for item in (cold, warm))
    assert metaplan.run(first, roadmap.length) == metaplan.run(second, roadmap.length)
    assert second.search.step_counter.step_count < first.search.step_counter.step_count


@pytest.mark.parametrize("directed", [False, True])
def test_first_search_with_offers_matches_dijkstra_without_a_full_traversal(directed):
    rng, graph = np.random.default_rng(0), nx.gnm_random_graph(150, 1500, seed=0, directed=directed)
    nx.set_edge_attributes(graph, {edge: 1 + rng.random() for edge in graph.edges}, "weight")
    policy = compile_policy(from_networkx(graph, worlds={"feasible": np.ones((1, 1500), bool)}), 0, "fallback")
    policy.prepare()
    graph = nx.relabel_nodes(graph, str)
    costs = {name: graph.edges[ends]["weight"] for name, ends in policy.arcs.items()}
    for _ in range(30):
        a, b, c, d, e, f, g = map(str, rng.choice(150, 7, replace=False))
        connections = [("in", a), ("in", b), (c, "out"), (d, "porch"), ("porch", "out"), (e, f)]
        offered, full_graph, episode = {}, graph.copy(), policy.start(start="in", goal=["out", g])
        for ends in connections:
            offered[str(ends)] = cost = float(2 * rng.random())
            episode.offer(str(ends), cost, ends=ends, chance=1.0)
            full_graph.add_edge(
                *ends, weight=min(cost, full_graph.edges[ends]["weight"]) if ends in full_graph.edges else cost
            )
        lengths = nx.single_source_dijkstra_path_length(full_graph, "in")
        assert metaplan.run(episode, (costs | offered).get).cost == pytest.approx(min(lengths["out"], lengths[g]))
    step_counts = []
    for estimates in (None, costs):  # an episode with estimates has its own bounds, and must traverse the roadmap
        episode = policy.start(start="in", goal=g, estimates=estimates)
        episode.offer("join", 1.0, ends=("in", a))
        episode.ask()
        step_counts.append(episode.search.step_counter.step_count)
    assert step_counts[0] < step_counts[1] - 2000


def test_later_queries_affect_neither_logged_effort_nor_drift(multi_query_setup, tmp_path):
    roadmap, problem, policy = multi_query_setup
    episode = policy.start(start="n7", goal="n21", log=tmp_path / "log.jsonl")
    metaplan.run(episode, roadmap.length)
    solve_count, signals = len(episode.outcomes), compute_signals(episode)
    episode.query("n3", "n30")
    metaplan.run(episode, roadmap.length)
    assert len(episode.outcomes) > solve_count and compute_signals(episode) == signals
    assert np.isfinite(problem.read_worlds(tmp_path / "log.jsonl").cost).sum() == solve_count


def test_collect_rejects_query_with_unknown_node(tmp_path):
    (tmp_path / "p.toml").write_text('subproblems = [{name = "ab", from = "dock", to = "b"}]\nmaster = "path"')
    with pytest.raises(ProblemError, match="node named 'dokc'; did you mean 'dock'"):
        collect(
            tmp_path / "p.toml", int, lambda *_: 1.0, 3, tmp_path / "w.npz", workers=1, query=lambda _: ("dokc", "b")
        )


def test_collect_accepts_query_node_in_another_letter_case(tmp_path):
    keys = {"subproblems": [{"name": "ab", "from": "dock", "to": "b"}], "master": {"kind": "path", "directed": True}}
    path = collect(
        keys["subproblems"], int, lambda *_: 2.5, 1, tmp_path / "w.npz", query=lambda _: ("Dock", "b"), workers=1
    )
    problem = Problem(**keys, worlds=path)
    assert problem.compute_best_costs(problem.worlds).tolist() == [2.5]


def test_query_is_required_and_its_nodes_must_exist(multi_query_setup):
    policy = multi_query_setup[2]
    with pytest.raises(UsageError, match="any query"):
        policy.start().ask()
    with pytest.raises(UsageError, match="n300"):
        policy.start(start="n3", goal="n300").ask()


def test_second_query_reuses_outcomes(multi_query_setup):
    roadmap, _, policy = multi_query_setup
    episode = policy.start(start="n0", goal="n1")
    outbound, effort = metaplan.run(episode, roadmap.length), episode.effort
    episode.query(start="n1", goal="n0")
    assert episode.plan().subproblems == outbound.subproblems[::-1] and episode.effort == effort


def test_test_world_is_repeated_for_each_query(multi_query_setup, tmp_path):
    roadmap, problem, policy = multi_query_setup
    (tmp_path / "q.csv").write_text("World;Start;Goal\n0;n0;n1\n0;n2;n3 n4\n1;n5;n5\n")
    worlds = problem.read_worlds({"feasible": np.ones((2, len(roadmap.edges)), bool)}, tmp_path / "q.csv")
    assert [item.goals for item in worlds.query_instances] == [("n1",), ("n3", "n4"), ("n5",)]
    all_feasible = {"feasible": np.ones((1, len(roadmap.edges)), bool)}
    assert evaluate(policy, problem, all_feasible, queries=[("n5", "n5")], baselines=()).total == 0


def test_one_policy_routes_between_any_two_nodes():
    graph = nx.grid_2d_graph(4, 4)
    feasible = np.random.default_rng(0).random((30, len(graph.edges))) < 0.9
    policy = compile_policy(from_networkx(graph, worlds={"feasible": feasible}), 0.001)
    for start, goal in [((0, 0), (3, 3)), ((2, 1), (0, 3)), ((1, 1), (1, 1))]:
        route = lazy_shortest_path(graph, start, goal, lambda *edge: True, policy)
        assert route.cost == nx.shortest_path_length(graph, start, goal)


@pytest.mark.slow
def test_cheap_solves_reduce_decision_overhead():
    roadmap = Roadmap.generate(40)
    keys = roadmap.keys() | {"master": {"kind": "path", "directed": False}, "worlds": roadmap.worlds(range(150))}
    slow, fast = (compile_policy(Problem(**keys, seconds_per_effort=seconds), 0.05) for seconds in (1.0, 1e-8))
    worlds = Problem(**keys).read_worlds(roadmap.worlds(range(5000, 5100)))
    slow_overhead, fast_overhead = (
        sum(host.decision_overhead for host in simulate_worlds(make_policy_planner(item), worlds))
        for item in (slow, fast)
    )
    assert (
        fast_overhead < slow_overhead and fast.priors.config.replan_threshold == 0 < slow.priors.config.replan_threshold
    )
