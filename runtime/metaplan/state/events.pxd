cimport cython


@cython.final
cdef class SolveQueue:
    cdef readonly object plan
    cdef readonly list indices
    cdef readonly set expected_feasible
    cdef readonly bint is_interrupted


cdef class DecisionEvent:
    cdef readonly object name, tier, support
    cdef public object time
    cdef readonly bint is_interrupted


cdef class Asked(DecisionEvent):
    cdef readonly object subproblem_index
    cdef readonly SolveQueue solve_queue
    cdef public double budget


cdef class Stopped(DecisionEvent):
    cdef readonly object reason


@cython.final
cdef class Observation:
    cdef readonly object subproblem_index, cost, effort, default_effort, valid_until
    cdef public object timing
