"""One episode's use of an `OutcomeModel`: its rows, their evidence, and their heuristic costs and budgets."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from math import inf

from ..beliefs.host_probabilities import compute_log_odds
from ..beliefs.offers import HOST_LOG_ODDS, OfferModel, build_model_inputs
from ..beliefs.outcome_model import OutcomeModel, RowDescription, list_keys
from ..beliefs.runtime_distribution import SolveSlice, extrapolate_slice
from ..kernels.inference.costs import HeuristicCosts
from ..kernels.inference.outcomes import EffectTable, OutcomeEvaluator, OutcomeRow
from ..kernels.inference.risk import RiskParameters
from ..masters import PackingMaster
from ..masters.graph import get_graph_master
from ..model.priors import Priors
from ..model.structure import Structure
from ..numerics import MAX_MAGNITUDE
from ..state.episode_state import EpisodeState
from ..state.events import Offered
from ..state.subproblem_table import SubproblemTable


def list_offer_keys(offer: Offered, table: SubproblemTable) -> list[str]:
    """Return the keys of `offer`, which is in `table`."""
    return list_keys(offer.name, offer.probe, offer.ends or (), offer.uses, map(table.get_name, offer.requires))


def describe_offer(offer: Offered, table: SubproblemTable, offer_model: OfferModel) -> RowDescription:
    """Return the description of `offer`, whose priors are from `offer_model`."""
    keys = list_offer_keys(offer, table)
    features = build_model_inputs(offer.features, None, offer_model.feature_index)
    return RowDescription(offer.cost, compute_log_odds(offer.probability), offer.effort, features, keys)


def predict_prior(model: OutcomeModel, description: RowDescription) -> tuple[float, float, float]:
    """Return a row's probability of feasibility, mean cost if feasible, and mean effort, before any outcome."""
    row, evaluator = OutcomeRow(0, description.keys, (EffectTable({}),) * 3), OutcomeEvaluator(model.bins)
    model.fill_row(row, description, False)
    evaluator.evaluate_row(row, RiskParameters(0.0, 1.0, 1.0, -inf))
    return evaluator.probability, evaluator.mean_cost, evaluator.effort


def predict_offer_prior(
    priors: Priors, cost: float, features: Mapping[str, float], probability: float | None, keys: list[str]
) -> tuple[float, float, float]:
    """Return `predict_prior` of an offer with `cost`, `features`, the host's `probability` and `keys`."""
    offer_model, model = priors.offer_model, priors.outcome_model
    prior, effort = offer_model.predict_offer(cost, features, probability)
    if model is None or model.covers_named_rows:
        return prior, cost, effort
    inputs = build_model_inputs(features, None, offer_model.feature_index)
    return predict_prior(model, RowDescription(cost, compute_log_odds(prior), effort, inputs, keys))


@lru_cache(maxsize=8)
def list_named_keys(structure: Structure) -> list[list[str]]:
    """Return the keys of each of the rows of `structure`, which must not be modified."""
    master, names, result = structure.master, structure.names, []
    graph = get_graph_master(master)
    for index, name in enumerate(names):
        is_probe = index in structure.probes
        ends = graph.get_ends(index) if graph and master.labels and not is_probe else ()
        items = master.uses[index] if isinstance(master, PackingMaster) and master.labels else ()
        prerequisites = [names[row] for row in structure.requires[index]] if structure.requires else ()
        result.append(list_keys(name, is_probe, ends, [master.labels[item] for item in items], prerequisites))
    return result


