"""Encodes the training worlds as the results of binary tests."""

from itertools import compress

import numpy as np

from metaplan.compiler_api import MAX_SAMPLED_WORLDS, WorldSamples

from ..utils.arrays import Array, Bools
from .outcome_priors import OutcomeStatistics

THRESHOLD_COUNT = 7  # per context column
MAX_CONTEXT_COLUMNS = 16  # a wider context is left to the context model
CHI_SQUARED_OFFSET = 4.0


def _select_context_tests(outcomes: OutcomeStatistics) -> list[tuple[int, float]]:
    """Return the (context column, threshold) pairs that correlate with an outcome, by a corrected χ² test."""
    context, tests = outcomes.training_set.worlds.context, []
    if context is None or context.shape[1] > MAX_CONTEXT_COLUMNS:
        return []
    for column, values in enumerate(context.T):
        distinct = np.unique(values := values[~np.isnan(values)])
        indices = np.arange(len(distinct) - 1)
        if len(indices) > 2 * THRESHOLD_COUNT:
            quantiles = np.quantile(values, np.arange(1, THRESHOLD_COUNT + 1) / (THRESHOLD_COUNT + 1), method="lower")
            indices = np.intersect1d(np.searchsorted(distinct, quantiles), indices)
        tests += [(column, float(distinct[index : index + 2].mean())) for index in indices]
    results = np.transpose([context[:, column] <= threshold for column, threshold in tests]).reshape(len(context), -1)
    x, y = ((mask - mask.mean(0)) / np.maximum(mask.std(0), 1e-9) for mask in (results, outcomes.good_mask))
    critical_value = 2 * np.log(max(x.shape[1] * y.shape[1], 1)) + CHI_SQUARED_OFFSET
    return list(compress(tests, np.square(x.T @ y).max(1, initial=0) / len(x) > critical_value))


def tabulate_test_results(outcomes: OutcomeStatistics) -> tuple[Bools, list[tuple[int, float]]]:
    """Return a worlds × tests matrix (`outcomes.good_mask`, then the context tests), and the context tests."""
    context, tests = outcomes.training_set.worlds.context, _select_context_tests(outcomes)
    results = [] if context is None else [context[:, [column]] <= threshold for column, threshold in tests]
    return np.hstack([outcomes.good_mask, *results]), tests


def pack_columns(mask: Array) -> bytes:
    """Return each column of `mask` as a little-endian bit set."""
    return np.packbits(mask.T, axis=1, bitorder="little").tobytes()


def fit_world_samples(outcomes: OutcomeStatistics) -> WorldSamples:
    """Return the test results of the first `MAX_SAMPLED_WORLDS` worlds."""
    results, tests = tabulate_test_results(outcomes)
    observed = b"" if outcomes.sample_weights.all() else pack_columns(outcomes.sample_weights[:MAX_SAMPLED_WORLDS])
    columns, thresholds = [column for column, _ in tests], [threshold for _, threshold in tests]
    results = results[:MAX_SAMPLED_WORLDS]
    return WorldSamples(len(results), pack_columns(results), observed, columns, thresholds)
