"""Sharing one node's work among threads.

Threads divide a small node by groups, and each counts, subtracts and searches its own in one
task. They divide a large node by rows, so that each row is fetched once, and then add up
their histograms. Sums of integers make the result the same either way.
"""

import numpy as np

cimport cython
from libc.stdint cimport uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from mlfast._kernels.boosting.histogram cimport count_rows
from mlfast._kernels.boosting.matrix cimport CELL_STRIDE, Group
from mlfast._kernels.boosting.partition cimport cut_block
from mlfast._kernels.boosting.splits cimport finish_search, keep_better, search_group, start_search
from mlfast._kernels.distance.table cimport address_of
from mlfast._kernels.runtime.mlfast_pool cimport block_count, run_within
from mlfast._kernels.runtime.simd cimport LANES, load_ints, store_ints

cdef enum:
    LINE = 64
    LEAST_BLOCK = 2048
    MOST_BLOCKS = 128
    PART_GROUPS = 64  # whose cells stay in the second-level cache
    SHARE_ROWS = 1500  # the least that pay for emptying the cells once more
    LARGE_SHARE_ROWS = 16_000
    SCANNED_ROWS = 8192  # the least for a task
    LISTED_ROWS = 512


cdef struct Examination:
    Crew* crew
    const Rounding* rounding
    Selection selection
    Py_ssize_t count
    Py_ssize_t shares  # 0 if the rows are not shared
    const Search* first
    bint wanted
    const Search* second


cdef struct Cutting:
    Crew* crew
    const Cut* cut
    Py_ssize_t tasks


