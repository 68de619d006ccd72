"""Regret on the public roadmaps' test worlds, against peers.csv, and on the small problems against their optima."""

import csv
import resource
import subprocess
import sys
from pathlib import Path
from time import perf_counter

import ablations
import numpy as np
from common import (
    BUILD,
    ROOT,
    check_target,
    compute_geometric_mean,
    compute_paired_difference,
    get_roadmap_directory,
    main,
    print_table,
)

import metaplan
from metaplan_compiler import Problem, compile_policy, evaluate, load_problem
from metaplan_compiler.readers.problem_config import read_toml
from metaplan_compiler.simulation.bounds import simulate_omniscient
from metaplan_compiler.simulation.simulator import EpisodeResults, make_policy_planner, simulate_worlds

INDEX_POLICY_TOTALS = {0.1: 1.700581, 0.25: 2.947021, 0.5: 4.745930}  # on arcs24


def read_peer_rows(any_query=False):
    """Return the peers' results, each with the path of its problem file and, if `any_query`, of its test queries."""
    with open(get_roadmap_directory() / ("query-peers.csv" if any_query else "peers.csv")) as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        directory = get_roadmap_directory() / row["dataset"]
        row |= {key: float(text) for key, text in row.items() if text and key != "dataset"}
        row["problem"] = directory / ("any-query.toml" if any_query else "problem.toml")
        row["queries"] = directory / "queries.csv" if any_query else None
    return rows


def compute_regret(policy, row):
    problem = load_problem(row["problem"])
    evaluation = evaluate(policy, problem, problem.directory / "test.npz", queries=row["queries"], baselines=())
    assert evaluation.rows["policy"].planned == 1, "the policy found no plan in a test world"
    return evaluation.total - row["omniscient_cost"], evaluation


def get_artifact_path(row, method="auto"):
    return BUILD / method / row["problem"].stem / row["dataset"] / f"eps-{row['epsilon']:g}.msgpack"


def compile_with_cli(row, method):
    """Run `compile-policy`, and return the artifact's path and the elapsed seconds."""
    path, start_time = get_artifact_path(row, method), perf_counter()
    command = [Path(sys.executable).with_name("compile-policy"), row["problem"], f"--epsilon={row['epsilon']}"]
    subprocess.run([*command, "--method", method, "-o", path.parent], check=True, capture_output=True)
    return path, perf_counter() - start_time


def load_or_compile(row):
    """Return the policy for `row` that is cached in build/, compiling it if it is missing."""
    return metaplan.load(
        get_artifact_path(row) if get_artifact_path(row).exists() else compile_with_cli(row, "auto")[0]
    )


def measure_default():
    columns = ("lazysp", "prior_lazy", "psmp", "direct_bisect", "best_peer")
    rows, ablation_ratios, row_regrets = [], [], []
    for row in read_peer_rows():
        path, seconds = compile_with_cli(row, "auto")
        regret, evaluation = compute_regret(policy := metaplan.load(path), row)
        ablation_ratios.append(
            [compute_regret(ablation, row)[0] / row["best_peer"] for ablation in ablations.make_ablations(policy)]
        )
        row_regrets.append((row, compute_world_regrets(policy, row)))
        tree_fraction = 1 - evaluation.tiers["fallback"] / evaluation.tiers.total()
        metrics = regret, regret / row["best_peer"], f"{tree_fraction:.0%}", round(seconds), path.stat().st_size // 1000
        rows.append([row["dataset"], row["epsilon"], *(row[key] for key in columns), *metrics])
        print(*rows[-1][:2], *metrics, *ablation_ratios[-1], file=sys.stderr)
    header = ["", "epsilon", *columns, "metaplan", "ratio", "in tree", "seconds", "kB", *ablations.COLUMNS]
    print_table("Regret", [header, *(row + ratios for row, ratios in zip(rows, ablation_ratios))])
    print("geometric means:", dict(zip(ablations.COLUMNS, map(compute_geometric_mean, zip(*ablation_ratios)))))
    check_regret_ratios(row_regrets, 0.47)
    for prefix, limit in (("2d", 20), ("herb", 180)):
        max_seconds = max(row[-2] for row in rows if row[0].startswith(prefix))
        check_target(f"{prefix} compiles in {limit} s", max_seconds, max_seconds <= limit)
    peak_gigabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
    max_kilobytes = max(row[-1] for row in rows)
    check_target("within 4 GB", peak_gigabytes, peak_gigabytes <= 4)
    check_target("artifacts of at most 2,000 kB", max_kilobytes, max_kilobytes <= 2000)


