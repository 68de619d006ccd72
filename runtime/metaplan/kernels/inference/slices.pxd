cimport cython

cdef double INF, MISMATCH_WEIGHT
cdef int MAX_CHECKPOINT_DISTANCE


@cython.final
cdef class SolveTraces:
    cdef readonly Py_ssize_t world_count
    cdef double[::1] checkpoints, point_cost
    cdef int[::1] end_checkpoint, offsets, point_checkpoint

    @cython.locals(index=Py_ssize_t)
    cpdef Py_ssize_t find_next_checkpoint(self, double spent) except -1
    @cython.locals(had_cost=bint)
    cpdef void reweight_worlds(self, double[::1] weights, Py_ssize_t row, double spent, bint has_cost, bint is_done, double factor)


@cython.final
cdef class SliceEvaluator:
    cdef SolveTraces traces
    cdef double effort_price, effort_exponent, effort_scale, smoothing
    cdef double[::1] end_weight, solution_weight, cost_change
    cdef readonly double budget, probability, effort, heuristic_cost

    @cython.locals(total=double, cost=double, weight=double, point=Py_ssize_t, traces=SolveTraces)
    cdef double _build_histograms(self, double[::1] weights, Py_ssize_t solve, Py_ssize_t start, double best_cost, double bandwidth) except -1
    cdef int _smooth_histogram(self, double[::1] histogram, Py_ssize_t start) except -1
    @cython.locals(
        checkpoints=double[::1], previous=double, survival=double, effort=double, success=double, change=double,
        min_ratio=double, index=double, ratio=double, scaled_effort=double,
    )
    cpdef void find_best_slice(self, double[::1] weights, Py_ssize_t solve, double spent, double best_cost, double bandwidth, double max_budget)
