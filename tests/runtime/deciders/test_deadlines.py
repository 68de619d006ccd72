"""No decision overruns a deadline. Each reading moves the clock, so nothing here depends on the machine's speed."""

import random
from itertools import count

import networkx as nx
import pytest
from support import Clock

import metaplan
from metaplan.kernels.step_counter import StepCounter
from metaplan.masters import PackingMaster
from metaplan_compiler import Problem, compile_policy, from_networkx


def test_interrupted_packing_returns_its_incumbent():
    rng = random.Random(0)
    uses, costs = [rng.sample(range(150), 3) for _ in range(300)], {index: -rng.uniform(5, 10) for index in range(300)}
    counter, polls = StepCounter(), count()
    counter.timeout_callback = lambda has_incumbent: next(polls) >= 200
    chosen = PackingMaster(uses, [1] * 150, []).find_plan(costs, counter)
    items = [item for index in chosen for item in uses[index]]
    assert counter.is_interrupted and counter.step_count < 10_000_000
    assert len(chosen) > 30 and len(items) == len(set(items))


def make_large_path_problem():
    graph = nx.grid_2d_graph(70, 70)
    return from_networkx(graph, (0, 0), (69, 69), worlds={"feasible": [[True] * len(graph.edges)]}, failure_cost=1e6)


def make_many_plans_problem():
    rng, names = random.Random(0), list(map(str, range(50)))
    master = {"kind": "plans", "plans": [rng.sample(names, 6) for _ in range(5000)]}
    return Problem(subproblems=names, master=master, worlds={"cost": [[1.0] * 50]})


@pytest.mark.parametrize("make_problem", [make_large_path_problem, make_many_plans_problem])
def test_long_search_polls_the_clock_and_stops(make_problem):
    ticks = count()
    policy = compile_policy(make_problem(), 0.01, "fallback")
    unlimited, interrupted = policy.start(), policy.start(clock=lambda: float(next(ticks)), deadline=3.0)
    unlimited.ask()
    interrupted.ask()
    assert interrupted.search.step_counter.step_count < unlimited.search.step_counter.step_count / 2
    assert interrupted.state.decision.is_interrupted


def test_slow_host_master_is_not_called_if_it_would_overrun():
    clock = Clock()

    def master(costs):
        clock.now += 1
        return [min(costs, key=costs.get)] if costs else None

    subproblems = [{"name": str(n), "outcomes": [1, float("inf")], "probabilities": [0.5, 0.5]} for n in range(30)]
    policy = compile_policy(Problem(subproblems=subproblems, master=master), 0.01, "fallback")
    clock.now = 0.0
    episode = policy.start(clock=clock, deadline=11.5)
    assert metaplan.run(episode, lambda name: float("inf")) is None
    assert episode.reason == "deadline" and 1 < clock.now <= 11.5
