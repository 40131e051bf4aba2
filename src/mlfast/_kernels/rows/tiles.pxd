# Products of a panel with a few vectors, in register tiles of up to three outputs.
#
# Scores lie output by output, PANEL apart, so that whatever is done to them next has
# rows in its lanes. Coefficients and gradients have the panel's stride.

from mlfast._kernels.rows.panel cimport PANEL, Ahead, Slots, fetch_line, new_slots
from mlfast._kernels.runtime.simd cimport (
    WIDE_LANES, load_doubles, real, splat_doubles, store_doubles, vdouble
)
from mlfast._kernels.runtime.simd_wide cimport add_four_sums, add_product

cdef enum:
    # So many coefficients at a time stay in the first cache.
    COLUMN_CHUNK = 224
    OUTPUT_CHUNK = 12

# The size of a tag is the count that it fixes at compile time.
ctypedef struct One:
    char[1] size
ctypedef struct Two:
    char[2] size
ctypedef struct Three:
    char[3] size

ctypedef fused Outputs:
    One
    Two
    Three


cdef inline Slots padded(const double[:, :] values, Py_ssize_t stride):
    """Copy the rows of a matrix to `stride` apart."""
    cdef Slots copy = new_slots(1, values.shape[0] * stride)
    cdef Py_ssize_t k, j
    for k in range(values.shape[0]):
        for j in range(values.shape[1]):
            copy.first[k * stride + j] = values[k, j]
    return copy


cdef inline void dot_tile(
    Outputs* _tag,
    const double* rows,
    const double* coef,
    Py_ssize_t stride,
    Py_ssize_t vectors,
    double* scores,
    Ahead* ahead,
) noexcept nogil:
    cdef vdouble[3][4] sums
    cdef vdouble[3] factors
    cdef vdouble values
    cdef Ahead wanted = ahead[0]
    cdef Py_ssize_t i, k, _step
    for k in range(<Py_ssize_t>sizeof(Outputs)):
        for i in range(4):
            sums[k][i] = splat_doubles(0)
    for _step in range(vectors):
        fetch_line(&wanted)
        for k in range(<Py_ssize_t>sizeof(Outputs)):
            factors[k] = load_doubles(coef + k * stride)
        for i in range(4):
            values = load_doubles(rows + i * stride)
            for k in range(<Py_ssize_t>sizeof(Outputs)):
                sums[k][i] = add_product(values, factors[k], sums[k][i])
        rows += WIDE_LANES
        coef += WIDE_LANES
    for k in range(<Py_ssize_t>sizeof(Outputs)):
        add_four_sums(scores + k * PANEL, sums[k][0], sums[k][1], sums[k][2], sums[k][3])
    ahead[0] = wanted


