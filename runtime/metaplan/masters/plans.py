"""The masters whose plans are listed: any one sub-problem, or any of some sets of them."""

from collections.abc import Iterable, Sequence
from math import inf

from ..kernels.step_counter import StepCounter
from ..serialization.fields import Fields
from ..state.episode_state import EpisodeState
from ..state.events import Offered
from .base import IncrementalSearch, Master
from .plan_search import STEPS_IN_PYTHON, ListedPlanSearch, list_offered_plans

MIN_INCREMENTAL_OFFERS = 64  # below which reading every cost is faster than a heap


class ChoiceMaster(Master):
    """A plan is any one sub-problem."""

    kind = "choice"
    has_singleton_plans = True
    min_incremental_offers = MIN_INCREMENTAL_OFFERS

    def find_plan(self, costs: dict[int, float], counter: StepCounter) -> Sequence[int] | None:
        return (min(zip(costs.values(), costs))[1],) if costs else None

    def create_incremental_search(self, state: EpisodeState) -> IncrementalSearch:
        return ListedPlanSearch(state, [(row,) for row in range(state.table.shared.size)])


class PlansMaster(Master):
    """A plan is one of `plans`, each a set of sub-problems, or one that `append_offers` added."""

    kind = "plans"
    offer_keyword = "plans"
    min_incremental_offers = MIN_INCREMENTAL_OFFERS

    def __init__(self, plans: Iterable[Sequence[int]]) -> None:
        self.plans = tuple(map(tuple, plans))
        # Indexed by their first sub-problem, so that a call reads only the plans that could be usable.
        self._plans_by_first: dict[int, list[tuple[int, ...]]] = {}
        self._index_plans(self.plans)
        self._has_empty_plan = () in self.plans
        self._unindexed_offers: list[Offered] = []  # an incremental search never needs them here

    def _index_plans(self, plans: Iterable[tuple[int, ...]]) -> None:
        for plan in filter(None, plans):
            self._plans_by_first.setdefault(plan[0], []).append(plan)

    def find_plan(self, costs: dict[int, float], counter: StepCounter) -> Sequence[int] | None:
        if offers := self._unindexed_offers:
            self._index_plans([plan for offer in offers for plan in list_offered_plans(offer)])
            self._unindexed_offers = []
        best: Sequence[int] | None
        best, best_cost = ((), 0.0) if self._has_empty_plan else (None, inf)
        for first in sorted(costs):
            for plan in self._plans_by_first.get(first, ()):
                total = sum([costs.get(index, inf) for index in plan])
                if total < best_cost:
                    best, best_cost = plan, total
                if counter.add_and_poll(STEPS_IN_PYTHON * len(plan), best is not None):
                    return best
        return best

    def with_offers(self, offers: Sequence[Offered]) -> Master:
        master = PlansMaster(self.plans)
        master.append_offers(offers)
        return master

    def append_offers(self, offers: Sequence[Offered]) -> None:
        self._unindexed_offers += offers

    def create_incremental_search(self, state: EpisodeState) -> IncrementalSearch:
        return ListedPlanSearch(state, self.plans)

    def pack(self) -> dict[str, object]:
        return {"plans": list(map(list, self.plans))}

    @classmethod
    def unpack(cls, fields: Fields, names: Sequence[str], labels: Sequence[str]) -> Master:
        return cls(fields.get_index_lists("plans", len(names)))
