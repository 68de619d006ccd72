"""Flat arrays of the fastest type for each build: `array.array` if compiled, lists if interpreted."""

from array import array
from collections.abc import Iterable
from typing import Any

COMPILED = not __file__.endswith((".py", ".pyc"))

# Interpreted bitsets are fastest when one Python integer holds a whole row.
WORD_BYTES = 8 if COMPILED else 512


def to_doubles(values: Iterable[float]) -> Any:
    """Return `values` as an array of floats."""
    return array("d", values) if COMPILED else list(values)


def to_ints(values: Iterable[int]) -> Any:
    """Return `values` as an array of 32-bit integers."""
    return array("i", values) if COMPILED else list(values)


def make_doubles(size: int, value: float) -> Any:
    """Return an array of `size` floats that equal `value`."""
    return to_doubles([value]) * size


def make_ints(size: int, value: int) -> Any:
    """Return an array of `size` 32-bit integers that equal `value`."""
    return to_ints([value]) * size


def make_words(size: int) -> Any:
    """Return an array of `size` bitset words that are 0."""
    return array("Q", [0]) * size if COMPILED else [0] * size


def to_words(data: bytes, row_bytes: int) -> Any:
    """Split `data` into rows of `row_bytes` bytes, and zero-pad each to whole words."""
    rows = [data[start : start + row_bytes] for start in range(0, len(data), row_bytes)]
    if not COMPILED:
        return [int.from_bytes(row, "little") for row in rows]
    return array("Q", bytes(-row_bytes % WORD_BYTES).join([*rows, b""]))


def copy_into(source: Any, destination: Any) -> Any:
    """Copy `source` to the start of `destination`, and return `destination`."""
    (memoryview(destination) if COMPILED else destination)[: len(source)] = source
    return destination
