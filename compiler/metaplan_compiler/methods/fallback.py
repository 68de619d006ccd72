"""Tunes the fallback by coordinate search, simulating the real runtime and charging for its decision overhead."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from math import inf

import numpy as np

from metaplan.compiler_api import NO_TREE, BudgetConfig

from ..estimators.priors import (
    DEFAULT_FALLBACK,
    INDEX_FALLBACK,
    JOINT_PATH_FALLBACK,
    RISK_NEUTRAL_FALLBACK,
    FallbackCandidate,
    PriorEstimator,
)
from ..estimators.training_set import TrainingSet
from ..problem.worlds import Worlds
from ..simulation import simulator
from ..utils import time_limit
from ..utils.arrays import Floats
from .racing import ACCEPTANCE_Z_SCORE, EliminationRace, split_stage_rows
from .tail_risk import TailPenalty, has_path_queries, lengthen_queries

MIN_TUNING_WORLDS, MOVING_TUNING_WORLDS, DEFAULT_TUNING_WORLDS, MAX_TUNING_WORLDS = 240, 480, 720, 3000
MAX_QUERY_PASSES = 3  # over the worlds, each with resampled queries
PILOT_EPISODE_COUNT = 60  # to estimate the search steps per episode
STEP_BUDGET = 2e8  # search steps per candidate
MAX_OVERHEAD_RATIO = 8.0  # relative to the search steps of the initial candidate
TIE_Z_SCORE = -0.5  # accepts a candidate that is not clearly worse
STRICT_Z_SCORE = 2.5  # under a deadline, where a few missed episodes dominate the mean
INDEPENDENCE_Z_SCORE = 1.5  # to drop the world samples, without which one obstacle can cost hundreds of solves
EARLY_ELIMINATION_Z_SCORE = 2.0
LONG_QUERY_STRIDE = 2  # every second episode has a long query
PAUSE_QUANTILES = (0.0, 0.4, 0.8)
MAX_LINE_SEARCH_STEPS = 3
MOVING_PRICE_SCALE = 0.2  # the initial `price_scale` where solving overlaps with driving
NO_DEADLINE_BUDGET_CONFIG = BudgetConfig(mismatch_weight=0.3)
DEADLINE_BUDGET_CONFIG = BudgetConfig(mismatch_weight=0.15, risk_exponent=0.35, smoothing=0.6)  # few, long slices

_vary = DEFAULT_FALLBACK.replace_config
JOINT_RISK_PRESETS = (
    JOINT_PATH_FALLBACK,
    _vary(risk_weight=2.0, risk_exponent=0.8, plan_risk_weight=3.0, plan_risk_exponent=0.9, smoothing=2.0),
    _vary(risk_weight=0.4, risk_exponent=0.6, plan_risk_weight=3.0, plan_risk_exponent=0.7, smoothing=0.3),
    _vary(risk_weight=1.5, risk_exponent=0.5, plan_risk_weight=1.0, plan_risk_exponent=0.3, smoothing=10.0),
)
# Plain lazy search: the surcharge is the Weitzman index's, or nearly proportional to −log(probability).
LAZY_SEARCH_PRESETS = (RISK_NEUTRAL_FALLBACK, *(_vary(risk_weight=w, risk_exponent=0.01) for w in (10.0, 30.0)))

Fold = tuple[PriorEstimator, Worlds]  # with its validation worlds


def _make_planner(estimator: PriorEstimator, candidate: FallbackCandidate) -> simulator.Planner:
    return simulator.make_policy_planner(estimator.training_set.make_policy(NO_TREE, estimator.build_priors(candidate)))


def _scale_config(config_field: str, candidate: FallbackCandidate, factor: float) -> FallbackCandidate:
    return candidate.replace_config(**{config_field: getattr(candidate.config, config_field) * factor})


def _scale_context_weight(candidate: FallbackCandidate, factor: float) -> FallbackCandidate:
    return replace(candidate, context_weight=candidate.context_weight * factor)


class FallbackTuner:
    """Validates candidates on up to `max_worlds` episodes, or as many as fit in `STEP_BUDGET`."""

    def __init__(
        self,
        training: TrainingSet,
        max_worlds: int,
        initial: FallbackCandidate | None = None,
        use_context: bool = False,
    ) -> None:
        self._training_set, self._problem, self._objective = training, training.problem, training.problem.objective_spec
        splits = training.generate_folds(max_worlds)
        folds = [(PriorEstimator(data), self._filter_scored_worlds(worlds)) for data, worlds in splits]
        estimator, worlds = folds[0]
        self._outcomes = estimator.outcomes
        self._initial = initial or FallbackCandidate(
            budget_config=DEADLINE_BUDGET_CONFIG if self._objective.deadline < inf else NO_DEADLINE_BUDGET_CONFIG,
            extra_price=self._outcomes.extra_prices[0],
            price_scale=MOVING_PRICE_SCALE if self._objective.moving else 1.0,
            has_context_model=use_context,
        )
        pilot_worlds = self._mix_queries(worlds[:PILOT_EPISODE_COUNT], training.make_rng(2))
        hosts = list(simulator.simulate_worlds(_make_planner(estimator, self._initial), pilot_worlds))
        overheads = [host.decision_overhead for host in hosts]
        self._steps_per_episode = sum(overheads) / simulator.SECONDS_PER_STEP / max(len(overheads), 1) or 1.0
        episode_count = int(min(max_worlds, max(MIN_TUNING_WORLDS, STEP_BUDGET / self._steps_per_episode)))
        self._folds = list(self._repeat_folds(folds, episode_count))
        self._tail_penalty = self._fit_tail_penalty(pilot_worlds, simulator.EpisodeResults.from_hosts(hosts))
        self._race = EliminationRace(self._score_candidate, self._initial, EARLY_ELIMINATION_Z_SCORE)

    @property
    def _best(self) -> FallbackCandidate:
        return self._race.best_candidate

    def _filter_scored_worlds(self, worlds: Worlds) -> Worlds:
        """Drop the worlds that have no plan, unless the objective has `seconds_per_effort` or `failure_cost`."""
        if self._objective.seconds_per_effort is not None or self._objective.failure_cost is not None:
            return worlds
        has_plan = self._problem.compute_best_costs(worlds) < inf
        return worlds[has_plan] if has_plan.any() else worlds

    def _repeat_folds(self, folds: list[Fold], episode_count: int) -> Iterator[Fold]:
        """Yield folds with up to `episode_count` worlds in total, reusing worlds if their queries are random."""
        assigner, rng = self._problem.query_assigner, self._training_set.make_rng(2)
        for pass_index in range(MAX_QUERY_PASSES if assigner.has_random_queries else 1):
            for estimator, worlds in folds:
                if episode_count <= 0 or (pass_index and time_limit.is_deadline_exceeded()):
                    return
                selected = worlds[:episode_count]
                selected = assigner.resample_queries(selected, rng) if pass_index else selected
                yield estimator, self._mix_queries(selected, rng)
                episode_count -= len(worlds)

    def _mix_queries(self, worlds: Worlds, rng: np.random.Generator) -> Worlds:
        return lengthen_queries(self._problem, worlds, rng, LONG_QUERY_STRIDE)

    def _fit_tail_penalty(self, pilot_worlds: Worlds, pilot_results: simulator.EpisodeResults) -> TailPenalty:
        """Return the penalty for the episodes of all folds, which is disabled unless they have path queries."""
        problem, epsilon, batches = self._problem, self._training_set.epsilon, [worlds for _, worlds in self._folds]
        if not has_path_queries(problem) or time_limit.is_deadline_exceeded():
            return TailPenalty(np.zeros(sum(map(len, batches))))
        pilot_totals = pilot_results.compute_totals_with_overhead(problem, epsilon)
        penalty = TailPenalty.fit(problem, epsilon, [pilot_worlds, *batches], pilot_totals)
        return replace(penalty, omniscient_totals=penalty.omniscient_totals[len(pilot_worlds) :])

    def _score_candidate(self, candidate: FallbackCandidate, stage: slice) -> Floats:
        """Return the tail-weighted totals in `stage`, or infinities if `candidate` exceeds `MAX_OVERHEAD_RATIO`."""
        slices = split_stage_rows([len(worlds) for _, worlds in self._folds], stage)
        fold_rows = [range(len(worlds))[rows] for (_, worlds), rows in zip(self._folds, slices)]
        count = sum(map(len, fold_rows))
        hosts = (
            host
            for (estimator, worlds), rows in zip(self._folds, fold_rows)
            if rows
            for host in simulator.simulate_worlds(_make_planner(estimator, candidate), worlds, rows)
        )
        max_steps = inf if candidate == self._initial else MAX_OVERHEAD_RATIO * self._steps_per_episode * count
        results = simulator.EpisodeResults.from_hosts(simulator.limit_search_steps(hosts, max_steps, 0))
        if len(results) < count:
            return np.full(count, inf)
        totals = results.compute_totals_with_overhead(self._problem, self._training_set.epsilon)
        return self._tail_penalty.penalize_totals(totals, stage)

    def _try_values(self, config_field: str, *values: float) -> None:
        self._race.try_candidates(self._best.replace_config(**{config_field: value}) for value in values)

    def _try_factors(self, config_field: str, *factors: float) -> None:
        self._race.try_candidates(_scale_config(config_field, self._best, factor) for factor in factors)

    def _try_offsets(self, config_field: str, step: float) -> None:
        values = (round(getattr(self._best.config, config_field) + offset, 2) for offset in (-step, step))
        self._try_values(config_field, *(value for value in values if 0 < value <= 1))

    def _try_candidate_factors(self, candidate_field: str, *factors: float) -> None:
        changes = [{candidate_field: getattr(self._best, candidate_field) * factor} for factor in factors]
        self._race.try_candidates(replace(self._best, **change) for change in changes)

    def _search_line(self, scale: Callable[[FallbackCandidate, float], FallbackCandidate], *factors: float) -> None:
        """Race the best candidate scaled by each of `factors`, and repeat the winning factor while it improves."""
        for _ in range(MAX_LINE_SEARCH_STEPS):
            factor_by_candidate = {scale(self._best, factor): factor for factor in factors}
            self._race.try_candidates(factor_by_candidate)
            if self._best not in factor_by_candidate:
                return
            factors = (factor_by_candidate[self._best],)

    def _try_without_samples(self, candidates: Iterable[FallbackCandidate]) -> None:
        """Race `candidates` with no world samples, which requires a clear gain, and tune the risk of a winner."""
        incumbent = self._best
        independent = (
            replace(item, has_world_samples=False).replace_config(plan_risk_weight=0.0) for item in candidates
        )
        self._race.try_candidates(independent, INDEPENDENCE_Z_SCORE)
        if self._best != incumbent:
            self._search_line(partial(_scale_config, "risk_weight"), 0.5, 2.0)

    def _try_presets(self, *presets: FallbackCandidate) -> None:
        """Race `presets`, each with the initial candidate's `has_context_model`, `budget_config` and `price_scale`."""
        budgets, scale = self._initial.budget_config, self._initial.price_scale
        candidates = (
            replace(preset, has_context_model=self._initial.has_context_model, budget_config=budgets, price_scale=scale)
            for preset in presets
        )
        self._race.try_candidates(candidates, tolerance=self._tail_penalty.tolerance)

    def tune_all(self) -> FallbackCandidate:
        """Tune every parameter that applies to the problem, and return the best candidate."""
        priced_candidates = [replace(self._initial, extra_price=price) for price in self._outcomes.extra_prices]
        if 0 < len(self._problem.structure.resumable) == self._problem.structure.size:
            self._race.try_candidates(priced_candidates, STRICT_Z_SCORE)
        elif self._outcomes.is_pass_or_fail and not self._problem.is_timed and not self._objective.function:
            self._tune_risk()
        else:
            self._try_presets(*priced_candidates, replace(INDEX_FALLBACK, extra_price=self._initial.extra_price))
            self._try_factors("risk_weight", 0.4, 2.5)
            independent = replace(self._best, has_world_samples=False)
            self._race.try_candidates(replace(independent, index_price_scale=scale) for scale in (1.0, 3.0, 10.0))
        if self._problem.structure.resumable:
            self._tune_budgets()
        if self._objective.moving:
            self._try_factors("hedge_weight", 0.0, 0.6, 1.5)
            self._try_factors("departure_risk_weight", 0.4, 2.5)
            self._try_candidate_factors("price_scale", 0.3, 3.0)
            self._try_values("urgency_decay", 0.6)
        self._tune_predictors()
        self.tune_overhead()
        self._tune_replan_threshold()
        return self._best

    def _tune_risk(self) -> None:
        joint_presets = JOINT_RISK_PRESETS if self._problem.structure.master.supports_joint_risk else ()
        self._try_presets(DEFAULT_FALLBACK, *joint_presets, RISK_NEUTRAL_FALLBACK)
        self.tune_overhead()
        self._search_line(partial(_scale_config, "risk_weight"), 0.5, 2.0)
        if self._best.config.plan_risk_weight:
            self._search_line(partial(_scale_config, "plan_risk_weight"), 0.5, 2.0)
            self._try_offsets("plan_risk_exponent", 0.2)
            self._try_factors("smoothing", 0.3, 3.0)
        self._try_offsets("risk_exponent", 0.2)
        self._try_without_samples([self._best, replace(self._best, config=INDEX_FALLBACK.config)])

    def _tune_budgets(self) -> None:
        z_score = STRICT_Z_SCORE if self._objective.deadline < inf else ACCEPTANCE_Z_SCORE
        grid = {"mismatch_weight": (1.0, 0.03), "risk_exponent": (1.0, 0.6, 0.35), "smoothing": (0.0, 0.3, 0.6)}
        for field, values in grid.items():
            configs = [self._best.budget_config._replace(**{field: value}) for value in values]
            self._race.try_candidates([replace(self._best, budget_config=config) for config in configs], z_score)
        if not self._problem.is_timed:
            self._try_candidate_factors("price_scale", 0.5, 2.0)

    def _tune_predictors(self) -> None:
        """Tune the weights of the host's probabilities, the offers' model and the context model."""
        worlds = self._training_set.worlds
        if worlds.chances is not None:
            self._race.try_candidates(replace(self._best, host_weight=weight) for weight in (0.0, 0.4, 0.7))
        if self._problem.has_offers:
            self._tune_pauses()
            self._race.try_candidates([replace(self._best, outcome_scope="none")], STRICT_Z_SCORE)
        if self._best.has_context_model:
            self._tune_context_model()

    def _tune_pauses(self) -> None:
        """Let the model of outcomes pause solves, if that is clearly better than running each to its end."""
        has_named_rows = self._best.outcome_scope == "named" and self._problem.structure.resumable
        if has_named_rows or any(offer.resumable for offer in self._training_set.worlds.iter_offers()):
            candidates = (replace(self._best, pause_quantile=quantile) for quantile in PAUSE_QUANTILES)
            self._race.try_candidates(candidates, STRICT_Z_SCORE)

    def _tune_context_model(self) -> None:
        """Tune its weight, race plain lazy searches on its probabilities, and drop it unless it helps."""
        self._search_line(_scale_context_weight, 0.6, 1.4)
        unweighted = replace(self._best, context_weight=1.0)
        lazy_searches = (
            unweighted.replace_config(risk_weight=preset.config.risk_weight, risk_exponent=preset.config.risk_exponent)
            for preset in (LAZY_SEARCH_PRESETS if self._outcomes.is_pass_or_fail else ())
        )
        self._try_without_samples([unweighted, *lazy_searches])
        self._race.try_candidates([replace(self._best, has_context_model=False)], TIE_Z_SCORE)

    def _tune_replan_threshold(self) -> None:
        """Lower `replan_threshold` while the totals tie, since that saves searches even where they have no price."""
        for threshold in (0.3, 0.1) if self._outcomes.is_pass_or_fail else ():
            if self._best.config.replan_threshold > threshold:
                self._race.try_candidates([self._best.replace_config(replan_threshold=threshold)], TIE_Z_SCORE)
                if self._best.config.replan_threshold > threshold:
                    return

    def tune_overhead(self) -> FallbackCandidate:
        """Try candidates with less decision overhead, if `seconds_per_effort` prices it, and return the best."""
        if self._objective.seconds_per_effort is not None and self._outcomes.is_pass_or_fail:
            self._try_values("replan_threshold", 0.5, 0.0)
            marginal = self._best.replace_config(plan_risk_weight=0.0)
            self._race.try_candidates([marginal, replace(marginal, has_world_samples=False)])
            self._try_values("replan_threshold", 0.0)
        return self._best
