from libc.stdint cimport int32_t, int64_t


cdef struct Rows:
    const void* values  # row-major, or the stored entries of a CSR matrix
    bint single  # float32, not float64
    Py_ssize_t count
    Py_ssize_t width
    const int64_t* starts  # NULL for dense rows
    const int32_t* columns
    Py_ssize_t longest  # the most values that one row stores


cdef class Table:
    cdef Rows rows
    cdef object buffers


# Of a C-contiguous array, which the caller keeps alive.
cdef const void* address_of(values) except? NULL


cdef inline Py_ssize_t value_bytes(const Rows* rows) noexcept nogil:
    return 4 if rows.single else 8


cdef inline Py_ssize_t row_start(const Rows* rows, Py_ssize_t row) noexcept nogil:
    return rows.starts[row] if rows.starts else row * rows.width


cdef inline const void* row_values(const Rows* rows, Py_ssize_t row) noexcept nogil:
    return <const char*>rows.values + row_start(rows, row) * value_bytes(rows)


cdef inline double value_at(const Rows* rows, Py_ssize_t offset) noexcept nogil:
    if rows.single:
        return (<const float*>rows.values)[offset]
    return (<const double*>rows.values)[offset]


cdef inline const double* as_doubles(
    const Rows* rows, Py_ssize_t row, double* spare
) noexcept nogil:
    """A row's stored values: where they lie if they are float64, else in `spare`."""
    cdef const void* values = row_values(rows, row)
    cdef Py_ssize_t j
    if not rows.single:
        return <const double*>values
    for j in range(row_start(rows, row + 1) - row_start(rows, row)):
        spare[j] = (<const float*>values)[j]
    return spare


cdef inline Py_ssize_t sampled(
    Py_ssize_t draw, Py_ssize_t draws, Py_ssize_t count
) noexcept nogil:
    """One position from each of `draws` equal strata, jittered against periodic data."""
    cdef Py_ssize_t start = draw * count // draws, end = (draw + 1) * count // draws
    cdef unsigned long long jitter = <unsigned>(draw * 2654435761ULL)
    return start + <Py_ssize_t>(jitter * (end - start) >> 32)
