"""The unit of work of a collection: generate one instance and solve every sub-problem."""

import json
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from math import inf, isnan, nan
from time import perf_counter
from typing import Any

import numpy as np

from metaplan import Outcome, Progress
from metaplan.compiler_api import (
    SolveTask,
    is_below_bound,
    is_binary_integer,
    reject_binary_integer,
    to_outcome,
    validate_number,
)

from ..parallel.task import Record, format_error
from ..problem.definition import SubProblem
from ..problem.query_instances import Offer, QueryInstance
from ..readers.cells import LabelIndex
from ..utils.errors import ProblemError

# A record has one row of each world array as float64 bytes; "situations" and "curves" are JSON. "kinds" has the
# SOLVE_FLAGS: whether any solve was timed, reported its effort, or returned a cost other than the integers 0 and 1.
ROW_DTYPE = "<f8"
SOLVE_FLAGS = ("is_timed", "is_reported", "is_non_binary")
INFEASIBLE_ROW = {"cost": inf, "effort": 0.0, "valid_until": inf, "estimates": nan} | dict.fromkeys(SOLVE_FLAGS, 0.0)


def _check_lower_bound(row: Mapping[str, Any], subproblem: SubProblem | Offer) -> None:
    cost = min([row["cost"], *(cost for _, cost in row.get("curve", ()))])
    if not subproblem.probe and is_below_bound(cost, subproblem.lower_bound):
        raise ProblemError(f"it costs {cost:.9g}, but its 'lower_bound' is {subproblem.lower_bound:.9g}")


def _add_result(offer: Offer, row: Mapping[str, Any]) -> Offer:
    offer = replace(offer, outcome=row["cost"], effort=row["effort"])
    if not offer.resumable:
        return offer
    return replace(offer, cut_off=not row.get("finished", True), curve=tuple(row.get("curve", ())))