cdef inline void* aligned(void* address) noexcept nogil:
    return <void*>((<size_t>address + LINE - 1) // LINE * LINE)


cdef inline Py_ssize_t histogram_bytes(const Binned* binned) noexcept nogil:
    return (3 * binned.candidates + LANES) * sizeof(int32_t)


cdef Ledger* open_ledger(Crew* crew) noexcept nogil:
    cdef Ledger* ledger = crew.free_ledgers
    cdef Py_ssize_t size = histogram_bytes(crew.binned)
    if ledger:
        crew.free_ledgers = ledger.next_free
        return ledger
    ledger = <Ledger*>malloc(sizeof(Ledger) + 2 * LINE + size + crew.blocks.count * sizeof(Segment))
    if ledger:
        ledger.histogram = <int32_t*>aligned(ledger + 1)
        ledger.segments = <Segment*>aligned(<char*>ledger.histogram + size)
        ledger.next_made, crew.made_ledgers = crew.made_ledgers, ledger
    return ledger


cdef int cut_blocks(void* context, Py_ssize_t task, int worker) noexcept nogil:
    cdef const Cutting* job = <Cutting*>context
    cdef Py_ssize_t block, blocks = job.crew.blocks.count
    for block in range(task * blocks // job.tasks, (task + 1) * blocks // job.tasks):
        cut_block(job.cut, block, job.crew.hands[worker].listed)
    return 0


cdef bint cut_rows(Crew* crew, const Cut* cut, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t tasks = (
        count // LISTED_ROWS if cut.reads_list else crew.binned.total // SCANNED_ROWS
    )
    if tasks < 16 * crew.threads:
        tasks = min(tasks, crew.threads)
    cdef Cutting job = Cutting(crew, cut, max(min(tasks, 4 * crew.threads, crew.blocks.count), 1))
    return run_within(cut_blocks, &job, job.tasks, crew.threads)


cdef int count_share(void* context, Py_ssize_t task, int worker) noexcept nogil:
    cdef const Examination* job = <Examination*>context
    cdef Hand* hand = job.crew.hands + worker
    cdef Selection rows = job.selection
    cdef Py_ssize_t share = task % job.shares, first = share * rows.count // job.shares
    rows.segments += first
    rows.count = (share + 1) * rows.count // job.shares - first
    hand.has_partial = True
    count_rows(
        job.crew.binned,
        job.rounding,
        rows,
        job.crew.wide_parts[task // job.shares],
        &hand.tally,
        hand.partial,
        True,
    )
    return 0


cdef inline Py_ssize_t group_vectors(const Group* group) noexcept nogil:
    return (group.totals - group.first_candidate) // LANES + 1


cdef void collect_partials(const Crew* crew, const Group* group, int32_t* histogram) noexcept nogil:
    cdef Py_ssize_t i, plane, worker, at, count = group_vectors(group) * LANES
    cdef int32_t* partial
    for plane in range(3):
        at = plane * crew.binned.candidates + group.first_candidate
        memset(histogram + at, 0, count * sizeof(int32_t))
        for worker in range(crew.threads):
            partial = crew.hands[worker].partial
            for i in range(at, at + count if crew.hands[worker].has_partial else at):
                histogram[i] += partial[i]
                partial[i] = 0


cdef inline void subtract(
    int32_t* whole, const int32_t* share, const Group* group, Py_ssize_t plane
) noexcept nogil:
    cdef Py_ssize_t i, k, at, first = group.first_candidate
    for i in range(group_vectors(group)):
        for k in range(3):
            at = first + k * plane + i * LANES
            store_ints(whole + at, load_ints(whole + at) - load_ints(share + at))


cdef int examine_part(void* context, Py_ssize_t number, int worker) noexcept nogil:
    cdef const Examination* job = <Examination*>context
    cdef const Crew* crew = job.crew
    cdef const Binned* binned = crew.binned
    cdef Part part = crew.parts[number]
    cdef Search first = job.first[0], second = job.second[0] if job.second else first
    cdef int32_t* counted = <int32_t*>first.histogram
    cdef Py_ssize_t group
    if job.count and not job.shares:
        count_rows(
            binned, job.rounding, job.selection, part, &crew.hands[worker].tally, counted, False
        )
    for group in range(part.first_group, part.end_group):
        if job.shares:
            collect_partials(crew, binned.groups + group, counted)
        if job.second:
            subtract(<int32_t*>second.histogram, counted, binned.groups + group, binned.candidates)
        if group == part.first_group:
            start_search(&first, group)
            start_search(&second, group)
        if job.wanted:
            search_group(&first, group)
        if job.second:
            search_group(&second, group)
    finish_search(&first)
    finish_search(&second)
    crew.searches[2 * number], crew.searches[2 * number + 1] = first, second
    return 0


cdef bint examine(
    Crew* crew,
    const Rounding* rounding,
    Selection selection,
    Py_ssize_t count,
    Search* first,
    bint wanted,
    Search* second,
) noexcept nogil:
    cdef Examination job = Examination(crew, rounding, selection, count, 0, first, wanted, second)
    cdef Py_ssize_t i, shares
    if crew.wide_part_count:
        shares = crew.threads * min(max(count // (LARGE_SHARE_ROWS * crew.threads), 1), 8)
        shares = min(shares, count // SHARE_ROWS, selection.count)
        job.shares = shares if shares * crew.wide_part_count >= crew.part_count else 0
    if job.shares > 1:
        for i in range(crew.threads):
            crew.hands[i].has_partial = False
        if run_within(count_share, &job, job.shares * crew.wide_part_count, crew.threads):
            return True
    else:
        job.shares = 0
    if run_within(examine_part, &job, crew.part_count, crew.threads):
        return True
    first.best.score = 0
    if second:
        second.best.score = 0
    for i in range(crew.part_count):
        keep_better(crew.binned, &first.best, &crew.searches[2 * i].best)
        if second:
            keep_better(crew.binned, &second.best, &crew.searches[2 * i + 1].best)
    return False


@cython.no_gc_clear
cdef class CrewMemory:
    def __dealloc__(self):
        cdef Ledger* ledger
        while self.crew.made_ledgers:
            ledger = self.crew.made_ledgers
            self.crew.made_ledgers = ledger.next_made
            free(ledger)

    cdef void* take(self, Py_ssize_t size, bint is_zero=False) except NULL:
        array = (np.zeros if is_zero else np.empty)(size + 2 * LINE, np.uint8)
        self.buffers.append(array)
        return aligned(<void*>address_of(array))

    cdef plan_blocks(self):
        cdef const Binned* binned = self.crew.binned
        cdef Blocks* blocks = &self.crew.blocks
        cdef Py_ssize_t i, start, end, threads = self.crew.threads
        # A multiple of the threads, so that they get equal shares.
        cdef Py_ssize_t wanted = max(binned.count // (LEAST_BLOCK * threads), 1) * threads
        wanted = min(wanted, <Py_ssize_t>MOST_BLOCKS) if threads > 1 else binned.count // 16384 + 1
        blocks.rows = block_count(block_count(binned.count, wanted), 64) * 64
        blocks.rows = max(blocks.rows, (binned.total - binned.count) // (64 * MOST_BLOCKS) * 64)
        blocks.training = block_count(binned.count, blocks.rows)
        blocks.count = blocks.training + block_count(binned.total - binned.count, blocks.rows)
        cdef Segment* whole = <Segment*>self.take(blocks.count * sizeof(Segment))
        start, blocks.whole = 0, whole
        for i in range(blocks.count):
            end = min(start + blocks.rows, binned.count if i < blocks.training else binned.total)
            whole[i], start = Segment(start, end - start), end

    cdef Py_ssize_t plan_parts(self, Py_ssize_t dense_parts, Part** out) except -1:
        cdef const Binned* binned = self.crew.binned
        cdef Py_ssize_t i, groups = binned.dense_groups
        dense_parts = min(dense_parts, groups)
        cdef Part* parts = <Part*>self.take((dense_parts + binned.sheet_count) * sizeof(Part))
        for i in range(dense_parts):
            parts[i] = Part(i * groups // dense_parts, (i + 1) * groups // dense_parts, NULL)
        for i in range(binned.sheet_count):
            parts[dense_parts + i] = Part(
                binned.sheets[i].first_group, binned.sheets[i].end_group, binned.sheets + i
            )
        out[0] = parts
        return dense_parts + binned.sheet_count

    cdef int start(self, const Binned* binned, int threads, bint has_many_leaves) except -1:
        cdef Crew* crew = &self.crew
        cdef Hand* hand
        cdef Py_ssize_t i, groups = PART_GROUPS, longest = 0
        cdef Py_ssize_t wide = block_count(binned.dense_groups, PART_GROUPS)
        self.buffers, crew.binned, crew.threads = [], binned, threads
        self.plan_blocks()
        crew.part_count = self.plan_parts(block_count(wide, threads) * threads, &crew.parts)
        if threads > 1 and wide + binned.sheet_count < 2 * threads:
            crew.wide_part_count = self.plan_parts(wide, &crew.wide_parts)
        crew.searches = <Search*>self.take(2 * crew.part_count * sizeof(Search))
        if has_many_leaves:
            crew.numbers = <int64_t*>self.take(binned.total * sizeof(int64_t))
        else:
            crew.marks = <uint8_t*>self.take(binned.total)
        crew.order = <int32_t*>self.take(binned.total * sizeof(int32_t))
        crew.sparse_line = <uint8_t*>self.take(binned.total if binned.sheet_count else 0)
        crew.allowed = <uint8_t*>self.take(2 * binned.width)

        for i in range(binned.sheet_count):
            groups = max(groups, binned.sheets[i].end_group - binned.sheets[i].first_group)
        for i in range(binned.group_count):
            longest = max(longest, binned.groups[i].bins, group_vectors(binned.groups + i) * LANES)
        groups = min(groups, binned.group_count)
        crew.hands = <Hand*>self.take(threads * sizeof(Hand))
        for i in range(threads):
            hand = crew.hands + i
            hand.tally = Tally(
                <uint64_t*>self.take(8 * groups * CELL_STRIDE, True),
                <uint64_t*>self.take(8 * longest),
                <uint64_t*>self.take(8 * (longest + LANES)),
            )
            hand.listed = <int32_t*>self.take(3 * (crew.blocks.rows + 64) * sizeof(int32_t))
            if crew.wide_part_count:
                hand.partial = <int32_t*>self.take(histogram_bytes(binned), True)
        return 0
