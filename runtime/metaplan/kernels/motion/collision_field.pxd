cimport cython
from libc cimport math

from ..inference.dense_layer cimport DenseLayer
from . cimport residual
from .kinematics cimport Kinematics
from .residual cimport Residual

cdef double MIN_LOGIT, CLEAR_LOGIT, TEMPERED_CLEAR_LOGIT, EDGE_FRACTION_RATIO


@cython.final
cdef class CollisionNetwork:
    cdef readonly DenseLayer first, second, output, second_transposed


@cython.final
cdef class CollisionField:
    cdef CollisionNetwork network
    cdef Kinematics kinematics
    cdef DenseLayer first, first_transposed
    cdef Residual residual
    cdef bint has_residual
    cdef double prior_slope, clear_logit
    cdef int[::1] rows
    cdef double[::1] metric, first_hidden, first_gradient, second_hidden, feature_gradient, previous_features


    @cython.locals(weights=double[::1], column=double[::1])
    cdef DenseLayer _fold_inputs(self, double[::1] input_map)
    cdef double _compute_prior(self, double[::1] points, Py_ssize_t offset) except? -1
    cdef double _temper_prior(self, double logit) noexcept
    cdef double compute_logit(self, double[::1] points, Py_ssize_t offset) except? -1
    cdef int compute_gradient(self, double[::1] gradient, Py_ssize_t offset) except -1

    @cython.locals(logits=double[::1])
    cpdef object compute_logits(self, double[::1] points)

    @cython.locals(logits=double[::1], scores=double[::1], first=Py_ssize_t, last=Py_ssize_t, point=Py_ssize_t)
    cpdef tuple score_steps(self, double[::1] points, Py_ssize_t stride)

    @cython.locals(total=double)
    cdef double _measure_motion(self) except -1

    @cython.locals(point=double[::1], best_index=Py_ssize_t, hazard=double, best_hazard=double)
    cpdef Py_ssize_t select_edge(self, double[::1] origin, double[::1] ends, double max_hazard) except -1
    cpdef void add_observations(self, list observations)
