"""An episode's readings of the host's clock, and the conversion between seconds and effort."""

import time
from collections.abc import Callable
from math import inf, ulp
from typing import Any

from ..arguments import validate_number
from ..errors import UsageError
from ..numerics import MAX_MAGNITUDE
from .events import Timing

HEADROOM = 1.25  # the safety factor on a measured slowdown, or that slowdown itself if it is smaller
SLOWDOWN_TOLERANCE = 1 + 1e-6
TOLERANCE_ULPS = 64  # timestamps within this distance are equal
SECONDS_PER_YEAR = 365 * 86_400.0
MAX_PAST_SECONDS = 60.0

Clock = Callable[[], float]


def validate_timestamp(value: Any, label: str, clock: Clock, name: str = "") -> float:
    """Return `value` as a float; raise `UsageError` if it is clearly a duration, or from another system clock."""
    timestamp = validate_number(value, label, of=name)
    if any(clock is known for known in (time.monotonic, time.perf_counter, time.time)):
        now, call = clock(), f"time.{clock.__name__}()"
        is_calendar_time = abs(timestamp - time.time()) < SECONDS_PER_YEAR < timestamp - now
        if is_calendar_time or 0 < timestamp < min(now - MAX_PAST_SECONDS, now / 2):
            kind = "a reading of time.time()" if is_calendar_time else "a duration or a reading of another clock"
            expected = f"must be a {call} timestamp (now {now:.1f}), not {kind}"
            raise UsageError(f"{label}={timestamp:g} {expected}; for a 2 s timeout, pass {call} + 2")
    return timestamp


def is_before(first: float, second: float) -> bool:
    """Return whether `first` < `second` by more than rounding, so that a solve may end exactly at a limit."""
    return first + TOLERANCE_ULPS * ulp(second) < second if second < inf else first < second


class Timer:
    """Times solves against `clock`. If `seconds_per_effort` is None, it is estimated from those solves."""

    def __init__(self, clock: Clock, deadline: float, margin: float, seconds_per_effort: float | None) -> None:
        self.clock, self.deadline, self.margin, self.seconds_per_effort = clock, deadline, margin, seconds_per_effort
        self.started = self.now = self.peek_clock()
        self._start_times: dict[int, float] = {}
        self._seconds = self._spent_effort = self._expected_effort = 0.0  # sums over the timed solves
        self._slowdown = 1.0

    def peek_clock(self) -> float:
        """Return the time without storing it; raise `UsageError` if the clock returns no finite number."""
        return validate_number(self.clock(), "the clock's reading", -MAX_MAGNITUDE, MAX_MAGNITUDE)

    def read_clock(self) -> float:
        """Store the time in `now`, and return it."""
        self.now = self.peek_clock()
        return self.now

    @property
    def effort_seconds(self) -> float:
        """The seconds in one unit of effort, or 0 while that is unknown."""
        return self.seconds_per_effort or (self._seconds / self._spent_effort if self._spent_effort else 0.0)

    def to_effort(self, seconds: float) -> float:
        """Return the effort that fits in `seconds`, or infinity while the rate is unknown."""
        return seconds / (self.effort_seconds * self._slowdown) if self.effort_seconds else inf

    def start_solve(self, index: int) -> None:
        """Start timing sub-problem `index`, unless it is being timed."""
        self._start_times.setdefault(index, self.now)

    def stop_solve(self, index: int) -> float | None:
        """Stop timing sub-problem `index`, and return its seconds, or None if it was not being timed."""
        return max(self.now - self._start_times.pop(index), 0.0) if index in self._start_times else None

    def finish_solve(self, index: int, effort: float, mean_effort: float, p95_effort: float) -> float | None:
        """Call `stop_solve`, and update the slowdown over training: its mean, or this solve's if that is larger."""
        seconds = self.stop_solve(index)
        if seconds is not None and mean_effort > 0:
            self._seconds += seconds
            self._spent_effort += effort
            self._expected_effort += mean_effort
            rate = max(self._seconds / self._expected_effort, seconds / max(p95_effort, mean_effort))
            is_slow = 0 < self.effort_seconds * SLOWDOWN_TOLERANCE < rate
            ratio = rate / self.effort_seconds if is_slow else 1.0
            self._slowdown = min(HEADROOM, ratio) * ratio
        return seconds

    def create_timing(self, seconds: float | None, total_effort: float, valid_until: float | None) -> Timing:
        """Return the current time and `valid_until` in effort since the start, as training worlds have them."""
        observed_at = (self.now - self.started) / self.seconds_per_effort if self.seconds_per_effort else total_effort
        if valid_until is None or not self.effort_seconds:
            return Timing(self.now, seconds, observed_at, inf)
        origin, offset = (self.started, 0.0) if self.seconds_per_effort else (self.now, total_effort)
        return Timing(self.now, seconds, observed_at, offset + (valid_until - origin) / self.effort_seconds)

    def estimate_dispatch_time(self, index: int, p95_effort: float) -> float:
        """Return when a plan could be dispatched if sub-problem `index` is solved first and takes `p95_effort`."""
        end_time = self._start_times.get(index, self.now) + p95_effort * self.effort_seconds * self._slowdown
        return max(end_time, self.now) + self.margin
