import random
from math import inf

import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint, milp
from support import generate_problem

import metaplan
from metaplan.kernels.step_counter import StepCounter
from metaplan.masters import PackingMaster, PathMaster
from metaplan_compiler import Problem, compile_policy
from metaplan_compiler.problem.definition import enumerate_plans


@pytest.mark.parametrize("seed", range(60))
def test_sparse_and_dense_masters_match_brute_force(seed):
    problem, plans = generate_problem(seed, size=7)
    rng, min_cost = random.Random(seed), max(problem.structure.master.min_cost, -4)
    enumerated = enumerate_plans(problem, signed=True)
    for _ in range(20):
        costs = {index: rng.choice([0.0, rng.uniform(min_cost, 5)]) for index in range(7) if rng.random() < 0.7}
        dense_costs = np.array([costs.get(index, inf) for index in range(7)])
        best, enumerated_best = (min(dense_costs[list(plan)].sum() for plan in group) for group in (plans, enumerated))
        solution = problem.structure.master.find_solution(costs)
        assert (solution.cost if solution else inf) == pytest.approx(best) == enumerated_best
        assert problem.dense_master.compute_best_cost(dense_costs) == pytest.approx(best)


@pytest.mark.parametrize("seed", range(15))
def test_packing_matches_highs(seed):
    rng = np.random.default_rng(seed)
    uses, capacities = rng.random((80, 12)) < 0.2, rng.choice([1, 1, 1, 2, 3], 12)
    costs, min_uses = rng.uniform(-10, 3, 80), (np.arange(12) < seed % 4).astype(int)
    items = [np.flatnonzero(row).tolist() for row in uses]
    master = PackingMaster(items, capacities.tolist(), np.flatnonzero(min_uses).tolist())
    plan = master.find_solution(dict(enumerate(costs.tolist()))).indices
    constraints = LinearConstraint(uses.T.astype(float), min_uses, capacities)
    reference = milp(costs, constraints=constraints, integrality=1, bounds=Bounds(0, 1), options={"mip_rel_gap": 0})
    assert costs[plan].sum() == pytest.approx(reference.fun)


def test_path_is_empty_if_start_equals_goal():
    solution = PathMaster([0], [1], 0, 0, True).find_solution({})
    assert (solution.indices, solution.cost) == ([], 0)


def select_two_cheapest(costs):
    return sorted(costs, key=costs.get)[:2] if len(costs) >= 2 else None


def test_host_master_compiles_and_is_required_by_load(tmp_path):
    subproblems = [{"name": name, "outcomes": [1, 5], "probabilities": [0.5, 0.5]} for name in "abcd"]
    compile_policy(Problem(subproblems=subproblems, master=select_two_cheapest), 0.1, output=tmp_path)
    with pytest.raises(metaplan.UsageError, match="master="):
        metaplan.load(tmp_path)
    assert metaplan.load(tmp_path, master=select_two_cheapest).run({"a": 5, "b": 1, "c": 5, "d": 1}.get).cost == 2
    with pytest.raises(metaplan.UsageError, match="distinct names"):
        metaplan.load(tmp_path, master=lambda costs: ["z"]).run(lambda name: 1)


@pytest.mark.parametrize("seed", range(6))
def test_packing_decomposes_into_independent_components(seed):
    rng, regions = random.Random(seed), range(12)  # each has 10 items and 25 sub-problems
    uses = [[10 * region + item for item in rng.sample(range(10), 3)] for region in regions for _ in range(25)]
    costs, required = [rng.uniform(-10, -8) for _ in uses], [uses[0][0], uses[-1][0]][: seed % 3]
    capacities, counter, region_counter, expected = [1] * 10 * len(regions), StepCounter(), StepCounter(), 0.0
    plan = PackingMaster([*uses, []], capacities, required).find_plan(dict(enumerate([*costs, -1.0])), counter)
    used_items = [item for index in plan[:-1] for item in uses[index]]
    assert plan[-1] == len(uses) and len(used_items) == len(set(used_items)) and set(required) <= set(used_items)
    for region in regions:
        master = PackingMaster(uses, capacities, [item for item in required if item // 10 == region])
        region_costs = {index: costs[index] for index in range(25 * region, 25 * region + 25)}
        expected += sum(costs[index] for index in master.find_plan(region_costs, region_counter))
    assert sum(costs[index] for index in plan[:-1]) == pytest.approx(expected)
    assert counter.step_count < 20 * region_counter.step_count
