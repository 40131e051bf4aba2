"""Scores of rows under a fitted model, and the classes or probabilities they give.

Scores live in cache, a panel at a time, and only the answer is written out. Each
function also tells whether all scores were finite, which they are not if X is not.
"""

import numpy as np

from libc.math cimport M_PI, NAN, log

from mlfast._kernels.rows.panel cimport (
    PANEL, Ahead, Layout, Rows, Slots, fetch_line, load_panel, new_slots, panel_stride,
    round_up, rows_ahead, rows_per_task
)
from mlfast._kernels.rows.softmax cimport exponentiate, lower_scores, scale_scores
from mlfast._kernels.rows.tiles cimport (
    add_scores, padded, read_scores, start_scores, write_scores
)
from mlfast._kernels.runtime.elementary cimport log_doubles
from mlfast._kernels.runtime.mlfast_pool cimport block_count, run, stopping
from mlfast._kernels.runtime.simd cimport (
    WIDE_LANES, below_doubles, choose_doubles, load_doubles, max_doubles, splat_doubles,
    store_doubles, vdouble
)
from mlfast._kernels.runtime.simd_wide cimport add_four_sums, add_product, sum_of_lanes

cdef enum Model:
    GIVEN
    LINEAR
    GAUSSIAN
    CATEGORICAL

cdef enum Answer:
    SCORES
    CLASS
    PROBABILITY
    LOG_PROBABILITY

cdef dict ANSWERS = {
    "scores": SCORES,
    "class": CLASS,
    "probability": PROBABILITY,
    "log probability": LOG_PROBABILITY,
}


cdef struct Job:
    Model model
    Answer answer
    const Layout* layout
    Py_ssize_t count, outputs, stride, task_rows
    # One more than the outputs where a single score stands against a class with zero.
    Py_ssize_t columns
    const double* intercept
    const double* values  # given scores, coefficients, means or a table of categories
    const double* curvatures
    const Py_ssize_t* starts  # each feature's first category in the table
    double* scratch
    Py_ssize_t scratch_size
    void* out
    bint single, finite


cdef void add_gaussian(
    const Job* job, const double* panel, Py_ssize_t count, double* scores, Ahead* ahead
) noexcept nogil:
    cdef Py_ssize_t stride = job.stride, first, i, j, k
    cdef vdouble[4] sums
    cdef vdouble mean, curvature, gap
    for first in range(0, count, 4):
        for k in range(job.outputs):
            for i in range(4):
                sums[i] = splat_doubles(0)
            for j from 0 <= j < stride by WIDE_LANES:
                fetch_line(ahead)
                mean = load_doubles(job.values + k * stride + j)
                curvature = load_doubles(job.curvatures + k * stride + j)
                for i in range(4):
                    gap = load_doubles(panel + (first + i) * stride + j) - mean
                    sums[i] = add_product(gap * curvature, gap, sums[i])
            add_four_sums(scores + k * PANEL + first, sums[0], sums[1], sums[2], sums[3])


cdef void add_categorical(
    const Job* job, const double* panel, Py_ssize_t count, double* scores
) noexcept nogil:
    cdef Py_ssize_t length = round_up(job.outputs, WIDE_LANES), i, j, k, lane
    cdef double[WIDE_LANES] lanes
    cdef double value
    cdef vdouble total
    for i in range(count):
        for k from 0 <= k < length by WIDE_LANES:
            total = splat_doubles(0)
            for j in range(job.layout.width):
                value = panel[i * job.stride + j]
                if -1 < value < job.starts[j + 1] - job.starts[j]:
                    total += load_doubles(
                        job.values + (job.starts[j] + <Py_ssize_t>value) * length + k
                    )
                else:
                    total = splat_doubles(NAN)
            store_doubles(lanes, total)
            for lane in range(min(job.outputs - k, <Py_ssize_t>WIDE_LANES)):
                scores[(k + lane) * PANEL + i] += lanes[lane]


