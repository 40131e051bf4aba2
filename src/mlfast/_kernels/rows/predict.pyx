"""Scores of rows under a fitted model, and the classes or probabilities they give.

Scores live in cache, a panel at a time, and only the answer is written out. Each
function also tells whether all scores were finite, which they are not if X is not.
"""

import numpy as np

from libc.float cimport DBL_MIN
from libc.math cimport M_PI, log
from libc.stdint cimport int32_t, int64_t

from mlfast._kernels.rows.panel cimport (
    PANEL, Ahead, Layout, Rows, Slots, fetch_line, load_panel, new_slots, panel_stride,
    round_up, rows_ahead, rows_per_task
)
from mlfast._kernels.rows.projection cimport project_rows
from mlfast._kernels.rows.softmax cimport exponentiate, lower_scores, scale_scores
from mlfast._kernels.rows.terms cimport (
    Table, Unverified, add_category_row, add_dense_row, add_sparse_row, index_at
)
from mlfast._kernels.rows.tiles cimport (
    add_scores, padded, read_scores, start_scores, write_scores
)
from mlfast._kernels.runtime.elementary cimport log_doubles
from mlfast._kernels.runtime.mlfast_pool cimport block_count, run, stopping
from mlfast._kernels.runtime.simd cimport (
    WIDE_LANES, below_doubles, choose_doubles, load_doubles, max_doubles, min_doubles,
    splat_doubles, store_doubles, vdouble
)
from mlfast._kernels.runtime.simd_wide cimport add_four_sums, add_product, sum_of_lanes

cdef enum Model:
    GIVEN
    LINEAR
    GAUSSIAN
    CATEGORICAL
    FEW_ROWS
    SPARSE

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
    const double* values  # given scores, coefficients or means
    const double* curvatures
    Table table
    const Py_ssize_t* starts  # each feature's first category in the table
    Unverified compressed
    double* scratch
    Py_ssize_t scratch_size
    void* out
    bint single, finite, malformed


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


