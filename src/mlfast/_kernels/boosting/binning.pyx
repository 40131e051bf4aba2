"""The edges of each column's bins, and its values as byte codes.

A column with few distinct values gets a bin for each. Any other is cut at its weighted
quantiles, where a quantile that falls between two values is their mean.
"""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy, memset

from mlfast._kernels.boosting.codes cimport (
    LADDER_KEYS, MOST_EDGES, find_code, find_codes, make_ladder
)
from mlfast._kernels.boosting.quantiles cimport select
from mlfast._kernels.boosting.source cimport Grid, Source, read_values
from mlfast._kernels.distance.table cimport address_of
from mlfast._kernels.runtime.mlfast_pool cimport block_count, run, stopping
from mlfast._kernels.trees.bits cimport ordered_bits

cdef enum:
    TILE = 512  # rows, whose cache lines then serve the neighbouring columns
    SPAN = 8  # columns
    SPARSE_SPAN = 64
    HASH_BITS = 11


cdef struct Job:
    Grid grid
    # Instead of a grid, compressed sparse columns.
    const double* entries
    const int64_t* entry_starts
    const int64_t* entry_rows
    const double* weights
    double total_weight
    Py_ssize_t most_bins
    Py_ssize_t span
    double* scratch
    Py_ssize_t longest
    double* edges
    const int64_t* edge_starts
    int32_t* edge_counts
    const uint64_t* ladders
    uint8_t* codes_out
    Py_ssize_t code_stride
    uint8_t* zero_codes_out
    uint8_t* missing_out  # for each worker and column


cdef int compare(const void* one, const void* other) noexcept nogil:
    return 1 if (<const double*>one)[0] > (<const double*>other)[0] else -1


cdef Py_ssize_t find_distinct(
    const double* values, Py_ssize_t count, Py_ssize_t most, double* out
) noexcept nogil:
    """Sort the distinct values and count them, or return 0 if there are too many."""
    cdef uint64_t[1 << HASH_BITS] table  # no number's ordered bits are zero
    cdef int bits = HASH_BITS if count > 32 else 6
    cdef Py_ssize_t i, found = 0
    cdef uint64_t key, slot
    memset(table, 0, sizeof(uint64_t) << bits)
    for i in range(count):
        key = ordered_bits(values[i])
        slot = (key ^ key >> 32) * 0x9E3779B97F4A7C15ULL >> (64 - bits)
        while table[slot] != key:
            if table[slot]:
                slot = (slot + 1) & ((1 << bits) - 1)
            elif found == most:
                return 0
            else:
                table[slot], out[found] = key, values[i]
                found += 1
    qsort(out, found, sizeof(double), compare)
    return found


cdef inline double between(double low, double high) noexcept nogil:
    """An edge that keeps `low` on its left and any greater `high` on its right."""
    cdef double middle = max(low, 1e300) if high == INFINITY else low / 2 + high / 2
    return middle if low <= middle < high else low


cdef int cut_column(
    Job* job, Py_ssize_t column, double* values, double* weights, Py_ssize_t count
) noexcept nogil:
    cdef double[2 * MOST_EDGES] targets
    cdef double[2 * MOST_EDGES] found
    cdef double* edges = job.edges + job.edge_starts[column]
    cdef double edge, total = 0
    cdef Py_ssize_t i, distinct, present = 0, made = 0
    while present < count and values[present] == values[present]:
        present += 1
    for i in range(present, count):
        values[present] = values[i]
        if weights:
            weights[present] = weights[i]
        present += values[present] == values[present]
    distinct = find_distinct(values, present, job.most_bins, found)
    for i in range(distinct - 1):
        edges[i] = between(found[i], found[i + 1])
    job.edge_counts[column] = max(distinct - 1, 0)
    if distinct or not present:
        return 0
    for i in range(present if weights else 0):
        total += weights[i]
    for i in range(job.most_bins - 1):
        edge = (i + 1) * (total if weights else present) / <double>job.most_bins
        targets[2 * i], targets[2 * i + 1] = edge * (1 - 1e-12), edge * (1 + 1e-12)
    if select(values, weights, present, targets, 2 * (job.most_bins - 1), found):
        return -1
    for i in range(job.most_bins - 1):
        edge = between(found[2 * i], found[2 * i + 1])
        if edge < INFINITY and (not made or edge > edges[made - 1]):
            edges[made] = edge
            made += 1
    job.edge_counts[column] = made
    return 0


cdef int cut_dense_span(void* context, Py_ssize_t span, int worker) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Py_ssize_t j, tile, count = job.grid.count, first = span * job.span
    cdef Py_ssize_t columns = min(job.span, job.grid.width - first)
    cdef double* values = job.scratch + worker * (job.span + 1) * count
    cdef double* weights = values + job.span * count if job.weights else NULL
    for tile in range(block_count(count, TILE)):
        for j in range(columns):
            read_values(
                &job.grid,
                first + j,
                tile * TILE,
                min(<Py_ssize_t>TILE, count - tile * TILE),
                values + j * count + tile * TILE,
            )
    for j in range(columns):
        if weights:
            memcpy(weights, job.weights, count * sizeof(double))
        if cut_column(job, first + j, values + j * count, weights, count):
            return -1
    return 0


cdef int cut_sparse_span(void* context, Py_ssize_t span, int worker) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef double* values = job.scratch + worker * 2 * job.longest
    cdef double* weights = values + job.longest
    cdef Py_ssize_t i, j, start, count, first = span * SPARSE_SPAN
    cdef double rest
    for j in range(first, min(first + SPARSE_SPAN, job.grid.width)):
        start, rest = job.entry_starts[j], job.total_weight
        count = job.entry_starts[j + 1] - start
        for i in range(count):
            values[i] = job.entries[start + i]
            weights[i] = job.weights[job.entry_rows[start + i]] if job.weights else 1
            rest -= weights[i]
        values[count], weights[count] = 0, max(rest, 0.0)
        if cut_column(job, j, values, weights, count + (count < job.grid.count)):
            return -1
    return 0


