"""The reference distance, by which every neighbour is decided.

It takes float64 differences and sums them in the order of folds.pxd, with no fused
multiply-add. So it has the same bits at every CPU level, and for float32, float64 and
CSR copies of the same values. Where squares or powers would overflow or underflow, it
rescales: it is accurate at every magnitude.
"""

from libc.math cimport INFINITY, asin, cos, fabs, pow, sin, sqrt

from mlfast._kernels.distance.folds cimport (
    Absolute, Largest, Length, Power, Product, Square, Terms, fold, fold_and_fetch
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
from mlfast._kernels.distance.sparse_folds cimport (
    Entries, align, entries, scatter, sparse_fold, sparse_product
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
    return 5 * span(queries, rows)


cdef Ruler make_ruler(
    const Space* space, const Rows* queries, const Rows* rows, double* scratch
) noexcept nogil:
    cdef double values = row_start(rows, rows.count) / <double>max(rows.count, 1)
    # Rows that a screen picks lie anywhere: in a large table, memory sets the pace.
    cdef double size = values * rows.count * value_bytes(rows)
    cdef double per_byte = 0.06 if size < 1e6 else 0.11 if size < 2e7 else 0.2
    cdef double per_value = 12 if rows.starts else max(per_byte * value_bytes(rows), 0.4)
    if space.kind == COSINE or space.kind == MINKOWSKI:
        per_value *= 1.5 if space.p == <int>min(space.p, 64) else 16
    if space.kind == PRECOMPUTED:
        per_value = 0
    return Ruler(space, queries, rows, scratch, NULL, 25 + per_value * values)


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


cdef inline double plain_cosine(double product, double a_square, double b_square) noexcept nogil:
    """The textbook formula, or -1 where it is not accurate."""
    if not (1e-140 < a_square < 1e140 and 1e-140 < b_square < 1e140):
        return -1
    cdef double distance = 1 - product / sqrt(a_square * b_square)
    return min(distance, 2) if distance >= NEARLY_PARALLEL else -1


cdef double careful_cosine(
    const double* a, const real* b, Py_ssize_t width, double* spare
) noexcept nogil:
    cdef double* other = spare + width
    cdef Py_ssize_t j
    cdef double distance
    for j in range(width):
        other[j] = b[j]
    normalize(a, width, spare)
    normalize(other, width, other)
    distance = 1 - fold(<Product*>NULL, spare, other, width, NULL)
    if distance >= NEARLY_PARALLEL:
        return min(distance, 2)
    return fold(<Square*>NULL, spare, other, width, NULL) / 2


cdef inline double haversine(const double* a, double a_cos, const real* b) noexcept nogil:
    cdef double north = sin((a[0] - b[0]) / 2), east = sin((a[1] - b[1]) / 2)
    cdef double rings = a_cos * cos(b[0])
    if rings < 0:  # one is past a pole, and the sum would cancel: reflect it back
        north, east, rings = cos((a[0] + b[0]) / 2), cos((a[1] - b[1]) / 2), -rings
    return 2 * asin(sqrt(min(north * north + rings * east * east, 1)))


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
        of_query = fold(<Length*>NULL, a, a, width, NULL)
        if of_query == 0 and not normalize(a, width, spare):
            for i in range(count):
                distances_out[i] = 1
            return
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
            total = plain_cosine(
                fold_and_fetch(<Product*>NULL, a, b, width, NULL, upcoming),
                of_query,
                fold(<Length*>NULL, a, b, width, NULL),
            )
            if total < 0:
                total = careful_cosine(a, b, width, spare)
        else:
            total = haversine(a, of_query, b)
        if space.kind == EUCLIDEAN or space.kind == MINKOWSKI:
            total = (
                root(space, total) if TINY < total < HUGE
                else rescaled_minkowski(space, a, b, width, spare)
            )
        distances_out[i] = total


cdef void measure_sparse(
    const Ruler* ruler, Py_ssize_t query, const int32_t* numbers, Py_ssize_t count,
    double* distances_out,
) noexcept nogil:
    """The common metrics have folds of their own; the rest go by way of dense rows."""
    cdef const Space* space = ruler.space
    cdef Py_ssize_t i, width, size = span(ruler.queries, ruler.rows)
    cdef double* a = ruler.scratch
    cdef double* b = a + size
    cdef Entries left = entries(ruler.queries, query, b + size), right
    cdef double total, a_square = 0
    cdef int32_t first = 0
    if ruler.spread:
        a_square = sparse_product(left, left.values, False)
        scatter(left, ruler.spread, 1)
    for i in range(count):
        right, total = entries(ruler.rows, numbers[i], b + 2 * size), -1
        if ruler.spread:
            total = plain_cosine(
                sparse_product(right, ruler.spread, True),
                a_square,
                sparse_product(right, right.values, False),
            )
        elif space.kind == MANHATTAN:
            total = sparse_fold(<Absolute*>NULL, left, right)
        elif space.kind == EUCLIDEAN or space.kind == SQEUCLIDEAN:
            total = sparse_fold(<Square*>NULL, left, right)
            if space.kind == EUCLIDEAN:
                total = sqrt(total) if TINY < total < HUGE else -1
        distances_out[i] = total
        if total < 0:
            width = align(left, right, a, b)
            measure_dense(space, a, b, width, &first, 1, b + 2 * size, distances_out + i)
    if ruler.spread:
        scatter(left, ruler.spread, 0)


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
    cdef Py_ssize_t i, width = rows.width
    cdef double* a = ruler.scratch
    cdef double* spare = a + width
    if space.kind == PRECOMPUTED:
        for i in range(count):
            distances_out[i] = fabs(value_at(ruler.queries, query * width + numbers[i]))
    elif rows.starts:
        measure_sparse(ruler, query, numbers, count, distances_out)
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