cdef inline void start_scores(
    const double* intercept, Py_ssize_t outputs, double* scores
) noexcept nogil:
    cdef Py_ssize_t k, i
    for k in range(outputs):
        for i in range(PANEL // WIDE_LANES):
            store_doubles(scores + k * PANEL + i * WIDE_LANES, splat_doubles(intercept[k]))


cdef inline void add_scores(
    const double* panel,
    Py_ssize_t count,
    Py_ssize_t stride,
    const double* coef,
    Py_ssize_t outputs,
    double* scores,
    Ahead* ahead,
) noexcept nogil:
    """Add coef @ panel.T to the scores. Rows are read in fours."""
    cdef Py_ssize_t start, first, end, i, k, vectors
    cdef const double* rows
    cdef const double* part
    cdef double* out
    for start from 0 <= start < stride by COLUMN_CHUNK:
        vectors = min(stride - start, <Py_ssize_t>COLUMN_CHUNK) // WIDE_LANES
        for first from 0 <= first < outputs by OUTPUT_CHUNK:
            end = min(first + OUTPUT_CHUNK, outputs)
            for i in range(0, count, 4):
                rows, k = panel + i * stride + start, first
                while k < end:
                    part, out = coef + k * stride + start, scores + k * PANEL + i
                    if end - k == 1:
                        dot_tile(<One*>NULL, rows, part, stride, vectors, out, ahead)
                        k += 1
                    elif end - k == 2 or end - k == 4:
                        dot_tile(<Two*>NULL, rows, part, stride, vectors, out, ahead)
                        k += 2
                    else:
                        dot_tile(<Three*>NULL, rows, part, stride, vectors, out, ahead)
                        k += 3


cdef inline void sum_tile(
    Outputs* _tag,
    const double* panel,
    Py_ssize_t count,
    Py_ssize_t stride,
    const double* residuals,
    double* out,
    Ahead* ahead,
) noexcept nogil:
    cdef vdouble[3][4] sums
    cdef vdouble[3] factors
    cdef vdouble values
    cdef Ahead wanted = ahead[0]
    cdef Py_ssize_t i, k, v
    cdef double* place
    for k in range(<Py_ssize_t>sizeof(Outputs)):
        for v in range(4):
            sums[k][v] = splat_doubles(0)
    for i in range(count):
        fetch_line(&wanted)
        for k in range(<Py_ssize_t>sizeof(Outputs)):
            factors[k] = splat_doubles(residuals[k * PANEL + i])
        for v in range(4):
            values = load_doubles(panel + v * WIDE_LANES)
            for k in range(<Py_ssize_t>sizeof(Outputs)):
                sums[k][v] = add_product(values, factors[k], sums[k][v])
        panel += stride
    for k in range(<Py_ssize_t>sizeof(Outputs)):
        for v in range(4):
            place = out + k * stride + v * WIDE_LANES
            store_doubles(place, load_doubles(place) + sums[k][v])
    ahead[0] = wanted


cdef inline void sum_strip(
    const double* panel,
    Py_ssize_t count,
    Py_ssize_t stride,
    const double* residuals,
    double* out,
    Ahead* ahead,
) noexcept nogil:
    """One vector of one output, in four chains so that they hide each other's latency."""
    cdef vdouble[4] sums
    cdef Py_ssize_t i, chain
    for chain in range(4):
        sums[chain] = splat_doubles(0)
    for i in range(0, count, 4):
        fetch_line(ahead)
        for chain in range(4):
            sums[chain] = add_product(
                load_doubles(panel), splat_doubles(residuals[i + chain]), sums[chain]
            )
            panel += stride
    store_doubles(out, load_doubles(out) + ((sums[0] + sums[1]) + (sums[2] + sums[3])))


cdef inline void add_gradient(
    const double* panel,
    Py_ssize_t count,
    Py_ssize_t stride,
    const double* residuals,
    Py_ssize_t outputs,
    double* gradient,
    Ahead* ahead,
) noexcept nogil:
    """Add residuals @ panel to the gradient. Residuals past `count` must be zero."""
    cdef Py_ssize_t j = 0, k
    cdef const double* part
    cdef double* out
    while j + 4 * WIDE_LANES <= stride:
        k = 0
        while k < outputs:
            part, out = residuals + k * PANEL, gradient + k * stride + j
            if outputs - k == 1:
                sum_tile(<One*>NULL, panel + j, count, stride, part, out, ahead)
                k += 1
            elif outputs - k == 2 or outputs - k == 4:
                sum_tile(<Two*>NULL, panel + j, count, stride, part, out, ahead)
                k += 2
            else:
                sum_tile(<Three*>NULL, panel + j, count, stride, part, out, ahead)
                k += 3
        j += 4 * WIDE_LANES
    while j < stride:
        for k in range(outputs):
            part, out = residuals + k * PANEL, gradient + k * stride + j
            sum_strip(panel + j, count, stride, part, out, ahead)
        j += WIDE_LANES


cdef inline void read_scores(
    const double* by_row, Py_ssize_t count, Py_ssize_t outputs, double* scores
) noexcept nogil:
    cdef Py_ssize_t i, k
    for k in range(outputs):
        for i in range(count):
            scores[k * PANEL + i] = by_row[i * outputs + k]
        for i in range(count, PANEL):
            scores[k * PANEL + i] = 0


cdef inline void write_scores(
    const double* scores, Py_ssize_t count, Py_ssize_t outputs, real* by_row
) noexcept nogil:
    cdef Py_ssize_t i, k
    if outputs < 4:
        for k in range(outputs):
            for i in range(count):
                by_row[i * outputs + k] = <real>scores[k * PANEL + i]
    else:
        for i in range(count):
            for k in range(outputs):
                by_row[i * outputs + k] = <real>scores[k * PANEL + i]
