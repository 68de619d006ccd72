"""Policies retrained from logs, against the behavior policy and a policy trained on fully observed worlds."""

import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from math import inf
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import check_target, compute_paired_difference, main, print_table

from metaplan_compiler import Problem, compile_policy
from metaplan_compiler.domains.roadmap import Roadmap

TRAINING_WORLD_COUNT, TEST_WORLD_COUNT, MAX_NODES = 300, 1000, 2000
WEAK_TRAINING_WORLD_COUNT = 4
LONG_LOG_EPISODE_COUNT = 2000  # in the experiments that measure the gap to training on fully observed worlds
MOTION_TIMEOUT = 4000


def make_quotes_family(seed, drifted):
    """Ten suppliers with independent log-normal prices. A drift resamples their scales."""
    rng = np.random.default_rng([seed, drifted])
    means, log_deviations = rng.uniform(6, 14, 10), rng.uniform(0.1, 0.4, 10)
    keys = {"subproblems": [f"q{i}" for i in range(10)], "master": "choice"}
    return keys, 0.3, lambda count: {"cost": means * rng.lognormal(0, log_deviations, (count, 10))}


def make_doors_family(seed, drifted):
    """Twelve doors, whose probabilities of being open depend on a latent class. A drift resamples them."""
    rng = np.random.default_rng([seed, drifted])
    probabilities, costs = rng.choice([0.03, 0.9], (3, 12), p=[0.7, 0.3]), np.random.default_rng(seed).uniform(1, 4, 12)
    keys = {"subproblems": [{"name": f"d{i}", "cost": c} for i, c in enumerate(costs)], "master": "choice"}

    def sample_worlds(count):
        return {"cost": np.where(rng.random((count, 12)) < probabilities[rng.integers(3, size=count)], costs, inf)}

    return keys | {"failure_cost": 15}, 0.5, sample_worlds


def make_layers_family(seed, drifted):
    """Arcs in four layers, with log-normal costs and one common factor. A drift resamples their scales."""
    rng = np.random.default_rng([seed, drifted])
    nodes = [["S"], *([f"{letter}{i}" for i in range(3)] for letter in "abc"), ["G"]]
    arcs = [{"name": a + b, "from": a, "to": b} for i in range(4) for a, b in product(nodes[i], nodes[i + 1])]
    means = rng.uniform(1, 5, len(arcs))
    keys = {"subproblems": arcs, "master": {"kind": "path", "start": "S", "goal": "G", "directed": True}}

    def sample_worlds(count):
        return {"cost": means * rng.lognormal(0, 0.3, (count, len(arcs))) * rng.lognormal(0, 0.1, (count, 1))}

    return keys, 0.1, sample_worlds


def make_roadmap_family(seed, drifted):
    """The demo's roadmap. A drift translates every obstacle by a tenth of the map."""
    graph, rng = Roadmap.generate(70, seed), np.random.default_rng([seed, drifted])
    lengths = np.array(list(map(graph.length, graph.edges)))

    def sample_worlds(count):
        first_seed = int(rng.integers(1e9))
        return {
            "cost": np.where(
                graph.worlds(range(first_seed, first_seed + count), 0.1 * drifted)["feasible"], lengths, inf
            )
        }

    return graph.keys(), 0.03, sample_worlds


def make_grasps_family(seed, drifted):
    """Three motions through one of 8 pick poses and one of its 3 place poses. A drift redraws each pose's parameters.

    A motion requires the cheap checks of its poses. Its effort is log-normal, with a factor for the clutter at each
    pose, and it is infeasible at `MOTION_TIMEOUT`. Its cost is the host's estimate plus a random detour.
    """
    rng = np.random.default_rng([seed, drifted])
    picks = [f"pick{i}" for i in range(8)]
    transfers = [(pick, f"place{i}{j}") for i, pick in enumerate(picks) for j in range(3)]
    poses = [*picks, *(place for _, place in transfers)]
    ends = [*(("S", pick) for pick in picks), *transfers, *((place, "G") for _, place in transfers)]
    motions = [{"name": f"{a}>{b}", "from": a, "to": b, "requires": [p for p in (a, b) if p in poses]} for a, b in ends]
    keys = {
        "subproblems": [{"name": pose, "cost": 0} for pose in poses] + motions,
        "master": {"kind": "path", "start": "S", "goal": "G", "directed": True},
    }
    incidence = np.array([[pose in pair for pair in ends] for pose in poses], float)
    lengths = np.random.default_rng(seed).uniform(2, 5, len(ends))
    probabilities, mean_clutter = rng.uniform(0.3, 0.9, len(poses)), rng.normal(0, 0.8, len(poses))

    def sample_worlds(count):
        pose_shape, motion_shape = (count, len(poses)), (count, len(ends))
        is_free = rng.random(pose_shape) < probabilities
        log_effort = 5.5 + rng.normal(mean_clutter, 1.0, pose_shape) @ incidence + rng.normal(0, 1.0, motion_shape)
        effort = np.minimum(np.exp(log_effort), MOTION_TIMEOUT)
        estimates = lengths * rng.lognormal(0, 0.15, motion_shape)
        cost = estimates + np.log1p(effort / 300) * rng.exponential(1.5, motion_shape)
        is_feasible = (effort < MOTION_TIMEOUT) & (~is_free @ incidence == 0)
        return {
            "cost": np.hstack([np.where(is_free, 0.0, inf), np.where(is_feasible, cost, inf)]),
            "effort": np.hstack([np.full(pose_shape, 5.0), effort]),
            "estimates": np.hstack([np.full(pose_shape, np.nan), estimates]),
        }

    return keys, 0.001, sample_worlds


