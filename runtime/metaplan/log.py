"""Reading and replaying episode logs."""

from base64 import b64decode
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from .episode.episode import Episode
from .errors import ArtifactError, UsageError
from .masters.host import MasterFunction
from .policy import Policy
from .serialization.container import decode_artifact
from .serialization.log_reader import read_log
from .serialization.log_schema import get_arguments
from .state.events import Exploration, Waited
from .version import RELEASE

__all__ = ["logged_policies", "read_log", "replay"]
START_KEYS = ("context", "estimates", "chances", "explore", "capacities", "required", "penalties", "max_gap")


def logged_policies(records: Iterable[Mapping[str, Any]], master: MasterFunction | None = None) -> dict[str, Policy]:
    """Return the undamaged policies that `records` embed, by identity."""
    policies: dict[str, Policy] = {}
    for record in records:
        if "artifact" in record and (identity := record.get("policy", "")) not in policies:
            with suppress(ArtifactError, ValueError):
                policies[identity] = Policy.unpack(decode_artifact(b64decode(record["artifact"])), master)
    return policies


def replay(record: Mapping[str, Any], *policies: Policy) -> Episode:
    """Return the `Episode` that results from replaying `record` with the `policies` that it used.

    A log names its policy and release, and replays with those. Raise `UsageError` at the first decision that differs.
    """
    timing = dict(record["clock"])
    now = timing.pop("started", 0.0)
    if timing or any("time" in event for event in record["events"]):
        timing["clock"] = lambda: now
    keywords = {key: record[key] for key in START_KEYS if key in record}
    episode = _find_policy(record, policies).start(**keywords, **timing)
    table = episode.state.table
    has_exact_nodes, table.has_exact_nodes, table.has_recorded_offers = table.has_exact_nodes, True, True
    if "explore" in record:  # passing the seed to start() would take its next index
        episode.state.exploration = Exploration(record["explore"], record["seed"], record.get("seed_index"))
    is_interrupted = False  # the progress of an interrupted search is not reproducible
    for step, event in enumerate(record["events"], 1):
        op, now = event["op"], event.get("time", now)
        is_interrupted = bool(event.get("hurried")) or (is_interrupted and op == "ahead")
        if op in ("ask", "ahead", "advance"):
            expected = event.get("names" if op == "ahead" else "name")
            actual = episode.ask_many(event["k"]) if op == "ahead" else getattr(episode, op)()
            if expected != actual and not is_interrupted:
                release = record.get("release", "0.1.0")
                hint = "" if release == RELEASE else f"; it was written by release {release}, and this is {RELEASE}"
                raise UsageError(f"at event {step} the log has {expected!r}, but this policy gives {actual!r}{hint}")
        elif op == "wait":
            episode.state.record_wait(Waited(event.get("time")))
        elif op == "switch":
            episode.switch(_find_policy(event, policies))
        elif op == "expire":
            episode.plan()  # reads the clock, as the logged call did
        else:
            getattr(episode, op)(**get_arguments(event))
    table.has_exact_nodes, table.has_recorded_offers = has_exact_nodes, False
    return episode


def _find_policy(entry: Mapping[str, Any], policies: Sequence[Policy]) -> Policy:
    """Return the policy with the identity in `entry`, or else the last one with its epsilon."""
    candidates = [policy for policy in policies if policy.epsilon == entry["epsilon"]]
    if not candidates:
        raise UsageError(f"the episode used a policy for epsilon {entry['epsilon']:g}, which was not passed")
    return next((policy for policy in candidates if policy.identity == entry.get("policy")), candidates[-1])
