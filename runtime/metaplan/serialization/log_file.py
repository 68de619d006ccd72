"""Appending, in constant time, to a log that other processes may share, rotate or truncate."""

import os
from typing import IO

from .log_schema import format_marker
from .permissions import FileAccess

MAX_EMBEDDED_BYTES = 32 << 20
MAX_CACHED_OFFSETS = 1000
# A new process searches only the end of a log for its policy, and embeds the policy again if it is not there.
MIN_SEARCH_BYTES = 1 << 20
SEARCH_BYTES_PER_ARTIFACT_BYTE = 16
MAX_SEARCH_BYTES = 8 << 20

_marker_offsets: dict[tuple[str, bytes], int] = {}  # by log path and marker


def open_log(path: str, policy_access: FileAccess | None) -> IO[bytes]:
    """Open `path` for appending, without blocking. A new file is no more accessible than `policy_access`."""
    mode = 0o666 if policy_access is None else policy_access.get_derived_mode(os.path.dirname(path))
    flags = getattr(os, "O_NONBLOCK", 0)
    return open(path, "ab+", buffering=0, opener=lambda name, base_flags: os.open(name, base_flags | flags, mode))


def contains_policy(file: IO[bytes], identity: str, artifact_size: int) -> bool:
    """Return whether the policy is where this process last saw it, or near the end of the log."""
    marker = format_marker(identity)
    if (offset := _marker_offsets.get((file.name, marker))) is not None:
        file.seek(offset)
        if file.read(len(marker)) == marker:
            return True
    search_size = min(max(SEARCH_BYTES_PER_ARTIFACT_BYTE * artifact_size, MIN_SEARCH_BYTES), MAX_SEARCH_BYTES)
    start = file.seek(max(file.seek(0, os.SEEK_END) - search_size, 0))
    index = file.read(search_size).rfind(marker)
    if index >= 0:
        _cache_offset(file, marker, start + index)
    return index >= 0


def append_line(file: IO[bytes], line: bytes, identity: str) -> None:
    """Append `line` in one write, so that lines of different processes do not interleave. Raises `OSError`."""
    file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
    separator = b"" if file.read(1) in (b"", b"\n") else b"\n"  # after a line that a crash truncated
    data = separator + line + b"\n"
    if file.write(data) != len(data):
        raise OSError("the disk is full")
    if line.endswith(marker := format_marker(identity)):
        _cache_offset(file, marker, max(file.tell() - len(marker) - 1, 0))


def _cache_offset(file: IO[bytes], marker: bytes, offset: int) -> None:
    if len(_marker_offsets) >= MAX_CACHED_OFFSETS:
        _marker_offsets.clear()
    _marker_offsets[file.name, marker] = offset
