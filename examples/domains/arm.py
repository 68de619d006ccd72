"""A KUKA iiwa that moves between randomly placed boxes on a shelf. It requires the "arm" extra.

MuJoCo checks collisions, on the LBR iiwa 14 R820 model in the rtb-data package. Effort is configurations checked.
"""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from math import ceil, dist, inf
from typing import Any
from xml.etree import ElementTree

import mujoco
import numpy as np
from scipy.spatial import KDTree

from metaplan import Outcome
from metaplan_compiler.utils.arrays import Floats

RESOLUTION = 0.05  # radians between the configurations that are checked along an edge
NODE_COUNT, NEIGHBOR_COUNT, GRASP_COUNT = 500, 10, 4
HOME = np.array([-1.6, 0.4, 0.0, -1.4, 0.0, 1.2, 0.0])  # over the bin
SHELF_HEIGHTS = (0.2, 0.55, 0.9)  # metres
SHELF = [((0.8, 0.0, level - 0.01), (0.17, 0.5, 0.01)) for level in (*SHELF_HEIGHTS, 1.25)]  # centres and half-sizes
SHELF += [((0.8, side, 0.62), (0.17, 0.01, 0.62)) for side in (-0.51, 0.51)]
BOX_HALF_SIZE = (0.045, 0.045, 0.08)
BOX_COUNT = 15
WRIST_OFFSET = (0.0, 0.0, 0.081)  # the end effector of `solve_inverse_kinematics`, in link_7's frame, in metres


@cache
def get_simulator() -> tuple[Any, Any]:
    model_directory = files("rtbdata") / "xacro/kuka_description/kuka_lbr_iiwa"
    robot = ElementTree.fromstring((model_directory / "urdf/lbr_iiwa_14_r820.urdf").read_text())
    for link in robot.iter("link"):
        link[:] = [element for element in link if element.tag != "visual"]
    for mesh in robot.iter("mesh"):
        mesh.set("filename", mesh.attrib["filename"].replace("package://kuka_lbr_iiwa_support", str(model_directory)))
    ElementTree.SubElement(ElementTree.SubElement(robot, "mujoco"), "compiler", strippath="false")
    spec = mujoco.MjSpec.from_string(ElementTree.tostring(robot, "unicode"))
    spec.body("link_7").add_site(name="wrist", pos=WRIST_OFFSET)
    for geom in spec.geoms:
        geom.contype, geom.conaffinity = 1, 0
    obstacle = {"type": mujoco.mjtGeom.mjGEOM_BOX, "contype": 0, "conaffinity": 1}
    for centre, size in SHELF:
        spec.worldbody.add_geom(pos=centre, size=size, **obstacle)
    for _ in range(BOX_COUNT):
        spec.worldbody.add_body(mocap=True).add_geom(size=BOX_HALF_SIZE, **obstacle)
    model = spec.compile()
    return model, mujoco.MjData(model)


def set_box_positions(boxes: Floats) -> None:
    get_simulator()[1].mocap_pos[:] = boxes


def is_free(configuration: Floats) -> bool:
    model, data = get_simulator()
    data.qpos = configuration
    mujoco.mj_kinematics(model, data)
    mujoco.mj_collision(model, data)
    return not data.ncon


def compute_joint_positions(configuration: Floats) -> Floats:
    """Return the joint positions for `configuration`, from the base to the wrist."""
    is_free(configuration)
    data = get_simulator()[1]
    return np.vstack([data.xpos[: len(HOME)], data.site_xpos])


def solve_inverse_kinematics(target: Floats, rng: np.random.Generator) -> Floats | None:
    """Return a configuration with the wrist at `target`, by damped least squares from a random start, or None."""
    model, data = get_simulator()
    configuration, jacobian = np.r_[0, HOME[1:]] + rng.normal(0, 0.35, len(HOME)), np.zeros((3, len(HOME)))
    for _ in range(40):
        error = target - compute_joint_positions(configuration)[-1]
        if error @ error < 1e-5:
            return np.asarray(configuration)
        mujoco.mj_comPos(model, data)
        mujoco.mj_jacSite(model, data, jacobian, None, model.site("wrist").id)
        step = jacobian.T @ np.linalg.solve(jacobian @ jacobian.T + 0.003 * np.eye(3), error)
        configuration = np.clip(configuration + step, *model.jnt_range.T)
    return None


def check_motion(tail: Floats, head: Floats) -> Outcome:
    """Check the configurations strictly between `tail` and `head`, in bisection order."""
    cost = compute_length(tail, head)
    steps = max(ceil(cost / RESOLUTION), 2)
    for count, configuration in enumerate(tail + _get_bisection_fractions(steps) * (head - tail), 1):
        if not is_free(configuration):
            return Outcome(inf, effort=count)
    return Outcome(cost, effort=steps - 1)


