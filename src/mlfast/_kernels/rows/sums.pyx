"""Sums of dense rows by class, of values, squares or categories; and surveys of rows."""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

from mlfast._kernels.rows.panel cimport (
    PANEL, Ahead, Layout, Rows, Slots, fetch_line, load_panel, new_slots, panel_stride,
    rows_ahead, rows_per_task
)
from mlfast._kernels.rows.tiles cimport padded
from mlfast._kernels.runtime.mlfast_pool cimport Task, block_count, run, stopping
from mlfast._kernels.runtime.simd cimport (
    WIDE_LANES, abs_doubles, load_doubles, max_doubles, min_doubles, splat_doubles,
    store_doubles, vdouble
)
from mlfast._kernels.runtime.simd_wide cimport add_product, sum_of_lanes


cdef struct Job:
    const Layout* layout
    const Py_ssize_t* codes  # null means one class
    const double* weights
    Py_ssize_t classes, stride, task_rows
    const double* origins
    const Py_ssize_t* starts
    double limit
    double* panels
    Py_ssize_t panel_size
    double* sums
    Py_ssize_t sums_size


cdef int add_moments(void* context, Py_ssize_t task, int worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef Py_ssize_t stride = job.stride, plane = job.classes * stride, first, count, i, j, k
    cdef Py_ssize_t end = min((task + 1) * job.task_rows, job.layout.count)
    cdef double* panel = job.panels + worker * job.panel_size
    cdef double* sums = job.sums + task * job.sums_size
    cdef double* out
    cdef const double* origin
    cdef double weight
    cdef vdouble gap, weighted, zero = splat_doubles(0), lowest = zero
    cdef Ahead ahead
    for first from task * job.task_rows <= first < end by PANEL:
        if first % (64 * PANEL) == 0 and stopping():
            break
        count = min(end - first, <Py_ssize_t>PANEL)
        load_panel(job.layout, NULL, first, count, panel, stride)
        ahead = rows_ahead(job.layout, first + PANEL, PANEL)
        for i in range(count):
            k = job.codes[first + i] if job.codes else 0
            weight = job.weights[first + i] if job.weights else 1
            out, origin = sums + k * stride, job.origins + k * stride
            sums[2 * plane + WIDE_LANES + k] += weight
            for j from 0 <= j < stride by WIDE_LANES:
                fetch_line(&ahead)
                gap = load_doubles(panel + i * stride + j) - load_doubles(origin + j)
                weighted = gap * splat_doubles(weight)
                lowest = min_doubles(gap, lowest)
                store_doubles(out + j, load_doubles(out + j) + weighted)
                weighted = add_product(gap, weighted, load_doubles(out + plane + j))
                store_doubles(out + plane + j, weighted)
    store_doubles(sums + 2 * plane, lowest)
    return 0


cdef int find_ranges(void* context, Py_ssize_t task, int worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef Py_ssize_t stride = job.stride, first, count, i, j
    cdef Py_ssize_t end = min((task + 1) * job.task_rows, job.layout.count)
    cdef double* panel = job.panels + worker * job.panel_size
    cdef double* ends = job.sums + task * job.sums_size
    cdef vdouble low, high, probe, value
    for j in range(stride):
        ends[j], ends[stride + j] = INFINITY, -INFINITY
    for first from task * job.task_rows <= first < end by PANEL:
        count = min(end - first, <Py_ssize_t>PANEL)
        load_panel(job.layout, NULL, first, count, panel, stride)
        for j from 0 <= j < stride by WIDE_LANES:
            low, high = load_doubles(ends + j), load_doubles(ends + stride + j)
            probe = load_doubles(ends + 2 * stride + j)
            for i in range(count):
                value = load_doubles(panel + i * stride + j)
                low, high = min_doubles(value, low), max_doubles(value, high)
                probe += value - value
            store_doubles(ends + j, low)
            store_doubles(ends + stride + j, high)
            store_doubles(ends + 2 * stride + j, probe)
    return 0


cdef int add_fractions(void* context, Py_ssize_t task, int worker) noexcept nogil:
    """Sum how far values are from the whole numbers within the limit, until one is."""
    cdef const Job* job = <Job*>context
    cdef Py_ssize_t end = min((task + 1) * job.task_rows, job.layout.count), first, count, j
    cdef double* panel = job.panels + worker * job.panel_size
    cdef vdouble limit = splat_doubles(job.limit), total = splat_doubles(0), size
    cdef vdouble rounder = splat_doubles(4503599627370496.0)  # 2**52 has no fraction bits
    cdef Ahead ahead
    for first from task * job.task_rows <= first < end by PANEL:
        count = min(end - first, <Py_ssize_t>PANEL)
        load_panel(job.layout, NULL, first, count, panel, job.stride)
        ahead = rows_ahead(job.layout, first + PANEL, PANEL)
        for j from 0 <= j < count * job.stride by WIDE_LANES:
            fetch_line(&ahead)
            size = abs_doubles(load_doubles(panel + j))
            total += abs_doubles(min_doubles(size + rounder - rounder, limit) - size)
        if sum_of_lanes(total) != 0 or stopping():
            break
    job.sums[task * job.sums_size] = sum_of_lanes(total)
    return 0


cdef int add_categories(void* context, Py_ssize_t task, int worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef Py_ssize_t width = job.layout.width, first, count, i, j
    cdef Py_ssize_t end = min((task + 1) * job.task_rows, job.layout.count)
    cdef double* panel = job.panels + worker * job.panel_size
    cdef double* counts
    cdef double weight, value
    for first from task * job.task_rows <= first < end by PANEL:
        if first % (64 * PANEL) == 0 and stopping():
            break
        count = min(end - first, <Py_ssize_t>PANEL)
        load_panel(job.layout, NULL, first, count, panel, job.stride)
        for i in range(count):
            counts = job.sums + task * job.sums_size + job.codes[first + i] * job.starts[width]
            weight = job.weights[first + i] if job.weights else 1
            for j in range(width):
                value = panel[i * job.stride + j]
                if -1 < value < job.starts[j + 1] - job.starts[j]:
                    counts[job.starts[j] + <Py_ssize_t>value] += weight
    return 0


cdef Slots sum_rows(
    Job* job,
    Task task,
    Rows rows,
    const Py_ssize_t[::1] codes,
    const double[::1] weights,
    Py_ssize_t size,
    int threads,
):
    """Run tasks that fill `size` sums each, and that together are smaller than X."""
    job.layout, job.stride = &rows.layout, panel_stride(rows.layout.width)
    job.codes = &codes[0] if codes is not None else NULL
    job.weights = &weights[0] if weights is not None else NULL
    job.task_rows = rows_per_task(rows.layout.count, job.stride, 64 * size // job.stride)
    cdef Py_ssize_t tasks = block_count(rows.layout.count, job.task_rows)
    cdef Slots panels = new_slots(min(threads, tasks), PANEL * job.stride)
    cdef Slots sums = new_slots(tasks, size)
    job.panels, job.panel_size = panels.first, panels.size
    job.sums, job.sums_size = sums.first, sums.size
    run(task, job, tasks, threads)
    return sums


cdef object as_array(const double* values, Py_ssize_t rows, Py_ssize_t width, Py_ssize_t stride):
    result = np.empty((rows, width))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t i, j
    for i in range(rows):
        for j in range(width):
            out[i, j] = values[i * stride + j]
    return result


def class_sums(Rows rows not None, const double[:, :] origins, codes, weights, int threads):
    """Sum each class's rows less its origin.

    Return the classes' weights, the weighted sums and sums of squares, and whether
    any value lay below its origin.
    """
    cdef Py_ssize_t width = rows.layout.width, stride = panel_stride(width)
    cdef Py_ssize_t classes = origins.shape[0], plane = classes * stride
    cdef Slots padded_origins = padded(origins, stride)
    cdef Job job
    job.classes, job.origins = classes, padded_origins.first
    cdef Slots sums = sum_rows(
        &job, add_moments, rows, codes, weights, 2 * plane + WIDE_LANES + classes, threads
    )
    sums.add_up()
    return (
        as_array(sums.first + 2 * plane + WIDE_LANES, 1, classes, 0)[0],
        as_array(sums.first, classes, width, stride),
        as_array(sums.first + plane, classes, width, stride),
        as_array(sums.first + 2 * plane, 1, WIDE_LANES, 0).min() < 0,
    )


def column_ranges(Rows rows not None, int threads):
    """Return each column's least and greatest value, or NaN if one is not finite."""
    cdef Py_ssize_t width = rows.layout.width, stride = panel_stride(width)
    cdef Job job
    cdef Slots ends = sum_rows(&job, find_ranges, rows, None, None, 3 * stride, threads)
    probe = as_array(ends.first + 2 * stride, ends.count, width, ends.size).sum(axis=0)
    return (
        as_array(ends.first, ends.count, width, ends.size).min(axis=0) + probe,
        as_array(ends.first + stride, ends.count, width, ends.size).max(axis=0) + probe,
    )


def are_small_integers(Rows rows not None, double limit, int threads):
    """Whether all values are whole numbers between -limit and limit."""
    cdef Job job
    job.limit = limit
    cdef Slots fractions = sum_rows(&job, add_fractions, rows, None, None, 1, threads)
    fractions.add_up()
    return fractions.first[0] == 0


def has_repeats(const int32_t[::1] columns, const int64_t[::1] starts, Py_ssize_t width):
    """Whether a row of verified CSR names a column twice. It need not be sorted."""
    cdef int64_t[::1] last_entries = np.full(width, -1, np.int64)
    cdef Py_ssize_t i, entry, start
    cdef bint found = False
    with nogil:
        for i in range(starts.shape[0] - 1):
            start = starts[i]
            for entry in range(start, starts[i + 1]):
                found |= last_entries[columns[entry]] >= start
                last_entries[columns[entry]] = entry
    return found


def category_counts(
    Rows rows not None,
    const Py_ssize_t[::1] starts,
    Py_ssize_t classes,
    codes,
    weights,
    int threads,
):
    """Return each class's weight at starts[j] + row[j], for every feature j."""
    cdef Py_ssize_t categories = starts[rows.layout.width]
    cdef Job job
    job.starts = &starts[0]
    cdef Slots counts = sum_rows(
        &job, add_categories, rows, codes, weights, classes * categories, threads
    )
    counts.add_up()
    return as_array(counts.first, classes, categories, categories)
