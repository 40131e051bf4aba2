"""Votes and averages over each query's neighbours.

The neighbours of query q are indices[starts[q]:starts[q + 1]], with the weights at the
same places, or weights of 1 for None. Sums run in that order, in float64, so the thread
count changes nothing. A query costs time in proportion to its neighbours, however many
classes there are.

Subclasses may supply neighbours and labels of their own, so all are checked as read.
"""

from libc.math cimport NAN, isinf

from mlfast._kernels.runtime.mlfast_pool cimport Task, block_count, run
from mlfast._kernels.runtime.simd cimport real

import numpy as np

cdef enum:
    # About 40 µs of work for a task. A quarter of that was no faster on two cores.
    BLOCK_NEIGHBORS = 8192
    # Doubles between the tallies of two workers: a pair of cache lines.
    TALLY_GAP = 16


cdef struct Neighbors:
    const Py_ssize_t* starts
    const Py_ssize_t* indices
    const double* weights
    Py_ssize_t queries
    Py_ssize_t rows
    Py_ssize_t block  # queries in a task
    bint out_of_range


cdef struct Election:
    Neighbors neighbors
    const Py_ssize_t* labels
    Py_ssize_t label_step
    Py_ssize_t classes
    double* tallies  # a row for each worker, all zero between queries
    Py_ssize_t* winners
    double* shares


cdef struct Averaging:
    Neighbors neighbors
    const void* targets
    Py_ssize_t outputs
    double* means


cdef struct Inversion:
    Neighbors neighbors
    const double* distances
    double* weights


