import asyncio
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache
from itertools import product
from math import inf, prod

import numpy as np
import pytest
from support import Clock, generate_structure, list_seeds

import metaplan
from metaplan import Outcome, Progress
from metaplan.log import read_log, replay
from metaplan_compiler import Problem, ProblemError, collect, compile_policy, evaluate


def make_declared_problem(seed):
    """Each sub-problem has a few outcomes, as (run time, cost, probability). An infinite cost never finishes."""
    rng = random.Random(seed)
    subproblems, master, plans = generate_structure(rng, rng.randint(2, 4))
    for spec in subproblems:
        count = rng.randint(1, 3)
        spec["outcomes"] = [rng.choice([0, 2, 5] if master["kind"] != "packing" else [-9, -4]) for _ in range(count)]
        spec["effort"] = [rng.choice([1, 3, 10, 30]) for _ in range(count)]
        if count > 1 and rng.random() < 0.5:
            spec["outcomes"][0], spec["effort"][0] = inf, 30
        spec |= {"resumable": True, "probabilities": np.random.default_rng(seed).dirichlet([3] * count).tolist()}
    objective = {"kind": "deadline", "deadline": 25} if seed % 3 == 0 else "linear"
    return {"subproblems": subproblems, "master": master, "failure_cost": 20, "objective": objective}, plans


def compute_optimum(keys, plans, epsilon):
    """An independent dynamic program. A sub-problem's state is its effort so far, and its cost once it has one."""
    subproblems, deadline = keys["subproblems"], 25 if keys["objective"] != "linear" else inf

    @cache
    def compute_value(state):
        best = min(sum(inf if state[i][1] is None else state[i][1] for i in plan) for plan in plans)
        options = [best if best < inf else keys["failure_cost"]]
        for index, (spec, (spent, cost)) in enumerate(zip(subproblems, state)):
            rows = zip(spec["effort"], spec["outcomes"], spec["probabilities"])
            survivors = [row for row in rows if row[0] > spent or row[1] == inf]
            step = min((time for time, outcome, _ in survivors if outcome < inf), default=inf) - spent
            if cost is None and step < inf and sum(effort for effort, _ in state) + step <= deadline:
                successors = [
                    (spent + step, outcome if time == spent + step and outcome < inf else None)
                    for time, outcome, _ in survivors
                ]
                values = [compute_value((*state[:index], entry, *state[index + 1 :])) for entry in successors]
                options.append(epsilon * step + np.average(values, weights=[row[2] for row in survivors]))
        return min(options)

    return compute_value(((0, None),) * len(subproblems))


def simulate_episode(policy, world, **keywords):
    """`world` has each name's run time and cost."""
    episode = policy.start(**keywords)
    remaining = {name: inf if cost == inf else time for name, (time, cost) in world.items()}
    for _ in range(1000):
        if (name := episode.ask()) is None:
            return episode
        if remaining[name] > episode.budget:
            remaining[name] -= (budget := episode.budget)
            episode.pause(name, budget)
        elif remaining[name] == inf:
            episode.fail(name, effort=0)
        else:
            episode.tell(name, float(world[name][1]), effort=remaining[name])
    raise AssertionError("finite")


@pytest.mark.parametrize("seed", list_seeds(8, 24))
@pytest.mark.slow
def test_budgets_are_optimal_for_declared_run_times(seed):
    keys, plans = make_declared_problem(seed)
    policy, subproblems, total = compile_policy(Problem(**keys), 0.3), keys["subproblems"], 0.0
    for outcomes in product(*(zip(spec["effort"], spec["outcomes"], spec["probabilities"]) for spec in subproblems)):
        episode = simulate_episode(policy, {spec["name"]: outcome[:2] for spec, outcome in zip(subproblems, outcomes)})
        cost = plan.cost if (plan := episode.plan()) else 20
        total += prod(outcome[2] for outcome in outcomes) * (cost + 0.3 * episode.effort)
    assert total == pytest.approx(compute_optimum(keys, plans, 0.3))


