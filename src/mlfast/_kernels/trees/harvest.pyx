"""From forks to the final layout, with the value and the statistics of each leaf.

Those of inner nodes follow from the leaves', and are stored only where they do not: for
medians, and for values that monotonic constraints have clipped.
"""

from libc.math cimport INFINITY, log, log2
from libc.stdint cimport int32_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from mlfast._kernels.runtime.mlfast_pool cimport stopping
from mlfast._kernels.trees.absolute cimport node_median, order_targets
from mlfast._kernels.trees.layout cimport (
    BY_SET, NODES, SET_WORDS, SETS, STATISTICS, VALUES, make_leaf
)
from mlfast._kernels.trees.state cimport (
    ABSOLUTE,
    LOGARITHMIC,
    QUADRATIC,
    Bounds,
    Fork,
    Sample,
    child_bounds,
    sample_target,
    sample_weight,
)

cdef enum:
    ROWS_BETWEEN_CHECKS = 1 << 16


cdef struct Branch:
    int32_t node
    int32_t position  # of its fork, or 0 for a leaf
    int32_t start
    int32_t end
    Bounds bounds


cdef inline double total_weight(const Search* search) noexcept nogil:
    cdef double weight = 0
    cdef Py_ssize_t i
    for i in range(search.count):
        weight += sample_weight(search.sapling, search.samples + i)
    return weight


cdef inline bint is_pure(const Search* search) noexcept nogil:
    cdef bint differs = False
    cdef Py_ssize_t i
    for i in range(1, search.count):
        differs |= search.samples[i].target != search.samples[0].target
    return search.problem.outputs == 1 and not differs


cdef double describe_classes(
    const Search* search, double weight, double* value_out
) noexcept nogil:
    cdef const Problem* problem = search.problem
    cdef const Sample* sample
    cdef Py_ssize_t i, k
    cdef double share, impurity = 0
    memset(value_out, 0, problem.classes * sizeof(double))
    for i in range(search.count):
        sample = search.samples + i
        for k in range(problem.outputs):
            value_out[<Py_ssize_t>sample_target(problem, sample, k)] += sample_weight(
                search.sapling, sample
            )
    for k in range(problem.classes):
        value_out[k] = share = value_out[k] / weight
        if problem.criterion == QUADRATIC:
            impurity += share * (1 - share)
        elif share > 0:
            impurity -= share * log2(share)
    return impurity


cdef inline double loss_of(int criterion, double target, double value) noexcept nogil:
    if criterion == ABSOLUTE:
        return abs(target - value)
    if criterion == LOGARITHMIC:
        return (target * log(target / value) if target > 0 else 0) + (value - target)
    return (target - value) * (target - value)


cdef double describe_outputs(
    Search* search, double weight, double* value_out
) noexcept nogil:
    cdef const Problem* problem = search.problem
    cdef const Sample* sample
    cdef Py_ssize_t i, k
    cdef double first, excess, loss = 0
    if problem.criterion == ABSOLUTE:
        order_targets(search)
    for k in range(problem.outputs):
        if problem.criterion == ABSOLUTE:
            value_out[k] = node_median(search, k)
        else:
            first, excess = sample_target(problem, search.samples, k), 0
            for i in range(1, search.count):
                sample = search.samples + i
                excess += sample_weight(search.sapling, sample) * (
                    sample_target(problem, sample, k) - first
                )
            value_out[k] = first + excess / weight
        for i in range(search.count):
            sample = search.samples + i
            loss += sample_weight(search.sapling, sample) * loss_of(
                problem.criterion, sample_target(problem, sample, k), value_out[k]
            )
    return loss / weight


cdef inline bint keeps_inner_nodes(const Problem* problem) noexcept nogil:
    return problem.criterion == ABSOLUTE or problem.directions != NULL


cdef inline Py_ssize_t describe(
    Search* search, const Branch* branch, Tree* tree
) noexcept nogil:
    """Store a node's value and statistics, and return its answer as a leaf."""
    cdef const Problem* problem = search.problem
    cdef bint keeps_all = keeps_inner_nodes(problem)
    cdef Py_ssize_t width = value_width(problem)
    cdef Py_ssize_t named = problem.classes if problem.outputs == 1 else 0
    cdef Py_ssize_t at = tree.sizes[STATISTICS], row = tree.sizes[VALUES]
    cdef double weight, impurity = 0
    search.samples = search.sapling.samples + branch.start
    search.count = branch.end - branch.start
    if keeps_all:
        at = row = branch.node
    cdef double* value = tree.values + row * width
    tree.statistics[COUNTS][at] = search.count
    tree.statistics[WEIGHTS][at] = weight = total_weight(search)
    tree.statistics[IMPURITIES][at] = 0
    tree.sizes[STATISTICS] += 1
    if is_pure(search) and not (named and keeps_all):
        if named:
            return <Py_ssize_t>search.samples[0].target
        value[0] = search.samples[0].target
    elif problem.classes:
        impurity = describe_classes(search, weight, value)
    else:
        impurity = describe_outputs(search, weight, value)
    if problem.directions:
        value[width - 1] = min(
            max(value[width - 1], branch.bounds.lower), branch.bounds.upper
        )
        if width == 2:
            value[0] = 1 - value[1]
    if impurity > 0:
        tree.statistics[IMPURITIES][at] = impurity / problem.outputs
    tree.sizes[VALUES] += 1
    return named + row


