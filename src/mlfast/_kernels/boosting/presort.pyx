"""Dense columns sorted once and cut into bins, for the shallow trees of exact boosting.

A split's excess over chance grows with the root of the rows, and a bin's slack with its size.
So bins hold about half that root, which keeps few of them open at any number of rows.
"""

import math

import numpy as np

from libc.stdint cimport uint64_t
from libc.stdlib cimport free
from libc.string cimport memset

from mlfast._kernels.distance.table cimport Table, address_of, value_at
from mlfast._kernels.runtime.mlfast_pool cimport run
from mlfast._kernels.trees.ranking cimport RANKING_WORDS, Column, rank_column


cdef struct Job:
    Rows rows
    Sorted* columns
    Py_ssize_t bin_rows
    uint64_t* scratch


cdef inline Py_ssize_t scratch_words(Py_ssize_t count) noexcept nogil:
    return (2 + RANKING_WORDS) * (count + 1)


cdef void cut_bins(
    Sorted* column, const int32_t* ends, Py_ssize_t distinct, Py_ssize_t bin_rows, uint16_t* bin_of
) noexcept nogil:
    """`ends` tells where each rank, counted from 1, ends in the order."""
    cdef Py_ssize_t rank, size, bins = 0, filled = bin_rows
    column.common = -1
    for rank in range(1, distinct + 1):
        size = ends[rank] - ends[rank - 1]
        column.order[ends[rank - 1]] |= ~<uint32_t>ROW_MASK
        if filled >= bin_rows or size >= bin_rows or distinct <= ends[distinct] // bin_rows:
            column.starts[bins], column.is_mixed[bins], filled = ends[rank - 1], False, 0
            bins += 1
        else:
            column.is_mixed[bins - 1] = True
        if size >= bin_rows and 4 * size > 3 * ends[distinct]:
            column.common = bins - 1
        filled += size
        bin_of[rank] = bins - 1
    column.starts[bins], column.bins = ends[distinct], bins


cdef int sort_column(void* context, Py_ssize_t j, int worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef Sorted* column = job.columns + j
    cdef Py_ssize_t i, count = job.rows.count
    cdef double* values = <double*>(job.scratch + worker * scratch_words(count))
    cdef int32_t* ranks = <int32_t*>(values + count + 1)
    cdef int32_t* ends = <int32_t*>(values + 2 * (count + 1))
    cdef Column ranked
    for i in range(count):
        values[i] = value_at(&job.rows, i * job.rows.width + j)
    if rank_column(&ranked, values, count, ranks, <uint64_t*>ends):
        return -1
    free(ranked.values)
    memset(ends, 0, (ranked.distinct + 2) * sizeof(int32_t))
    for i in range(count):
        ends[ranks[i] + 1] += 1
    for i in range(ranked.distinct):
        ends[i + 1] += ends[i]
    for i in range(count):
        column.order[ends[ranks[i]]] = i
        ends[ranks[i]] += 1
    cut_bins(column, ends, ranked.distinct, job.bin_rows, <uint16_t*>values)
    for i in range(count):
        column.codes[i] = (<uint16_t*>values)[ranks[i]]
    return 0


def rows_in_a_bin(Py_ssize_t count):
    return max(math.isqrt(count) // 2, 4)


cdef class Presorted:
    """Takes clean, dense rows, fewer than 2**24."""

    def __init__(self, matrix, int threads):
        cdef Table table = Table(matrix)
        cdef Py_ssize_t j, count = table.rows.count, width = table.rows.width
        cdef Job job = Job(table.rows, NULL, rows_in_a_bin(count), NULL)
        # Any two neighbouring bins hold a bin's rows between them.
        cdef Py_ssize_t room = 2 * (count // job.bin_rows) + 4
        self.buffers = _table, columns, order, codes, starts, is_mixed = (
            table,
            np.empty(width * sizeof(Sorted), np.uint8),
            np.empty((width, count), np.uint32),
            np.empty((width, count), np.uint16),
            np.empty((width, room), np.int32),
            np.empty((width, room), np.uint8),
        )
        cdef Sorted first = Sorted(
            <uint32_t*>address_of(order),
            <uint16_t*>address_of(codes),
            <int32_t*>address_of(starts),
            <unsigned char*>address_of(is_mixed),
            0,
            0,
        )
        self.rows = table.rows
        self.columns = job.columns = <Sorted*>address_of(columns)
        for j in range(width):
            self.columns[j] = Sorted(
                first.order + j * count,
                first.codes + j * count,
                first.starts + j * room,
                first.is_mixed + j * room,
                0,
                0,
            )
        scratch = np.empty((min(threads, width), scratch_words(count)), np.uint64)
        job.scratch = <uint64_t*>address_of(scratch)
        run(sort_column, &job, width, threads)
