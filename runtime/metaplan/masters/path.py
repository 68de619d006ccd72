from collections.abc import Sequence
from typing import Any

from ..kernels.step_counter import StepCounter
from ..serialization.fields import Fields, pack_array
from ..state.episode_state import EpisodeState
from ..state.events import Queried
from .base import IncrementalSearch, Master, MasterSearch
from .dynamic_path import DynamicPathSearch
from .graph import GraphMaster
from .path_search import PathSearch, Roadmap

MIN_INCREMENTAL_OFFERS, MIN_OFFERS_PER_ARC = 512, 16  # below either, the policy's cached potentials serve better


class PathMaster(GraphMaster):
    """A plan is a path from the start to any one of the goals."""

    kind = "path"
    min_cost = 0.0
    supports_joint_risk = True
    infeasible_message = "the goal is unreachable from the start"

    def __init__(
        self,
        tails: Sequence[int],
        heads: Sequence[int],
        start: int | None,
        goal: int | None,
        directed: bool,
        labels: Sequence[str] = (),
    ) -> None:
        self.tails, self.heads, self.labels, self.is_unlabeled = tuple(tails), tuple(heads), tuple(labels), not labels
        self.start, self.goal, self.directed = start, goal, directed
        self._roadmap = Roadmap(self)
        self.min_incremental_offers = max(MIN_INCREMENTAL_OFFERS, MIN_OFFERS_PER_ARC * len(self.tails))

    def __reduce__(self) -> tuple[Any, ...]:
        return PathMaster, (self.tails, self.heads, self.start, self.goal, self.directed, self.labels)

    def find_plan(self, costs: dict[int, float], counter: StepCounter) -> Sequence[int] | None:
        return self._roadmap.find_path(self._roadmap.build_query(None, ()), costs)

    def has_return_path(self, state: EpisodeState, arc: int) -> bool:
        def is_permanent(index: int) -> bool:
            return state.expiries.keys().isdisjoint(state.table.list_solve_order([index]))

        if not self.directed and is_permanent(arc):
            return True
        query = Queried(self.get_next_node(state, arc), (self.get_position(state) or "",))
        costs = {index: cost for index, cost in state.usable_costs.items() if is_permanent(index)}
        return self._roadmap.find_path(self._roadmap.build_query(query, state.table.offers), costs) is not None

    def create_search(self, state: EpisodeState) -> MasterSearch:
        return PathSearch(self, state, self._roadmap)

    def create_incremental_search(self, state: EpisodeState) -> IncrementalSearch:
        return DynamicPathSearch(state, self._roadmap)

    def pack(self) -> dict[str, object]:
        ends = {"tails": pack_array("i", self.tails), "heads": pack_array("i", self.heads)}
        return {**ends, "start": self.start, "goal": self.goal, "directed": self.directed}

    @classmethod
    def unpack(cls, fields: Fields, names: Sequence[str], labels: Sequence[str]) -> Master:
        node_count = len(labels) or 2 * len(names) + 2
        tails, heads = (fields.get_array(key, "i", len(names), 0, node_count - 1) for key in ("tails", "heads"))
        start, goal = (
            fields.get_index(key, node_count) if fields.has_value(key) else None for key in ("start", "goal")
        )
        return cls(tails, heads, start, goal, fields.get_value("directed", bool), labels)
