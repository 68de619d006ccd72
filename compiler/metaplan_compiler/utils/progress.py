"""Progress bars."""

from collections.abc import Iterable
from threading import RLock
from typing import Any

from tqdm import tqdm

tqdm.set_lock(getattr(tqdm, "_lock", RLock()))  # its default is a named semaphore, which leaks if the process is killed


def create_progress_bar(description: str, items: Iterable[Any] | None = None, total: int | None = None) -> Any:
    """Return a progress bar that appears only on a terminal, and only after one second."""
    return tqdm(items, desc=description, total=total, disable=None, leave=False, delay=1.0)
