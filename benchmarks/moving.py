"""Planning while moving, against planning first. The delay is the arrival time minus the shortest path's length."""

import sys
from concurrent.futures import ProcessPoolExecutor

from common import BUILD, check_target, compute_geometric_mean, compute_paired_difference, main, print_table, time_call
from regret import load_or_compile, read_peer_rows

from metaplan_compiler import Problem, compile_policy
from metaplan_compiler.readers.problem_config import read_toml
from metaplan_compiler.simulation.simulator import EpisodeResults, make_policy_planner, simulate_worlds


def measure_delays(row):
    directory, epsilon = row["problem"].parent, row["epsilon"]
    problem = Problem(**read_toml(row["problem"]), folder=directory, moving=True)
    worlds = problem.read_worlds(directory / "test.npz", row["queries"])
    seconds, policy = time_call(compile_policy, problem, epsilon)
    (BUILD / f"moving-{row['dataset']}-{epsilon:g}.msgpack").write_bytes(policy.to_bytes())
    moving_delays, stationary_delays = (
        EpisodeResults.from_hosts(simulate_worlds(make_policy_planner(candidate), worlds)).compute_totals(
            problem, epsilon
        )
        - problem.compute_best_costs(worlds)
        for candidate in (policy, load_or_compile(row))
    )
    means = float(moving_delays.mean()), float(stationary_delays.mean())
    result = [row["dataset"], epsilon, *means, means[0] / means[1]]
    print(*result, round(seconds), policy.priors.config, file=sys.stderr)
    return [*result, *compute_paired_difference(moving_delays, stationary_delays)]


def measure_moving():
    undirected_rows = [
        row for row in read_peer_rows(any_query=True) if not read_toml(row["problem"])["master"]["directed"]
    ]
    with ProcessPoolExecutor(2) as pool:
        rows = list(pool.map(measure_delays, undirected_rows))
    print_table("Delay", [["", "epsilon", "moving", "planning first", "ratio", "difference", "±"], *rows])
    ratio, worse_count = compute_geometric_mean([row[4] for row in rows]), sum(row[5] > row[6] for row in rows)
    check_target("at most 0.50 in the geometric mean", ratio, ratio <= 0.5)
    check_target("rows that are significantly above 1: none", worse_count, not worse_count)


if __name__ == "__main__":
    main(measure_moving)
