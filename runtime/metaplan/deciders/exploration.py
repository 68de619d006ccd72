"""The decider that spends a fraction of extra effort on random solves, so that logs support off-policy evaluation.

It acts only after the others have stopped with a plan. Their decisions are therefore unchanged, and every guarantee
holds: a further outcome can only improve the plan.
"""

from random import Random

from ..masters.base import MasterSearch
from ..model.policy_data import PolicyData
from ..state.events import EXPLORING, AskedMany, DecisionEvent, Explored, Paused, SolveEvent, Stopped
from .base import Decider

TARGETED_FRACTION = 0.7  # of the draws, which go to an optimistic plan; the others are uniform
COST_PERTURBATION = 0.2  # the maximum relative noise in the costs for that plan


def _get_effort(event: SolveEvent) -> float:
    """Return the reported effort of `event`. If there is none, return 0 for a pause, and else `default_effort`."""
    return event.effort or 0.0 if isinstance(event, Paused) or event.effort is not None else event.default_effort


class ExplorationDecider(Decider):
    """Replaces a stop of `inner` by random requests, whose expected effort is `fraction` of that of `inner`."""

    def __init__(self, policy: PolicyData, search: MasterSearch, inner: Decider, fraction: float) -> None:
        self._policy, self._state, self._search, self._inner = policy, search.state, search, inner
        self._fraction = fraction

    def make_decision(self) -> DecisionEvent:
        explored_count, explored_effort = self._summarize_latest_round()
        if not explored_count or self._search.get_incumbent() is None:
            decision = self._inner.make_decision()
            if not isinstance(decision, Stopped) or decision.reason != "planned":
                return decision
        else:
            decision = Stopped("planned", EXPLORING, None, False)
        return self._sample_request(self._fraction * self._sum_policy_effort() - explored_effort) or decision

    def predict_requests(self, count: int) -> list[int]:
        return [] if isinstance(self._state.decision, Explored) else self._inner.predict_requests(count)

    def _summarize_latest_round(self) -> tuple[int, float]:
        """Return the count and the effort of the solves that were explored since `inner` last had to decide."""
        count, total_effort, unmatched = 0, 0.0, set()
        for event in reversed(self._state.events):
            if isinstance(event, SolveEvent):
                unmatched.add(event.subproblem_index)
                effort = _get_effort(event)
            elif isinstance(event, Explored) and unmatched == {event.subproblem_index}:
                count, total_effort, unmatched = count + 1, total_effort + effort, set()
            elif not isinstance(event, AskedMany):
                break
        return count, total_effort

    def _sum_policy_effort(self) -> float:
        """Return the effort of the requests of `inner` since the start or the last stop."""
        total_effort, effort = 0.0, None
        for event in reversed(self._state.events):
            if isinstance(event, Stopped):
                break
            if isinstance(event, SolveEvent):
                effort = _get_effort(event)
                total_effort += effort
            elif isinstance(event, Explored) and effort is not None:
                total_effort, effort = total_effort - effort, None
        return total_effort

    def _sample_request(self, budget: float) -> Explored | None:
        """Draw a request. One whose effort exceeds `budget` is accepted with probability `budget` / effort."""
        indices = list(filter(self._can_solve, range(self._state.table.row_count))) if budget > 0 else []
        if not indices:
            return None
        rng = self._make_rng()
        targets = self._sample_optimistic_plan(rng)
        fraction = TARGETED_FRACTION if targets else 0.0
        index = rng.choice(targets if rng.random() < fraction else indices)
        probability = (1 - fraction) / len(indices) + (fraction / len(targets) if index in targets else 0.0)
        effort = self._state.table.get_mean_effort(index)
        acceptance = budget / effort if effort > budget else 1.0
        return Explored(index, probability * acceptance) if rng.random() < acceptance else None

    def _make_rng(self) -> Random:
        """Return a generator that depends only on the episode's state, so that a replay makes the same draw."""
        state, exploration = self._state, self._state.exploration
        assert exploration is not None
        key = f"{exploration.seed} {len(state.observations)} {len(state.failed)} {state.effort}"
        if exploration.seed_index is None:
            return Random(key)
        # The outcomes vary the draws between processes, each of which starts at seed_index 0.
        outcomes = [(index, observation.cost) for index, observation in state.observations.items()]
        return Random(f"{key} {exploration.seed_index} {outcomes}")

    def _can_solve(self, index: int) -> bool:
        return self._state.is_open(index) and self._state.is_ready(index)

    def _sample_optimistic_plan(self, rng: Random) -> list[int]:
        """Return the ready rows and prerequisites of the best plan under noisy costs; [] unless pass-or-fail."""
        state, table = self._state, self._state.table
        if not self._policy.priors.is_pass_or_fail:
            return []
        costs = {
            index: table.get_mean_cost(index) * rng.uniform(1 - COST_PERTURBATION, 1 + COST_PERTURBATION)
            for index in range(table.row_count)
            if not table.is_probe(index) and (state.is_open(index) or index in state.usable_costs)
        }
        solution = self._search.solve_sparse(costs)
        steps = table.list_solve_order(solution.indices if solution else ())
        return list(filter(self._can_solve, dict.fromkeys(steps)))
