"""The empirical runtime distribution of resumable solves, and the effort budgets derived from it."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from math import inf
from typing import Any, NamedTuple

from ..kernels.arrays import make_doubles, to_doubles, to_ints
from ..kernels.inference.slices import SliceEvaluator, SolveTraces
from ..numerics import MAX_MAGNITUDE
from ..serialization.fields import Fields, pack_array
from ..state.episode_state import EpisodeState, PausedSolve
from .forest import Forest, flatten_forest, pack_forest, unpack_regression_tree

MAX_RUNTIME_SAMPLES, MAX_CHECKPOINTS = 2048, 255
PROXIMITY_EXPONENT = 1.5  # above 1, it concentrates the weight on the nearest worlds
OPTIMISTIC_PRICE_FACTOR = 0.25  # multiplies the effort price in the decision to give up
EXTRAPOLATED_PROBABILITY = 0.01  # that doubling the effort succeeds, if no training solve did
MAX_HORIZON_MULTIPLE = 64  # spent effort / longest training solve, at which the budget becomes infinite
_NOT_STARTED = PausedSolve()
_CONFIG_MINIMUMS = {"mismatch": 0.01, "likeness": 0.0, "exponent": 0.01, "blur": 0.0}  # by stored key, in field order
_TYPECODES = {"checkpoints": "d", "end": "B", "first": "i", "at": "B", "cost": "d", "spread": "d"}


class BudgetConfig(NamedTuple):
    mismatch_weight: float = 1.0  # multiplies a world's weight for each solve whose trace differs from the observed one
    context_weight: float = 0.9  # fraction of the total weight that `ProximityForest` assigns
    risk_exponent: float = 1.0  # the `exponent` of `SliceEvaluator`
    smoothing: float = 0.0  # the `smoothing` of `SliceEvaluator`


class ProximityForest:
    """Weights training worlds by random-forest proximity to a context. `leaves` is a flat trees × worlds matrix."""

    def __init__(self, forest: Forest, leaves: Sequence[int], default_context: Sequence[float]) -> None:
        self.forest, self.leaves, self.default_context = forest, tuple(leaves), tuple(default_context)
        self._trees, world_count = flatten_forest(forest), len(leaves) // len(forest)
        self._worlds_by_leaf: list[list[int]] = []
        for tree, (_, values) in enumerate(forest):
            offset = len(self._worlds_by_leaf)
            self._worlds_by_leaf += [[] for _ in values]
            for world in range(world_count):
                self._worlds_by_leaf[offset + leaves[tree * world_count + world]].append(world)

    def __reduce__(self) -> tuple[Any, ...]:
        return ProximityForest, (self.forest, self.leaves, self.default_context)

    def add_weights(self, weights: Any, context: Mapping[int, float], total: float) -> None:
        """Distribute `total` over `weights` in proportion to (Σ 1 / size of each shared leaf)^PROXIMITY_EXPONENT."""
        features = to_doubles(context.get(index, default) for index, default in enumerate(self.default_context))
        proximities: dict[int, float] = {}
        for tree in range(len(self.forest)):
            worlds = self._worlds_by_leaf[self._trees.find_leaf(tree, features)]
            for world in worlds:
                proximities[world] = proximities.get(world, 0.0) + 1 / len(worlds)
        normalizer = sum(proximity**PROXIMITY_EXPONENT for proximity in proximities.values())
        for world, proximity in proximities.items():
            weights[world] += total * proximity**PROXIMITY_EXPONENT / normalizer

    def pack(self) -> dict[str, object]:
        """Return the values by stored key."""
        arrays = {"leaves": pack_array("i", self.leaves), "usual": pack_array("d", self.default_context)}
        return {"trees": pack_forest(self.forest), **arrays}

    @staticmethod
    def unpack(fields: Fields, world_count: int, context_size: int) -> "ProximityForest":
        """Invert `pack`; raise `ArtifactError` if `fields` is invalid for `world_count` and `context_size`."""
        trees = fields.get_value("trees", list)
        forest = [unpack_regression_tree(Fields(tree, "trees"), context_size) for tree in trees]
        leaves = fields.get_array("leaves", "i", world_count * len(forest), 0)
        is_valid = all(leaf < len(forest[index // world_count][1]) for index, leaf in enumerate(leaves))
        fields.require_valid(forest and is_valid, "leaves", "must be non-empty, and index the leaves of `trees`")
        return ProximityForest(forest, leaves, fields.get_array("usual", "d", context_size))


class RuntimeDistribution:
    """`arrays` holds, by stored key, the arguments of `SolveTraces` and each solve's cost bandwidth ("spread")."""

    def __init__(
        self, world_count: int, arrays: Mapping[str, Any], config: BudgetConfig, forest: ProximityForest | None
    ) -> None:
        self.world_count, self.arrays, self.config, self.proximity_forest = world_count, dict(arrays), config, forest
        checkpoints, costs = to_doubles(arrays["checkpoints"]), to_doubles(arrays["cost"])
        ends, offsets, points = (to_ints(arrays[key]) for key in ("end", "first", "at"))
        self.traces = SolveTraces(world_count, checkpoints, ends, offsets, points, costs)
        self.horizon: float = arrays["checkpoints"][-1]

    def __reduce__(self) -> tuple[Any, ...]:
        return RuntimeDistribution, (self.world_count, self.arrays, self.config, self.proximity_forest)

    def pack(self) -> dict[str, object]:
        """Return the values by stored key."""
        arrays = {key: pack_array(typecode, self.arrays[key]) for key, typecode in _TYPECODES.items()}
        config, forest = dict(zip(_CONFIG_MINIMUMS, self.config, strict=True)), self.proximity_forest
        return {"worlds": self.world_count, **arrays, **config, "neighbours": forest and forest.pack()}

    @staticmethod
    def unpack(fields: Fields, solve_count: int, context_size: int) -> "RuntimeDistribution":
        """Invert `pack`; raise `ArtifactError` if `fields` is invalid for `solve_count` and `context_size`."""
        world_count = fields.get_index("worlds", MAX_RUNTIME_SAMPLES + 1, 1)
        checkpoints = fields.get_array("checkpoints", "d", None, 1 / MAX_MAGNITUDE, MAX_MAGNITUDE)
        is_valid = 0 < len(checkpoints) <= MAX_CHECKPOINTS and all(low < high for low, high in pairwise(checkpoints))
        fields.require_valid(is_valid, "checkpoints", f"must be 1 to {MAX_CHECKPOINTS} strictly increasing efforts")
        costs = fields.get_array("cost", "d", None, -MAX_MAGNITUDE, MAX_MAGNITUDE)
        arrays = {
            "checkpoints": checkpoints,
            "end": fields.get_array("end", "B", solve_count * world_count, 0, len(checkpoints)),
            "first": fields.get_array("first", "i", solve_count * world_count + 1, 0, len(costs)),
            "at": fields.get_array("at", "B", len(costs), 0, len(checkpoints)),
            "cost": costs,
            "spread": fields.get_array("spread", "d", solve_count, 0, MAX_MAGNITUDE),
        }
        config = BudgetConfig(*(fields.get_number(key, minimum, 1) for key, minimum in _CONFIG_MINIMUMS.items()))
        forest = None
        if fields.has_value("neighbours"):
            forest = ProximityForest.unpack(fields.get_section("neighbours"), world_count, context_size)
        return RuntimeDistribution(world_count, arrays, config, forest)


