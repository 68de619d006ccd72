"""The entry points that compile a problem, for one epsilon, a mean effort or a range of epsilon."""

from collections.abc import Callable
from functools import cache, partial
from math import floor, inf, log10
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from metaplan import Policy
from metaplan.compiler_api import MAX_NODES

from ..estimators.training_set import TrainingSet
from ..evaluation.certificate import ValidationRun, has_comparable_metrics
from ..methods import METHOD_NAMES
from ..methods.preprocessing import make_training_worlds
from ..readers.problem_file import Problem
from ..readers.schema import NonNegative, Schema, Seed, in_range, one_of, validate
from ..utils.envelope import compute_lower_envelope
from ..utils.errors import ProblemError
from ..utils.time_limit import TimeFractions, has_deadline, is_deadline_exceeded, limit_fraction, limit_seconds
from .effort_target import compile_for_effort
from .model_selection import train_policy
from .provenance import append_note, update_provenance
from .retraining import retrain_policy

# Sampled metrics are too noisy to resolve as many regimes as exact ones.
MAX_EXACT_COMPILES, MAX_SAMPLED_COMPILES = 60, 9
EXACT_TOLERANCE, SAMPLED_TOLERANCE = 1e-9, 0.3  # the minimum relative distance between two compiled epsilons
EXPECTED_COMPILE_COUNT = 6  # the time limit is divided among this many
NO_REGIMES_NOTE = "Time ran out before the regimes were found, so there is one policy for each end of the range."


class CompileOptions(Schema):
    """The arguments of `compile_policy`."""

    epsilon: NonNegative | None = None
    mean_effort: NonNegative | None = None
    method: Annotated[str, one_of(METHOD_NAMES)]
    seed: Seed
    max_nodes: Annotated[int, in_range(0, MAX_NODES, is_integer=True)] | None = None
    time_limit: NonNegative = inf


class Compilation(NamedTuple):
    """A policy, its training data, and its validation runs, of which retraining from logs has none."""

    policy: Policy
    dataset: TrainingSet
    runs: list[ValidationRun]


class _RangeOptions(Schema, extra="ignore"):
    low: NonNegative
    high: NonNegative
    time_limit: NonNegative = inf


def compile_policy(
    problem: Problem,
    epsilon: float | None = None,
    method: str = "auto",
    seed: int = 0,
    *,
    mean_effort: float | None = None,
    max_nodes: int | None = None,
    time_limit: float | None = None,
    output: str | Path | None = None,
) -> Policy:
    """Train a policy for `problem`, and return it. The same arguments give the same bytes, unless time runs out.

    Args:
        epsilon: The cost that a unit of effort is worth.
        method: See docs/concepts.md#methods.
        mean_effort: Replaces `epsilon` with the one that spends this effort: see docs/targets.md#a-mean-effort.
        max_nodes: The maximum number of nodes in a tree.
        time_limit: The seconds for the whole call: see docs/compiler.md#time-limits.
        output: A directory in which to write its `.msgpack` and `.onnx` files.
    """
    values = {"epsilon": epsilon, "mean_effort": mean_effort, "method": method, "seed": seed, "max_nodes": max_nodes}
    options = validate(CompileOptions, values | {"time_limit": time_limit})
    with limit_seconds(options.time_limit):
        with limit_fraction(1.0 if output is None else TimeFractions.TRAINING):
            policy = run_compilation(problem, options).policy
        if output is not None:
            from ..export.files import save

            save([policy], problem, output)
    return policy


def run_compilation(problem: Problem, options: CompileOptions) -> Compilation:
    """Compile `problem` for the epsilon or the mean effort of `options`, within the current time limit."""
    if problem.is_declared and not any(subproblem.outcomes for subproblem in problem.subproblems):
        raise ProblemError(f"{problem.name}: no outcome is uncertain; declare 'outcomes', or give the problem 'worlds'")
    if options.epsilon is not None and options.mean_effort is None:
        return _compile_at_epsilon(problem, options, options.epsilon + 0.0)
    if options.epsilon is not None or options.mean_effort is None:
        raise ProblemError("pass exactly one of 'epsilon' and 'mean_effort'")
    compile_at = cache(partial(_compile_at_epsilon, problem, options))
    policy = compile_for_effort(problem, options.mean_effort, options.seed, lambda value: compile_at(value).policy)
    return compile_at(policy.epsilon)._replace(policy=policy)


