"""The posterior distribution of a solve's feasibility, effort and cost, and the Gittins index that follows from it.

Each of the three is an ordinal reading of a `Latent` variable. Rows that share a key, such as an item, share an
`Effect` on those variables, which assumed-density filtering updates.
"""

import math
from typing import Any

from ..arrays import make_doubles
from .costs import HeuristicCosts
from .forest import ForestArrays
from .risk import RiskParameters

INF = float("inf")
PROBIT_SCALE = math.pi / 8  # E[sigmoid(x)] ≈ sigmoid(mean / sqrt(1 + PROBIT_SCALE × variance)) for a normal x
MAX_LOG_ODDS = 30.0
MAX_VARIANCE_REDUCTION = 0.9  # by one observation, as a fraction
STALE_SHIFT = 0.01  # times √(its row count): the move of an effect at which its rows are evaluated again
EFFORT_TOLERANCE = 1 + 1e-9


def compute_sigmoid(log_odds: float) -> float:
    return 1.0 / (1.0 + math.exp(min(-log_odds, MAX_LOG_ODDS)))


class Regressor:
    """`weights` × inputs + the last weight + the leaves of `forest` + the `key_weights` of a row's keys."""

    def __init__(self, weights: Any, forest: ForestArrays, key_weights: dict[str, float]) -> None:
        self.weights, self.forest, self.key_weights = weights, forest, key_weights

    def predict_value(self, inputs: Any, keys: list[str]) -> float:
        total = self.weights[len(inputs)] + self.forest.sum_leaf_values(inputs)
        for index in range(len(inputs)):
            total += self.weights[index] * inputs[index]
        if self.key_weights:
            for key in keys:
                total += self.key_weights.get(key, 0.0)
        return total


class Effect:
    """A normal random effect. Its `rows` were last evaluated when its mean was `published_mean`."""

    def __init__(self, variance: float) -> None:
        self.variance = self.prior_variance = variance
        self.mean = self.published_mean = 0.0
        self.rows: list[Any] = []


class Latent:
    """The sum of `effects` and logistic noise, scaled so that its prior is the standard logistic distribution."""

    def __init__(self, effects: list[Effect], prior_variance: float) -> None:
        self.effects = effects
        self.scale = self.prior_scale = math.sqrt(1.0 + PROBIT_SCALE * prior_variance)
        self.mean = self.own_shift = 0.0
        self.shifts: list[float] | None = None  # of each effect's mean, by this row's provisional observation

    def update_moments(self) -> None:
        """Read the effects, without the shifts from this row, whose evidence its distribution already has."""
        mean, variance = -self.own_shift, 0.0
        for effect in self.effects:
            mean += effect.mean
            variance += effect.variance
        self.mean, self.scale = mean, math.sqrt(1.0 + PROBIT_SCALE * variance)

    def compute_cdf(self, threshold: float) -> float:
        """Return the probability that the variable is below `threshold`, as of `update_moments`."""
        if abs(threshold) == INF:
            return 1.0 if threshold > 0.0 else 0.0
        return compute_sigmoid((threshold * self.prior_scale - self.mean) / self.scale)

    def observe_interval(self, low: float, high: float, floor: float, is_final: bool) -> float:
        """Condition on evidence whose likelihood is 1 from `low` to `high`, and else `floor`. Return its probability.

        Evidence that is not final moves only the means, and the next evidence replaces it.
        """
        self.update_moments()
        below, above, weight = self.compute_cdf(low), self.compute_cdf(high), 1.0 - floor
        low_density, high_density = below * (1.0 - below), above * (1.0 - above)
        probability = max(floor + weight * (above - below), 1e-12)
        slope = weight * (low_density - high_density) / (self.scale * probability)
        bend = weight * (high_density * (1.0 - 2.0 * above) - low_density * (1.0 - 2.0 * below))
        curvature = max(0.0, slope * slope - bend / (self.scale * self.scale * probability))
        previous, self.shifts, self.own_shift = self.shifts, None if is_final else [], 0.0
        for index in range(len(self.effects)):
            effect = self.effects[index]
            shift = effect.variance * slope
            effect.mean += shift - (previous[index] if previous else 0.0)
            if self.shifts is None:
                effect.variance *= 1.0 - min(effect.variance * curvature, MAX_VARIANCE_REDUCTION)
            else:
                self.shifts.append(shift)
                self.own_shift += shift
        return probability


