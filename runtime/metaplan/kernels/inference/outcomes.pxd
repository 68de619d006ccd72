cimport cython
from libc cimport math

from .costs cimport HeuristicCosts
from .forest cimport ForestArrays
from .risk cimport RiskParameters

cdef double INF, PROBIT_SCALE, MAX_LOG_ODDS, MAX_VARIANCE_REDUCTION, STALE_SHIFT, EFFORT_TOLERANCE

cdef double compute_sigmoid(double log_odds) noexcept


@cython.final
cdef class Regressor:
    cdef double[::1] weights
    cdef ForestArrays forest
    cdef dict key_weights

    @cython.locals(total=double)
    cpdef double predict_value(self, double[::1] inputs, list keys) except? -1


@cython.final
cdef class Effect:
    cdef double mean, variance, prior_variance, published_mean
    cdef list rows


@cython.final
cdef class Latent:
    cdef list effects, shifts
    cdef double mean, scale, prior_scale, own_shift

    @cython.locals(effect=Effect, mean=double, variance=double)
    cdef int update_moments(self) except -1
    cdef double compute_cdf(self, double threshold) noexcept

    @cython.locals(effect=Effect, shift=double, previous=list)
    cpdef double observe_interval(self, double low, double high, double floor, bint is_final) except -1


@cython.final
cdef class EffectTable:
    cdef dict variances, effects

    @cython.locals(effect=Effect, effects=list)
    cpdef Latent create_latent(self, list keys, object row)


@cython.final
cdef class OutcomeBins:
    cdef double[::1] effort_thresholds, cost_thresholds, effort_means, effort_limits, costs, group_limits
    cdef int[::1] order
    cdef readonly Py_ssize_t effort_count, cost_count, first_pause_bin
    cdef double risk_scale, excess_weight


@cython.final
cdef class OutcomeRow:
    cdef readonly Py_ssize_t index
    cdef bint is_stale
    cdef public double base, scale, log_odds, effort, failure_effort, spent_effort, lower_bound, horizon
    cdef Latent feasibility, effort_latent, cost_latent


@cython.final
cdef class OutcomeEvaluator:
    cdef OutcomeBins bins
    cdef Py_ssize_t first_bin
    cdef double[::1] effort_weights, limits, cost_weights
    cdef readonly list stale_rows
    cdef readonly double probability, mean_cost, heuristic_cost, effort, limit, risk

    @cython.locals(group=Py_ssize_t)
    cdef int _load_bins(self, OutcomeRow row) except -1

    @cython.locals(index=Py_ssize_t)
    cdef Py_ssize_t _find_effort_bin(self, double effort) except -1

    @cython.locals(below=double, above=double)
    cdef Py_ssize_t _load_weights(self, OutcomeRow row) except -1
    cdef inline double _get_cost(self, OutcomeRow row, Py_ssize_t cell) except? -1
    cdef inline double _get_weight(self, Py_ssize_t cell) except? -1

    @cython.locals(total=double, remaining=double)
    cdef double _compute_effort(self, OutcomeRow row, Py_ssize_t last_bin) except? -1

    @cython.locals(cell=Py_ssize_t, last_bin=Py_ssize_t, mass=double, total=double, cost=double, weight=double, max_surcharge=double)
    cpdef bint evaluate_row(self, OutcomeRow row, RiskParameters parameters) except -1

    @cython.locals(row=OutcomeRow)
    cpdef void write_costs(self, list rows, HeuristicCosts costs)

    @cython.locals(row=OutcomeRow)
    cpdef list take_stale_rows(self)

    @cython.locals(effect=Effect, row=OutcomeRow)
    cdef int _observe_latent(self, Latent latent, double low, double high, double floor, bint is_final) except -1

    @cython.locals(low=Py_ssize_t, high=Py_ssize_t, min_distance=double)
    cpdef void observe_outcome(self, OutcomeRow row, double cost, double effort)
    cpdef void observe_pause(self, OutcomeRow row, double spent_effort)
