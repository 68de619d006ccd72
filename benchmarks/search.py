"""Learned search control, on held-out seeds. Intervals are paired, at 95%."""

from itertools import product

import numpy as np
from common import BUILD, check_target, compute_paired_difference, main, print_table

from domains import search_tasks, tetris
from metaplan_compiler import compile_controller

FIRST_TEST_SEED = 1_000_000
GAME_SEEDS = range(FIRST_TEST_SEED, FIRST_TEST_SEED + 200)
TAUS = (4, 8, 14, 24, 40, 70, 130, 350)


def simulate_games(strategy, tau=np.inf, seeds=GAME_SEEDS):
    """Return each game's score, and its mean states per move."""
    return np.array([tetris.simulate_game(seed, strategy, tetris.train_weights(), tau) for seed in seeds]).T


def measure_depth():
    controller = compile_controller(search_tasks.build_depth_problem(), 0.0)
    strategies = {
        "controller": search_tasks.make_depth_strategy(controller),
        "depth 1": lambda turn: turn.search_to_depth(1),
        "depth 2": lambda turn: turn.search_to_depth(2),
        "budget rule": lambda turn: turn.search_to_depth(2 if turn.count_states(2) <= turn.budget else 1),
    }
    scores = {
        name: np.array([simulate_games(strategy, tau)[0] for tau in TAUS]) for name, strategy in strategies.items()
    }
    differences = {
        name: list(map(compute_paired_difference, scores["controller"], scores[name])) for name in list(strategies)[1:]
    }
    rows = [
        [
            tau,
            *(float(s[index].mean()) for s in scores.values()),
            "{:.1f} ± {:.1f}".format(*differences["budget rule"][index]),
        ]
        for index, tau in enumerate(TAUS)
    ]
    print_table("Tetris: rows cleared", [["tau", *scores, "controller - budget rule"], *rows])
    worse_count = sum(mean + half_width < 0 for by_tau in differences.values() for mean, half_width in by_tau)
    check_target("comparisons in which the controller is significantly worse: none", worse_count, not worse_count)
    ratio = float(
        (scores["controller"].mean(1) / np.maximum(scores["depth 1"].mean(1), scores["depth 2"].mean(1))).max()
    )
    check_target("at some tau, 1.5 times the better fixed depth", ratio, ratio >= 1.5)
    plot_scores(scores)


def plot_scores(scores):
    from matplotlib.figure import Figure

    axes = Figure(figsize=(6, 3.6), layout="constrained").subplots()
    for (name, score), line_format in zip(scores.items(), ("o-", "s-", "^-", "k:")):
        axes.plot(TAUS, score.mean(1), line_format, label=name)
    axes.set(xscale="log", xlabel="τ: search budget in states per free row", ylabel="rows cleared in a game")
    axes.legend()
    axes.figure.savefig(BUILD / "tetris.png", dpi=110)


def interpolate_beam_scores(results, effort):
    """Return the scores at `effort`, interpolated linearly between the two adjacent beams in `results`."""
    efforts = [states.mean() for _, states in results]
    upper_index = min(max(int(np.searchsorted(efforts, effort)), 1), len(efforts) - 1)
    fraction = np.clip((effort - efforts[upper_index - 1]) / (efforts[upper_index] - efforts[upper_index - 1]), 0, 1)
    return (1 - fraction) * results[upper_index - 1][0] + fraction * results[upper_index][0]


def report_comparison(title, rows, controller_results, full_results, beams):
    print_table(
        title,
        [
            ["", "score", "states per move"],
            *([name, float(s.mean()), float(e.mean())] for name, (s, e) in rows.items()),
        ],
    )
    fraction = float(controller_results[1].mean() / full_results[1].mean())
    check_target("at most a quarter of the full search's states", fraction, fraction <= 0.25)
    mean, half_width = compute_paired_difference(controller_results[0], full_results[0])
    is_within_tolerance = mean - half_width >= -0.05 * full_results[0].mean()
    check_target(
        "lower confidence bound within 5% of the full search's score",
        f"{mean:+.3g} ± {half_width:.3g}",
        is_within_tolerance,
    )
    mean, half_width = compute_paired_difference(
        controller_results[0], interpolate_beam_scores(beams, controller_results[1].mean())
    )
    check_target("no worse than a beam at the same effort", f"{mean:+.3g} ± {half_width:.3g}", mean + half_width >= 0)


