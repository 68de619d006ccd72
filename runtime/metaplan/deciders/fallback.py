"""The decider that makes every policy complete.

It finds the plan with the minimum heuristic cost. It stops if the incumbent is no worse, and otherwise requests that
plan's most urgent sub-problem. Every open sub-problem has a finite heuristic cost, so the master finds no plan only if
none can exist.
"""

from math import inf

from ..kernels.inference.costs import HeuristicCosts
from ..masters.base import MasterSearch, MasterSolution
from ..model.policy_data import PolicyData
from ..numerics import is_at_most
from ..state.events import FALLBACK, Asked, DecisionEvent, SolveQueue, Stopped
from .base import Decider
from .posterior import Posterior

HIGH_RISK = 0.95  # a failure probability
MIN_FAILURES_FOR_CUT = 10  # infeasible outcomes, from which there may well be no plan
MAX_MASTER_CALLS = 16  # for ordering one solve queue
DECISION_STEPS = 3000  # the work of replanning, besides its search
TIE_BREAK_WEIGHT = 1e-9  # smaller than any real difference in risk
EFFORT_TIE_BREAK_WEIGHT = 3e-5  # smaller than any real difference in plan fraction


def compute_urgency(risk: float, effort: float, plan_fraction: float) -> float:
    """Return the failure probability `risk` per unit of relative `effort`; ties go by `plan_fraction`, then effort."""
    tie_break = TIE_BREAK_WEIGHT * (plan_fraction + EFFORT_TIE_BREAK_WEIGHT / (1.0 + effort))
    return risk / (effort if effort > TIE_BREAK_WEIGHT else TIE_BREAK_WEIGHT) + tie_break