@pytest.mark.parametrize("seed", list_seeds(8, 30))
def test_the_guarantees_hold_with_pauses(seed, tmp_path):
    rng, (keys, plans) = random.Random(seed), make_declared_problem(seed)
    keys |= {"objective": "linear", "failure_cost": None}
    for spec in keys["subproblems"]:
        spec["outcomes"][-1] = 1
    policy = compile_policy(Problem(**keys), 0.3, rng.choice(["exact", "fallback"]))
    names, min_cost = policy.subproblems, max(policy.structure.master.min_cost, -5)
    for log in (tmp_path / "log.jsonl", *[None] * 15):
        episode = policy.start(log=log, explore=rng.choice([0, 0.3]), seed=0)
        best, closed, never_finishes = {}, set(), rng.random() < 0.3
        for _ in range(2000):
            if (name := episode.ask()) is None:
                break
            name = rng.choice(episode.ask_many(2))
            assert name not in closed and episode.budget_for(name) > 0, "finite"
            event, cost = rng.random(), rng.choice([inf, rng.uniform(min_cost, 9)])
            if never_finishes or event < 0.7:
                cost = inf if never_finishes else cost
                episode.pause(name, min(episode.budget_for(name), 1e6) * rng.choice([1, 1, 0.5, 0]), cost, cost)
                best[name] = min(best.get(name, inf), cost)
                continue
            closed.add(name)
            if event < 0.8:
                episode.fail(name)
            else:
                episode.tell(name, cost, cost)
                best[name] = cost
        assert episode.done, "finite"
        best_cost, plan = min(sum(best.get(names[i], inf) for i in members) for members in plans), episode.plan()
        if plan is None:
            exhausted = closed | {names[i] for i in episode.state.failed}
            assert best_cost == inf and all(
                any(names[s] in exhausted and best.get(names[s], inf) == inf for s in members) for members in plans
            )
        else:
            assert plan.cost == pytest.approx(best_cost) == sum(plan.fragments), "sound"
        if log and not never_finishes:
            assert replay(*read_log(log), policy).plan() == plan


def make_problem(names, worlds, **keys):
    subproblems = [{"name": name, "resumable": True} for name in names]
    return Problem(subproblems=subproblems, master="choice", worlds=worlds, **keys)


def make_heavy_tailed_worlds(count, seed, cutoffs=1000):
    """Return worlds in which a takes at most 1 or never finishes, and b takes about 20."""
    rng = np.random.default_rng(seed)
    times = np.c_[np.where(rng.random(count) < 0.6, rng.uniform(0.5, 1, count), inf), rng.uniform(18, 22, count)]
    return {"cost": np.where(times <= cutoffs, 0.0, inf), "effort": np.minimum(times, cutoffs)}


@pytest.fixture(scope="module")
def heavy_tail_policy():
    return compile_policy(make_problem("ab", make_heavy_tailed_worlds(200, 0)), 1)


@pytest.mark.slow
def test_heavy_tailed_solve_is_abandoned_after_its_short_runtimes(heavy_tail_policy):
    problem = make_problem("ab", make_heavy_tailed_worlds(200, 0))
    baselines = ["best fixed choice", "round-robin", "best fixed time-out"]
    rows = evaluate(heavy_tail_policy, problem, make_heavy_tailed_worlds(300, 1), baselines=baselines).rows
    assert rows["policy"].total < 10 < min(rows[name].total for name in rows.keys() - {"policy", "OMNISCIENT"})


def test_censored_runs_are_not_treated_as_infinite():
    cutoffs = np.c_[np.full(400, 30), np.random.default_rng(5).choice([2, 30], 400, p=[0.8, 0.2])]
    problem = make_problem("ab", make_heavy_tailed_worlds(400, 0, cutoffs), failure_cost=25)
    episode = simulate_episode(compile_policy(problem, 1, "fallback"), {"a": (0, inf), "b": (20, 0)})
    assert episode.plan().subproblems == ("b",)


def test_unfinished_solve_updates_correlated_runtimes():
    """Either a and b both take at most 3, or both never finish. c takes 10."""
    rng = np.random.default_rng(0)
    times = np.c_[np.where(rng.random((300, 1)) < 0.5, rng.uniform(2, 3, (300, 2)), inf), rng.uniform(9, 10, 300)]
    worlds = {"cost": np.where(times < inf, 0.0, inf), "effort": np.minimum(times, 50)}
    policy = compile_policy(make_problem("abc", worlds), 1)
    assert simulate_episode(policy, {"a": (0, inf), "b": (0, inf), "c": (9.5, 0)}).effort < 13.5


