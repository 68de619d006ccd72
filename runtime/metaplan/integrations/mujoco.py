"""Collision checkers from a MuJoCo model and a `Scene`. It needs the `mujoco` extra."""

from collections.abc import Sequence
from functools import partial
from math import inf
from os import PathLike, fspath
from pathlib import Path
from threading import Lock
from typing import Any

import mujoco
import numpy as np

from ..errors import UsageError
from .collision.checker import CollisionRobot, Detector, Margins, Pair
from .collision.geometry import Floats
from .collision.inverse_kinematics import LinkState
from .collision.tree import Joint, KinematicTree, Mimic
from .collision.urdf import locate_errors
from .mujoco_detector import MujocoDetector, configure_geom
from .scene import Scene

SCALAR_JOINT_TYPES = (mujoco.mjtJoint.mjJNT_HINGE, mujoco.mjtJoint.mjJNT_SLIDE)
MIN_INERTIA = 1e-3  # of every body, since one that moves does not compile without it
MIN_CONSTRAINT_GRADIENT = 1e-6


class MujocoRobot(CollisionRobot):
    """The robot in `model`: an MJCF or URDF file, or an `MjSpec`, which is copied. A link is a body or a site.

    `joints`, `tip` and `padding` are as for `PinocchioRobot`. Bodies outside the trees of the planned joints are
    obstacles. Every geom is checked unless its contype and conaffinity are both 0, and its margin is ignored.

    The pairs of links that are not checked are those in <exclude>, adjacent ones, and those that overlap in every
    configuration, unless they are in a <pair>. Raise `UsageError` if anything is invalid.
    """

    def __init__(
        self, model: Any, *, joints: Sequence[str] | None = None, tip: str | None = None, padding: float = 0.0
    ) -> None:
        is_file = isinstance(model, str | PathLike)
        if not is_file and not isinstance(model, mujoco.MjSpec):
            cause = f"model must be a file or an MjSpec, not a {type(model).__name__}"
            raise UsageError(f"{cause}, since obstacles cannot be added to a compiled model")
        self._source, self._lock = Path(model).absolute() if is_file else model.copy(), Lock()
        with locate_errors(model if is_file else f"model {model.modelname!r}"):
            self._spec, self._model = _load_model(self._source)
            tree = _build_tree(self._model, joints, tip)
            _reject_constraints(self._model, tree)
            self._geom_owners, links, fixtures = _classify_geoms(self._model, tree)
            super().__init__(tree, links, fixtures, padding)
        self._data = mujoco.MjData(self._model)
        self._addresses, self._dofs = (
            np.array([addresses[self._model.joint(joint.name).id] for joint in tree.joints])
            for addresses in (self._model.jnt_qposadr, self._model.jnt_dofadr)
        )
        explicit = {frozenset((self._geom_owners[a], self._geom_owners[b])) for a, b in _list_pairs(self._model)}
        required = {pair: margin for pair, margin in self._margins.items() if frozenset(pair) in explicit}
        excluded: list[Pair] = [(exclude.bodyname1, exclude.bodyname2) for exclude in self._spec.excludes]
        self._prepare_spec()
        self._disable_pairs([*excluded, *self._list_world_exclusions(excluded)])
        self._disable_default_pairs()
        self._margins |= required

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process reads the same files. An `MjSpec` cannot be pickled, so it is sent as MJCF."""
        source, options = self._source, self._get_options()
        if isinstance(source, Path):
            return partial(MujocoRobot, **options), (source,)
        with self._lock:
            source.compiler.fusestatic = False
            source.compile()
            return partial(_restore_robot, **options), (source.to_xml(), dict(source.assets), source.modelfiledir)

    def _list_world_exclusions(self, excluded: Sequence[Pair]) -> list[Pair]:
        """Return the pairs in `excluded` that have the world body, with the names of its geoms instead."""
        names = [name for name in self._fixtures if name not in self.tree.parents]
        return [(body, name) for pair in excluded if "world" in pair for body in pair for name in names]

    def _prepare_spec(self) -> None:
        """Replace the model's filters and margins, which are tuned for simulation."""
        spec = self._spec
        spec.compiler.discardvisual = True  # for each scene's compile
        for geom in spec.geoms:
            owner = self._geom_owners[self._model.geom(geom.name).id]
            if owner is not None:
                configure_geom(geom, None if owner in self._links else self.padding)
        self._owners_by_name = {self._model.geom(index).name: name for index, name in enumerate(self._geom_owners)}
        for element in (*spec.pairs, *spec.excludes, *spec.keys):
            spec.delete(element)

    def create_detector(self, scene: Scene, margins: Margins) -> Detector:
        with self._lock:
            spec = self._spec.copy()
        joint_names = [joint.name for joint in self.tree.joints]
        return MujocoDetector(spec, self._owners_by_name, joint_names, scene, margins, self.padding).iterate_collisions

    def compute_link_state(self, positions: Floats, link: str) -> LinkState:
        model, data, body = self._model, self._data, self._model.body(link).id
        pose, jacobian = np.eye(4), np.zeros((6, model.nv))
        with self._lock:
            data.qpos[self._addresses] = positions
            mujoco.mj_kinematics(model, data)
            mujoco.mj_comPos(model, data)
            mujoco.mj_jacBody(model, data, jacobian[:3], jacobian[3:], body)
            pose[:3, :3], pose[:3, 3] = data.xmat[body].reshape(3, 3), data.xpos[body]
        return pose, jacobian[:, self._dofs]


