"""The training rows, with each column ranked once for all trees.

Dense ranks and codes are row-major: a node reads several columns of scattered rows.
Large nodes read the codes from a column-major copy.
Sparse ranks stay sparse, and are kept both by row and by column.
"""

import sys

import numpy as np
from scipy import sparse

cimport cython
from libc.stdlib cimport free
from libc.string cimport memchr, memcpy

from mlfast._kernels.distance.table cimport Table, address_of, value_at, value_bytes
from mlfast._kernels.runtime.mlfast_pool cimport block_count, run, stopping
from mlfast._kernels.runtime.simd cimport LANES, bit_length, prefetch
from mlfast._kernels.trees.keys cimport make_key, sort_keys
from mlfast._kernels.trees.ranking cimport RANKING_WORDS, bin_column, rank_column

MAX_SIZE = 2**28

cdef enum:
    BLOCK_ROWS = 256
    BLOCK_COLUMNS = 64
    FEW_VALUES = 8
    FEWEST_INDICATORS = 12
    MOST_INDICATORS = 1 << 15
    PREFETCHED_ROWS = 16
    # A vector may be loaded from the last byte of the codes or the ranks.
    PADDING = 4 * LANES


cdef struct Ranking:
    Data* data
    uint64_t* scratch
    Py_ssize_t longest  # column
    Py_ssize_t span  # of columns that are read together, since they share cache lines
    int32_t* column_ranks
    uint8_t* column_codes
    const int64_t* entries  # where each entry of a sparse column lies in the rows
    const int32_t* entry_rows


cdef inline Py_ssize_t scratch_words(const Ranking* job) noexcept nogil:
    """For a span's values, a column's ranks, and the ranking's own use."""
    return (job.span + 1 + RANKING_WORDS) * (job.longest + 1)


cdef int rank_dense_span(void* context, Py_ssize_t span, int worker) noexcept nogil:
    cdef Ranking* job = <Ranking*>context
    cdef Rows rows = job.data.rows
    cdef uint64_t* scratch = job.scratch + worker * scratch_words(job)
    cdef double* values = <double*>scratch
    cdef Py_ssize_t i, j, ahead, first = span * job.span, size = value_bytes(&rows)
    cdef Py_ssize_t columns = min(job.span, rows.width - first), stride = rows.count + 1
    for i in range(rows.count):
        ahead = (i + PREFETCHED_ROWS) * rows.width + first
        prefetch(<char*>rows.values + ahead * size)
        for j in range(columns):
            values[j * stride + i] = value_at(&rows, i * rows.width + first + j)
    scratch += job.span * stride
    for j in range(columns):
        if stopping():
            break
        if rank_dense_column(job, first + j, values + j * stride, scratch):
            return -1
    return 0


cdef int rank_dense_column(
    Ranking* job, Py_ssize_t j, const double* values, uint64_t* scratch
) noexcept nogil:
    cdef Column* column = job.data.columns + j
    cdef Py_ssize_t i, count = job.data.rows.count
    cdef int32_t* ranks = <int32_t*>scratch
    cdef int32_t higher = 0
    scratch += count
    if rank_column(column, values, count, ranks, scratch):
        return -1
    if bin_column(column, ranks, count, job.column_codes + j * count, scratch):
        return -1
    if column.first_ranks:
        memcpy(job.column_ranks + j * count, ranks, count * sizeof(int32_t))
    if column.distinct == 2 and not column.has_missing:
        for i in range(count):
            higher += ranks[i] - 1
        column.rare_rank = 1 + (2 * <Py_ssize_t>higher <= count)
    return 0


cdef void list_indicators(
    const Ranking* job, Py_ssize_t start, Py_ssize_t end
) noexcept nogil:
    cdef const Indicators* indicators = &job.data.indicators
    cdef Py_ssize_t i, k, j, number, width = indicators.row_entries
    cdef uint16_t* entries = indicators.entries + start * width
    cdef uint16_t[BLOCK_ROWS] filled
    cdef const uint8_t* codes
    cdef const uint8_t* found
    for i in range(end - start):
        filled[i] = 0
        for k in range(width):
            entries[i * width + k] = indicators.count + k
    for number in range(indicators.count):
        j, i = indicators.features[number], 0
        codes = job.column_codes + j * job.data.rows.count + start
        while True:
            found = <uint8_t*>memchr(
                codes + i, job.data.columns[j].rare_rank, end - start - i
            )
            if not found:
                break
            i = found - codes
            entries[i * width + filled[i]] = number
            filled[i] += 1
            i += 1


