"""Boosted trees on many rows: every test of a tree, for a vector of rows at a time.

A value becomes a byte: its rank among the thresholds of its column. Each row holds the
number of its leaf so far, and a fork moves those of one number that go right to a new number.
That is four instructions a fork for 32 or 64 rows, with no branch and no chain of loads.
A row's values add up in the order of the trees, as they do in a walk.
"""

import numpy as np

from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from mlfast._kernels.boosting.codes cimport (
    LADDER_KEYS, MOST_EDGES, find_code, find_codes, make_ladder
)
from mlfast._kernels.boosting.source cimport Grid, Source, read_values
from mlfast._kernels.distance.table cimport Rows, Table, address_of, value_at
from mlfast._kernels.runtime.mlfast_pool cimport block_count, run, stopping
from mlfast._kernels.runtime.simd cimport splat_ints
from mlfast._kernels.runtime.simd_bytes cimport (
    BYTE_LANES, as_bytes, below_bytes, choose_bytes, equal_bytes, in_set, load_bytes,
    splat_bytes, store_bytes, vbyte
)
from mlfast._kernels.trees.layout cimport (
    BY_SET, MISSING_RIGHT, NODES, PARTS, SET_WORDS, SETS, VALUES, Node, leaf_answer
)
from mlfast._kernels.trees.walk cimport Trees, Walker

cdef enum:
    VECTORS = 8
    TILE = VECTORS * BYTE_LANES
    TREES_ABREAST = 4
    MOST_LEAVES = 256
    SHARED_TESTS = 1 << 13  # tests of a tile that are worth another thread

MOST_NODES, LADDER_EDGES = 2 * MOST_LEAVES - 1, MOST_EDGES


# Bytes are repeated over their words, which makes a splat a plain load. Ranks are less 128.
cdef struct Test:
    int32_t line  # its offset among the tile's ranks; negative if `limit` numbers a set
    int32_t limit
    int32_t leaf
    int32_t new_leaf


cdef struct Job:
    Py_ssize_t tree_count
    Py_ssize_t outputs
    const int64_t* test_starts  # a tree's values start as many further on as its number
    const Test* tests
    const double* values
    const uint32_t* sets  # of the ranks that go right
    # A ladder has up to 254 of a column's thresholds, and gives two lines of ranks: with
    # missing values highest, and lowest.
    Py_ssize_t ladder_count
    const uint64_t* ladders
    const int64_t* ladder_columns
    const int64_t* ladder_sizes
    const double* baseline  # or NULL to add to what the scores hold
    const int64_t* first_ladders  # of each column, and their end
    const uint8_t* zero_ranks  # for each ladder
    Py_ssize_t count
    Grid grid
    Rows rows  # instead, if they are sparse
    int8_t* lines
    double* scores_out


cdef void rank_dense(
    const Job* job, Py_ssize_t start, Py_ssize_t count, uint8_t* out
) noexcept nogil:
    cdef double[TILE] values
    cdef Py_ssize_t j
    for j in range(job.ladder_count):
        read_values(&job.grid, job.ladder_columns[j], start, count, values)
        find_codes(job.ladders + j * LADDER_KEYS, job.ladder_sizes[j], values, count, out)
        finish_lines(job, j, <int8_t*>out)
        out += 2 * TILE


cdef void rank_sparse(
    const Job* job, Py_ssize_t start, Py_ssize_t count, uint8_t* out
) noexcept nogil:
    cdef const Rows* rows = &job.rows
    cdef Py_ssize_t i, j, entry, column
    for j in range(job.ladder_count):
        memset(out + j * 2 * TILE, job.zero_ranks[j], TILE)
    for i in range(count):
        for entry in range(rows.starts[start + i], rows.starts[start + i + 1]):
            column = rows.columns[entry]
            for j in range(job.first_ladders[column], job.first_ladders[column + 1]):
                out[j * 2 * TILE + i] = find_code(
                    job.ladders + j * LADDER_KEYS, job.ladder_sizes[j], value_at(rows, entry)
                )
    for j in range(job.ladder_count):
        finish_lines(job, j, <int8_t*>out + j * 2 * TILE)


