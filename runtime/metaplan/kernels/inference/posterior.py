"""The posterior probability of a good outcome, estimated from the training worlds that match the observations.

Conditioning on every observation would soon leave no world. Each sub-problem is therefore conditioned on observations
in decreasing order of marginal chi-squared, skipping the conditionally insignificant. Arrival order has no effect.
"""

from math import exp
from typing import Any

from ..arrays import copy_into, make_doubles, make_ints
from .bitsets import BitMatrix

MIN_MARGINAL_CHI_SQUARED = 8.0  # over all worlds, for an observation to be ranked
MIN_CONDITIONAL_CHI_SQUARED = 2.0  # over the remaining worlds, for an observation to be conditioned on
MAX_RANKED = 24  # observations per sub-problem
RANKING_STRIDE = MAX_RANKED + 1  # the extra entry receives the observation that an insertion evicts
INITIAL_OBSERVATIONS, INITIAL_RANKINGS = 32, 64  # array capacities
FILTER_STEPS, CONDITION_STEPS = 4, 12  # step costs per observation
EXCLUDED = -1  # sentinel in `processed_counts`


def compute_chi_squared(total: float, positives: float, matches: float, joint: float) -> float:
    """Return Pearson's chi-squared of the 2×2 table with totals `positives` and `matches`, and overlap `joint`."""
    denominator = positives * (total - positives) * (matches * (total - matches))
    determinant = joint * total - positives * matches
    return determinant * determinant * total / denominator if denominator > 0 else 0.0


class PosteriorUpdater:
    """Maintains one episode's posteriors. This base class ignores observations, and returns the priors."""

    def __init__(self) -> None:
        self.step_count = 0  # in the units of `StepCounter`
        self.cost_offsets: Any = None  # `ClampedOutputs` of the context model, if it has that head
        self.log_efforts: Any = None

    def observe_outcome(self, variable: int, value: bool) -> None:
        """Condition on a binary variable. Variable i < n is whether sub-problem i had a good outcome."""

    def compute_posterior(self, subproblem: int, prior: float) -> float:
        """Return the probability of a good outcome for `subproblem`, given its `prior` and the observations."""
        return prior

    def get_max_posterior(self, subproblem: int, prior: float) -> float:
        """Return an upper bound on `compute_posterior` that holds for any observations."""
        return prior

    def apply_context(self, subproblem: int, probability: float) -> float:
        """Adjust a `probability` that was estimated from the training worlds alone by the episode's context."""
        return probability

    def get_cost_offset(self, subproblem: int) -> float:
        """Return what the context adds to the cost of `subproblem`."""
        return 0.0 if self.cost_offsets is None else self.cost_offsets.compute_output(subproblem)

    def get_effort_factor(self, subproblem: int) -> float:
        """Return the context's factor on the effort of `subproblem`."""
        return 1.0 if self.log_efforts is None else exp(self.log_efforts.compute_output(subproblem))

    def get_cache_key(self) -> Any:
        """Return a key such that one policy's updaters with equal keys give equal `compute_lower_bounds`."""
        return type(self)

    def get_total_steps(self) -> int:
        """Return the step count of this updater and of any that it wraps."""
        return self.step_count