cdef int transpose_block(void* context, Py_ssize_t block, int worker) noexcept nogil:
    cdef Ranking* job = <Ranking*>context
    cdef const Data* data = job.data
    cdef Py_ssize_t count = data.rows.count, width = data.rows.width
    cdef Py_ssize_t i, j, start = block * BLOCK_ROWS, stride = data.rank_bytes
    cdef Py_ssize_t end = min(start + BLOCK_ROWS, count)
    cdef const uint8_t* codes
    cdef const int32_t* ranks
    cdef uint8_t* out
    for j in range(width):
        codes, ranks = job.column_codes + j * count, job.column_ranks + j * count
        out = <uint8_t*>data.codes + j
        for i in range(start, end):
            out[i * width] = codes[i]
        out = <uint8_t*>data.ranks + data.columns[j].offset
        if data.columns[j].first_ranks:
            for i in range(start, end):
                memcpy(out + i * stride, ranks + i, sizeof(int32_t))
        elif data.ranks != data.codes:
            for i in range(start, end):
                out[i * stride] = codes[i]
    if data.indicators.count:
        list_indicators(job, start, end)
    return 0


cdef int rank_sparse_block(void* context, Py_ssize_t block, int worker) noexcept nogil:
    cdef Ranking* job = <Ranking*>context
    cdef Data* data = job.data
    cdef double* values = <double*>(job.scratch + worker * scratch_words(job))
    cdef int32_t* ranks = <int32_t*>(values + job.longest + 1)
    cdef uint64_t* scratch = <uint64_t*>values + 2 * (job.longest + 1)
    cdef Py_ssize_t i, j, start, count, first = block * BLOCK_COLUMNS
    for j in range(first, min(first + BLOCK_COLUMNS, data.rows.width)):
        start = data.column_starts[j]
        count = data.column_starts[j + 1] - start
        for i in range(count):
            values[i] = value_at(&data.rows, job.entries[start + i])
        values[count] = 0
        if rank_column(data.columns + j, values, count + 1, ranks, scratch):
            return -1
        data.columns[j].zero_rank = ranks[count]
        for i in range(count):
            data.entry_ranks[job.entries[start + i]] = ranks[i]
            data.column_keys[start + i] = make_key(ranks[i], job.entry_rows[start + i])
        sort_keys(data.column_keys + start, scratch, count)
    return 0


