"""Replacing several files atomically."""

import os
import shutil
import sys
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from .errors import ProblemError

STAGING_PREFIX = ".metaplan-tmp-"

FileContent = bytes | Path | None  # the new bytes, a file to copy with its mode, or None to remove the file


def write_atomically(files: Mapping[Path, FileContent]) -> None:
    """Write all of `files`, or roll back and raise `ProblemError`. Also remove what killed processes had staged.

    No reader sees part of a file. A file that is replaced keeps its mode and, where permitted, its owner and group.
    """
    path, parent = next(iter(files)), Path(os.path.commonpath([path.absolute().parent for path in files]))
    remove_stale_files(parent)
    try:
        parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as cleanup, ExitStack() as rollback:
            staging = Path(cleanup.enter_context(tempfile.TemporaryDirectory("", STAGING_PREFIX, parent, True)))
            with suppress(OSError):  # some network file systems have no locks
                _lock_directory(staging, cleanup)
            new, old = {}, {}
            for index, (path, content) in enumerate(files.items()):
                existing = path if path.exists() else None
                if existing and not path.is_file():
                    raise ProblemError(f"cannot write {path}: it is not a regular file")
                new[path] = _stage_file(staging / f"{index}.new", content, existing)
                # A staged copy of the old content lets a rollback succeed on a full disk.
                old[path] = _stage_file(staging / f"{index}.old", existing if len(files) > 1 else None, existing)
            for path in files:
                _move_file(new[path], path)
                rollback.callback(_move_file, old[path], path)
            rollback.pop_all()
    except OSError as error:
        raise ProblemError(f"cannot write {path}: {error.strerror}") from None
    for directory in {path.parent for path in files}:
        with suppress(OSError), ExitStack() as cleanup:
            os.fsync(_open_directory(directory, cleanup))  # so that the renames survive a power failure


def remove_stale_files(directory: Path) -> None:
    """Remove the staging directories in `directory` that no running process has locked."""
    for staging in directory.glob(f"{STAGING_PREFIX}*"):
        with suppress(OSError), ExitStack() as cleanup:
            _lock_directory(staging, cleanup)
            shutil.rmtree(staging)


def _open_directory(directory: Path, cleanup: ExitStack) -> int:
    descriptor = os.open(directory, os.O_RDONLY)
    cleanup.callback(os.close, descriptor)
    return descriptor


def _lock_directory(directory: Path, cleanup: ExitStack) -> None:
    """Hold a lock until `cleanup` runs or the process is killed. Raises `OSError` if another process holds it."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(_open_directory(directory, cleanup), fcntl.LOCK_EX | fcntl.LOCK_NB)


def _stage_file(staged_path: Path, content: FileContent, existing: Path | None) -> Path | None:
    if content is None:
        return None
    with staged_path.open("xb") as file:
        file.write(content.read_bytes() if isinstance(content, Path) else content)
        file.flush()
        os.fsync(file.fileno())
    if template := content if isinstance(content, Path) else existing:
        status = template.stat()
        for owner_id, group_id in ((-1, status.st_gid), (status.st_uid, -1)) if sys.platform != "win32" else ():
            with suppress(OSError):
                os.chown(staged_path, owner_id, group_id)
        shutil.copymode(template, staged_path)
    return staged_path


def _move_file(staged_path: Path | None, path: Path) -> None:
    if staged_path is None:
        path.unlink(missing_ok=True)
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        os.replace(staged_path, path)
