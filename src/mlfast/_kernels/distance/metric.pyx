"""A metric's parameters, and the normed space in which screens can bound it.

In the Minkowski family a row's point is the row itself, times the roots of any weights,
under the nearest of the norms 1, 2 and infinity. For cosine and haversine it is a unit
vector, under the Euclidean norm.
"""

import numpy as np

from libc.math cimport INFINITY, asin, cos, fabs

from mlfast._kernels.distance.folds cimport Product, Terms, fold
from mlfast._kernels.distance.table cimport as_doubles

KINDS = {
    "euclidean": EUCLIDEAN,
    "sqeuclidean": SQEUCLIDEAN,
    "manhattan": MANHATTAN,
    "chebyshev": CHEBYSHEV,
    "minkowski": MINKOWSKI,
    "cosine": COSINE,
    "haversine": HAVERSINE,
    "precomputed": PRECOMPUTED,
}

# `slack` for haversine holds up to here: an angle's rounding error grows with it.
MAX_RADIANS = 1e4


cdef class Geometry:
    """`p` is the metric's exponent: 2 for euclidean, cosine and so on."""

    def __init__(self, name, double p, weights, Py_ssize_t width):
        cdef Space* space = &self.space
        cdef const double[::1] plain, roots
        self.name = name
        space.kind, space.p, space.width = KINDS[name], p, width
        space.norm = L1 if p < 1.4 else L2 if p <= 4 else LINF
        space.embeds = weights is not None or space.kind in (COSINE, HAVERSINE)
        if weights is not None:
            with np.errstate(over="ignore"):
                self.buffers = weights, np.where(weights > 0, weights ** (1 / p), 0.0)
            plain, roots = self.buffers
            space.weights, space.weight_roots = &plain[0], &roots[0]

        # Two p-norms in d columns differ by at most d ** |1/p - 1/q|.
        cdef double excess = (1.0, 0.5, 0.0)[space.norm] - 1 / p
        cdef double spread = (<double>width) ** fabs(excess)
        # The reference distance's relative error, generously; a root magnifies it.
        cdef double rounding = 1 + (width + 2048) * 1e-15 / min(p, 1)
        space.inflation = (spread if excess > 0 else 1) * rounding
        space.stretch = spread * rounding * rounding
        space.slack = 1e-300
        if space.kind == SQEUCLIDEAN:
            space.slack = 1e-150  # whose square is about to underflow
        elif space.kind == COSINE:
            # 1 - cos is off by up to (d + 8) / 2**52, and is used only for chords
            # above 0.01.
            space.width, space.slack = width + 2, (width + 8) * 1e-13
        elif space.kind == HAVERSINE:
            space.width, space.slack = 3, 1e-11

    @property
    def norm(self):
        """The exponent of the norm by which points are compared."""
        return (1, 2, INFINITY)[self.space.norm]

    @property
    def width(self):
        return self.space.width

    @property
    def is_weighted(self):
        return self.space.weights != NULL

    def chord_at(self, double distance):
        """How far apart, at most, are the points of two rows within `distance`."""
        return norm_within(&self.space, distance)

    def distance_at(self, double chord):
        """The distance between two rows whose points are about `chord` apart."""
        if self.space.kind == HAVERSINE:
            return 2 * asin(min(chord / 2, 1))
        if self.space.kind == COSINE:
            return chord * chord / 2
        return chord * chord if self.space.kind == SQEUCLIDEAN else chord


cdef bint normalize(
    const double* row, Py_ssize_t width, double* unit_out
) noexcept nogil:
    """Scale a row to length 1, at any magnitude. Returns False for a row of zeros."""
    cdef Terms plain = Terms(2, NULL)
    cdef double square = fold(<Product*>NULL, row, row, width, &plain), largest = 0
    cdef Py_ssize_t j
    if not 1e-280 < square < 1e300:
        for j in range(width):
            largest = max(largest, fabs(row[j]))
        for j in range(width):
            unit_out[j] = row[j] / largest if largest else 0
        if not largest:
            return False
        row = unit_out
        square = fold(<Product*>NULL, row, row, width, &plain)
    cdef double scale = 1 / sqrt(square)
    for j in range(width):
        unit_out[j] = row[j] * scale
    return True


cdef double embed(
    const Space* space, const Rows* rows, Py_ssize_t row, bint is_query, double* point_out
) noexcept nogil:
    """Write a dense row's point. Returns its rounding error, beyond `space.slack`."""
    cdef const double* values = as_doubles(rows, row, point_out)
    cdef Py_ssize_t j, width = rows.width
    cdef double latitude, longitude, size = 0
    if space.kind == COSINE:
        # A row of zeros is orthogonal to all others, zeros included: indexed rows and
        # queries each get an axis for it.
        point_out[width] = point_out[width + 1] = 0
        point_out[width + is_query] = not normalize(values, width, point_out)
    elif space.kind == HAVERSINE:
        latitude, longitude = values[0], values[1]
        point_out[0] = cos(latitude) * cos(longitude)
        point_out[1] = cos(latitude) * sin(longitude)
        point_out[2] = sin(latitude)
    elif space.weights:
        for j in range(width):
            point_out[j] = values[j] * space.weight_roots[j]
            size += fabs(point_out[j])
    elif values != point_out:
        for j in range(width):
            point_out[j] = values[j]
    return size * 1e-15 if size < INFINITY else INFINITY
