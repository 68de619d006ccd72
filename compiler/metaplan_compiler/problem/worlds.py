"""Worlds: joint samples of the outcomes of all sub-problems."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from math import inf, isnan, nan
from typing import Any

import numpy as np

from ..utils.arrays import Array, Floats, Ints
from ..utils.errors import ProblemError
from .query_instances import Curve, Offer, QueryInstance

MAX_CELLS = 400_000_000  # worlds × sub-problems
PER_WORLD_FIELDS = ("query_instances", "traces", "curves")


@dataclass(frozen=True)
class EpisodeTrace:
    """The metadata of a logged episode. Its indices refer to `Worlds.get_outcomes`."""

    behavior_policy_id: str | None
    failed_indices: frozenset[int]  # the solves that failed; their cost is infinite
    exploration_probabilities: Mapping[int, float]  # the selection probability of each exploratory solve


@dataclass(frozen=True)
class Worlds:
    """Arrays of shape (worlds, sub-problems), and per-world tuples. Fields that do not apply are None."""

    cost: Floats  # infinity is infeasible, and NaN is unsolved
    effort: Floats
    valid_until: Floats | None = None
    estimates: Floats | None = None
    context: Floats | None = None  # of shape (worlds, context values)
    chances: Floats | None = None  # the host's predicted probabilities of feasibility
    cut_off: Floats | None = None  # 1 where a resumable solve was unfinished; `cost` is then its best so far
    observed_mask: Floats | None = None  # after imputation, 1 where the outcome was observed
    query_instances: tuple[QueryInstance, ...] | None = None
    group_ids: Array | None = None  # after shuffling, equal for dependent worlds, which are contiguous
    traces: tuple[EpisodeTrace | None, ...] | None = None
    curves: tuple[Mapping[int, Curve], ...] | None = None  # of the resumable solves with intermediate results

    def __len__(self) -> int:
        return len(self.cost)

    def __getitem__(self, rows: Any) -> "Worlds":
        def select_rows(array: Floats) -> Floats:
            if array.strides[0] or not len(array):
                return array[rows]  # type: ignore[no-any-return]
            return np.broadcast_to(array[0], (len(np.arange(len(array))[rows]), array.shape[1]))  # stays broadcast

        tuples = {key: items for key in PER_WORLD_FIELDS if (items := getattr(self, key))}
        indices = np.arange(len(self))[rows].tolist() if tuples else []
        selected: dict[str, Any] = {key: tuple(items[row] for row in indices) for key, items in tuples.items()}
        selected.update((key, select_rows(array)) for key, array in self.get_arrays().items())
        return Worlds(**selected)

    @property
    def has_missing_outcomes(self) -> bool:
        return bool(np.isnan(self.cost).any()) or any(isnan(offer.outcome) for offer in self.iter_offers())

    def get_arrays(self) -> dict[str, Floats]:
        return {key: array for key, array in vars(self).items() if isinstance(array, np.ndarray)}

    def get_group_ids(self) -> Ints:
        return np.arange(len(self)) if self.group_ids is None else self.group_ids

    def get_query_instance(self, row: int) -> QueryInstance | None:
        return self.query_instances[row] if self.query_instances else None

    def get_trace(self, row: int) -> EpisodeTrace | None:
        return self.traces[row] if self.traces else None

    def iter_offers(self) -> Iterator[Offer]:
        return (offer for instance in self.query_instances or () for offer in instance.offers)

    def get_outcomes(self, row: int) -> Floats:
        """Return a copy of the costs of world `row`, followed by the outcomes of its offers."""
        instance = self.get_query_instance(row)
        return np.append(self.cost[row], [offer.outcome for offer in instance.offers] if instance else [])

    def get_curve(self, row: int, index: int) -> Curve:
        """Return the improvements of sub-problem `index` in world `row`, including its final result."""
        if offer := self._get_offer(row, index):
            return _append_result(offer.curve, offer.effort, offer.outcome)
        curve = self.curves[row].get(index, ()) if self.curves else ()
        return _append_result(curve, self.effort.item(row, index), self.cost.item(row, index))

    def _get_offer(self, row: int, index: int) -> Offer | None:
        """Return the offer at `index` of `get_outcomes`, or None for a named sub-problem."""
        offset = index - self.cost.shape[1]
        return self.query_instances[row].offers[offset] if self.query_instances and offset >= 0 else None

    def is_cut_off(self, row: int, index: int) -> bool:
        if offer := self._get_offer(row, index):
            return offer.cut_off
        return self.cut_off is not None and self.cut_off.item(row, index) == 1

    def split_folds(self, count: int) -> list[Ints]:
        """Return the rows of `count` contiguous folds of similar size that split no group. A fold may be empty."""
        group_starts = np.r_[0, np.flatnonzero(np.diff(self.get_group_ids())) + 1, len(self)]
        even_splits = np.cumsum([len(rows) for rows in np.array_split(np.arange(len(self)), count)])[:-1]
        return np.split(np.arange(len(self)), group_starts[np.searchsorted(group_starts, even_splits)])

    def truncate_at_best_effort(self, price: float) -> "Worlds":
        """Return a copy in which each resumable solve stops where cost + `price` × effort is minimal."""

        def select_best_step(curve: Curve) -> tuple[float, float]:
            return min(curve, key=lambda step: step[1] + price * step[0])

        def truncate_offer(offer: Offer) -> Offer:
            if not offer.curve:
                return offer
            effort, outcome = select_best_step(_append_result(offer.curve, offer.effort, offer.outcome))
            return replace(offer, effort=effort, outcome=outcome, curve=())

        instances = self.query_instances
        if instances and any(offer.curve for offer in self.iter_offers()):
            instances = tuple(instance.replace_offers(map(truncate_offer, instance.offers)) for instance in instances)
        if not self.curves:
            return replace(self, query_instances=instances)
        cost, effort = self.cost.copy(), self.effort.copy()
        for row, curves in enumerate(self.curves):
            for index in curves:
                effort[row, index], cost[row, index] = select_best_step(self.get_curve(row, index))
        return replace(self, cost=cost, effort=effort, curves=None, query_instances=instances)

    def mask_explored(self) -> "Worlds":
        """Return a copy in which the outcomes of exploratory solves are NaN."""
        cost, instances = self.cost.copy(), list(self.query_instances or ())
        for row, trace in enumerate(self.traces or ()):
            if trace and trace.exploration_probabilities:
                outcomes = self.get_outcomes(row)
                outcomes[list(trace.exploration_probabilities)] = nan
                cost[row], offer_outcomes = np.split(outcomes, [cost.shape[1]])
                if instances:
                    pairs = zip(instances[row].offers, offer_outcomes.tolist())
                    instances[row] = instances[row].replace_offers(replace(offer, outcome=x) for offer, x in pairs)
        return replace(self, cost=cost, query_instances=tuple(instances) or None)


def _append_result(curve: Curve, effort: float, cost: float) -> Curve:
    return (*curve, (effort, cost)) if cost < (curve[-1][1] if curve else inf) else curve


def check_cell_limit(cell_count: int, location: str) -> None:
    if cell_count > MAX_CELLS:
        raise ProblemError(f"{location}: {cell_count:,} values are over the limit of {MAX_CELLS:,}; use fewer worlds")
