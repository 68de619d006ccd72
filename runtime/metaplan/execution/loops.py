"""The public loops."""

from collections.abc import Awaitable, Callable
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Any

from ..episode.episode import Episode
from ..episode.plan import Plan
from ..errors import UsageError
from .manager import Failures, SolveManager
from .schedulers import AsyncScheduler, ExecutorScheduler
from .task import Solver

if TYPE_CHECKING:
    from concurrent.futures import Executor

DEFAULT_WORKER_COUNT = 4  # for an executor that does not expose its size


def run(
    episode: Episode,
    solve: Solver,
    executor: "Executor | None" = None,
    *,
    workers: int | None = None,
    failures: Failures = (),
) -> Plan | None:
    """Run `episode` until it stops, and return its plan, or None if it has none.

    For a resumable sub-problem, `solve` may return a generator. It yields a `Progress` or an effort wherever it can be
    paused; with no effort it is timed, by the episode's `clock` and `seconds_per_effort`. It ends by returning a result
    or yielding an `Outcome`. It is paused at its first yield after the deadline, and its best cost so far is kept at a
    deadline or a failure. On a thread pool, the worker calls `clock` at each yield.

    When the loop ends, it cancels the queued solves. If `executor` shuts down, it raises.

    Args:
        solve: Maps a name to a cost, a (cost, fragment) pair, an `Outcome`, or a generator.
        executor: A `concurrent.futures` executor, with which a deadline does not wait for a solve that hangs. By
            default this thread solves. Every solve runs, even on an executor that caches calls, as Dask's does.
        workers: The maximum number of pending solves; by default the size of `executor`.
        failures: The exception types of `solve` that become `episode.fail`. Any other exception propagates.

    Raises:
        UsageError: An argument, a result or a yield is invalid; a generator is on a process pool or on Dask; or a solve
            was cancelled and `failures` lacks its `CancelledError`.
    """
    manager = SolveManager(episode, solve, failures)
    if executor is not None:
        worker_count = getattr(executor, "_max_workers", DEFAULT_WORKER_COUNT) if workers is None else workers
        return ExecutorScheduler(manager, worker_count, executor).run()
    if workers not in (None, 1):
        raise UsageError(f"workers={workers!r} requires an executor")
    try:
        while True:
            manager.solve_inline(iter(episode.ask, None))
            if not (manager.tasks and manager.flush_progress()):
                return episode.plan()
    finally:
        if manager.tasks:  # plain solves create none, and skip the overhead of these calls
            manager.close()


async def run_async(
    episode: Episode, solve: Callable[[str], Awaitable[Any]], *, workers: int = 1, failures: Failures = ()
) -> Plan | None:
    """Run `episode` as `run` does, with a `solve` that is a coroutine function or returns an async generator.

    Solves that are pending at the end are cancelled and awaited.
    """
    return await AsyncScheduler(SolveManager(episode, solve, failures), workers).run()


def drive(
    episode: Episode,
    solve: Solver,
    execute: Callable[[str, Any], object],
    executor: "Executor | None" = None,
    *,
    failures: Failures = (),
) -> Plan | None:
    """Solve in this thread while a vehicle moves. Return the executed arcs as a `Plan`, or None if it halts early.

    `execute(name, fragment)` executes one arc on `executor`, by default a new thread. `episode`, `solve`, `failures`
    and the errors are as in `run`. Any exception, including one of `execute`, propagates once the current arc ends.
    """
    from concurrent.futures import ThreadPoolExecutor, wait

    manager = SolveManager(episode, solve, failures)
    state = episode.state
    executed_arcs: list[tuple[str, float, Any]] = []
    pending: list[Any] = []  # the future of the current arc, if there is one
    with ExitStack() as stack:
        executor = executor or stack.enter_context(ThreadPoolExecutor(1))
        stack.enter_context(closing(manager))
        stack.callback(wait, pending)
        while True:
            if pending and pending[0].done():
                pending.pop().result()
            if not pending and (name := episode.advance()) is not None:
                index = state.table.get_index(name)
                executed_arcs.append((name, state.get_cost(index), state.fragments[index]))
                pending.append(executor.submit(execute, name, state.fragments[index]))
            elif (name := episode.ask()) is not None:
                manager.solve_inline([name])
            elif pending:
                pending.pop().result()
            elif not manager.flush_progress():
                break
    if episode.plan() is None:
        return None
    names, costs, fragments = zip(*executed_arcs) if executed_arcs else ((), (), ())
    return Plan(tuple(names), sum(costs, 0.0), tuple(fragments))
