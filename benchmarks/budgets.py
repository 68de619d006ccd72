"""Effort budgets for resumable solvers, on ASlib's portfolios and on OMPL's motion planning."""

import csv
import runpy
import sys
from concurrent.futures import ProcessPoolExecutor
from math import inf

import numpy as np
from common import DATA, ROOT, check_target, compute_geometric_mean, main, print_table

from metaplan_compiler import Problem, compile_policy
from metaplan_compiler.utils.statistics import compute_confidence_half_width


def simulate_finish_time(policy, times, features, feature_seconds, cutoff):
    """Return the time at which a solver finishes, including `feature_seconds`, or infinity if none does by `cutoff`."""
    clock, remaining = [0.0], dict(zip(policy.subproblems, times.tolist()))
    episode = policy.start(context=features, deadline=cutoff, clock=lambda: clock[0])
    clock[0] = feature_seconds
    while (name := episode.ask()) is not None:
        budget = min(episode.budget, cutoff - clock[0])
        if remaining[name] <= budget:
            return clock[0] + remaining[name]
        remaining[name] -= budget
        clock[0] += budget
        episode.pause(name, budget)
    return inf


def compute_fold_scores(scenario, fold):
    """Return each instance's PAR10 in `fold`, for the policy, the single best solver and the virtual best solver."""
    data = dict(np.load(DATA / "portfolios" / f"{scenario}.npz"))
    times = data["runtime"]
    features = data["features"]
    cutoff = float(data["cutoff"])
    is_training = data["fold"] != fold
    worlds = {"cost": np.where(times < inf, 0.0, inf), "effort": np.minimum(times, cutoff), "context": features}
    problem = Problem(
        subproblems=[{"name": name, "resumable": True} for name in data["solvers"].tolist()],
        master="choice",
        objective={"kind": "deadline", "deadline": cutoff},
        failure_cost=9 * cutoff,
        context=features.shape[1],
        worlds={key: array[is_training] for key, array in worlds.items()},
    )
    policy, penalised_times = compile_policy(problem, 1.0), np.minimum(times, 10 * cutoff)
    policy_times = [
        simulate_finish_time(policy, *instance, cutoff)
        for instance in zip(times[~is_training], features[~is_training], data["feature_time"][~is_training])
    ]
    single_best = penalised_times[~is_training, penalised_times[is_training].mean(0).argmin()]
    return np.c_[np.minimum(policy_times, 10 * cutoff), single_best, penalised_times[~is_training].min(1)]


def measure_portfolios():
    with open(DATA / "portfolios" / "peers.csv") as file:
        peer_scores = {row["scenario"]: float(row["best_peer"]) for row in csv.DictReader(file)}
    rows = []
    with ProcessPoolExecutor(2) as pool:
        for scenario, peer_score in peer_scores.items():
            folds = np.unique(np.load(DATA / "portfolios" / f"{scenario}.npz")["fold"])
            policy_times, single_best, virtual_best = np.concatenate(
                [*pool.map(compute_fold_scores, [scenario] * len(folds), folds)]
            ).T
            gap = (single_best - virtual_best).mean()
            rows.append(
                [
                    scenario,
                    float((single_best - policy_times).mean() / gap),
                    compute_confidence_half_width(single_best - policy_times) / float(gap),
                    peer_score,
                ]
            )
            print(*rows[-1], file=sys.stderr)
    print_table(
        "Fraction of the gap closed, from the single best to the virtual best solver",
        [["", "metaplan", "±", "best peer"], *rows],
    )
    check_target("mean fraction at least 0.70", mean := float(np.mean([row[1] for row in rows])), mean >= 0.7)


def measure_legs():
    example, rows = runpy.run_path(str(ROOT / "examples" / "rooms.py")), []
    for evaluation in example["evaluate_policies"]():
        peer_scores = [evaluation.rows[name].regret for name in example["PEERS"]]
        half_width = evaluation.rows["policy"].regret_half_width
        rows.append(
            [
                evaluation.policy.epsilon,
                evaluation.regret,
                half_width,
                *peer_scores,
                evaluation.regret / min(peer_scores),
            ]
        )
    print_table("Rooms: regret", [["epsilon", "policy", "±", *example["PEERS"], "ratio"], *rows])
    check_target(
        "regret at most half of the best peer's",
        ratio := compute_geometric_mean([row[-1] for row in rows]),
        ratio <= 0.5,
    )


if __name__ == "__main__":
    main(measure_portfolios, measure_legs)
