"""The tests that a method's policy must pass to replace the incumbent in model selection."""

import numpy as np

from metaplan import Policy
from metaplan.compiler_api import is_at_most

from ..estimators.training_set import TrainingSet
from ..evaluation.certificate import ValidationRun, race_planner
from ..methods.tail_risk import TailPenalty, has_random_path_queries, lengthen_queries
from ..problem.worlds import Worlds
from ..simulation.simulator import make_policy_planner, simulate_planner
from ..utils.arrays import Floats
from ..utils.statistics import compute_confidence_half_width

MIN_GAIN_HALF_WIDTHS = 0.5  # about one standard error
LONG_QUERIES_PER_WORLD = 2


def is_improvement(policy: Policy, incumbent: ValidationRun, dataset: TrainingSet) -> bool:
    """Return whether `policy` beats `incumbent`, whose worlds are in `dataset`, both in the mean and in the tail."""
    planner, reference = make_policy_planner(policy), incumbent.totals_with_overhead
    totals = race_planner(planner, incumbent.worlds, reference, dataset.problem, dataset.epsilon, True)
    return (
        _is_lower(totals, reference, MIN_GAIN_HALF_WIDTHS)
        and _is_lower(*_penalize_tails(totals, reference, incumbent.worlds, dataset), 0.0)
        and (not has_random_path_queries(dataset.problem) or _is_better_on_long_queries(policy, incumbent, dataset))
    )


def _is_better_on_long_queries(policy: Policy, incumbent: ValidationRun, dataset: TrainingSet) -> bool:
    # The rows of `incumbent.worlds` have one query each. Only those of `dataset` have their `world_queries`.
    is_validation = np.isin(dataset.worlds.get_group_ids(), incumbent.worlds.get_group_ids())
    rows = np.tile(np.flatnonzero(is_validation)[: len(incumbent.worlds)], LONG_QUERIES_PER_WORLD)
    problem = dataset.problem
    worlds = lengthen_queries(problem, dataset.worlds[rows], dataset.make_rng(3))
    totals, reference = (
        simulate_planner(make_policy_planner(item), worlds).compute_totals_with_overhead(problem, dataset.epsilon)
        for item in (policy, incumbent.policy)
    )
    is_complete = len(totals) == len(reference) == len(worlds)
    return is_complete and _is_lower(*_penalize_tails(totals, reference, worlds, dataset), MIN_GAIN_HALF_WIDTHS)


def _penalize_tails(totals: Floats, reference: Floats, worlds: Worlds, dataset: TrainingSet) -> tuple[Floats, Floats]:
    penalty = TailPenalty.fit(dataset.problem, dataset.epsilon, [worlds], reference)
    return penalty.penalize_totals(totals), penalty.penalize_totals(reference)


def _is_lower(totals: Floats, reference: Floats, half_widths: float) -> bool:
    """Return whether `totals` is complete, and below `reference` by `half_widths` of the paired 95% interval."""
    if len(totals) < max(len(reference), 2):
        return False
    margin = half_widths * compute_confidence_half_width(reference - totals)
    return not is_at_most(reference.mean(), totals.mean() + margin)
