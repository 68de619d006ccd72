"""The keys of a log's records, from which encoding and validation follow; docs/formats.md describes them."""

import json
from base64 import b64encode
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from math import inf, isinf
from sys import float_info
from typing import Any, NamedTuple

from .fields import Fields
from .migrations import FORMAT_VERSION, require_known_version

Record = dict[str, Any]
Parser = Callable[[Fields, str], Any]  # returns the value of a key, or raises `ArtifactError`
VERSION_KEY = "metaplan_log"  # the first key of every line


class RecordSchema:
    """The parser of each key of a JSON object. Keys are written in this order, `required` first."""

    def __init__(self, required: Mapping[str, Parser], /, **optional: Parser) -> None:
        self.required, self.parsers = required, {**required, **optional}

    def encode_values(self, values: Sequence[Any]) -> Record:
        """Return the JSON object for one value per key. None omits the key."""
        assert len(values) == len(self.parsers)  # faster than zip(strict=True)
        return encode_items(zip(self.parsers, values))

    def parse_fields(self, fields: Fields) -> Record:
        """Return the validated values of this schema's keys. An optional key may be absent or null."""
        parsers, required, values = self.parsers.items(), self.required, fields.values
        return {key: parse(fields, key) for key, parse in parsers if values.get(key) is not None or key in required}


def encode_items(items: Iterable[tuple[str, Any]]) -> Record:
    """Return a JSON object without the None values. JSON has no infinity, so that becomes a string."""
    return {k: str(v) if isinstance(v, float) and isinf(v) else v for k, v in items if v is not None}


def _parse_number(fields: Fields, key: str) -> float:
    value: Any = fields.values.get(key)
    is_valid = (type(value) is float and value > -inf) or value in ("inf", "-inf")
    return float(value) if is_valid else fields.get_number(key, -float_info.max, float_info.max)


def _parse_number_map(fields: Fields, key: str) -> dict[str, float]:
    section = fields.get_section(key)
    return {name: _parse_number(section, name) for name in section.values}


def _parse_strings(fields: Fields, key: str, is_nested: bool = False) -> list[Any]:
    value = fields.get_value(key, list)
    for row in value if is_nested else [value]:
        fields.require_valid(type(row) is list and set(map(type, row)) <= {str}, key, "is not a list of strings")
    return value


def _parse_uses(fields: Fields, key: str) -> Any:
    return (_parse_number_map if type(fields.values.get(key)) is dict else _parse_strings)(fields, key)


STRING, INTEGER, BOOLEAN = (partial(Fields.get_value, kind=kind) for kind in (str, int, bool))
NUMBER, NUMBER_MAP, NON_NEGATIVE = _parse_number, _parse_number_map, partial(Fields.get_number, low=0)
STRINGS, STRING_LISTS = _parse_strings, partial(_parse_strings, is_nested=True)


def _define_event(required: Mapping[str, Parser], **optional: Parser) -> RecordSchema:
    return RecordSchema({"op": STRING, **required}, **optional, time=NUMBER)


EVENT_SCHEMAS = {
    "ask": _define_event({}, name=STRING, reason=STRING, chance=NUMBER, hurried=BOOLEAN, budget=NUMBER),
    "ahead": _define_event({"k": INTEGER}, names=STRINGS),
    "tell": _define_event(
        {"name": STRING, "cost": NUMBER}, valid_until=NUMBER, seconds=NUMBER, effort=NUMBER, assumed=NUMBER
    ),
    "fail": _define_event({"name": STRING}, seconds=NUMBER, effort=NUMBER, assumed=NUMBER),
    "pause": _define_event({"name": STRING, "effort": NUMBER, "cost": NUMBER}),
    "wait": _define_event({}),
    "advance": _define_event({"name": STRING}),
    "forget": _define_event({"name": STRING}),
    "expire": _define_event({}),
    "offer": _define_event(
        {"name": STRING, "cost": NUMBER},
        chance=NUMBER,
        effort=NUMBER,
        ends=STRINGS,
        uses=_parse_uses,
        probe=BOOLEAN,
        requires=STRINGS,
        plans=STRING_LISTS,
        features=NUMBER_MAP,
        lower_bound=NUMBER,
        resumable=BOOLEAN,
    ),
    "query": _define_event({}, start=STRING, goal=STRINGS),
    "switch": _define_event({"epsilon": NUMBER}, policy=STRING),
}
HEADER_SCHEMA = RecordSchema(
    {"problem": STRING, "epsilon": NON_NEGATIVE},
    policy=STRING,
    release=STRING,
    effort_seconds=partial(Fields.get_number, low=1e-100),
    context=NUMBER_MAP,
    estimates=NUMBER_MAP,
    chances=NUMBER_MAP,
    explore=NON_NEGATIVE,
    seed=INTEGER,
    seed_index=INTEGER,
    capacities=NUMBER_MAP,
    required=STRINGS,
    penalties=NUMBER_MAP,
    max_gap=NON_NEGATIVE,
)
CLOCK_SCHEMA = RecordSchema({"started": NUMBER, "deadline": NUMBER, "margin": NUMBER}, seconds_per_effort=NUMBER)

