cimport cython

from ..deciders.base cimport Decider
from ..masters.base cimport MasterSearch
from ..state.episode_state cimport EpisodeState
from ..state.events cimport Asked, DecisionEvent, Observation, Stopped
from ..state.subproblem_table cimport SubproblemTable


cdef class Episode:
    cdef readonly object policy, timer
    cdef readonly EpisodeState state
    cdef readonly MasterSearch search
    cdef readonly Decider _decider
    cdef SubproblemTable _table
    cdef object _recorder, _deadlines, _fallback, _vehicle, _budgets, _bounds, __weakref__
    cdef public object _labeled_structure
    cdef dict __dict__

    cdef void _build_deciders(self)
    @cython.locals(decision=DecisionEvent)
    cpdef object ask(self)
    cdef object _get_default_effort(self, Py_ssize_t index)
    cdef void _validate_bound(self, Py_ssize_t index, double cost)
    cdef object _read_clock(self)
