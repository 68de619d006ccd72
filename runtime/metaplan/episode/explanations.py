"""The entries of `Episode.explain`, and their text. Their figures are computed on first use."""

from collections.abc import Sequence
from functools import cached_property
from math import inf, isclose
from typing import Any, NamedTuple

from ..model.policy_data import PolicyData
from ..state.episode_state import EpisodeState
from ..state.events import EXPLORING, MINI_TREE, TREE, Asked, DecisionEvent, Stopped, TimedOut
from ..state.timer import Timer
from .gains import Estimate, GainEstimator
from .history import EpisodeHistory

MAX_LISTED_NAMES = 4
NO_PLAN_TEXTS = {
    "infeasible": "every plan has an infeasible sub-problem",
    "unavailable": "every plan has a sub-problem that is infeasible, failed or expired",
}


class _Explanation(NamedTuple):
    estimate: Estimate | None
    text: str


class _DecisionFields(NamedTuple):
    name: str | None
    tier: str
    support: int | None
    reason: str | None = None


def _create_property(field: str, docstring: str) -> Any:
    return property(lambda decision: getattr(decision._explanation.estimate, field, None), doc=docstring)


class Decision(_DecisionFields):
    """An entry of `Episode.explain`: a request or a stop. `str` gives it as one line.

    The figures are as of the decision, for `name` or for a stop's `alternative`. They are None if it has none, or if
    the events that they depend on were evicted.

    Attributes:
        name: The sub-problem that was requested, or None for a stop.
        reason: Why the episode stopped, or None for a request.
        tier: What decided: tree, mini-tree, fallback or exploring. A stop has the tier that was active.
        support: The training worlds that reached the node. It is None in the fallback, and 0 for declared outcomes.
        probability: The predicted probability of feasibility.
        cost: The predicted mean cost if feasible.
        effort: The predicted mean effort.
        saving: The expected reduction of the plan's cost, against the best plan without this sub-problem. Other
            unsolved ones count at their Weitzman index (docs/concepts.md#the-fallback). A cost that varies is
            approximated by two outcomes. It is infinite if there is no other plan.
    """

    _location: tuple[EpisodeHistory, int] | None = None  # with the position of its event

    probability: float | None = _create_property("probability", "The predicted probability of feasibility.")
    cost: float | None = _create_property("cost", "The predicted cost if feasible.")
    effort: float | None = _create_property("effort", "The predicted effort.")
    saving: float | None = _create_property("saving", "The expected reduction of the plan's cost.")

    @cached_property
    def _explanation(self) -> _Explanation:
        return _Explanation(None, "") if self._location is None else _explain_event(*self._location)

    def __getstate__(self) -> dict[str, Any]:
        """Return the figures, without the episode's history."""
        return {"_explanation": self._explanation}

    @property
    def gain(self) -> float | None:
        """`saving` minus the cost of `effort`.

        It omits what the outcome reveals about other sub-problems, so a request's can be negative.
        """
        estimate = self._explanation.estimate
        return None if estimate is None or estimate.saving is None else _compute_gain(estimate)

    @property
    def alternative(self) -> tuple[str, ...]:
        """For a stop, the unsolved sub-problems of the best plan that has any; otherwise empty.

        The figures are then for solving those, until one rules that plan out, against the returned plan.
        """
        estimate = None if self.reason is None else self._explanation.estimate
        return estimate.names if estimate else ()

    def format_action(self) -> str:
        """Return the start of `str(self)`, which has no figures."""
        action = f"stop ({self.reason})" if self.name is None else f"solve {self.name}"
        return f"{action} [{self.tier}{'' if self.support is None else f', {self.support} worlds'}]"

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.format_action(), self._explanation.text)))


def list_decisions(policy: PolicyData, state: EpisodeState, timer: Timer | None) -> list[Decision]:
    """Return the decisions among the events of `state`, whose current policy is `policy`."""
    history, decisions = EpisodeHistory(policy, state, timer), []
    positions = {id(event): position for position, event in enumerate(history.events)}
    for event in state.events:
        if isinstance(event, DecisionEvent):
            decisions.append(Decision(event.name, event.tier, event.support, getattr(event, "reason", None)))
            if id(event) in positions:
                decisions[-1]._location = history, positions[id(event)]
    return decisions


