from libc.stdint cimport int32_t, uint16_t, uint32_t

from mlfast._kernels.distance.table cimport Rows

cdef enum:
    ROW_MASK = 0x7FFFFFFF


# A bin is a run of the sorted rows that holds all copies of its values.
cdef struct Sorted:
    uint32_t* order  # rows by value; the top bit marks the first row of each value
    uint16_t* codes  # each row's bin
    int32_t* starts  # of the bins in `order`, and its end
    unsigned char* is_mixed  # whether a bin holds several values
    Py_ssize_t bins
    Py_ssize_t common  # a bin of one value that holds most rows, or -1


cdef class Presorted:
    cdef Rows rows
    cdef Sorted* columns
    cdef tuple buffers
