"""Passes over CSR rows: products with dense matrices, Gram matrices, sums by class."""

import numpy as np

from libc.stdint cimport int32_t, int64_t

from mlfast._kernels.rows.panel cimport Slots, new_slots
from mlfast._kernels.runtime.mlfast_pool cimport run, stopping
from mlfast._kernels.runtime.simd cimport (
    WIDE_LANES, load_doubles, real, splat_doubles, store_doubles, vdouble
)
from mlfast._kernels.runtime.simd_wide cimport add_product

cdef enum:
    TASK_COST = 1 << 15
    MOST_TASKS = 128
    MOST_VECTORS = 6
    MOST_OUTPUTS = MOST_VECTORS * WIDE_LANES


cdef class CompressedRows:
    """CSR whose structure has been verified, with sorted columns in each row."""

    def __cinit__(
        self, values, const int32_t[::1] columns, const int64_t[::1] starts, Py_ssize_t width
    ):
        cdef const float[::1] singles
        cdef const double[::1] doubles
        self.entries.single = values.itemsize == 4
        if self.entries.single:
            singles = values
            self.entries.values = &singles[0]
        else:
            doubles = values
            self.entries.values = &doubles[0]
        self.entries.columns, self.entries.starts = &columns[0], &starts[0]
        self.entries.count, self.entries.width = starts.shape[0] - 1, width
        self.owners = (values, columns, starts)


cdef Py_ssize_t first_row(const Entries* rows, Py_ssize_t task, Py_ssize_t tasks) noexcept nogil:
    """Cut the rows so that each task has about the same count of rows plus entries."""
    cdef Py_ssize_t goal = (rows.starts[rows.count] + rows.count) * task // tasks
    cdef Py_ssize_t low = 0, high = rows.count, middle
    while low < high:
        middle = (low + high) // 2
        if rows.starts[middle] + middle < goal:
            low = middle + 1
        else:
            high = middle
    return low


cdef Py_ssize_t task_count(double cost, double least) noexcept:
    return <Py_ssize_t>min(1 + cost / max(least, <double>TASK_COST), <double>MOST_TASKS)


cdef struct Product:
    const Entries* rows
    const double* factors
    const double* offsets
    Py_ssize_t outputs, tasks
    double* out


cdef inline double dot(
    const real* values,
    const int32_t* columns,
    Py_ssize_t length,
    const double* factors,
    Py_ssize_t step,
) noexcept nogil:
    cdef double[4] sums = [0, 0, 0, 0]
    cdef Py_ssize_t entry, chain
    for entry in range(0, length - 3, 4):
        for chain in range(4):
            sums[chain] += values[entry + chain] * factors[columns[entry + chain] * step]
    for entry in range(length - length % 4, length):
        sums[0] += values[entry] * factors[columns[entry] * step]
    return (sums[0] + sums[1]) + (sums[2] + sums[3])


cdef inline void dot_vectors(
    const Product* job,
    const real* values,
    const int32_t* columns,
    Py_ssize_t length,
    Py_ssize_t first,
    double* out,
) noexcept nogil:
    """Compute up to MOST_VECTORS vectors of outputs. The last overlaps its neighbour."""
    cdef vdouble[MOST_VECTORS] sums
    cdef Py_ssize_t[MOST_VECTORS] places
    cdef Py_ssize_t outputs = job.outputs, entry, v
    cdef Py_ssize_t vectors = (outputs - first + WIDE_LANES - 1) // WIDE_LANES
    cdef const double* factors
    cdef vdouble value
    for v in range(MOST_VECTORS):
        places[v] = min(first + v * WIDE_LANES, outputs - WIDE_LANES)
        sums[v] = load_doubles(job.offsets + places[v])
    for entry in range(length):
        value, factors = splat_doubles(values[entry]), job.factors + columns[entry] * outputs
        for v in range(MOST_VECTORS):
            if v < vectors:
                sums[v] = add_product(value, load_doubles(factors + places[v]), sums[v])
    for v in range(MOST_VECTORS):
        if v < vectors:
            store_doubles(out + places[v], sums[v])


