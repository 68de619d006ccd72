"""The motion planner on MotionBenchMaker's families. Each check is charged at CHECK_SECONDS, beside our own time."""

from functools import cache
from time import perf_counter

import numpy as np
import pandas as pd
from common import BUILD, check_target, compute_geometric_mean, main, print_table, time_call
from sphere_scenes import DIRECTORY, list_families, load_problems, replace_starts

from metaplan.kernels.motion.geometry import list_steps
from metaplan_compiler.motion import compile_planner

EPSILON, RESOLUTION, CHECK_SECONDS = 0.001, 0.05, 100e-6
MAX_COUNTED_CHECKS = 30_000  # as for the peers, so that one query cannot dominate a mean
STRONGEST_PEER = "lean_rrt_connect"
METRICS = ["mean_checks", "mean_ms", "p95_ms", "mean_length"]


def train_planner(name, problems, epsilon=EPSILON):
    """Return a planner, whose files are written to `build/motion/NAME`, and the seconds that it took to compile."""
    for problem in problems[:1]:
        problem.is_valid(problem.start)  # compiles the checker
    rows = [{"is_valid": problem.is_valid, "start": problem.start, "goal": problem.goal} for problem in problems]
    options = {"output": BUILD / "motion" / name, "quiet": True}
    return time_call(compile_planner, DIRECTORY / "robot.urdf", rows, epsilon, RESOLUTION, **options)[::-1]


@cache
def train_family(family):
    return train_planner(family, load_problems(family, "train"))


def run_query(planner, problem):
    check_seconds = 0.0

    def is_valid(configuration):
        nonlocal check_seconds
        start_time = perf_counter()
        result = problem.is_valid(configuration)
        check_seconds += perf_counter() - start_time
        return result

    seconds, result = time_call(planner.plan, is_valid, problem.start, problem.goal)
    return result, seconds - check_seconds


def evaluate_planner(planner, problems, count_grazing=False):
    results, own_seconds = zip(*(run_query(planner, problem) for problem in problems))
    checks = np.minimum([result.check_count for result in results], MAX_COUNTED_CHECKS)
    milliseconds = 1e3 * (own_seconds + CHECK_SECONDS * checks)
    metrics = {
        "mean_checks": checks.mean(),
        "own_ms": 1e3 * np.mean(own_seconds),
        "mean_ms": milliseconds.mean(),
        "p95_ms": np.percentile(milliseconds, 95),
        "mean_length": np.mean([result.length for result in results if result]),
        "unsolved": sum(not result for result in results),
    }
    if count_grazing:
        steps = (list_steps(result.waypoints, RESOLUTION / 10) if result else () for result in results)
        metrics["grazing"] = sum(not all(map(problem.is_valid, path)) for problem, path in zip(problems, steps))
    return metrics


def tabulate_families(title, measure_family):
    """Print and return a frame of `measure_family(family)`."""
    table = pd.DataFrame({family: measure_family(family) for family in list_families()}).T
    print_table(title, [["", *table.columns], *table.itertuples()])
    return table


def get_peer(name=STRONGEST_PEER):
    return pd.read_csv(DIRECTORY / "peers.csv", index_col=["peer", "family"]).loc[name]


def check_ratio(description, values, baseline_values, limit):
    ratio = compute_geometric_mean(values / baseline_values)
    check_target(f"{description} at most {limit}", ratio, ratio <= limit)


@cache
def evaluate_untrained():
    planner, _ = train_planner("untrained", [])
    return tabulate_families("Untrained", lambda family: evaluate_planner(planner, load_problems(family, "test"), True))


@cache
def evaluate_trained():
    def measure_family(family):
        planner, seconds = train_family(family)
        training = {"training_s": seconds, "training_checks": planner.provenance["training_checks"]}
        size = {"kB": len(planner.to_bytes()) / 1e3}
        return evaluate_planner(planner, load_problems(family, "test"), True) | training | size

    return tabulate_families("Trained on 400 problems", measure_family)


