# The threads that grow one tree together, and their memory.

from libc.stdint cimport int32_t, int64_t, uint8_t

from mlfast._kernels.boosting.histogram cimport Part, Rounding, Selection, Tally
from mlfast._kernels.boosting.matrix cimport Binned
from mlfast._kernels.boosting.partition cimport Blocks, Cut, Segment
from mlfast._kernels.boosting.splits cimport Search


# What a leaf needs for as long as it may be split.
cdef struct Ledger:
    int32_t* histogram
    Segment* segments
    Ledger* next_free
    Ledger* next_made


cdef struct Hand:
    Tally tally
    int32_t* listed  # scratch for a block's partition
    int32_t* partial  # its share of a large node's histogram; else zero
    bint has_partial


# The root's histogram from tree to tree; see carry.pyx.
cdef struct Carry:
    double* gradients  # NULL if it is never carried
    int32_t* others  # the planes of Hessians and counts
    double counted_scale  # of the gradients when it was last counted, or 0


cdef struct Crew:
    const Binned* binned
    Blocks blocks
    int threads
    Hand* hands
    # Parts that keep every thread busy with one small node, and fewer, for sharing rows.
    Part* parts
    Py_ssize_t part_count
    Part* wide_parts
    Py_ssize_t wide_part_count  # 0 if there are parts enough without sharing rows
    Search* searches  # two for each part
    uint8_t* marks
    int64_t* numbers
    int32_t* order
    uint8_t* sparse_line
    uint8_t* allowed  # columns, for two nodes
    Carry carry
    Ledger* free_ledgers
    Ledger* made_ledgers


cdef class CrewMemory:
    cdef Crew crew
    cdef list buffers
    cdef void* take(self, Py_ssize_t size, bint is_zero=*) except NULL
    cdef plan_blocks(self)
    cdef Py_ssize_t plan_parts(self, Py_ssize_t dense_parts, Part** out) except -1
    cdef int start(self, const Binned* binned, int threads, bint has_many_leaves) except -1


cdef Ledger* open_ledger(Crew* crew) noexcept nogil  # NULL if memory runs out

# Both are called from a task, which must return if the result is true.
cdef bint cut_rows(Crew* crew, const Cut* cut, Py_ssize_t count) noexcept nogil
# Counts the selected rows, if `count` is not 0, into the histogram of the first search. If
# there is a second, they leave its histogram. The second, and the first if it is `wanted`,
# then get their `best`.
cdef bint examine(
    Crew* crew,
    const Rounding* rounding,
    Selection selection,
    Py_ssize_t count,
    Search* first,
    bint wanted,
    Search* second,
) noexcept nogil


cdef inline void close_ledger(Crew* crew, Ledger* ledger) noexcept nogil:
    ledger.next_free, crew.free_ledgers = crew.free_ledgers, ledger
