cimport cython


cdef class SharedRows:
    cdef readonly tuple names, requires, transitive_prerequisites, lower_bounds
    cdef readonly object fixed_costs
    cdef readonly dict index
    cdef readonly object sample_columns
    cdef readonly frozenset probes, resumable
    cdef readonly Py_ssize_t size


cpdef tuple compute_closure(object name, object requires, object get_closure)


@cython.final
cdef class SubproblemTable:
    cdef readonly SharedRows shared
    cdef readonly Py_ssize_t row_count
    cdef public object priors
    cdef readonly list offers
    cdef readonly dict spellings
    cdef public bint has_exact_nodes, has_recorded_offers
    cdef readonly bint has_resumable_rows, has_lower_bounds
    cdef public Py_ssize_t offered_item_count
    cdef dict _offer_indices
    cdef set _listed_rows
    cdef Py_ssize_t _boundary

    cpdef bint has_name(self, object name) except -1
    cpdef object get_index(self, object name)
    cpdef Py_ssize_t get_sample_column(self, Py_ssize_t index) except -2
    cpdef object list_sample_columns(self)
    cdef object _get_offer(self, Py_ssize_t index)
    cpdef object get_name(self, Py_ssize_t index)
    cpdef tuple get_prerequisites(self, Py_ssize_t index)
    @cython.locals(order=list)
    cpdef list list_solve_order(self, object indices)
    cpdef bint is_probe(self, object index) except -1
    cpdef bint is_resumable(self, object index) except -1
    cpdef double get_lower_bound(self, Py_ssize_t index)
    cpdef object get_mean_effort(self, Py_ssize_t index)
    cpdef object get_plan_fraction(self, Py_ssize_t index)
    cpdef bint append_row(self, object offer) except -1
    cdef bint _has_role(self, object offer) except -1
