"""The `evaluate-policy` command."""

import json
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from metaplan import Controller, MotionPlanner
from metaplan.compiler_api import load_all

from ..utils.errors import ProblemError, require_supported_python
from ..utils.formatting import escape_unprintable, format_certificate
from .command_parser import CommandParser, reject_options


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with `argv`, by default the process's arguments, and return the exit status."""
    parser = CommandParser(
        "evaluate-policy",
        "Simulate policies in the runtime, or time motion planners, and compare them with the baselines.",
        "evaluate-policy policies/arcs8 policies/arcs8/problem.toml --report report.html",
    )
    parser.add_argument("policies", type=Path, metavar="DIR", help="a directory of policies, or one file")
    parser.add_argument("problem", type=Path, metavar="PROBLEM.toml")
    parser.add_argument("--worlds", type=Path, metavar="PATH", help="test worlds, test runs, or a directory of scenes")
    parser.add_argument("--queries", type=Path, metavar="FILE.csv", help="the start and goal of each test world")
    parser.add_argument("--offers", type=Path, metavar="FILE.csv", help="the offers in each test world")
    parser.add_argument("--rival", action="append", metavar="FUNCTION", help="a planner's module:function; repeatable")
    parser.add_argument("--json", action="store_true", help="print a JSON list, with an entry for each epsilon")
    parser.add_argument("--report", type=Path, metavar="FILE.html", help="also write a self-contained HTML report")
    motion = parser.add_argument_group("for a motion planner")
    motion.add_argument("--count", type=int, metavar="N", help="test problems (default: 100 generated, or every file)")
    motion.add_argument("--timeout", type=float, metavar="SECONDS", help="for each query (default: 10)")
    return parser.run_command(_evaluate_policies, argv)


def _evaluate_policies(arguments: Namespace) -> None:
    require_supported_python()

    from ..evaluation.evaluate import evaluate
    from ..evaluation.legend import describe_columns, describe_planners
    from ..readers.problem_file import load_problem
    from ..readers.schema import import_function

    policies = sorted(load_all(arguments.policies).values(), key=lambda policy: policy.epsilon)
    if isinstance(policies[0], MotionPlanner):
        return _evaluate_planners(policies, arguments)
    reject_options(arguments, ("count", "timeout"), f"{arguments.policies}, which holds no motion planner")
    if isinstance(policies[0], Controller):
        return _evaluate_controllers(policies, arguments)
    problem = load_problem(arguments.problem)
    sys.path.append(str(Path.cwd()))
    rivals = {name: import_function(name, arguments.problem.parent) for name in arguments.rival or ()}
    options = {"queries": arguments.queries, "offers": arguments.offers, "rivals": rivals}
    evaluations = [evaluate(policy, problem, arguments.worlds, **options) for policy in policies]
    if arguments.report:
        from ..evaluation.report import write_report

        write_report(evaluations, problem, arguments.report)
    if arguments.json:
        print(json.dumps([evaluation.as_dict() for evaluation in evaluations], indent=2))
        return
    for evaluation in evaluations:
        lines = [f"  {escape_unprintable(line)}" for line in format_certificate(evaluation.policy)]
        print(evaluation, "When it was compiled:", *lines, "", sep="\n")
    entries = [*describe_planners(evaluations[0]), *describe_columns(evaluations[0]).items()]
    print("Legend:", *(escape_unprintable(f"  {label}: {text}") for label, text in entries), sep="\n")


def _evaluate_planners(planners: Sequence[MotionPlanner], arguments: Namespace) -> None:
    from ..motion import evaluate_planner, load_planner_problem, write_planner_report

    reject_options(arguments, ("queries", "offers", "rival"), "a motion planner")
    problem = load_planner_problem(arguments.problem)
    problems = problem.read_test_problems(planners[0], arguments.worlds, arguments.count)
    options = {} if arguments.timeout is None else {"timeout": arguments.timeout}
    evaluations = [evaluate_planner(planner, problems, **options) for planner in planners]
    if arguments.json:
        print(json.dumps([evaluation.as_dict() for evaluation in evaluations], indent=2))
    else:
        print(*evaluations, "Legend:", sep="\n\n")
        print(*(f"  {label}: {text}" for label, text in evaluations[0].list_legend()), sep="\n")
    if arguments.report:  # last, so that a failure to write it does not lose the results
        write_planner_report(evaluations, arguments.report, problem.name)


def _evaluate_controllers(controllers: Sequence[Controller], arguments: Namespace) -> None:
    from ..search import evaluate_controller, load_search_problem

    if arguments.queries or arguments.offers or arguments.rival or arguments.report:
        raise ProblemError(f"{arguments.policies} holds search controllers, which take only --worlds and --json")
    problem = load_search_problem(arguments.problem)
    evaluations = [evaluate_controller(controller, problem, arguments.worlds) for controller in controllers]
    if arguments.json:
        print(json.dumps([evaluation.as_dict() for evaluation in evaluations], indent=2))
    else:
        print(*evaluations, sep="\n\n")
