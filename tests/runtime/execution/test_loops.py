"""Each rule of `metaplan.execution`, on each kind of loop."""

import asyncio
import concurrent.futures
import inspect
import pickle
import threading
import time
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from functools import cache, partial
from multiprocessing import get_context

import pytest
from py_trees.common import Status
from solvers import raise_error, yield_effort
from support import Clock

import metaplan
from metaplan import Outcome, Progress, UsageError
from metaplan.integrations.py_trees import PlanWithPolicy
from metaplan_compiler import Problem, compile_policy

TIMEOUT = 20
IN_PROCESS_LOOPS = ["serial", "threads", "async", "drive", "py_trees"]
on_every_loop = pytest.mark.parametrize("run_loop", [*IN_PROCESS_LOOPS, "processes"], indirect=True)
on_generator_loops = pytest.mark.parametrize("run_loop", IN_PROCESS_LOOPS, indirect=True)
on_both_policies = pytest.mark.parametrize("is_resumable", [True, False])


@cache
def get_policy(is_resumable=True):
    """One arc, "a". If it is resumable, its first budget is at least 200."""
    arc = {"name": "a", "from": "S", "to": "G", "outcomes": [1, 2], "probabilities": [0.8, 0.2]}
    arc |= {"resumable": True, "effort": [200, 1000]} if is_resumable else {}
    master = {"kind": "path", "start": "S", "goal": "G", "directed": True}
    return compile_policy(Problem(subproblems=[arc], master=master), 0.0001, "fallback")


def convert_to_async(solve):
    async def call(name):
        return solve(name)

    async def iterate(name):
        with closing(solve(name)) as generator:
            while True:
                try:
                    item = next(generator)
                except StopIteration as stop:
                    if stop.value is not None:
                        yield Outcome(stop.value)
                    return
                yield item

    return iterate if inspect.isgeneratorfunction(solve) else call


def tick_until_done(behaviour):
    deadline = time.monotonic() + TIMEOUT
    while behaviour.status in (Status.INVALID, Status.RUNNING) and time.monotonic() < deadline:
        behaviour.tick_once()
        time.sleep(0.001)


@pytest.fixture(scope="module")
def process_pool():
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        yield pool


@pytest.fixture
def run_loop(request):
    """A function from a solver and the arguments of `start` to the plan and the episode."""

    def run(solve, is_resumable=True, failures=(), **start):
        policy = get_policy(is_resumable)
        if request.param == "py_trees":
            behaviour = PlanWithPolicy("plan", policy, solve, pool, failures=failures, start=lambda: start)
            tick_until_done(behaviour)
            return behaviour.plan, behaviour.episode
        episode = policy.start(**start)
        if request.param == "async":
            return asyncio.run(metaplan.run_async(episode, convert_to_async(solve), failures=failures)), episode
        if request.param == "drive":
            return metaplan.drive(episode, solve, lambda *_: None, failures=failures), episode
        executor = request.getfixturevalue("process_pool") if request.param == "processes" else pool
        return metaplan.run(episode, solve, None if request.param == "serial" else executor, failures=failures), episode

    with ThreadPoolExecutor(1) as pool:
        yield run


@on_every_loop
@on_both_policies
@pytest.mark.parametrize(
    ("result", "expected_fragment"), [(2.0, None), ((2.0, "path"), "path"), (Outcome(2.0, "path", 7.0), "path")]
)
def test_result_is_reported(run_loop, is_resumable, result, expected_fragment):
    plan, episode = run_loop({"a": result}.get, is_resumable)
    assert (plan.cost, plan.fragments) == (2.0, (expected_fragment,))
    assert not isinstance(result, Outcome) or episode.effort == 7


@on_every_loop
def test_only_listed_exceptions_are_failures(run_loop):
    plan, episode = run_loop({}.__getitem__, failures=KeyError)
    assert plan is None and episode.reason == "unavailable"
    with pytest.raises(KeyError):
        run_loop({}.__getitem__, failures=TimeoutError)


@on_every_loop
def test_invalid_result_is_never_a_failure(run_loop):
    with pytest.raises(UsageError, match="must be a number"):
        run_loop(str, failures=Exception)


@on_every_loop
@pytest.mark.parametrize("error_type", [asyncio.CancelledError, concurrent.futures.CancelledError])
def test_listed_cancellation_is_a_failure(run_loop, error_type):
    plan, episode = run_loop(partial(raise_error, error_type), failures=error_type)
    assert plan is None and episode.reason == "unavailable"
    with pytest.raises((UsageError, error_type)):
        run_loop(partial(raise_error, error_type))


