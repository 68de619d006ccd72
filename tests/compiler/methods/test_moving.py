import random
import threading
from math import inf

import networkx as nx
import numpy as np
import pytest
from support import list_seeds, load_shipped_policy

import metaplan
from metaplan.log import read_log, replay
from metaplan_compiler import Problem, ProblemError, compile_policy, evaluate
from metaplan_compiler.domains.roadmap import Roadmap
from metaplan_compiler.estimators.outcome_priors import OutcomeStatistics
from metaplan_compiler.estimators.training_set import TrainingSet
from metaplan_compiler.estimators.world_samples import fit_world_samples


def make_random_policy(rng):
    """Return a policy with extreme risk weights, for a graph with one-way arcs, dead ends and zero-cost arcs."""
    pairs = [(0, 1), (1, 5), *(rng.sample(range(6), 2) for _ in range(10))]
    pairs += [pair[::-1] for pair in pairs if rng.random() < 0.4]
    arcs = {f"e{i}": (str(a), str(b), rng.choice([0.0, 1.0, 2.5])) for i, (a, b) in enumerate(pairs)}
    subproblems = [{"name": name, "from": a, "to": b, "cost": cost} for name, (a, b, cost) in arcs.items()]
    feasible = np.random.default_rng(rng.randrange(99)).random((12, len(subproblems))) < 0.85
    feasible[0], directed = True, rng.random() < 0.65
    master = {"kind": "path", "directed": directed, "start": "0", "goal": "5"}
    problem = Problem(subproblems=subproblems, master=master, worlds={"feasible": feasible}, moving=True)
    policy = compile_policy(problem, rng.choice([0.01, 0.3, 3]), "fallback")
    priors = policy.priors
    config = priors.config._replace(
        departure_risk_weight=rng.choice([0, 1e9]), urgency_decay=rng.choice([1, 0.5]), hedge_weight=50
    )
    samples = fit_world_samples(OutcomeStatistics(TrainingSet(problem, problem.worlds, 1, 0)))
    return policy.replace(priors=type(priors)(priors.columns, config, samples, True)), arcs, directed


@pytest.mark.parametrize("seed", list_seeds(14, 40))
def test_vehicle_is_safe_and_reaches_reachable_goal(seed, tmp_path):
    rng = random.Random(seed)
    policy, arcs, directed = make_random_policy(rng)

    def has_path(names, start, goal):
        graph = (nx.DiGraph if directed else nx.Graph)([arcs[name][:2] for name in names])
        return start == goal or (start in graph and goal in graph and nx.has_path(graph, start, goal))

    for log in (tmp_path / "log.jsonl", *[None] * 25):
        free = {name for name in arcs if rng.random() < 0.7}
        episode, is_reachable = policy.start(log=log), has_path(free, "0", "5")
        position, observed, changes = "0", set(), 0
        for _ in range(500):
            if rng.random() < 0.03 and observed and changes < 2:  # forget an unchanged arc
                episode.forget(name := rng.choice(sorted(observed)))
                observed.remove(name)
                changes += 1
            is_free = rng.random() < 0.6 or episode.ask() is None
            if is_free and (name := episode.advance()) is not None:
                tail, head, _ = arcs[name]
                assert name in observed & free and (position == tail or (position == head and not directed)), "safe"
                position, previous = head if position == tail else tail, position
                assert has_path(observed & free, position, previous) or has_path(observed & free, position, "5"), "safe"
                assert episode.position == position
            elif (name := episode.ask()) is not None:
                assert name not in observed, "finite"
                observed.add(name)
                episode.tell(name, arcs[name][2] if name in free else inf)
            else:
                break
        assert episode.advance() is None and (position == "5") == is_reachable, "complete"
        assert episode.reason == ("planned" if is_reachable else "infeasible")
        if log:
            episode.plan()
            assert replay(*read_log(log), policy).position == position


ROADMAP = Roadmap.generate(50)


@pytest.fixture(scope="module")
def problems():
    return [Problem(**ROADMAP.keys(), worlds=ROADMAP.worlds(range(120)), moving=moving) for moving in (True, False)]


@pytest.fixture(scope="module")
def moving_policy(problems):
    return compile_policy(problems[0], 0.1)


def test_moving_arrives_sooner_than_planning_first(problems, moving_policy):
    test_worlds = ROADMAP.worlds(range(9000, 9060))
    moving = evaluate(moving_policy, problems[0], test_worlds, baselines=()).rows
    waiting = evaluate(compile_policy(problems[1], 0.1, max_nodes=300), problems[1], test_worlds, baselines=())
    assert 0 < moving["policy"].regret < 0.6 * (waiting.total - moving["OMNISCIENT"].total)


def test_the_loop_solves_while_the_vehicle_drives_and_replans_ahead_of_it(moving_policy):
    episode, checked, driven, overlapped = moving_policy.start(), [], [], threading.Event()

    def solve(name):
        if driven or episode.position != "n0":
            overlapped.set()
        checked.append(name)
        return ROADMAP.length(name), name

    def execute(name, fragment):
        assert overlapped.wait(30) and fragment == name in checked
        driven.append(name)

    plan = metaplan.drive(episode, solve, execute)
    assert plan.subproblems == tuple(driven) and episode.position == "n1"
    assert plan.cost == pytest.approx(sum(map(ROADMAP.length, driven)))


def test_forgetting_an_arc_replans_from_next_position(moving_policy):
    episode = moving_policy.start()
    metaplan.run(episode, ROADMAP.length)
    first, second, *_ = episode.plan().subproblems
    assert episode.advance() == first
    episode.forget(second)
    plan = metaplan.run(episode, lambda name: inf if name == second else ROADMAP.length(name))
    assert second not in plan.subproblems and int(episode.position[1:]) in ROADMAP.edges[plan.subproblems[0]]


def test_stationary_policy_plans_first_and_moving_requires_path_master():
    episode = load_shipped_policy("arcs4", 1).start()
    assert episode.advance() is None
    assert metaplan.drive(episode, lambda name: 0.0, lambda *_: None).cost == 0 and episode.position == "G"
    with pytest.raises(metaplan.UsageError, match="only a path"):
        load_shipped_policy("boxes", 1).start().advance()
    with pytest.raises(ProblemError, match="'moving' is for"):
        Problem(subproblems=["a"], master="choice", worlds={"cost": [[1]]}, moving=True)


def test_evaluation_rejects_moving_policy_for_stationary_problem():
    keys = {"subproblems": [{"name": "a", "from": 0, "to": 1}], "worlds": {"cost": [[1.0]]}}
    keys["master"] = {"kind": "path", "start": 0, "goal": 1, "directed": True}
    with pytest.raises(ProblemError, match="one of them has moving"):
        evaluate(compile_policy(Problem(**keys, moving=True), 1), Problem(**keys))
