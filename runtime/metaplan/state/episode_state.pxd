cimport cython

from .events cimport Asked, DecisionEvent, Observation, SolveQueue
from .subproblem_table cimport SubproblemTable


@cython.final
cdef class EpisodeState:
    cdef readonly SubproblemTable table
    cdef readonly object query, events, vehicle
    cdef readonly DecisionEvent decision
    cdef readonly SolveQueue solve_queue
    cdef readonly dict context, estimates, observations, usable_costs, fragments, expiries, paused
    cdef readonly set failed, expired
    cdef readonly list waiting, updates
    cdef readonly double effort
    cdef public double clock_effort
    cdef readonly Py_ssize_t withdrawal_count, updates_version, query_version, revision
    cdef public object listener, host_probabilities, exploration, item_constraints, max_gap

    cpdef bint is_open(self, object index) except -1
    cpdef bint is_feasible(self, object index) except -1
    cpdef bint is_ready(self, object index) except -1
    @cython.locals(observation=Observation)
    cpdef object get_cost(self, object index)
    cdef object _append_event(self, object event, DecisionEvent decision, SolveQueue solve_queue)
    @cython.locals(request=Asked)
    cpdef object record_decision(self, DecisionEvent event)
    cpdef void record_observation(self, Observation event, object fragment)
    cpdef void record_offer(self, object event)
    cdef void _set_query(self, object query)
    cdef void _mark_usable(self, object index)
    cdef void _recheck_usable(self, list indices)
    cdef void _clear_row(self, object index)
