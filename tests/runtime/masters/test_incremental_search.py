"""Searches among many offers: the same results as a search from scratch, in steps that grow linearly."""

import random
from math import inf

import pytest

from metaplan.deciders.fallback import DECISION_STEPS
from metaplan.deciders.posterior import Posterior
from metaplan_compiler import Problem, compile_policy

MASTERS = {
    "choice": {"kind": "choice"},
    "plans": {"kind": "plans", "plans": [["a"]]},
    "packing": {"kind": "packing", "capacities": {"van": 2}},
    "path": {"kind": "path", "start": "s", "goal": "t", "directed": False},
    "directed path": {"kind": "path", "start": "s", "goal": "t", "directed": True},
}


@pytest.fixture(scope="module", params=MASTERS)
def policy(request):
    master = MASTERS[request.param]
    placement = {"packing": {"uses": ["van"]}, "path": {"from": "s", "to": "t"}}.get(master["kind"], {})
    subproblems = [{"name": "a", **placement}]
    return compile_policy(
        Problem(subproblems=subproblems, master=master, worlds={"cost": [[9], [inf]]}), 0.1, "fallback"
    )


def add_offer(episode, rng, index, node_count):
    """Every fifth offer is a probe, which half of the others require. Arcs meet at three hubs."""
    kind, cost, options = episode.search.master.kind, rng.choice([1.0, rng.uniform(0, 2)]), {}
    if index % 5 == 0:
        return episode.offer(f"o{index}", probe=True)
    if kind == "packing":
        cost, options["uses"] = -cost, ["van", *(f"c{item}" for item in rng.sample(range(8), 2))]
    elif kind == "path":
        node = f"n{rng.randrange(node_count)}"
        ends = [("s", node), (node, "t"), (node, "hub"), ("hub", node), (node, f"n{rng.randrange(node_count)}")]
        options["ends"] = rng.choice(ends)
    elif kind == "plans" and index > 5:
        options["plans"] = [[f"o{5 * rng.randrange(index // 5) + 1}"]]
    requires = [f"o{5 * rng.randrange(index // 5 + 1)}"] if rng.random() < 0.5 else None
    episode.offer(f"o{index}", cost, requires=requires, **options)


def get_cost(solution):
    return inf if solution is None else solution.cost


def test_incremental_search_matches_a_search_from_scratch(policy):
    rng, episode = random.Random(0), policy.start()
    state, search = episode.state, policy.structure.master.create_search(episode.state)
    posterior, offer_count = Posterior(policy, state), 0
    for step in range(60):
        for _ in range({0: 520, 40: 560}.get(step, 3 * (step % 10 == 0))):
            add_offer(episode, rng, offer_count, 60)
            offer_count += 1
        if step == 50:
            episode.forget(state.table.get_name(next(iter(state.usable_costs))))
            posterior = Posterior(policy, state)
        posterior.apply_updates()
        costs = posterior.update_costs(0.1, 1.0, 1.0)
        solution = search.solve_heuristic(costs, None)
        expected = search.solve_sparse(costs.collect_finite_costs(search.step_counter))
        assert get_cost(solution) == pytest.approx(get_cost(expected)), step
        assert get_cost(search.get_incumbent()) == pytest.approx(get_cost(search.solve_sparse(state.usable_costs)))
        rows = [*state.table.list_solve_order(solution.indices), rng.randrange(state.table.row_count)]
        for row in [row for row in dict.fromkeys(rows) if state.is_open(row)][:2]:
            cost = state.table.get_mean_cost(row) + rng.choice([0.0, 0.5, 1.5, inf])
            episode.tell(state.table.get_name(row), float(cost))


def count_rejection_steps(policy, offer_count):
    rng, episode = random.Random(0), policy.start()
    for index in range(offer_count):
        add_offer(episode, rng, index, offer_count // 4)
    for _ in range(20):
        episode.tell(episode.ask(), inf)
    first_step = episode.search.step_counter.step_count
    for _ in range(40):
        episode.tell(episode.ask(), inf)
    return episode.search.step_counter.step_count - first_step - 40 * DECISION_STEPS


def test_steps_of_a_decision_hardly_grow_with_the_offer_count(policy):
    assert count_rejection_steps(policy, 3000) < 1.5 * count_rejection_steps(policy, 600)


def test_packing_search_takes_fewer_steps_at_a_higher_price_of_effort():
    problem = Problem(subproblems=[{"name": "a", "uses": ["x"]}], master="packing", worlds={"cost": [[-1], [inf]]})
    policy, step_counts = compile_policy(problem, 0.1, "fallback"), []
    for price in (1e-6, 10.0):
        rng, episode = random.Random(0), policy.start()
        episode.search.effort_price = price
        for index in range(200):
            episode.offer(f"o{index}", -rng.uniform(5, 10), uses=[f"c{item}" for item in rng.sample(range(60), 3)])
        assert episode.ask() is not None and not episode.state.decision.is_interrupted
        step_counts.append(episode.search.step_counter.step_count)
    assert step_counts[1] < 0.7 * step_counts[0] and step_counts[0] < 2e6
