"""Checks the guarantees with queries, offers and prerequisites, against plans enumerated by brute force."""

import random
from math import inf, isclose

from support import Clock, enumerate_plans, generate_structure

from metaplan_compiler import Problem, compile_policy


def generate_case(seed):
    """Return two compatible policies, their sub-problems and their master."""
    rng = random.Random(seed)
    rows, master, _ = generate_structure(rng, rng.randint(2, 5))
    probes = [{"name": f"q{number}", "probe": True} for number in range(2)]
    for position, row in enumerate(rows):
        row["requires"] = [other["name"] for other in probes + rows[:position] if rng.random() < 0.25]
    if master["kind"] == "choice":  # a prerequisite cannot also be a choice
        rows = [
            row | {"probe": True} if any(row["name"] in other_row["requires"] for other_row in rows) else row
            for row in rows
        ]
    rows += probes
    worlds = [[1.0] * len(rows)] * 2 + [[rng.choice([1, 2.5, 4, inf]) for _ in rows] for _ in range(20)]
    any_query = master["kind"] == "path" and rng.random() < 0.5
    master_keys = {key: value for key, value in master.items() if not (any_query and key in ("start", "goal"))}
    problem = Problem(subproblems=rows, master=master_keys, worlds={"cost": worlds})
    return [compile_policy(problem, 0.05), compile_policy(problem, 0.7, "fallback")], rows, master


class RandomHost:
    """Tracks an episode independently, and calls its methods at random."""

    def __init__(self, case, rng, log):
        (self.policies, self.catalogue, self.master_keys), self.rng = case, rng
        self.rows, self.master, self.observed, self.failed = {}, {}, {}, set()
        self.episode = self.policies[0].start(**self.reset_query(), **rng.choice([{}, {"clock": Clock()}]), log=log)

    def reset_query(self):
        self.rows, self.master = {row["name"]: row for row in self.catalogue}, dict(self.master_keys)
        self.observed = {name: cost for name, cost in self.observed.items() if name in self.rows}
        self.failed &= set(self.rows)
        if self.master["kind"] != "path":
            return {}
        nodes = sorted({row[end] for row in self.catalogue if "from" in row for end in ("from", "to")})
        start, goals = self.rng.choice(nodes), self.rng.sample(nodes, self.rng.randint(1, 2))
        self.master |= {"start": start, "goal": "".join(goals)}
        return {"start": start, "goal": goals}

    def add_random_offer(self):
        rng, name, kind = self.rng, f"o{len(self.rows)}", self.master["kind"]
        row, master_keywords = {"name": name, "requires": rng.sample(list(self.rows), rng.randint(0, 2))}, {}
        if kind == "path":
            row["from"], row["to"] = master_keywords["ends"] = rng.choices("SABGX", k=2)
        elif kind == "packing":
            row["uses"] = master_keywords["uses"] = rng.sample("vwxyz", rng.randint(1, 2))
        elif kind == "plans":
            master_keywords["plans"] = [
                [*rng.sample([row["name"] for row in self.list_plannable_rows()], rng.randint(0, 1)), name]
            ]
            self.master["plans"] = self.master["plans"] + master_keywords["plans"]
        for prerequisite in row["requires"]:
            if kind == "choice" and prerequisite.startswith("o"):
                self.rows[prerequisite]["probe"] = True
        self.rows[name] = row
        self.episode.offer(name, 2.5, requires=row["requires"], chance=rng.choice([None, 0, 0.5, 1]), **master_keywords)

    def list_plannable_rows(self):
        return [row for row in self.rows.values() if "probe" not in row]

    def get_transitive_prerequisites(self, name):
        """Return `name` and every sub-problem that it requires, directly or indirectly."""
        return {name}.union(*map(self.get_transitive_prerequisites, self.rows[name].get("requires", ())))

    def are_feasible(self, names):
        return all(self.observed.get(name, inf) < inf for name in names)

    def tell_random_outcome(self, name):
        self.observed[name] = self.rng.choice([inf, 0.5, 2.5, self.rng.uniform(0, 9)])
        self.failed.discard(name)
        self.episode.tell(name, self.observed[name], name)

    def run_episode(self):
        episode, rng, withdrawal_count = self.episode, self.rng, 0
        while (name := episode.ask()) is not None:
            for asked in episode.ask_many(3):
                assert asked not in self.observed and asked not in self.failed, "finite"
                assert self.are_feasible(self.get_transitive_prerequisites(asked) - {asked}), "prerequisites come first"
            event, other = rng.random(), rng.choice(list(self.rows))
            if event < 0.15 and len(self.rows) < 10:
                self.add_random_offer()
            elif event < 0.22:
                episode.fail(name)
                self.failed.add(name)
            elif event < 0.3:
                episode.switch(rng.choice(self.policies))
            elif event < 0.36 and (withdrawal_count := withdrawal_count + 1) < 3:
                episode.forget(other)
                self.observed.pop(other, None)
                self.failed.discard(other)
            else:
                self.tell_random_outcome(other if event < 0.5 and other not in self.observed else name)

    def check_result(self):
        plans = enumerate_plans(self.list_plannable_rows(), self.master)
        required_by_plan = {plan: set().union(*map(self.get_transitive_prerequisites, plan)) for plan in plans}
        cost_by_plan = {
            frozenset(plan): sum(map(self.observed.get, plan))
            for plan in required_by_plan
            if self.are_feasible(required_by_plan[plan])
        }
        plan, reason = self.episode.plan(), self.episode.reason
        assert self.episode.outcomes == self.observed
        if plan is not None:
            assert reason == "planned" and frozenset(plan.subproblems) in cost_by_plan, "sound"
            assert self.master["kind"] != "path" or plan.subproblems in required_by_plan, "sound"
            assert plan.fragments == plan.subproblems and isclose(plan.cost, min(cost_by_plan.values())), "sound"
            return
        infeasible_names = {name for name, cost in self.observed.items() if cost == inf}
        possible = [required for required in required_by_plan.values() if not required & infeasible_names]
        assert all(required & self.failed for required in possible), "complete"
        assert reason == ("unavailable" if possible else "infeasible")


def check_changing(case, rng, log=None):
    """Assert the guarantees in an episode of several queries, with offers before, during and after the search."""
    host = RandomHost(case, rng, log)
    for number in range(rng.randint(1, 3)):
        if number and host.master["kind"] == "path":
            host.episode.query(**host.reset_query())
        while rng.random() < 0.5 and len(host.rows) < 10:
            host.add_random_offer()
        host.run_episode()
        host.check_result()
    return host.episode