class FallbackDecider(Decider):
    """Lazy search on the heuristic costs of `policy`."""

    def __init__(self, policy: PolicyData, search: MasterSearch) -> None:
        self._policy, self._state, self._search = policy, search.state, search
        self._posterior: Posterior | None = None
        self._discount = 1.0  # of the latest decision

    def make_decision(self) -> DecisionEvent:
        return self.make_discounted_decision(1.0)

    def make_discounted_decision(self, discount: float) -> DecisionEvent:
        """Return a decision for the price of effort multiplied by `discount`."""
        queue, self._discount = self._state.solve_queue, discount
        if queue is None:
            return self._replan()
        for index in queue.indices:
            if self._state.is_open(index):
                return Asked(index, FALLBACK, None, queue)
        if self._search.get_incumbent():
            return Stopped("planned", FALLBACK, None, queue.is_interrupted)
        return self._replan()

    def replan(self, discount: float) -> DecisionEvent:
        """Return what `make_discounted_decision` would, if there were no solve queue."""
        self._discount = discount
        return self._replan()

    def predict_requests(self, count: int) -> list[int]:
        state = self._state
        indices = state.solve_queue.indices if state.solve_queue else []
        return [index for index in indices if state.is_open(index) and state.is_ready(index)]

    def update_posterior(self) -> Posterior:
        """Condition the posterior on the current state, and return it."""
        if self._posterior is None or self._posterior.withdrawal_count != self._state.withdrawal_count:
            self._posterior = Posterior(self._policy, self._state)
        self._posterior.apply_updates()
        return self._posterior

    def update_costs(self) -> HeuristicCosts:
        """Schedule the slices, and return the heuristic costs, for the latest posterior and discount."""
        posterior = self._posterior or self.update_posterior()
        config = posterior.config
        risk_weight = 0.0 if posterior.is_proving_infeasibility else config.risk_weight
        return posterior.update_costs(config.price * self._discount, risk_weight, config.risk_exponent)

    def _replan(self) -> DecisionEvent:
        posterior, counter = self.update_posterior(), self._search.step_counter
        initial_steps = posterior.updater.get_total_steps()
        costs = self.update_costs()
        risk = posterior.get_joint_risk(posterior.config.price * self._discount)
        solution = self._search.solve_heuristic(costs, risk)
        is_interrupted = counter.is_interrupted
        reason = self._get_stop_reason(solution, is_interrupted)
        queue = None if reason or solution is None else self._build_solve_queue(solution, costs, is_interrupted)
        update_steps = posterior.updater.get_total_steps() - initial_steps + posterior.uncounted_steps
        counter.add_steps(DECISION_STEPS + update_steps)
        posterior.uncounted_steps = 0
        if queue is None or not queue.indices:
            return Stopped(reason or "planned", FALLBACK, None, is_interrupted)
        return Asked(queue.indices[0], FALLBACK, None, queue)

    def _get_stop_reason(self, solution: MasterSolution | None, is_interrupted: bool) -> str | None:
        state, objective, incumbent = self._state, self._policy.objective, self._search.get_incumbent()
        if incumbent is not None:
            is_done = solution is None or objective.kind == "custom" or is_at_most(incumbent.cost, solution.cost)
            return "planned" if is_done else None
        if solution is None:
            if is_interrupted:
                return "deadline"
            reason = self._search.diagnose_infeasibility() if state.failed or state.expired else None
            return reason or "infeasible"
        if objective.failure_cost is not None and solution.cost > objective.failure_cost:
            # The heuristic costs are tuned to rank plans, so only the Weitzman indices compare with `failure_cost`.
            solution = self._search.solve_heuristic(self.update_posterior().compute_weitzman_indices(), None)
            self.update_costs()
            if solution is not None and solution.cost > objective.failure_cost:
                return "gave_up"
        return None

    def _build_solve_queue(self, solution: MasterSolution, costs: HeuristicCosts, is_interrupted: bool) -> SolveQueue:
        """Order the open sub-problems of `solution` by urgency, each after its prerequisites."""
        table = self._state.table
        risks: dict[int, float] = {}
        for index in table.list_solve_order(solution.indices):
            if costs.is_open(index):
                risks[index] = costs.get_failure_probability(index)
        urgencies = self._compute_urgencies(risks, costs)
        for index, weight in self.update_posterior().compute_plan_weights(solution.indices).items():
            if urgencies.get(index, inf) < inf:
                urgencies[index] *= weight
        ordered: dict[int, None] = {}
        for index in sorted(urgencies, key=urgencies.__getitem__, reverse=True):
            for prerequisite in table.get_prerequisites(index):
                if prerequisite in risks:
                    ordered[prerequisite] = None
            ordered[index] = None
        # After an interrupted search there is no time for another, so its plan is kept until it fails.
        max_risk = 1.0 if is_interrupted else self._policy.tolerated_risk
        expected = {index for index, risk in risks.items() if risk <= max_risk}
        return SolveQueue(solution.indices, list(ordered), expected, is_interrupted)

    def _select_cut_candidate(self, risks: dict[int, float]) -> int | None:
        """Return what to solve first if the goal is probably unreachable. `risks` is in the plan's order.

        Infeasibility is proved by one cut, so failures should be adjacent: of several high-risk arcs, take the nearest
        to an end. Once the beliefs are dropped, rotate among both ends and the riskiest, which closes the smallest cut.
        """
        posterior, indices = self.update_posterior(), list(risks)
        if posterior.is_proving_infeasibility and indices:
            return (indices[0], indices[-1], None)[posterior.infeasible_count % 3]
        if posterior.infeasible_count < MIN_FAILURES_FOR_CUT:
            return None
        risky = [index for index in indices if risks[index] > HIGH_RISK]
        return risky[-1 if self._search.is_reversed else 0] if len(risky) > 1 else None

    def _compute_urgencies(self, risks: dict[int, float], costs: HeuristicCosts) -> dict[int, float]:
        state, mean_effort, urgencies = self._state, self._policy.priors.overall_mean_effort, {}
        for index, risk in risks.items():
            relative_effort = costs.get_effort(index) / mean_effort
            urgencies[index] = compute_urgency(risk, relative_effort, state.table.get_plan_fraction(index))
        if (first := self._select_cut_candidate(risks)) is not None:
            urgencies[first] = inf
        if self._policy.timed and 1 < len(risks) <= MAX_MASTER_CALLS and self._search.get_incumbent() is None:
            # An incumbent is never put at risk, so a poor one that is completed early could end the episode.
            rows = [index for index in risks if not state.table.is_probe(index)]
            completing = [index for index in rows if self._search.solve_sparse({**state.usable_costs, index: 0.0})]
            if len(completing) < len(risks):
                urgencies |= dict.fromkeys(completing, 0.0)
        return urgencies
