"""Logarithms of a table of counts, transposed on the way for products with CSR rows.

With a large vocabulary they are most of a naive Bayes fit, and NumPy takes them one
by one on most CPUs.
"""

import numpy as np

from libc.float cimport DBL_MAX, DBL_MIN
from libc.math cimport log

from mlfast._kernels.runtime.elementary cimport exp_doubles, log_doubles
from mlfast._kernels.runtime.mlfast_pool cimport block_count, run
from mlfast._kernels.runtime.simd cimport (
    WIDE_LANES, load_doubles, max_doubles, min_doubles, splat_doubles, store_doubles, vdouble
)

cdef enum:
    COLUMNS = 128
    TASK_VALUES = 1 << 13


cdef struct Job:
    const double* counts
    const double* by_column
    const double* by_class
    const double* totals
    double sign
    Py_ssize_t classes, width, task_columns
    double* out


cdef void take_logs(const Job* job, Py_ssize_t k, Py_ssize_t first, Py_ssize_t size) noexcept nogil:
    cdef double[COLUMNS] values, logs
    cdef const double* counts = job.counts + k * job.width + first
    cdef double* out = job.out + first * job.classes + k
    cdef double total = log(job.totals[k])
    cdef Py_ssize_t j, classes = job.classes
    for j in range(size):
        values[j] = job.sign * counts[j] + job.by_class[k] + job.by_column[first + j]
    for j in range(size, COLUMNS):
        values[j] = 1
    for j from 0 <= j < size by WIDE_LANES:
        store_doubles(logs + j, log_doubles(load_doubles(values + j)))
    for j in range(size):
        if not DBL_MIN <= values[j] <= DBL_MAX / 2:
            logs[j] = log(values[j])
        out[j * classes] = logs[j] - total


cdef int fill_block(void* context, Py_ssize_t task, int worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef Py_ssize_t end = min((task + 1) * job.task_columns, job.width), first, k
    for first from task * job.task_columns <= first < end by COLUMNS:
        for k in range(job.classes):
            take_logs(job, k, first, min(end - first, <Py_ssize_t>COLUMNS))
    return 0


def log_shares(
    const double[:, ::1] counts,
    double sign,
    const double[::1] by_class,
    const double[::1] by_column,
    const double[::1] totals,
    int threads,
):
    """Return log((sign * counts + by_class + by_column) / totals), in Fortran order."""
    cdef Job job
    job.classes, job.width = counts.shape[0], counts.shape[1]
    if not (
        by_class.shape[0] == totals.shape[0] == job.classes and by_column.shape[0] == job.width
    ):
        raise ValueError("The shapes of the fitted attributes do not match.")
    result = np.empty((job.width, job.classes))
    cdef double[:, ::1] out = result
    job.counts, job.sign, job.totals, job.out = &counts[0, 0], sign, &totals[0], &out[0, 0]
    job.by_class, job.by_column = &by_class[0], &by_column[0]
    job.task_columns = COLUMNS * (1 + TASK_VALUES // (COLUMNS * job.classes))
    run(fill_block, &job, block_count(job.width, job.task_columns), threads)
    return result.T


cdef int complement_block(void* context, Py_ssize_t task, int worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef Py_ssize_t end = min((task + 1) * TASK_VALUES, job.width), first, size, j
    cdef double[COLUMNS] values
    cdef vdouble share
    for first from task * TASK_VALUES <= first < end by COLUMNS:
        size = min(end - first, <Py_ssize_t>COLUMNS)
        for j in range(COLUMNS):
            values[j] = job.counts[first + min(j, size - 1)]
        for j from 0 <= j < COLUMNS by WIDE_LANES:
            share = exp_doubles(min_doubles(load_doubles(values + j), splat_doubles(0)))
            store_doubles(values + j, max_doubles(-share + 1.0, splat_doubles(1e-300)))
        for j from 0 <= j < COLUMNS by WIDE_LANES:
            store_doubles(values + j, log_doubles(load_doubles(values + j)))
        for j in range(size):
            job.out[first + j] = values[j]
    return 0


def log_complements(const double[:, ::1] logs, int threads):
    """Return log(1 - exp(logs)), but at least log(1e-300).

    A caller subtracts it again from sums of it, which minus infinity would not survive.
    """
    result = np.empty((logs.shape[0], logs.shape[1]))
    cdef double[:, ::1] out = result
    cdef Job job
    job.counts, job.out, job.width = &logs[0, 0], &out[0, 0], result.size
    run(complement_block, &job, block_count(job.width, TASK_VALUES), threads)
    return result
