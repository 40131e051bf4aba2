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
    const double* wholes
    const double* smoothing
    const double* totals
    Py_ssize_t classes, width, task_columns
    double* out


cdef void take_logs(const Job* job, Py_ssize_t k, Py_ssize_t first, Py_ssize_t size) noexcept nogil:
    cdef double[COLUMNS] values, logs
    cdef const double* counts = job.counts + k * job.width + first
    cdef double* out = job.out + first * job.classes + k
    cdef Py_ssize_t j, classes = job.classes
    cdef double total = job.totals[k], log_total = log(total)
    for j in range(size):
        values[j] = counts[j] if job.wholes == NULL else job.wholes[first + j] - counts[j]
    for j in range(size):
        values[j] += job.smoothing[first + j]
    for j in range(size, COLUMNS):
        values[j] = 1
    for j from 0 <= j < size by WIDE_LANES:
        store_doubles(logs + j, log_doubles(load_doubles(values + j)))
    for j in range(size):
        if not DBL_MIN <= values[j] <= DBL_MAX / 2:
            logs[j] = log(values[j])
        # Two routines take the logarithms, and a certainty must not show their rounding.
        out[j * classes] = 0 if values[j] == total > 0 else logs[j] - log_total


cdef int fill_block(void* context, Py_ssize_t task, int worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef Py_ssize_t end = min((task + 1) * job.task_columns, job.width), first, k
    for first from task * job.task_columns <= first < end by COLUMNS:
        for k in range(job.classes):
            take_logs(job, k, first, min(end - first, <Py_ssize_t>COLUMNS))
    return 0


def log_shares(
    const double[:, ::1] counts,
    const double[::1] wholes,
    const double[::1] smoothing,
    const double[::1] totals,
    int threads,
):
    """Return log((counts + smoothing) / totals), in Fortran order.

    Given each column's `wholes`, take what they exceed the counts by.
    """
    cdef Job job
    job.classes, job.width = counts.shape[0], counts.shape[1]
    if totals.shape[0] != job.classes or smoothing.shape[0] != job.width or (
        wholes is not None and wholes.shape[0] != job.width
    ):
        raise ValueError("The shapes of the fitted attributes do not match.")
    result = np.empty((job.width, job.classes))
    cdef double[:, ::1] out = result
    job.counts, job.totals, job.out = &counts[0, 0], &totals[0], &out[0, 0]
    job.wholes, job.smoothing = &wholes[0] if wholes is not None else NULL, &smoothing[0]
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
