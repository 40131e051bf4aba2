"""Shallow exact regression trees on presorted columns, a level at a time.

These are the trees that the tree engine would grow, but for the order of equal gains. Its
methods suit deep trees, whose nodes are mostly small; here every level holds all the rows.
"""

import numpy as np

from libc.math cimport NAN, fabs
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy, memset

from mlfast._kernels.boosting.level_search cimport (
    FEATURES_ABREAST, MOST_OPENINGS, Choice, Level, Notes, Opening, Totals, Twig, outranks,
    refine_openings, search_features
)
from mlfast._kernels.boosting.presort cimport ROW_MASK, Presorted, Sorted
from mlfast._kernels.distance.table cimport Rows, Table, address_of, value_at
from mlfast._kernels.runtime.mlfast_pool cimport block_count, run, run_within
from mlfast._kernels.runtime.simd cimport (
    LANES, bit_length, compress_ints, count_bits, first_lanes, load_ints, lowest_bit, mask_below,
    sign_mask, splat_ints, store_ints, vint
)
from mlfast._kernels.trees.bits cimport draw
from mlfast._kernels.trees.layout cimport MISSING_RIGHT, Node, threshold_between
from mlfast._kernels.trees.scan cimport gain_of

from mlfast._kernels.boosting.presort import rows_in_a_bin

cdef enum:
    BLOCK = 4096
    STRETCH = 256  # rows whose sides are all found before any is moved
    REFINING_SHARES = 3  # of each worker's openings
    THREAD_CELLS = 3000  # the least that are worth another thread

cdef double TOTAL = 2.0**51  # of the magnitudes of the terms

SHOOT = np.dtype([
    ("threshold", "f8"), ("feature", "i4"), ("child", "i4"),
    ("mean", "f8"), ("weight", "f8"), ("impurity", "f8"), ("count", "u4"), ("flags", "u4"),
])


# A node as it is handed out. Only leaves have statistics.
cdef struct Shoot:
    Node node
    double mean
    double weight
    double impurity
    int32_t count
    int32_t flags


cdef struct Job:
    Level level
    Rows rows
    Rows others  # that only need their leaves
    int threads
    Py_ssize_t max_depth
    Py_ssize_t min_split
    double min_weight_share
    double min_decrease
    const int32_t* features
    const int32_t* task_starts  # among the features
    Py_ssize_t tasks
    Py_ssize_t widest  # level that is searched
    Notes** notes  # for each worker
    int32_t* listed
    int32_t* spare
    Twig* twigs
    Shoot* shoots
    double* terms
    int64_t* leaves
    double* block_sums
    # Of the current tree.
    const double* targets
    const double* weights
    const uint8_t* bag
    uint64_t seed
    double centre
    double weight_scale
    double target_scale
    Py_ssize_t slots


cdef inline double weight_of(const Job* job, Py_ssize_t row) noexcept nogil:
    return (job.weights[row] if job.weights else 1) * (job.bag[row] if job.bag else 1)


cdef int measure_block(void* context, Py_ssize_t block, int worker) noexcept nogil:
    """Sum the weights, and the deviations from the centre and their magnitudes."""
    cdef Job job = (<Job*>context)[0]
    cdef double weight, deviation, weights = 0, deviations = 0, magnitudes = 0
    cdef Py_ssize_t row
    for row in range(block * BLOCK, min((block + 1) * BLOCK, job.rows.count)):
        weight = weight_of(&job, row)
        deviation = weight * (job.targets[row] - job.centre)
        weights, deviations = weights + weight, deviations + deviation
        magnitudes += fabs(deviation)
    job.block_sums[3 * block], job.block_sums[3 * block + 1] = weights, deviations
    job.block_sums[3 * block + 2] = magnitudes
    return 0


cdef inline double whole(double value) noexcept nogil:
    """The nearest whole number, for magnitudes up to 2^51."""
    return (value + 3 * TOTAL) - 3 * TOTAL


