"""Fits networks that predict each sub-problem's feasibility, cost and effort from the context."""

import numpy as np

from metaplan.compiler_api import QUANTITIES, PredictionHead, Priors

from ..problem.worlds import Worlds
from ..utils.arrays import Array, Floats, clamp_divisor
from . import networks
from .host_calibration import compute_log_odds
from .outcome_priors import OutcomeStatistics

MAX_WORLDS = 4000
MAX_OUTPUTS = networks.MAX_LAYER_WEIGHTS // networks.MIN_HIDDEN_UNITS
EXTRAPOLATION_FRACTION = 0.25  # of the range of the training predictions, by which a prediction may exceed it
MIN_EFFORT_FRACTION = 0.01  # of the mean effort


def _build_targets(outcomes: OutcomeStatistics, quantity: str) -> tuple[Floats, Array]:
    """Return the targets for `quantity` (NaN if unobserved), and the indices of the sub-problems in their columns."""
    if quantity == "log_odds":
        values: Array = outcomes.feasible
    elif quantity == "extra_cost":
        values = np.where(outcomes.residual < np.inf, outcomes.residual, np.nan)
    else:
        relative_effort = outcomes.training_set.worlds.effort / clamp_divisor(outcomes.effort)
        values = np.log(np.maximum(relative_effort, MIN_EFFORT_FRACTION))
    values = np.where(outcomes.sample_weights, values, np.nan)[:MAX_WORLDS]
    varying = np.flatnonzero(np.fmax.reduce(values) > np.fmin.reduce(values))
    indices = np.sort(varying[np.argsort(-outcomes.usage_fraction[varying], kind="stable")[:MAX_OUTPUTS]])
    return values[:, indices], indices


def select_context_hyperparameters(outcomes: OutcomeStatistics) -> dict[str, networks.Hyperparameters]:
    """Return hyperparameters for each quantity that the context predicts. They are selected once per compile."""
    training, worlds = outcomes.training_set, outcomes.training_set.worlds[:MAX_WORLDS]
    is_all_resumable = len(training.problem.structure.resumable) == len(outcomes.mean_cost)  # those use a forest
    if worlds.context is not None and not is_all_resumable and "context" not in training.hyperparameters:
        selected = {}
        is_validation = np.isin(np.arange(len(worlds)), worlds.split_folds(networks.FOLD_COUNT)[0])
        for quantity in ("log_odds", "extra_cost", "log_effort"):
            targets, indices = _build_targets(outcomes, quantity)
            arguments = worlds.context, targets, quantity == "log_odds", is_validation, training.seed
            if len(indices) and (result := networks.select_hyperparameters(*arguments)):
                selected[quantity] = result[0]
        training.hyperparameters["context"] = selected
    return dict(training.hyperparameters.get("context", {}))


def fit_context_heads(outcomes: OutcomeStatistics) -> dict[str, PredictionHead]:
    """Return the heads of a `ContextModel`, by quantity."""
    training, heads = outcomes.training_set, dict[str, PredictionHead]()
    if training.worlds.context is None:
        return heads
    context = training.worlds.context[:MAX_WORLDS]
    for quantity, hyperparameters in select_context_hyperparameters(outcomes).items():
        targets, indices = _build_targets(outcomes, quantity)
        if not len(indices):
            continue
        origin = networks.fit_constant(targets, True) if hyperparameters.is_binary else None
        network = networks.fit_network(context, targets, hyperparameters, training.seed, origin)
        if quantity == "log_effort":
            network = networks.correct_log_bias(network, context, targets)
        outputs, limit = networks.predict_outputs(network, context), QUANTITIES[quantity]
        padding = EXTRAPOLATION_FRACTION * np.ptp(outputs, axis=0)
        lower, upper = np.clip([outputs.min(0) - padding, outputs.max(0) + padding], -limit, limit).tolist()
        heads[quantity] = PredictionHead(network, len(outcomes.mean_cost), indices.tolist(), lower, upper)
    return heads


def predict_head(head: PredictionHead, context: Floats) -> Floats:
    """Return the worlds × sub-problems predictions of `head` for the rows of `context`."""
    outputs, predictions = networks.predict_outputs(head.network, context), np.zeros((len(context), head.size))
    predictions[:, head.indices] = np.clip(outputs, head.min_outputs, head.max_outputs)
    return predictions


def predict_adjustments(priors: Priors, worlds: Worlds, row: int) -> tuple[Floats | None, Floats | None, Floats]:
    """Return the odds factors, cost offsets and effort factors that `priors` predict for world `row` of `worlds`."""
    outputs, heads = {}, priors.context_model.heads if priors.context_model else {}
    if worlds.context is not None:
        outputs = {key: predict_head(head, worlds.context[[row]])[0] for key, head in heads.items()}
    log_odds = outputs.get("log_odds")
    if worlds.chances is not None:
        (host_weight, prior_weight, bias), prior = priors.calibration, np.array(priors.probability)
        shift = host_weight * compute_log_odds(worlds.chances[row]) + prior_weight * compute_log_odds(prior) + bias
        log_odds = np.nan_to_num(shift) if log_odds is None else (log_odds + np.nan_to_num(shift)) / 2
    odds_factors = None if log_odds is None else np.exp(log_odds)
    return odds_factors, outputs.get("extra_cost"), np.exp(outputs.get("log_effort", 0.0))
