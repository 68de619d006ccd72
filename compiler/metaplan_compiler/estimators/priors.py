"""Assembles the runtime's `Priors` from the fitted beliefs, for each candidate that fallback tuning tries."""

from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Literal

import numpy as np

from metaplan.compiler_api import (
    NO_TREE,
    BudgetConfig,
    Calibration,
    ContextModel,
    FallbackConfig,
    OutcomeModel,
    Priors,
    RuntimeDistribution,
)

from ..utils.arrays import Floats
from .context_model import fit_context_heads, predict_head
from .host_calibration import fit_calibration
from .offers import fit_effort_ratio, fit_offer_model
from .outcome_model import fit_outcome_model, with_pause_quantile
from .outcome_priors import OutcomeStatistics, fit_expiry_model, fit_outcome_priors
from .runtime_distribution import fit_proximity_forest, fit_runtime_arrays
from .training_set import PolicyFactory, TrainingSet
from .world_samples import fit_world_samples

# `PriorEstimator.build_priors` overwrites `price` and the fields that are fitted.
INITIAL_CONFIG = FallbackConfig(
    price=0.0, risk_weight=2.5, risk_exponent=0.6, plan_risk_exponent=0.5, departure_risk_weight=4.0, hedge_weight=0.45
)
INITIAL_BUDGET_CONFIG = BudgetConfig()


@dataclass(frozen=True)
class FallbackCandidate:
    """The runtime's parameters, and the compiler's choices of how to price effort and which beliefs to fit."""

    config: FallbackConfig = INITIAL_CONFIG
    budget_config: BudgetConfig = INITIAL_BUDGET_CONFIG
    extra_price: float = 0.0  # added to the price of effort, where time is limited
    price_scale: float = 1.0  # the factor on the price of effort, but not on the risk surcharge
    index_price_scale: float = 1.0  # the factor on the price in the Weitzman index of a varying cost
    has_world_samples: bool = True
    has_context_model: bool = False
    context_weight: float = 0.7  # the factor on the context model's log-odds
    host_weight: float = 1.0  # the factor on the calibration of the host's probabilities
    outcome_scope: Literal["none", "offers", "named"] = "offers"  # the rows that the model of outcomes covers
    pause_quantile: float = 1.0  # of its effort, before which a solve of that model is not paused
    excess_weight: float = 0.0  # of that model

    def replace_config(self, **changes: float) -> "FallbackCandidate":
        """Return a copy with `changes` applied to `config`."""
        return replace(self, config=self.config._replace(**changes))


DEFAULT_FALLBACK = FallbackCandidate()
RISK_NEUTRAL_FALLBACK = DEFAULT_FALLBACK.replace_config(risk_weight=1.0, risk_exponent=1.0)
# The Weitzman index, or the Gittins index for resumable solves, with no posterior updates.
INDEX_FALLBACK = replace(RISK_NEUTRAL_FALLBACK, budget_config=BudgetConfig(context_weight=0.0), has_world_samples=False)
JOINT_PATH_FALLBACK = DEFAULT_FALLBACK.replace_config(risk_weight=1.2, risk_exponent=0.8, plan_risk_weight=1.5)


class PriorEstimator:
    """Builds `Priors` for any number of candidates. Each belief is fitted to `training` on first use, and cached."""

    def __init__(self, training: TrainingSet) -> None:
        self.training_set, self.outcomes = training, OutcomeStatistics(training)
        self._fit_outcome_priors = cache(fit_outcome_priors)
        self._fit_world_samples = cache(fit_world_samples)
        self._fit_context_heads = cache(partial(fit_context_heads, self.outcomes))
        self._fit_calibration = cache(partial(fit_calibration, self.outcomes))
        self._fit_expiry_model = cache(partial(fit_expiry_model, self.outcomes))
        self._fit_offer_model = cache(partial(fit_offer_model, training))
        self._fit_effort_ratio = cache(partial(fit_effort_ratio, training))
        self._fit_outcome_model = cache(partial(fit_outcome_model, self.outcomes))
        self._fit_runtime_arrays = cache(partial(fit_runtime_arrays, training))
        self._fit_proximity_forest = cache(partial(fit_proximity_forest, training))

    @cached_property
    def _context_adjusted_outcomes(self) -> OutcomeStatistics:
        head, context = self._fit_context_heads()["extra_cost"], self.training_set.worlds.context
        assert context is not None
        return OutcomeStatistics(self.training_set, predict_head(head, context))

    def _fit_columns(self, outcomes: OutcomeStatistics, candidate: FallbackCandidate) -> dict[str, list[float]]:
        index_price = (self.training_set.price + candidate.extra_price) * candidate.index_price_scale
        return self._fit_outcome_priors(outcomes, index_price, candidate.has_world_samples and not outcomes.is_declared)

    def compute_columns(self, candidate: FallbackCandidate) -> dict[str, Floats]:
        """Return the columns of the priors of `candidate` as arrays, ignoring the context model."""
        return {key: np.array(column) for key, column in self._fit_columns(self.outcomes, candidate).items()}

    def build_priors(self, candidate: FallbackCandidate) -> Priors:
        """Return the beliefs that `candidate` selects, with the fitted fields of its `config` filled in."""
        heads = self._fit_context_heads() if candidate.has_context_model else {}
        heads = {key: head for key, head in heads.items() if key != "log_odds" or candidate.context_weight}
        outcomes = self._context_adjusted_outcomes if "extra_cost" in heads else self.outcomes
        config = candidate.config._replace(
            price=candidate.price_scale * self.training_set.price + candidate.extra_price,
            risk_weight=candidate.config.risk_weight / candidate.price_scale,
            plan_risk_weight=candidate.config.plan_risk_weight / candidate.price_scale,
            infinite_estimate_probability=outcomes.infinite_estimate_probability,
            proof_threshold=outcomes.proof_threshold,
            offer_effort_ratio=self._fit_effort_ratio(self._fit_offer_model()),
        )
        runtime_distribution = None
        if self.training_set.problem.structure.resumable and candidate.outcome_scope != "named":
            forest = self._fit_proximity_forest() if candidate.budget_config.context_weight else None
            runtime_distribution = RuntimeDistribution(*self._fit_runtime_arrays(), candidate.budget_config, forest)
        return Priors(
            self._fit_columns(outcomes, candidate),
            config,
            self._fit_world_samples(outcomes) if candidate.has_world_samples and not outcomes.is_declared else None,
            outcomes.is_pass_or_fail,
            self._fit_offer_model(),
            ContextModel(heads, candidate.context_weight) if heads else None,
            Calibration(*(candidate.host_weight * weight + 0.0 for weight in self._fit_calibration())),  # no -0.0
            runtime_distribution,
            self._fit_expiry_model(),
            self.build_outcome_model(candidate),
        )

    def build_outcome_model(self, candidate: FallbackCandidate) -> OutcomeModel | None:
        """Return the model of outcomes that `candidate` selects, or None if it would add nothing to the priors."""
        offer_model = self._fit_offer_model() if candidate.outcome_scope == "offers" else None
        model = self._fit_outcome_model(offer_model) if offer_model or candidate.outcome_scope == "named" else None
        return model and replace(
            with_pause_quantile(model, candidate.pause_quantile), excess_weight=candidate.excess_weight
        )


def make_index_factory(training: TrainingSet) -> PolicyFactory:
    """Return the factory of the index policy, which has no tree, world samples or context model."""
    return lambda data: data.make_policy(NO_TREE, PriorEstimator(data).build_priors(INDEX_FALLBACK))
