"""The packing kernel: against brute force and HiGHS, and its step counts."""

import random
from itertools import combinations
from math import inf

import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint, milp

from metaplan.kernels.packing.solver import PackingSolver
from metaplan.kernels.step_counter import SearchLimit, StepCounter


def create_solver(columns, capacities=None, required=(), penalties=None, costs=()):
    uses, amounts = [tuple(column) for column in columns], [tuple(column.values()) for column in columns]
    solver = PackingSolver(uses, amounts, capacities or {}, required, penalties or {})
    for index, cost in enumerate(costs):
        solver.set_cost(index, cost)
    return solver


def compute_plan_cost(plan, costs, columns, capacities, required, penalties):
    usage = {item: sum(columns[index].get(item, 0) for index in plan) for item in capacities}
    if any(usage[item] > capacities[item] for item in usage) or not all(map(usage.get, required)):
        return inf
    return sum(costs[index] for index in plan) + sum(penalty for item, penalty in penalties.items() if not usage[item])


def generate_instance(rng):
    items, max_amount = range(rng.randint(1, 5)), rng.choice([1, 1, 3, 40, 3 * 10**8])
    columns = [
        {item: rng.randint(1, max_amount) for item in rng.sample(items, rng.randint(0, min(3, len(items))))}
        for _ in range(rng.randint(1, 7))
    ]
    capacities = {item: rng.choice([1, rng.randint(0, 3 * max_amount), 2 * max_amount]) for item in items}
    penalties = {item: rng.uniform(0, 3) for item in items if rng.random() < 0.3}
    return columns, capacities, [item for item in items if rng.random() < 0.15], penalties


def test_each_search_after_cost_changes_matches_brute_force():
    for seed in range(100):
        rng = random.Random(seed)
        instance = generate_instance(rng)
        solver, indices = create_solver(*instance), range(len(instance[0]))
        costs, subsets = [inf] * len(indices), [plan for size in range(8) for plan in combinations(indices, size)]
        for _ in range(6):
            for index in rng.sample(indices, rng.randint(1, len(indices))):
                costs[index] = rng.choice([inf, rng.randint(-5, 2), rng.uniform(-5, 2), rng.uniform(-5, 2)])
                solver.set_cost(index, costs[index])
            expected = min(compute_plan_cost(plan, costs, *instance) for plan in subsets)
            plan = solver.find_plan(None, StepCounter(), True)
            assert (plan is None) == (expected == inf), seed
            assert plan is None or compute_plan_cost(plan, costs, *instance) == pytest.approx(expected), seed


def generate_routes(rng, count, item_count):
    columns = [dict.fromkeys(rng.sample(range(item_count), rng.randint(2, 4)), 1) for _ in range(count)]
    return columns, [-sum(rng.uniform(5, 10) for _ in column) for column in columns]


def solve_with_highs(columns, costs, item_count):
    matrix = np.array([[column.get(item, 0) for column in columns] for item in range(item_count)])
    options = {"constraints": LinearConstraint(matrix, ub=1), "integrality": 1, "options": {"mip_rel_gap": 0}}
    return milp(np.minimum(costs, 1.0), bounds=Bounds(0, 1), **options).fun


def test_search_in_a_core_of_the_columns_matches_highs():
    columns, costs = generate_routes(random.Random(0), 500, 10)
    solver = create_solver(columns, costs=costs)
    for round_index in range(60):
        plan = solver.find_plan(None, StepCounter(), round_index % 30 == 0)
        if round_index % 30 == 0:
            assert sum(costs[index] for index in plan) == pytest.approx(solve_with_highs(columns, costs, 10))
        costs[plan[0]] = inf
        solver.set_cost(plan[0], inf)


def test_search_that_reaches_its_limit_reports_a_valid_gap():
    columns, costs = generate_routes(random.Random(3), 150, 50)
    exact_counter, counter = StepCounter(), StepCounter()
    optimum = sum(costs[index] for index in create_solver(columns, costs=costs).find_plan(None, exact_counter, True))
    for limit in (SearchLimit(0, exact_counter.step_count / 4, 0.0), SearchLimit(0, inf, 1e-4)):
        counter = StepCounter()
        counter.limit = limit
        cost = sum(costs[index] for index in create_solver(columns, costs=costs).find_plan(None, counter, True))
        assert counter.step_count < exact_counter.step_count / 2 and not counter.is_interrupted
        assert cost - counter.gap < optimum <= cost + 1e-9


def test_limit_never_hides_the_only_plans():
    rng, counter = random.Random(0), StepCounter()
    columns = [dict.fromkeys(rng.sample(range(18), 3), 1) for _ in range(300)]
    counter.limit = SearchLimit(0, 0, inf)
    plan = create_solver(columns, required=range(18), costs=[rng.random() for _ in columns]).find_plan(
        None, counter, False
    )
    assert sorted(item for index in plan for item in columns[index]) == list(range(18))


@pytest.mark.parametrize("required", [(), range(31)])
def test_pairs_of_an_odd_item_count_take_few_steps(required):
    rng, counter = random.Random(0), StepCounter()
    columns = [dict.fromkeys(pair, 1) for pair in combinations(range(31), 2)]
    counter.timeout_callback = lambda has_incumbent: counter.step_count > 5e6
    solver = create_solver(columns, required=required, costs=[-rng.uniform(19, 20) for _ in columns])
    plan = solver.find_plan(None, counter, True)
    assert not counter.is_interrupted and (plan is None if required else len(plan) == 15)


def test_expensive_column_makes_an_infeasible_packing_feasible_again():
    solver = create_solver([{"a": 1}, {"a": 1}], required=["a"], costs=[1.0])
    assert solver.find_plan(None, StepCounter(), True) == [0]
    solver.set_cost(0, inf)
    assert solver.find_plan(None, StepCounter(), True) is None
    solver.set_cost(1, 100.0)
    assert solver.find_plan(None, StepCounter(), True) == [1]