class EffectTable:
    """One episode's effects on one variable. `variances` is by a key's first character, which is its kind."""

    def __init__(self, variances: dict[str, float]) -> None:
        self.variances = variances
        self.effects: dict[str, Effect] = {}

    def create_latent(self, keys: list[str], row: Any) -> Latent:
        """Return the variable of `row`, which has `keys`."""
        effects, variance = [], 0.0
        for key in keys if self.variances else ():
            effect = self.effects.get(key)
            if effect is None and key[0] in self.variances:
                effect = self.effects[key] = Effect(self.variances[key[0]])
            if effect is not None:
                effect.rows.append(row)
                effects.append(effect)
                variance += effect.prior_variance
        return Latent(effects, variance)


class OutcomeBins:
    """The outcomes of a feasible solve, by group, bin of effort, and bin of cost within that. It is immutable.

    The thresholds, from −infinity to infinity, divide the two variables into bins. `effort_means` and `effort_limits`
    multiply a row's effort, and `costs` its scale. `order` sorts each group's `costs`. A scale above `group_limits[i]`
    is in a later group than i. A solve pauses only at the limit of the bin `first_pause_bin`, or of a later one.
    """

    def __init__(
        self, arrays: dict[str, Any], order: Any, first_pause_bin: int, risk_scale: float, excess_weight: float
    ) -> None:
        self.effort_thresholds, self.cost_thresholds = arrays["effort_thresholds"], arrays["cost_thresholds"]
        self.effort_means, self.effort_limits = arrays["effort_means"], arrays["effort_limits"]
        self.costs, self.group_limits, self.order = arrays["costs"], arrays["group_limits"], order
        self.effort_count, self.cost_count = len(self.effort_thresholds) - 1, len(self.cost_thresholds) - 1
        self.first_pause_bin, self.risk_scale, self.excess_weight = first_pause_bin, risk_scale, excess_weight


class OutcomeRow:
    """A solve costs `base` + `scale` × a bin's cost. It takes `failure_effort` if it is infeasible.

    `horizon` is infinite unless it is resumable, and then bounds the effort of a feasible solve.
    """

    def __init__(self, index: int, keys: list[str], tables: tuple[Any, ...]) -> None:
        self.index, self.is_stale = index, True
        self.base = self.scale = self.log_odds = self.effort = self.failure_effort = self.spent_effort = 0.0
        self.lower_bound, self.horizon = -INF, INF
        self.feasibility, self.effort_latent = tables[0].create_latent(keys, self), tables[1].create_latent(keys, self)
        self.cost_latent = tables[2].create_latent(keys, self)


