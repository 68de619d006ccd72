"""Concurrent solves, and the drift monitor."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from common import ROOT, check_target, get_roadmap_directory, main, print_table, time_call
from regret import load_or_compile, read_peer_rows

import metaplan
from metaplan_compiler import load_problem
from metaplan_compiler.domains.roadmap import Roadmap

SOLVE_SECONDS = 0.02


def measure_parallel():
    row = [row for row in read_peer_rows() if row["dataset"] == "2d_4"][1]
    policy = load_or_compile(row)
    problem = load_problem(get_roadmap_directory() / "2d_4" / "problem.toml")
    worlds, rows = problem.read_worlds(problem.directory / "test.npz").cost, []
    for worker_count in (1, 4):
        solves, seconds = [], []
        for world in worlds:

            def solve_edge(name, world=world, solves=solves):
                solves.append(name)
                time.sleep(SOLVE_SECONDS)
                return world[policy.structure.index[name]]

            with ThreadPoolExecutor(worker_count) as pool:
                seconds.append(time_call(policy.run, solve_edge, pool)[0])
        rows.append([worker_count, float(np.mean(seconds)), len(solves) / len(worlds)])
    print_table(f"2d_4 at epsilon {row['epsilon']}", [["workers", "seconds", "solves"], *rows])
    time_ratio, extra_solve_fraction = rows[1][1] / rows[0][1], rows[1][2] / rows[0][2] - 1
    check_target("four workers in 0.4 of the time", time_ratio, time_ratio <= 0.4)
    check_target("with at most 40% more solves", 100 * extra_solve_fraction, extra_solve_fraction <= 0.4)


def measure_drift():
    policy = metaplan.load(ROOT / "policies/roadmap/eps-0.01.msgpack")
    roadmap = Roadmap.generate()
    rng = np.random.default_rng(0)
    lengths = np.array(list(map(roadmap.length, roadmap.edges)))

    def generate_episodes(count, shift):
        for is_feasible in roadmap.worlds(range(2_000_000, 2_000_000 + count), shift)["feasible"]:
            episode = policy.start()
            metaplan.run(episode, dict(zip(roadmap.edges, np.where(is_feasible, lengths, np.inf).tolist())).get)
            yield episode

    def find_alarm_index(episodes, run_length):
        monitor = metaplan.DriftMonitor(policy)
        indices = rng.integers(len(episodes), size=run_length)
        return next((count for count, index in enumerate(indices, 1) if monitor.observe(episodes[index])), np.inf)

    # Each run resamples a fixed set of episodes, which is much faster than simulating new ones.
    undrifted = list(generate_episodes(10_000, 0.0))
    false_alarm_percentage = float(100 * np.mean([find_alarm_index(undrifted, 1000) < np.inf for _ in range(500)]))
    for shift in (0.1, -0.1):
        drifted = list(generate_episodes(200, shift))
        delays = [find_alarm_index(drifted, 200) for _ in range(200)]
        check_target(
            f"a shift of {shift} is flagged within 50 episodes (median {np.median(delays):g}); maximum",
            max(delays),
            max(delays) <= 50,
        )
    check_target("under 1% of undrifted runs are flagged", false_alarm_percentage, false_alarm_percentage < 1)


if __name__ == "__main__":
    main(measure_parallel, measure_drift)
