"""Training and evaluating motion planners with the user's collision checker."""

from ..utils.errors import require_supported_python

require_supported_python()  # before the libraries that an older Python lacks

from .evaluation import evaluate_planner as evaluate_planner  # noqa: E402
from .html_report import write_planner_report as write_planner_report  # noqa: E402
from .pipeline import compile_planner as compile_planner  # noqa: E402
from .problem_file import PlannerProblem as PlannerProblem  # noqa: E402
from .problem_file import load_planner_problem as load_planner_problem  # noqa: E402
from .summary import PlannerEvaluation as PlannerEvaluation  # noqa: E402
