"""From a new tree's leaves to their values, and from those to the rows' scores."""

import numpy as np

from libc.math cimport isfinite
from libc.stdlib cimport calloc, free, malloc

from mlfast._kernels.boosting.losses cimport SOFTMAX, Objective
from mlfast._kernels.boosting.quantiles cimport find_quantile
from mlfast._kernels.distance.table cimport address_of
from mlfast._kernels.runtime.mlfast_pool cimport block_count, run, run_within
from mlfast._kernels.runtime.simd cimport real
from mlfast._kernels.runtime.simd_gather cimport add_pair, load_pair, make_pair

cdef enum:
    LEAST_BLOCK = 4096
    MOST_BLOCKS = 256
    COPIES = 4  # of the sums, so that rows of one leaf do not wait for each other

# Exact boosting otherwise gives scikit-learn's values, so only wild steps are shortened.
cdef double FREE_EXACT_STEP = 8

ctypedef fused leaf_number:
    uint8_t
    int64_t


cdef struct Job:
    const Aim* aim
    Leaves leaves
    Py_ssize_t block_rows
    Py_ssize_t blocks
    Sums* sums  # for each block, leaf and copy
    const double* steps
    Py_ssize_t* places  # for each block and leaf, where its next residual goes
    double* residuals
    double* weights
    double* medians_out


cdef Job plan(const Aim* aim, Leaves leaves, Py_ssize_t rows) noexcept nogil:
    cdef Job job
    job.aim, job.leaves = aim, leaves
    job.block_rows = max(
        <Py_ssize_t>LEAST_BLOCK, block_count(rows, MOST_BLOCKS), 16 * COPIES * leaves.count
    )
    job.blocks = block_count(rows, job.block_rows)
    return job


cdef inline Py_ssize_t leaf_of(const Leaves* leaves, Py_ssize_t row) noexcept nogil:
    return leaves.marks[row] if leaves.marks else leaves.numbers[row]


cdef int fail(void* context, Py_ssize_t index, int worker) noexcept nogil:
    return -1


cdef bint out_of_memory() noexcept nogil:
    return run_within(fail, NULL, 1, 1)


cdef inline void add_row(
    Sums* sums, const real* pairs, Py_ssize_t row, bint is_flat
) noexcept nogil:
    if is_flat:
        add_pair(<double*>sums, make_pair(pairs[row], 1))
    else:
        add_pair(<double*>sums, make_pair(pairs[2 * row], pairs[2 * row + 1]))


cdef inline void sum_rows(
    const leaf_number* leaves,
    const real* pairs,
    Py_ssize_t start,
    Py_ssize_t end,
    Sums* sums,
    bint is_flat,
) noexcept nogil:
    cdef Py_ssize_t[COPIES] places
    cdef Py_ssize_t copy, row = start
    while row + COPIES <= end:
        for copy in range(COPIES):
            places[copy] = leaves[row + copy] * COPIES + copy
        for copy in range(COPIES):
            add_row(sums + places[copy], pairs, row + copy, is_flat)
        row += COPIES
    for copy in range(end - row):
        add_row(sums + leaves[row + copy] * COPIES, pairs, row + copy, is_flat)


