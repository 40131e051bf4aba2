"""The losses of both boosters, with their first two derivatives, a tile of rows at a time."""

import numpy as np

from libc.math cimport isfinite
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from mlfast._kernels.distance.table cimport address_of
from mlfast._kernels.runtime.elementary cimport exp_doubles, log_doubles
from mlfast._kernels.runtime.mlfast_pool cimport block_count, run
from mlfast._kernels.runtime.simd cimport (
    LANES, WIDE_LANES, abs_doubles, abs_floats, below_doubles, choose_doubles, float_bits,
    lane_max, lane_sum, load_doubles, max_doubles, max_floats, min_doubles, narrow,
    splat_doubles, splat_floats, store_doubles, store_floats, vdouble, vfloat, vlong
)
from mlfast._kernels.runtime.simd_bytes cimport store_paired
from mlfast._kernels.runtime.simd_wide cimport sum_of_lanes

cdef enum:
    TILE = 256
    LEAST_BLOCK = 4 * TILE
    MOST_BLOCKS = 256

LOSSES = {
    "squared_error": SQUARED,
    "absolute_error": QUANTILE,
    "quantile": QUANTILE,
    "huber": HUBER,
    "poisson": POISSON,
    "gamma": GAMMA,
    "logistic": LOGISTIC,
    "exponential": EXPONENTIAL,
    "softmax": SOFTMAX,
}
OVERFLOW = "The fit overflowed: lower the learning_rate, or rescale y or sample_weight."


cdef struct Tile:
    double[TILE] weights  # zero past the last row
    double[TILE] gradients
    double[TILE] hessians
    double[TILE] losses


cdef struct Job:
    const Aim* aim
    Py_ssize_t start
    Py_ssize_t end
    Py_ssize_t block_rows
    bint differentiates
    bint measures
    double* exponentials  # a tile for each worker and class
    double* losses_out  # for each block
    Magnitudes* magnitudes_out  # for each block and output


cdef inline vdouble bounded_exp(vdouble x) noexcept nogil:
    return exp_doubles(min_doubles(x, splat_doubles(700)))


cdef inline vdouble nan_if_lost(vdouble residual) noexcept nogil:
    """Otherwise zero. A bounded gradient must not hide an overflow from the search for medians."""
    return residual - residual


