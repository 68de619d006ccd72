cimport cython

from .bitsets cimport BitMatrix
from .network cimport ClampedOutputs

cdef double MIN_MARGINAL_CHI_SQUARED, MIN_CONDITIONAL_CHI_SQUARED
cdef Py_ssize_t MAX_RANKED, RANKING_STRIDE, EXCLUDED, FILTER_STEPS, CONDITION_STEPS, INITIAL_OBSERVATIONS, INITIAL_RANKINGS

cdef double compute_chi_squared(double total, double positives, double matches, double joint) noexcept


cdef class PosteriorUpdater:
    cdef readonly long long step_count
    cdef public ClampedOutputs cost_offsets, log_efforts

    cpdef void observe_outcome(self, Py_ssize_t variable, bint value)
    cpdef double compute_posterior(self, Py_ssize_t subproblem, double prior) except -1
    cpdef double get_max_posterior(self, Py_ssize_t subproblem, double prior) except -1
    cpdef double apply_context(self, Py_ssize_t subproblem, double probability) except -1
    cpdef long long get_total_steps(self) except -1
    cpdef object get_cache_key(self)
    @cython.final
    cdef double get_cost_offset(self, Py_ssize_t subproblem) except? -1
    @cython.final
    cdef double get_effort_factor(self, Py_ssize_t subproblem) except -1


@cython.final
cdef class OutcomeMatrix:
    cdef readonly Py_ssize_t world_count, row_bytes, variable_count, partial_row_count
    cdef BitMatrix positive, observed
    cdef int[::1] positive_counts, observed_counts

    cdef inline Py_ssize_t get_observed_row(self, Py_ssize_t variable) noexcept


cdef class SampleUpdater(PosteriorUpdater):
    cdef readonly OutcomeMatrix matrix
    cdef Py_ssize_t observation_count, ranking_count
    cdef int[::1] observed_variables, match_counts, candidates, processed_counts, ranking_index, ranking_sizes, ranked_observations
    cdef double[::1] candidate_scores, posterior, min_scores, ranked_scores
    cdef BitMatrix matching_worlds, remaining_worlds

    cpdef void observe_outcome(self, Py_ssize_t variable, bint value)
    cpdef double compute_posterior(self, Py_ssize_t subproblem, double prior) except -1
    cpdef double get_max_posterior(self, Py_ssize_t subproblem, double prior) except -1
    cpdef void exclude_row(self, Py_ssize_t subproblem)
    cpdef void fill_posteriors(
        self, double[::1] posteriors, double[::1] min_scores, const double[::1] priors, list variables, list values,
        Py_ssize_t known_count
    )
    @cython.final
    cdef inline bint _is_variable(self, Py_ssize_t subproblem) except -1
    @cython.locals(is_partial=bint)
    @cython.final
    cdef Py_ssize_t _filter_observations(self, Py_ssize_t subproblem, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t count) except -1
    @cython.final
    cdef inline bint _rank_candidates(self, Py_ssize_t ranking, Py_ssize_t count) except -1
    @cython.final
    cdef inline bint _insert_ranked(self, Py_ssize_t ranking, Py_ssize_t observation, double score) except -1
    @cython.final
    cdef int _condition_posterior(self, Py_ssize_t subproblem, Py_ssize_t ranking, double prior) except -1
    @cython.final
    cdef int _allocate_ranking(self) except -1
    @cython.final
    cdef int _grow_observations(self) except -1
