"""Wall-clock time of episodes, against LazySP and LazyPRM on SciPy. Measurements are interleaved by world."""

from math import inf
from time import perf_counter

import numpy as np
from common import DATA, check_target, compute_geometric_mean, main, print_table, time_call
from regret import load_or_compile, read_peer_rows

from domains.lazy_prm import LazyPRM
from metaplan_compiler import Problem, compile_policy, load_problem
from metaplan_compiler.readers.problem_config import read_toml
from metaplan_compiler.simulation.simulator import EpisodeResults, make_policy_planner, simulate_worlds

ARM_EPSILON = 0.0005
QUERY_COUNT = 10  # per scene
REPEAT_COUNT = 3  # each world's result is the median of these repeats


def run_episode(episode, check):
    while (name := episode.ask()) is not None:
        episode.tell(name, check(name))
    return (plan := episode.plan()) and plan.subproblems


def make_lazy_prm(problem, terminals=()):
    edges = {
        subproblem.name: (*subproblem.ends, subproblem.cost) for subproblem in problem.subproblems if subproblem.ends
    }
    nodes = [subproblem.name for subproblem in problem.subproblems if not subproblem.ends]
    return LazyPRM(edges, problem.structure.master.directed, nodes, terminals)


def time_against_lazysp(row):
    """Return the seconds of each test episode, for the policy and for LazySP."""
    policy, problem = load_or_compile(row), load_problem(row["problem"])
    worlds = problem.read_worlds(problem.directory / "test.npz", row["queries"])
    peer = make_lazy_prm(problem)
    master = problem.structure.master

    def run_lazysp(start, goal, check):
        peer.reset()
        peer.find_path(start, goal, check)

    times = []
    for index, costs in enumerate(worlds.cost.tolist()):
        check, query_instance = dict(zip(policy.subproblems, costs)).get, worlds.get_query_instance(index)
        query = {"start": query_instance.start, "goal": query_instance.goals[0]} if query_instance else {}
        ends = query.values() or (master.labels[master.start], master.labels[master.goal])
        start_time = perf_counter()
        run_episode(policy.start(**query), check)
        times.append((perf_counter() - start_time, time_call(run_lazysp, *ends, check)[0]))
    return np.array(times).T


def _compare_episodes(any_query):
    rows = []
    for row in read_peer_rows(any_query)[1::3]:
        policy_ms, peer_ms = 1e3 * time_against_lazysp(row)
        percentiles = np.percentile(policy_ms, 99), np.percentile(peer_ms, 99)
        means = policy_ms.mean(), peer_ms.mean()
        metrics = *means, means[0] / means[1], *percentiles, percentiles[0] / percentiles[1]
        rows.append([row["dataset"], *map(float, metrics)])
    print_table("Episodes, in ms", [["", "metaplan", "LazySP", "ratio", "99%", "LazySP's", "ratio"], *rows])
    return [row[3] for row in rows], [row[6] for row in rows]


def measure_fixed_query():
    mean_ratios, percentile_ratios = _compare_episodes(False)
    ratio = compute_geometric_mean(mean_ratios)
    check_target("at most 1/50 of LazySP in the geometric mean", ratio, ratio <= 0.02)
    check_target("at most 1/10 on each set", max(mean_ratios), max(mean_ratios) <= 0.1)
    check_target("at most 1/4 at the 99th percentile", max(percentile_ratios), max(percentile_ratios) <= 0.25)


def measure_any_query():
    mean = compute_geometric_mean(_compare_episodes(True)[0])
    check_target("for any query, at most 1/10 of LazySP in the geometric mean", mean, mean <= 0.1)


class Checker:
    """Replays the arm's world `index`, and counts the effort of each distinct check once."""

    def __init__(self, problem, worlds, index):
        self.offers = worlds.get_query_instance(index).offers
        self.world = dict(zip(problem.structure.names, zip(worlds.cost[index].tolist(), worlds.effort[index].tolist())))
        self.world |= {offer.name: (offer.outcome, offer.effort) for offer in self.offers}
        self._seconds, self.checked = problem.objective_spec.seconds_per_effort, {}

    def __call__(self, name):
        return self.checked.setdefault(name, self.world[name])[0]

    def measure_query(self, run_planner, *arguments):
        """Call `run_planner`, and return the milliseconds, the count of configurations checked, and the path length."""
        previous_effort = sum(effort for _, effort in self.checked.values())
        seconds, path = time_call(run_planner, *arguments, self)
        effort = sum(effort for _, effort in self.checked.values()) - previous_effort
        length = inf if path is None else sum(self.checked[name][0] for name in path)
        return 1e3 * (seconds + self._seconds * effort), effort, length


