import copy
import pickle
import random
import sys
from math import inf

import networkx as nx
import numpy as np
import pytest
from support import list_seeds, load_shipped_policy, load_shipped_problem

import metaplan
from metaplan.deciders.fallback import FallbackDecider
from metaplan.kernels.arrays import to_doubles
from metaplan.kernels.inference.posterior import OutcomeMatrix, SampleUpdater
from metaplan.model.tree import NO_TREE
from metaplan_compiler import Problem, compile_policy


def compute_reference_posterior(good, seen, index, answers, prior):
    """A reference implementation of the posterior, on sets of worlds."""

    def compute_chi_squared(worlds, matching):
        table = [
            [len(worlds & a & b) for b in (matching, worlds - matching)] for a in (good[index], worlds - good[index])
        ]
        (a, b), (c, d) = table
        spread = (a + b) * (c + d) * (a + c) * (b + d)
        return (a * d - b * c) ** 2 * len(worlds) / spread if spread else 0

    worlds, probability = seen[index], prior
    matches = {
        variable: good[variable] if yes else seen[variable] - good[variable] for variable, yes in answers.items()
    }
    ranked = sorted((-compute_chi_squared(worlds, matching), variable) for variable, matching in matches.items())
    for variable in [variable for negated_score, variable in ranked if -negated_score > 8][:24]:
        if compute_chi_squared(worlds, matches[variable]) > 2:
            worlds = worlds & matches[variable]
            probability = (len(worlds & good[index]) + probability) / (len(worlds) + 1)
    return probability


@pytest.mark.parametrize("gaps", [False, True])
def test_posterior_matches_reference_after_each_observation(gaps):
    rng, feasible = np.random.default_rng(0), np.isfinite(load_shipped_problem("roadmap").worlds.cost[:203, :150].T)
    answered = rng.random(feasible.shape) < (0.7 if gaps else 2)
    rows = [np.packbits(bits, axis=1, bitorder="little").tobytes() for bits in (feasible, answered)]
    good, seen = ([set(np.flatnonzero(row).tolist()) for row in bits] for bits in (feasible & answered, answered))
    bits, answers = OutcomeMatrix(203, rows[0], rows[1] if gaps else b""), {}
    updater, batch, needed = SampleUpdater(bits), to_doubles([0.5] * 150), to_doubles([0] * 150)
    for variable in rng.permutation(150)[:60].tolist():
        answers[variable] = bool(feasible[variable, 0])
        updater.observe_outcome(variable, answers[variable])
        SampleUpdater(bits).fill_posteriors(
            batch, needed, to_doubles([0.5] * 150), list(answers), list(answers.values()), len(answers) - 1
        )
        for index in rng.permutation(150)[:8].tolist():
            assert (
                updater.compute_posterior(index, 0.5)
                == batch[index]
                == compute_reference_posterior(good, seen, index, answers, 0.5)
            )
    assert len(set(batch)) > 20


@pytest.mark.parametrize("seed", list_seeds(10, 30))
def test_incremental_search_matches_dijkstra_on_heuristic_costs(seed):
    rng = random.Random(seed)
    ends = [(0, 5), (5, 11), *(rng.choices(range(12), k=2) for _ in range(38))]
    subproblems = [
        {"name": f"e{i}", "from": u, "to": v, "cost": rng.choice([0, 1, rng.random()])} for i, (u, v) in enumerate(ends)
    ]
    causes = np.random.default_rng(seed).random((80, 6)) < 0.7
    feasible = np.r_[[[True] * 40], causes[:, rng.choices(range(6), k=40)]]
    master = {"kind": "path", "start": 0, "goal": 11, "directed": bool(seed % 2)}
    problem = Problem(subproblems=subproblems, master=master, worlds={"feasible": feasible})
    episode = compile_policy(problem, 0.1, "lookahead", max_nodes=0).start()
    search = episode.policy.structure.master.create_search(episode.state)
    decider = FallbackDecider(episode.policy, episode.search)

    def get_costs():
        return decider.update_posterior().update_costs(0.1, 1.0, 1.0)

    while (name := episode.ask()) is not None:
        graph = nx.MultiDiGraph() if seed % 2 else nx.MultiGraph()
        graph.add_weighted_edges_from((*pair, get_costs().evaluate_cost(index)) for index, pair in enumerate(ends))
        assert search.solve_heuristic(get_costs(), None).cost == pytest.approx(nx.dijkstra_path_length(graph, 0, 11))
        episode.tell(name, rng.choice([inf, 0.0, rng.random(), 1.0]))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda episode: pickle.loads(pickle.dumps(episode))])
def test_copy_of_episode_is_independent(clone):
    policy = load_shipped_policy("roadmap", 0.01).replace(tree=NO_TREE)
    world = dict(zip(policy.subproblems, load_shipped_problem("roadmap").worlds.cost[0]))
    episode, fresh = policy.start(), policy.start()
    episode.ask()
    duplicate = clone(episode)
    for _ in range(10):
        episode.tell(episode.ask(), inf)
    assert metaplan.run(duplicate, world.get) == metaplan.run(fresh, world.get)
    assert list(duplicate.outcomes) == list(fresh.outcomes)


def test_huge_finite_estimates_are_not_infeasible():
    policy = load_shipped_policy("arcs8", 0.25).replace(tree=NO_TREE)
    assert policy.run(lambda name: 1.0, estimates=[sys.float_info.max] * 8) is not None
