cimport cython


@cython.final
cdef class ForestArrays:
    cdef int[::1] roots, feature_index, left, right
    cdef double[::1] threshold, leaf_value

    cpdef double sum_leaf_values(self, double[::1] features) except? -1
    cpdef int find_leaf(self, Py_ssize_t tree, double[::1] features) except -1
