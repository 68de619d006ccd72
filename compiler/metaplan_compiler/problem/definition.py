"""The immutable definition of a problem, and the values derived from it."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import inf

import numpy as np

from metaplan import Policy
from metaplan.compiler_api import FeatureLayout, Structure, is_below_bound

from ..utils.arrays import Floats, Ints
from .dense_master import DenseMaster
from .objectives import ObjectiveSpec
from .query_assignment import QueryAssigner
from .query_instances import serialize_for_fingerprint
from .world_view import PrerequisiteTable, WorldView
from .worlds import Worlds

RESUMABLE_FEATURE = "resumable sub-problems"


@dataclass(frozen=True)
class SubProblem:
    """A sub-problem. `cost` and `outcomes` are costs, even if the problem maximises."""

    name: str
    location: str  # where it is defined, for error messages
    cost: float  # the fixed cost when feasible, or NaN
    effort: float = 1.0
    ends: tuple[str, str] | None = None
    uses: tuple[str, ...] | None = None  # None if it was not given
    requires: tuple[str, ...] = ()
    probe: bool = False
    is_resumable: bool = False
    outcomes: tuple[float, ...] = ()
    probabilities: tuple[float, ...] = ()
    valid_until: tuple[float, ...] = ()
    outcome_efforts: tuple[float, ...] = ()  # empty if every outcome takes `effort`
    amounts: tuple[int, ...] = ()  # of each of `uses`, or empty if all are 1
    lower_bound: float = -inf


@dataclass(frozen=True, eq=False)
class ProblemDefinition:
    """A problem's structure, objective and distribution of outcomes."""

    structure: Structure
    subproblems: Sequence[SubProblem]
    objective_spec: ObjectiveSpec
    query_assigner: QueryAssigner
    is_declared: bool  # whether `subproblems` declare the distribution of outcomes
    worlds: Worlds | None = None  # the training worlds; with `is_declared`, None or a sample of that distribution
    behavior_policies: Mapping[str, Policy] = field(default_factory=dict)  # that logged `worlds`, by identity

    def __repr__(self) -> str:
        outcomes = "declared outcomes" if self.worlds is None else f"{len(self.worlds)} worlds"
        return f"<Problem {self.name!r}: {self.structure.size} sub-problems, {outcomes}>"

    @property
    def name(self) -> str:
        return self.structure.name

    @cached_property
    def prerequisites(self) -> PrerequisiteTable:
        return PrerequisiteTable(self.structure, enumerate(self.structure.transitive_prerequisites))

    @cached_property
    def feature_layout(self) -> FeatureLayout:
        return FeatureLayout(self.structure)

    @cached_property
    def dense_master(self) -> DenseMaster:
        return DenseMaster(self.structure)

    @property
    def has_offers(self) -> bool:
        return self.worlds is not None and any(self.worlds.iter_offers())

    @property
    def has_outcome_efforts(self) -> bool:
        return any(subproblem.outcome_efforts for subproblem in self.subproblems)

    @property
    def is_timed(self) -> bool:
        """Whether the problem has a deadline or outcomes that expire."""
        has_expiry = self.worlds is not None and self.worlds.valid_until is not None
        return has_expiry or self.objective_spec.deadline < inf or any(item.valid_until for item in self.subproblems)

    @property
    def fallback_only_features(self) -> list[str]:
        """The names of the problem's features that decision trees do not support."""
        instances = (self.worlds and self.worlds.query_instances) or ()
        features = {
            "queries": any(instance.has_query for instance in instances),
            "per-episode capacities and penalties": any(instance.constraints for instance in instances),
            "offers": self.has_offers,
            "prerequisites": bool(self.structure.requires),
            RESUMABLE_FEATURE: bool(self.structure.resumable),
            "moving": self.objective_spec.moving,
        }
        return [feature for feature, is_present in features.items() if is_present]

    @cached_property
    def declared_outcomes(self) -> list[list[tuple[float, float, float]]]:
        """Each sub-problem's distinct (cost, valid_until, probability) triples, sorted."""
        distributions = []
        for subproblem in self.subproblems:
            costs, merged = subproblem.outcomes or [subproblem.cost], defaultdict[tuple[float, float], float](float)
            expiries = subproblem.valid_until or [inf] * len(costs)
            for cost, expiry, probability in zip(costs, expiries, subproblem.probabilities or [1.0]):
                merged[cost, expiry if cost < inf else inf] += probability
            distributions.append([(*key, merged[key]) for key in sorted(merged) if merged[key] > 0])
        return distributions

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the training inputs, independent of their file formats. Artifacts store it."""
        digest = hashlib.sha256(repr((self.structure.pack(), self.objective_spec.create_objective(0).pack())).encode())
        if self.structure.lower_bounds:
            digest.update(repr(self.structure.lower_bounds).encode())
        if self.worlds is None:
            efforts = [subproblem.effort for subproblem in self.subproblems]
            digest.update(repr((self.declared_outcomes, efforts)).encode())
        else:
            for array in self.worlds.get_arrays().values():
                for row in array:
                    digest.update(row.tobytes())
            digest.update(f"({serialize_for_fingerprint(self.worlds.query_instances)}, {self.worlds.curves})".encode())
        return digest.hexdigest()[:16]

    def list_fixed_costs(self) -> list[float]:
        """Return the one cost that each sub-problem is stated to have if feasible, or -inf; empty if none has one.

        A stated cost that a training world contradicts is not fixed.
        """
        stated = [{cost for cost in item.outcomes or [item.cost] if cost < inf} for item in self.subproblems]
        costs = np.array([min(values) if len(values) == 1 else -inf for values in stated])
        if self.worlds is not None and (costs > -inf).any():
            lowest = np.fmin.reduce(self.worlds.cost, initial=inf)
            highest = self.worlds.cost.max(0, initial=-inf, where=self.worlds.cost < inf)
            costs[is_below_bound(lowest, costs) | is_below_bound(costs, highest)] = -inf
        return costs.tolist() if (costs > -inf).any() else []

    def get_world_view(self, worlds: Worlds, row: int, master: DenseMaster | None = None) -> WorldView:
        """Return a view of world `row`. `master` defaults to `dense_master`."""
        return WorldView(self.structure, self.prerequisites, master or self.dense_master, worlds, row)

    def compute_best_costs(self, worlds: Worlds) -> Floats:
        """Return the cost of each world's optimal plan, or infinity if it has none."""
        if not worlds.query_instances:
            return self.dense_master.compute_best_costs(worlds.cost)
        views = (self.get_world_view(worlds, row) for row in range(len(worlds)))
        return np.array([view.master.compute_best_cost(view.cost) for view in views])

    def propagate_infeasibility(self, worlds: Worlds) -> Worlds:
        """Return `worlds` with an infinite cost for each sub-problem that has an infeasible prerequisite."""
        if not self.structure.transitive_prerequisites:
            return worlds
        return replace(worlds, cost=self.prerequisites.propagate_infeasibility(worlds.cost))

    def build_worlds(self, outcome_indices: Ints) -> Worlds:
        """Return the worlds that `outcome_indices` (worlds × sub-problems) select from `declared_outcomes`."""
        cost, expiry, _ = np.concatenate(self.declared_outcomes).T
        indices = outcome_indices + np.cumsum([0, *map(len, self.declared_outcomes[:-1])])
        effort = np.broadcast_to([subproblem.effort for subproblem in self.subproblems], indices.shape)
        has_expiry = any(subproblem.valid_until for subproblem in self.subproblems)
        return Worlds(cost[indices], effort, expiry[indices] if has_expiry else None)

    def sample_worlds(self, count: int, rng: np.random.Generator) -> Worlds:
        """Sample `count` worlds from the declared outcomes."""
        if self.has_outcome_efforts or self.structure.resumable:
            return self._sample_with_efforts(count, rng)
        probabilities = [[probability for *_, probability in outcomes] for outcomes in self.declared_outcomes]
        return self.build_worlds(np.stack([rng.choice(len(row), count, p=row) for row in probabilities], 1))

    def sample_with_queries(self, count: int, seed: int) -> Worlds:
        """Sample `count` worlds from the declared outcomes, each with a query if the problem needs one."""
        worlds = self.propagate_infeasibility(self.sample_worlds(count, np.random.default_rng(seed)))
        return self.query_assigner.assign_queries(worlds, seed=seed)

    def _sample_with_efforts(self, count: int, rng: np.random.Generator) -> Worlds:
        columns = []
        for subproblem in self.subproblems:
            costs = subproblem.outcomes or (subproblem.cost,)
            efforts = subproblem.outcome_efforts or [subproblem.effort] * len(costs)
            table = np.array([costs, efforts, subproblem.valid_until or [inf] * len(costs)])
            columns.append(table[:, rng.choice(len(costs), count, p=subproblem.probabilities or None)])
        cost, effort, expiry = np.stack(columns, 2)
        is_resumable = np.array([subproblem.is_resumable for subproblem in self.subproblems], float)
        cut_off = (cost == inf) * is_resumable if self.structure.resumable else None
        return Worlds(cost, effort, expiry if (expiry < inf).any() else None, cut_off=cut_off)


def enumerate_plans(problem: ProblemDefinition, signed: bool, max_calls: float = inf) -> list[tuple[int, ...]] | None:
    """Return every plan that can be optimal (for negative costs too, if `signed`), or None after `max_calls` calls."""
    structure = problem.structure
    # Any other candidate lacks a sub-problem of the smallest plan (or, with negative costs, of the largest).
    unit_cost = -1.0 if signed and structure.master.min_cost < 0 else 1.0
    plans: dict[frozenset[int], tuple[int, ...]] = {}
    call_count = 0
    # Each entry represents the plans that are subsets of `allowed` and supersets of `required`.
    stack = [(frozenset(range(structure.size)) - structure.probes, frozenset[int]())]
    while stack:
        allowed, required = stack.pop()
        if (call_count := call_count + 1) > max_calls:
            return None
        if solution := structure.master.find_solution(dict.fromkeys(sorted(allowed), unit_cost)):
            plans.setdefault(frozenset(solution.indices), tuple(solution.indices))
            for index in solution.indices:
                if index not in required:
                    stack.append((allowed - {index}, required))
                    required |= {index}
    return list(plans.values())
