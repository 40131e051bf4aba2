"""Finds rows that are stored identically, by hashing."""

import numpy as np

from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memcmp

from mlfast._kernels.distance.table cimport (
    Rows, Table, row_start, row_values, sampled, value_bytes
)
from mlfast._kernels.runtime.mlfast_pool cimport block_count, run

cdef enum:
    ROWS_PER_TASK = 1024


cdef struct Hashing:
    const Rows* rows
    int32_t* numbers
    Py_ssize_t count
    uint32_t* hashes


cdef inline uint64_t mix(uint64_t state, uint64_t word) noexcept nogil:
    state = (state ^ word) * 0x9E3779B97F4A7C15ULL
    return state ^ state >> 29


cdef inline uint64_t digest(const void* data, Py_ssize_t size) noexcept nogil:
    """Hash a multiple of four bytes, in four streams that the CPU overlaps."""
    cdef const uint32_t* words = <const uint32_t*>data
    cdef uint64_t[4] states = [1, 2, 3, 4]
    cdef Py_ssize_t block, i, j
    for block in range(size // 32):
        for i in range(4):
            j = 8 * block + 2 * i
            states[i] = mix(states[i], words[j] | <uint64_t>words[j + 1] << 32)
    if size >= 32:
        states[0] = mix(mix(mix(mix(0, states[0]), states[1]), states[2]), states[3])
    for i in range(size // 32 * 8, size // 4):
        states[0] = mix(states[0], words[i])
    return states[0]


cdef int hash_block(void* context, Py_ssize_t block, int worker) noexcept nogil:
    cdef Hashing* job = <Hashing*>context
    cdef const Rows* rows = job.rows
    cdef Py_ssize_t i, row, size, first = block * ROWS_PER_TASK
    cdef uint64_t state
    for i in range(first, min(first + ROWS_PER_TASK, job.count)):
        row = job.numbers[i] = sampled(i, job.count, rows.count) if job.count < rows.count else i
        size = row_start(rows, row + 1) - row_start(rows, row)
        state = digest(row_values(rows, row), size * value_bytes(rows))
        if rows.starts:
            state = mix(mix(0, state), digest(rows.columns + rows.starts[row], 4 * size))
        job.hashes[i] = mix(state, 0) >> 32
    return 0


cdef inline bint same(const Rows* rows, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    cdef Py_ssize_t size = row_start(rows, a + 1) - row_start(rows, a)
    if rows.starts != NULL and (
        size != rows.starts[b + 1] - rows.starts[b]
        or memcmp(rows.columns + rows.starts[a], rows.columns + rows.starts[b], 4 * size)
    ):
        return False
    return not memcmp(row_values(rows, a), row_values(rows, b), size * value_bytes(rows))


def group_rows(Table table not None, Py_ssize_t draws, int threads):
    """Group `draws` sampled rows, or all of them, and number groups as they first occur.

    Returns each row's group, and each group's first row.
    """
    cdef const Rows* rows = &table.rows
    groups_out, firsts_out = np.empty(draws, np.int32), np.empty(draws, np.int32)
    cdef int32_t[::1] groups = groups_out, firsts = firsts_out
    cdef uint32_t[::1] hashes = np.empty(draws, np.uint32)
    cdef Hashing job = Hashing(rows, &groups[0], draws, &hashes[0])
    run(hash_block, &job, block_count(draws, ROWS_PER_TASK), threads)

    # Untouched pages cost nothing, so few groups make a small table.
    cdef int32_t[::1] slots = np.zeros(2 * draws + 1, np.int32)
    cdef Py_ssize_t i, slot, group, count = 0
    cdef uint32_t code
    with nogil:
        for i in range(draws):
            code = hashes[i]
            slot = code * <uint64_t>slots.shape[0] >> 32
            while True:
                group = slots[slot] - 1
                if group < 0:
                    # `hashes` turns into the groups' own, behind the row being read.
                    group, firsts[count], hashes[count] = count, groups[i], code
                    count += 1
                    slots[slot] = count
                    break
                if hashes[group] == code and same(rows, firsts[group], groups[i]):
                    break
                slot = slot + 1 if slot + 1 < slots.shape[0] else 0
            groups[i] = group
    return groups_out, firsts_out[:count]


def list_members(const int32_t[::1] groups, Py_ssize_t count):
    """Return the positions in each of `count` groups, in order, and where each starts."""
    members_out, starts_out = np.empty(groups.shape[0], np.int32), np.zeros(count + 2, np.intp)
    cdef int32_t[::1] members = members_out
    cdef Py_ssize_t[::1] starts = starts_out
    cdef Py_ssize_t i
    with nogil:
        for i in range(groups.shape[0]):
            starts[groups[i] + 2] += 1
        for i in range(count):
            starts[i + 2] += starts[i + 1]
        for i in range(groups.shape[0]):
            members[starts[groups[i] + 1]] = i
            starts[groups[i] + 1] += 1
    return members_out, starts_out[:count + 1]
