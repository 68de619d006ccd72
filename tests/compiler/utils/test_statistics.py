import numpy as np

from metaplan_compiler.utils.statistics import compute_confidence_half_width, compute_robust_half_width


def test_robust_interval_covers_mean_of_skewed_samples():
    samples = np.random.default_rng(0).lognormal(0, 1, (1000, 30))
    errors = np.abs(samples.mean(1) - np.exp(0.5))
    robust_coverage = np.mean(errors <= [compute_robust_half_width(row, np.arange(30), 30) for row in samples])
    assert robust_coverage > 0.92 > 0.9 > np.mean(errors <= list(map(compute_confidence_half_width, samples)))
