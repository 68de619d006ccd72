"""Reads the joints of a URDF file."""

import io
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder, tostring
from xml.parsers import expat

import numpy as np

from metaplan.compiler_api import MAX_POSITION, format_suggestion

from ..utils.errors import ProblemError

MAX_FILE_BYTES, MAX_FILE_JOINTS = 64 << 20, 10_000
MOVING_TYPES = ("revolute", "prismatic", "continuous")
JOINT_TYPES = (*MOVING_TYPES, "fixed", "floating", "planar")

Joint = Any  # a `yourdfpy.Joint`


def read_urdf(path: Path) -> tuple[str, list[Joint]]:
    """Return the robot's name, and its joints in depth-first order. Raise `ProblemError` if they are not a tree."""
    root = _parse_xml(path)
    if root.tag != "robot":
        raise ProblemError(f"{path}: the root element is <{root.tag}>, and a URDF's is <robot>")
    if any(element.tag.startswith("xacro:") for element in root.iter()):
        raise ProblemError(f"{path} is a xacro file; expand it with `xacro {path.name} > robot.urdf`")
    elements = root.findall("joint")
    if not 0 < len(elements) <= MAX_FILE_JOINTS:
        raise ProblemError(f"{path} has {len(elements)} joints, and must have 1 to {MAX_FILE_JOINTS:,}")
    joints = [_parse_joint(element, path) for element in elements]
    links, names, children = {link.get("name", "") for link in root.findall("link")}, set(), dict[str, list[Joint]]()
    for joint in joints:
        if joint.name in names:
            raise ProblemError(f"{path}: two joints are named {joint.name!r}")
        for link in {joint.parent, joint.child} - links:
            cause = f"there is no link named {link!r}{format_suggestion(link, links)}"
            raise ProblemError(f"{path}, joint {joint.name!r}: {cause}")
        names.add(joint.name)
        children.setdefault(joint.parent, []).append(joint)
    child_links = {joint.child for joint in joints}
    ordered, stack = [], [joint for link in children if link not in child_links for joint in children[link]][::-1]
    root_count = len({joint.parent for joint in stack})
    while stack:
        ordered.append(joint := stack.pop())
        stack += children.pop(joint.child, [])[::-1]
    if root_count != 1 or not len(ordered) == len(child_links) == len(joints):
        raise ProblemError(f"{path}: the joints must form one tree, in which each link but the root has one parent")
    return root.get("name") or path.stem, ordered


def _parse_xml(path: Path) -> Element:
    """Parse strictly, as yourdfpy would repair a truncated file. Like ROS, allow undeclared namespace prefixes."""
    parser, builder = expat.ParserCreate(), TreeBuilder()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ProblemError(f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MB")
        parser.Parse(path.read_bytes().lstrip(), True)
    except OSError as error:
        raise ProblemError(f"{path}: {error.strerror}") from None
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise ProblemError(f"{path} is not valid XML: {error}") from None
    return builder.close()


def _parse_joint(element: Element, path: Path) -> Joint:
    from yourdfpy import URDF

    location = f"{path}, joint {element.get('name')!r}"
    if "name" not in element.attrib or element.find("parent[@link]") is None or element.find("child[@link]") is None:
        raise ProblemError(f'{location}: a joint needs a name, <parent link="..."/> and <child link="..."/>')
    if element.get("type") not in JOINT_TYPES:
        raise ProblemError(f"{location}: its type is {element.get('type')!r}, not one of {', '.join(JOINT_TYPES)}")
    for tag, key in (("origin", "xyz"), ("origin", "rpy"), ("axis", "xyz")):
        for child in element.findall(f"{tag}[@{key}]"):
            if len(child.attrib[key].split()) != 3:
                raise ProblemError(f"{location}: <{tag} {key}={child.attrib[key]!r}> must be three numbers")
    document = io.BytesIO(b'<robot name="">%s</robot>' % tostring(element))
    try:
        (joint,) = URDF.load(document, build_scene_graph=False, load_meshes=False).robot.joints
    except ValueError as error:
        raise ProblemError(f"{location}: {error}") from None
    joint.origin = np.eye(4) if joint.origin is None else joint.origin
    mimic_values = [joint.mimic.multiplier, joint.mimic.offset] if joint.mimic else []
    if not (np.abs([*joint.origin.flat, *joint.axis, *mimic_values]) <= MAX_POSITION).all():
        raise ProblemError(f"{location}: its origin, axis or mimic has a number that is NaN, or over {MAX_POSITION:g}")
    if joint.type in MOVING_TYPES and not np.linalg.norm(joint.axis):
        raise ProblemError(f"{location}: its axis is zero")
    return joint