def compute_world_regrets(policy, row):
    problem, epsilon = load_problem(row["problem"]), row["epsilon"]
    worlds = problem.read_worlds(problem.directory / "test.npz", row["queries"])
    omniscient_totals = simulate_omniscient(problem, worlds, epsilon).compute_totals(problem, epsilon)
    totals = EpisodeResults.from_hosts(simulate_worlds(make_policy_planner(policy), worlds)).compute_totals(
        problem, epsilon
    )
    return totals - omniscient_totals + omniscient_totals.mean() - row["omniscient_cost"]


def format_bootstrap_interval(row_regrets, peer="best_peer"):
    """Return the 95% interval of the geometric mean ratio, by resampling test worlds with the peers' means fixed."""
    rng, indices_by_dataset, log_ratios = np.random.default_rng(0), {}, []
    for row, regrets in row_regrets:
        indices = indices_by_dataset.setdefault(row["dataset"], rng.integers(len(regrets), size=(2000, len(regrets))))
        log_ratios.append(np.log(regrets[indices].mean(1) / row[peer]))
    return "{:.3f} to {:.3f}".format(*np.exp(np.percentile(np.mean(log_ratios, 0), [2.5, 97.5])))


def check_regret_ratios(row_regrets, limit):
    ratios = [float(regrets.mean() / row["best_peer"]) for row, regrets in row_regrets]
    mean = compute_geometric_mean(ratios)
    check_target(
        f"geometric mean of the ratio at most {limit}",
        f"{mean:.3f} ({format_bootstrap_interval(row_regrets)})",
        mean <= limit,
    )
    check_target("no row above 1.0", max(ratios), max(ratios) <= 1)


def measure_any_query():
    columns, rows, row_regrets = ("lazysp", "prior_lazy", "psmp", "best_peer"), [], []
    for row in read_peer_rows(any_query=True):
        path, seconds = compile_with_cli(row, "auto")
        regret = compute_regret(policy := metaplan.load(path), row)[0]
        row_regrets.append((row, compute_world_regrets(policy, row)))
        metrics = regret, regret / row["best_peer"], round(seconds)
        rows.append([row["dataset"], row["epsilon"], *(row[key] for key in columns), *metrics])
        print(*rows[-1][:2], *metrics, file=sys.stderr)
    print_table("Regret for any query", [["", "epsilon", *columns, "metaplan", "ratio", "seconds"], *rows])
    check_regret_ratios(row_regrets, 0.5)


def compare_epsilons(row, factors=(0.1, 10)):
    """Return the regret of the policy for `row` on the longest quarter of the queries, and its paired differences.

    Each difference, with its half-width, is from the policy for ε times one of `factors`. All are scored at ε.
    """
    problem = load_problem(row["problem"])
    lengths = problem.compute_best_costs(problem.read_worlds(problem.directory / "test.npz", row["queries"]))
    is_long = lengths >= np.quantile(lengths, 0.75)
    policies = (load_or_compile(row | {"epsilon": float(f"{row['epsilon'] * factor:g}")}) for factor in (1, *factors))
    regrets, *other_regrets = (compute_world_regrets(policy, row)[is_long] for policy in policies)
    return float(regrets.mean()), [compute_paired_difference(regrets, other) for other in other_regrets]


def measure_long_queries():
    rows, loss_count = [], 0
    for row in read_peer_rows(any_query=True):
        regret, differences = compare_epsilons(row)
        loss_count += sum(difference > half_width for difference, half_width in differences)
        rows.append([row["dataset"], row["epsilon"], regret, *differences[0], *differences[1]])
        print(*rows[-1], file=sys.stderr)
    header = ["", "epsilon", "regret", "less that of epsilon / 10", "±", "less that of 10 epsilon", "±"]
    print_table("Regret on the longest quarter of the queries", [header, *rows])
    check_target("significant losses to the policy for another epsilon: none", loss_count, not loss_count)


