"""The thesis's maze and routing experiments, each on 400 held-out instances."""

from collections import Counter

import ablations
import numpy as np
from common import check_target, compute_paired_difference, main, print_table

from domains import dispatch, salesmen
from domains.maze import WEIGHTS, Maze
from metaplan_compiler import compile_policy
from metaplan_compiler.simulation.bounds import find_optimal_plans, simulate_omniscient
from metaplan_compiler.simulation.simulator import EpisodeResults, make_policy_planner, simulate_worlds

FIRST_TEST_SEED, TEST_COUNT = 1_000_000, 400
TEST_SEEDS = range(FIRST_TEST_SEED, FIRST_TEST_SEED + TEST_COUNT)


def simulate_planner(planner, worlds):
    return EpisodeResults.from_hosts(simulate_worlds(planner, worlds))


def compute_ablation_totals(policy, problem, worlds):
    """Return the mean totals of `policy`, of its tree alone and of its fallback alone."""
    results = (
        simulate_planner(make_policy_planner(variant), worlds)
        for variant in (policy, *ablations.make_ablations(policy))
    )
    return [float(result.compute_totals(problem, policy.epsilon).mean()) for result in results]


def measure_mazes():
    rows = []
    for decomposed in (False, True):
        maze = Maze(decomposed)
        problem = maze.build_problem(maze.generate_instances(1500, 0))
        instances = maze.generate_instances(TEST_COUNT, FIRST_TEST_SEED)
        worlds = problem.read_worlds(maze.build_worlds(instances))
        # ARA* stopped after each weight of its schedule, and started at each weight: the baseline is the best of these.
        runs = np.array([maze.run_ara_star(i) + [maze.run_ara_star(i, (w,))[0] for w in WEIGHTS] for i in instances])
        for weight in (0, 0.25, 0.5, 1):
            policy_total, *ablation_totals = compute_ablation_totals(compile_policy(problem, weight), problem, worlds)
            dtmp_totals = compute_ablation_totals(compile_policy(problem, weight, "dtmp"), problem, worlds)
            peer_total = problem.objective_spec.compute_totals(runs[..., 0], runs[..., 1], weight).mean(0).min()
            omniscient_total = simulate_omniscient(problem, worlds, weight).compute_totals(problem, weight).mean()
            ratio = (
                policy_total / peer_total
                if weight == 0
                else (policy_total - omniscient_total) / (peer_total - omniscient_total)
            )
            comparison = map(float, (peer_total, omniscient_total, ratio))
            rows.append([problem.name, weight, policy_total, *ablation_totals, *dtmp_totals, *comparison])
    header = ["", "w_c", "policy", *ablations.COLUMNS, "dtmp", *ablations.COLUMNS, "ARA*", "omniscient", "ratio"]
    print_table("Mazes: cost by equation 5.6, and the ratio of costs or of regrets", [header, *rows])
    for name, weight, *_, ratio in rows:
        description = "half of ARA*'s regret" if weight else "within 1% of ARA*'s cost"
        check_target(f"{name} at w_c = {weight}: {description}", ratio, ratio <= (0.5 if weight else 1.01))


def measure_salesmen_tours():
    problem = salesmen.build_problem(range(1000))
    worlds = problem.read_worlds(salesmen.build_worlds(TEST_SEEDS))
    peers = {"PLAN ALL": EpisodeResults(simulate_omniscient(problem, worlds, 0).plan_cost, np.full(TEST_COUNT, 255.0))}
    for label, rule in (("greedy", salesmen.run_greedy), ("one_at_a_time", salesmen.run_sequential)):
        metrics = []
        for points in map(salesmen.generate_locations, TEST_SEEDS):
            solved = {}
            cost = rule(points, lambda name, p=points, s=solved: s.setdefault(name, salesmen.solve_tour(p, name)))
            metrics.append((cost, len(solved)))
        peers[label] = EpisodeResults(*np.array(metrics).T)
    optimum, rows, worse_count = -peers["PLAN ALL"].plan_cost.mean(), [], 0
    for epsilon in (0.001, 0.01, 0.1, 1):
        policy_results = simulate_planner(make_policy_planner(policy := compile_policy(problem, epsilon)), worlds)
        dtmp_totals = compute_ablation_totals(compile_policy(problem, epsilon, "dtmp"), problem, worlds)
        print(
            f"{epsilon}: {len(policy.tree)} nodes; dtmp, its tree alone and its fallback alone:", -np.array(dtmp_totals)
        )
        totals = [
            -float(results.compute_totals(problem, epsilon).mean()) for results in (policy_results, *peers.values())
        ]
        percentage = float(-100 * policy_results.plan_cost.mean() / optimum)
        rows.append([epsilon, percentage, float(policy_results.effort.mean()), *totals])
        worse_count += max(totals[1:]) > totals[0]
    print_table(
        "Salesmen: value minus the cost of solves", [["epsilon", "% of optimum", "solves", "policy", *peers], *rows]
    )
    print("plan values:", ", ".join(f"{name} {-results.plan_cost.mean():.2f}" for name, results in peers.items()))
    print("thesis: optimum 53.97, DTMP 53.24 (98.7%), greedy 46.95")
    max_percentage = max(row[1] for row in rows if row[2] <= 25.5)
    check_target("99.5% of the optimum with a tenth of the tours", max_percentage, max_percentage >= 99.5)
    check_target("epsilons at which a baseline is better: none", worse_count, not worse_count)


