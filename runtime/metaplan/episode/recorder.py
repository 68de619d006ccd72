"""Writing an episode to a log."""

import os
import warnings
from collections.abc import Mapping, Sequence
from math import inf
from typing import Any

from ..errors import UsageError
from ..model.policy_data import PolicyData
from ..serialization import log_file, log_schema
from ..serialization.log_schema import CLOCK_SCHEMA, EVENT_SCHEMAS, HEADER_SCHEMA, LogLine, Record
from ..serialization.permissions import FileAccess
from ..state import events
from ..state.episode_state import EpisodeState
from ..state.timer import Timer
from ..version import RELEASE

MAX_EVENTS_PER_LINE = 5000  # an episode that has not stopped is flushed at this count
MAX_PENDING_EVENTS = 10 * MAX_EVENTS_PER_LINE  # while the log cannot be written; the rest of the episode is then lost
MAX_VALIDATED_PATHS = 1000

_validated_paths: set[str] = set()


def _emit_warning(message: str) -> None:
    """Warn, or use `logging` where a filter would turn the warning into an exception."""
    try:
        warnings.warn(message, stacklevel=2)
    except Warning:
        import logging

        logging.getLogger("metaplan").warning(message)


def _encode_header(policy: PolicyData, state: EpisodeState) -> Record:
    def encode_by_name(names: Sequence[str], values: Mapping[int, float]) -> Record:
        return log_schema.encode_items([(names[index], value) for index, value in values.items()]) if values else {}

    structure, objective = policy.structure, policy.objective
    effort_seconds = objective.seconds_per_effort if objective.clocked else None
    metadata = structure.name, policy.epsilon, policy.identity, RELEASE, effort_seconds
    context = encode_by_name(structure.context, state.context)
    estimates = encode_by_name(structure.names, state.estimates)
    probabilities = encode_by_name(structure.names, state.host_probabilities) if state.host_probabilities else None
    options = *(state.exploration or [None] * 3), *(state.item_constraints or [None] * 3), state.max_gap
    return HEADER_SCHEMA.encode_values((*metadata, context, estimates, probabilities, *options))


class Recorder:
    """Appends an episode's events to a log. Only the constructor raises: `UsageError`, for a new, invalid `path`."""

    def __init__(self, path: str, policy: PolicyData, state: EpisodeState, timer: Timer | None) -> None:
        self._path = os.path.abspath(path)
        if self._path not in _validated_paths:
            self._validate_path(policy)
        self.timer, self._policy, self._state = timer, policy, state
        self._pending: list[Record] = []
        self._history: list[Record] = []  # the first events that were written, for copies of the episode
        self._id, self._line_count = os.urandom(8).hex(), 0
        self._header = _encode_header(policy, state)
        self._artifact = policy.artifact  # encoded before the deadline is near, unless it came from a file
        self._is_stopped = False
        state.listener = self.record_event

    def _validate_path(self, policy: PolicyData) -> None:
        try:
            log_file.open_log(self._path, policy.file_access).close()
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError) as error:
            raise UsageError(f"cannot write the log {self._path}: {error.strerror}") from None
        except OSError:  # the state of the disk, which `flush` reports
            return
        if len(_validated_paths) >= MAX_VALIDATED_PATHS:
            _validated_paths.clear()
        _validated_paths.add(self._path)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Log a copied or unpickled episode under a new identifier, from its first event, once it has a new event."""
        vars(self).update(state, _id=os.urandom(8).hex())
        if len(self._history) < MAX_EVENTS_PER_LINE:
            self._line_count = 0

    def record_event(self, event: events.Event) -> None:
        """Queue `event`. A stop is written at once, and so is an observation that follows one."""
        values = self._get_event_values(event)
        self._pending.append(EVENT_SCHEMAS[values[0]].encode_values((*values, event.time)))
        is_trailing_observation = self._is_stopped and isinstance(event, events.Observation)
        self._is_stopped = is_trailing_observation or isinstance(event, events.Stopped)
        if self._is_stopped or len(self._pending) % MAX_EVENTS_PER_LINE == 0:
            self.flush()

    def flush(self) -> None:
        """Write the pending events. If that fails, warn, and keep them for the next call."""
        if not self._pending:
            return
        header, records = ({}, self._pending) if self._line_count else (self._header, self._history + self._pending)
        clock = {}
        if timer := self.timer:
            clock = CLOCK_SCHEMA.encode_values((timer.started, timer.deadline, timer.margin, timer.seconds_per_effort))
        try:
            self._append_line(log_schema.encode_line(LogLine(self._id, self._line_count, header, records, clock)))
        except OSError as error:
            _emit_warning(f"cannot write the log {self._path}: {error}")
            if len(self._pending) < MAX_PENDING_EVENTS:
                return
        self._history += self._pending[: MAX_EVENTS_PER_LINE - len(self._history)]
        self._pending = []
        self._line_count += 1

    def _append_line(self, line: bytes) -> None:
        identity, access, size = self._policy.identity, self._policy.file_access, len(self._artifact)
        with log_file.open_log(self._path, access) as file:
            can_embed = not self._line_count and size <= log_file.MAX_EMBEDDED_BYTES
            if can_embed and access and not FileAccess.from_status(os.fstat(file.fileno())).is_within(access):
                _emit_warning(f"the log {self._path} is more readable than the policy's file, so it omits the policy")
            elif can_embed and not log_file.contains_policy(file, identity, size):
                line = log_schema.embed_policy(line, identity, self._artifact)
            log_file.append_line(file, line, identity)

    def _get_event_values(self, event: events.Event) -> tuple[Any, ...]:
        """Return the values of `event` in the order of its entry in `EVENT_SCHEMAS`, without its time."""
        get_name = self._state.table.get_name
        match event:
            case events.Observation():
                name, seconds = get_name(event.subproblem_index), event.timing and event.timing.seconds
                return "tell", name, event.cost, event.valid_until, seconds, event.effort, _get_assumed_effort(event)
            case events.Explored():
                return "ask", get_name(event.subproblem_index), None, event.probability, None, None
            case events.Asked():
                name, budget = get_name(event.subproblem_index), event.budget
                return "ask", name, None, None, event.is_interrupted or None, budget if budget < inf else None
            case events.Stopped():
                return "ask", None, event.reason, None, event.is_interrupted or None, None
            case events.AskedMany():
                return "ahead", event.k, list(map(get_name, event.indices))
            case events.Offered():
                uses = dict(zip(event.uses, event.amounts)) or event.uses or None
                placement = event.ends, uses, event.probe or None
                requires, plans = list(map(get_name, event.requires)), [list(map(get_name, p)) for p in event.plans]
                lower_bound = event.lower_bound if event.lower_bound > -inf else None
                details = requires or None, plans or None, event.features or None, lower_bound, event.resumable or None
                return "offer", event.name, event.cost, event.host_probability, event.effort, *placement, *details
            case events.Failed():
                return "fail", get_name(event.subproblem_index), event.seconds, event.effort, _get_assumed_effort(event)
            case events.Paused():
                return "pause", get_name(event.subproblem_index), event.effort, event.cost
            case events.Waited():
                return ("wait",)
            case events.Advanced():
                return "advance", get_name(event.subproblem_index)
            case events.Forgot():
                return "forget", get_name(event.subproblem_index)
            case events.Expired():
                return ("expire",)
            case events.Queried():
                return "query", event.start, event.goals
            case events.Switched():
                return "switch", event.epsilon, event.policy
        raise TypeError(event)


def _get_assumed_effort(event: events.Observation | events.Failed) -> float | None:
    return event.default_effort if event.effort is None else None