cdef Neighbors unpack(
    const Py_ssize_t[::1] starts, Py_ssize_t size, const double[::1] weights
) except *:
    cdef Neighbors neighbors
    cdef Py_ssize_t q, queries = starts.shape[0] - 1
    cdef bint ordered = queries >= 0 and starts[0] == 0 and starts[queries] == size
    for q in range(queries):
        ordered &= starts[q] <= starts[q + 1]
    if not ordered or (weights is not None and weights.shape[0] != size):
        raise ValueError("starts and weights do not match the list of neighbours.")
    neighbors.starts, neighbors.queries = &starts[0], queries
    neighbors.indices, neighbors.weights, neighbors.rows = NULL, NULL, 0
    if weights is not None:
        neighbors.weights = &weights[0]
    neighbors.block = max(1, BLOCK_NEIGHBORS // (1 + size // max(queries, 1)))
    neighbors.out_of_range = False
    return neighbors


cdef int run_blocks(Task task, Neighbors* job, int threads) except -1:
    """Run a job whose context begins with its Neighbors."""
    run(task, job, block_count(job.queries, job.block), threads)
    if job.out_of_range:
        raise ValueError("A neighbour's index or label is out of range.")
    return 0


cdef inline bint outside(Py_ssize_t value, Py_ssize_t size) noexcept nogil:
    return <size_t>value >= <size_t>size


cdef inline double weight_at(const Neighbors* neighbors, Py_ssize_t i) noexcept nogil:
    return neighbors.weights[i] if neighbors.weights else 1.0


cdef int elect_block(void* context, Py_ssize_t block, int worker) noexcept nogil:
    cdef Election* shared = <Election*>context
    cdef Election job = shared[0]  # a local copy cannot alias the outputs
    cdef Neighbors* neighbors = &job.neighbors
    cdef double* tally = job.tallies + worker * (job.classes + TALLY_GAP)
    cdef Py_ssize_t first = block * neighbors.block, q, i, row, label, winner
    cdef double weight, total, votes, most
    cdef bint voted, leads
    for q in range(first, min(first + neighbors.block, neighbors.queries)):
        total, voted = 0, False
        for i in range(neighbors.starts[q], neighbors.starts[q + 1]):
            row = neighbors.indices[i]
            label = -1
            if not outside(row, neighbors.rows):
                label = job.labels[row * job.label_step]
            if outside(label, job.classes):
                shared.neighbors.out_of_range = True
                return 0
            weight = weight_at(neighbors, i)
            tally[label] += weight
            total += weight
            voted |= weight != 0

        winner, most = -1, 0
        for i in range(neighbors.starts[q], neighbors.starts[q + 1]):
            label = job.labels[neighbors.indices[i] * job.label_step]
            votes = tally[label]
            leads = (winner < 0) | (votes > most) | ((votes == most) & (label < winner))
            winner = label if leads else winner
            most = votes if leads else most
            if job.shares and voted:
                job.shares[q * job.classes + label] = votes / total
        job.winners[q] = winner if voted else -1

        for i in range(neighbors.starts[q], neighbors.starts[q + 1]):
            tally[job.labels[neighbors.indices[i] * job.label_step]] = 0
    return 0


def elect(
    const Py_ssize_t[::1] starts not None,
    const Py_ssize_t[::1] indices not None,
    const double[::1] weights,
    const Py_ssize_t[:] labels not None,
    Py_ssize_t classes,
    bint with_shares,
    int threads,
):
    """Return each query's winning label and, if asked, all labels' shares of its vote.

    A tie goes to the lowest label. A query without any non-zero weight has the winner
    -1 and shares of zero.
    """
    cdef Election job
    job.neighbors = unpack(starts, indices.shape[0], weights)
    job.neighbors.indices, job.neighbors.rows = &indices[0], labels.shape[0]
    job.labels, job.classes = &labels[0], classes
    job.label_step = labels.strides[0] // <Py_ssize_t>sizeof(Py_ssize_t)

    cdef Py_ssize_t queries = job.neighbors.queries
    cdef Py_ssize_t workers = min(threads, block_count(queries, job.neighbors.block))
    cdef double[::1] tallies = np.zeros(max(workers, 1) * (classes + TALLY_GAP))
    winners = np.empty(queries, np.intp)
    shares = np.zeros((queries, classes)) if with_shares else None
    cdef Py_ssize_t[::1] winners_out = winners
    cdef double[:, ::1] shares_out = shares
    job.tallies, job.winners = &tallies[0], &winners_out[0]
    job.shares = &shares_out[0, 0] if with_shares else NULL
    run_blocks(elect_block, &job.neighbors, threads)
    return winners, shares


cdef inline void average_rows(
    Averaging* job, const real* targets, Py_ssize_t block
) noexcept nogil:
    cdef Neighbors* neighbors = &job.neighbors
    cdef Py_ssize_t first = block * neighbors.block, outputs = job.outputs, q, i, j, row
    cdef double weight, total
    cdef double* mean
    for q in range(first, min(first + neighbors.block, neighbors.queries)):
        mean, total = job.means + q * outputs, 0
        for i in range(neighbors.starts[q], neighbors.starts[q + 1]):
            row, weight = neighbors.indices[i], weight_at(neighbors, i)
            if outside(row, neighbors.rows):
                neighbors.out_of_range = True
                return
            total += weight
            for j in range(outputs):
                mean[j] += weight * targets[row * outputs + j]
        for j in range(outputs):
            mean[j] = mean[j] / total if total != 0 else NAN


cdef int average_floats(void* context, Py_ssize_t block, int worker) noexcept nogil:
    cdef Averaging* job = <Averaging*>context
    average_rows(job, <const float*>job.targets, block)
    return 0


cdef int average_doubles(void* context, Py_ssize_t block, int worker) noexcept nogil:
    cdef Averaging* job = <Averaging*>context
    average_rows(job, <const double*>job.targets, block)
    return 0


def average(
    const Py_ssize_t[::1] starts not None,
    const Py_ssize_t[::1] indices not None,
    const double[::1] weights,
    targets,
    int threads,
):
    """Return each query's weighted mean target, or NaN if its weights sum to zero.

    `targets` is float32 or float64, C-contiguous, of shape (rows, outputs).
    """
    cdef Averaging job
    cdef const float[:, ::1] floats
    cdef const double[:, ::1] doubles
    cdef Task task
    if targets.itemsize == 4:
        floats = targets
        job.targets, task = &floats[0, 0], average_floats
    else:
        doubles = targets
        job.targets, task = &doubles[0, 0], average_doubles
    job.neighbors = unpack(starts, indices.shape[0], weights)
    job.neighbors.indices = &indices[0]
    job.neighbors.rows, job.outputs = targets.shape

    means = np.zeros((job.neighbors.queries, job.outputs))
    cdef double[:, ::1] means_out = means
    job.means = &means_out[0, 0]
    run_blocks(task, &job.neighbors, threads)
    return means


cdef int invert_block(void* context, Py_ssize_t block, int worker) noexcept nogil:
    cdef Inversion* job = <Inversion*>context
    cdef Neighbors* neighbors = &job.neighbors
    cdef Py_ssize_t first = block * neighbors.block, q, i
    cdef bint coincides
    for q in range(first, min(first + neighbors.block, neighbors.queries)):
        coincides = False
        for i in range(neighbors.starts[q], neighbors.starts[q + 1]):
            job.weights[i] = 1 / job.distances[i]
            coincides |= isinf(job.weights[i]) != 0
        if coincides:
            for i in range(neighbors.starts[q], neighbors.starts[q + 1]):
                job.weights[i] = isinf(job.weights[i]) != 0
    return 0


def inverse_distances(
    const Py_ssize_t[::1] starts not None,
    const double[::1] distances not None,
    int threads,
):
    """Return weights of 1 / distance. Neighbours at distance zero share all weight."""
    cdef Inversion job
    job.neighbors = unpack(starts, distances.shape[0], None)
    weights = np.empty(distances.shape[0])
    cdef double[::1] weights_out = weights
    job.distances, job.weights = &distances[0], &weights_out[0]
    run_blocks(invert_block, &job.neighbors, threads)
    return weights