def _measure_dispatch_row(fleet, training, test, slowdown):
    """Return each planner's value in each test world, the no-delay optimum, the problem and the policy."""
    seconds_per_effort = fleet.compute_seconds_per_effort(training, slowdown)
    problem = fleet.build_problem(training, seconds_per_effort)
    worlds, policy = problem.read_worlds(fleet.build_worlds(test, seconds_per_effort)), compile_policy(problem, 0)
    mean_full_effort = training["effort"].sum(1).mean()

    def compute_values(planner, evaluated_worlds=worlds):
        return -simulate_planner(planner, evaluated_worlds).compute_totals(problem, 0)

    plan_counts = Counter(
        index for plan in find_optimal_plans(problem, problem.worlds, 0) if plan is not None for index in plan.tolist()
    )
    ranked_missions = [index for index, _ in plan_counts.most_common()]
    list_planners = [
        dispatch.make_ordered_planner(problem, ranked_missions[:length], np.inf)
        for length in (2, 4, 8, 16, 32, 64, 128, None)
    ]
    planners = {
        "policy": make_policy_planner(policy),
        "short": dispatch.make_ordered_planner(problem, None, 0),
        "medium": dispatch.make_ordered_planner(problem, None, mean_full_effort * 0.5 / dispatch.FULL_SECONDS),
        "long": dispatch.make_ordered_planner(problem, None, np.inf),
        "fixed list": max(list_planners, key=lambda planner: compute_values(planner, problem.worlds[:300]).mean()),
        "cheap model": dispatch.make_lazy_planner(problem),
    }
    optimum = np.array([-min(problem.dense_master.compute_best_cost(row), 0) for row in worlds.cost])
    return {name: compute_values(planner) for name, planner in planners.items()}, optimum, problem, policy


def measure_dispatching():
    fleet, rows, targets = dispatch.Fleet(), [], []
    for variant, slowdowns in zip(dispatch.VARIANTS, ((60, 600, 1800), (600,), (600, 3600))):
        training, test = (
            fleet.solve_all([dispatch.generate_day(s, variant) for s in seeds]) for seeds in (range(800), TEST_SEEDS)
        )
        for slowdown in slowdowns:
            values, optimum, problem, policy = _measure_dispatch_row(fleet, training, test, slowdown)
            percentage = float(100 * values["policy"].mean() / optimum.mean())
            rows.append(
                [variant, slowdown, float(optimum.mean()), percentage, *(float(v.mean()) for v in values.values())]
            )
            print(f"{variant} at {slowdown}x: {len(policy.tree)} nodes")
            best_peer = max(list(values)[1:], key=lambda name: values[name].mean())
            mean, half_width = compute_paired_difference(values["policy"], values[best_peer])
            if variant == "recurring":
                min_percentage = {60: 99.5, 600: 98, 1800: 96}[slowdown]
                targets.append(
                    (
                        f"{min_percentage}% of the no-delay optimum at {slowdown}x",
                        percentage,
                        percentage >= min_percentage,
                    )
                )
            verb, is_met = (
                ("beats", mean > half_width) if slowdown == 3600 else ("is no worse than", mean + half_width >= 0)
            )
            targets.append(
                (
                    f"{variant} at {slowdown}x {verb} the best peer, {best_peer}",
                    f"{mean:+.3f} ± {half_width:.3f}",
                    is_met,
                )
            )
            if (variant, slowdown) == ("recurring", 60):
                shifted_solutions = fleet.solve_all(
                    [dispatch.generate_day(seed, region=((-4, -3), (-2, 1))) for seed in TEST_SEEDS]
                )
                worlds = problem.read_worlds(
                    fleet.build_worlds(shifted_solutions, problem.objective_spec.seconds_per_effort)
                )
                is_feasible = np.array([problem.dense_master.find_best_plan(row) is not None for row in worlds.cost])
                served_percentage = float(
                    100 * (simulate_planner(make_policy_planner(policy), worlds[is_feasible]).plan_cost < np.inf).mean()
                )
                description = "with the urgent region moved, 99% of feasible requests are served"
                targets.append((description, served_percentage, served_percentage >= 99))
    print_table("Dispatch: plan value", [["", "slowdown", "no delay", "% of no delay", *values], *rows])
    print("thesis at 60x: DTMP 63.5 (97.8%), short 37.3, medium 42.3, long 1.9")
    for target in targets:
        check_target(*target)


if __name__ == "__main__":
    main(measure_mazes, measure_salesmen_tours, measure_dispatching)
