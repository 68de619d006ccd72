"""One world as arrays over the problem's sub-problems followed by that world's offers."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from metaplan.compiler_api import Structure

from ..utils.arrays import Bools, Floats, Ints
from .dense_master import DenseMaster
from .query_instances import Offer
from .worlds import Worlds


class PrerequisiteTable:
    """(dependent, prerequisite) index pairs, with the fraction of the prerequisite's effort charged to each."""

    def __init__(self, structure: Structure, prerequisites: Iterable[tuple[int, Iterable[int]]]) -> None:
        pairs = [(dependent, index) for dependent, indices in prerequisites for index in indices]
        self.dependent_indices, self.prerequisite_indices = np.array(pairs, int).reshape(-1, 2).T
        self.effort_fractions = np.array([structure.prerequisite_weights.get(index, 1.0) for _, index in pairs])

    def compute_ready_mask(self, is_feasible: Bools) -> Bools:
        """Return whether all of each sub-problem's prerequisites are feasible, along the last axis."""
        is_ready = np.ones(is_feasible.shape, bool)
        starts = np.flatnonzero(np.diff(self.dependent_indices, prepend=-1))
        if starts.size:
            is_satisfied = is_feasible[..., self.prerequisite_indices]
            is_ready[..., self.dependent_indices[starts]] = np.logical_and.reduceat(is_satisfied, starts, -1)
        return is_ready

    def propagate_infeasibility(self, costs: Floats) -> Floats:
        """Return `costs` with infinity for each sub-problem that has an infeasible prerequisite."""
        return np.where(self.compute_ready_mask(costs != np.inf), costs, np.inf)

    def sum_weighted_values(self, values: Floats) -> Floats:
        """Return, for each sub-problem, the sum of its prerequisites' `values` weighted by `effort_fractions`."""
        weighted_values = self.effort_fractions * values[self.prerequisite_indices]
        return np.bincount(self.dependent_indices, weighted_values, len(values)).astype(float)


class WorldView:
    """World `row` of `worlds`, with the master for its query and offers."""

    def __init__(
        self, structure: Structure, prerequisites: PrerequisiteTable, master: DenseMaster, worlds: Worlds, row: int
    ) -> None:
        instance = worlds.get_query_instance(row)
        self.offers: tuple[Offer, ...] = instance.offers if instance else ()
        self.master = DenseMaster(structure, instance) if instance else master
        self._worlds, self._row = worlds, row
        self._tables = [prerequisites] if prerequisites.dependent_indices.size else []
        pairs = [(offer.subproblem_index, offer.transitive_prerequisites) for offer in self.master.state.table.offers]
        if any(indices for _, indices in pairs):
            self._tables.append(PrerequisiteTable(structure, pairs))

    def append_offer_values(self, values: Floats, offer_values: Iterable[float]) -> Floats:
        return np.r_[values, list(offer_values)] if self.offers else values

    @cached_property
    def cost(self) -> Floats:
        costs = self.append_offer_values(self._worlds.cost[self._row], (offer.outcome for offer in self.offers))
        return self.propagate_infeasibility(costs)

    @cached_property
    def effort(self) -> Floats:
        return self.append_offer_values(self._worlds.effort[self._row], (offer.effort for offer in self.offers))

    @cached_property
    def valid_until(self) -> Floats | None:
        expiry = self._worlds.valid_until
        return None if expiry is None else self.append_offer_values(expiry[self._row], [np.inf] * len(self.offers))

    def propagate_infeasibility(self, costs: Floats) -> Floats:
        """Return `costs` with infinity for each sub-problem or offer that has an infeasible prerequisite."""
        for table in self._tables:
            costs = table.propagate_infeasibility(costs)
        return costs

    def add_prerequisite_values(self, values: Floats) -> Floats:
        """Return each sub-problem's value, such as its effort, plus the weighted values of its prerequisites."""
        return sum((table.sum_weighted_values(values) for table in self._tables), values)

    def get_solve_order(self, plan: Ints) -> list[int]:
        """Return the sub-problems of `plan` and their prerequisites, in topological order."""
        get_prerequisites = self.master.state.table.get_prerequisites
        return list(dict.fromkeys(step for index in plan.tolist() for step in (*get_prerequisites(index), index)))
