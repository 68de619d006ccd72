"""The `collect-worlds` command."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from ..utils.errors import require_supported_python
from ..utils.formatting import escape_unprintable
from .command_parser import CommandParser


def main(argv: Sequence[str] | None = None) -> int:
    parser = CommandParser(
        "collect-worlds",
        "Collect training worlds with your own generator and solver. Run it again to resume after an interruption.\n"
        "Each FUNCTION is module:function, imported from the problem file's directory or the working directory.",
        "collect-worlds problem.toml --generate planner:instance --solve planner:solve -n 500 -o train.npz",
    )
    parser.add_argument("problem", type=Path, metavar="PROBLEM.toml", help="its worlds need not exist yet")
    parser.add_argument("--generate", required=True, metavar="FUNCTION", help="seed -> instance")
    parser.add_argument("--solve", required=True, metavar="FUNCTION", help="(instance, name) -> cost, pair or Outcome")
    parser.add_argument("--estimate", metavar="FUNCTION", help="(instance, name) -> an estimate of the cost")
    parser.add_argument("--context", metavar="FUNCTION", help="instance -> the context values")
    parser.add_argument("--query", metavar="FUNCTION", help="instance -> (start, goal)")
    parser.add_argument("--offers", metavar="FUNCTION", help="instance -> a dict of offer's arguments for each offer")
    parser.add_argument("-n", "--count", type=int, required=True, metavar="N", help="the number of worlds")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="the first seed; the rest are consecutive")
    parser.add_argument("--workers", type=int, metavar="N", help="local processes (default: one per usable CPU)")
    parser.add_argument("--dask", metavar="ADDRESS", help="use this Dask scheduler instead")
    parser.add_argument("--timeout", type=float, metavar="SECONDS", help="for one world (default: from the others)")
    parser.add_argument("--cutoff", type=float, metavar="EFFORT", help="at which to stop a solver that is a generator")
    parser.add_argument("--skip-failed", action="store_true", help="write the output without the seeds that fail")
    parser.add_argument("--reuse", action="store_true", help="keep finished worlds although code or data changed")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE.npz")
    return parser.run_command(_collect_worlds, argv)


def _collect_worlds(arguments: Namespace) -> None:
    require_supported_python()

    import numpy as np

    from ..collection.collector import collect
    from ..readers.schema import import_function

    sys.path.append(str(Path.cwd()))
    options = dict(vars(arguments))  # each option is the parameter of `collect` with the same name
    for key in ("generate", "solve", "estimate", "context", "query", "offers"):
        if reference := options.pop(key):
            options[key] = import_function(reference, arguments.problem.parent)
    with np.load(path := collect(options.pop("problem"), **options)) as arrays:
        print(escape_unprintable(f"{path}: {len(arrays['effort'])} worlds"))
