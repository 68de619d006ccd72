"""The rules by which lookahead's teacher selects a test."""

from dataclasses import replace

import numpy as np

from metaplan_compiler import Problem
from metaplan_compiler.estimators.training_set import TrainingSet
from metaplan_compiler.methods.lookahead.teacher import Teacher, TeacherConfig, TeacherData
from metaplan_compiler.methods.lookahead.tuning import INITIAL_CONFIGS
from metaplan_compiler.methods.preprocessing import make_training_worlds


def make_training_set(arcs, seed=0):
    """`arcs` are (name, tail, head, cost, probability), and fail independently."""
    subproblems = [{"name": name, "from": tail, "to": head, "cost": cost} for name, tail, head, cost, _ in arcs]
    feasible = np.random.default_rng(seed).random((1500, len(arcs))) < [arc[-1] for arc in arcs]
    master = {"kind": "path", "start": "s", "goal": "g", "directed": True}
    problem = Problem(subproblems=subproblems, master=master, worlds={"feasible": feasible})
    return TrainingSet(problem, make_training_worlds(problem, 0)[0], 0.1, 0)


def get_first_test(data, config):
    return data.problem.structure.names[Teacher(TeacherData(data), config).choose_action(b"").tests[0][0]]


def compute_mean_effort(arcs, config):
    teacher = Teacher(TeacherData(make_training_set(arcs)), config)
    return teacher.simulate_worlds(make_training_set(arcs, 1).worlds, np.inf)[1].mean()


def test_bottleneck_precedes_riskier_arc_with_parallel_arcs():
    doors = [(f"door {number}", "m", "g", 1, 0.5) for number in range(3)]
    arcs = [("bridge", "s", "m", 1, 0.6), *doors, ("detour", "s", "g", 10, 1)]
    assert get_first_test(make_training_set(arcs), TeacherConfig()) == "bridge"
    assert get_first_test(make_training_set(arcs), TeacherConfig(detour_exponent=0.0)).startswith("door")
    baseline_effort = compute_mean_effort(arcs, TeacherConfig(detour_exponent=0.0))
    assert compute_mean_effort(arcs, TeacherConfig()) < 0.95 * baseline_effort


def test_independent_config_selects_arc_with_max_usage():
    fan = [(f"{end}{n}", *pair, 1, 0.5) for n in range(4) for end, pair in (("a", ("m", n)), ("b", (n, "g")))]
    arcs = [("stem", "s", "m", 1, 0.7), *fan, ("detour", "s", "g", 30, 1)]
    config = next(config for config in INITIAL_CONFIGS if config.is_independent)
    assert get_first_test(make_training_set(arcs), config) == "stem"
    assert get_first_test(make_training_set(arcs), replace(config, plan_bandwidth=0.0, detour_exponent=0.0)) != "stem"