def _compare_planners(title, results):
    """Print `results` (repeats × queries × planners × metrics), and return each metric's ratio, policy to peer."""
    results, rows = np.median(results, 0), []
    solved = results[:, 0, 2] < inf
    assert (solved == (results[:, 1, 2] < inf)).all(), "only one of the planners found a path"
    for name, (ms, effort, length) in zip(("LazyPRM", "metaplan"), results.transpose(1, 2, 0)):
        rows.append([name, *map(float, (ms.mean(), np.percentile(ms, 99), effort.mean(), length[solved].mean()))])
    print_table(
        f"{title}; {solved.sum()} of {len(solved)} have a path", [["", "mean ms", "99%", "checks", "length"], *rows]
    )
    return np.divide(rows[1][1:], rows[0][1:]).tolist()


def measure_arm():
    problem = load_problem(DATA / "arm" / "problem.toml")
    worlds = problem.read_worlds(problem.directory / "test.npz", offers=problem.directory / "test-offers.csv")
    policy, peer = compile_policy(problem, ARM_EPSILON), make_lazy_prm(problem, ("start", "goal"))
    policy.prepare()

    def plan_with_peer(offers, check):
        peer.reset()
        return peer.find_path("start", "goal", check, offers)

    def plan_with_policy(offers, check):
        episode = policy.start()
        for offer in offers:
            episode.offer(**offer)
        return run_episode(episode, check)

    def measure_first_query(index, run_planner):
        checker = Checker(problem, worlds, index)
        offers = [
            {key: getattr(offer, key) for key in ("name", "cost", "ends", "requires")} for offer in checker.offers
        ]
        return checker.measure_query(run_planner, offers)

    indices = range(len(worlds))
    runs = [
        [
            [measure_first_query(index, run_planner) for run_planner in (plan_with_peer, plan_with_policy)]
            for index in indices
        ]
        for _ in range(REPEAT_COUNT)
    ]
    time_ratio, percentile_ratio, _, length_ratio = _compare_planners("The arm", runs)
    check_target("half of LazyPRM's mean time", time_ratio, time_ratio <= 0.5)
    check_target("no higher at the 99th percentile", percentile_ratio, percentile_ratio <= 1)
    check_target("paths at most 1% longer", length_ratio, length_ratio <= 1.01)
    _compare_repeated_queries(problem, worlds, policy)


def measure_poses():
    """Measure whether the boxes' poses, as context, reduce the number of checks."""
    directory, runs = DATA / "arm", {}
    for name in ("without", "with poses"):
        world_arrays = [dict(np.load(directory / f"{split}.npz")) for split in ("train", "test")]
        for arrays, split in zip(world_arrays, ("train", "test")) if name != "without" else ():
            arrays["context"] = np.load(directory / f"{split}-poses.npz")["context"]
        keys = {
            "worlds": world_arrays[0],
            "context": world_arrays[0]["context"].shape[1] if "context" in world_arrays[0] else None,
        }
        problem = Problem(**read_toml(directory / "problem.toml") | keys, folder=directory)
        policy = compile_policy(problem, ARM_EPSILON)
        policy.prepare()
        runs[name] = policy, problem.read_worlds(world_arrays[1], offers=directory / "test-offers.csv"), []
    for _ in range(REPEAT_COUNT):
        for policy, worlds, results in runs.values():
            results.append(EpisodeResults.from_hosts(simulate_worlds(make_policy_planner(policy), worlds)))
    rows = []
    for name, (policy, _, results) in runs.items():
        effort = results[0].effort.mean()
        planner_seconds = np.median([repeat.planner_seconds for repeat in results], 0).mean()
        ms = 1e3 * (planner_seconds + effort * policy.objective.seconds_per_effort)
        rows.append([name, policy.priors.context_model is not None, float(effort), float(ms)])
    print_table("The arm", [["", "has a context model", "checks", "ms"], *rows])
    check_target("with poses, no more than 5% slower", ratio := rows[1][3] / rows[0][3], ratio <= 1.05)


def _compare_repeated_queries(problem, worlds, policy):
    """Compare queries between random free nodes in one scene. Both planners cache their check results."""
    peer = make_lazy_prm(problem)
    nodes = [subproblem.name for subproblem in problem.subproblems if not subproblem.ends]

    def measure_scene(index):
        peer_checker = Checker(problem, worlds, index)
        policy_checker = Checker(problem, worlds, index)
        episode = policy.start()
        free_nodes, rng = [node for node in nodes if policy_checker.world[node][0] < inf], np.random.default_rng(index)
        peer.reset()

        def run_query(start, goal, check):
            episode.query(start, goal)
            return run_episode(episode, check)

        pairs = [rng.choice(free_nodes, 2, replace=False).tolist() for _ in range(QUERY_COUNT)]
        return [
            [peer_checker.measure_query(peer.find_path, *pair), policy_checker.measure_query(run_query, *pair)]
            for pair in pairs
        ][1:]

    runs = [[query for index in range(len(worlds)) for query in measure_scene(index)] for _ in range(REPEAT_COUNT)]
    time_ratio, _, check_ratio, _ = _compare_planners("The second to tenth queries in a scene", runs)
    check_target("fewer checks than LazyPRM", check_ratio, check_ratio < 1)
    check_target("less time than LazyPRM", time_ratio, time_ratio < 1)


if __name__ == "__main__":
    main(measure_fixed_query, measure_any_query, measure_arm, optional=(measure_poses,))
