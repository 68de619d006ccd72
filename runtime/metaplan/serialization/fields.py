"""Validated access to the decoded fields of a file."""

import sys
from array import array
from collections.abc import Iterable
from math import inf, isnan
from typing import Any, TypeVar

from ..errors import ArtifactError
from ..numerics import MAX_MAGNITUDE

T = TypeVar("T")


def pack_array(typecode: str, values: Iterable[float]) -> bytes:
    """Return `values` as little-endian bytes of the `array` type `typecode`."""
    packed: array[Any] = array(typecode, values)
    if sys.byteorder == "big":
        packed.byteswap()
    return packed.tobytes()


class Fields:
    """A decoded map, whose getters raise `ArtifactError`. `path` is its dotted key, for error messages."""

    def __init__(self, values: object, path: str = "") -> None:
        if not isinstance(values, dict):
            raise ArtifactError(f"{path or 'the content'} is not a map")
        self.values: dict[str, Any] = values
        self._prefix = f"{path}." if path else ""

    def require_valid(self, condition: object, key: str, cause: str) -> None:
        """Unless `condition` holds, raise `ArtifactError` with the path of `key` and `cause`."""
        if not condition:
            raise ArtifactError(f"{self._prefix}{key} {cause}")

    def has_value(self, key: str) -> bool:
        """Return whether `key` is present and not nil."""
        return self.values.get(key) is not None

    def get_value(self, key: str, kind: type[T]) -> T:
        """Return the value of `key`, whose type must be exactly `kind`."""
        value: T = self.values.get(key)  # type: ignore[assignment]
        self.require_valid(type(value) is kind, key, f"is missing or is not of type {kind.__name__}")
        return value

    def get_section(self, key: str) -> "Fields":
        """Return the map under `key`."""
        return Fields(self.values.get(key), self._prefix + key)

    def get_number(self, key: str, low: float = -MAX_MAGNITUDE, high: float = MAX_MAGNITUDE) -> float:
        """Return the value of `key` as a float, which must be from `low` to `high`."""
        value: Any = self.values.get(key)
        is_valid = type(value) in (int, float) and low <= value <= high
        self.require_valid(is_valid, key, f"is not a number from {low:g} to {high:g}")
        return float(value)

    def get_index(self, key: str, stop: int, start: int = 0) -> int:
        """Return the integer under `key`, which must be in range(`start`, `stop`)."""
        value = self.get_value(key, int)
        self.require_valid(start <= value < stop, key, "is out of range")
        return value

    def get_names(self, key: str) -> tuple[str, ...]:
        """Return the distinct strings under `key`."""
        names = tuple(self.get_value(key, list))
        self.require_valid(set(map(type, names)) <= {str}, key, "contains a value that is not a string")
        self.require_valid(len(set(names)) == len(names), key, "repeats a name")
        return names

    def get_array(
        self, key: str, typecode: str, length: int | None = None, low: float = -inf, high: float = inf
    ) -> list[Any]:
        """Decode the result of `pack_array`, rejecting NaN and values outside `low` to `high`."""
        data = self.get_value(key, bytes)
        packed: array[Any] = array(typecode)
        count, remainder = divmod(len(data), packed.itemsize)
        self.require_valid(not remainder and length in (None, count), key, "has the wrong length")
        packed.frombytes(data)
        if sys.byteorder == "big":
            packed.byteswap()
        values = packed.tolist()
        self.require_valid(typecode not in "df" or not any(map(isnan, values)), key, "contains NaN")
        is_below = low > -inf and min(values, default=low) < low
        is_above = high < inf and max(values, default=high) > high
        self.require_valid(not is_below and not is_above, key, "contains a value that is out of range")
        return values

    def get_index_lists(self, key: str, stop: int) -> list[tuple[int, ...]]:
        """Return lists of distinct indices that are less than `stop`."""
        rows = self.get_value(key, list)
        for row in rows:
            is_valid = type(row) is list and all(type(i) is int and 0 <= i < stop for i in row)
            self.require_valid(is_valid and len(set(row)) == len(row), key, "contains an invalid or duplicate index")
        return [tuple(row) for row in rows]
