"""The decider that gives a budget to each resumable solve that the fallback requests."""

from ..state.events import Asked, DecisionEvent
from .base import Decider
from .fallback import FallbackDecider


class BudgetDecider(Decider):
    """Sets the budget of each request of `inner` to the slice that `fallback` scheduled."""

    def __init__(self, fallback: FallbackDecider, inner: Decider) -> None:
        self._fallback, self._inner = fallback, inner

    def make_decision(self) -> DecisionEvent:
        decision = self._inner.make_decision()
        if isinstance(decision, Asked):
            decision.budget = self._fallback.update_posterior().get_budget(decision.subproblem_index)
        return decision

    def predict_requests(self, count: int) -> list[int]:
        return self._inner.predict_requests(count)

    def compute_budget(self, index: int) -> float:
        """Schedule the slices again, and return the budget of sub-problem `index`, which is solved speculatively."""
        posterior = self._fallback.update_posterior()
        self._fallback.update_costs()
        return posterior.get_budget(index)