@pytest.mark.slow
def test_context_selects_solver():
    rng = np.random.default_rng(0)
    size = rng.lognormal(0, 3, (200, 1))
    worlds = {
        "cost": np.zeros((200, 2)),
        "effort": np.where((size > 1) == [0, 1], 5, 100) * rng.uniform(1, 2, (200, 2)),
    }
    problem = make_problem("ab", worlds | {"context": size}, context=1)
    policy = compile_policy(problem, 1)
    assert [policy.start(context=[size]).ask() for size in (0.2, 5)] == ["a", "b"]


def solve_anytime(scale, name):
    """Yield the cost 10 + `scale` / effort. At a price of 1, the optimal effort is sqrt(`scale`)."""
    for step in range(1, 400):
        yield Progress(1, 10 + scale / step, step)
    return 10 + scale / 400


@pytest.mark.slow
def test_collected_anytime_solve_stops_at_optimal_effort(tmp_path):
    (tmp_path / "p.toml").write_text('subproblems = [{name = "a", resumable = true}]\nmaster = "choice"')
    collect(tmp_path / "p.toml", lambda seed: 400 + seed, solve_anytime, 30, tmp_path / "w.npz", cutoff=150, workers=1)
    problem = make_problem("a", tmp_path / "w.npz")
    assert problem.worlds.cut_off.all() and problem.worlds.effort.max() == 150
    for epsilon, expected in ((1, 20), (0.04, 100)):
        policy = compile_policy(problem, epsilon)
        plan = policy.run(lambda name: solve_anytime(410, name), log=tmp_path / f"{epsilon}.jsonl")
        assert plan.fragments[0] == pytest.approx(expected, rel=0.35) and plan.cost == 10 + 410 / plan.fragments[0]
        logged = problem.read_worlds(tmp_path / f"{epsilon}.jsonl")
        assert (logged.effort.item(), logged.cost.item()) == (plan.fragments[0], plan.cost)
    assert 0 <= evaluate(policy, problem, baselines=()).regret < 0.3


def test_every_loop_pauses_generators_and_closes_them(heavy_tail_policy):
    steps, closed = [], []

    def solve(name):
        try:
            while name == "a" or steps.count("b") < 80:
                steps.append(name)
                yield 0.25
            yield Outcome(0.0, name)
        finally:
            closed.append(name)

    async def solve_async(name):
        with closing(solve(name)) as generator:
            for item in generator:
                yield item

    with ThreadPoolExecutor(1) as pool:
        for loop in (
            lambda: heavy_tail_policy.run(solve),
            lambda: heavy_tail_policy.run(solve, pool),
            lambda: asyncio.run(heavy_tail_policy.run_async(solve_async)),
        ):
            assert loop().fragments == ("b",) and 4 <= steps.count("a") <= 8 and sorted(closed) == ["a", "b"]
            steps.clear()
            closed.clear()


def test_budget_respects_deadline(heavy_tail_policy):
    episode = heavy_tail_policy.start(clock=(clock := Clock()), deadline=6, seconds_per_effort=1)
    while (name := episode.ask()) is not None:
        clock.now += (budget := episode.budget)
        episode.pause(name, budget)
    assert episode.reason == "deadline" and clock.now == pytest.approx(6)


def test_invalid_use_raises_descriptive_errors(heavy_tail_policy):
    episode = compile_policy(Problem(subproblems=["a"], master="choice", worlds={"cost": [[1.0]]}), 1).start()
    assert episode.budget == inf
    with pytest.raises(metaplan.UsageError, match="not resumable"):
        episode.pause("a", 1)
    with pytest.raises(metaplan.UsageError, match="ended with no cost"):
        heavy_tail_policy.run(lambda name: (effort for effort in ()))
    with pytest.raises(ProblemError, match="its 'effort' is 5"):
        make_problem("a", {"cost": [[1.0]], "effort": [[5]], "curves": [{"a": [(9, 2)]}]})


def test_fallback_skips_outcome_that_expires_immediately():
    worlds = {"cost": [[1.0, 5.0]] * 20, "valid_until": [[0.5, inf]] * 20}
    policy = compile_policy(
        Problem(subproblems=["a", "b"], master="choice", worlds=worlds, failure_cost=50), 0.1, "fallback"
    )
    assert policy.start().ask() == "b"
