"""Collision checkers from a URDF file, an SRDF file and a `Scene`. It needs the `pinocchio` extra."""

from collections.abc import Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pinocchio

from .collision.checker import CollisionRobot, Detector, Margins
from .collision.geometry import Floats
from .collision.inverse_kinematics import LinkState
from .collision.tree import KinematicTree
from .collision.urdf import locate_errors, read_disabled_pairs, read_urdf
from .pinocchio_detector import PinocchioDetector
from .pinocchio_geometry import create_part
from .scene import PointCloud, Scene

FilePath = str | PathLike[str]


class PinocchioRobot(CollisionRobot):
    """The robot in the file `urdf`. `create_checker(scene)` returns the `is_valid` of a scene.

    `joints` and `tip` select a configuration's joints, in the order of `compile_planner`. `package_directories` are
    searched for `package://` meshes. `padding` is the clearance, in metres, that is required from obstacles.

    The pairs of links that the file `srdf` disables are not checked. With no `srdf`, those are the adjacent links, and
    the pairs that overlap in every configuration. Raise `UsageError`, naming the file, if anything is invalid.
    """

    def __init__(
        self,
        urdf: FilePath,
        srdf: FilePath | None = None,
        *,
        joints: Sequence[str] | None = None,
        tip: str | None = None,
        package_directories: Sequence[FilePath] | FilePath = (),
        padding: float = 0.0,
    ) -> None:
        if isinstance(package_directories, str | PathLike):
            package_directories = [package_directories]
        directories = [Path(directory).absolute() for directory in package_directories]
        self.urdf, self.srdf = Path(urdf).absolute(), None if srdf is None else Path(srdf).absolute()
        with locate_errors(urdf):
            description = read_urdf(self.urdf, directories)
            tree = KinematicTree(description.parents, description.joints, description.unsupported, joints, tip)
            super().__init__(tree, list(dict.fromkeys(shape.name for shape in description.shapes)), (), padding)
        self._package_directories = directories
        self._model = model = pinocchio.buildModelFromXML(description.kinematics_xml)
        self._coordinates = np.array([model.idx_qs[model.getJointId(joint.name)] for joint in tree.joints])
        self._joint_order = np.argsort(self._coordinates)  # Pinocchio sorts a link's children by name
        self._parts = [create_part(shape, self._get_frame(shape.name), is_link=True) for shape in description.shapes]
        if self.srdf is None:
            self._disable_default_pairs()
        else:
            with locate_errors(srdf):
                self._disable_pairs(read_disabled_pairs(self.srdf, tree.parents))

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process reads the same files."""
        options = {**self._get_options(), "package_directories": self._package_directories}
        return partial(PinocchioRobot, **options), (self.urdf, self.srdf)

    def _get_frame(self, link: str) -> Any:
        return self._model.frames[self._model.getFrameId(link, pinocchio.BODY)]

    def create_detector(self, scene: Scene, margins: Margins) -> Detector:
        parts = [create_part(shape, self._get_frame(held.link)) for held in scene.held_objects for shape in held.shapes]
        shapes = [shape for shape in scene.obstacles if not isinstance(shape, PointCloud) or shape.points]
        obstacles = [create_part(shape, self._model.frames[0]) for shape in shapes]
        arguments = self._model, self._joint_order, [*self._parts, *parts], obstacles, margins, self.padding
        return PinocchioDetector(*arguments).iterate_collisions

    def compute_link_state(self, positions: Floats, link: str) -> LinkState:
        model, data, frame = self._model, self._model.createData(), self._model.getFrameId(link, pinocchio.BODY)
        axes = pinocchio.LOCAL_WORLD_ALIGNED
        jacobian = pinocchio.computeFrameJacobian(model, data, positions[self._joint_order], frame, axes)
        pose = pinocchio.updateFramePlacement(model, data, frame).homogeneous
        return pose, jacobian.reshape(6, -1)[:, self._coordinates]
