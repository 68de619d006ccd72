cimport cython

cdef long long POLL_INTERVAL_STEPS


@cython.final
cdef class SearchLimit:
    cdef readonly double min_steps, max_steps, step_price


@cython.final
cdef class StepCounter:
    cdef readonly long long step_count
    cdef public object timeout_callback
    cdef readonly bint is_interrupted
    cdef public SearchLimit limit
    cdef public double gap
    cdef long long _next_poll_step, _limit_start

    cpdef void begin_search(self, long long grace_steps)
    cdef void restart_limit(self)
    cdef bint has_reached_limit(self, double gap) except -1
    cpdef void add_steps(self, long long steps)
    cpdef bint add_and_poll(self, long long steps, bint has_incumbent) except -1