class OutcomeEvaluator:
    """One episode's workspace. `stale_rows` need `evaluate_row`, since they are new or their effects have moved."""

    def __init__(self, bins: OutcomeBins) -> None:
        self.bins, self.first_bin = bins, 0
        self.effort_weights, self.limits = make_doubles(bins.effort_count, 0.0), make_doubles(bins.effort_count, 0.0)
        self.cost_weights = make_doubles(bins.cost_count, 0.0)
        self.stale_rows: list[OutcomeRow] = []
        self.probability = self.mean_cost = self.heuristic_cost = self.effort = self.limit = self.risk = 0.0

    def _load_bins(self, row: OutcomeRow) -> None:
        """Select the group of `row`, and set the `limits` of its bins of effort."""
        bins, group = self.bins, 0
        while group < len(bins.group_limits) and row.scale > bins.group_limits[group]:
            group += 1
        self.first_bin = group * bins.effort_count
        for index in range(bins.effort_count - 1):
            self.limits[index] = min(row.effort * bins.effort_limits[self.first_bin + index], row.horizon)
        self.limits[bins.effort_count - 1] = row.horizon

    def _find_effort_bin(self, effort: float) -> int:
        """Return the first bin whose limit is at least `effort`, or the number of bins."""
        index = 0
        while index < self.bins.effort_count and self.limits[index] < effort:
            index += 1
        return index

    def _load_weights(self, row: OutcomeRow) -> int:
        """Set the bins' probabilities given the spent effort, and `probability`. Return the first possible bin."""
        bins = self.bins
        self._load_bins(row)
        row.feasibility.update_moments()
        row.effort_latent.update_moments()
        row.cost_latent.update_moments()
        first = self._find_effort_bin(row.spent_effort * EFFORT_TOLERANCE)
        feasible, below = row.feasibility.compute_cdf(row.log_odds), 0.0
        for index in range(bins.cost_count):
            above = row.cost_latent.compute_cdf(bins.cost_thresholds[index + 1])
            self.cost_weights[index], below = above - below, above
        below = row.effort_latent.compute_cdf(bins.effort_thresholds[first])
        factor = feasible / max(1.0 - feasible * below, 1e-300)
        self.probability = factor * (1.0 - below)
        for index in range(bins.effort_count):
            above = row.effort_latent.compute_cdf(bins.effort_thresholds[max(index + 1, first)])
            self.effort_weights[index], below = factor * (above - below), above
        return first

    def _get_cost(self, row: OutcomeRow, cell: int) -> float:
        return max(
            row.base + row.scale * self.bins.costs[self.first_bin * self.bins.cost_count + cell], row.lower_bound
        )

    def _get_weight(self, cell: int) -> float:
        return self.effort_weights[cell // self.bins.cost_count] * self.cost_weights[cell % self.bins.cost_count]

    def _compute_effort(self, row: OutcomeRow, last_bin: int) -> float:
        """Return the expected further effort of a solve that pauses at the limit of `last_bin`."""
        spent, budget, total = row.spent_effort, self.limits[last_bin] - row.spent_effort, 0.0
        for index in range(self.bins.effort_count):
            remaining = row.effort * self.bins.effort_means[self.first_bin + index] - spent
            if spent > 0.0:
                remaining = max(remaining, 0.25 * (self.limits[index] - spent))
            total += self.effort_weights[index] * (min(remaining, budget) if index <= last_bin else budget)
        remaining = row.failure_effort - spent if row.failure_effort >= spent else budget
        return total + (1.0 - self.probability) * min(remaining, budget)

    def evaluate_row(self, row: OutcomeRow, parameters: RiskParameters) -> bool:
        """Set the results for `row`, and return False if it has outlasted its horizon.

        `heuristic_cost` is the minimum, over each `limit` of effort and each set of the cheapest outcomes, of that
        set's mean cost plus the effort cost of reaching it. `effort` is expected up to `limit`. `risk` is the
        probability of infeasibility, plus the expected excess over `heuristic_cost` in units of `risk_scale`.

        A bad outcome also wastes the solves of a plan's other rows. So `heuristic_cost` then gains `excess_weight` ×
        `risk` × `risk_scale`, but no more than its effort cost, which vanishes with the price.
        """
        bins, first = self.bins, self._load_weights(row)
        if first == bins.effort_count:
            return False
        cell_count, offset = bins.effort_count * bins.cost_count, self.first_bin * bins.cost_count
        first_option = bins.effort_count - 1 if row.horizon == INF else max(first, bins.first_pause_bin)
        self.heuristic_cost, max_surcharge = INF, 0.0
        for last_bin in range(bins.effort_count - 1, first_option - 1, -1):
            effort, mass, total = self._compute_effort(row, last_bin), 0.0, 0.0
            for rank in range(cell_count):
                cell = bins.order[offset + rank]
                cost = self._get_cost(row, cell)
                if cost >= self.heuristic_cost:
                    break
                if first * bins.cost_count <= cell < (last_bin + 1) * bins.cost_count:
                    weight = max(self._get_weight(cell), 1e-300)
                    mass += weight
                    total += weight * cost
                    effort_cost = parameters.compute_effort_cost(effort, mass)
                    value = (total / mass if mass > weight else cost) + effort_cost
                    if value < self.heuristic_cost:
                        self.heuristic_cost, self.effort, self.limit = value, effort, self.limits[last_bin]
                        max_surcharge = effort_cost
        total, self.risk = 0.0, 1.0 - self.probability
        for cell in range(first * bins.cost_count, cell_count):
            cost, weight = self._get_cost(row, cell), self._get_weight(cell)
            total += weight * cost
            self.risk += weight * max(0.0, min(1.0, (cost - self.heuristic_cost) / bins.risk_scale))
        self.heuristic_cost += min(bins.excess_weight * self.risk * bins.risk_scale, max_surcharge)
        self.mean_cost = total / self.probability if self.probability > 0.0 else row.base
        return True

    def write_costs(self, rows: list[OutcomeRow], costs: HeuristicCosts) -> None:
        """Give each of `rows` that is open, and has not been paused, its heuristic cost in `costs`."""
        for row in rows:
            if not row.spent_effort and costs.is_open(row.index) and self.evaluate_row(row, costs.risk_parameters):
                costs.set_estimate(row.index, self.heuristic_cost, max(0.0, 1.0 - self.risk), self.effort)

    def take_stale_rows(self) -> list[OutcomeRow]:
        """Return `stale_rows`, and empty it."""
        rows, self.stale_rows = self.stale_rows, []
        for row in rows:
            row.is_stale = False
        return rows

    def _observe_latent(self, latent: Latent, low: float, high: float, floor: float, is_final: bool) -> None:
        latent.observe_interval(low, high, floor, is_final)
        for effect in latent.effects:
            if abs(effect.mean - effect.published_mean) > STALE_SHIFT * math.sqrt(len(effect.rows)):
                effect.published_mean = effect.mean
                for row in effect.rows:
                    if not row.is_stale:
                        row.is_stale = True
                        self.stale_rows.append(row)

    def observe_outcome(self, row: OutcomeRow, cost: float, effort: float) -> None:
        """Condition on the `cost` of `row`, and on its total `effort` unless that is negative."""
        bins = self.bins
        if cost == INF:
            self._observe_latent(row.feasibility, row.log_odds, INF, 0.0, True)
            self._observe_latent(row.effort_latent, -INF, INF, 0.0, True)
            return
        self._load_bins(row)
        self._observe_latent(row.feasibility, -INF, row.log_odds, 0.0, True)
        index = min(self._find_effort_bin(row.effort if effort < 0.0 else effort), bins.effort_count - 1)
        if effort >= 0.0:
            self._observe_latent(
                row.effort_latent, bins.effort_thresholds[index], bins.effort_thresholds[index + 1], 0.0, True
            )
        low, high, min_distance = 0, 0, INF
        for rank in range(bins.cost_count):
            distance = abs(self._get_cost(row, index * bins.cost_count + rank) - cost)
            if distance < min_distance:
                low, min_distance = rank, distance
            if distance == min_distance:
                high = rank + 1
        self._observe_latent(row.cost_latent, bins.cost_thresholds[low], bins.cost_thresholds[high], 0.0, True)

    def observe_pause(self, row: OutcomeRow, spent_effort: float) -> None:
        """Condition on `row` being unfinished after `spent_effort`: it is either infeasible or slow."""
        row.spent_effort = spent_effort
        threshold = self.bins.effort_thresholds[self._load_weights(row)]
        infeasible = 1.0 - row.feasibility.compute_cdf(row.log_odds)
        self._observe_latent(row.feasibility, row.log_odds, INF, 1.0 - row.effort_latent.compute_cdf(threshold), False)
        self._observe_latent(row.effort_latent, threshold, INF, infeasible, False)