_METADATA_KEYS = {"op", "time", "seconds", "assumed"}  # the episode sets these; the host passes the others
_EVENT_KEYS = {key for schema in EVENT_SCHEMAS.values() for key in schema.parsers}
_JSON_ENCODER = json.JSONEncoder(separators=(",", ":"), check_circular=False)


def get_arguments(event: Mapping[str, Any]) -> Record:
    """Return the keyword arguments of the `Episode` method that is named by the `op` of `event`."""
    return {key: event[key] for key in EVENT_SCHEMAS[event["op"]].parsers if key in event and key not in _METADATA_KEYS}


class LogLine(NamedTuple):
    """A part of an episode. Only the first has a `header`, and `line_index` is None in format 1."""

    episode_id: str
    line_index: int | None
    header: Record
    events: list[Record]
    clock: Record


def encode_line(line: LogLine) -> bytes:
    """Return the JSON text of `line`, whose records are encoded already."""
    values = {VERSION_KEY: FORMAT_VERSION, "episode": line.episode_id, "line": line.line_index, **line.header}
    values |= {"events": line.events, "clock": line.clock} if line.clock else {"events": line.events}
    return _JSON_ENCODER.encode(values).encode()


def parse_line(fields: Fields) -> LogLine:
    """Validate a decoded JSON line. Raises `ArtifactError`."""
    require_known_version(fields.get_value(VERSION_KEY, int))
    events = [_parse_event(Fields(event, "events")) for event in fields.get_value("events", list)]
    header: Record = {}
    clock: Record = {}
    if any(map(fields.has_value, HEADER_SCHEMA.required)):
        header = {"context": {}, "estimates": {}} | HEADER_SCHEMA.parse_fields(fields)
        header |= {"artifact": STRING(fields, "artifact")} if fields.has_value("artifact") else {}
        fields.require_valid("seed" in header or "explore" not in header, "seed", "is missing")
    if fields.has_value("clock"):
        clock = CLOCK_SCHEMA.parse_fields(fields.get_section("clock"))
        fields.require_valid(fields.values["clock"].keys() <= CLOCK_SCHEMA.parsers.keys(), "clock", "has unknown keys")
    line_index = fields.get_value("line", int) if "line" in fields.values else None
    return LogLine(fields.get_value("episode", str), line_index, header, events, clock)


def _parse_event(fields: Fields) -> Record:
    op = fields.get_value("op", str)
    fields.require_valid(op in EVENT_SCHEMAS, "op", f"{op!r} is unknown")
    unknown = {key: value for key, value in fields.values.items() if key not in _EVENT_KEYS}
    return EVENT_SCHEMAS[op].parse_fields(fields) | unknown


def embed_policy(line: bytes, identity: str, artifact: bytes) -> bytes:
    """Return the JSON object `line` with the keys `artifact` and `artifact_of` appended."""
    return b'%b,"artifact":"%b"%b' % (line[:-1], b64encode(artifact), format_marker(identity))


def format_marker(identity: str) -> bytes:
    """Return the suffix of the line that embeds a policy. A truncated line lacks it."""
    return f',"artifact_of":"{identity}"}}'.encode()
