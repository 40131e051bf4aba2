"""The loss of a linear model and its gradient, in one read of the rows.

For each panel: scores, then the loss and its derivatives by the scores (the
residuals), then their product with the panel. A new loss is one function of a panel's
scores. Each task keeps its own sums, which are added in order.
"""

import numpy as np

from mlfast._kernels.rows.panel cimport (
    PANEL, Ahead, Layout, Rows, Slots, load_panel, new_slots, panel_stride, rows_ahead,
    rows_per_task
)
from mlfast._kernels.rows.softmax cimport exponentiate, lower_scores, scale_scores
from mlfast._kernels.rows.tiles cimport (
    add_gradient, add_scores, padded, read_scores, start_scores, write_scores
)
from mlfast._kernels.runtime.elementary cimport exp_doubles, log_doubles
from mlfast._kernels.runtime.mlfast_pool cimport block_count, run, stopping
from mlfast._kernels.runtime.simd cimport (
    WIDE_LANES, abs_doubles, below_doubles, choose_doubles, load_doubles, max_doubles,
    splat_doubles, store_doubles, vdouble
)
from mlfast._kernels.runtime.simd_wide cimport add_product, sum_of_lanes


cdef struct Job:
    const Layout* layout  # null if the scores are given
    Py_ssize_t count, outputs, stride, task_rows
    const double* coef  # null if the scores are given
    const double* intercept
    # Scores by row: written if there is a `coef`, and else read. Without a layout,
    # residuals replace them.
    double* given
    const Py_ssize_t* codes  # for the logistic loss
    const double* targets  # for the squared loss; null means zero
    const double* weights
    double* scratch
    Py_ssize_t scratch_size
    double* sums  # for each task: the gradient, the residuals' sums and the loss
    Py_ssize_t sums_size


cdef double squared_loss(
    const double* targets,
    const double* weights,
    Py_ssize_t count,
    Py_ssize_t outputs,
    double* scores,
) noexcept nogil:
    cdef vdouble total = splat_doubles(0), error, residual
    cdef Py_ssize_t i, k
    for k in range(outputs):
        if targets != NULL:
            for i in range(count):
                scores[i] -= targets[i * outputs + k]
        for i from 0 <= i < PANEL by WIDE_LANES:
            error = load_doubles(scores + i)
            residual = error * load_doubles(weights + i)
            total = add_product(error, residual, total)
            store_doubles(scores + i, residual)
        scores += PANEL
    return sum_of_lanes(total) / 2


cdef double binary_loss(
    const Py_ssize_t* codes, const double* weights, Py_ssize_t count, double* scores
) noexcept nogil:
    cdef double[PANEL] signs, tails
    cdef vdouble zero = splat_doubles(0), total = zero, against, tail, weight, sign
    cdef Py_ssize_t i
    for i in range(PANEL):
        signs[i] = 1 - 2 * <int>codes[i] if i < count else 0
    # Two short loops overlap their steps better than a long one.
    for i from 0 <= i < PANEL by WIDE_LANES:
        store_doubles(tails + i, exp_doubles(-abs_doubles(load_doubles(scores + i))))
    for i from 0 <= i < PANEL by WIDE_LANES:
        sign, weight = load_doubles(signs + i), load_doubles(weights + i)
        against, tail = load_doubles(scores + i) * sign, load_doubles(tails + i)
        total = add_product(weight, max_doubles(zero, against) + log_doubles(tail + 1.0), total)
        weight *= sign / (tail + 1.0)
        store_doubles(
            scores + i, choose_doubles(below_doubles(against, zero), tail * weight, weight)
        )
    return sum_of_lanes(total)


cdef double multinomial_loss(
    const Py_ssize_t* codes,
    const double* weights,
    Py_ssize_t count,
    Py_ssize_t outputs,
    double* scores,
) noexcept nogil:
    cdef double[PANEL] own
    cdef vdouble total = splat_doubles(0), weight, lead, mass
    cdef Py_ssize_t i
    for i in range(PANEL):
        own[i] = scores[codes[i] * PANEL + i] if i < count else 0
    for i from 0 <= i < PANEL by WIDE_LANES:
        weight = load_doubles(weights + i)
        lead = lower_scores(scores + i, outputs) - load_doubles(own + i)
        mass = exponentiate(scores + i, outputs, True)
        total = add_product(weight, lead + log_doubles(mass), total)
        scale_scores(scores + i, outputs, weight / mass)
    for i in range(count):
        scores[codes[i] * PANEL + i] -= weights[i]
    return sum_of_lanes(total)


cdef double to_residuals(
    const Job* job, Py_ssize_t first, Py_ssize_t count, double* scores
) noexcept nogil:
    cdef double[PANEL] weights
    cdef Py_ssize_t i, outputs = job.outputs
    cdef const double* targets = job.targets + first * outputs if job.targets else NULL
    for i in range(count):
        weights[i] = job.weights[first + i] if job.weights else 1
    for i in range(count, PANEL):
        weights[i] = 0
    if job.codes == NULL:
        return squared_loss(targets, weights, count, outputs, scores)
    if outputs == 1:
        return binary_loss(job.codes + first, weights, count, scores)
    return multinomial_loss(job.codes + first, weights, count, outputs, scores)