cdef int narrowest_size(const double* values, Py_ssize_t count) noexcept nogil:
    """Of uint8, uint16, float32 and float64."""
    cdef Py_ssize_t i
    cdef int32_t whole, bits = 0
    cdef bint is_whole = True, is_single = True
    for i in range(count):
        whole = <int32_t>(values[i] if values[i] < 65536 else 65536)
        bits |= whole
        is_whole &= whole == values[i]
        is_single &= <float>values[i] == values[i]
    if is_whole and bits < 65536:
        return 1 if bits < 256 else 2
    return 4 if is_single else 8


cdef int allocate(const Problem* problem, Py_ssize_t forks, Tree* tree) noexcept nogil:
    cdef Py_ssize_t kind, nodes = 2 * forks + 1
    cdef Py_ssize_t described = nodes if keeps_inner_nodes(problem) else forks + 1
    cdef Py_ssize_t set_words = SET_WORDS * forks if problem.is_categorical else 0
    cdef Py_ssize_t doubles = described * (STATISTIC_KINDS + value_width(problem))
    tree.nodes = <Node*>malloc(nodes * (sizeof(Node) + 1) + 8 * doubles + 4 * set_words)
    if not tree.nodes:
        return -1
    for kind in range(STATISTIC_KINDS):
        tree.statistics[kind] = <double*>(tree.nodes + nodes) + kind * described
    tree.values = <double*>(tree.nodes + nodes) + STATISTIC_KINDS * described
    tree.sets = <uint32_t*>(<double*>(tree.nodes + nodes) + doubles)
    tree.flags = <uint8_t*>(tree.sets + set_words)
    return 0


cdef inline void add_fork(
    const Search* search, const Branch* branch, Tree* tree, Branch* children_out
) noexcept nogil:
    cdef const Fork* fork = search.sapling.forks + branch.position
    cdef int32_t left = tree.sizes[NODES]
    cdef int side
    tree.nodes[branch.node] = Node(fork.threshold, fork.feature, left - branch.node)
    tree.flags[branch.node] = fork.flags
    tree.sizes[NODES] += 2
    if fork.flags & BY_SET:
        tree.nodes[branch.node].threshold = tree.sizes[SETS]
        memcpy(
            tree.sets + tree.sizes[SETS] * SET_WORDS,
            search.sapling.sets + branch.position * SET_WORDS,
            SET_WORDS * sizeof(uint32_t),
        )
        tree.sizes[SETS] += 1
    for side in range(2):
        children_out[side] = Branch(
            left + side,
            fork.children[side],
            branch.position if side else branch.start,
            branch.end if side else branch.position,
            child_bounds(search.problem, branch.bounds, fork, side),
        )


cdef int harvest(Search* search, Py_ssize_t forks, Tree* tree) noexcept nogil:
    """Numbers siblings together, depth first. Leaves are described in that order."""
    cdef const Problem* problem = search.problem
    cdef bint keeps_all = keeps_inner_nodes(problem)
    cdef Branch* stack = <Branch*>malloc((forks + 1) * sizeof(Branch))
    cdef Branch[2] made
    cdef Branch* branch
    cdef Py_ssize_t i, answer, top = 0, count = 1, work = 0
    if not stack or allocate(problem, forks, tree):
        free(stack)
        return -1
    tree.sizes[NODES] = 1
    made[0] = Branch(
        0,
        search.sapling.forks[0].children[0],
        0,
        search.sapling.count,
        Bounds(-INFINITY, INFINITY),
    )
    while True:
        for i in range(count):
            branch = &made[i]
            if keeps_all or not branch.position:
                answer = describe(search, branch, tree)
                tree.nodes[branch.node], tree.flags[branch.node] = make_leaf(answer), 0
                work += search.count
        for i in range(count - 1, -1, -1):
            stack[top] = made[i]
            top += made[i].position != 0
        if work > ROWS_BETWEEN_CHECKS:
            work, top = 0, 0 if stopping() else top
        if not top:
            break
        top, count = top - 1, 2
        add_fork(search, stack + top, tree, made)
    free(stack)
    for i in range(STATISTIC_KINDS):
        tree.item_sizes[i] = narrowest_size(tree.statistics[i], tree.sizes[STATISTICS])
    return 0
