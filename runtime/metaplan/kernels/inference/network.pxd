cimport cython

cdef double MAX_SCALED_INPUT


@cython.final
cdef class QuantizedLayer:
    cdef readonly Py_ssize_t input_count, output_count
    cdef signed char[::1] weights
    cdef double[::1] scale, bias

    @cython.locals(sum0=double, sum1=double, sum2=double, sum3=double, index=Py_ssize_t)
    cpdef double compute_output(self, Py_ssize_t row, double[::1] vector) except? -1


@cython.final
cdef class Perceptron:
    cdef double[::1] centre, scale
    cdef readonly QuantizedLayer hidden_layer, output_layer

    @cython.locals(vector=double[::1], hidden=double[::1], index=Py_ssize_t, value=double)
    cpdef object compute_hidden(self, dict inputs)

@cython.final
cdef class ClampedOutputs:
    cdef QuantizedLayer layer
    cdef int[::1] row_indices
    cdef double[::1] min_values, max_values, activations

    cpdef double compute_output(self, Py_ssize_t subproblem) except? -1
    cdef double get_min_output(self, Py_ssize_t subproblem) except? -1
