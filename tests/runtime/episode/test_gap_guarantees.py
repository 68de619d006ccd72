"""The guarantees and the proven gap against brute force, with penalties, amounts, bounds and resumable offers."""

import pickle
import random
from collections import Counter
from functools import cache
from math import inf, isclose

import pytest
from support import enumerate_plans, enumerate_subsets

from metaplan.log import read_log, replay
from metaplan_compiler import Problem, compile_policy

NAMED_USES = {"n0": {"w": 1, "x": 2}, "n1": {"y": 1}}
NAMED_ENDS = {"n0": "SA", "n1": "AG"}
MASTERS = {
    "packing": {"kind": "packing", "capacities": {"x": 3}, "required": ["y"]},
    "path": {"kind": "path", "start": "S", "goal": "G", "directed": True},
    "choice": {"kind": "choice"},
}


@cache
def compile_policies(kind):
    rows = [{"name": name, "outcomes": [1, 3, inf], "probabilities": [0.4, 0.4, 0.2]} for name in NAMED_USES]
    rows[0]["lower_bound"] = rows[1]["lower_bound"] = 1
    for row in rows:
        if kind != "choice":
            tail, head = NAMED_ENDS[row["name"]]
            row |= {"uses": NAMED_USES[row["name"]]} if kind == "packing" else {"from": tail, "to": head}
    return [compile_policy(Problem(subproblems=rows, master=MASTERS[kind]), x, "exact") for x in (0.05, 3.0)]


class Case:
    """A random episode's inputs and outcomes, and its plans with their penalties."""

    def __init__(self, kind, rng):
        self.kind, self.start, self.offers = kind, {}, {}
        self.bounds = dict.fromkeys(NAMED_USES, 1.0)
        min_cost = 0 if kind == "path" else -6
        for name in [f"o{index}" for index in range(rng.randint(0, 5))]:
            offer = self.offers[name] = {"cost": rng.uniform(min_cost, 6), "resumable": rng.random() < 0.3}
            self.bounds[name] = 0.0 if kind == "path" else -inf
            if rng.random() < 0.9:
                offer["lower_bound"] = self.bounds[name] = float(rng.randint(min_cost, 4))
            if kind == "packing":
                offer["uses"] = {item: rng.choice([1, 1, 2, 3]) for item in rng.sample("wxyz", rng.randint(1, 2))}
            elif kind == "path":
                offer["ends"] = tuple(rng.sample("SABG", 2))
        self.outcomes = {
            name: max(bound, min_cost) + rng.choice([0, 0.1, 2, inf]) for name, bound in self.bounds.items()
        }
        if kind == "packing":
            self.start["capacities"] = {item: rng.randint(0, 4) for item in rng.sample("wxy", rng.randint(0, 3))}
            self.start["penalties"] = {item: rng.randint(0, 9) for item in rng.sample("vwxyz", rng.randint(0, 4))}
            self.start["required"] = rng.choice([None, [], [], ["z"]])

    def list_plans(self, names):
        if self.kind == "choice":
            return [((name,), 0.0) for name in names]
        if self.kind == "path":
            ends = NAMED_ENDS | {name: offer["ends"] for name, offer in self.offers.items()}
            rows = [{"name": name, "from": ends[name][0], "to": ends[name][1]} for name in names]
            return [(plan, 0.0) for plan in enumerate_plans(rows, MASTERS["path"])]
        uses = NAMED_USES | {name: offer["uses"] for name, offer in self.offers.items()}
        capacities, plans = {"x": 3} | self.start["capacities"], []
        required = ["y"] if self.start["required"] is None else self.start["required"]
        for plan in enumerate_subsets(list(names)):
            used = sum((Counter(uses[name]) for name in plan), Counter())
            if all(used[item] <= capacities.get(item, 1) for item in used) and set(required) <= set(used):
                plans.append((plan, sum(x for item, x in self.start["penalties"].items() if item not in used)))
        return plans


def compute_optimum(plans, costs):
    usable = [(plan, penalty) for plan, penalty in plans if all(costs.get(name, inf) < inf for name in plan)]
    return min((sum(costs[name] for name in plan) + penalty for plan, penalty in usable), default=inf)


def compute_gap(cost, bound):
    if cost == inf or bound == -inf:
        return inf
    return 0.0 if isclose(cost, bound, abs_tol=1e-12) else (cost - bound) / abs(bound) if bound else inf


def check_episode(kind, rng, log=None):
    case, policies, max_gap = Case(kind, rng), compile_policies(kind), rng.choice([None, 0.0, 0.07, 0.45])
    episode = rng.choice(policies).start(**case.start, max_gap=max_gap, log=log)
    for name, offer in case.offers.items():
        episode.offer(name, **offer)
    plans, told, paused, failed = case.list_plans(case.bounds), {}, {}, set()
    while True:
        plan, name = episode.plan(), episode.ask()
        cost, bound = compute_optimum(plans, paused | told), compute_optimum(plans, case.bounds | told)
        assert (inf if plan is None else plan.cost) == pytest.approx(cost), "sound"
        assert plan is None or set(plan.subproblems) in [set(names) for names, _ in plans], "sound"
        assert episode.lower_bound == pytest.approx(bound) and bound <= compute_optimum(plans, case.outcomes) + 1e-9
        assert episode.gap == pytest.approx(gap := compute_gap(cost, bound), abs=1e-9)
        if name is None:
            break
        assert name not in told and name not in failed, "finite"
        assert max_gap is None or gap > max_gap + 1e-9, "it stops as soon as the gap is closed"
        event, is_resumable = rng.random(), case.offers.get(name, {}).get("resumable")
        assert is_resumable or episode.budget == inf
        if is_resumable and event < 0.5:
            paused[name] = min(paused.get(name, inf), case.outcomes[name] + rng.choice([0.5, inf]))
            episode.pause(name, 1.0, paused[name])
        elif event > 0.95 and name not in paused:
            episode.fail(name)
            failed.add(name)
        elif event > 0.9:
            episode.switch(rng.choice(policies))
        elif event > 0.85 and not log:
            episode = pickle.loads(pickle.dumps(episode))
        else:
            episode.tell(name, case.outcomes[name])
            told[name] = case.outcomes[name]
    available_optimum = compute_optimum(plans, case.outcomes | dict.fromkeys(failed, inf))
    assert (plan is None) == (available_optimum == inf), "complete"
    if max_gap is not None and plan is not None:
        available_bound = compute_optimum(plans, case.bounds | told | dict.fromkeys(failed, inf))
        assert compute_gap(plan.cost, available_bound) <= max_gap + 1e-9, "it does not stop before the gap is closed"
    return episode


@pytest.mark.parametrize("kind", MASTERS)
def test_plans_bounds_and_gaps_match_brute_force_and_logs_replay(kind, tmp_path):
    for seed in range(200 if kind == "packing" else 80):
        check_episode(kind, random.Random(seed))
    episodes = [check_episode(kind, random.Random(-seed), tmp_path / "log.jsonl") for seed in range(1, 20)]
    for episode, record in zip(episodes, read_log(tmp_path / "log.jsonl"), strict=True):
        replayed = replay(record, *compile_policies(kind))
        assert (replayed.plan(), replayed.gap, replayed.explain()) == (episode.plan(), episode.gap, episode.explain())
