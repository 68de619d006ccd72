"""Collections that are killed, run as the user runs them: from a script with no main guard, or by the command."""

import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import numpy as np
import psutil
import pytest
from distributed import LocalCluster
from process_support import is_running, wait_until

from metaplan_compiler import ProblemError, collect
from metaplan_compiler.cli.collect_worlds import main

PLANNER = """
import os, pathlib, random, time
HERE = pathlib.Path(__file__).parent
NAMES = {"a", "b", "c", "d", "e"}

def generate(seed):
    (HERE / f"started-{seed}-{os.getpid()}").touch()
    while seed >= 4 and (HERE / "hold").exists():
        time.sleep(0.02)
    return random.random()

def solve(instance, name):
    return instance if name in NAMES else None
"""
SCRIPT = """
import json, sys
import planner
from metaplan_compiler import collect

def solve(instance, name):
    return SCALE * planner.solve(instance, name)

SCALE = 2
collect(["a"], planner.generate, solve, 6, "w.npz", **json.loads(sys.argv[1]))
"""
EXPECTED_COSTS = [random.Random(seed).random() for seed in range(6)]

pytestmark = pytest.mark.usefixtures("bytecode_cache")


@pytest.fixture
def directory(tmp_path):
    files = {"planner.py": PLANNER, "main.py": SCRIPT, "p.toml": 'subproblems = ["a"]', "hold": ""}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def start_script(directory, options, hash_seed):
    environment = os.environ | {"PYTHONHASHSEED": str(hash_seed)}
    return subprocess.Popen([sys.executable, "main.py", options], cwd=directory, env=environment)


def list_worker_ids(directory, seed_pattern):
    return [int(path.name.split("-")[2]) for path in directory.glob(f"started-{seed_pattern}-*")]


def wait_for_blocked_seeds(directory, start_count=2):
    wait_until(lambda: len(list_worker_ids(directory, "[45]")) == start_count)
    wait_until(lambda: len(list(directory.glob("*.partial/*.world"))) == 4)


def kill_halfway(directory, options):
    with start_script(directory, options, hash_seed=1) as process:
        try:
            wait_for_blocked_seeds(directory)
        finally:
            process.kill()


def assert_complete(directory, scale):
    with np.load(directory / "w.npz") as arrays:
        assert arrays["cost"][:, 0].tolist() == [scale * cost for cost in EXPECTED_COSTS]
    assert len(list_worker_ids(directory, "[0-3]")) == 4 and not list(directory.glob("*.partial"))


def start_cluster(processes):
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    return LocalCluster(n_workers=1, threads_per_worker=2, processes=processes, protocol="tcp", **options)


def wait_for_workers_to_exit(directory):
    wait_until(lambda: not any(map(is_running, list_worker_ids(directory, "*"))))


@pytest.mark.slow
def test_killed_collection_ends_its_workers_and_resumes_with_another_hash_seed(directory):
    kill_halfway(directory, '{"workers": 2}')
    wait_for_workers_to_exit(directory)
    (directory / "hold").unlink()
    assert start_script(directory, '{"workers": 1}', hash_seed=2).wait() == 0
    assert_complete(directory, scale=2)


@pytest.mark.slow
def test_dask_survives_a_killed_client_and_a_killed_worker(directory):
    with start_cluster(processes=True) as cluster:
        options = f'{{"dask": "{cluster.scheduler_address}"}}'
        kill_halfway(directory, options)
        (directory / "hold").unlink()
        wait_for_workers_to_exit(directory)
        (directory / "hold").touch()
        with start_script(directory, options, hash_seed=2) as process:
            wait_for_blocked_seeds(directory, start_count=4)
            psutil.Process(next(filter(is_running, list_worker_ids(directory, "4")))).parent().kill()
            (directory / "hold").unlink()
        assert process.returncode == 0
    assert_complete(directory, scale=2)


@pytest.mark.slow
def test_command_resumes_after_a_lost_scheduler(directory, monkeypatch):
    monkeypatch.chdir(directory)
    monkeypatch.syspath_prepend(directory)
    monkeypatch.delitem(sys.modules, "planner", raising=False)
    planner = import_module("planner")
    with ThreadPoolExecutor() as threads, start_cluster(processes=False) as cluster:
        arguments = "p.toml", planner.generate, planner.solve, 6, "w.npz"
        collection = threads.submit(collect, *arguments, dask=cluster.scheduler_address)
        wait_for_blocked_seeds(directory)
        cluster.scale(0)
        wait_until(lambda: not cluster.scheduler.workers)
        (directory / "hold").unlink()
    with pytest.raises(ProblemError, match="lost the Dask scheduler"):
        collection.result()
    assert main(["p.toml", "--generate=planner:generate", "--solve=planner:solve", "-n6", "-ow.npz"]) == 0
    del sys.modules["planner"]
    assert_complete(directory, scale=1)


def test_reused_world_has_nan_for_an_array_that_it_lacks(tmp_path):
    with pytest.raises(ProblemError, match="1 finished worlds are kept"):
        collect(["a"], int, lambda seed, name: [2.5][seed], 2, tmp_path / "w.npz", workers=1)
    resumable = [{"name": "a", "resumable": True}]
    with np.load(collect(resumable, int, lambda *_: 2.5, 2, tmp_path / "w.npz", workers=1, reuse=True)) as arrays:
        np.testing.assert_equal(arrays["finished"], [[np.nan], [1]])
