"""An episode's incremental packing searches, and the limits that the price of effort sets on them."""

from collections.abc import Callable, Sequence

from ..kernels.inference.costs import HeuristicCosts
from ..kernels.packing.solver import PackingSolver
from ..kernels.step_counter import SearchLimit
from ..numerics import is_at_most
from ..state.episode_state import EpisodeState
from .base import EXACT_STEPS, IncrementalSearch, MasterSearch, MasterSolution
from .changes import HeuristicChanges, UsableChanges

STEPS_PER_SECOND = 5e8
DEFAULT_SOLVE_SECONDS = 0.01  # assumed of a mean solve where `seconds_per_effort` is unknown
MIN_STEPS = 250_000  # within which a small packing is solved exactly
REQUEST_SOLVE_FRACTION = 0.25  # of a mean solve's time, that a search may take to choose the next solve
HALVING_SEARCH_COUNT = 32  # the more plans an episode has dropped, the less the next is worth, so that time shrinks
MIN_REQUEST_STEPS = 100_000  # to which it shrinks
GAP_FRACTION = 0.1  # of the gap to its bound, that further search is expected to gain
MAX_RESTART_ROWS = 16  # up to which the incumbent is found from scratch, so that ties do not depend on history
MAX_INCUMBENT_STEPS = 10 * EXACT_STEPS


class PackingSearch(IncrementalSearch):
    """Keeps one solver for the heuristic costs, and one for the usable rows."""

    def __init__(
        self,
        state: EpisodeState,
        create_solver: Callable[[], PackingSolver],
        compute_penalty: Callable[[Sequence[int]], float],
    ) -> None:
        self._state, self._create_solver, self._compute_penalty = state, create_solver, compute_penalty
        self._heuristic_changes, self._usable_changes = HeuristicChanges(state), UsableChanges(state)
        self._heuristic_solver = create_solver()
        self._incumbent_solver = create_solver()
        self._row_count = self._search_count = self._final_count = 0
        self._total_effort = 0.0

    def _compute_prices(self, search: MasterSearch) -> tuple[float, float]:
        """Return the steps that take as long as a mean solve, and the plan cost that one step is worth."""
        table = self._state.table
        self._total_effort += sum(map(table.get_mean_effort, range(self._row_count, table.row_count)))
        self._row_count = table.row_count
        mean_effort = self._total_effort / (table.row_count or 1) or 1.0
        seconds = mean_effort * search.seconds_per_effort or DEFAULT_SOLVE_SECONDS
        return seconds * STEPS_PER_SECOND, search.effort_price * mean_effort / (seconds * STEPS_PER_SECOND)

    def find_heuristic_solution(self, search: MasterSearch, costs: HeuristicCosts) -> MasterSolution | None:
        """A poor plan wastes a solve or so, unless it ends the episode. Only then is a long search worth its cost."""
        counter, (solve_steps, step_price) = search.step_counter, self._compute_prices(search)
        incumbent = search.get_incumbent()
        counter.begin_search(0)
        self._heuristic_solver.update_costs(costs, self._heuristic_changes.collect_rows(costs))
        max_steps = min(max(MIN_STEPS, REQUEST_SOLVE_FRACTION * solve_steps), EXACT_STEPS)
        max_steps = max(max_steps / (1 + self._search_count / HALVING_SEARCH_COUNT), MIN_REQUEST_STEPS)
        self._search_count += 1
        counter.limit = SearchLimit(MIN_STEPS, max_steps, step_price / GAP_FRACTION)
        solution = self._solve_heuristic(search, costs, False)
        if solution and incumbent and counter.gap > 0.0 and is_at_most(incumbent.cost, solution.cost):
            self._final_count += 1  # if earlier plans were not the last, as between batches of offers, nor may this be
            counter.limit = SearchLimit(MIN_STEPS, EXACT_STEPS, self._final_count * step_price / GAP_FRACTION)
            return self._solve_heuristic(search, costs, True)
        return solution

    def _solve_heuristic(self, search: MasterSearch, costs: HeuristicCosts, is_final: bool) -> MasterSolution | None:
        plan = self._heuristic_solver.find_plan(costs, search.step_counter, is_final)
        if plan is None:
            return None
        return MasterSolution(plan, sum(map(costs.evaluate_cost, plan), 0.0) + self._compute_penalty(plan))

    def find_incumbent(self, search: MasterSearch) -> Sequence[int] | None:
        rows, is_reset = self._usable_changes.collect_rows()
        if is_reset or len(self._state.usable_costs) <= MAX_RESTART_ROWS:
            self._incumbent_solver, rows = self._create_solver(), sorted(self._state.usable_costs)
        for row in rows:
            self._incumbent_solver.set_cost(row, self._state.usable_costs[row])
        search.step_counter.limit = SearchLimit(EXACT_STEPS, MAX_INCUMBENT_STEPS, self._compute_prices(search)[1])
        return self._incumbent_solver.find_plan(None, search.step_counter, True)
