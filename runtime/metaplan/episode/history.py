"""Reconstructs the state that an episode had at each of its decisions, by replaying its events into a scratch state."""

from collections.abc import Sequence
from copy import copy

from ..deciders.fallback import FallbackDecider
from ..model.policy_data import PolicyData
from ..state import events
from ..state.episode_state import EpisodeState
from ..state.events import DecisionEvent, Event
from ..state.timer import Timer
from .gains import GainEstimator

# After these, the earlier state cannot be derived from the later one.
_IRREVERSIBLE_EVENTS = (events.Forgot, events.Queried, events.Advanced, events.Paused, events.Expired)


class EpisodeHistory:
    """A snapshot of the events of `state`. Nothing that it does affects the episode.

    If events were evicted, `events` begins with a summary of the state after the last irreversible one.
    """

    def __init__(self, policy: PolicyData, state: EpisodeState, timer: Timer | None) -> None:
        self._inputs = _create_initial_state(state)
        self._timer = copy(timer)
        is_complete = state.events.get_initial_events() is state.events
        self.events = list(state.events) if is_complete else _summarize_events(state)
        switches = [event for event in self.events if isinstance(event, events.Switched)]
        self._policies: list[PolicyData] = [*(event.previous_policy for event in switches), policy]
        self._position = len(self.events) + 1  # so that the first call of `create_estimator` starts the replay

    def _select_policy(self, switch_count: int) -> None:
        self._switch_count, policy = switch_count, self._policies[switch_count]
        self._state.table.priors = policy.priors
        self._search = policy.structure.master.create_search(self._state)
        self._fallback = FallbackDecider(policy, self._search)

    def create_estimator(self, position: int) -> GainEstimator:
        """Return an estimator for the state before `events[position]`. It is valid until the next call."""
        if position < self._position:
            self._state, self._position = _create_initial_state(self._inputs), 0
            self._select_policy(0)
        for event in self.events[self._position : position]:
            if isinstance(event, DecisionEvent):
                self._update_beliefs(event)
            elif isinstance(event, events.Switched):
                self._select_policy(self._switch_count + 1)
            else:
                _apply_event(self._state, event)
        self._position = position
        self._update_beliefs(self.events[position])
        return GainEstimator(self._policies[self._switch_count], self._search, self._fallback)

    def _update_beliefs(self, event: Event) -> None:
        timer = self._timer
        if timer and timer.seconds_per_effort and event.time is not None:
            self._state.clock_effort = (event.time - timer.started) / timer.seconds_per_effort
        self._fallback.update_posterior()


def _create_initial_state(state: EpisodeState) -> EpisodeState:
    """Return a state with no events, and with what the host passed to `Policy.start` for `state`."""
    initial = EpisodeState(state.table.shared, state.context, state.estimates)
    initial.host_probabilities, initial.item_constraints = state.host_probabilities, state.item_constraints
    initial.max_gap = state.max_gap
    return initial


def _apply_event(state: EpisodeState, event: Event) -> None:
    match event:
        case events.Observation():
            state.record_observation(event, None)
        case events.Offered():
            state.record_offer(event)
        case events.Paused():
            state.record_pause(event, None, False)
        case events.Failed():
            state.record_failure(event)
        case events.Forgot():
            state.record_forget(event)
        case events.Expired():
            state.record_expiry(event)
        case events.Queried():
            state.record_query(event)
        case events.Advanced():
            state.record_advance(event, "")


def _list_reversible_events(history: Sequence[Event]) -> list[Event]:
    """Return the longest suffix of `history` that only adds offers, outcomes and failures."""
    suffix: list[Event] = []
    failed: set[int] = set()
    for event in history:
        suffix.append(event)
        if isinstance(event, events.Failed):
            failed.add(event.subproblem_index)
        is_late_outcome = isinstance(event, events.Observation) and event.subproblem_index in failed
        if is_late_outcome or isinstance(event, _IRREVERSIBLE_EVENTS):
            suffix = []
    return suffix


def _summarize_events(state: EpisodeState) -> list[Event]:
    """Return events that lead to `state`: a summary of the earlier ones, and then the reversible ones."""
    suffix = _list_reversible_events(state.events)
    offered = {event.subproblem_index for event in suffix if isinstance(event, events.Offered)}
    solved = {event.subproblem_index for event in suffix if isinstance(event, events.Observation | events.Failed)}
    summary: list[Event] = [state.query] if state.query else []
    summary += [offer for offer in state.table.offers if offer.subproblem_index not in offered]
    summary += [events.Paused(index, solve.spent_effort, solve.cost) for index, solve in state.paused.items()]
    summary += [event for index, event in state.observations.items() if index not in solved]
    summary += [events.Failed(index, 0.0, 0.0) for index in sorted(state.failed - solved)]
    return [*summary, events.Expired(tuple(sorted(state.expired))), *suffix]
