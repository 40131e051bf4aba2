"""Sending rows down trees.

One walk is a chain of dependent loads, so many walks advance in turn, without branches,
and those that have reached a leaf drop out every few steps. A large batch takes one
tree at a time, which then stays in cache; a few rows take many trees at once. Either
way a row's answers add up in the order of the trees.
"""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from mlfast._kernels.distance.table cimport Rows, Table, address_of, value_at
from mlfast._kernels.runtime.mlfast_pool cimport block_count, run, stopping
from mlfast._kernels.runtime.simd cimport bit_length, prefetch, real
from mlfast._kernels.trees.layout cimport (
    BY_HASH,
    BY_SET,
    MISSING_RIGHT,
    NODES,
    PARTS,
    SET_WORDS,
    SETS,
    VALUES,
    Node,
    category_goes_left,
    leaf_answer,
)

cdef enum:
    WALKS = 256  # in flight
    ABREAST = 8
    SHALLOW_ABREAST = 10
    STEPS = 4  # between looks for walks that have ended
    BLOCK_ROWS = 1 << 14
    BLOCK_BYTES = 1 << 22
    FEW_ROWS = 32
    SHARED_WALKS = 1 << 11  # the least that are worth another thread
    NODES_A_LINE = 4

# What a step must look out for.
cdef enum:
    NUMBERS
    MISSING_VALUES
    CATEGORIES


cdef struct Walk:
    const Node* node
    const void* row


cdef inline const Node* step(
    const Job* job, const Node* node, const real* row, Py_ssize_t tree, int care
) noexcept nogil:
    cdef double value = row[node.feature]
    cdef Py_ssize_t goes_right = value > node.threshold
    cdef uint8_t flags
    if care != NUMBERS:
        flags = job.trees.flags[node - job.trees.nodes]
        goes_right |= (value != value) & flags & MISSING_RIGHT
        if care == CATEGORIES and flags & (BY_SET | BY_HASH):
            goes_right = not category_goes_left(
                value,
                flags,
                node.threshold,
                job.trees.sets + job.trees.starts[tree * PARTS + SETS] * SET_WORDS,
            )
    return node + (node.child + goes_right)


cdef inline void finish_walks(
    const Job* job,
    Walk* walks,
    const int32_t* trees,
    Py_ssize_t count,
    const real* kind,
    int care,
) noexcept nogil:
    """`kind` only selects the type of the rows."""
    cdef int32_t[WALKS + ABREAST] active
    cdef (const Node*)[ABREAST] nodes
    cdef (const real*)[ABREAST] rows
    cdef const int32_t* these
    cdef Py_ssize_t i, group, kept, _, steps = job.first_steps
    cdef uint8_t[WALKS + ABREAST] goes_on
    for i in range(count):
        active[i] = i
    # A tree's last node is a leaf. A spare walk that stands on one pads the last group.
    walks[WALKS].node = job.trees.nodes + job.trees.starts[PARTS + NODES] - 1
    walks[WALKS].row = walks[0].row
    while count:
        for i in range(ABREAST):
            active[count + i] = WALKS
        for group in range(block_count(count, ABREAST)):
            these = &active[group * ABREAST]
            for i in range(ABREAST):
                nodes[i] = walks[these[i]].node
                rows[i] = <const real*>walks[these[i]].row
            for _ in range(steps):
                for i in range(ABREAST):
                    nodes[i] = step(job, nodes[i], rows[i], trees[these[i]], care)
            for i in range(ABREAST):
                walks[these[i]].node = nodes[i]
                goes_on[group * ABREAST + i] = nodes[i].child != 0
        # Apart, so that no group's loads wait for where the one before it stores.
        kept, steps = 0, STEPS
        for i in range(count):
            active[kept] = active[i]
            kept += goes_on[i]
        count = kept


cdef void walk_all(
    const Job* job,
    Walk* walks,
    const int32_t* trees,
    Py_ssize_t count,
    const real* kind,
) noexcept nogil:
    if job.care == NUMBERS:
        finish_walks(job, walks, trees, count, kind, NUMBERS)
    elif job.care == MISSING_VALUES:
        finish_walks(job, walks, trees, count, kind, MISSING_VALUES)
    else:
        finish_walks(job, walks, trees, count, kind, CATEGORIES)


cdef inline Py_ssize_t row_number(const Job* job, Py_ssize_t i) noexcept nogil:
    return job.chosen[i] if job.chosen else i