def measure_dtmp():
    rows = []
    for row in read_peer_rows():
        policy = metaplan.load(compile_with_cli(row, "dtmp")[0])
        ratios = [
            compute_regret(variant, row)[0] / row["thesis_dtmp"]
            for variant in (policy, *ablations.make_ablations(policy))
        ]
        rows.append([row["dataset"], row["epsilon"], *ratios])
        print(*rows[-1], file=sys.stderr)
    ratio, *ablation_ratios = map(compute_geometric_mean, list(zip(*rows))[2:])
    header = ["", "epsilon", "dtmp", *ablations.COLUMNS]
    print_table(
        "Regret relative to one pass of the thesis's DTMP",
        [header, *rows, ["geometric mean", "", ratio, *ablation_ratios]],
    )
    check_target("at or under thesis_dtmp in the geometric mean", ratio, ratio <= 1)


def measure_fewer_worlds():
    rows = []
    for world_count in (100, 30, 300):
        regrets = []
        for row in read_peer_rows():
            directory = get_roadmap_directory() / row["dataset"]
            keys = read_toml(directory / "problem.toml") | {
                "worlds": {"feasible": np.load(directory / "train.npz")["feasible"][:world_count]}
            }
            regrets.append(compute_regret(compile_policy(Problem(**keys, folder=directory), row["epsilon"]), row)[0])
        columns = ("best_peer", "lazysp", "prior_lazy")
        rows.append(
            [
                world_count,
                *(
                    compute_geometric_mean(np.array(regrets) / [row[key] for row in read_peer_rows()])
                    for key in columns
                ),
            ]
        )
        print(*rows[-1], file=sys.stderr)
    print_table(
        "Regret relative to each peer, geometric mean of the rows", [["training worlds", *columns], *sorted(rows)]
    )
    check_target("with 100 worlds, under lazysp and prior_lazy", max(rows[0][2:]), max(rows[0][2:]) < 1)


def measure_small():
    def compute_total(name, epsilon, method):
        problem = load_problem(ROOT / "policies" / name / "problem.toml")
        return evaluate(compile_policy(problem, epsilon, method), problem, baselines=()).total

    with open(ROOT / "tests" / "assets" / "optima.csv") as file:
        optima = [(name, float(epsilon), float(cost)) for name, epsilon, cost in list(csv.reader(file))[1:]]
    error = max(abs(compute_total(name, epsilon, "exact") - cost) for name, epsilon, cost in optima)
    check_target("exact within 1e-6 of every optimum", error, error <= 1e-6)
    for method, names, limit in (("lookahead", "", 0.3), ("dtmp", ("arcs4", "arcs8"), 1), ("dtmp", "arcs16", 3)):
        gap = max(100 * (compute_total(n, e, method) / cost - 1) for n, e, cost in optima if n.startswith(names))
        check_target(f"{method} within {limit}% on {names or 'every row'}", gap, gap <= limit)
    arcs24 = load_problem(ROOT / "policies" / "arcs24" / "problem.toml")
    for epsilon, index_policy_total in INDEX_POLICY_TOTALS.items():
        total = compute_total("arcs24", epsilon, "lookahead")
        check_target(
            f"lookahead under the index policy's {index_policy_total} on arcs24 at {epsilon}",
            f"{total:.7f}",
            round(total, 6) < index_policy_total,
        )
        rows = evaluate(compile_policy(arcs24, epsilon, "dtmp"), arcs24, baselines=["PLAN ALL", "COMMIT"]).rows
        total, baseline_total = rows["policy"].total, min(rows["PLAN ALL"].total, rows["COMMIT"].total)
        check_target(f"dtmp under PLAN ALL and COMMIT ({baseline_total:.4g}) on arcs24", total, total < baseline_total)


if __name__ == "__main__":
    main(
        measure_default,
        measure_any_query,
        measure_long_queries,
        optional=(measure_small, measure_dtmp, measure_fewer_worlds),
    )
