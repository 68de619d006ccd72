"""A py_trees behaviour that plans without blocking a tick."""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor, Future
from threading import Thread
from typing import Any

from py_trees.behaviour import Behaviour
from py_trees.common import Access, Status

from ..episode.episode import Episode
from ..episode.plan import Plan
from ..execution.manager import Failures, SolveManager
from ..execution.schedulers import ExecutorScheduler
from ..policy import Policy


class PlanWithPolicy(Behaviour):  # type: ignore[misc]
    """A py_trees behaviour that plans without blocking a tick.

    It returns RUNNING while it plans, then SUCCESS with the plan on the blackboard under `key`, or FAILURE. Solves run
    on `executor` and decisions on a separate thread. An interrupt or a shutdown ends its planning. `policy` may be a
    function that returns the current one, and `start` returns each episode's keywords for `Policy.start`. `solve`,
    `workers` and `failures` are as in `run`.

    Attributes:
        errors: By name, the exceptions that `failures` caught in the latest episode. `feedback_message` shows the
            first.
    """

    def __init__(
        self,
        name: str,
        policy: Policy | Callable[[], Policy],
        solve: Callable[[str], Any],
        executor: Executor,
        *,
        workers: int = 1,
        key: str = "plan",
        failures: Failures = Exception,
        start: Callable[[], Mapping[str, Any]] = dict,
    ) -> None:
        super().__init__(name)
        self.plan: Plan | None = None
        self.episode: Episode | None = None
        self.errors: dict[str, BaseException] = {}
        self._policy, self._get_start_arguments, self._blackboard_key = policy, start, key
        self._solve, self._executor, self._worker_count, self._failures = solve, executor, workers, failures
        self._scheduler: ExecutorScheduler | None = None
        self._threads: list[Thread] = []
        self._blackboard = self.attach_blackboard_client()
        self._blackboard.register_key(key, access=Access.WRITE)

    def initialise(self) -> None:
        policy = self._policy if isinstance(self._policy, Policy) else self._policy()
        self.plan, self.episode = None, policy.start(**self._get_start_arguments())
        self._blackboard.set(self._blackboard_key, None)
        self.errors, self.feedback_message = {}, ""
        manager = SolveManager(self.episode, self._solve, self._failures)
        manager.on_failure = self.errors.__setitem__
        self._scheduler = ExecutorScheduler(manager, self._worker_count, self._executor)
        self._planning_future: Future[None] = Future()
        # A daemon thread lets the process exit without a call to `shutdown`.
        thread = Thread(target=_run_scheduler, args=(self._scheduler, self._planning_future), daemon=True)
        self._threads = [*filter(Thread.is_alive, self._threads), thread]
        thread.start()

    def update(self) -> Status:
        if not self._planning_future.done():
            return Status.RUNNING
        self._planning_future.result()
        assert self.episode is not None
        self.plan = self.episode.plan()  # recomputed, since an outcome may have expired since the last tick
        self._blackboard.set(self._blackboard_key, self.plan)
        self.feedback_message = self.episode.reason or "the plan expired"
        if self.errors:
            name, error = next(iter(self.errors.items()))
            self.feedback_message += f"; {len(self.errors)} failed, first {name!r} with {error!r}"
        return Status.FAILURE if self.plan is None else Status.SUCCESS

    def terminate(self, new_status: Status) -> None:
        if self._scheduler:
            self._scheduler.cancel()

    def shutdown(self) -> None:
        self.terminate(Status.INVALID)
        for thread in self._threads:
            thread.join()


def _run_scheduler(scheduler: ExecutorScheduler, future: "Future[None]") -> None:
    try:
        scheduler.run()
        future.set_result(None)
    except BaseException as error:
        future.set_exception(error)
