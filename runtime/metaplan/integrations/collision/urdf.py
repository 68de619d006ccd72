"""Reads the joints and collision geometry of a URDF file, and the disabled pairs of an SRDF file."""

import os
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from math import inf, isfinite
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote
from xml.etree.ElementTree import Element, SubElement, TreeBuilder, tostring
from xml.parsers import expat

from scipy.spatial.transform import Rotation

from ...arguments import format_suggestion
from ...errors import UsageError
from ..scene import Box, Cylinder, Mesh, Pose, Shape, Sphere
from .tree import Joint, Mimic

MAX_FILE_BYTES = 64 << 20
JOINT_TYPES = ("revolute", "prismatic", "continuous", "fixed", "floating", "planar")
# Each has a list of directories, and this is the subdirectory of one that holds packages.
PACKAGE_VARIABLES = {"ROS_PACKAGE_PATH": "", "AMENT_PREFIX_PATH": "share"}


class RobotDescription(NamedTuple):
    """The first three fields are those of `KinematicTree`. Each of `shapes` has the name of its link.

    `kinematics_xml` is a URDF with no geometry, in which each of `joints` is independent and has one coordinate.
    """

    parents: dict[str, str | None]
    joints: list[Joint]
    unsupported: dict[str, str]
    shapes: list[Shape]
    kinematics_xml: str


@contextmanager
def locate_errors(location: object) -> Iterator[None]:
    """Put `location` before the message of any `UsageError`."""
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{location}: {error}") from None


def _parse_xml(path: Path) -> Element:
    """Return the <robot> element. Like ROS, allow undeclared namespace prefixes."""
    parser, builder = expat.ParserCreate(), TreeBuilder()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UsageError(f"it is over the limit of {MAX_FILE_BYTES >> 20} MB")
        parser.Parse(path.read_bytes().lstrip(), True)
    except OSError as error:
        raise UsageError(error.strerror) from None
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise UsageError(f"it is not valid XML: {error}") from None
    root = builder.close()
    if root.tag != "robot":
        raise UsageError(f"the root element is <{root.tag}>, not <robot>")
    if any(element.tag.startswith("xacro:") for element in root.iter()):
        raise UsageError("it is a xacro file; expand it with `xacro` first")
    return root


def _get_attribute(parent: Element, tag: str, key: str, default: str | None = None) -> str:
    element = parent.find(tag)
    value = default if element is None else element.get(key, default)
    if value is None:
        raise UsageError(f'it needs <{parent.tag if tag == "." else tag} {key}="..."/>')
    return value


def _get_numbers(parent: Element, tag: str, key: str, count: int = 1, default: str | None = None) -> list[float]:
    text = _get_attribute(parent, tag, key, default)
    try:
        values = [float(word) for word in text.split()]
    except ValueError:
        values = []
    if len(values) != count or not isfinite(sum(values)):
        raise UsageError(f"<{tag} {key}={text!r}> must be {'a number' if count == 1 else f'{count} numbers'}")
    return values


def read_urdf(path: Path, package_directories: Sequence[Path]) -> RobotDescription:
    """Return the robot in `path`. Raise `UsageError`, naming the link or joint, for anything invalid or unknown."""
    root, kinematics, shapes = _parse_xml(path), Element("robot", name="robot"), list[Shape]()
    links = [_get_attribute(link, ".", "name") for link in root.findall("link")]
    for names in (links, [_get_attribute(joint, ".", "name") for joint in root.findall("joint")]):
        if len(set(names)) < len(names):
            raise UsageError(f"two links or two joints are named {max(names, key=names.count)!r}")
    parents, elements = _sort_joints(root, links)
    joints, unsupported = list[Joint](), dict[str, str]()
    kinematics.extend([Element("link", name=link) for link in links])
    for link, element in elements.items():
        with locate_errors(f"joint {element.get('name')!r}"):
            kinematics.append(_simplify_joint(element))
            if element.get("type") in ("floating", "planar"):
                unsupported[element.attrib["name"]] = link
            elif element.get("type") != "fixed":
                joints.append(_read_joint(element, link))
    for link, element in zip(links, root.findall("link")):
        with locate_errors(f"link {link!r}"):
            shapes += [_read_shape(item, link, path, package_directories) for item in element.findall("collision")]
    return RobotDescription(parents, joints, unsupported, shapes, tostring(kinematics, "unicode"))


def _sort_joints(root: Element, links: Sequence[str]) -> tuple[dict[str, str | None], dict[str, Element]]:
    """Return each link's parent, and the joint above each link but the root, in depth-first order."""
    children: dict[str, list[str]] = {link: [] for link in links}
    parents, elements = dict[str, str | None](), dict[str, Element]()
    for element in root.findall("joint"):
        with locate_errors(f"joint {element.get('name')!r}"):
            parent, child = (_get_attribute(element, tag, "link") for tag in ("parent", "child"))
            for link in {parent, child} - children.keys():
                raise UsageError(f"there is no link named {link!r}{format_suggestion(link, links)}")
            if child in parents:
                raise UsageError(f"link {child!r} already has a parent")
        children[parent].append(child)
        parents[child], elements[child] = parent, element
    ordered, stack = [], [link for link in links if link not in parents][:1]
    while stack:
        ordered.append(link := stack.pop())
        stack += children[link][::-1]
    if len(ordered) < len(links):
        raise UsageError(f"the joints must form one tree, which {min(set(links) - set(ordered))!r} is not part of")
    return {link: parents.get(link) for link in ordered}, {link: elements[link] for link in ordered[1:]}


