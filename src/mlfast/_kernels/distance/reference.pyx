"""The reference distance, by which every neighbour is decided.

It takes float64 differences and sums them in the order of folds.pxd, with no fused
multiply-add. So it has the same bits at every CPU level, and for float32, float64 and
CSR copies of the same values. Where squares or powers would overflow or underflow, it
rescales: it is accurate at every magnitude.
"""

from libc.math cimport INFINITY, asin, cos, fabs, pow, sin, sqrt
from libc.string cimport memset

from mlfast._kernels.distance.folds cimport (
    Absolute, Largest, Power, Product, Square, Terms, fold, fold_and_fetch
)
from mlfast._kernels.distance.metric cimport (
    CHEBYSHEV,
    COSINE,
    EUCLIDEAN,
    HAVERSINE,
    MANHATTAN,
    MINKOWSKI,
    PRECOMPUTED,
    SQEUCLIDEAN,
    normalize,
)
from mlfast._kernels.distance.table cimport (
    as_doubles, row_start, value_at, value_bytes
)
from mlfast._kernels.runtime.simd cimport prefetch, real

# Sums between these have lost nothing to underflow or overflow.
cdef double TINY = 1e-280
cdef double HUGE = 1e300
# Below this, 1 - cos cancels, and the chord between the unit vectors is used.
cdef double NEARLY_PARALLEL = 1e-4


cdef inline Py_ssize_t span(const Rows* queries, const Rows* rows) noexcept nogil:
    """The most columns that one comparison covers."""
    return min(rows.width, 8 * (queries.longest + rows.longest)) + 8


cdef Py_ssize_t ruler_doubles(const Rows* queries, const Rows* rows) noexcept nogil:
    return 4 * span(queries, rows)


cdef Ruler make_ruler(
    const Space* space, const Rows* queries, const Rows* rows, double* scratch
) noexcept nogil:
    cdef double values = row_start(rows, rows.count) / <double>max(rows.count, 1)
    # Rows that a screen picks lie anywhere: in a large table, memory sets the pace.
    cdef double size = values * rows.count * value_bytes(rows)
    cdef double per_byte = 0.06 if size < 1e6 else 0.11 if size < 2e7 else 0.2
    cdef double per_value = 25 if rows.starts else max(per_byte * value_bytes(rows), 0.4)
    if space.kind == COSINE or space.kind == MINKOWSKI:
        per_value *= 1.5 if space.p == <int>min(space.p, 64) else 16
    if space.kind == PRECOMPUTED:
        per_value = 0
    return Ruler(space, queries, rows, scratch, 25 + per_value * values)


cdef inline double root(const Space* space, double total) noexcept nogil:
    return sqrt(total) if space.p == 2 else pow(total, 1 / space.p)


cdef double rescaled_minkowski(
    const Space* space, const double* a, const real* b, Py_ssize_t width, double* spare
) noexcept nogil:
    cdef Terms terms = Terms(space.p, space.weights)
    cdef double largest = 0
    cdef Py_ssize_t j
    if fold(<Largest*>NULL, a, b, width, &terms) == 0:
        return 0
    for j in range(width):
        spare[j] = fabs(a[j] - b[j]) if not space.weights or space.weights[j] else 0
        largest = max(largest, spare[j])
    if largest == INFINITY:
        return largest
    for j in range(width):
        spare[j], spare[width + j] = spare[j] / largest, 0
    return largest * root(space, fold(<Power*>NULL, spare, spare + width, width, &terms))


cdef double cosine(
    const double* a, double a_square, const real* b, Py_ssize_t width, double* spare
) noexcept nogil:
    cdef double* other = spare + width
    cdef Py_ssize_t j
    for j in range(width):
        other[j] = b[j]
    cdef double b_square = fold(<Product*>NULL, other, other, width, NULL), distance
    if 1e-140 < a_square < 1e140 and 1e-140 < b_square < 1e140:
        distance = fold(<Product*>NULL, a, other, width, NULL)
        distance = 1 - distance / sqrt(a_square * b_square)
        if distance >= NEARLY_PARALLEL:
            return min(distance, 2)
    normalize(a, width, spare)
    normalize(other, width, other)
    distance = 1 - fold(<Product*>NULL, spare, other, width, NULL)
    if distance >= NEARLY_PARALLEL:
        return min(distance, 2)
    return fold(<Square*>NULL, spare, other, width, NULL) / 2


cdef inline double haversine(const double* a, double a_cos, const real* b) noexcept nogil:
    cdef double north = sin((a[0] - b[0]) / 2), east = sin((a[1] - b[1]) / 2)
    cdef double square = north * north + a_cos * cos(b[0]) * east * east
    return 2 * asin(sqrt(min(max(square, 0), 1)))


