"""Quantises a table for the filter, in cells that each have a frame of their own.

A cell's rows are scrambled, so that any first part is a fair sample of them. In sorted
data each row would be nearer than the last, and all would pass.
"""

import numpy as np

from libc.math cimport sqrt

from mlfast._kernels.distance.folds cimport Square, fold
from mlfast._kernels.distance.frame cimport Placement, centre_sample, place_floats
from mlfast._kernels.distance.metric cimport L1, Geometry, Space
from mlfast._kernels.distance.quantize cimport Quantized, fit_scale, make_code, quantize
from mlfast._kernels.distance.table cimport (
    Rows, Table, address_of, row_values, value_bytes
)
from mlfast._kernels.distance.tile cimport PADDING_BIAS, PANEL_ROWS, PANEL_VECTORS
from mlfast._kernels.runtime.mlfast_pool cimport block_count, run
from mlfast._kernels.runtime.simd cimport LANES, prefetch

MAX_WIDTH = 65536

cdef enum:
    FRAME_DRAWS = 64
    VALUES_PER_TASK = 1 << 15


cdef struct Build:
    const Space* space
    const Rows* rows
    Code code
    double headroom
    const int32_t* order  # or NULL
    const Py_ssize_t* starts  # of the cells, in `order`
    Cell* cells
    Py_ssize_t n_panels, panels_per_task
    const int32_t* cell_of_panel
    double* scratch
    Py_ssize_t scratch_size
    int32_t* lines
    int32_t* numbers
    float* residuals
    float* extremes  # each panel's largest rounding error and size


cdef Py_ssize_t coprime_step(Py_ssize_t count) noexcept nogil:
    """A step near count / phi that visits every position modulo `count`."""
    cdef Py_ssize_t a, b, step = <Py_ssize_t>(0.618 * count)
    while True:
        step += 1
        a, b = step, count
        while b:
            a, b = b, a % b
        if a == 1:
            return step % count


