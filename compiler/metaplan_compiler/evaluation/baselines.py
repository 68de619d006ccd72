"""Baseline planners: from the thesis, the lazy search literature and the user. They receive a policy's inputs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from itertools import filterfalse
from math import inf
from typing import Any, NamedTuple

import numpy as np

from metaplan.compiler_api import Priors, get_graph_master, list_offer_keys, predict_offer_prior, require_graph_master

from ..estimators.context_model import predict_adjustments
from ..problem.worlds import Worlds
from ..readers.problem_file import Problem
from ..simulation.bounds import find_optimal_plans
from ..simulation.simulator import Planner, SimulatedHost, simulate_planner
from ..utils.arrays import Floats, Ints

MISMATCH_DECAY = 2.0  # each mismatch multiplies a training world's weight by exp(-MISMATCH_DECAY)
MAX_WORLDS = 2000
RISK_PENALTY = 4.0  # in solves, for each unit of negative log probability
MAX_CANDIDATE_PLANS = 200
RECOVERY_WORLD_COUNT = 20  # to estimate the total after a fixed plan fails
MAX_INFEASIBLE_SAMPLES = 20  # consecutive samples with no plan, after which posterior sampling uses lazy search


class BaselineSearch:
    """The state of a search in one world. `costs` has the observed outcomes, and assumed costs elsewhere."""

    def __init__(self, problem: Problem, host: SimulatedHost, assumed_costs: Floats) -> None:
        self.problem, self.host = problem, host
        self.world = problem.get_world_view(host.worlds, host.row)
        host.start_schedule(problem.structure.names)
        self.get_prerequisites = self.world.master.state.table.get_prerequisites
        if host.worlds.estimates is not None:
            estimates = host.worlds.estimates[host.row]
            assumed_costs = np.where(np.isfinite(estimates), estimates, assumed_costs)
        costs = host.extend_column(assumed_costs, (offer.cost for offer in self.world.offers))
        self.costs: Floats = np.maximum(costs, self.world.master.min_cost)

    def find_plan(self) -> Ints | None:
        """Return the best plan under `costs` among the offers made so far, or None."""
        while (plan := self.world.master.find_best_plan(self.host.mask_pending_offers(self.costs))) is None:
            if (trigger := self.host.get_next_trigger()) is None:
                break
            self.solve_subproblem(trigger)
        return plan

    def list_unsolved(self, plan: Ints) -> list[int]:
        """Return the unsolved sub-problems and prerequisites of `plan`, in topological order."""
        return [index for index in self.world.get_solve_order(plan) if index not in self.host.observations]

    def is_ready(self, index: int) -> bool:
        """Return whether every prerequisite of sub-problem `index` was found feasible."""
        return all(self.host.observations.get(other, [inf])[0] < inf for other in self.get_prerequisites(index))

    def solve_subproblem(self, index: int) -> float:
        """Solve sub-problem `index`, update `costs`, and return its cost."""
        self.host.solve_triggers(index, self.solve_subproblem)
        cost = self.costs[index] = self.host.solve_subproblem(index)
        if cost == inf:
            self.costs = self.world.propagate_infeasibility(self.costs)
        return cost

    def solve_plan(self, plan: Ints) -> bool:
        """Solve `plan` and its prerequisites in order until one is infeasible, and return whether all are feasible."""
        solved, indices = self.host.observations, self.world.get_solve_order(plan)
        return all((solved[index][0] if index in solved else self.solve_subproblem(index)) < inf for index in indices)

    def compute_plan_cost(self) -> float:
        """Return the cost of the best solved plan, or infinity. This does not count as the planner's time."""
        with self.host.pause_timer():
            return self.host.compute_plan_cost(self.problem)


def make_simple_baselines(problem: Problem, mean_costs: Floats) -> dict[str, Planner]:
    """Return, by name, the baselines for `problem` that use only the `mean_costs` from training."""

    def run_plan_all(host: SimulatedHost) -> float:
        search = BaselineSearch(problem, host, mean_costs)
        for index in filterfalse(search.world.master.state.table.is_probe, range(len(search.costs))):
            for step in (*search.get_prerequisites(index), index):
                host.solve_triggers(step, host.solve_once)
                if host.solve_once(step) == inf:
                    break
        return search.compute_plan_cost()

    def run_commit(host: SimulatedHost) -> float:
        """Solve plans in order of mean cost, until one is feasible."""
        search = BaselineSearch(problem, host, mean_costs)
        while (plan := search.find_plan()) is not None and not search.solve_plan(plan):
            pass
        return search.compute_plan_cost()

    return {"PLAN ALL": run_plan_all, "COMMIT": run_commit}


