"""Reading logs. A truncated line, or zeros or stale bytes after a power loss, affect only the episodes they overlap."""

import json
import os
import re
import warnings
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from math import inf
from typing import IO

from ..errors import ArtifactError
from .container import FilePath
from .fields import Fields
from .log_schema import VERSION_KEY, LogLine, Record, parse_line

MAX_LINE_BYTES = 64 << 20
MAX_SKIP_CAUSES = 20
DECOMPRESSORS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".zst": "compression.zstd"}
LINE_PREFIX = f'{{"{VERSION_KEY}":'


def read_log(path: FilePath, *, max_episodes: int | None = None) -> list[Record]:
    """Return a record for each episode in the log at `path`, or for only the latest `max_episodes`.

    It decompresses `.gz`, `.bz2`, `.xz` and, from Python 3.14, `.zst` files. Lines that are damaged or invalid are
    skipped, with a warning. Raise `ArtifactError` if the file cannot be opened, or if it has no valid episode and has
    an invalid line.
    """
    reader, path = _LogReader(max_episodes), os.fspath(path)
    try:
        with _open_file(path) as file:
            reader.read_file(file)
    except OSError as error:
        raise ArtifactError(f"{path}: {error.strerror}") from None
    if reader.first_error and not reader.records:
        raise ArtifactError(f"{path}, {reader.first_error}")
    if reader.first_foreign_row and not reader.is_log:
        raise ArtifactError(f"{path}, line {reader.first_foreign_row}: it is not from an episode log")
    for cause, (first_row, count) in reader.skipped.items():
        others = f" and {count - 1} more" * (count > 1)
        warnings.warn(f"{path}, line {first_row}{others}: skipped, as {cause}", stacklevel=2)
    for record in reader.records.values():
        if record.get("policy") in reader.evicted_artifacts:
            record.setdefault("artifact", reader.evicted_artifacts.pop(record["policy"]))
    return list(reader.records.values())


def _open_file(path: str) -> IO[bytes]:
    module = DECOMPRESSORS.get(os.path.splitext(path)[1].lower(), "io")
    try:
        file: IO[bytes] = import_module(module).open(path, "rb")
    except ImportError:
        raise ArtifactError(f"{path}: this Python lacks the module {module}; decompress the file first") from None
    return file


def _iterate_lines(file: IO[bytes]) -> Iterator[bytes]:
    """Yield each line. A run of zeros counts as one byte towards `MAX_LINE_BYTES`."""
    line = b""
    try:
        while chunk := file.readline(MAX_LINE_BYTES + 1):
            line = re.sub(rb"\0+", b"\0", line + chunk) if line or b"\0" in chunk else chunk
            if line.endswith(b"\n") or len(line) > MAX_LINE_BYTES:
                yield line
                line = b""
    except Exception as error:  # each decompressor has its own exception types
        raise ArtifactError(f"the rest of the file is unreadable ({error})") from None
    if line:
        yield line


class _LogReader:
    def __init__(self, max_episodes: int | None) -> None:
        self.records: OrderedDict[str, Record] = OrderedDict()  # by episode identifier
        self.evicted_artifacts: dict[str | None, str] = {}  # by policy identity
        self.skipped: dict[str, tuple[int, int]] = {}  # each cause's first row and count
        self.first_error = ""
        self.is_log = False  # whether any line has `LINE_PREFIX`
        self.first_foreign_row = 0  # the first line that lacks it
        self._max_episodes = inf if max_episodes is None else max_episodes
        self._line_counts: dict[str, int] = {}  # by episode identifier
        self._row = 1

    def read_file(self, file: IO[bytes]) -> None:
        try:
            for line in _iterate_lines(file):
                self._read_line(line)
                self._row += 1
        except ArtifactError as error:
            self._reject_line(str(error))

    def _read_line(self, line: bytes) -> None:
        if len(line) > MAX_LINE_BYTES:
            return self._reject_line(f"it is over the limit of {MAX_LINE_BYTES >> 20} MB")
        if not (text := line.decode(errors="replace").lstrip("\ufeff").strip()):
            return
        with suppress(ValueError, RecursionError):
            if isinstance(values := json.loads(text), dict) and VERSION_KEY in values:
                self.is_log = True
                try:
                    return self._merge_line(parse_line(Fields(values)))
                except ArtifactError as error:
                    return self._reject_line(str(error))
        self._skip_line("it is damaged or truncated")
        if LINE_PREFIX in text or LINE_PREFIX.startswith(text.strip("\0")):
            self.is_log = True
        else:
            self.first_foreign_row = self.first_foreign_row or self._row
        for suffix in text.split(LINE_PREFIX)[1:]:  # damage to a newline joins intact lines to a damaged one
            with suppress(ValueError, RecursionError, ArtifactError):
                self._merge_line(parse_line(Fields(json.JSONDecoder().raw_decode(LINE_PREFIX + suffix)[0])))

    def _reject_line(self, cause: str) -> None:
        """Skip an invalid line, which is an error if the log has no valid episode."""
        self.first_error = self.first_error or f"line {self._row}: {cause}"
        self._skip_line(cause)

    def _skip_line(self, cause: str) -> None:
        if cause not in self.skipped and len(self.skipped) >= MAX_SKIP_CAUSES:
            cause = "it is invalid"
        first_row, count = self.skipped.get(cause, (self._row, 0))
        self.skipped[cause] = first_row, count + 1

    def _merge_line(self, line: LogLine) -> None:
        line_count = self._line_counts.get(line.episode_id, 0)
        if not line_count and not line.header:
            return self._skip_line("the first line of its episode is missing")
        if line.line_index not in (None, line_count):
            return self._skip_line("it is out of sequence in its episode")
        record = self.records.setdefault(line.episode_id, line.header | {"clock": {}, "events": []})
        record["clock"] = line.clock or record["clock"]
        record["events"] += line.events
        self._line_counts[line.episode_id] = line_count + 1
        if len(self.records) > self._max_episodes:
            oldest_id, record = self.records.popitem(last=False)
            del self._line_counts[oldest_id]
            if "artifact" in record:
                self.evicted_artifacts[record.get("policy")] = record["artifact"]
