"""The `inspect-policy` command."""

from argparse import Namespace
from collections.abc import Sequence

from metaplan import Policy, UsageError
from metaplan.compiler_api import COMPILED, RELEASE, load_all

from ..utils.descriptions import format_summary
from ..utils.formatting import format_dot, format_rules
from .command_parser import CommandParser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with `argv`, by default the process's arguments, and return the exit status."""
    parser = CommandParser(
        "inspect-policy",
        "Show a policy's provenance, its worst-case number of solves, what it learned from each feature, and its tree.",
        "inspect-policy policies/arcs4/eps-0.1.msgpack --dot | dot -Tsvg > tree.svg",
    )
    parser.add_argument("path", metavar="FILE", help="an artifact, or a directory of artifacts")
    parser.add_argument("--depth", type=int, default=6, metavar="N", help="the levels of the tree to show (default: 6)")
    parser.add_argument("--dot", action="store_true", help="print only the tree, for Graphviz")
    return parser.run_command(_inspect_artifacts, argv)


def _inspect_artifacts(arguments: Namespace) -> None:
    artifacts = load_all(arguments.path).values()
    if not arguments.dot:
        print(f"metaplan {RELEASE}, with its kernels {'compiled' if COMPILED else 'uncompiled'}\n")
    for artifact in artifacts:
        if not arguments.dot:
            print(*format_summary(artifact), "", sep="\n")
        if isinstance(artifact, Policy):
            print(*(format_dot if arguments.dot else format_rules)(artifact, arguments.depth), "", sep="\n")
        elif arguments.dot:
            raise UsageError(f"{arguments.path} is not a policy, so it has no tree to draw")
