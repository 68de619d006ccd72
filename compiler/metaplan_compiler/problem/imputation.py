"""Imputation of the outcomes that logged episodes left unsolved. Imputed outcomes serve training, never evaluation."""

from dataclasses import dataclass, replace
from math import inf, isnan

import numpy as np

from metaplan.compiler_api import HeaderIndex, build_model_inputs

from ..utils.arrays import Array, Bools, Floats, Ints
from .query_instances import Offer, QueryInstance, build_feature_matrix, collect_feature_names
from .worlds import Worlds

NEIGHBOR_COUNT = 32
MAX_DONORS = 2000  # the size of the sample that is searched for neighbors
MISMATCH_PENALTY = 3.0  # subtracted from a donor's similarity for each differing outcome
MAX_IMPUTATION_PENALTY = 0.3
PENALTY_PER_FAILURE_RATE = 5.0
RARE_SOLVE_COUNT = 3


@dataclass(frozen=True)
class Imputer:
    """Hot-deck imputation. The per-sub-problem priors, which are NaN if unknown, have the weight of one donor."""

    prior_cost: Floats
    prior_probability: Floats
    effort: Floats  # the prior effort
    is_declared: Bools  # whether the problem fixes each sub-problem's cost
    is_nearest_neighbor: bool  # whether to use the most similar donor instead of a random one
    # Whether feasibility is the neighbors' majority vote. Independent samples would break up correlated failures.
    is_conservative: bool = False

    def impute_worlds(self, worlds: Worlds, donors: Worlds, rng: np.random.Generator) -> Worlds:
        """Return `worlds` with each missing outcome taken from one of the `donors` that observed it."""
        is_observed, solve_counts = ~np.isnan(worlds.cost), (~np.isnan(donors.cost)).sum(0)
        shape, columns = is_observed.shape, np.arange(is_observed.shape[1])
        solved_first = np.argsort(np.isnan(donors.cost), axis=0, kind="stable")
        donor_rows = solved_first[(rng.random(shape) * solve_counts).astype(int), columns]
        neighbors = list(_find_nearest_donors(worlds.cost, donors.cost, rng)) if self.is_nearest_neighbor else []
        for row, nearest in enumerate(neighbors):
            is_solved = ~np.isnan(donors.cost[nearest])
            donor_rows[row] = np.where(is_solved.any(0), nearest[is_solved.argmax(0)], donor_rows[row])
        mean_cost = np.broadcast_to(self._compute_mean_costs(worlds, donors), shape)
        uses_prior = rng.random(shape) * (solve_counts + 1) < 1
        donor_cost = _shift_by_estimates(donors.cost[donor_rows, columns], worlds, donors, donor_rows)
        prior_cost = self._sample_prior_costs(self._add_residuals(mean_cost, worlds, donors, rng), donors, rng)
        cost = np.where(is_observed, worlds.cost, np.where(uses_prior, prior_cost, donor_cost))
        for row, nearest in enumerate(neighbors if self.is_conservative else ()):
            is_feasible = np.isfinite(donors.cost[nearest]).sum(0) > (donors.cost[nearest] == inf).sum(0)
            finite_cost = np.where(cost[row] < inf, cost[row], mean_cost[row])
            cost[row] = np.where(is_observed[row], cost[row], np.where(is_feasible, finite_cost, inf))
        expiry, effort, cut_off = worlds.valid_until, worlds.effort, worlds.cut_off
        if expiry is not None and donors.valid_until is not None:
            expiry = np.where(is_observed, expiry, donors.valid_until[donor_rows, columns])
        # Effort depends on the outcome (a timeout is the longest solve), so both come from the same donor.
        if cut_off is None and effort.strides[0]:
            uses_donor = ~is_observed & ~uses_prior & ((cost < inf) == (donor_cost < inf))
            effort = np.where(~is_observed & uses_prior & ~np.isnan(self.effort), self.effort, effort)
            effort = np.where(uses_donor, donors.effort[donor_rows, columns], effort)
        elif cut_off is not None and donors.cut_off is not None:
            effort = np.where(is_observed, effort, donors.effort[donor_rows, columns])
            cut_off = np.where(is_observed, cut_off, donors.cut_off[donor_rows, columns])
        worlds = replace(worlds, cost=cost, effort=effort, valid_until=expiry, cut_off=cut_off)
        instances = worlds.query_instances and _impute_offers(worlds, donors, rng)
        return replace(worlds, observed_mask=is_observed.astype(np.float32), query_instances=instances)

    def complete_as_feasible(self, worlds: Worlds, donors: Worlds, rng: np.random.Generator) -> Worlds:
        """Return `worlds` with each missing outcome imputed from the feasible outcomes of `donors`."""
        instances = donors.query_instances and tuple(
            instance.replace_offers(offer for offer in instance.offers if offer.outcome < inf)
            for instance in donors.query_instances
        )
        donors = replace(donors, cost=np.where(donors.cost == inf, np.nan, donors.cost), query_instances=instances)
        imputer = replace(self, prior_probability=np.ones_like(self.prior_probability), is_nearest_neighbor=False)
        return imputer.impute_worlds(worlds, donors, rng)

    def impute_for_training(self, worlds: Worlds, rng: np.random.Generator) -> Worlds:
        """Impute `worlds` from themselves, then mark some imputed outcomes infeasible to offset selection bias."""
        imputed, is_observed = self.impute_worlds(worlds, worlds, rng), ~np.isnan(worlds.cost)
        if not self.is_nearest_neighbor or self.is_conservative:
            return imputed
        # With correlated outcomes, a planner solves what it expects to be feasible, so the donors are optimistic.
        failure_rate = (worlds.cost == inf).sum() / max(is_observed.sum(), 1)
        penalty = min(MAX_IMPUTATION_PENALTY, PENALTY_PER_FAILURE_RATE * failure_rate) * (1 - is_observed.mean(0))
        is_penalized = ~is_observed & (rng.random(is_observed.shape) < penalty)
        return replace(imputed, cost=np.where(is_penalized, inf, imputed.cost))

    def _sample_prior_costs(self, costs: Floats, donors: Worlds, rng: np.random.Generator) -> Floats:
        """Keep each of `costs` with its prior probability, which defaults to that of rarely solved sub-problems."""
        is_feasible, counts = np.isfinite(donors.cost), (~np.isnan(donors.cost)).sum(0)
        is_rare = counts <= max(RARE_SOLVE_COUNT, np.quantile(counts[counts > 0], 0.25) if counts.any() else 0)
        default = (is_feasible[:, is_rare].sum() + 1) / (counts[is_rare].sum() + 2)
        probability = np.where(np.isnan(self.prior_probability), default, self.prior_probability)
        return np.where(rng.random(costs.shape) < probability, costs, inf)

    def _add_residuals(self, mean_cost: Floats, worlds: Worlds, donors: Worlds, rng: np.random.Generator) -> Floats:
        """Return `mean_cost` plus pooled residuals, so that a sub-problem that was never solved has some variance."""
        costs, is_feasible = donors.cost, np.isfinite(donors.cost)
        counts = is_feasible.sum(0)
        is_variable = costs.max(0, where=is_feasible, initial=-inf) > costs.min(0, where=is_feasible, initial=inf)
        is_pooled = is_feasible & is_variable
        if not is_pooled.any():
            return mean_cost
        reference = np.broadcast_to(_compute_finite_means(costs), costs.shape)
        if donors.estimates is not None:
            reference = np.where(np.isfinite(donors.estimates), donors.estimates, reference)
        pool = costs[is_pooled] - reference[is_pooled]
        residuals = rng.choice(pool, worlds.cost.shape)
        if worlds.estimates is not None and donors.estimates is not None:
            # A planner avoids costs far above their estimates, so `pool` understates a bias that `prior_cost` includes.
            shift = self.prior_cost - _compute_finite_means(donors.estimates) - pool.mean()
            has_estimate = np.isfinite(worlds.estimates) & np.isfinite(donors.estimates).any(0)
            residuals += np.where(has_estimate & ~np.isnan(shift), shift, 0.0)
        is_constant = ~is_variable & (self.is_declared | (counts > 1))
        return np.where(is_constant, mean_cost, np.maximum(mean_cost + residuals, _get_min_cost(donors)))

    def _compute_mean_costs(self, worlds: Worlds, donors: Worlds) -> Floats:
        """Return the first that is known of the estimate, the prior cost, the column's mean and the overall mean."""
        is_feasible = np.isfinite(donors.cost)
        overall_mean = donors.cost.sum(0, where=is_feasible).sum() / max(is_feasible.sum(), 1)
        mean = np.where(is_feasible.any(0), _compute_finite_means(donors.cost), overall_mean)
        cost = np.where(np.isnan(self.prior_cost), mean, self.prior_cost)
        return cost if worlds.estimates is None else np.where(np.isnan(worlds.estimates), cost, worlds.estimates)


