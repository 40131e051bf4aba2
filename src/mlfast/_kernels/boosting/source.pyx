"""Dense columns of any real type and any strides, read where they lie."""

import numpy as np

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int8_t, int16_t, int32_t, uint8_t, uint16_t, uint32_t, uint64_t

from mlfast._kernels.distance.table cimport address_of

KINDS = {
    np.dtype(name): kind
    for kind, names in enumerate(["f8", "f4", "u1 ?", "i1", "u2", "i2", "u4", "i4", "u8", "i8"])
    for name in names.split()
}

ctypedef fused number:
    double
    float
    uint8_t
    int8_t
    uint16_t
    int16_t
    uint32_t
    int32_t
    uint64_t
    int64_t


cdef inline void read(
    const number* first,
    Py_ssize_t stride,
    const int64_t* chosen,
    Py_ssize_t start,
    Py_ssize_t count,
    double* out,
) noexcept nogil:
    cdef Py_ssize_t i
    if chosen:
        for i in range(count):
            out[i] = (<const number*>(<const char*>first + chosen[start + i] * stride))[0]
    else:
        for i in range(count):
            out[i] = (<const number*>(<const char*>first + (start + i) * stride))[0]


cdef void read_values(
    const Grid* grid, Py_ssize_t column, Py_ssize_t start, Py_ssize_t count, double* out
) noexcept nogil:
    cdef Line line = grid.columns[column]
    if line.kind == 0:
        read(<const double*>line.first, line.stride, grid.chosen, start, count, out)
    elif line.kind == 1:
        read(<const float*>line.first, line.stride, grid.chosen, start, count, out)
    elif line.kind == 2:
        read(<const uint8_t*>line.first, line.stride, grid.chosen, start, count, out)
    elif line.kind == 3:
        read(<const int8_t*>line.first, line.stride, grid.chosen, start, count, out)
    elif line.kind == 4:
        read(<const uint16_t*>line.first, line.stride, grid.chosen, start, count, out)
    elif line.kind == 5:
        read(<const int16_t*>line.first, line.stride, grid.chosen, start, count, out)
    elif line.kind == 6:
        read(<const uint32_t*>line.first, line.stride, grid.chosen, start, count, out)
    elif line.kind == 7:
        read(<const int32_t*>line.first, line.stride, grid.chosen, start, count, out)
    elif line.kind == 8:
        read(<const uint64_t*>line.first, line.stride, grid.chosen, start, count, out)
    else:
        read(<const int64_t*>line.first, line.stride, grid.chosen, start, count, out)


cdef int describe(array, Line* out) except -1:
    """Write a line for each column of an array of one or two dimensions."""
    cdef Py_buffer view
    cdef Py_ssize_t j
    cdef int kind = KINDS[array.dtype]
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    out[0] = Line(<const char*>view.buf, view.strides[0], kind)
    for j in range(1, view.shape[1] if view.ndim == 2 else 1):
        out[j] = Line(out[0].first + j * view.strides[1], view.strides[0], kind)
    PyBuffer_Release(&view)
    return 0


cdef class Source:
    """Takes an aligned 2-D array of one of the `KINDS`, or a list of such columns.

    `chosen` is a contiguous int64 array of the rows to use.
    """

    def __init__(self, columns, chosen=None):
        cdef Py_ssize_t j
        if isinstance(columns, list):
            self.grid.count, self.grid.width = len(columns[0]), len(columns)
        else:
            self.grid.count, self.grid.width = columns.shape
        memory = np.empty(self.grid.width * sizeof(Line), np.uint8)
        cdef Line* lines = <Line*>address_of(memory)
        self.buffers, self.grid.columns = (columns, chosen, memory), lines
        if isinstance(columns, list):
            for j in range(self.grid.width):
                describe(columns[j], lines + j)
        else:
            describe(columns, lines)
        if chosen is not None:
            self.grid.chosen, self.grid.count = <const int64_t*>address_of(chosen), len(chosen)
