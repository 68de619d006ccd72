"""What a policy was compiled to minimise."""

from math import inf
from typing import NamedTuple

from ..serialization.fields import Fields

KINDS = ("linear", "exponential", "deadline", "custom")
_STORED_KEYS = (  # in the order of the fields
    *("kind", "epsilon", "failure_cost", "maximise", "seconds_per_effort"),
    *("clocked", "deadline", "cost_scale", "effort_scale", "moving"),
)


class Objective(NamedTuple):
    """What the runtime needs of an objective; docs/problem-files.md defines the kinds.

    `seconds_per_effort` is None where it is unknown. Efforts are `clocked` if training measured them on the clock.
    """

    kind: str
    epsilon: float
    failure_cost: float | None = None
    maximise: bool = False
    seconds_per_effort: float | None = None
    clocked: bool = False
    deadline: float = inf
    cost_scale: float = 1.0
    effort_scale: float = 1.0
    moving: bool = False

    @property
    def price(self) -> float:
        """The plan cost that one unit of effort is worth."""
        return self.epsilon * self.cost_scale / self.effort_scale

    def pack(self) -> dict[str, object]:
        """Return the values by stored key."""
        return dict(zip(_STORED_KEYS, self, strict=True))

    @staticmethod
    def unpack(fields: Fields) -> "Objective":
        """Invert `pack`; raise `ArtifactError` if `fields` is invalid."""
        kind, clocked = fields.get_value("kind", str), fields.get_value("clocked", bool)
        fields.require_valid(kind in KINDS, "kind", f"{kind!r} is unknown to this release")
        has_rate = clocked or fields.has_value("seconds_per_effort")
        return Objective(
            kind,
            fields.get_number("epsilon", 0),
            failure_cost=fields.get_number("failure_cost") if fields.has_value("failure_cost") else None,
            maximise=fields.get_value("maximise", bool),
            seconds_per_effort=fields.get_number("seconds_per_effort", 1e-100) if has_rate else None,
            clocked=clocked,
            deadline=fields.get_number("deadline", 0, inf),
            cost_scale=fields.get_number("cost_scale", 1e-50, 1e50),
            effort_scale=fields.get_number("effort_scale", 1e-50, 1e50),
            moving=fields.get_value("moving", bool),
        )
