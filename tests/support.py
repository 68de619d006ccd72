"""Problem generators and guarantee checks, shared by the tests and the soak benchmark."""

import random
from functools import cache
from itertools import combinations
from math import inf, isclose
from pathlib import Path

import numpy as np
import pytest

import metaplan
from metaplan_compiler import Problem, ProblemError, compile_policy, load_problem

ROOT = Path(__file__).resolve().parent.parent
POLICIES = ROOT / "policies"
ASSETS = ROOT / "tests" / "assets"


@cache
def load_shipped_problem(name):
    return load_problem(POLICIES / name / "problem.toml")


def load_shipped_policy(name, epsilon):
    return metaplan.load(POLICIES / name / f"eps-{epsilon}.msgpack")


def make_choice_problem(*rows, **keys):
    """Return a problem with a sub-problem for each of `rows`: (outcomes, probabilities[, other keys])."""
    rows = [
        {"name": "abcdefgh"[i], "outcomes": row[0], "probabilities": row[1], **dict(*row[2:])}
        for i, row in enumerate(rows)
    ]
    return Problem(subproblems=rows, **{"master": "choice", **keys})


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def generate_structure(rng, size):
    """Return `size` sub-problems, a master of a random built-in kind, and its plans by brute force."""
    names = [f"p{i}" for i in range(size)]
    rows = [{"name": name, "effort": rng.choice([0.5, 1, 3])} for name in names]
    kind = rng.choice(["path", "path", "choice", "plans", "packing"])
    master = {"kind": kind}
    if kind == "plans":
        master["plans"] = [list(plan) for plan in rng.sample(enumerate_subsets(names)[1:], min(4, 2**size - 1))]
    if kind == "packing":
        for row in rows:
            row["uses"] = rng.sample("wxyz", rng.randint(1, 2))
        master |= {"capacities": {rows[0]["uses"][0]: 2}, "required": rng.choice([[], rows[-1]["uses"][:1]])}
    if kind == "path":
        master |= {"start": "S", "goal": "G", "directed": rng.random() < 0.5}
        for row, ends in zip(rows, ["SA", "AG", *("".join(rng.choices("SABG", k=2)) for _ in names)]):
            row["from"], row["to"] = ends
    return rows, master, [tuple(map(names.index, plan)) for plan in enumerate_plans(rows, master)]


def enumerate_subsets(items):
    return [subset for size in range(len(items) + 1) for subset in combinations(items, size)]


def enumerate_plans(rows, master):
    """Return every plan as a tuple of names, by brute force. Each character of a path's goal is a goal node."""

    def enumerate_paths(node, visited):
        if node in master["goal"]:
            yield ()
        for row in rows * (node not in master["goal"]):
            for tail, head in [(row["from"], row["to"]), (row["to"], row["from"])][: 2 - master["directed"]]:
                if tail == node and head not in visited:
                    yield from ((row["name"], *rest) for rest in enumerate_paths(head, visited | {head}))

    def is_feasible(chosen):
        used = [item for row in chosen for item in row["uses"]]
        is_within_capacity = all(used.count(item) <= master["capacities"].get(item, 1) for item in used)
        return is_within_capacity and set(master["required"]) <= set(used)

    if master["kind"] == "path":
        return list(enumerate_paths(master["start"], {master["start"]}))
    if master["kind"] == "packing":
        return [tuple(row["name"] for row in chosen) for chosen in enumerate_subsets(rows) if is_feasible(chosen)]
    return list(map(tuple, master["plans"])) if master["kind"] == "plans" else [(row["name"],) for row in rows]


def generate_problem(seed, sampled=False, timed=False, size=None):
    rng = random.Random(seed)
    rows, master, plans = generate_structure(rng, size or rng.randint(2, 6))
    values = [0, 1, 2.5, 4, inf] if master["kind"] == "path" else [-3, -1, 0, 2.5, inf]
    keys = {"failure_cost": rng.choice([4, 30])} if timed or rng.random() < 0.25 else {}
    if sampled:
        worlds = [[rng.choice(values) + rng.random() * (seed % 2) for _ in rows] for _ in range(40)]
        keys["worlds"] = {"cost": worlds}
        if timed:
            keys["worlds"]["valid_until"] = [[rng.uniform(1, 9) for _ in rows] for _ in worlds]
    else:
        for row in rows:
            row["outcomes"] = rng.sample(values, rng.randint(1, 3))
            row["probabilities"] = np.random.default_rng(seed).dirichlet([2] * len(row["outcomes"])).tolist()
            if timed:
                row["valid_until"] = [rng.choice([1, 2.5, 4, inf]) for _ in row["outcomes"]]
    return Problem(f"random{seed}", subproblems=rows, master=master, **keys), plans