def _simplify_joint(element: Element) -> Element:
    """Return a continuous joint as revolute, so that its coordinate is the angle and not its cosine and sine."""
    joint_type = element.get("type")
    if joint_type not in JOINT_TYPES:
        raise UsageError(f"its type is {joint_type!r}, not one of {', '.join(JOINT_TYPES)}")
    joint_type = {"continuous": "revolute", "floating": "fixed", "planar": "fixed"}.get(joint_type, joint_type)
    result = Element("joint", name=element.attrib["name"], type=joint_type)
    for tag in ("parent", "child"):
        SubElement(result, tag, link=_get_attribute(element, tag, "link"))
    origin = {key: " ".join(map(repr, _get_numbers(element, "origin", key, 3, "0 0 0"))) for key in ("xyz", "rpy")}
    SubElement(result, "origin", origin)
    if joint_type != "fixed":
        if not any(axis := _get_numbers(element, "axis", "xyz", 3, "1 0 0")):
            raise UsageError("its axis is zero")
        SubElement(result, "axis", xyz=" ".join(map(repr, axis)))
        SubElement(result, "limit", lower="0", upper="0", effort="1", velocity="1")
    return result


def _read_joint(element: Element, link: str) -> Joint:
    lower, upper, mimic = -inf, inf, None
    if element.find("mimic") is not None:
        (multiplier,) = _get_numbers(element, "mimic", "multiplier", default="1")
        (offset,) = _get_numbers(element, "mimic", "offset", default="0")
        mimic = Mimic(_get_attribute(element, "mimic", "joint"), multiplier, offset)
    elif element.get("type") != "continuous":
        (lower,), (upper,) = (_get_numbers(element, "limit", key, default="0") for key in ("lower", "upper"))
        if element.find("limit") is None or lower > upper:
            raise UsageError('it needs <limit lower="..." upper="..."/>, with lower at most upper')
    return Joint(element.attrib["name"], link, lower, upper, mimic)


def _read_shape(collision: Element, link: str, urdf: Path, package_directories: Sequence[Path]) -> Shape:
    position, angles = (_get_numbers(collision, "origin", key, 3, "0 0 0") for key in ("xyz", "rpy"))
    pose, geometry = Pose(position, Rotation.from_euler("xyz", angles).as_quat()), Element("geometry")
    geometry.extend(collision.findall("geometry/*"))
    match [child.tag for child in geometry]:
        case ["box"]:
            return Box(link, _get_numbers(geometry, "box", "size", 3), pose)
        case ["sphere"]:
            return Sphere(link, _get_numbers(geometry, "sphere", "radius")[0], pose)
        case ["cylinder"]:
            (radius,), (length,) = (_get_numbers(geometry, "cylinder", key) for key in ("radius", "length"))
            return Cylinder(link, radius, length, pose)
        case ["mesh"]:
            path = resolve_mesh_path(_get_attribute(geometry, "mesh", "filename"), urdf, package_directories)
            return Mesh.from_file(link, path, pose, _get_numbers(geometry, "mesh", "scale", 3, "1 1 1"))
        case tags:
            raise UsageError(f"a <collision> needs a <geometry> with one box, cylinder, sphere or mesh, not {tags}")


def resolve_mesh_path(uri: str, urdf: Path, package_directories: Sequence[Path]) -> Path:
    """Return the file that `uri` names in `urdf`. Raise `UsageError` if it is in a package that is not found.

    A package is one of these directories, or is in one: `package_directories`, those above `urdf`, and ROS's.
    """
    if not uri.startswith("package://"):
        return urdf.parent / (unquote(uri.removeprefix("file://")) if uri.startswith("file://") else uri)
    package, _, relative_path = uri.removeprefix("package://").partition("/")
    directories = [*package_directories, *urdf.parents]
    for variable, subdirectory in PACKAGE_VARIABLES.items():
        directories += [Path(entry, subdirectory) for entry in os.environ.get(variable, "").split(os.pathsep) if entry]
    for directory in directories:
        path = (directory if directory.name == package else directory / package) / relative_path
        if path.is_file() or (path := directory / package / relative_path).is_file():
            return path
    raise UsageError(f"{uri} was not found; pass package_directories= with the directory that contains {package!r}")


def read_disabled_pairs(path: Path, links: Collection[str]) -> set[tuple[str, str]]:
    """Return the pairs of `links` that the SRDF file `path` disables. Warn of names that are not in `links`.

    An SRDF often covers optional links, such as a gripper's, and to ignore those only leaves more pairs checked.
    """
    root = _parse_xml(path)
    if root.find("link") is not None:
        raise UsageError("it has <link> elements, so it is a URDF and not an SRDF")

    def list_pairs(tag: str) -> set[tuple[str, str]]:
        pairs = {(_get_attribute(item, ".", "link1"), _get_attribute(item, ".", "link2")) for item in root.findall(tag)}
        return pairs | {(second, first) for first, second in pairs}

    defaults = [_get_attribute(element, ".", "link") for element in root.findall("disable_default_collisions")]
    enabled, disabled = list_pairs("enable_collisions"), list_pairs("disable_collisions")
    for name in {name for name, _ in enabled} - set(links):
        raise UsageError(f"<enable_collisions> has the unknown link {name!r}{format_suggestion(name, links)}")
    if unknown := sorted({*defaults, *(name for name, _ in disabled)} - set(links)):
        names = ", ".join(map(repr, unknown[:5])) + format_suggestion(unknown[0], links)
        warnings.warn(f"{path} disables collisions of links that the URDF lacks: {names}", stacklevel=3)
    return set(product(defaults, links)) - enabled | disabled
