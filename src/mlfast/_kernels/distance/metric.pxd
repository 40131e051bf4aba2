from libc.math cimport sin, sqrt

from mlfast._kernels.distance.table cimport Rows


cdef enum Kind:
    EUCLIDEAN
    SQEUCLIDEAN
    MANHATTAN
    CHEBYSHEV
    MINKOWSKI
    COSINE
    HAVERSINE
    PRECOMPUTED

cdef enum Norm:
    L1
    L2
    LINF


# Screens know only points and a norm. `embed` turns a row into such a point, and the
# last four fields relate the norm of two points' difference to the rows' distance.
cdef struct Space:
    Kind kind
    double p
    const double* weights  # or NULL
    const double* weight_roots
    Py_ssize_t width  # of a point
    bint embeds  # whether a point differs from its row
    Norm norm
    double inflation  # see `norm_within`
    # A row no farther than one whose point is at D has its point within
    # stretch * D + slack.
    double stretch
    double slack


cdef class Geometry:
    cdef Space space
    cdef readonly str name
    cdef object buffers


cdef double embed(
    const Space* space, const Rows* rows, Py_ssize_t row, bint is_query, double* point_out
) noexcept nogil

cdef bint normalize(const double* row, Py_ssize_t width, double* unit_out) noexcept nogil


cdef inline double norm_within(const Space* space, double distance) noexcept nogil:
    """How far apart, at most, are the points of two rows within `distance`."""
    if space.kind == SQEUCLIDEAN:
        distance = sqrt(distance)
    elif space.kind == COSINE:
        distance = sqrt(2 * distance)
    elif space.kind == HAVERSINE:
        distance = 2 * sin(distance / 2) if distance < 3.14159 else 2
    return distance * space.inflation + space.slack
