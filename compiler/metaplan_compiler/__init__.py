"""Trains, evaluates and writes metaplan policies. Requires the "compiler" extra."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .utils.errors import ProblemError as ProblemError
from .utils.errors import require_supported_python

# Imported on first use, so that the commands can print their help, or report a missing extra, without NumPy.
_EXPORTS_BY_MODULE = {
    "collection.collector": ("collect",),
    "evaluation.evaluate": ("evaluate",),
    "evaluation.report": ("write_report",),
    "evaluation.summary": ("Evaluation",),
    "export.files": ("save",),
    "pipeline.compile": ("compile_policy", "compile_range"),
    "readers.graph_files": ("read_graph",),
    "readers.problem_file": ("Problem", "from_networkx", "load_problem"),
    "search": ("SearchProblem", "compile_controller", "evaluate_controller", "load_search_problem"),
}

if TYPE_CHECKING:
    from .collection.collector import collect as collect
    from .evaluation.evaluate import evaluate as evaluate
    from .evaluation.report import write_report as write_report
    from .evaluation.summary import Evaluation as Evaluation
    from .export.files import save as save
    from .pipeline.compile import compile_policy as compile_policy
    from .pipeline.compile import compile_range as compile_range
    from .readers.graph_files import read_graph as read_graph
    from .readers.problem_file import Problem as Problem
    from .readers.problem_file import from_networkx as from_networkx
    from .readers.problem_file import load_problem as load_problem
    from .search import SearchProblem as SearchProblem
    from .search import compile_controller as compile_controller
    from .search import evaluate_controller as evaluate_controller
    from .search import load_search_problem as load_search_problem
else:
    __all__ = ["ProblemError", *(name for names in _EXPORTS_BY_MODULE.values() for name in names)]


def __getattr__(name: str) -> Any:
    for module, names in _EXPORTS_BY_MODULE.items():
        if name in names:
            require_supported_python()
            return getattr(import_module(f".{module}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
