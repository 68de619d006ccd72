cimport cython

from ..kernels.graph.adjacency cimport Arcs, PathQuery
from ..kernels.graph.astar cimport AStarWorkspace
from ..kernels.inference.costs cimport HeuristicCosts
from ..kernels.step_counter cimport StepCounter
from ..state.episode_state cimport EpisodeState
from .base cimport MasterSearch, MasterSolution


@cython.final
cdef class Roadmap:
    cdef readonly Py_ssize_t node_count
    cdef readonly PathQuery default_query
    cdef readonly bint directed, is_small
    cdef dict _node_indices
    cdef object _start, _goal
    cdef Arcs _arcs, _no_arcs
    cdef list _workspace_pool

    cpdef PathQuery build_query(self, object event, object offers, dict new_nodes=*)
    cpdef tuple get_arc_nodes(self, object offer, dict new_nodes)
    cdef object _get_or_add_node(self, object name, dict new_nodes)
    cdef object _get_node(self, object name, dict new_nodes)
    cpdef PathQuery build_node_query(self, int node)
    cdef bint is_default_query(self, PathQuery query) except -1
    @cython.locals(workspace=AStarWorkspace)
    cdef AStarWorkspace acquire_workspace(self, PathQuery query, bint is_backward)
    @cython.locals(workspace=AStarWorkspace)
    cpdef AStarWorkspace create_workspace(self, PathQuery query)
    cdef void release_workspace(self, AStarWorkspace workspace)
    cpdef object find_path(self, PathQuery query, dict costs)


cdef class PathSearch(MasterSearch):
    cdef Roadmap _roadmap
    cdef PathQuery _query
    cdef HeuristicCosts _costs
    cdef object _potential, _path
    cdef double _path_cost, _refresh_step
    cdef long long _repaired_count, _unusable_count

    cdef PathQuery _get_query(self)
    cpdef bint matches_compiled_problem(self) except -1
    cpdef object _find_plan(self, dict costs)
    cdef object _run_dijkstra(self, PathQuery query, bint is_backward, object lower_bounds)
    @cython.locals(workspace=AStarWorkspace, counter=StepCounter)
    cpdef object _find_heuristic_solution(self, HeuristicCosts costs, object risk)
    cdef void _set_direction(self, bint is_backward, AStarWorkspace workspace)
    @cython.locals(state=EpisodeState)
    cdef bint _has_failed_near_goal(self) except -1
    cdef void _refresh_potential(self, HeuristicCosts costs, AStarWorkspace workspace)
    cdef void _set_potential(self, object potential, AStarWorkspace workspace)
    cdef void _initialize_potential(self, HeuristicCosts costs, AStarWorkspace workspace)
    cdef object _get_initial_potential(self, HeuristicCosts costs, PathQuery query, bint is_backward)
    @cython.locals(roadmap=Roadmap)
    cdef object _merge_potentials(self, HeuristicCosts costs, AStarWorkspace workspace)
