cimport cython

from ..step_counter cimport StepCounter
from .posterior cimport PosteriorUpdater
from .risk cimport PriorArrays, RiskParameters

cdef double INF
cdef int EVALUATION_STEPS, OPEN, FEASIBLE, UNUSABLE


cdef class Costs:
    cdef double[::1] lower_bound

    cpdef double evaluate_cost(self, Py_ssize_t index) except? -1
    cpdef object collect_finite_costs(self, StepCounter counter)


@cython.final
cdef class PrerequisiteArrays:
    cdef readonly Py_ssize_t size
    cdef int[::1] offsets, indices
    cdef double[::1] fractions

    @cython.locals(result=PrerequisiteArrays, entry=Py_ssize_t)
    cpdef PrerequisiteArrays with_rows(self, Py_ssize_t first_row, object rows, object weights)


cdef class HeuristicCosts(Costs):
    cdef PriorArrays prior_arrays
    cdef readonly RiskParameters risk_parameters
    cdef readonly PosteriorUpdater updater
    cdef public PrerequisiteArrays prerequisites
    cdef readonly object initial_bounds, shared_cache
    cdef readonly list lowered_indices
    cdef readonly Py_ssize_t unusable_count
    cdef int[::1] status, sample_columns
    cdef double[::1] cached_cost, cached_probability, effort_override, effort_factor
    cdef double success_probability

    @cython.final
    cdef int _set_override(self, Py_ssize_t index, double cost, double probability, double effort) except -1
    @cython.final
    cdef inline bint _has_override(self, Py_ssize_t index) except -1
    cpdef void set_offer(self, Py_ssize_t index, double cost, double probability, double effort, bint is_probe)
    cpdef void append_rows(self, Py_ssize_t first_row, Py_ssize_t row_count)
    cpdef void exclude_row(self, Py_ssize_t index)
    cpdef void set_estimate(self, Py_ssize_t index, double cost, double probability, double effort)
    @cython.final
    cdef int _set_lower_bound(self, Py_ssize_t index, double cost) except -1
    cpdef void set_effort_factor(self, Py_ssize_t index, double factor)
    cpdef bint is_open(self, Py_ssize_t index) except -1
    cpdef void set_outcome(self, Py_ssize_t index, double cost)
    @cython.final
    cdef inline double get_probability(self, Py_ssize_t index) except -1
    @cython.final
    cdef inline bint _can_fail(self, Py_ssize_t index) except -1
    cpdef double get_failure_probability(self, Py_ssize_t index) except? -1
    cpdef double get_effort(self, Py_ssize_t index) except -1
    cpdef double evaluate_cost(self, Py_ssize_t index) except? -1
    @cython.final
    cdef double _sum_prerequisite_costs(self, Py_ssize_t index) except -1
    @cython.final
    cdef inline double _get_effort_cost(self, Py_ssize_t index, double probability) except -1
