"""Opening of input text files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from ..utils.errors import ProblemError


@contextmanager
def open_text(path: Path, max_bytes: int) -> Iterator[TextIO]:
    """Open a UTF-8 file of at most `max_bytes`. I/O and decoding errors are raised as `ProblemError`."""
    try:
        if not path.is_file() or path.stat().st_size > max_bytes:
            cause = f"it is over the limit of {max_bytes >> 20} MB" if path.is_file() else "No such file"
            raise ProblemError(f"{path}: {cause}")
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except OSError as error:
        raise ProblemError(f"{path}: {error.strerror}") from None
    except UnicodeError:
        raise ProblemError(f"{path}: it is not UTF-8; save the file as UTF-8") from None
