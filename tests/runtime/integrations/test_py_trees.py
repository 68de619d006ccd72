import threading
from concurrent.futures import ThreadPoolExecutor
from math import inf

import pytest
from py_trees.blackboard import Blackboard
from py_trees.common import Status
from py_trees.trees import BehaviourTree
from support import load_shipped_policy

from metaplan.integrations.py_trees import PlanWithPolicy

WORLD = {"SA": 2, "SB": 0, "AG": 2, "BG": 0}


@pytest.mark.parametrize(("world", "status"), [(WORLD, Status.SUCCESS), (dict.fromkeys(WORLD, inf), Status.FAILURE)])
def test_tick_returns_while_solve_is_blocked(world, status):
    release, policy = threading.Event(), load_shipped_policy("arcs4", 0.1)
    with ThreadPoolExecutor(1) as pool:
        behaviour = PlanWithPolicy("plan", policy, lambda name: release.wait(20) and world[name], pool)
        for _ in range(3):
            behaviour.tick_once()
            assert behaviour.status == Status.RUNNING
        release.set()
        while behaviour.status == Status.RUNNING:
            behaviour.tick_once()
    assert behaviour.status == status and Blackboard.get("plan") == behaviour.plan


def test_interrupt_and_shutdown_cancel_threads_and_solves():
    release, solved = threading.Event(), []
    with ThreadPoolExecutor(1) as pool:
        pool.submit(release.wait, 20)
        thread_count = threading.active_count()
        behaviour = PlanWithPolicy("plan", load_shipped_policy("arcs4", 0.1), solved.append, pool)
        for _ in range(20):
            behaviour.tick_once()
            behaviour.stop(Status.INVALID)
        tree = BehaviourTree(behaviour)
        tree.tick()
        tree.shutdown()
        assert threading.active_count() <= thread_count
        release.set()
    assert not solved
