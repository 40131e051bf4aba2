"""Runs queries through a screen, on all threads, and collects their neighbours."""

import numpy as np

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy

from mlfast._kernels.distance.candidates cimport (
    Bench, Candidates, begin, finish, pending_size, resize, write_nearest
)
from mlfast._kernels.distance.metric cimport COSINE, Geometry
from mlfast._kernels.distance.reference cimport make_ruler, ruler_doubles
from mlfast._kernels.distance.screen cimport Screen, carve
from mlfast._kernels.distance.table cimport Rows, Table, address_of, row_values
from mlfast._kernels.runtime.mlfast_pool cimport block_count, run, stopping
from mlfast._kernels.runtime.simd cimport prefetch

OVERFLOW = "Distances between these rows are too large for float64: rescale the data."

cdef enum:
    TASKS_PER_THREAD = 4
    LONGEST_TASK = 256
    PENDING_BYTES = 4 << 20  # for all the queries of one sweep
    PROJECTED_PATIENCE = 1024
    WIDEST_SPREAD = 1 << 22
    PROBE_ALLOWANCE = 1 << 20
    CYCLES_BETWEEN_CHECKS = 1_000_000


cdef struct Worker:
    Bench bench
    Candidates* slots
    char* scratch
    char* memory
    double checked_at
    bint overflowed
    # A radius search's results, in the order in which this worker found them.
    Py_ssize_t size, capacity
    double* distances
    Py_ssize_t* numbers
    char[64] apart  # keeps workers off each other's cache lines


cdef struct Span:
    int worker
    Py_ssize_t offset


