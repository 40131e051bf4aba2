"""Householder's reduction of a symmetric matrix to three diagonals, and the way back.

Rows are eliminated from the last to the first. One pass over the lower triangle applies
the previous reflection and multiplies by the next, so the matrix is read once a step.
Tasks depend on the size alone, so unlike LAPACK's threads ours change no bit.
The greatest eigenvalues of the three diagonals come from bisection.

A reflection is I - outer(v, v). The blocks of one vector's side along the diagonal are
kept whole, so that no row ends inside a vector.
"""

import numpy as np

from libc.math cimport copysign, sqrt
from libc.string cimport memcpy, memset

from mlfast._kernels.rows.panel cimport Slots, new_slots, panel_stride, round_up
from mlfast._kernels.runtime.mlfast_pool cimport block_count, run
from mlfast._kernels.runtime.simd cimport (
    WIDE_LANES, abs_doubles, below_doubles, choose_doubles, load_doubles, splat_doubles,
    store_doubles, vdouble
)
from mlfast._kernels.runtime.simd_wide cimport add_product, sum_of_lanes

cdef enum:
    # More tasks would wander among the cores, away from the caches that hold their rows.
    MOST_TASKS = 2
    TASK_VALUES = 1 << 13
    GROUP = 4  # vectors that are worked on together, to hide each other's latency


cdef struct Step:
    double* matrix
    Py_ssize_t stride, size, tasks
    # The matrix still lacks outer(last, change) + outer(change, last).
    const double* last
    double* change
    const double* next
    double* products  # each task's part of matrix @ next


cdef inline void pass_two_rows(const Step* step, Py_ssize_t first, double* product) noexcept nogil:
    cdef Py_ssize_t stride = step.stride, diagonal = first - first % WIDE_LANES, i, j
    cdef double* rows = step.matrix + first * stride
    cdef const double* last = step.last
    cdef const double* change = step.change
    cdef const double* next = step.next
    cdef vdouble[2] own_last, own_change, own_next, sums
    cdef vdouble value, column_sums, lasts, changes, nexts
    for i in range(2):
        own_last[i] = splat_doubles(last[first + i])
        own_change[i] = splat_doubles(change[first + i])
        own_next[i], sums[i] = splat_doubles(next[first + i]), splat_doubles(0)
    for j from 0 <= j <= diagonal by WIDE_LANES:
        lasts, changes = load_doubles(last + j), load_doubles(change + j)
        nexts, column_sums = load_doubles(next + j), load_doubles(product + j)
        for i in range(2):
            value = add_product(own_last[i], changes, load_doubles(rows + i * stride + j))
            value = add_product(own_change[i], lasts, value)
            store_doubles(rows + i * stride + j, value)
            sums[i] = add_product(value, nexts, sums[i])
            column_sums = add_product(value, own_next[i], column_sums)
        if j < diagonal:
            store_doubles(product + j, column_sums)
    for i in range(2):
        product[first + i] += sum_of_lanes(sums[i])


cdef inline Py_ssize_t first_row(const Step* step, Py_ssize_t task) noexcept nogil:
    """Cut the triangle into equal areas."""
    return round_up(<Py_ssize_t>(step.size * sqrt(<double>task / step.tasks)), 2)


cdef int pass_rows(void* context, Py_ssize_t task, int worker) noexcept nogil:
    cdef const Step* step = <Step*>context
    cdef double* product = step.products + task * step.stride
    cdef Py_ssize_t first = first_row(step, task), end = first_row(step, task + 1), i
    memset(product, 0, round_up(step.size, WIDE_LANES) * sizeof(double))
    for i in range(0, end - first, 2):
        # Back and forth, so that a pass begins with the rows that are still in cache.
        pass_two_rows(step, first + i if step.size % 2 else end - 2 - i, product)
    return 0


cdef double dot(const double* left, const double* right, Py_ssize_t size) noexcept nogil:
    """One of the two must be zero from `size` to the end of its vector."""
    cdef vdouble total = splat_doubles(0)
    cdef Py_ssize_t j
    for j from 0 <= j < size by WIDE_LANES:
        total = add_product(load_doubles(left + j), load_doubles(right + j), total)
    return sum_of_lanes(total)