cdef inline void evaluate(
    const Aim* aim, Py_ssize_t start, Tile* tile, int loss, bint measures
) noexcept nogil:
    cdef const double* scores = aim.scores + start
    cdef const double* targets = aim.targets + start
    cdef vdouble zero = splat_doubles(0), one = splat_doubles(1), delta = splat_doubles(aim.delta)
    cdef vdouble above = splat_doubles(aim.factor * (1 - aim.level))
    cdef vdouble under = splat_doubles(-aim.factor * aim.level)
    cdef vdouble z, y, gradient, hessian, value = zero, small, large, sign
    cdef Py_ssize_t i, at
    for i in range(TILE // WIDE_LANES):
        at = i * WIDE_LANES
        z, y, hessian = load_doubles(scores + at), load_doubles(targets + at), one
        if loss == SQUARED:
            gradient = z - y
            value = 0.5 * gradient * gradient
        elif loss == QUANTILE:
            gradient = choose_doubles(below_doubles(y, z), above, under) + nan_if_lost(z - y)
            value = gradient * (z - y)
        elif loss == HUBER:
            gradient = max_doubles(min_doubles(z - y, delta), -delta) + nan_if_lost(z - y)
            value = gradient * (z - y - 0.5 * gradient)
        elif loss == POISSON:
            hessian = bounded_exp(z)
            gradient, value = hessian - y, hessian - y * z
        elif loss == GAMMA:
            hessian = y * bounded_exp(-z)
            gradient, value = one - hessian, z + hessian
        elif loss == EXPONENTIAL:
            sign = one - y - y
            value = hessian = bounded_exp(sign * z)
            gradient = sign * hessian
        else:
            # Both probabilities keep their relative precision, however near 0 one is.
            sign = one - y - y
            small = exp_doubles(-abs_doubles(z))
            if measures:
                value = log_doubles(one + small) + max_doubles(sign * z, zero)
            large = one / (one + small)
            small *= large
            gradient = sign * choose_doubles(below_doubles(sign * z, zero), small, large)
            hessian = small * large
        store_doubles(tile.gradients + at, gradient)
        store_doubles(tile.hessians + at, hessian)
        if measures:
            store_doubles(tile.losses + at, value)


cdef void evaluate_one_output(const Job* job, Py_ssize_t start, Tile* tile) noexcept nogil:
    cdef const Aim* aim = job.aim
    if aim.loss == SQUARED:
        evaluate(aim, start, tile, SQUARED, job.measures)
    elif aim.loss == LOGISTIC and job.measures:
        evaluate(aim, start, tile, LOGISTIC, True)
    elif aim.loss == LOGISTIC:
        evaluate(aim, start, tile, LOGISTIC, False)
    else:
        evaluate(aim, start, tile, aim.loss, True)


cdef void evaluate_classes(
    const Job* job, Py_ssize_t block, Py_ssize_t start, Tile* tile, double* exponentials
) noexcept nogil:
    cdef const Aim* aim = job.aim
    cdef const double* scores = aim.scores + start
    cdef double[TILE] greatest
    cdef double[TILE] shares
    cdef vdouble term, zero = splat_doubles(0), one = splat_doubles(1)
    cdef vlong is_own
    cdef Py_ssize_t i, k, at
    for i in range(TILE):
        greatest[i], shares[i] = scores[i], 0
    for k in range(1, aim.outputs):
        for i in range(TILE // WIDE_LANES):
            at = i * WIDE_LANES
            term = load_doubles(scores + k * aim.stride + at)
            store_doubles(greatest + at, max_doubles(term, load_doubles(greatest + at)))
    for k in range(aim.outputs):
        for i in range(TILE // WIDE_LANES):
            at = i * WIDE_LANES
            term = load_doubles(scores + k * aim.stride + at) - load_doubles(greatest + at)
            term = exp_doubles(term)
            store_doubles(exponentials + k * TILE + at, term)
            store_doubles(shares + at, load_doubles(shares + at) + term)
    if job.measures:
        for i in range(TILE):
            greatest[i] -= scores[<Py_ssize_t>aim.targets[start + i] * aim.stride + i]
        for i in range(TILE // WIDE_LANES):
            at = i * WIDE_LANES
            term = log_doubles(load_doubles(shares + at)) + load_doubles(greatest + at)
            store_doubles(tile.losses + at, term)
    for i in range(TILE):
        shares[i] = 1 / shares[i]
    for k in range(aim.outputs if job.differentiates else 0):
        for i in range(TILE // WIDE_LANES):
            at = i * WIDE_LANES
            term = load_doubles(exponentials + k * TILE + at) * load_doubles(shares + at)
            is_own = below_doubles(
                abs_doubles(load_doubles(aim.targets + start + at) - <double>k), 0.5 * one
            )
            store_doubles(tile.gradients + at, term - choose_doubles(is_own, one, zero))
            store_doubles(tile.hessians + at, term * (one - term))
        store_derivatives(job, block, k, start, tile)


cdef inline vfloat weighted(
    const double* values, const double* weights, double unit
) noexcept nogil:
    return narrow(
        load_doubles(values) * load_doubles(weights) * unit,
        load_doubles(values + WIDE_LANES) * load_doubles(weights + WIDE_LANES) * unit,
    )


cdef void store_derivatives(
    const Job* job, Py_ssize_t block, Py_ssize_t output, Py_ssize_t start, const Tile* tile
) noexcept nogil:
    cdef const Aim* aim = job.aim
    cdef Py_ssize_t i, at = output * aim.stride + start
    cdef double* wide_pairs = <double*>aim.pairs + 2 * at
    cdef double* slopes = aim.slopes
    cdef float* pairs = <float*>aim.pairs
    cdef bint is_flat = aim.is_flat
    cdef double gradient_unit = aim.gradient_unit, hessian_unit = aim.hessian_unit
    cdef vfloat gradients, hessians, gradient_sum = splat_floats(0), hessian_sum = gradient_sum
    cdef vfloat gradient_most = gradient_sum, hessian_most = gradient_sum
    cdef vdouble size = splat_doubles(0)
    if slopes:
        for i in range(TILE):
            slopes[at + i] = -tile.gradients[i]
            wide_pairs[2 * i] = tile.gradients[i] * tile.weights[i]
            wide_pairs[2 * i + 1] = tile.hessians[i] * tile.weights[i]
        for i in range(TILE // WIDE_LANES):
            size += abs_doubles(load_doubles(tile.gradients + i * WIDE_LANES))
        job.magnitudes_out[block * aim.outputs + output].gradient_sum += sum_of_lanes(size)
        return
    for i in range(TILE // LANES):
        gradients = weighted(tile.gradients + i * LANES, tile.weights + i * LANES, gradient_unit)
        hessians = weighted(tile.hessians + i * LANES, tile.weights + i * LANES, hessian_unit)
        if is_flat:
            store_floats(pairs + at + i * LANES, gradients)
        else:
            store_paired(
                <int32_t*>pairs + 2 * (at + i * LANES), float_bits(gradients), float_bits(hessians)
            )
        gradient_sum += abs_floats(gradients)
        hessian_sum += hessians
        gradient_most = max_floats(gradient_most, abs_floats(gradients))
        hessian_most = max_floats(hessian_most, hessians)
    merge(
        job.magnitudes_out + block * aim.outputs + output,
        Magnitudes(
            lane_sum(gradient_sum),
            lane_sum(hessian_sum),
            lane_max(gradient_most),
            lane_max(hessian_most),
        ),
    )


cdef inline void merge(Magnitudes* whole, Magnitudes part) noexcept nogil:
    whole.gradient_sum += part.gradient_sum
    whole.hessian_sum += part.hessian_sum
    whole.gradient_most = max(whole.gradient_most, part.gradient_most)
    whole.hessian_most = max(whole.hessian_most, part.hessian_most)


cdef int sweep_block(void* context, Py_ssize_t block, int worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef const Aim* aim = job.aim
    cdef Tile tile
    cdef vdouble loss = splat_doubles(0)
    cdef Py_ssize_t i, count, start = job.start + block * job.block_rows
    cdef Py_ssize_t end = min(start + job.block_rows, job.end)
    for i in range(TILE):
        tile.weights[i] = 1
    while start < end:
        count = min(end - start, <Py_ssize_t>TILE)
        if aim.weights:
            memcpy(tile.weights, aim.weights + start, count * sizeof(double))
        for i in range(count, TILE):
            tile.weights[i] = 0
        if aim.loss == SOFTMAX:
            evaluate_classes(
                job, block, start, &tile, job.exponentials + worker * aim.outputs * TILE
            )
        else:
            evaluate_one_output(job, start, &tile)
            if job.differentiates:
                store_derivatives(job, block, 0, start, &tile)
        for i in range(TILE // WIDE_LANES if job.measures else 0):
            loss += load_doubles(tile.losses + i * WIDE_LANES) * load_doubles(
                tile.weights + i * WIDE_LANES
            )
        start += TILE
    job.losses_out[block] = sum_of_lanes(loss)
    return 0


cdef class Objective:
    """A `Loss` on the targets of a list of arrays, with each row's current `scores` by output.

    The first `count` rows train, and the rest validate. `units` scale the derivatives for
    histograms; without them, the derivatives are kept for exact trees.
    """

    def __init__(self, loss, targets, Py_ssize_t count, units, int threads):
        cdef Aim* aim = &self.aim
        aim.loss, aim.level, aim.outputs = LOSSES[loss.name], loss.level, loss.outputs
        aim.factor = 2 if loss.name == "absolute_error" else 1
        aim.count, aim.total, self.threads = count, sum(map(len, targets)), threads
        aim.stride = block_count(aim.total, LANES) * LANES + TILE
        padded = np.zeros(aim.stride)
        np.concatenate(targets, out=padded[: aim.total])
        scores = np.zeros((aim.outputs, aim.stride))
        pairs = np.empty((aim.outputs, aim.stride, 2), np.float32 if units else np.float64)
        magnitudes = np.empty((MOST_BLOCKS + 1, aim.outputs * sizeof(Magnitudes)), np.uint8)
        self.buffers = padded, pairs, magnitudes
        self.scores = scores[:, : aim.total]
        aim.targets, aim.scores = <double*>address_of(padded), <double*>address_of(scores)
        aim.pairs = <void*>address_of(pairs)
        aim.magnitudes = <Magnitudes*>address_of(magnitudes)
        aim.gradient_unit, aim.hessian_unit = units or (1, 1)
        aim.interpolates = units is not None
        aim.is_flat = units is not None and aim.loss in (SQUARED, QUANTILE)
        if units is None:
            slopes = np.empty((aim.outputs, aim.stride))
            aim.slopes, self.slopes = <double*>address_of(slopes), slopes[:, :count]

    def weigh(self, weights):
        """Use these contiguous weights from now on, or None. Rows that are swept need one."""
        self.weight_buffer, self.aim.weights = weights, NULL
        if weights is not None:
            self.aim.weights = <const double*>address_of(weights)
            self.aim.interpolates = self.aim.is_flat = False

    def set_delta(self, double delta):
        self.aim.delta = delta

    def differentiate(self, bint measures):
        """Update the derivatives. With `measures`, return the total training loss."""
        cdef const Magnitudes* sizes = self.aim.magnitudes
        cdef double loss = self.sweep(0, self.aim.count, True, measures)
        cdef Py_ssize_t k
        for k in range(self.aim.outputs):
            if not isfinite(sizes[k].gradient_sum + sizes[k].hessian_sum):
                raise ValueError(OVERFLOW)
        return loss

    def total_loss(self, Py_ssize_t start, Py_ssize_t end):
        return self.sweep(start, end, False, True)

    cdef double sweep(
        self, Py_ssize_t start, Py_ssize_t end, bint differentiates, bint measures
    ) except? -1:
        cdef Aim* aim = &self.aim
        cdef double[MOST_BLOCKS] losses
        cdef double loss = 0
        cdef Py_ssize_t i, rows = block_count(end - start, MOST_BLOCKS * LEAST_BLOCK) * LEAST_BLOCK
        cdef Py_ssize_t blocks = block_count(end - start, max(rows, 1))
        cdef Job job = Job(
            aim, start, end, rows, differentiates, measures, NULL, &losses[0],
            aim.magnitudes + aim.outputs,
        )
        if aim.loss == SOFTMAX:
            exponentials = np.empty((min(self.threads, blocks), aim.outputs, TILE))
            job.exponentials = <double*>address_of(exponentials)
        for i in range((blocks + 1) * aim.outputs if differentiates else 0):
            aim.magnitudes[i] = Magnitudes(0, 0, 0, 0)
        run(sweep_block, &job, blocks, self.threads)
        for i in range(blocks * aim.outputs if differentiates else 0):
            merge(aim.magnitudes + i % aim.outputs, job.magnitudes_out[i])
        for i in range(blocks):
            loss += losses[i]
        return loss
