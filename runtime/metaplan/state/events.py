"""The events of an episode, which logs, `explain`, the drift monitor and replay read. None changes once recorded.

`time` is a timestamp of the host's clock, or None in an episode that reads no clock.
"""

from collections import deque
from collections.abc import Mapping, Sequence
from math import inf
from typing import Any, NamedTuple

TREE, MINI_TREE, FALLBACK, EXPLORING = "tree", "mini-tree", "fallback", "exploring"  # the tiers


class Exploration(NamedTuple):
    """The fraction of extra effort for random solves. `seed_index` counts the policy's earlier episodes with `seed`."""

    effort_fraction: float
    seed: int
    seed_index: int | None = None  # None in the replay of a log that lacks it


class ItemConstraints(NamedTuple):
    """An episode's changes to a packing, by item. `required` replaces the policy's items, unless it is None."""

    capacities: Mapping[str, int]
    required: tuple[str, ...] | None
    penalties: Mapping[str, float]


class SolveQueue:
    """The `indices` to solve for the fallback's `plan`, in order. It holds while each is feasible and `expected`."""

    def __init__(self, plan: Sequence[int], indices: list[int], expected: set[int], is_interrupted: bool) -> None:
        self.plan, self.indices, self.expected_feasible, self.is_interrupted = plan, indices, expected, is_interrupted


class DecisionEvent:
    """A request or a stop. `support` counts the training worlds at the tree's node. `name` is set on recording."""

    name: str | None
    tier: str
    support: int | None
    is_interrupted: bool  # whether a deadline ended its search early
    time: float | None


class Asked(DecisionEvent):
    """A request to solve sub-problem `index`, for at most `budget` more effort."""

    def __init__(self, index: int, tier: str, support: int | None, queue: SolveQueue | None) -> None:
        self.subproblem_index, self.tier, self.support, self.solve_queue = index, tier, support, queue
        self.is_interrupted = queue is not None and queue.is_interrupted
        self.budget = inf
        self.name = self.time = None


class Explored(Asked):
    """A request that the policy did not need, which was drawn with `probability`."""

    def __init__(self, index: int, probability: float) -> None:
        Asked.__init__(self, index, EXPLORING, None, None)
        self.probability = probability


class Stopped(DecisionEvent):
    """A decision to stop, for a `reason` that `Episode.reason` lists."""

    def __init__(self, reason: str, tier: str, support: int | None, is_interrupted: bool) -> None:
        self.reason, self.tier, self.support, self.is_interrupted = reason, tier, support, is_interrupted
        self.name = self.time = None


class TimedOut(Stopped):
    """A stop that a deadline or an expiry forced."""


class AskedMany(NamedTuple):
    """A call of `ask_many(k)` that returned `indices`."""

    k: int
    indices: tuple[int, ...]
    time: float | None = None


class Timing(NamedTuple):
    """When an outcome was reported, and the `seconds` since its request. The last two are in effort since the start."""

    time: float
    seconds: float | None
    observed_at: float
    expires_at: float


class Observation:
    """An outcome. `default_effort`, the mean in training, applies if the host reported no `effort`."""

    def __init__(
        self, index: int, cost: float, effort: float | None, default_effort: float, valid_until: float | None
    ) -> None:
        self.subproblem_index, self.cost, self.valid_until = index, cost, valid_until
        self.effort, self.default_effort = effort, default_effort
        self.timing: Timing | None = None

    @property
    def time(self) -> float | None:
        """The timestamp of `timing`, or None."""
        return None if self.timing is None else self.timing.time


class Failed(NamedTuple):
    """A solve crashed or timed out."""

    subproblem_index: int
    effort: float | None
    default_effort: float
    time: float | None = None
    seconds: float | None = None


class Paused(NamedTuple):
    """An unfinished solve took `effort` more. `cost` is its best so far, or infinity."""

    subproblem_index: int
    effort: float
    cost: float
    time: float | None = None


class Waited(NamedTuple):
    """The vehicle finished its arc earlier than expected."""

    time: float | None = None


class Advanced(NamedTuple):
    """The vehicle departs to `node`, which takes as long as `effort`. `route` is the rest of its incumbent, if any."""

    subproblem_index: int
    node: str
    effort: float
    route: tuple[int, ...] | None
    time: float | None = None


class Forgot(NamedTuple):
    """The host withdrew an outcome, a failure or an expiry."""

    subproblem_index: int
    time: float | None = None


class Expired(NamedTuple):
    """The clock passed the `valid_until` of `indices`."""

    indices: tuple[int, ...]
    time: float | None = None


class Offered(NamedTuple):
    """A new row of the table. `ends`, `uses` and `plans` locate it in a path, a packing or a list of plans.

    `effort` is the host's, or else predicted. `probability` is predicted, from `host_probability` if there is one.
    """

    subproblem_index: int
    name: str
    cost: float
    probability: float
    effort: float
    requires: tuple[int, ...]
    transitive_prerequisites: tuple[int, ...]
    ends: tuple[str, str] | None
    uses: tuple[str, ...]
    plans: tuple[tuple[int, ...], ...]
    features: Mapping[str, float]
    probe: bool
    time: float | None = None
    host_probability: float | None = None
    lower_bound: float = -inf
    resumable: bool = False
    amounts: tuple[int, ...] = ()  # of each of `uses`, or empty if all are 1


class Queried(NamedTuple):
    """A new query. None stands for the master's default start or goal."""

    start: str | None
    goals: tuple[str, ...] | None
    time: float | None = None


class Switched(NamedTuple):
    """A change of policy. `policy` is the new one's identity, in episodes that are logged."""

    epsilon: float
    policy: str | None
    time: float | None = None
    previous_policy: Any = None  # which `explain` needs for the earlier decisions


SolveEvent = Observation | Paused | Failed
Event = DecisionEvent | AskedMany | SolveEvent | Waited | Advanced | Forgot | Expired | Offered | Queried | Switched


class EventHistory(deque[Event]):
    """The latest events, oldest first. The episode's initial events stay available after an eviction."""

    _initial_events: tuple[Event, ...] = ()

    def evict_oldest(self) -> None:
        """Remove the oldest event."""
        self._initial_events = self._initial_events or tuple(self)
        self.popleft()

    def get_initial_events(self) -> Sequence[Event]:
        """Return the events from the start of the episode up to the first eviction."""
        return self._initial_events or self