@cython.final
cdef class Search:
    """One call's queries, taken in `order` (default: all, as they come).

    `homes` are the screen's hints, by query. With `skip_self`, query i is row i.
    """

    cdef Screen screen
    cdef Table rows, queries, points
    cdef Geometry geometry
    cdef double stretch
    cdef const double* errors
    cdef object buffers
    cdef const int32_t* order
    cdef const int32_t* homes
    cdef Py_ssize_t count, block, task_size
    cdef int threads
    cdef bint skip_self, by_distance, has_budget
    cdef Worker* workers
    cdef Py_ssize_t k, allowance
    cdef const double* radii
    cdef Span* spans
    cdef Py_ssize_t* starts_out
    cdef double* distances_out
    cdef Py_ssize_t* numbers_out

    def __init__(
        self, Screen screen not None, Table queries not None, int threads,
        order=None, homes=None, bint skip_self=False,
    ):
        self.screen, self.queries, self.skip_self = screen, queries, skip_self
        self.rows, self.points, self.geometry = screen.table, queries, screen.geometry
        self.buffers = [order, homes]
        self.count = queries.rows.count if order is None else len(order)
        if order is not None:
            self.order = <const int32_t*>address_of(order)
        if homes is not None:
            self.homes = <const int32_t*>address_of(homes)
        self.threads = max(min(threads, self.count), 1)
        self.workers = <Worker*>calloc(self.threads, sizeof(Worker))
        if not self.workers:
            raise MemoryError

    def __dealloc__(self):
        cdef Worker* worker
        cdef Py_ssize_t i, slot
        for i in range(self.threads if self.workers else 0):
            worker = self.workers + i
            for slot in range(self.block if worker.slots else 0):
                free(worker.slots[slot].distances)
                free(worker.slots[slot].found)
            free(worker.slots)
            free(worker.memory)
            free(worker.bench.spare)
            free(worker.bench.ruler.spread)
            free(worker.distances)
            free(worker.numbers)
        free(self.workers)

    @property
    def cost(self):
        """An average query's rough CPU cycles, and those spent on unwanted rows."""
        cdef double total = 0, wasted = 0
        cdef int i
        for i in range(self.threads):
            total += self.workers[i].bench.cost
            wasted += self.workers[i].bench.n_wasted * self.workers[i].bench.ruler.cost
        return total / self.count, wasted / self.count

    def measure_by(
        self, Table rows not None, Table queries not None, Geometry geometry not None,
        double stretch, errors,
    ):
        """Say that the screen's rows and queries are projections of these."""
        self.rows, self.queries, self.geometry = rows, queries, geometry
        self.stretch, self.errors = stretch, <const double*>address_of(errors)
        self.buffers.append(errors)

    def probe_nearest(self, Py_ssize_t k):
        """Search only to learn the cost."""
        self.k, self.by_distance = k, True
        self.sweep_all()

    def probe_within(self, const double[::1] radii):
        self.radii, self.allowance, self.has_budget = &radii[0], PROBE_ALLOWANCE, True
        self.sweep_all()

    def nearest(self, Py_ssize_t k, bint check=True):
        """Return distances and row numbers. `check` refuses infinite distances."""
        self.k, self.by_distance = k + self.skip_self, True
        if not 0 < k <= self.screen.table.rows.count - self.skip_self:
            raise ValueError(f"Cannot find {k} neighbours in {len(self.screen.table)} rows.")
        distances = np.empty((self.queries.rows.count, k))
        numbers = (np.empty if check else np.zeros)(distances.shape, np.intp)
        self.distances_out = <double*>address_of(distances)
        self.numbers_out = <Py_ssize_t*>address_of(numbers)
        self.sweep_all()
        if check and any([self.workers[i].overflowed for i in range(self.threads)]):
            raise ValueError(OVERFLOW)
        return distances, numbers

    def within(self, const double[::1] radii, bint by_distance, budget=None):
        """Return starts, row numbers and distances, or None if `budget` is exceeded."""
        cdef Py_ssize_t count = self.queries.rows.count
        self.radii, self.by_distance = &radii[0], by_distance
        if budget is not None:
            self.allowance, self.has_budget = budget + self.skip_self * count, True
        starts = np.zeros(count + 1, np.intp)
        spans = np.empty(count * sizeof(Span), np.uint8)
        self.starts_out = <Py_ssize_t*>address_of(starts)
        self.spans = <Span*>address_of(spans)
        self.sweep_all()
        total = np.cumsum(starts, out=starts)[count]
        if self.has_budget and (self.allowance < 0 or total > budget):
            return None
        distances, numbers = np.empty(total), np.empty(total, np.intp)
        self.distances_out = <double*>address_of(distances)
        self.numbers_out = <Py_ssize_t*>address_of(numbers)
        run(copy_task, <void*>self, block_count(count, LONGEST_TASK), self.threads)
        return starts, numbers, distances

    cdef inline Py_ssize_t pending_capacity(self) noexcept nogil:
        return 2 * self.k + 64 + (PROJECTED_PATIENCE if self.errors else self.screen.patience)

    cdef sweep_all(self):
        cdef Py_ssize_t tasks = self.threads * (TASKS_PER_THREAD if self.threads > 1 else 1)
        cdef Py_ssize_t fitting = PENDING_BYTES // (12 * self.pending_capacity()) + 1
        cdef Py_ssize_t share = max(block_count(self.count, tasks), 1)
        cdef double density = self.count / <double>len(self.screen.table) if self.order else 0
        self.block = self.screen.fit_block(min(share, fitting), self.k, density)
        self.task_size = max(min(share, LONGEST_TASK) // self.block, 1) * self.block
        run(search_task, <void*>self, block_count(self.count, self.task_size), self.threads)

    cdef bint equip(self, Worker* worker) noexcept nogil:
        cdef const Rows* rows = &self.rows.rows
        cdef Bench* bench = &worker.bench
        cdef Py_ssize_t slot, size = pending_size(self.pending_capacity())
        cdef Py_ssize_t ruler_bytes = ruler_doubles(&self.queries.rows, rows) * 8
        cdef Py_ssize_t screen_bytes = self.screen.scratch_bytes(self.block)
        worker.slots = <Candidates*>calloc(self.block, sizeof(Candidates))
        worker.memory = <char*>malloc(
            ruler_bytes + screen_bytes + (3 * self.block + 1) * (4 * size + 64) + 128
        )
        if not worker.slots or not worker.memory:
            return False
        cdef char* unused = worker.memory
        bench.ruler = make_ruler(
            &self.geometry.space, &self.queries.rows, rows,
            <double*>carve(&unused, ruler_bytes),
        )
        if rows.starts and rows.width <= WIDEST_SPREAD and bench.ruler.space.kind == COSINE:
            bench.ruler.spread = <double*>calloc(rows.width, sizeof(double))
        bench.points, bench.stretch, bench.errors = &self.points.rows, self.stretch, self.errors
        bench.k, bench.capacity = self.k, self.pending_capacity()
        bench.allowance = &self.allowance if self.has_budget else NULL
        bench.may_guess = True
        bench.chosen = <int32_t*>carve(&unused, 4 * size)
        worker.scratch = <char*>carve(&unused, screen_bytes)
        for slot in range(self.block):
            worker.slots[slot].bench = bench
            worker.slots[slot].lower = <float*>carve(&unused, 4 * size)
            worker.slots[slot].upper = <float*>carve(&unused, 4 * size)
            worker.slots[slot].numbers = <int32_t*>carve(&unused, 4 * size)
        return True

    cdef inline void store_nearest(
        self, Worker* worker, const Candidates* best
    ) noexcept nogil:
        cdef Py_ssize_t k = self.k - self.skip_self, offset = best.query * k
        if best.n_found < self.k or best.distances[self.k - 1] == INFINITY:
            worker.overflowed = True
        if best.n_found >= self.k and self.distances_out:
            write_nearest(
                best.distances, best.found, k, best.query if self.skip_self else -1,
                self.distances_out + offset, self.numbers_out + offset,
            )

    cdef inline void store_within(self, int number, const Candidates* best) noexcept nogil:
        cdef Worker* worker = self.workers + number
        cdef Py_ssize_t i, size = worker.size, wanted = size + best.n_found
        if not self.spans:
            return
        if wanted > worker.capacity:
            wanted += wanted // 2
            if not (
                resize(&worker.distances, wanted, &worker.bench)
                and resize(&worker.numbers, wanted, &worker.bench)
            ):
                return
            worker.capacity = wanted
        for i in range(best.n_found):
            worker.distances[size], worker.numbers[size] = best.distances[i], best.found[i]
            size += not (self.skip_self and best.found[i] == best.query)
        self.spans[best.query] = Span(number, worker.size)
        self.starts_out[best.query + 1] = size - worker.size
        worker.size = size

    cdef inline Py_ssize_t query_at(self, Py_ssize_t position) noexcept nogil:
        return self.order[position] if self.order else position

    cdef inline void look_ahead(self, Py_ssize_t position) noexcept nogil:
        """Queries in spatial order lie anywhere in memory, and so do their answers."""
        cdef Py_ssize_t line, last = self.count - 1, k = self.k - self.skip_self
        cdef Py_ssize_t query = self.order[min(position + self.block + 3, last)]
        prefetch(row_values(&self.points.rows, query))
        query = self.order[min(position + 6, last)]
        for line in range(min(k // 8 + 2, 4) if self.distances_out else 0):
            prefetch(self.distances_out + query * k + min(8 * line, k - 1))
            prefetch(self.numbers_out + query * k + min(8 * line, k - 1))

    cdef void search_again(self, Worker* worker, Candidates* best) noexcept nogil:
        worker.bench.may_guess = False
        begin(best, best.query, INFINITY)
        self.screen.sweep(best, 1, worker.scratch)
        finish(best, True)
        worker.bench.may_guess = True

    cdef int search(self, Py_ssize_t task, int number) noexcept nogil:
        cdef Worker* worker = self.workers + number
        cdef Py_ssize_t i, query, size, position = task * self.task_size
        cdef Py_ssize_t end = min(position + self.task_size, self.count)
        if worker.bench.out_of_memory or not (worker.slots or self.equip(worker)):
            worker.bench.out_of_memory = True
            return -1
        while position < end and not worker.bench.over_budget:
            size = min(self.block, end - position)
            for i in range(size):
                query = self.query_at(position + i)
                begin(
                    worker.slots + i, query,
                    self.radii[query] if self.radii else INFINITY,
                )
                worker.slots[i].home = self.homes[query] if self.homes else 0
            self.screen.sweep(worker.slots, size, worker.scratch)
            if worker.bench.cost > worker.checked_at + CYCLES_BETWEEN_CHECKS:
                worker.checked_at = worker.bench.cost
                if stopping():
                    return 0
            for i in range(size):
                if self.order:
                    self.look_ahead(position + i)
                if not finish(worker.slots + i, self.by_distance):
                    self.search_again(worker, worker.slots + i)
                if self.k:
                    self.store_nearest(worker, worker.slots + i)
                else:
                    self.store_within(number, worker.slots + i)
            if worker.bench.out_of_memory:
                return -1
            position += size
        return 0

    cdef int copy(self, Py_ssize_t task) noexcept nogil:
        cdef Py_ssize_t query, start, size, first = task * LONGEST_TASK
        cdef Span span
        for query in range(first, min(first + LONGEST_TASK, self.queries.rows.count)):
            start, span = self.starts_out[query], self.spans[query]
            size = 8 * (self.starts_out[query + 1] - start)
            if size:
                memcpy(
                    self.distances_out + start,
                    self.workers[span.worker].distances + span.offset, size,
                )
                memcpy(
                    self.numbers_out + start,
                    self.workers[span.worker].numbers + span.offset, size,
                )
        return 0


cdef int search_task(void* search, Py_ssize_t task, int worker) noexcept nogil:
    return (<Search>search).search(task, worker)


cdef int copy_task(void* search, Py_ssize_t task, int worker) noexcept nogil:
    return (<Search>search).copy(task)
