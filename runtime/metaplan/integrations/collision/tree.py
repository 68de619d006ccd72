"""A robot's links and joints, and the affine map from a configuration to the position of every joint."""

from collections.abc import Iterator, Mapping, Sequence, Set
from typing import NamedTuple

import numpy as np

from ...arguments import get_index
from ...errors import UsageError
from ...motion.robot import Robot
from .geometry import Floats

MIMIC_TOLERANCE = 1e-3  # between a mimic joint's measured position and that which its driver implies


class Mimic(NamedTuple):
    """A joint's position is `multiplier` × the position of the joint `driver` + `offset`."""

    driver: str
    multiplier: float
    offset: float


class Joint(NamedTuple):
    """A joint with one degree of freedom, which moves `link`. A continuous one has infinite limits."""

    name: str
    link: str
    lower: float
    upper: float
    mimic: Mimic | None = None
    default_position: float = 0.0


class KinematicTree:
    """`parents` has each link's parent, or None for the root. `joints` are in depth-first order.

    `unsupported` has the link of each joint with several degrees of freedom, by name. A configuration has
    `joint_names`; or else the joints from the root to the link `tip`; or else all, as in `compile_planner`.
    """

    def __init__(
        self,
        parents: Mapping[str, str | None],
        joints: Sequence[Joint],
        unsupported: Mapping[str, str],
        joint_names: Sequence[str] | None,
        tip: str | None,
    ) -> None:
        self.parents, self.joints, self.tip = parents, joints, tip
        self._link_indices = {link: index for index, link in enumerate(parents)}
        self._joint_indices = {joint.name: index for index, joint in enumerate(joints)}
        self._mimics = [self._resolve_mimic(joint) for joint in joints]
        chain = set(parents if tip is None else self.list_ancestors(self.validate_link(tip)))
        names = self._select_joints(chain, unsupported) if joint_names is None else self._validate_joints(joint_names)
        if not names or len(set(names)) < len(names):
            raise UsageError(f"a configuration needs at least one joint, and none twice, but has {names}")
        planned = [joints[self._joint_indices[name]] for name in names]
        self.space = Robot("", names, tuple(joint.lower for joint in planned), tuple(joint.upper for joint in planned))
        self.matrix = np.array(
            [[mimic.multiplier * (mimic.driver == name) for name in names] for mimic in self._mimics]
        )
        self._moved_links = {joint.link for joint, row in zip(joints, self.matrix) if row.any()}

    def _select_joints(self, chain: Set[str], unsupported: Mapping[str, str]) -> tuple[str, ...]:
        for name, link in unsupported.items():
            if link in chain:
                raise UsageError(f"joint {name!r} has several degrees of freedom; pass joints= without it")
        return tuple({mimic.driver: None for joint, mimic in zip(self.joints, self._mimics) if joint.link in chain})

    def _validate_joints(self, names: Sequence[str]) -> tuple[str, ...]:
        if isinstance(names, str | Set | Iterator):
            raise UsageError(f"joints must be a list of names in order, not a {type(names).__name__}")
        for name in names:
            if mimic := self.joints[get_index(name, self._joint_indices, "moving joint")].mimic:
                raise UsageError(f"joint {name!r} cannot be planned, since it mimics {mimic.driver!r}")
        return tuple(names)

    def _resolve_mimic(self, joint: Joint) -> Mimic:
        """Return the position of `joint` in terms of the independent joint that drives it, which may be itself."""
        multiplier, offset, visited = 1.0, 0.0, {joint.name}
        while mimic := joint.mimic:
            if mimic.driver not in self._joint_indices or mimic.driver in visited:
                raise UsageError(f"joint {joint.name!r} mimics {mimic.driver!r}, which is missing, fixed, or mimics it")
            multiplier, offset = multiplier * mimic.multiplier, offset + multiplier * mimic.offset
            joint = self.joints[self._joint_indices[mimic.driver]]
            visited.add(joint.name)
        return Mimic(joint.name, multiplier, offset)

    def validate_link(self, link: str) -> str:
        """Return `link`. Raise `UsageError`, with a suggestion, if the robot has no link of that name."""
        get_index(link, self._link_indices, "link")
        return link

    def list_ancestors(self, link: str) -> list[str]:
        """Return `link`, and the links from its parent to the root."""
        links = [link]
        while (parent := self.parents[links[-1]]) is not None:
            links.append(parent)
        return links

    def find_rigid_body(self, link: str) -> str | None:
        """Return the nearest link at or above `link` that is on a planned joint, or None if `link` never moves."""
        return next((ancestor for ancestor in self.list_ancestors(link) if ancestor in self._moved_links), None)

    def compute_offsets(self, positions: Mapping[str, float]) -> Floats:
        """Return each joint's position at the zero configuration, given the `positions` of joints that are not planned.

        Raise `UsageError` for a joint that is unknown or planned, or whose position contradicts the joint it mimics.
        """
        values = {joint.name: joint.default_position for joint in self.joints} | dict(positions)
        for name, position in positions.items():
            driver, multiplier, offset = self._mimics[get_index(name, self._joint_indices, "moving joint")]
            if driver in self.space.joint_names:
                raise UsageError(f"joint_positions has {name!r}, whose position is set by the configuration")
            if driver not in positions and multiplier:
                values[driver] = (position - offset) / multiplier
        values |= dict.fromkeys(self.space.joint_names, 0.0)
        offsets = np.array([mimic.multiplier * values[mimic.driver] + mimic.offset for mimic in self._mimics])
        for name, position in positions.items():
            index = self._joint_indices[name]
            driver = self._mimics[index].driver
            if abs(position - offsets[index]) > MIMIC_TOLERANCE:
                cause = f"it mimics {driver!r}, which is at {values[driver]:g} and puts it at {offsets[index]:g}"
                raise UsageError(f"joint_positions has {name!r} at {position:g}, but {cause}")
        return offsets

    def sample_positions(self, rng: np.random.Generator) -> Floats:
        """Return a random position for every joint, planned or not."""
        limits = np.nan_to_num([(joint.lower, joint.upper) for joint in self.joints], posinf=np.pi, neginf=-np.pi)
        values = dict(zip(self._joint_indices, rng.uniform(*limits.T)))
        return np.array([mimic.multiplier * values[mimic.driver] + mimic.offset for mimic in self._mimics])
