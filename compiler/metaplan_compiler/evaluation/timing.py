"""Wall-clock results of planners, including their decision time, and the payback period of a policy."""

from dataclasses import dataclass
from math import ceil, inf

import numpy as np

from metaplan import Policy

from ..readers.problem_file import Problem
from ..simulation.simulator import EpisodeResults
from ..utils.arrays import Floats
from ..utils.statistics import compute_confidence_half_width

TAIL_QUANTILE = 0.99

Stratum = tuple[dict[str, EpisodeResults], float]  # each planner's results in some worlds, and their fraction of all


@dataclass(frozen=True)
class TimingSummary:
    """`total` counts decision time as effort. `difference` is `total` minus the policy's."""

    mean_seconds: float
    tail_seconds: float
    total: float
    difference: float
    difference_half_width: float


def summarize_timing(strata: list[Stratum], name: str, subject: str, problem: Problem, epsilon: float) -> TimingSummary:
    """Return the stratified summary of planner `name`, with its paired difference from planner `subject`."""
    unit = problem.objective_spec.seconds_per_effort or 0.0

    def compute_effort(results: EpisodeResults) -> Floats:
        return results.effort + (0.0 if results.planner_seconds is None else results.planner_seconds / unit)

    def compute_totals(results: EpisodeResults) -> Floats:
        return problem.objective_spec.compute_totals(results.plan_cost, compute_effort(results), epsilon)

    seconds = np.concatenate([unit * compute_effort(results[name]) for results, _ in strata])
    weights = np.concatenate([np.full(len(results[name]), weight / len(results[name])) for results, weight in strata])
    gains = [(compute_totals(results[name]) - compute_totals(results[subject]), weight) for results, weight in strata]
    widths = [weight * (compute_confidence_half_width(gain) if len(gain) > 1 else gain[0]) for gain, weight in gains]
    return TimingSummary(
        float(weights @ seconds),
        float(np.quantile(seconds, TAIL_QUANTILE, method="inverted_cdf", weights=weights)),
        float(weights @ np.concatenate([compute_totals(results[name]) for results, _ in strata])),
        sum(weight * float(gain.mean()) for gain, weight in gains),
        float(np.hypot.reduce([*widths, 0.0])),
    )


@dataclass(frozen=True)
class Payback:
    """The episode counts that recover the `collecting` seconds for the training worlds, and a minute of compiling."""

    collecting: float
    episodes: float
    episodes_per_compile_minute: float

    def format_text(self) -> str:
        """Return a sentence for the verdict."""
        if not self.collecting:
            return f"Each minute of compiling pays back after {self.episodes_per_compile_minute:,} episodes."
        return (
            f"Collecting ({self.collecting:.3g} s) pays back after {self.episodes:,} episodes, "
            f"and each minute of compiling after {self.episodes_per_compile_minute:,} more."
        )


def compute_payback(policy: Policy, problem: Problem, gain: float) -> Payback:
    """Convert `gain`, over the best baseline, to seconds at the policy's price of effort, and return its payback."""
    unit, price, collection_seconds = problem.objective_spec.seconds_per_effort or 0.0, policy.objective.price, 0.0
    if not problem.is_declared and (worlds := problem.worlds) is not None:
        offer_effort = sum(offer.effort for offer in worlds.iter_offers())
        is_collected = np.array([not worlds.get_trace(row) for row in range(len(worlds))])  # logs cost nothing
        effort = worlds.effort.sum(where=is_collected[:, None] & ~np.isnan(worlds.cost))
        collection_seconds = unit * float(effort + offer_effort * is_collected.mean())
    if not (gain > 0 and price > 0 and policy.objective.kind in ("linear", "deadline")):
        return Payback(collection_seconds, inf, inf)
    seconds_saved = gain / price * unit
    return Payback(collection_seconds, ceil(collection_seconds / seconds_saved), ceil(60 / seconds_saved))
