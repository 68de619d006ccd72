"""An episode's A* searches in a roadmap."""

from collections.abc import Sequence
from math import inf
from typing import Any

from ..arguments import format_suggestion
from ..errors import UsageError
from ..kernels.arrays import make_doubles
from ..kernels.graph.adjacency import Arcs, Graph, PathQuery
from ..kernels.graph.astar import AStarWorkspace
from ..kernels.inference.costs import Costs, HeuristicCosts
from ..kernels.inference.joint_risk import JointRisk
from ..state.episode_state import EpisodeState
from ..state.events import Offered, Queried
from .base import MasterSearch, MasterSolution
from .graph import GraphMaster

MIN_OFFER_CAPACITY = 64  # of a workspace, in arcs
MAX_CACHED_DISTANCES = 1 << 20  # in the potentials that a policy caches for recurring goals
MAX_ALL_PAIRS_WORK = 1 << 22  # nodes × arcs, up to which a potential is cached for every node
POTENTIAL_REFRESH_RATIO = 12.0  # the work of searches over that of a potential, at which it is recomputed


class Roadmap:
    """The graph of `master` in flat arrays, with a pool of workspaces that threads share."""

    def __init__(self, master: GraphMaster) -> None:
        self._start, self._goal, self.directed = start, goal, directed = master.start, master.goal, master.directed
        self._node_indices = master.label_indices
        self.node_count = max(len(master.labels) - 1, start or 0, goal or 0, *master.tails, *master.heads) + 1
        self._arcs, self._no_arcs = Arcs(self.node_count, master.tails, master.heads), Arcs(self.node_count, (), ())
        self.default_query = None if start is None or goal is None else PathQuery(start, [goal], self._no_arcs)
        fits_cache = self.node_count**2 * (2 if directed else 1) <= MAX_CACHED_DISTANCES
        self.is_small = fits_cache and self.node_count * self._arcs.size <= MAX_ALL_PAIRS_WORK
        self._workspace_pool = [AStarWorkspace(Graph(self._arcs, directed, MIN_OFFER_CAPACITY))]

    def build_query(self, event: Queried | None, offers: Sequence[Offered], new_nodes: Any = None) -> PathQuery:
        """Return the query of `event`, or the default, with `offers`; raise `UsageError` if a node is unknown.

        `new_nodes`, if it is given, is an empty dict that receives the index of each node that only `offers` have.
        """
        if event is None and self.default_query is None:
            raise UsageError("this policy is for any query: give start= and goal= to start, or call query")
        if event is None and not offers:
            return self.default_query  # type: ignore[return-value]
        new_nodes = {} if new_nodes is None else new_nodes
        tails, heads = [], []
        for offer in offers:
            tail, head = self.get_arc_nodes(offer, new_nodes)
            tails.append(tail)
            heads.append(head)
        start = self._start if event is None or event.start is None else self._get_node(event.start, new_nodes)
        goals = [self._get_node(goal, new_nodes) for goal in event.goals] if event and event.goals else [self._goal]
        arcs = Arcs(self.node_count + len(new_nodes), tails, heads) if offers else self._no_arcs
        return PathQuery(start, goals, arcs)  # type: ignore[arg-type]

    def get_arc_nodes(self, offer: Offered, new_nodes: dict[str, int]) -> tuple[int, int]:
        """Return the tail and the head of `offer`, which are equal if it is no arc. Add new ones to `new_nodes`."""
        if not (ends := offer.ends):
            return 0, 0
        return self._get_or_add_node(ends[0], new_nodes), self._get_or_add_node(ends[1], new_nodes)

    def _get_or_add_node(self, name: str, new_nodes: dict[str, int]) -> int:
        node = self._node_indices.get(name)
        return new_nodes.setdefault(name, self.node_count + len(new_nodes)) if node is None else node

    def _get_node(self, name: str, new_nodes: dict[str, int]) -> int:
        if name not in self._node_indices and name not in new_nodes:
            suggestion = format_suggestion(name, [*self._node_indices, *new_nodes])
            raise UsageError(f"no arc or offer touches a node named {name!r}{suggestion}")
        return self._get_or_add_node(name, new_nodes)

    def build_node_query(self, node: int) -> PathQuery:
        """Return the query from `node` to itself, whose potential is the distance to `node`."""
        return PathQuery(node, [node], self._no_arcs)

    def is_default_query(self, query: PathQuery) -> bool:
        """Return whether `query` has the master's start and goal, and no offers."""
        return query.start == self._start and query.goals == [self._goal] and query.offered_arcs is self._no_arcs

    def acquire_workspace(self, query: PathQuery, is_backward: bool) -> AStarWorkspace:
        """Return a workspace for `query` that no other thread has. Allocating one takes longer than a small search."""
        try:
            workspace = self._workspace_pool.pop()
        except IndexError:
            workspace = None
        if workspace is None or not workspace.set_query(query, is_backward):
            workspace = self.create_workspace(query)
            workspace.set_query(query, is_backward)
        return workspace

    def create_workspace(self, query: PathQuery) -> AStarWorkspace:
        """Return a new workspace for a forward search of `query`, with capacity for twice its offered arcs."""
        capacity = max(MIN_OFFER_CAPACITY, 2 * query.offered_arcs.size)
        workspace = AStarWorkspace(Graph(self._arcs, self.directed, capacity))
        workspace.set_query(query, False)
        return workspace

    def release_workspace(self, workspace: AStarWorkspace) -> None:
        """Return `workspace` to the pool."""
        self._workspace_pool.append(workspace)

    def find_path(self, query: PathQuery, costs: dict[int, float]) -> Sequence[int] | None:
        """Return the shortest path for `query` among the arcs in `costs`, or None."""
        workspace = self.acquire_workspace(query, False)
        path = workspace.find_path_among(costs)
        self.release_workspace(workspace)
        return path


