"""Runs tasks on a Dask cluster. Each Dask thread delegates to a worker process, which can be killed at a timeout."""

import threading
import weakref
from concurrent.futures import wait
from contextlib import ExitStack
from functools import partial
from typing import Any

from distributed import Client, get_worker
from distributed.comm import get_address_host

from .process_pool import Backend, start_pool


def connect_cluster(pickled_function: bytes, address: str, cleanup: ExitStack) -> Backend:
    """Return the workers of the scheduler at `address`, until `cleanup` disconnects."""
    get_address_host(address)  # rejects an unknown scheme, after which a `Client` would hang at exit
    cleanup.callback((client := Client(address, set_as_default=False, timeout=10)).close)
    pools = client.submit(partial(_ThreadPools, pickled_function), pure=False)  # sent once
    submit = partial(client.get_executor(pure=False).submit, _run_task, pools)
    return submit, lambda: 2 * max(sum(client.nthreads().values()), 1)


class _ThreadPools(threading.local):
    """A pool for each thread. Dask releases this object when its client closes or dies, which closes the pools."""

    def __init__(self, pickled_function: bytes) -> None:
        weakref.finalize(self, (cleanup := ExitStack()).close)
        self.pickled_function = pickled_function
        self.submit, _ = start_pool(pickled_function, 1, cleanup)

    def __reduce__(self) -> tuple[Any, ...]:
        return _ThreadPools, (self.pickled_function,)


def _run_task(pools: _ThreadPools, index: int, timeout: float) -> Any:
    future, worker = pools.submit(index, timeout), get_worker()
    while not wait([future], 0.2).done:
        if worker.state.tasks[worker.get_current_task()].state == "cancelled":
            future.cancel()
    return None if future.cancelled() else future.exception() or future.result()
