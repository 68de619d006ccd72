from ..state.events cimport Asked, Stopped
from ..state.episode_state cimport EpisodeState
from ..masters.base cimport MasterSearch
from ..model.tree cimport FeatureLayout, PolicyTree
from .base cimport Decider


cdef class TreeDecider(Decider):
    cdef object _policy
    cdef Asked _last_request
    cdef PolicyTree _tree
    cdef FeatureLayout _layout
    cdef EpisodeState _state
    cdef MasterSearch _search
    cdef readonly Decider _inner
    cdef Py_ssize_t _cursor, _updates_version

    cdef Py_ssize_t _advance_cursor(self) except? -1
    cpdef object make_decision(self)
    cdef object _get_stop_reason(self, Py_ssize_t leaf)