@cache
def _get_bisection_fractions(steps: int) -> Floats:
    return np.array([[step / steps] for step in sorted(range(1, steps), key=lambda step: -(step & -step))])


def compute_length(tail: Floats, head: Floats) -> float:
    return round(dist(tail.tolist(), head.tolist()), 6)


@dataclass(frozen=True)
class Roadmap:
    nodes: dict[str, Floats]
    edges: dict[str, tuple[str, str, float]]

    def list_subproblems(self) -> list[dict[str, Any]]:
        nodes = [{"name": name, "cost": 0.0} for name in self.nodes]
        edges = self.edges.items()
        return nodes + [{"name": n, "from": a, "to": b, "cost": cost, "requires": [a, b]} for n, (a, b, cost) in edges]


@cache
def build_roadmap() -> Roadmap:
    """Return a roadmap with nodes inside the empty shelf, in front of it, and towards the bin."""
    rng, points = np.random.default_rng(0), list[Floats]()
    set_box_positions(np.full((BOX_COUNT, 3), 9.0))
    while len(points) < NODE_COUNT:
        point = solve_inverse_kinematics(rng.uniform((0.4, -0.45, 0.25), (0.8, 0.45, 1.1)), rng)
        if point is not None and rng.random() < 0.25:
            point += rng.random() * (HOME - point)
        if point is not None and is_free(point):
            points.append(point)
    neighbors = KDTree(points).query(points, NEIGHBOR_COUNT + 1)[1][:, 1:].tolist()
    pairs = sorted({(min(a, b), max(a, b)) for a, others in enumerate(neighbors) for b in others})
    free_pairs = [(a, b) for a, b in pairs if check_motion(points[a], points[b]).cost < inf]
    edges = {
        f"e{index}": (f"n{a}", f"n{b}", compute_length(points[a], points[b])) for index, (a, b) in enumerate(free_pairs)
    }
    return Roadmap({f"n{index}": point for index, point in enumerate(points)}, edges)


@dataclass(frozen=True)
class Scene:
    """The boxes' positions, the offers, and each offered arc's end configurations."""

    boxes: Floats
    offers: list[dict[str, Any]]
    motions: dict[str, tuple[Floats, Floats]]


def _sample_grasps(box: Floats, rng: np.random.Generator) -> list[Floats]:
    candidates = (solve_inverse_kinematics(box - (0.13, 0, -0.04), rng) for _ in range(2 * GRASP_COUNT))
    return [grasp for grasp in candidates if grasp is not None and is_free(grasp)][:GRASP_COUNT]


def generate_scene(seed: int) -> Scene:
    """Return a query from the front of one box to that of a box on another level, with up to `GRASP_COUNT` goals."""
    rng, nodes = np.random.default_rng([seed, 2]), build_roadmap().nodes
    ends: list[tuple[str, Floats]] = []
    while not ends:
        positions = rng.uniform((0.63, -0.43), (0.85, 0.43), (BOX_COUNT, 2))
        boxes = np.c_[positions, np.resize(SHELF_HEIGHTS, BOX_COUNT) + BOX_HALF_SIZE[2]]
        set_box_positions(boxes)
        first = rng.integers(BOX_COUNT - 1)
        starts, goals = (_sample_grasps(box, rng) for box in rng.permutation(boxes[first : first + 2]))
        ends = [("start", starts[0]), *(("goal", goal) for goal in goals)] if starts and goals else []
    names, points, offers, motions = list(nodes), np.array(list(nodes.values())), [], {}
    for number, (terminal, end) in enumerate(ends):
        for node in (names[index] for index in np.argsort(np.linalg.norm(points - end, axis=1))[: NEIGHBOR_COUNT - 2]):
            name = f"c{number}-{node}"
            offers.append(
                {"name": name, "cost": compute_length(end, nodes[node]), "ends": (terminal, node), "requires": [node]}
            )
            motions[name] = end, nodes[node]
    return Scene(boxes, offers, motions)


def get_offers(instance: Scene) -> list[dict[str, Any]]:
    return instance.offers


def solve_subproblem(instance: Scene, name: str) -> Outcome:
    """Check a node, an edge or an offered arc, against the boxes of the latest `set_box_positions` call."""
    graph = build_roadmap()
    if name in graph.nodes:
        return Outcome(0.0 if is_free(graph.nodes[name]) else inf, effort=1)
    if name in graph.edges:
        return check_motion(graph.nodes[graph.edges[name][0]], graph.nodes[graph.edges[name][1]])
    return check_motion(*instance.motions[name])