cdef bint looks_one_hot(matrix) except -1:
    sample = matrix[:: len(matrix) // 64 + 1]
    is_extreme = (sample == sample.min(axis=0)) | (sample == sample.max(axis=0))
    two_valued = is_extreme.all(axis=0).sum()
    return 4 * two_valued >= max(sample.shape[1], 4 * FEWEST_INDICATORS)


@cython.no_gc_clear
cdef class Columns:
    """Takes clean rows. Random thresholds need ranks only if sparse or one-hot."""

    def __init__(self, matrix, bint has_missing, bint needs_ranks, int threads):
        if max(matrix.shape) > MAX_SIZE:
            raise ValueError(
                f"Trees are limited to {MAX_SIZE:,} rows and as many columns; "
                f"got shape {matrix.shape}."
            )
        if sys.byteorder != "little":
            raise NotImplementedError("Trees need a little-endian processor.")
        cdef Table table = Table(matrix)
        self.buffers = [table]
        self.data.rows, self.data.has_missing = table.rows, has_missing
        if needs_ranks or table.rows.starts or looks_one_hot(matrix):
            self.data.columns = <Column*>self.keep(
                np.zeros(table.rows.width * sizeof(Column), np.uint8)
            )
            if table.rows.starts:
                self.rank_sparse(matrix, threads)
            else:
                self.rank_dense(threads)

    @property
    def width(self):
        return self.data.rows.width

    def __dealloc__(self):
        cdef Py_ssize_t j
        if self.data.columns:
            for j in range(self.data.rows.width):
                free(self.data.columns[j].values)
                free(self.data.columns[j].first_ranks)

    cdef void* keep(self, array) except? NULL:
        self.buffers.append(array)
        return <void*>address_of(array)

    cdef rank_dense(self, int threads):
        cdef Data* data = &self.data
        cdef Column* column
        cdef Py_ssize_t j, count = data.rows.count, width = data.rows.width, few = 0
        cdef Ranking job
        job.data, job.longest = data, count
        job.span = min(max(width // (4 * threads), 1), 8)
        cdef Py_ssize_t spans = block_count(width, job.span)
        scratch = np.empty((min(threads, spans), scratch_words(&job)), np.uint64)
        ranks = np.empty((width, count), np.int32)
        codes = np.empty(width * count + PADDING, np.uint8)
        job.scratch = <uint64_t*>address_of(scratch)
        job.column_ranks = <int32_t*>address_of(ranks)
        data.column_codes = job.column_codes = <uint8_t*>self.keep(codes)
        run(rank_dense_span, &job, spans, threads)
        del scratch

        for j in range(width):
            column = data.columns + j
            column.offset = data.rank_bytes
            column.mask = -1 if column.first_ranks else 0xFF
            data.rank_bytes += 4 if column.first_ranks else 1
            data.rank_bits = max(data.rank_bits, bit_length(column.distinct + 1))
            few += column.distinct <= FEW_VALUES
        data.is_few_valued = 4 * few >= width
        data.codes = <uint8_t*>self.keep(np.empty(count * width + PADDING, np.uint8))
        data.ranks = data.codes
        if data.rank_bytes > width:
            data.ranks = <uint8_t*>self.keep(
                np.empty(count * data.rank_bytes + PADDING, np.uint8)
            )
        self.plan_indicators()
        run(transpose_block, &job, block_count(count, BLOCK_ROWS), threads)

    cdef plan_indicators(self):
        cdef Column* columns = self.data.columns
        cdef Py_ssize_t i, j, rows = self.data.rows.count, most
        cdef const uint8_t* column_codes
        cdef uint8_t rare
        features, others = [], []
        for j in range(self.data.rows.width):
            columns[j].indicator = len(features)
            (features if columns[j].rare_rank else others).append(j)
        if not FEWEST_INDICATORS <= len(features) <= MOST_INDICATORS:
            return
        row_counts = np.zeros(rows, np.uint16)
        cdef uint16_t* counts = <uint16_t*>address_of(row_counts)
        for j in features:
            column_codes, rare = self.data.column_codes + j * rows, columns[j].rare_rank
            for i in range(rows):
                counts[i] += column_codes[i] == rare
        most = row_counts.max()
        if 3 * most <= len(features):
            self.data.indicators = Indicators(
                len(features),
                <int32_t*>self.keep(np.array(features + others, np.int32)),
                <uint16_t*>self.keep(np.empty(rows * most + PADDING, np.uint16)),
                most,
            )

    cdef rank_sparse(self, matrix, int threads):
        cdef Data* data = &self.data
        cdef Py_ssize_t blocks = block_count(data.rows.width, BLOCK_COLUMNS)
        cdef Ranking job
        entries = np.arange(matrix.nnz, dtype=np.int64)
        parts = entries, matrix.indices[: matrix.nnz], matrix.indptr
        by_column = sparse.csr_array(parts, shape=matrix.shape).tocsc()
        entry_rows = by_column.indices.astype(np.int32, copy=False)
        job.data, job.longest, job.span = data, np.diff(by_column.indptr).max(), 1
        scratch = np.empty((min(threads, blocks), scratch_words(&job)), np.uint64)
        job.scratch = <uint64_t*>address_of(scratch)
        job.entries = <int64_t*>address_of(by_column.data)
        job.entry_rows = <int32_t*>address_of(entry_rows)
        data.column_starts = <int64_t*>self.keep(by_column.indptr.astype(np.int64))
        data.column_keys = <uint64_t*>self.keep(np.empty(matrix.nnz, np.uint64))
        data.entry_ranks = <int32_t*>self.keep(np.empty(matrix.nnz, np.int32))
        run(rank_sparse_block, &job, blocks, threads)
