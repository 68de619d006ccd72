"""The interface of a master, and the per-episode search that calls it."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from math import inf
from typing import Any

from ..arguments import normalize_label
from ..errors import UsageError
from ..kernels.inference.costs import Costs, HeuristicCosts
from ..kernels.inference.joint_risk import JointRisk
from ..kernels.step_counter import SearchLimit, StepCounter
from ..serialization.fields import Fields
from ..state.episode_state import EpisodeState
from ..state.events import ItemConstraints, Offered

GRACE_STEPS = 50_000  # that the search for the incumbent may take after a deadline
EXACT_STEPS = 2e8  # about half a second, after which a search that should be exact may settle for its best plan
EXACT_LIMIT = SearchLimit(EXACT_STEPS, EXACT_STEPS, 0.0)


class MasterSolution:
    """A plan's sub-problems and its cost, which includes penalties."""

    def __init__(self, indices: Sequence[int], cost: float) -> None:
        self.indices, self.cost = indices, cost


class Master:
    """Finds the cheapest plan. It is immutable; a subclass must implement only `find_plan`."""

    kind = ""
    min_cost = -inf
    is_interruptible = True
    supports_joint_risk = False
    has_additive_parts = False  # whether a part of a plan can be useful without the others
    has_singleton_plans = False  # whether every plan is one sub-problem
    infeasible_message = "no plan exists"
    offer_keyword = ""  # the keyword of `Episode.offer` that locates a new sub-problem
    labels: tuple[str, ...] = ()  # the names of its nodes or items
    max_labels = inf  # with those of an episode's offers
    is_unlabeled = False  # whether it has nodes or items, but not their names
    min_incremental_offers = inf  # the offer count from which an episode uses `create_incremental_search`

    def find_plan(self, costs: dict[int, float], counter: StepCounter) -> Sequence[int] | None:
        """Return the cheapest plan among the keys of `costs`, or None. If `counter` interrupts, the best so far."""
        raise NotImplementedError

    def find_solution(self, costs: dict[int, float]) -> MasterSolution | None:
        """Return the result of `find_plan` for `costs` with its cost, with no time limit."""
        return self.add_penalty(create_solution(self.find_plan(costs, StepCounter()), costs))

    def compute_penalty(self, indices: Iterable[int]) -> float:
        """Return what the plan of `indices` costs besides its sub-problems."""
        return 0.0

    def add_penalty(self, solution: MasterSolution | None) -> MasterSolution | None:
        """Return `solution` with `compute_penalty` added to its cost."""
        return solution and MasterSolution(solution.indices, solution.cost + self.compute_penalty(solution.indices))

    def get_penalty_saving(self, index: int) -> float:
        """Return the sum of the penalties that a plan can avoid by including sub-problem `index`."""
        return 0.0

    def with_constraints(self, constraints: ItemConstraints) -> "Master":
        """Return a master with an episode's `constraints`, or this one if they change nothing."""
        return self

    def with_offers(self, offers: Sequence[Offered]) -> "Master":
        """Return a master that also has `offers`, for one search."""
        return self

    def append_offers(self, offers: Sequence[Offered]) -> None:
        """Add `offers` in place. Only a result of `with_offers` may be changed like this."""

    def create_incremental_search(self, state: EpisodeState) -> "IncrementalSearch":
        """Return a search for the current query of `state`. This master is a result of `with_offers`."""
        raise NotImplementedError

    def require_labels(self) -> None:
        """Raise `UsageError` if nodes or items cannot be referred to by name."""
        if self.is_unlabeled:
            raise UsageError("this policy does not name its nodes or items, as in format version 1; compile it again")

    @cached_property
    def label_indices(self) -> dict[str, int]:
        """The index of each of `labels`."""
        return {label: index for index, label in enumerate(self.labels)}

    @cached_property
    def _labels_by_key(self) -> dict[str, tuple[str, ...]]:
        groups: dict[str, tuple[str, ...]] = {}
        for label in self.labels:
            key = normalize_label(label)
            groups[key] = (*groups.get(key, ())[:1], label)
        return groups

    def find_label(self, text: str) -> str | None:
        """Return the label whose normalized form is that of `text`, or None; raise `UsageError` if several have it."""
        labels = self._labels_by_key.get(normalize_label(text))
        if labels and len(labels) > 1:
            raise UsageError(f"{text!r} could be {labels[0]!r} or {labels[1]!r}; spell it exactly as one of them")
        return labels[0] if labels else None

    def get_cost_floor(self, mean_costs: Sequence[float]) -> float:
        """Return the minimum heuristic cost that `find_plan` accepts, in a problem with `mean_costs`."""
        return self.min_cost

    def require_ready(self, problem_name: str) -> None:
        """Raise `UsageError` if the host has not yet supplied what `problem_name` needs."""

    def create_search(self, state: EpisodeState) -> "MasterSearch":
        """Return a search that follows the query and the offers of `state`."""
        return MasterSearch(self, state)

    def pack(self) -> dict[str, object]:
        """Return the stored keys that `unpack` needs."""
        return {}

    @classmethod
    def unpack(cls, fields: Fields, names: Sequence[str], labels: Sequence[str]) -> "Master":
        """Invert `pack`, for sub-problems with `names`; raise `ArtifactError` if `fields` is invalid."""
        return cls()


