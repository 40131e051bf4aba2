# Shifted rows times a table of many columns, in register tiles with outputs in lanes.
#
# The table is packed into strips of up to three vectors. Four rows at a time run down a
# strip, and their sums go straight to the result. Unlike the tiles for scores, these
# need no sums across lanes, and can multiply in float32.

from libc.string cimport memcpy

from mlfast._kernels.rows.panel cimport (
    PANEL, Ahead, Layout, Slots, fetch_line, load_panel, new_slots, panel_stride, round_up,
    rows_ahead, rows_per_task
)
from mlfast._kernels.rows.tiles cimport One, Outputs, Three, Two
from mlfast._kernels.runtime.mlfast_pool cimport block_count, run, stopping
from mlfast._kernels.runtime.simd cimport (
    LANES, WIDE_LANES, load_doubles, load_floats, multiply_add, real, splat_doubles,
    splat_floats, store_doubles, store_floats, vdouble, vfloat
)
from mlfast._kernels.runtime.simd_wide cimport add_product, store_narrowed


cdef struct Projection:
    const Layout* layout
    Py_ssize_t outputs, stride, task_rows
    const void* strips  # each has a row of offsets, then one for each column of X
    double* scratch
    Py_ssize_t scratch_size
    void* out
    bint single, finite


cdef inline Py_ssize_t strip_vectors(Py_ssize_t outputs_left, Py_ssize_t lanes) noexcept nogil:
    """A strip of one vector is slow, so the last four are cut into two and two."""
    cdef Py_ssize_t vectors = block_count(outputs_left, lanes)
    return 2 if vectors == 4 else min(vectors, 3)


cdef inline void double_tile(
    Outputs* _tag,
    const Projection* job,
    const double* rows,
    const double* strip,
    double* out,
    Py_ssize_t out_step,
    Ahead* ahead,
) noexcept nogil:
    cdef vdouble[4][3] sums
    cdef vdouble[3] values
    cdef vdouble factor
    cdef Ahead wanted = ahead[0]
    cdef Py_ssize_t vectors = sizeof(Outputs), stride = job.stride, i, v, j
    for i in range(4):
        for v in range(vectors):
            sums[i][v] = load_doubles(strip + v * WIDE_LANES)
    for j in range(job.layout.width):
        if j % 2 == 0:
            fetch_line(&wanted)
        strip += vectors * WIDE_LANES
        for v in range(vectors):
            values[v] = load_doubles(strip + v * WIDE_LANES)
        for i in range(4):
            factor = splat_doubles(rows[i * stride + j])
            for v in range(vectors):
                sums[i][v] = add_product(factor, values[v], sums[i][v])
    for i in range(4):
        for v in range(vectors):
            store_doubles(out + i * out_step + v * WIDE_LANES, sums[i][v])
    ahead[0] = wanted


cdef inline void float_tile(
    Outputs* _tag,
    const Projection* job,
    const float* rows,
    const float* strip,
    float* out,
    Py_ssize_t out_step,
    Ahead* ahead,
) noexcept nogil:
    cdef vfloat[4][3] sums
    cdef vfloat[3] values
    cdef vfloat factor
    cdef Ahead wanted = ahead[0]
    cdef Py_ssize_t vectors = sizeof(Outputs), stride = job.stride, i, v, j
    cdef const float* offsets = strip
    for i in range(4):
        for v in range(vectors):
            sums[i][v] = splat_floats(0)
    for j in range(job.layout.width):
        if j % 2 == 0:
            fetch_line(&wanted)
        strip += vectors * LANES
        for v in range(vectors):
            values[v] = load_floats(strip + v * LANES)
        for i in range(4):
            factor = splat_floats(rows[i * stride + j])
            for v in range(vectors):
                sums[i][v] = multiply_add(factor, values[v], sums[i][v])
    # The offsets come last, or a large one would round every term.
    for i in range(4):
        for v in range(vectors):
            store_floats(
                out + i * out_step + v * LANES, sums[i][v] + load_floats(offsets + v * LANES)
            )
    ahead[0] = wanted


cdef inline void any_tile(
    Py_ssize_t vectors,
    const Projection* job,
    const real* rows,
    const real* strip,
    real* out,
    Py_ssize_t out_step,
    Ahead* ahead,
) noexcept nogil:
    if real is float:
        if vectors == 3:
            float_tile(<Three*>NULL, job, rows, strip, out, out_step, ahead)
        elif vectors == 2:
            float_tile(<Two*>NULL, job, rows, strip, out, out_step, ahead)
        else:
            float_tile(<One*>NULL, job, rows, strip, out, out_step, ahead)
    elif vectors == 3:
        double_tile(<Three*>NULL, job, rows, strip, out, out_step, ahead)
    elif vectors == 2:
        double_tile(<Two*>NULL, job, rows, strip, out, out_step, ahead)
    else:
        double_tile(<One*>NULL, job, rows, strip, out, out_step, ahead)


