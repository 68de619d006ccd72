"""The teacher for sampled worlds, too slow to deploy. It classifies outcomes as good or bad, and in each state:

1. estimates each sub-problem's probability as the fallback does, blended with that in the best-matching worlds;
2. compares the master's best plan with a library of plans, which are scored by their joint probability;
3. stops if the winner is solved. Otherwise, if it is improbable and many worlds are consistent, it selects the test
   that best discriminates between those worlds' plans; or else a sub-problem that is likely to fail and has no detour.
"""

from collections import OrderedDict
from dataclasses import dataclass
from functools import cached_property
from struct import Struct

import numpy as np

from metaplan.compiler_api import (
    EXECUTE,
    FALLBACK,
    OutcomeMatrix,
    PriorArrays,
    RiskParameters,
    SampleUpdater,
    compute_urgency,
)

from ...estimators.priors import DEFAULT_FALLBACK, FallbackCandidate, PriorEstimator
from ...estimators.training_set import TrainingSet
from ...estimators.world_samples import pack_columns, tabulate_test_results
from ...problem.worlds import Worlds
from ...utils import time_limit
from ...utils.arrays import Array, Floats, Ints, clamp_divisor, to_kernel_array
from ..tree_builder import Branching
from . import kernels
from .plan_library import PlanLibrary

MAX_WORLDS = 4096
MAX_BELIEF_CACHE_BYTES = 600e6  # a cached state's children need only an incremental update
# Every result keeps some probability, so that the tree covers unseen worlds. Long sequences of false results are rarer
# than the beliefs predict, because most worlds have a plan.
MIN_TRUE_PROBABILITY, MIN_FALSE_PROBABILITY = 0.05, 0.004
MIN_CONTEXT_PROBABILITY = 1e-6
MIN_VARIANCE = 1e-12  # so that certain sub-problems are still ordered by usage
MAX_REORDER_PROBABILITY = 0.9  # above this, the order of solves matters too little to optimize
MIN_URGENCY_RATIO = 0.4  # of the second most urgent sub-problem to the first, for the two to be compared
MAX_INFORMATIVE_PROBABILITY = 0.95

PackedObservations = bytes  # a sequence of `OBSERVATION_STRUCT`, which is fast to hash and to read
WeightedRows = tuple[Ints, Array]  # the best-matching worlds, and their weights
OBSERVATION_STRUCT = Struct("qq")  # a test index and its result


@dataclass(frozen=True)
class TeacherConfig:
    fallback: FallbackCandidate = DEFAULT_FALLBACK
    blend_weight: float = 0.0  # of the best-matching worlds' probabilities, against the fallback's
    mismatch_decay: float = 3.5  # the decrease of a world's log weight per mismatch
    smoothing: float = 0.05  # the pseudo-count, in worlds, of the fallback's probabilities
    plan_risk_weight: float = 0.0  # as in `FallbackConfig`; 0 disables the library
    plan_risk_exponent: float = 0.5
    marginal_risk_fraction: float = 0.0  # of each sub-problem's risk surcharge, that a plan's score includes
    joint_weight: float = 0.5  # of a plan's frequency in the best-matching worlds, against the product of marginals
    information_weight: float = 0.0  # of discriminating between plans; 0 disables informative tests
    min_support: int = 15  # an informative test requires this many consistent worlds
    exploration_threshold: float = 0.67  # and that the most urgent sub-problem's probability is below this
    detour_exponent: float = 0.3  # on the loss from a sub-problem's failure, in its urgency
    plan_bandwidth: float = 0.0  # the score gap, in solves, that divides a plan's weight by e; 0 uses only the best
    is_independent: bool = False  # disables posterior updates


class TeacherData:
    """The tables of a training set that teachers of all configurations share."""

    def __init__(self, training: TrainingSet) -> None:
        self.training_set = training.select_rows(slice(MAX_WORLDS)) if len(training.worlds) > MAX_WORLDS else training
        self.estimator = PriorEstimator(self.training_set)
        self.outcomes = self.estimator.outcomes
        results, self.context_tests = tabulate_test_results(self.outcomes)
        self.test_results = np.ascontiguousarray(results, dtype=np.uint8)
        self.results_by_test = np.ascontiguousarray(self.test_results.T)
        self.outcome_matrix = OutcomeMatrix(len(results), pack_columns(results), b"")

    @cached_property
    def library(self) -> PlanLibrary:
        """The candidate plans, which only some configurations use."""
        return PlanLibrary(self.outcomes)


