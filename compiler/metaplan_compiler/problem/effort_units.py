"""Merging of sources of worlds, with their efforts converted to the problem's unit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from itertools import combinations
from math import inf, nan
from typing import Any

import numpy as np

from metaplan import Policy

from ..utils.arrays import Floats
from ..utils.errors import ProblemError
from .query_instances import QueryInstance
from .worlds import Worlds

MAX_EFFORT_RATIO = 20.0  # sources whose mean efforts differ by a larger factor are assumed to be in different units


class EffortUnit(Enum):
    SECONDS = "seconds"
    SOLVER = "the solver's own unit"
    LISTED = "the unit of the list of sub-problems"  # the source has no efforts
    UNSPECIFIED = "an unspecified unit"


_NON_TIME_UNITS = (EffortUnit.SOLVER, EffortUnit.LISTED)


@dataclass(frozen=True)
class WorldSource:
    """The worlds of one file, with NaN for each effort that was not measured."""

    location: str
    worlds: Worlds
    unit: EffortUnit
    seconds_per_effort: float = 1.0  # applies if `unit` is `SECONDS`
    assumed_efforts: Floats | None = None  # the efforts that a log's behavior policy assumed
    behavior_policies: Mapping[str, Policy] = field(default_factory=dict)  # embedded in a log, by identity
    labels: Sequence[Any] | None = None  # the cell that names each world, if the file has them
    ignored_columns: Sequence[str] = ()  # the headers in a table that were not read


@dataclass(frozen=True)
class EffortScale:
    """A problem's unit of effort, and each sub-problem's mean effort in that unit."""

    unit: EffortUnit
    mean_efforts: Floats


def merge_training_sources(
    sources: Sequence[WorldSource], listed_efforts: Floats, seconds_per_effort: float | None
) -> tuple[Worlds, EffortScale]:
    """Return the concatenated worlds of `sources`, and the effort scale that they define for the problem."""
    by_unit = {source.unit: source for source in sources}
    for unit in _NON_TIME_UNITS:
        if seconds_per_effort is None and EffortUnit.SECONDS in by_unit and unit in by_unit:
            raise _create_unit_error(by_unit[EffortUnit.SECONDS], by_unit[unit].location, unit)
    parts = [_convert_units(source, seconds_per_effort) for source in sources]
    source_means = [
        listed_efforts if source.unit is EffortUnit.LISTED else _compute_mean_efforts([part.effort])
        for source, part in zip(sources, parts)
    ]
    for (first, first_means), (second, second_means) in combinations(zip(sources, source_means), 2):
        units = {first.unit, second.unit}
        if EffortUnit.UNSPECIFIED in units or units == set(_NON_TIME_UNITS):
            _require_same_unit(first.location, first_means, second.location, second_means)
    means = _compute_mean_efforts([part.effort for part in parts])
    means = _fill_missing_means(means, _get_default_efforts(sources, listed_efforts))
    unit = next(unit for unit in EffortUnit if unit in by_unit)
    return concatenate_worlds([_fill_missing_efforts(part, means) for part in parts]), EffortScale(unit, means)


def merge_test_sources(sources: Sequence[WorldSource], scale: EffortScale, seconds_per_effort: float | None) -> Worlds:
    """Return the concatenated worlds of `sources`, with efforts in the unit of `scale`."""
    parts = []
    for source in sources:
        part = _convert_units(source, seconds_per_effort)
        is_incompatible = source.unit is EffortUnit.SECONDS and scale.unit in _NON_TIME_UNITS
        is_incompatible |= source.unit is EffortUnit.SOLVER and scale.unit is EffortUnit.SECONDS
        if is_incompatible and seconds_per_effort is None:
            raise _create_unit_error(source, "the problem", scale.unit)
        if EffortUnit.UNSPECIFIED in (source.unit, scale.unit) and scale.unit is not EffortUnit.LISTED:
            _require_same_unit(source.location, _compute_mean_efforts([part.effort]), "the problem", scale.mean_efforts)
        parts.append(_fill_missing_efforts(part, scale.mean_efforts))
    return concatenate_worlds(parts)


def _create_unit_error(source: WorldSource, other_location: str, other_unit: EffortUnit) -> ProblemError:
    return ProblemError(
        f"{source.location} has effort in {source.unit.value}, but {other_location} has it in {other_unit.value}; "
        "set the problem's seconds_per_effort, which converts between them"
    )


def _require_same_unit(location: str, means: Floats, other_location: str, other_means: Floats) -> None:
    is_shared = (means > 0) & (other_means > 0)
    ratio = means[is_shared].sum() / other_means[is_shared].sum() if is_shared.any() else 1.0
    if not 1 / MAX_EFFORT_RATIO <= ratio <= MAX_EFFORT_RATIO:
        raise ProblemError(
            f"the efforts in {location} are {ratio:.3g} times those in {other_location}, so their units differ; "
            "convert one, or add the array 'seconds_per_effort' to an .npz file whose efforts are times"
        )


def _convert_units(source: WorldSource, seconds_per_effort: float | None) -> Worlds:
    worlds, factor = source.worlds, source.seconds_per_effort / (seconds_per_effort or 1.0)
    if source.unit is not EffortUnit.SECONDS or factor == 1:
        return worlds
    expiry = None if worlds.valid_until is None else worlds.valid_until * factor
    instances = worlds.query_instances and tuple(instance.scale_efforts(factor) for instance in worlds.query_instances)
    curves = worlds.curves and tuple(
        {index: tuple((effort * factor, cost) for effort, cost in curve) for index, curve in world_curves.items()}
        for world_curves in worlds.curves
    )
    return replace(worlds, effort=worlds.effort * factor, valid_until=expiry, query_instances=instances, curves=curves)


def _is_unmeasured(effort: Floats) -> bool:
    return not effort.strides[0] and bool(np.isnan(effort[0]).all())


def _compute_mean_efforts(efforts: Sequence[Floats]) -> Floats:
    """Return each sub-problem's mean over `efforts`, or NaN if it was never measured."""
    sums, counts = np.zeros((2, efforts[0].shape[1]))
    for effort in efforts:
        if not _is_unmeasured(effort):
            is_measured = ~np.isnan(effort)
            sums += effort.sum(0, where=is_measured)
            counts += is_measured.sum(0)
    return np.asarray(np.divide(sums, counts, out=np.full(len(sums), nan), where=counts > 0))


