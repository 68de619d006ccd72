"""Runs tasks in a Pebble pool, whose workers are forks of this process or are new and load a pickle."""

import gc
import multiprocessing
import os
import pickle
import random
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from pathlib import Path
from stat import S_IRUSR
from typing import Any

import numpy as np
import psutil
from loky.backend.context import LokyContext
from pebble import ProcessPool
from threadpoolctl import threadpool_limits

from ..utils.errors import ProblemError
from .task import KILL_SECONDS, TaskFunction, TaskResult, format_error, run_task

# Kills a worker's process group, which includes its subprocesses, once the worker or its parent has exited.
WATCHDOG_SCRIPT = "(while kill -0 {} && kill -0 {}; do sleep 0.2; done; kill -9 0) >/dev/null 2>&1 &"

Backend = tuple[Callable[[int, float], Future[Any]], Callable[[], int]]  # submit(index, timeout), get_capacity()

_function: TaskFunction | str  # in a worker: the function, or why it could not be loaded


class _SpawnContext(LokyContext):  # type: ignore[misc]
    """Does not import `__main__`. Keeps its locks, which Pebble would unlink while a worker is still starting."""

    locks: tuple[object, ...] = ()

    def RLock(self) -> object:
        self.locks += (super().RLock(),)
        return self.locks[-1]


def can_fork() -> bool:
    """Return whether this is Linux, with no thread that a fork would lack and no open input that it would share."""
    thread_count = sum(type(thread).__name__ != "TMonitor" for thread in threading.enumerate())  # except tqdm's
    if sys.platform != "linux" or thread_count > 1:
        return False
    for path in list(Path("/proc/self/fd").iterdir()):
        if int(path.name) > 2 and path.exists() and path.lstat().st_mode & S_IRUSR and not path.samefile(os.devnull):
            return False
    subprocess.run(":", shell=True, preexec_fn=int)  # forks, which makes OpenBLAS end its idle threads
    return bool(psutil.Process().num_threads() == threading.active_count())


def start_pool(function: TaskFunction | bytes, count: int, cleanup: ExitStack) -> Backend:
    """Return `count` workers, which `cleanup` kills. They are forks, or new processes if `function` is a pickle."""
    multiprocessing.current_process().daemon = False  # a daemon, such as a Dask worker, may not start processes
    context = multiprocessing.get_context("fork") if callable(function) else _SpawnContext()
    pool = cleanup.enter_context(ProcessPool(count, 0, _initialize_worker, (function, os.getpid()), context))
    cleanup.callback(pool.stop)
    return lambda index, timeout: pool.submit(_run_task, timeout + KILL_SECONDS, index, timeout), lambda: 2 * count


def _initialize_worker(function: TaskFunction | bytes, parent_id: int) -> None:
    global _function
    if sys.platform != "win32":
        os.setsid()
        subprocess.run(WATCHDOG_SCRIPT.format(os.getpid(), parent_id), shell=True)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # Pebble's handler cannot interrupt native code
    try:
        _function = function if callable(function) else pickle.loads(function)[-1]
    except Exception as error:
        _function = format_error(error)
    if "OMP_NUM_THREADS" not in os.environ:
        os.environ["OMP_NUM_THREADS"] = "1"
        threadpool_limits(1)
    for value in gc.get_objects():  # the workers' copies of a random generator would repeat each other's draws
        if type(value) is random.Random:
            value.seed()
        elif issubclass(type(value), np.random.BitGenerator):
            value.state = type(value)().state


def _run_task(index: int, timeout: float) -> TaskResult | str:
    if isinstance(_function, str):
        raise ProblemError(f"a worker cannot load the functions: {_function}; workers=1 needs no worker")
    result = run_task(_function, index, timeout, is_in_process=False)
    print(end="", flush=True)  # the process is killed without flushing its output
    return result
