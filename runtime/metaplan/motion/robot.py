"""A robot's joint limits and kinematics, as immutable data."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from math import hypot, inf, isinf, pi
from typing import Any

from ..arguments import validate_number
from ..errors import UsageError
from ..kernels.arrays import to_doubles, to_ints
from ..kernels.motion.kinematics import Kinematics
from ..serialization.fields import Fields, pack_array

Configuration = tuple[float, ...]

MAX_JOINTS = 64
MAX_FRAMES = 256  # of moving joints, mimics included, and of feature vectors
MAX_POSITION = 1e6  # of a joint, and of a link's offset
MIN_RATE_LIMIT = 1e-9  # of a joint's velocity or acceleration
LIMIT_TOLERANCE = 1e-4  # limits in URDF files are rounded


def _is_sequence(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | Set) and getattr(value, "ndim", 1) > 0


@dataclass(frozen=True)
class Robot:
    """A continuous joint has infinite limits. With no URDF, the fields from `joints` on are empty.

    `joints` to `vectors` are the arguments of `Kinematics`. `max_velocities` is infinite where the URDF has no limit.
    """

    name: str
    joint_names: tuple[str, ...]
    lower: Configuration
    upper: Configuration
    joints: tuple[int, ...] = ()
    placements: tuple[float, ...] = ()
    multipliers: tuple[float, ...] = ()
    vectors: tuple[int, ...] = ()
    max_velocities: tuple[float, ...] = ()

    def create_kinematics(self) -> Kinematics:
        """Return a new workspace for forward kinematics."""
        placements, multipliers = to_doubles(self.placements), to_doubles(self.multipliers)
        return Kinematics(len(self.lower), to_ints(self.joints), placements, multipliers, to_ints(self.vectors))

    def validate_configuration(self, values: Any, label: str) -> Configuration:
        """Return `values` as floats. Raise `UsageError`, naming `label`, unless there is a number for each joint."""
        names = self.joint_names
        if hasattr(values, "keys") and list(values.keys()) == list(range(len(values))):  # a pandas row with no names
            values = [values[index] for index in range(len(values))]
        elif hasattr(values, "keys"):
            if unknown := set(values.keys()) ^ set(names):
                raise UsageError(
                    f"{label} must name exactly the joints {', '.join(names)}; see {min(map(str, unknown))!r}"
                )
            values = [values[name] for name in names]
        if not _is_sequence(values):
            raise UsageError(f"{label} must be a sequence of {len(names)} joint positions, not {values!r:.80}")
        if len(values) != len(names):
            raise UsageError(f"{label} has {len(values)} values, and the robot {len(names)} joints: {', '.join(names)}")
        pairs = zip(values, names)
        return tuple([validate_number(value, label, -MAX_POSITION, MAX_POSITION, of=name) for value, name in pairs])

    def validate_goals(self, goal: Any) -> list[Configuration]:
        """Return the configurations of `goal`, which is one or a list of them. Raise `UsageError` if one is invalid."""
        if hasattr(goal, "iterrows"):  # a pandas table
            goal = [row for _, row in goal.iterrows()]
        if _is_sequence(goal) and not hasattr(goal, "keys") and _is_sequence(next(iter(goal), ())):
            return [self.validate_configuration(values, f"goal[{index}]") for index, values in enumerate(goal)]
        return [self.validate_configuration(goal, "goal")]

    def is_within_limits(self, configuration: Configuration) -> bool:
        """Return whether `configuration` is within `LIMIT_TOLERANCE` of the joint limits."""
        triples = zip(self.lower, configuration, self.upper)
        return all(low - LIMIT_TOLERANCE <= value <= high + LIMIT_TOLERANCE for low, value, high in triples)

    def compute_bounds(self, ends: Sequence[Configuration]) -> tuple[Configuration, Configuration]:
        """Return finite lower and upper bounds that contain `ends`. A continuous joint gets half a turn beyond them."""
        columns = list(zip(*ends))
        lower = [min(values) - pi if isinf(low) else min(low, *values) for low, values in zip(self.lower, columns)]
        upper = [max(values) + pi if isinf(high) else max(high, *values) for high, values in zip(self.upper, columns)]
        return tuple(lower), tuple(upper)

    def compute_diagonal(self) -> float:
        """Return the distance between the lower and the upper limits. A continuous joint counts as one turn."""
        return hypot(*(2 * pi if isinf(low) else high - low for low, high in zip(self.lower, self.upper)))

    def pack(self) -> dict[str, Any]:
        """Return its fields in an artifact."""
        return {
            "name": self.name,
            "joint_names": self.joint_names,
            "lower": pack_array("d", self.lower),
            "upper": pack_array("d", self.upper),
            "joints": pack_array("i", self.joints),
            "placements": pack_array("d", self.placements),
            "multipliers": pack_array("d", self.multipliers),
            "vectors": pack_array("i", self.vectors),
            "max_velocities": pack_array("d", self.max_velocities) or None,
        }

    @staticmethod
    def unpack(fields: Fields) -> "Robot":
        """Invert `pack`. Raise `ArtifactError` if `fields` is invalid."""
        names = fields.get_names("joint_names")
        fields.require_valid(0 < len(names) <= MAX_JOINTS, "joint_names", f"must have 1 to {MAX_JOINTS} names")
        lower = fields.get_array("lower", "d", len(names), -inf, MAX_POSITION)
        upper = fields.get_array("upper", "d", len(names), -MAX_POSITION, inf)
        for low, high in zip(lower, upper):
            is_valid = -MAX_POSITION <= low <= high <= MAX_POSITION or (low, high) == (-inf, inf)
            fields.require_valid(is_valid, "lower", "and upper are not the limits of a joint")
        has_velocities = fields.has_value("max_velocities")
        robot = Robot(
            fields.get_value("name", str),
            names,
            tuple(lower),
            tuple(upper),
            tuple(fields.get_array("joints", "i")),
            tuple(fields.get_array("placements", "d", None, -MAX_POSITION, MAX_POSITION)),
            tuple(fields.get_array("multipliers", "d", None, -MAX_POSITION, MAX_POSITION)),
            tuple(fields.get_array("vectors", "i")),
            tuple(fields.get_array("max_velocities", "d", len(names), MIN_RATE_LIMIT) if has_velocities else ()),
        )
        is_small = max(len(robot.multipliers), len(robot.vectors) // 3) <= MAX_FRAMES
        fields.require_valid(is_small and len(robot.vectors) % 3 == 0, "vectors", "or joints has an invalid length")
        try:
            robot.create_kinematics()
        except ValueError:
            fields.require_valid(False, "joints", "and vectors do not describe a kinematic tree")
        return robot
