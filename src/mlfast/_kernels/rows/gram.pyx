"""The Gram matrix of dense rows, with their shift, weights and targets applied in cache.

DEPTH rows at a time are packed into strips of three vectors, and a register tile of
a few columns by one strip runs down them. Only the lower triangle is computed. Products
may be float32; their sums over more than DEPTH rows are always float64.

Narrow rows are split among tasks, each with its own sums. For wide ones those sums
would outgrow the data, so tasks pack a chunk together and then take a strip each.
"""

import numpy as np

from mlfast._kernels.rows.panel cimport (
    PANEL, Ahead, Layout, Rows, Slots, fetch_line, load_panel, new_slots, panel_stride,
    round_up, rows_ahead, rows_per_task
)
from mlfast._kernels.runtime.mlfast_pool cimport block_count, run, stopping
from mlfast._kernels.runtime.simd cimport (
    LANES, WIDE_LANES, load_doubles, load_floats, load_widened, multiply_add, real,
    splat_doubles, splat_floats, store_doubles, store_floats, vdouble, vfloat
)
from mlfast._kernels.runtime.simd_wide cimport add_product, store_narrowed

cdef enum:
    DEPTH = 128
    NARROW = 320
    CHUNK = 8 * DEPTH


cdef struct Job:
    const Layout* layout
    const Py_ssize_t* chosen
    Py_ssize_t count
    const double* extras  # by row of the layout
    Py_ssize_t extra_count
    bint ones
    const double* scale
    const double* factors  # by chosen row; null means one factor of 1
    Py_ssize_t factor_count
    Py_ssize_t stride  # of the panel
    Py_ssize_t span  # of one factor's copy of a row, in whole vectors
    Py_ssize_t size  # all packed columns
    bint single
    Py_ssize_t strip, strips
    Py_ssize_t task_rows, chunk_start
    double* panels
    Py_ssize_t panel_size
    double* packed
    Py_ssize_t packed_size
    double* sums  # strip by strip, `height` rows each
    Py_ssize_t sums_size, height


cdef inline Py_ssize_t tile_columns(bint single) noexcept nogil:
    """A tile must not straddle two strips, and three short vectors hold six doubles."""
    return 4 if single or WIDE_LANES > 2 else 3


cdef inline void double_tile(
    const double* left, const double* right, Py_ssize_t depth, double* out, Ahead* ahead
) noexcept nogil:
    cdef vdouble[4][3] sums
    cdef vdouble[3] values
    cdef vdouble factor
    cdef Ahead wanted = ahead[0]
    cdef Py_ssize_t i, v, step
    for i in range(tile_columns(False)):
        for v in range(3):
            sums[i][v] = splat_doubles(0)
    for step in range(depth):
        if step % 2 == 0:
            fetch_line(&wanted)
        for v in range(3):
            values[v] = load_doubles(right + (3 * step + v) * WIDE_LANES)
        for i in range(tile_columns(False)):
            factor = splat_doubles(left[3 * step * WIDE_LANES + i])
            for v in range(3):
                sums[i][v] = add_product(factor, values[v], sums[i][v])
    for i in range(tile_columns(False)):
        for v in range(3):
            store_doubles(out, load_doubles(out) + sums[i][v])
            out += WIDE_LANES
    ahead[0] = wanted


cdef inline void float_tile(
    const float* left, const float* right, Py_ssize_t depth, double* out, Ahead* ahead
) noexcept nogil:
    cdef vfloat[4][3] sums
    cdef vfloat[3] values
    cdef vfloat factor
    cdef float[12 * LANES] spilled
    cdef Ahead wanted = ahead[0]
    cdef Py_ssize_t i, v, step
    for i in range(4):
        for v in range(3):
            sums[i][v] = splat_floats(0)
    for step in range(depth):
        if step % 2 == 0:
            fetch_line(&wanted)
        for v in range(3):
            values[v] = load_floats(right + (3 * step + v) * LANES)
        for i in range(4):
            factor = splat_floats(left[3 * step * LANES + i])
            for v in range(3):
                sums[i][v] = multiply_add(factor, values[v], sums[i][v])
    for i in range(4):
        for v in range(3):
            store_floats(spilled + (3 * i + v) * LANES, sums[i][v])
    for i from 0 <= i < 12 * LANES by WIDE_LANES:
        store_doubles(out + i, load_doubles(out + i) + load_widened(spilled + i))
    ahead[0] = wanted