class OutcomeMatrix:
    """For each binary variable, bitsets of the worlds where it is `observed` and where it is `positive`.

    Rows are padded to whole bytes. Variables beyond the last row of `observed` are observed in every world.
    """

    def __init__(self, world_count: int, positive: bytes, observed: bytes) -> None:
        row_bytes = (world_count + 7) // 8
        self.world_count = world_count
        all_worlds = (b"\xff" * (world_count // 8) + bytes([(1 << world_count % 8) - 1]))[:row_bytes]
        self.row_bytes = row_bytes
        self.variable_count = len(positive) // row_bytes
        self.partial_row_count = len(observed) // row_bytes
        self.positive = BitMatrix(self.variable_count, row_bytes, positive)
        self.observed = BitMatrix(self.partial_row_count + 1, row_bytes, observed + all_worlds)
        self.positive_counts = make_ints(self.variable_count, 0)
        self.observed_counts = make_ints(self.variable_count, 0)
        for variable in range(self.variable_count):
            row = self.get_observed_row(variable)
            self.observed_counts[variable] = self.observed.intersect_rows(
                row, self.observed, row, self.observed, self.partial_row_count
            )
            self.positive_counts[variable] = self.positive.intersect_rows(
                variable, self.positive, variable, self.observed, row
            )

    def get_observed_row(self, variable: int) -> int:
        """Return the row of `observed` that applies to `variable`."""
        return variable if variable < self.partial_row_count else self.partial_row_count


class SampleUpdater(PosteriorUpdater):
    """Updates each posterior lazily, from a *ranking*: the sub-problem's observations with the highest chi-squared."""

    def __init__(self, matrix: OutcomeMatrix) -> None:
        PosteriorUpdater.__init__(self)
        self.matrix = matrix
        self.observation_count = 0
        self.observed_variables = make_ints(INITIAL_OBSERVATIONS, 0)
        self.match_counts = make_ints(INITIAL_OBSERVATIONS, 0)
        self.matching_worlds = BitMatrix(INITIAL_OBSERVATIONS, matrix.row_bytes)
        self.candidates = make_ints(INITIAL_OBSERVATIONS, 0)
        self.candidate_scores = make_doubles(INITIAL_OBSERVATIONS, 0.0)
        self.processed_counts = make_ints(matrix.variable_count, 0)
        self.ranking_index = make_ints(matrix.variable_count, 0)  # 0 means none: ranking 0 is scratch space
        self.ranking_count = 1
        self.ranking_sizes = make_ints(INITIAL_RANKINGS, 0)
        self.posterior = make_doubles(INITIAL_RANKINGS, 0.0)
        self.min_scores = make_doubles(INITIAL_RANKINGS, MIN_MARGINAL_CHI_SQUARED)  # to change each posterior
        self.ranked_observations = make_ints(INITIAL_RANKINGS * RANKING_STRIDE, 0)
        self.ranked_scores = make_doubles(INITIAL_RANKINGS * RANKING_STRIDE, 0.0)
        self.remaining_worlds = BitMatrix(2, matrix.row_bytes)

    def observe_outcome(self, variable: int, value: bool) -> None:
        matrix = self.matrix
        if variable >= matrix.variable_count or self.processed_counts[variable] == EXCLUDED:
            return
        positives = matrix.positive_counts[variable]
        count = positives if value else matrix.observed_counts[variable] - positives
        if not 0 < count < matrix.world_count:
            return
        if self.observation_count == len(self.observed_variables):
            self._grow_observations()
        row, worlds = self.observation_count, self.matching_worlds
        if value:
            worlds.intersect_rows(row, matrix.positive, variable, matrix.positive, variable)
        else:
            observed_row = matrix.get_observed_row(variable)
            worlds.intersect_rows(row, matrix.observed, observed_row, matrix.observed, matrix.partial_row_count)
            worlds.subtract_row(row, matrix.positive, variable)
        self.observed_variables[row] = variable
        self.match_counts[row] = count
        self.observation_count += 1

    def exclude_row(self, subproblem: int) -> None:
        """Fix the sub-problem's posterior at its prior, and ignore its outcome."""
        self.processed_counts[subproblem] = EXCLUDED

    def get_max_posterior(self, subproblem: int, prior: float) -> float:
        return 1.0 if self._is_variable(subproblem) else prior

    def _is_variable(self, subproblem: int) -> bool:
        return (
            subproblem < self.matrix.variable_count
            and 0 < self.matrix.positive_counts[subproblem] < self.matrix.observed_counts[subproblem]
            and self.processed_counts[subproblem] != EXCLUDED
        )

    def compute_posterior(self, subproblem: int, prior: float) -> float:
        if not self._is_variable(subproblem):
            return prior
        ranking = self.ranking_index[subproblem]
        if self.processed_counts[subproblem] < self.observation_count:
            count = self._filter_observations(subproblem, self.processed_counts[subproblem], self.observation_count, 0)
            self.processed_counts[subproblem] = self.observation_count
            if count and not ranking:
                ranking = self.ranking_index[subproblem] = self._allocate_ranking()
            if self._rank_candidates(ranking, count):
                self._condition_posterior(subproblem, ranking, prior)
        return self.posterior[ranking] if ranking else prior

    def fill_posteriors(
        self, posteriors: Any, min_scores: Any, priors: Any, variables: Any, values: Any, known_count: int
    ) -> None:
        """Update `posteriors`, which reflect the first `known_count` of `variables` and `values`, to reflect them all.

        `min_scores`, initially 0, holds the chi-squared below which an observation cannot change each posterior.
        For the compiler, which visits states in arbitrary order: it invalidates the state of `compute_posterior`.
        """
        self.observation_count = first_new = 0
        for index in range(len(variables)):
            self.observe_outcome(variables[index], values[index])
            if index < known_count:
                first_new = self.observation_count
        for subproblem in range(self.matrix.variable_count):
            if not self._is_variable(subproblem):
                continue
            count = self._filter_observations(subproblem, first_new, self.observation_count, 0)
            if count > 1 or (count and self.candidate_scores[0] >= min_scores[subproblem]):
                self.ranking_sizes[0], self.min_scores[0] = 0, MIN_MARGINAL_CHI_SQUARED
                self._rank_candidates(0, self._filter_observations(subproblem, 0, first_new, count))
                self._condition_posterior(subproblem, 0, priors[subproblem])
                posteriors[subproblem] = self.posterior[0]
                last_score = self.ranked_scores[MAX_RANKED - 1] if self.ranking_sizes[0] == MAX_RANKED else 0.0
                min_scores[subproblem] = max(self.min_scores[0], last_score)

    def _filter_observations(self, subproblem: int, start: int, stop: int, count: int) -> int:
        """Append the significant observations in [start, stop) to the `count` candidates, and return the new count."""
        positive, observed, matching = self.matrix.positive, self.matrix.observed, self.matching_worlds
        total, positives = self.matrix.observed_counts[subproblem], self.matrix.positive_counts[subproblem]
        is_partial = subproblem < self.matrix.partial_row_count
        self.step_count += FILTER_STEPS * (stop - start) * (1 + is_partial)
        for row in range(start, stop):
            matches = matching.count_common(row, observed, subproblem) if is_partial else self.match_counts[row]
            score = compute_chi_squared(total, positives, matches, matching.count_common(row, positive, subproblem))
            self.candidates[count] = row  # written unconditionally, to avoid a mispredicted branch
            self.candidate_scores[count] = score
            count += score > MIN_MARGINAL_CHI_SQUARED
        return count

    def _rank_candidates(self, ranking: int, count: int) -> bool:
        """Insert `count` candidates into `ranking`, and return whether its posterior may have changed."""
        is_stale = False
        for index in range(count):
            score = self.candidate_scores[index]
            if self._insert_ranked(ranking, self.candidates[index], score) and score >= self.min_scores[ranking]:
                is_stale = True
        return is_stale

    def _insert_ranked(self, ranking: int, observation: int, score: float) -> bool:
        """Insert `observation` in order of (−score, variable), and return whether it is among the top `MAX_RANKED`."""
        start = ranking * RANKING_STRIDE
        index = start + self.ranking_sizes[ranking]
        while index > start and self.ranked_scores[index - 1] <= score:
            previous_score, previous = self.ranked_scores[index - 1], self.ranked_observations[index - 1]
            if previous_score == score and self.observed_variables[previous] < self.observed_variables[observation]:
                break
            self.ranked_scores[index], self.ranked_observations[index] = previous_score, previous
            index -= 1
        self.ranked_scores[index], self.ranked_observations[index] = score, observation
        self.ranking_sizes[ranking] = min(self.ranking_sizes[ranking] + 1, MAX_RANKED)
        return index < start + MAX_RANKED

    def _condition_posterior(self, subproblem: int, ranking: int, prior: float) -> None:
        """Filter the worlds by each ranked observation. Each step sets p = (positive matches + p) / (matches + 1)."""
        matrix = self.matrix
        row = 0  # `remaining_worlds` is double-buffered: each observation is tested in row 1 - row
        total = self.remaining_worlds.intersect_rows(
            row, matrix.observed, matrix.get_observed_row(subproblem), matrix.observed, matrix.partial_row_count
        )
        positives, probability, min_score = matrix.positive_counts[subproblem], prior, MIN_MARGINAL_CHI_SQUARED
        for index in range(ranking * RANKING_STRIDE, ranking * RANKING_STRIDE + self.ranking_sizes[ranking]):
            self.step_count += CONDITION_STEPS
            matches = self.remaining_worlds.intersect_rows(
                1 - row, self.remaining_worlds, row, self.matching_worlds, self.ranked_observations[index]
            )
            if matches == total:
                continue
            joint = self.remaining_worlds.count_common(1 - row, matrix.positive, subproblem)
            if compute_chi_squared(total, positives, matches, joint) > MIN_CONDITIONAL_CHI_SQUARED:
                row = 1 - row
                total, positives = matches, joint
                probability = (joint + probability) / (matches + 1)
                if positives == 0 or positives == total:
                    min_score = self.ranked_scores[index]  # all remaining worlds agree, so lower scores have no effect
                    break
        self.posterior[ranking] = probability
        self.min_scores[ranking] = min_score

    def _allocate_ranking(self) -> int:
        if self.ranking_count == len(self.ranking_sizes):
            size = 4 * self.ranking_count
            self.ranking_sizes = copy_into(self.ranking_sizes, make_ints(size, 0))
            self.posterior = copy_into(self.posterior, make_doubles(size, 0.0))
            self.min_scores = copy_into(self.min_scores, make_doubles(size, MIN_MARGINAL_CHI_SQUARED))
            self.ranked_observations = copy_into(self.ranked_observations, make_ints(size * RANKING_STRIDE, 0))
            self.ranked_scores = copy_into(self.ranked_scores, make_doubles(size * RANKING_STRIDE, 0.0))
        self.ranking_count += 1
        return self.ranking_count - 1

    def _grow_observations(self) -> None:
        size = 4 * self.observation_count
        self.observed_variables = copy_into(self.observed_variables, make_ints(size, 0))
        self.match_counts = copy_into(self.match_counts, make_ints(size, 0))
        self.candidates = make_ints(size, 0)
        self.candidate_scores = make_doubles(size, 0.0)
        matching = BitMatrix(size, self.matrix.row_bytes)
        for observation in range(self.observation_count):
            matching.intersect_rows(observation, self.matching_worlds, observation, self.matching_worlds, observation)
        self.matching_worlds = matching
