"""Describes what a policy learned from each feature of its offers, and from each context value.

It varies one input of the policy's own predictors at a time, so it covers linear models and networks alike.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from math import exp, inf, nextafter
from typing import NamedTuple

from metaplan import Policy
from metaplan.compiler_api import (
    HOST_LOG_ODDS,
    MAX_MAGNITUDE,
    EpisodeState,
    Posterior,
    format_names,
    format_number,
    format_probability,
    outcome_model,
    predict_offer_prior,
)

GRID_SIZE = 9  # values of one feature
MIN_PROBABILITY_CHANGE, MIN_RELATIVE_CHANGE = 0.02, 0.05  # below which an effect is not reported
MAX_CONTEXT_LINES, MAX_NAMES = 20, 8
MAX_CONTEXT_PREDICTIONS = 200_000
_KEY_NOUNS = {
    outcome_model.EPISODE_KEY: "the episode",
    outcome_model.PROBE_KEY: "the episode (probes)",
    outcome_model.NAME_KEY: "name",
    outcome_model.NODE_KEY: "node",
    outcome_model.ITEM_KEY: "item",
    outcome_model.PREREQUISITE_KEY: "prerequisite",
}
_HEAD_NAMES = {"log_odds": "feasibility", "extra_cost": "cost", "log_effort": "effort"}


class _Quantity(NamedTuple):
    name: str
    format_value: Callable[[float], str]
    is_relative: bool

    def measure_change(self, values: Sequence[float]) -> float:
        """Return the range of `values`, in multiples of the smallest that is reported."""
        change, magnitude = max(values) - min(values), max(map(abs, values))
        return change and change / (MIN_RELATIVE_CHANGE * magnitude if self.is_relative else MIN_PROBABILITY_CHANGE)

    def format_change(self, values: Sequence[float]) -> str:
        """Return the direction and the ends of `values`, and their extreme if it lies between the ends."""
        first, last = values[0], values[-1]
        for extreme, verbs in ((max(values), ("rises", "falls")), (min(values), ("falls", "rises"))):
            if min(self.measure_change([extreme, end]) for end in (first, last)) >= 1:
                start, middle, end = map(self.format_value, (first, extreme, last))
                return f"{verbs[0]} from {start} to {middle}, then {verbs[1]} to {end}"
        return f"{'rises' if last > first else 'falls'} from {self.format_value(first)} to {self.format_value(last)}"


_PROBABILITY, _EFFORT = _Quantity("feasibility", format_probability, False), _Quantity("effort", format_number, True)


class _Effect(NamedTuple):
    size: float
    text: str


def _format_effects(effects: list[_Effect]) -> list[str]:
    return [f"  {effect.text}" for effect in sorted(effects, key=lambda effect: -effect.size)]


def _predict_offer(policy: Policy, inputs: Sequence[float], keys: Sequence[str] = ()) -> tuple[float, float, float]:
    """Return the probability, the excess over the offered cost, and the effort, for the offer model's `inputs`."""
    cost, features = inputs[0], dict(zip(policy.priors.offer_model.features, inputs[1:]))
    chance = _to_probability(features.pop(HOST_LOG_ODDS)) if HOST_LOG_ODDS in features else None
    all_keys = [outcome_model.EPISODE_KEY, *keys]
    probability, mean_cost, effort = predict_offer_prior(policy.priors, cost, features, chance, all_keys)
    return probability, (cost - mean_cost) if policy.objective.maximise else (mean_cost - cost), effort


def _list_offer_quantities(policy: Policy) -> tuple[_Quantity, ...]:
    noun = "value" if policy.objective.maximise else "cost"
    return _PROBABILITY, _Quantity(f"{noun} over the offered", format_number, True), _EFFORT


