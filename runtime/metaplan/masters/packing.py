from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from ..arguments import MAX_COUNT
from ..kernels.packing.solver import PackingSolver
from ..kernels.step_counter import StepCounter
from ..serialization.fields import Fields, pack_array
from ..state.episode_state import EpisodeState
from ..state.events import ItemConstraints, Offered
from .base import IncrementalSearch, Master
from .packing_search import PackingSearch

MAX_ITEMS = 4096


class PackingModel(Master):
    """A packing whose items are keyed by label, so that offers can be appended. `PackingSolver` has the arguments."""

    def __init__(
        self,
        uses: Iterable[Sequence[Hashable]],
        amounts: Iterable[Sequence[int]],
        capacities: Mapping[Hashable, int],
        required: Sequence[Hashable],
        penalties: Mapping[Hashable, float],
    ) -> None:
        self._uses, self._amounts = list(uses), list(amounts)
        self._capacities, self._required, self._penalties = capacities, required, penalties

    def create_solver(self) -> PackingSolver:
        """Return a solver that also sees the offers that are appended later."""
        return PackingSolver(self._uses, self._amounts, self._capacities, self._required, self._penalties)

    def find_plan(self, costs: dict[int, float], counter: StepCounter) -> Sequence[int] | None:
        solver = self.create_solver()
        for index in sorted(costs):
            solver.set_cost(index, costs[index])
        return solver.find_plan(None, counter, True)

    def compute_penalty(self, indices: Iterable[int]) -> float:
        used = set[Hashable]().union(*map(self._uses.__getitem__, indices)) if self._penalties else ()
        return sum([penalty for item, penalty in self._penalties.items() if item not in used], 0.0)

    def get_penalty_saving(self, index: int) -> float:
        return sum([self._penalties.get(item, 0.0) for item in self._uses[index]], 0.0)

    def with_offers(self, offers: Sequence[Offered]) -> Master:
        model = PackingModel(self._uses, self._amounts, self._capacities, self._required, self._penalties)
        model.append_offers(offers)
        return model

    def append_offers(self, offers: Sequence[Offered]) -> None:
        self._uses += [offer.uses for offer in offers]
        self._amounts += [offer.amounts for offer in offers]

    def create_incremental_search(self, state: EpisodeState) -> IncrementalSearch:
        return PackingSearch(state, self.create_solver, self.compute_penalty)


class PackingMaster(Master):
    """Sub-problem i takes the items `uses[i]`. A plan keeps within `capacities`, and takes each `required` item.

    Attributes:
        amounts: For each sub-problem, the units that it takes of each of its `uses`, or () for one of each.
        penalties: By item, the positive cost of a plan that does not take it. No `required` item has one.
    """

    kind = "packing"
    offer_keyword = "uses"
    has_additive_parts = True
    max_labels = MAX_ITEMS
    min_incremental_offers = 0

    def __init__(
        self,
        uses: Iterable[Sequence[int]],
        capacities: Sequence[int],
        required: Sequence[int],
        labels: Sequence[str] = (),
        amounts: Iterable[Sequence[int]] = (),
        penalties: Mapping[int, float] | None = None,
    ) -> None:
        self.uses, self.capacities, self.required = tuple(map(tuple, uses)), tuple(capacities), tuple(required)
        self.labels, self.is_unlabeled = tuple(labels), bool(self.capacities) and not labels
        self.amounts = tuple(map(tuple, amounts)) or ((),) * len(self.uses)
        required_items = set(required)
        self.penalties = {item: x for item, x in (penalties or {}).items() if x > 0 and item not in required_items}

    def __reduce__(self) -> tuple[Any, ...]:
        return PackingMaster, (self.uses, self.capacities, self.required, self.labels, self.amounts, self.penalties)

    @cached_property
    def _model(self) -> PackingModel:
        keys: Sequence[Hashable] = self.labels or range(len(self.capacities))
        uses = [tuple([keys[item] for item in items]) for items in self.uses]
        required = [keys[item] for item in self.required]
        penalties = {keys[item]: penalty for item, penalty in self.penalties.items()}
        return PackingModel(uses, self.amounts, dict(zip(keys, self.capacities)), required, penalties)

    def find_plan(self, costs: dict[int, float], counter: StepCounter) -> Sequence[int] | None:
        return self._model.find_plan(costs, counter)

    def compute_penalty(self, indices: Iterable[int]) -> float:
        return self._model.compute_penalty(indices)

    def get_penalty_saving(self, index: int) -> float:
        return self._model.get_penalty_saving(index)

    def with_constraints(self, constraints: ItemConstraints) -> Master:
        """An item that only `constraints` name has a capacity of 1, unless they set it."""
        items = dict(self.label_indices)
        for label in (*constraints.capacities, *(constraints.required or ()), *constraints.penalties):
            items.setdefault(label, len(items))
        defaults = self._pad_capacities(len(items))
        capacities = tuple(constraints.capacities.get(label, default) for label, default in zip(items, defaults))
        required = self.required if constraints.required is None else [items[label] for label in constraints.required]
        penalties = {items[label]: penalty for label, penalty in constraints.penalties.items()}
        master = PackingMaster(self.uses, capacities, required, list(items), self.amounts, penalties)
        is_same = capacities == self.capacities and set(required) == set(self.required) and not master.penalties
        return self if is_same else master

    def with_offers(self, offers: Sequence[Offered]) -> Master:
        """An item that only `offers` use has a capacity of 1."""
        return self._model.with_offers(offers)

    def _pad_capacities(self, item_count: int) -> tuple[int, ...]:
        return self.capacities + (1,) * (item_count - len(self.labels))

    def pack(self) -> dict[str, object]:
        limits = {"capacities": pack_array("i", self.capacities), "required": pack_array("i", self.required)}
        amounts = {"amounts": list(map(list, self.amounts))} if any(self.amounts) else {}
        return {"uses": list(map(list, self.uses)), **limits, **amounts}

    @classmethod
    def unpack(cls, fields: Fields, names: Sequence[str], labels: Sequence[str]) -> Master:
        capacities = fields.get_array("capacities", "i", None, 1)
        fields.require_valid(len(capacities) <= MAX_ITEMS, "capacities", f"has over {MAX_ITEMS} items")
        uses = fields.get_index_lists("uses", len(capacities))
        fields.require_valid(len(uses) == len(names), "uses", "has the wrong length")
        fields.require_valid(len(labels) in (0, len(capacities)), "capacities", "and the labels differ in number")
        required = fields.get_array("required", "i", None, 0, len(capacities) - 1)
        return cls(uses, capacities, required, labels, _unpack_amounts(fields, uses))


def _unpack_amounts(fields: Fields, uses: Sequence[Sequence[int]]) -> Sequence[Sequence[int]]:
    if not fields.has_value("amounts"):
        return ()
    rows = fields.get_value("amounts", list)
    fields.require_valid(len(rows) == len(uses), "amounts", "has the wrong length")
    for row, items in zip(rows, uses):
        is_valid = type(row) is list and len(row) in (0, len(items))
        is_valid = is_valid and all(type(amount) is int and 1 <= amount <= MAX_COUNT for amount in row)
        fields.require_valid(is_valid, "amounts", "must have a positive integer for each of uses")
    return rows
