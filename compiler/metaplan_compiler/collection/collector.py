"""The `collect` entry point: validates options, runs the seeds and writes the worlds."""

import io
import json
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from hashlib import sha256
from math import inf, nan
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from metaplan.compiler_api import V2_PLACEHOLDER, SharedRows

from ..parallel.fingerprint import hash_file
from ..parallel.journal import Journal
from ..parallel.runner import run_tasks
from ..problem.objectives import ObjectiveSpec
from ..problem.worlds import check_cell_limit
from ..readers.problem_file import Problem, read_problem_outline
from ..readers.schema import RunOptions, Seed, in_range, locate_errors, validate
from ..readers.subproblems import get_prerequisite_indices
from ..utils.arrays import Array
from ..utils.atomic_write import write_atomically
from ..utils.errors import ProblemError
from .job import INFEASIBLE_ROW, ROW_DTYPE, SOLVE_FLAGS, CollectionJob
from .migrations import migrate_journal


class _Options(RunOptions):
    count: Annotated[int, in_range(1, 1e8, is_integer=True)]
    seed: Seed
    cutoff: Annotated[float, in_range(0, inf)] = inf


def collect(
    problem: Problem | str | Path | Sequence[str],
    generate: Callable[[int], Any],
    solve: Callable[[Any, str], Any],
    count: int,
    output: str | Path,
    *,
    seed: int = 0,
    estimate: Callable[[Any, str], float] | None = None,
    context: Callable[[Any], Mapping[str, float] | Sequence[float]] | None = None,
    query: Callable[[Any], Any] | None = None,
    offers: Callable[[Any], Iterable[Mapping[str, Any]]] | None = None,
    workers: int | None = None,
    dask: str | None = None,
    timeout: float | None = None,
    cutoff: float | None = None,
    skip_failed: bool = False,
    reuse: bool = False,
) -> Path:
    """Solve every sub-problem of `count` instances, write the worlds to `output`, an `.npz` file, and return `output`.

    Worlds are kept in `OUTPUT.partial` as they complete, so the same call resumes after a kill or an error.
    docs/compiler.md#collecting describes failures, and where the functions run.

    Args:
        problem: A `Problem`, a problem file whose worlds need not exist yet, or the sub-problems' names.
        generate: `generate(seed + i)` returns the instance of world i. The global random state is seeded likewise.
        solve: `solve(instance, name)` returns what a solver for `run` does. If it gives no effort, its seconds are
            divided by `seconds_per_effort`. Its `valid_until` is in effort since the start.
        estimate: `estimate(instance, name)` returns the host's estimate of a cost.
        context: `context(instance)` returns the context values.
        query: `query(instance)` returns a start and a goal or, for a packing, a dict of `capacities`, `required` and
            `penalties`. It is stored in `output`.
        offers: `offers(instance)` returns a dict of `Episode.offer`'s arguments for each offer, perhaps with
            `offered_after` (docs/problem-files.md#queries-and-offers). They are solved by name too, and stored.
        workers: The number of processes; by default one for each CPU that affinity and container limits allow.
        dask: The address of a Dask scheduler to use instead.
        timeout: The seconds after which a world counts as hung, and the solver's subprocesses are killed. The default
            is 50 times the slowest so far, at least 30 s, and an hour for the first.
        cutoff: The effort at which a solver that is a generator is stopped. Its improvements are recorded.
        skip_failed: Write `output` without the seeds that fail.
        reuse: Keep finished worlds although the code, data or settings have changed.

    Raises:
        ProblemError: An argument is invalid, `output` exists, a seed fails and `skip_failed` is not set, or the kept
            worlds are from other code or data and `reuse` is not set.
    """
    output = Path(output)
    option_values = {"count": count, "seed": seed, "workers": workers, "timeout": timeout, "cutoff": cutoff}
    options = validate(_Options, option_values, "")
    if output.suffix.lower() != ".npz":
        raise ProblemError(f"{output}: the output must be a .npz file")
    subproblems, context_names, objective = read_problem_outline(problem, offers is not None)
    check_cell_limit(options.count * len(subproblems), str(output))
    if context_names and not context:
        raise ProblemError("the problem has a 'context', so pass a context function (--context)")
    if context and not context_names:
        raise ProblemError("a context function requires the problem's 'context' key: a list of names, or a count")
    names = [subproblem.name for subproblem in subproblems]
    with locate_errors():
        prerequisites = SharedRows(names, (), get_prerequisite_indices(subproblems)).transitive_prerequisites
    functions, effort_unit = (generate, solve, estimate, context, query, offers), objective.seconds_per_effort or 1.0
    job = CollectionJob(subproblems, prerequisites, context_names, *functions, effort_unit, options.cutoff)
    journal = Journal(output, "world", [names or [V2_PLACEHOLDER], context_names, estimate is not None])
    seeds = range(options.seed, options.seed + options.count)
    inputs = vars(job) | {"subproblems": [subproblem.is_resumable for subproblem in subproblems]}
    run_options: dict[str, Any] = {"workers": options.workers, "dask": dask, "timeout": options.timeout, "reuse": reuse}
    try:
        # A marker names the output that holds these seeds, so that a later call can remove their records after a kill.
        marker_prefix = journal.directory / f"{seeds.start}-{seeds.stop}-"
        if not output.exists():
            migrate_journal(journal.directory, names, context_names)
            errors = run_tasks(job, seeds, journal, inputs=inputs, description="collecting", **run_options)
            finished = sorted(journal.list_finished().intersection(seeds))
            _report_failures(errors, len(finished), skip_failed and len(finished) + len(errors) == len(seeds))
            data = _encode_worlds(_load_arrays(journal, finished, len(names)), job, objective)
            write_atomically({Path(f"{marker_prefix}{sha256(data).hexdigest()}"): b"", output: data})
        elif not Path(f"{marker_prefix}{hash_file(str(output))}").exists():
            journal.remove_records(())
            raise ProblemError(f"{output} already exists; remove it, or choose another output")
        journal.remove_records(seeds)
    except OSError as error:
        raise ProblemError(f"{journal.directory}: {error.strerror or error}") from None
    return output