def _describe_offer_feature(policy: Policy, position: int) -> _Effect:
    """Describe input `position` of the offer model, where 0 is the offered cost."""
    model, maximise = policy.priors.offer_model, policy.objective.maximise
    low, high, means = model.columns["lowest"][position], model.columns["highest"][position], model.columns["mean"]
    grid = [low + (high - low) * step / (GRID_SIZE - 1) for step in range(GRID_SIZE)]
    predictions = [_predict_offer(policy, [*means[:position], value, *means[position + 1 :]]) for value in grid]
    name, ends = ("the offered cost", *model.features)[position], [format_number(low), format_number(high)]
    if name == HOST_LOG_ODDS:
        name, ends = "the host's chance", [format_probability(_to_probability(value)) for value in (low, high)]
    elif maximise and not position:
        name, ends, predictions = "the offered value", [format_number(-high), format_number(-low)], predictions[::-1]
    if low == high:
        return _Effect(0.0, f"{name}: no effect, as it was always {ends[0]} in training")
    curves = [curve for curve in zip(_list_offer_quantities(policy), zip(*predictions)) if any(curve[1])]
    parts = [
        f"{quantity.name} {quantity.format_change(values)}"
        if quantity.measure_change(values) >= 1
        else f"little effect on {quantity.name}"
        for quantity, values in curves
    ]
    size = max(quantity.measure_change(values) for quantity, values in curves)
    return _Effect(size, f"{name}, from {ends[0]} to {ends[1]}: {'; '.join(parts) if size >= 1 else 'little effect'}")


def _to_probability(log_odds: float) -> float:
    return 1 / (1 + exp(min(-log_odds, 700.0)))


def describe_offer_features(policy: Policy) -> Iterator[str]:
    """Yield a heading and a line for each input of the offer model of `policy`, or nothing if it has none."""
    if (model := policy.priors.fitted_offer_model) is None:
        return
    yield "learned from the offers' features (each over its range in training, with the others at their means):"
    positions = range(len(model.features) + 1)
    yield from _format_effects([_describe_offer_feature(policy, row) for row in positions])


def describe_history(policy: Policy) -> Iterator[str]:
    """Yield lines on the recurring names, nodes and items that `policy` learned, and on what outcomes share."""
    if (model := policy.priors.outcome_model) is None:
        return
    for target, quantity in (
        ("odds", "feasibility"),
        ("effort", "effort"),
        ("offset", "cost"),
        ("scale", "cost's spread"),
    ):
        weights = regressor.key_weights if (regressor := model.regressors.get(target)) else {}
        if keys := sorted(weights, key=weights.__getitem__):
            low, high = (f"{_KEY_NOUNS[key[0]]} {key[1:]}".strip() for key in (keys[0], keys[-1]))
            source = f"the history of {len(keys):,} names, nodes or items"
            yield f"{quantity}, from {source}: lowest for {low}; highest for {high}"
    for variable, variances in zip(outcome_model.EFFECT_VARIABLES, model.variances):
        if variances:
            kinds = ", ".join(map(_KEY_NOUNS.__getitem__, variances))
            yield f"one solve's {variable} tells of those that share: {kinds}"


def _find_context_ranges(policy: Policy) -> dict[int, tuple[list[float], str]]:
    """Return increasing values to compare, and their text, for each context value that a belief of `policy` reads."""
    priors, thresholds = policy.priors, defaultdict[int, list[float]](list)
    splits = [zip(samples.split_columns, samples.split_thresholds)] if (samples := priors.world_samples) else []
    if priors.runtime_distribution and (forest := priors.runtime_distribution.proximity_forest):
        splits += [zip(tree.feature_index, tree.threshold) for tree, _ in forest.forest]
    for column, threshold in chain.from_iterable(splits):
        thresholds[column].append(threshold)
    ranges = {}
    for column, values in thresholds.items():
        low, high = min(values), max(values)
        text = f"from {format_number(low)} to above {format_number(high)}"
        ranges[column] = [low, (low + high) / 2, nextafter(high, inf)], text
    for head in priors.context_model.heads.values() if priors.context_model else ():
        for column, (median, scale) in enumerate(zip(head.network.columns["centre"], head.network.columns["scale"])):
            if scale > 1 / MAX_MAGNITUDE:  # or else it was constant in training
                low, high = median - 1 / scale, median + 1 / scale
                ranges[column] = [low, median, high], f"from {format_number(low)} to {format_number(high)}"
    return ranges


