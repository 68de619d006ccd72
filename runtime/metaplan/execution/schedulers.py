"""Schedulers that keep several solves pending, on an executor or in asyncio."""

from collections.abc import Callable
from math import inf
from threading import Condition
from time import perf_counter
from typing import TYPE_CHECKING, Any

from ..episode.plan import Plan
from .manager import SolveManager
from .task import SolveTask

if TYPE_CHECKING:
    from concurrent.futures import Executor

BATCH_WAIT_FRACTION = 0.15  # of the wait for the first solve to complete
MAX_POLL_SECONDS = 0.05  # with a deadline or an expiry ahead
MIN_CLEANUP_SECONDS, MAX_CLEANUP_SECONDS = 0.01, 1.0  # bounds on the wait for cancelled asyncio tasks


class Scheduler:
    """Keeps up to `worker_count` futures pending. A subclass submits tasks and waits."""

    def __init__(self, manager: SolveManager, worker_count: int) -> None:
        self._manager, self._episode, self._worker_count = manager, manager.episode, worker_count
        self._futures: dict[str, Any] = {}
        self._dispatch_time, self._is_cancelled = 0.0, False

    def _dispatch_solves(self, submit: Callable[[SolveTask], Any]) -> bool:
        """Report completed solves and fill the idle workers, without blocking. Return False if the episode is done."""
        manager, futures = self._manager, self._futures
        for name in [name for name, future in futures.items() if future.done()]:
            future = futures.pop(name)
            if not manager.has_outcome(name):
                manager.report_future(name, future)
        names = self._episode.ask_many(self._worker_count)
        if not names and manager.flush_progress():
            names = self._episode.ask_many(self._worker_count)
        for name in names:
            if name not in futures and len(futures) < self._worker_count and not self._is_cancelled:
                futures[name] = submit(manager.prepare_slice(name))
        self._dispatch_time = perf_counter()
        return bool(names)

    def _get_poll_timeout(self) -> float | None:
        time_left = self._episode.time_left
        return None if time_left == inf else min(time_left / 2, MAX_POLL_SECONDS)

    def _get_batch_timeout(self) -> float:
        """Solves that start together tend to complete together, and a decision is better with all their results."""
        return min(BATCH_WAIT_FRACTION * (perf_counter() - self._dispatch_time), self._episode.time_left / 4)

    def _cancel_futures(self) -> None:
        for future in list(self._futures.values()):
            future.cancel()


class ExecutorScheduler(Scheduler):
    """It waits on callbacks, because `concurrent.futures.wait` is not notified when a future is cancelled."""

    def __init__(self, manager: SolveManager, worker_count: int, executor: "Executor") -> None:
        super().__init__(manager, worker_count)
        self._executor, self._condition = executor, Condition()

    def run(self) -> Plan | None:
        """Block until the episode is done or `cancel` is called, and return its plan."""
        try:
            while not self._is_cancelled and self._dispatch_solves(self._submit_task):
                self._wait_until(any, self._get_poll_timeout())
                self._wait_until(all, self._get_batch_timeout())
            return self._episode.plan()
        finally:
            self._cancel_futures()
            for name, future in self._futures.items():
                task = self._manager.tasks.pop(name)
                task.stop_time = -inf  # a running generator stops at its next yield, and its worker closes it
                future.add_done_callback(lambda _, task=task: task.close())
            self._manager.close()

    def cancel(self) -> None:
        """Make `run` return. Any thread may call it."""
        self._is_cancelled = True
        self._cancel_futures()
        self._notify_waiter()

    def _submit_task(self, task: SolveTask) -> Any:
        future = self._executor.submit(task)
        future.add_done_callback(self._notify_waiter)
        return future

    def _notify_waiter(self, _: object = None) -> None:
        with self._condition:
            self._condition.notify()

    def _wait_until(self, quantifier: Callable[[Any], bool], timeout: float | None) -> None:
        futures = self._futures.values()
        with self._condition:
            self._condition.wait_for(lambda: self._is_cancelled or quantifier(f.done() for f in futures), timeout)


class AsyncScheduler(Scheduler):
    async def run(self) -> Plan | None:
        """Run the episode on asyncio tasks, and return its plan. Pending solves are then cancelled and awaited."""
        import asyncio

        futures = self._futures.values()
        try:
            while self._dispatch_solves(lambda task: asyncio.ensure_future(task.run_async())):
                timeout = self._get_poll_timeout()
                _, pending = await asyncio.wait(futures, timeout=timeout, return_when="FIRST_COMPLETED")
                if pending:
                    await asyncio.wait(pending, timeout=self._get_batch_timeout())
            return self._episode.plan()
        finally:
            self._cancel_futures()
            if futures:
                timeout = min(max(self._episode.time_left, MIN_CLEANUP_SECONDS), MAX_CLEANUP_SECONDS)
                await asyncio.wait([asyncio.gather(*futures, return_exceptions=True)], timeout=timeout)
            for name, task in self._manager.tasks.items():
                task.stop_time = -inf
                if task.generator and (name not in self._futures or self._futures[name].done()):
                    await task.generator.aclose()