cdef void add_from_table(
    Job* job, const double* panel, Py_ssize_t first, Py_ssize_t count, double* scores
) noexcept nogil:
    cdef Py_ssize_t i
    cdef const double* row
    for i in range(count):
        row = panel + i * job.stride
        if job.model == CATEGORICAL:
            add_category_row(&job.table, job.starts, row, job.layout.width, scores + i)
        elif job.model == FEW_ROWS:
            add_dense_row(&job.table, row, scores + i)
        elif not add_sparse_row(&job.table, &job.compressed, first + i, scores + i):
            job.malformed = True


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
        if job.malformed or (first % (16 * PANEL) == 15 * PANEL and stopping()):
            break
        count = min(end - first, <Py_ssize_t>PANEL)
        if job.model == GIVEN:
            read_scores(job.values + first * outputs, count, outputs, scores)
        else:
            start_scores(job.intercept, outputs, scores)
        if job.layout != NULL:
            load_panel(job.layout, NULL, first, count, panel, job.stride)
            ahead = rows_ahead(job.layout, first + PANEL, PANEL)
        if job.model == LINEAR:
            add_scores(panel, count, job.stride, job.values, outputs, scores, &ahead)
        elif job.model == GAUSSIAN:
            add_gaussian(job, panel, count, scores, &ahead)
        elif job.model != GIVEN:
            add_from_table(job, panel, first, count, scores)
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
    job.malformed = False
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
    cdef Py_ssize_t length = job.stride
    if job.model == SPARSE:
        length = job.compressed.entries // job.count
    job.task_rows = rows_per_task(job.count, (length + 8) * (2 + job.outputs) // 3, 1)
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


def project(
    Rows rows not None,
    const double[:, :] table,
    const double[::1] offsets,
    bint single,
    int threads,
):
    """Return rows @ table + offsets. With `single`, products and result are float32."""
    cdef float[:, ::1] singles
    cdef double[:, ::1] doubles
    if table.shape[0] != rows.layout.width or table.shape[1] != offsets.shape[0]:
        raise ValueError("The shapes of the fitted attributes do not match X.")
    result = np.empty((rows.layout.count, table.shape[1]), np.float32 if single else np.float64)
    if single:
        singles = result
        return result, project_rows(&rows.layout, table, &offsets[0], &singles[0, 0], threads)
    doubles = result
    return result, project_rows(&rows.layout, table, &offsets[0], &doubles[0, 0], threads)


def squared_lengths(Rows rows not None, factors, int threads):
    """Return rows**2 @ factors.T."""
    cdef Job job
    zeros = np.zeros(len(factors))
    start(&job, GAUSSIAN, rows, zeros)
    cdef Slots centres = new_slots(1, job.outputs * job.stride)
    cdef Slots scales = parameters(&job, factors)
    job.values, job.curvatures = centres.first, scales.first
    return answer_rows(&job, "scores", False, False, threads)[0]


cdef void take_curvatures(const Job* job, double* variances, double* constants) noexcept:
    """Turn padded variances into factors of squares, and add the densities' constants."""
    cdef Py_ssize_t stride = job.stride, width = job.layout.width, k, j, i
    cdef vdouble low = splat_doubles(1), high = splat_doubles(0), variance, product, total
    cdef double[WIDE_LANES] lows, highs
    cdef double* row
    for j from 0 <= j < job.outputs * stride by WIDE_LANES:
        high = max_doubles(load_doubles(variances + j), high)
    for k in range(job.outputs):
        for j in range(width, stride):
            variances[k * stride + j] = 1
    for j from 0 <= j < job.outputs * stride by WIDE_LANES:
        low = min_doubles(load_doubles(variances + j), low)
    store_doubles(lows, low)
    store_doubles(highs, high)
    for i in range(WIDE_LANES):
        lows[0], highs[0] = min(lows[0], lows[i]), max(highs[0], highs[i])
    # Without smoothing, a class's constant column is made very narrow. If all columns
    # are constant, they say nothing and the priors decide.
    cdef vdouble least = splat_doubles(max(1e-30 * highs[0], DBL_MIN) if highs[0] else 1)
    # One row's answer would notice a logarithm for each variance, so they share one.
    cdef Py_ssize_t shared = WIDE_LANES * (8 if 1e-36 < lows[0] and highs[0] < 1e36 else 1)
    for k in range(job.outputs):
        row, total = variances + k * stride, splat_doubles(0)
        for j from 0 <= j < stride by shared:
            product = splat_doubles(1)
            for i from j <= i < min(j + shared, stride) by WIDE_LANES:
                variance = load_doubles(row + i)
                variance = choose_doubles(
                    below_doubles(variance, splat_doubles(DBL_MIN)), least, variance
                )
                store_doubles(row + i, splat_doubles(-0.5) / variance)
                product *= variance
            total += log_doubles(product)
        constants[k] -= (sum_of_lanes(total) + width * log(2 * M_PI)) / 2


def gaussian(
    Rows rows not None, means, variances, priors, str answer, bint single, int threads
):
    """Answer from the log densities of independent normal columns, plus log priors."""
    cdef Job job
    start(&job, GAUSSIAN, rows, priors)
    cdef Slots centres = parameters(&job, means), factors = parameters(&job, variances)
    cdef Slots constants = new_slots(1, job.outputs)
    cdef Py_ssize_t k
    for k in range(job.outputs):
        constants.first[k] = log(job.intercept[k])
    take_curvatures(&job, factors.first, constants.first)
    job.values, job.curvatures, job.intercept = centres.first, factors.first, constants.first
    return answer_rows(&job, answer, False, single, threads)


cdef int take_table(Job* job, const double[:, ::1] table, Py_ssize_t height) except -1:
    if table.shape[0] != height or table.shape[1] != job.outputs:
        raise ValueError("The shapes of the fitted attributes do not match X.")
    job.table = Table(&table[0, 0], height, job.outputs)
    return 0


def categorical(
    Rows rows not None,
    table,
    const Py_ssize_t[::1] starts,
    intercept,
    str answer,
    int threads,
):
    """Answer from the sum of table[starts[j] + row[j]]; NaN for an unknown category."""
    cdef Job job
    start(&job, CATEGORICAL, rows, intercept)
    if starts.shape[0] != rows.layout.width + 1:
        raise ValueError("The shapes of the fitted attributes do not match X.")
    take_table(&job, table, starts[rows.layout.width])
    job.starts = &starts[0]
    return answer_rows(&job, answer, False, False, threads)


def few_rows(Rows rows not None, table, intercept, str answer):
    """Answer from the scores rows @ table + intercept, without copying the table."""
    cdef Job job
    start(&job, FEW_ROWS, rows, intercept)
    take_table(&job, table, rows.layout.width)
    return answer_rows(&job, answer, False, False, 1)


cdef const void* first_index(indices) except? NULL:
    cdef const int32_t[::1] short_ones
    cdef const int64_t[::1] long_ones
    if indices.itemsize == 8:
        long_ones = indices
        return &long_ones[0]
    short_ones = indices
    return &short_ones[0]


def sparse_rows(
    values,
    columns,
    starts,
    Py_ssize_t width,
    threshold,
    bint needs_order,
    table,
    const double[::1] intercept,
    str answer,
    int threads,
):
    """Answer from the scores rows @ table + intercept, for aligned arrays of CSR.

    With a threshold, a value counts as whether it exceeds that. The indices are verified
    on the way. The answer is None if they are wrong, or with `needs_order` do not rise.
    """
    cdef Job job
    cdef const float[::1] singles
    cdef const double[::1] doubles
    cdef Unverified* rows = &job.compressed
    job.model, job.layout, job.stride, job.count = SPARSE, NULL, 0, len(starts) - 1
    job.outputs, job.intercept = intercept.shape[0], &intercept[0]
    take_table(&job, table, width)
    rows.single, rows.entries = values.itemsize == 4, len(values)
    if rows.single:
        singles = values
        rows.values = &singles[0]
    else:
        doubles = values
        rows.values = &doubles[0]
    rows.columns, rows.long_columns = first_index(columns), columns.itemsize == 8
    rows.starts, rows.long_starts = first_index(starts), starts.itemsize == 8
    rows.binarize, rows.threshold = threshold is not None, threshold or 0.0
    rows.needs_order = needs_order
    if job.count < 1 or len(columns) != rows.entries or index_at(rows.starts, rows.long_starts, 0):
        return None, False
    found = answer_rows(&job, answer, False, False, threads)
    return (None, False) if job.malformed else found


def from_scores(
    const double[:, ::1] scores, str answer, bint against_zero, bint single, int threads
):
    cdef Job job
    job.model, job.layout, job.values, job.stride = GIVEN, NULL, &scores[0, 0], 0
    job.count, job.outputs = scores.shape[0], scores.shape[1]
    return answer_rows(&job, answer, against_zero, single, threads)
