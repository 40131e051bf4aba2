"""Growing a batch of trees in one call, and packing them end to end.

With enough trees each thread grows its own; otherwise all threads share each in turn.
"""

import numpy as np

from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint16_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from mlfast._kernels.distance.table cimport address_of
from mlfast._kernels.runtime.mlfast_pool cimport run, stopping
from mlfast._kernels.trees.bits cimport draw
from mlfast._kernels.trees.bootstrap cimport Bootstrap, Lottery, plant
from mlfast._kernels.trees.columns cimport Columns
from mlfast._kernels.trees.growth cimport grow_alone, grow_together
from mlfast._kernels.trees.harvest cimport STATISTIC_KINDS, Tree, harvest, value_width
from mlfast._kernels.trees.layout cimport (
    NODES, PARTS, SET_WORDS, SETS, STATISTICS, VALUES, Node
)
from mlfast._kernels.trees.state cimport ABSOLUTE, LOGARITHMIC, QUADRATIC, Problem
from mlfast._kernels.trees.workspace cimport Workspace, new_workspace

from mlfast._kernels.trees.structure import NODE

CRITERIA = {"quadratic": QUADRATIC, "logarithmic": LOGARITHMIC, "absolute": ABSOLUTE}
ITEM_TYPES = {1: np.uint8, 2: np.uint16, 4: np.float32, 8: np.float64}


cdef struct Job:
    Problem problem
    const Lottery* lottery
    const uint64_t* seeds
    Workspace** spaces
    Tree* trees
    Py_ssize_t current  # the tree that the threads share
    Py_ssize_t forks  # of that tree
    const int64_t* starts
    Tree packed


cdef uint64_t plant_tree(Job* job, Py_ssize_t index, Workspace* space) noexcept nogil:
    cdef uint64_t seed = draw(job.seeds[index], 0)
    plant(
        &job.problem,
        job.lottery,
        seed,
        space.tree_weights,
        space.search.left_sums,
        &space.sapling,
    )
    return seed


cdef int grow_tree(void* context, Py_ssize_t index, int worker) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Workspace* space = job.spaces[worker]
    cdef Py_ssize_t forks = grow_alone(space, plant_tree(job, index, space))
    if forks < 0:
        return -1
    return 0 if stopping() else harvest(&space.search, forks, job.trees + index)


cdef int harvest_shared(void* context, Py_ssize_t index, int worker) noexcept nogil:
    cdef Job* job = <Job*>context
    return harvest(&job.spaces[0].search, job.forks, job.trees + job.current)


cdef void narrow(
    const double* values, Py_ssize_t count, void* out, int size
) noexcept nogil:
    cdef Py_ssize_t i
    if size == 1:
        for i in range(count):
            (<uint8_t*>out)[i] = <uint8_t>values[i]
    elif size == 2:
        for i in range(count):
            (<uint16_t*>out)[i] = <uint16_t>values[i]
    elif size == 4:
        for i in range(count):
            (<float*>out)[i] = <float>values[i]
    else:
        memcpy(out, values, count * sizeof(double))


cdef int pack_tree(void* context, Py_ssize_t index, int worker) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Tree* tree = job.trees + index
    cdef const Tree* out = &job.packed
    cdef const int64_t* at = job.starts + index * PARTS
    cdef Py_ssize_t kind, width = value_width(&job.problem)
    memcpy(out.nodes + at[NODES], tree.nodes, tree.sizes[NODES] * sizeof(Node))
    memcpy(out.flags + at[NODES], tree.flags, tree.sizes[NODES])
    memcpy(out.values + at[VALUES] * width, tree.values, tree.sizes[VALUES] * width * 8)
    memcpy(out.sets + at[SETS] * SET_WORDS, tree.sets, tree.sizes[SETS] * SET_WORDS * 4)
    for kind in range(STATISTIC_KINDS):
        narrow(
            tree.statistics[kind],
            tree.sizes[STATISTICS],
            <char*>out.statistics[kind] + at[STATISTICS] * out.item_sizes[kind],
            out.item_sizes[kind],
        )
    free(tree.nodes)
    tree.nodes = NULL
    return 0


