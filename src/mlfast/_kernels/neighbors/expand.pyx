"""Turns the nearest distinct rows of distinct queries into every query's nearest rows.

The k nearest groups hold the k nearest rows: groups are numbered by their first rows,
so any later group has k rows before all of its own.
"""

import numpy as np

from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport calloc, free

from mlfast._kernels.distance.candidates cimport write_nearest
from mlfast._kernels.distance.sorting cimport sort_pairs
from mlfast._kernels.distance.table cimport address_of
from mlfast._kernels.runtime.mlfast_pool cimport block_count, run

cdef enum:
    RESULTS_PER_TASK = 1 << 14


cdef struct Groups:
    const int32_t* members
    const Py_ssize_t* starts


cdef struct Expansion:
    const double* distances
    const Py_ssize_t* nearest_groups
    Py_ssize_t n_nearest
    Groups rows
    const int32_t* query_groups
    Py_ssize_t k, count, per_task
    bint skip_self
    double* merged_distances  # k + skip_self for each distinct query
    int64_t* merged_numbers
    double* distances_out
    Py_ssize_t* numbers_out


cdef void merge(const Expansion* job, Py_ssize_t query, int64_t* scratch) noexcept nogil:
    cdef Py_ssize_t wanted = job.k + job.skip_self, i = 0, j, start, n_tied, filled = 0
    cdef const double* distances = job.distances + query * job.n_nearest
    cdef const Py_ssize_t* groups = job.nearest_groups + query * job.n_nearest
    cdef int64_t* tied = scratch
    cdef int64_t* unused = scratch + 2 * wanted
    cdef double distance
    while filled < wanted:
        distance, n_tied = distances[i], 0
        while i < job.n_nearest and distances[i] == distance:
            start = job.rows.starts[groups[i]]
            if n_tied == wanted - filled and tied[n_tied - 1] < job.rows.members[start]:
                break
            for j in range(min(job.rows.starts[groups[i] + 1] - start, wanted - filled)):
                tied[n_tied + j] = job.rows.members[start + j]
            if n_tied:
                sort_pairs(tied, unused, n_tied + j + 1, unused + 2 * wanted)
            n_tied = min(n_tied + j + 1, wanted - filled)
            i += 1
        for j in range(n_tied):
            job.merged_distances[query * wanted + filled + j] = distance
            job.merged_numbers[query * wanted + filled + j] = tied[j]
        filled += n_tied


cdef int merge_block(void* context, Py_ssize_t block, int worker) noexcept nogil:
    cdef const Expansion* job = <const Expansion*>context
    cdef Py_ssize_t query, first = block * job.per_task
    cdef int64_t* scratch = <int64_t*>calloc(8 * (job.k + 1), sizeof(int64_t))
    if not scratch:
        return -1
    for query in range(first, min(first + job.per_task, job.count)):
        merge(job, query, scratch)
    free(scratch)
    return 0


cdef int copy_block(void* context, Py_ssize_t block, int worker) noexcept nogil:
    cdef const Expansion* job = <const Expansion*>context
    cdef Py_ssize_t query, source, first = block * job.per_task
    for query in range(first, min(first + job.per_task, job.count)):
        source = job.query_groups[query] * (job.k + job.skip_self)
        write_nearest(
            job.merged_distances + source, job.merged_numbers + source, job.k,
            query if job.skip_self else -1,
            job.distances_out + query * job.k, job.numbers_out + query * job.k,
        )
    return 0


def expand(
    const double[:, ::1] distances,
    const Py_ssize_t[:, ::1] nearest_groups,
    const int32_t[::1] members,
    const Py_ssize_t[::1] starts,
    const int32_t[::1] query_groups,
    Py_ssize_t k,
    bint skip_self,
    int threads,
):
    """The nearest groups of each distinct query must hold k + skip_self rows."""
    cdef Expansion job
    job.distances, job.nearest_groups = &distances[0, 0], &nearest_groups[0, 0]
    job.count, job.n_nearest = distances.shape[0], distances.shape[1]
    job.rows, job.query_groups = Groups(&members[0], &starts[0]), &query_groups[0]
    job.k, job.skip_self, job.per_task = k, skip_self, RESULTS_PER_TASK // k + 1
    cdef double[:, ::1] merged_distances = np.empty((job.count, k + skip_self))
    cdef int64_t[:, ::1] merged_numbers = np.empty((job.count, k + skip_self), np.int64)
    job.merged_distances, job.merged_numbers = &merged_distances[0, 0], &merged_numbers[0, 0]
    run(merge_block, &job, block_count(job.count, job.per_task), threads)

    job.count = query_groups.shape[0]
    distances_out, numbers_out = np.empty((job.count, k)), np.empty((job.count, k), np.intp)
    job.distances_out = <double*>address_of(distances_out)
    job.numbers_out = <Py_ssize_t*>address_of(numbers_out)
    run(copy_block, &job, block_count(job.count, job.per_task), threads)
    return distances_out, numbers_out
