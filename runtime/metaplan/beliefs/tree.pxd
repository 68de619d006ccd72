cdef class Tree:
    cdef readonly Py_ssize_t root
    cdef readonly object feature_index, threshold, left, right