class SolveSlice(NamedTuple):
    budget: float  # 0 if the solve is not worth resuming
    heuristic_cost: float  # includes the cost of effort
    probability: float
    effort: float


def extrapolate_slice(mean_cost: float, spent: float, horizon: float, price: float) -> SolveSlice:
    """Return a slice that doubles the `spent` effort of a solve, so that the number of slices is logarithmic."""
    effort = max(spent, horizon)
    budget = inf if spent >= MAX_HORIZON_MULTIPLE * horizon else max(spent, horizon / MAX_HORIZON_MULTIPLE)
    cost = mean_cost + price * (effort + spent) / EXTRAPOLATED_PROBABILITY
    return SolveSlice(budget, cost, EXTRAPOLATED_PROBABILITY, effort)


class BudgetScheduler:
    """Computes the next slice of each resumable sub-problem in `indices`, for one episode."""

    def __init__(
        self,
        distribution: RuntimeDistribution,
        indices: Sequence[int],
        state: EpisodeState,
        mean_costs: Sequence[float],
        effort_limit: float,
    ) -> None:
        self._distribution, self._config, self._state = distribution, distribution.config, state
        self._mean_costs, self._effort_limit = mean_costs, effort_limit
        self._rows = {subproblem: row for row, subproblem in enumerate(indices)}
        forest, world_count = distribution.proximity_forest, distribution.world_count
        context_weight = self._config.context_weight if forest and state.context else 0.0
        self._initial_weights = make_doubles(world_count, (1 - context_weight) / world_count)
        if forest and context_weight:
            forest.add_weights(self._initial_weights, state.context, context_weight)
        self._cache: dict[tuple[object, ...], SolveSlice] = {}

    def _compute_weights(self) -> Any:
        state, traces, weights = self._state, self._distribution.traces, self._initial_weights[:]
        if (penalty := self._config.mismatch_weight) < 1:
            for subproblem in sorted(self._rows.keys() & {*state.paused, *state.observations}):
                observation, spent = state.observations.get(subproblem), state.get_spent_effort(subproblem)
                row, has_cost = self._rows[subproblem], state.get_cost(subproblem) < inf
                if observation is None:
                    traces.reweight_worlds(weights, row, spent, has_cost, False, penalty)
                elif observation.effort is not None:
                    traces.reweight_worlds(weights, row, spent + observation.effort, has_cost, True, penalty)
        return weights

    def compute_slices(self, price: float, elapsed: float, is_optimistic: bool = False) -> dict[int, SolveSlice]:
        """Return the next slice of each open solve by index, at the `price` of effort and after `elapsed` effort.

        `is_optimistic` is for the irreversible decision to give up, and reduces `price` if the worlds are reweighted.
        """
        exponent = 1.0 if is_optimistic else self._config.risk_exponent
        if is_optimistic and (self._config.mismatch_weight < 1 or self._distribution.proximity_forest):
            price *= OPTIMISTIC_PRICE_FACTOR
        state, distribution, weights = self._state, self._distribution, self._compute_weights()
        evaluator = SliceEvaluator(distribution.traces, price, exponent, distribution.horizon, self._config.smoothing)
        max_budget = max(self._effort_limit - elapsed, distribution.horizon / MAX_MAGNITUDE)
        if self._config.mismatch_weight < 1 or max_budget < inf:
            self._cache.clear()
        slices = {}
        for subproblem, row in self._rows.items():
            if not state.is_open(subproblem):
                continue
            progress = state.paused.get(subproblem, _NOT_STARTED)
            if (key := (subproblem, progress, price, exponent)) not in self._cache:
                bandwidth = distribution.arrays["spread"][row]
                evaluator.find_best_slice(weights, row, progress.spent_effort, progress.cost, bandwidth, max_budget)
                best = SolveSlice(evaluator.budget, evaluator.heuristic_cost, evaluator.probability, evaluator.effort)
                if not best.budget and progress.cost == inf:
                    best = extrapolate_slice(
                        self._mean_costs[subproblem], progress.spent_effort, distribution.horizon, price
                    )
                self._cache[key] = best
            slices[subproblem] = self._apply_estimate(subproblem, self._cache[key], progress)
        return slices

    def _apply_estimate(self, subproblem: int, solve_slice: SolveSlice, progress: PausedSolve) -> SolveSlice:
        estimate = self._state.estimates.get(subproblem)
        if estimate is None or progress.cost < inf:
            return solve_slice
        cost = solve_slice.heuristic_cost + min(estimate, MAX_MAGNITUDE) - self._mean_costs[subproblem]
        return solve_slice._replace(heuristic_cost=cost)
