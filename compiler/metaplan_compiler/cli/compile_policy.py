"""The `compile-policy` command."""

import shlex
from argparse import Namespace
from collections.abc import Collection, Iterator, Sequence
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING

from metaplan.compiler_api import MAX_MAGNITUDE, format_names, match_header, validate_number

from ..methods import METHOD_NAMES
from ..utils.descriptions import format_summary
from ..utils.errors import ProblemError, require_supported_python
from ..utils.formatting import escape_unprintable, format_certificate
from ..utils.time_limit import TimeFractions, limit_fraction, limit_seconds
from .command_parser import CommandParser, reject_options

if TYPE_CHECKING:
    from ..readers.problem_file import Problem

MAX_LISTED_NAMES = 20
POLICY_OPTIONS = ("epsilon_range", "mean_effort", "method", "max_nodes", "time_limit")
PLANNER_OPTIONS = ("workers", "dask", "timeout", "reuse")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with `argv`, by default the process's arguments, and return the exit status."""
    parser = CommandParser(
        "compile-policy",
        "Train a policy or a motion planner for each epsilon, and write DIR/eps-E.msgpack and DIR/eps-E.onnx.",
        "compile-policy policies/arcs8/problem.toml --epsilon 0.1 --epsilon 0.5 -o build/arcs8",
    )
    parser.add_argument("problem", type=Path, metavar="PROBLEM.toml")
    group = parser.add_mutually_exclusive_group(required=True)
    group.add_argument("--epsilon", type=float, action="append", metavar="E", help="the price of effort; repeatable")
    group.add_argument("--epsilon-range", type=float, nargs=2, metavar=("LOW", "HIGH"), help="compile every regime")
    group.add_argument("--mean-effort", type=float, metavar="X", help="find the epsilon that spends X in the mean")
    parser.add_argument("--method", choices=METHOD_NAMES, help="(default: auto)")
    parser.add_argument("--seed", type=int, default=0, metavar="N")
    parser.add_argument("--max-nodes", type=int, metavar="N", help="the maximum number of nodes in a tree")
    parser.add_argument("--time-limit", type=float, metavar="SECONDS", help="for the whole command")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    motion = parser.add_argument_group("for a motion planner")
    motion.add_argument("--workers", type=int, metavar="N", help="local processes (default: one per usable CPU)")
    motion.add_argument("--dask", metavar="ADDRESS", help="use this Dask scheduler instead")
    motion.add_argument("--timeout", type=float, metavar="SECONDS", help="for one problem (default: from the others)")
    motion.add_argument(
        "--reuse", action="store_true", help="on resuming, keep finished checks although scenes changed"
    )
    return parser.run_command(_run_command, argv)


def _run_command(arguments: Namespace) -> None:
    require_supported_python()
    if not (arguments.time_limit or 0) >= 0:
        raise ProblemError(f"--time-limit is {arguments.time_limit:g}, but must be at least 0")
    with limit_seconds(inf if arguments.time_limit is None else arguments.time_limit):
        _compile_problem(arguments)