def _report_failures(errors: dict[int, str], world_count: int, can_skip: bool) -> None:
    if not errors:
        return
    first_seed, *others = sorted(errors)
    message = f"seed {first_seed}, {errors[first_seed]}"
    if others:
        message += f". {len(others)} more failed: {', '.join(map(str, others[:10]))}{' ...' * (len(others) > 10)}"
    if can_skip and world_count:
        return warnings.warn(f"skipped: {message}", stacklevel=3)
    if world_count:
        message += f". The {world_count} finished worlds are kept: rerun, or set skip_failed (--skip-failed)"
    raise ProblemError(message)


def _load_arrays(journal: Journal, seeds: list[int], subproblem_count: int) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    json_columns: dict[str, list[str]] = {"situations": [], "curves": []}
    for row, seed in enumerate(seeds):
        world = journal.read_record(seed)
        if not subproblem_count:  # format 2 has a placeholder sub-problem
            world |= dict.fromkeys(world.keys() & INFEASIBLE_ROW, b"")
        world.setdefault("kinds", np.full(len(SOLVE_FLAGS), nan, ROW_DTYPE).tobytes())  # absent in format 1
        for key, column in json_columns.items():
            column.append(str(world.pop(key, "{}")))
        for key, data in world.items():
            values = np.frombuffer(data, ROW_DTYPE)
            if key not in arrays:
                arrays[key] = np.full((len(seeds), len(values)), nan)  # a reused world may lack the key
            arrays[key][row] = values
    return arrays | {key: np.array(column, "S") for key, column in json_columns.items() if set(column) != {"{}"}}


def _encode_worlds(arrays: dict[str, Array], job: CollectionJob, objective: ObjectiveSpec) -> bytes:
    any_timed, any_reported, any_non_binary = arrays.pop("kinds").max(0)
    names, fixed_costs = [item.name for item in job.subproblems], [item.cost for item in job.subproblems]
    if not any_non_binary and np.isnan(fixed_costs).any() and np.ptp(arrays["cost"][arrays["cost"] < np.inf]):
        raise ProblemError(
            "the solver returned only the integers 0 and 1, which may be meant as false and true; return math.inf "
            "for infeasible, and costs as floats"
        )
    if any_timed == any_reported == 1 and objective.seconds_per_effort is None:
        raise ProblemError(
            "the solver gave an effort for some solves, and the others were timed in seconds; give all or none, "
            "or set the problem's seconds_per_effort"
        )
    if not np.isnan(any_reported):
        arrays["seconds_per_effort"] = np.array(nan if any_reported else job.seconds_per_effort)
    if (arrays["valid_until"] == np.inf).all():
        del arrays["valid_until"]
    if objective.maximise:
        arrays["value"] = -arrays.pop("cost")
        if "curves" in arrays:
            curves = map(json.loads, arrays["curves"])
            values = ({name: [(effort, -cost) for effort, cost in row[name]] for name in row} for row in curves)
            arrays["curves"] = np.array(list(map(json.dumps, values)), "S")
        if "estimates" in arrays:
            arrays["estimates"] *= -1
    if job.context_names:
        arrays["context_names"] = np.array(job.context_names)
    buffer = io.BytesIO()
    np.savez_compressed(buffer, names=np.array(names, str), **arrays)  # type: ignore[arg-type]
    return buffer.getvalue()
