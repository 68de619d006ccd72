"""Shortest paths by A* with lazily evaluated arc costs."""

from collections.abc import Mapping
from typing import Any

from ..arrays import make_doubles, make_ints
from ..inference.costs import Costs, HeuristicCosts
from ..inference.joint_risk import PathLabels
from ..step_counter import StepCounter
from .adjacency import Graph, LinkQueues, PathQuery
from .heap import Heap

INF = float("inf")
# Step costs, relative to scanning one arc.
EVALUATION_STEPS = 8
NODE_STEPS = 10
HORIZON_GROWTH = 1.15  # new horizon / key of the deferred node that exceeded the old one
HUB_KEY_FACTOR, HUB_KEY_OFFSET = 1.0 + 1e-14, 1e-300  # so that a hub's next link loses ties
Path = list[int] | None  # its arcs, or None if there is none


class AStarWorkspace:
    """Working memory for one search at a time: from the start to the goals, or the reverse if `is_backward`.

    `potential[v]` is a consistent heuristic: a lower bound on the distance from v to a target. Expansion is partial:
    if distance[u] + lower_bound[arc] + potential[v] > `horizon`, the arc (u, v) is deferred and u is requeued as `~u`.
    `horizon` affects only the running time.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.query: Any = None
        self.heap = Heap(graph.link_capacity + 2 * graph.node_capacity + 1)
        self.is_backward = False
        self.out_links, self.in_links = graph.forward, graph.backward
        self.sources: list[int] = []
        self.targets: list[int] = []
        self.is_target = make_ints(graph.node_capacity, 0)
        self.distance = make_doubles(graph.node_capacity, INF)
        self.parent_link = make_ints(graph.node_capacity, -1)
        self.is_closed = make_ints(graph.node_capacity, 0)
        self.reached_nodes = make_ints(graph.node_capacity, 0)
        self.reached_count = 0
        self.path_cost = INF  # of the latest search's result
        self.zero_potential = make_doubles(graph.node_capacity, 0.0)
        self.subset_costs = Costs(make_doubles(graph.arcs.size + graph.offer_capacity, INF))
        self.labels: Any = None
        self.has_joint_risk = False
        self.untimed_counter = StepCounter()
        self.link_queues: Any = None

    def enable_link_queues(self) -> None:
        """Expand hubs one link at a time. The workspace then serves only its forward query, with one potential.

        No potential leads through the start, whose links are many and which no shortest path revisits.
        """
        self.link_queues = LinkQueues(self.graph, self.query.start)

    def get_arc_capacity(self) -> int:
        """Return the number of arcs that the graph can have."""
        return len(self.graph.tails)

    def append_arc(self, arc: int, tail: int, head: int) -> None:
        """Add `arc` to a workspace with link queues. Its cost must be infinite until `repair_potential` is told."""
        self.graph.add_arc(arc, tail, head)
        self.link_queues.index_links()

    def set_query(self, query: PathQuery, is_backward: bool) -> bool:
        """Select `query`. Return False if its offered arcs or nodes exceed the graph's capacity."""
        graph = self.graph
        if query is self.query and is_backward == self.is_backward:
            return True
        if query.offered_arcs.size > graph.offer_capacity or query.offered_arcs.node_count > graph.node_capacity:
            return False
        for node in self.targets:
            self.is_target[node] = 0
        if query.offered_arcs is not graph.offered_arcs:
            graph.set_offered_arcs(query.offered_arcs)
        self.query, self.is_backward = query, is_backward
        self.sources, self.targets = (query.goals, [query.start]) if is_backward else ([query.start], query.goals)
        self.out_links = graph.backward if is_backward else graph.forward
        self.in_links = graph.forward if is_backward else graph.backward
        for node in self.targets:
            self.is_target[node] = 1
        return True

    def compute_endpoint_probability(self, costs: HeuristicCosts, at_goals: bool) -> float:
        """Return the mean success probability of the arcs out of the start, or into the goals if `at_goals`."""
        links = self.graph.backward if at_goals else self.graph.forward
        total, count = 0.0, 0
        for node in self.query.goals if at_goals else [self.query.start]:
            link = links.first_link[node]
            while link >= 0:
                total += costs.success_probability if costs.evaluate_cost(links.arc_index[link]) < INF else 0.0
                count += 1
                link = links.next_link[link]
        return total / count if count else 0.0

    def find_path_among(self, costs: Mapping[int, float]) -> Path:
        """Return the shortest path that uses only the arcs in `costs`."""
        for arc, cost in costs.items():
            self.subset_costs.lower_bound[arc] = cost
        path = self.find_path(self.subset_costs, None, self.zero_potential, INF, self.untimed_counter)
        for arc in costs:
            self.subset_costs.lower_bound[arc] = INF
        return path

    def find_path(self, costs: Costs, risk: Any, potential: Any, horizon: float, counter: StepCounter) -> Path:
        """Return the shortest path, or None if there is none or `counter` interrupts.

        With a `JointRisk` as `risk`, a path's cost includes that risk, and each node keeps only its best label.
        """
        self.has_joint_risk = risk is not None
        if self.has_joint_risk:
            row_bytes = risk.nearest.updater.matrix.row_bytes
            if self.labels is None or self.labels.row_bytes != row_bytes:
                self.labels = PathLabels(self.graph.node_capacity, row_bytes)
            for node in self.sources:
                self.labels.init_source(node, costs, risk)
        self._reset_search()
        heap, links = self.heap, self.out_links
        for node in self.sources:
            self._set_distance(node, 0.0, -1)
            heap.push(potential[node], node)
        while heap.size > 0:
            key = heap.keys[0]
            node = heap.pop()
            if node < 0:
                node = ~node
                if key > horizon:
                    horizon = HORIZON_GROWTH * key
            elif self.is_closed[node]:
                continue
            elif self.is_target[node]:
                return self._reconstruct_path(node)
            elif self.has_joint_risk and self.parent_link[node] >= 0:
                link = self.parent_link[node]
                self.labels.finalize_node(node, links.tail[link], links.arc_index[link])
            self.is_closed[node] = 1
            if counter.add_and_poll(self._expand_node(node, costs, potential, horizon), False):
                break
        return None

    def _expand_node(self, node: int, costs: Costs, potential: Any, horizon: float) -> int:
        """Relax the outgoing arcs within `horizon`, defer the rest, and return the step count."""
        if self.link_queues is not None and self.link_queues.is_hub(node):
            return self._expand_hub(node, costs, potential)
        links = self.out_links
        node_distance = self.distance[node]
        deferred_key = INF
        steps = NODE_STEPS
        link = links.first_link[node]
        while link >= 0:
            head = links.head[link]
            distance = node_distance + costs.lower_bound[links.arc_index[link]]
            key = distance + potential[head]
            # `deferred_key` exceeds `horizon`. Its test comes first because it is the most predictable branch.
            if key < deferred_key and distance <= self.distance[head] and not self.is_closed[head]:
                if key > horizon:
                    deferred_key = key
                else:
                    steps += EVALUATION_STEPS
                    self._relax_link(node, link, costs, potential[head])
            steps += 1
            link = links.next_link[link]
        if deferred_key < INF:
            self.heap.push(deferred_key, ~node)
        return steps

    def _expand_hub(self, node: int, costs: Costs, potential: Any) -> int:
        """Relax the best remaining link of `node`, defer the rest, and return the step count."""
        queues = self.link_queues
        if queues.find_min_key(node, costs.lower_bound, potential) < INF:
            link = queues.pop_link(node)
            if not self.is_closed[self.out_links.head[link]]:
                self._relax_link(node, link, costs, potential[self.out_links.head[link]])
            key = self.distance[node] + queues.find_min_key(node, costs.lower_bound, potential)
            if key < INF:
                self.heap.push(key * HUB_KEY_FACTOR + HUB_KEY_OFFSET, ~node)
        return NODE_STEPS + EVALUATION_STEPS

    def raise_potential(self, costs: Costs, potential: Any) -> None:
        """After a search with link queues, raise each expanded node's potential to the minimum over its links."""
        queues, links = self.link_queues, self.out_links
        queues.restore_links(costs.lower_bound, potential)
        for index in range(self.reached_count - 1, -1, -1):
            node, key = self.reached_nodes[index], INF
            if not self.is_closed[node]:
                continue
            if queues.is_hub(node):
                key = queues.find_min_key(node, costs.lower_bound, potential)
            else:
                link = links.first_link[node]
                while link >= 0:
                    key = min(key, queues.compute_key(link, costs.lower_bound, potential))
                    link = links.next_link[link]
            potential[node] = max(potential[node], key)

    def _relax_link(self, node: int, link: int, costs: Costs, head_potential: float) -> None:
        """Relax `link`. Ties go to the lowest link index, so the result is independent of the expansion order."""
        head, arc = self.out_links.head[link], self.out_links.arc_index[link]
        best_distance = self.distance[head]
        if self.has_joint_risk:
            distance = self.labels.evaluate_extension(node, arc, best_distance)
        else:
            distance = self.distance[node] + costs.evaluate_cost(arc)
        if distance < best_distance or (distance == best_distance and link < self.parent_link[head]):
            self._set_distance(head, distance, link)
            if self.has_joint_risk:
                self.labels.accept_extension(head)
            if distance < best_distance:
                self.heap.push(distance + head_potential, head)

    def _set_distance(self, node: int, distance: float, link: int) -> None:
        if self.distance[node] == INF:
            self.reached_nodes[self.reached_count] = node
            self.reached_count += 1
        self.distance[node] = distance
        self.parent_link[node] = link

    def _reset_search(self) -> None:
        for index in range(self.reached_count):
            node = self.reached_nodes[index]
            self.distance[node] = INF
            self.parent_link[node] = -1
            self.is_closed[node] = 0
        self.reached_count = self.heap.size = 0
        self.path_cost = INF

    def _reconstruct_path(self, node: int) -> list[int]:
        links, path = self.out_links, []
        self.path_cost = self.distance[node]
        while self.parent_link[node] >= 0:
            path.append(links.arc_index[self.parent_link[node]])
            node = links.tail[self.parent_link[node]]
        if not self.is_backward:
            path.reverse()
        return path

    def compute_potential(self, costs: Costs, counter: StepCounter) -> Any:
        """Return each node's distance to a target under `costs.lower_bound`, or None if `counter` interrupts."""
        potential = self.make_initial_potential()
        if self.link_queues is not None:
            self.link_queues.heaps.clear()
        self.heap.size = 0
        for node in self.targets:
            self.heap.push(0.0, node)
        return potential if self._run_dijkstra(costs, potential, counter) else None

    def make_initial_potential(self) -> Any:
        """Return a potential that is 0 at the targets and infinite elsewhere."""
        node_count = self.query.offered_arcs.node_count if self.link_queues is None else self.graph.node_capacity
        potential = make_doubles(node_count, INF)
        for node in self.targets:
            potential[node] = 0.0
        return potential

    def list_target_entries(self, costs: Costs) -> list[tuple[int, float]]:
        """Return (node, lower bound on its distance) for each target and each node with an offered arc to one."""
        links, entries = self.in_links, [(node, 0.0) for node in self.targets]
        for link in range(self.graph.base_link_count, links.size):
            if self.is_target[links.tail[link]]:
                entries.append((links.head[link], costs.lower_bound[links.arc_index[link]]))
        return entries

    def merge_potential(self, potential: Any, other: Any, offset: float) -> int:
        """Set potential[v] = min(potential[v], other[v] + offset), and return the step count."""
        for node in range(len(other)):
            potential[node] = min(potential[node], other[node] + offset)
        return len(other) // 2

    def estimate_potential_steps(self) -> int:
        """Return the approximate step count of `compute_potential`."""
        return self.graph.forward.size + NODE_STEPS * self.graph.arcs.node_count

    def repair_potential(self, costs: Costs, potential: Any, lowered_arcs: list[int]) -> None:
        """Restore the consistency of `potential` after the lower bounds of `lowered_arcs` have decreased."""
        for arc in lowered_arcs:
            if not (self.graph.is_directed and self.is_backward):
                self._lower_potential(costs, potential, self.graph.tails[arc], self.graph.heads[arc], arc)
            if not self.graph.is_directed or self.is_backward:
                self._lower_potential(costs, potential, self.graph.heads[arc], self.graph.tails[arc], arc)

    def _lower_potential(self, costs: Costs, potential: Any, tail: int, head: int, arc: int) -> None:
        distance = potential[head] + costs.lower_bound[arc]
        if self.link_queues is not None:
            if head == self.query.start:
                return
            self.link_queues.push_link(tail, arc, distance)
        if distance < potential[tail]:
            potential[tail] = distance
            self.heap.size = 0
            self.heap.push(distance, tail)
            self._run_dijkstra(costs, potential, self.untimed_counter)

    def _run_dijkstra(self, costs: Costs, potential: Any, counter: StepCounter) -> bool:
        """Run Dijkstra's algorithm on the reversed arcs from the queued nodes. Return False if interrupted."""
        links, heap, queues = self.in_links, self.heap, self.link_queues
        has_queues = queues is not None and len(queues.heaps) > 0
        skipped_node = -1 if queues is None else self.query.start
        while heap.size > 0:
            node_distance = heap.keys[0]
            node = heap.pop()
            if node_distance > potential[node] or node == skipped_node:
                continue
            steps = NODE_STEPS
            link = links.first_link[node]
            while link >= 0:
                distance = node_distance + costs.lower_bound[links.arc_index[link]]
                if has_queues:
                    queues.push_link(links.head[link], links.arc_index[link], distance)
                if distance < potential[links.head[link]]:
                    potential[links.head[link]] = distance
                    heap.push(distance, links.head[link])
                steps += 1
                link = links.next_link[link]
            if counter.add_and_poll(steps, False):
                return False
        return True