class _LazySearch(BaselineSearch):
    """A search that weights the training worlds by their agreement with its observations."""

    def __init__(self, problem: Problem, host: SimulatedHost, assumed_costs: Floats, baselines: "Baselines") -> None:
        super().__init__(problem, host, assumed_costs)
        offers, table = self.world.offers, self.world.master.state.table
        predictions = [
            predict_offer_prior(
                baselines.priors, offer.cost, offer.features, offer.chance, list_offer_keys(event, table)
            )
            for offer, event in zip(offers, table.offers)
        ]
        offer_probability, self.predicted_offer_costs, offer_effort = np.array(predictions).reshape(-1, 3).T
        odds_ratio, cost_shift, effort_scale = predict_adjustments(baselines.priors, host.worlds, host.row)
        # An offer is feasible in no training world, so its posterior is its offset, and it changes no world's weight.
        self._mismatch_counts = np.zeros(baselines.feasible.shape[1])
        offer_rows = [np.zeros(len(self._mismatch_counts), bool)] * len(offers)
        self._feasible = [*baselines.feasible, *offer_rows] if offers else baselines.feasible
        self._offsets = host.extend_column(np.zeros(len(assumed_costs)), offer_probability)
        self._odds_ratio = None if odds_ratio is None else host.pad_column(odds_ratio, 1.0)
        self.probability = self._adjust_probability(host.pad_column(baselines.probability, 0.0), slice(None))
        self.effort = host.extend_column(baselines.effort * effort_scale, offer_effort)
        if cost_shift is not None:
            self.costs = np.maximum(self.costs + host.pad_column(cost_shift, 0.0), self.world.master.min_cost)

    def _adjust_probability(self, probability: Any, index: int | slice) -> Any:
        if self._odds_ratio is not None:
            scaled = probability * self._odds_ratio[index]
            probability = scaled / (scaled + 1 - probability)
        return probability + self._offsets[index]

    def compute_world_weights(self) -> Floats:
        weights: Floats = np.exp(-MISMATCH_DECAY * (self._mismatch_counts - self._mismatch_counts.min()))
        return weights / weights.sum()

    def solve_subproblem(self, index: int) -> float:
        cost = super().solve_subproblem(index)
        self._mismatch_counts += self._feasible[index] != (cost < inf)
        return cost

    def select_forward(self, indices: list[int]) -> int:
        return indices[0]

    def select_alternating(self, indices: list[int]) -> int:
        return indices[-(len(self.host.observations) % 2)]

    def select_fail_fast(self, indices: list[int]) -> int:
        weights = self.compute_world_weights()
        return min(indices, key=lambda index: self._adjust_probability(self._feasible[index] @ weights, index))

    def check_plan(self, plan: Ints, selector: "Selector") -> bool:
        """Solve `plan` until an outcome exceeds its assumed cost. Return whether it was already solved."""
        unsolved = self.list_unsolved(plan)
        is_solved = not unsolved
        while unsolved:
            unsolved.remove(index := selector(self, list(filter(self.is_ready, unsolved))))
            if self.costs[index] < self.solve_subproblem(index):
                break
        return is_solved

    def run_search(self, selector: "Selector") -> float:
        while (plan := self.find_plan()) is not None and not self.check_plan(plan, selector):
            pass
        return self.compute_plan_cost()


Selector = Callable[[_LazySearch, list[int]], int]


