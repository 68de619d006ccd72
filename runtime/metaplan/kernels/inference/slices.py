"""Gittins indices and effort budgets of resumable solves, from their traces in the training worlds."""

from math import exp
from typing import Any

from ..arrays import make_doubles

INF = float("inf")
MISMATCH_WEIGHT = 1e-3  # weight factor of a world that disagrees on whether there is an incumbent
MAX_CHECKPOINT_DISTANCE = 4  # between two end checkpoints that count as matching


class SolveTraces:
    """The trace of each resumable solve in each training world, discretized at effort `checkpoints`.

    Cell c = solve × world_count + world ends at checkpoint `ends[c]`, or len(checkpoints) if it is censored. Its
    improvements are (checkpoint `points[i]`, `costs[i]`) for i in range(offsets[c], offsets[c + 1]).
    """

    def __init__(self, world_count: int, checkpoints: Any, ends: Any, offsets: Any, points: Any, costs: Any) -> None:
        self.world_count = world_count
        self.checkpoints = checkpoints
        self.end_checkpoint = ends
        self.offsets = offsets
        self.point_checkpoint = points
        self.point_cost = costs

    def find_next_checkpoint(self, spent: float) -> int:
        """Return the index of the first checkpoint after the `spent` effort, or their count if there is none."""
        index = 0
        while index < len(self.checkpoints) and self.checkpoints[index] <= spent * (1 + 1e-9):
            index += 1
        return index

    def reweight_worlds(
        self, weights: Any, row: int, spent: float, has_cost: bool, is_done: bool, factor: float
    ) -> None:
        """Multiply by `factor` the `weights` of worlds where solve `row` differs at `spent` in either flag."""
        start = self.find_next_checkpoint(spent)
        for world in range(self.world_count):
            cell = row * self.world_count + world
            first, end = self.offsets[cell], self.end_checkpoint[cell]
            had_cost = first < self.offsets[cell + 1] and (is_done or self.point_checkpoint[first] < start)
            if had_cost != has_cost or (abs(end - start) > MAX_CHECKPOINT_DISTANCE if is_done else end < start):
                weights[world] *= factor


class SliceEvaluator:
    """Working memory for `find_best_slice`, which sets `budget`, `probability`, `effort` and `heuristic_cost`.

    With e the expected effort of a budget, `heuristic_cost` is the minimum over budgets of
      best_cost + E[cost change] + price × e, if there is an incumbent;
      (E[cost; success] + price × scale × (e / scale)^exponent) / P(success), otherwise.
    The latter is the Gittins index for exponent = 1; a lower exponent favours long slices. `budget` minimizes effort
    per unit of improvement or of success probability, and is 0 if no slice improves on `best_cost`.
    """

    def __init__(self, traces: SolveTraces, price: float, exponent: float, scale: float, smoothing: float) -> None:
        self.traces = traces
        self.effort_price = price
        self.effort_exponent = exponent
        self.effort_scale = scale
        self.smoothing = smoothing  # fraction of each histogram bin that is shifted to the next
        size = len(self.traces.checkpoints) + 1
        self.end_weight = make_doubles(size, 0.0)
        self.solution_weight = make_doubles(size, 0.0)
        self.cost_change = make_doubles(size, 0.0)
        self.budget = self.probability = self.effort = self.heuristic_cost = 0.0

    def _build_histograms(self, weights: Any, solve: int, start: int, best_cost: float, bandwidth: float) -> float:
        """Accumulate terminations, first solutions and cost changes by checkpoint, and return the total weight."""
        traces, total = self.traces, 0.0
        for step in range(len(self.end_weight)):
            self.end_weight[step] = self.solution_weight[step] = self.cost_change[step] = 0.0
        for world in range(traces.world_count):
            cell = solve * traces.world_count + world
            if traces.end_checkpoint[cell] < start:
                continue
            point, cost, weight = traces.offsets[cell], INF, weights[world]
            while point < traces.offsets[cell + 1] and traces.point_checkpoint[point] < start:
                cost = traces.point_cost[point]
                point += 1
            if (cost < INF) != (best_cost < INF):
                weight *= MISMATCH_WEIGHT
                if cost < INF:
                    continue
            elif cost < INF and bandwidth > 0.0:
                weight *= MISMATCH_WEIGHT + exp(-abs(cost - best_cost) / bandwidth)
            total += weight
            self.end_weight[traces.end_checkpoint[cell]] += weight
            while point < traces.offsets[cell + 1]:
                if cost < INF:
                    self.cost_change[traces.point_checkpoint[point]] += weight * (traces.point_cost[point] - cost)
                elif best_cost == INF:
                    self.solution_weight[traces.point_checkpoint[point]] += weight
                    self.cost_change[traces.point_checkpoint[point]] += weight * traces.point_cost[point]
                cost = traces.point_cost[point]
                point += 1
        return total

    def _smooth_histogram(self, histogram: Any, start: int) -> None:
        for step in range(start, len(histogram) - 2):
            moved = self.smoothing * histogram[step]
            histogram[step] -= moved
            histogram[step + 1] += moved

    def find_best_slice(
        self, weights: Any, solve: int, spent: float, best_cost: float, bandwidth: float, max_budget: float
    ) -> None:
        """Evaluate budgets up to `max_budget`. Worlds are weighted by exp(−|their cost − best_cost| / bandwidth)."""
        checkpoints, start = self.traces.checkpoints, self.traces.find_next_checkpoint(spent)
        total = self._build_histograms(weights, solve, start, best_cost, bandwidth)
        self.budget, self.heuristic_cost = 0.0, best_cost
        if total <= 0.0:
            return
        if self.smoothing > 0.0:
            self._smooth_histogram(self.end_weight, start)
            self._smooth_histogram(self.solution_weight, start)
            self._smooth_histogram(self.cost_change, start)
        previous, survival, effort, success, change, min_ratio = spent, 1.0, 0.0, 0.0, 0.0, INF
        for step in range(start, len(checkpoints)):
            limit = checkpoints[step] if checkpoints[step] - spent < max_budget else spent + max_budget
            fraction = (limit - previous) / (checkpoints[step] - previous) / total
            effort += (survival - 0.5 * self.smoothing * fraction * self.end_weight[step]) * (limit - previous)
            survival -= fraction * self.end_weight[step]
            success += fraction * self.solution_weight[step]
            change += fraction * self.cost_change[step]
            previous = limit
            scale = self.effort_scale
            scaled_effort = scale * (effort / scale) ** self.effort_exponent if effort > 0.0 else 0.0
            if best_cost < INF:
                index = best_cost + change + self.effort_price * effort
                ratio = effort / -change if change < 0.0 else INF
            else:
                index = (change + self.effort_price * scaled_effort) / success if success > 0.0 else INF
                ratio = scaled_effort / success if success > 0.0 else INF
            if index < self.heuristic_cost:
                self.heuristic_cost = index
            if ratio < min_ratio:
                min_ratio, self.budget, self.effort = ratio, limit - spent, effort
                self.probability = success if best_cost == INF and success < 1.0 else 1.0
            if limit < checkpoints[step]:
                break
        if not self.heuristic_cost < best_cost:
            self.budget = 0.0
