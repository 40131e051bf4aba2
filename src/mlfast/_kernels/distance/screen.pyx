"""What every screen is, and the two that pass all rows on.

A screen finds, cheaply, the rows that may be a query's neighbours. It never decides:
so all screens give the same answer, and the choice among them is one of speed alone.
"""

from libc.math cimport fabs
from libc.stdint cimport int32_t

from mlfast._kernels.distance.candidates cimport admit
from mlfast._kernels.distance.metric cimport PRECOMPUTED
from mlfast._kernels.distance.table cimport Rows, value_at
from mlfast._kernels.runtime.mlfast_pool cimport block_count, stopping

cdef enum:
    LONGEST_STRIP = 256
    STRIP_VALUES = 4096  # rows that stay in the first cache while the queries pass


cdef class Screen:
    """Measures every row: for any metric, and the last resort of the others."""

    def __init__(self, Table table not None, Geometry geometry not None):
        self.table, self.geometry = table, geometry

    cdef Py_ssize_t fit_block(
        self, Py_ssize_t most, Py_ssize_t k, double density
    ) noexcept nogil:
        return 1 if self.geometry.space.kind == PRECOMPUTED else min(most, 32)

    cdef Py_ssize_t scratch_bytes(self, Py_ssize_t count) noexcept nogil:
        return 0

    cdef void sweep(
        self, Candidates* queries, Py_ssize_t count, char* scratch
    ) noexcept nogil:
        cdef const Rows* rows = &self.table.rows
        cdef int32_t[LONGEST_STRIP] numbers
        cdef Py_ssize_t strip, i, size, length = LONGEST_STRIP
        if count > 1:
            length = min(STRIP_VALUES // (rows.longest + 1) + 16, length)
        for strip in range(block_count(rows.count, length)):
            if strip % 16 == 15 and stopping():
                return
            size = min(length, rows.count - strip * length)
            for i in range(size):
                numbers[i] = strip * length + i
            for i in range(count):
                admit(queries + i, numbers, NULL, size)


cdef class StoredEntries(Screen):
    """For a precomputed CSR graph, in which a query's row lists its candidates."""

    cdef void sweep(
        self, Candidates* queries, Py_ssize_t count, char* scratch
    ) noexcept nogil:
        cdef const Rows* graph = queries.bench.ruler.queries
        cdef double[LONGEST_STRIP] distances
        cdef Py_ssize_t i, size, start = graph.starts[queries.query]
        while start < graph.starts[queries.query + 1]:
            size = min(graph.starts[queries.query + 1] - start, LONGEST_STRIP)
            for i in range(size):
                distances[i] = fabs(value_at(graph, start + i))
            admit(queries, graph.columns + start, distances, size)
            start += size
