"""Centres and scales points, and turns them into columns of LANES rows.

The frame comes from a sample and shrugs off outliers. A poor one costs time and never
an answer: screens bound the error of whatever they store.
"""

from libc.math cimport INFINITY

from mlfast._kernels.distance.folds cimport Largest, Terms, fold
from mlfast._kernels.distance.metric cimport embed
from mlfast._kernels.distance.table cimport row_values, sampled
from mlfast._kernels.runtime.simd cimport (
    LANES,
    WIDE_LANES,
    gather_doubles,
    load_as_doubles,
    load_doubles,
    max_floats,
    min_floats,
    narrow,
    real,
    splat_doubles,
    splat_floats,
    store_floats,
    transpose,
    vdouble,
    vfloat,
)


cdef double typical(const double* sizes, Py_ssize_t count, double share) noexcept nogil:
    """The size that about `share` of a few sizes stay within, and never 0."""
    cdef Py_ssize_t i, _, n_above = 0, most_above = <Py_ssize_t>((1 - share) * count)
    cdef double size = INFINITY, next_size
    while n_above <= most_above:  # step down from the largest
        next_size = 0
        for i in range(count):
            next_size = max(next_size, sizes[i] if sizes[i] < size else 0)
        if next_size == 0:
            break
        size, n_above = next_size, 0
        for i in range(count):
            n_above += sizes[i] >= size
    return min(max(size, 1e-290), 1e290) if size < INFINITY else 1


cdef void centre_sample(
    const Space* space,
    const Rows* rows,
    const int32_t* numbers,
    Py_ssize_t count,
    Py_ssize_t draws,
    double* centre_out,
    double* sample_out,
    double* sizes_out,
) noexcept nogil:
    """Draw points of the rows `numbers` (NULL: all), and subtract their trimmed mean.

    `sample_out` holds draws + 1 points. A point's size is its largest coordinate.
    """
    cdef Py_ssize_t i, j, row, n_kept = 0, width = space.width
    cdef double* pivot = sample_out + draws * width
    cdef double* point
    cdef double a, b, c
    cdef Terms plain = Terms(INFINITY, NULL)
    for i in range(draws):
        row = sampled(i, draws, count)
        embed(space, rows, numbers[row] if numbers else row, False, sample_out + i * width)
    for j in range(width):
        a, b = sample_out[j], sample_out[draws // 3 * width + j]
        c = sample_out[2 * draws // 3 * width + j]
        pivot[j], centre_out[j] = max(min(a, b), min(max(a, b), c)), 0
    for i in range(draws):
        sizes_out[i] = fold(<Largest*>NULL, pivot, sample_out + i * width, width, &plain)
    cdef double ordinary = typical(sizes_out, draws, 0.9)
    for i in range(draws):
        if sizes_out[i] <= ordinary:
            point = sample_out + i * width
            n_kept += 1
            for j in range(width):
                centre_out[j] += point[j] - pivot[j]
    for j in range(width):
        centre_out[j] = clamp(pivot[j] + centre_out[j] / max(n_kept, 1), 1e300)
    for i in range(draws):
        point = sample_out + i * width
        sizes_out[i] = fold(<Largest*>NULL, centre_out, point, width, &plain)
        for j in range(width):
            point[j] -= centre_out[j]


cdef inline bint locate(
    const Placement* placement, const int32_t* numbers, const void** points_out
) noexcept nogil:
    """Find LANES rows' points. Returns whether they are float32."""
    cdef const Space* space = placement.space
    cdef double* point
    cdef Py_ssize_t lane
    for lane in range(LANES):
        if not space.embeds:
            points_out[lane] = row_values(placement.rows, numbers[lane])
        elif lane and numbers[lane] == numbers[lane - 1]:
            points_out[lane] = points_out[lane - 1]
        else:
            points_out[lane] = point = placement.spare + lane * space.width
            embed(space, placement.rows, numbers[lane], placement.are_queries, point)
    return placement.rows.single and not space.embeds


cdef inline void transpose_points(
    const real** points, const Frame* frame, Py_ssize_t width, float* out, Py_ssize_t stride
) noexcept nogil:
    cdef vfloat[LANES] square
    cdef vfloat far = splat_floats(1e30)
    cdef vdouble low, high, scale = splat_doubles(frame.scale)
    cdef Py_ssize_t j = 0, lane, first
    while j < width and width >= LANES:
        first = min(j, width - LANES)  # the last square may overlap the one before
        low = load_doubles(frame.centre + first)
        high = load_doubles(frame.centre + first + WIDE_LANES)
        for lane in range(LANES):
            square[lane] = narrow(
                (load_as_doubles(points[lane] + first) - low) * scale,
                (load_as_doubles(points[lane] + first + WIDE_LANES) - high) * scale,
            )
        transpose(square)
        for lane in range(LANES):
            store_floats(
                out + (first + lane) * stride, max_floats(min_floats(square[lane], far), -far)
            )
        j += LANES
    for j in range(j, width):
        low = splat_doubles(frame.centre[j])
        square[0] = narrow(
            (gather_doubles(points, j) - low) * scale,
            (gather_doubles(points + WIDE_LANES, j) - low) * scale,
        )
        store_floats(out + j * stride, max_floats(min_floats(square[0], far), -far))


cdef void place_floats(
    const Placement* placement, const int32_t* numbers, float* out, Py_ssize_t stride
) noexcept nogil:
    """Write coordinate j of LANES rows at out[j * stride], clamped to 1e30."""
    cdef const void* points[LANES]
    cdef Py_ssize_t width = placement.space.width
    if locate(placement, numbers, points):
        transpose_points(<const float**>points, placement.frame, width, out, stride)
    else:
        transpose_points(<const double**>points, placement.frame, width, out, stride)


cdef void place_doubles(
    const Placement* placement, const int32_t* numbers, double* out, Py_ssize_t stride
) noexcept nogil:
    """As `place_floats`, clamped to 1e300."""
    cdef const void* points[LANES]
    cdef const Frame* frame = placement.frame
    cdef bint single = locate(placement, numbers, points)
    cdef Py_ssize_t j, lane
    cdef double value
    for j in range(placement.space.width):
        for lane in range(LANES):
            value = (
                (<const float*>points[lane])[j] if single
                else (<const double*>points[lane])[j]
            )
            out[j * stride + lane] = clamp((value - frame.centre[j]) * frame.scale, 1e300)
