"""The master's search on dense cost arrays, in which infinity marks an unusable sub-problem."""

from typing import Any

import numpy as np

from metaplan import UsageError
from metaplan.compiler_api import (
    EpisodeState,
    OfferModel,
    Structure,
    create_constraints,
    create_offer,
    require_graph_master,
)

from ..utils.arrays import Floats, Ints, to_kernel_array
from ..utils.time_limit import set_search_deadline
from .query_instances import QueryInstance

_DEFAULT_OFFER_MODEL = OfferModel.create_constant(0.5, 1.0)


class DenseMaster:
    """The master of `structure`, with the query and offers of `instance`. An invalid instance raises `UsageError`."""

    def __init__(self, structure: Structure, instance: QueryInstance | None = None) -> None:
        self._structure, self._query_instance = structure, instance
        master = structure.master
        state = self.state = EpisodeState(structure, {}, {})
        is_exact = state.table.has_exact_nodes = instance is not None and instance.has_exact_nodes
        if instance and instance.has_query:
            query = require_graph_master(master).create_query(instance.start, instance.goals, None, is_exact)
            state.record_query(query)
        if instance and instance.constraints:
            state.item_constraints = create_constraints(master, *instance.constraints)
        self.search = master.create_search(state)
        for offer in instance.offers if instance else ():
            if offer.offered_after is not None and not state.table.has_name(offer.offered_after):
                cause = f"{offer.offered_after!r:.60}, which is no sub-problem and no earlier offer"
                raise UsageError(f"{offer.name!r:.60} is offered after {cause}")
            placement = offer.ends, offer.get_uses(), offer.plans, offer.requires
            options = offer.probe, offer.lower_bound, offer.resumable
            arguments = offer.name, offer.cost, *placement, None, None, None, *options, None
            state.record_offer(create_offer(self.search.master, _DEFAULT_OFFER_MODEL, state, *arguments))
        self.min_cost = master.min_cost
        offered_probes = (offer.subproblem_index for offer in state.table.offers if offer.probe)
        self.probe_indices = np.array([*structure.probes, *offered_probes], int)
        self._potential: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return DenseMaster, (self._structure, self._query_instance)

    def _mask_probes(self, costs: Floats) -> Any:
        if self.probe_indices.size:
            costs = costs.copy()
            costs[self.probe_indices] = np.inf
        return to_kernel_array(costs)

    def with_lower_bounds(self, lower_bounds: Floats) -> "DenseMaster":
        """Return a copy whose search uses a heuristic that is admissible for costs of at least `lower_bounds`."""
        master = DenseMaster(self._structure, self._query_instance)
        master._potential = master.search.compute_potential(self._mask_probes(lower_bounds))
        return master

    def find_best_plan(self, costs: Floats) -> Ints | None:
        set_search_deadline(self.search.step_counter)
        plan = self.search.solve_dense(self._mask_probes(costs), self._potential)
        return None if plan is None else np.array(plan, dtype=np.int64)

    def compute_best_cost(self, costs: Floats) -> float:
        plan = self.find_best_plan(costs)
        return np.inf if plan is None else self.compute_plan_cost(plan, costs)

    def compute_plan_cost(self, plan: Ints, costs: Floats) -> float:
        """Return the sum of `costs` over `plan`, plus the penalties of the items that it does not use."""
        return float(costs[plan].sum()) + self.search.compute_penalty(plan)

    def compute_best_cost_among(self, costs: dict[int, float]) -> float:
        """Return the cost of the optimal plan that uses only the sub-problems in `costs`."""
        feasible = {index for index, cost in costs.items() if cost < np.inf}
        ready = [index for index in feasible if feasible.issuperset(self.state.table.get_prerequisites(index))]
        set_search_deadline(self.search.step_counter)
        usable_costs = {index: costs[index] for index in ready if not self.state.table.is_probe(index)}
        solution = self.search.solve_sparse(usable_costs)
        return np.inf if solution is None else solution.cost

    def compute_best_costs(self, costs: Floats) -> Floats:
        """Return the cost of the optimal plan for each row of `costs`."""
        master = self.with_lower_bounds(costs.min(0))
        return np.array([master.compute_best_cost(row) for row in costs])
