"""Dense rows of any layout, read as small panels of shifted float64 values.

Every dense pass loads a few rows into cache through `load_panel` and computes there.
So no pass copies X or knows its dtype and order, and a column's offset is removed
before any product can round it.
"""

from libc.stdlib cimport calloc, free

from mlfast._kernels.runtime.simd cimport (
    WIDE_LANES, below_doubles, choose_doubles, load_as_doubles, load_doubles, prefetch,
    real, splat_doubles, store_doubles, vdouble
)

cdef enum:
    MOST_TASKS = 128
    TASK_COST = 1 << 15  # values touched; about 15 µs


cdef class Rows:
    """A 2-D aligned float array less a shift, or whether it exceeds a threshold."""

    def __cinit__(
        self, values, const double[::1] shift=None, threshold=None, bint shifts_rows=False
    ):
        cdef const float[:, :] singles
        cdef const double[:, :] doubles
        cdef Layout* layout = &self.layout
        cdef Slots zeros = None
        layout.single = values.itemsize == 4
        if layout.single:
            singles = values
            layout.data = <const char*>&singles[0, 0]
            layout.count, layout.width = singles.shape[0], singles.shape[1]
            layout.row_step = singles.strides[0] // 4
            layout.column_step = singles.strides[1] // 4
        else:
            doubles = values
            layout.data = <const char*>&doubles[0, 0]
            layout.count, layout.width = doubles.shape[0], doubles.shape[1]
            layout.row_step = doubles.strides[0] // 8
            layout.column_step = doubles.strides[1] // 8
        if shift is None:
            zeros = new_slots(1, layout.width)
            layout.shift = zeros.first
        elif shift.shape[0] == (layout.count if shifts_rows else layout.width):
            layout.shift, layout.shifts_rows = &shift[0], shifts_rows
        else:
            raise ValueError("The shift does not match the shape of the rows.")
        if threshold is not None:
            layout.binarize, layout.threshold = True, threshold
        self.owners = (values, shift, zeros)


cdef class Slots:
    """Zeroed arrays of doubles, `size` apart, that share no cache line."""

    def __dealloc__(self):
        free(self.memory)

    cdef void add_up(self) noexcept:
        """Add all slots to the first, in an order that threads cannot change."""
        cdef Py_ssize_t slot, i, size = self.size
        cdef double* first = self.first
        for slot in range(1, self.count):
            for i in range(size):
                first[i] += first[slot * size + i]


cdef Slots new_slots(Py_ssize_t count, Py_ssize_t size):
    cdef Slots slots = Slots.__new__(Slots)
    slots.count, slots.size = count, round_up(size, LINE // 8)
    slots.memory = calloc(max(count, 1) * slots.size + LINE // 8, 8)
    if slots.memory == NULL:
        raise MemoryError("mlfast ran out of memory.")
    slots.first = <double*>((<size_t>slots.memory + LINE - 1) // LINE * LINE)
    return slots


cdef Py_ssize_t panel_stride(Py_ssize_t width) noexcept nogil:
    """Whole vectors, but no large power of two, which would crowd a few cache sets."""
    cdef Py_ssize_t stride = round_up(width, WIDE_LANES)
    return stride + LINE // 8 if stride % 64 == 0 else stride


cdef Py_ssize_t rows_per_task(
    Py_ssize_t count, Py_ssize_t row_cost, Py_ssize_t least
) noexcept nogil:
    """Cut rows into equal tasks by the data's size alone, never by the thread count."""
    cdef Py_ssize_t tasks = count // max(least, TASK_COST // (row_cost + 8), 1)
    tasks = min(tasks - tasks % 2, <Py_ssize_t>MOST_TASKS)
    return round_up(count // max(tasks, 1) + 1, PANEL)


cdef void copy_rows(
    const Layout* layout,
    const real* data,
    const Py_ssize_t* starts,
    Py_ssize_t count,
    double* out,
    Py_ssize_t stride,
) noexcept nogil:
    cdef Py_ssize_t i, j, last = layout.width - WIDE_LANES
    cdef const double* shift = layout.shift
    cdef const real* row
    for i in range(count):
        row, j = data + starts[i], 0
        while j < last:
            store_doubles(out + j, load_as_doubles(row + j) - load_doubles(shift + j))
            j += WIDE_LANES
        store_doubles(out + last, load_as_doubles(row + last) - load_doubles(shift + last))
        out += stride


cdef void copy_columns(
    const Layout* layout,
    const real* data,
    const Py_ssize_t* starts,
    const double* row_shifts,
    Py_ssize_t count,
    double* out,
    Py_ssize_t stride,
) noexcept nogil:
    cdef Py_ssize_t i, j, later = 2 * PANEL * layout.row_step
    cdef const real* column
    cdef double shift
    for j in range(layout.width):
        column = data + j * layout.column_step
        # The CPU follows a few columns by itself, but not dozens.
        for i in range(0, count, 8):
            prefetch(column + starts[i] + later)
        if row_shifts != NULL:
            for i in range(count):
                out[i * stride + j] = column[starts[i]] - row_shifts[i]
        else:
            shift = layout.shift[j]
            for i in range(count):
                out[i * stride + j] = column[starts[i]] - shift


cdef void binarize(double* values, Py_ssize_t size, double threshold) noexcept nogil:
    cdef vdouble limit = splat_doubles(threshold), value, zero
    cdef Py_ssize_t i
    for i in range(size // WIDE_LANES):
        value = load_doubles(values + i * WIDE_LANES)
        zero = value - value  # NaN for a value that is not finite, so that it shows
        value = choose_doubles(below_doubles(limit, value), zero + 1.0, zero)
        store_doubles(values + i * WIDE_LANES, value)


cdef void load_panel(
    const Layout* layout,
    const Py_ssize_t* chosen,
    Py_ssize_t first,
    Py_ssize_t count,
    double* out,
    Py_ssize_t stride,
) noexcept nogil:
    """Load up to PANEL rows from `first` on, counting in `chosen` if it is not null.

    What lies between the rows of `out` stays zero.
    """
    cdef Py_ssize_t[PANEL] starts
    cdef Py_ssize_t i
    cdef const double* row_shifts = layout.shift + first if layout.shifts_rows else NULL
    cdef const float* singles = <const float*>layout.data
    cdef const double* doubles = <const double*>layout.data
    for i in range(count):
        starts[i] = (first + i if chosen == NULL else chosen[first + i]) * layout.row_step
    if layout.column_step == 1 and layout.width >= WIDE_LANES and row_shifts == NULL:
        if layout.single:
            copy_rows(layout, singles, starts, count, out, stride)
        else:
            copy_rows(layout, doubles, starts, count, out, stride)
    elif layout.single:
        copy_columns(layout, singles, starts, row_shifts, count, out, stride)
    else:
        copy_columns(layout, doubles, starts, row_shifts, count, out, stride)
    if layout.binarize:
        binarize(out, count * stride, layout.threshold)
