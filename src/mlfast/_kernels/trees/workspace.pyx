"""The sizes of a thread's scratch arrays, carved from one allocation."""

import numpy as np

from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from mlfast._kernels.distance.table cimport address_of
from mlfast._kernels.runtime.simd cimport LANES
from mlfast._kernels.trees.absolute cimport median_bytes
from mlfast._kernels.trees.at_random cimport RANDOM_BATCH, gathered_doubles
from mlfast._kernels.trees.columns cimport Data, Indicators
from mlfast._kernels.trees.histogram cimport histogram_doubles
from mlfast._kernels.trees.indicators cimport tally_doubles
from mlfast._kernels.trees.layout cimport SET_WORDS
from mlfast._kernels.trees.state cimport ABSOLUTE, LANE_ROWS, Fork, Sample

cdef enum:
    LINE = 64
    LOOK_AHEAD = 64  # samples that prefetching may read past the last


cdef void* take(size_t* cursor, Py_ssize_t count, Py_ssize_t size) noexcept:
    cdef size_t start = (cursor[0] + LINE - 1) // LINE * LINE
    cursor[0] = start + count * size
    return <void*>start


cdef Py_ssize_t tally_bytes(const Problem* problem) noexcept:
    cdef const Indicators* indicators = &problem.data.indicators
    return (indicators.count + indicators.row_entries) * tally_doubles(problem) * 8


cdef void carve_search(const Problem* problem, Search* search, size_t* at) noexcept:
    cdef const Data* data = problem.data
    cdef Py_ssize_t rows = data.rows.count, width = data.rows.width
    cdef Py_ssize_t outputs = problem.outputs, channels = max(problem.classes, outputs)
    search.totals = <double*>take(at, channels, 8)
    search.scales = <double*>take(at, channels, 8)
    search.centres = <double*>take(at, channels, 8)
    search.left_sums = <double*>take(at, channels, 8)
    search.other_sums = <double*>take(at, channels, 8)
    search.lane_sums = <double*>take(at, channels * RANDOM_BATCH, 8)
    search.channel_of = <int32_t*>take(at, channels, 4)
    search.classes_seen = <int32_t*>take(at, channels, 4)
    search.shuffled = <int32_t*>take(at, width, 4)
    search.swaps = <int32_t*>take(at, width, 4)
    search.drawn = <int32_t*>take(at, width, 4)
    search.features = <int32_t*>take(at, width, 4)
    search.touched = <int32_t*>take(at, width + 1, 4)
    search.varying = <uint8_t*>take(at, width + 4 * LANES, 1)
    search.lane_keys = <int32_t*>take(at, (LANE_ROWS + 3) * LANES, 4)
    search.terms = <double*>take(at, rows * (outputs + 1), 8)
    search.labels = <int32_t*>take(at, rows * outputs * (problem.classes > 0), 4)
    search.keys = <uint64_t*>take(at, rows * (1 + data.has_missing) + 1, 8)
    search.spare_keys = <uint64_t*>take(at, rows, 8)
    search.ranks = <int32_t*>take(at, rows, 4)
    search.tallies = <double*>take(at, tally_bytes(problem), 1)
    if problem.criterion == ABSOLUTE:
        search.medians = take(at, median_bytes(rows, outputs), 1)
    if data.rows.starts:
        search.positions = <int32_t*>take(at, rows, 4)
        search.entry_keys = <uint64_t*>take(at, data.column_starts[width] + 1, 8)
        search.entry_ends = <Py_ssize_t*>take(at, width, sizeof(Py_ssize_t))
    elif problem.is_random:
        search.gathered = <double*>take(at, gathered_doubles(rows), 8)
    else:
        search.histograms = <double*>take(
            at, histogram_doubles(width, problem.classes), 8
        )


cdef void carve_sapling(const Problem* problem, Workspace* space, size_t* at) noexcept:
    cdef Py_ssize_t rows = problem.data.rows.count
    space.sapling.samples = <Sample*>take(at, rows + LOOK_AHEAD, sizeof(Sample))
    space.sapling.spare = <Sample*>take(at, rows, sizeof(Sample))
    space.sapling.forks = <Fork*>take(at, rows, sizeof(Fork))
    space.tree_weights = <double*>take(at, rows * (problem.classes > 0), 8)
    if problem.is_categorical:
        space.sapling.sets = <uint32_t*>take(at, rows * SET_WORDS, 4)


cdef size_t carve(
    const Problem* problem, bint owns_sapling, Workspace* space, size_t at
) noexcept:
    memset(space, 0, sizeof(Workspace))
    carve_search(problem, &space.search, &at)
    if owns_sapling:
        carve_sapling(problem, space, &at)
    return at


cdef object new_workspace(const Problem* problem, bint owns_sapling, Workspace** out):
    cdef Workspace measured
    cdef Py_ssize_t i, width = problem.data.rows.width
    memory = np.empty(
        carve(problem, owns_sapling, &measured, sizeof(Workspace)) + 2 * LINE, np.uint8
    )
    cdef size_t at = <size_t>address_of(memory)
    cdef Workspace* space = <Workspace*>take(&at, 1, sizeof(Workspace))
    cdef Search* search = &space.search
    carve(problem, owns_sapling, space, at)
    search.problem, search.sapling = problem, &space.sapling
    memset(search.channel_of, -1, problem.classes * sizeof(int32_t))
    memset(search.varying, 0, width)
    memset(search.tallies, 0, tally_bytes(problem))
    if search.entry_ends:
        memset(search.entry_ends, -1, width * sizeof(Py_ssize_t))
    for i in range(width):
        search.shuffled[i] = i
    out[0] = space
    return memory