class PathSearch(MasterSearch):
    """Keeps an A* potential for the latest heuristic costs, and repairs it where a cost falls below its bound.

    A* expands everything before an obstacle that its potential lacks. So it runs from the end that is nearer to the
    failures, and the potential is recomputed once the searches have taken longer than that would.
    """

    def __init__(self, master: GraphMaster, state: EpisodeState, roadmap: Roadmap) -> None:
        MasterSearch.__init__(self, master, state)
        self._roadmap, self._query = roadmap, roadmap.default_query
        self._costs: HeuristicCosts | None = None
        self._potential: Any = None
        self._path: Sequence[int] | None = None
        self._path_cost = self._refresh_step = 0.0
        self._repaired_count = self._unusable_count = 0

    def _rebuild_master(self) -> None:
        self._query = self._costs = None

    def _get_query(self) -> PathQuery:
        self._sync_state()
        if self._query is None:
            self._query = self._roadmap.build_query(self.state.query, self.state.table.offers)
        return self._query

    def matches_compiled_problem(self) -> bool:
        if self.state.table.offers:
            return False
        return self.state.query is None or self._roadmap.is_default_query(self._get_query())

    def _find_plan(self, costs: dict[int, float]) -> Sequence[int] | None:
        return self._roadmap.find_path(self._get_query(), costs)

    def solve_dense(self, costs: Any, potential: Any) -> Sequence[int] | None:
        workspace = self._roadmap.acquire_workspace(query := self._get_query(), False)
        heuristic = potential or make_doubles(query.offered_arcs.node_count, 0.0)
        path = workspace.find_path(Costs(costs), None, heuristic, 0.0 if potential else inf, self.step_counter)
        self._roadmap.release_workspace(workspace)
        return path

    def compute_potential(self, lower_bounds: Any) -> Any:
        return self._run_dijkstra(self._get_query(), False, lower_bounds)

    def _run_dijkstra(self, query: PathQuery, is_backward: bool, lower_bounds: Any) -> Any:
        workspace = self._roadmap.acquire_workspace(query, is_backward)
        potential = workspace.compute_potential(Costs(lower_bounds), self.step_counter)
        self._roadmap.release_workspace(workspace)
        return potential

    def _find_heuristic_solution(self, costs: HeuristicCosts, risk: JointRisk | None) -> MasterSolution | None:
        workspace, counter = self._roadmap.acquire_workspace(self._get_query(), self.is_reversed), self.step_counter
        if costs is not self._costs:
            self._initialize_potential(costs, workspace)
        elif counter.step_count > self._refresh_step and costs.unusable_count > self._unusable_count:
            self._set_direction(self._has_failed_near_goal(), workspace)
            self._refresh_potential(costs, workspace)
        path = None
        if self._potential is None:  # time ran out
            self._costs = None
        else:
            workspace.repair_potential(costs, self._potential, costs.lowered_indices[self._repaired_count :])
            self._repaired_count = len(costs.lowered_indices)
            path = workspace.find_path(costs, risk, self._potential, self._path_cost, counter)
        self._path, self._path_cost = path, workspace.path_cost
        self._roadmap.release_workspace(workspace)
        return None if path is None else MasterSolution(path, self._path_cost)

    def _set_direction(self, is_backward: bool, workspace: AStarWorkspace) -> None:
        self.is_reversed = is_backward
        workspace.set_query(self._get_query(), is_backward)

    def _has_failed_near_goal(self) -> bool:
        """Return whether the last path's first failure is in its second half, or `is_reversed` if it has none."""
        state, path = self.state, self._path or ()
        for position, arc in enumerate(path):
            for index in state.table.list_solve_order([arc]):
                if not state.is_open(index) and not state.is_feasible(index):
                    return 2 * position >= len(path)
        return self.is_reversed

    def _refresh_potential(self, costs: HeuristicCosts, workspace: AStarWorkspace) -> None:
        self._set_potential(workspace.compute_potential(costs, self.step_counter), workspace)
        self._repaired_count, self._unusable_count = len(costs.lowered_indices), costs.unusable_count

    def _set_potential(self, potential: Any, workspace: AStarWorkspace) -> None:
        self._potential, self._repaired_count, self._unusable_count = potential, 0, 0
        refresh_interval = POTENTIAL_REFRESH_RATIO * workspace.estimate_potential_steps()
        self._refresh_step = self.step_counter.step_count + refresh_interval

    def _initialize_potential(self, costs: HeuristicCosts, workspace: AStarWorkspace) -> None:
        """Search from the riskier end. Where possible, derive the potential from the policy's cached ones."""
        self._costs, self._path_cost = costs, 0.0
        goal_probability = workspace.compute_endpoint_probability(costs, True)
        self._set_direction(goal_probability < workspace.compute_endpoint_probability(costs, False), workspace)
        if not self.state.table.offers:
            potential = self._get_initial_potential(costs, self._get_query(), self.is_reversed)
            self._set_potential(potential and potential[:], workspace)
        elif self._roadmap.is_small and costs.shared_cache is not None:
            self._set_potential(self._merge_potentials(costs, workspace), workspace)
        else:
            self._refresh_potential(costs, workspace)

    def warm_cache(self, costs: HeuristicCosts, expects_offers: bool) -> None:
        roadmap = self._roadmap
        queries = [] if roadmap.default_query is None else [roadmap.default_query]
        node_count = roadmap.node_count if roadmap.is_small and (expects_offers or not queries) else 0
        for query in queries + [roadmap.build_node_query(node) for node in range(node_count)]:
            for is_backward in (False, True):
                self._get_initial_potential(costs, query, is_backward)

    def _get_initial_potential(self, costs: HeuristicCosts, query: PathQuery, is_backward: bool) -> Any:
        """Return the cached potential of the initial bounds for a `query` with no offers, or None if time ran out."""
        cache = {} if costs.shared_cache is None else costs.shared_cache
        key = (is_backward and self._roadmap.directed, *([query.start] if is_backward else query.goals))
        if key in cache:
            return cache[key]
        potential = self._run_dijkstra(query, is_backward, costs.initial_bounds)
        is_reserved = self._roadmap.is_small and len(key) == 2  # so that sets of goals cannot displace single nodes
        if potential and (is_reserved or len(cache) * len(potential) < MAX_CACHED_DISTANCES):
            cache[key] = potential
        return potential

    def _merge_potentials(self, costs: HeuristicCosts, workspace: AStarWorkspace) -> Any:
        """Return the minimum over the cached potentials of the nodes that are targets or have an offered arc to one."""
        roadmap, potential = self._roadmap, workspace.make_initial_potential()
        for node, distance in workspace.list_target_entries(costs):
            if node < roadmap.node_count:
                node_potential = self._get_initial_potential(costs, roadmap.build_node_query(node), self.is_reversed)
                if node_potential is None:
                    return None
                self.step_counter.add_steps(workspace.merge_potential(potential, node_potential, distance))
        workspace.repair_potential(costs, potential, [offer.subproblem_index for offer in self.state.table.offers])
        return potential