cdef int round_block(void* context, Py_ssize_t block, int worker) noexcept nogil:
    """Write the terms, and sum the rows' weights, targets and count."""
    cdef Job job = (<Job*>context)[0]
    cdef double weight, term, limit = job.level.count_limit, inverse = 1 / limit
    cdef double weights = 0, sums = 0
    cdef Py_ssize_t row, count = 0, size = job.level.cell
    cdef bint is_present
    for row in range(block * BLOCK, min((block + 1) * BLOCK, job.rows.count)):
        weight = weight_of(&job, row)
        is_present = weight > 0
        term = whole(weight * (job.targets[row] - job.centre) * job.target_scale)
        job.terms[row * size] = term
        job.terms[row * size + 1] = whole(fabs(term) * inverse + 0.5) * limit + 1
        if size > 2:
            weight = max(whole(weight * job.weight_scale), <double>is_present)
            job.terms[row * size + 2], job.terms[row * size + 3] = weight, 0
        weights, sums = weights + weight, sums + term
        job.leaves[row], job.listed[block * BLOCK + count] = is_present - 1, row
        count += is_present
    job.block_sums[3 * block], job.block_sums[3 * block + 1] = weights, sums
    job.block_sums[3 * block + 2] = count
    return 0


cdef (double, double, double) add_blocks(const Job* job) noexcept nogil:
    cdef double first = 0, second = 0, third = 0
    cdef Py_ssize_t block
    for block in range(block_count(job.rows.count, BLOCK)):
        first += job.block_sums[3 * block]
        second += job.block_sums[3 * block + 1]
        third += job.block_sums[3 * block + 2]
    return first, second, third


cdef bint plant(Job* job) noexcept nogil:
    cdef Py_ssize_t block, size, listed = 0, blocks = block_count(job.rows.count, BLOCK)
    cdef double weight, total, magnitude, count
    job.centre = 0
    if run_within(measure_block, job, blocks, job.threads):
        return True
    weight, total, magnitude = add_blocks(job)
    if fabs(total) > magnitude / 2:  # an offset, which would use up the precision
        job.centre = total / weight
        run_within(measure_block, job, blocks, job.threads)
        weight, total, magnitude = add_blocks(job)
    job.weight_scale = TOTAL / weight if job.weights else 1
    job.target_scale = min(0.99 * TOTAL / magnitude, 1e300)
    if run_within(round_block, job, blocks, job.threads):
        return True
    weight, total, count = add_blocks(job)
    for block in range(blocks if count < job.rows.count else 0):
        size = <Py_ssize_t>job.block_sums[3 * block + 2]
        memcpy(job.spare, job.listed + block * BLOCK, size * sizeof(int32_t))
        memcpy(job.listed + listed, job.spare, size * sizeof(int32_t))
        listed += size
    job.level.min_weight = job.min_weight_share * weight * (1 - 1e-12)
    job.twigs[0] = Twig(Totals(total, weight, <int64_t>count), 0, job.seed, 1, -1, False, False)
    job.twigs[0].is_counted = job.twigs[0].is_searched = may_split(job, job.twigs)
    job.level.first, job.level.end, job.slots = 0, 1, 2
    return False


cdef bint may_split(const Job* job, const Twig* twig) noexcept nogil:
    cdef const int32_t* rows = job.listed + twig.start
    cdef Py_ssize_t i
    if twig.totals.count < job.min_split or twig.totals.weight < 2 * job.level.min_weight:
        return False
    for i in range(1, twig.totals.count):
        if job.targets[rows[i]] != job.targets[rows[0]]:
            return True
    return False


