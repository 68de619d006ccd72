"""Fits models of an offer's feasibility and effort to its features."""

from dataclasses import replace
from functools import partial

import numpy as np

from metaplan.compiler_api import (
    HOST_LOG_ODDS,
    MAX_MAGNITUDE,
    OFFER_MODEL_COLUMNS,
    HeaderIndex,
    Network,
    OfferModel,
    build_model_inputs,
    round_significant,
)

from ..problem.query_instances import Offer, build_feature_matrix, collect_feature_names
from ..utils.arrays import Bools, Floats
from ..utils.statistics import is_significant_gain
from . import networks
from .outcome_priors import EFFORT_QUANTILE
from .outcome_samples import list_solved_offers
from .training_set import TrainingSet

MAX_NETWORK_SAMPLES = 40_000
MAX_RATIO_WORLDS = 50
MIN_EFFORT_FRACTION = 0.1  # of the mean effort


def fit_offer_model(training: TrainingSet) -> OfferModel | None:
    """Fit to the offers whose prerequisites are feasible, since only those are solved. Return None if none are."""
    worlds, solved = training.worlds, list_solved_offers(training)
    # These come from all the problem's worlds, so that every fold's model accepts the same offers.
    all_offers = [offer for part in (worlds, training.problem.worlds or worlds) for offer in part.iter_offers()]
    names, requires_uses = collect_feature_names(all_offers), all(x.uses for x in all_offers if not x.probe)
    requires_uses &= any(offer.uses for offer in all_offers)
    index = HeaderIndex(names)
    offers = [replace(x.offer, features=build_model_inputs(x.offer.features, x.offer.chance, index)) for x in solved]
    if not offers:
        return None
    is_validation = np.isin([item.row for item in solved], worlds.split_folds(networks.FOLD_COUNT)[0])
    fit_model = partial(_fit_model, offers, is_validation, training, requires_uses)
    has_probabilities = any(offer.chance is not None for offer in offers)
    model = fit_model(names, None)
    return fit_model([*names, HOST_LOG_ODDS], model) if has_probabilities else model


def fit_effort_ratio(training: TrainingSet, model: OfferModel | None) -> float:
    """Return the `EFFORT_QUANTILE` of an offer's effort over what `model` predicts, and at least 1."""
    if model is None:
        return 1.0
    offers = [item.offer for item in list_solved_offers(training.select_rows(slice(MAX_RATIO_WORLDS)))]
    predictions = (model.predict_offer(offer.cost, offer.features, offer.chance)[1] for offer in offers)
    ratios = [offer.effort / effort for offer, effort in zip(offers, predictions) if effort]
    return max(round_significant(float(np.quantile(ratios or [1.0], EFFORT_QUANTILE))), 1.0)


def _fit_model(
    offers: list[Offer],
    is_validation: Bools,
    training: TrainingSet,
    requires_uses: bool,
    names: list[str],
    base_model: OfferModel | None,
) -> OfferModel:
    """Fit to the features `names`. `base_model` serves the offers that have no host probability."""
    from sklearn.linear_model import LogisticRegression, Ridge

    inputs = build_feature_matrix(offers, names)
    inputs[:, np.isnan(inputs).all(0)] = 0.0
    mean, deviation = np.nanmean(inputs, 0), np.nanstd(inputs, 0)
    deviation[deviation <= np.maximum(1e-12 * np.abs(mean), 1 / MAX_MAGNITUDE)] = np.inf
    z_scores = np.nan_to_num((inputs - mean) / deviation)
    feasible, effort = np.array([(offer.outcome < np.inf, offer.effort) for offer in offers]).T
    # One pseudo-sample of each class, at the mean, ensures that both classes are present.
    logistic = LogisticRegression().fit(np.r_[z_scores, np.zeros((2, inputs.shape[1]))], np.r_[feasible, 0, 1])
    ridge, min_effort = Ridge().fit(z_scores, effort), MIN_EFFORT_FRACTION * float(effort.mean())
    weights = [np.r_[model.coef_.ravel() / deviation, model.intercept_] for model in (logistic, ridge)]
    columns = [column.tolist() for column in (np.nanmin(inputs, 0), mean, np.nanmax(inputs, 0), *weights)]
    log_efforts = np.log(np.maximum([effort, z_scores @ ridge.coef_ + ridge.intercept_], min_effort or 1))
    tasks = {"odds": (feasible, z_scores @ logistic.coef_[0] + logistic.intercept_), "effort": tuple(log_efforts)}
    rows, fitted = training.make_rng(8).permutation(len(offers))[:MAX_NETWORK_SAMPLES], {}
    for key, (targets, linear) in tasks.items():
        samples = inputs[rows], targets[rows, None], linear[rows, None], is_validation[rows]
        if network := _fit_network(key, *samples, training):
            fitted[key] = network
    return OfferModel(names, dict(zip(OFFER_MODEL_COLUMNS, columns)), min_effort, fitted, base_model, requires_uses)


def _fit_network(
    quantity: str, inputs: Floats, targets: Floats, linear_outputs: Floats, is_validation: Bools, training: TrainingSet
) -> Network | None:
    """Return a network, or None unless its validation loss is significantly below that of `linear_outputs`."""
    is_binary, key = quantity == "odds", f"{quantity} from {inputs.shape[1]}"
    if key not in training.hyperparameters:
        training.hyperparameters[key] = best = None
        if inputs.shape[1] > 1 and np.ptp(targets):
            best = networks.select_hyperparameters(inputs, targets, is_binary, is_validation, training.seed)
        if best:
            gains = networks.compute_losses(linear_outputs[is_validation], targets[is_validation], is_binary) - best[1]
            training.hyperparameters[key] = best[0] if is_significant_gain(gains, networks.MIN_Z_SCORE) else None
    if training.hyperparameters[key] is None:
        return None
    network = networks.fit_network(inputs, targets, training.hyperparameters[key], training.seed)
    return network if is_binary else networks.correct_log_bias(network, inputs, targets)
