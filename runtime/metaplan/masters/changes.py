"""Which rows' costs have changed since an incremental search last read them."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice

from ..kernels.inference.costs import HeuristicCosts
from ..state.episode_state import EpisodeState


class HeuristicChanges:
    """Lists the rows whose heuristic costs may have fallen. A search must check the costs of its plan for rises.

    The policy's rows are always listed, since any outcome can move their posteriors.
    """

    def __init__(self, state: EpisodeState) -> None:
        self._state = state
        self._costs: HeuristicCosts | None = None
        self._dependents: dict[int, list[int]] = defaultdict(list)  # the offers that have each prerequisite
        self._offer_count = self._lowered_count = self._update_count = 0

    def collect_rows(self, costs: HeuristicCosts) -> Sequence[int]:
        """Return the rows to read again from `costs`, including new rows and new outcomes. Some may repeat."""
        state, dependents, shared_count = self._state, self._dependents, self._state.table.shared.size
        offers = state.table.offers[self._offer_count :]
        for offer in offers:
            for prerequisite in offer.transitive_prerequisites:
                dependents[prerequisite].append(offer.subproblem_index)
        lowered, updates = costs.lowered_indices[self._lowered_count :], state.updates[self._update_count :]
        self._offer_count += len(offers)
        self._lowered_count, self._update_count = len(costs.lowered_indices), len(state.updates)
        if costs is not self._costs:
            self._costs = costs
            return range(state.table.row_count)
        rows = lowered + updates
        if dependents:
            has_shared_update = min(updates, default=shared_count) < shared_count
            for prerequisite in dict.fromkeys([*rows, *range(shared_count if has_shared_update else 0)]):
                rows += dependents.get(prerequisite, ())
        return [*range(shared_count), *rows, *range(state.table.row_count - len(offers), state.table.row_count)]


class UsableChanges:
    """Lists the rows that have been added to `usable_costs`."""

    def __init__(self, state: EpisodeState) -> None:
        self._state = state
        self._costs: dict[int, float] | None = None
        self._row_count = self._revision = 0

    def collect_rows(self) -> tuple[list[int], bool]:
        """Return the new rows and False, or all rows and True if the earlier ones may have changed."""
        costs, revision = self._state.usable_costs, self._state.revision
        added_count = len(costs) - self._row_count
        is_reset = costs is not self._costs or revision - self._revision != added_count
        self._costs, self._row_count, self._revision = costs, len(costs), revision
        return list(costs) if is_reset else list(islice(reversed(costs), added_count)), is_reset