cdef tuple pack(Job* job, Py_ssize_t count, int threads):
    starts = np.zeros((count + 1, PARTS), np.int64)
    cdef int64_t* ends = <int64_t*>address_of(starts) + PARTS
    cdef Tree* out = &job.packed
    cdef Py_ssize_t i, kind
    for i in range(count * PARTS):
        ends[i] = ends[i - PARTS] + job.trees[i // PARTS].sizes[i % PARTS]
    job.starts, ends = ends - PARTS, ends + (count - 1) * PARTS
    nodes, flags = np.empty(ends[NODES], NODE), np.empty(ends[NODES], np.uint8)
    values = np.empty((ends[VALUES], value_width(&job.problem)))
    sets = np.empty((ends[SETS], SET_WORDS), np.uint32)
    out.nodes, out.flags = <Node*>address_of(nodes), <uint8_t*>address_of(flags)
    out.values, out.sets = <double*>address_of(values), <unsigned*>address_of(sets)
    statistics = []
    for kind in range(STATISTIC_KINDS):
        out.item_sizes[kind] = 1
        for i in range(count):
            out.item_sizes[kind] = max(
                out.item_sizes[kind], job.trees[i].item_sizes[kind]
            )
        statistics.append(np.empty(ends[STATISTICS], ITEM_TYPES[out.item_sizes[kind]]))
        out.statistics[kind] = <double*>address_of(statistics[kind])
    run(pack_tree, job, count, threads)
    return (starts, nodes, flags, values, sets, *statistics)


cdef const void* address_if_given(array) except? NULL:
    if array is None:
        return NULL
    return address_of(array)


cdef int read_rules(Problem* problem, rules) except -1:
    problem.criterion, problem.is_random = CRITERIA[rules.criterion], rules.is_random
    problem.directions = <const int8_t*>address_if_given(rules.directions)
    problem.is_categorical = <const uint8_t*>address_if_given(rules.is_categorical)
    problem.max_features, problem.max_depth = rules.max_features, rules.max_depth
    problem.max_leaves = rules.max_leaves
    problem.min_split, problem.min_leaf = rules.min_split, rules.min_leaf
    problem.min_weight_share = rules.min_weight_share
    return 0


cdef int grow_all(Job* job, Py_ssize_t count, int threads) except -1:
    # Whole trees keep threads busier, unless the last round leaves many of them idle.
    cdef bint is_shared = 4 * count < 3 * threads * ((count + threads - 1) // threads)
    addresses = np.empty(threads, np.intp)
    job.spaces = <Workspace**>address_of(addresses)
    cdef Py_ssize_t i
    cdef uint64_t seed
    memory = []
    for i in range(threads):
        memory.append(
            new_workspace(&job.problem, not (is_shared and i), job.spaces + i)
        )
    if not is_shared:
        return run(grow_tree, job, count, threads)
    for i in range(count):
        seed = plant_tree(job, i, job.spaces[0])
        job.current, job.forks = i, grow_together(job.spaces, threads, seed)
        run(harvest_shared, job, 1, 1)
    return 0


def grow_trees(
    Columns columns,
    targets,
    Py_ssize_t classes,
    weights,
    target_ranks,
    rules,
    double min_gain_share,
    Bootstrap bootstrap,
    seeds,
    int threads,
):
    """Return the arrays of a `Forest`, with a tree for each uint64 seed."""
    cdef Py_ssize_t i, count = len(seeds)
    cdef Job job
    cdef Problem* problem = &job.problem
    problem.data, problem.min_gain_share = &columns.data, min_gain_share
    problem.outputs, problem.classes = targets.shape[1], classes
    problem.targets = <const double*>address_of(targets)
    problem.weights = <const double*>address_if_given(weights)
    problem.target_ranks = <const int32_t*>address_if_given(target_ranks)
    read_rules(problem, rules)
    trees = np.zeros(count * sizeof(Tree), np.uint8)
    job.trees, job.seeds = <Tree*>address_of(trees), <const uint64_t*>address_of(seeds)
    job.lottery = &bootstrap.lottery
    try:
        grow_all(&job, count, threads)
        return pack(&job, count, threads)
    finally:
        for i in range(count):
            free(job.trees[i].nodes)
