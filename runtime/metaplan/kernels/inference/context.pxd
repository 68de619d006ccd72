cimport cython

from .posterior cimport PosteriorUpdater
from .network cimport ClampedOutputs

cdef double MAX_PROBABILITY, MAX_LOG_ODDS_OFFSET, MIN_LOG_LIKELIHOOD_RATIO, MIN_LIKELIHOOD
cdef int OUTPUT_STEPS


cdef class ContextUpdater(PosteriorUpdater):
    cdef readonly PosteriorUpdater inner
    cdef public ClampedOutputs log_odds
    cdef public double log_odds_weight
    cdef public dict host_log_odds
    cdef double[::1] priors, odds_ratios
    cdef double log_likelihood_ratio

    @cython.final
    @cython.locals(offset=double)
    cdef double get_odds_ratio(self, Py_ssize_t subproblem) except -1
    cpdef double apply_context(self, Py_ssize_t subproblem, double probability) except -1
    cpdef void observe_outcome(self, Py_ssize_t variable, bint value)
    cpdef double compute_posterior(self, Py_ssize_t subproblem, double prior) except -1
    cpdef double get_max_posterior(self, Py_ssize_t subproblem, double prior) except -1
    cpdef long long get_total_steps(self) except -1
    cpdef object get_cache_key(self)
