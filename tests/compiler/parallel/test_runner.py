import json
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import numpy as np
import pytest
from process_support import is_running, wait_until

from metaplan_compiler import ProblemError
from metaplan_compiler.parallel import runner
from metaplan_compiler.parallel.journal import Journal

pytestmark = pytest.mark.usefixtures("bytecode_cache")


@pytest.fixture
def run_function(tmp_path):
    """A function that returns the records and the error messages of `count` tasks, by index."""

    def run_indices(function, count, **options):
        journal, inputs = Journal(tmp_path / "output", "path", []), {"function": function}
        errors = runner.run_tasks(function, range(count), journal, inputs=inputs, description="", **options)
        return {index: journal.read_record(index) for index in journal.list_finished()}, errors

    return run_indices


@pytest.fixture
def forked_workers(monkeypatch):
    """Fork although pytest has open files, since that is faster than starting an interpreter."""
    monkeypatch.setattr(runner, "can_fork", lambda: True)


ignore_fork_warning = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")

STATEFUL_SOURCE = """
import dataclasses, enum, functools, pathlib, threading
from random import random
import settings
from settings import OPTIONS
class Mode(enum.Enum): FAST, SLOW = 1, 2
@dataclasses.dataclass
class Config:
    mode: Mode = Mode.FAST
    cost = 2.0
SENTINEL, GUARDED = object(), {"lock": threading.Lock(), "value": 1}
@functools.cache
def read_data(): return (pathlib.Path(__file__).parent.parent / "data.txt").read_text()
def compute(index, marker=SENTINEL):
    import lazy
    settings.SCENE = index
    return {
        "class": [Config.cost, Config().mode is Mode.FAST],
        "shared": [OPTIONS is settings.OPTIONS, marker is SENTINEL, settings.get_scene()],
        "values": [OPTIONS["scale"], GUARDED["value"], lazy.OFFSET, read_data()],
        "random": random(),
    }
"""
SETTINGS_SOURCE = "OPTIONS, SCENE = {'scale': 1}, None\ndef get_scene(): return SCENE"


def test_new_processes_have_the_state_of_the_caller_without_its_sources(import_user_module, run_function, tmp_path):
    files = {"mine.py": STATEFUL_SOURCE, "settings.py": SETTINGS_SOURCE, "lazy.py": "OFFSET = 1"}
    module = import_user_module(files)
    module.Config.cost = module.OPTIONS["scale"] = module.GUARDED["value"] = __import__("lazy").OFFSET = 7
    for name in files:
        (tmp_path / "project" / name).unlink()
    (tmp_path / "data.txt").write_text("map")
    records, errors = run_function(module.compute, 1, workers=2)
    expected = {"class": [7, True], "shared": [True, True, 0], "values": [7, 7, 7, "map"]}
    assert not errors and records[0] == expected | {"random": random.Random(0).random()}


def test_function_with_no_pickle_runs_in_this_process(run_function):
    stream = (index for index in range(3))

    def compute(index):
        return {"value": next(stream), "pid": os.getpid()}

    assert run_function(compute, 2)[0] == {index: {"value": index, "pid": os.getpid()} for index in range(2)}
    with pytest.raises(ProblemError, match=r"cannot send the functions to Dask.*generator"):
        run_function(compute, 3, dask="tcp://127.0.0.1:0")
    with pytest.warns(UserWarning, match="workers=2 is ignored"):
        assert run_function(compute, 3, workers=2)[0][2]["value"] == 2


