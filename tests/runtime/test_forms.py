"""The compiled and interpreted runtimes make identical decisions."""

import pickle
import subprocess
import sys

import pytest
from changing import generate_case
from support import ROOT, generate_policies, load_shipped_policy, load_shipped_problem

from metaplan.kernels.arrays import COMPILED
from metaplan.model.priors import Priors
from metaplan.model.tree import NO_TREE

SCRIPT = """
import pickle, random, sys
if sys.argv[2] == "interpreted":
    import uncompiled
import metaplan
from changing import check_changing
from support import check_guarantees

print(metaplan.kernels.arrays.COMPILED)
fixed, changing, large = pickle.load(open(sys.argv[1], "rb"))
rng = random.Random(0)
episodes = [check_guarantees(*case, rng) for case in fixed * 20] + [check_changing(case, rng) for case in changing * 20]
for policy, query, costs in large:
    episodes.append(policy.start(**query))
    metaplan.run(episodes[-1], dict(zip(policy.subproblems, costs)).get)
for episode in episodes:
    print(episode.explain(), episode.plan())
"""


@pytest.mark.skipif(not COMPILED, reason="requires the compiled runtime")
def test_compiled_and_interpreted_decisions_match(tmp_path):
    roadmap, tours = (load_shipped_policy(name, 0.01).replace(tree=NO_TREE) for name in ("roadmap", "salesmen"))
    config = roadmap.priors.config._replace(plan_risk_weight=1.0)
    nodes, costs = roadmap.structure.master.labels, load_shipped_problem("roadmap").worlds.cost[:12].tolist()
    large = [(tours, {}, row) for row in load_shipped_problem("salesmen").worlds.cost[:4].tolist()]
    joint_risk = roadmap.replace(priors=Priors(roadmap.priors.columns, config, roadmap.priors.world_samples, True))
    queries = [{"start": nodes[7 * row], "goal": nodes[-row]} if row % 2 else {} for row in range(len(costs))]
    large += [(policy, query, row) for policy in (roadmap, joint_risk) for query, row in zip(queries, costs)]
    cases = list(map(generate_policies, range(100, 112))), list(map(generate_case, range(100, 112))), large
    (tmp_path / "cases").write_bytes(pickle.dumps(cases))
    compiled, interpreted = (
        subprocess.check_output(
            [sys.executable, "-c", SCRIPT, tmp_path / "cases", form], cwd=ROOT / "tests"
        ).splitlines()
        for form in ("compiled", "interpreted")
    )
    assert (compiled[0], interpreted[0]) == (b"True", b"False")
    assert compiled[1:] == interpreted[1:]
    assert len(set(compiled)) > 150


MOTION_SCRIPT = """
import sys
if sys.argv[1] == "interpreted":
    import uncompiled
import numpy as np
from motion_support import Scene, generate_planner

for seed in range(6):
    rng = np.random.default_rng(seed)
    planner, scene = generate_planner(rng, 2 + seed), Scene(rng, 2 + seed)
    print(planner.plan(scene.is_free, scene.start, scene.goal))
"""


@pytest.mark.skipif(not COMPILED, reason="requires the compiled runtime")
def test_compiled_and_interpreted_motions_match():
    compiled, interpreted = (
        subprocess.check_output([sys.executable, "-c", MOTION_SCRIPT, form], cwd=ROOT / "tests")
        for form in ("compiled", "interpreted")
    )
    assert compiled == interpreted and compiled.count(b"solved") == 6
