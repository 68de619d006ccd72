"""One episode's posterior beliefs, and the heuristic costs that follow from them."""

from collections.abc import Sequence
from math import exp, inf

from ..beliefs.outcome_model import OutcomeModel
from ..beliefs.runtime_distribution import BudgetScheduler, SolveSlice
from ..kernels.inference.costs import NO_SAMPLE_COLUMN, HeuristicCosts
from ..kernels.inference.joint_risk import JointRisk
from ..kernels.inference.posterior import PosteriorUpdater, SampleUpdater
from ..kernels.inference.risk import RiskParameters
from ..masters.branching import BranchingEstimator
from ..masters.graph import get_graph_master
from ..model.policy_data import PolicyData
from ..numerics import MAX_MAGNITUDE
from ..state.episode_state import EpisodeState
from ..state.events import Offered
from .outcome_beliefs import OutcomeBeliefs, list_named_keys

OUTCOME_ROW_STEPS = 700  # the work of updating one row's distribution
UNTRAINED_MODEL = OutcomeModel()  # gives budgets to the resumable offers of a policy that learned nothing of them


class Posterior:
    """The beliefs of `policy`, conditioned on `state`. Evidence cannot be removed, so a withdrawal needs a new one."""

    def __init__(self, policy: PolicyData, state: EpisodeState) -> None:
        priors = policy.priors
        self._policy, self._state, self.config, self._expiry_model = policy, state, priors.config, priors.expiry_model
        self.withdrawal_count = state.withdrawal_count
        self._beliefs = priors.create_belief_state(state)
        self._scheduler = None
        if distribution := priors.runtime_distribution:
            indices, limit = sorted(policy.structure.resumable), policy.objective.deadline
            self._scheduler = BudgetScheduler(distribution, indices, state, priors.mean_cost, limit)
        self._slices: dict[int, SolveSlice] = {}
        self._parameters = RiskParameters(self.config.price, 1.0, 1.0, policy.cost_floor)  # of the latest costs
        self._joint_risks: dict[float, JointRisk] = {}
        self._ignored_columns = {NO_SAMPLE_COLUMN}  # and each that was observed, since it is evidence only once
        self._breakpoint_count = 0
        self.uncounted_steps = 0  # of work that the step counter does not have yet
        self._start_query()

    def _start_query(self) -> None:
        self._updates_version = self._state.updates_version
        self._update_count = self._offer_count = self.infeasible_count = 0
        self._costs_cache: dict[tuple[float, float, float], HeuristicCosts] = {}
        self.is_proving_infeasibility, self.updater = False, self._beliefs.updater
        self._outcome_beliefs: list[OutcomeBeliefs] = []
        self._offer_beliefs: OutcomeBeliefs | None = None
        self._branching: BranchingEstimator | None = None
        if (model := self._policy.priors.outcome_model) and model.covers_named_rows:
            self._outcome_beliefs.append(beliefs := OutcomeBeliefs(model, self._state))
            beliefs.add_named_rows(list_named_keys(self._policy.structure), self.config.infinite_estimate_probability)

    def _append_offers(self, offers: list[Offered]) -> None:
        """Add the new `offers` to the cached costs, and to the model of outcomes if it covers them."""
        table, priors = self._state.table, self._policy.priors
        for costs in self._costs_cache.values():
            costs.append_rows(offers[0].subproblem_index, table.row_count)
            self._set_offers(costs, offers)
            for index in [index for offer in offers for index in offer.requires if table.is_probe(index)]:
                costs.exclude_row(index)
        if (model := priors.outcome_model) is None or model.covers_named_rows:
            model, offers = UNTRAINED_MODEL, [offer for offer in offers if offer.resumable]
        if offers:
            if self._offer_beliefs is None:
                self._offer_beliefs = OutcomeBeliefs(model, self._state)
                self._outcome_beliefs.append(self._offer_beliefs)
            self._offer_beliefs.add_offers(offers, priors.offer_model)

    def _set_offers(self, costs: HeuristicCosts, offers: list[Offered]) -> None:
        """Give the consecutive `offers` their prerequisites and their priors in `costs`."""
        if any(closures := [offer.transitive_prerequisites for offer in offers]):
            arrays, weights = costs.prerequisites, self._policy.structure.prerequisite_weights
            first_row = arrays.size or offers[0].subproblem_index
            costs.prerequisites = arrays.with_rows(
                first_row, [()] * (offers[0].subproblem_index - first_row) + closures, weights
            )
        for offer in offers:
            costs.set_offer(offer.subproblem_index, offer.cost, offer.probability, offer.effort, offer.probe)

    def apply_updates(self) -> None:
        """Condition on the state's new outcomes, offers and elapsed effort."""
        state = self._state
        if self._updates_version != state.updates_version:
            self._start_query()
        if self._offer_count != len(state.table.offers):
            self._append_offers(state.table.offers[self._offer_count :])
            self._offer_count = len(state.table.offers)
        for index in state.updates[self._update_count :]:
            for costs in self._costs_cache.values():
                self._apply_outcome(costs, index)
            if index in state.observations:
                self._observe_outcome(index, state.get_cost(index))
        for beliefs in self._outcome_beliefs:
            beliefs.observe_events(state.updates[self._update_count :])
            row_count = beliefs.refresh_costs(self._costs_cache.values())
            if self._policy.objective.seconds_per_effort is not None:  # else the overhead has no price
                self.uncounted_steps += OUTCOME_ROW_STEPS * row_count
        self._update_count = len(state.updates)
        if self._expiry_model:
            count = max(self._expiry_model.count_breakpoints(state.get_elapsed_effort()), self._breakpoint_count)
            for costs in self._costs_cache.values():
                self._apply_expiry_model(costs, self._breakpoint_count, count)
            self._breakpoint_count = count
        if self.infeasible_count > self.config.proof_threshold and not self.is_proving_infeasibility:
            # With far more failures than in training, there is probably no plan, which optimism proves soonest.
            self.is_proving_infeasibility, self.updater = True, PosteriorUpdater()
            self._costs_cache.clear()

    def _observe_outcome(self, index: int, cost: float) -> None:
        """Condition the sample column of row `index` on its `cost`."""
        column = self._state.table.get_sample_column(index)
        if column not in self._ignored_columns:
            self._ignored_columns.add(column)
            self.infeasible_count += cost == inf
            updater, arrays = self._beliefs.updater, self._beliefs.prior_arrays
            updater.observe_outcome(column, arrays.is_good_outcome(column, cost - updater.get_cost_offset(column)))

    def get_joint_risk(self, price: float) -> JointRisk | None:
        """Return the model of a whole path's risk at `price`, or None if it is disabled."""
        config = self.config
        if not config.plan_risk_weight or (updater := self.sample_updater) is None:
            return None
        if price not in self._joint_risks:
            effort_cost = price * self._policy.priors.overall_mean_effort
            parameters = RiskParameters(effort_cost, config.plan_risk_weight, config.plan_risk_exponent, 0.0)
            self._joint_risks[price] = JointRisk(updater, parameters, config.smoothing)
        return self._joint_risks[price]

    @property
    def sample_updater(self) -> SampleUpdater | None:
        """The posterior over the training worlds, or None if there is none or it is no longer used."""
        updater = self._beliefs.evidence
        return updater if isinstance(updater, SampleUpdater) and not self.is_proving_infeasibility else None

    def _apply_expiry_model(self, costs: HeuristicCosts, start: int, stop: int) -> None:
        for index, factor in self._expiry_model.get_effort_factors(start, stop) if self._expiry_model else ():
            costs.set_effort_factor(index, factor)

    def _apply_slices(self, costs: HeuristicCosts, slices: dict[int, SolveSlice]) -> None:
        for index, (budget, heuristic_cost, probability, effort) in slices.items():
            if budget:
                costs.set_estimate(index, heuristic_cost, probability, effort)
            else:
                costs.set_outcome(index, min(heuristic_cost, MAX_MAGNITUDE))

    def _apply_outcome(self, costs: HeuristicCosts, index: int) -> None:
        state = self._state
        costs.set_outcome(index, min(state.get_cost(index), MAX_MAGNITUDE) if state.is_feasible(index) else inf)

    def update_costs(self, price: float, risk_weight: float, risk_exponent: float) -> HeuristicCosts:
        """Schedule the slices at `price`, and return the heuristic costs for those risk parameters."""
        costs = self._get_cached_costs(price, risk_weight, risk_exponent)
        self._parameters = costs.risk_parameters
        if self._state.table.has_resumable_rows:
            self._slices = self._schedule_slices(costs, False)
        return costs

    def compute_weitzman_indices(self) -> HeuristicCosts:
        """Return the Weitzman indices at the objective's price. They may overwrite the result of `update_costs`."""
        costs = self._get_cached_costs(self._policy.objective.price, 1.0, 1.0)
        self._schedule_slices(costs, True)
        return costs

    def _schedule_slices(self, costs: HeuristicCosts, is_optimistic: bool) -> dict[int, SolveSlice]:
        parameters, elapsed_effort = costs.risk_parameters, self._state.get_elapsed_effort()
        slices = (
            self._scheduler.compute_slices(parameters.effort_price, elapsed_effort, is_optimistic)
            if self._scheduler
            else {}
        )
        for beliefs in self._outcome_beliefs:
            slices |= beliefs.compute_paused_slices(parameters)
        self._apply_slices(costs, slices)
        return slices

    def find_outcome_beliefs(self, index: int) -> OutcomeBeliefs | None:
        """Return the model of outcomes that covers row `index`, or None."""
        for beliefs in self._outcome_beliefs:
            if index in beliefs.rows:
                return beliefs
        return None

    def compute_plan_weights(self, plan: Sequence[int]) -> dict[int, float]:
        """Return a factor on the urgency of each row of `plan`, since what many plans share is worth knowing first.

        It is empty unless the policy's model of outcomes asks for it, and the master is a directed graph.
        """
        model = self._policy.priors.outcome_model
        if model is None or not model.excess_weight:
            return {}
        graph = get_graph_master(self._policy.structure.master)
        if graph is None or not graph.directed or graph.is_unlabeled:
            return {}
        self._branching = self._branching or BranchingEstimator(graph, self._state.table)
        return self._branching.compute_path_weights(plan)

    def get_budget(self, index: int) -> float:
        """Return the budget of row `index` as of the last `update_costs`, which is infinite unless it is resumable."""
        beliefs = self.find_outcome_beliefs(index)
        solve_slice = beliefs.compute_slice(index, self._parameters) if beliefs else self._slices.get(index)
        return solve_slice.budget if solve_slice and solve_slice.budget else inf

    def predict_outcome(self, index: int) -> tuple[float, float, float]:
        """Return the probability that open row `index` is feasible, its mean cost if so, and its mean effort.

        For a resumable row, the effort is that of its next slice, as of the last `update_costs`.
        """
        if beliefs := self.find_outcome_beliefs(index):
            return beliefs.predict_outcome(index, self._parameters)
        state, table, updater = self._state, self._state.table, self.updater
        cost, effort = table.get_mean_cost(index), table.get_mean_effort(index)
        if state.estimates.get(index, inf) < inf:
            cost = state.estimates[index]
        if (solve_slice := self._slices.get(index)) and solve_slice.budget:
            if state.is_feasible(index):
                cost = min(solve_slice.heuristic_cost - self.config.price * solve_slice.effort, state.get_cost(index))
            return solve_slice.probability, cost, solve_slice.effort
        if table.get_sample_column(index) == NO_SAMPLE_COLUMN:
            return table.get_feasible_probability(index), cost, effort
        priors, is_doubted = table.priors, state.estimates.get(index) == inf
        prior = self.config.infinite_estimate_probability if is_doubted else priors.probability[index]
        probability = updater.compute_posterior(index, prior)
        low, high = priors.good_offset[index], priors.bad_offset[index]
        if updater.cost_offsets is not None:
            cost += updater.cost_offsets.compute_output(index)
        if updater.log_efforts is not None:
            effort *= exp(updater.log_efforts.compute_output(index))
        if is_doubted or high == inf:
            return probability, cost + max(low, 0.0), effort  # a negative offset is the option value of a varying cost
        return 1.0, cost + probability * low + (1.0 - probability) * high, effort

    def _get_cached_costs(self, price: float, risk_weight: float, risk_exponent: float) -> HeuristicCosts:
        if (key := (price, risk_weight, risk_exponent)) in self._costs_cache:
            return self._costs_cache[key]
        parameters = RiskParameters(price, risk_weight, risk_exponent, self._policy.cost_floor)
        policy, table, beliefs = self._policy, self._state.table, self._beliefs
        bounds, cache = policy.priors.get_initial_bounds(beliefs, parameters, self.updater, table.shared.probes)
        prerequisites, columns = policy.prerequisite_arrays, table.list_sample_columns()
        costs = HeuristicCosts(beliefs.prior_arrays, parameters, self.updater, bounds, cache, prerequisites, columns)
        self._set_offers(costs, table.offers)
        for outcome_beliefs in self._outcome_beliefs:
            outcome_beliefs.write_costs(costs)
        for index in self._state.updates:
            self._apply_outcome(costs, index)
        self._apply_expiry_model(costs, 0, self._breakpoint_count)
        return self._costs_cache.setdefault(key, costs)
