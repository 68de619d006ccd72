"""Fits the `OutcomeModel`: regressors for a solve's priors, bins for what they leave, and the effects' variances."""

from dataclasses import replace
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from scipy.optimize import nnls
from scipy.special import logit

from metaplan.compiler_api import (
    MAX_MAGNITUDE,
    RELATIVE_TOLERANCE,
    OfferModel,
    OutcomeModel,
    RegressorData,
    outcome_model,
)

from ..utils.arrays import Bools, Floats, Ints, compute_scale
from .outcome_priors import OutcomeStatistics
from .outcome_samples import OutcomeSamples, collect_named_samples, collect_offer_samples
from .random_effects import fit_variances
from .regressors import KeyMatrix, Regression, Stages
from .training_set import TrainingSet

# The quantiles that divide the bins, for a group with at least so many samples. The index depends on the low costs.
EFFORT_CUTS = {400: (0.03, 0.1, 0.25, 0.45, 0.65, 0.85, 0.95), 60: (0.25, 0.6, 0.9), 0: ()}
COST_CUTS = (0.05, 0.15, 0.3, 0.5, 0.75, 0.92)
MAX_GROUPS, MIN_GROUP_SIZE = 12, 400
QUANTILE_POINTS = 20  # averaged for the mean of a bin
MAX_MINORITY_FRACTION = 0.02  # of the excess costs that may have the other sign, if the figure counts as a bound
RISK_SCALE_RATIO = 4.0  # times the magnitude of a cost
FOLD_COUNT = 4  # the first validates the regressors' stages


def fit_outcome_model(outcomes: OutcomeStatistics, offer_model: OfferModel | None) -> OutcomeModel | None:
    """Return the model of the offers, given `offer_model`, or else of the named rows; None if it would add nothing."""
    training = outcomes.training_set
    samples = collect_offer_samples(training, offer_model) if offer_model else collect_named_samples(outcomes)
    if not ((samples.cost < np.inf) & ~samples.is_probe).any():
        return None if offer_model else OutcomeModel(covers_named_rows=True)
    return _ModelFitter(training, samples, offer_model).fit_model()


def with_pause_quantile(model: OutcomeModel, quantile: float) -> OutcomeModel:
    """Return `model`, with no pause before that `quantile` of a solve's effort. At 1, each solve runs to its end."""
    return replace(model, first_pause_bin=int(np.searchsorted(model.arrays["effort_cuts"], quantile)))


def _compute_bin_means(values: Floats, cuts: tuple[float, ...]) -> Floats:
    """Return the mean of `values` between each two of the quantiles `cuts`."""
    edges = np.r_[0, cuts, 1]
    points = edges[:-1, None] + np.diff(edges)[:, None] * (np.arange(QUANTILE_POINTS) + 0.5) / QUANTILE_POINTS
    return np.asarray(np.quantile(values, points).mean(1))


def _to_intervals(values: Floats, cuts: tuple[float, ...]) -> Floats:
    """Return the thresholds, in log-odds, of the bins that each of `values` is in. Equal values may span several."""
    ordered, thresholds = np.sort(values), logit(np.r_[0, cuts, 1])
    low, high = (np.searchsorted(ordered, values, side) / len(values) for side in ("left", "right"))
    return np.asarray(
        np.c_[thresholds[np.searchsorted(cuts, low, "right")], thresholds[np.searchsorted(cuts, high) + 1]]
    )


