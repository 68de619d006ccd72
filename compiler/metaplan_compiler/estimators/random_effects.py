"""Fits the variances of the effects that an episode's rows share, by the likelihood of the runtime's own filter."""

from collections.abc import Sequence
from math import log, sqrt

import numpy as np

from metaplan.compiler_api import EffectTable, outcome_model

from ..utils import time_limit
from ..utils.arrays import Floats, Ints

VARIANCES = (0.0, 0.15, 0.5, 1.5, 5.0, 15.0)
MAX_SAMPLES, MAX_SAMPLES_PER_WORLD, PASS_COUNT = 8000, 30, 2
LOCAL_KINDS = outcome_model.NODE_KEY, outcome_model.ITEM_KEY, outcome_model.PREREQUISITE_KEY
MIN_BALANCED_VARIANCE, MIN_LOCAL_FRACTION = 1.0, 0.1  # of the episode's effect
MIN_LOG_LIKELIHOOD_GAIN = 4.0  # for a kind of effect to be added


def fit_variances(key_lists: Sequence[list[str]], worlds: Ints, intervals: Floats) -> dict[str, float]:
    """Return the variance of each kind of key that has one, by coordinate search.

    Sample i has `key_lists[i]` and is from `worlds[i]`. Its variable was within `intervals[i]`, or that is NaN.
    """
    episodes: dict[tuple[int, str], list[tuple[list[str], float, float]]] = {}
    for index in np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(intervals[:, 0]))).tolist():
        if len(samples := episodes.setdefault((worlds[index], key_lists[index][0]), [])) < MAX_SAMPLES_PER_WORLD:
            samples.append((key_lists[index], *intervals[index].tolist()))
    sequences = [samples for samples in episodes.values() if len(samples) > 1]
    del sequences[np.searchsorted(np.cumsum([0, *map(len, sequences)]), MAX_SAMPLES) :]

    def compute_score(variances: dict[str, float]) -> float:
        total = -MIN_LOG_LIKELIHOOD_GAIN * len(variances)
        for samples in sequences:
            table = EffectTable(variances)
            for keys, low, high in samples:
                total += log(table.create_latent(keys, None).observe_interval(low, high, 0.0, True))
        return total

    kinds = {key[0] for samples in sequences for keys, _, _ in samples for key in keys}
    best, scores = dict[str, float](), dict[frozenset[tuple[str, float]], float]()
    for kind in [kind for kind in outcome_model.EFFECT_KINDS if kind in kinds] * PASS_COUNT:
        if time_limit.is_deadline_exceeded():
            break
        options = [frozenset(item for item in (best | {kind: value}).items() if item[1]) for value in VARIANCES]
        scores |= {option: compute_score(dict(option)) for option in options if option not in scores}
        best = dict(sorted(max(options, key=scores.__getitem__)))
    return _balance_variances(best, [kind for kind in LOCAL_KINDS if kind in kinds])


def _balance_variances(variances: dict[str, float], local_kinds: list[str]) -> dict[str, float]:
    """Lower the episode's variance and raise the largest local one to their geometric mean, if the first is larger.

    Where one blocked node or item fails all its rows, normal effects ascribe too much to the episode. The search then
    cannot tell which rows to avoid.
    """
    kind = max(local_kinds, key=lambda kind: variances.get(kind, 0.0), default="")
    episode = variances.get(outcome_model.EPISODE_KEY, 0.0)
    local = max(variances.get(kind, 0.0), MIN_LOCAL_FRACTION * episode)
    if not kind or episode < MIN_BALANCED_VARIANCE or local >= episode:
        return variances
    return variances | dict.fromkeys((outcome_model.EPISODE_KEY, kind), sqrt(episode * local))
