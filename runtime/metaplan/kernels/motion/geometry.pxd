cimport cython
from libc cimport math

from . cimport residual

cdef double STEP_TOLERANCE, STEP_SHRINKAGE, GOAL_SHIFT_FRACTION, MIN_BEND, BYTE_DEVIATION, MIN_PRIORITY, CORRELATION_STEPS

cdef double compute_distance(
    double[::1] first, Py_ssize_t first_offset, double[::1] second, Py_ssize_t second_offset, Py_ssize_t dimension
) except -1

@cython.locals(arc=double[::1])
cdef object compute_arc_lengths(double[::1] points, Py_ssize_t offset, Py_ssize_t point_count, Py_ssize_t dimension)
cpdef object count_steps(double distance, double resolution)

@cython.locals(a=double, b=double)
cpdef tuple interpolate(tuple first, tuple second, Py_ssize_t step, Py_ssize_t count)

@cython.locals(count=Py_ssize_t, step=Py_ssize_t)
cpdef list list_steps(list path, double resolution)

@cython.locals(points=double[::1], configuration=tuple)
cpdef object flatten_path(list path)

@cython.locals(current=double[::1], offset=Py_ssize_t)
cpdef list align_waypoints(double[::1] points, Py_ssize_t dimension, double resolution)

@cython.locals(
    priorities=double[::1], probabilities=double[::1], stack=int[::1], size=Py_ssize_t, low=Py_ssize_t,
    high=Py_ssize_t, best=Py_ssize_t, index=Py_ssize_t
)
cpdef object compute_priorities(double[::1] logits)

@cython.locals(indices=int[::1], distances=double[::1], size=Py_ssize_t, rank=Py_ssize_t)
cpdef list find_nearest(double[::1] points, double[::1] target, Py_ssize_t count)

@cython.locals(points=double[::1], arc=double[::1])
cpdef object warp_path(double[::1] paths, Py_ssize_t offset, Py_ssize_t point_count, double[::1] start, double[::1] goal)

cpdef Py_ssize_t find_apex(double[::1] points, double[::1] center) except -1

@cython.locals(output=double[::1], arc=double[::1])
cpdef object bend_path(double[::1] points, double[::1] center, double[::1] direction, double width)

@cython.locals(points=double[::1], offset=Py_ssize_t, dimension=Py_ssize_t, scale=double, shift=double, ratio=double)
cpdef object scatter_edge(
    double[::1] origin, double[::1] end, bytes noise, double spread, double[::1] lower, double[::1] upper
)

@cython.locals(output=double[::1], masses=double[::1], segment=Py_ssize_t)
cpdef object resample_path(double[::1] points, Py_ssize_t dimension, double[::1] densities, Py_ssize_t point_count)

@cython.locals(points=double[::1])
cpdef object splice_paths(double[::1] head, double[::1] tail, Py_ssize_t dimension, Py_ssize_t kept_count)

@cython.locals(points=double[::1])
cpdef object shift_path(
    double[::1] paths, Py_ssize_t offset, Py_ssize_t point_count, Py_ssize_t anchor, double[::1] target
)
