cimport cython

from ..graph.heap cimport Heap
from ..step_counter cimport StepCounter

cdef double INF, PRIMAL_TOLERANCE, PIVOT_TOLERANCE, ZERO_TOLERANCE
cdef int RESTART_PIVOTS


@cython.final
cdef class DualSimplex:
    cdef Py_ssize_t column_count, row_count, free_count, pivot_count
    cdef double dual_tolerance, objective
    cdef double[::1] cost, amounts, lower, upper, value, reduced_cost, pivot_row, inverse, edge_weight, dual, rhs_delta
    cdef int[::1] offsets, row_indices, basis_row, free_variables, basis, nonzeros
    cdef Heap heap

    cdef int reset_basis(self) except -1
    cdef inline int _set_basic(self, Py_ssize_t row, Py_ssize_t variable) except -1
    cdef int inherit_basis(self, DualSimplex previous, int[::1] positions) except -1
    cdef int _extend_inverse(self, Py_ssize_t previous_count) except -1
    cdef double compute_bound(self) except? -1
    cdef inline double _dot_column(self, double[::1] vector, Py_ssize_t start, Py_ssize_t variable) except? -1
    cdef double solve_relaxation(self, double cutoff, StepCounter counter, bint has_incumbent) except? -1
    cdef int _assign_nonbasic(self) except -1
    cdef inline int _accumulate_delta(self, Py_ssize_t variable, double change) except -1
    cdef int _apply_delta(self) except -1
    cdef inline double _compute_violation(self, Py_ssize_t variable) except? -1
    cdef Py_ssize_t _select_leaving_row(self) except -2

    @cython.locals(remaining=double, step=double, ratio=double)
    cdef Py_ssize_t _select_entering(self, Py_ssize_t row) except -2
    cdef Py_ssize_t _pivot_basis(self, Py_ssize_t row, Py_ssize_t entering) except -1
    cdef int _subtract_row(self, Py_ssize_t target, double factor, Py_ssize_t source, Py_ssize_t count) except -1
