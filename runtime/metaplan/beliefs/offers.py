"""Predicts the feasibility probability and the effort of an offer."""

from collections.abc import Mapping, Sequence
from math import exp, log
from typing import Any

from ..arguments import HeaderIndex, split_header
from ..numerics import MAX_MAGNITUDE
from ..serialization.fields import Fields, pack_array
from .host_probabilities import compute_log_odds
from .network import Network

MAX_LOG_ODDS = 20.0
MAX_EXPONENT = 230.0
MAX_FEATURES = 1000  # a model that has this many may lack some of the training features
HOST_LOG_ODDS = "stated log-odds"  # stored feature name of logit(host probability)
OFFER_MODEL_COLUMNS = {"lowest": 1, "mean": 1, "highest": 1, "odds": 2, "effort": 2}  # length minus the feature count


def build_model_inputs(
    features: Mapping[str, float], probability: float | None, names: HeaderIndex
) -> Mapping[str, float]:
    """Return the `features` that match one of `names`, by that name, and the log-odds of the host's `probability`."""
    inputs = {}
    for header, value in features.items():
        name = names.find_name(header)
        if name is not None and (name not in inputs or split_header(header) == split_header(name)):
            inputs[name] = value
    if probability is not None:
        inputs[HOST_LOG_ODDS] = compute_log_odds(probability)
    return inputs


class OfferModel:
    """Linear models of the feasibility log-odds and the effort: Σ weight × (clamp(x, lowest, highest) − mean) + b.

    The inputs x are the cost and `features`; a missing one is its mean. b is the last entry of "odds" or "effort".
    A network in `networks` replaces the linear model of the same key, and predicts log(effort) for "effort".
    `default_model` serves offers with no host probability, if this model has that feature.
    `requires_uses` says that every training offer, other than probes, used an item.
    """

    def __init__(
        self,
        features: Sequence[str],
        columns: Mapping[str, Sequence[float]],
        min_effort: float,
        networks: Mapping[str, Network],
        default_model: "OfferModel | None" = None,
        requires_uses: bool = False,
    ) -> None:
        self.without_host_probability, self.requires_uses = default_model, requires_uses
        self.host_features = tuple([name for name in features if name != HOST_LOG_ODDS])
        self.feature_index = HeaderIndex(self.host_features)
        self.features, self.columns = tuple(features), dict(columns)
        self.min_effort, self.networks = min_effort, dict(networks)
        self._inputs = tuple(zip((None, *features), *(columns[key] for key in OFFER_MODEL_COLUMNS)))
        self._odds_intercept, self._effort_intercept = columns["odds"][-1], columns["effort"][-1]

    def __reduce__(self) -> tuple[Any, ...]:
        fitted = self.features, self.columns, self.min_effort, self.networks
        return OfferModel, (*fitted, self.without_host_probability, self.requires_uses)

    @staticmethod
    def create_constant(probability: float, effort: float) -> "OfferModel":
        """Return a model that predicts `probability` and `effort` for every offer."""
        log_odds = log(max(probability, exp(-MAX_LOG_ODDS)) / max(1 - probability, exp(-MAX_LOG_ODDS)))
        columns = {"lowest": [0.0], "mean": [0.0], "highest": [0.0], "odds": [0.0, log_odds], "effort": [0.0, effort]}
        return OfferModel((), columns, effort, {})

    def predict_offer(self, cost: float, features: Mapping[str, float], prior: float | None) -> tuple[float, float]:
        """Return (probability, effort). The host's `prior` is returned unchanged unless it is a trained feature."""
        model = self.without_host_probability if prior is None and self.without_host_probability is not None else self
        probability, effort = model.predict_inputs(cost, build_model_inputs(features, prior, self.feature_index))
        return probability if prior is None or HOST_LOG_ODDS in model.features else prior, effort

    def predict_inputs(self, cost: float, features: Mapping[str, float]) -> tuple[float, float]:
        """Return (probability, effort) for `cost` and `features`, a result of `build_model_inputs`."""
        log_odds, effort = self._odds_intercept, self._effort_intercept
        for name, minimum, mean, maximum, odds_weight, effort_weight in self._inputs:
            value = cost if name is None else features.get(name, mean)
            deviation = min(max(value, minimum), maximum) - mean
            log_odds += odds_weight * deviation
            effort += effort_weight * deviation
        if self.networks:
            inputs = {index: features[name] for index, name in enumerate(self.features, 1) if name in features}
            inputs[0] = cost
            if "odds" in self.networks:
                log_odds = self.networks["odds"].predict_scalar(inputs)
            if "effort" in self.networks:
                effort = exp(min(self.networks["effort"].predict_scalar(inputs), MAX_EXPONENT))
        return 1 / (1 + exp(min(-log_odds, MAX_LOG_ODDS))), min(max(effort, self.min_effort), MAX_MAGNITUDE)

    def pack(self) -> dict[str, object]:
        """Return the values by stored key."""
        default_model = self.without_host_probability
        networks = {key: network.pack() for key, network in self.networks.items()}
        arrays = {key: pack_array("d", self.columns[key]) for key in OFFER_MODEL_COLUMNS}
        models: dict[str, object] = {"networks": networks, "unstated": default_model and default_model.pack()}
        models["requires_uses"] = self.requires_uses
        return {"features": list(self.features), **arrays, "least_effort": self.min_effort, **models}

    @staticmethod
    def unpack(fields: Fields) -> "OfferModel":
        """Invert `pack`; raise `ArtifactError` if `fields` is invalid."""
        features = fields.get_names("features")
        columns = {
            key: fields.get_array(key, "d", len(features) + extra, -MAX_MAGNITUDE, MAX_MAGNITUDE)
            for key, extra in OFFER_MODEL_COLUMNS.items()
        }
        section = fields.get_section("networks")
        networks = {key: Network.unpack(section.get_section(key), len(features) + 1, 1) for key in section.values}
        default_model = None
        if fields.has_value("unstated"):
            section = fields.get_section("unstated")
            section.require_valid(not section.has_value("unstated"), "unstated", "must be nil in a nested model")
            default_model = OfferModel.unpack(section)
        min_effort, requires_uses = fields.get_number("least_effort", 0), fields.get_value("requires_uses", bool)
        return OfferModel(features, columns, min_effort, networks, default_model, requires_uses)
