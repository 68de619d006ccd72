"""Compiles a controller: the learned one if it validates significantly better than the tuned rules, else a rule."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from metaplan import Controller

from ..readers.schema import NonNegative, Schema, Seed, validate
from ..utils.arrays import Floats
from ..utils.errors import ProblemError
from ..utils.progress import create_progress_bar
from ..utils.statistics import exceeds_confidence_interval
from . import evaluation
from .baselines import LimitRule, ThresholdRule, generate_threshold_rules, tune_limit_rules
from .evaluation import CONTROLLER_NAME, ControllerEvaluation, compute_run_totals, simulate_totals, summarize_totals
from .experience import Explorer, replay_run
from .problem import SearchProblem, read_runs
from .q_iteration import convert_forest, fit_q_functions

LEARNED_NAME = "learned"
FOLD_COUNT = 4
EXPLORATION_RATE = 0.3  # the fraction of random decisions in the second half of the simulations
TRAINING_TO_VALIDATION_RATIO, MIN_VALIDATION_SIMULATIONS = 4, 20
TUNING_SEED_OFFSET, VALIDATION_SEED_OFFSET = 1 << 29, 1 << 30  # from the end of the training seeds


@dataclass(frozen=True)
class FittedController:
    controller: Controller
    models: list[Any]  # the scikit-learn forest of each action


Fits = dict[str, FittedController]


def _build_fit(problem: SearchProblem, epsilon: float, models: list[Any], /, **provenance: Any) -> FittedController:
    forests = list(map(convert_forest, models))
    controller = Controller(problem.name, problem.features, problem.actions, forests, epsilon, provenance)
    return FittedController(controller, models)


def _build_rule(
    problem: SearchProblem, epsilon: float, rule: LimitRule | ThresholdRule, **metadata: Any
) -> FittedController:
    limits = {"limits": [rule.max_effort, rule.stall_limit]} if isinstance(rule, LimitRule) else {}
    models = rule.build_models(problem)
    return _build_fit(problem, epsilon, models, method="simple rule", rule=str(rule), **limits, **metadata)


def _fit_from_runs(problem: SearchProblem, runs: Sequence[Floats], epsilon: float, seed: int | None) -> Fits:
    """Return the tuned rules, best first, and the learned controller unless `seed` is None."""
    metadata: dict[str, Any] = {"runs": len(runs), "horizon": max(float(run[-1, 0]) for run in runs)}
    rules = tune_limit_rules(runs, epsilon)
    fits = {name: _build_rule(problem, epsilon, rule, **metadata) for name, rule in rules.items()}
    if seed is not None:
        steps = [step for index, run in enumerate(runs) for step in replay_run(run, index, epsilon)]
        models = fit_q_functions(steps, problem, seed)
        fits[LEARNED_NAME] = _build_fit(problem, epsilon, models, method="fitted Q-iteration", **metadata)
    return fits


def _cross_validate(problem: SearchProblem, epsilon: float, seed: int) -> dict[str, Floats]:
    fold_ids = np.random.default_rng(seed).permutation(len(problem.runs)) % FOLD_COUNT
    totals: dict[str, Floats] = defaultdict(lambda: np.empty(len(fold_ids)))
    for is_validation in (fold_ids == fold_id for fold_id in range(FOLD_COUNT)):
        for name, fit in _fit_from_runs(problem, list(compress(problem.runs, ~is_validation)), epsilon, seed).items():
            totals[name][is_validation] = compute_run_totals(fit.controller, compress(problem.runs, is_validation))
    return dict(totals)


def _train_by_simulation(problem: SearchProblem, epsilon: float, seed: int) -> tuple[list[Any], Explorer]:
    """Simulate one half with random decisions and one half ε-greedily, and fit the Q-functions after each."""
    assert problem.simulator is not None
    explorer = Explorer(problem, epsilon, np.random.default_rng(seed))
    for indices in np.array_split(np.arange(problem.simulations), 2):
        for explorer.simulation_index in create_progress_bar("simulating", indices.tolist()):
            problem.simulator(explorer, seed * problem.simulations + explorer.simulation_index)
            explorer.end()
        if not explorer.transitions:
            raise ProblemError(f"the simulator of {problem.name} never called choose or select")
        models = fit_q_functions(explorer.transitions, problem, seed)
        explorer.set_behavior_policy(map(convert_forest, models), EXPLORATION_RATE)
    return models, explorer


def _fit_from_simulator(problem: SearchProblem, epsilon: float, seed: int) -> tuple[Fits, dict[str, Floats]]:
    """Return the rules and the learned controller, and their validation totals."""
    models, explorer = _train_by_simulation(problem, epsilon, seed)
    step_counts = Counter(step.simulation_index for step in explorer.transitions)
    max_steps, count = evaluation.STEP_LIMIT_FACTOR * max(step_counts.values()), problem.simulations
    features = np.array([step.options[step.chosen_index][1] for step in explorer.transitions])
    rules = [ThresholdRule(action) for action in problem.actions]
    if candidates := generate_threshold_rules(problem, features, np.random.default_rng(seed)):
        controllers = [_build_rule(problem, epsilon, rule).controller for rule in candidates]
        first_seed = (seed + 1) * count + TUNING_SEED_OFFSET
        rules.append(candidates[evaluation.select_best_controller(controllers, problem, first_seed, max_steps)])
    fits = {str(rule): _build_rule(problem, epsilon, rule, simulations=count) for rule in rules}
    fits[LEARNED_NAME] = _build_fit(problem, epsilon, models, method="fitted Q-iteration", simulations=count)
    first_seed = (seed + 1) * count + VALIDATION_SEED_OFFSET
    seeds = range(first_seed, first_seed + max(count // TRAINING_TO_VALIDATION_RATIO, MIN_VALIDATION_SIMULATIONS))
    return fits, {name: simulate_totals(fit.controller, problem, seeds, max_steps) for name, fit in fits.items()}


def _select_candidate(totals: dict[str, Floats]) -> str:
    """Return the name of the best rule, or `LEARNED_NAME` if that is about one standard error better."""
    rule = min((name for name in totals if name != LEARNED_NAME), key=lambda name: totals[name].mean())
    if not np.isfinite(totals[rule]).all() or not np.isfinite(totals[LEARNED_NAME]).all():
        return rule if np.isfinite(totals[rule]).all() else LEARNED_NAME
    return LEARNED_NAME if exceeds_confidence_interval(totals[rule] - totals[LEARNED_NAME], 0.5) else rule


class _FitOptions(Schema):
    epsilon: NonNegative
    seed: Seed


def fit_controller(problem: SearchProblem, epsilon: float, seed: int = 0) -> FittedController:
    """Return the controller for `problem` at `epsilon`, with its scikit-learn models."""
    options = validate(_FitOptions, {"epsilon": epsilon, "seed": seed})
    epsilon, seed = options.epsilon, options.seed
    if problem.simulator is None:
        totals = _cross_validate(problem, epsilon, seed)
        is_learned = _select_candidate(totals) == LEARNED_NAME
        fits = _fit_from_runs(problem, problem.runs, epsilon, seed if is_learned else None)
        winner = LEARNED_NAME if is_learned else next(iter(fits))
    else:
        fits, totals = _fit_from_simulator(problem, epsilon, seed)
        winner = _select_candidate(totals)
    totals = {CONTROLLER_NAME: totals.pop(winner)} | totals
    metadata: dict[str, Any] = {"epsilon": epsilon, "seed": seed, "held_out": len(totals[CONTROLLER_NAME])}
    metadata["validation"] = summarize_totals(totals, problem.runs, epsilon)
    return _build_fit(problem, epsilon, fits[winner].models, **fits[winner].controller.provenance, **metadata)


def evaluate_controller(controller: Controller, problem: SearchProblem, runs: Any = None) -> ControllerEvaluation:
    """Evaluate `controller` on test `runs`, in any form that `SearchProblem` takes, or return its stored validation."""
    if any(getattr(controller, key, None) != getattr(problem, key) for key in ("features", "actions")):
        raise ProblemError(f"{controller!r} is not for {problem.name}: the features or actions differ")
    if runs is None:
        if "validation" not in (provenance := controller.provenance):
            raise ProblemError(f"{controller!r} holds no held-out estimate; compile it again, or give test runs")
        source = "held-out runs" if "runs" in provenance else "held-out simulations"
        return ControllerEvaluation(controller, provenance["validation"], provenance["held_out"], source)
    if problem.simulator is not None:
        raise ProblemError(f"{problem.name} has a simulator, so it takes no test runs")
    runs, epsilon = read_runs(runs, "the test runs", Path()), controller.epsilon
    totals = {CONTROLLER_NAME: compute_run_totals(controller, runs)}
    for name, fit in _fit_from_runs(problem, problem.runs, epsilon, None).items():
        totals[name] = compute_run_totals(fit.controller, runs)
    return ControllerEvaluation(controller, summarize_totals(totals, runs, epsilon), len(runs), "test runs")


def save_controllers(fits: Sequence[FittedController], output_directory: str | Path) -> list[Path]:
    """Write the `.msgpack` and `.onnx` files of `fits` to `output_directory`, and return the `.msgpack` paths."""
    from ..export.files import write_artifacts
    from ..export.onnx_model import export_controller_model

    models: dict[Any, bytes] = {fit.controller: export_controller_model(fit.controller, fit.models) for fit in fits}
    return write_artifacts(output_directory, models)


def compile_controller(
    problem: SearchProblem, epsilon: float, seed: int = 0, *, output: str | Path | None = None
) -> Controller:
    """Learn a controller. With `output`, also write its `.msgpack` and `.onnx` files in that directory."""
    fit = fit_controller(problem, epsilon, seed)
    if output is not None:
        save_controllers([fit], output)
    return fit.controller