def _predict_rows(policy: Policy, context: dict[int, float], rows: Sequence[int]) -> list[tuple[float, float, float]]:
    state = EpisodeState(policy.structure, context, {})
    state.table.priors = policy.priors
    posterior = Posterior(policy, state)
    if policy.structure.resumable:
        posterior.update_costs(policy.priors.config.price, 1.0, 1.0)  # schedules the first slices
    sign, predictions = -1 if policy.objective.maximise else 1, map(posterior.predict_outcome, rows)
    return [(probability, sign * cost, effort) for probability, cost, effort in predictions]


def _describe_context_value(policy: Policy, column: int, values: Sequence[float], rows: Sequence[int]) -> _Effect:
    """Describe the largest change of each quantity among `rows`, as context value `column` takes `values`."""
    predictions = [_predict_rows(policy, {column: value}, rows) for value in values]
    cost = _Quantity("value" if policy.objective.maximise else "cost", format_number, True)
    parts, size = [], 0.0
    for position, quantity in enumerate((_PROBABILITY, cost, _EFFORT)):
        curves = {row: [point[position] for point in points] for row, points in zip(rows, zip(*predictions))}
        changes = {row: change for row, curve in curves.items() if (change := quantity.measure_change(curve)) >= 1}
        if changes:
            row = max(changes, key=changes.__getitem__)
            others = f" (the largest of {len(changes):,} changes)" if len(changes) > 1 else ""
            parts.append(f"{quantity.name} of {policy.subproblems[row]} {quantity.format_change(curves[row])}{others}")
            size = max(size, changes[row])
    return _Effect(size, "; ".join(parts))


def describe_context_values(policy: Policy) -> Iterator[str]:
    """Yield a heading and lines on the context values of `policy`, strongest first, or nothing if it has none."""
    names, layout, ranges = policy.structure.context, policy.feature_layout, _find_context_ranges(policy)
    if not names:
        return
    rows = sorted(range(policy.structure.size), key=lambda row: -policy.priors.plan_fraction[row])
    rows = rows[: max(MAX_CONTEXT_PREDICTIONS // (3 * len(ranges) or 1), 1)]
    scope = "" if len(rows) == policy.structure.size else f", on the {len(rows):,} sub-problems that plans use most"
    yield f"learned from the context (each value by itself, with the others missing{scope}):"
    effects, weak_names = [], []
    for column, (values, range_text) in sorted(ranges.items()):
        size, text = _describe_context_value(policy, column, values, rows)
        if size:
            effects.append(_Effect(size, f"{names[column]}, {range_text}: {text}"))
        else:
            weak_names.append(names[column])
    yield from _format_effects(effects)[:MAX_CONTEXT_LINES]
    if len(effects) > MAX_CONTEXT_LINES:
        yield f"  and {len(effects) - MAX_CONTEXT_LINES:,} more, with less effect"
    tested = {feature - layout.context_offset for feature in policy.tree.feature_index}
    heads = policy.priors.context_model.heads if policy.priors.context_model else {}
    groups = {
        "little effect by itself": weak_names,
        "tested by the tree": [name for column, name in enumerate(names) if column in tested],
        "not used": [name for column, name in enumerate(names) if column not in tested and column not in ranges],
        "all together, they predict": [_HEAD_NAMES[quantity] for quantity in heads],
    }
    yield from (f"  {title}: {format_names(members, MAX_NAMES)}" for title, members in groups.items() if members)


def describe_learning(policy: Policy) -> list[str]:
    """Return the lines on what `policy` learned from its inputs. Names in them are not escaped."""
    return [*describe_offer_features(policy), *describe_history(policy), *describe_context_values(policy)]
