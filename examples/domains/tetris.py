"""Tetris as in Harada and Russell: a 6 × 10 board, one piece of preview, and a point for each row.

A move's search budget is τ × (10 − the maximum column height) states. If it runs out, the piece drops unmoved.
A board is an array of rows, each a bit mask, from the bottom up.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from math import exp

import numpy as np

from metaplan.search.frontier import Child
from metaplan_compiler.utils.arrays import Floats, Ints, compile_kernel

WIDTH, HEIGHT = 6, 10
FEATURE_COUNT = 2 * WIDTH + 2  # column heights, valley depths, the greatest height, holes
LOSS_VALUE = -1000.0
MAX_PIECES = 5000
_SHAPES = ("####", "##/##", "###/.#.", "##./.##", ".##/##.", "###/#..", "###/..#")


def _list_placements(shape: str) -> Ints:
    """Return every rotation and shift of `shape`, as four row masks. The first is the spawn placement."""
    grid = np.array([[char == "#" for char in row] for row in shape.split("/")])
    placements: dict[tuple[int, ...], None] = {}
    for rotation_count in range(4):
        rotated = np.rot90(grid, rotation_count)
        rows = rotated[::-1] @ (1 << np.arange(rotated.shape[1]))
        max_shift = WIDTH - rotated.shape[1]
        for shift in sorted(range(max_shift + 1), key=lambda shift: abs(shift - max_shift // 2)):
            placements[tuple(np.pad(rows << shift, (0, 4 - len(rows))).tolist())] = None
    return np.array(list(placements))


PIECES = [_list_placements(shape) for shape in _SHAPES]


@compile_kernel
def drop_piece(board: Ints, piece: Ints, next_board: Ints) -> int:
    """Write the next board to `next_board`, and return the rows cleared, or -1 if the piece does not fit."""
    level = HEIGHT
    while level and not (
        board[level - 1] & piece[0]
        | board[level] & piece[1]
        | board[level + 1] & piece[2]
        | board[level + 2] & piece[3]
    ):
        level -= 1
    row_count = 0
    for row in range(HEIGHT + 4):
        cells = board[row] | (piece[row - level] if level <= row < level + 4 else 0)
        if cells and row >= HEIGHT:
            return -1
        if cells != (1 << WIDTH) - 1:
            next_board[row_count] = cells
            row_count += 1
    next_board[row_count:] = 0
    return HEIGHT + 4 - row_count


@compile_kernel
def compute_features(board: Ints, features: Floats) -> None:
    features[:] = 0
    for column in range(WIDTH):
        for row in range(HEIGHT - 1, -1, -1):
            if board[row] >> column & 1:
                features[column] = max(features[column], row + 1)
            elif features[column]:
                features[-1] += 1
        features[-2] = max(features[-2], features[column])
    for column in range(WIDTH):
        left = features[column - 1] if column else HEIGHT
        right = features[column + 1] if column < WIDTH - 1 else HEIGHT
        features[WIDTH + column] = max(0, min(left, right) - features[column])


@compile_kernel
def compute_values(board: Ints, placements: Ints, weights: Floats) -> Floats:
    """Return the linear value of `board` after each of `placements`."""
    result, next_board, features = np.full(len(placements), LOSS_VALUE), np.empty_like(board), np.empty(FEATURE_COUNT)
    for move in range(len(placements)):
        if drop_piece(board, placements[move], next_board) >= 0:
            compute_features(next_board, features)
            result[move] = (features * weights).sum()
    return result


@compile_kernel
def compute_depth_2_values(board: Ints, placements: Ints, preview: Ints, weights: Floats) -> Floats:
    """Return, for each of `placements`, the best value over the placements of `preview`."""
    result, next_board = np.full(len(placements), 2 * LOSS_VALUE), np.empty_like(board)
    for move in range(len(placements)):
        if drop_piece(board, placements[move], next_board) >= 0:
            result[move] = compute_values(next_board, preview, weights).max()
    return result


@dataclass(frozen=True)
class Turn:
    board: Ints
    piece: Ints
    preview: Ints
    weights: Floats
    budget: float
    height: float
    holes: float

    def count_states(self, depth: int) -> int:
        return len(self.piece) * (1 if depth == 1 else 1 + len(self.preview))

    def compute_move_values(self, depth: int) -> Floats:
        if depth == 1:
            return compute_values(self.board, self.piece, self.weights)
        return compute_depth_2_values(self.board, self.piece, self.preview, self.weights)

    def search_to_depth(self, depth: int) -> tuple[int, float]:
        """Return the move and the states generated. A search that exceeds the budget returns move 0."""
        return (
            (int(self.compute_move_values(depth).argmax()), self.count_states(depth))
            if self.count_states(depth) <= self.budget
            else (0, self.budget)
        )

    def list_moves(self) -> list[Child]:
        return list(enumerate(self.compute_move_values(1).tolist()))

    def expand_move(self, move: int) -> list[Child]:
        next_board = np.empty_like(self.board)
        fits = drop_piece(self.board, self.piece[move], next_board) >= 0
        return (
            [(None, value) for value in compute_values(next_board, self.preview, self.weights).tolist()] if fits else []
        )


Strategy = Callable[[Turn], tuple[int, float]]  # returns the move, and the states generated


def simulate_turns(seed: int, strategy: Strategy, weights: Floats, tau: float = np.inf) -> Iterator[tuple[int, float]]:
    """Simulate one game, and yield the rows cleared and the states generated in each turn."""
    pieces = np.random.default_rng([seed, 5]).integers(len(PIECES), size=MAX_PIECES + 1).tolist()
    board, features = np.zeros(HEIGHT + 4, np.int64), np.zeros(FEATURE_COUNT)
    for piece, preview in pairwise(pieces):
        budget = tau * (HEIGHT - features[-2]) if tau < np.inf else tau
        move, states = strategy(Turn(board, PIECES[piece], PIECES[preview], weights, budget, *features[-2:].tolist()))
        cleared = drop_piece(board.copy(), PIECES[piece][move], board)
        yield max(cleared, 0), states
        if cleared < 0:
            return
        compute_features(board, features)


def simulate_game(seed: int, strategy: Strategy, weights: Floats, tau: float = np.inf) -> tuple[float, float]:
    """Return a game's score, and its mean states per move."""
    rows, states = np.array(list(simulate_turns(seed, strategy, weights, tau))).T
    return rows.sum(), states.mean()