cdef void multiply_strip(
    const Job* job,
    const double* packed,
    Py_ssize_t depth,
    Py_ssize_t strip,
    double* sums,
    Ahead* ahead,
) noexcept nogil:
    cdef Py_ssize_t width = job.strip, right = strip * DEPTH * width, column, left
    cdef const float* singles = <const float*>packed
    cdef double* out
    for column from strip * width <= column < job.size by tile_columns(job.single):
        left = column // width * DEPTH * width + column % width
        out = sums + (strip * job.height + column) * width
        if job.single:
            float_tile(singles + left, singles + right, depth, out, ahead)
        else:
            double_tile(packed + left, packed + right, depth, out, ahead)


cdef void spread(
    const Job* job, const double* panel, const double* factors, Py_ssize_t count, real* packed
) noexcept nogil:
    """Write each factor's multiple of the panel into the strips."""
    cdef Py_ssize_t strip = 3 * LANES * 4 // sizeof(real)
    cdef Py_ssize_t stride = job.stride, factor_count = job.factor_count, k, j, i, column
    cdef vdouble scale, values
    cdef real* out
    for k in range(factor_count):
        for j from 0 <= j < job.span by WIDE_LANES:
            column, scale = k * job.span + j, load_doubles(job.scale + j)
            out = packed + column // strip * DEPTH * strip + column % strip
            for i in range(count):
                values = load_doubles(panel + i * stride + j) * scale
                if factors != NULL:
                    values *= splat_doubles(factors[i * factor_count + k])
                if real is float:
                    store_narrowed(out + i * strip, values)
                else:
                    store_doubles(out + i * strip, values)


cdef void pack(
    const Job* job, Py_ssize_t first, Py_ssize_t count, int worker, double* packed, Py_ssize_t row
) noexcept nogil:
    """Pack one panel into the strips, from their row `row` on."""
    cdef double* panel = job.panels + worker * job.panel_size
    cdef double* extras = panel + job.layout.width
    cdef const double* factors = job.factors + first * job.factor_count if job.factors else NULL
    cdef Py_ssize_t i, k, source
    load_panel(job.layout, job.chosen, first, count, panel, job.stride)
    for k in range(job.extra_count):
        for i in range(count):
            source = job.chosen[first + i] if job.chosen else first + i
            extras[i * job.stride + k] = job.extras[source * job.extra_count + k]
    if job.ones:
        for i in range(count):
            extras[i * job.stride + job.extra_count] = 1
    if job.single:
        spread(job, panel, factors, count, <float*>packed + row * job.strip)
    else:
        spread(job, panel, factors, count, packed + row * job.strip)


