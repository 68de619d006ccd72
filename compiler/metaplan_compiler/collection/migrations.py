"""The migration of a format 1 journal, which is an SQLite file with no digests."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from ..utils.atomic_write import write_atomically
from ..utils.errors import ProblemError


def migrate_journal(path: Path, names: Sequence[str], context_names: Sequence[str]) -> None:
    """Convert a file at `path` to a directory, and keep it as `path`.v1. Raise `ProblemError` if it has other names."""
    moved_path = Path(f"{path}.migrating")  # left by an interrupted call
    if not (source := path if path.is_file() else moved_path).is_file():
        return
    try:
        with closing(sqlite3.connect(source)) as connection:
            rows = connection.execute("select seed, arrays from worlds").fetchall()
            (job_text,) = connection.execute("select text from job").fetchone()
    except (sqlite3.Error, TypeError):
        raise ProblemError(f"{source} is not a collection journal; move it, or choose another output") from None
    if not job_text.startswith(repr((list(names), list(context_names)))[:-1]):
        raise ProblemError(f"{source} is from a collection with other sub-problems; choose another output")
    source.replace(moved_path)
    if rows:
        write_atomically({path / f"{seed}.world": packed for seed, packed in rows})
    moved_path.replace(f"{path}.v1")