cdef int sum_block(void* context, Py_ssize_t task, int worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef Py_ssize_t outputs = job.outputs, stride = job.stride, first, count, i, k
    cdef Py_ssize_t end = min((task + 1) * job.task_rows, job.count)
    cdef double* scores = job.scratch + worker * job.scratch_size
    cdef double* panel = scores + outputs * PANEL
    cdef double* gradient = job.sums + task * job.sums_size
    cdef double* totals = gradient + outputs * stride
    cdef vdouble total
    cdef Ahead ahead
    for first from task * job.task_rows <= first < end by PANEL:
        if first % (16 * PANEL) == 0 and stopping():
            break
        count = min(end - first, <Py_ssize_t>PANEL)
        if job.layout:
            load_panel(job.layout, NULL, first, count, panel, stride)
            ahead = rows_ahead(job.layout, first + PANEL, PANEL)
        if job.coef:
            start_scores(job.intercept, outputs, scores)
            add_scores(panel, count, stride, job.coef, outputs, scores, &ahead)
            if job.given:
                write_scores(scores, count, outputs, job.given + first * outputs)
        else:
            read_scores(job.given + first * outputs, count, outputs, scores)
        totals[outputs] += to_residuals(job, first, count, scores)
        for k in range(outputs):
            total = splat_doubles(0)
            for i from 0 <= i < PANEL by WIDE_LANES:
                total += load_doubles(scores + k * PANEL + i)
            totals[k] += sum_of_lanes(total)
        if job.layout:
            add_gradient(panel, count, stride, scores, outputs, gradient, &ahead)
        else:
            write_scores(scores, count, outputs, job.given + first * outputs)
    return 0


cdef tuple sum_rows(Job* job, Rows rows, truth, const double[::1] weights, int threads):
    cdef const Py_ssize_t[::1] codes
    cdef const double[:, ::1] targets
    cdef Py_ssize_t outputs = job.outputs, k, j
    cdef Py_ssize_t width = 0 if rows is None else rows.layout.width
    job.layout = NULL if rows is None else &rows.layout
    job.stride = panel_stride(width) if width else 0
    job.codes, job.targets = NULL, NULL
    if truth is not None and truth.ndim == 1:
        codes = truth
        job.codes = &codes[0]
    elif truth is not None:
        targets = truth
        job.targets = &targets[0, 0]
    job.weights = &weights[0] if weights is not None else NULL
    job.task_rows = rows_per_task(job.count, (width + 16) * (2 + outputs) // 3, 32 * outputs)
    cdef Py_ssize_t tasks = block_count(job.count, job.task_rows)
    cdef Slots scratch = new_slots(min(threads, tasks), PANEL * (outputs + job.stride))
    cdef Slots sums = new_slots(tasks, outputs * (job.stride + 1) + 1)
    job.scratch, job.scratch_size = scratch.first, scratch.size
    job.sums, job.sums_size = sums.first, sums.size
    run(sum_block, job, tasks, threads)
    sums.add_up()
    result = np.empty((outputs, width + 1))
    cdef double[:, ::1] out = result
    for k in range(outputs):
        for j in range(width):
            out[k, j] = sums.first[k * job.stride + j]
        out[k, width] = sums.first[outputs * job.stride + k]
    return sums.first[outputs * (job.stride + 1)], result


def loss_and_gradient(
    Rows rows not None,
    const double[:, :] model,
    truth,
    weights,
    double[:, ::1] scores_out,
    int threads,
):
    """Return the summed loss, and its gradient in the shape of the model.

    The model has a row for each output, with the intercept last. `truth` is a vector
    of class numbers for the logistic loss. For half the squared error it has a column
    of targets for each output, or is None for zeros.
    """
    cdef Py_ssize_t width = rows.layout.width
    cdef Slots coef = padded(model[:, :width], panel_stride(width))
    cdef Slots intercept = padded(model[:, width:], 1)
    cdef Job job
    job.count, job.outputs = rows.layout.count, model.shape[0]
    job.coef, job.intercept = coef.first, intercept.first
    job.given = &scores_out[0, 0] if scores_out is not None else NULL
    return sum_rows(&job, rows, truth, weights, threads)


def transposed_product(Rows rows not None, const double[:, ::1] factors, int threads):
    """Return factors.T @ [rows, 1]."""
    cdef Job job
    job.count, job.outputs = rows.layout.count, factors.shape[1]
    job.coef, job.given = NULL, <double*>&factors[0, 0]
    return sum_rows(&job, rows, None, None, threads)[1]


def scores_to_residuals(double[:, ::1] scores, truth, weights, int threads):
    """Replace scores by the loss's derivatives. Return the loss, and their sums."""
    cdef Job job
    job.count, job.outputs = scores.shape[0], scores.shape[1]
    job.coef, job.given = NULL, &scores[0, 0]
    loss, sums = sum_rows(&job, None, truth, weights, threads)
    return loss, sums[:, 0]