cdef void best_class(double* scores, Py_ssize_t columns) noexcept nogil:
    """Replace the first scores by the number of the first greatest."""
    cdef vdouble greatest = load_doubles(scores), best = splat_doubles(0), score
    cdef Py_ssize_t k
    for k in range(1, columns):
        score = load_doubles(scores + k * PANEL)
        best = choose_doubles(below_doubles(greatest, score), splat_doubles(k), best)
        greatest = max_doubles(score, greatest)
    store_doubles(scores, best)


cdef void normalize(double* scores, Py_ssize_t columns, bint as_logs) noexcept nogil:
    cdef Py_ssize_t k
    lower_scores(scores, columns)
    cdef vdouble mass = exponentiate(scores, columns, not as_logs)
    if as_logs:
        mass = log_doubles(mass)
        for k in range(columns):
            store_doubles(scores + k * PANEL, load_doubles(scores + k * PANEL) - mass)
    else:
        scale_scores(scores, columns, splat_doubles(1) / mass)


cdef void write_answers(
    const Job* job, Py_ssize_t first, Py_ssize_t count, double* scores
) noexcept nogil:
    cdef Py_ssize_t i, columns = job.columns
    if job.answer == CLASS:
        for i from 0 <= i < count by WIDE_LANES:
            best_class(scores + i, columns)
        for i in range(count):
            (<Py_ssize_t*>job.out)[first + i] = <Py_ssize_t>scores[i]
        return
    if job.answer != SCORES:
        for i from 0 <= i < count by WIDE_LANES:
            normalize(scores + i, columns, job.answer == LOG_PROBABILITY)
    if job.single:
        write_scores(scores, count, columns, <float*>job.out + first * columns)
    else:
        write_scores(scores, count, columns, <double*>job.out + first * columns)


cdef int answer_block(void* context, Py_ssize_t task, int worker) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Py_ssize_t outputs = job.outputs, first, count, i
    cdef Py_ssize_t end = min((task + 1) * job.task_rows, job.count)
    cdef double* columns = job.scratch + worker * job.scratch_size
    cdef double* scores = columns + (job.columns - outputs) * PANEL
    cdef double* panel = scores + outputs * PANEL
    cdef vdouble zero = splat_doubles(0), probe = zero
    cdef Ahead ahead
    for first from task * job.task_rows <= first < end by PANEL:
        if first % (16 * PANEL) == 15 * PANEL and stopping():
            break
        count = min(end - first, <Py_ssize_t>PANEL)
        if job.model == GIVEN:
            read_scores(job.values + first * outputs, count, outputs, scores)
        else:
            load_panel(job.layout, NULL, first, count, panel, job.stride)
            ahead = rows_ahead(job.layout, first + PANEL, PANEL)
            start_scores(job.intercept, outputs, scores)
        if job.model == LINEAR:
            add_scores(panel, count, job.stride, job.values, outputs, scores, &ahead)
        elif job.model == GAUSSIAN:
            add_gaussian(job, panel, count, scores, &ahead)
        elif job.model == CATEGORICAL:
            add_categorical(job, panel, count, scores)
        # One output shows any value of a row that is not finite: 0 * inf is NaN.
        for i from 0 <= i < PANEL by WIDE_LANES:
            probe += load_doubles(scores + i) * zero
        for i in range((job.columns - outputs) * PANEL):
            columns[i] = 0
        write_answers(job, first, count, columns)
    if sum_of_lanes(probe) != 0:
        job.finite = False
    return 0