def _compute_finite_means(values: Floats) -> Floats:
    """Return the mean of each column's finite values, or 0 if it has none."""
    is_finite = np.isfinite(values)
    return np.asarray(values.sum(0, where=is_finite) / np.maximum(is_finite.sum(0), 1))


def _shift_by_estimates(donor_cost: Floats, worlds: Worlds, donors: Worlds, donor_rows: Array) -> Floats:
    """Return `donor_cost` plus the difference between the recipient's estimate and the donor's."""
    if worlds.estimates is None or donors.estimates is None:
        return donor_cost
    donor_estimates = donors.estimates[donor_rows, np.arange(donor_rows.shape[1])]
    has_estimates = np.isfinite(donor_estimates) & np.isfinite(worlds.estimates)
    shift = np.subtract(worlds.estimates, donor_estimates, out=np.zeros(donor_cost.shape), where=has_estimates)
    return np.where(worlds.estimates == inf, inf, np.maximum(donor_cost + shift, _get_min_cost(donors)))


def _get_min_cost(donors: Worlds) -> float:
    return 0.0 if np.nanmin(donors.cost, initial=0.0) >= 0 else -inf


def _find_nearest_donors(costs: Floats, donor_costs: Floats, rng: np.random.Generator) -> Ints:
    """Return, for each row of `costs`, the rows of the most similar donors, by decreasing similarity."""
    means = _compute_finite_means(donor_costs)
    threshold = np.where(np.isfinite(donor_costs).any(0), means + 1e-9 * np.abs(means), np.finfo(float).max)
    rows = rng.permutation(len(donor_costs))[:MAX_DONORS]
    low, donor_low = ((array <= threshold).astype(np.float32) for array in (costs, donor_costs[rows]))
    high, donor_high = ((array > threshold).astype(np.float32) for array in (costs, donor_costs[rows]))
    low_rate = (donor_low.sum(0) + 1) / (donor_low.sum(0) + donor_high.sum(0) + 2)
    # A match scores the outcome's surprisal, so rare outcomes weigh more.
    low_scores = low * -np.log(low_rate) - MISMATCH_PENALTY * high
    high_scores = high * -np.log1p(-low_rate) - MISMATCH_PENALTY * low
    similarity = low_scores @ donor_low.T + high_scores @ donor_high.T
    return rows[np.argsort(rng.random(similarity.shape) - similarity, 1)[:, :NEIGHBOR_COUNT]]