class Baselines:
    """The baselines that are fitted to training `worlds`."""

    RANDOMIZED_NAMES = ("RANDOM-DIRECTED", "posterior sampling")

    def __init__(self, problem: Problem, worlds: Worlds, priors: Priors, epsilon: float) -> None:
        self._problem, self.priors, self._price, self._epsilon = problem, priors, priors.config.price, epsilon
        self._worlds = worlds = worlds[:MAX_WORLDS]
        self.feasible = np.ascontiguousarray((worlds.cost < inf).T)
        self._mean_costs, self.effort = np.array(priors.mean_cost), np.array(priors.mean_effort)
        self._min_costs = np.minimum(worlds.cost.min(0), self._mean_costs)
        is_ready = problem.prerequisites.compute_ready_mask(worlds.cost < inf)
        self.probability = (self.feasible.sum(1) + 0.01) / (is_ready.sum(0) + 0.02)

    def make_planners(self) -> dict[str, Planner]:
        """Return, by name, every baseline that applies to the problem."""
        planners = make_simple_baselines(self._problem, self._mean_costs)
        planners["best fixed choice"] = lambda host: self._run_fixed_choice(host, self._best_fixed_plan)
        if self.priors.context_model or self._worlds.chances is not None:
            planners["best predicted choice"] = self._run_fixed_choice
        if get_graph_master(self._problem.structure.master):
            planners |= {"RANDOM-DIRECTED": self._run_random_directed, "LazyPRM": self._run_lazy_prm}
        return planners | {
            "LazySP": partial(self._run_lazy_search, _LazySearch.select_forward),
            "LazySP, alternating": partial(self._run_lazy_search, _LazySearch.select_alternating),
            "LazySP, fail-fast": partial(self._run_lazy_search, _LazySearch.select_fail_fast),
            "lazy with priors": partial(self._run_lazy_with_surcharge, lambda p: 1 - RISK_PENALTY * np.log(p)),
            "lazy with predictions": partial(self._run_lazy_with_surcharge, np.reciprocal),
            "posterior sampling": self._run_posterior_sampling,
        }

    def _run_lazy_search(self, selector: Selector, host: SimulatedHost) -> float:
        return _LazySearch(self._problem, host, self._min_costs, self).run_search(selector)

    def _run_lazy_with_surcharge(self, count_solves: Callable[[Floats], Floats], host: SimulatedHost) -> float:
        """Charge each unsolved row for the effort of `count_solves(probability)` solves. Offers cost as predicted."""
        search = _LazySearch(self._problem, host, self._min_costs, self)
        penalties = self._price * search.effort * count_solves(search.probability)
        costs = host.extend_column(search.costs[: len(self._min_costs)], search.predicted_offer_costs)
        search.costs = np.maximum(costs, search.world.master.min_cost) + search.world.add_prerequisite_values(penalties)
        return search.run_search(_LazySearch.select_fail_fast)

    @cached_property
    def _best_fixed_plan(self) -> Ints | None:
        """The first plan that minimises the mean training total, or None if the worlds have queries or offers."""
        worlds, problem = self._worlds, self._problem
        if worlds.query_instances:
            return None
        optimal_plans = find_optimal_plans(problem, worlds, self._price)
        plan_counts = Counter(tuple(plan.tolist()) for plan in optimal_plans if plan is not None)
        plans = [np.array(plan, int) for plan, _ in plan_counts.most_common(MAX_CANDIDATE_PLANS)]
        mean_plan = problem.dense_master.find_best_plan(self._mean_costs + self._price * self.effort / self.probability)
        recoveries = simulate_planner(self._run_fixed_choice, worlds[:RECOVERY_WORLD_COUNT])
        recovery_total = recoveries.compute_totals(problem, self._epsilon).mean() if len(recoveries) else 0.0

        def compute_mean_total(plan: Ints) -> float:
            cost = worlds.cost[:, plan].sum(1)
            effort = worlds.effort[:, problem.get_world_view(worlds, 0).get_solve_order(plan)].sum(1)
            totals = problem.objective_spec.compute_totals(np.where(cost < inf, cost, 0.0), effort, self._epsilon)
            return float((totals + recovery_total * (cost == inf)).mean())

        return min(plans if mean_plan is None else [*plans, mean_plan], key=compute_mean_total, default=None)

    def _run_fixed_choice(self, host: SimulatedHost, plan: Ints | None = None) -> float:
        """Solve `plan`, then others in order of expected total, until one is feasible or exceeds the failure cost."""
        search = _LazySearch(self._problem, host, self._mean_costs, self)
        effort_costs = search.world.add_prerequisite_values(self._price * search.effort / search.probability)
        search.costs, failure_cost = search.costs + effort_costs, self._problem.objective_spec.failure_cost
        plan = search.find_plan() if plan is None else plan
        while plan is not None and not search.solve_plan(plan):
            plan = search.find_plan()
            if (
                plan is not None
                and failure_cost is not None
                and search.world.master.compute_plan_cost(plan, search.costs) > failure_cost
            ):
                break
        return search.compute_plan_cost()

    def _run_lazy_prm(self, host: SimulatedHost) -> float:
        """Solve the prerequisites of the shortest path and, if all are feasible, its arcs in order."""
        search = BaselineSearch(self._problem, host, self._min_costs)
        while (plan := search.find_plan()) is not None:
            prerequisites = [index for index in search.list_unsolved(plan) if index not in plan]
            costs = [search.solve_subproblem(index) for index in prerequisites if search.is_ready(index)]
            if inf not in costs and search.solve_plan(plan):
                break
        return search.compute_plan_cost()

    def _run_random_directed(self, host: SimulatedHost) -> float:
        """Run a randomised depth-first search from the start, until it visits a goal."""
        search, rng = BaselineSearch(self._problem, host, self._min_costs), np.random.default_rng(host.row)
        master = require_graph_master(self._problem.structure.master)
        goals = host.instance.goals or [master.labels[master.goal or 0]]
        successors = defaultdict(list)
        arcs: list[Any] = [*self._problem.subproblems, *search.world.offers]
        for index, arc in enumerate(arcs):
            if arc.ends and not arc.probe:
                successors[arc.ends[0]].append((arc.ends[1], index))
                successors[arc.ends[1]] += [] if master.directed else [(arc.ends[0], index)]
        visited: set[str] = set()
        stack = [(host.instance.start or master.labels[master.start or 0], -1)]  # node, incoming arc
        while stack and visited.isdisjoint(goals):
            node, arc = stack.pop()
            if node not in visited and (arc < 0 or search.solve_plan(np.array([arc]))):
                visited.add(node)
                stack += [successors[node][index] for index in rng.permutation(len(successors[node]))]
        return search.compute_plan_cost()

    def _run_posterior_sampling(self, host: SimulatedHost) -> float:
        """Check the best plans of training worlds sampled from the posterior, then fall back to lazy search."""
        search, rng = _LazySearch(self._problem, host, self._min_costs, self), np.random.default_rng(host.row)
        infeasible_count = 0
        while infeasible_count < MAX_INFEASIBLE_SAMPLES:
            row = rng.choice(len(self._worlds), p=search.compute_world_weights())
            sample = host.pad_column(self._worlds.cost[row], np.nan)
            is_known = np.isnan(sample) | (search.costs == inf)  # an offer keeps its assumed cost
            is_known[list(host.observations)] = True
            costs = search.world.propagate_infeasibility(np.where(is_known, search.costs, sample))
            plan = search.world.master.find_best_plan(host.mask_pending_offers(costs))
            infeasible_count = infeasible_count + 1 if plan is None else 0
            while plan is not None and search.costs[plan].sum() < inf:
                if search.check_plan(plan, _LazySearch.select_fail_fast):
                    return search.compute_plan_cost()
        return search.run_search(_LazySearch.select_fail_fast)


