"""Simulators that train search controllers for Tetris and for random trees, and the strategies that use them.

A computation's reward is the improvement in the chosen move's value, as measured by a full search. The features
do not depend on that search.
"""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

import numpy as np

from metaplan.search import frontier
from metaplan.search.frontier import Child, Frontier
from metaplan_compiler.search import Explorer, SearchProblem

from . import tetris
from .tetris import Strategy, Turn

DEPTHS = ("depth 1", "depth 2")
DEPTH_FEATURES = ("time_left", "spare_after_depth_1", "spare_after_depth_2", "height", "holes")
BRANCHING, LEVELS = 6, 3


def _compute_depth_features(turn: Turn) -> list[float]:
    budget = min(turn.budget, 1e6)
    return [budget, budget - turn.count_states(1), budget - turn.count_states(2), turn.height, turn.holes]


def make_depth_strategy(controller: Any) -> Strategy:
    return lambda turn: turn.search_to_depth(1 + DEPTHS.index(controller.choose(_compute_depth_features(turn))))


def simulate_depth(explorer: Explorer, seed: int) -> None:
    """Simulate a game at a random τ, truncated to 100 turns so that long games do not dominate the data."""

    def choose_move(turn: Turn) -> tuple[int, float]:
        move, states = make_depth_strategy(explorer)(turn)
        depth_2_values = turn.compute_move_values(2)
        explorer.reward(-min(depth_2_values.max() - depth_2_values[move], 5.0), states)
        return move, states

    tau = float(np.exp(np.random.default_rng(seed).uniform(np.log(2), np.log(400))))
    for _ in islice(tetris.simulate_turns(seed, choose_move, tetris.train_weights(), tau), 100):
        pass


def _reward_steps(search: Frontier, explorer: Explorer, move_values: Sequence[float]) -> int:
    previous_best, states = search.best, search.state_count
    while search.step(explorer):
        explorer.reward(move_values[search.best] - move_values[previous_best], search.state_count - states)
        previous_best, states = search.best, search.state_count
    explorer.end()
    return search.best


def build_tetris_frontier(turn: Turn) -> Frontier:
    return Frontier(
        turn.list_moves(), turn.expand_move, price=len(turn.preview), budget=turn.budget, lost=2 * tetris.LOSS_VALUE
    )


def make_expansion_strategy(controller: Any) -> Strategy:
    def choose_move(turn: Turn) -> tuple[int, float]:
        search = build_tetris_frontier(turn)
        return search.run(controller), search.state_count

    return choose_move


def simulate_expansion(explorer: Explorer, seed: int) -> None:
    def choose_move(turn: Turn) -> tuple[int, float]:
        depth_2_values = turn.compute_move_values(2)
        _reward_steps(
            build_tetris_frontier(turn),
            explorer,
            [-tetris.estimate_loss_probability(value) for value in depth_2_values.tolist()],
        )
        return int(depth_2_values.argmax()), 0

    for _ in islice(tetris.simulate_turns(seed, choose_move, tetris.train_weights()), 150):
        pass


def run_beam_search(
    moves: Sequence[Child], expand: Callable[[Any], Sequence[Child]], width: int, next_width: int = 0
) -> tuple[int, int]:
    """Expand the best `width` moves, then the best `next_width` children. Return the move and the state count."""
    level, states = [(index, *move) for index, move in enumerate(moves)], len(moves)
    for level_width in (width, next_width):
        best = sorted(level, key=lambda node: -node[2])[:level_width]
        if len({index for index, _, _ in best}) < 2:  # no expansion could change the move
            break
        children = [(index, *child) for index, state, _ in best for child in expand(state)]
        level, states = children or best, states + len(children)
    return max(level, key=lambda node: node[2])[0], states


class RandomTree:
    """A one-player game. Each move adds a normal variate to the value, with a per-tree scale below the root."""

    def __init__(self, seed: int) -> None:
        rng = np.random.default_rng([seed, 6])
        scale = np.exp(rng.normal(-0.8, 0.7))
        self._steps = [rng.normal(0, scale if level else 1, (BRANCHING,) * (level + 1)) for level in range(LEVELS)]
        # The expected maximum of six normal variates, which makes values at different depths comparable.
        self._drift = 1.267 * scale
        totals = self._steps[0][:, None, None] + self._steps[1][..., None] + self._steps[2]
        self.move_values: list[float] = totals.max((1, 2)).tolist()

    def expand_node(self, path: tuple[int, ...] = ()) -> list[Child]:
        path_value = sum(self._steps[level][path[: level + 1]] for level in range(len(path)))
        values = path_value + self._steps[len(path)][path] + self._drift * (LEVELS - 1 - len(path))
        return [((*path, move), value) for move, value in enumerate(values.tolist())]

    def build_frontier(self) -> Frontier:
        return Frontier(self.expand_node(), self.expand_node, price=BRANCHING, max_depth=LEVELS)


def simulate_tree(explorer: Explorer, seed: int) -> None:
    tree = RandomTree(seed)
    _reward_steps(tree.build_frontier(), explorer, tree.move_values)


def build_depth_problem() -> SearchProblem:
    return SearchProblem(
        "tetris-depth", features=DEPTH_FEATURES, actions=DEPTHS, simulator=simulate_depth, discount=0, simulations=1500
    )


def build_expansion_problem(name: str, simulator: Callable[[Explorer, int], None], simulations: int) -> SearchProblem:
    options: dict[str, Any] = {"features": frontier.FEATURES, "actions": frontier.ACTIONS, "stop": "commit"}
    return SearchProblem(name, simulator=simulator, simulations=simulations, **options)
