"""One solve of one sub-problem. A solver that is a generator runs one slice at a time."""

import os
from collections.abc import AsyncGenerator, Callable, Generator
from functools import cached_property, partial
from math import inf
from threading import Lock
from time import perf_counter
from typing import Any

from ..arguments import validate_number
from ..episode.plan import Outcome, Progress, to_outcome
from ..errors import UsageError

Solver = Callable[[str], Any]
PAUSED = object()  # the result of a slice that did not finish its generator


class SolverProtocolError(UsageError):
    """The solver returned or yielded an invalid value. `failures` never catches it."""


class SolveTask:
    """A call of `solve(name)` in any thread. A generator pauses after `budget` effort, or at `stop_time`."""

    __name__ = "solve"  # executors label a task with it

    def __init__(
        self, solve: Solver, name: str, seconds_per_effort: float | None, clock: Callable[[], float] = perf_counter
    ) -> None:
        self.name, self.is_resumable = name, True
        self.budget, self.stop_time = 0.0, inf
        self.generator: Any = None
        self.progress = Progress(0.0)  # since the last `take_progress`
        self._solve, self._seconds_per_effort, self._clock = solve, seconds_per_effort, clock
        self._lock, self._is_timed = Lock(), False

    def __call__(self) -> Any:
        result = self.generator or self._solve(self.name)
        if not is_generator(result):
            return result
        self.generator, self._last_time = result, self._clock()
        try:
            while (result := self._record_item(next(self.generator))) is None:
                pass
        except StopIteration as stop:
            return self._build_outcome(stop.value)
        return result

    async def run_async(self) -> Any:
        """Run the task as `__call__` does, for a coroutine function or an async generator."""
        result = self.generator or self._solve(self.name)
        if not isinstance(result, AsyncGenerator):
            if not hasattr(result, "__await__"):
                raise SolverProtocolError("run_async needs a coroutine function; for a plain one, use run")
            return await result
        self.generator, self._last_time = result, self._clock()
        async for item in self.generator:
            if (result := self._record_item(item)) is not None:
                if result is not PAUSED:
                    await self.generator.aclose()
                return result
        return self._build_outcome(None)

    def _record_item(self, item: Any) -> Any:
        """Add a yielded item to `progress`. Return the slice's result, or None if the slice continues."""
        if isinstance(item, Outcome):
            return self._build_outcome(item)
        step = item if isinstance(item, Progress) else Progress(item)
        self._is_timed = step.effort is None
        effort = self._measure_effort(step.effort)
        cost = inf if step.cost is None else self._validate_number(step.cost, "the cost", -inf)
        with self._lock:
            effort += self.progress.effort or 0.0
            is_better = cost < (inf if self.progress.cost is None else self.progress.cost)
            self.progress = (step if is_better else self.progress)._replace(effort=effort)
        return PAUSED if effort >= self.budget or self._last_time >= self.stop_time else None

    def _build_outcome(self, result: Any) -> Outcome:
        if result is None:
            raise SolverProtocolError(f"the solver of {self.name!r} ended with no cost; use math.inf for infeasible")
        outcome = to_outcome(result)
        has_effort = self._is_timed or outcome.effort is not None
        return outcome._replace(effort=self._measure_effort(outcome.effort) if has_effort else 0.0)

    def _measure_effort(self, effort: float | None) -> float:
        start_time, self._last_time = self._last_time, self._clock()
        if effort is not None:
            return self._validate_number(effort, "the effort", 0.0)
        if self._seconds_per_effort is None:
            raise SolverProtocolError(f"the solver of {self.name!r} must yield its effort: seconds_per_effort is None")
        return max(self._last_time - start_time, 0.0) / self._seconds_per_effort

    def _validate_number(self, value: Any, label: str, minimum: float) -> float:
        try:
            return validate_number(value, label, minimum, of=self.name)
        except UsageError as error:
            raise SolverProtocolError(str(error)) from None

    def take_progress(self) -> Progress:
        """Return the total effort and the best cost that were yielded since the previous call. It is thread-safe."""
        with self._lock:
            progress, self.progress = self.progress, Progress(0.0)
        return progress

    def resolve_result(self, result: Any) -> Any:
        """Return a slice's `result` with the generator's unreported progress merged in."""
        if self.generator is None:
            return result
        progress = self.take_progress()
        return progress if result is PAUSED else result._replace(effort=progress.effort + result.effort)

    def close(self) -> None:
        """Run the cleanup of a synchronous generator, which must not be executing."""
        if is_generator(self.generator):
            self.generator.close()

    @cached_property
    def _request_id(self) -> bytes:
        return os.urandom(16)

    def __reduce__(self) -> Any:
        """Serialize as a plain call. `request_id` defeats executors that cache by a call's hash, as Dask's does."""
        solve = partial(_solve_and_reject_generator, self._solve) if self.is_resumable else self._solve
        call = partial(solve, self.name)
        vars(call)["request_id"] = self._request_id
        return call.__reduce__()


def is_generator(value: object) -> bool:
    """Return whether `value` is a synchronous generator."""
    return hasattr(value, "send") and isinstance(value, Generator)  # the first test is several times faster


def _solve_and_reject_generator(solve: Solver, name: str) -> Any:
    if is_generator(result := solve(name)):
        raise SolverProtocolError(f"the generator of {name!r} cannot be resumed in another process; use a thread pool")
    return result
