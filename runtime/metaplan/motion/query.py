"""One motion-planning query, as a state machine with no I/O."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from math import inf
from time import monotonic
from typing import Any, Literal

from ..arguments import is_binary_integer, is_boolean
from ..errors import UsageError
from .checks import Checks, Path, Search, compute_length
from .robot import Configuration

Status = Literal["solved", "invalid_start", "invalid_goal", "out_of_limits", "timeout"]
ValidityChecker = Callable[[Configuration], Any]


@dataclass(frozen=True)
class MotionResult:
    """It is true if `status` is "solved". Otherwise `waypoints` is None, and `length` is infinite.

    For an invalid start, or the nearest of the invalid goals, `collision` names the pair that collides, if the checker
    given to `plan` has `find_collision(configuration)`.
    """

    status: Status
    waypoints: Path | None
    length: float
    check_count: int
    collision: tuple[str, str] | None = None

    def __bool__(self) -> bool:
        return self.status == "solved"


def to_validity(value: Any) -> bool:
    """Return a checker's `value` as a bool. Raise `UsageError` for any other value, such as None or a distance."""
    if (is_boolean(value) and not getattr(value, "ndim", 0)) or is_binary_integer(value):
        return bool(value)
    raise UsageError(f"a collision check's result must be True (valid) or False, not {value!r:.80}")


class MotionQuery:
    """Asks for collision checks until it has a `result`. Use it from one thread at a time."""

    def __init__(self, search: Search[Status], checks: Checks, deadline: float, max_checks: int) -> None:
        self._search, self._checks, self._deadline, self._max_checks = search, checks, deadline, max_checks
        self._pending: list[Configuration] = []  # the search's request, in reverse order
        self._asked: set[Configuration] = set()
        self.result: MotionResult | None = None  # None until `ask` has returned None

    def _finish_query(self, status: Status) -> None:
        path, self._pending = self._checks.incumbent, []
        length = compute_length(path) if path else inf
        self.result = MotionResult("solved" if path else status, path, length, len(self._checks.results))
        self._search.close()

    def _advance_search(self) -> Configuration | None:
        """Run the search until it needs a check, and return that configuration, or None once there is a `result`."""
        results = self._checks.results
        while self.result is None:
            pending = self._pending
            while pending and results.get(pending[-1]):
                pending.pop()
            if pending and (len(results) >= self._max_checks or monotonic() >= self._deadline):
                self._finish_query("timeout")
            elif pending:
                return pending[-1]
            else:
                self._resume_search()
        return None

    def _resume_search(self) -> None:
        try:
            self._pending = next(self._search)[::-1]
        except StopIteration as stop:
            self._finish_query(stop.value or "timeout")
        else:
            if not self._pending and monotonic() >= self._deadline:
                self._finish_query("timeout")

    def ask(self) -> Configuration | None:
        """Return the configuration to check next, or None to stop. It repeats until something is told."""
        if (configuration := self._advance_search()) is not None:
            self._asked.add(configuration)
        return configuration

    def ask_many(self, count: int) -> list[Configuration]:
        """Return up to `count` configurations to check, likeliest collision first, or none to stop."""
        if not hasattr(count, "__index__") or count < 1:
            raise UsageError(f"count must be a positive integer, not {count!r}")
        if self._advance_search() is None:
            return []
        results = self._checks.results
        unknown = (configuration for configuration in reversed(self._pending) if configuration not in results)
        configurations = list(islice(unknown, min(count, self._max_checks - len(results))))
        self._asked.update(configurations)
        return configurations

    def tell(self, configuration: Sequence[float], is_valid: bool) -> None:
        """Report a check, in any order. Raise `UsageError` if it was not asked for, or contradicts an earlier one."""
        try:
            key = tuple(configuration)
            is_asked = key in self._asked
        except TypeError:
            is_asked = False
        if not is_asked:
            raise UsageError(f"{configuration!r:.200} was not asked for; tell exactly the values that ask returned")
        result = is_valid if type(is_valid) is bool else to_validity(is_valid)
        if self._checks.results.setdefault(key, result) != result:
            raise UsageError(f"{configuration!r:.200} was told both valid and invalid; a new scene needs a new query")
        if not result:
            self._pending = []

    def run(self, is_valid: ValidityChecker) -> MotionResult:
        """Answer each check with `is_valid(configuration)`, and return the result. Its exceptions propagate."""
        results = self._checks.results
        while (configuration := self._advance_search()) is not None:
            value = is_valid(configuration)
            results[configuration] = result = value if type(value) is bool else to_validity(value)
            if result:
                self._pending.pop()
            else:
                self._pending = []
        assert self.result is not None
        if self.result.status in ("invalid_start", "invalid_goal") and results and hasattr(is_valid, "find_collision"):
            configuration = next(configuration for configuration, result in results.items() if not result)
            self.result = replace(self.result, collision=is_valid.find_collision(configuration))
        return self.result
