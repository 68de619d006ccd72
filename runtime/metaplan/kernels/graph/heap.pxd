cimport cython


@cython.final
cdef class Heap:
    cdef double[::1] keys
    cdef int[::1] items
    cdef Py_ssize_t size

    cdef int push(self, double key, int item) except -1
    cdef int reserve_item(self) except -1
    cdef inline int _sift_up(self, Py_ssize_t index, double key, int item) except -1

    @cython.locals(index=Py_ssize_t, child=Py_ssize_t)
    cdef int pop(self) except? -1
