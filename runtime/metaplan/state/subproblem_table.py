"""The table of an episode's sub-problems: the policy's rows, which all episodes share, and then the offered rows."""

from collections.abc import Callable, Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from math import inf
from typing import Any

from ..arguments import get_index
from ..errors import UsageError
from ..kernels.arrays import make_ints, to_ints
from ..kernels.inference.costs import NO_SAMPLE_COLUMN
from .events import Offered

MAX_PREREQUISITES = 64  # transitive prerequisites of one sub-problem


class SharedRows:
    """The immutable columns of a policy's sub-problems, of which there may be none.

    `probes` are in no plan. `requires` is empty or has each row's direct prerequisites, and `transitive_prerequisites`
    is its closure in topological order. `lower_bounds` and `fixed_costs` are empty or have each row's, with -inf for
    none. Raises `UsageError` if there is a cycle.
    """

    def __init__(
        self,
        names: Sequence[str],
        probes: Iterable[int],
        requires: Sequence[Sequence[int]],
        resumable: Iterable[int] = (),
        lower_bounds: Sequence[float] = (),
        fixed_costs: Sequence[float] = (),
    ) -> None:
        self.names = tuple(names)
        self.size = len(self.names)
        self.index = dict(zip(self.names, range(self.size)))
        self.sample_columns = to_ints(range(self.size))
        self.probes, self.resumable = frozenset(probes), frozenset(resumable)
        self.lower_bounds = tuple(lower_bounds) if max(lower_bounds, default=-inf) > -inf else ()
        self.fixed_costs = fixed_costs
        self.requires = tuple(map(tuple, requires)) if any(requires) else ()
        closures: list[tuple[int, ...]] = [()] * len(self.requires)
        try:
            for row in TopologicalSorter(dict(enumerate(self.requires))).static_order():
                closures[row] = compute_closure(self.names[row], self.requires[row], closures.__getitem__)
        except CycleError as error:
            raise UsageError(f"{self.names[error.args[1][0]]!r} requires itself") from None
        self.transitive_prerequisites = tuple(closures)


def compute_closure(name: str, requires: Sequence[int], get_closure: Callable[[int], Sequence[int]]) -> tuple[int, ...]:
    """Return the transitive prerequisites of `name` in topological order; raise `UsageError` if there are too many."""
    indices: list[int] = []
    for index in requires:
        indices += get_closure(index)
        indices.append(index)
    closure = tuple(dict.fromkeys(indices)) if len(requires) > 1 else tuple(indices)
    if len(closure) > MAX_PREREQUISITES:
        raise UsageError(f"{name!r} has over {MAX_PREREQUISITES} prerequisites, the limit")
    return closure