cdef inline bint project_panel(
    const Projection* job, const real* panel, Py_ssize_t count, real* out, Ahead* ahead
) noexcept nogil:
    """Return whether the first output is finite, which it is not if the row is not."""
    cdef Py_ssize_t lanes = LANES * 4 // sizeof(real), outputs = job.outputs, k = 0
    cdef Py_ssize_t vectors, length, i, row
    cdef const real* strip = <const real*>job.strips
    cdef real[12 * LANES] edge
    cdef real probe = 0
    while k < outputs:
        vectors = strip_vectors(outputs - k, lanes)
        length = vectors * lanes
        for i in range(0, count, 4):
            if i + 4 <= count and k + length <= outputs:
                any_tile(
                    vectors, job, panel + i * job.stride, strip, out + i * outputs + k, outputs,
                    ahead
                )
                continue
            any_tile(vectors, job, panel + i * job.stride, strip, &edge[0], length, ahead)
            for row in range(min(count - i, 4)):
                memcpy(
                    out + (i + row) * outputs + k,
                    edge + row * length,
                    min(length, outputs - k) * sizeof(real),
                )
        strip += (job.layout.width + 1) * length
        k += length
    for i in range(count):
        probe += out[i * outputs] * 0
    return probe == 0


cdef inline int project_block(void* context, Py_ssize_t task, int worker) noexcept nogil:
    cdef Projection* job = <Projection*>context
    cdef Py_ssize_t end = min((task + 1) * job.task_rows, job.layout.count), first, count, j
    cdef double* panel = job.scratch + worker * job.scratch_size
    cdef float* narrowed = <float*>(panel + PANEL * job.stride)
    cdef Ahead ahead
    cdef bint finite
    for first from task * job.task_rows <= first < end by PANEL:
        if first % (8 * PANEL) == 0 and stopping():
            break
        count = min(end - first, <Py_ssize_t>PANEL)
        load_panel(job.layout, NULL, first, count, panel, job.stride)
        ahead = rows_ahead(job.layout, first + PANEL, PANEL)
        if job.single:
            for j from 0 <= j < count * job.stride by WIDE_LANES:
                store_narrowed(narrowed + j, load_doubles(panel + j))
            finite = project_panel(
                job, narrowed, count, <float*>job.out + first * job.outputs, &ahead
            )
        else:
            finite = project_panel(
                job, panel, count, <double*>job.out + first * job.outputs, &ahead
            )
        if not finite:
            job.finite = False
    return 0


cdef inline bint project_rows(
    const Layout* layout, const double[:, :] table, const double* offsets, real* out, int threads
) except -1:
    """Write rows @ table + offsets, and return whether the rows were surely finite."""
    cdef Projection job
    cdef Py_ssize_t lanes = LANES * 4 // sizeof(real), outputs = table.shape[1], k = 0
    cdef Py_ssize_t width = layout.width, length, j, lane
    cdef Slots strips = new_slots(1, (width + 1) * block_count(outputs, lanes) * WIDE_LANES)
    cdef real* strip = <real*>strips.first
    while k < outputs:
        length = strip_vectors(outputs - k, lanes) * lanes
        for lane in range(min(length, outputs - k)):
            strip[lane] = <real>offsets[k + lane]
        for j in range(width):
            for lane in range(min(length, outputs - k)):
                strip[(j + 1) * length + lane] = <real>table[j, k + lane]
        strip += (width + 1) * length
        k += length
    job.layout, job.outputs, job.stride = layout, outputs, panel_stride(width)
    job.strips, job.out, job.single, job.finite = strips.first, out, real is float, True
    cdef Py_ssize_t row_cost = (width + 8) * (8 + round_up(outputs, lanes)) // 8
    job.task_rows = rows_per_task(layout.count, row_cost, 1)
    cdef Py_ssize_t tasks = block_count(layout.count, job.task_rows)
    cdef Slots scratch = new_slots(min(threads, tasks), (1 + job.single) * PANEL * job.stride)
    job.scratch, job.scratch_size = scratch.first, scratch.size
    run(project_block, &job, tasks, threads)
    return job.finite