def _get_default_efforts(sources: Sequence[WorldSource], listed_efforts: Floats) -> Floats:
    """Return `listed_efforts` or, if they are all the default of 1, the efforts that the logs assumed."""
    assumed = [source.assumed_efforts[None] for source in sources if source.assumed_efforts is not None]
    if not assumed or (listed_efforts != 1).any() or any(source.unit is EffortUnit.LISTED for source in sources):
        return listed_efforts
    return _fill_missing_means(_compute_mean_efforts(assumed), listed_efforts)


def _fill_missing_means(means: Floats, defaults: Floats) -> Floats:
    """Replace each NaN in `means` by its default, rescaled to match the known means."""
    is_known = ~np.isnan(means)
    scale = means[is_known].sum() / defaults[is_known].sum() if defaults[is_known].any() else 1.0
    return np.where(is_known, means, scale * defaults)


def _fill_missing_efforts(worlds: Worlds, means: Floats) -> Worlds:
    if _is_unmeasured(worlds.effort):
        return replace(worlds, effort=np.broadcast_to(means, worlds.cost.shape))
    return replace(worlds, effort=np.where(np.isnan(worlds.effort), means, worlds.effort))


def concatenate_worlds(parts: list[Worlds]) -> Worlds:
    """Return the worlds of all `parts`, in order."""
    if len(parts) == 1:
        return parts[0]
    fields: dict[str, Any] = {}
    for key in {key for part in parts for key in part.get_arrays()}:
        default = inf if key == "valid_until" else nan
        arrays = [np.broadcast_to(default, x.cost.shape) if getattr(x, key) is None else getattr(x, key) for x in parts]
        fields[key] = np.concatenate(arrays)
    for key, default_item in (("query_instances", QueryInstance()), ("traces", None), ("curves", dict[int, Any]())):
        if any(any(getattr(part, key) or ()) for part in parts):
            fields[key] = tuple(item for part in parts for item in getattr(part, key) or [default_item] * len(part))
    return Worlds(**fields)
