# cython: boundscheck=False
"""Bitsets of worlds. Bounds checks would double the loop times, so each method validates whole rows instead."""

# Compiled, `popcount` is a C function, which cannot be assigned to.
# mypy: disable-error-code="name-defined"
# ruff: noqa: F821

from ..arrays import WORD_BYTES, make_words, to_words

WORD_BITS = 8 * WORD_BYTES
globals()["popcount"] = int.bit_count


class BitMatrix:
    """A fixed-size matrix of `row_count` bitsets of `row_bytes` bytes, initialized from `data` or to zero."""

    def __init__(self, row_count: int, row_bytes: int, data: bytes = b"") -> None:
        self.row_count = 0
        self.words_per_row = (row_bytes + WORD_BYTES - 1) // WORD_BYTES
        self.words = to_words(data, row_bytes) if data else make_words(row_count * self.words_per_row)
        if self.words_per_row < 1 or len(self.words) != row_count * self.words_per_row:
            raise ValueError(f"{len(self.words)} words do not fill row_count={row_count} rows of row_bytes={row_bytes}")
        self.row_count = row_count

    def _get_row_offset(self, row: int, size: int) -> int:
        if row < 0 or row >= self.row_count or size != self.words_per_row:
            raise IndexError("row is out of range, or the matrices differ in words_per_row")
        return row * size

    def has_bit(self, row: int, world: int) -> bool:
        """Return whether `row` contains `world`; raise `IndexError` if either is out of range."""
        if world < 0 or world >= self.words_per_row * WORD_BITS:
            raise IndexError("world is out of range")
        offset = self._get_row_offset(row, self.words_per_row)
        return self.words[offset + world // WORD_BITS] >> (world % WORD_BITS) & 1 == 1

    def count_common(self, row: int, other: "BitMatrix", other_row: int) -> int:
        """Return popcount(self[row] & other[other_row])."""
        size = self.words_per_row
        offset, other_offset, count = self._get_row_offset(row, size), other._get_row_offset(other_row, size), 0
        for word in range(size):
            count += popcount(self.words[offset + word] & other.words[other_offset + word])
        return count

    def intersect_rows(self, row: int, first: "BitMatrix", first_row: int, second: "BitMatrix", second_row: int) -> int:
        """Set self[row] = first[first_row] & second[second_row], and return its popcount."""
        size, count = self.words_per_row, 0
        offset = self._get_row_offset(row, size)
        first_offset, second_offset = first._get_row_offset(first_row, size), second._get_row_offset(second_row, size)
        for word in range(size):
            intersection = first.words[first_offset + word] & second.words[second_offset + word]
            self.words[offset + word] = intersection
            count += popcount(intersection)
        return count

    def subtract_row(self, row: int, other: "BitMatrix", other_row: int) -> None:
        """Set self[row] &= ~other[other_row]."""
        size = self.words_per_row
        offset, other_offset = self._get_row_offset(row, size), other._get_row_offset(other_row, size)
        for word in range(size):
            self.words[offset + word] &= ~other.words[other_offset + word]

    def union_row(self, row: int, other: "BitMatrix", other_row: int) -> None:
        """Set self[row] |= other[other_row]."""
        size = self.words_per_row
        offset, other_offset = self._get_row_offset(row, size), other._get_row_offset(other_row, size)
        for word in range(size):
            self.words[offset + word] |= other.words[other_offset + word]
