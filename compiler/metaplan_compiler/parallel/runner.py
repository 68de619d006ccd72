"""Runs the tasks that a journal lacks, and stores their records."""

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, suppress
from functools import cache, partial
from importlib.util import source_from_cache
from time import monotonic, time
from typing import Any

from loky import cpu_count
from pebble import ProcessExpired

from ..utils.errors import ProblemError
from ..utils.progress import create_progress_bar
from .fingerprint import compute_digests, hash_file
from .journal import Journal
from .pickling import is_user_directory, pickle_function
from .process_pool import Backend, can_fork, start_pool
from .task import TaskFunction, TaskResult, format_timeout, run_task

MAX_INITIAL_FAILURES = 20  # if this many tasks fail before any succeeds, the run stops
INITIAL_TIMEOUT_SECONDS, MIN_TIMEOUT_SECONDS, TIMEOUT_MULTIPLIER = 3600.0, 30.0, 50.0

# Tasks in this process update their inputs' counters and caches. This maps such a digest to the one before the tasks.
_original_digests: dict[str, str] = {}


def run_tasks(
    function: TaskFunction,
    indices: Sequence[int],
    journal: Journal,
    *,
    inputs: Mapping[str, object],
    description: str,
    workers: int | None = None,
    dask: str | None = None,
    timeout: float | None = None,
    reuse: bool = False,
) -> dict[int, str]:
    """Store `function(index)` in `journal` for each of `indices` that it lacks, and return the failures' messages.

    `inputs` has, by name, what determines the records. `description` labels the progress bar. `workers` is the process
    count, by default one per usable CPU; with 1, or if `function` cannot be copied, the tasks run in this process.
    `dask` is the address of a scheduler to use instead. `timeout` is in seconds per task.

    Raise `ProblemError` if `journal` has records from other `inputs` or data files and `reuse` is not set, or if the
    workers fail. After `MAX_INITIAL_FAILURES`, the remaining indices have neither a record nor a message.
    """
    start_time, errors = time(), dict[int, str]()
    digests = {name: _original_digests.get(digest, digest) for name, digest in compute_digests(inputs).items()}
    journal.open_or_resume(digests, reuse)
    finished, hash_once = journal.list_finished(), cache(hash_file)
    # A task that hung may have been killed with this process, so those that were attempted go last.
    pending = sorted(set(indices) - finished, key=lambda index: (journal.get_attempt_path(index).exists(), index))
    if not pending:
        return {}
    try:
        with ExitStack() as cleanup:
            if not (backend := _start_workers(function, workers, dask, len(pending), cleanup)):
                backend = partial(_run_in_process, function), lambda: 1
                cleanup.callback(_record_original_digests, inputs, digests)
            results = _iter_results(backend, pending, timeout, journal)
            for index, result in create_progress_bar(description, results, len(pending)):
                if isinstance(result, TaskResult):
                    paths = _iter_data_files(result.read_paths, start_time)
                    journal.write_record(index, result.record, {path: hash_once(path) for path in paths})
                    finished.add(index)
                else:
                    errors[index] = result
                if len(errors) >= MAX_INITIAL_FAILURES and not finished:
                    break
    except ProblemError:
        raise
    except Exception as error:
        cause = f"lost the Dask scheduler at {dask}, or cannot use it" if dask else "the run failed"
        raise ProblemError(f"{cause} ({error!r:.200}); run again to resume") from error
    return errors


def _record_original_digests(inputs: Mapping[str, object], digests: dict[str, str]) -> None:
    _original_digests.update({digest: digests.get(name, digest) for name, digest in compute_digests(inputs).items()})


def _start_workers(
    function: TaskFunction, workers: int | None, dask: str | None, task_count: int, cleanup: ExitStack
) -> Backend | None:
    """Return workers that have this process's state, or None to run in this process."""
    if workers == 1 and not dask:
        return None
    worker_count = min(workers or cpu_count(), task_count)
    if not dask and can_fork():
        return start_pool(function, worker_count, cleanup)
    try:
        pickled_function = pickle_function(function)
    except Exception as error:
        if dask:
            raise ProblemError(f"cannot send the functions to Dask: {error}; create that object in them") from None
        if workers:
            warnings.warn(f"workers={workers} is ignored, and the tasks run in this process: {error}", stacklevel=4)
        return None
    if not dask:
        return start_pool(pickled_function, worker_count, cleanup)
    from .dask_backend import connect_cluster  # requires the "dask" extra

    return connect_cluster(pickled_function, dask, cleanup)


def _run_in_process(function: TaskFunction, index: int, timeout: float) -> Future[Any]:
    (future := Future[Any]()).set_result(run_task(function, index, timeout, is_in_process=True))
    return future


def _iter_results(
    backend: Backend, indices: list[int], timeout: float | None, journal: Journal
) -> Iterator[tuple[int, TaskResult | str]]:
    running: dict[Future[Any], tuple[int, float, float]] = {}  # each task's index, timeout and time of submission
    (submit, get_capacity), waiting, scaled_timeout = backend, indices[::-1], 0.0
    while waiting or running:
        seconds = min(timeout or scaled_timeout or INITIAL_TIMEOUT_SECONDS, 1e6)  # within every platform's limit
        for future, (_, task_seconds, submission_time) in list(running.items()):
            if seconds < min(task_seconds, monotonic() - submission_time) and future.cancel():
                waiting.append(running.pop(future)[0])  # it had the initial timeout, and restarts with the scaled one
        for _ in range(min(get_capacity() - len(running), len(waiting))):
            with suppress(OSError):  # a full disk is reported when the record is written
                journal.get_attempt_path(index := waiting.pop()).touch()
            running[submit(index, seconds)] = index, seconds, monotonic()
        for future in wait(running, 1.0, FIRST_COMPLETED).done:
            index, task_seconds, _ = running.pop(future)
            match result := future.exception() or future.result():
                case TimeoutError():
                    result = format_timeout(task_seconds)
                case ProcessExpired():
                    result = f"its worker exited with status {result.exitcode}"
                case BaseException():
                    raise result
                case TaskResult():
                    scaled_timeout = max(scaled_timeout, MIN_TIMEOUT_SECONDS, TIMEOUT_MULTIPLIER * result.seconds)
            yield index, result


def _iter_data_files(paths: set[str], start_time: float) -> Iterator[str]:
    """Yield the user's files among `paths`. One that was written after `start_time` is a task's temporary file."""
    for path in paths:
        path = source_from_cache(path) if path.endswith(".pyc") and "__pycache__" in path else path
        if is_user_directory(os.path.dirname(path)) and os.path.isfile(path) and os.path.getmtime(path) <= start_time:
            yield path
