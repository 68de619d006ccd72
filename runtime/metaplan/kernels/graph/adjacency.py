"""A graph in flat arrays, in which an episode's offered arcs can be added and then replaced."""

from typing import Any

from ..arrays import make_ints, to_ints
from .heap import Heap

INF = float("inf")
MIN_HUB_DEGREE = 32


class AdjacencyLists:
    """The outgoing links of each of `node_count` nodes, as linked lists with at most `capacity` links in all."""

    def __init__(self, node_count: int, capacity: int) -> None:
        self.size = 0
        self.first_link = make_ints(node_count, -1)
        self.next_link = make_ints(capacity, -1)
        self.tail, self.head, self.arc_index = make_ints(capacity, 0), make_ints(capacity, 0), make_ints(capacity, 0)

    def add_link(self, tail: int, head: int, arc: int) -> None:
        """Prepend a link along `arc` to the list of `tail`."""
        link = self.size
        self.next_link[link] = self.first_link[tail]
        self.first_link[tail] = link
        self.tail[link], self.head[link], self.arc_index[link] = tail, head, arc
        self.size += 1

    def truncate_links(self, size: int) -> None:
        """Remove all but the first `size` links that were added."""
        while self.size > size:
            self.size -= 1
            self.first_link[self.tail[self.size]] = self.next_link[self.size]

    def copy_contiguous(self) -> "AdjacencyLists":
        """Return a copy in which each node's links are adjacent in memory."""
        copy = AdjacencyLists(len(self.first_link), len(self.next_link))
        for node in range(len(self.first_link)):
            link = self.first_link[node]
            while link >= 0:
                copy.add_link(node, self.head[link], self.arc_index[link])
                link = self.next_link[link]
        return copy


class Arcs:
    """Arc i leads from `tails[i]` to `heads[i]`. A self-loop stands for a sub-problem that is not an arc."""

    def __init__(self, node_count: int, tails: Any, heads: Any) -> None:
        self.node_count, self.size, self.tails, self.heads = node_count, len(tails), to_ints(tails), to_ints(heads)


class PathQuery:
    """A `start`, its `goals`, and the `offered_arcs`, whose `node_count` includes the master's nodes."""

    def __init__(self, start: int, goals: list[int], offered_arcs: Arcs) -> None:
        self.start, self.goals, self.offered_arcs = start, goals, offered_arcs


class Graph:
    """A master's `arcs`, with capacity for `offer_capacity` offered arcs and their nodes."""

    def __init__(self, arcs: Arcs, is_directed: bool, offer_capacity: int) -> None:
        self.arcs, self.is_directed, self.offer_capacity = arcs, is_directed, offer_capacity
        self.node_capacity = arcs.node_count + 2 * offer_capacity
        self.link_capacity = (arcs.size + offer_capacity) * (1 if is_directed else 2)
        self.tails, self.heads = make_ints(arcs.size + offer_capacity, 0), make_ints(arcs.size + offer_capacity, 0)
        self.forward = AdjacencyLists(self.node_capacity, self.link_capacity)
        self.backward = AdjacencyLists(self.node_capacity, self.link_capacity) if is_directed else self.forward
        self._add_arcs(arcs, 0)
        self.forward = self.forward.copy_contiguous()
        self.backward = self.backward.copy_contiguous() if is_directed else self.forward
        self.base_link_count = self.forward.size
        self.offered_arcs = Arcs(arcs.node_count, (), ())

    def _add_arcs(self, arcs: Arcs, first_index: int) -> None:
        for arc in range(arcs.size):
            self.add_arc(first_index + arc, arcs.tails[arc], arcs.heads[arc])

    def add_arc(self, arc: int, tail: int, head: int) -> None:
        """Add `arc`, with its links unless it is a self-loop."""
        self.tails[arc], self.heads[arc] = tail, head
        if tail != head:
            self.forward.add_link(tail, head, arc)
            self.backward.add_link(head, tail, arc)

    def set_offered_arcs(self, arcs: Arcs) -> None:
        """Replace the offered arcs by `arcs`."""
        self.forward.truncate_links(self.base_link_count)
        self.backward.truncate_links(self.base_link_count)
        self._add_arcs(arcs, self.arcs.size)
        self.offered_arcs = arcs


class LinkQueues:
    """For each *hub*, a node with many forward links, a heap of those by a lower bound on cost + the head's potential.

    A heap is built on first use. After that, `push_link` must be told of each key that falls.
    """

    def __init__(self, graph: Graph, start: int) -> None:
        self.graph, self.links, self.start = graph, graph.forward, start
        self.degree = make_ints(graph.node_capacity, 0)
        self.arc_links = make_ints(2 * len(self.graph.tails), -1)  # at 2 × arc, plus 1 if the link reverses it
        self.link_count = 0
        self.heaps: dict[int, Heap] = {}
        self.popped_links: list[int] = []
        self.index_links()

    def index_links(self) -> None:
        """Count the links that the graph has gained."""
        for link in range(self.link_count, self.links.size):
            tail, arc = self.links.tail[link], self.links.arc_index[link]
            self.degree[tail] += 1
            self.arc_links[2 * arc + (tail != self.graph.tails[arc])] = link
        self.link_count = self.links.size

    def is_hub(self, node: int) -> bool:
        """Return whether `node` has a heap, or will have."""
        return self.degree[node] >= MIN_HUB_DEGREE

    def push_link(self, tail: int, arc: int, key: float) -> None:
        """Give the link from `tail` along `arc` a `key`, if `tail` has a heap."""
        if key < INF and self.is_hub(tail) and tail in self.heaps:
            heap, link = self.heaps[tail], self.arc_links[2 * arc + (tail != self.graph.tails[arc])]
            if link >= 0:
                heap.reserve_item()
                heap.push(key, link)

    def compute_key(self, link: int, costs: Any, potential: Any) -> float:
        """Return the cost of `link` plus the potential of its head, or infinity if that is `start`."""
        head = self.links.head[link]
        return INF if head == self.start else costs[self.links.arc_index[link]] + potential[head]

    def find_min_key(self, hub: int, costs: Any, potential: Any) -> float:
        """Return the lowest key of the links of `hub` that have not been popped, or infinity."""
        heap = self.heaps.get(hub)
        if heap is None:
            heap = self.heaps[hub] = Heap(self.degree[hub])
            link = self.links.first_link[hub]
            while link >= 0:
                heap.push(self.compute_key(link, costs, potential), link)
                link = self.links.next_link[link]
        while heap.size > 0:
            stored_key, key = heap.keys[0], self.compute_key(heap.items[0], costs, potential)
            if key == stored_key:
                return key
            link = heap.pop()
            if stored_key < key < INF:  # a key that fell has another entry
                heap.push(key, link)
        return INF

    def pop_link(self, hub: int) -> int:
        """Remove the link for which `find_min_key` has just returned a finite key, until `restore_links`."""
        heap = self.heaps[hub]
        link = heap.pop()
        while heap.size > 0 and heap.items[0] == link:
            heap.pop()
        self.popped_links.append(link)
        return link

    def restore_links(self, costs: Any, potential: Any) -> None:
        """Push the popped links again."""
        for link in self.popped_links:
            self.push_link(self.links.tail[link], self.links.arc_index[link], self.compute_key(link, costs, potential))
        self.popped_links.clear()
