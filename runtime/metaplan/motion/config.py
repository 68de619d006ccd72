"""The settings of a motion planner, which the compiler derives from epsilon and tunes."""

from dataclasses import dataclass
from typing import Any

from ..serialization.fields import Fields

MIN_RESOLUTION = 1e-9
MAX_DIAGONAL_STEPS = 20_000  # of the resolution, across the joint limits


@dataclass(frozen=True)
class PlannerConfig:
    """`epsilon` is the path length that one check is worth, and `resolution` the longest step between checks.

    A path is optimized for length + `risk_weight` × ∫ −log P(free). After `max_attempts` such paths have collided,
    the planner falls back to RRT-Connect.
    """

    epsilon: float
    resolution: float
    risk_weight: float
    max_attempts: int

    def pack(self) -> dict[str, Any]:
        """Return its fields in an artifact."""
        return {
            "epsilon": self.epsilon,
            "resolution": self.resolution,
            "risk_weight": self.risk_weight,
            "max_attempts": self.max_attempts,
        }

    @staticmethod
    def unpack(fields: Fields) -> "PlannerConfig":
        """Invert `pack`. Raise `ArtifactError` if `fields` is invalid."""
        return PlannerConfig(
            fields.get_number("epsilon", 0),
            fields.get_number("resolution", MIN_RESOLUTION, 1e6),
            fields.get_number("risk_weight", 0, 1e6),
            fields.get_index("max_attempts", 1000),
        )
