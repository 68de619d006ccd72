"""A robot with collision geometry, and its checker for one scene. A subclass supplies the collision library."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import combinations, product
from math import dist, isfinite
from threading import local
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ...arguments import get_index, validate_count, validate_number
from ...errors import UsageError
from ...motion.robot import Configuration
from ..scene import MAX_LENGTH, Pose, Scene
from .geometry import Floats, to_matrix
from .inverse_kinematics import LinkState, solve_pose
from .tree import KinematicTree

MAX_CACHED_DETECTORS = 4  # in each thread
OVERLAP_SAMPLE_COUNT = 1000  # a pair of links that collides in this many random configurations overlaps by design
ATTEMPTS_PER_GOAL, MIN_ATTEMPTS = 8, 40
MIN_GOAL_DISTANCE = 0.1  # in joint space, between solutions that count as distinct

Pair = tuple[str, str]
Margins = Mapping[Pair, float]  # the pairs to check, and the distance under which each collides
Detector = Callable[[Floats], Iterator[Pair]]  # yields the colliding pairs, given the position of every joint


class CollisionRobot(ABC):
    """A robot with collision geometry. `joint_names`, `lower` and `upper` describe a configuration.

    `links` are the robot's links that have geometry, and `fixtures` the other bodies of its model that do.
    """

    def __init__(self, tree: KinematicTree, links: Sequence[str], fixtures: Sequence[str], padding: float) -> None:
        self.tree, self.padding = tree, validate_number(padding, "padding", 0, MAX_LENGTH)
        self.joint_names, self.lower, self.upper = tree.space.joint_names, tree.space.lower, tree.space.upper
        self._links, self._fixtures = links, fixtures
        bodies = {link: tree.find_rigid_body(link) for link in links}
        if not any(bodies.values()):
            raise UsageError("no link that the planned joints move has collision geometry")
        self._margins = {pair: 0.0 for pair in combinations(links, 2) if bodies[pair[0]] != bodies[pair[1]]}
        self._margins |= {pair: self.padding for pair in product(links, fixtures) if bodies[pair[0]]}

    @abstractmethod
    def create_detector(self, scene: Scene, margins: Margins) -> Detector:
        """Return the library's collision query for the pairs in `margins`. One thread uses it."""

    @abstractmethod
    def compute_link_state(self, positions: Floats, link: str) -> LinkState:
        """Return the pose of `link` at the `positions` of all joints, and its Jacobian with respect to those."""

    def _get_options(self) -> dict[str, Any]:
        """Return the keyword arguments that every subclass takes, for pickling."""
        return {"joints": self.joint_names, "tip": self.tree.tip, "padding": self.padding}

    def _list_adjacent_pairs(self) -> list[Pair]:
        """Return each link with its nearest ancestor that has geometry, unless several joints are between them."""
        pairs, jointed_links = [], {joint.link for joint in self.tree.joints}
        for link in self._links:
            chain = self.tree.list_ancestors(link)
            length = next((index for index, name in enumerate(chain) if index and name in self._links), 0)
            if length and len(jointed_links.intersection(chain[:length])) <= 1:
                pairs.append((link, chain[length]))
        return pairs

    def _disable_pairs(self, pairs: Collection[Pair]) -> None:
        self._margins = _remove_pairs(self._margins, pairs)

    def _disable_default_pairs(self) -> None:
        """Disable the adjacent pairs, and those that always overlap."""
        self._disable_pairs(self._list_adjacent_pairs())
        rng, pairs = np.random.default_rng(0), set(self._margins)
        detector = self.create_detector(Scene(), dict.fromkeys(self._margins, 0.0))
        for _ in range(OVERLAP_SAMPLE_COUNT):
            pairs.intersection_update(detector(self.tree.sample_positions(rng)))
            if not pairs:
                return
        self._disable_pairs(pairs)

    def create_checker(self, scene: Scene | None = None) -> "SceneChecker":
        """Return the checker of `scene`, by default an empty one. Raise `UsageError` if it has an unknown name."""
        if not isinstance(scene, Scene | None):
            raise UsageError(f"scene must be a Scene, not a {type(scene).__name__}")
        scene = scene or Scene()
        self._validate_names(scene)
        return SceneChecker(self, scene)

    def _validate_names(self, scene: Scene) -> None:
        names = dict.fromkeys([*self.tree.parents, *self._fixtures], 0)
        for shapes in (scene.obstacles, *(held.shapes for held in scene.held_objects)):
            if repeated := [shape.name for shape in shapes if shape.name in names]:
                raise UsageError(f"{repeated[0]!r} names more than one of a link, an obstacle and a held object")
            names |= {shape.name: 0 for shape in shapes}
        for held in scene.held_objects:
            for link in (held.link, *held.touch_links):
                self.tree.validate_link(link)
        for pair in scene.allowed_contacts:
            for name in pair:
                get_index(name, names, "link or object")

    def compute_margins(self, scene: Scene) -> Margins:
        """Return the pairs of names to check in `scene`. Padding applies between the robot and its surroundings."""
        obstacles, margins = dict.fromkeys(shape.name for shape in scene.obstacles), dict(self._margins)
        moving, allowed = list(self._links), [(first, second) for first, second in scene.allowed_contacts]
        for held in scene.held_objects:
            names = list(dict.fromkeys(shape.name for shape in held.shapes))
            margins |= dict.fromkeys(product(moving, names), 0.0)
            margins |= dict.fromkeys(product(names, self._fixtures), self.padding)
            allowed += product((held.link, *held.touch_links), names)
            moving += names
        return _remove_pairs(margins | dict.fromkeys(product(moving, obstacles), self.padding), allowed)


