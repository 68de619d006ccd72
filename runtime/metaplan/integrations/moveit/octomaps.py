"""Decodes the occupied cells of an `octomap_msgs/Octomap`."""

import struct
import zlib
from collections.abc import Iterator
from io import BytesIO

from .yaml_nodes import Node

MAX_OCTOMAP_BYTES = 16 << 20
TREE_DEPTH = 16
# A full node has its log-odds and a bit for each child. A binary one has a two-bit code for each child.
FULL_NODE, BINARY_NODE = struct.Struct("<fB"), struct.Struct("<H")
OCCUPIED_LEAF, INNER_NODE = 0b10, 0b11

Point = tuple[float, float, float]
Cell = tuple[Point, int]  # its center in units of the resolution, and its edge length in those units


def read_occupied_cells(octomap: Node) -> dict[float, list[Point]]:
    """Return the centers of the occupied cubes of `octomap`, by edge length. Raise `UsageError` if it is invalid."""
    if octomap["id"].get_text() != "OcTree":
        octomap["id"].reject(f"is {octomap['id'].get_text()!r:.60}, and only an OcTree can be read")
    if (resolution := octomap["resolution"].get_number()) <= 0:
        octomap["resolution"].reject("must be positive")
    stream, cells = BytesIO(_decode_data(octomap["data"])), dict[float, list[Point]]()
    read_cells = _iter_binary_cells if octomap["binary"].get_boolean() else _iter_full_cells
    try:
        for (x, y, z), size in read_cells(stream, ((0, 0, 0), 1 << TREE_DEPTH)):
            cells.setdefault(size * resolution, []).append((x * resolution, y * resolution, z * resolution))
    except (struct.error, ValueError):
        octomap["data"].reject("is not a complete octree")
    if stream.read(1):
        octomap["data"].reject("continues after the end of its octree")
    return cells


def _decode_data(data: Node) -> bytes:
    """Return the bytes of a list of int8 values, or of Robowflex's hexadecimal zlib stream."""
    if isinstance(data.value, list):
        return bytes(item.get_integer() % 256 for item in data.get_items())
    text = data.get_text()
    try:
        content = zlib.decompressobj().decompress(bytes.fromhex(text), MAX_OCTOMAP_BYTES + 1)
    except (ValueError, zlib.error):
        data.reject("must be a list of bytes, or a zlib stream in hexadecimal")
    if len(content) > MAX_OCTOMAP_BYTES:
        data.reject(f"is over the limit of {MAX_OCTOMAP_BYTES >> 20} MB once decompressed")
    return content


def _get_child(cell: Cell, index: int) -> Cell:
    (x, y, z), size = cell
    if size == 1:
        raise ValueError("the octree is too deep")
    offsets = -size / 4, size / 4
    return (x + offsets[index & 1], y + offsets[index >> 1 & 1], z + offsets[index >> 2]), size // 2


def _iter_full_cells(stream: BytesIO, cell: Cell) -> Iterator[Cell]:
    log_odds, child_mask = FULL_NODE.unpack(stream.read(FULL_NODE.size))
    if not child_mask and not log_odds < 0:
        yield cell
    for index in range(child_mask.bit_length()):
        if child_mask >> index & 1:
            yield from _iter_full_cells(stream, _get_child(cell, index))


def _iter_binary_cells(stream: BytesIO, cell: Cell) -> Iterator[Cell]:
    (codes,) = BINARY_NODE.unpack(stream.read(BINARY_NODE.size))
    for index in range(8):
        if (code := codes >> 2 * index & 0b11) == OCCUPIED_LEAF:
            yield _get_child(cell, index)
        elif code == INNER_NODE:
            yield from _iter_binary_cells(stream, _get_child(cell, index))
