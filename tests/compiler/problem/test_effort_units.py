"""Conversion between the effort units of worlds and logs."""

import time
from math import nan

import numpy as np
import pytest
from support import ASSETS, Clock, load_shipped_policy, load_shipped_problem

import metaplan
from metaplan_compiler import Problem, ProblemError, collect, compile_policy

COST = np.random.default_rng(0).choice([2.0, 5.0, 9.0], (30, 2))


def create_problem(worlds, **keys):
    return Problem(subproblems=["a", "b"], master="choice", worlds=worlds, **keys)


def save_worlds(path, effort=None, **unit):
    np.savez(path, cost=COST, **({} if effort is None else {"effort": np.full(COST.shape, effort)}), **unit)
    return path


def write_log(policy, path, seconds, effort=None):
    clock = Clock()

    def solve(name):
        clock.now += seconds
        return metaplan.Outcome(9.0, effort=effort)

    policy.run(solve, log=path, clock=clock)
    return path


def test_collected_seconds_are_converted_to_the_problem_unit(tmp_path):
    path = collect(["a", "b"], int, lambda seed, name: time.sleep(0.001) or 2.0, 3, tmp_path / "w.npz", workers=1)
    seconds, ticks = create_problem(path), create_problem(path, seconds_per_effort=0.001)
    assert ticks.worlds.effort == pytest.approx(1000 * seconds.worlds.effort)
    assert compile_policy(seconds, 1).objective.seconds_per_effort == 1
    counted = collect(["a", "b"], int, lambda *_: metaplan.Outcome(2.0, effort=7), 3, tmp_path / "c.npz", workers=1)
    assert (create_problem(counted, seconds_per_effort=0.001).worlds.effort == 7).all()


def test_log_of_clocked_policy_has_efforts_in_seconds(tmp_path):
    train = save_worlds(tmp_path / "w.npz", 0.002, seconds_per_effort=1.0)
    log = write_log(compile_policy(create_problem(train), 10), tmp_path / "l.jsonl", 0.003)
    assert create_problem(log).worlds.effort == pytest.approx(0.003)
    assert create_problem([train, log], seconds_per_effort=0.001).worlds.effort[[0, -1], 0] == pytest.approx([2, 3])


def test_log_without_efforts_uses_those_of_the_worlds_or_policy(tmp_path):
    train = save_worlds(tmp_path / "w.npz", 300.0, seconds_per_effort=nan)
    log = write_log(compile_policy(create_problem(train), 0.001), tmp_path / "l.jsonl", 0.003)
    assert (create_problem(log).worlds.effort == 300).all()
    assert (create_problem([save_worlds(tmp_path / "x.npz", 0.5), log]).worlds.effort == 0.5).all()


def test_test_worlds_without_efforts_use_training_means(tmp_path):
    assert (create_problem(save_worlds(tmp_path / "w.npz", 0.25)).read_worlds({"cost": COST}).effort == 0.25).all()


@pytest.mark.parametrize("other", [{"effort": 40.0, "seconds_per_effort": nan}, {}])
def test_mixing_seconds_with_another_unit_requires_seconds_per_effort(other, tmp_path):
    files = [save_worlds(tmp_path / "s.npz", 0.002, seconds_per_effort=1.0), save_worlds(tmp_path / "o.npz", **other)]
    for read_mixed in (lambda: create_problem(files), lambda: create_problem(files[1]).read_worlds(files[0])):
        with pytest.raises(ProblemError, match=r"s\.npz has effort in seconds.*seconds_per_effort"):
            read_mixed()
    assert create_problem(files, seconds_per_effort=5e-5).worlds.effort == pytest.approx(40)


def test_unspecified_units_with_large_ratio_are_rejected(tmp_path):
    train = save_worlds(tmp_path / "w.npz", 0.002)
    log = write_log(compile_policy(create_problem(train), 10), tmp_path / "l.jsonl", 0.003, effort=1)
    with pytest.raises(ProblemError, match=r"0\.002 times those in .*l\.jsonl"):
        create_problem([train, log])


def test_solver_that_reports_only_some_efforts_is_rejected(tmp_path):
    with pytest.raises(ProblemError, match="give all or none"):
        collect(
            ["a"], int, lambda seed, name: metaplan.Outcome(2.0, effort=seed or None), 3, tmp_path / "w.npz", workers=1
        )


def test_logged_expiries_are_converted_with_measured_seconds_per_effort(tmp_path):
    clock, path = Clock(), tmp_path / "log.jsonl"

    def solve(name):
        clock.now += 0.01
        return metaplan.Outcome(0.0, valid_until=10)

    load_shipped_policy("arcs4", 1).run(solve, log=path, clock=clock)
    assert load_shipped_problem("arcs4").read_worlds(path).valid_until.min() == pytest.approx(1000)


def test_format_1_worlds_and_logs_are_readable():
    assert Problem(subproblems=["a"], master="choice", worlds=ASSETS / "v1" / "worlds.npz").worlds.cost.sum() == 2
    assert load_shipped_problem("bridge").read_worlds(ASSETS / "v1" / "log.jsonl").cost.shape == (1, 7)
