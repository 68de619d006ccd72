cimport cython
from libc cimport math

cdef Py_ssize_t CAPACITY, SWEEP_COUNT, NEWTON_STEPS
cdef double VARIANCE, MIN_COEFFICIENT

cdef double compute_sigmoid(double logit) noexcept
cdef double compute_softplus(double logit) noexcept


@cython.final
cdef class Residual:
    cdef Py_ssize_t width, count, active_count
    cdef double[::1] metric, observations, centers, gram, labels, priors, coefficients, weights, slopes

    cdef int _require_width(self, double[::1] features) except -1
    cdef int add_observation(self, double[::1] features, double prior, double label) except -1

    @cython.locals(index=Py_ssize_t, row=Py_ssize_t, column=Py_ssize_t)
    cdef int fit_coefficients(self) except -1
    cdef double compute_value(self, double[::1] features) except? -1
    cdef int add_gradient(self, double[::1] features, double[::1] gradient) except -1
