"""Tunes the fallback with each kind of belief that fits the problem, and selects one."""

from dataclasses import replace
from math import inf

from metaplan.compiler_api import NO_TREE, get_graph_master

from ..estimators.context_model import select_context_hyperparameters
from ..estimators.outcome_priors import OutcomeStatistics
from ..estimators.priors import INDEX_FALLBACK, FallbackCandidate, PriorEstimator
from ..estimators.training_set import PolicyFactory, TrainingSet
from .fallback import DEFAULT_TUNING_WORLDS, MAX_TUNING_WORLDS, MOVING_TUNING_WORLDS, FallbackTuner

MAX_NAMED_ROWS = 2000  # that the model of outcomes covers, since each episode evaluates all of them
PATH_EXCESS_WEIGHT = 0.3  # 0 gives the plain index, and 1 about the mean cost
CLEAR_Z_SCORE = 2.5  # varying costs make totals noisy, and the defaults are those of the model's own index


class OutcomeTuner(FallbackTuner):
    """Tunes a fallback whose rows all have the model of outcomes, from the plain index."""

    def tune_all(self) -> FallbackCandidate:
        self.challenge(*(replace(self._best, extra_price=price) for price in self._outcomes.extra_prices))
        self.challenge(*(replace(self._best, price_scale=scale) for scale in (0.6, 1.6)))
        self.challenge(*(self._best.replace_config(risk_weight=f * self._best.config.risk_weight) for f in (0.5, 2.5)))
        self.challenge(replace(self._best, excess_weight=0.0))
        self._tune_pauses()
        return self._best

    def challenge(self, *candidates: FallbackCandidate) -> FallbackCandidate:
        """Return the best candidate, which one of `candidates` replaces only if it is clearly better."""
        self._race.try_candidates(())  # scores the incumbent, since the first race needs no margin
        self._race.try_candidates(candidates, CLEAR_Z_SCORE)
        return self._best


def tune_fallback(training: TrainingSet) -> PolicyFactory:
    """Return a factory of policies with no tree, and with every belief that improves the validation totals."""
    candidate = _select_candidate(training, OutcomeStatistics(training))
    return lambda data: data.make_policy(NO_TREE, PriorEstimator(data).build_priors(candidate))


def _select_candidate(training: TrainingSet, outcomes: OutcomeStatistics) -> FallbackCandidate:
    problem, worlds, objective = training.problem, training.worlds, training.problem.objective_spec
    max_worlds = MAX_TUNING_WORLDS if problem.fallback_only_features else DEFAULT_TUNING_WORLDS
    max_worlds = MOVING_TUNING_WORLDS if objective.moving else max_worlds
    excess_weight = PATH_EXCESS_WEIGHT if get_graph_master(problem.structure.master) else 0.0
    initial = replace(INDEX_FALLBACK, extra_price=outcomes.extra_prices[0], excess_weight=excess_weight)
    has_varying_offers = any(offer.outcome not in (offer.cost, inf) for offer in worlds.iter_offers())
    if has_varying_offers and not problem.structure.size and not objective.moving:
        return OutcomeTuner(training, max_worlds, initial).tune_all()
    use_context = bool(select_context_hyperparameters(outcomes))
    sample_based = FallbackTuner(training, max_worlds, use_context=use_context).tune_all()
    # The model of outcomes cannot schedule for a deadline or an expiry.
    is_eligible = not (outcomes.is_declared or problem.has_offers or objective.moving or problem.is_timed)
    is_variable = outcomes.varying_mask.any() or problem.structure.resumable
    if not (is_eligible and is_variable and problem.structure.size <= MAX_NAMED_ROWS):
        return sample_based
    named = replace(initial, outcome_scope="named")
    # The model of outcomes ignores context, the host's probabilities and intermediate results.
    if use_context or worlds.chances is not None or worlds.curves:
        challenger = replace(named, extra_price=sample_based.extra_price)
        return OutcomeTuner(training, max_worlds, sample_based).challenge(challenger)
    tuner = OutcomeTuner(training, max_worlds, named)
    tuner.tune_all()
    return tuner.challenge(sample_based)