def _compile_at_epsilon(problem: Problem, options: CompileOptions, epsilon: float) -> Compilation:
    if problem.worlds is not None and (problem.worlds.has_missing_outcomes or problem.behavior_policies):
        dataset = TrainingSet(problem, problem.worlds, epsilon, options.seed, options.max_nodes)
        return Compilation(retrain_policy(dataset, options.method), dataset, [])
    worlds, notes = make_training_worlds(problem, options.seed)
    dataset = TrainingSet(problem, worlds, epsilon, options.seed, options.max_nodes)
    policy, runs = train_policy(dataset, options.method, notes)
    return Compilation(policy, dataset, runs)


def compile_range(
    problem: Problem, low: float, high: float, method: str = "auto", seed: int = 0, **limits: Any
) -> list[Policy]:
    """Return a policy for each regime of epsilon from `low` to `high`: see docs/concepts.md#regimes.

    Its provenance's "regime" is its range of epsilon. `limits` are `max_nodes` and `time_limit`, as in
    `compile_policy`. If `time_limit` leaves the policy for `low` or `high` unmeasured, the result is those two, with no
    "regime".
    """
    options = validate(_RangeOptions, {"low": low, "high": high, **limits}, "the range of epsilon")
    low, high = options.low, options.high
    if low >= high:
        raise ProblemError(f"the range of epsilon: low ({low:g}) must be less than high ({high:g})")
    if problem.objective_spec.kind != "linear":
        raise ProblemError("a range of epsilon requires the linear objective; compile each epsilon instead")
    with limit_seconds(options.time_limit):
        return _compile_regimes(problem, low, high, partial(compile_policy, problem, seed=seed, **limits), method)


def _compile_regimes(
    problem: Problem, low: float, high: float, compile_at: Callable[[float, str], Policy], method: str
) -> list[Policy]:
    policies: dict[float, Policy] = {}

    def add_policy(epsilon: float) -> None:
        with limit_fraction(1 / max(EXPECTED_COMPILE_COUNT - len(policies), 2)):
            policies[epsilon] = compile_at(epsilon, method)

    add_policy(low)
    add_policy(high)
    if not all(map(has_comparable_metrics, policies.values())):
        return [append_note(policy, NO_REGIMES_NOTE) for policy in policies.values()]
    is_exact = policies[low].provenance.get("certificate", {}).get("worlds") == 0
    max_count = MAX_EXACT_COMPILES if is_exact else MAX_SAMPLED_COMPILES
    tolerance = EXACT_TOLERANCE if is_exact else SAMPLED_TOLERANCE
    while True:
        segments = compute_lower_envelope(filter(has_comparable_metrics, policies.values()), low, high)
        # A policy that is below two adjacent segments anywhere is below them at their breakpoint.
        untried = [end for *_, end in segments[:-1] if all(abs(end - tried) > tolerance * end for tried in policies)]
        if not untried or len(policies) >= max_count or is_deadline_exceeded():
            break
        add_policy(max(untried, key=lambda end: min(abs(end - tried) / (end + tried) for tried in policies)))
    regimes = []
    for policy, start, end in segments:
        epsilon = _round_midpoint(start, end)
        if policy.provenance["method"] == "exact" and is_exact and not has_deadline():
            policy = compile_at(epsilon, "exact")  # the same tree, with the certificate for this epsilon
        elif not start <= policy.epsilon <= end:
            policy = append_note(policy, f"It was trained and certified at epsilon {policy.epsilon:g}.")
            policy = policy.replace(objective=problem.objective_spec.create_objective(epsilon))
            policy = update_provenance(policy, epsilon=epsilon)
        regimes.append(update_provenance(policy, regime=[start, end]))
    return regimes


def _round_midpoint(low: float, high: float) -> float:
    """Return the midpoint, rounded to the fewest digits that keep it in the central two thirds of the range."""
    midpoint = (low + high) / 2
    roundings = (round(midpoint, digits - floor(log10(midpoint))) for digits in range(17))
    return next((value for value in roundings if abs(value - midpoint) < (high - low) / 3), midpoint)