cdef inline void finish_lines(const Job* job, Py_ssize_t ladder, int8_t* lines) noexcept nogil:
    """Make a ladder's two lines from the unsigned ranks in the first."""
    cdef vbyte ranks, lowest = splat_bytes(-128)
    cdef vbyte missing = splat_bytes(job.ladder_sizes[ladder] - 127)
    cdef Py_ssize_t i
    for i in range(VECTORS):
        ranks = load_bytes(lines + i * BYTE_LANES) ^ lowest
        store_bytes(lines + i * BYTE_LANES, ranks)
        ranks = choose_bytes(equal_bytes(ranks, missing), lowest, ranks)
        store_bytes(lines + TILE + i * BYTE_LANES, ranks)


cdef inline void find_leaves(
    const Job* job, Py_ssize_t tree, const int8_t* lines, uint8_t* out
) noexcept nogil:
    cdef vbyte[VECTORS] leaves
    cdef vbyte limit, leaf, new_leaf, moves
    cdef const Test* test
    cdef const int8_t* line
    cdef Py_ssize_t i, number
    for i in range(VECTORS):
        leaves[i] = splat_bytes(0)
    for number in range(job.test_starts[tree], job.test_starts[tree + 1]):
        test = job.tests + number
        leaf, new_leaf = as_bytes(splat_ints(test.leaf)), as_bytes(splat_ints(test.new_leaf))
        line, limit = lines + test.line, as_bytes(splat_ints(test.limit))
        if test.line < 0:
            for i in range(VECTORS):
                moves = load_bytes(lines + ~test.line + i * BYTE_LANES)
                moves = in_set(moves, job.sets + test.limit * SET_WORDS)
                store_bytes(<int8_t*>out + i * BYTE_LANES, ~moves)
            line, limit = <int8_t*>out, splat_bytes(-1)
        for i in range(VECTORS):
            moves = below_bytes(limit, load_bytes(line + i * BYTE_LANES))
            leaves[i] = choose_bytes(moves & equal_bytes(leaves[i], leaf), new_leaf, leaves[i])
    for i in range(VECTORS):
        store_bytes(<int8_t*>out + i * BYTE_LANES, leaves[i])


cdef inline void add_trees(
    const Job* job, Py_ssize_t first, int trees, const int8_t* lines, Py_ssize_t count, double* sums
) noexcept nogil:
    cdef uint8_t[TREES_ABREAST * TILE] leaves
    cdef (const double*)[TREES_ABREAST] values
    cdef Py_ssize_t i, k, tree
    cdef double total
    for k in range(trees):
        tree = first + k * job.outputs
        values[k] = job.values + job.test_starts[tree] + tree
        find_leaves(job, tree, lines, leaves + k * TILE)
    for i in range(count):
        total = sums[i]
        for k in range(trees):
            total += values[k][leaves[k * TILE + i]]
        sums[i] = total


