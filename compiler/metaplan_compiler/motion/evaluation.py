"""`evaluate_planner`: paired, interleaved runs of a planner and its baselines, on the wall clock."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from time import monotonic, perf_counter
from typing import Annotated, Any

from metaplan import MotionPlanner, MotionResult

from ..parallel.task import format_error
from ..readers.schema import Schema, Seed, in_range, locate_errors, validate
from ..utils.errors import ProblemError
from ..utils.progress import create_progress_bar
from .ompl_baseline import has_ompl, plan_with_ompl
from .problems import MotionProblem, compute_checksum, iter_named_problems, validate_problem
from .rollouts import SEARCHED_STATUSES
from .summary import OMPL, TRAINED, UNTRAINED, PlannerEvaluation, TimedQuery

DEFAULT_TIMEOUT = 10.0
MAX_WARM_UP_SECONDS = 0.1
MAX_CHECKS = 10**9  # so that only the timeout ends a query
TRAINING_CAUSE = "the start and goal of a training problem"

PlanFunction = Callable[[MotionProblem, float, int], MotionResult]  # of a problem, a deadline and a seed


class _Options(Schema):
    timeout: Annotated[float, in_range(1e-3, 1e6)]
    seed: Seed


def evaluate_planner(
    planner: MotionPlanner, problems: Iterable[Mapping[str, Any]], *, timeout: float = DEFAULT_TIMEOUT, seed: int = 0
) -> PlannerEvaluation:
    """Time `planner` and its baselines on each of `problems` in turn, and return the results with a verdict.

    `problems` are dicts, as `compile_planner` takes them. The baselines are the untrained planner and, if `ompl` is
    installed, OMPL's RRTConnect. A query that is unsolved after `timeout` seconds counts at that limit. `seed` seeds
    metaplan's planners. Training problems, and problems with an invalid end, are excluded with a note.

    Raise `ProblemError` if an argument is invalid, if a checker raises an exception, or if no problem remains.
    """
    if not isinstance(planner, MotionPlanner):
        raise ProblemError(f"planner must be a MotionPlanner, not a {type(planner).__name__}")
    options = validate(_Options, {"timeout": timeout, "seed": seed})
    untrained = MotionPlanner(planner.robot, planner.config, None, planner.context_names)
    selected, notes = _select_problems(problems, planner, untrained)
    functions: dict[str, PlanFunction] = {
        TRAINED: partial(_plan_path, planner),
        UNTRAINED: partial(_plan_path, untrained),
    }
    if has_ompl():
        functions[OMPL] = partial(plan_with_ompl, planner)
    for function in functions.values():  # imports and cold caches are not part of any query
        _time_query(function, selected[0], min(options.timeout, MAX_WARM_UP_SECONDS), options.seed)
    labels, queries = list(functions), {label: list[TimedQuery]() for label in functions}
    for index, problem in enumerate(create_progress_bar("evaluating", selected)):
        with _locate_checker_errors(problem):
            problem.is_valid(problem.start)  # a checker may build its scene on its first call
        first = index % len(labels)  # the order rotates, since a later run finds the scene in the CPU's caches
        for label in labels[first:] + labels[:first]:
            queries[label].append(_time_query(functions[label], problem, options.timeout, options.seed + index))
    return PlannerEvaluation(planner, [problem.name for problem in selected], queries, options.timeout, notes)


@contextmanager
def _locate_checker_errors(problem: MotionProblem) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise ProblemError(f"{problem.name}: {format_error(error)}") from error


def _select_problems(
    problems: Iterable[Mapping[str, Any]], planner: MotionPlanner, untrained: MotionPlanner
) -> tuple[list[MotionProblem], list[str]]:
    """Return the held-out problems with valid ends, and a note for each cause that excluded others."""
    stored = planner.provenance.get("problem_checksums")
    checksums = {value for value in stored if isinstance(value, int)} if isinstance(stored, list) else set()
    selected, excluded = [], defaultdict[str, list[str]](list)
    for name, values in iter_named_problems(problems):
        with locate_errors(name):
            problem = validate_problem(values, name, planner)
        with _locate_checker_errors(problem):
            result = untrained.plan(problem.is_valid, problem.start, problem.goals, max_checks=1 + len(problem.goals))
        if compute_checksum(problem) in checksums:
            excluded[TRAINING_CAUSE].append(name)
        elif result.status not in SEARCHED_STATUSES:
            excluded[result.status].append(name + _format_collision(result))
        else:
            selected.append(problem)
    causes = [f"{len(names):,} with {cause}, such as {names[0]}" for cause, names in excluded.items()]
    if not selected:
        raise ProblemError("; ".join(["there is no held-out problem to evaluate", *causes]))
    return selected, [f"Excluded {cause}." for cause in causes]


def _format_collision(result: MotionResult) -> str:
    return " ({} collides with {})".format(*result.collision) if result.collision else ""


def _plan_path(planner: MotionPlanner, problem: MotionProblem, deadline: float, seed: int) -> MotionResult:
    context = problem.context or None
    return planner.plan(
        problem.is_valid, problem.start, problem.goals, deadline, seed, context=context, max_checks=MAX_CHECKS
    )


def _time_query(function: PlanFunction, problem: MotionProblem, timeout: float, seed: int) -> TimedQuery:
    with _locate_checker_errors(problem):
        start_time = perf_counter()
        result = function(problem, monotonic() + timeout, seed)
        seconds = perf_counter() - start_time
    return TimedQuery(seconds if result else timeout, result)
