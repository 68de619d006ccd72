"""The learned distribution of a solve's feasibility, effort and cost, given its cost figure, features and keys."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from math import exp, inf, log
from typing import Any, NamedTuple

from ..kernels.arrays import to_doubles, to_ints
from ..kernels.inference.outcomes import OutcomeBins, OutcomeRow, Regressor
from ..numerics import MAX_MAGNITUDE
from ..serialization.fields import Fields, pack_array
from .forest import Forest, flatten_forest, pack_forest, unpack_regression_tree

# The first character of a key. Probes have their own effect of the episode.
EPISODE_KEY, PROBE_KEY, NAME_KEY, NODE_KEY, ITEM_KEY, PREREQUISITE_KEY = "eqnvip"
EFFECT_KINDS = EPISODE_KEY, PROBE_KEY, NODE_KEY, ITEM_KEY, PREREQUISITE_KEY
EFFECT_VARIABLES = "feasibility", "effort", "cost"
REGRESSOR_TARGETS = "odds", "effort", "offset", "scale"
BASE_INPUT_COUNT = 3  # before the features: the figure, the logarithm of its magnitude, and the prior log-odds
MAX_BIN_COUNT, MAX_VARIANCE, MAX_LOG_FACTOR = 64, 100.0, 20.0
DEFAULT_HORIZON_RATIO = 4.0  # times a row's effort, if training did not show a horizon
_SINGLE_BIN = {"effort_cuts": (), "cost_cuts": (), "group_limits": (), "effort_means": (1.0,), "effort_limits": (1.0,)}


class RowDescription(NamedTuple):
    """What is known of a solve beforehand. `log_odds` and `effort` are the priors that the model corrects."""

    figure: float  # the offered cost, or the host's estimate
    log_odds: float
    effort: float
    features: Mapping[str, float]
    keys: list[str]

    def list_inputs(self, feature_names: Sequence[str]) -> list[float | None]:
        """Return the inputs of the regressors, with None for a missing feature."""
        magnitude = log(abs(self.figure)) if self.figure else None
        return [self.figure, magnitude, self.log_odds, *map(self.features.get, feature_names)]


def list_keys(
    name: str, is_probe: bool, ends: Iterable[str], items: Iterable[str], prerequisites: Iterable[str]
) -> list[str]:
    """Return the keys through which a row shares its history and its episode's effects with other rows."""
    keys = [PROBE_KEY if is_probe else EPISODE_KEY, NAME_KEY + name]
    for kind, labels in ((NODE_KEY, ends), (ITEM_KEY, items), (PREREQUISITE_KEY, prerequisites)):
        keys += map(kind.__add__, labels)
    return keys


class RegressorData(NamedTuple):
    """The arguments of a `Regressor`."""

    weights: Sequence[float]
    forest: Forest
    key_weights: dict[str, float]

    def create_kernel(self) -> Regressor:
        return Regressor(to_doubles(self.weights), flatten_forest(self.forest), self.key_weights)

    def pack(self) -> dict[str, object]:
        """Return the values by stored key."""
        keys = {"keys": list(self.key_weights), "key_weights": pack_array("d", list(self.key_weights.values()))}
        return {"weights": pack_array("d", self.weights), "trees": pack_forest(self.forest), **keys}

    @staticmethod
    def unpack(fields: Fields, input_count: int) -> "RegressorData":
        """Invert `pack`; raise `ArtifactError` if `fields` is invalid for `input_count`."""
        limits, keys = (-MAX_MAGNITUDE, MAX_MAGNITUDE), fields.get_names("keys")
        return RegressorData(
            fields.get_array("weights", "d", input_count + 1, *limits),
            [unpack_regression_tree(Fields(tree, "trees"), input_count) for tree in fields.get_value("trees", list)],
            dict(zip(keys, fields.get_array("key_weights", "d", len(keys), *limits))),
        )


