"""Preparing a problem's worlds for training: sampling, imputation, shuffling and filtering."""

from dataclasses import replace
from math import inf, nan

import numpy as np

from metaplan import Policy

from ..problem.imputation import Imputer
from ..problem.sample_groups import find_sample_groups
from ..problem.worlds import Worlds
from ..readers.problem_file import Problem
from ..utils.arrays import Bools
from ..utils.errors import ProblemError

# For declared outcomes, worlds are sampled up to TARGET_OUTCOME_COUNT outcomes in total, within these limits.
MIN_SAMPLED_WORLDS, MAX_SAMPLED_WORLDS, TARGET_OUTCOME_COUNT = 200, 4000, 2_000_000


def make_imputer(problem: Problem, use_neighbors: bool, behavior_policy: Policy | None = None) -> Imputer:
    """Return an imputer whose priors are the declared costs and, if given, the priors of `behavior_policy`."""
    declared_cost = np.array([subproblem.cost for subproblem in problem.subproblems])
    is_declared = ~np.isnan(declared_cost)
    if behavior_policy is None:
        unknown = np.full(len(declared_cost), nan)
        return Imputer(declared_cost, unknown, unknown, is_declared, use_neighbors)
    priors = behavior_policy.priors
    probability = np.where(np.isinf(priors.bad_offset), priors.probability, 1.0)
    cost = np.where(is_declared, declared_cost, priors.mean_cost)
    return Imputer(cost, probability, np.array(priors.mean_effort), is_declared, use_neighbors, use_neighbors)


def make_table_imputer(problem: Problem, worlds: Worlds) -> Imputer:
    """Return the imputer for partial worlds that have no behavior policy."""
    return make_imputer(problem, use_neighbors=bool((worlds.cost == inf).any()))


def make_training_worlds(problem: Problem, seed: int) -> tuple[Worlds, list[str]]:
    """Return complete, shuffled training worlds, and provenance notes about them."""
    rng = np.random.default_rng(seed)
    if problem.worlds is None:
        world_count = max(MIN_SAMPLED_WORLDS, min(MAX_SAMPLED_WORLDS, TARGET_OUTCOME_COUNT // problem.structure.size))
        return problem.sample_worlds(world_count, rng), []
    worlds = replace(problem.worlds, group_ids=find_sample_groups(problem.worlds))
    if worlds.has_missing_outcomes:
        worlds = mask_unreachable(problem, worlds)
        worlds = problem.propagate_infeasibility(make_table_imputer(problem, worlds).impute_for_training(worlds, rng))
    return preprocess_worlds(problem, worlds, rng)


def mask_unreachable(problem: Problem, worlds: Worlds) -> Worlds:
    """Undo `Problem.propagate_infeasibility`: mark sub-problems with an infeasible prerequisite as unsolved."""
    if not problem.structure.transitive_prerequisites:
        return worlds
    is_reachable = problem.prerequisites.compute_ready_mask(worlds.cost != inf)
    return replace(worlds, cost=np.where(is_reachable, worlds.cost, nan))


def compute_complete_mask(worlds: Worlds) -> Bools:
    """Return a mask of the worlds that have every outcome and are not logged episodes."""
    return np.array([not (worlds.get_trace(row) or worlds[[row]].has_missing_outcomes) for row in range(len(worlds))])


def shuffle_worlds(worlds: Worlds, rng: np.random.Generator) -> Worlds:
    """Shuffle the sample groups of `worlds`, keeping each group contiguous."""
    group_indices = np.unique(worlds.get_group_ids(), return_inverse=True)[1]
    return worlds[np.argsort(np.argsort(rng.permutation(group_indices.max() + 1))[group_indices], kind="stable")]


def preprocess_worlds(problem: Problem, worlds: Worlds, rng: np.random.Generator) -> tuple[Worlds, list[str]]:
    """Shuffle complete `worlds` that have `group_ids`, drop those that must not be trained on, and return notes."""
    worlds, world_count, notes = shuffle_worlds(worlds, rng), len(worlds), []
    if (group_count := len(np.unique(worlds.get_group_ids()))) < world_count:
        notes.append(
            f"The {world_count} worlds repeat or resemble their neighbours, and count as {group_count}. "
            "If they were only sorted, shuffle them."
        )
    if problem.objective_spec.failure_cost is not None:
        return worlds, notes
    has_plan = problem.compute_best_costs(worlds) < inf
    if not has_plan.any():
        raise ProblemError(f"none of the {world_count} worlds of {problem.name} has a plan, so none can be trained on")
    if not has_plan.all():
        notes.append(f"{(~has_plan).sum()} of {world_count} worlds have no plan; the metrics are for the rest.")
    # The fallback proves infeasibility by itself, so worlds without a plan must not influence a tree.
    return worlds if problem.fallback_only_features else worlds[has_plan], notes