FORK_SCRIPT = """
import ctypes, json, os, pathlib, threading
import numpy
from metaplan_compiler.parallel.journal import Journal
from metaplan_compiler.parallel.runner import run_tasks
LIBRARY, GENERATOR = ctypes.CDLL(None), numpy.random.default_rng(0)
POINTER = ctypes.pointer(ctypes.c_int(7))  # has no pickle
def compute(index):
    return {"is_worker": os.getpid() != CALLER_ID, "value": LIBRARY.abs(POINTER[0]), "draw": GENERATOR.random()}
def run_once(name):
    run_tasks(compute, [0], journal := Journal(pathlib.Path(name), "task", []), inputs={}, description="")
    return journal.read_record(0)
CALLER_ID, records = os.getpid(), [None] * 4
records[:2] = run_once("first"), run_once("second")
with open(numpy.__file__):
    records[2] = run_once("open file")
threading.Thread(target=threading.Event().wait, daemon=True).start()
records[3] = run_once("thread")
print(json.dumps(records))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks only on Linux")
def test_workers_are_forked_only_without_threads_and_open_inputs(tmp_path):
    records = json.loads(subprocess.check_output([sys.executable, "-c", FORK_SCRIPT], cwd=tmp_path))
    assert [record["is_worker"] for record in records] == [True, True, False, False]
    assert {record["value"] for record in records} == {7} and len({record["draw"] for record in records}) == 4


def run_fault(directory, faults, index):
    command, fault = f"sleep 600 & echo $! > {directory}/{index}.pid", faults.get(index)
    if fault == "raise":
        raise KeyError(index)
    if fault == "exit":
        sys.exit(3)
    if fault == "interrupt":
        raise KeyboardInterrupt
    if fault == "sleep":
        time.sleep(600)
    if fault == "subprocess":
        subprocess.run(f"{command}; wait", shell=True, start_new_session=True)
    if fault == "system":
        os.system(f"{command}; wait")
    if fault == "crash":
        os.system(command)
        os._exit(4)
    return {"pid": os.getpid()}


MESSAGE_BY_FAULT = {"raise": "test_runner.py, line", "exit": "SystemExit(3)", "crash": "exited with status 4"}


@ignore_fork_warning
@pytest.mark.parametrize(
    ("workers", "faults", "is_main_thread"),
    [
        (2, ["raise", "exit", "sleep", "subprocess", "crash"], True),
        (1, ["raise", "sleep", "system"], True),
        (1, ["subprocess"], False),
    ],
)
def test_fault_loses_one_task_and_its_subprocesses(
    workers, faults, is_main_thread, forked_workers, run_function, tmp_path
):
    faults = dict(enumerate(faults, 1))
    run = partial(run_function, partial(run_fault, tmp_path, faults), len(faults) + 2, workers=workers, timeout=0.4)
    with ThreadPoolExecutor() as threads:
        records, errors = run() if is_main_thread else threads.submit(run).result()
    assert records.keys() == {0, len(faults) + 1}
    for index, fault in faults.items():
        assert MESSAGE_BY_FAULT.get(fault, "timed out after 0.4 s") in errors[index]
    process_ids = [int(path.read_text()) for path in tmp_path.glob("*.pid")]
    assert len(process_ids) == sum(fault in ("subprocess", "system", "crash") for fault in faults.values())
    wait_until(lambda: not any(map(is_running, process_ids)))


@ignore_fork_warning
def test_default_timeout_applies_to_a_task_that_started_before_any_finished(forked_workers, run_function, monkeypatch):
    monkeypatch.setattr(runner, "MIN_TIMEOUT_SECONDS", 0.2)
    monkeypatch.setattr(runner, "TIMEOUT_MULTIPLIER", 0.0)
    errors = run_function(partial(run_fault, "", {0: "sleep"}), 2, workers=2)[1]
    assert errors == {0: "timed out after 0.2 s (timeout, --timeout)"}


def test_default_timeout_scales_with_slowest_task(run_function, monkeypatch):
    monkeypatch.setattr(runner, "MIN_TIMEOUT_SECONDS", 0.001)
    assert not run_function(lambda index: time.sleep(0.02 * (index + 1)) or {}, 2, workers=1)[1]


@ignore_fork_warning
@pytest.mark.skipif(sys.platform != "linux", reason="needs sched_setaffinity")
def test_default_worker_count_respects_cpu_affinity(forked_workers, run_function):
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cpus)})
    try:
        records, _ = run_function(lambda index: time.sleep(0.02) or {"pid": os.getpid()}, 6)
    finally:
        os.sched_setaffinity(0, cpus)
    assert len({record["pid"] for record in records.values()} - {os.getpid()}) == 1


def test_index_that_ended_the_process_is_retried_last(run_function):
    function = partial(run_fault, "", {1: "interrupt"})
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            run_function(function, 4, workers=1)
    assert run_function(function, 0, workers=1)[0].keys() == {0, 2, 3}


def test_run_stops_if_the_first_tasks_all_fail(run_function):
    assert len(run_function(lambda index: 1 / 0, 100, workers=1)[1]) == runner.MAX_INITIAL_FAILURES


READER_SOURCE = """
import functools, pathlib, subprocess
HERE = pathlib.Path(__file__).parent
@functools.cache
def read_map(): return (HERE / "map.txt").read_text()
def compute(index):
    import lazy
    inverse = len(read_map()) / index
    subprocess.run(["cp", HERE / "model.txt", HERE / "scratch.txt"])
    return {"value": (HERE / "scratch.txt").read_text()}
"""


@pytest.mark.parametrize("name", ["map.txt", "model.txt", "lazy.py"])
def test_resume_rejects_a_changed_file_that_a_task_read(name, import_user_module, run_function):
    files = {"mine.py": READER_SOURCE, "map.txt": "1", "model.txt": "1", "lazy.py": "1"}
    run_function(import_user_module(files).compute, 2, workers=1)
    assert run_function(import_user_module(files | {"scratch.txt": ""}).compute, 3, workers=1)[0].keys() == {1, 2}
    with pytest.raises(ProblemError, match=rf"other code, data or settings \(\S*{name}\)"):
        run_function(import_user_module(files | {name: "2"}).compute, 4, workers=1)


def test_counters_that_an_earlier_run_updated_do_not_prevent_a_resume(import_user_module, run_function, tmp_path):
    files = {"mine.py": "import time\nTIMES = []\ndef compute(index): return TIMES.append(time.time()) or {}"}
    module = import_user_module(files)
    run_function(module.compute, 2, workers=1)
    shutil.rmtree(tmp_path / "output.partial")
    run_function(module.compute, 2, workers=1)
    module = import_user_module(files)
    run_function(module.compute, 3, workers=1)
    assert len(module.TIMES) == 1


def test_resume_rejects_a_changed_database(run_function, tmp_path):
    def read_version(index, path=str(tmp_path / "map.db")):
        with closing(sqlite3.connect(path)) as connection:
            return {"version": connection.execute("pragma user_version").fetchone()}

    with closing(sqlite3.connect(tmp_path / "map.db")) as connection:
        connection.execute("pragma user_version = 1")
        run_function(read_version, 1, workers=1)
        connection.execute("pragma user_version = 2")
    with pytest.raises(ProblemError, match=r"map\.db"):
        run_function(read_version, 2, workers=1)


def test_tasks_in_process_restore_the_global_random_generators(run_function):
    random.seed(5)
    np.random.seed(5)
    run_function(lambda index: {}, 1, workers=1)
    assert (random.random(), np.random.random()) == (random.Random(5).random(), np.random.RandomState(5).random())
