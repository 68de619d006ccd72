"""The decider that follows a policy's tree."""

from heapq import heappop, heappush

from ..masters.base import MasterSearch
from ..model.policy_data import PolicyData
from ..model.tree import EXECUTE, GIVE_UP
from ..state.events import FALLBACK, MINI_TREE, TREE, Asked, DecisionEvent, Stopped
from .base import Decider

MIN_REQUEST_PROBABILITY = 0.3  # for a speculative solve
MIN_BRANCH_PROBABILITY = 0.02  # for a branch to be expanded
NODES_PER_PREDICTION = 40


class TreeDecider(Decider):
    """Requests the sub-problem that the tree's current node tests, and defers to `inner` where that is impossible."""

    def __init__(self, policy: PolicyData, search: MasterSearch, inner: Decider) -> None:
        self._policy, self._state, self._search, self._inner = policy, search.state, search, inner
        self._tree, self._layout = policy.tree, policy.feature_layout
        self._updates_version, self._cursor = search.state.updates_version, self._tree.root
        self._last_request: Asked | None = None

    def _advance_cursor(self) -> int:
        """Descend from the previous node, or from the root after a withdrawal or a query, and return the new code."""
        if self._updates_version != self._state.updates_version:
            self._updates_version, self._cursor = self._state.updates_version, self._tree.root
        self._cursor = self._tree.descend_from(self._layout, self._state, self._cursor)
        return self._cursor

    def make_decision(self) -> DecisionEvent:
        if not self._search.matches_compiled_problem():
            return self._inner.make_decision()
        tree, code, last = self._tree, self._advance_cursor(), self._last_request
        if code >= 0:
            feature = tree.feature_index[code]
            index = self._layout.get_subproblem(feature)
            if index is not None and self._state.is_open(index):
                tier = MINI_TREE if tree.is_mini_tree[code] else TREE
                self._last_request = Asked(index, tier, tree.support[code], None)
                if feature >= self._layout.effort_offset and index in self._policy.structure.resumable:
                    self._last_request.budget = tree.threshold[code] - self._state.get_spent_effort(index)
                return self._last_request
        elif code in (EXECUTE, GIVE_UP) and (reason := self._get_stop_reason(code)):
            tier, support = (TREE, None) if last is None else (last.tier, last.support)
            return Stopped(reason, tier, support, False)
        return self._inner.make_decision()

    def _get_stop_reason(self, leaf: int) -> str | None:
        if self._search.get_incumbent():
            return "planned"
        if leaf == GIVE_UP and self._policy.objective.failure_cost is not None:
            return self._search.diagnose_infeasibility() or "gave_up"
        return None

    def predict_requests(self, count: int) -> list[int]:
        """Rank by the probability of a request, summed by a best-first search below the current node."""
        state, tree, layout = self._state, self._tree, self._layout
        if state.decision is None or state.decision.tier == FALLBACK:
            return self._inner.predict_requests(count)
        probabilities: dict[int, float] = {}
        frontier = [(-1.0, self._advance_cursor())]  # minus the probability of reaching a node, and the node
        for _ in range(NODES_PER_PREDICTION * count if count > 1 else 0):
            if not frontier:
                break
            key, node = heappop(frontier)
            index = layout.get_subproblem(tree.feature_index[node])
            if index is None or index in state.failed:
                continue
            if index not in state.observations and (index not in probabilities or tree.feature_index[node] == index):
                probabilities[index] = min(probabilities.get(index, 0.0) - key, 1.0)
            left = tree.left_probability[node] / 255
            for child, child_key in ((tree.left[node], key * left), (tree.right[node], key * (1 - left))):
                if child_key < -MIN_BRANCH_PROBABILITY and (child := tree.descend_from(layout, state, child)) >= 0:
                    heappush(frontier, (child_key, child))
        likely = [index for index in probabilities if probabilities[index] >= MIN_REQUEST_PROBABILITY]
        return sorted(likely, key=probabilities.__getitem__, reverse=True)
