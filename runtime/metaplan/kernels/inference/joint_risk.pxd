cimport cython

from .risk cimport RiskParameters
from .posterior cimport SampleUpdater
from .bitsets cimport BitMatrix
from .costs cimport HeuristicCosts

cdef double INF


@cython.final
cdef class NearestWorlds:
    cdef SampleUpdater updater
    cdef BitMatrix within_distance
    cdef Py_ssize_t processed_count, min_distance

    cdef int update_distances(self) except -1
    cpdef list find_nearest_worlds(self, Py_ssize_t count)
    cpdef bint is_good_outcome(self, Py_ssize_t column, Py_ssize_t world) except -1
    @cython.locals(values=double[::1])
    cpdef object compute_world_costs(self, Py_ssize_t world, HeuristicCosts costs)


@cython.final
cdef class JointRisk:
    cdef NearestWorlds nearest
    cdef RiskParameters risk_parameters
    cdef double smoothing


@cython.final
cdef class PathLabels:
    cdef Py_ssize_t row_bytes
    cdef HeuristicCosts costs
    cdef JointRisk joint_risk
    cdef BitMatrix positive, valid_worlds
    cdef double[::1] path_cost, probability, risk_cost
    cdef int[::1] world_counts
    cdef double new_path_cost, new_probability, new_risk_cost

    cdef int init_source(self, Py_ssize_t node, HeuristicCosts costs, JointRisk risk) except -1
    cdef double evaluate_extension(self, Py_ssize_t tail, Py_ssize_t arc, double limit) except? -1
    cdef int accept_extension(self, Py_ssize_t head) except -1
    cdef int finalize_node(self, Py_ssize_t head, Py_ssize_t tail, Py_ssize_t arc) except -1
