"""Completion actions, which finish one of a node's candidate plans.

An action selects the candidate with the minimum heuristic cost, stops if it is solved, and otherwise requests its most
urgent sub-problem. It observes only bin indices, so that its decisions can be written as a mini-tree.
"""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

import numpy as np

from metaplan.compiler_api import EXECUTE, FALLBACK, compute_urgency

from ...estimators.training_set import TrainingSet, flatten_plans
from ...problem.worlds import Worlds
from ...simulation.bounds import compute_weitzman_index
from ...utils.arrays import Array, Bools, Floats, Ints, compile_kernel, compute_scale
from ..discretization import bin_sampled_outcomes
from ..greedy_kernels import SOLVED_URGENCY, is_at_most, select_max_urgency
from ..tree_builder import ChildRef, TreeBuilder, make_branching

MAX_BINS = 4
INFEASIBLE_BIN = MAX_BINS + 1


class BinnedWorlds(NamedTuple):
    """Worlds × `PlanCompleter.columns`."""

    bin_index: Array
    cost: Floats
    effort: Floats
    expiry: Floats


class CompletionAction(NamedTuple):
    """Its indices are columns of `BinnedWorlds`. With empty `heuristic_costs`, it executes immediately."""

    plan_offsets: Ints
    plan_indices: Ints
    solved_mask: Bools
    heuristic_costs: Floats
    urgency: Floats


class PlanCompleter:
    def __init__(self, training: TrainingSet) -> None:
        self.training_set, problem = training, training.problem
        # Thesis §6.3.1: only probes and the members of optimal plans are features.
        used = {index for plan in training.rank_optimal_plans() for index in plan} | problem.structure.probes
        self.columns = np.array(sorted(used) or [0])
        self.column_by_index = {index: column for column, index in enumerate(self.columns.tolist())}
        self._bins = [bin_sampled_outcomes(problem, training.worlds, i, MAX_BINS)[0] for i in self.column_by_index]
        self._bin_costs = np.full((INFEASIBLE_BIN + 1, len(self.columns)), inf)
        self._bin_priors = np.zeros(self._bin_costs.shape)
        for column, bins in enumerate(self._bins):
            self._bin_costs[: len(bins), column], self._bin_priors[: len(bins), column] = bins.cost, bins.probability
        self.binned_worlds = self.bin_worlds(training.worlds)
        self._effort_cost = training.price * self.binned_worlds.effort.mean(0)

    def bin_worlds(self, worlds: Worlds) -> BinnedWorlds:
        """Return the `columns` of `worlds`, with each outcome's index in the training set's bins."""
        cost = worlds.cost[:, self.columns]
        indices = [np.searchsorted([edge for _, edge in bins.tests], costs) for bins, costs in zip(self._bins, cost.T)]
        expiry = np.full(cost.shape, inf) if worlds.valid_until is None else worlds.valid_until[:, self.columns]
        bin_index = np.where(cost < inf, np.stack(indices, 1), INFEASIBLE_BIN).astype(np.uint8, order="C")
        return BinnedWorlds(bin_index, *map(np.ascontiguousarray, (cost, worlds.effort[:, self.columns], expiry)))

    def list_actions(self, rows: Ints, solved: Bools, candidates: Sequence[tuple[int, ...]]) -> list[CompletionAction]:
        """Return the actions: execute, complete by Weitzman indices, and complete by mean costs if those differ."""
        offsets, indices = flatten_plans([[self.column_by_index[index] for index in plan] for plan in candidates])
        used, usage = np.unique(indices, return_counts=True)
        bin_index, cost = self.binned_worlds.bin_index[np.ix_(rows, used)], self._bin_costs[:, used]
        counts = np.array([(bin_index == value).sum(0) for value in range(INFEASIBLE_BIN + 1)])
        probability = counts + np.where(solved[used], 0, 2 * self._bin_priors[:, used])
        probability /= probability.sum(0)
        risk, effort_cost = (probability * (cost == inf)).sum(0), np.where(solved[used], 0, self._effort_cost[used])
        weitzman = compute_weitzman_index(cost, probability, effort_cost)
        mean = ((probability * np.where(cost < inf, cost, 0)).sum(0) + effort_cost) / np.maximum(1 - risk, 1e-12)
        urgency, effort = np.zeros(len(solved)), self.binned_worlds.effort[rows[0], used]
        relative_effort = effort / compute_scale(effort)
        urgency[used] = list(map(compute_urgency, risk.tolist(), relative_effort.tolist(), usage.tolist()))
        urgency[solved] = inf  # testing these takes no effort
        actions = [CompletionAction(offsets, indices, solved, np.empty(0), np.empty(0))]
        is_equal = np.allclose(weitzman[weitzman < inf], mean[weitzman < inf], atol=0)
        for values in [weitzman] if is_equal else [weitzman, np.maximum(weitzman, mean)]:
            heuristic_costs = np.zeros(len(solved))
            heuristic_costs[used] = values
            actions.append(CompletionAction(offsets, indices, solved, heuristic_costs, urgency))
        return actions

    def simulate_action(
        self, action: CompletionAction, worlds: BinnedWorlds, rows: Ints
    ) -> tuple[Floats, Floats, Ints]:
        """Return, for each of `rows`, the plan cost, the total effort, and the requested columns padded with -1."""
        arguments = rows, *worlds, self._bin_costs, *action
        return _simulate_completion(*arguments)

    def _augment_worlds(self, action: CompletionAction, rows: Ints) -> BinnedWorlds:
        """Thesis §6.3.2: append copies of the worlds in which one member of the optimal plan has its worst outcome."""
        row_by_plan = {self.training_set.optimal_plans[row]: row for row in rows.tolist()}
        perturbations = [
            (row, column)
            for plan, row in list(row_by_plan.items())[: len(action.plan_offsets)]
            for column in map(self.column_by_index.__getitem__, plan or ())
            if not action.solved_mask[column]
        ]
        sources, columns = np.array(perturbations, dtype=np.int64).reshape(-1, 2).T
        worlds = BinnedWorlds(*(array[np.r_[rows, sources]] for array in self.binned_worlds))
        worst = [INFEASIBLE_BIN if self._bins[c].cost[-1] == inf else len(self._bins[c]) - 1 for c in columns]
        cells = len(rows) + np.arange(len(columns)), columns
        worlds.bin_index[cells], worlds.cost[cells] = worst, self._bin_costs[worst, columns]
        return worlds

    def write_mini_tree(
        self, action: CompletionAction, rows: Ints, builder: TreeBuilder, ref: ChildRef, max_nodes: float
    ) -> None:
        """Write at `ref` the decisions of `action` in the worlds `rows` and in their augmented copies."""
        worlds = self._augment_worlds(action, rows)
        all_rows = np.arange(len(worlds.bin_index))
        plan_cost, _, requests = self.simulate_action(action, worlds, all_rows)
        queue = [(ref, all_rows, 0)]
        for ref, group, depth in queue:
            if (column := int(requests[group[0], depth])) < 0:
                builder.set_child(ref, EXECUTE if (plan_cost[group] < inf).all() else FALLBACK)
            elif len(builder) + MAX_BINS < max_nodes:
                bins = self._bins[column]
                bin_index = np.minimum(worlds.bin_index[group, column], len(bins) - 1)
                subsets = [group[bin_index == value] for value in range(len(bins))]
                counts = [float((subset < len(rows)).sum()) for subset in subsets]  # without the augmented copies
                weights = (counts + bins.probability).tolist()
                split = make_branching(int(self.columns[column]), bins.tests, weights, subsets)
                refs = builder.add_splits(ref, split.tests, split.probabilities, int(sum(counts)), is_mini=True)
                queue += [(child, subset, depth + 1) for child, subset in zip(refs, subsets) if subset.size]


