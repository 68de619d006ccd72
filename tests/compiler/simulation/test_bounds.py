"""The omniscient bound on paths with shared prerequisites, against an enumeration of the paths."""

from itertools import permutations

import networkx as nx
import numpy as np
import pytest

from metaplan_compiler import Problem, compile_policy
from metaplan_compiler.simulation.bounds import simulate_omniscient

NODES = "abcde"


def compare_with_optimum(seed, choose_prerequisites, has_offers):
    """Return the bound and the optimum of a random graph, whose probes are named as its nodes."""
    rng = np.random.default_rng(seed)
    graph, goals = nx.DiGraph() if seed % 2 else nx.Graph(), ["d", "e"][: 1 + seed // 2 % 2]
    arcs = {}
    for tail, head in permutations(NODES, 2):
        is_excluded = (tail > head and not graph.is_directed()) or rng.random() < 0.3 or tail + head == "ad"
        if tail + head in NODES or not is_excluded:
            requires = choose_prerequisites(rng, tail, head, list(arcs), graph.is_directed())
            arcs[tail + head] = {"from": tail, "to": head, "cost": rng.random(), "requires": requires}
            graph.add_edge(tail, head, name=tail + head)
    efforts = {name: 3 * rng.random() for name in (*NODES, *arcs)}
    offered = list(arcs)[-2:] if has_offers else []
    rows = [{"name": node, "probe": True} for node in NODES]
    rows += [{"name": name, **arc} for name, arc in arcs.items() if name not in offered]
    offers = [{"world": 0, "name": name, **arcs[name], "feasible": True, "effort": efforts[name]} for name in offered]
    problem = Problem(
        subproblems=rows,
        master={"kind": "path", "directed": graph.is_directed()},
        worlds={"feasible": np.ones((1, len(rows)), bool), "effort": [[efforts[row["name"]] for row in rows]]},
        queries=[{"world": 0, "start": "a", "goal": goals}],
        offers=offers or None,
    )

    def list_solves(name):
        return {name}.union(*map(list_solves, arcs[name]["requires"] if name in arcs else ()))

    plans = [[graph.edges[edge]["name"] for edge in path] for path in nx.all_simple_edge_paths(graph, "a", goals)]
    totals = [
        sum(arcs[name]["cost"] for name in plan) + sum(map(efforts.get, set().union(*map(list_solves, plan))))
        for plan in plans
    ]
    return simulate_omniscient(problem, problem.worlds, 1.0).compute_totals(problem, 1.0)[0], min(totals)


def choose_any(rng, tail, head, earlier_arcs, is_directed):
    return rng.choice([*NODES[:3], *earlier_arcs[:2]], rng.integers(3), replace=False).tolist()


def choose_both_ends(rng, tail, head, earlier_arcs, is_directed):
    return [tail, head]


def choose_head_if_directed(rng, tail, head, earlier_arcs, is_directed):
    return [head] if is_directed else [tail, head]


@pytest.mark.parametrize("has_offers", [False, True])
def test_bound_holds_for_any_prerequisites(has_offers):
    for seed in range(24):
        bound, optimum = compare_with_optimum(seed, choose_any, has_offers)
        assert 0 < bound <= optimum + 1e-9


@pytest.mark.parametrize("has_offers", [False, True])
@pytest.mark.parametrize("choose_prerequisites", [choose_both_ends, choose_head_if_directed])
def test_bound_is_exact_if_prerequisites_are_nodes(choose_prerequisites, has_offers):
    for seed in range(8):
        bound, optimum = compare_with_optimum(seed, choose_prerequisites, has_offers)
        assert bound == pytest.approx(optimum)


def test_certificate_holds_if_three_arcs_of_a_path_share_a_prerequisite():
    arcs = [{"name": a + b, "from": a, "to": b, "cost": 0, "requires": ["map"]} for a, b in ("ab", "bc", "cd")]
    problem = Problem(
        subproblems=[{"name": "map", "probe": True}, *arcs, {"name": "ad", "from": "a", "to": "d", "cost": 0}],
        master={"kind": "path", "directed": True, "start": "a", "goal": "d"},
        worlds={"feasible": np.ones((20, 5), bool), "effort": np.tile([10, 1, 1, 1, 15], (20, 1))},
    )
    assert compile_policy(problem, 1, "fallback").provenance["certificate"]["bound"] == pytest.approx(13)
