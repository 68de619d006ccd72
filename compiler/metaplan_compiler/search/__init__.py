"""Learning search controllers: Q-functions over the features of a running search."""

from .experience import Explorer as Explorer
from .pipeline import compile_controller as compile_controller
from .pipeline import evaluate_controller as evaluate_controller
from .pipeline import fit_controller as fit_controller
from .pipeline import save_controllers as save_controllers
from .problem import SearchProblem as SearchProblem
from .problem import load_search_problem as load_search_problem