class SubproblemTable:
    """Reads any column by row index, so that callers need not know where `shared` ends and `offers` begin.

    The getters of probabilities, costs and efforts require `priors`, which has those columns for the shared rows.

    Attributes:
        spellings: The query's and the offers' nodes or items that the master lacks, by exact and normalized label.
        has_exact_nodes: Whether node labels are compared without normalization.
        has_recorded_offers: Whether offers and outcomes come from a log or from worlds, which may be imputed, so that
            they need not fit the offer model or the bounds.
        has_resumable_rows: Whether any row is resumable, or an offer of an earlier query was.
        has_lower_bounds: Whether any row has a declared lower bound, or an offer of an earlier query had.
        offered_item_count: The number of items that only offers use.
    """

    def __init__(self, shared: SharedRows) -> None:
        self.shared = shared
        self.row_count = self._boundary = shared.size
        self.priors: Any = None
        self.offers: list[Offered] = []
        self.spellings: dict[str, str] = {}
        self.has_exact_nodes = self.has_recorded_offers = False
        self.has_resumable_rows, self.has_lower_bounds = bool(shared.resumable), bool(shared.lower_bounds)
        self.offered_item_count = 0
        self._offer_indices: dict[str, int] = {}
        self._listed_rows: set[int] = set()  # those in an offer's `plans`

    def has_name(self, name: str) -> bool:
        """Return whether a row has `name`."""
        return name in self._offer_indices or name in self.shared.index

    def get_index(self, name: str) -> int:
        """Return the index of the row with `name`; raise `UsageError` if there is none."""
        try:
            index = self.shared.index.get(name)
            return self._offer_indices[name] if index is None else index
        except (KeyError, TypeError):
            return get_index(name, self.shared.index | self._offer_indices)

    def get_sample_column(self, index: int) -> int:
        """Return the column that row `index` has in the policy's training worlds, or `NO_SAMPLE_COLUMN`."""
        return index if index < self._boundary else NO_SAMPLE_COLUMN

    def list_sample_columns(self) -> Any:
        """Return `get_sample_column` of every row, as a kernel array that must not be modified."""
        columns = self.shared.sample_columns
        return columns + make_ints(len(self.offers), NO_SAMPLE_COLUMN) if self.offers else columns

    def get_feasible_probability(self, index: int) -> Any:
        """Return the prior probability that row `index` is feasible."""
        if index >= self._boundary:
            return self._get_offer(index).probability
        return self.priors.probability[index] if self.priors.bad_offset[index] == inf else 1.0

    def _get_offer(self, index: int) -> Offered:
        return self.offers[index - self._boundary]

    def get_name(self, index: int) -> str:
        """Return the name of row `index`."""
        return self.shared.names[index] if index < self._boundary else self._get_offer(index).name

    def get_prerequisites(self, index: int) -> tuple[int, ...]:
        """Return the transitive prerequisites of row `index`, in topological order."""
        if index >= self._boundary:
            return self._get_offer(index).transitive_prerequisites
        return self.shared.transitive_prerequisites[index] if self.shared.transitive_prerequisites else ()

    def list_solve_order(self, indices: Iterable[int]) -> list[int]:
        """Return each of `indices` after its prerequisites. A prerequisite that is shared is repeated."""
        order: list[int] = []
        for index in indices:
            order += self.get_prerequisites(index)
            order.append(index)
        return order

    def is_probe(self, index: int) -> bool:
        """Return whether row `index` can be in no plan."""
        return index in self.shared.probes if index < self._boundary else self._get_offer(index).probe

    def is_resumable(self, index: int) -> bool:
        """Return whether the solve of row `index` can be paused."""
        return index in self.shared.resumable if index < self._boundary else self._get_offer(index).resumable

    def get_lower_bound(self, index: int) -> float:
        """Return the declared minimum of the cost of row `index`, or -inf."""
        if index >= self._boundary:
            return self._get_offer(index).lower_bound
        return self.shared.lower_bounds[index] if self.shared.lower_bounds else -inf

    def get_fixed_cost(self, index: int) -> float:
        """Return the cost that the problem states for row `index` if it is feasible, or -inf. No offer has one."""
        return self.shared.fixed_costs[index] if index < len(self.shared.fixed_costs) else -inf

    def get_ends(self, index: int, get_shared_ends: Callable[[int], tuple[str, str]]) -> tuple[str, str]:
        """Return the two nodes of arc `index`. The master's `get_shared_ends` has those of the shared rows."""
        return get_shared_ends(index) if index < self._boundary else self._get_offer(index).ends or ("", "")

    def has_fixed_cost(self, index: int) -> bool:
        """Return whether row `index` is expected to have one cost whenever it is feasible."""
        return index >= self._boundary or bool(self.priors.is_pass_or_fail)

    def get_mean_cost(self, index: int) -> Any:
        """Return the expected cost of row `index` if it is feasible."""
        return self.priors.mean_cost[index] if index < self._boundary else self._get_offer(index).cost

    def get_mean_effort(self, index: int) -> Any:
        """Return the expected effort of row `index`."""
        return self.priors.mean_effort[index] if index < self._boundary else self._get_offer(index).effort

    def get_p95_effort(self, index: int) -> Any:
        """Return the effort that a deadline must allow for row `index`."""
        if index < self._boundary:
            return self.priors.p95_effort[index]
        return self._get_offer(index).effort * self.priors.config.offer_effort_ratio

    def get_plan_fraction(self, index: int) -> Any:
        """Return the fraction of training worlds whose optimal plan has row `index`."""
        return self.priors.plan_fraction[index] if index < self._boundary else 0.0

    def append_row(self, offer: Offered) -> bool:
        """Append `offer`. Return whether that made a probe of an offer that it requires and that is in no plan."""
        self.offers.append(offer)
        self._offer_indices[offer.name] = self.row_count
        self.row_count += 1
        if offer.resumable:
            self.has_resumable_rows = True
        if offer.lower_bound > -inf:
            self.has_lower_bounds = True
        for plan in offer.plans:
            self._listed_rows.update(plan)
        has_new_probe = False
        for index in offer.requires:
            if index >= self._boundary and not self._has_role(self._get_offer(index)):
                self.offers[index - self._boundary] = self._get_offer(index)._replace(probe=True)
                has_new_probe = True
        return has_new_probe

    def _has_role(self, offer: Offered) -> bool:
        """Return whether `offer` is a probe already, or has `ends`, `uses` or a listed plan."""
        return bool(offer.probe or offer.ends or offer.uses) or offer.subproblem_index in self._listed_rows

    def remove_offers(self) -> range:
        """Remove the offered rows, and return their indices."""
        removed = range(self._boundary, self.row_count)
        self.offers, self._offer_indices, self.row_count = [], {}, self._boundary
        self.spellings.clear()
        self._listed_rows.clear()
        return removed
