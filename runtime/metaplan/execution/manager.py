"""The rules by which results, exceptions, cancellations and progress become `tell`, `fail` and `pause`."""

from collections.abc import Callable, Iterable
from math import inf
from time import perf_counter
from typing import Any

from ..episode.episode import Episode
from ..episode.plan import Progress, to_outcome
from ..errors import UsageError
from .task import PAUSED, Solver, SolverProtocolError, SolveTask, is_generator

Failures = type[BaseException] | tuple[type[BaseException], ...]


def validate_episode(episode: object) -> None:
    """Raise `UsageError` unless `episode` is an `Episode`."""
    if not isinstance(episode, Episode):
        raise UsageError(f"an episode is needed, as policy.start() gives, not {episode!r}")


def _validate_failures(failures: Failures) -> tuple[type[BaseException], ...]:
    types = tuple(failures) if isinstance(failures, tuple | list | set) else (failures,)
    if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in types):
        raise UsageError(f"failures must be exception types, not {failures!r}")
    return types


class SolveManager:
    """Holds an episode's unfinished `tasks`, and reports their results. Only the episode's thread may call it."""

    on_failure: Callable[[str, BaseException], object] | None = None  # receives each exception that becomes `fail`

    def __init__(self, episode: Episode, solve: Solver, failures: Failures) -> None:
        validate_episode(episode)
        self.episode, self._solve = episode, solve
        self._failures = _validate_failures(failures) if failures else ()
        self.tasks: dict[str, SolveTask] = {}

    def prepare_slice(self, name: str) -> SolveTask:
        """Return the task for `name`, with the budget and the stop time of its next slice."""
        episode, timer = self.episode, self.episode.timer
        if (task := self.tasks.get(name)) is None:
            unit = (timer and timer.seconds_per_effort) or episode.policy.objective.seconds_per_effort
            task = self.tasks[name] = SolveTask(self._solve, name, unit, timer.clock if timer else perf_counter)
            task.is_resumable = episode.state.table.is_resumable(episode.state.table.get_index(name))
        task.budget = episode.budget_for(name)
        task.stop_time = episode.time_left + timer.now if timer else inf  # `time_left` updates `now`
        return task

    def solve_inline(self, names: Iterable[str]) -> None:
        """Run each name's solve, or one slice of it, in this thread. A plain solve needs no task."""
        solve, tasks, episode = self._solve, self.tasks, self.episode
        for name in names:
            try:
                result = tasks[name].generator if name in tasks else solve(name)
                if not (is_cost := isinstance(result, float)) and is_generator(result):
                    task = self.prepare_slice(name)
                    task.generator = result
                    result = task()
            except BaseException as error:
                self._report_error(name, error)
            else:
                if is_cost:  # the commonest case, without the overhead of a call
                    episode.tell(name, result)
                else:
                    self._report_result(name, result)

    def report_future(self, name: str, future: Any) -> None:
        """Report a completed future of `concurrent.futures` or asyncio."""
        try:
            result = future.result()
        except BaseException as error:
            if future.cancelled() and type(error) not in self._failures:  # `Exception` must not hide a shutdown
                raise UsageError(f"the solve of {name!r} was cancelled, as when its executor shuts down") from error
            return self._report_error(name, error)
        self._report_result(name, result)

    def _report_result(self, name: str, result: Any) -> None:
        if name in self.tasks:
            task = self.tasks[name]
            if result is not PAUSED:
                self.tasks.pop(name).close()
            elif not task.is_resumable:  # the episode cannot record the pause, so the task keeps the progress
                return
            result = task.resolve_result(result)
        if not isinstance(result, tuple):
            self.episode.tell(name, result)
        elif isinstance(result, Progress):
            self.episode.pause(name, result.effort or 0.0, result.cost, result.fragment)
        elif len(result) == 2:
            self.episode.tell(name, result[0], result[1])
        else:
            cost, fragment, effort, valid_until = to_outcome(result)
            self.episode.tell(name, cost, fragment, effort=effort, valid_until=valid_until)

    def _report_error(self, name: str, error: BaseException) -> None:
        if isinstance(error, SolverProtocolError) or not isinstance(error, self._failures):
            raise error
        if self.on_failure:
            self.on_failure(name, error)
        if task := self.tasks.pop(name, None):
            task.close()
        self._report_abort(name, task.take_progress() if task else Progress())

    def _report_abort(self, name: str, progress: Progress) -> None:
        """Report a solve that will not finish: its best cost as the outcome, or else a failure."""
        state = self.episode.state
        if progress.cost is not None and progress.cost < state.get_cost(state.table.get_index(name)):
            self.episode.tell(name, progress.cost, progress.fragment, effort=progress.effort)
        else:
            self.episode.fail(name, effort=progress.effort or None)

    def has_outcome(self, name: str) -> bool:
        """Return whether the episode has an outcome for `name`."""
        return self.episode.state.table.get_index(name) in self.episode.state.observations

    def flush_progress(self) -> bool:
        """Once the episode has stopped, report what unfinished generators have yielded. Return whether any had."""
        if not self.tasks:
            return False
        is_deadline_exceeded, has_reported = self.episode.time_left == 0 or self.episode.reason == "deadline", False
        for name, task in self.tasks.items():
            has_cost = task.progress.cost is not None
            if self.has_outcome(name):
                continue
            if task.is_resumable and (has_cost or (is_deadline_exceeded and task.progress.effort)):
                self._report_result(name, PAUSED)
                has_reported = True
            elif has_cost and is_deadline_exceeded:
                self._report_abort(name, task.take_progress())
                has_reported = True
        return has_reported

    def close(self) -> None:
        """Remove all `tasks`, and run their generators' cleanup."""
        while self.tasks:
            self.tasks.popitem()[1].close()