# Each takes (seed, drifted), and returns the keys of `Problem`, epsilon, and a function that samples worlds.
FAMILIES = make_quotes_family, make_doors_family, make_layers_family, make_roadmap_family, make_grasps_family


class Experiment(NamedTuple):
    family: object
    seed: int
    drifted: bool
    explore: float
    episode_count: int
    with_worlds: bool = False
    training_count: int = TRAINING_WORLD_COUNT


def get_family_name(family):
    return family.__name__.removeprefix("make_").removesuffix("_family")


def compute_totals(policy, worlds, **keywords):
    """Return the total of each episode that has a plan or a failure cost."""
    totals, indexes = [], {name: index for index, name in enumerate(policy.subproblems)}
    for row, costs in enumerate(worlds["cost"].tolist()):
        estimates = worlds["estimates"][row].tolist() if "estimates" in worlds else None
        episode = policy.start(seed=row, estimates=estimates, **keywords)
        while (name := episode.ask()) is not None:
            effort = worlds["effort"][row, indexes[name]] if "effort" in worlds else None
            episode.tell(name, costs[indexes[name]], effort=effort)
        plan = episode.plan()
        totals.append(
            (plan.cost if plan else policy.objective.failure_cost or np.nan) + policy.epsilon * episode.effort
        )
    return np.array(totals)[~np.isnan(totals)]


def run_experiment(experiment):
    keys, epsilon, sample_before_drift = experiment.family(experiment.seed, False)
    sample_after_drift = experiment.family(experiment.seed, True)[2] if experiment.drifted else sample_before_drift

    def compile_from_worlds(worlds):
        return compile_policy(Problem(**keys, worlds=worlds), epsilon, max_nodes=MAX_NODES)

    with tempfile.TemporaryDirectory() as directory:
        worlds, log = Path(directory) / "worlds.npz", Path(directory) / "log.jsonl"
        np.savez(worlds, **sample_before_drift(experiment.training_count))
        behavior_policy = compile_from_worlds(worlds)
        compute_totals(
            behavior_policy, sample_after_drift(experiment.episode_count), log=log, explore=experiment.explore
        )
        retrained_policy = compile_from_worlds([worlds, log] if experiment.with_worlds else log)
    test_worlds = sample_after_drift(TEST_WORLD_COUNT)
    retrained_totals = compute_totals(retrained_policy, test_worlds)
    behavior_totals = compute_totals(behavior_policy, test_worlds)
    gap = np.nan
    if experiment.episode_count == LONG_LOG_EPISODE_COUNT:
        gap = (
            behavior_totals.mean()
            - compute_totals(compile_from_worlds(sample_after_drift(TRAINING_WORLD_COUNT)), test_worlds).mean()
        )
    is_kept, gain = "kept" in retrained_policy.provenance, compute_paired_difference(behavior_totals, retrained_totals)
    return [get_family_name(experiment.family), *experiment[1:6], is_kept, *gain, float(gap)]


def run_experiments(title, experiments):
    with ProcessPoolExecutor(2) as pool:
        rows = list(pool.map(run_experiment, experiments))
    header = ["", "seed", "drift", "explore", "episodes", "with worlds", "kept", "gain", "±", "gap"]
    print_table(title, [header, *rows])
    worse_count = sum(gain + half_width < 0 for *_, gain, half_width, _ in rows)
    check_target(
        f"of {len(rows)} experiments, significantly worse than the behavior policy: none", worse_count, not worse_count
    )
    return rows


def sum_gain_and_gap(rows, family):
    return np.sum([row[-3:] for row in rows if row[0] == get_family_name(family)], 0)[::2].tolist()


def measure_safe():
    configurations = [
        (False, 0, 500),
        (False, 0.05, 1500),
        (False, 0.3, 300),
        (False, 0, 500, True),
        (True, 0, 500),
        (True, 0.05, 100),
    ]
    experiments = [
        Experiment(family, seed, *configuration)
        for family in FAMILIES
        for seed, configuration in enumerate(configurations, 20)
    ]
    experiments += [Experiment(make_grasps_family, seed, False, 0.05, 200) for seed in range(30, 35)]
    run_experiments("Logs with little new information", experiments)


def measure_drift():
    experiments = [
        Experiment(family, seed, True, 0.05, LONG_LOG_EPISODE_COUNT, seed == 40)
        for family in FAMILIES
        for seed in range(40, 44)
    ]
    rows = run_experiments("After a drift", experiments)
    for family in FAMILIES:
        gain, gap = sum_gain_and_gap(rows, family)
        check_target(f"{get_family_name(family)}: half of the gap is closed", gain / gap, gain >= gap / 2)


def measure_weak():
    experiments = [
        Experiment(family, 50, False, 0.05, LONG_LOG_EPISODE_COUNT, training_count=WEAK_TRAINING_WORLD_COUNT)
        for family in FAMILIES
    ]
    run_experiments(f"From a behavior policy trained on {WEAK_TRAINING_WORLD_COUNT} worlds", experiments)


if __name__ == "__main__":
    main(measure_safe, measure_drift, measure_weak)