cdef void measure_dense(
    const Space* space,
    const double* a,
    const real* values,
    Py_ssize_t width,
    const int32_t* numbers,
    Py_ssize_t count,
    double* spare,
    double* distances_out,
) noexcept nogil:
    cdef Terms terms = Terms(space.p, space.weights)
    cdef const real* b
    cdef double total, of_query = 0
    cdef const real* upcoming
    cdef Py_ssize_t i, lead = 4 if width < 64 else 2 if width < 256 else 1
    if space.kind == EUCLIDEAN and (width == 2 or width == 3):
        # Maps and point clouds, where a loop over columns would cost more than they do.
        for i in range(count):
            b = values + numbers[i] * width
            if width == 2:
                total = fold(<Square*>NULL, a, b, 2, NULL)
            else:
                total = fold(<Square*>NULL, a, b, 3, NULL)
            distances_out[i] = sqrt(total)
            if not TINY < total < HUGE and (
                a[0] != b[0] or a[1] != b[1] or a[width - 1] != b[width - 1]
            ):
                distances_out[i] = rescaled_minkowski(space, a, b, width, spare)
        return
    if space.kind == COSINE:
        of_query = fold(<Product*>NULL, a, a, width, NULL)
    elif space.kind == HAVERSINE:
        of_query = cos(a[0])
    for i in range(count):
        b = values + numbers[i] * width
        upcoming = values + numbers[min(i + lead, count - 1)] * width
        prefetch(upcoming + width - 1)
        if space.kind == EUCLIDEAN or space.kind == SQEUCLIDEAN:
            total = fold_and_fetch(<Square*>NULL, a, b, width, NULL, upcoming)
        elif space.kind == MANHATTAN:
            total = fold_and_fetch(<Absolute*>NULL, a, b, width, NULL, upcoming)
        elif space.kind == CHEBYSHEV:
            total = fold(<Largest*>NULL, a, b, width, &terms)
        elif space.kind == MINKOWSKI:
            total = fold(<Power*>NULL, a, b, width, &terms)
        elif space.kind == COSINE:
            total = cosine(a, of_query, b, width, spare)
        else:
            total = haversine(a, of_query, b)
        if space.kind == EUCLIDEAN or space.kind == MINKOWSKI:
            total = (
                root(space, total) if TINY < total < HUGE
                else rescaled_minkowski(space, a, b, width, spare)
            )
        distances_out[i] = total


cdef Py_ssize_t align(
    const Ruler* ruler, Py_ssize_t query, Py_ssize_t row, double* a_out, double* b_out
) noexcept nogil:
    """Turn two CSR rows into short dense ones with the same folds. Returns their width.

    Zeros change no sum, so it is enough that each column stays in its running sum, and
    in order.
    """
    cdef const Rows* left = ruler.queries
    cdef const Rows* right = ruler.rows
    cdef Py_ssize_t i = left.starts[query], i_end = left.starts[query + 1]
    cdef Py_ssize_t j = right.starts[row], j_end = right.starts[row + 1]
    cdef Py_ssize_t column, i_column, j_column, slot, width = 0
    cdef Py_ssize_t[8] slots
    for slot in range(8):
        slots[slot] = slot
    while i < i_end or j < j_end:
        i_column = left.columns[i] if i < i_end else right.width
        j_column = right.columns[j] if j < j_end else right.width
        column = min(i_column, j_column)
        if column < right.width & ~7:
            slot = slots[column & 7]
            slots[column & 7] += 8
            if slot >= width:
                memset(a_out + width, 0, 8 * sizeof(double))
                memset(b_out + width, 0, 8 * sizeof(double))
                width += 8
        else:
            slot = width
            width += 1
        a_out[slot] = value_at(left, i) if i_column == column else 0
        b_out[slot] = value_at(right, j) if j_column == column else 0
        i += i_column == column
        j += j_column == column
    return width


cdef void measure(
    const Ruler* ruler,
    Py_ssize_t query,
    const int32_t* numbers,
    Py_ssize_t count,
    double* distances_out,
) noexcept nogil:
    """Write the distances from one query to the rows with these numbers."""
    cdef const Space* space = ruler.space
    cdef const Rows* rows = ruler.rows
    cdef Py_ssize_t i, width = rows.width, size = span(ruler.queries, rows)
    cdef double* a = ruler.scratch
    cdef double* b = a + size
    cdef double* spare = b + size
    cdef int32_t first = 0
    if space.kind == PRECOMPUTED:
        for i in range(count):
            distances_out[i] = fabs(value_at(ruler.queries, query * width + numbers[i]))
    elif rows.starts:
        for i in range(count):
            width = align(ruler, query, numbers[i], a, b)
            measure_dense(space, a, b, width, &first, 1, spare, distances_out + i)
    elif rows.single:
        measure_dense(
            space, as_doubles(ruler.queries, query, a), <const float*>rows.values, width,
            numbers, count, spare, distances_out,
        )
    else:
        measure_dense(
            space, as_doubles(ruler.queries, query, a), <const double*>rows.values, width,
            numbers, count, spare, distances_out,
        )
