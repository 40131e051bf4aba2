"""Unweighted squared error needs no pass over all the rows for its root.

A tree moves each gradient by its leaf's step. So the next root's histogram is this one's,
plus each step times its leaf's counts. Smaller children are still rounded and counted, so the
chain of larger ones is left with the rounding errors of all the rows, and not just of its own.
The root is counted after all wherever those could matter.
"""

from libc.stdint cimport int32_t
from libc.string cimport memcpy

from mlfast._kernels.boosting.losses cimport SQUARED
from mlfast._kernels.runtime.mlfast_pool cimport block_count, run_within

cdef enum:
    LEAST_LEAF_ROWS = 2048  # on average, for the sums over leaves to be far cheaper
    BLOCK = 1024  # candidates

# As the residuals shrink, so does their unit, but not the errors of the last count.
cdef double MOST_RESCALING = 1.5


cdef struct Job:
    Crew* crew
    Ledger** ledgers
    const double* steps
    Py_ssize_t leaves
    double unit


cdef bint is_worth_carrying(const Aim* aim, Py_ssize_t leaves) noexcept nogil:
    return (
        aim.loss == SQUARED
        and aim.is_flat
        and leaves <= min(<Py_ssize_t>MOST_CARRIED, aim.count // LEAST_LEAF_ROWS)
    )


cdef bint may_carry(
    Crew* crew, const Aim* aim, const Rounding* rounding, Py_ssize_t min_leaf
) noexcept nogil:
    # A rounding has the variance 1/6. Those of the old count and of the new add up to about
    # 0.55 a row, which must be under a quarter of the variance of the smallest leaf's sum.
    cdef double mean = rounding.gradient_scale * aim.magnitudes.gradient_sum / aim.count
    if crew.carry.gradients and 0.55 * aim.count < min_leaf * mean * mean / 4:
        return True
    crew.carry.counted_scale = 0
    return False


cdef bint recall_root(const Crew* crew, double scale, Ledger* root) noexcept nogil:
    cdef const double* gradients = crew.carry.gradients
    cdef int32_t* histogram = root.histogram
    cdef Py_ssize_t i, count = crew.binned.candidates
    if not scale < MOST_RESCALING * crew.carry.counted_scale:
        return False
    for i in range(count):
        histogram[i] = <int32_t>(gradients[i] * scale)
    memcpy(histogram + count, crew.carry.others, 2 * count * sizeof(int32_t))
    return True


cdef void keep_root(Crew* crew, double scale, const Ledger* root) noexcept nogil:
    cdef Py_ssize_t i, count = crew.binned.candidates
    crew.carry.counted_scale = scale
    for i in range(count):
        crew.carry.gradients[i] = root.histogram[i] / scale
    memcpy(crew.carry.others, root.histogram + count, 2 * count * sizeof(int32_t))


cdef int carry_block(void* context, Py_ssize_t block, int worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef double* gradients = job.crew.carry.gradients
    cdef Py_ssize_t i, leaf, count = job.crew.binned.candidates
    cdef const int32_t* counts
    cdef double step
    for leaf in range(job.leaves):
        counts, step = job.ledgers[leaf].histogram + 2 * count, job.steps[leaf] * job.unit
        for i in range(block * BLOCK, min((block + 1) * BLOCK, count)):
            gradients[i] += step * counts[i]
    return 0


cdef void carry_root(
    Crew* crew, Ledger** ledgers, const double* steps, Py_ssize_t leaves, double unit
) noexcept nogil:
    cdef Job job = Job(crew, ledgers, steps, leaves, unit)
    run_within(carry_block, &job, block_count(crew.binned.candidates, BLOCK), crew.threads)
