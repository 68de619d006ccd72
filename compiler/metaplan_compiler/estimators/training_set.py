"""The input of every method."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from metaplan import Policy
from metaplan.compiler_api import PolicyTree, Priors

from ..problem.worlds import Worlds
from ..readers.problem_file import Problem
from ..simulation.bounds import find_optimal_plans, sum_optimal_plans
from ..utils.arrays import Ints

FOLD_COUNT = 4
PRICING_WORLD_COUNT = 50  # to estimate the mean cost and effort, at which a custom objective is linearized


@dataclass(frozen=True)
class TrainingSet:
    """Complete worlds, and the limits of one compile."""

    problem: Problem
    worlds: Worlds
    epsilon: float
    seed: int
    max_nodes: int | None = None
    is_draft: bool = False  # the policy is only for validation, so its tree may be smaller
    # If both are set, a draft has only the branches that `validation_set` visits, down to `min_branch_probability`.
    validation_set: Worlds | None = None
    min_branch_probability: float | None = None
    hyperparameters: dict[str, Any] = field(default_factory=dict, compare=False)  # by model; shared by all folds

    def make_rng(self, stream: int = 0) -> np.random.Generator:
        """Return the generator for `seed` and `stream`. Different streams are independent."""
        return np.random.default_rng([self.seed, stream])

    def select_rows(self, rows: Any) -> "TrainingSet":
        """Return a copy with only the worlds `rows`: indices, a mask or a slice."""
        return replace(self, worlds=self.worlds[rows])

    def generate_folds(self, validation_count: int) -> Iterator[tuple["TrainingSet", Worlds]]:
        """Yield (training set, validation worlds) until about `validation_count` worlds have been held out."""
        folds = [rows for rows in self.worlds.split_folds(FOLD_COUNT) if len(rows)]
        if len(self.worlds) < FOLD_COUNT or len(folds) < 2:
            yield self, self.worlds
            return
        for fold in folds:
            rows, group_ids = fold[:validation_count], self.worlds.get_group_ids()
            yield self.select_rows(np.flatnonzero(~np.isin(group_ids, group_ids[rows]))), self.worlds[rows]
            validation_count -= len(rows)
            if validation_count < len(rows) / 2:
                return

    @cached_property
    def price(self) -> float:
        """The plan cost of one unit of effort."""
        objective = self.problem.objective_spec
        if objective.function is None:
            return objective.create_objective(self.epsilon).price
        sums = np.array(sum_optimal_plans(self.problem, self.worlds[:PRICING_WORLD_COUNT], 0.0)).T
        feasible = sums[sums[:, 0] < np.inf]
        return objective.compute_effort_price(self.epsilon, *(feasible.mean(0) if len(feasible) else (0.0, 1.0)))

    @cached_property
    def optimal_plans(self) -> list[tuple[int, ...] | None]:
        """Each world's plan with the minimum cost plus priced effort, or None if it has no plan."""
        plans = find_optimal_plans(self.problem, self.worlds, self.price)
        return [None if plan is None else tuple(plan.tolist()) for plan in plans]

    def rank_optimal_plans(self, rows: Iterable[int] | None = None) -> list[tuple[int, ...]]:
        """Return the distinct optimal plans of the worlds `rows`, by descending frequency."""
        plans = self.optimal_plans if rows is None else [self.optimal_plans[row] for row in rows]
        return [plan for plan, _ in Counter(plans).most_common() if plan is not None]

    def make_policy(self, tree: PolicyTree, priors: Priors, *notes: str) -> Policy:
        """Return a policy for this problem and epsilon with `tree` and `priors`, and `notes` in its provenance."""
        return Policy(
            self.problem.structure,
            self.problem.objective_spec.create_objective(self.epsilon),
            tree,
            priors,
            uses_estimates=self.worlds.estimates is not None,
            timed=self.problem.is_timed,
            provenance={"notes": list(notes)},
        )


PolicyFactory = Callable[[TrainingSet], Policy]  # a method with its hyperparameters fixed


def flatten_plans(plans: Sequence[Sequence[int]]) -> tuple[Ints, Ints]:
    """Return `plans` in CSR form: plan i is `indices[offsets[i]:offsets[i + 1]]`."""
    return np.cumsum([0, *map(len, plans)]), np.array([index for plan in plans for index in plan], dtype=np.int64)