cdef int sum_narrow_block(void* context, Py_ssize_t task, int worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef Py_ssize_t end = min((task + 1) * job.task_rows, job.count), first, depth, row, strip
    cdef double* packed = job.packed + worker * job.packed_size
    cdef Ahead ahead
    for first from task * job.task_rows <= first < end by DEPTH:
        if stopping():
            break
        depth = min(end - first, <Py_ssize_t>DEPTH)
        for row from 0 <= row < depth by PANEL:
            pack(job, first + row, min(depth - row, <Py_ssize_t>PANEL), worker, packed, row)
        ahead = rows_ahead(job.layout, first + DEPTH, 0 if job.chosen else DEPTH)
        for strip in range(job.strips):
            multiply_strip(job, packed, depth, strip, job.sums + task * job.sums_size, &ahead)
    return 0


cdef int pack_chunk(void* context, Py_ssize_t task, int worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef Py_ssize_t row = task * PANEL, first = job.chunk_start + row
    cdef double* packed = job.packed + row // DEPTH * job.packed_size
    pack(job, first, min(job.count - first, <Py_ssize_t>PANEL), worker, packed, row % DEPTH)
    return 0


cdef int multiply_chunk(void* context, Py_ssize_t strip, int worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef Py_ssize_t count = min(job.count - job.chunk_start, <Py_ssize_t>CHUNK), row
    cdef Ahead nothing = rows_ahead(job.layout, 0, 0)
    for row from 0 <= row < count by DEPTH:
        multiply_strip(
            job,
            job.packed + row // DEPTH * job.packed_size,
            min(count - row, <Py_ssize_t>DEPTH),
            strip,
            job.sums,
            &nothing,
        )
    return 0


cdef void unpack(const Job* job, Py_ssize_t width, double[:, ::1] out) noexcept:
    """Write the sums as a symmetric matrix, without the padding after each factor."""
    cdef Py_ssize_t strip, i, j, place, lane, lanes
    cdef Py_ssize_t[3 * LANES] columns, places
    cdef const double* sums
    for strip in range(job.strips):
        lanes = 0
        for lane in range(job.strip):
            place = strip * job.strip + lane
            if place < job.size and place % job.span < width:
                columns[lanes] = place // job.span * width + place % job.span
                places[lanes] = lane
                lanes += 1
        for i in range(columns[0] if lanes else out.shape[0], out.shape[0]):
            place = i // width * job.span + i % width
            sums = job.sums + (strip * job.height + place) * job.strip
            for lane in range(lanes):
                j = columns[lane]
                if j <= i:
                    out[i, j] = out[j, i] = sums[places[lane]]


def gram(
    Rows rows not None,
    const double[:, ::1] extras,
    bint ones,
    const Py_ssize_t[::1] chosen,
    const double[:, ::1] factors,
    const double[::1] scale,
    bint single,
    int threads,
):
    """Return Z.T @ Z, where row i of Z is kron(factors[i], scale * [row, extras, 1]).

    The rows are those in `chosen`. Any array may be None. With `single`, products are
    float32, and `scale` should bring the values near 1.
    """
    cdef Job job
    cdef Py_ssize_t j, tasks = 1
    job.layout, job.ones, job.single = &rows.layout, ones, single
    job.chosen = &chosen[0] if chosen is not None else NULL
    job.count = rows.layout.count if chosen is None else chosen.shape[0]
    job.extras = &extras[0, 0] if extras is not None else NULL
    job.extra_count = 0 if extras is None else extras.shape[1]
    job.factors = &factors[0, 0] if factors is not None else NULL
    job.factor_count = 1 if factors is None else factors.shape[1]
    cdef Py_ssize_t width = rows.layout.width + job.extra_count + ones
    job.stride, job.span = panel_stride(width), round_up(width, WIDE_LANES)
    job.size = (job.factor_count - 1) * job.span + width
    job.strip = 3 * (LANES if single else WIDE_LANES)
    job.strips = block_count(job.size, job.strip)
    job.height = round_up(job.size, tile_columns(single))

    cdef Slots scales = new_slots(1, job.span)
    for j in range(width):
        scales.first[j] = 1 if scale is None else scale[j]
    cdef bint narrow = job.size <= NARROW and job.count >= 16 * job.size
    if narrow:
        job.task_rows = rows_per_task(job.count, job.size * job.size // 16, 8 * job.size)
        job.task_rows = max(job.task_rows, min(job.count // 16 + 1, 64 * job.size))
        tasks = block_count(job.count, job.task_rows)
    elif job.count * job.size * job.size < 1 << 20:
        threads = 1
    cdef Py_ssize_t blocks = min(block_count(job.count, DEPTH), <Py_ssize_t>CHUNK // DEPTH)
    cdef Slots packed = new_slots(
        min(threads, tasks) if narrow else blocks, job.strips * DEPTH * 3 * WIDE_LANES
    )
    cdef Slots panels = new_slots(
        min(threads, tasks if narrow else CHUNK // PANEL), PANEL * job.stride
    )
    cdef Slots sums = new_slots(tasks, job.strips * job.height * job.strip)
    job.scale, job.panels, job.panel_size = scales.first, panels.first, panels.size
    job.packed, job.packed_size = packed.first, packed.size
    job.sums, job.sums_size = sums.first, sums.size
    if narrow:
        run(sum_narrow_block, &job, tasks, threads)
        sums.add_up()
    else:
        for j from 0 <= j < job.count by CHUNK:
            job.chunk_start = j
            tasks = block_count(min(job.count - j, <Py_ssize_t>CHUNK), PANEL)
            run(pack_chunk, &job, tasks, threads)
            run(multiply_chunk, &job, job.strips, threads)
    result = np.empty((job.factor_count * width, job.factor_count * width))
    unpack(&job, width, result)
    return result