cdef tuple answer_rows(
    Job* job, str answer, bint against_zero, bint single, int threads, out=None
):
    cdef Py_ssize_t[::1] classes
    cdef float[:, ::1] singles
    cdef double[:, ::1] doubles
    job.answer, job.single, job.finite = ANSWERS[answer], single, True
    job.columns = job.outputs + (against_zero and job.answer != SCORES)
    if job.answer == CLASS:
        classes = result = np.empty(job.count, np.intp)
        job.out = &classes[0]
    elif single:
        singles = result = np.empty((job.count, job.columns), np.float32)
        job.out = &singles[0, 0]
    else:
        doubles = result = np.empty((job.count, job.columns)) if out is None else out
        job.out = &doubles[0, 0]
    job.task_rows = rows_per_task(job.count, (job.stride + 8) * (2 + job.outputs) // 3, 1)
    cdef Py_ssize_t tasks = block_count(job.count, job.task_rows)
    cdef Py_ssize_t height = min(round_up(job.count, 4), <Py_ssize_t>PANEL)
    cdef Slots scratch = new_slots(min(threads, tasks), PANEL * job.columns + height * job.stride)
    job.scratch, job.scratch_size = scratch.first, scratch.size
    run(answer_block, job, tasks, threads)
    return result, job.finite


cdef int start(Job* job, Model model, Rows rows, const double[::1] intercept) except -1:
    job.model, job.layout, job.count = model, &rows.layout, rows.layout.count
    job.outputs, job.intercept = intercept.shape[0], &intercept[0]
    job.stride = panel_stride(rows.layout.width)
    return 0


cdef Slots parameters(const Job* job, const double[:, :] values):
    if values.shape[0] != job.outputs or values.shape[1] != job.layout.width:
        raise ValueError("The shapes of the fitted attributes do not match X.")
    return padded(values, job.stride)


def linear(
    Rows rows not None,
    coef,
    intercept,
    str answer,
    bint against_zero,
    bint single,
    int threads,
    out=None,
):
    """Answer from the scores rows @ coef.T + intercept, in `out` if it is float64."""
    cdef Job job
    start(&job, LINEAR, rows, intercept)
    cdef Slots values = parameters(&job, coef)
    job.values = values.first
    return answer_rows(&job, answer, against_zero, single, threads, out)


def squared_lengths(Rows rows not None, factors, int threads):
    """Return rows**2 @ factors.T."""
    cdef Job job
    zeros = np.zeros(len(factors))
    start(&job, GAUSSIAN, rows, zeros)
    cdef Slots centres = new_slots(1, job.outputs * job.stride)
    cdef Slots scales = parameters(&job, factors)
    job.values, job.curvatures = centres.first, scales.first
    return answer_rows(&job, "scores", False, False, threads)[0]


def gaussian(
    Rows rows not None, means, variances, priors, str answer, bint single, int threads
):
    """Answer from the log densities of independent normal columns, plus log priors."""
    cdef Job job
    start(&job, GAUSSIAN, rows, priors)
    cdef Slots centres = parameters(&job, means), factors = parameters(&job, variances)
    cdef Slots constants = new_slots(1, job.outputs)
    cdef Py_ssize_t k, j
    cdef double product, variance
    for k in range(job.outputs):
        # A running product needs few logarithms, which one row's answer would notice.
        constants.first[k], product = log(job.intercept[k]), 1
        for j in range(rows.layout.width):
            variance = factors.first[k * job.stride + j]
            factors.first[k * job.stride + j] = -0.5 / variance
            if 1e-150 < product * variance < 1e150:
                product *= 2 * M_PI * variance
            else:
                constants.first[k] -= log(2 * M_PI * variance) / 2 + log(product) / 2
                product = 1
        constants.first[k] -= log(product) / 2
    job.values, job.curvatures, job.intercept = centres.first, factors.first, constants.first
    return answer_rows(&job, answer, False, single, threads)


def categorical(
    Rows rows not None,
    const double[:, :] table,
    const Py_ssize_t[::1] starts,
    intercept,
    str answer,
    int threads,
):
    """Answer from the sum of table[starts[j] + row[j]]; NaN for an unknown category."""
    cdef Job job
    start(&job, CATEGORICAL, rows, intercept)
    if starts.shape[0] != rows.layout.width + 1 or table.shape[1] != job.outputs:
        raise ValueError("The shapes of the fitted attributes do not match X.")
    cdef Slots values = padded(table, round_up(job.outputs, WIDE_LANES))
    job.values, job.starts = values.first, &starts[0]
    return answer_rows(&job, answer, False, False, threads)


def from_scores(
    const double[:, ::1] scores, str answer, bint against_zero, bint single, int threads
):
    cdef Job job
    job.model, job.values, job.stride = GIVEN, &scores[0, 0], 0
    job.count, job.outputs = scores.shape[0], scores.shape[1]
    return answer_rows(&job, answer, against_zero, single, threads)
