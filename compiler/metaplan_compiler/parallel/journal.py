"""A directory with one file per finished task. It uses renames, not locks, so it works on a network file system."""

import json
import os
import shutil
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgpack

from ..utils.atomic_write import remove_stale_files, write_atomically
from ..utils.errors import ProblemError
from .fingerprint import hash_file
from .task import Record

FILES_KEY = "__files__"  # in a stored record: the digests of the files that its task read, by path


class Journal:
    """The records for `output`, in `OUTPUT.partial`. `record_name`, such as "world", is their extension and name.

    `columns` is a JSON value that describes their layout.
    """

    def __init__(self, output: Path, record_name: str, columns: Any) -> None:
        self.directory, self.record_name = output.with_name(f"{output.name}.partial"), record_name
        self._columns = json.loads(json.dumps(columns))

    def open_or_resume(self, digests: Mapping[str, str], reuse: bool) -> None:
        """Raise `ProblemError` if the records have other columns or, without `reuse`, other `digests` or data files."""
        header_path, header = self.directory / "job.json", {"columns": self._columns, "fingerprint": {}}
        with suppress(OSError, ValueError, TypeError):
            header |= json.loads(header_path.read_bytes())
        finished, stored = self.list_finished(), header["fingerprint"]
        prefix = f"{self.directory} holds {len(finished)} {self.record_name}s that were made with other"
        suffix = "To start again, choose another output, or remove that directory"
        if finished and header["columns"] != self._columns:
            raise ProblemError(f"{prefix} columns ({header['columns']!r:.80}, not {self._columns!r:.80}). {suffix}")
        if finished and not reuse:
            files = {item for index in finished for item in self._read_file(index).get(FILES_KEY, {}).items()}
            names = [name for name in {**stored, **digests} if stored.get(name) != digests.get(name)]
            if names := names + sorted(path for path, digest in files if hash_file(path) != digest):
                cause = f"code, data or settings ({', '.join(names[:5]) if stored else 'they are not recorded'})"
                raise ProblemError(f"{prefix} {cause}. If they are still valid, set reuse=True (--reuse). {suffix}")
        write_atomically({header_path: json.dumps({"columns": self._columns, "fingerprint": digests}).encode()})

    def list_finished(self) -> set[int]:
        """Return the indices that have a record."""
        return {int(path.stem) for path in self.directory.glob(f"*.{self.record_name}") if path.stem.isdecimal()}

    def get_attempt_path(self, index: int) -> Path:
        """Return the path of the file that exists if `index` was started and has no record."""
        return self.directory / f"{index}.tried"

    def write_record(self, index: int, record: Record, file_digests: Mapping[str, str | None]) -> None:
        """Store `record`, with the digests of the files that it depends on. Raise `ProblemError` if that fails."""
        try:
            with (path := self.get_attempt_path(index)).open("wb") as file:
                msgpack.pack(record | {FILES_KEY: file_digests}, file, unicode_errors="surrogateescape")
                file.flush()
                os.fsync(file.fileno())
            path.replace(path.with_suffix(f".{self.record_name}"))
        except OSError as error:
            raise ProblemError(f"cannot write {path}: {error.strerror}") from None

    def read_record(self, index: int) -> Record:
        """Return the record of `index`. Raise `ProblemError` if its file is corrupt."""
        return {key: value for key, value in self._read_file(index).items() if key != FILES_KEY}

    def _read_file(self, index: int) -> Record:
        path = self.directory / f"{index}.{self.record_name}"
        try:
            return {**msgpack.unpackb(path.read_bytes(), unicode_errors="surrogateescape")}
        except (ValueError, TypeError):
            raise ProblemError(f"{path} is corrupt; remove it, and run again") from None

    def remove_records(self, indices: Collection[int] | None = None) -> None:
        """Delete the records of `indices`, by default all, and then the directory if no record remains."""
        for index in self.list_finished() if indices is None else indices:
            (self.directory / f"{index}.{self.record_name}").unlink(missing_ok=True)
        remove_stale_files(self.directory.parent)
        if not self.list_finished():
            shutil.rmtree(self.directory, ignore_errors=True)