cdef int sum_block(void* context, Py_ssize_t block, int worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef const Aim* aim = job.aim
    cdef Py_ssize_t start = block * job.block_rows, end = min(start + job.block_rows, aim.count)
    cdef Py_ssize_t at = 2 * job.leaves.output * aim.stride
    cdef const float* pairs = <const float*>aim.pairs + at
    cdef Sums* sums = job.sums + block * job.leaves.count * COPIES
    if job.leaves.marks and aim.is_flat:
        sum_rows(job.leaves.marks, pairs, start, end, sums, True)
    elif job.leaves.marks:
        sum_rows(job.leaves.marks, pairs, start, end, sums, False)
    elif aim.slopes:
        sum_rows(job.leaves.numbers, <const double*>aim.pairs + at, start, end, sums, False)
    else:
        sum_rows(job.leaves.numbers, pairs, start, end, sums, aim.is_flat)
    return 0


cdef bint sum_derivatives(const Aim* aim, Leaves leaves, int threads, Sums* out) noexcept nogil:
    cdef Job job = plan(aim, leaves, aim.count)
    cdef Py_ssize_t leaf, block, copy
    cdef const Sums* part
    job.sums = <Sums*>calloc(job.blocks * leaves.count * COPIES, sizeof(Sums))
    if not job.sums:
        return out_of_memory()
    cdef bint failed = run_within(sum_block, &job, job.blocks, threads)
    for leaf in range(leaves.count):
        out[leaf] = Sums(0, 0)
    for block in range(job.blocks):
        for leaf in range(leaves.count):
            part = job.sums + (block * leaves.count + leaf) * COPIES
            for copy in range(COPIES):
                add_pair(<double*>(out + leaf), load_pair(<double*>(part + copy)))
    free(job.sums)
    return failed


cdef inline void step_rows(
    const leaf_number* leaves, const double* steps, Py_ssize_t count, double* scores
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count // 2):
        add_pair(scores + 2 * i, make_pair(steps[leaves[2 * i]], steps[leaves[2 * i + 1]]))
    if count % 2:
        scores[count - 1] += steps[leaves[count - 1]]


cdef int step_block(void* context, Py_ssize_t block, int worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef Py_ssize_t start = block * job.block_rows
    cdef Py_ssize_t count = min(job.block_rows, job.aim.total - start)
    cdef double* scores = job.aim.scores + job.leaves.output * job.aim.stride + start
    if job.leaves.marks:
        step_rows(job.leaves.marks + start, job.steps, count, scores)
    else:
        step_rows(job.leaves.numbers + start, job.steps, count, scores)
    return 0


cdef bint add_steps(const Aim* aim, Leaves leaves, int threads, const double* steps) noexcept nogil:
    cdef Job job = plan(aim, leaves, aim.total)
    job.steps = steps
    return run_within(step_block, &job, job.blocks, threads)


cdef int group_block(void* context, Py_ssize_t block, int worker) noexcept nogil:
    """Count a block's rows of each leaf, or, once there is room, place their residuals."""
    cdef Job job = (<Job*>context)[0]
    cdef Aim aim = job.aim[0]
    cdef Py_ssize_t* places = job.places + block * job.leaves.count
    cdef Py_ssize_t row, at, leaf, start = block * job.block_rows
    for row in range(start, min(start + job.block_rows, aim.count)):
        if aim.weights and not aim.weights[row]:
            continue
        leaf = leaf_of(&job.leaves, row)
        at = places[leaf]
        places[leaf] = at + 1
        if job.residuals:
            job.residuals[at] = aim.targets[row] - aim.scores[row]
            if aim.weights:
                job.weights[at] = aim.weights[row]
    return 0


cdef int find_median(void* context, Py_ssize_t leaf, int worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef const Aim* aim = job.aim
    cdef const Py_ssize_t* ends = job.places + (job.blocks - 1) * job.leaves.count
    cdef Py_ssize_t i, start = ends[leaf - 1] if leaf else 0, count = ends[leaf] - start
    cdef const double* residuals = job.residuals + start
    cdef const double* weights = job.weights + start if aim.weights else NULL
    cdef double median = 0, weight, shift = 0, total = 0
    cdef double level = 0.5 if aim.loss == HUBER else aim.level
    if count and find_quantile(residuals, weights, count, level, aim.interpolates, &median):
        return -1
    if count and aim.loss == HUBER:
        # Friedman's one step from the median toward the robust mean.
        for i in range(count):
            weight = weights[i] if weights else 1
            shift += weight * max(min(residuals[i] - median, aim.delta), -aim.delta)
            total += weight
        median += shift / total
    job.medians_out[leaf] = median
    return 0


cdef bint find_medians(const Aim* aim, Leaves leaves, int threads, double* out) noexcept nogil:
    cdef Job job = plan(aim, leaves, aim.count)
    cdef Py_ssize_t leaf, block, size, placed = 0
    cdef double* room = <double*>malloc((2 if aim.weights else 1) * aim.count * sizeof(double))
    cdef bint failed
    job.places = <Py_ssize_t*>calloc(job.blocks * leaves.count, sizeof(Py_ssize_t))
    job.residuals, job.medians_out = NULL, out
    if room and job.places:
        run_within(group_block, &job, job.blocks, threads)
        for leaf in range(leaves.count):
            for block in range(job.blocks):
                size = job.places[block * leaves.count + leaf]
                job.places[block * leaves.count + leaf] = placed
                placed += size
        job.residuals, job.weights = room, room + aim.count
        run_within(group_block, &job, job.blocks, threads)
        failed = run_within(find_median, &job, leaves.count, threads)
    else:
        failed = out_of_memory()
    free(job.places)
    free(room)
    return failed


cdef struct Settlement:
    const Aim* aim
    Leaves leaves
    int threads
    double rate
    Sums* sums
    double* values_out
    double* steps_out


cdef int settle(void* context, Py_ssize_t index, int worker) noexcept nogil:
    cdef const Settlement* job = <Settlement*>context
    cdef const Aim* aim = job.aim
    cdef double value, share = 1 - 1.0 / aim.outputs if aim.loss == SOFTMAX else 1
    cdef Py_ssize_t leaf
    if needs_medians(aim):
        if find_medians(aim, job.leaves, job.threads, job.values_out):
            return 0
    else:
        if sum_derivatives(aim, job.leaves, job.threads, job.sums):
            return 0
        for leaf in range(job.leaves.count):
            value = -share * job.sums[leaf].gradient / job.sums[leaf].hessian
            value = damped(aim, value, job.rate, FREE_EXACT_STEP) if isfinite(value) else 0
            job.values_out[leaf] = value
    for leaf in range(job.leaves.count):
        job.steps_out[leaf] = job.rate * job.values_out[leaf]
    add_steps(aim, job.leaves, job.threads, job.steps_out)
    return 0


def settle_leaves(
    Objective objective, Py_ssize_t output, const int64_t[::1] leaves, Py_ssize_t nodes, double rate
):
    """Return the value of each leaf of an exact tree, and add its step to the scores."""
    memory = np.empty((4, nodes))
    cdef double* values = <double*>address_of(memory)
    cdef Settlement job = Settlement(
        &objective.aim, Leaves(NULL, &leaves[0], nodes, output), objective.threads, rate,
        <Sums*>(values + 2 * nodes), values, values + nodes,
    )
    run(settle, &job, 1, 1)
    return memory[0].copy()


def draw_subsample(const double[::1] fractions, Py_ssize_t wanted):
    """Mark exactly `wanted` rows by selection sampling, from a uniform draw for each."""
    cdef Py_ssize_t row, count = fractions.shape[0]
    result = np.empty(count, np.bool_)
    cdef uint8_t* taken = <uint8_t*>address_of(result)
    for row in range(count):
        taken[row] = fractions[row] * (count - row) < wanted
        wanted -= taken[row]
    return result
