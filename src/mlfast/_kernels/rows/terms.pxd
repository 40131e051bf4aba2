# Scores as sums of a table's rows, each chosen and weighted by one value of a row of X.
#
# The table has a column for each output and is read in place. That suits CSR rows and
# categories, which touch little of it, and rows too few to repay a copy of it in tiles.

from libc.math cimport NAN
from libc.stdint cimport int32_t, int64_t

from mlfast._kernels.rows.panel cimport PANEL
from mlfast._kernels.runtime.simd cimport (
    WIDE_LANES, load_doubles, prefetch, splat_doubles, store_doubles, vdouble
)
from mlfast._kernels.runtime.simd_wide cimport add_product

cdef enum:
    MOST_TERMS = 128


cdef struct Table:
    const double* values
    Py_ssize_t height, outputs


cdef struct Terms:
    const double* rows[MOST_TERMS]
    double[MOST_TERMS] factors


# CSR as a caller holds it, not yet verified.
cdef struct Unverified:
    const void* values
    const void* columns
    const void* starts
    Py_ssize_t entries
    bint single, long_columns, long_starts
    bint binarize, needs_order
    double threshold


cdef inline void add_terms(
    const Terms* terms, Py_ssize_t count, Py_ssize_t outputs, double* scores
) noexcept nogil:
    """Add to one row's scores, which are PANEL apart. Two chains hide the latency."""
    cdef Py_ssize_t k, first, t
    cdef double[WIDE_LANES] lanes
    cdef vdouble even, odd
    if outputs < WIDE_LANES:
        for k in range(outputs):
            scores[k * PANEL] += sum_of_terms(terms, count, k)
        return
    for k from 0 <= k < outputs by WIDE_LANES:
        first = min(k, outputs - WIDE_LANES)  # the last vector overlaps its neighbour
        even = odd = splat_doubles(0)
        for t in range(0, count - 1, 2):
            even = add_term(terms, t, first, even)
            odd = add_term(terms, t + 1, first, odd)
        if count % 2:
            even = add_term(terms, count - 1, first, even)
        store_doubles(lanes, even + odd)
        for t in range(k, first + WIDE_LANES):
            scores[t * PANEL] += lanes[t - first]


cdef inline vdouble add_term(
    const Terms* terms, Py_ssize_t t, Py_ssize_t first, vdouble total
) noexcept nogil:
    return add_product(splat_doubles(terms.factors[t]), load_doubles(terms.rows[t] + first), total)


cdef inline double sum_of_terms(const Terms* terms, Py_ssize_t count, Py_ssize_t k) noexcept nogil:
    cdef double even = 0, odd = 0
    cdef Py_ssize_t t
    for t in range(0, count - 1, 2):
        even += terms.factors[t] * terms.rows[t][k]
        odd += terms.factors[t + 1] * terms.rows[t + 1][k]
    if count % 2:
        even += terms.factors[count - 1] * terms.rows[count - 1][k]
    return even + odd


cdef inline void add_dense_row(
    const Table* table, const double* row, double* scores
) noexcept nogil:
    cdef Terms terms
    cdef Py_ssize_t first, j, count
    for first from 0 <= first < table.height by MOST_TERMS:
        count = 0
        for j in range(first, min(first + MOST_TERMS, table.height)):
            terms.rows[count], terms.factors[count] = table.values + j * table.outputs, row[j]
            count += row[j] != 0
        add_terms(&terms, count, table.outputs, scores)


cdef inline void add_category_row(
    const Table* table,
    const Py_ssize_t* starts,
    const double* row,
    Py_ssize_t width,
    double* scores,
) noexcept nogil:
    """Column j has the table's rows from starts[j] on. An unknown category gives NaN."""
    cdef Terms terms
    cdef Py_ssize_t first, j, t, count, place
    for first from 0 <= first < width by MOST_TERMS:
        count = min(width - first, <Py_ssize_t>MOST_TERMS)
        for t in range(count):
            j = first + t
            if -1 < row[j] < starts[j + 1] - starts[j]:
                place, terms.factors[t] = starts[j] + <Py_ssize_t>row[j], 1
            else:
                place, terms.factors[t] = 0, NAN
            terms.rows[t] = table.values + place * table.outputs
        add_terms(&terms, count, table.outputs, scores)


cdef inline int64_t index_at(const void* indices, bint is_long, Py_ssize_t place) noexcept nogil:
    return (<const int64_t*>indices)[place] if is_long else (<const int32_t*>indices)[place]


cdef inline bint add_sparse_row(
    const Table* table, const Unverified* matrix, Py_ssize_t i, double* scores
) noexcept nogil:
    """Return False if an index is out of range, or out of an order that is needed."""
    cdef Terms terms
    cdef Unverified rows = matrix[0]
    cdef int64_t start = index_at(rows.starts, rows.long_starts, i), column, least = 0
    cdef int64_t end = index_at(rows.starts, rows.long_starts, i + 1)
    cdef Py_ssize_t first, t, count, outputs = table.outputs
    cdef double value
    if not 0 <= start <= end <= rows.entries:
        return False
    for first from start <= first < end by MOST_TERMS:
        count = min(end - first, <Py_ssize_t>MOST_TERMS)
        for t in range(count):
            column = index_at(rows.columns, rows.long_columns, first + t)
            if not least <= column < table.height:
                return False
            if rows.needs_order:
                least = column + 1
            if rows.single:
                value = (<const float*>rows.values)[first + t]
            else:
                value = (<const double*>rows.values)[first + t]
            if rows.binarize:  # NaN for a value that is not finite, so that it shows
                value = value - value + (value > rows.threshold)
            terms.rows[t], terms.factors[t] = table.values + column * outputs, value
            prefetch(terms.rows[t])
            prefetch(terms.rows[t] + outputs - 1)
        add_terms(&terms, count, outputs, scores)
    return True
