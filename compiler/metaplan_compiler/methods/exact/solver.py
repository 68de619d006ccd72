"""The metalevel MDP, solved by backward induction over every information state (thesis §3.6, §6.1)."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import reduce
from math import inf, log10, prod

import numpy as np
import psutil

from metaplan import Policy
from metaplan.compiler_api import EXECUTE, GIVE_UP, MAX_NODES

from ...estimators.priors import INDEX_FALLBACK, PriorEstimator
from ...estimators.training_set import PolicyFactory, TrainingSet
from ...problem.definition import enumerate_plans
from ...utils import time_limit
from ...utils.arrays import Array, Bools, Floats, Ints
from ...utils.errors import ProblemError
from ...utils.progress import create_progress_bar
from ..discretization import OutcomeBins, bin_declared_outcomes, bin_sampled_outcomes
from ..tree_builder import Branching, make_branching, unroll_tree
from .kernels import find_best_subproblem, propagate_plan_costs, run_backward_induction
from .resumable import build_resumable_policy, is_tractable

MAX_FLOAT64_STATES = 500_000_000  # above this, values are stored in single precision
MAX_TIMED_STATES = 20_000_000  # with a deadline, expiry times or correlated outcomes
TARGET_SAMPLED_STATES = 2_000_000  # sampled outcomes get fewer bins until the table is this small
MAX_SUBPROBLEMS = 32
MIN_STATES_PER_SECOND = 20_000_000  # a conservative estimate of the kernels' throughput
MIN_ROW_SIZE = 50  # states
BLOCK_SIZE = 40_000  # the states whose stopping costs are computed together, within the CPU cache


def tune_exact(training: TrainingSet) -> PolicyFactory:
    """Return the policy factory; raise `ProblemError` if the resumable solves of `training` are not tractable."""
    problem = training.problem
    if problem.structure.resumable and not is_tractable(training):
        raise ProblemError(f"{problem.name} has too many run times or unsupported features for exact; use lookahead")
    return build_resumable_policy if problem.structure.resumable else _build_policy


def compute_state_limit() -> float:
    """Return the largest state count that fits in the remaining time, since the kernels cannot be interrupted."""
    return max(MIN_STATES_PER_SECOND * time_limit.get_remaining_seconds(), BLOCK_SIZE)


def count_states(training: TrainingSet) -> float:
    """Return the number of information states, or infinity above `MAX_SUBPROBLEMS` sub-problems."""
    if training.problem.structure.size > MAX_SUBPROBLEMS:
        return inf
    return prod(len(bins) + 1 for bins in _bin_outcomes(training)[0])


def _bin_outcomes(training: TrainingSet) -> tuple[list[OutcomeBins], Ints | None]:
    """Return each sub-problem's bins and, for sampled worlds, the bin of each outcome."""
    problem, worlds, indices = training.problem, training.worlds, range(training.problem.structure.size)
    if problem.worlds is None:
        return bin_declared_outcomes(problem), None
    for max_bins in (16, 8, 6, 4, 3, 2):
        columns = [bin_sampled_outcomes(problem, worlds, index, max_bins, max(2, max_bins // 2)) for index in indices]
        if prod(len(bins) + 1 for bins, _ in columns) <= TARGET_SAMPLED_STATES:
            break
    return [bins for bins, _ in columns], np.stack([labels for _, labels in columns], 1)


def _make_size_error(training: TrainingSet, size: str) -> ProblemError:
    return ProblemError(f"{training.problem.name} is too large for exact: it has {size}; use --method lookahead")


def _require_capacity(training: TrainingSet) -> None:
    """Raise `ProblemError` if the table would exceed the limits on states or memory."""
    problem, state_count, free_bytes = training.problem, count_states(training), psutil.virtual_memory().available
    if state_count == inf:
        size = f"at least 10^{int(problem.structure.size * log10(2))} states"
    elif problem.is_timed and state_count > MAX_TIMED_STATES:
        size = f"{state_count:.3g} states, over the limit of {MAX_TIMED_STATES:.3g} for a timed problem"
    elif (byte_count := state_count * (8 if state_count <= MAX_FLOAT64_STATES else 4)) > 0.9 * free_bytes:
        size = f"{state_count:.3g} states, which need {byte_count / 1e9:,.1f} GB of {free_bytes / 1e9:,.1f} GB free"
    else:
        return
    raise _make_size_error(training, size)


def _reduce_outer(operation: np.ufunc, columns: Sequence[Array], initial: float) -> Array:
    """Return a value for each state, by reducing one entry of each digit's column. The first digit is the lowest."""
    return reduce(lambda lower, column: operation.outer(column, lower).ravel(), columns, np.array([initial]))


class _ValueTable:
    """The value of every information state. `kernels` describes the layout."""

    def __init__(self, training: TrainingSet) -> None:
        self.training_set, self.problem, self.objective = training, training.problem, training.problem.objective_spec
        self.bins, labels = _bin_outcomes(training)
        self.radix = np.array([len(bins) + 1 for bins in self.bins])
        self.stride = np.cumprod([1, *self.radix[:-1]])
        self.row_digits = int((self.stride < MIN_ROW_SIZE).sum())
        self.state_count = prod(self.radix.tolist())
        self.effort = training.worlds.effort.mean(0)
        self.plans = enumerate_plans(self.problem, any(bins.cost[0] < 0 for bins in self.bins)) or []
        self.state_probabilities = self._estimate_joint_probabilities(labels)
        self.slack = np.empty(0)
        dtype = np.float64 if self.state_count <= MAX_FLOAT64_STATES else np.float32
        self.values = np.full(self.state_count, inf, dtype)
        self._tolerance = 32 * float(np.finfo(self.values.dtype).eps)
        self.weights = np.zeros((len(self.bins), self.radix.max()), dtype)
        for row, bins in zip(self.weights, self.bins):
            row[: len(bins)] = bins.probability if self.state_probabilities is None else 1.0
        # A negligible surcharge on effort breaks ties toward less effort.
        magnitudes = np.abs(np.concatenate([bins.cost for bins in self.bins]))
        scale = min(magnitudes[(magnitudes > 0) & (magnitudes < inf)], default=1.0)
        self.tie_break_price = scale / (self.effort.sum() or 1) * (1e-9 if dtype is np.float64 else 1e-4)
        # Charging effort per solve, where that is equivalent, avoids computing the spent effort of every state.
        self.is_additive = self.objective.kind == "linear" and self.state_probabilities is None
        self.solve_prices = ((training.price + self.tie_break_price) * self.effort * self.is_additive).astype(dtype)

    def _estimate_joint_probabilities(self, labels: Ints | None) -> Floats | None:
        """Return the empirical state probabilities, shrunk toward independence; or None to assume independence."""
        if labels is None or self.state_count > MAX_TIMED_STATES:
            return None
        states, counts = np.unique(labels @ self.stride, return_counts=True)
        prior = _reduce_outer(np.multiply, [np.r_[bins.probability, 1.0] for bins in self.bins], 1.0)
        strengths = len(labels) * np.geomspace(1e-4, 1e2, 13)  # of the prior, scored by leave-one-out log-likelihood
        scores = [counts @ np.log((counts - 1 + s * prior[states]) / (len(labels) - 1 + s)) for s in strengths]
        if max(scores) < scores[-1] + 3:
            return None
        mass, strength = np.zeros(self.state_count), strengths[np.argmax(scores)]
        mass[states] = counts
        for radix, stride in zip(self.radix, self.stride):
            view = mass.reshape(-1, radix, stride)
            view[:, -1] = view[:, :-1].sum(1)
        return (mass + strength * prior) / (len(labels) + strength)  # type: ignore[no-any-return]

    def _compute_spent_effort(self, indices: range) -> Floats:
        return _reduce_outer(np.add, [np.r_[np.full(len(self.bins[i]), self.effort[i]), 0.0] for i in indices], 0.0)

    def _fill_plan_costs(self) -> None:
        """Write each plan's cost to the states that have solved only it and any row digits, then propagate it."""
        row_costs = {i: np.zeros(self.radix[i]) for i in range(self.row_digits)}
        for plan in self.plans:
            costs = row_costs | {i: self.bins[i].cost for i in plan}
            offsets = [(np.arange(len(cost)) - len(self.bins[i])) * self.stride[i] for i, cost in costs.items()]
            states = self.state_count - 1 + _reduce_outer(np.add, offsets, 0)
            self.values[states] = np.minimum(self.values[states], _reduce_outer(np.add, list(costs.values()), 0.0))
        propagate_plan_costs(self.values, self.radix, self.stride, self.row_digits)

    def _fill_timed_plan_costs(self) -> None:
        """Also set `slack`: like the runtime, start no solve that outlasts the best plan's expiry or the deadline."""
        now = self._compute_spent_effort(range(len(self.bins))) * (1 - 1e-12)
        best_expiry = np.full(self.state_count, -inf)
        for plan in self.plans:
            costs = [np.r_[b.cost, inf] if i in plan else np.zeros(len(b) + 1) for i, b in enumerate(self.bins)]
            times = [np.r_[b.expiry, inf] if i in plan else np.full(len(b) + 1, inf) for i, b in enumerate(self.bins)]
            expiry = _reduce_outer(np.minimum, times, self.objective.deadline)
            cost = np.where(expiry >= now, _reduce_outer(np.add, costs, 0.0), inf)
            np.maximum(best_expiry, expiry, out=best_expiry, where=cost == self.values)
            np.copyto(best_expiry, expiry, where=cost < self.values)
            np.minimum(self.values, cost, out=self.values)
        self.slack = np.where(self.values < inf, best_expiry - now + 1e-12 * self.effort.max(), inf)
        self.slack[now >= self.objective.deadline * (1 - 1e-11)] = -1.0

    def _compute_infeasible_mask(self) -> Bools:
        """Return, for each bitset of infeasible sub-problems, whether it intersects every plan."""
        bitsets = np.arange(1 << len(self.bins))
        is_infeasible = np.ones(len(bitsets), dtype=bool)
        for plan in self.plans:
            is_infeasible &= bitsets & sum(1 << index for index in plan) != 0
        return is_infeasible

    def _fill_stopping_costs(self) -> None:
        """Replace each state's plan cost by the objective's total for stopping there."""
        size, requires_proof = len(self.bins), self.objective.failure_cost is None
        split = max(int(np.searchsorted(self.stride, BLOCK_SIZE)) - 1, 1) if self.state_count > BLOCK_SIZE else size
        digit_ranges = range(split), range(split, size)
        inner_effort, outer_effort = map(self._compute_spent_effort, digit_ranges)
        bits = [np.r_[bins.cost == inf, 0].astype(int) << i for i, bins in enumerate(self.bins)]
        inner_bits, outer_bits = (_reduce_outer(np.add, [bits[i] for i in indices], 0) for indices in digit_ranges)
        is_infeasible = self._compute_infeasible_mask() if requires_proof and any(map(np.any, bits)) else None
        if self.is_additive and requires_proof and is_infeasible is None:
            return
        blocks, epsilon = self.values.reshape(len(outer_effort), -1), self.training_set.epsilon

        def fill_blocks(block_indices: Ints) -> None:
            for index in block_indices:
                cost = blocks[index].astype(float)
                effort = np.zeros(1) if self.is_additive else inner_effort + outer_effort[index]
                total = self.objective.compute_totals(cost, effort, epsilon) + self.tie_break_price * effort
                if requires_proof:  # of infeasibility, in order to stop without a plan
                    is_proved = False if is_infeasible is None else is_infeasible[inner_bits + outer_bits[index]]
                    total[(cost == inf) & np.logical_not(is_proved)] = inf
                blocks[index] = total

        chunks = np.array_split(np.arange(len(blocks)), min(len(blocks), 200))
        with ThreadPoolExecutor(psutil.cpu_count()) as pool:
            list(create_progress_bar("computing stopping costs", pool.map(fill_blocks, chunks), len(chunks)))

    def compute_values(self) -> None:
        self._fill_timed_plan_costs() if self.problem.is_timed else self._fill_plan_costs()
        self._fill_stopping_costs()
        if self.state_probabilities is not None:
            self.values *= self.state_probabilities
        run_backward_induction(*self._kernel_arguments, self.row_digits)

    @property
    def _kernel_arguments(self) -> tuple[Array, Ints, Ints, Array, Array, Floats, Floats]:
        return self.values, self.radix, self.stride, self.weights, self.solve_prices, self.effort, self.slack

    def choose_action(self, state: int, _: float) -> Branching[int] | int:
        if (index := find_best_subproblem(*self._kernel_arguments, state, self._tolerance)) < 0:
            return EXECUTE if self.objective.failure_cost is None or self._has_plan(state) else GIVE_UP
        bins, stride, joint = self.bins[index], int(self.stride[index]), self.state_probabilities
        successors = list(range(state - len(bins) * stride, state, stride))
        if joint is None:
            return make_branching(index, bins.tests, bins.probability.tolist(), successors)
        branching = make_branching(index, bins.tests, (joint[successors] / joint[state]).tolist(), successors)
        return replace(branching, support=round(joint[state] * len(self.training_set.worlds)))

    def _has_plan(self, state: int) -> bool:
        digits = (state // self.stride % self.radix).tolist()
        is_usable = [digit < len(bins) and bins.cost[digit] < inf for digit, bins in zip(digits, self.bins)]
        return any(all(is_usable[index] for index in plan) for plan in self.plans)


def _build_policy(training: TrainingSet) -> Policy:
    _require_capacity(training)
    try:
        table = _ValueTable(training)
        table.compute_values()
    except MemoryError:
        raise _make_size_error(training, f"{count_states(training):.3g} states, which do not fit in memory") from None
    tree = unroll_tree(table.choose_action, table.state_count - 1, training, MAX_NODES)
    notes = []
    if time_limit.is_deadline_exceeded() or len(tree) + 2 > (inf if training.max_nodes is None else training.max_nodes):
        notes.append("A limit on nodes or time may have cut the tree short, and then the policy is not optimal.")
    if lossy_count := sum(bins.is_lossy for bins in table.bins):
        notes.append(
            f"The continuous outcomes of {lossy_count} sub-problems were binned, so the policy is not exactly optimal."
        )
    if training.problem.worlds is not None and table.state_probabilities is None:
        notes.append("The outcomes were treated as independent.")
    if training.worlds.context is not None or training.worlds.estimates is not None:
        notes.append("exact does not use context or estimates; lookahead and dtmp do.")
    if table.values.itemsize == 4:
        notes.append("Values were kept in single precision, to fit in memory.")
    return training.make_policy(tree, PriorEstimator(training).build_priors(INDEX_FALLBACK), *notes)
