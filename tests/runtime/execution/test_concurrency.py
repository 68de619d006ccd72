import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import load_shipped_policy

import metaplan

WORLD = {"SA": 2, "SB": 0, "AG": 2, "BG": 0}


def test_executor_runs_solves_concurrently():
    barrier = threading.Barrier(2, timeout=20)
    started = []

    def solve(name):
        started.append(name)
        if len(started) <= 2:
            barrier.wait()
        return WORLD[name]

    with ThreadPoolExecutor(2) as pool:
        assert load_shipped_policy("arcs4", 0.1).run(solve, pool).cost == 0
    assert len(started) == len(set(started))


def test_run_async_catches_only_listed_failures():
    async def solve(name):
        await asyncio.sleep(0)
        if name == "BG":
            raise TimeoutError
        return WORLD[name]

    policy = load_shipped_policy("arcs4", 0.1)
    assert asyncio.run(policy.run_async(solve, workers=3, failures=TimeoutError)).cost == 4
    with pytest.raises(TimeoutError):
        asyncio.run(policy.run_async(solve))


def test_deadline_does_not_wait_for_blocked_solve():
    release = threading.Event()
    episode = load_shipped_policy("arcs4", 0.1).start(deadline=time.monotonic() + 0.05)
    with ThreadPoolExecutor(1) as pool:
        assert metaplan.run(episode, lambda name: release.wait(20) and 0, pool) is None
        release.set()
    assert episode.reason == "deadline"


def test_run_raises_after_executor_shutdown():
    release, pool = threading.Event(), ThreadPoolExecutor(1)
    pool.submit(release.wait, 20)
    threading.Timer(0.1, pool.shutdown, kwargs={"wait": False, "cancel_futures": True}).start()
    with pytest.raises((metaplan.UsageError, RuntimeError), match="shut"):
        load_shipped_policy("arcs4", 0.1).run(WORLD.get, pool, failures=Exception)
    release.set()


def test_run_async_cancels_pending_tasks():
    finalized = []

    async def solve(name):
        try:
            await asyncio.sleep(0 if not finalized and name == first_name else 20)
            raise KeyError(name)
        finally:
            await asyncio.sleep(0)
            finalized.append(name)

    async def run_policy():
        with pytest.raises(KeyError):
            await policy.run_async(solve, workers=3)
        assert len(asyncio.all_tasks()) == 1 and len(finalized) == 3

    policy = load_shipped_policy("arcs8", 0.1)
    first_name = policy.start().ask()
    asyncio.run(run_policy())


def test_wrong_argument_types_raise_usage_error():
    policy = load_shipped_policy("roadmap", 0.01)
    for call in (
        lambda: metaplan.run(policy, len),
        lambda: asyncio.run(metaplan.run_async(policy, len)),
        lambda: metaplan.drive(policy, len, print),
        lambda: metaplan.DriftMonitor(policy).observe(policy.run(lambda name: 0.1)),
        lambda: metaplan.DriftMonitor("policies/roadmap"),
    ):
        with pytest.raises(metaplan.UsageError, match="is needed, as"):
            call()