def _impute_offers(worlds: Worlds, donors: Worlds, rng: np.random.Generator) -> tuple[QueryInstance, ...]:
    """Sample each unsolved offer's feasibility from a logistic regression on the solved offers of `donors`."""
    solved = [offer for offer in donors.iter_offers() if not isnan(offer.outcome)]
    unsolved = [offer for offer in worlds.iter_offers() if isnan(offer.outcome)]
    is_feasible = iter(rng.random(len(unsolved)) < _predict_feasibility(unsolved, solved))

    def impute_offer(offer: Offer) -> Offer:
        if not isnan(offer.outcome):
            return offer
        outcome = max(offer.cost, offer.lower_bound) if next(is_feasible) else inf
        return replace(offer, outcome=outcome, cut_off=offer.resumable and outcome == inf)

    return tuple(item.replace_offers(map(impute_offer, item.offers)) for item in worlds.query_instances or ())


def _predict_feasibility(unsolved: list[Offer], solved: list[Offer]) -> Floats:
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    is_feasible = np.array([offer.outcome < inf for offer in solved], bool)
    if not unsolved or is_feasible.all() or not is_feasible.any():
        return np.full(len(unsolved), (is_feasible.sum() + 1) / (len(solved) + 2))
    index = HeaderIndex(collect_feature_names(solved))
    offers = [replace(x, features=build_model_inputs(x.features, x.chance, index)) for x in solved + unsolved]
    names = sorted({name for offer in offers[: len(solved)] for name in offer.features})
    solved_inputs, unsolved_inputs = np.split(build_feature_matrix(offers, names), [len(solved)])
    model = make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression())
    return np.asarray(model.fit(solved_inputs, is_feasible).predict_proba(unsolved_inputs)[:, 1])