def _explain_event(history: EpisodeHistory, position: int) -> _Explanation:
    event = history.events[position]
    if isinstance(event, Asked):
        estimator = history.create_estimator(position)
        request = estimator.estimate_request(event.subproblem_index)
        return _Explanation(request, _format_request(event, request, estimator))
    assert isinstance(event, Stopped)
    if event.reason in NO_PLAN_TEXTS:
        return _Explanation(None, NO_PLAN_TEXTS[event.reason])
    estimator = history.create_estimator(position)
    alternative = estimator.estimate_alternative()
    if estimator.max_gap is not None and (gap := estimator.compute_gap()) <= estimator.max_gap:
        gap_text = f"the gap of {_format_gap(gap)} is within max_gap"
        return _Explanation(alternative, f"{gap_text}; {_format_alternative(alternative, '')}")
    return _Explanation(alternative, _format_alternative(alternative, f", but {_describe_stop_cause(event)}"))


def format_probability(probability: float) -> str:
    """Return `probability` as a percentage, which is 0% or 100% only if it is exactly that."""
    if 0 < probability < 0.01 or 0.99 < probability < 1:
        return "<1%" if probability < 0.5 else ">99%"
    return f"{probability:.0%}"


def format_number(value: float) -> str:
    """Return `value` to three significant digits, or as a whole number from 1,000 to 1e9."""
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e9 else f"{value + 0.0:.3g}"


def format_names(names: Sequence[str], max_count: int) -> str:
    """Return the first `max_count` of `names`, and the count of the rest."""
    return ", ".join(names[:max_count]) + (f" and {len(names) - max_count:,} more" if len(names) > max_count else "")


def _compute_gain(estimate: Estimate) -> float:
    saving = estimate.saving or 0.0
    return 0.0 if isclose(saving, estimate.effort_cost) else saving - estimate.effort_cost


def _format_gain(estimate: Estimate) -> str:
    gain, saving, cost = map(format_number, (_compute_gain(estimate), estimate.saving or 0.0, estimate.effort_cost))
    return f"expected gain {gain} (saves {saving}, effort costs {cost})"


def _format_gap(gap: float) -> str:
    return f"{format_number(100 * gap)}%"


def _format_request(event: Asked, estimate: Estimate, estimator: GainEstimator) -> str:
    sign, noun = (-1, "value") if estimator.objective.maximise else (1, "cost")
    text = f"{format_probability(estimate.probability)} feasible, {noun} {format_number(sign * estimate.cost)}"
    text += f", effort {format_number(estimate.effort)}"
    if event.budget < inf:
        text += f", budget {format_number(event.budget)}"
    if estimate.saving is None:
        return text
    if estimate.saving == inf:
        return f"{text}; there is no plan without it"
    text += f"; {_format_gain(estimate)}"
    if event.tier == EXPLORING:
        return f"{text}; drawn at random, for the log"
    if _compute_gain(estimate) >= 0:
        return text
    if estimator.max_gap is not None and estimator.max_gap < (gap := estimator.compute_gap()) < inf:
        return f"{text}; the gap of {_format_gap(gap)} is above max_gap"
    return f"{text}, not counting what it reveals about others"


def _format_alternative(estimate: Estimate | None, cause: str) -> str:
    """Return the text on a stop's alternative. `cause` ends it if that alternative was worth solving."""
    if estimate is None or estimate.max_saving is None:
        return "no alternative with an unsolved sub-problem was found"
    figures = f"{format_probability(estimate.probability)} feasible, effort {format_number(estimate.effort)}"
    text = f"the best alternative needs {format_names(estimate.names, MAX_LISTED_NAMES)} ({figures})"
    if estimate.max_saving <= 0:
        comparison = f"worse by {format_number(-estimate.max_saving)}" if estimate.max_saving else "no better"
        return f"{text}, and is predicted to be {comparison} even if its solves go well"
    if _compute_gain(estimate) <= 0:
        return f"{text}, and is not worth its effort: {_format_gain(estimate)}"
    return f"{text}{cause}" if estimate.saving == inf else f"{text}, with {_format_gain(estimate)}{cause}"


def _describe_stop_cause(event: Stopped) -> str:
    """Return why the episode stopped, although an alternative had a positive expected gain."""
    if isinstance(event, TimedOut) or event.is_interrupted:
        return "there was no time for it"
    if event.tier in (TREE, MINI_TREE):
        return "the tree, which was fitted to whole episodes, stops here"
    return "the policy's costs, which were tuned on whole episodes, ruled it out"
