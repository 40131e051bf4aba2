from libc.stdint cimport int32_t, int64_t


cdef struct Entries:
    const void* values
    bint single
    const int32_t* columns
    const int64_t* starts
    Py_ssize_t count, width


cdef class CompressedRows:
    cdef Entries entries
    cdef object owners


cdef inline double value_at(const Entries* rows, Py_ssize_t entry) noexcept nogil:
    if rows.single:
        return (<const float*>rows.values)[entry]
    return (<const double*>rows.values)[entry]
