cimport cython

from .posterior cimport PosteriorUpdater

cdef double INF, HUGE, MIN_PROBABILITY
cdef Py_ssize_t BASE, LOW, HIGH, SPLIT, PROBABILITY, EFFORT, ROW_SIZE


@cython.final
cdef class PriorArrays:
    cdef double[::1] rows
    cdef double[:] base_cost, low_offset, high_offset, split_offset, probability, effort
    cdef readonly Py_ssize_t size

    @cython.locals(index=Py_ssize_t, estimate=double)
    cpdef PriorArrays with_estimates(self, dict estimates, double infinite_probability)
    cpdef bint is_good_outcome(self, Py_ssize_t subproblem, double cost) except -1


@cython.final
cdef class RiskParameters:
    cdef readonly double effort_price, risk_weight, risk_exponent, min_cost

    cdef inline double compute_expected_failures(self, double probability) noexcept
    cdef inline double compute_effort_cost(self, double effort, double probability) noexcept
    cpdef double compute_heuristic_cost(self, PriorArrays priors, Py_ssize_t subproblem, double probability, double cost_offset, double effort_factor) except? -1
    cdef inline double clamp_cost(self, double cost) noexcept
    cpdef void fill_heuristic_costs(self, PriorArrays priors, const double[::1] probabilities, double[::1] costs)

    @cython.locals(bounds=double[::1], factor=double)
    cpdef object compute_lower_bounds(self, PriorArrays priors, PosteriorUpdater updater)