def measure_expansions():
    problem = search_tasks.build_expansion_problem("tetris-expansion", search_tasks.simulate_expansion, 300)
    # The lowest epsilon at which games on other seeds stay within a quarter of depth 2's states.
    validation_seeds = range(2 * FIRST_TEST_SEED, 2 * FIRST_TEST_SEED + 15)
    max_states = simulate_games(lambda turn: turn.search_to_depth(2), seeds=validation_seeds)[1].mean() / 4
    for epsilon in (4e-5, 8e-5, 1.6e-4):
        strategy = search_tasks.make_expansion_strategy(compile_controller(problem, epsilon))
        if simulate_games(strategy, seeds=validation_seeds)[1].mean() <= 0.98 * max_states:
            break
    beams = [
        simulate_games(lambda turn, k=k: search_tasks.run_beam_search(turn.list_moves(), turn.expand_move, k))
        for k in (1, 2, 3, 4)
    ]
    controller_results, full_results = simulate_games(strategy), simulate_games(lambda turn: turn.search_to_depth(2))
    rows = {f"controller, epsilon {epsilon:g}": controller_results, "depth 2": full_results}
    report_comparison(
        "Tetris: choosing expansions",
        rows | {f"beam of {k}": row for k, row in enumerate(beams, 1)},
        controller_results,
        full_results,
        beams,
    )


def measure_trees():
    controller = compile_controller(
        search_tasks.build_expansion_problem("trees", search_tasks.simulate_tree, 15_000), 0.002
    )
    forest = [search_tasks.RandomTree(seed) for seed in range(FIRST_TEST_SEED, FIRST_TEST_SEED + 4000)]

    def simulate_trees(choose_move):
        return np.array([(tree.move_values[move], states) for tree in forest for move, states in [choose_move(tree)]]).T

    def run_controller(tree):
        search = tree.build_frontier()
        return search.run(controller), search.state_count

    # The Pareto front of effort and value, over the beam widths at the two levels.
    all_widths = product(range(1, search_tasks.BRANCHING + 1), range(0, 13))
    results_by_widths = {
        beam_widths: simulate_trees(
            lambda tree, widths=beam_widths: search_tasks.run_beam_search(tree.expand_node(), tree.expand_node, *widths)
        )
        for beam_widths in all_widths
    }
    pareto_widths = []
    for beam_widths in sorted(results_by_widths, key=lambda beam_widths: results_by_widths[beam_widths][1].mean()):
        if (
            not pareto_widths
            or results_by_widths[beam_widths][0].mean() > results_by_widths[pareto_widths[-1]][0].mean()
        ):
            pareto_widths.append(beam_widths)
    beams = [results_by_widths[beam_widths] for beam_widths in pareto_widths]
    controller_results = simulate_trees(run_controller)
    rows = {"controller": controller_results} | {f"beam of {k}": row for k, row in zip(pareto_widths, beams)}
    rows["every node"] = simulate_trees(
        lambda tree: (np.argmax(tree.move_values), sum(search_tasks.BRANCHING**k for k in (1, 2, 3)))
    )
    print_table(
        "Random trees", [["", "value", "states"], *([name, *map(float, row.mean(1))] for name, row in rows.items())]
    )
    mean, half_width = compute_paired_difference(
        controller_results[0], interpolate_beam_scores(beams, controller_results[1].mean())
    )
    check_target("no worse than a beam at the same effort", f"{mean:+.3g} ± {half_width:.3g}", mean + half_width >= 0)


if __name__ == "__main__":
    main(measure_depth, measure_expansions, measure_trees)
