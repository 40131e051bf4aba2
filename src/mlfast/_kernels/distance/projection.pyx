"""Projects points onto a few orthonormal axes, which can only bring them closer.

In float32, a coordinate of a point v is off by at most (d + 3) |v| / 2**24, so all m
together by e |v| with e = sqrt(m) (d + 3) / 2**24. Rounding the axes stretches by less
than e. A point at distance D from the query q has |v| <= |q| + D, so their projections
are within D (1 + 2 e) + 2 e |q|.
"""

import numpy as np

from libc.math cimport sqrt
from libc.stdint cimport int32_t

from mlfast._kernels.distance.frame cimport Frame, Placement, centre_sample, place_floats
from mlfast._kernels.distance.metric cimport Geometry
from mlfast._kernels.distance.table cimport Table, address_of
from mlfast._kernels.runtime.mlfast_pool cimport block_count, run
from mlfast._kernels.runtime.simd cimport (
    LANES, load_floats, multiply_add, splat_floats, store_floats, vfloat
)

cdef enum:
    AXES_TOGETHER = 4
    ROWS_TOGETHER = 2 * LANES
    ROWS_PER_TASK = 256

AXES_MULTIPLE = AXES_TOGETHER


cdef struct Job:
    Placement placement
    const float* axes  # by group of AXES_TOGETHER, then by column
    Py_ssize_t n_axes
    float* points_out
    double* sizes_out


cdef inline void multiply(
    const float* columns, const float* axes, Py_ssize_t width, float* out
) noexcept nogil:
    cdef vfloat[AXES_TOGETHER][2] sums
    cdef Py_ssize_t j, axis, v
    for axis in range(AXES_TOGETHER):
        sums[axis][0] = sums[axis][1] = splat_floats(0)
    for j in range(width):
        for axis in range(AXES_TOGETHER):
            for v in range(2):
                sums[axis][v] = multiply_add(
                    load_floats(columns + j * ROWS_TOGETHER + v * LANES),
                    splat_floats(axes[j * AXES_TOGETHER + axis]),
                    sums[axis][v],
                )
    for axis in range(AXES_TOGETHER):
        for v in range(2):
            store_floats(out + axis * ROWS_TOGETHER + v * LANES, sums[axis][v])


cdef void project_rows(
    const Job* job, const Placement* placement, Py_ssize_t first, float* columns
) noexcept nogil:
    cdef Py_ssize_t i, j, group, width = placement.space.width
    cdef Py_ssize_t count = min(ROWS_TOGETHER, placement.rows.count - first)
    cdef int32_t[ROWS_TOGETHER] numbers
    cdef float[AXES_TOGETHER * ROWS_TOGETHER] products
    cdef vfloat values, squares
    for i in range(ROWS_TOGETHER):
        numbers[i] = first + min(i, count - 1)
    for i in range(2):
        place_floats(placement, &numbers[i * LANES], columns + i * LANES, ROWS_TOGETHER)
    for group in range(job.n_axes // AXES_TOGETHER):
        multiply(columns, job.axes + group * AXES_TOGETHER * width, width, products)
        for i in range(count):
            for j in range(AXES_TOGETHER):
                job.points_out[(first + i) * job.n_axes + group * AXES_TOGETHER + j] = (
                    products[j * ROWS_TOGETHER + i]
                )
    for i in range(2):
        squares = splat_floats(0)
        for j in range(width):
            values = load_floats(columns + j * ROWS_TOGETHER + i * LANES)
            squares = multiply_add(values, values, squares)
        store_floats(&products[i * LANES], squares)
    for i in range(count):
        job.sizes_out[first + i] = sqrt(products[i])


cdef int project_block(void* context, Py_ssize_t block, int worker) noexcept nogil:
    cdef const Job* job = <const Job*>context
    cdef Placement placement = job.placement
    cdef Py_ssize_t first = block * ROWS_PER_TASK, size = LANES * placement.space.width
    placement.spare += 2 * worker * size
    while first < min((block + 1) * ROWS_PER_TASK, placement.rows.count):
        project_rows(job, &placement, first, <float*>(placement.spare + size))
        first += ROWS_TOGETHER
    return 0


def draw_points(Table table not None, Geometry geometry not None, Py_ssize_t draws):
    """Return a sample's trimmed mean, its points less that, and their sizes."""
    width = geometry.space.width
    centre, points, sizes = np.empty(width), np.empty((draws + 1, width)), np.empty(draws)
    centre_sample(
        &geometry.space, &table.rows, NULL, table.rows.count, draws,
        <double*>address_of(centre), <double*>address_of(points), <double*>address_of(sizes),
    )
    return centre, points[:draws], sizes


cdef class Projection:
    """Maps x to axes @ (x - centre) * scale. `axes` has a multiple of AXES_MULTIPLE rows."""

    cdef Geometry geometry
    cdef Frame frame
    cdef object centre, axes
    cdef double rounding
    cdef readonly double stretch  # at most, of a distance

    def __init__(self, Geometry geometry not None, centre, double scale, axes):
        self.geometry, self.centre = geometry, centre
        self.frame = Frame(<double*>address_of(centre), scale)
        grouped = axes.reshape(-1, AXES_TOGETHER, geometry.space.width).transpose(0, 2, 1)
        self.axes = np.ascontiguousarray(grouped, np.float32)
        self.rounding = sqrt(len(axes)) * (geometry.space.width + 3) * 6.1e-8
        self.stretch = scale * (1 + 2 * self.rounding)

    def apply(self, Table table not None, bint are_queries, int threads):
        """Return the projected points, and what each may add to a distance from it."""
        cdef Py_ssize_t count = table.rows.count, n_axes = len(self.axes) * AXES_TOGETHER
        cdef Py_ssize_t tasks = block_count(count, ROWS_PER_TASK)
        points, sizes = np.empty((count, n_axes), np.float32), np.empty(count)
        spare = np.empty(min(threads, tasks) * 2 * LANES * self.geometry.space.width)
        cdef Job job = Job(
            Placement(
                &self.geometry.space, &table.rows, are_queries, &self.frame,
                <double*>address_of(spare),
            ),
            <const float*>address_of(self.axes), n_axes,
            <float*>address_of(points), <double*>address_of(sizes),
        )
        run(project_block, &job, tasks, threads)
        return points, 2 * self.rounding * sizes + 1e-18
