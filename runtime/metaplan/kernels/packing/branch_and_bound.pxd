cimport cython

from ..step_counter cimport StepCounter
from .simplex cimport DualSimplex

cdef double INF, RELATIVE_TOLERANCE, INTEGRALITY_TOLERANCE
cdef int NODE_STEPS


@cython.final
cdef class Incumbent:
    cdef list plan
    cdef double cost, cutoff, tolerance, cost_gcd
    cdef Py_ssize_t row_count
    cdef double[::1] row_usage

    cdef int set_cost_gcd(self, double cost_gcd) except -1
    @cython.locals(magnitude=double, total=double, is_free=bint)
    cdef void round_relaxation(self, DualSimplex relaxation, list columns)
    cdef inline bint _try_add_column(self, DualSimplex relaxation, Py_ssize_t column, bint is_selected) except -1


@cython.final
cdef class BranchAndBound:
    cdef DualSimplex relaxation
    cdef Incumbent incumbent
    cdef list columns
    cdef Py_ssize_t trail_size, count_variable
    cdef int[::1] trail, branch_variable, trail_mark, branch_direction
    cdef double[::1] branch_value, branch_bound, pseudocost_sum, pseudocost_count

    @cython.locals(has_plan=bint, variable=Py_ssize_t, depth=Py_ssize_t)
    cdef double find_optimum(self, StepCounter counter) except? -1
    cdef inline bint _has_open_branch(self, Py_ssize_t depth) except -1
    cdef double _compute_open_bound(self, Py_ssize_t depth, double bound) except? -1
    cdef bint _is_count_fractional(self) except -1
    cdef void _take_branch(self, Py_ssize_t depth, int direction)
    cdef int _fix_column(self, Py_ssize_t column, double value) except -1
    cdef int _undo_fixes(self, Py_ssize_t mark) except -1
    cdef int _fix_by_reduced_cost(self, double bound) except -1

    @cython.locals(index=Py_ssize_t)
    cdef int _update_pseudocosts(self, Py_ssize_t depth, double bound) except -1
    cdef double _estimate_pseudocost(self, Py_ssize_t column, int direction) except -1
    cdef Py_ssize_t _select_column(self) except -2
