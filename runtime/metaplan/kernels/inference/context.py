"""Combines predictions from an episode's context with the posterior from its outcomes."""

from math import exp, log
from typing import Any

from ..arrays import make_doubles
from .posterior import PosteriorUpdater

MAX_PROBABILITY = 0.999  # keeps the odds finite, so that an odds ratio below 1 has an effect
MAX_LOG_ODDS_OFFSET = 12.0
MIN_LOG_LIKELIHOOD_RATIO = -7.0  # of the outcomes with and without context; below it, the odds are not adjusted
MIN_LIKELIHOOD = 0.01  # added to both likelihoods, to bound the influence of one outcome
OUTPUT_STEPS = 60  # step cost of one network output


class ContextUpdater(PosteriorUpdater):
    """Adjusts the posterior of `inner`, and the costs and efforts, by optional `ClampedOutputs`.

    logit(posterior) = logit(inner posterior) + host_log_odds + log_odds_weight × log_odds.
    """

    def __init__(self, inner: PosteriorUpdater, priors: Any) -> None:
        PosteriorUpdater.__init__(self)
        self.inner = inner
        self.priors = priors
        self.log_odds: Any = None
        self.log_odds_weight = 1.0
        self.host_log_odds: dict[int, float] = {}
        self.odds_ratios = make_doubles(len(priors), 0.0)  # 0 means not yet computed
        self.log_likelihood_ratio = 0.0

    def get_total_steps(self) -> int:
        return self.step_count + self.inner.get_total_steps()

    def get_cache_key(self) -> Any:
        is_missing = self.log_odds is None, self.cost_offsets is None, self.log_efforts is None, not self.host_log_odds
        return self.inner.get_cache_key(), is_missing

    def get_odds_ratio(self, subproblem: int) -> float:
        """Return the factor on the odds of `subproblem`, or 1 once the outcomes have contradicted the context."""
        if self.log_likelihood_ratio < MIN_LOG_LIKELIHOOD_RATIO:
            return 1.0
        if self.odds_ratios[subproblem] == 0.0:
            offset = self.host_log_odds.get(subproblem, 0.0) if self.host_log_odds else 0.0
            if self.log_odds is not None:
                offset += self.log_odds_weight * self.log_odds.compute_output(subproblem)
                self.step_count += OUTPUT_STEPS
            self.odds_ratios[subproblem] = exp(max(-MAX_LOG_ODDS_OFFSET, min(MAX_LOG_ODDS_OFFSET, offset)))
        return self.odds_ratios[subproblem]

    def apply_context(self, subproblem: int, probability: float) -> float:
        ratio = self.get_odds_ratio(subproblem)
        if ratio == 1.0:
            return probability
        if probability > MAX_PROBABILITY and ratio < 1.0:
            probability = MAX_PROBABILITY
        return probability * ratio / (probability * ratio + (1.0 - probability))

    def compute_posterior(self, subproblem: int, prior: float) -> float:
        return self.apply_context(subproblem, self.inner.compute_posterior(subproblem, prior))

    def observe_outcome(self, variable: int, value: bool) -> None:
        baseline = self.inner.compute_posterior(variable, self.priors[variable])
        adjusted = self.apply_context(variable, baseline)
        if not value:
            baseline, adjusted = 1.0 - baseline, 1.0 - adjusted
        self.log_likelihood_ratio += log((adjusted + MIN_LIKELIHOOD) / (baseline + MIN_LIKELIHOOD))
        self.inner.observe_outcome(variable, value)

    def get_max_posterior(self, subproblem: int, prior: float) -> float:
        if self.host_log_odds or (self.log_odds is not None and self.log_odds.row_indices[subproblem] >= 0):
            return 1.0
        return self.inner.get_max_posterior(subproblem, prior)