cdef void multiply_rows(
    const Product* job, const real* values, Py_ssize_t first, Py_ssize_t end
) noexcept nogil:
    cdef Py_ssize_t outputs = job.outputs, i, k, start, length
    cdef const int32_t* columns
    cdef double* out
    for i in range(first, end):
        start, out = job.rows.starts[i], job.out + i * outputs
        columns, length = job.rows.columns + start, job.rows.starts[i + 1] - start
        if outputs == 1:
            out[0] = job.offsets[0] + dot(values + start, columns, length, job.factors, 1)
        elif outputs < WIDE_LANES:
            for k in range(outputs):
                out[k] = job.offsets[k]
                out[k] += dot(values + start, columns, length, job.factors + k, outputs)
        else:
            for k from 0 <= k < outputs by MOST_OUTPUTS:
                dot_vectors(job, values + start, columns, length, k, out)


cdef int multiply_block(void* context, Py_ssize_t task, int worker) noexcept nogil:
    cdef const Product* job = <Product*>context
    cdef Py_ssize_t first = first_row(job.rows, task, job.tasks)
    cdef Py_ssize_t end = first_row(job.rows, task + 1, job.tasks)
    if job.rows.single:
        multiply_rows(job, <const float*>job.rows.values, first, end)
    else:
        multiply_rows(job, <const double*>job.rows.values, first, end)
    return 0


def product(
    CompressedRows rows not None,
    const double[:, ::1] factors,
    const double[::1] offsets,
    double[:, ::1] out,
    int threads,
):
    """Write rows @ factors + offsets."""
    cdef Product job
    cdef const Entries* entries = &rows.entries
    if factors.shape[0] != entries.width or factors.shape[1] != offsets.shape[0]:
        raise ValueError("The shapes of the fitted attributes do not match X.")
    job.rows, job.factors, job.offsets = entries, &factors[0, 0], &offsets[0]
    job.outputs, job.out = factors.shape[1], &out[0, 0]
    job.tasks = task_count((entries.starts[entries.count] + entries.count) * job.outputs, 0)
    run(multiply_block, &job, job.tasks, threads)


cdef struct Sums:
    const Entries* rows
    const double* weights
    const double* extras
    const Py_ssize_t* codes
    Py_ssize_t extra_count, classes, tasks
    bint ones, squares, negative
    double threshold  # NaN to take values as they are
    double* scratch
    Py_ssize_t scratch_size
    double* sums
    Py_ssize_t sums_size


cdef void add_rows(
    const Sums* job, const real* values, Py_ssize_t first, Py_ssize_t end, double* out
) noexcept nogil:
    cdef const int32_t* columns = job.rows.columns
    cdef Py_ssize_t i, entry
    cdef double weight
    for i in range(first, end):
        weight = job.weights[i]
        for entry in range(job.rows.starts[i], job.rows.starts[i + 1]):
            out[columns[entry]] += weight * values[entry]


cdef int add_block(void* context, Py_ssize_t task, int worker) noexcept nogil:
    cdef const Sums* job = <Sums*>context
    cdef Py_ssize_t first = first_row(job.rows, task, job.tasks)
    cdef Py_ssize_t end = first_row(job.rows, task + 1, job.tasks)
    cdef double* out = job.sums + task * job.sums_size
    if job.rows.single:
        add_rows(job, <const float*>job.rows.values, first, end, out)
    else:
        add_rows(job, <const double*>job.rows.values, first, end, out)
    return 0


def weighted_sum(CompressedRows rows not None, const double[::1] weights, int threads):
    """Return weights @ rows."""
    cdef Sums job
    job.rows, job.weights, job.tasks = &rows.entries, &weights[0], 1
    cdef Py_ssize_t width = job.rows.width, j
    # Each task has sums of its own, which must stay few beside its entries.
    while 2 * job.tasks <= task_count(job.rows.starts[job.rows.count], 12.0 * width):
        job.tasks *= 2
    cdef Slots sums = new_slots(job.tasks, width)
    job.sums, job.sums_size = sums.first, sums.size
    run(add_block, &job, job.tasks, threads)
    sums.add_up()
    result = np.empty(width)
    cdef double[::1] out = result
    for j in range(width):
        out[j] = sums.first[j]
    return result


