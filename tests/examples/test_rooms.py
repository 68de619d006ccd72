"""The rooms domain's subprocess protocol, with a stub in place of OMPL's planner."""

import os
import sys
from importlib.metadata import distributions

import pytest

from domains import door_planner, door_planner_client, rooms
from metaplan import Outcome, Progress

STUB_SERVER = """
import os, runpy, sys

def plan_path(door_centre, door_width):
    for check_count in range(1, door_width):
        yield check_count, None
    yield os.getpid(), (door_centre, [(0.1, 0.2)])

serve_requests = runpy.run_path(sys.argv[1])["serve_requests"]
serve_requests.__globals__["plan_path"] = plan_path
serve_requests()
"""


@pytest.fixture
def start_leg(monkeypatch):
    command = [sys.executable, "-I", "-c", STUB_SERVER, door_planner.__file__]
    monkeypatch.setattr(door_planner_client, "build_server_command", lambda: command)
    monkeypatch.setattr(rooms, "is_ompl_installed", lambda: False)
    door_planner_client._get_idle_servers.cache_clear()
    yield lambda cost, step_count: rooms.plan_leg({"leg": (cost, step_count)}, "leg")
    door_planner_client._get_idle_servers.cache_clear()


def get_outcome(leg):
    with pytest.raises(StopIteration) as stop:
        next(leg)
    return stop.value.value


def test_examples_ompl_directory_is_not_detected_as_the_ompl_package():
    assert rooms.is_ompl_installed() == any(distributions(name="ompl"))


def test_interleaved_legs_keep_separate_state(start_leg):
    first, second = start_leg(1.5, 3), start_leg(2.5, 2)
    assert [next(first), next(second), next(first)] == [Progress(1), Progress(1), Progress(2)]
    outcome = get_outcome(second)
    assert outcome == Outcome(2.5, [(0.1, 0.2)], outcome.effort)
    assert get_outcome(first).cost == 1.5


def test_server_is_reused_after_a_finished_or_abandoned_leg(start_leg):
    server_pid = get_outcome(start_leg(1.0, 1)).effort
    abandoned = start_leg(2.0, 5)
    next(abandoned)
    abandoned.close()
    assert get_outcome(start_leg(3.0, 1)) == Outcome(3.0, [(0.1, 0.2)], server_pid)


def test_server_exit_raises_and_is_not_pooled(start_leg, monkeypatch):
    monkeypatch.setattr(door_planner_client, "build_server_command", lambda: [sys.executable, "-c", "exit(3)"])
    with pytest.raises(RuntimeError, match="exited with status 3"):
        next(start_leg(1.0, 1))
    assert not door_planner_client._get_idle_servers(os.getpid())
