import os
from collections.abc import Awaitable, Callable, Iterable, Mapping
from math import inf
from time import monotonic
from typing import TYPE_CHECKING, Any

from .arguments import Values, index_values, validate_number
from .deciders.posterior import Posterior
from .deciders.seeds import take_seed_index
from .episode.constraints import create_constraints, reject_misspelled_capacities
from .episode.episode import Episode
from .episode.plan import Plan
from .errors import UsageError
from .execution import loops
from .execution.manager import Failures
from .masters.graph import get_graph_master, require_graph_master
from .model.policy_data import PolicyData
from .numerics import MAX_MAGNITUDE
from .serialization.container import FilePath
from .state.episode_state import EpisodeState
from .state.events import Exploration
from .state.timer import Clock, Timer, validate_timestamp

if TYPE_CHECKING:
    from concurrent.futures import Executor

MAX_EXPLORE = 1000.0  # times the effort of the policy's requests


def _create_exploration(policy: PolicyData, explore: Any, seed: Any) -> Exploration:
    if seed is not None and not hasattr(seed, "__index__"):
        raise UsageError(f"seed must be a whole number, not {seed!r}")
    fraction = validate_number(explore, "explore", 0.0, MAX_EXPLORE)
    if seed is None:
        return Exploration(fraction, int.from_bytes(os.urandom(6), "little"), 0)
    return Exploration(fraction, int(seed), take_seed_index(policy, int(seed)))


