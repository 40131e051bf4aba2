"""Screens CSR rows through their columns: a query touches only entries that it shares.

With a row's size s (its squared length, or for manhattan its absolute sum), a score is
s(x) + s(q) - 2 * overlap, where the overlap sums products, or for manhattan the smaller
magnitude of two entries of one sign. That cancels, so its error is bounded relative to
the sizes and not to the score. On whole numbers, such as counts, it has no error: it is
the reference distance, and the many ties of short rows need no measuring.
"""

import numpy as np

from libc.math cimport INFINITY, fabs, signbit, sqrt
from libc.stdint cimport int32_t, int64_t

from mlfast._kernels.distance.candidates cimport (
    Candidates, Gauge, admit, offer, review, set_gauge
)
from mlfast._kernels.distance.frame cimport typical
from mlfast._kernels.distance.metric cimport (
    COSINE, EUCLIDEAN, MANHATTAN, Geometry, normalize
)
from mlfast._kernels.distance.screen cimport Screen
from mlfast._kernels.distance.table cimport (
    Rows, Table, address_of, as_doubles, sampled, value_at
)
from mlfast._kernels.runtime.mlfast_pool cimport block_count
from mlfast._kernels.runtime.simd cimport (
    LANES,
    WIDE_LANES,
    abs_floats,
    first_lanes,
    lane_numbers,
    load_doubles,
    mask_at_most,
    max_floats,
    min_floats,
    narrow,
    splat_doubles,
    splat_floats,
    splat_ints,
    vdouble,
    vfloat,
)

cdef enum:
    SCALE_DRAWS = 64
    STRIP = 128


cdef inline Py_ssize_t position_of(
    const int32_t* values, Py_ssize_t count, int32_t value
) noexcept nogil:
    """The last position whose value is not above `value`, or 0."""
    cdef Py_ssize_t position = 0, half
    while count > 1:
        half = count // 2
        position += half * (values[position + half] <= value)
        count -= half
    return position


cdef bint are_whole(const Rows* rows, Py_ssize_t start, Py_ssize_t end) noexcept nogil:
    """Whether entries are whole, and so small that float64 sums their squares exactly."""
    cdef double value, bound = sqrt(2.0**50 / (rows.longest + 1))
    cdef Py_ssize_t j
    for j in range(start, end):
        value = value_at(rows, j)
        if not fabs(value) < bound or value != <int64_t>value:
            return False
    return True