@compile_kernel
def _compute_greedy_score(pieces: Ints, placements: Ints, counts: Ints, weights: Floats) -> int:
    board, score = np.zeros(HEIGHT + 4, np.int64), 0
    for piece in pieces:
        options = placements[piece, : counts[piece]]
        cleared = drop_piece(board.copy(), options[compute_values(board, options, weights).argmax()], board)
        if cleared < 0:
            break
        score += cleared
    return score


@cache
def train_weights(seed: int = 0, generations: int = 20) -> Floats:
    """Return value weights trained by the cross-entropy method at depth 1, scaled so that a hole weighs -1."""
    rng = np.random.default_rng(seed)
    counts = np.array([len(piece) for piece in PIECES])
    placements = np.array([np.pad(piece, ((0, counts.max() - len(piece)), (0, 0))) for piece in PIECES])
    mean, deviation = np.full(FEATURE_COUNT, -0.5), np.ones(FEATURE_COUNT)
    for generation in range(generations):
        games = rng.integers(len(PIECES), size=(20, MAX_PIECES))
        population = rng.normal(mean, deviation, (60, FEATURE_COUNT))
        scores = [
            sum(_compute_greedy_score(game, placements, counts, weights) for game in games) for weights in population
        ]
        elite = population[np.argsort(scores)[-8:]]
        mean, deviation = elite.mean(0), elite.std(0) + 0.2 * (1 - generation / generations)
    return mean / abs(mean[-1])  # type: ignore[no-any-return]


def estimate_loss_probability(value: float) -> float:
    """Return a logistic proxy for the probability of losing soon from a board with `value`."""
    return 1 / (1 + exp(min((value + 16) / 3, 50)))