class OutcomeBeliefs:
    """The posterior of `model` for the rows that were added, given what it was told of `state`."""

    def __init__(self, model: OutcomeModel, state: EpisodeState) -> None:
        self._model, self._state, self._evaluator = model, state, OutcomeEvaluator(model.bins)
        self._tables = tuple(map(EffectTable, model.variances))
        self.rows: dict[int, OutcomeRow] = {}
        self._observed: set[int] = set()

    def _add_row(self, index: int, description: RowDescription) -> OutcomeRow:
        table, row = self._state.table, OutcomeRow(index, description.keys, self._tables)
        self._model.fill_row(row, description, table.is_resumable(index))
        row.lower_bound = table.get_lower_bound(index)
        self._evaluator.stale_rows.append(row)
        self.rows[index] = row
        return row

    def add_offers(self, offers: Iterable[Offered], offer_model: OfferModel) -> None:
        """Add `offers`. A host's probability is kept as it is, unless `offer_model` learned how to read it."""
        for offer in offers:
            description = describe_offer(offer, self._state.table, offer_model)
            row = self._add_row(offer.subproblem_index, description)
            if offer.host_probability is not None and HOST_LOG_ODDS not in offer_model.features:
                row.log_odds = description.log_odds

    def add_named_rows(self, keys: list[list[str]], infinite_estimate_probability: float) -> None:
        """Add the policy's rows, which have `keys`. A row's figure is its estimate, or else its mean cost."""
        state, priors = self._state, self._state.table.priors
        probabilities = state.host_probabilities or {}
        for index, (mean_cost, row_keys) in enumerate(zip(priors.mean_cost, keys)):
            estimate = state.estimates.get(index, mean_cost)
            figure = mean_cost if estimate == inf else min(estimate, MAX_MAGNITUDE)
            row = self._add_row(index, RowDescription(figure, 0.0, priors.overall_mean_effort, {}, row_keys))
            if estimate == inf or index in probabilities:
                row.log_odds = compute_log_odds(probabilities.get(index, infinite_estimate_probability))

    def observe_events(self, updated_indices: Iterable[int]) -> None:
        """Condition on the outcomes of `updated_indices`, and on the effort that each paused solve has taken."""
        for index in updated_indices:
            self._observe_outcome(index)
        for index, progress in self._state.paused.items():
            row = self.rows.get(index)
            if row and row.spent_effort != progress.spent_effort and index not in self._observed:
                self._evaluator.observe_pause(row, progress.spent_effort)

    def _observe_outcome(self, index: int) -> None:
        """A failure is evidence only if the solve is resumable, and so has probably timed out."""
        state, row = self._state, self.rows.get(index)
        if row is None or index in self._observed:
            return
        self._observed.add(index)
        if observation := state.observations.get(index):
            effort = -1.0 if observation.effort is None else observation.effort + state.get_spent_effort(index)
            self._evaluator.observe_outcome(row, observation.cost, effort)
        elif row.horizon < inf:
            self._evaluator.observe_outcome(row, inf, -1.0)

    def refresh_costs(self, all_costs: Iterable[HeuristicCosts]) -> int:
        """Write the rows whose distribution has changed to each of `all_costs`, and return their number."""
        rows = self._evaluator.take_stale_rows()
        for costs in all_costs:
            self._evaluator.write_costs(rows, costs)
        return len(rows)

    def write_costs(self, costs: HeuristicCosts) -> None:
        """Write every row to the new `costs`."""
        self._evaluator.write_costs(list(self.rows.values()), costs)

    def compute_paused_slices(self, parameters: RiskParameters) -> dict[int, SolveSlice]:
        """Return the next slice of each open row that has been paused."""
        indices = [index for index in self._state.paused if index in self.rows and self._state.is_open(index)]
        return {index: self.compute_slice(index, parameters) for index in indices}

    def compute_slice(self, index: int, parameters: RiskParameters) -> SolveSlice:
        """Return the next slice of row `index`. Its budget is 0 if it is unlikely to improve on its best cost."""
        evaluator, row, best_cost = self._evaluator, self.rows[index], self._state.get_cost(index)
        if evaluator.evaluate_row(row, parameters):
            # A bin's limit can be 0, but a budget of 0 would mark the solve as finished.
            limit = evaluator.limit if evaluator.limit > row.spent_effort else row.horizon
            budget, probability = limit - row.spent_effort, max(0.0, 1.0 - evaluator.risk)
            solve_slice = SolveSlice(budget, evaluator.heuristic_cost, probability, evaluator.effort)
        else:
            solve_slice = extrapolate_slice(row.base, row.spent_effort, row.horizon, parameters.effort_price)
        return solve_slice if solve_slice.heuristic_cost < best_cost else SolveSlice(0.0, best_cost, 1.0, 0.0)

    def predict_outcome(self, index: int, parameters: RiskParameters) -> tuple[float, float, float]:
        """Return the probability that row `index` is feasible, its mean cost if so, and its next solve's effort."""
        evaluator, row = self._evaluator, self.rows[index]
        if evaluator.evaluate_row(row, parameters):
            return evaluator.probability, evaluator.mean_cost, evaluator.effort
        solve_slice = extrapolate_slice(row.base, row.spent_effort, row.horizon, parameters.effort_price)
        return solve_slice.probability, row.base, solve_slice.effort
