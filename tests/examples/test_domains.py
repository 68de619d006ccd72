from itertools import permutations
from math import inf

import numpy as np
import pytest
from support import load_shipped_policy, load_shipped_problem

import metaplan
from domains import dispatch, salesmen, tetris
from domains.maze import Maze
from metaplan_compiler.domains.roadmap import detect_collisions


def test_segment_collides_only_if_it_intersects_a_box():
    tails = np.array([[0, 0.5], [0, 0], [0.5, 0], [0, 0.5]])
    heads = np.array([[1, 0.5], [1, 0.3], [0.5, 1], [0.3, 0.5]])
    assert detect_collisions(tails, heads, [(0.4, 0.4, 0.6, 0.6)]).tolist() == [True, False, True, False]


def test_generated_maze_has_the_corridors_of_the_shipped_problem():
    assert list(Maze().corridors) == list(load_shipped_problem("maze").structure.names)


def test_ara_star_converges_to_shortest_path_and_maze_policy_finds_a_plan():
    maze = Maze()
    instances = maze.generate_instances(10, 500_000)
    assert len(maze.corridors) == 83
    for instance, costs in zip(instances, maze.build_worlds(instances)["cost"]):
        shortest = load_shipped_problem("maze").dense_master.compute_best_cost(costs)
        assert maze.run_ara_star(instance)[-1][0] == shortest
        assert (
            load_shipped_policy("maze", 1).run(lambda name, i=instance: maze.solve_corridor(i, name)).cost >= shortest
        )


def test_salesmen_plan_visits_no_location_twice():
    points = salesmen.generate_locations(500_000)
    estimates = {name: salesmen.estimate_cost(points, name) for name in salesmen.TOURS}
    plan = load_shipped_policy("salesmen", 0.01).run(
        lambda name: salesmen.solve_tour(points, name), estimates=estimates
    )
    visits = "".join(plan.subproblems)
    assert len(set(visits)) == len(visits) and plan.cost <= salesmen.run_greedy(
        points, lambda name: salesmen.solve_tour(points, name)
    )


def compute_route_length(day, vehicle, order, time):
    position, length = day.vehicles[vehicle], 0.0
    for x, y, opens, closes, service in day.stops[list(order)]:
        length += (leg := np.hypot(*(position - (x, y))))
        if (time := time + 3 * leg) > closes + 1e-9:
            return inf
        position, time = np.array([x, y]), max(time, opens) + service
    return length + np.hypot(*position)


def test_route_solver_matches_brute_force_at_time_0_and_latest_departure():
    day = dispatch.generate_day(1)
    for vehicle, stops in [mission for mission in dispatch.Fleet().missions.values() if len(mission[1]) <= 4][::3]:
        outcome = day.solve_mission(vehicle, stops)
        for time in (0, outcome.valid_until if outcome.cost < inf else 0):
            assert min(
                compute_route_length(day, vehicle, order, time) for order in permutations(stops)
            ) == pytest.approx(outcome.cost + 10 * len(stops))


def test_dispatch_plan_serves_urgent_request_with_simulated_clock():
    day = dispatch.generate_day(500_000)
    missions = dispatch.Fleet().missions
    policy = load_shipped_policy("dispatch", 0)
    now = 0.0

    def solve_mission(name):
        nonlocal now
        outcome = day.solve_mission(*missions[name])
        now += outcome.effort * policy.objective.seconds_per_effort
        return metaplan.Outcome(outcome.cost, None, outcome.effort, 60 * outcome.valid_until)

    plan = policy.run(
        solve_mission, estimates={name: day.estimate_cost(*m) for name, m in missions.items()}, clock=lambda: now
    )
    assert plan.value > 50 and sum("U" in name for name in plan.subproblems) == 1


def test_drop_piece_clears_full_row_and_reports_overflow():
    board, next_board = np.zeros((2, tetris.HEIGHT + 4), np.int64)
    board[0] = 0b110000
    assert tetris.drop_piece(board, np.array([0b1111, 0, 0, 0]), next_board) == 1 and not next_board.any()
    board[: tetris.HEIGHT - 1] = 1
    assert tetris.drop_piece(board, np.array([3, 3, 0, 0]), next_board) == -1
