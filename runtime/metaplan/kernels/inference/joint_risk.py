"""The joint probability that a path is feasible, updated as A* extends it.

Where arcs fail together, the product of their marginals is far too low. So each arc's probability is estimated from
the training worlds that are nearest to the evidence and in which the path so far is feasible.
"""

from typing import Any

from ..arrays import copy_into, make_doubles, make_ints
from .bitsets import BitMatrix
from .costs import HeuristicCosts
from .posterior import SampleUpdater
from .risk import RiskParameters

INF = float("inf")


class NearestWorlds:
    """Row k of `within_distance` has the training worlds that contradict at most k observations of `updater`."""

    def __init__(self, updater: SampleUpdater) -> None:
        self.updater = updater
        self.within_distance = BitMatrix(1, updater.matrix.row_bytes)
        self.processed_count = -1
        self.min_distance = 0

    def update_distances(self) -> None:
        """Process the new observations, and set `min_distance` to the first row that is not empty."""
        updater, matrix = self.updater, self.updater.matrix
        if self.processed_count < 0 or updater.observation_count >= self.within_distance.row_count:
            self.within_distance = BitMatrix(len(updater.observed_variables) + 1, matrix.row_bytes)
            self.within_distance.union_row(0, matrix.observed, matrix.partial_row_count)
            self.processed_count = self.min_distance = 0
        within, matching = self.within_distance, updater.matching_worlds
        for observation in range(self.processed_count, updater.observation_count):
            within.union_row(observation + 1, matrix.observed, matrix.partial_row_count)
            for row in range(observation, self.min_distance, -1):
                within.intersect_rows(row, within, row, matching, observation)
                within.union_row(row, within, row - 1)
            if within.intersect_rows(self.min_distance, within, self.min_distance, matching, observation) == 0:
                self.min_distance += 1
        self.processed_count = updater.observation_count

    def find_nearest_worlds(self, count: int) -> list[tuple[int, int]]:
        """Return up to `count` worlds, each with how many more observations it contradicts than the nearest does."""
        self.update_distances()
        within, min_distance, worlds = self.within_distance, self.min_distance, []
        for row in range(min_distance, self.processed_count + 1):
            for world in range(self.updater.matrix.world_count):
                if within.has_bit(row, world) and (row == min_distance or not within.has_bit(row - 1, world)):
                    worlds.append((world, row - min_distance))
                    if len(worlds) == count:
                        return worlds
        return worlds

    def is_good_outcome(self, column: int, world: int) -> bool:
        """Return whether `world` has a good outcome in the sample `column`, which is negative for none."""
        return column >= 0 and self.updater.matrix.positive.has_bit(column, world)

    def compute_world_costs(self, world: int, costs: HeuristicCosts) -> Any:
        """Return each row's cost in `world`. A row that is solved or has no sample keeps its bound in `costs`."""
        result = copy_into(costs.lower_bound, make_doubles(len(costs.lower_bound), INF))
        values = result
        for index in range(len(values)):
            column = costs.sample_columns[index]
            if column >= 0 and values[index] < INF and costs.is_open(index):
                base_cost = costs.risk_parameters.clamp_cost(costs.prior_arrays.base_cost[column])
                values[index] = base_cost if self.is_good_outcome(column, world) else INF
        return result


class JointRisk:
    """One episode's model of a path's risk. `smoothing` is the pseudo-count, in worlds, of an arc's marginal."""

    def __init__(self, updater: SampleUpdater, risk_parameters: RiskParameters, smoothing: float) -> None:
        self.nearest, self.risk_parameters, self.smoothing = NearestWorlds(updater), risk_parameters, smoothing


class PathLabels:
    """For each node, the best path's sum of heuristic costs, joint probability, risk cost and feasible worlds."""

    def __init__(self, node_count: int, row_bytes: int) -> None:
        self.row_bytes = row_bytes
        self.path_cost = make_doubles(node_count, 0.0)
        self.probability = make_doubles(node_count, 1.0)
        self.risk_cost = make_doubles(node_count, 0.0)
        self.world_counts = make_ints(node_count, 0)
        self.valid_worlds = BitMatrix(node_count, row_bytes)
        self.new_path_cost = self.new_probability = self.new_risk_cost = 0.0

    def init_source(self, node: int, costs: HeuristicCosts, risk: JointRisk) -> None:
        """Label `node` with the empty path, for a search under `costs` and `risk`."""
        self.costs, self.joint_risk, self.positive = costs, risk, risk.nearest.updater.matrix.positive
        risk.nearest.update_distances()
        within, row = risk.nearest.within_distance, risk.nearest.min_distance
        self.world_counts[node] = self.valid_worlds.intersect_rows(node, within, row, within, row)
        self.path_cost[node] = self.risk_cost[node] = 0.0
        self.probability[node] = 1.0

    def evaluate_extension(self, tail: int, arc: int, limit: float) -> float:
        """Return the cost of the path to `tail` extended by `arc`, or any value over `limit` if it exceeds that."""
        self.new_path_cost = self.path_cost[tail] + self.costs.evaluate_cost(arc)
        self.new_probability, self.new_risk_cost = self.probability[tail], self.risk_cost[tail]
        probability = self.costs.success_probability
        if probability < 1.0 and self.new_path_cost + self.new_risk_cost <= limit:
            column = self.costs.sample_columns[arc]
            if column >= 0 and self.world_counts[tail]:
                count, smoothing = float(self.world_counts[tail]), self.joint_risk.smoothing
                fraction = self.valid_worlds.count_common(tail, self.positive, column) / count
                fraction = self.costs.updater.apply_context(column, fraction)
                probability = (fraction * count + smoothing * probability) / (count + smoothing)
            self.new_probability *= probability
            failure_count = self.joint_risk.risk_parameters.compute_expected_failures(self.new_probability)
            self.new_risk_cost = self.joint_risk.risk_parameters.effort_price * failure_count
        return self.new_path_cost + self.new_risk_cost

    def accept_extension(self, head: int) -> None:
        """Label `head` with the extension that was last evaluated."""
        self.path_cost[head] = self.new_path_cost
        self.probability[head] = self.new_probability
        self.risk_cost[head] = self.new_risk_cost

    def finalize_node(self, head: int, tail: int, arc: int) -> None:
        """Compute the feasible worlds of `head`, whose best path ends with `arc` from `tail`."""
        self.costs.evaluate_cost(arc)
        worlds, column = self.valid_worlds, self.costs.sample_columns[arc]
        if self.costs.success_probability < 1.0 and column >= 0:
            self.world_counts[head] = worlds.intersect_rows(head, worlds, tail, self.positive, column)
        else:
            self.world_counts[head] = worlds.intersect_rows(head, worlds, tail, worlds, tail)
