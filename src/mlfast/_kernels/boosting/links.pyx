"""From scores to the probabilities of classes."""

import numpy as np

from mlfast._kernels.runtime.elementary cimport exp_doubles
from mlfast._kernels.runtime.mlfast_pool cimport block_count, run
from mlfast._kernels.runtime.simd cimport WIDE_LANES, load_doubles, store_doubles

cdef enum:
    BLOCK_VALUES = 4096


cdef struct Job:
    const double* scores
    Py_ssize_t count
    Py_ssize_t outputs
    Py_ssize_t classes
    double factor
    double* out


cdef void exponentiate(double* values, Py_ssize_t count) noexcept nogil:
    cdef double[WIDE_LANES] last
    cdef Py_ssize_t i, whole = count // WIDE_LANES * WIDE_LANES
    for i in range(count // WIDE_LANES):
        store_doubles(values + i * WIDE_LANES, exp_doubles(load_doubles(values + i * WIDE_LANES)))
    for i in range(WIDE_LANES):
        last[i] = values[min(whole + i, count - 1)]
    store_doubles(last, exp_doubles(load_doubles(last)))
    for i in range(whole, count):
        values[i] = last[i - whole]


cdef int link_block(void* context, Py_ssize_t block, int worker) noexcept nogil:
    cdef Job job = (<Job*>context)[0]
    cdef Py_ssize_t i, k, rows = block_count(BLOCK_VALUES, job.classes)
    cdef const double* scores = job.scores + block * rows * job.outputs
    cdef double* out = job.out + block * rows * job.classes
    cdef double greatest, total
    rows = min(rows, job.count - block * rows)
    for i in range(rows):
        if job.outputs == 1:
            total = job.factor * scores[i]
            out[2 * i], out[2 * i + 1] = min(-total, 0.0), min(total, 0.0)
            continue
        greatest = scores[i * job.classes]
        for k in range(i * job.classes, (i + 1) * job.classes):
            greatest = max(greatest, scores[k])
        for k in range(i * job.classes, (i + 1) * job.classes):
            out[k] = scores[k] - greatest
    exponentiate(out, rows * job.classes)
    for i in range(rows):
        total = 0
        for k in range(i * job.classes, (i + 1) * job.classes):
            total += out[k]
        total = 1 / total
        for k in range(i * job.classes, (i + 1) * job.classes):
            out[k] *= total
    return 0


def class_probabilities(const double[:, ::1] scores, double factor, int threads):
    """Return the softmax. A single score times `factor` is the second class's logit."""
    cdef Py_ssize_t count = scores.shape[0], classes = max(scores.shape[1], 2)
    result = np.empty((count, classes))
    cdef double[:, ::1] out = result
    cdef Job job = Job(&scores[0, 0], count, scores.shape[1], classes, factor, &out[0, 0])
    run(link_block, &job, block_count(count, block_count(BLOCK_VALUES, classes)), threads)
    return result
