cimport cython
from libc cimport math

from . cimport geometry, residual
from .collision_field cimport CollisionField

cdef double INITIAL_DAMPING, MIN_DAMPING, MIN_LENGTH, MAX_CLEAR_DRIFT, MAX_LINEAR_DRIFT, RISK_DENSITY


@cython.final
cdef class Candidate:
    cdef readonly double cost
    cdef double damping
    cdef Py_ssize_t stall_count
    cdef double[::1] points, gradients, logits, hazards, drifts

    @cython.locals(points=double[::1])
    cpdef object get_points(self)


@cython.final
cdef class PathOptimizer:
    cdef CollisionField field
    cdef Candidate trial
    cdef double risk_weight
    cdef Py_ssize_t dimension, count
    cdef int[::1] active
    cdef double[::1] lower, upper, step, normals, lengths, stiffness, pivots, compliance, forces, responses, system

    cpdef Candidate create_candidate(self, object points, double max_cost, Candidate original=*)

    @cython.locals(logits=double[::1], densities=double[::1])
    cpdef Candidate follow_path(self, double[::1] points, Py_ssize_t stride=*)

    @cython.locals(point=Py_ssize_t)
    cdef int _evaluate_path(self, Candidate path, double max_cost, Candidate original) except -1
    cdef bint _reuse_logit(self, Candidate path, Py_ssize_t point, Candidate original, double spacing) except -1
    cdef int _measure_segments(self, Candidate path) except -1
    cpdef void improve_path(self, Candidate path, Py_ssize_t max_iterations, double min_decrease)
    cdef int _try_step(self, Candidate path) except -1
    cdef int _factor_hessian(self, Candidate path) except -1

    @cython.locals(point=Py_ssize_t, index=Py_ssize_t)
    cdef int _solve_tridiagonal(self, double[::1] values, Py_ssize_t width) except -1

    @cython.locals(point=Py_ssize_t, index=Py_ssize_t, active_count=Py_ssize_t)
    cdef Py_ssize_t _compute_descent(self, Candidate path) except -1

    @cython.locals(row=Py_ssize_t, column=Py_ssize_t, index=Py_ssize_t)
    cdef int _apply_obstacle_terms(self, Py_ssize_t size) except -1


cdef double _dot(
    double[::1] first, Py_ssize_t first_offset, double[::1] second, Py_ssize_t second_offset, Py_ssize_t count
) except? -1