cdef int score_tile(void* context, Py_ssize_t tile, int worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef int8_t* lines = job.lines + worker * job.ladder_count * 2 * TILE
    cdef Py_ssize_t i, k, tree, outputs = job.outputs
    cdef Py_ssize_t count = min(<Py_ssize_t>TILE, job.count - tile * TILE)
    cdef double* scores = job.scores_out + tile * TILE * outputs
    cdef double[TILE] sums
    if job.rows.starts:
        rank_sparse(job, tile * TILE, count, <uint8_t*>lines)
    else:
        rank_dense(job, tile * TILE, count, <uint8_t*>lines)
    for k in range(outputs):
        for i in range(count):
            sums[i] = job.baseline[k] if job.baseline else scores[i * outputs + k]
        tree = k
        while tree + (TREES_ABREAST - 1) * outputs < job.tree_count:
            add_trees(job, tree, TREES_ABREAST, lines, count, sums)
            tree += TREES_ABREAST * outputs
        while tree < job.tree_count:
            add_trees(job, tree, 1, lines, count, sums)
            tree += outputs
        for i in range(count):
            scores[i * outputs + k] = sums[i]
        if stopping():
            break
    return 0


cdef inline int32_t repeated(uint8_t byte) noexcept nogil:
    return byte * 0x01010101U


cdef void list_tests(
    const Trees* trees,
    const int64_t* ladders,
    const int64_t* ranks,
    Test* tests,
    double* values,
    uint32_t* sets,
) noexcept:
    cdef uint8_t[2 * MOST_LEAVES] leaf_of
    cdef const int64_t* starts
    cdef const Node* node
    cdef uint32_t* moving
    cdef Py_ssize_t i, tree, word, number, made, forks = 0
    cdef uint8_t flags
    for tree in range(trees.count):
        starts, leaf_of[0], made = trees.starts + tree * PARTS, 0, 1
        for i in range(starts[PARTS + NODES] - starts[NODES]):
            node, flags = trees.nodes + starts[NODES] + i, trees.flags[starts[NODES] + i]
            if not node.child:
                values[leaf_of[i]] = trees.values[starts[VALUES] + leaf_answer(node)]
                continue
            leaf_of[i + node.child], leaf_of[i + node.child + 1] = leaf_of[i], made
            tests[forks] = Test(
                (2 * ladders[forks] + (not flags & (MISSING_RIGHT | BY_SET))) * TILE,
                repeated(ranks[forks] ^ 128),
                repeated(leaf_of[i]),
                repeated(made),
            )
            if flags & BY_SET:
                number = starts[SETS] + <Py_ssize_t>node.threshold
                tests[forks].line, tests[forks].limit = ~tests[forks].line, number
                moving = sets + number * SET_WORDS
                for word in range(SET_WORDS):
                    moving[word ^ 4] = ~trees.sets[number * SET_WORDS + word]
                if not flags & MISSING_RIGHT:
                    moving[3] &= 0x7FFFFFFF  # the rank 255
            made += 1
            forks += 1
        values += made


cdef class Batch:
    """Takes the `Walker` of trees with at most `MOST_NODES` nodes, and their `Ladders`."""

    cdef Job job
    cdef tuple buffers

    def __init__(self, Walker walker, test_starts, Py_ssize_t set_count, ladders):
        cdef Job* job = &self.job
        cdef const double[::1] thresholds = ladders.thresholds
        cdef Py_ssize_t j, first = 0, forks = len(ladders.ranks)
        job.tree_count, job.outputs = walker.trees.count, walker.trees.turns
        job.ladder_count = len(ladders.columns)
        tests, values = np.empty(forks * sizeof(Test), np.uint8), np.empty(forks + job.tree_count)
        sets = np.empty((set_count, SET_WORDS), np.uint32)
        keys = np.empty((job.ladder_count, LADDER_KEYS), np.uint64)
        firsts = ladders.columns.searchsorted(np.arange(walker.features + 1))
        zeros = np.empty(job.ladder_count, np.uint8)
        self.buffers = tests, values, sets, keys, firsts, zeros, test_starts, ladders
        job.first_ladders = <int64_t*>address_of(firsts)
        job.zero_ranks = <uint8_t*>address_of(zeros)
        job.tests, job.values = <Test*>address_of(tests), <double*>address_of(values)
        job.sets, job.ladders = <uint32_t*>address_of(sets), <uint64_t*>address_of(keys)
        job.test_starts = <int64_t*>address_of(test_starts)
        job.ladder_columns = <int64_t*>address_of(ladders.columns)
        job.ladder_sizes = <int64_t*>address_of(ladders.sizes)
        for j in range(job.ladder_count):
            make_ladder(
                &thresholds[first], job.ladder_sizes[j], <uint64_t*>job.ladders + j * LADDER_KEYS
            )
            (<uint8_t*>job.zero_ranks)[j] = find_code(
                job.ladders + j * LADDER_KEYS, job.ladder_sizes[j], 0
            )
            first += job.ladder_sizes[j]
        list_tests(
            &walker.trees,
            <int64_t*>address_of(ladders.numbers),
            <int64_t*>address_of(ladders.ranks),
            <Test*>job.tests,
            <double*>job.values,
            <uint32_t*>job.sets,
        )

    def score(self, rows, baseline, scores, int threads):
        """Write the baseline plus the trees into `scores`. Without one, add the trees.

        The rows are a `Source`, or a `Table` of CSR.
        """
        cdef Job job = self.job
        if isinstance(rows, Source):
            job.grid = (<Source>rows).grid
        else:
            job.rows = (<Table?>rows).rows
        job.count = len(scores)
        cdef Py_ssize_t tiles = block_count(job.count, TILE)
        cdef Py_ssize_t work = job.test_starts[job.tree_count] + 128 * job.ladder_count
        threads = min(threads, tiles, tiles * work // SHARED_TESTS + 1)
        lines = np.zeros(threads * job.ladder_count * 2 * TILE + 64, np.int8)
        job.lines = <int8_t*>((<size_t>address_of(lines) + 63) // 64 * 64)
        job.scores_out = <double*>address_of(scores)
        if baseline is not None:
            job.baseline = <double*>address_of(baseline)
        run(score_tile, &job, tiles, threads)