cdef class InvertedIndex(Screen):
    """For euclidean, sqeuclidean, manhattan and cosine, on rows with some entry."""

    cdef double scale
    cdef bint whole
    cdef Py_ssize_t n_columns
    cdef const int32_t* columns  # those in use, if the rest are too many to list
    cdef int64_t* starts
    cdef int32_t* numbers
    cdef double* values
    cdef double* sizes
    cdef object buffers

    def __init__(self, Table table, Geometry geometry):
        Screen.__init__(self, table, geometry)
        self.patience = 256
        cdef const Rows* rows = &table.rows
        cdef Py_ssize_t i, j, column, stored = rows.starts[rows.count]
        cdef Py_ssize_t draws = min(stored, SCALE_DRAWS)
        cdef double[SCALE_DRAWS] magnitudes
        for i in range(draws):
            magnitudes[i] = fabs(value_at(rows, sampled(i, draws, stored)))
        self.whole = geometry.space.kind != COSINE and are_whole(rows, 0, stored)
        self.scale = 1
        if geometry.space.kind != COSINE and not self.whole:
            self.scale = 1 / typical(magnitudes, draws, 0.75)

        used, self.n_columns = None, rows.width
        if rows.width > 8 * stored:
            used = np.unique(table.buffers[2][:stored])
            self.columns, self.n_columns = <const int32_t*>address_of(used), len(used)
        starts, numbers = np.zeros(self.n_columns + 2, np.int64), np.empty(stored, np.int32)
        values, sizes = np.empty(stored), np.zeros(rows.count + LANES)
        self.buffers = used, starts, numbers, values, sizes
        self.starts, self.numbers = <int64_t*>address_of(starts), <int32_t*>address_of(numbers)
        self.values, self.sizes = <double*>address_of(values), <double*>address_of(sizes)
        cdef double[::1] row = np.empty(rows.longest)
        with nogil:
            for j in range(stored):
                self.starts[self.slot_of(rows.columns[j]) + 2] += 1
            for column in range(self.n_columns):
                self.starts[column + 2] += self.starts[column + 1]
            for i in range(rows.count):
                self.sizes[i] = self.load(rows, i, &row[0])
                for j in range(rows.starts[i], rows.starts[i + 1]):
                    column = self.slot_of(rows.columns[j]) + 1
                    self.numbers[self.starts[column]] = i
                    self.values[self.starts[column]] = row[j - rows.starts[i]]
                    self.starts[column] += 1

    cdef inline Py_ssize_t slot_of(self, int32_t column) noexcept nogil:
        if not self.columns:
            return column
        cdef Py_ssize_t slot = position_of(self.columns, self.n_columns, column)
        return slot if self.columns[slot] == column else -1

    cdef inline double load(self, const Rows* rows, Py_ssize_t row, double* out) noexcept nogil:
        """Write a row's scaled entries, and return its size."""
        cdef const double* values = as_doubles(rows, row, out)
        cdef Py_ssize_t j, count = rows.starts[row + 1] - rows.starts[row]
        cdef double size = 0
        if self.geometry.space.kind == COSINE:
            normalize(values, count, out)
            return 1
        for j in range(count):
            out[j] = values[j] * self.scale
            size += fabs(out[j]) if self.geometry.space.kind == MANHATTAN else out[j] * out[j]
        return size

    cdef Py_ssize_t fit_block(
        self, Py_ssize_t most, Py_ssize_t k, double density
    ) noexcept nogil:
        return 1

    cdef Py_ssize_t scratch_bytes(self, Py_ssize_t count) noexcept nogil:
        return 8 * (self.table.rows.count + LANES)

    cdef void sweep(
        self, Candidates* best, Py_ssize_t count, char* scratch
    ) noexcept nogil:
        cdef const Rows* queries = best.bench.ruler.queries
        cdef double* overlaps = <double*>scratch
        cdef double* query = best.bench.ruler.scratch  # free until a row is offered
        cdef double value, other, size = self.load(queries, best.query, query)
        cdef Py_ssize_t i, j, slot, first = queries.starts[best.query]
        cdef Py_ssize_t n_rows = self.table.rows.count, touched = 0
        cdef Py_ssize_t n_entries = queries.starts[best.query + 1] - first
        cdef bint absolute = self.geometry.space.kind == MANHATTAN
        cdef const int32_t* numbers = self.numbers
        cdef const double* values = self.values
        for i in range(n_rows + LANES):
            overlaps[i] = -0.0  # stays so where no product is added
        for j in range(n_entries):
            slot, value = self.slot_of(queries.columns[first + j]), query[j]
            if slot < 0:
                continue
            touched += self.starts[slot + 1] - self.starts[slot]
            if absolute:
                other = 1 if value > 0 else -1
                for i in range(self.starts[slot], self.starts[slot + 1]):
                    overlaps[numbers[i]] += min(max(values[i] * other, 0), value * other)
            else:
                for i in range(self.starts[slot], self.starts[slot + 1]):
                    overlaps[numbers[i]] += values[i] * value
        best.bench.cost += 2 * touched + n_rows
        if self.whole and are_whole(queries, first, first + n_entries):
            self.admit_all(best, overlaps, size)
            return
        set_gauge(best, Gauge(self.scale, 1 + 1e-6, 1e-18, not absolute))
        self.offer_all(
            best, overlaps, size, (n_entries + self.table.rows.longest + 16) * 5e-16
        )

    cdef inline void admit_all(
        self, Candidates* best, double* overlaps, double size
    ) noexcept nogil:
        cdef int32_t[STRIP] numbers
        cdef Py_ssize_t strip, i, first, count, n_rows = self.table.rows.count
        cdef bint rooted = self.geometry.space.kind == EUCLIDEAN
        cdef double score, bound
        for strip in range(block_count(n_rows, STRIP)):
            first, count = strip * STRIP, 0
            bound = best.cutoff * best.cutoff * (1 + 1e-15) if rooted else best.cutoff
            for i in range(first, min(first + STRIP, n_rows)):
                score = self.sizes[i] + size - 2 * overlaps[i]
                numbers[count], overlaps[first + count] = i, score
                count += score <= bound
            for i in range(first, first + count if rooted else first):
                overlaps[i] = sqrt(overlaps[i])
            admit(best, numbers, overlaps + first, count)

    cdef inline void offer_all(
        self, Candidates* best, const double* overlaps, double size, double rounding
    ) noexcept nogil:
        cdef Py_ssize_t block, half, lane, i, n_rows = self.table.rows.count
        cdef vdouble[2] lower, upper
        cdef vdouble sizes, score, error
        cdef vfloat low
        cdef unsigned mask
        # By cosine, rows that share no column tie at exactly 1: the first k will do.
        cdef bint strangers_tie = self.geometry.space.kind == COSINE and best.bench.k
        cdef Py_ssize_t n_strangers = 0
        for block in range(block_count(n_rows, LANES)):
            i = block * LANES
            for half in range(2):
                sizes = load_doubles(self.sizes + i + half * WIDE_LANES) + splat_doubles(size)
                score = sizes - splat_doubles(2) * load_doubles(overlaps + i + half * WIDE_LANES)
                error = sizes * splat_doubles(rounding)
                lower[half], upper[half] = score - error, score + error
            # A NaN, from sizes that overflow, becomes the widest bounds.
            low = max_floats(narrow(lower[0], lower[1]), splat_floats(0))
            mask = mask_at_most(low, splat_floats(best.limit)) & first_lanes(n_rows - i)
            if not mask:
                continue
            for lane in range(LANES if strangers_tie else 0):
                if overlaps[i + lane] == 0 and signbit(overlaps[i + lane]):
                    n_strangers += 1
                    mask &= ~(<unsigned>(n_strangers > best.bench.k) << lane)
            offer(
                best, low,
                abs_floats(min_floats(narrow(upper[0], upper[1]), splat_floats(INFINITY))),
                lane_numbers() + splat_ints(i), mask,
            )
            if best.count >= min(2 * best.review_at, best.bench.capacity):
                review(best, best.bench.k)