class _ModelFitter:
    """One fit. The choices that need validation are kept in `hyperparameters`, for all folds."""

    def __init__(self, training: TrainingSet, samples: OutcomeSamples, offer_model: OfferModel | None) -> None:
        self._samples, self._is_named = samples, offer_model is None
        self._choices: dict[str, Any] = training.hyperparameters.setdefault(f"outcomes, named={self._is_named}", {})
        self._features = offer_model.host_features if offer_model else ()
        self._key_lists = [description.keys for description in samples.descriptions]
        # A probe's history is usually much more telling than another row's, so each has its own penalty.
        probe_keys = {key for keys, is_probe in zip(self._key_lists, samples.is_probe) if is_probe for key in keys}
        keys = KeyMatrix(self._key_lists, samples.rows, probe_keys)
        self._keys = [KeyMatrix(self._key_lists, samples.rows, set(keys.keys)), keys] if probe_keys else [keys]
        self._regressors: dict[str, RegressorData] = {}
        self._is_validation = np.isin(samples.rows, training.worlds.split_folds(FOLD_COUNT)[0])
        self._figure, self._log_odds, self._prior_effort = np.array([item[:3] for item in samples.descriptions]).T
        self._is_feasible = samples.cost < np.inf
        # Otherwise the model may be unnecessary, and episodes are faster without one.
        self._prefers_keys = self._is_named or bool((self._is_feasible & (samples.cost != self._figure)).any())
        inputs = np.array([item.list_inputs(self._features) for item in samples.descriptions], float)
        inputs[:, np.isnan(inputs).all(0)] = 0.0
        mean, deviation = np.nanmean(inputs, 0), np.nanstd(inputs, 0)
        factor = 1 / np.where(deviation > np.maximum(1e-12 * np.abs(mean), 1e-100), deviation, np.inf)
        self._inputs = np.nan_to_num((inputs - mean) * factor)
        self._scaling = list(map(tuple, np.c_[np.nanmin(inputs, 0), np.nanmax(inputs, 0), mean, factor].tolist()))

    def _fit_target(
        self, target: str, link: Literal["logit", "log", "identity"], values: Floats, offsets: Floats, mask: Bools
    ) -> Floats:
        """Fit the regressor of `target`, and return its outputs. Priors that it cannot improve on are left alone."""
        regression = Regression(link, self._inputs, self._keys, np.where(mask, values, 0.0), offsets, mask)
        if target not in self._choices:
            self._choices[target] = regression.select_stages(self._is_validation, self._prefers_keys)
        is_needed = self._choices[target] != Stages() or self._is_named or target in ("offset", "scale")
        if not is_needed or not mask.any():
            return np.zeros(len(values))
        self._regressors[target], outputs = regression.fit_regressor(self._choices[target])
        return outputs

    def _fit_effort(self) -> Floats:
        """Return each sample's expected effort if it is feasible."""
        effort, prior = self._samples.effort, self._prior_effort
        unit, mask = compute_scale(prior), self._is_feasible & (prior > 0)
        offsets = np.log(np.where(prior > 0, prior / unit, 1))
        return np.asarray(prior * np.exp(self._fit_target("effort", "log", effort / unit, offsets, mask)))

    def _fit_cost(self, mask: Bools) -> tuple[float, Floats, Floats]:
        """Return the unit of cost, and each sample's scale and its residual in that scale.

        If the figure is a bound, the residual is the excess over it, so that an outcome at the bound stays exact.
        """
        excess, zeros = np.where(mask, self._samples.cost - self._figure, 0.0), np.zeros(len(mask))
        excess[np.abs(excess) <= RELATIVE_TOLERANCE * np.abs(self._figure)] = 0.0
        if not excess.any():
            return 1.0, zeros + 1, zeros
        unit = float(np.abs(excess[mask]).mean())
        if min(excess.clip(0).sum(), -excess.clip(None, 0).sum()) > MAX_MINORITY_FRACTION * np.abs(excess).sum():
            excess -= unit * self._fit_target("offset", "identity", excess / unit, zeros, mask)
        scale = unit * np.exp(self._fit_target("scale", "log", np.abs(excess) / unit, zeros, mask))
        return unit, scale, excess / scale

    def _fit_bins(self, ratio: Floats, scale: Floats, residual: Floats, mask: Bools) -> tuple[dict[str, Any], Floats]:
        """Return the model's `arrays`, and each sample's intervals of effort and of cost.

        `ratio` is a sample's effort over its expected one.
        """
        intervals, is_variable = np.full((2, len(mask), 2), np.nan), bool(residual.any())
        group_count = int(np.clip(mask.sum() // MIN_GROUP_SIZE, 1, MAX_GROUPS))
        limits = np.unique(np.quantile(scale[mask], np.arange(1, group_count) / group_count, method="lower"))
        limits = limits[(limits >= 1 / MAX_MAGNITUDE) & (limits < scale[mask].max())]
        needs_efforts = (is_variable or self._samples.has_resumable_rows) and np.ptp(self._samples.effort[mask]) > 0
        size = mask.sum() / (len(limits) + 1) if needs_efforts else 0
        effort_cuts = next(cuts for min_size, cuts in EFFORT_CUTS.items() if size >= min_size)
        cost_cuts, groups = COST_CUTS if is_variable else (), np.searchsorted(limits, scale)
        arrays: dict[str, Any] = {"effort_means": [], "effort_limits": [], "costs": []}
        for group in range(len(limits) + 1):
            indices = np.flatnonzero(mask & (groups == group))
            indices = indices[np.argsort(ratio[indices], kind="stable")]
            intervals[0, indices] = _to_intervals(ratio[indices], effort_cuts)
            for members in _split_bins(indices, effort_cuts):
                arrays["effort_means"].append(float(ratio[members].mean()))
                arrays["effort_limits"].append(float(ratio[members].max()))
                arrays["costs"] += _compute_bin_means(residual[members], cost_cuts).tolist()
                intervals[1, members] = _to_intervals(residual[members], cost_cuts)
        return arrays | {"effort_cuts": effort_cuts, "cost_cuts": cost_cuts, "group_limits": limits.tolist()}, intervals

    def _fit_variances(self, log_odds: Floats, intervals: Floats) -> list[dict[str, float]]:
        if "variances" not in self._choices:
            infinity = np.full(len(log_odds), np.inf)
            feasibility = np.where(self._is_feasible[:, None], np.c_[-infinity, log_odds], np.c_[log_odds, infinity])
            self._choices["variances"] = [
                fit_variances(self._key_lists, self._samples.rows, values) if np.isfinite(values).any() else {}
                for values in np.stack([feasibility, *intervals])
            ]
        return list(self._choices["variances"])

    def fit_model(self) -> OutcomeModel | None:
        samples, is_feasible = self._samples, self._is_feasible
        mask = is_feasible & ~samples.is_probe
        everything, effort = np.ones(len(mask), bool), self._fit_effort()
        log_odds = self._log_odds + self._fit_target(
            "odds", "logit", is_feasible.astype(float), self._log_odds, everything
        )
        unit, scale, residual = self._fit_cost(mask)
        arrays, intervals = self._fit_bins(samples.effort / np.where(effort > 0, effort, np.inf), scale, residual, mask)
        variances = self._fit_variances(log_odds, intervals)
        if not (self._regressors or any(variances) or samples.has_resumable_rows):
            return None
        is_failure = ~is_feasible & ~samples.is_probe
        design, effort_unit = np.c_[np.ones(len(mask)), effort / compute_scale(effort)], compute_scale(effort)
        constant, factor = (
            nnls(design[is_failure], samples.effort[is_failure])[0] if is_failure.any() else (0, effort_unit)
        )
        return OutcomeModel(
            self._is_named,
            self._features,
            self._scaling if self._regressors else (),
            {key: self._regressors[key] for key in outcome_model.REGRESSOR_TARGETS if key in self._regressors},
            arrays,
            variances,
            cost_unit=unit,
            risk_scale=min(max(RISK_SCALE_RATIO * compute_scale(samples.cost[mask]), 1 / MAX_MAGNITUDE), MAX_MAGNITUDE),
            failure_effort=(float(constant), float(factor / effort_unit)),
            horizon=float(samples.effort.max()),
        )


def _split_bins(indices: Ints, cuts: tuple[float, ...]) -> list[Ints]:
    """Split `indices` at the quantiles `cuts`. A bin that would be empty repeats a neighbour."""
    edges = (np.r_[0, cuts, 1] * len(indices)).astype(int)
    return [indices[start : max(stop, start + 1)] for start, stop in pairwise(edges)]
