cimport cython

from ..kernels.inference.costs cimport HeuristicCosts
from ..kernels.step_counter cimport StepCounter
from ..state.episode_state cimport EpisodeState


@cython.final
cdef class MasterSolution:
    cdef readonly object indices, cost

cpdef MasterSolution create_solution(object indices, dict costs)

cdef class MasterSearch:
    cdef readonly object master
    cdef readonly StepCounter step_counter
    cdef readonly EpisodeState state
    cdef object _extended_master, _incumbent, _heuristic_plan, _incremental
    cdef public double effort_price, seconds_per_effort
    cdef double _min_incremental_offers
    cdef Py_ssize_t _query_version, _offer_count, _revision
    cdef readonly bint is_reversed
    cdef bint _is_interrupted, _has_default_constraints

    cpdef void _sync_state(self)
    cdef object _get_incremental_search(self)
    cdef object _find_incumbent(self)
    cpdef bint matches_compiled_problem(self) except -1
    cpdef object solve_sparse(self, dict costs)
    cpdef MasterSolution _create_solution(self, object indices, dict costs)
    cpdef object _find_plan(self, dict costs)
    cpdef object get_incumbent(self)
    cpdef object solve_heuristic(self, HeuristicCosts costs, object risk)
    cpdef object _find_heuristic_solution(self, HeuristicCosts costs, object risk)