@dataclasses.dataclass(frozen=True, eq=False)
class OutcomeModel:
    """Covers the offers or, if `covers_named_rows`, the policy's own rows. docs/formats.md describes the fields.

    The defaults leave each row its priors.
    """

    covers_named_rows: bool = False
    features: Sequence[str] = ()
    inputs: Sequence[tuple[float, float, float, float]] = ()  # each one's minimum, maximum, mean and 1 / deviation
    regressors: Mapping[str, RegressorData] = dataclasses.field(default_factory=dict)  # by `REGRESSOR_TARGETS`
    arrays: Mapping[str, Sequence[float]] = dataclasses.field(default_factory=lambda: _SINGLE_BIN | {"costs": (0.0,)})
    variances: Sequence[dict[str, float]] = ({}, {}, {})  # by `EFFECT_VARIABLES`, and then by kind of key
    cost_unit: float = 1.0  # of the offset and the scale
    risk_scale: float = 1.0  # the excess cost that counts as much as infeasibility in ordering a plan's solves
    failure_effort: Sequence[float] = (0.0, 1.0)  # a constant, and a factor on the effort of a feasible solve
    horizon: float = 0.0  # the longest effort in training, or 0
    first_pause_bin: int = 0
    excess_weight: float = 0.0  # positive if a plan is useful only when each of its rows has a good outcome

    def __reduce__(self) -> tuple[Any, ...]:
        return OutcomeModel, tuple(getattr(self, field.name) for field in dataclasses.fields(self))  # no caches

    @cached_property
    def bins(self) -> OutcomeBins:
        arrays = {key: to_doubles(values) for key, values in self.arrays.items()}
        for name in ("effort", "cost"):
            log_odds = [log(fraction / (1 - fraction)) for fraction in self.arrays[f"{name}_cuts"]]
            arrays[f"{name}_thresholds"] = to_doubles([-inf, *log_odds, inf])
        costs = self.arrays["costs"]
        size = len(costs) // (len(self.arrays["group_limits"]) + 1)
        groups = (costs[start : start + size] for start in range(0, len(costs), size))
        order = to_ints(cell for group in groups for cell in sorted(range(size), key=group.__getitem__))
        return OutcomeBins(arrays, order, self.first_pause_bin, self.risk_scale, self.excess_weight)

    @cached_property
    def _kernels(self) -> list[Regressor | None]:
        return [data.create_kernel() if (data := self.regressors.get(key)) else None for key in REGRESSOR_TARGETS]

    def predict_targets(self, description: RowDescription) -> list[float]:
        """Return the output of each of `REGRESSOR_TARGETS`, which is 0 if the model has no such regressor."""
        if not self.regressors:
            return [0.0] * len(REGRESSOR_TARGETS)
        inputs = to_doubles([
            0.0 if value is None else ((low if value < low else high if value > high else value) - mean) * factor
            for value, (low, high, mean, factor) in zip(description.list_inputs(self.features), self.inputs)
        ])  # fmt: skip
        return [kernel.predict_value(inputs, description.keys) if kernel else 0.0 for kernel in self._kernels]

    def fill_row(self, row: OutcomeRow, description: RowDescription, is_resumable: bool) -> None:
        """Set the prior distribution of `row` from its `description`."""
        log_odds, log_effort, offset, log_scale = self.predict_targets(description)
        row.log_odds, row.base = description.log_odds + log_odds, description.figure + self.cost_unit * offset
        row.effort = effort = description.effort * exp(min(log_effort, MAX_LOG_FACTOR))
        row.scale = self.cost_unit * exp(min(log_scale, MAX_LOG_FACTOR))
        row.failure_effort = self.failure_effort[0] + self.failure_effort[1] * effort
        if description.keys[0] == PROBE_KEY:  # the bins and `failure_effort` were fitted to the other rows
            row.failure_effort = effort
        if is_resumable:
            row.horizon = self.horizon or DEFAULT_HORIZON_RATIO * effort or 1.0

    def pack(self) -> dict[str, object]:
        """Return the values by stored key."""
        variances = [table.get(kind, 0.0) for table in self.variances for kind in EFFECT_KINDS]
        arrays = {**self.arrays, "variances": variances, "failure_effort": self.failure_effort}
        arrays["inputs"] = [value for row in self.inputs for value in row]
        return {
            "named": self.covers_named_rows,
            "features": list(self.features),
            "regressors": {key: data.pack() for key, data in self.regressors.items()},
            **{key: pack_array("d", values) for key, values in arrays.items()},
            "cost_unit": self.cost_unit,
            "risk_scale": self.risk_scale,
            "horizon": self.horizon,
            "first_pause_bin": self.first_pause_bin,
            "excess_weight": self.excess_weight,
        }

    @staticmethod
    def unpack(fields: Fields) -> "OutcomeModel":
        """Invert `pack`; raise `ArtifactError` if `fields` is invalid."""
        features, section = fields.get_names("features"), fields.get_section("regressors")
        input_count = BASE_INPUT_COUNT + len(features) if section.values else 0
        inputs = fields.get_array("inputs", "d", 4 * input_count, -MAX_MAGNITUDE, MAX_MAGNITUDE)
        targets = [key for key in REGRESSOR_TARGETS if section.has_value(key)]
        arrays = _unpack_bins(fields)
        values = iter(fields.get_array("variances", "d", len(EFFECT_VARIABLES) * len(EFFECT_KINDS), 0, MAX_VARIANCE))
        return OutcomeModel(
            fields.get_value("named", bool),
            features,
            list(zip(inputs[::4], inputs[1::4], inputs[2::4], inputs[3::4])),
            {key: RegressorData.unpack(section.get_section(key), input_count) for key in targets},
            arrays,
            [{kind: value for kind, value in zip(EFFECT_KINDS, values) if value} for _ in EFFECT_VARIABLES],
            fields.get_number("cost_unit", 0),
            fields.get_number("risk_scale", 1 / MAX_MAGNITUDE),
            fields.get_array("failure_effort", "d", 2, 0, MAX_MAGNITUDE),
            fields.get_number("horizon", 0),
            fields.get_index("first_pause_bin", len(arrays["effort_cuts"]) + 1),
            fields.get_number("excess_weight", 0),
        )


def _unpack_bins(fields: Fields) -> dict[str, Sequence[float]]:
    arrays: dict[str, Sequence[float]] = {}
    for key, high in (("effort_cuts", 1 - 1e-9), ("cost_cuts", 1 - 1e-9), ("group_limits", MAX_MAGNITUDE)):
        values = arrays[key] = fields.get_array(key, "d", None, 1 / MAX_MAGNITUDE, high)
        is_valid = len(values) < MAX_BIN_COUNT and all(first < second for first, second in pairwise(values))
        fields.require_valid(is_valid, key, f"must be under {MAX_BIN_COUNT} increasing values")
    size = (len(arrays["group_limits"]) + 1) * (len(arrays["effort_cuts"]) + 1)
    for key in ("effort_means", "effort_limits"):
        arrays[key] = fields.get_array(key, "d", size, 0, MAX_MAGNITUDE)
    cell_count = size * (len(arrays["cost_cuts"]) + 1)
    return arrays | {"costs": fields.get_array("costs", "d", cell_count, -MAX_MAGNITUDE, MAX_MAGNITUDE)}
