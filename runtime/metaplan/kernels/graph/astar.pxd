cimport cython

from ..inference.costs cimport Costs, HeuristicCosts
from .adjacency cimport AdjacencyLists, Graph, LinkQueues, PathQuery
from .heap cimport Heap
from ..inference.joint_risk cimport JointRisk, PathLabels
from ..step_counter cimport StepCounter

cdef double INF, HORIZON_GROWTH, HUB_KEY_FACTOR, HUB_KEY_OFFSET
cdef int EVALUATION_STEPS, NODE_STEPS


@cython.final
cdef class AStarWorkspace:
    cdef Graph graph
    cdef PathQuery query
    cdef Heap heap
    cdef PathLabels labels
    cdef bint has_joint_risk, is_backward
    cdef AdjacencyLists out_links, in_links
    cdef list sources, targets
    cdef int[::1] is_target, parent_link, is_closed, reached_nodes
    cdef double[::1] distance, zero_potential
    cdef readonly double path_cost
    cdef Py_ssize_t reached_count
    cdef Costs subset_costs
    cdef StepCounter untimed_counter
    cdef LinkQueues link_queues

    cpdef void append_arc(self, int arc, int tail, int head)

    @cython.locals(node=int)
    cpdef bint set_query(self, PathQuery query, bint is_backward) except -1

    @cython.locals(node=int)
    cpdef double compute_endpoint_probability(self, HeuristicCosts costs, bint at_goals) except -1

    @cython.locals(arc=Py_ssize_t)
    cpdef object find_path_among(self, dict costs)
    @cython.locals(node=int)
    cpdef object find_path(self, Costs costs, JointRisk risk, double[::1] potential, double horizon, StepCounter counter)
    cdef inline int _expand_node(self, int node, Costs costs, double[::1] potential, double horizon) except -1
    cdef int _expand_hub(self, int node, Costs costs, double[::1] potential) except -1
    @cython.locals(key=double)
    cpdef void raise_potential(self, Costs costs, double[::1] potential)
    cdef inline int _relax_link(self, int node, int link, Costs costs, double head_potential) except -1
    cdef inline int _set_distance(self, int node, double distance, int link) except -1
    cdef int _reset_search(self) except -1
    cdef list _reconstruct_path(self, int node)

    @cython.locals(node=int)
    cpdef object compute_potential(self, Costs costs, StepCounter counter)
    cpdef object make_initial_potential(self)

    @cython.locals(node=int)
    cpdef list list_target_entries(self, Costs costs)
    cpdef Py_ssize_t merge_potential(self, double[::1] potential, double[::1] other, double offset) except -1
    cpdef Py_ssize_t estimate_potential_steps(self)

    @cython.locals(arc=Py_ssize_t)
    cpdef void repair_potential(self, Costs costs, double[::1] potential, list lowered_arcs)
    cdef void _lower_potential(self, Costs costs, double[::1] potential, int tail, int head, Py_ssize_t arc)
    @cython.locals(has_queues=bint, skipped_node=int)
    cdef bint _run_dijkstra(self, Costs costs, double[::1] potential, StepCounter counter) except -1
