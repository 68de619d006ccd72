"""An episode's incremental shortest paths, for a graph that consists mostly of offered arcs."""

from collections.abc import Iterable, Sequence
from math import inf
from typing import Any

from ..kernels.arrays import make_doubles
from ..kernels.inference.costs import Costs, HeuristicCosts
from ..kernels.step_counter import StepCounter
from ..state.episode_state import EpisodeState
from .base import IncrementalSearch, MasterSearch, MasterSolution
from .changes import HeuristicChanges, UsableChanges
from .path_search import Roadmap

POTENTIAL_REFRESH_RATIO = 3.0  # the work of searches over that of a potential, at which it is recomputed
MAX_REPAIRED_FRACTION = 0.125  # of the arcs; if more have fallen, the potential is recomputed
MAX_STALE_PATHS = 8  # whose costs have risen, after which a search reads every cost


class DynamicPath:
    """A shortest path for the query of `state`, under `arc_costs` that change while offers add arcs."""

    def __init__(self, roadmap: Roadmap, state: EpisodeState) -> None:
        self._roadmap, self._state = roadmap, state
        self.arc_costs: Any = make_doubles(0, inf)
        self._lowered_arcs: list[int] = []
        self._search_steps = 0  # since the potential was computed
        self._allocate_workspace()

    def _allocate_workspace(self) -> None:
        """Build the graph, with capacity for as many offers again."""
        table = self._state.table
        self._new_nodes: dict[str, int] = {}
        query = self._roadmap.build_query(self._state.query, table.offers, self._new_nodes)
        self._workspace = self._roadmap.create_workspace(query)
        self._workspace.enable_link_queues()
        self._offer_count = len(table.offers)
        self.arc_costs = self.arc_costs + make_doubles(self._workspace.get_arc_capacity() - len(self.arc_costs), inf)
        self._costs = Costs(self.arc_costs)
        self._potential: Any = None

    def add_offers(self) -> None:
        """Add the new offers' arcs, at an infinite cost."""
        table = self._state.table
        if table.row_count > len(self.arc_costs):
            self._allocate_workspace()
        for offer in table.offers[self._offer_count :]:
            self._workspace.append_arc(offer.subproblem_index, *self._roadmap.get_arc_nodes(offer, self._new_nodes))
        self._offer_count = len(table.offers)

    def set_costs(self, arcs: Iterable[int], costs: Iterable[float]) -> bool:
        """Give `arcs` their `costs`, and return whether any changed."""
        arc_costs, is_changed = self.arc_costs, False
        for arc, cost in zip(arcs, costs):
            if cost != arc_costs[arc]:
                if cost < arc_costs[arc]:
                    self._lowered_arcs.append(arc)
                arc_costs[arc], is_changed = cost, True
        return is_changed

    def find_solution(self, counter: StepCounter) -> MasterSolution | None:
        """Return the shortest path, or None if there is none or `counter` interrupts."""
        workspace, costs, lowered_arcs = self._workspace, self._costs, self._lowered_arcs
        self._lowered_arcs = []
        if (
            self._potential is None
            or len(lowered_arcs) > MAX_REPAIRED_FRACTION * self._state.table.row_count
            or self._search_steps > POTENTIAL_REFRESH_RATIO * workspace.estimate_potential_steps()
        ):
            self._potential, self._search_steps = workspace.compute_potential(costs, counter), 0
            if self._potential is None:
                return None
        else:
            workspace.repair_potential(costs, self._potential, lowered_arcs)
        first_step = counter.step_count
        path = workspace.find_path(costs, None, self._potential, inf, counter)
        workspace.raise_potential(costs, self._potential)
        self._search_steps += counter.step_count - first_step
        return None if path is None else MasterSolution(path, workspace.path_cost)


class DynamicPathSearch(IncrementalSearch):
    """Keeps one `DynamicPath` for the heuristic costs, and one for the usable arcs."""

    def __init__(self, state: EpisodeState, roadmap: Roadmap) -> None:
        self._state, self._roadmap = state, roadmap
        self._heuristic_changes, self._usable_changes = HeuristicChanges(state), UsableChanges(state)
        self._heuristic_path = DynamicPath(roadmap, state)
        self._usable_path: DynamicPath | None = None

    def find_heuristic_solution(self, search: MasterSearch, costs: HeuristicCosts) -> MasterSolution | None:
        path, rows, stale_count = self._heuristic_path, self._heuristic_changes.collect_rows(costs), 0
        path.add_offers()
        path.set_costs(rows, map(costs.evaluate_cost, rows))
        while solution := path.find_solution(search.step_counter):
            stale_count += 1
            rows = solution.indices if stale_count < MAX_STALE_PATHS else range(self._state.table.row_count)
            if not path.set_costs(rows, map(costs.evaluate_cost, rows)):
                break
        return solution

    def find_incumbent(self, search: MasterSearch) -> Sequence[int] | None:
        rows, is_reset = self._usable_changes.collect_rows()
        if is_reset or self._usable_path is None:
            self._usable_path = DynamicPath(self._roadmap, self._state)
        self._usable_path.add_offers()
        self._usable_path.set_costs(rows, map(self._state.usable_costs.__getitem__, rows))
        counter = StepCounter()  # so that no deadline hides the incumbent
        solution = self._usable_path.find_solution(counter)
        search.step_counter.add_steps(counter.step_count)
        return None if solution is None else solution.indices
