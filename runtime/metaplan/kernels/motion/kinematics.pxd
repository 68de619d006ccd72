cimport cython
from libc cimport math

cdef Py_ssize_t FRAME_SIZE, ORIGIN


@cython.final
cdef class Kinematics:
    cdef readonly Py_ssize_t dimension, joint_count, vector_count, feature_count
    cdef int[::1] joints, vectors
    cdef double[::1] placements, multipliers, frames, wrenches, features

    cdef int update_features(self, double[::1] points, Py_ssize_t offset) except -1
    cdef inline double _rotate_column(self, Py_ssize_t row, Py_ssize_t column) noexcept

    @cython.locals(derivative=double)
    cdef int pull_back_gradient(self, double[::1] feature_gradient, double[::1] gradient, Py_ssize_t offset) except -1

    @cython.locals(rows=double[::1])
    cpdef object compute_features(self, double[::1] points)
    cpdef Py_ssize_t count_inputs(self)

    @cython.locals(matrix=double[::1], size=Py_ssize_t, index=Py_ssize_t, row=Py_ssize_t, vector=Py_ssize_t)
    cpdef object build_input_map(self, double[::1] start, double[::1] goal, double[::1] context)
