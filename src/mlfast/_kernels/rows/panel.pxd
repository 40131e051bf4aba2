from mlfast._kernels.runtime.simd cimport prefetch

cdef enum:
    PANEL = 32  # rows; a multiple of every vector length
    LINE = 64  # bytes in a cache line


cdef struct Layout:
    const char* data
    Py_ssize_t count, width
    Py_ssize_t row_step, column_step  # in values
    bint single  # float32, not float64
    const double* shift  # for each column, or with `shifts_rows` for each row
    bint shifts_rows
    bint binarize
    double threshold


cdef class Rows:
    cdef Layout layout
    cdef object owners


cdef class Slots:
    cdef void* memory
    cdef double* first
    cdef Py_ssize_t count, size

    cdef void add_up(self) noexcept


cdef Slots new_slots(Py_ssize_t count, Py_ssize_t size)
cdef Py_ssize_t panel_stride(Py_ssize_t width) noexcept nogil
cdef Py_ssize_t rows_per_task(
    Py_ssize_t count, Py_ssize_t row_cost, Py_ssize_t least
) noexcept nogil
cdef void load_panel(
    const Layout* layout,
    const Py_ssize_t* chosen,
    Py_ssize_t first,
    Py_ssize_t count,
    double* out,
    Py_ssize_t stride,
) noexcept nogil


cdef inline Py_ssize_t round_up(Py_ssize_t size, Py_ssize_t unit) noexcept nogil:
    return (size + unit - 1) // unit * unit


# The memory of the next panel, requested a little at a time while this one is worked on.
cdef struct Ahead:
    const char* next
    const char* end


cdef inline Ahead rows_ahead(
    const Layout* layout, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t size = layout.width * (4 if layout.single else 8)
    cdef Ahead ahead
    ahead.next = ahead.end = layout.data
    if layout.column_step == 1 and layout.row_step == layout.width and first < layout.count:
        ahead.next += first * size
        ahead.end += min(first + count, layout.count) * size
    return ahead


cdef inline void fetch_line(Ahead* ahead) noexcept nogil:
    if ahead.next < ahead.end:
        prefetch(ahead.next)
        ahead.next += LINE
