import numpy as np
import pytest

from metaplan_compiler.methods.racing import EliminationRace, run_race


def test_eliminated_candidate_keeps_partial_totals():
    stages = slice(0, 2), slice(2, 5)
    totals, survivors = run_race(lambda cost, stage: np.full(5, cost)[stage], [2, 1], stages, lambda *_: [1])
    assert (survivors, totals[1].tolist(), totals[2].tolist()) == ([1], [1] * 5, [2] * 2)


@pytest.mark.parametrize(("tolerance", "expected"), [(0.0, "fragile"), (0.2, "robust")])
def test_tolerance_keeps_a_candidate_until_the_tail_is_sampled(tolerance, expected):
    totals = {"fragile": np.where(np.arange(1, 1001) % 200, 1.0, 100.0), "robust": np.full(1000, 1.1)}
    race = EliminationRace(lambda name, stage: totals[name][stage], "fragile")
    race.try_candidates(["robust"], tolerance=tolerance)
    assert race.best_candidate == expected
