"""Worlds from an episode log."""

import warnings
from collections import defaultdict
from dataclasses import replace
from math import inf, isfinite, isnan, nan
from pathlib import Path
from typing import Any

import numpy as np

from metaplan.compiler_api import ItemConstraints, Record, get_arguments, logged_policies, read_log

from ..problem.dense_master import DenseMaster
from ..problem.effort_units import EffortUnit, WorldSource, concatenate_worlds
from ..problem.worlds import EpisodeTrace, Worlds, check_cell_limit
from ..utils.errors import ProblemError
from .query_config import read_query_instance
from .schema import locate_errors
from .world_arrays import ColumnLayout, read_world_arrays


def read_log_sources(path: Path, layout: ColumnLayout, rate: float | None, limit: int | None) -> list[WorldSource]:
    """Return the latest `limit` valid episodes, as a source per effort unit. `rate` is in seconds per effort."""
    with locate_errors():
        records = read_log(path, max_episodes=limit)
    check_cell_limit(len(records) * layout.size, str(path))
    groups = defaultdict[float | None, list[_Episode]](list)  # by the seconds in a unit of effort, if it is timed
    for number, record in enumerate(records, 1):
        episode = _Episode(record, f"{path}, episode {number}" + f" of the latest {limit}" * (len(records) == limit))
        groups[episode.effort_seconds].append(episode)
    policies = {
        identity: policy.replace(structure=layout.structure)
        for identity, policy in logged_policies(records).items()
        if policy.structure.is_compatible(layout.structure)
    }
    sources, errors = [], []
    for seconds, episodes in groups.items():
        timed = [solve for episode in episodes for solve in episode.solves.values() if "seconds" in solve]
        measured_rate = sum(solve["seconds"] for solve in timed) / (sum(map(_get_spent_effort, timed)) or inf)
        parts, assumed_efforts = [], np.full(layout.size, nan)
        for episode in episodes:
            try:
                with locate_errors(episode.location):
                    world, assumed = episode.create_world(layout, seconds or rate, measured_rate)
                parts.append(world)
                assumed_efforts[list(assumed)] = list(assumed.values())
            except ProblemError as error:
                errors.append(str(error))
        if parts:
            worlds, unit = concatenate_worlds(parts), EffortUnit.SECONDS if seconds else EffortUnit.UNSPECIFIED
            if np.isnan(worlds.effort).all():
                worlds = replace(worlds, effort=np.broadcast_to(nan, worlds.cost.shape))
            sources.append(WorldSource(str(path), worlds, unit, seconds or 1.0, assumed_efforts, policies))
    if 2 * len(errors) > len(records):  # the log is for another problem
        raise ProblemError(errors[0])
    if errors:
        warnings.warn(f"skipped {len(errors)} of {len(records)} episodes; the first is {errors[0]}", stacklevel=2)
    return sources


def _get_spent_effort(event: Record) -> float:
    return float(event["effort"] if "effort" in event else event.get("assumed", 0.0))


