# The folds of folds.pxd for CSR rows, with the same bits: zeros change no sum, so it is
# enough that each column goes to its own running sum, and in order.

from libc.stdint cimport int32_t
from libc.string cimport memset

from mlfast._kernels.distance.folds cimport Term, add_column, pairwise
from mlfast._kernels.distance.table cimport Rows, as_doubles


cdef struct Entries:
    const int32_t* columns
    const double* values
    Py_ssize_t count
    Py_ssize_t n_summed  # those in the running sums; the rest are in the last columns


cdef struct Merged:
    int32_t column
    double a, b


cdef inline Entries entries(const Rows* rows, Py_ssize_t row, double* spare) noexcept nogil:
    cdef const int32_t* columns = rows.columns + rows.starts[row]
    cdef Py_ssize_t count = rows.starts[row + 1] - rows.starts[row], n_summed = count
    while n_summed and columns[n_summed - 1] >= rows.width & ~7:
        n_summed -= 1
    return Entries(columns, as_doubles(rows, row, spare), count, n_summed)


cdef inline Merged take_next(
    Entries left, Py_ssize_t* i, Entries right, Py_ssize_t* j, bint summed
) noexcept nogil:
    """Step to the next column of either row, among the summed ones or the last."""
    cdef bint in_left = i[0] < (left.n_summed if summed else left.count)
    cdef bint in_right = j[0] < (right.n_summed if summed else right.count)
    if in_left and in_right:
        in_left = left.columns[i[0]] <= right.columns[j[0]]
        in_right = right.columns[j[0]] <= left.columns[i[0]]
    cdef Merged merged = Merged(
        left.columns[i[0]] if in_left else right.columns[j[0]],
        left.values[i[0]] if in_left else 0,
        right.values[j[0]] if in_right else 0,
    )
    i[0], j[0] = i[0] + in_left, j[0] + in_right
    return merged


cdef inline double sparse_fold(const Term* term, Entries left, Entries right) noexcept nogil:
    cdef double[8] sums = [0, 0, 0, 0, 0, 0, 0, 0]
    cdef Py_ssize_t i = 0, j = 0, lane
    cdef bint in_left, in_right
    cdef Merged merged
    while i < left.n_summed and j < right.n_summed:  # the bulk, with no branch on data
        in_left, in_right = left.columns[i] <= right.columns[j], right.columns[j] <= left.columns[i]
        lane = min(left.columns[i], right.columns[j]) & 7
        sums[lane] = add_column(
            term, sums[lane], left.values[i] * in_left, right.values[j] * in_right, NULL, 0
        )
        i, j = i + in_left, j + in_right
    for i in range(i, left.n_summed):
        lane = left.columns[i] & 7
        sums[lane] = add_column(term, sums[lane], left.values[i], 0, NULL, 0)
    for j in range(j, right.n_summed):
        lane = right.columns[j] & 7
        sums[lane] = add_column(term, sums[lane], 0, right.values[j], NULL, 0)
    cdef double total = pairwise(sums)
    i, j = left.n_summed, right.n_summed
    while i < left.count or j < right.count:
        merged = take_next(left, &i, right, &j, False)
        total = add_column(term, total, merged.a, merged.b, NULL, 0)
    return total


cdef inline double sparse_product(
    Entries row, const double* other, bint by_column
) noexcept nogil:
    """The product with a dense row, or with values that lie as the row's own do."""
    cdef double[8] sums = [0, 0, 0, 0, 0, 0, 0, 0]
    cdef Py_ssize_t i
    for i in range(row.n_summed):
        sums[row.columns[i] & 7] += row.values[i] * other[row.columns[i] if by_column else i]
    cdef double total = pairwise(sums)
    for i in range(row.n_summed, row.count):
        total += row.values[i] * other[row.columns[i] if by_column else i]
    return total


cdef inline void scatter(Entries row, double* dense, double factor) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(row.count):
        dense[row.columns[i]] = row.values[i] * factor


cdef inline Py_ssize_t align(
    Entries left, Entries right, double* a_out, double* b_out
) noexcept nogil:
    """Turn two rows into short dense ones with the same folds. Returns their width."""
    cdef Py_ssize_t[8] slots = [0, 1, 2, 3, 4, 5, 6, 7]
    cdef Py_ssize_t i = 0, j = 0, slot, width = 0
    cdef Merged merged
    while i < left.n_summed or j < right.n_summed:
        merged = take_next(left, &i, right, &j, True)
        slot = slots[merged.column & 7]
        slots[merged.column & 7] += 8
        if slot >= width:
            memset(a_out + width, 0, 8 * sizeof(double))
            memset(b_out + width, 0, 8 * sizeof(double))
            width += 8
        a_out[slot], b_out[slot] = merged.a, merged.b
    while i < left.count or j < right.count:
        merged = take_next(left, &i, right, &j, False)
        a_out[width], b_out[width] = merged.a, merged.b
        width += 1
    return width