def measure_families():
    table, peers = evaluate_trained(), {name: get_peer(name) for name in ("rrt_connect", "experience", STRONGEST_PEER)}
    ratios = [[name, *(table[METRICS] / peer[METRICS]).apply(compute_geometric_mean)] for name, peer in peers.items()]
    print_table("Over each peer", [["", *METRICS], *ratios])
    for metric, limit in (("mean_checks", 0.22), ("mean_ms", 0.27), ("mean_length", 0.92)):
        check_ratio(f"{metric} over {STRONGEST_PEER}'s", table[metric], get_peer()[metric], limit)
    worst_ratio = max((table[METRICS[1:3]] / peer[METRICS[1:3]]).max(axis=None) for peer in peers.values())
    check_target("each family's mean and p95 are below each peer's", worst_ratio, worst_ratio < 1)
    check_target("no problem is unsolved", table["unsolved"].sum(), not table["unsolved"].sum())
    grazing_fraction = table["grazing"].sum() / sum(len(load_problems(family, "test")) for family in table.index)
    check_target("at most 1% collide at a tenth of the resolution", grazing_fraction, grazing_fraction <= 0.01)
    for column, limit in (("training_s", 60), ("training_checks", 300_000), ("kB", 1000)):
        check_target(f"{column} at most {limit}", table[column].max(), table[column].max() <= limit)


def measure_untrained():
    check_ratio("untrained checks over the peer's", evaluate_untrained()["mean_checks"], get_peer()["mean_checks"], 1.1)


def measure_wrong_family():
    families = list_families()

    def measure_family(family):
        """The three bookshelves are adjacent, and so are the two tables, so this family is of another kind."""
        planner, _ = train_family(families[(families.index(family) + 3) % len(families)])
        return evaluate_planner(planner, load_problems(family, "test"))

    table = tabulate_families("Trained on the family three further on", measure_family)
    check_ratio("checks over the untrained planner's", table["mean_checks"], evaluate_untrained()["mean_checks"], 1.25)


def measure_few_problems():
    def measure_family(family):
        planner, seconds = train_planner(f"{family}-50", load_problems(family, "train")[:50])
        training = {"training_s": seconds, "training_checks": planner.provenance["training_checks"]}
        return evaluate_planner(planner, load_problems(family, "test")) | training

    table = tabulate_families("Trained on 50 problems", measure_family)
    check_ratio("checks over the peer's", table["mean_checks"], get_peer()["mean_checks"], 0.35)


def measure_one_planner():
    problems = [problem for family in list_families() for problem in load_problems(family, "train")]
    planner, seconds = train_planner("all", problems)
    title = f"One planner, trained in {seconds:.0f} s and {planner.provenance['training_checks']:,} checks"
    table = tabulate_families(title, lambda family: evaluate_planner(planner, load_problems(family, "test")))
    check_ratio("checks over the peer's", table["mean_checks"], get_peer()["mean_checks"], 0.35)


def measure_varied_starts():
    def measure_family(family):
        planner, _ = train_planner(f"{family}-starts", replace_starts(load_problems(family, "train")))
        problems = replace_starts(load_problems(family, "test"))
        untrained = evaluate_planner(train_planner("untrained", [])[0], problems)
        return evaluate_planner(planner, problems) | {"untrained_checks": untrained["mean_checks"]}

    table = tabulate_families("Each start is another problem's goal", measure_family)
    check_ratio("checks over the untrained planner's", table["mean_checks"], table["untrained_checks"], 0.4)


def measure_epsilon(family="table_under_pick"):
    problems, epsilons = load_problems(family, "test"), (EPSILON / 10, EPSILON, EPSILON * 10)
    planners = [train_planner(family, load_problems(family, "train"), epsilon)[0] for epsilon in epsilons]
    low, middle, high = rows = [evaluate_planner(planner, problems) for planner in planners]
    print_table(family, [["epsilon", *low], *([epsilon, *row.values()] for epsilon, row in zip(epsilons, rows))])
    length_ratio = low["mean_length"] / middle["mean_length"]
    check_target("a tenth of epsilon gives shorter paths", length_ratio, length_ratio < 1)
    effort_ratio = min(high[metric] / middle[metric] for metric in ("mean_checks", "mean_ms"))
    check_target("ten times epsilon gives fewer checks or less time", effort_ratio, effort_ratio < 1)


if __name__ == "__main__":
    sections = measure_families, measure_untrained, measure_wrong_family, measure_few_problems, measure_one_planner
    main(*sections, measure_varied_starts, measure_epsilon)
