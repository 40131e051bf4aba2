"""One round of histogram boosting: a tree for each output, with its values.

Rounded derivatives only choose the splits. Values and gains come from the derivatives as
they were. On a small table each thread grows another class's tree; otherwise they share one.
"""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int8_t, int32_t, uint8_t, uint32_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy

from mlfast._kernels.boosting.carry cimport MOST_CARRIED, carry_root, is_worth_carrying
from mlfast._kernels.boosting.crew cimport Crew, CrewMemory, Ledger, close_ledger
from mlfast._kernels.boosting.growth cimport Bud, Rules, Sprout, grow, holds
from mlfast._kernels.boosting.leaves cimport (
    Leaves, Sums, add_steps, damped, find_medians, needs_medians, sum_derivatives
)
from mlfast._kernels.boosting.losses cimport Aim, Objective
from mlfast._kernels.boosting.matrix cimport Binned, Feature, Matrix
from mlfast._kernels.boosting.splits cimport Bounds, children_bounds, clipped
from mlfast._kernels.distance.table cimport address_of
from mlfast._kernels.runtime.mlfast_pool cimport run
from mlfast._kernels.trees.layout cimport BY_SET, MISSING_RIGHT, SET_WORDS

cdef enum:
    MOST_MARKS = 256
    # The work in a tree's average node, in additions, that is worth another thread.
    THREAD_WORK = 4000
    SOLITARY_BYTES = 1 << 24  # the most that a thread with a tree of its own may need

cdef double FREE_STEP = 2

RECORD = np.dtype([
    ("value", "f8"), ("weight", "f8"), ("gain", "f8"), ("column", "i4"), ("child", "i4"),
    ("edge", "i4"), ("count", "u4"), ("flags", "u4"), ("tree", "i4"), ("set", "u4", SET_WORDS),
])


cdef struct Record:
    double value
    double weight  # the sum of the Hessians
    double gain
    int32_t column
    int32_t child
    int32_t edge  # the last code on the left
    uint32_t count
    uint32_t flags
    int32_t tree
    uint32_t[SET_WORDS] set


cdef struct Job:
    Rules rules
    const Aim* aim
    Crew** crews
    Py_ssize_t first_tree
    Record** records_out  # for each output
    Py_ssize_t* sizes_out


cdef inline double newton_value(const Job* job, Sums sums) noexcept nogil:
    cdef double hessian = sums.hessian + job.rules.l2 * job.aim.hessian_unit
    if not hessian > 0:
        return 0
    return -sums.gradient / hessian * (job.aim.hessian_unit / job.aim.gradient_unit)