def _restore_robot(xml: str, assets: dict[str, bytes], directory: str, **options: Any) -> MujocoRobot:
    spec = mujoco.MjSpec.from_string(xml)
    spec.assets, spec.modelfiledir = assets, directory
    return MujocoRobot(spec, **options)


def _load_model(source: Any) -> tuple[Any, Any]:
    """Return a spec and its model, in which every body, joint and geom has a name, and each named site is a body."""
    try:
        spec = mujoco.MjSpec.from_file(fspath(source)) if isinstance(source, Path) else source.copy()
        spec.compiler.fusestatic = spec.compiler.discardvisual = False
        spec.compiler.boundmass = spec.compiler.boundinertia = MIN_INERTIA
        spec.option.disableflags = spec.option.enableflags = 0
        spec.option.jacobian = mujoco.mjtJacobian.mjJAC_DENSE
        for noun, elements in (("body", spec.bodies), ("joint", spec.joints), ("geom", spec.geoms)):
            for index, element in enumerate(elements):
                element.name = element.name or f"{noun} {index}"
        model = spec.compile()
        for site in map(model.site, range(model.nsite)):
            if site.name and spec.body(site.name) is None:
                spec.body(model.body(site.bodyid[0]).name).add_body(name=site.name, pos=site.pos, quat=site.quat)
        return spec, spec.compile()
    except ValueError as error:
        raise UsageError(str(error).strip()) from None


def _list_pairs(model: Any) -> list[tuple[int, int]]:
    return list(zip(model.pair_geom1.tolist(), model.pair_geom2.tolist()))


def _read_mimics(model: Any) -> dict[int, Mimic]:
    """Return the linear joint equalities, by the index of the dependent joint."""
    mimics = {}
    for index in np.flatnonzero((model.eq_type == mujoco.mjtEq.mjEQ_JOINT) & model.eq_active0):
        dependent, driver, coefficients = model.eq_obj1id[index], model.eq_obj2id[index], model.eq_data[index]
        if driver >= 0 and not coefficients[2:5].any() and dependent not in mimics:
            references = model.qpos0[model.jnt_qposadr[[dependent, driver]]]
            offset = references[0] + coefficients[0] - coefficients[1] * references[1]
            mimics[int(dependent)] = Mimic(model.joint(driver).name, float(coefficients[1]), float(offset))
            model.eq_active0[index] = False
    return mimics


def _build_tree(model: Any, joint_names: Sequence[str] | None, tip: str | None) -> KinematicTree:
    names = [model.body(index).name for index in range(model.nbody)]
    parents = {name: names[model.body_parentid[index]] if index else None for index, name in enumerate(names)}
    joints, unsupported, mimics = [], {}, _read_mimics(model)
    for index in range(model.njnt):
        name, link = model.joint(index).name, names[model.jnt_bodyid[index]]
        if mujoco.mjtJoint(model.jnt_type[index]) in SCALAR_JOINT_TYPES:
            lower, upper = model.jnt_range[index].tolist() if model.jnt_limited[index] else (-inf, inf)
            reference = float(model.qpos0[model.jnt_qposadr[index]])
            joints.append(Joint(name, link, lower, upper, mimics.get(index), reference))
        else:
            unsupported[name] = link
    return KinematicTree(parents, joints, unsupported, joint_names, tip)


def _reject_constraints(model: Any, tree: KinematicTree) -> None:
    """Raise `UsageError` if an equality constrains a planned joint. Mimics and welds to mocap targets are exempt."""
    data = mujoco.MjData(model)
    mujoco.mj_fwdPosition(model, data)
    planned = [model.joint(joint.name).id for joint, row in zip(tree.joints, tree.matrix) if row.any()]
    gradients = np.abs(data.efc_J.reshape(-1, model.nv)[: data.ne, model.jnt_dofadr[planned]])
    for index, gradient in zip(data.efc_id, gradients):
        kind, objects = mujoco.mjtEq(model.eq_type[index]), [model.eq_obj1id[index], model.eq_obj2id[index]]
        if kind == mujoco.mjtEq.mjEQ_WELD:
            is_site = model.eq_objtype[index] == mujoco.mjtObj.mjOBJ_SITE
            if (model.body_mocapid[model.site_bodyid[objects] if is_site else objects] >= 0).any():
                continue
        if gradient.max() > MIN_CONSTRAINT_GRADIENT or (kind == mujoco.mjtEq.mjEQ_JOINT and {*objects} & {*planned}):
            label = model.equality(index).name or int(index)
            raise UsageError(f"equality {label!r} constrains a planned joint, and is not linear between two joints")


def _classify_geoms(model: Any, tree: KinematicTree) -> tuple[list[str | None], list[str], list[str]]:
    """Return each geom's link or fixture, or None if it is only visual; and the names of the links and the fixtures."""
    if (model.flex_contype | model.flex_conaffinity).any():
        raise UsageError("it has a flex that collides, which is not supported; give its shape as a Mesh in the Scene")
    roots = {model.body_rootid[model.body(joint.link).id] for joint, row in zip(tree.joints, tree.matrix) if row.any()}
    paired = {index for pair in _list_pairs(model) for index in pair}
    owners, links, fixtures = list[str | None](), dict[str, None](), dict[str, None]()
    for index, body in enumerate(model.geom_bodyid):
        name = model.geom(index).name
        name = model.body(body).name if body or name in tree.parents else name
        if model.geom_contype[index] or model.geom_conaffinity[index] or index in paired:
            (links if model.body_rootid[body] in roots else fixtures)[name] = None
            owners.append(name)
        else:
            owners.append(None)
    return owners, list(links), list(fixtures)
