"""The change in regret from context, offer features and host probabilities, informative and uninformative."""

import sys
import warnings
from concurrent.futures import ProcessPoolExecutor

import map_scenes
import numpy as np
from common import BUILD, check_target, compute_geometric_mean, compute_paired_difference, main, print_table, time_call
from regret import read_peer_rows
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from domains import deliveries
from metaplan.model.priors import Priors
from metaplan_compiler import Problem, compile_policy
from metaplan_compiler.domains.roadmap import Roadmap
from metaplan_compiler.evaluation.baselines import BaselineSearch
from metaplan_compiler.readers.problem_config import read_toml
from metaplan_compiler.simulation.bounds import simulate_omniscient
from metaplan_compiler.simulation.simulator import EpisodeResults, make_policy_planner, simulate_worlds

FIRST_TEST_SEED = 1_000_000
GENERATED_EPSILONS = (0.0007, 0.007, 0.07)  # about 0.001, 0.01 and 0.1 of the mean shortest path


def load_map_problems(row):
    directory = row["problem"].parent
    maps = np.load(directory / "maps.npz")
    train, test = ({"feasible": np.load(directory / f"{split}.npz")["feasible"]} for split in ("train", "test"))
    keys = read_toml(row["problem"]) | {"folder": directory}
    without_map = Problem(**keys | {"worlds": train})
    with_map = Problem(**keys | {"worlds": train | {"context": maps["train"]}, "context": maps["train"][0].size})
    worlds_without_map = without_map.read_worlds(test, row["queries"])
    worlds_with_map = with_map.read_worlds(test | {"context": maps["test"]}, row["queries"])
    return (without_map, worlds_without_map), (with_map, worlds_with_map)


def measure_map_row(row):
    metrics = []
    for name, (problem, worlds) in zip(("without-map", "with-map"), load_map_problems(row)):
        directory = BUILD / name / row["dataset"]
        seconds, policy = time_call(compile_policy, problem, row["epsilon"], output=directory)
        policy.prepare()
        runs = [EpisodeResults.from_hosts(simulate_worlds(make_policy_planner(policy), worlds)) for _ in range(3)]
        megabytes = next(directory.glob(f"eps-{row['epsilon']:g}.onnx")).stat().st_size / 1e6
        planner_seconds = np.median([results.planner_seconds for results in runs], 0).mean()
        metrics.append(
            (
                runs[0].compute_totals(problem, row["epsilon"]) - row["omniscient_cost"],
                seconds,
                megabytes,
                planner_seconds,
            )
        )
    (regrets_without, *overheads_without), (regrets_with, *overheads_with) = metrics
    ratios = [float(regrets.mean() / row["best_peer_with_map"]) for regrets in (regrets_without, regrets_with)]
    extra_seconds, extra_megabytes, _ = np.subtract(overheads_with, overheads_without).tolist()
    overheads = round(extra_seconds), extra_megabytes, float(overheads_with[2] / overheads_without[2])
    difference = compute_paired_difference(regrets_with, regrets_without)
    result = [row["dataset"], row["epsilon"], *ratios, *difference, *overheads]
    print(*result, file=sys.stderr)
    return result


def measure_maps():
    with ProcessPoolExecutor(2) as pool:
        rows = list(
            pool.map(measure_map_row, [row for row in read_peer_rows(any_query=True) if row["best_peer_with_map"]])
        )
    header = ["", "epsilon", "no map", "with map", "difference", "±", "extra seconds", "extra MB", "time ratio"]
    print_table("Regret relative to the best peer with a map", [header, *rows])
    ratio, worse_count = compute_geometric_mean([row[3] for row in rows]), sum(row[4] > row[5] for row in rows)
    check_target("at most 0.50 in the geometric mean", ratio, ratio <= 0.5)
    check_target("rows that are significantly worse than with no map: none", worse_count, not worse_count)
    for column, limit in ((6, 30), (7, 2), (8, 2)):
        check_target(
            f"{header[column]}: at most {limit}", maximum := max(row[column] for row in rows), maximum <= limit
        )


def compute_regrets(planner, problem, worlds, epsilon):
    omniscient_totals = simulate_omniscient(problem, worlds, epsilon).compute_totals(problem, epsilon)
    totals = EpisodeResults.from_hosts(simulate_worlds(planner, worlds)).compute_totals(problem, epsilon)
    return totals - omniscient_totals


