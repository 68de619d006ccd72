cimport cython

from ..beliefs.tree cimport Tree
from ..state.events cimport Observation
from ..state.episode_state cimport EpisodeState


@cython.final
cdef class FeatureLayout:
    cdef object _structure
    cdef readonly Py_ssize_t context_offset, estimate_offset, time_offset, expiry_offset, effort_offset, feature_count

    cpdef object get_subproblem(self, Py_ssize_t feature)

    @cython.locals(observation=Observation)
    cpdef object read_feature(self, EpisodeState state, Py_ssize_t feature, object threshold)


cdef class PolicyTree(Tree):
    cdef readonly object is_mini_tree, support, left_probability

    cpdef Py_ssize_t descend_from(self, FeatureLayout layout, EpisodeState state, Py_ssize_t code) except? -1