def _compile_problem(arguments: Namespace) -> None:
    from ..readers.problem_config import read_toml
    from ..readers.problem_file import load_problem

    epsilons = list(dict.fromkeys(arguments.epsilon or ()))
    for epsilon in epsilons:
        validate_number(epsilon, "'epsilon'", 0, MAX_MAGNITUDE)
    if arguments.output.exists() and not arguments.output.is_dir():
        raise ProblemError(f"--output {arguments.output} is a file, but must be a directory")
    tables = {match_header(key, ("search", "motion")) for key in read_toml(arguments.problem)}
    if "motion" in tables:
        return _compile_planners(arguments, epsilons)
    reject_options(arguments, PLANNER_OPTIONS, f"{arguments.problem}, which has no [motion] table")
    if "search" in tables:
        return _compile_controllers(arguments, epsilons)
    problem = load_problem(arguments.problem)
    print(*map(escape_unprintable, _describe_input(problem)), sep="\n", flush=True)

    from ..evaluation.validation_verdict import NO_VERDICT, compute_validation_verdict
    from ..export.files import save
    from ..pipeline.compile import CompileOptions, compile_range, run_compilation
    from ..readers.schema import validate

    options = {"method": arguments.method or "auto", "seed": arguments.seed, "max_nodes": arguments.max_nodes}
    targets = [{"epsilon": epsilon} for epsilon in epsilons]
    targets += [] if arguments.mean_effort is None else [{"mean_effort": arguments.mean_effort}]
    with limit_fraction(TimeFractions.TRAINING):
        compilations = []
        for position, target in enumerate(targets):
            with limit_fraction(1 / (len(targets) - position)):
                compilations.append(run_compilation(problem, validate(CompileOptions, target | options)))
        policies = [compilation.policy for compilation in compilations]
        policies = policies or compile_range(problem, *arguments.epsilon_range, **options)
    verdicts = (compute_validation_verdict(*compilation) for compilation in compilations)
    for policy, path in zip(policies, save(policies, problem, arguments.output)):
        tree_size = f"{len(policy.tree)} nodes" if len(policy.tree) else "which needs no tree"
        print(escape_unprintable(f"{path}: {policy.provenance['method']}, {tree_size}"), flush=True)
        lines = [next(verdicts, NO_VERDICT), *format_certificate(policy)]
        print(*(f"  {escape_unprintable(line)}" for line in lines), sep="\n")


def _describe_input(problem: "Problem") -> Iterator[str]:
    """Yield lines with the counts of what was read, the offers' features, and the ignored columns."""
    worlds = None if problem.is_declared else problem.worlds
    offers = list(worlds.iter_offers()) if worlds else []
    instances = (worlds and worlds.query_instances) or ()
    assigner = problem.query_assigner
    stated_query_count = 0 if assigner.has_random_queries else sum(instance.has_query for instance in instances)
    counts = {
        "sub-problem": problem.structure.size,
        "context value": len(problem.structure.context),
        "world": len(worlds or ()),
        "query": len(assigner.training_queries) or stated_query_count,
        "offer": len(offers),
    }
    plurals = {noun: f"{noun}s" for noun in counts} | {"query": "queries"}
    parts = [f"{count:,} {noun if count == 1 else plurals[noun]}" for noun, count in counts.items() if count]
    yield f"read {', '.join(parts)}{'' if worlds else ', with declared outcomes'}"
    if offers:
        features = dict.fromkeys(name for offer in offers for name in offer.features)
        yield f"  the offers' features: {_format_names(features) or 'none'}"
    for location, columns in problem.ignored_columns.items():
        yield f"  ignored columns of {location}: {_format_names(columns)}"


def _format_names(names: Collection[str]) -> str:
    return format_names([f"{name!r:.60}" for name in names], MAX_LISTED_NAMES)


def _compile_planners(arguments: Namespace, epsilons: list[float]) -> None:
    from ..motion import load_planner_problem

    reject_options(arguments, POLICY_OPTIONS, "a motion planner")
    problem = load_planner_problem(arguments.problem)
    print(f"read {len(problem.training_problems):,} training problems", flush=True)
    options = {key: getattr(arguments, key) for key in ("output", "seed", *PLANNER_OPTIONS)}
    for epsilon in epsilons:
        print(f"\nAt epsilon {epsilon:g}:", flush=True)
        problem.compile_planner(epsilon, **options)
    command = shlex.join(["evaluate-policy", str(arguments.output), str(arguments.problem)])
    print("\n" + escape_unprintable(f"Wrote {arguments.output}. For the verdict, run: {command}"))


def _compile_controllers(arguments: Namespace, epsilons: list[float]) -> None:
    from ..search import evaluate_controller, fit_controller, load_search_problem, save_controllers

    if not epsilons or (arguments.method or "auto", arguments.max_nodes, arguments.time_limit) != ("auto", None, None):
        raise ProblemError(f"{arguments.problem}: a search problem takes only --epsilon, --seed and -o")
    problem = load_search_problem(arguments.problem)
    fits = [fit_controller(problem, epsilon, arguments.seed) for epsilon in epsilons]
    for fit, path in zip(fits, save_controllers(fits, arguments.output)):
        print(escape_unprintable(path), *(f"  {line}" for line in format_summary(fit.controller)), sep="\n")
        print(evaluate_controller(fit.controller, problem))