def tune_classifier(worlds):
    offers = [offer for query_instance in worlds.query_instances for offer in query_instance.offers]
    models = [
        {"model": [LogisticRegression()], "model__alpha": [10, 0.1]},
        {"model": [HistGradientBoostingClassifier(random_state=0)], "model__max_depth": [2, 3, 5]},
        {"model": [MLPClassifier((32,), random_state=0, learning_rate_init=0.01)], "model__alpha": [0.001, 0.1]},
    ]
    search = GridSearchCV(
        Pipeline([("scale", StandardScaler()), ("model", None)]), models, scoring="neg_log_loss", cv=3
    )
    # An MLP that stops at max_iter is still a candidate, and cross-validation scores it as it is.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return search.fit(build_inputs(offers), [offer.outcome < np.inf for offer in offers])


def build_inputs(offers):
    return [[offer.cost, *offer.features.values()] for offer in offers]


def make_lazy_planner(problem, fixed_costs, predict_probabilities, compute_surcharges):
    """Return a lazy search on surcharged costs, which checks the best plan's least probable part and replans."""

    def run_planner(host):
        search = BaselineSearch(problem, host, fixed_costs)
        probabilities = np.maximum(predict_probabilities(search), 1e-9)
        search.costs = search.costs + compute_surcharges(probabilities)
        while unsolved := search.list_unsolved(search.find_plan()):
            search.solve_subproblem(min(unsolved, key=probabilities.__getitem__))
        return search.compute_plan_cost()

    return run_planner


def make_weitzman_planner(problem, classifier, epsilon):
    """Return a lazy search on the Weitzman indices of the offers."""

    def predict_probabilities(search):
        return classifier.predict_proba(build_inputs(search.world.offers))[:, 1]

    return make_lazy_planner(problem, np.zeros(0), predict_probabilities, lambda values: epsilon / values)


