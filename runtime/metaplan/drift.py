"""Drift detection: a CUSUM, per signal, of each episode's rank among the policy's held-out episodes."""

from bisect import bisect_left, bisect_right
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import dropwhile
from math import inf, log
from typing import Any

from .episode.episode import Episode
from .errors import UsageError
from .execution.manager import validate_episode
from .model.policy_data import PolicyData
from .numerics import round_significant
from .policy import Policy
from .state.episode_state import EpisodeState
from .state.events import FALLBACK, Asked, AskedMany, DecisionEvent, Event, Failed, Observation, Offered, Queried
from .state.subproblem_table import SharedRows, SubproblemTable

MIN_PROBABILITY = 1e-3  # so that one outcome cannot be infinitely surprising
CUSUM_SLACK = 0.09  # the mean excess over `NEUTRAL_RANK` that raises no alarm
SAMPLING_SLACK = 0.75  # extra slack, divided by the square root of the held-out episode count
CUSUM_THRESHOLD = 4.0  # the sum at which a signal has drifted
NEUTRAL_RANK = 0.5  # of a signal that an episode does not determine

SIGNAL_MESSAGES = {
    "outcomes": "outcomes are more surprising than in training",
    "solves": "episodes need more solves than in training",
    "idle": "episodes need fewer solves than in training",
    "slower": "solves take more effort than in training",
    "faster": "solves take less effort than in training",
    "costlier": "outcomes cost more than in training",
    "cheaper": "outcomes cost less than in training",
    "fallback": "the fallback decides more often than in training",
}


def compute_signals(episode: Episode) -> dict[str, float]:
    """Return the monitored signals, without those that the episode does not determine. Larger values suggest drift."""
    events = _get_first_query_events(episode.policy.structure, episode.state.events.get_initial_events())
    if (unrequested := _find_unrequested(events)) or episode.state.max_gap is not None:
        requested = [e for e in events if isinstance(e, Observation) and e.subproblem_index not in unrequested]
        values = _compute_signals_by_replay(episode, events)
        values |= _compute_effort_signals(requested) if requested else {}
    else:
        events = _serialize_events(episode, events)
        values = _compute_outcome_signals(episode.policy, events) | _compute_effort_signals(events)
    return {name: round_significant(values[name]) for name in SIGNAL_MESSAGES if name in values}


def _compute_outcome_signals(
    policy: PolicyData, events: Sequence[Event], imputed: Container[int] = ()
) -> dict[str, float]:
    """Outcomes of the `imputed` sub-problems count as solves, but add no surprise and no cost."""
    table, surprise, excess_cost = SubproblemTable(policy.structure), 0.0, 0.0
    table.priors = policy.priors
    for event in events:
        if isinstance(event, Offered):
            table.append_row(event)
        elif isinstance(event, Observation) and (index := event.subproblem_index) not in imputed:
            probability = table.get_feasible_probability(index)
            surprise -= log(max(probability if event.cost < inf else 1 - probability, MIN_PROBABILITY))
            excess_cost += event.cost - table.get_mean_cost(index) if event.cost < inf else 0.0
    observations = [event for event in events if isinstance(event, Observation)]
    return {
        "outcomes": surprise,
        "solves": len(observations),
        "idle": -len(observations),
        "costlier": excess_cost,
        "cheaper": -excess_cost,
        "fallback": sum(isinstance(event, Asked) and event.tier == FALLBACK for event in events),
    }


def _compute_effort_signals(events: Sequence[Event]) -> dict[str, float]:
    """Compare the reported effort with its mean in training. The result is empty if no solve reported any."""
    observations = [event for event in events if isinstance(event, Observation)]
    efforts = [(event.effort, event.default_effort) for event in observations if event.effort is not None]
    if observations and not efforts:
        return {}
    expected_effort = sum(expected for _, expected in efforts)
    effort_ratio = sum(reported for reported, _ in efforts) / expected_effort if expected_effort else 1.0
    return {"slower": effort_ratio, "faster": -effort_ratio}


def _get_first_query_events(shared_rows: SharedRows, events: Iterable[Event]) -> list[Event]:
    """Return the events of the first query that had a decision, as each held-out episode had one query."""
    query_events: list[Event] = []
    table, has_decision = SubproblemTable(shared_rows), False
    for event in events:
        if isinstance(event, Offered):
            table.append_row(event)
        elif isinstance(event, Queried):
            if has_decision:
                break
            removed, results = table.remove_offers(), [e for e in query_events if isinstance(e, Observation | Failed)]
            query_events = [result for result in results if result.subproblem_index not in removed]
        has_decision = has_decision or isinstance(event, DecisionEvent)
        query_events.append(event)
    return query_events


def _find_unrequested(events: Iterable[Event]) -> set[int]:
    """Return the sub-problems whose outcome or failure the host reported before the policy asked for it."""
    requested: set[int] = set()
    unrequested: set[int] = set()
    for event in events:
        if isinstance(event, Asked):
            requested.add(event.subproblem_index)
        elif isinstance(event, AskedMany):
            requested.update(event.indices)
        elif isinstance(event, Observation | Failed) and event.subproblem_index not in requested:
            unrequested.add(event.subproblem_index)
    return unrequested


