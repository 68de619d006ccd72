"""A task is one call of a function of an index that returns a record."""

import os
import random
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import psutil

from metaplan import MetaplanError

KILL_SECONDS = 0.3  # after a timeout, from the kill of a task's subprocesses to the end of the task
READ_EVENTS = ("sqlite3.connect", "subprocess.Popen")  # the audit events, besides "open", that name a task's inputs

Record = dict[str, Any]  # of values that msgpack can encode
TaskFunction = Callable[[int], Record]

_read_paths: set[str] = set()  # since the last success, because a failed task may have cached a file's content
_is_running = threading.Event()


class TaskResult(NamedTuple):
    """A task's record, its duration and the paths that it read."""

    record: Record
    seconds: float
    read_paths: set[str]


class _TimeoutInterrupt(BaseException):
    """Not an `Exception`, so that the user's code does not catch it."""


def run_task(function: TaskFunction, index: int, timeout: float, is_in_process: bool) -> TaskResult | str:
    """Return the result of `function(index)`, with the global random generators seeded by `index`, or an error message.

    After `timeout` seconds its subprocesses are killed. If `is_in_process`, it is then interrupted where possible.
    """
    _add_audit_hook()
    timer, start_time = threading.Timer(timeout, _kill_subprocesses, [psutil.pids()]), perf_counter()
    is_signal_free = sys.platform != "win32" and signal.getsignal(signal.SIGALRM) == signal.SIG_DFL
    try:
        with ExitStack() as cleanup:
            cleanup.callback(random.setstate, random.getstate())
            cleanup.callback(np.random.set_state, np.random.get_state(legacy=False))
            random.seed(index)
            np.random.seed(index % 2**32)
            if is_in_process and is_signal_free and threading.current_thread() is threading.main_thread():
                cleanup.callback(signal.signal, signal.SIGALRM, signal.signal(signal.SIGALRM, _interrupt_task))
                cleanup.callback(signal.setitimer, signal.ITIMER_REAL, 0)
                signal.setitimer(signal.ITIMER_REAL, timeout + KILL_SECONDS)
            timer.start()
            cleanup.callback(timer.cancel)
            _is_running.set()
            cleanup.callback(_is_running.clear)
            result: TaskResult | str = TaskResult(function(index), perf_counter() - start_time, {*_read_paths})
            _read_paths.clear()
    except (Exception, SystemExit, _TimeoutInterrupt) as error:
        result = format_error(error)
    return format_timeout(timeout) if perf_counter() - start_time >= timeout else result


def format_timeout(timeout: float) -> str:
    """Return the error message of a task that exceeded `timeout` seconds."""
    return f"timed out after {timeout:.3g} s (timeout, --timeout)"


def format_error(error: BaseException) -> str:
    """Return a one-line description of `error`, with its source location if that is outside the file that caught it."""
    if isinstance(error, MetaplanError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    frame = next((frame for frame in reversed(frames) if frame.filename != frames[0].filename), None)
    return f"{error!r} at {frame.filename}, line {frame.lineno}" if frame else repr(error)


def _interrupt_task(*_: object) -> None:
    raise _TimeoutInterrupt


def _kill_subprocesses(existing_ids: list[int]) -> None:
    for child in psutil.Process().children(recursive=True):
        if child.pid not in existing_ids:
            with suppress(psutil.Error):
                child.kill()


@cache  # a hook cannot be removed, so it is added once
def _add_audit_hook() -> None:
    def record_paths(event: str, arguments: tuple[Any, ...]) -> None:
        is_read = not arguments[2] & os.O_WRONLY if event == "open" else event in READ_EVENTS
        if is_read and _is_running.is_set():
            paths = arguments[1] if event == "subprocess.Popen" else arguments[:1]
            _read_paths.update(os.path.abspath(path) for path in paths if isinstance(path, str | Path))

    sys.addaudithook(record_paths)
