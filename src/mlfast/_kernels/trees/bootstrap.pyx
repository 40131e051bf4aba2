"""The rows that each tree learns from. A row drawn twice is one heavier sample."""

import numpy as np

from libc.string cimport memset

from mlfast._kernels.distance.table cimport address_of
from mlfast._kernels.trees.bits cimport as_fraction, draw
from mlfast._kernels.trees.state cimport Sample, sample_target, sample_weight


cdef inline Py_ssize_t draw_row(
    const Lottery* lottery, uint64_t seed, Py_ssize_t turn
) noexcept nogil:
    # Far from the numbers that the root draws from the same seed.
    cdef double fraction = as_fraction(draw(seed, (1ULL << 62) + turn))
    cdef Py_ssize_t row = <Py_ssize_t>(fraction * lottery.rows)
    if lottery.cumulative:
        row = lottery.guide[row]
        fraction *= lottery.cumulative[lottery.rows - 1]
        while row + 1 < lottery.rows and lottery.cumulative[row] <= fraction:
            row += 1
    return row


cdef void balance_classes(
    const Problem* problem, Sapling* sapling, double* weights_out, double* counts
) noexcept nogil:
    """Give each class that was drawn the same total weight, in each output."""
    cdef const Sample* sample
    cdef Py_ssize_t i, output, label, present
    cdef double total
    memset(counts, 0, problem.classes * sizeof(double))
    for i in range(sapling.count):
        weights_out[sapling.samples[i].row] = 1
    for output in range(problem.outputs):
        present, total = 0, 0
        for i in range(sapling.count):
            sample = sapling.samples + i
            label = <Py_ssize_t>sample_target(problem, sample, output)
            present += counts[label] == 0
            counts[label] += sample.repeats
            total += sample.repeats
        for i in range(sapling.count):
            sample = sapling.samples + i
            label = <Py_ssize_t>sample_target(problem, sample, output)
            weights_out[sample.row] *= total / (present * counts[label])
    sapling.weights = weights_out


cdef void plant(
    const Problem* problem,
    const Lottery* lottery,
    uint64_t seed,
    double* weights_out,
    double* class_scratch,
    Sapling* sapling,
) noexcept nogil:
    cdef int32_t* repeats = <int32_t*>sapling.spare
    cdef Py_ssize_t row, turn, count = 0
    cdef double weight = 0
    for row in range(lottery.rows):
        repeats[row] = not lottery.draws
    for turn in range(lottery.draws):
        repeats[draw_row(lottery, seed, turn)] += 1
    sapling.weights = problem.weights
    for row in range(lottery.rows):
        sapling.samples[count] = Sample(
            problem.targets[row * problem.outputs], row, repeats[row]
        )
        count += sample_weight(sapling, sapling.samples + count) > 0
    sapling.count = count
    if lottery.balances_classes:
        balance_classes(problem, sapling, weights_out, class_scratch)
    if problem.min_weight_share or problem.min_gain_share:
        for row in range(count):
            weight += sample_weight(sapling, sapling.samples + row)
    sapling.min_weight = problem.min_weight_share * weight
    sapling.min_gain = problem.min_gain_share * weight
    sapling.forks[0].children[0] = 0


cdef class Bootstrap:
    """Draws rows with replacement, with chances in proportion to their weights."""

    def __init__(
        self, Py_ssize_t rows, Py_ssize_t draws, weights, bint balances_classes
    ):
        if rows < 1 or not 0 <= draws < 2**31:
            raise ValueError(f"Cannot draw {draws:,} samples from {rows:,} rows.")
        self.lottery = Lottery(rows, draws, NULL, NULL, balances_classes)
        if weights is not None and draws:
            cumulative = np.cumsum(weights / np.max(weights), dtype=np.float64)
            if len(cumulative) != rows or not cumulative[rows - 1] > 0:
                raise ValueError("The weights do not suit the rows.")
            # Just short of each part's start, so that rounding skips no row.
            starts = np.arange(rows) * (cumulative[rows - 1] / rows * (1 - 1e-14))
            guide = cumulative.searchsorted(starts, "right").clip(0, rows - 1)
            guide = guide.astype(np.int32)
            self.buffers = cumulative, guide
            self.lottery.cumulative = <const double*>address_of(cumulative)
            self.lottery.guide = <const int32_t*>address_of(guide)

    def rows_of(self, uint64_t seed):
        """Return the rows drawn for the tree with this seed, repeats included."""
        if not self.lottery.draws:
            return np.arange(self.lottery.rows, dtype=np.int32)
        drawn = np.empty(self.lottery.draws, np.int32)
        cdef int32_t* rows = <int32_t*>address_of(drawn)
        cdef Py_ssize_t turn
        for turn in range(self.lottery.draws):
            rows[turn] = draw_row(&self.lottery, draw(seed, 0), turn)
        return drawn
