from libc.stdint cimport int64_t


cdef struct Line:
    const char* first
    Py_ssize_t stride
    int kind


cdef struct Grid:
    const Line* columns
    const int64_t* chosen  # the rows in use, or NULL for all
    Py_ssize_t count
    Py_ssize_t width


cdef class Source:
    cdef Grid grid
    cdef tuple buffers


cdef void read_values(
    const Grid* grid, Py_ssize_t column, Py_ssize_t start, Py_ssize_t count, double* out
) noexcept nogil