def _unpack_observations(state: PackedObservations) -> Ints:
    """Return two rows: the test indices and their results."""
    return np.frombuffer(state, np.int64).reshape(-1, 2).T.copy()


class Teacher:
    def __init__(self, data: TeacherData, config: TeacherConfig) -> None:
        self._data, self._config, self._outcomes = data, config, data.outcomes
        outcomes, problem, fallback = data.outcomes, data.training_set.problem, config.fallback
        self._size = size = problem.structure.size
        columns, price = data.estimator.compute_columns(fallback), data.training_set.price + fallback.extra_price
        self._low_cost, self._high_cost = columns["typical"] + columns["low"], columns["typical"] + columns["high"]
        self._effort = clamp_divisor(np.r_[outcomes.effort, np.zeros(len(data.context_tests))])
        self._effort_cost = price * outcomes.effort
        self._relative_effort = (outcomes.effort / (outcomes.effort.mean() or 1)).tolist()
        self._prior = np.r_[columns["chance"], np.clip(data.results_by_test[size:].mean(1), MIN_CONTEXT_PROBABILITY, 1)]
        self._updater, self._kernel_prior = SampleUpdater(data.outcome_matrix), to_kernel_array(self._prior)
        keys, min_cost = ("typical", "low", "high", "split", "chance", "effort"), problem.dense_master.min_cost
        self._prior_arrays = PriorArrays(to_kernel_array(np.ravel([columns[key] for key in keys], order="F")))
        self._risk = RiskParameters(price, fallback.config.risk_weight, fallback.config.risk_exponent, min_cost)
        lower_bounds = np.minimum.reduce([self._low_cost, self._high_cost, outcomes.good_cost])
        self._master = problem.dense_master.with_lower_bounds(np.maximum(lower_bounds, min_cost))
        self._tests = list(enumerate(outcomes.cost_thresholds.tolist()))
        self._tests += [(size + column, threshold) for column, threshold in data.context_tests]
        self._failure_cost = np.inf if (cost := problem.objective_spec.failure_cost) is None else cost
        self._belief_cache: OrderedDict[PackedObservations, Floats] = OrderedDict()
        # If a good cost can vary, the fallback, which observes it exactly, decides when to stop.
        self._stop_action = FALLBACK if outcomes.varying_mask.any() else EXECUTE

    def _update_belief(self, state: PackedObservations, parent_belief: Floats | None) -> Floats:
        """Return two rows: each test's posterior in `state`, and the updater's state for that test."""
        belief = np.array([self._prior, np.zeros_like(self._prior)]) if parent_belief is None else parent_belief.copy()
        if state and self._config.blend_weight < 1 and not self._config.is_independent:
            tests, results = _unpack_observations(state).tolist()
            posterior, updater_state = to_kernel_array(belief[0]), to_kernel_array(belief[1])
            start = 0 if parent_belief is None else len(tests) - 1
            self._updater.fill_posteriors(posterior, updater_state, self._kernel_prior, tests, results, start)
            belief[:] = posterior, updater_state
        return belief

    def _select_test(self, state: PackedObservations, probability: Floats) -> tuple[int, float, int]:
        """Return the next test index or a leaf code, P(true), and the count of worlds consistent with `state`."""
        data, config, size = self._data, self._config, self._size
        tests, results = _unpack_observations(state)
        mismatches = kernels.count_mismatches(data.results_by_test, tests, results)
        support = len(mismatches) - int(np.count_nonzero(mismatches))
        if config.blend_weight or config.plan_risk_weight:
            rows, weights = worlds = kernels.compute_world_weights(mismatches, config.mismatch_decay)
            sums, mass = kernels.sum_weighted_rows(data.test_results, rows, weights), float(weights.sum())
        if config.blend_weight:
            probability = kernels.blend_probabilities(probability, sums, mass, config.smoothing, config.blend_weight)
        solved, is_good, heuristic_costs = tests[tests < size], results[tests < size], to_kernel_array(np.empty(size))
        self._risk.fill_heuristic_costs(self._prior_arrays, to_kernel_array(probability), heuristic_costs)
        costs = np.asarray(heuristic_costs)
        costs[solved] = np.where(is_good, self._outcomes.good_cost[solved], self._high_cost[solved])
        plan = self._master.find_best_plan(costs)
        if plan is None or len(tests) > 4 * self._outcomes.proof_threshold:
            return FALLBACK, 0.0, support
        if (best_cost := float(costs[plan].sum())) > self._failure_cost:
            return FALLBACK, 0.0, support
        untested = np.ones(len(probability), dtype=bool)
        untested[tests] = False
        can_explore = config.information_weight > 0 and support >= config.min_support
        if config.plan_risk_weight:
            score_all = can_explore or config.plan_bandwidth > 0
            plan, scores, surcharges = self._compare_plans(plan, costs, probability, untested, worlds, score_all)
        usage, effort = self._outcomes.usage_fraction, self._relative_effort
        urgencies = {i: compute_urgency(1 - probability[i], effort[i], usage[i]) for i in plan[untested[plan]].tolist()}
        if (test := max(urgencies, key=urgencies.__getitem__, default=-1)) < 0:
            return self._stop_action, 0.0, support
        if config.plan_risk_weight and config.plan_bandwidth:
            test = self._select_max_usage(plan, scores, probability, untested)
        elif can_explore and probability[test] < config.exploration_threshold:
            test = self._select_max_information(test, surcharges, untested, rows, weights / mass, sums / mass, support)
        elif config.detour_exponent and probability[test] < MAX_REORDER_PROBABILITY:
            test = self._select_bottleneck(test, urgencies, costs, best_cost)
        return test, float(probability[test]), support

    def _select_bottleneck(self, first: int, urgencies: dict[int, float], costs: Floats, best_cost: float) -> int:
        """Of the two most urgent sub-problems, prefer one with no cheap detour: its failure makes the other useless."""
        second = max((index for index in urgencies if index != first), key=urgencies.__getitem__, default=-1)
        if second < 0 or urgencies[second] <= MIN_URGENCY_RATIO * urgencies[first] or not self._effort_cost[first]:
            return first

        def compute_priority(index: int) -> float:
            failed_costs = costs.copy()
            failed_costs[index] = self._high_cost[index]
            loss = max(self._master.compute_best_cost(failed_costs) - best_cost, 0.0) / self._effort_cost[first]
            return float(urgencies[index] * (1 + loss) ** self._config.detour_exponent)

        return max(first, second, key=compute_priority)

    def _compare_plans(
        self, proposal: Ints, costs: Floats, probability: Floats, untested: Array, worlds: WeightedRows, score_all: bool
    ) -> tuple[Ints, Floats, Floats]:
        """Return the best of the library and `proposal`, their scores, and the library's effort and risk surcharges."""
        library, config, unsolved, (rows, weights) = self._data.library, self._config, untested[: self._size], worlds
        can_fail, effort_cost = unsolved & (self._high_cost == np.inf), self._effort_cost * unsolved
        cost, low_cost = costs - effort_cost, self._low_cost[can_fail]
        cost[can_fail] = low_cost + config.marginal_risk_fraction * (cost[can_fail] - low_cost)
        marginals = np.where(can_fail, probability[: self._size], 1).astype(np.float32)
        is_valid = self._data.results_by_test[proposal[can_fail[proposal]]].all(0)[rows]
        joint = np.append(kernels.sum_weighted_rows(library.valid_mask, rows, weights), weights @ is_valid)
        arrays = proposal, cost, effort_cost, np.log(marginals + 1e-12).astype(float), joint.astype(float)
        parameters = config.plan_risk_weight, config.plan_risk_exponent, config.joint_weight, config.smoothing
        offsets, indices = library.offsets, library.indices
        scores, surcharges = kernels.score_plans(
            offsets, indices, *arrays, *parameters, float(weights.sum()), score_all
        )
        best = scores.argmin()
        return proposal if best == len(library) else indices[offsets[best] : offsets[best + 1]], scores, surcharges[:-1]

    def _select_max_usage(self, plan: Ints, scores: Floats, probability: Floats, untested: Array) -> int:
        """Return the uncertain sub-problem that `plan` and the plans with similar `scores` use most, per effort."""
        library, unsolved, gaps = self._data.library, plan[untested[plan]], scores[:-1] - scores.min()
        bandwidth = self._config.plan_bandwidth * float(self._effort_cost[unsolved].mean()) or 1.0
        usage = kernels.compute_plan_usage(library.offsets, library.indices, gaps, bandwidth, self._size)
        usage[unsolved] += 1
        deviation = np.sqrt(np.maximum(probability * (1 - probability), MIN_VARIANCE))
        return int((usage * (untested * deviation / self._effort)[: self._size]).argmax())

    def _select_max_information(
        self, default: int, surcharges: Floats, untested: Array, rows: Ints, weights: Array, mean: Array, support: int
    ) -> int:
        """Return the test with the most usage and between-plan variance per effort in the worlds `rows`."""
        library = self._data.library
        plans = kernels.assign_plans(library.costs, surcharges / library.cost_scale, rows)
        usage, within = kernels.compute_split_statistics(
            self._data.test_results, rows, weights, plans, library.offsets, library.indices
        )
        variance = mean * (1 - mean)
        explained, is_eligible = variance - within, untested & (mean < MAX_INFORMATIVE_PROBABILITY)
        gain = np.where(is_eligible, usage + 4 * self._config.information_weight * explained, 0.0)
        # A context test takes no effort but reduces the support, so its explained variance must be significant.
        degrees_of_freedom = len(np.unique(plans)) - 1
        noise = variance * (degrees_of_freedom + 3 * (2 * degrees_of_freedom) ** 0.5) / support
        gain[self._size :] *= (explained > np.minimum(noise, 0.9 * variance))[self._size :]
        return int((gain / self._effort).argmax()) if gain.max() > 1e-6 else default

    def choose_action(self, state: PackedObservations) -> Branching[PackedObservations] | int:
        """Return the branching or the leaf code for `state`."""
        if len(state) / OBSERVATION_STRUCT.size > self._outcomes.proof_threshold / 4:
            return FALLBACK
        parent_belief = self._belief_cache.get(state[: -OBSERVATION_STRUCT.size])
        belief = self._belief_cache[state] = self._update_belief(state, parent_belief)
        if len(self._belief_cache) * belief.nbytes > MAX_BELIEF_CACHE_BYTES:
            self._belief_cache.popitem(last=False)
        test, probability, support = self._select_test(state, belief[0])
        if test < 0:
            return test
        probability = min(max(probability, MIN_TRUE_PROBABILITY), 1 - MIN_FALSE_PROBABILITY)
        states = [state + OBSERVATION_STRUCT.pack(test, result) for result in (True, False)]
        return Branching([self._tests[test]], [probability, 1 - probability], states, support)

    def simulate_worlds(self, worlds: Worlds, max_steps: float) -> tuple[Floats, Floats] | None:
        """Return the plan cost and the effort in each world, or None after `max_steps` decisions or the time limit."""
        features = worlds.cost if worlds.context is None else np.hstack([worlds.cost, worlds.context])
        plan_cost, effort = np.empty(len(worlds)), np.empty(len(worlds))
        stack: list[tuple[PackedObservations, Floats | None, Ints]] = [(b"", None, np.arange(len(worlds)))]
        while stack:  # worlds with equal observations share a decision
            if (max_steps := max_steps - 1) < 0 or time_limit.is_deadline_exceeded():
                return None
            state, parent_belief, rows = stack.pop()
            belief = self._update_belief(state, parent_belief)
            if (test := self._select_test(state, belief[0])[0]) >= 0:
                feature_index, threshold = self._tests[test]
                results = features[rows, feature_index] <= threshold
                for result, subset in ((True, rows[results]), (False, rows[~results])):
                    if subset.size:
                        stack.append((state + OBSERVATION_STRUCT.pack(test, result), belief, subset))
                continue
            solved = [index for index, _ in OBSERVATION_STRUCT.iter_unpack(state) if index < self._size]
            for row in rows:
                costs = dict(zip(solved, worlds.cost[row, solved].tolist()))
                plan_cost[row] = self._master.compute_best_cost_among(costs)
                effort[row] = worlds.effort[row, solved].sum()
        return plan_cost, effort
