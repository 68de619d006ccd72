"""The time limit of a compilation. Without one, work is bounded only by counts, so results are reproducible."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from math import inf
from time import monotonic
from typing import Any

from metaplan.compiler_api import StepCounter

SEARCH_TIME_FRACTION = 0.002  # of the remaining time, after which a master's search returns its incumbent

_deadline = ContextVar("deadline", default=inf)
_interrupted_searches: ContextVar[list[StepCounter] | None] = ContextVar("interrupted_searches", default=None)


class TimeFractions:
    """The fraction of the remaining time that each stage may use."""

    TRAINING = 0.85  # the remainder is for writing the files
    VALIDATION = 0.55  # model selection; the remainder is for refitting and certification
    TUNING = 0.35
    DRAFT_BUILD = 0.4
    FINAL_BUILD = 0.75


class TimeLimitExceeded(Exception):
    """The time limit interrupted an episode or an exact search, so it has no result."""


def get_remaining_seconds() -> float:
    """Return the seconds until the current deadline, or infinity if there is none."""
    return max(_deadline.get() - monotonic(), 0.0)


def is_deadline_exceeded() -> bool:
    """Return whether the current deadline has passed."""
    return monotonic() > _deadline.get()


def has_deadline() -> bool:
    """Return whether a time limit applies."""
    return _deadline.get() < inf


@contextmanager
def _override_variable(variable: ContextVar[Any], value: object) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def limit_seconds(seconds: float) -> AbstractContextManager[None]:
    """Return a context whose deadline is `seconds` from now, unless the current deadline is earlier."""
    return _override_variable(_deadline, min(_deadline.get(), monotonic() + seconds))


def limit_fraction(fraction: float) -> AbstractContextManager[None]:
    """Return a context that is limited to `fraction` of the remaining time."""
    return limit_seconds(fraction * get_remaining_seconds())


def suspend_limit() -> AbstractContextManager[None]:
    """Return a context without a deadline, for a short step that must complete."""
    return _override_variable(_deadline, inf)


@contextmanager
def require_exact_searches() -> Iterator[None]:
    """Let searches run until the deadline, and raise `TimeLimitExceeded` on exit if any returned a suboptimal plan."""
    with _override_variable(_interrupted_searches, interrupted := list[StepCounter]()):
        yield
    if interrupted:
        raise TimeLimitExceeded


def set_search_deadline(step_counter: StepCounter) -> None:
    """Under a time limit, set the timeout after which the searches of `step_counter` return their incumbent."""
    step_counter.timeout_callback = None
    if not has_deadline():
        return
    interrupted, deadline = _interrupted_searches.get(), _deadline.get()
    if interrupted is None:
        deadline = monotonic() + SEARCH_TIME_FRACTION * get_remaining_seconds()

    def should_interrupt(has_incumbent: bool) -> bool:
        is_expired = has_incumbent and monotonic() > deadline
        if is_expired and interrupted is not None:
            interrupted.append(step_counter)
        return is_expired

    step_counter.timeout_callback = should_interrupt