cdef int code_dense_tile(void* context, Py_ssize_t tile, int worker) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef double[TILE] values
    cdef uint8_t[TILE] codes
    cdef Py_ssize_t j, start = tile * TILE, count = min(<Py_ssize_t>TILE, job.grid.count - start)
    for j in range(job.grid.width):
        read_values(&job.grid, j, start, count, values)
        if find_codes(job.ladders + j * LADDER_KEYS, job.edge_counts[j], values, count, codes):
            job.missing_out[worker * job.grid.width + j] = True
        memcpy(job.codes_out + j * job.code_stride + start, codes, count)
    return 0


cdef int code_sparse_span(void* context, Py_ssize_t span, int worker) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef uint64_t[LADDER_KEYS] ladder
    cdef double[TILE] values
    cdef uint8_t[TILE] codes
    cdef Py_ssize_t j, at, count, first = span * SPARSE_SPAN
    for j in range(first, min(first + SPARSE_SPAN, job.grid.width)):
        make_ladder(job.edges + job.edge_starts[j], job.edge_counts[j], ladder)
        job.zero_codes_out[j], at = find_code(ladder, job.edge_counts[j], 0), job.entry_starts[j]
        while at < job.entry_starts[j + 1]:
            count = min(<Py_ssize_t>TILE, job.entry_starts[j + 1] - at)
            memcpy(values, job.entries + at, count * sizeof(double))
            find_codes(ladder, job.edge_counts[j], values, count, codes)
            memcpy(job.codes_out + at, codes, count)
            at += count
        if stopping():
            break
    return 0


cdef tuple take_sparse(Job* job, matrix):
    buffers = entries, starts, rows = (
        np.ascontiguousarray(matrix.data, np.float64),
        np.ascontiguousarray(matrix.indptr, np.int64),
        np.ascontiguousarray(matrix.indices, np.int64),
    )
    job.grid.count, job.grid.width = matrix.shape
    job.entries = <const double*>address_of(entries)
    job.entry_starts = <const int64_t*>address_of(starts)
    job.entry_rows = <const int64_t*>address_of(rows)
    return buffers


cdef void take_edges(Job* job, values, starts, counts) except *:
    job.edges = <double*>address_of(values)
    job.edge_starts = <const int64_t*>address_of(starts)
    job.edge_counts = <int32_t*>address_of(counts)


def find_edges(sample, weights, Py_ssize_t most_bins, int threads):
    """Return the values, starts and counts of the edges of a `Source` or a CSC matrix."""
    cdef Job job
    cdef bint is_dense = isinstance(sample, Source)
    job.most_bins, job.weights = most_bins, NULL
    if weights is not None:
        job.weights = <const double*>address_of(weights)
    if is_dense:
        job.grid = (<Source>sample).grid
        job.span = min(max(job.grid.width // (4 * threads), 1), <Py_ssize_t>SPAN)
        room = np.full(job.grid.width, most_bins - 1)
        size = (job.span + 1) * job.grid.count
    else:
        _buffers = take_sparse(&job, sample)
        job.span, job.longest = SPARSE_SPAN, np.diff(sample.indptr).max() + 1
        job.total_weight = job.grid.count if weights is None else weights.sum()
        room, size = np.diff(sample.indptr).clip(max=most_bins - 1), 2 * job.longest
    cdef Py_ssize_t spans = block_count(job.grid.width, job.span)
    starts = np.cumsum(room, dtype=np.int64) - room
    values, counts = np.zeros(room.sum() + 1), np.zeros(job.grid.width, np.int32)
    take_edges(&job, values, starts, counts)
    scratch = np.empty((min(threads, spans), size))
    job.scratch = <double*>address_of(scratch)
    run(cut_dense_span if is_dense else cut_sparse_span, &job, spans, threads)
    return values, starts, counts


def code_dense(Source source, edges, uint8_t[:, :] codes_out, int threads):
    """Write a row of codes for each column, and return which columns hold NaN."""
    cdef Job job
    cdef Py_ssize_t j
    job.grid, job.codes_out, job.code_stride = source.grid, &codes_out[0, 0], codes_out.strides[0]
    take_edges(&job, edges.values, edges.starts, edges.counts)
    cdef uint64_t[:, ::1] ladders = np.empty((job.grid.width, LADDER_KEYS), np.uint64)
    for j in range(job.grid.width):
        make_ladder(job.edges + job.edge_starts[j], job.edge_counts[j], &ladders[j, 0])
    missing = np.zeros((threads, job.grid.width), np.bool_)
    job.ladders, job.missing_out = &ladders[0, 0], <uint8_t*>address_of(missing)
    run(code_dense_tile, &job, block_count(job.grid.count, TILE), threads)
    return missing.any(axis=0)


def code_sparse(matrix, edges, int threads):
    """Return the code of each entry of a CSC matrix, and of zero in each column."""
    cdef Job job
    _buffers = take_sparse(&job, matrix)
    take_edges(&job, edges.values, edges.starts, edges.counts)
    codes, zero_codes = np.empty(matrix.nnz, np.uint8), np.empty(job.grid.width, np.uint8)
    job.codes_out = <uint8_t*>address_of(codes)
    job.zero_codes_out = <uint8_t*>address_of(zero_codes)
    run(code_sparse_span, &job, block_count(job.grid.width, SPARSE_SPAN), threads)
    return codes, zero_codes