cdef int search_task(void* context, Py_ssize_t task, int worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    search_features(
        &job.level,
        job.features + job.task_starts[task],
        job.task_starts[task + 1] - job.task_starts[task],
        job.notes[worker],
    )
    return 0


cdef int refine_task(void* context, Py_ssize_t task, int worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef const Notes* notes = job.notes[task % job.threads]
    cdef Py_ssize_t start = task // job.threads * notes.open // REFINING_SHARES
    cdef Py_ssize_t end = (task // job.threads + 1) * notes.open // REFINING_SHARES
    refine_openings(&job.level, notes.openings + start, end - start, job.notes[worker])
    return 0


cdef void agree(const Job* job) noexcept nogil:
    """Give every worker the best choices of all."""
    cdef Choice* best = job.notes[0].choices
    cdef Py_ssize_t i, worker, width = job.level.end - job.level.first
    for worker in range(1, job.threads):
        for i in range(width):
            if outranks(job.notes[worker].choices + i, best + i):
                best[i] = job.notes[worker].choices[i]
    for worker in range(1, job.threads):
        memcpy(job.notes[worker].choices, best, width * sizeof(Choice))


cdef double value_beside(
    const Job* job, Py_ssize_t twig, const Choice* choice, Py_ssize_t step
) noexcept nogil:
    """The twig's nearest value on the left of the split, or on its right."""
    cdef const Sorted* column = job.level.columns + choice.feature
    cdef Py_ssize_t row, at = choice.position - (step < 0)
    while job.leaves[column.order[at] & ROW_MASK] != twig:
        at += step
    row = column.order[at] & ROW_MASK
    return value_at(&job.rows, row * job.rows.width + choice.feature)


cdef inline unsigned sides_of(
    const Job* job, const Choice* choice, const Node* node, const int32_t* rows, vint sides
) noexcept nogil:
    """The mask of the rows that go right, from how far each bin is before the split's."""
    cdef unsigned right = sign_mask(sides)
    cdef unsigned unsure = mask_below(sides, splat_ints(1)) ^ right
    cdef Py_ssize_t lane
    while unsure and job.level.columns[choice.feature].is_mixed[choice.bin]:
        lane, unsure = lowest_bit(unsure), unsure & (unsure - 1)
        if value_at(&job.rows, rows[lane] * job.rows.width + node.feature) > node.threshold:
            right |= 1 << lane
    return right


cdef int divide(void* context, Py_ssize_t index, int worker) noexcept nogil:
    """Sort the rows of a twig that has been split into its children."""
    cdef const Job* job = <Job*>context
    cdef Py_ssize_t number = job.level.first + index
    cdef const Choice* choice = job.notes[0].choices + index
    cdef Shoot* shoot = job.shoots + number
    if not shoot.node.child:
        return 0
    cdef const Twig* twig = job.twigs + number
    cdef const uint16_t* codes = job.level.columns[choice.feature].codes
    cdef int32_t* rows = job.listed + twig.start
    cdef int32_t* spare = job.spare + twig.start
    cdef int64_t* leaves = job.leaves
    cdef Py_ssize_t i, count, done = 0, moved = 0, left = number + shoot.node.child
    cdef int32_t[STRETCH + LANES] these
    cdef int32_t[STRETCH + LANES] sides
    cdef int32_t[STRETCH + LANES] lefts
    cdef int32_t[STRETCH + LANES] rights
    cdef int32_t last = choice.bin
    cdef unsigned goes_right, every = first_lanes(LANES)
    cdef Py_ssize_t on_left, on_right
    while done < twig.totals.count:
        count = min(<Py_ssize_t>STRETCH, twig.totals.count - done)
        memcpy(these, rows + done, count * sizeof(int32_t))
        for i in range(count):
            sides[i] = last - codes[these[i]]
        store_ints(sides + count, splat_ints(1))
        store_ints(these + count, splat_ints(0))
        on_left = on_right = 0
        for i in range(block_count(count, LANES)):
            goes_right = sides_of(
                job, choice, &shoot.node, these + i * LANES, load_ints(sides + i * LANES)
            )
            compress_ints(lefts + on_left, load_ints(these + i * LANES), every ^ goes_right)
            compress_ints(rights + on_right, load_ints(these + i * LANES), goes_right)
            on_left += LANES - count_bits(goes_right)
            on_right += count_bits(goes_right)
        memcpy(rows + done - moved, lefts, (count - on_right) * sizeof(int32_t))
        memcpy(spare + moved, rights, on_right * sizeof(int32_t))
        for i in range(count - on_right):
            leaves[lefts[i]] = left
        for i in range(on_right):
            leaves[rights[i]] = left + 1
        done, moved = done + count, moved + on_right
    memcpy(rows + choice.left.count, spare, moved * sizeof(int32_t))
    return 0


cdef void add_children(
    Job* job, Py_ssize_t number, const Choice* choice, Py_ssize_t left
) noexcept nogil:
    cdef const Twig* twig = job.twigs + number
    cdef Shoot* shoot = job.shoots + number
    cdef Totals right = Totals(
        twig.totals.sum - choice.left.sum,
        twig.totals.weight - choice.left.weight,
        twig.totals.count - choice.left.count,
    )
    job.twigs[left] = Twig(choice.left, twig.start, draw(~twig.seed, 0), 0, -1, False, False)
    job.twigs[left + 1] = Twig(
        right, twig.start + choice.left.count, draw(~twig.seed, 1), 0, -1, False, False
    )
    shoot.node.feature, shoot.node.child = choice.feature, left - number
    shoot.node.threshold, shoot.flags = threshold_between(
        value_beside(job, number, choice, -1), value_beside(job, number, choice, 1), NAN
    )
    shoot.flags |= MISSING_RIGHT * (right.count >= choice.left.count)


cdef void plan_counting(Job* job, Py_ssize_t parent) noexcept nogil:
    cdef Twig* left = job.twigs + parent + job.shoots[parent].node.child
    cdef Twig* smaller = left + (left[1].totals.count < left[0].totals.count)
    cdef Twig* larger = left + (smaller == left)
    smaller.is_searched, larger.is_searched = may_split(job, smaller), may_split(job, larger)
    smaller.is_counted = smaller.is_searched or larger.is_searched
    smaller.slot, larger.slot = job.slots, job.twigs[parent].slot
    job.slots += 1
    if larger.is_searched:
        larger.sibling = smaller - job.twigs


cdef bint grow_level(Job* job, bint is_last) noexcept nogil:
    cdef Level* level = &job.level
    cdef Py_ssize_t i, worker, end = level.end, width = level.end - level.first
    cdef Choice* choice
    # The decrease of the impurity, from a gain in the units of the terms.
    cdef double unit = (
        job.weight_scale / job.target_scale * job.weight_scale / job.target_scale
        / job.twigs[0].totals.weight
    )
    for worker in range(job.threads):
        memset(job.notes[worker].choices, 0, width * sizeof(Choice))
        job.notes[worker].open = 0
    # Bins are refined last, when the best splits between them rule out the most.
    if run_within(search_task, job, job.tasks, job.threads):
        return True
    agree(job)
    if run_within(refine_task, job, REFINING_SHARES * job.threads, job.threads):
        return True
    agree(job)
    for i in range(width):
        choice = job.notes[0].choices + i
        if choice.merit and not gain_of(choice.merit) * unit * (1 + 1e-9) < job.min_decrease:
            add_children(job, level.first + i, choice, end)
            end += 2
    if run_within(divide, job, width, job.threads if job.rows.count > BLOCK // 2 else 1):
        return True
    for i in range(level.first, level.end):
        if job.shoots[i].node.child and not is_last:
            plan_counting(job, i)
    level.first, level.end = level.end, end
    return False


cdef int describe_leaf(void* context, Py_ssize_t number, int worker) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef const Twig* twig = job.twigs + number
    cdef const int32_t* rows = job.listed + twig.start
    cdef Shoot* shoot = job.shoots + number
    cdef double weight, deviation, weights = 0, total = 0, squares = 0
    cdef double guess = job.centre + (
        twig.totals.sum / twig.totals.weight * (job.weight_scale / job.target_scale)
    )
    cdef Py_ssize_t i
    if shoot.node.child:
        return 0
    for i in range(twig.totals.count):
        weight = job.weights[rows[i]] if job.weights else 1
        deviation = job.targets[rows[i]] - guess
        weights, total = weights + weight, total + weight * deviation
        squares += weight * deviation * deviation
    total /= weights
    shoot.mean, shoot.weight, shoot.count = guess + total, weights, twig.totals.count
    shoot.impurity = max(squares / weights - total * total, 0.0)
    return 0


cdef int route_block(void* context, Py_ssize_t block, int worker) noexcept nogil:
    """Find the leaves of the rows that took no part."""
    cdef Job job = (<Job*>context)[0]
    cdef int32_t[BLOCK] waiting
    cdef const Rows* rows
    cdef const Node* node
    cdef Py_ssize_t i, row, goes_right, _, count = 0
    for row in range(block * BLOCK, min((block + 1) * BLOCK, job.rows.count + job.others.count)):
        waiting[count] = row
        count += row >= job.rows.count or job.leaves[row] < 0
    for i in range(count):
        job.leaves[waiting[i]] = 0
    for _ in range(job.max_depth):
        for i in range(count):
            row, node = waiting[i], &job.shoots[job.leaves[waiting[i]]].node
            rows = &job.rows if row < job.rows.count else &job.others
            row -= 0 if row < job.rows.count else job.rows.count
            goes_right = value_at(rows, row * rows.width + node.feature) > node.threshold
            job.leaves[waiting[i]] += node.child + (goes_right & (node.child > 0))
    return 0


cdef int grow_tree(void* context, Py_ssize_t index, int worker) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Py_ssize_t depth, total = job.rows.count + job.others.count
    memset(job.shoots, 0, 4 * job.widest * sizeof(Shoot))
    if plant(job):
        return 0
    for depth in range(job.max_depth):
        if job.level.first < job.level.end and grow_level(job, depth + 1 == job.max_depth):
            return 0
    run_within(describe_leaf, job, job.level.end, job.threads if total > BLOCK // 2 else 1)
    if job.twigs[0].totals.count < total:
        run_within(route_block, job, block_count(total, BLOCK), job.threads)
    return 0


cdef class Levels:
    """Takes clean, dense rows, others that only need leaves or None, and a tree's `Rules`."""

    cdef Job job
    cdef list buffers
    cdef readonly object leaves

    def __init__(self, matrix, others, weights, rules, int threads):
        cdef Presorted presorted = Presorted(matrix, threads)
        cdef Job* job = &self.job
        cdef Level* level = &job.level
        cdef Py_ssize_t j, count = presorted.rows.count, width = presorted.rows.width
        self.buffers, job.rows, level.columns = [presorted], presorted.rows, presorted.columns
        if others is not None:
            self.buffers.append(Table(others))
            job.others = (<Table>self.buffers[1]).rows
        if weights is not None:
            job.weights = <const double*>self.keep(weights)
        job.threads = min(threads, count * width // THREAD_CELLS + 1)
        job.max_depth, job.min_split = rules.max_depth, rules.min_split
        level.min_leaf = rules.min_leaf
        job.min_weight_share, job.min_decrease = rules.min_weight_share, rules.min_impurity_decrease
        job.widest, level.cell = 1 << (job.max_depth - 1), 2 if weights is None else 4
        level.count_limit = 1 << bit_length(count)

        bins = np.array([level.columns[j].bins for j in range(width)], np.intp)
        has_common = np.array([level.columns[j].common >= 0 for j in range(width)])
        is_mixed = np.array([level.columns[j].is_mixed[0] for j in range(width)], bool)
        self.plan_tasks((bins > 1) | is_mixed, has_common)
        # Whole cache lines for each column, since threads write to neighbouring ones.
        sizes = (bins + 3) // 4 * 4
        level.first_cells = <Py_ssize_t*>self.keep(sizes.cumsum() - sizes)
        level.histogram = sizes.sum() * level.cell
        cdef size_t start = <size_t>self.keep(np.zeros((job.widest + 1) * level.histogram + 8))
        level.histograms = <double*>((start + 63) // 64 * 64)
        level.terms = job.terms = <double*>self.keep(np.empty((count, level.cell)))
        level.rows = job.listed = <int32_t*>self.keep(np.zeros(count + 1, np.int32))
        job.spare = <int32_t*>self.keep(np.empty(count, np.int32))
        self.leaves = np.empty(count + job.others.count, np.int64)
        level.twig_of = job.leaves = <int64_t*>self.keep(self.leaves)
        level.twigs = job.twigs = <Twig*>self.keep(np.empty(4 * job.widest * sizeof(Twig), "u1"))
        job.shoots = <Shoot*>self.keep(np.empty(4 * job.widest, SHOOT))
        job.notes = <Notes**>self.keep(np.empty(job.threads, np.intp))
        for j in range(job.threads):
            job.notes[j] = <Notes*>self.keep(np.empty(128, np.uint8))  # a cache line apart
            job.notes[j][0] = Notes(
                <Choice*>self.keep(np.empty((job.widest + 2, sizeof(Choice)), np.uint8)),
                <Opening*>self.keep(np.empty((MOST_OPENINGS, sizeof(Opening)), np.uint8)),
                0,
                <int32_t*>self.keep(np.empty(2 * max(rows_in_a_bin(count), job.widest) + 32, "i4")),
            )
        job.block_sums = <double*>self.keep(np.empty((block_count(count, BLOCK), 3)))

    cdef void* keep(self, array) except? NULL:
        self.buffers.append(array)
        return <void*>address_of(array)

    cdef plan_tasks(self, varies, has_common):
        cdef Py_ssize_t threads = self.job.threads, tasks, size
        kinds, starts = [np.flatnonzero(varies & (has_common == kind)) for kind in (0, 1)], [0]
        for features in kinds:
            size, first = len(features), starts[len(starts) - 1]
            tasks = min(block_count(size, FEATURES_ABREAST * threads) * threads, size)
            starts += [first + (task + 1) * size // tasks for task in range(tasks)]
        self.job.features = <int32_t*>self.keep(np.concatenate(kinds).astype(np.int32))
        self.job.task_starts = <int32_t*>self.keep(np.array(starts, np.int32))
        self.job.tasks = len(starts) - 1

    def grow(self, const double[::1] targets, const uint8_t[::1] bag, uint64_t seed):
        """Return a tree as `SHOOT` bytes, and set `leaves`. Rows outside the bag weigh nothing."""
        self.job.targets, self.job.bag, self.job.seed = &targets[0], NULL, draw(seed, 0)
        if bag is not None:
            self.job.bag = &bag[0]
        run(grow_tree, &self.job, 1, 1)
        return (<char*>self.job.shoots)[: self.job.level.end * sizeof(Shoot)]
