"""Calibrates the host's feasibility probabilities."""

import numpy as np

from metaplan.compiler_api import MAX_WEIGHT, MIN_PROBABILITY, Calibration, host_probabilities

from ..utils.arrays import Floats
from .outcome_priors import OutcomeStatistics

MAX_SAMPLES = 50_000


def compute_log_odds(probabilities: Floats) -> Floats:
    """Return the logits of `probabilities`, clamped to `MIN_PROBABILITY` from 0 and 1."""
    probabilities = np.clip(probabilities, MIN_PROBABILITY, 1 - MIN_PROBABILITY)
    return np.log(probabilities / (1 - probabilities))


def fit_calibration(outcomes: OutcomeStatistics) -> Calibration:
    """Fit one logistic model for all sub-problems, or return the identity if the worlds have no `chances`."""
    if (probabilities := outcomes.training_set.worlds.chances) is None:
        return host_probabilities.IDENTITY_CALIBRATION
    from sklearn.linear_model import LogisticRegression

    cells = np.flatnonzero((outcomes.sample_weights > 0) & ~np.isnan(probabilities))
    cells = outcomes.training_set.make_rng(7).choice(cells, min(len(cells), MAX_SAMPLES), replace=False)
    rows, columns = np.unravel_index(cells, probabilities.shape)
    if len(np.unique(labels := outcomes.feasible[rows, columns])) < 2:
        return host_probabilities.ZERO_CALIBRATION
    prior = outcomes.estimate_probability(outcomes.feasible)
    model = LogisticRegression().fit(compute_log_odds(np.c_[probabilities[rows, columns], prior[columns]]), labels)
    return Calibration(*np.clip(np.r_[model.coef_[0] - [0, 1], model.intercept_], -MAX_WEIGHT, MAX_WEIGHT).tolist())