def predict_from_maps(train, test):
    """Return each edge's probability in the `test` worlds, from the network with the lowest log loss on them."""
    networks = (
        MLPClassifier((128,), alpha=alpha, learning_rate_init=0.01, max_iter=100, random_state=0)
        for alpha in (0.1, 0.5, 2.0)
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fitted = [network.fit(train["context"].astype(np.float32), train["feasible"]) for network in networks]
    predictions = (network.predict_proba(test["context"]) for network in fitted)
    return max(predictions, key=lambda values: np.log(np.where(test["feasible"], values, 1 - values) + 1e-9).sum())


def compute_learned_lazy_regrets(problem, worlds, probabilities, epsilon):
    """Return the regrets of lazy search on `probabilities`, with the weight of −log(probability) that is best."""
    lengths = np.array([subproblem.cost for subproblem in problem.subproblems])
    planners = (
        make_lazy_planner(
            problem,
            lengths,
            lambda search: probabilities[search.host.row],
            lambda values, weight=weight: epsilon * (1 - weight * np.log(values)),
        )
        for weight in (3, 10, 30, 100)
    )
    return min((compute_regrets(planner, problem, worlds, epsilon) for planner in planners), key=np.mean)


def measure_generated_rows(kind, epsilons=GENERATED_EPSILONS):
    train = map_scenes.generate_worlds(kind, range(900))
    test = map_scenes.generate_worlds(kind, range(FIRST_TEST_SEED, FIRST_TEST_SEED + 300))
    problem, probabilities, rows = map_scenes.build_problem(train), predict_from_maps(train, test), []
    worlds = problem.read_worlds(test)
    for epsilon in epsilons:
        regrets = compute_regrets(make_policy_planner(compile_policy(problem, epsilon)), problem, worlds, epsilon)
        peer_regrets = compute_learned_lazy_regrets(problem, worlds, probabilities, epsilon)
        ratios = (float(summarize(regrets) / summarize(peer_regrets)) for summarize in (np.mean, np.max))
        rows.append([kind, epsilon, float(regrets.mean()), float(peer_regrets.mean()), *ratios])
        print(*rows[-1], file=sys.stderr)
    return rows


def measure_generated_maps():
    with ProcessPoolExecutor(2) as pool:
        rows = [row for kind_rows in pool.map(measure_generated_rows, map_scenes.GENERATORS) for row in kind_rows]
    header = ["", "epsilon", "policy", "learned lazy", "ratio", "ratio of the worst episodes"]
    print_table("Generated scenes with a map: regret", [header, *rows])
    ratios = [row[4] for row in rows]
    check_target("at most 0.50 in the geometric mean", mean := compute_geometric_mean(ratios), mean <= 0.5)
    check_target("no row above 1.0", max(ratios), max(ratios) <= 1)


def measure_routing_rows(unstackable, first_seed=FIRST_TEST_SEED):
    problem = deliveries.build_problem(range(300), unstackable)
    worlds = problem.read_worlds(
        None, offers=deliveries.list_checked_offers(range(first_seed, first_seed + 300), unstackable)
    )
    classifier, rows = tune_classifier(problem.worlds), []
    for epsilon in (0.3, 1.0, 5.0):
        policy = compile_policy(problem, epsilon)
        priors = policy.priors
        independent_priors = Priors(
            priors.columns, priors.config, priors.world_samples, True, priors.fitted_offer_model
        )
        planners = (
            make_policy_planner(policy),
            make_policy_planner(policy.replace(priors=independent_priors)),
            make_weitzman_planner(problem, classifier, epsilon),
        )
        policy_regrets, independent_regrets, peer_regrets = (
            compute_regrets(planner, problem, worlds, epsilon) for planner in planners
        )
        means = [float(regrets.mean()) for regrets in (policy_regrets, independent_regrets, peer_regrets)]
        rows.append(
            [
                unstackable,
                epsilon,
                *means,
                means[0] / means[2],
                *compute_paired_difference(policy_regrets, peer_regrets),
            ]
        )
        print(priors.config, priors.fitted_offer_model.networks, file=sys.stderr)
    return rows


def measure_routing():
    with ProcessPoolExecutor(2) as pool:
        rows, stackable_rows = pool.map(measure_routing_rows, (deliveries.UNSTACKABLE_FRACTION, 0.0))
    header = ["unstackable", "epsilon", "policy", "independent offers", "lazy", "ratio", "difference", "±"]
    print_table("Deliveries: regret", [header, *rows, *stackable_rows])
    ratio = compute_geometric_mean([row[5] for row in rows])
    check_target("at most 0.8 of the lazy search's", ratio, ratio <= 0.8)


def measure_noise_row(any_query):
    graph, rng, epsilon = Roadmap.generate(70), np.random.default_rng(0), 0.02
    keys = graph.keys() | ({"master": {"kind": "path", "directed": False}} if any_query else {})
    world_arrays = [graph.worlds(seeds) for seeds in (range(500), range(FIRST_TEST_SEED, FIRST_TEST_SEED + 2000))]
    input_generators = {
        "no input": lambda feasible: {},
        "4 values of noise": lambda feasible: {"context": rng.random((len(feasible), 4))},
        "1,000 values of noise": lambda feasible: {"context": rng.random((len(feasible), 1000))},
        "random 0/1 probabilities": lambda feasible: {"chances": rng.choice([0.0, 1.0], feasible.shape)},
        "inverted 0/1 probabilities": lambda feasible: {"chances": 1.0 - feasible},
    }
    means = []
    for generate_input in input_generators.values():
        train, test = (arrays | generate_input(arrays["feasible"]) for arrays in world_arrays)
        problem = Problem(**keys, worlds=train, context=train["context"].shape[1] if "context" in train else None)
        worlds = problem.read_worlds(test)
        planner = make_policy_planner(compile_policy(problem, epsilon))
        means.append(
            compute_regrets(planner, problem, worlds[problem.compute_best_costs(worlds) < np.inf], epsilon).mean()
        )
    return dict(zip(input_generators, (np.array(means) / means[0]).tolist()))


def measure_useless():
    with ProcessPoolExecutor(2) as pool:
        fixed_query_ratios, any_query_ratios = pool.map(measure_noise_row, (False, True))
    print_table(
        "Regret relative to no input",
        [
            ["", "one query", "any query"],
            *([name, fixed_query_ratios[name], any_query_ratios[name]] for name in fixed_query_ratios),
        ],
    )
    max_ratio = max(*fixed_query_ratios.values(), *any_query_ratios.values())
    check_target("each input increases regret by under 5%", max_ratio, max_ratio < 1.05)


if __name__ == "__main__":
    main(measure_maps, measure_generated_maps, measure_routing, measure_useless)
