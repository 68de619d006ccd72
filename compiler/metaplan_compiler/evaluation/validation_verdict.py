"""The verdict of a compile: its validation runs against baselines that are fitted without the held-out worlds."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from metaplan import Policy
from metaplan.compiler_api import RELATIVE_TOLERANCE

from ..estimators.training_set import TrainingSet
from ..simulation.simulator import Planner, simulate_planner
from ..utils.arrays import Floats
from ..utils.baseline_labels import describe_baseline, is_ablation
from ..utils.formatting import format_verdict
from ..utils.statistics import compute_confidence_half_width, exceeds_confidence_interval
from ..utils.time_limit import is_deadline_exceeded
from .certificate import ValidationRun, race_planner
from .evaluate import fit_baselines

MAX_WORLDS = 100
SKIPPED_BASELINES = ("LazySP", "LazySP, alternating", "LazyPRM", "RANDOM-DIRECTED")  # slow, with stronger variants
NO_VERDICT = "No verdict yet: evaluate-policy compares it with other planners, on worlds that it was not trained on."


def compute_validation_verdict(policy: Policy, dataset: TrainingSet, runs: Sequence[ValidationRun]) -> str:
    """Return whether to use `policy`, which was trained on `dataset`; `NO_VERDICT` if `runs` cannot decide that."""
    if "certificate" not in policy.provenance or not runs or is_deadline_exceeded():
        return NO_VERDICT
    problem, epsilon = dataset.problem, dataset.epsilon
    folds = [(run, min(len(run.totals), MAX_WORLDS // len(runs))) for run in runs]
    world_count = sum(count for _, count in folds)

    @cache
    def fit_planners(run: ValidationRun) -> dict[str, Planner]:
        if problem.worlds is None:  # the validation worlds are new samples
            return fit_baselines(dataset)
        return fit_baselines(dataset.select_rows(~np.isin(dataset.worlds.get_group_ids(), run.worlds.get_group_ids())))

    def simulate_gains(name: str, is_raced: bool) -> Floats:
        """Return the policy's gain on baseline `name` in each world; if `is_raced`, only until that is significant."""
        gains = np.empty(0)
        for run, count in folds:
            planner, worlds = fit_planners(run)[name], run.worlds[:count]
            if is_raced:
                totals = race_planner(planner, worlds, run.totals, problem, epsilon)
            else:
                totals = simulate_planner(planner, worlds).compute_totals(problem, epsilon)
            gains = np.r_[gains, totals - run.totals[: len(totals)]]
            if len(totals) < count or (is_raced and exceeds_confidence_interval(gains)):
                break
        return gains

    names = [name for name in fit_planners(runs[0]) if name not in SKIPPED_BASELINES and not is_ablation(name)]
    gains = {name: simulate_gains(name, True) for name in names}
    while not is_deadline_exceeded():
        best = min(gains, key=lambda name: gains[name].mean())
        if len(gains[best]) == world_count:
            label = describe_baseline(best, problem.structure.master.kind).text
            tolerance = RELATIVE_TOLERANCE * abs(float(runs[0].totals.mean()))
            half_width = compute_confidence_half_width(gains[best])
            verdict = format_verdict("policy", label, float(gains[best].mean()), half_width, tolerance)
            return f"{verdict} That is on {world_count} held-out worlds; evaluate-policy makes the full comparison."
        gains[best] = simulate_gains(best, False)
    return NO_VERDICT