cdef inline void record(
    const Job* job, const Node* leaf, Py_ssize_t tree, Py_ssize_t row
) noexcept nogil:
    cdef const Trees* trees = &job.trees
    cdef const int64_t* starts = trees.starts + tree * PARTS
    cdef Py_ssize_t k, answer = leaf_answer(leaf), width = trees.width
    cdef const double* value
    if job.leaves_out:
        job.leaves_out[row * trees.count + tree] = leaf - trees.nodes - starts[NODES]
    elif answer < trees.named:
        job.sums_out[row * width + answer] += 1
    elif width == 1:
        k = <uint32_t>tree % <uint32_t>trees.turns if trees.turns > 1 else 0
        job.sums_out[row * trees.turns + k] += (
            trees.values[starts[VALUES] + answer - trees.named]
        )
    else:
        value = trees.values + (starts[VALUES] + answer - trees.named) * width
        for k in range(width):
            job.sums_out[row * width + k] += value[k]


cdef void walk_tile(
    const Job* shared,
    const real* values,
    Py_ssize_t stride,
    Py_ssize_t first_tree,
    Py_ssize_t end_tree,
    Py_ssize_t start,
    Py_ssize_t end,
) noexcept nogil:
    """At most WALKS pairs of a tree and a row."""
    cdef Job job = shared[0]  # a copy that no store can alias
    cdef Walk[WALKS + 1] walks
    cdef int32_t[WALKS + 1] trees
    cdef Py_ssize_t i, tree, count = 0
    for tree in range(first_tree, end_tree):
        for i in range(start, end):
            walks[count].node = job.trees.nodes + job.trees.starts[tree * PARTS + NODES]
            walks[count].row, trees[count] = values + row_number(&job, i) * stride, tree
            count += 1
    trees[WALKS] = 0
    walk_all(shared, walks, trees, count, values)
    count = 0
    for tree in range(first_tree, end_tree):
        for i in range(start, end):
            record(&job, walks[count].node, tree, row_number(&job, i))
            count += 1


cdef void walk_few_rows(
    const Job* job,
    const real* values,
    Py_ssize_t stride,
    Py_ssize_t start,
    Py_ssize_t end,
) noexcept nogil:
    cdef Py_ssize_t tree = 0, last, trees_at_once = WALKS // (end - start)
    while tree < job.trees.count:
        last = min(tree + trees_at_once, job.trees.count)
        walk_tile(job, values, stride, tree, last, start, end)
        tree = last


cdef void walk_shallow_trees(
    const Job* shared, const real* row, Py_ssize_t number
) noexcept nogil:
    """One row of plain numbers, where dropping the walks that have ended would not pay."""
    cdef Job job = shared[0]
    cdef (const Node*)[SHALLOW_ABREAST] nodes
    cdef Py_ssize_t i, tree, first = 0, last = job.trees.count - 1
    cdef int32_t goes_on
    while first <= last:
        for i in range(SHALLOW_ABREAST):
            tree = min(first + i, last)
            nodes[i] = job.trees.nodes + job.trees.starts[tree * PARTS + NODES]
        goes_on = True
        while goes_on:
            goes_on = False
            for i in range(SHALLOW_ABREAST):
                nodes[i] = step(&job, nodes[i], row, 0, NUMBERS)
                goes_on |= nodes[i].child
        for i in range(SHALLOW_ABREAST):
            if first + i <= last:
                record(&job, nodes[i], first + i, number)
        first += SHALLOW_ABREAST


cdef void walk_dense(
    const Job* job, const real* values, Py_ssize_t start, Py_ssize_t end
) noexcept nogil:
    cdef const int64_t* starts = job.trees.starts + NODES
    cdef Py_ssize_t tree, line, lines, at, width = job.rows.width
    if end - start <= FEW_ROWS:
        walk_few_rows(job, values, width, start, end)
        return
    for tree in range(job.trees.count):
        # Reading a tree in order is much faster than meeting its lines one by one.
        lines = (starts[(tree + 1) * PARTS] - starts[tree * PARTS]) // NODES_A_LINE
        for line in range(lines if lines < 8 * (end - start) else 0):
            prefetch(job.trees.nodes + starts[tree * PARTS] + line * NODES_A_LINE)
        at = start
        while at < end:
            walk_tile(job, values, width, tree, tree + 1, at, min(at + WALKS, end))
            at += WALKS
        if stopping():
            return


cdef void walk_sparse(
    const Job* job, double* dense, Py_ssize_t start, Py_ssize_t end
) noexcept nogil:
    cdef const Rows* rows = &job.rows
    cdef Py_ssize_t i, row, entry
    for i in range(start, end):
        row = row_number(job, i)
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            dense[rows.columns[entry]] = value_at(rows, entry)
        walk_few_rows(job, <const double*>dense, 0, i, i + 1)
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            dense[rows.columns[entry]] = 0
        if i % 64 == 0 and stopping():
            return


