"""Standard errors, significance tests and confidence intervals of means."""

from math import inf

import numpy as np

from .arrays import Floats, Ints


def _compute_t_quantile(degrees_of_freedom: float, probability: float = 0.975) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees_of_freedom, probability))


def compute_standard_error(samples: Floats) -> float:
    """Return the standard error of the mean of `samples`, without Bessel's correction."""
    return float(samples.std() / len(samples) ** 0.5)


def is_significant_gain(gains: Floats, z_score: float, tolerance: float = 0.0) -> bool:
    """Return whether the mean of the paired differences `gains` exceeds `z_score` standard errors plus `tolerance`."""
    return bool(gains.mean() > z_score * compute_standard_error(gains) + tolerance)


def compute_confidence_half_width(samples: Floats) -> float:
    """Return half the width of Student's 95% interval for the mean of `samples`, or infinity for fewer than two."""
    if len(samples) < 2:
        return inf
    return float(_compute_t_quantile(len(samples) - 1) * samples.std(ddof=1) / len(samples) ** 0.5)


def exceeds_confidence_interval(gains: Floats, width_factor: float = 1.0, tolerance: float = 0.0) -> bool:
    """Return whether the mean of `gains` exceeds `width_factor` half-widths of its 95% interval plus `tolerance`."""
    return len(gains) > 1 and bool(gains.mean() > compute_confidence_half_width(gains) * width_factor + tolerance)


def compute_upper_confidence_limit(samples: Floats, weights: Floats, confidence: float, min_count: int) -> float:
    """Return the one-sided limit of a weighted mean, or infinity if the effective sample size is under `min_count`."""
    weights = weights / weights.sum()
    mean, effective_count = weights @ samples, float(1 / (weights @ weights))
    if effective_count < min_count:
        return inf
    error = np.sqrt(np.square(weights * (samples - mean)).sum() * effective_count / (effective_count - 1))
    return float(mean + _compute_t_quantile(effective_count - 1, confidence) * error)


def compute_robust_half_width(samples: Floats, group_ids: Ints, group_count: int, worst_value: float = -inf) -> float:
    """Return half the width of a 95% interval for the mean of skewed samples, with `group_count` independent groups."""
    if group_count < 2:
        return inf
    labels = np.unique(group_ids, return_inverse=True)[1]
    sums, sizes = np.bincount(labels, samples - samples.mean()), np.bincount(labels)
    half_width, quantile = 0.0, _compute_t_quantile(group_count - 1)
    # As in Agresti-Coull, each limit adds one group: the most extreme one observed, or one at `worst_value`.
    for extreme in (sums.min(), max(sums.max(), worst_value - samples.mean())):
        padded_sums, padded_sizes = np.r_[sums, extreme], np.r_[sizes, sizes.mean()]
        shift = padded_sums.sum() / padded_sizes.sum()
        error = (padded_sums - shift * padded_sizes).std(ddof=1) * len(padded_sums) ** 0.5 / padded_sizes.sum()
        half_width = max(half_width, abs(shift) + quantile * error)
    return float(half_width)