class _Episode:
    """The `events` of a `record` before any `forget` or second query, after which earlier outcomes are reused.

    `solves` has each solve's last event by name, with its total `effort` and its `curve`. A failure costs infinity.
    """

    def __init__(self, record: Record, location: str) -> None:
        self.record, self.location, self.events, has_asked = record, location, list[Record](), False
        for event in record["events"]:
            if event["op"] == "forget" or (has_asked and event["op"] == "query"):
                break
            if event["op"] == "query":  # it discards the earlier offers
                discarded = {earlier["name"] for earlier in self.events if earlier["op"] == "offer"}
                self.events = [earlier for earlier in self.events if earlier.get("name") not in discarded]
            has_asked = has_asked or event["op"] == "ask"
            self.events.append(event)
        self.solves = dict[str, Record]()
        for event in self._select_events("tell", "fail", "pause"):
            previous = self.solves.get(event["name"], {})
            solve = self.solves[event["name"]] = {"cost": inf, **event, "curve": previous.get("curve", [])}
            if previous.get("op") == "pause":
                solve["effort"] = previous["effort"] + _get_spent_effort(event)
            if event["op"] == "pause" and event["cost"] < inf:
                solve["curve"].append((solve["effort"], event["cost"]))
        has_host_effort = any("effort" in solve for solve in self.solves.values())  # whose unit is unverified
        self.effort_seconds = None if has_host_effort else record.get("effort_seconds")

    def _select_events(self, *operations: str) -> list[Record]:
        return [event for event in self.events if event["op"] in operations]

    def _collect_offers(self) -> dict[str, Record]:
        """Return each offer by name. One that follows a requested solve's result is `offered_after` the last such."""
        offers, trigger, has_asked = dict[str, Record](), None, False
        for event in self.events:
            has_asked = has_asked or event["op"] == "ask"
            if event["op"] == "offer":
                offers[event["name"]] = get_arguments(event) | {"offered_after": trigger}
            elif has_asked and event["op"] in ("tell", "fail"):
                trigger = event["name"]
        return offers

    def _get_effort(self, solve: Record) -> float:
        return float(solve.get("effort", solve.get("seconds", nan) / (self.effort_seconds or nan)))

    def create_world(self, layout: ColumnLayout, rate: float | None, default_rate: float) -> tuple[Worlds, Any]:
        """Return one world, and the assumed efforts by index. The rates, in seconds per effort, convert expiries."""
        size, solves, clock = layout.size, dict(self.solves), self.record.get("clock")
        offers = self._collect_offers()
        for name in offers.keys() & solves.keys():
            effort = self._get_effort(solve := solves.pop(name))
            offers[name] |= {"outcome": solve["cost"]} | ({} if isnan(effort) else {"effort": effort})
            offers[name] |= {"finished": solve["op"] == "tell", "curve": solve["curve"]}
        rows = defaultdict[str, Any](lambda: np.full((1, size), nan))
        rows |= {key: rows[key] for key in (layout.outcome_key, "effort", "finished")}
        if layout.structure.context:
            rows["context"] = np.full((1, len(layout.structure.context)), nan)
        for name, value in self.record["context"].items():  # an infinite value is from a sensor out of range
            rows["context"][0, layout.context.get_index(name)] = value if isfinite(value) else nan
        for key, sign in (("estimates", layout.sign), ("chances", 1)):
            for name, value in self.record.get(key, {}).items():
                rows[key][0, layout.subproblems.get_index(name)] = sign * value
        indices = {name: layout.subproblems.get_index(name) for name in solves}
        for index, solve in zip(indices.values(), solves.values()):
            rows[layout.outcome_key][0, index] = layout.sign * solve["cost"]
            rows["effort"][0, index], rows["finished"][0, index] = self._get_effort(solve), solve["op"] == "tell"
            if "valid_until" in solve:
                if not clock or not (rate := rate or clock.get("seconds_per_effort") or default_rate):
                    raise ProblemError("set seconds_per_effort to convert valid_until to effort")
                rows["valid_until"][0, index] = (solve["valid_until"] - clock["started"]) / rate
        if curves := {name: solve["curve"] for name, solve in solves.items() if solve["curve"]}:
            rows["curves"] = [{name: [(x, layout.sign * y) for x, y in curve] for name, curve in curves.items()}]
        world, queries = read_world_arrays(rows, "", layout).worlds, self._select_events("query")
        keys = {key: query.get(key) for query in queries[-1:] for key in ("start", "goal")}
        keys |= {key: self.record[key] for key in ItemConstraints._fields if key in self.record}
        if keys or offers:
            instance = replace(read_query_instance(keys | {"offers": [*offers.values()]}, ""), has_exact_nodes=True)
            if instance.has_query or instance.constraints or offers:
                DenseMaster(layout.structure, instance).compute_best_cost_among({})  # validates them
            world = replace(world, query_instances=(instance,))
        assumed = {indices[name]: solve["assumed"] for name, solve in solves.items() if "assumed" in solve}
        indices |= {name: index for index, name in enumerate(offers, size)}
        return replace(world, traces=(self._create_trace(indices),)), assumed

    def _create_trace(self, indices: dict[str, int]) -> EpisodeTrace:
        """Return the behavior policy, the failed solves and the exploration probabilities, by `indices`."""
        asks = [ask for ask in self._select_events("ask") if ask.get("name") in self.solves]
        return EpisodeTrace(
            None if self._select_events("switch") else self.record.get("policy"),
            frozenset(indices[name] for name, solve in self.solves.items() if solve["op"] == "fail"),
            {indices[ask["name"]]: ask["chance"] for ask in asks if ask.get("chance", 0) > 0},
        )
