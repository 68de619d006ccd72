"""Collects the solves that the models of offers and of outcomes are fitted to, and completes the cut-off ones."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from metaplan.compiler_api import Offered, OfferModel, RowDescription, SubproblemTable, describe_offer, list_named_keys

from ..problem.query_instances import Offer, build_feature_matrix, collect_feature_names
from ..utils.arrays import Bools, Floats, Ints
from .outcome_priors import OutcomeStatistics
from .training_set import TrainingSet

MAX_SAMPLES = 40_000
HORIZON_FRACTION = 0.9  # of the longest run: one that is cut off after this much counts as never finishing
MAX_DONORS, NEIGHBOR_COUNT = 300, 8


@dataclass(frozen=True)
class SolvedOffer:
    """An `offer` of world `row`, with its `event` in that world's `table`."""

    row: int
    offer: Offer
    event: Offered
    table: SubproblemTable


@dataclass(frozen=True)
class OutcomeSamples:
    """One entry for each solve whose prerequisites are feasible, since only those are ever made."""

    descriptions: list[RowDescription]
    rows: Ints  # of the worlds
    cost: Floats
    effort: Floats
    is_probe: Bools
    has_resumable_rows: bool


def list_solved_offers(training: TrainingSet) -> list[SolvedOffer]:
    """Return the offers whose prerequisites are feasible. An anytime solve ends where that is cheapest."""
    worlds, solved = training.worlds.truncate_at_best_effort(training.price), []
    for row, instance in enumerate(worlds.query_instances or ()):
        if instance.offers:
            view = training.problem.get_world_view(worlds, row)
            table = view.master.state.table
            for offer, event in zip(view.offers, table.offers):
                if all(view.cost[required] < np.inf for required in event.transitive_prerequisites):
                    solved.append(SolvedOffer(row, offer, event, table))
    offers = [item.offer for item in solved]
    is_censored = np.array([offer.cut_off and offer.outcome == np.inf for offer in offers], bool)
    if is_censored.any():
        inputs = build_feature_matrix(offers, collect_feature_names(offers))
        donors = choose_donors(inputs, np.array([offer.effort for offer in offers]), is_censored, training.make_rng(9))
        for index in np.flatnonzero(donors != np.arange(len(offers))):
            offer, donor = offers[index], offers[donors[index]]
            completed = replace(offer, outcome=offer.cost + donor.outcome - donor.cost, effort=donor.effort)
            solved[index] = replace(solved[index], offer=completed)
    return solved


def choose_donors(inputs: Floats, effort: Floats, is_censored: Bools, rng: np.random.Generator) -> Ints:
    """Return each run's index or, if it was cut off early, that of a random longer run with similar `inputs`.

    On average this is the Kaplan-Meier estimate among similar runs.
    """
    ranks = np.transpose([np.searchsorted(np.sort(column), column) for column in inputs.T])
    donors, order = np.arange(len(effort)), np.argsort(-effort, kind="stable")
    longer_counts = np.searchsorted(-effort[order], -effort)
    for index in order[(is_censored & (effort < HORIZON_FRACTION * effort.max(initial=0)))[order]]:
        longer = order[rng.choice(longer_counts[index], min(MAX_DONORS, longer_counts[index]), replace=False)]
        nearest = longer[np.argsort(cdist(ranks[[index]], ranks[longer])[0], kind="stable")[:NEIGHBOR_COUNT]]
        donors[index] = donors[rng.choice(nearest)]
    return donors


def collect_offer_samples(training: TrainingSet, offer_model: OfferModel) -> OutcomeSamples:
    """Return the samples of the offers, with the priors of `offer_model`."""
    solved, descriptions = list_solved_offers(training), []
    solved = [solved[index] for index in _select_samples(len(solved), training)]
    for item in solved:
        probability, effort = offer_model.predict_offer(item.offer.cost, item.offer.features, item.offer.chance)
        event = item.event._replace(probability=probability, effort=effort, features=item.offer.features)
        descriptions.append(describe_offer(event, item.table, offer_model))
    cost, effort_column = np.array([(item.offer.outcome, item.offer.effort) for item in solved]).T
    rows, is_probe = np.array([item.row for item in solved]), np.array([item.event.probe for item in solved])
    return OutcomeSamples(descriptions, rows, cost, effort_column, is_probe, any(x.offer.resumable for x in solved))


def collect_named_samples(outcomes: OutcomeStatistics) -> OutcomeSamples:
    """Return the samples of the problem's own sub-problems, as `OutcomeBeliefs.add_named_rows` describes them."""
    training, structure = outcomes.training_set, outcomes.training_set.problem.structure
    worlds, keys = training.worlds.truncate_at_best_effort(training.price), list_named_keys(structure)
    rows, columns = np.nonzero(outcomes.sample_weights)
    rows, columns = (indices[_select_samples(len(rows), training)] for indices in (rows, columns))
    figure, cost, effort = outcomes.mean_cost[columns], worlds.cost[rows, columns], worlds.effort[rows, columns]
    if worlds.estimates is not None:
        figure = np.where(np.isnan(worlds.estimates[rows, columns]), figure, worlds.estimates[rows, columns])
    if worlds.cut_off is not None:
        is_censored = (worlds.cut_off[rows, columns] == 1) & (cost == np.inf)
        donors = choose_donors(np.c_[columns, figure], effort, is_censored, training.make_rng(9))
        cost, effort = figure + (cost - figure)[donors], effort[donors]
    mean_effort = float(outcomes.effort.mean()) or 1.0
    descriptions = [
        RowDescription(x, 0.0, mean_effort, {}, keys[column]) for x, column in zip(figure.tolist(), columns)
    ]
    is_probe = np.isin(columns, list(structure.probes))
    return OutcomeSamples(descriptions, rows, cost, effort, is_probe, bool(structure.resumable))


def _select_samples(count: int, training: TrainingSet) -> Ints:
    return np.sort(training.make_rng(10).permutation(count)[:MAX_SAMPLES])