cdef double make_reflector(double* row, Py_ssize_t size) noexcept nogil:
    """Turn a row into the v that leaves only a last value of it, and return that value."""
    cdef double length = sqrt(dot(row, row, size)), kept, scale
    cdef Py_ssize_t j
    if length < 1e-100:  # nothing beside a matrix near 1, and its square would lose digits
        memset(row, 0, size * sizeof(double))
        return 0
    kept = -copysign(length, row[size - 1])
    row[size - 1] -= kept
    scale = 1 / sqrt(-kept * row[size - 1])
    for j in range(size):
        row[j] *= scale
    return kept


cdef void take_change(Step* step) noexcept nogil:
    cdef Py_ssize_t size = step.size, task, j
    cdef double* product = step.products
    cdef const double* part
    for task in range(1, step.tasks):
        part = product + task * step.stride
        for j in range(size):
            product[j] += part[j]
    cdef double half = dot(product, step.next, size) / 2
    for j in range(size):
        step.change[j] = half * step.next[j] - product[j]
    step.change[size], step.last = 0, step.next


cdef class Reduction:
    """The three diagonals of `scale * matrix`, whose values must not be far above 1."""

    cdef readonly object diagonal, beside
    cdef Slots reflectors  # each takes the place of its row; the first and one more are zero
    cdef Py_ssize_t size, stride
    cdef int threads

    def __cinit__(self, const double[:, :] matrix, double scale, int threads):
        cdef Py_ssize_t size = matrix.shape[0], stride = panel_stride(size), i, j
        if matrix.shape[1] != size or size < 2:
            raise ValueError("The matrix must be square, with two rows or more.")
        self.size, self.stride, self.threads = size, stride, threads
        self.diagonal, self.beside = np.empty(size), np.empty(size - 1)
        self.reflectors = new_slots(1, (size + 1) * stride)
        cdef double[::1] diagonal = self.diagonal, beside = self.beside
        cdef Slots work = new_slots(1, (3 + MOST_TASKS) * stride)
        cdef Step step
        cdef double* row
        cdef double* reflector
        step.matrix, step.stride = self.reflectors.first, stride
        step.change, step.products = work.first + 2 * stride, work.first + 3 * stride
        step.last = work.first + size % 2 * stride
        for i in range(size):
            for j in range(min(round_up(i + 1, WIDE_LANES), size)):
                step.matrix[i * stride + j] = scale * matrix[i, j]
        for i in range(size - 1, -1, -1):
            row, reflector = step.matrix + i * stride, work.first + i % 2 * stride
            diagonal[i] = row[i] + 2 * step.last[i] * step.change[i]
            memset(reflector, 0, stride * sizeof(double))
            if i == 0:
                memset(row, 0, stride * sizeof(double))
                break
            for j in range(i):
                reflector[j] = row[j] + step.last[i] * step.change[j]
                reflector[j] += step.change[i] * step.last[j]
            beside[i - 1] = make_reflector(reflector, i)
            step.size, step.next = i, reflector
            step.tasks = min(max(i * i // (4 * TASK_VALUES) * 2, 1), <Py_ssize_t>MOST_TASKS)
            run(pass_rows, &step, step.tasks, threads)
            take_change(&step)
            memcpy(row, reflector, round_up(i + 1, WIDE_LANES) * sizeof(double))

    def greatest_values(self, Py_ssize_t count):
        """Return so many eigenvalues, rising, by bisection with one in each lane."""
        cdef const double[::1] diagonal = self.diagonal, squares = np.append(0, self.beside**2)
        cdef double bound = np.abs(self.diagonal).max() + 2 * np.abs(self.beside).max()
        # Each place holds how many values lie below its own, until it gets that value.
        result = np.arange(round_up(count, GROUP * WIDE_LANES)) + float(self.size - count)
        cdef double[::1] places = result
        cdef Bisection job = Bisection(&diagonal[0], &squares[0], self.size, bound, &places[0])
        run(bisect_group, &job, places.shape[0] // (GROUP * WIDE_LANES), self.threads)
        return result[:count]

    def reflect_back(self, double[:, ::1] vectors):
        """Turn eigenvectors of the three diagonals, as rows, into those of the matrix."""
        if vectors.shape[1] != self.size:
            raise ValueError("The vectors do not match the matrix.")
        cdef Py_ssize_t tasks = block_count(vectors.shape[0], GROUP)
        cdef Slots scratch = new_slots(min(self.threads, tasks), GROUP * self.stride)
        cdef Return job = Return(
            self.reflectors.first, self.size, self.stride, &vectors[0, 0], vectors.shape[0],
            scratch.first, scratch.size
        )
        run(reflect_group, &job, tasks, self.threads)


cdef struct Bisection:
    const double* diagonal
    const double* squares
    Py_ssize_t size
    double bound
    double* places


cdef int bisect_group(void* context, Py_ssize_t task, int worker) noexcept nogil:
    """As many values lie below a guess as the matrix less it has negative pivots."""
    cdef const Bisection* job = <Bisection*>context
    cdef double* places = job.places + task * GROUP * WIDE_LANES
    cdef vdouble[GROUP] guesses, pivots, below
    cdef vdouble zero = splat_doubles(0), one = splat_doubles(1), tiny = splat_doubles(1e-290)
    cdef vdouble pivot, leap = splat_doubles(job.bound)
    cdef Py_ssize_t i, j, _halving
    for i in range(GROUP):
        guesses[i] = zero
    for _halving in range(56):
        leap *= splat_doubles(0.5)
        for i in range(GROUP):
            pivots[i], below[i] = one, zero
        for j in range(job.size):
            for i in range(GROUP):
                pivot = splat_doubles(job.diagonal[j]) - guesses[i]
                pivot -= splat_doubles(job.squares[j]) / pivots[i]
                pivots[i] = choose_doubles(below_doubles(abs_doubles(pivot), tiny), -tiny, pivot)
                below[i] += choose_doubles(below_doubles(pivots[i], zero), one, zero)
        for i in range(GROUP):
            guesses[i] += choose_doubles(
                below_doubles(load_doubles(places + i * WIDE_LANES), below[i]), -leap, leap
            )
    for i in range(GROUP):
        store_doubles(places + i * WIDE_LANES, guesses[i])
    return 0


cdef struct Return:
    const double* reflectors
    Py_ssize_t size, stride
    double* vectors
    Py_ssize_t count
    double* scratch
    Py_ssize_t scratch_size


cdef int reflect_group(void* context, Py_ssize_t task, int worker) noexcept nogil:
    """As in the reduction, one pass applies a reflection and multiplies by the next."""
    cdef const Return* job = <Return*>context
    cdef Py_ssize_t size = job.size, stride = job.stride, step, i, j
    cdef Py_ssize_t count = min(job.count - task * GROUP, <Py_ssize_t>GROUP)
    cdef double* vectors = job.vectors + task * GROUP * size
    cdef double* rows = job.scratch + worker * job.scratch_size
    cdef const double* reflector
    cdef vdouble[GROUP] factors, sums
    cdef vdouble value, lasts, nexts
    for i in range(GROUP):
        memcpy(rows + i * stride, vectors + min(i, count - 1) * size, size * sizeof(double))
        sums[i] = splat_doubles(0)
    for step in range(size):
        reflector = job.reflectors + step * stride
        for i in range(GROUP):
            factors[i], sums[i] = splat_doubles(-sum_of_lanes(sums[i])), splat_doubles(0)
        for j from 0 <= j <= step by WIDE_LANES:
            lasts, nexts = load_doubles(reflector + j), load_doubles(reflector + stride + j)
            for i in range(GROUP):
                value = add_product(factors[i], lasts, load_doubles(rows + i * stride + j))
                store_doubles(rows + i * stride + j, value)
                sums[i] = add_product(value, nexts, sums[i])
    for i in range(count):
        memcpy(vectors + i * size, rows + i * stride, size * sizeof(double))
    return 0
