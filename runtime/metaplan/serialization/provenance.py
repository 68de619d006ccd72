"""Validation of an artifact's provenance. Unknown keys are allowed."""

from math import inf

from ..errors import ArtifactError
from .fields import Fields

MAX_DEPTH = 16


def validate_provenance(fields: Fields) -> None:
    """Raise `ArtifactError` if `fields` is not JSON data, or a key that the code reads has an invalid value."""
    _require_json_value(fields.values, "provenance")
    if "certificate" in fields.values:
        certificate = fields.get_section("certificate")
        for key in ("total", "margin", "plan_cost", "effort", "worlds", "bound", "gap"):
            certificate.get_number(key, -inf, inf)
        certificate.get_value("bound_kind", str)
        certificate.get_names("unbeaten")
    if "notes" in fields.values:
        fields.get_names("notes")
    if "regime" in fields.values:
        _require_float_pair(fields, "regime")
    if "horizon" in fields.values:
        fields.get_number("horizon", 1e-100)
    if "validation" in fields.values:
        fields.get_value("held_out", int)
        for row in map(fields.get_section("validation").get_section, fields.get_section("validation").values):
            for key in {"total", "margin", "lead", "lead_margin", *row.values}:
                row.get_number(key, -inf, inf)
    for row in (fields.get_section(key) for key in ("trained", "untrained") if key in fields.values):
        for key in ("queries", "solved"):
            row.get_value(key, int)
        for key in ("checks", "length"):
            row.require_valid(set(map(type, row.get_value(key, list))) <= {float}, key, "is not a list of floats")
    if "limits" in fields.values:
        _require_float_pair(fields, "limits")
        fields.require_valid(min(fields.values["limits"]) >= 0, "limits", "contains a negative effort")


def _require_float_pair(fields: Fields, key: str) -> None:
    fields.require_valid(list(map(type, fields.get_value(key, list))) == [float, float], key, "is not two floats")


def _require_json_value(value: object, path: str, depth: int = 0) -> None:
    """Raise `ArtifactError` unless `value` is serializable as JSON."""
    if depth > MAX_DEPTH:
        raise ArtifactError(f"{path} nests deeper than {MAX_DEPTH} levels, the limit")
    if isinstance(value, dict) and set(map(type, value)) <= {str}:
        value = list(value.values())
    if type(value) is list:
        for item in value:
            _require_json_value(item, path, depth + 1)
    elif not isinstance(value, str | int | float | None):
        raise ArtifactError(f"{path} contains a value that is not a string, number, list or map")
