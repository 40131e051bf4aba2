"""Lets columns with few codes share one byte, so that one addition counts them all.

A bundle's byte numbers the combinations of codes that occur in its columns, of which
there may be 256. Eight arbitrary binary columns fit, and so do 255 one-hot ones. Nothing
is lost: a table gives each column's code for each combination, or *cell*. Neighbouring
columns are tried in turn, at a cost only for the rows outside a column's commonest code.
"""

import numpy as np

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memset

from mlfast._kernels.distance.table cimport address_of, sampled
from mlfast._kernels.runtime.mlfast_pool cimport block_count, run, stopping
from mlfast._kernels.runtime.simd_bytes cimport (
    BYTE_LANES, byte_mask, equal_bytes, load_bytes, lowest_long_bit, splat_bytes
)

cdef enum:
    CELLS = 256
    MOST_CODES = 64
    SPAN = 128  # columns that one task tries to bundle
    SAMPLED_ROWS = 256

MOST_BUNDLED_CODES = MOST_CODES


cdef struct Job:
    uint8_t* codes
    Py_ssize_t stride
    Py_ssize_t count
    const int64_t* columns  # the rows of `codes` to bundle
    const int32_t* sizes  # how many codes each may hold
    Py_ssize_t width
    Py_ssize_t budget
    int32_t* leaders_out
    uint8_t* common_out
    uint8_t* tables_out


cdef struct Bundle:
    Py_ssize_t first  # of its columns, whose codes it overwrites
    Py_ssize_t cells
    uint8_t[CELLS] uncommon  # for each cell, how many columns leave their commonest code


cdef uint8_t commonest(const uint8_t* codes, Py_ssize_t count) noexcept nogil:
    cdef int32_t[MOST_CODES] tallies
    cdef Py_ssize_t i, best = 0, draws = min(count, <Py_ssize_t>SAMPLED_ROWS)
    memset(tallies, 0, sizeof(tallies))
    for i in range(draws):
        tallies[codes[sampled(i, draws, count)]] += 1
    for i in range(MOST_CODES):
        if tallies[i] > tallies[best]:
            best = i
    return best


cdef inline uint64_t uncommon_rows(
    const uint8_t* codes, uint8_t common, Py_ssize_t count
) noexcept nogil:
    cdef uint64_t same = byte_mask(equal_bytes(load_bytes(<int8_t*>codes), splat_bytes(common)))
    return ~same & ~0ULL >> (64 - min(count, <Py_ssize_t>BYTE_LANES))


cdef bint join(Job* job, Bundle* bundle, Py_ssize_t j) noexcept nogil:
    cdef int16_t[CELLS * MOST_CODES] cell_of
    cdef uint8_t[CELLS] parents
    cdef uint8_t* cells = job.codes + job.columns[bundle.first] * job.stride
    cdef const uint8_t* codes = job.codes + job.columns[j] * job.stride
    cdef uint8_t* table = job.tables_out + j * CELLS
    cdef uint8_t[CELLS] new_codes
    cdef uint8_t common = job.common_out[j]
    cdef Py_ssize_t i, row, pair, member, size = job.sizes[j], made = bundle.cells, work = 0
    cdef Py_ssize_t count = job.count
    cdef uint64_t rows
    memset(cell_of, -1, bundle.cells * size * sizeof(int16_t))
    for i in range(block_count(count, BYTE_LANES)):
        rows = uncommon_rows(codes + i * BYTE_LANES, common, count - i * BYTE_LANES)
        while rows:
            row, rows = i * BYTE_LANES + lowest_long_bit(rows), rows & (rows - 1)
            pair = cells[row] * size + codes[row]
            if cell_of[pair] < 0:
                work += bundle.uncommon[cells[row]] + 1
                if made == CELLS or work > job.budget:
                    return False
                cell_of[pair], parents[made], new_codes[made] = made, cells[row], codes[row]
                made += 1
    for i in range(block_count(count, BYTE_LANES)):
        rows = uncommon_rows(codes + i * BYTE_LANES, common, count - i * BYTE_LANES)
        while rows:
            row, rows = i * BYTE_LANES + lowest_long_bit(rows), rows & (rows - 1)
            cells[row] = cell_of[cells[row] * size + codes[row]]
    for i in range(bundle.cells, made):
        for member in range(bundle.first, j):
            job.tables_out[member * CELLS + i] = job.tables_out[member * CELLS + parents[i]]
        table[i], bundle.uncommon[i] = new_codes[i], bundle.uncommon[parents[i]] + 1
    bundle.cells = made
    return True


cdef int bundle_span(void* context, Py_ssize_t span, int worker) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Bundle bundle
    cdef Py_ssize_t j, code, first = span * SPAN
    cdef uint8_t common
    for j in range(first, min(first + SPAN, job.width)):
        common = job.common_out[j] = commonest(job.codes + job.columns[j] * job.stride, job.count)
        memset(job.tables_out + j * CELLS, common, CELLS)
        if j == first or not join(job, &bundle, j):
            bundle.first, bundle.cells = j, job.sizes[j]
            for code in range(bundle.cells):
                job.tables_out[j * CELLS + code], bundle.uncommon[code] = code, code != common
        job.leaders_out[j] = bundle.first
        if stopping():
            break
    return 0


def make_bundles(codes, Py_ssize_t count, columns, sizes, Py_ssize_t budget, int threads):
    """Bundle some rows of `codes`, which are padded past `count` for a vector's load.

    A column joins if that adds at most `budget` uncommon codes to the tables. For each,
    return its bundle's first column, its commonest code, and its code in each cell.
    """
    cdef Job job
    job.codes, job.stride, job.count = <uint8_t*>address_of(codes), codes.shape[1], count
    job.columns = <const int64_t*>address_of(columns)
    job.sizes, job.width, job.budget = <const int32_t*>address_of(sizes), len(columns), budget
    leaders, common = np.empty(job.width, np.int32), np.empty(job.width, np.uint8)
    tables = np.empty((job.width, CELLS), np.uint8)
    job.leaders_out, job.common_out = <int32_t*>address_of(leaders), <uint8_t*>address_of(common)
    job.tables_out = <uint8_t*>address_of(tables)
    run(bundle_span, &job, block_count(job.width, SPAN), threads)
    return leaders, common, tables
