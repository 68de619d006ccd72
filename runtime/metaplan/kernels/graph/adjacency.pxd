cimport cython

from .heap cimport Heap

cdef double INF
cdef int MIN_HUB_DEGREE


@cython.final
cdef class AdjacencyLists:
    cdef Py_ssize_t size
    cdef int[::1] first_link, next_link, tail, head, arc_index

    cdef int add_link(self, int tail, int head, int arc) except -1
    cdef int truncate_links(self, Py_ssize_t size) except -1
    cdef AdjacencyLists copy_contiguous(self)


@cython.final
cdef class Arcs:
    cdef readonly Py_ssize_t node_count, size
    cdef int[::1] tails, heads


@cython.final
cdef class PathQuery:
    cdef readonly int start
    cdef readonly list goals
    cdef readonly Arcs offered_arcs


@cython.final
cdef class Graph:
    cdef readonly Arcs arcs, offered_arcs
    cdef bint is_directed
    cdef int[::1] tails, heads
    cdef readonly Py_ssize_t offer_capacity, node_capacity, link_capacity, base_link_count
    cdef readonly AdjacencyLists forward, backward

    cdef int _add_arcs(self, Arcs arcs, Py_ssize_t first_index) except -1
    cdef inline int add_arc(self, int arc, int tail, int head) except -1
    cdef int set_offered_arcs(self, Arcs arcs) except -1


@cython.final
cdef class LinkQueues:
    cdef Graph graph
    cdef AdjacencyLists links
    cdef int[::1] degree, arc_links
    cdef Py_ssize_t link_count, start
    cdef dict heaps
    cdef list popped_links

    cdef int index_links(self) except -1
    cdef bint is_hub(self, int node) except -1
    @cython.locals(heap=Heap)
    cdef int push_link(self, int tail, int arc, double key) except -1
    cdef double compute_key(self, int link, double[::1] costs, double[::1] potential) except? -1
    @cython.locals(heap=Heap)
    cdef double find_min_key(self, int hub, double[::1] costs, double[::1] potential) except? -1
    @cython.locals(heap=Heap)
    cdef int pop_link(self, int hub) except -1
    @cython.locals(link=int)
    cdef int restore_links(self, double[::1] costs, double[::1] potential) except -1