class RivalInstance(NamedTuple):
    """The inputs of an episode. Those that the problem lacks are None or empty."""

    subproblems: tuple[str, ...]
    epsilon: float
    start: str | None
    goal: tuple[str, ...] | None
    context: Floats | None
    estimates: Floats | None
    chances: Floats | None
    offers: list[dict[str, Any]]
    capacities: Mapping[str, int] | None = None
    required: tuple[str, ...] | None = None
    penalties: Mapping[str, float] | None = None


Rival = Callable[[Callable[[str], float], RivalInstance], object]


def make_rival_planner(rival: Rival, problem: Problem, epsilon: float) -> Planner:
    """Return a planner whose plan is the best among the sub-problems that `rival` solves."""
    names = problem.structure.names

    def run_rival(host: SimulatedHost) -> float:
        query, arrays = host.instance, (host.worlds.context, host.worlds.estimates, host.worlds.chances)
        with host.pause_timer():
            table = problem.get_world_view(host.worlds, host.row).master.state.table
        context, estimates, priors = (None if array is None else array[host.row].copy() for array in arrays)
        offers = [{"name": offer.name, "cost": offer.cost, **offer.keywords} for offer in query.offers]
        instance = RivalInstance(names, epsilon, query.start, query.goals, context, estimates, priors, offers)
        host.start_schedule(names)

        def solve_subproblem(name: str) -> float:
            host.solve_triggers(index := table.get_index(name), host.solve_once)
            return host.solve_once(index)

        rival(solve_subproblem, instance._replace(**query.constraint_keywords))
        with host.pause_timer():
            return host.compute_plan_cost(problem)

    return run_rival