def generate_policies(seed):
    """Return two compatible policies, compiled by random methods, and their problem's plans."""
    rng = random.Random(seed)
    problem, plans = generate_problem(seed, sampled=rng.random() < 0.5, timed=rng.random() < 0.3)
    try:
        methods = rng.sample(["exact", "dtmp", "lookahead", "fallback"], 2)
        return [compile_policy(problem, epsilon, method) for epsilon, method in zip((0.05, 0.7), methods)], plans
    except ProblemError as error:
        assert "has a plan" in str(error)
        return generate_policies(seed + 10_000)


def check_guarantees(policies, plans, rng, log=None):
    """Assert the guarantees in an out-of-distribution episode with failures, switches, withdrawals and expiries."""
    names, clock = policies[0].subproblems, Clock()
    min_cost = max(policies[0].structure.master.min_cost, -5)
    is_timed = policies[0].timed or rng.random() < 0.4
    deadline = rng.choice([inf, rng.uniform(0, 12)]) if is_timed else inf
    exploration = {"explore": rng.choice([0, 0, 0.5]), "seed": 0}
    episode = policies[0].start(**({"clock": clock, "deadline": deadline} if is_timed else {}), log=log, **exploration)
    observed, failed, withdrawal_count = {}, set(), 0

    def tell_random_outcome(row):
        cost = rng.choice([inf, 0.0, 1.0, rng.uniform(min_cost, 9)])
        observed[row] = cost, clock.now + rng.uniform(-1, 8) if is_timed and rng.random() < 0.5 else inf
        episode.tell(names[row], cost, row, valid_until=observed[row][1] if is_timed else None)
        failed.discard(row)

    while (name := episode.ask()) is not None:
        row, other, event = names.index(name), rng.randrange(len(names)), rng.random()
        assert row not in observed and row not in failed, "finite"
        assert episode.ask() == name == episode.ask_many(3)[0]
        assert not {names.index(asked) for asked in episode.ask_many(3)} & (set(observed) | failed), "finite"
        clock.now += rng.uniform(0, 2)
        if event < 0.1:
            episode.fail(name)
            failed.add(row)
        elif event < 0.2:
            episode.switch(rng.choice(policies))
        elif event < 0.27 and withdrawal_count < 3:
            episode.forget(names[other])
            observed.pop(other, None)
            failed.discard(other)
            withdrawal_count += 1
        else:
            tell_random_outcome(other if event < 0.4 and other not in observed else row)

    usable = {row: cost for row, (cost, expiry) in observed.items() if cost < inf and expiry >= clock.now}
    min_plan_cost = min((sum(usable.get(row, inf) for row in plan) for plan in plans), default=inf)
    plan, reason = episode.plan(), episode.reason
    if plan is not None:
        rows = tuple(map(names.index, plan.subproblems))
        expected_reason = "deadline" if episode.timed_out and not rows and reason == "deadline" else "planned"
        assert reason == expected_reason and plan.fragments == rows and set(rows) <= set(usable), "sound"
        assert rows in plans if policies[0].structure.master.kind == "path" else sorted(rows) in map(sorted, plans)
        assert isclose(plan.cost, min_plan_cost, abs_tol=1e-9), "sound"
        return episode
    infeasible_rows = {row for row, (cost, _) in observed.items() if cost == inf}
    unavailable_rows = (set(observed) - set(usable)) | failed
    possible, available = (
        any(excluded_rows.isdisjoint(plan) for plan in plans) for excluded_rows in (infeasible_rows, unavailable_rows)
    )
    valid_reasons = {
        "infeasible": not possible,
        "unavailable": possible and not available,
        "deadline": clock.now >= deadline,
        "gave_up": episode.policy.objective.failure_cost is not None,
    }
    assert min_plan_cost == inf and valid_reasons[reason], "complete"
    return episode


def list_seeds(quick_count, count):
    """Return `count` seeds for `parametrize`. Those from `quick_count` on are marked as slow."""
    return [pytest.param(seed, marks=[pytest.mark.slow] * (seed >= quick_count)) for seed in range(count)]