cdef int walk_block(void* context, Py_ssize_t block, int worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef Py_ssize_t start = block * job.block_rows
    cdef Py_ssize_t end = min(start + job.block_rows, job.count)
    if job.rows.starts:
        walk_sparse(job, job.dense_rows + worker * job.rows.width, start, end)
    elif job.rows.single:
        walk_dense(job, <const float*>job.rows.values, start, end)
    else:
        walk_dense(job, <const double*>job.rows.values, start, end)
    return 0


cdef class Walker:
    """Takes a checked `Forest`, and then clean rows of its width.

    With `turns`, trees of one value take turns among that many columns of the sums.
    """

    def __init__(self, forest, Py_ssize_t turns=1):
        self.buffers = starts, nodes, flags, values, sets = (
            forest.starts, forest.nodes, forest.flags, forest.values, forest.sets
        )
        self.trees = Trees(
            <const int64_t*>address_of(starts),
            <const Node*>address_of(nodes),
            <const uint8_t*>address_of(flags),
            <const double*>address_of(values),
            <const uint32_t*>address_of(sets),
            len(starts) - 1,
            values.shape[1],
            forest.named_classes,
            turns,
        )
        self.features = forest.features
        self.has_categories = np.bitwise_or.reduce(flags) & (BY_SET | BY_HASH)

    def add_values(self, rows, bint has_missing, int threads, sums, chosen=None):
        """Add each tree's value to a row of `sums`: for all rows, or those chosen."""
        cdef Job job = self.plan(has_missing)
        job.sums_out = <double*>address_of(sums)
        self.walk(&job, Table(rows), chosen, threads)

    def values_of(self, Table table, bint has_missing, int threads, Py_ssize_t first, count):
        """Return the single value of each of some trees, by row and tree."""
        cdef Job job = self.plan(has_missing)
        result = np.zeros((table.rows.count, count))
        job.sums_out = <double*>address_of(result)
        job.trees.starts += first * PARTS
        job.trees.count = job.trees.turns = count
        self.walk(&job, table, None, threads)
        return result

    cdef void add_few(
        self, const void* values, bint single, Py_ssize_t count, bint has_missing, double* sums
    ) noexcept:
        cdef Job job = self.plan(has_missing)
        job.sums_out = sums
        cdef Py_ssize_t i
        if job.care == NUMBERS:
            for i in range(count):
                if single:
                    walk_shallow_trees(&job, <const float*>values + i * self.features, i)
                else:
                    walk_shallow_trees(&job, <const double*>values + i * self.features, i)
        elif single:
            walk_few_rows(&job, <const float*>values, self.features, 0, count)
        else:
            walk_few_rows(&job, <const double*>values, self.features, 0, count)

    def leaves(self, rows, bint has_missing, int threads):
        """Return each row's leaf in each tree."""
        cdef Job job = self.plan(has_missing)
        result = np.empty((rows.shape[0], self.trees.count), np.int64)
        job.leaves_out = <int64_t*>address_of(result)
        self.walk(&job, Table(rows), None, threads)
        return result

    cdef Job plan(self, bint has_missing) noexcept:
        cdef Job job
        job.trees, job.chosen, job.sums_out, job.leaves_out = self.trees, NULL, NULL, NULL
        job.care = MISSING_VALUES if has_missing else NUMBERS
        if self.has_categories:
            job.care = CATEGORIES
        # Few walks end above the depth of a balanced tree of the average size.
        job.first_steps = bit_length(
            job.trees.starts[job.trees.count * PARTS + NODES] // job.trees.count
        ) - 1
        return job

    cdef walk(self, Job* job, Table table, chosen, int threads):
        cdef Py_ssize_t blocks, most_rows
        if table.rows.width != self.features:
            raise ValueError(
                f"X has {table.rows.width} features, but the trees have {self.features}."
            )
        job.rows = table.rows
        job.count = table.rows.count
        if chosen is not None:
            job.chosen, job.count = <const int64_t*>address_of(chosen), len(chosen)
        threads = min(threads, job.count * job.trees.count // SHARED_WALKS + 1)
        most_rows = min(
            <Py_ssize_t>BLOCK_ROWS, BLOCK_BYTES // min(8 * self.features, 1024)
        )
        blocks = block_count(block_count(job.count, most_rows), threads) * threads
        job.block_rows = max(block_count(job.count, max(blocks, 1)), 1)
        if table.rows.starts:
            dense_rows = np.zeros((threads, self.features))
            job.dense_rows = <double*>address_of(dense_rows)
        run(walk_block, job, block_count(job.count, job.block_rows), threads)