cdef int fit_frame(void* context, Py_ssize_t number, int worker) noexcept nogil:
    cdef Build* build = <Build*>context
    cdef Frame* frame = &build.cells[number].frame
    cdef double* sample = build.scratch + worker * build.scratch_size
    cdef double[FRAME_DRAWS] sizes
    cdef Py_ssize_t start = build.starts[number], size = build.starts[number + 1] - start
    cdef Py_ssize_t draws = min(size, size // 16 + 8, FRAME_DRAWS)
    centre_sample(
        build.space, build.rows, build.order + start if build.order else NULL, size, draws,
        frame.centre, sample, sizes,
    )
    frame.scale = fit_scale(&build.code, sample, sizes, draws) / build.headroom
    build.cells[number].step = coprime_step(size)
    return 0


cdef void fill_panel(const Build* build, Py_ssize_t panel, double* scratch) noexcept nogil:
    cdef Py_ssize_t i, v, lane, number = build.cell_of_panel[panel]
    cdef const Cell* cell = build.cells + number
    cdef Py_ssize_t start = build.starts[number], count = build.starts[number + 1] - start
    cdef Py_ssize_t position = (panel - cell.first_panel) * PANEL_ROWS
    cdef Py_ssize_t size = min(count - position, PANEL_ROWS)
    cdef int32_t* numbers = build.numbers + panel * PANEL_ROWS
    cdef int32_t* lines = build.lines + panel * PANEL_ROWS * build.code.lines
    cdef float* columns = <float*>(scratch + LANES * build.code.width)
    cdef Placement placement = Placement(build.space, build.rows, False, &cell.frame, scratch)
    cdef Quantized quantized
    cdef float rounding = 0, radius = 0
    position = position * cell.step % count
    for i in range(2 * PANEL_ROWS):  # and the next panel's rows are sent for
        number = build.order[start + position] if build.order else position
        if i < PANEL_ROWS:
            numbers[i] = number
        else:
            for v in range(min(build.rows.width * value_bytes(build.rows) // 64 + 2, 6)):
                prefetch(<const char*>row_values(build.rows, number) + 64 * v)
        position += cell.step - (count if position + cell.step >= count else 0)
    for v in range(PANEL_VECTORS):
        place_floats(&placement, numbers + v * LANES, columns, LANES)
        quantize(&build.code, columns, False, lines + v * LANES, PANEL_ROWS, &quantized)
        for lane in range(LANES):
            build.residuals[panel * PANEL_ROWS + v * LANES + lane] = quantized.residual[lane]
            rounding = max(rounding, quantized.rounding[lane])
            radius = max(radius, quantized.size[lane])
    build.extremes[2 * panel], build.extremes[2 * panel + 1] = rounding, radius
    for i in range(size, PANEL_ROWS):
        lines[i] = PADDING_BIAS
        for v in range(1, build.code.lines):
            lines[v * PANEL_ROWS + i] = 0


cdef int fill_panels(void* context, Py_ssize_t task, int worker) noexcept nogil:
    cdef Build* build = <Build*>context
    cdef Py_ssize_t panel, first = task * build.panels_per_task
    for panel in range(first, min(first + build.panels_per_task, build.n_panels)):
        fill_panel(build, panel, build.scratch + worker * build.scratch_size)
    return 0


cdef aligned_empty(Py_ssize_t size, dtype):
    """Vectors that straddle cache lines load at half the rate."""
    values = np.empty(size + 16, dtype)
    cdef Py_ssize_t skipped = -<size_t>address_of(values) % 64 // 4
    return values[skipped:skipped + size]


cdef class Panels:
    """Cell i holds the rows order[starts[i]:starts[i + 1]], and none is empty.

    `headroom` gives up that factor of precision, for queries far outside the rows.
    """

    def __init__(
        self, Table table not None, Geometry geometry not None, bint bytes, int threads,
        order=None, starts=None, double headroom=1,
    ):
        cdef Py_ssize_t i, j, panel, width = geometry.space.width
        cdef const Py_ssize_t[::1] edges = np.asarray(
            (0, len(table)) if order is None else starts, np.intp
        )
        cdef Py_ssize_t n_cells = edges.shape[0] - 1
        cdef unsigned char[::1] cells = np.zeros(n_cells * sizeof(Cell), np.uint8)
        cdef double[:, ::1] centres = np.empty((n_cells, width))
        self.code = make_code(width, bytes, geometry.space.norm == L1)
        self.n_cells, self.cells = n_cells, <Cell*>&cells[0]

        cdef Build build
        build.space, build.rows, build.code = &geometry.space, &table.rows, self.code
        build.order, build.headroom = NULL, headroom
        if order is not None:
            build.order = <const int32_t*>address_of(order)
        build.starts, build.cells, build.n_panels = &edges[0], self.cells, 0
        for i in range(n_cells):
            self.cells[i].frame.centre = &centres[i, 0]
            self.cells[i].first_panel = build.n_panels
            self.cells[i].size = edges[i + 1] - edges[i]
            self.cells[i].n_panels = block_count(self.cells[i].size, PANEL_ROWS)
            build.n_panels += self.cells[i].n_panels
        build.scratch_size = (FRAME_DRAWS + 1) * (width + 3)
        cdef double[::1] scratch = np.empty(threads * build.scratch_size)
        build.scratch = &scratch[0]
        run(fit_frame, &build, n_cells, threads)
        self.relate_cells(centres)

        cdef int32_t[::1] cell_of_panel = np.empty(build.n_panels, np.int32)
        cdef float[::1] extremes = np.empty(2 * build.n_panels, np.float32)
        for i in range(n_cells):
            for j in range(self.cells[i].n_panels):
                cell_of_panel[self.cells[i].first_panel + j] = i
        cdef Py_ssize_t positions = build.n_panels * PANEL_ROWS
        lines = aligned_empty(positions * self.code.lines, np.int32)
        numbers, residuals = np.empty(positions, np.int32), np.empty(positions, np.float32)
        self.buffers = self.buffers, cells, centres, lines, numbers, residuals
        self.lines = build.lines = <int32_t*>address_of(lines)
        self.numbers = build.numbers = <int32_t*>address_of(numbers)
        self.residuals = build.residuals = <float*>address_of(residuals)
        build.cell_of_panel, build.extremes = &cell_of_panel[0], &extremes[0]
        build.panels_per_task = VALUES_PER_TASK // (PANEL_ROWS * width) + 1
        run(fill_panels, &build, block_count(build.n_panels, build.panels_per_task), threads)

        cdef Cell* cell
        for panel in range(build.n_panels):
            cell = self.cells + cell_of_panel[panel]
            cell.rounding = max(cell.rounding, extremes[2 * panel])
            cell.radius = max(cell.radius, extremes[2 * panel + 1])

    cdef relate_cells(self, const double[:, ::1] centres):
        """Choose the common scale, and keep every cell's unit within float32 of it."""
        cdef Py_ssize_t i, j, n_cells = self.n_cells, width = self.code.width
        cdef float[:, ::1] gaps = np.zeros((n_cells, n_cells), np.float32)
        cdef double gap
        cdef Cell* cell
        self.scale = sorted([self.cells[i].frame.scale for i in range(n_cells)])[n_cells // 2]
        for i in range(n_cells):
            cell = self.cells + i
            cell.frame.scale = min(max(cell.frame.scale, self.scale / 1e12), self.scale * 1e12)
            cell.unit = self.scale / cell.frame.scale
            for j in range(i):
                # A lower bound in both norms. 0 serves where squares are out of range.
                gap = fold(<Square*>NULL, &centres[i, 0], &centres[j, 0], width, NULL)
                if 1e-280 < gap < 1e300:
                    gaps[i, j] = gaps[j, i] = min(sqrt(gap) * self.scale, 1e30)
        self.gaps, self.buffers = &gaps[0, 0], gaps