@dataclass(frozen=True)
class CollectionJob:
    """Maps a seed to a world's record. `prerequisites` has each sub-problem's transitive ones, or is empty."""

    subproblems: Sequence[SubProblem]
    prerequisites: Sequence[Sequence[int]]
    context_names: Sequence[str]
    generate: Callable[[int], Any]
    solve: Callable[[Any, str], Any]
    estimate: Callable[[Any, str], float] | None
    context: Callable[[Any], Mapping[str, float] | Sequence[float]] | None
    query: Callable[[Any], Any] | None
    offers: Callable[[Any], Iterable[Mapping[str, Any]]] | None
    seconds_per_effort: float
    cutoff: float  # the effort at which a generator solver is stopped

    def __call__(self, seed: int) -> Record:
        stage, names = "generating the instance", [subproblem.name for subproblem in self.subproblems]
        try:
            instance, rows = self.generate(seed), dict[str, dict[str, Any]]()
            prerequisites = self.prerequisites or [()] * len(names)
            topological_order = sorted(range(len(names)), key=lambda index: len(prerequisites[index]))
            for index in topological_order:
                stage = f"solving {(name := names[index])!r}"
                is_ready = all(rows[names[required]]["cost"] < inf for required in prerequisites[index])
                fixed_cost = self.subproblems[index].cost
                rows[name] = self._solve_subproblem(instance, name, fixed_cost) if is_ready else INFEASIBLE_ROW
                _check_lower_bound(rows[name], self.subproblems[index])
            keys = ["cost", "effort", "valid_until", *["estimates"] * bool(self.estimate)]
            world: Record = {key: np.array([rows[name][key] for name in names], float) for key in keys}
            if resumable_names := [subproblem.name for subproblem in self.subproblems if subproblem.is_resumable]:
                curves = {name: rows[name].get("curve") for name in resumable_names}
                world["curves"] = json.dumps({name: curve for name, curve in curves.items() if curve})
                world["finished"] = np.array([rows[name].get("finished", True) for name in names], float)
            if self.query or self.offers:
                stage = "reading the query and the offers"
                query_instance, offers = self._read_query_instance(instance), []
                for offer in query_instance.offers:
                    stage = f"solving {offer.name!r}"
                    is_ready = all(rows[required]["cost"] < inf for required in offer.requires)
                    row = self._solve_subproblem(instance, offer.name, offer.cost) if is_ready else INFEASIBLE_ROW
                    _check_lower_bound(row, offer)
                    rows[offer.name] = row
                    offers.append(_add_result(offer, row))
                world["situations"] = json.dumps(replace(query_instance, offers=tuple(offers)).to_dict())
            world["kinds"] = np.array([any(row[flag] for row in rows.values()) for flag in SOLVE_FLAGS], float)
            if self.context:
                stage = "reading the context"
                values = self.context(instance)
                ordered = [values[name] for name in self.context_names] if isinstance(values, Mapping) else values
                world["context"] = np.array(ordered, dtype=float).reshape(len(self.context_names))
        except Exception as error:
            raise ProblemError(f"{stage}: {format_error(error)}") from error
        return {key: row if isinstance(row, str) else row.astype(ROW_DTYPE).tobytes() for key, row in world.items()}

    def _read_query_instance(self, instance: Any) -> QueryInstance:
        from ..readers.query_config import read_query_instance  # slow to import, and most workers do not need it

        query = self.query(instance) if self.query else {}
        query_fields = dict(query if isinstance(query, Mapping) else zip(("start", "goal"), query, strict=True))
        offers = list(self.offers(instance)) if self.offers else []
        query_instance = read_query_instance(query_fields | {"offers": offers}, "its query and offers")
        nodes = {node for subproblem in self.subproblems for node in subproblem.ends or ()}
        labels = LabelIndex("node", [*nodes, *(node for offer in query_instance.offers for node in offer.ends or ())])
        for node in filter(None, (query_instance.start, *(query_instance.goals or ()))) if nodes else ():
            labels.get_index(node)  # rejects an unknown node before the world is solved
        names = {subproblem.name for subproblem in self.subproblems}
        for offer in query_instance.offers:
            if offer.offered_after is not None and offer.offered_after not in names:
                raise ProblemError(f"{offer.name!r} is offered after {offer.offered_after!r}, which is not before it")
            names.add(offer.name)
        return query_instance

    def _run_generator(self, solver: Generator[Any, None, Any], name: str) -> tuple[Outcome, dict[str, Any]]:
        """Run `solver` until it returns or reaches `cutoff`, and record its (effort, cost) curve."""
        spent_effort, curve = 0.0, list[tuple[float, float]]()
        with closing(SolveTask(lambda _: solver, name, self.seconds_per_effort)) as task:
            while isinstance(step := task.resolve_result(task()), Progress):
                spent_effort += step.effort or 0.0
                if step.cost is not None and step.cost < (curve[-1][1] if curve else inf):
                    curve.append((spent_effort, validate_number(step.cost, "the cost")))
                if spent_effort >= self.cutoff:
                    return Outcome(inf, effort=spent_effort), {"curve": curve, "finished": False}
        return step._replace(effort=spent_effort + step.effort), {"curve": curve}

    def _solve_subproblem(self, instance: Any, name: str, fixed_cost: float) -> dict[str, Any]:
        start_time = perf_counter()
        result, trace = self.solve(instance, name), dict[str, Any]()
        if isinstance(result, Generator):
            result, trace = self._run_generator(result, name)
        measured_effort = (perf_counter() - start_time) / self.seconds_per_effort
        outcome = to_outcome(result)
        is_binary = is_binary_integer(outcome.cost)
        if is_binary and not isnan(fixed_cost) and outcome.cost != fixed_cost:
            reject_binary_integer(outcome.cost, name, fixed_cost)
        row = trace | {
            "cost": validate_number(outcome.cost, "the cost"),
            "effort": measured_effort if outcome.effort is None else validate_number(outcome.effort, "the effort", 0),
            "valid_until": inf if outcome.valid_until is None else validate_number(outcome.valid_until, "valid_until"),
            "is_timed": outcome.effort is None,
            "is_reported": outcome.effort is not None,
            "is_non_binary": not is_binary,
        }
        if self.estimate:
            estimate = self.estimate(instance, name)
            row["estimates"] = nan if estimate is None else validate_number(estimate, "the estimate", nan=True)
        return row