cdef int add_outer_products(void* context, Py_ssize_t task, int worker) noexcept nogil:
    cdef const Sums* job = <Sums*>context
    cdef const Entries* rows = job.rows
    cdef Py_ssize_t size = rows.width + job.extra_count + job.ones, i, a, b, length
    cdef double* values = job.scratch + worker * job.scratch_size
    cdef Py_ssize_t* columns = <Py_ssize_t*>(values + size)
    cdef double* out
    cdef double weight, factor
    for i in range(first_row(rows, task, job.tasks), first_row(rows, task + 1, job.tasks)):
        if i % 256 == 0 and stopping():
            break
        weight = job.weights[i] if job.weights else 1
        if weight == 0:
            continue
        length = rows.starts[i + 1] - rows.starts[i]
        for a in range(length):
            values[a] = value_at(rows, rows.starts[i] + a)
            columns[a] = rows.columns[rows.starts[i] + a]
        for a in range(size - rows.width):
            values[length] = job.extras[i * job.extra_count + a] if a < job.extra_count else 1
            columns[length] = rows.width + a
            length += 1
        for a in range(length):
            out, factor = job.sums + task * job.sums_size + columns[a] * size, weight * values[a]
            for b in range(a + 1):
                out[columns[b]] += factor * values[b]
    return 0


def gram(
    CompressedRows rows not None,
    const double[:, ::1] extras,
    bint ones,
    const double[::1] weights,
    int threads,
):
    """Return Z.T @ diag(weights) @ Z for Z = [rows, extras, 1]."""
    cdef Sums job
    job.rows, job.ones = &rows.entries, ones
    job.weights = &weights[0] if weights is not None else NULL
    job.extras = &extras[0, 0] if extras is not None else NULL
    job.extra_count = 0 if extras is None else extras.shape[1]
    cdef Py_ssize_t size = job.rows.width + job.extra_count + ones, i, j
    cdef double length = 2 + job.rows.starts[job.rows.count] / <double>job.rows.count
    job.tasks = task_count(job.rows.count * length * length, 32.0 * size * size)
    job.tasks = min(job.tasks, 2 + (1 << 23) // (size * size))
    cdef Slots scratch = new_slots(min(threads, job.tasks), 2 * size)
    cdef Slots sums = new_slots(job.tasks, size * size)
    job.scratch, job.scratch_size = scratch.first, scratch.size
    job.sums, job.sums_size = sums.first, sums.size
    run(add_outer_products, &job, job.tasks, threads)
    sums.add_up()
    result = np.empty((size, size))
    cdef double[:, ::1] out = result
    for i in range(size):
        for j in range(i + 1):
            out[i, j] = out[j, i] = sums.first[i * size + j]
    return result


cdef int add_classes(void* context, Py_ssize_t task, int worker) noexcept nogil:
    """Each task takes whole classes, so there is nothing to merge."""
    cdef Sums* job = <Sums*>context
    cdef Entries rows = job.rows[0]
    cdef Py_ssize_t first = job.classes * task // job.tasks, i, k, entry
    cdef Py_ssize_t end = job.classes * (task + 1) // job.tasks
    cdef Py_ssize_t plane = job.classes * rows.width if job.squares else 0
    cdef double weight, value, lowest = 0, threshold = job.threshold
    cdef double* out
    for i in range(rows.count):
        k = job.codes[i] if job.codes else 0
        if i % 4096 == 0 and stopping():
            break
        if not first <= k < end:
            continue
        out, weight = job.sums + k * rows.width, job.weights[i] if job.weights else 1
        for entry in range(rows.starts[i], rows.starts[i + 1]):
            value = value_at(&rows, entry)
            if threshold == threshold:
                value = value > threshold
            lowest = min(lowest, value)
            out[rows.columns[entry]] += weight * value
            if plane:
                out[plane + rows.columns[entry]] += weight * value * value
    if lowest < 0:
        job.negative = True
    return 0


def class_sums(
    CompressedRows rows not None,
    Py_ssize_t classes,
    const Py_ssize_t[::1] codes,
    const double[::1] weights,
    double threshold,
    bint squares,
    int threads,
):
    """Return each class's sums, and of squares if asked; and whether a value is negative.

    Unless `threshold` is NaN, a value counts as whether it exceeds it.
    """
    result = np.zeros((1 + squares, classes, rows.entries.width))
    cdef double[:, :, ::1] out = result
    cdef Sums job
    job.rows, job.classes, job.sums = &rows.entries, classes, &out[0, 0, 0]
    job.codes = &codes[0] if codes is not None else NULL
    job.weights = &weights[0] if weights is not None else NULL
    job.threshold, job.squares, job.negative = threshold, squares, False
    job.tasks = min(task_count(job.rows.starts[job.rows.count], 0), classes, threads)
    run(add_classes, &job, job.tasks, threads)
    return result, job.negative
