"""Learned stopping of OR-Tools and PyVRP, against fixed rules. Intervals are paired, at 95%."""

from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np
from common import check_target, compute_paired_difference, main, print_table
from solver_runs import RUN_LENGTHS, load_or_record_runs

from metaplan.search.anytime import StoppingRule
from metaplan_compiler import SearchProblem, compile_controller

TEST_SEEDS = range(1_000_000, 1_000_200)
EPSILONS = {"pyvrp": (0.003, 0.03, 0.3), "ortools": (0.03, 0.3, 3)}


def build_cost_curves(runs, length):
    """Return each run's best cost at each integer effort from 0 to `length`."""
    steps = [np.array(run).T for run in runs]
    return np.array(
        [np.r_[np.inf, cost][np.searchsorted(efforts, np.arange(length + 1), "right")] for efforts, cost in steps]
    )


def compute_rule_stops(costs):
    """Return the effort at which each run stops, for each iteration limit and each stall limit."""
    efforts = np.arange(costs.shape[1])
    improved = np.c_[np.ones(len(costs), bool), costs[:, 1:] < costs[:, :-1]]
    stall_lengths = efforts - np.maximum.accumulate(np.where(improved, efforts, 0), 1)
    settings = np.unique(np.geomspace(1, efforts[-1], 60).astype(int))
    stops = [
        (counter >= limit) & (costs < np.inf) | (efforts == efforts[-1])
        for counter in (efforts, stall_lengths)
        for limit in settings
    ]
    return np.argmax(stops, 2)


def compute_regrets(costs, stops, epsilon):
    totals = costs + epsilon * np.arange(costs.shape[1])
    return totals[np.arange(len(costs)), stops] - totals.min(1)


def find_stop_by_polling(controller, curve):
    rule = StoppingRule(controller)
    return next((effort for effort, cost in enumerate(curve) if rule(effort, cost)), len(curve) - 1)


def find_stop_by_improvements(controller, curve):
    rule = StoppingRule(controller)
    for effort, cost in enumerate(curve):
        if effort > rule.stop_at:
            return effort - 1
        if cost < (curve[effort - 1] if effort else np.inf) and rule(effort, cost):
            return effort
    return len(curve) - 1


def measure_row(solver, run_count, epsilon):
    training = load_or_record_runs(solver, range(200))[:run_count]
    training_curves, test_curves = (
        build_cost_curves(runs, RUN_LENGTHS[solver]) for runs in (training, load_or_record_runs(solver, TEST_SEEDS))
    )
    controller = compile_controller(SearchProblem("routing", runs=training), epsilon)
    polling_regrets, improvement_regrets = (
        compute_regrets(test_curves, [find_stop(controller, curve) for curve in test_curves.tolist()], epsilon)
        for find_stop in (find_stop_by_polling, find_stop_by_improvements)
    )
    rule_regrets = compute_regrets(test_curves, compute_rule_stops(test_curves), epsilon)
    tuned_regrets = rule_regrets[
        compute_regrets(training_curves, compute_rule_stops(training_curves), epsilon).mean(1).argmin()
    ]
    best_on_test = rule_regrets.mean(1).min()
    means = polling_regrets.mean(), improvement_regrets.mean(), tuned_regrets.mean(), best_on_test
    metrics = *map(float, means), *compute_paired_difference(polling_regrets, tuned_regrets)
    return [solver, run_count, epsilon, "rule" if "rule" in controller.provenance else "learned", *metrics]


def measure_stopping():
    for solver, seeds in product(RUN_LENGTHS, (range(200), TEST_SEEDS)):
        load_or_record_runs(solver, seeds)
    settings = [
        (solver, run_count, epsilon)
        for solver in RUN_LENGTHS
        for run_count in (30, 120, 200)
        for epsilon in EPSILONS[solver]
    ]
    with ProcessPoolExecutor(2) as pool:
        rows = list(pool.map(measure_row, *zip(*settings)))
    header = [
        "",
        "runs",
        "epsilon",
        "selected",
        "regret",
        "by stop_at",
        "tuned rule",
        "tuned on test",
        "minus tuned",
        "±",
    ]
    print_table("Regret against the best stop in hindsight", [header, *rows])
    worse_count = sum(mean > half_width for *_, mean, half_width in rows)
    check_target("significantly worse than the best tuned rule: none", worse_count, not worse_count)


if __name__ == "__main__":
    main(measure_stopping)