class Policy(PolicyData):
    """Says which sub-problem to solve next and when to stop. It is immutable, and threads can share it.

    Attributes:
        expected_plan_cost: The mean cost of its plans, as the compiler estimated it.
        expected_effort: The mean effort of its episodes, likewise.
        provenance: A mapping that says how it was compiled: see docs/formats.md.
    """

    def start(
        self,
        *,
        start: str | None = None,
        goal: str | Iterable[str] | None = None,
        context: Values | None = None,
        estimates: Values | None = None,
        chances: Values | None = None,
        capacities: Mapping[str, int] | None = None,
        required: Iterable[str] | None = None,
        penalties: Mapping[str, float] | None = None,
        max_gap: float | None = None,
        deadline: float | None = None,
        clock: Clock | None = None,
        margin: float | None = None,
        seconds_per_effort: float | None = None,
        log: FilePath | None = None,
        explore: float = 0.0,
        seed: int | None = None,
    ) -> Episode:
        """Return a new `Episode`.

        `context`, `estimates` and `chances` are each a mapping by name, or all the values in order. None and NaN mean
        missing. `capacities`, `required` and `penalties` set a packing's items for this episode, and may name items
        that only later offers use. An episode whose items differ from the policy's is decided by the fallback, not the
        tree.

        Args:
            start: A path's first node: see docs/episodes.md#queries-and-offers.
            goal: A path's last node, or a list of which any one will do.
            context: What the host sees of the scene. It may be an array of any shape.
            estimates: The host's estimates of the sub-problems' costs.
            chances: The host's probabilities that the sub-problems are feasible.
            capacities: Integers from 0, by item. Other items keep the policy's capacity, or have 1.
            required: The items of which every plan uses at least one unit. The list replaces the policy's.
            penalties: By item, what is added to `plan.cost` if the plan does not use it. No penalty is negative, even
                if the problem maximises.
            max_gap: Stop as soon as `Episode.gap` is at most this, and not before, unless a deadline comes.
            deadline: A reading of `clock`, such as `time.monotonic() + 2`. A duration, or a reading of another of the
                system's clocks, is rejected.
            clock: A function that returns the time in seconds; by default `time.monotonic`.
            margin: The seconds that the host needs to dispatch a plan.
            seconds_per_effort: Overrides the problem's. If neither states it, the episode learns it: see
                docs/concepts.md#time.
            log: A file to append the episode to, which processes may share: see docs/episodes.md#logs.
            explore: The fraction of extra effort to spend on random solves: see docs/concepts.md#learning-from-logs.
            seed: Makes a sequence of exploring episodes repeatable. Episodes of one `Policy` that share a seed make
                different draws.

        Raises:
            UsageError: An argument is invalid.
        """
        structure = self.structure
        structure.master.require_ready(structure.name)
        state = EpisodeState(structure, {}, {})
        state.table.has_exact_nodes = self.has_exact_nodes
        if context is not None:
            state.context.update(index_values(context, structure.context_index, "context", are_headers=True))
        if estimates is not None:
            state.estimates.update(index_values(estimates, structure.index, "estimate", -MAX_MAGNITUDE, booleans=False))
        if chances is not None:
            state.host_probabilities = index_values(chances, structure.index, "chance", 0.0, 1.0)
        if not (capacities is None and required is None and penalties is None):
            state.item_constraints = create_constraints(structure.master, capacities, required, penalties)
            if self.priors.fitted_offer_model is None:
                reject_misspelled_capacities(structure.master, state.item_constraints)
        if max_gap is not None:
            state.max_gap = validate_number(max_gap, "max_gap", 0.0, MAX_MAGNITUDE)
        if explore:
            state.exploration = _create_exploration(self, explore, seed)
        timer = recorder = query = None
        has_timing = not (deadline is None and clock is None and margin is None and seconds_per_effort is None)
        if has_timing or self.timed or (log and self.objective.clocked):  # such a log needs each solve's seconds
            timer = self._create_timer(monotonic if clock is None else clock, deadline, margin, seconds_per_effort)
        if start is not None or goal is not None:
            master = require_graph_master(structure.master)
            query = master.create_query(start, goal, timer.now if timer else None, self.has_exact_nodes)
        if log is not None:
            from .episode.recorder import Recorder

            recorder = Recorder(os.fspath(log), self, state, timer)
        if query:
            state.record_query(query)
        return Episode(self, state, timer, recorder)

    def prepare(self) -> None:
        """Precompute the bounds and potentials that episodes share, so that the first does not pay for them.

        `load` calls it. For a roadmap of up to about 800 nodes, with any query or with offers, it stores the distance
        between every two nodes, in up to 8 MB.
        """
        state = EpisodeState(self.structure, {0: 0.0} if self.priors.context_model else {}, {})
        state.table.priors, config = self.priors, self.priors.config
        costs = Posterior(self, state).update_costs(config.price, config.risk_weight, config.risk_exponent)
        self.structure.master.create_search(state).warm_cache(costs, self.priors.fitted_offer_model is not None)
        if self.priors.fitted_offer_model is not None:
            self.structure.master.find_label("")  # builds the index that an offer's new node or item needs

    @property
    def arcs(self) -> dict[str, tuple[str, str]]:
        """For a path, the two nodes of each sub-problem that is an arc."""
        if (master := get_graph_master(self.structure.master)) is None:
            return {}
        master.require_labels()
        return {name: master.get_ends(i) for i, name in enumerate(self.subproblems) if i not in self.structure.probes}

    def predict(self, context: Values) -> dict[str, dict[str, float]]:
        """Return the context model's outputs for `context`: by quantity, the change for each sub-problem."""
        values, predictions = index_values(context, self.structure.context_index, "context", are_headers=True), {}
        for quantity, head in self.priors.context_model.heads.items() if self.priors.context_model else ():
            outputs = head.create_readout(values)
            predictions[quantity] = {self.subproblems[index]: outputs.compute_output(index) for index in head.indices}
        return predictions

    def _create_timer(self, clock: Clock, deadline: float | None, margin: float | None, rate: float | None) -> Timer:
        if not callable(clock):
            raise UsageError(f"clock must be a function that returns the time, not {clock!r}")
        deadline = inf if deadline is None else validate_timestamp(deadline, "deadline", clock)
        margin = 0.0 if margin is None else validate_number(margin, "margin", 0, MAX_MAGNITUDE)
        if rate is not None:
            rate = validate_number(rate, "seconds_per_effort", 1 / MAX_MAGNITUDE, MAX_MAGNITUDE)
        return Timer(clock, deadline, margin, rate or self.objective.seconds_per_effort)

    def run(
        self,
        solve: Callable[[str], Any],
        executor: "Executor | None" = None,
        *,
        workers: int | None = None,
        failures: Failures = (),
        **keywords: Any,
    ) -> Plan | None:
        """Start an episode with `keywords`, run it as `metaplan.run` does, and return its plan."""
        return loops.run(self.start(**keywords), solve, executor, workers=workers, failures=failures)

    async def run_async(
        self, solve: Callable[[str], Awaitable[Any]], *, workers: int = 1, failures: Failures = (), **keywords: Any
    ) -> Plan | None:
        """Start an episode with `keywords`, run it as `metaplan.run_async` does, and return its plan."""
        return await loops.run_async(self.start(**keywords), solve, workers=workers, failures=failures)
