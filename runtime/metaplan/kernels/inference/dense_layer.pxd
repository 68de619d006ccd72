cimport cython


@cython.final
cdef class DenseLayer:
    cdef readonly Py_ssize_t input_count, output_count
    cdef double[::1] weights, bias

    @cython.locals(weights=double[::1])
    cpdef DenseLayer transpose(self)

    @cython.locals(count=Py_ssize_t, index=Py_ssize_t, a=Py_ssize_t, b=Py_ssize_t, c=Py_ssize_t, d=Py_ssize_t)
    cdef int compute_outputs(self, double[::1] vector, double[::1] output, int[::1] rows) except -1