def _remove_pairs(margins: Margins, pairs: Collection[Pair]) -> dict[Pair, float]:
    removed = {*pairs, *(pair[::-1] for pair in pairs)}
    return {pair: margin for pair, margin in margins.items() if pair not in removed}


class SceneChecker:
    """The `is_valid` of `robot` in `scene`. It can be pickled, and threads can share it.

    Its first check builds the collision library's data, which is kept for the last few checkers that a thread used.
    """

    def __init__(self, robot: CollisionRobot, scene: Scene) -> None:
        self.robot, self.scene = robot, scene
        self._matrix, self._offsets = robot.tree.matrix, robot.tree.compute_offsets(scene.joint_positions)

    def __call__(self, configuration: Sequence[float]) -> bool:
        """Return whether `configuration` is free of collisions. Joint limits are left to the planner."""
        return self.find_collision(configuration) is None

    def find_collision(self, configuration: Sequence[float]) -> Pair | None:
        """Return the names of a pair that collides at `configuration`, or None. Raise `UsageError` if it is invalid."""
        return next(_detectors.load(self)(self._compute_positions(configuration)), None)

    def _compute_positions(self, configuration: Sequence[float] | Floats) -> Floats:
        try:
            if type(configuration) in (tuple, list, np.ndarray) and isfinite(sum(configuration)):
                positions: Floats = self._matrix.dot(configuration) + self._offsets
                if positions.ndim == 1:
                    return positions
        except (TypeError, ValueError):
            pass
        return self._compute_positions(self.robot.tree.space.validate_configuration(configuration, "configuration"))

    def _compute_state(self, configuration: Sequence[float] | Floats, link: str) -> LinkState:
        pose, jacobian = self.robot.compute_link_state(self._compute_positions(configuration), link)
        return pose, jacobian @ self._matrix

    def _choose_link(self, link: str | None) -> str:
        link = self.robot.tree.tip if link is None else link
        if link is None:
            raise UsageError("pass link=, or create the robot with tip=")
        return self.robot.tree.validate_link(link)

    def compute_pose(self, configuration: Sequence[float], link: str | None = None) -> Pose:
        """Return the pose of `link`, by default the robot's tip, at `configuration`."""
        matrix, _ = self._compute_state(configuration, self._choose_link(link))
        return Pose(matrix[:3, 3].tolist(), Rotation.from_matrix(matrix[:3, :3]).as_quat())

    def solve_goals(
        self,
        pose: Pose,
        count: int = 8,
        link: str | None = None,
        seed: int = 0,
        *,
        start: Sequence[float] | None = None,
    ) -> list[Configuration]:
        """Return up to `count` distinct valid configurations at which `link`, by default the tip, is at `pose`.

        The first search begins at `start`, if given, and the others at random configurations from `seed`. The list is
        empty if none finds a solution that is free of collisions. Raise `UsageError` if an argument is invalid.
        """
        count, seed = validate_count(count, "count", "solve_goals"), validate_count(seed, "seed", "solve_goals")
        goals: list[Configuration] = []
        for goal in self._iterate_solutions(pose, link, seed, start, max(MIN_ATTEMPTS, ATTEMPTS_PER_GOAL * count)):
            if len(goals) < count and all(dist(goal, other) >= MIN_GOAL_DISTANCE for other in goals) and self(goal):
                goals.append(goal)
            if len(goals) == count:
                break
        return goals

    def diagnose_goal(self, pose: Pose, link: str | None = None) -> str:
        """Return why `solve_goals` finds nothing for `pose`: it is out of reach, or which pair collides most often."""
        pairs = Counter(map(self.find_collision, self._iterate_solutions(pose, link, 0, None, MIN_ATTEMPTS)))
        if not pairs:
            return "the pose is out of reach"
        if None in pairs:
            return "the pose has a valid configuration, which another seed may find"
        return "{!r} collides with {!r} at the pose".format(*pairs.most_common(1)[0][0] or ())

    def _iterate_solutions(
        self, pose: Pose, link: str | None, seed: int, start: Sequence[float] | None, attempt_count: int
    ) -> Iterator[Configuration]:
        """Yield the result of each of `attempt_count` searches that reaches `pose`, whether or not it collides."""
        if not isinstance(pose, Pose):
            raise UsageError(f"pose must be a Pose, not {pose!r:.80}")
        space, name, target = self.robot.tree.space, self._choose_link(link), to_matrix(pose)
        center = [0.0] * len(space.lower) if start is None else space.validate_configuration(start, "start")
        bounds = space.compute_bounds([tuple(np.clip(center, space.lower, space.upper))])
        initials = np.random.default_rng(seed)
        is_unrelated = ~self._compute_state(center, name)[1].any(axis=0)  # such as the joints of a second arm
        for attempt in range(attempt_count):
            is_kept = start is not None and (is_unrelated | (attempt == 0))
            initial = np.where(is_kept, np.clip(center, *bounds), initials.uniform(*bounds))
            if goal := solve_pose(lambda values: self._compute_state(values, name), target, initial, bounds):
                yield goal


def _create_detector(checker: SceneChecker) -> Detector:
    return checker.robot.create_detector(checker.scene, checker.robot.compute_margins(checker.scene))


class _DetectorCache(local):
    """A detector takes megabytes and has mutable state, and training keeps hundreds of checkers."""

    def __init__(self) -> None:
        self.load = lru_cache(MAX_CACHED_DETECTORS)(_create_detector)


_detectors = _DetectorCache()