cdef void record_test(const Feature* feature, const Bud* bud, Record* record) noexcept nogil:
    cdef Py_ssize_t missing = feature.edges + 1
    record.column, record.edge = feature.column, bud.split.candidate % missing
    record.flags = 0 if holds(bud.split.categories, missing) else MISSING_RIGHT
    if feature.is_categorical:
        record.flags |= BY_SET
        memcpy(record.set, bud.split.categories, sizeof(record.set))
        record.set[missing // 32] &= ~(<uint32_t>1 << missing % 32)


cdef void settle_values(
    const Job* job, const Binned* binned, Sprout* sprout, Sums* sums, double* steps, Record* out
) noexcept nogil:
    """Take sums by leaf, and medians in `steps` if the loss has them. Both have more room."""
    cdef Py_ssize_t i, left, leaves = sprout.count // 2 + 1
    cdef Sums* totals = sums + leaves
    cdef double* falls = steps + leaves
    cdef Bud* buds = sprout.buds
    for i in range(sprout.count - 1, -1, -1):
        left = buds[i].left
        totals[i] = sums[buds[i].leaf] if not left else Sums(
            totals[left].gradient + totals[left + 1].gradient,
            totals[left].hessian + totals[left + 1].hessian,
        )
        out[i].count, out[i].weight = buds[i].count, totals[i].hessian / job.aim.hessian_unit
        # As in scikit-learn, a tree without a split takes no Newton step.
        out[i].value = newton_value(job, totals[i]) if leaves > 1 else 0
        falls[i] = -out[i].value * totals[i].gradient / job.aim.gradient_unit
        if left:
            out[i].child, out[i].gain = left - i, max(falls[left] + falls[left + 1] - falls[i], 0.0)
            record_test(binned.features + buds[i].split.feature, buds + i, out + i)
        if needs_medians(job.aim):
            out[i].value = steps[buds[i].leaf] if not left else (
                out[left].value * out[left].weight + out[left + 1].value * out[left + 1].weight
            ) / out[i].weight
    # The bounds are drawn anew, between the values that are really used.
    buds[0].bounds = Bounds(-INFINITY, INFINITY)
    for i in range(sprout.count):
        left = buds[i].left
        out[i].value = job.rules.rate * damped(
            job.aim, clipped(out[i].value, buds[i].bounds), job.rules.rate, FREE_STEP
        )
        if not left:
            steps[buds[i].leaf] = out[i].value
            continue
        buds[left].bounds, buds[left + 1].bounds = children_bounds(
            buds[i].bounds,
            job.rules.directions[out[i].column] if job.rules.directions else 0,
            out[left].value,
            out[left + 1].value,
        )


cdef void pass_on_root(
    const Aim* aim, Crew* crew, const Sprout* sprout, const double* steps
) noexcept nogil:
    cdef (Ledger*)[MOST_CARRIED] ledgers
    cdef Py_ssize_t i
    for i in range(sprout.count):
        if not sprout.buds[i].left:
            ledgers[sprout.buds[i].leaf] = sprout.buds[i].ledger
            close_ledger(crew, sprout.buds[i].ledger)
    carry_root(crew, ledgers, steps, sprout.count // 2 + 1, aim.gradient_unit)


cdef int harvest(Job* job, Crew* crew, Py_ssize_t tree, Sprout* sprout) noexcept nogil:
    cdef Leaves leaves = Leaves(
        crew.marks, crew.numbers, sprout.count // 2 + 1, tree % job.aim.outputs
    )
    cdef Py_ssize_t i, room = leaves.count + sprout.count
    cdef Record* records = <Record*>calloc(sprout.count, sizeof(Record))
    job.records_out[leaves.output], job.sizes_out[leaves.output] = records, sprout.count
    cdef Sums* sums = <Sums*>calloc(room, sizeof(Sums) + sizeof(double)) if records else NULL
    if not sums:
        return -1
    cdef double* steps = <double*>(sums + room)
    if not (
        sum_derivatives(job.aim, leaves, crew.threads, sums)
        or needs_medians(job.aim) and find_medians(job.aim, leaves, crew.threads, steps)
    ):
        settle_values(job, crew.binned, sprout, sums, steps, records)
        add_steps(job.aim, leaves, crew.threads, steps)
        if sprout.keeps_ledgers:
            pass_on_root(job.aim, crew, sprout, steps)
    for i in range(sprout.count):
        records[i].tree = tree
    free(sums)
    return 0


cdef int make_tree(void* context, Py_ssize_t index, int worker) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Sprout sprout = Sprout(NULL, NULL, 0, 0, 0, False)
    cdef Py_ssize_t tree = job.first_tree + index
    cdef int status = grow(job.crews[worker], &job.rules, job.aim, tree, &sprout)
    if not status:
        status = harvest(job, job.crews[worker], tree, &sprout)
    free(sprout.buds)
    free(sprout.queue)
    return min(status, 0)


cdef Rules read_rules(rules) except *:
    cdef Rules read = Rules(
        rules.max_leaves, rules.max_depth, rules.min_leaf, rules.is_best_first,
        rules.rate, rules.l2, rules.min_hessian, rules.feature_share, rules.seed,
        NULL, rules.path_columns, NULL, 0,
    )
    if rules.directions is not None:
        read.directions = <const int8_t*>address_of(rules.directions)
    if rules.clubs is not None:
        read.clubs, read.club_count = <const uint8_t*>address_of(rules.clubs), len(rules.clubs)
    return read


cdef class Rounds:
    """Takes the binned table, the objective on its rows, and `Rules`."""

    cdef Job job
    cdef list buffers
    cdef Crew** crews  # the one for all threads, and then one for each
    cdef Py_ssize_t solitary_trees
    cdef int threads

    def __init__(self, Matrix matrix, Objective objective, rules, int threads):
        cdef const Binned* binned = &matrix.binned
        cdef Py_ssize_t i, outputs = objective.aim.outputs, leaves = rules.max_leaves
        cdef CrewMemory memory
        addresses = np.zeros(2 * outputs + threads + 1, np.intp)
        self.buffers, self.threads = [matrix, objective, rules, addresses], threads
        self.job.rules, self.job.aim = read_rules(rules), &objective.aim
        self.job.records_out = <Record**>address_of(addresses)
        self.job.sizes_out = <Py_ssize_t*>(self.job.records_out + outputs)
        self.crews = <Crew**>(self.job.sizes_out + outputs)
        if 12 * binned.candidates * min(leaves, 64) + 5 * binned.total < SOLITARY_BYTES:
            self.solitary_trees = outputs // threads * threads if threads > 1 else 0
        work = 2 * binned.count * (binned.group_count + 4) // leaves + 3 * binned.candidates
        sharing = min(threads, max(work // THREAD_WORK, 1))
        for i in range(1 + (threads if self.solitary_trees else 0)):
            memory = CrewMemory()
            memory.start(binned, 1 if i else sharing, leaves > MOST_MARKS)
            if is_worth_carrying(&objective.aim, leaves):
                memory.crew.carry.gradients = <double*>memory.take(8 * binned.candidates)
                memory.crew.carry.others = <int32_t*>memory.take(8 * binned.candidates)
            self.buffers.append(memory)
            self.crews[i] = &memory.crew

    def boost(self, Py_ssize_t number):
        """Make a round from the current derivatives, and return its nodes as `RECORD` bytes."""
        cdef Job* job = &self.job
        cdef Py_ssize_t k, outputs = job.aim.outputs
        try:
            job.crews, job.first_tree = self.crews + 1, number * outputs
            run(make_tree, job, self.solitary_trees, self.threads)
            for k in range(self.solitary_trees, outputs):
                job.crews, job.first_tree = self.crews, number * outputs + k
                run(make_tree, job, 1, 1)
            return b"".join([
                (<char*>job.records_out[k])[: job.sizes_out[k] * sizeof(Record)]
                for k in range(outputs)
            ])
        finally:
            for k in range(outputs):
                free(job.records_out[k])
                job.records_out[k] = NULL
