"""Elimination races: candidates are scored in stages, and only the survivors of a stage enter the next."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Generic, TypeVar

import numpy as np

from metaplan.compiler_api import RELATIVE_TOLERANCE, round_significant

from ..utils.arrays import Floats, compute_scale
from ..utils.progress import create_progress_bar
from ..utils.statistics import compute_standard_error
from ..utils.time_limit import is_deadline_exceeded

Candidate = TypeVar("Candidate")
ScoreFunction = Callable[[Candidate, slice], Floats]  # a candidate's totals in a slice of the validation worlds
SurvivorRule = Callable[[dict[Candidate, Floats], slice], list[Candidate]]  # from cumulative totals and the stage

STAGES = (slice(0, 40), slice(40, 100), slice(100, 300), slice(300, 1000), slice(1000, None))
ELIMINATION_Z_SCORE = 1.5  # standard errors behind the best candidate
ACCEPTANCE_Z_SCORE = 0.5  # standard errors ahead of the incumbent, to offset selection bias


def run_race(
    score: ScoreFunction[Candidate],
    entrants: Iterable[Candidate],
    stages: Iterable[slice],
    rule: SurvivorRule[Candidate],
) -> tuple[dict[Candidate, Floats], list[Candidate]]:
    """Return each entrant's totals up to its elimination, and the survivors: none if the time limit expires."""
    totals = {candidate: np.empty(0) for candidate in entrants}
    survivors = list(totals)
    for stage in stages:
        for candidate in survivors:
            if not is_deadline_exceeded():
                totals[candidate] = np.r_[totals[candidate], score(candidate, stage)]
        if is_deadline_exceeded() or not survivors:
            return totals, []
        survivors = rule({candidate: totals[candidate] for candidate in survivors}, stage)
    return totals, survivors


class EliminationRace(Generic[Candidate]):
    """Keeps the best candidate over several races. `early_z_score` is the first stage's elimination threshold."""

    def __init__(
        self, score: ScoreFunction[Candidate], incumbent: Candidate, early_z_score: float = ELIMINATION_Z_SCORE
    ) -> None:
        self._score, self._early_z_score = score, early_z_score
        self.best_candidate, self._tried_candidates = incumbent, {incumbent}
        self._best_totals: Floats | None = None

    def try_candidates(
        self, candidates: Iterable[Candidate], min_z_score: float = ACCEPTANCE_Z_SCORE, tolerance: float = 0.0
    ) -> None:
        """Replace `best_candidate` by the best of `candidates`, if that is `min_z_score` standard errors ahead.

        A candidate is eliminated only if it is significantly more than `tolerance` behind.
        """
        entrants = [self.best_candidate] if self._best_totals is None else []
        entrants += [candidate for candidate in candidates if candidate not in self._tried_candidates]
        self._tried_candidates.update(entrants)
        rule = partial(self._find_survivors, tolerance)
        totals, survivors = run_race(self._score, entrants, create_progress_bar("tuning", STAGES), rule)
        if survivors:
            winner = min(survivors, key=lambda candidate: round_significant(totals[candidate].mean()))
            if self._best_totals is None or _compute_paired_z_score(totals[winner], self._best_totals) > min_z_score:
                self.best_candidate, self._best_totals = winner, totals[winner]

    def _find_survivors(self, tolerance: float, totals: dict[Candidate, Floats], stage: slice) -> list[Candidate]:
        rows = list(totals.values())
        best = min(rows if self._best_totals is None else [*rows, self._best_totals[: len(rows[0])]], key=np.mean)
        threshold = self._early_z_score if stage is STAGES[0] else ELIMINATION_Z_SCORE
        return [key for key, row in totals.items() if _compute_paired_z_score(best, row - tolerance) < threshold]


def _compute_paired_z_score(totals: Floats, other_totals: Floats) -> float:
    """Return the mean of `other_totals - totals`, in standard errors."""
    if not np.isfinite(other_totals).all():
        return np.inf
    gains = other_totals - totals
    return float(gains.mean() / (compute_standard_error(gains) + RELATIVE_TOLERANCE * compute_scale(totals)))


def split_stage_rows(fold_sizes: Sequence[int], stage: slice) -> list[slice]:
    """Return the rows of each fold that `stage`, a slice of the concatenated folds, covers."""
    start, stop, _ = stage.indices(sum(fold_sizes))
    offsets = np.cumsum([0, *fold_sizes])[:-1].tolist()
    return [slice(max(start - offset, 0), max(stop - offset, 0)) for offset in offsets]