def create_solution(indices: Sequence[int] | None, costs: dict[int, float]) -> MasterSolution | None:
    """Return `indices` with the sum of their `costs`, or None for None."""
    return None if indices is None else MasterSolution(indices, sum([costs[index] for index in indices], 0.0))


class IncrementalSearch:
    """Finds plans in a time that depends on what has changed since the last call, rather than on the offer count."""

    def find_heuristic_solution(self, search: "MasterSearch", costs: HeuristicCosts) -> MasterSolution | None:
        """Return the plan with the minimum of `costs`, or None."""
        raise NotImplementedError

    def find_incumbent(self, search: "MasterSearch") -> Sequence[int] | None:
        """Return the cheapest plan among the usable sub-problems, or None."""
        raise NotImplementedError


class MasterSearch:
    """One episode's calls of `master`, and their caches.

    `step_counter` says whether the last call was interrupted, and by what `gap` its plan may exceed the optimum.
    `effort_price` and `seconds_per_effort`, which is 0 if unknown, say what a search is worth.
    """

    def __init__(self, master: Master, state: EpisodeState) -> None:
        self.master = master if state.item_constraints is None else master.with_constraints(state.item_constraints)
        self._extended_master, self._has_default_constraints = self.master, self.master is master
        self.state = state
        self.step_counter = StepCounter()
        self.is_reversed = False  # whether failures seem nearer to the end of a plan than to its start
        self.effort_price = self.seconds_per_effort = 0.0
        self._incremental: IncrementalSearch | None = None
        self._min_incremental_offers = self.master.min_incremental_offers
        self._query_version = self._offer_count = 0
        self._revision = -1
        self._incumbent: MasterSolution | None = None
        self._is_interrupted = False  # the search for the incumbent
        self._heuristic_plan: Sequence[int] | None = None

    def _sync_state(self) -> None:
        state = self.state
        if self._query_version != state.query_version or self._offer_count != len(state.table.offers):
            self._rebuild_master()
            if self._query_version != state.query_version:
                self._incumbent = self._heuristic_plan = self._incremental = None
            self._query_version, self._offer_count = state.query_version, len(state.table.offers)

    def _rebuild_master(self) -> None:
        offers = self.state.table.offers
        if self._extended_master is self.master:
            self._extended_master = self.master.with_offers(offers)
        else:
            self._extended_master.append_offers(offers[self._offer_count :])

    def _get_incremental_search(self) -> IncrementalSearch | None:
        self._sync_state()
        if self._incremental is None and self._offer_count >= self._min_incremental_offers:
            if self._extended_master is self.master:
                self._extended_master = self.master.with_offers(self.state.table.offers)
            self._incremental = self._extended_master.create_incremental_search(self.state)
        return self._incremental

    def matches_compiled_problem(self) -> bool:
        """Return whether the episode has the policy's master and query, and no offers, as its tree assumes."""
        return self._has_default_constraints and not self.state.table.offers

    def compute_penalty(self, indices: Iterable[int]) -> float:
        """Return the sum of the penalties of the items that the plan of `indices` does not use."""
        if self._has_default_constraints:
            return 0.0
        self._sync_state()
        return self._extended_master.compute_penalty(indices)

    def get_penalty_saving(self, index: int) -> float:
        """Return the sum of the penalties that a plan can avoid by including row `index`."""
        if self._has_default_constraints:
            return 0.0
        self._sync_state()
        return self._extended_master.get_penalty_saving(index)

    def _create_solution(self, indices: Sequence[int] | None, costs: dict[int, float]) -> MasterSolution | None:
        solution = create_solution(indices, costs)
        return solution if self._has_default_constraints else self._extended_master.add_penalty(solution)

    def solve_sparse(self, costs: dict[int, float]) -> MasterSolution | None:
        """Return the cheapest plan among the keys of `costs`, or None."""
        self._sync_state()
        self.step_counter.begin_search(GRACE_STEPS)
        self.step_counter.limit = EXACT_LIMIT
        return self._create_solution(self._find_plan(costs), costs)

    def _find_plan(self, costs: dict[int, float]) -> Sequence[int] | None:
        return self._extended_master.find_plan(costs, self.step_counter)

    def solve_dense(self, costs: Any, potential: Any) -> Sequence[int] | None:
        """Return the cheapest plan for the array `costs`, where infinity is unusable. `potential` may be None."""
        self._sync_state()
        self.step_counter.begin_search(0)
        self.step_counter.limit = EXACT_LIMIT
        return self._find_plan(Costs(costs).collect_finite_costs(self.step_counter) or {})

    def compute_potential(self, lower_bounds: Any) -> Any:
        """Return data that speeds up `solve_dense` on costs of at least `lower_bounds`, or None."""
        return None

    def warm_cache(self, costs: HeuristicCosts, expects_offers: bool) -> None:
        """Precompute what episodes share through `costs.shared_cache`, also for offers if `expects_offers`."""

    def get_incumbent(self) -> MasterSolution | None:
        """Return the cheapest plan among the usable sub-problems, or None."""
        if self._revision != self.state.revision:
            solution = self._find_incumbent()
            self._is_interrupted = self.step_counter.is_interrupted
            self._incumbent = self._select_best_known(solution) if self._is_interrupted else solution
            self._revision = self.state.revision
        return self._incumbent

    def _find_incumbent(self) -> MasterSolution | None:
        if (incremental := self._get_incremental_search()) is None:
            return self.solve_sparse(self.state.usable_costs)
        self.step_counter.begin_search(GRACE_STEPS)
        return self._create_solution(incremental.find_incumbent(self), self.state.usable_costs)

    def _select_best_known(self, solution: MasterSolution | None) -> MasterSolution | None:
        """Return the cheapest of an interrupted search's `solution` and the earlier plans that are usable."""
        costs = self.state.usable_costs
        for indices in (self._heuristic_plan, self._incumbent.indices if self._incumbent else None):
            is_usable = indices is not None and costs.keys() >= set(indices)
            earlier = self._create_solution(indices, costs) if is_usable else None
            if earlier and (solution is None or earlier.cost < solution.cost):
                solution = earlier
        return solution

    def solve_heuristic(self, costs: HeuristicCosts, risk: JointRisk | None) -> MasterSolution | None:
        """Return the plan with the minimum of `costs`, plus its joint `risk` if the master supports that."""
        incremental = self._get_incremental_search()
        self.step_counter.begin_search(0)
        if incremental is None:
            solution = self._find_heuristic_solution(costs, risk)
        else:
            solution = incremental.find_heuristic_solution(self, costs)
        self._heuristic_plan = None if solution is None else solution.indices
        if self._is_interrupted:
            self._revision = -1  # this may be a better incumbent than the interrupted search found
        return solution

    def _find_heuristic_solution(self, costs: HeuristicCosts, risk: JointRisk | None) -> MasterSolution | None:
        finite_costs = costs.collect_finite_costs(self.step_counter)
        return None if finite_costs is None else self._create_solution(self._find_plan(finite_costs), finite_costs)

    def diagnose_infeasibility(self) -> str | None:
        """Return the `Episode.reason` for which no plan is possible, or None if one still is."""
        state, table = self.state, self.state.table
        infeasible = {index for index, observation in state.observations.items() if observation.cost == inf}
        rows = [row for row in range(table.row_count) if not table.is_probe(row)]
        for reason, excluded in (("infeasible", infeasible), ("unavailable", state.failed | state.expired)):
            rows = [row for row in rows if row not in excluded and excluded.isdisjoint(table.get_prerequisites(row))]
            if self.solve_sparse(dict.fromkeys(rows, 0.0)) is None:
                return "deadline" if self.step_counter.is_interrupted else reason
        return None