@on_generator_loops
@on_both_policies
def test_generator_is_started_once_and_its_efforts_are_summed(run_loop, is_resumable):
    events = []

    def solve(name):
        events.append("start")
        try:
            yield from [100] * 9
            yield Outcome(2.0, "path", 50)
        finally:
            events.append("close")

    plan, episode = run_loop(solve, is_resumable)
    assert (plan.fragments, episode.effort, events) == (("path",), 950, ["start", "close"])


@on_generator_loops
@on_both_policies
def test_generator_is_paused_at_first_yield_after_deadline_and_keeps_best_plan(run_loop, is_resumable):
    clock, closed = Clock(), threading.Event()

    def solve(name):
        try:
            for cost in [9.0, 7.0, 8.0, *[None] * 1000]:
                clock.now += 1
                yield Progress(1, cost, f"path {cost}")
        finally:
            closed.set()

    plan, episode = run_loop(solve, is_resumable, clock=clock, deadline=10.5, margin=2)
    assert closed.wait(TIMEOUT) and clock.now == 9
    assert (plan.cost, plan.fragments, episode.reason) == (7.0, ("path 7.0",), "planned")


@on_generator_loops
@on_both_policies
def test_failed_generator_keeps_best_plan(run_loop, is_resumable):
    def solve(name):
        yield Progress(3, 9.0, "path")
        raise TimeoutError

    plan, episode = run_loop(solve, is_resumable, failures=TimeoutError)
    assert (plan.cost, plan.fragments, episode.effort) == (9.0, ("path",), 3)


@on_generator_loops
def test_generator_without_effort_is_timed_by_episode_clock(run_loop):
    clock = Clock()

    def solve(name):
        for _ in range(3):
            clock.now += 1
            yield
        clock.now += 1
        return 1.0

    assert run_loop(solve, clock=clock, seconds_per_effort=0.5)[1].effort == 8


@on_generator_loops
@pytest.mark.parametrize(
    ("items", "message"),
    [([], "no cost"), ([None], "seconds_per_effort"), ([-1], "at least 0"), ([Progress(1, "x")], "must be a number")],
)
def test_invalid_yield_is_never_a_failure(run_loop, items, message):
    def solve(name):
        yield from items

    with pytest.raises(UsageError, match=message):
        run_loop(solve, failures=Exception)


@pytest.mark.parametrize("run_loop", ["threads", "py_trees"], indirect=True)
@on_both_policies
def test_deadline_keeps_best_plan_of_blocked_generator(run_loop, is_resumable):
    clock, release, closed = Clock(), threading.Event(), threading.Event()

    def solve(name):
        try:
            yield Progress(1, 9.0, "path")
            clock.now = 11
            release.wait(TIMEOUT)
            yield 1
        finally:
            closed.set()

    plan, episode = run_loop(solve, is_resumable, clock=clock, deadline=10)
    assert not closed.is_set()
    release.set()
    assert plan.fragments == ("path",) and episode.reason == "planned" and closed.wait(TIMEOUT)


@on_both_policies
def test_deadline_keeps_best_plan_of_blocked_async_generator(is_resumable):
    clock = Clock()

    async def solve(name):
        yield Progress(1, 9.0, "path")
        clock.now = 11
        await asyncio.sleep(TIMEOUT)

    assert asyncio.run(get_policy(is_resumable).run_async(solve, clock=clock, deadline=10)).fragments == ("path",)


class CachingExecutor(Executor):
    """Like Dask's, it serializes each call, and runs equal calls once."""

    def __init__(self):
        self.futures = {}

    def submit(self, *call):
        if (key := pickle.dumps(call)) not in self.futures:
            function, *arguments = pickle.loads(key)
            self.futures[key] = future = Future()
            future.set_result(function(*arguments))
        return self.futures[key]


@on_both_policies
def test_caching_executor_runs_every_solve(is_resumable):
    executor = CachingExecutor()
    for _ in range(3):
        get_policy(is_resumable).run({"a": 2.0}.get, executor)
    assert len(executor.futures) == 3


@pytest.mark.parametrize("run_loop", ["processes"], indirect=True)
def test_generator_is_rejected_by_process_pool(run_loop):
    with pytest.raises(UsageError, match="another process"):
        run_loop(yield_effort, failures=Exception)


def test_behaviour_exposes_caught_exceptions():
    costs = {}
    with ThreadPoolExecutor(1) as pool:
        behaviour = PlanWithPolicy("plan", get_policy(), costs.__getitem__, pool)
        tick_until_done(behaviour)
        assert isinstance(behaviour.errors["a"], KeyError) and "KeyError('a')" in behaviour.feedback_message
        costs["a"] = 1.0
        behaviour.stop(Status.INVALID)
        tick_until_done(behaviour)
    assert not behaviour.errors and behaviour.feedback_message == "planned"
