from functools import partial

import pytest
from support import load_shipped_policy

import metaplan
from metaplan_compiler.domains.roadmap import Roadmap, obstacles


def test_speculative_solves_do_not_signal_drift():
    policy, roadmap = load_shipped_policy("roadmap", 0.01), Roadmap.generate()
    monitor = metaplan.DriftMonitor(policy)
    for seed in range(5000, 5080):
        episode, boxes = policy.start(), obstacles(seed)
        while names := episode.ask_many(8):
            for name in names:
                episode.tell(name, *roadmap.solve(boxes, name))
        assert not monitor.observe(episode)


@pytest.mark.parametrize(("shift", "effort", "drifted"), [(0.0, 1, False), (0.1, 1, True), (0.0, 2, True)])
def test_monitor_detects_shifted_obstacles_and_efforts(shift, effort, drifted):
    policy, roadmap = load_shipped_policy("roadmap", 0.01), Roadmap.generate()
    monitor = metaplan.DriftMonitor(policy)
    for seed in range(5000, 5050):
        episode, solve = policy.start(), partial(roadmap.solve, obstacles(seed, shift))
        metaplan.run(episode, lambda name, solve=solve: (*solve(name), effort))
        if monitor.observe(episode):
            break
    assert monitor.drifted == drifted