@compile_kernel
def _simulate_completion(
    rows: Ints, bin_index: Array, cost: Floats, effort: Floats, expiry: Floats, bin_costs: Floats,
    offsets: Ints, indices: Ints, solved: Bools, heuristic_costs: Floats, initial_urgency: Floats,
) -> tuple[Floats, Floats, Ints]:  # fmt: skip
    plan_cost, elapsed = np.full(len(rows), np.inf), np.zeros(len(rows))
    requests = np.full((len(rows), min(len(indices), len(solved)) + 1), -1)
    solved_columns = np.flatnonzero(solved)
    for i, row in enumerate(rows):
        is_requested, costs, urgency = np.zeros(len(solved), np.bool_), heuristic_costs.copy(), initial_urgency.copy()
        elapsed[i] = effort[row][solved_columns].sum()
        for step in range(requests.shape[1] if len(heuristic_costs) else 0):
            min_total, choice = np.inf, -1
            for plan in range(len(offsets) - 1):
                total = 0.0
                for column in indices[offsets[plan] : offsets[plan + 1]]:
                    total += costs[column]
                if total < np.inf and is_at_most(total, min_total):
                    candidate = select_max_urgency(indices[offsets[plan] : offsets[plan + 1]], urgency)
                    if candidate < 0 or not is_at_most(min_total, total):
                        min_total, choice = total, candidate
            if choice < 0:
                break
            requests[i, step], is_requested[choice] = choice, True
            costs[choice], urgency[choice] = bin_costs[bin_index[row, choice], choice], SOLVED_URGENCY
            elapsed[i] += 0.0 if solved[choice] else effort[row, choice]
        for plan in range(len(offsets) - 1):
            total = 0.0
            for column in indices[offsets[plan] : offsets[plan + 1]]:
                is_usable = (is_requested[column] or solved[column]) and expiry[row, column] >= elapsed[i]
                total += cost[row, column] if is_usable else np.inf
            plan_cost[i] = min(plan_cost[i], total)
    return plan_cost, elapsed, requests