def _replay_serially(
    episode: Episode, events: Sequence[Event], default_costs: Mapping[int, float]
) -> tuple[list[Event], set[int]]:
    """Return the events of a replay with all offers first, and the unsolved indices imputed from `default_costs`."""
    original = episode.state
    state = EpisodeState(original.table.shared, original.context, original.estimates)
    state.host_probabilities, state.item_constraints = original.host_probabilities, original.item_constraints
    state.table.has_recorded_offers = True
    replay = Episode(episode.policy, state, None, None)
    for event in events:
        if isinstance(event, Queried):
            state.record_query(event)
        elif isinstance(event, Offered):
            state.record_offer(event)
    results = {event.subproblem_index: event for event in events if isinstance(event, Observation | Failed)}
    unsolved = set()
    while (name := replay.ask()) is not None:
        index = state.table.get_index(name)
        result = results.get(index)
        if isinstance(result, Observation):
            replay.tell(name, result.cost, effort=result.effort)
        elif result is not None:
            replay.fail(name, effort=result.effort)
        else:
            unsolved.add(index)
            if index not in default_costs:
                break
            replay.tell(name, default_costs[index])
    return list(state.events.get_initial_events()), unsolved


def _serialize_events(episode: Episode, events: list[Event]) -> list[Event]:
    """Omit the solves that only speculation, exploration or an offer after the first solve added."""
    has_speculated = any(isinstance(event, AskedMany) and len(event.indices) > 1 for event in events)
    since_first_solve = dropwhile(lambda event: not isinstance(event, Observation), events)
    has_interleaved_offer = any(isinstance(event, Offered) for event in since_first_solve)
    if not (has_speculated or has_interleaved_offer or episode.state.exploration):
        return events
    # With all offers at the start, the policy may request one that the host never solved. It gets its likelier outcome.
    offers = [event for event in events if has_interleaved_offer and isinstance(event, Offered)]
    default_costs = {offer.subproblem_index: offer.cost if offer.probability > 0.5 else inf for offer in offers}
    return _replay_serially(episode, events, default_costs)[0]


def _compute_signals_by_replay(episode: Episode, events: Sequence[Event]) -> dict[str, float]:
    """Return the outcome signals that the episode would have had without its unrequested outcomes or `max_gap`."""
    policy = episode.policy
    if policy.timed or policy.objective.moving or episode.state.table.has_resumable_rows:
        return {}  # a replay has no clock, vehicle or slices
    fixed_costs = dict(enumerate(policy.priors.mean_cost)) if policy.priors.is_pass_or_fail else {}
    fixed_costs |= {event.subproblem_index: event.cost for event in events if isinstance(event, Offered)}
    replayed_events, unsolved = _replay_serially(episode, events, fixed_costs)
    values = _compute_outcome_signals(policy, replayed_events, unsolved)
    # Imputation shortens the episode, so only the signals that grow with its length remain valid.
    return {name: values[name] for name in ("outcomes", "solves", "fallback")} if unsolved else values


class DriftMonitor:
    """Detects that episodes are unlike those that `policy` was trained on. Use one monitor for each policy.

    docs/episodes.md#drift describes its signals.

    Attributes:
        alarms: The signals that have drifted since `reset`.
    """

    def __init__(self, policy: Policy) -> None:
        if not isinstance(policy, Policy):
            raise UsageError(f"a policy is needed, as metaplan.load() gives, not {policy!r}")
        reference: Any = policy.provenance.get("signals")
        try:
            self._reference_samples = {
                name: sorted(map(float, reference[name])) for name in SIGNAL_MESSAGES if name in reference
            }
            size = min(map(len, self._reference_samples.values()))
            self._slack = CUSUM_SLACK + SAMPLING_SLACK / size**0.5
        except (TypeError, KeyError, ValueError, ZeroDivisionError):
            raise UsageError(f"{policy!r} holds no held-out episodes to compare with") from None
        self._policy = policy
        self.reset()

    def reset(self) -> None:
        """Clear `alarms` and the accumulated evidence."""
        self.alarms: list[str] = []
        self.detection_delay = 0  # episodes from the start of the CUSUM's rise to the first alarm
        self._cusums, self._run_lengths = dict.fromkeys(SIGNAL_MESSAGES, 0.0), dict.fromkeys(SIGNAL_MESSAGES, 0)

    @property
    def drifted(self) -> bool:
        """Whether there are any `alarms`."""
        return bool(self.alarms)

    def observe(self, episode: Episode) -> bool:
        """Update the CUSUMs with a finished `episode`, and return `drifted`."""
        validate_episode(episode)
        if not self._policy.is_compatible(episode.policy):
            raise UsageError(f"the episode is not of {self._policy!r}")
        return self.observe_signals(compute_signals(episode))

    def observe_signals(self, values: Mapping[str, float]) -> bool:
        """Update the CUSUMs with the result of `compute_signals`, and return `drifted`."""
        for name, reference in self._reference_samples.items():
            rank = NEUTRAL_RANK
            if (value := values.get(name)) is not None:
                rank = (bisect_left(reference, value) + bisect_right(reference, value)) / (2 * len(reference))
            self._cusums[name] = max(0.0, self._cusums[name] + rank - NEUTRAL_RANK - self._slack)
            self._run_lengths[name] = self._run_lengths[name] + 1 if self._cusums[name] else 0
            if self._cusums[name] > CUSUM_THRESHOLD and SIGNAL_MESSAGES[name] not in self.alarms:
                self.detection_delay = self.detection_delay or self._run_lengths[name]
                self.alarms.append(SIGNAL_MESSAGES[name])
        return self.drifted
