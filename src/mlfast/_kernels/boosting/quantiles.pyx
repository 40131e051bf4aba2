"""Weighted order statistics without a sort.

One pass weighs the values in buckets of equal width, which tells the bucket of each
wanted statistic. A second collects just those buckets, and the same is done to each.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint16_t, uint64_t
from libc.stdlib cimport calloc, free, malloc

from mlfast._kernels.runtime.simd cimport (
    WIDE_LANES, bit_length, load_doubles, max_doubles, min_doubles, splat_doubles, store_doubles,
    vdouble
)
from mlfast._kernels.trees.bits cimport ordered_bits

cdef enum:
    SORTED_VALUES = 24
    MOST_BUCKET_BITS = 13
    # Deeper rounds divide the values' bits, since a long tail could outlast many grids.
    GRID_ROUNDS = 2


cdef struct Request:
    const double* targets
    Py_ssize_t count
    double* out
    double weight_below  # of the values that earlier rounds have left behind


cdef void select_by_sorting(
    const double* values, const double* weights, Py_ssize_t count, Request request
) noexcept nogil:
    cdef double[SORTED_VALUES] sorted_values
    cdef double[SORTED_VALUES] sorted_weights
    cdef Py_ssize_t i, j, place
    for i in range(count):
        place = 0
        for j in range(i):
            place += values[j] <= values[i]
        for j in range(i + 1, count):
            place += values[j] < values[i]
        sorted_values[place], sorted_weights[place] = values[i], weights[i] if weights else 1
    place = 0
    request.weight_below += sorted_weights[0]
    for i in range(request.count):
        while place < count - 1 and request.weight_below < request.targets[i]:
            place += 1
            request.weight_below += sorted_weights[place]
        request.out[i] = sorted_values[place]


cdef (double, double) find_range(const double* values, Py_ssize_t count) noexcept nogil:
    cdef vdouble lows = splat_doubles(values[0]), highs = lows
    cdef double[2 * WIDE_LANES] ends
    cdef double low = values[0], high = low
    cdef Py_ssize_t i
    for i in range(count // WIDE_LANES):
        lows = min_doubles(lows, load_doubles(values + i * WIDE_LANES))
        highs = max_doubles(highs, load_doubles(values + i * WIDE_LANES))
    store_doubles(ends, lows)
    store_doubles(ends + WIDE_LANES, highs)
    for i in range(WIDE_LANES):
        low = min(low, ends[i], values[count - 1 - i])
        high = max(high, ends[WIDE_LANES + i], values[count - 1 - i])
    return low, high


cdef int select_in_round(
    const double* values, const double* weights, Py_ssize_t count, Request request, int depth
) noexcept nogil:
    cdef Py_ssize_t i, at, bucket, first, taken = 1, answered = 0
    cdef double low, high, scale, running = request.weight_below
    if count <= SORTED_VALUES:
        select_by_sorting(values, weights, count, request)
        return 0
    low, high = find_range(values, count)
    if low == high:
        for i in range(request.count):
            request.out[i] = low
        return 0

    cdef int shift, failed = 0, bits = min(
        bit_length(count) - 1, bit_length(request.count) + 7, <int>MOST_BUCKET_BITS
    )
    cdef Py_ssize_t buckets = 1 << bits
    cdef double* totals = <double*>calloc(buckets, 20)
    cdef uint16_t* homes = <uint16_t*>malloc(count * sizeof(uint16_t))
    if not totals or not homes:
        free(totals)
        free(homes)
        return -1
    cdef int32_t* sizes = <int32_t*>(totals + buckets)
    cdef int32_t* places = sizes + buckets  # 0, a slot for waste, unless it is wanted
    cdef int32_t* wanted = places + buckets  # how many targets fall in it
    cdef uint64_t lowest = ordered_bits(low)
    if depth < GRID_ROUNDS and 1e-290 < high - low < INFINITY:
        scale = (buckets - 0.5) / (high - low)
        for i in range(count):
            homes[i] = <int32_t>((values[i] - low) * scale)
    else:
        shift = max(bit_length(ordered_bits(high) - lowest) - bits, 0)
        for i in range(count):
            homes[i] = (ordered_bits(values[i]) - lowest) >> shift
    for i in range(count):
        sizes[homes[i]] += 1
    if weights:
        for i in range(count):
            totals[homes[i]] += weights[i]
    while not sizes[buckets - 1]:
        buckets -= 1
    for bucket in range(buckets):
        low = running
        running += totals[bucket] if weights else sizes[bucket]
        if answered < request.count and (
            running >= request.targets[answered] or bucket == buckets - 1
        ) and sizes[bucket]:
            first = answered
            while answered < request.count and (
                running >= request.targets[answered] or bucket == buckets - 1
            ):
                answered += 1
            totals[bucket], wanted[bucket], places[bucket] = low, answered - first, taken
            taken += sizes[bucket]

    cdef double* collected = <double*>malloc((2 if weights else 1) * taken * sizeof(double))
    if collected:
        for i in range(count):
            at = places[homes[i]]
            places[homes[i]], collected[at] = at + (at != 0), values[i]
            if weights:
                collected[taken + at] = weights[i]
        for bucket in range(buckets):
            if wanted[bucket] and not failed:
                at = places[bucket] - sizes[bucket]
                request.count, request.weight_below = wanted[bucket], totals[bucket]
                failed = select_in_round(
                    collected + at,
                    collected + taken + at if weights else NULL,
                    sizes[bucket],
                    request,
                    depth + 1,
                )
                request.targets += request.count
                request.out += request.count
    else:
        failed = -1
    free(collected)
    free(homes)
    free(totals)
    return failed


cdef int select(
    const double* values,
    const double* weights,
    Py_ssize_t count,
    const double* targets,
    Py_ssize_t target_count,
    double* out,
) noexcept nogil:
    return select_in_round(values, weights, count, Request(targets, target_count, out, 0), 0)


cdef int find_quantile(
    const double* values,
    const double* weights,
    Py_ssize_t count,
    double level,
    bint interpolates,
    double* out,
) noexcept nogil:
    cdef double[2] targets
    cdef double[2] found
    cdef double total = 0, place = level * (count - 1)
    cdef Py_ssize_t i
    if not interpolates:
        for i in range(count if weights else 0):
            total += weights[i]
        targets[0] = level * (total if weights else count)
        return select(values, weights, count, targets, 1, out)
    targets[0] = <Py_ssize_t>place + 1
    targets[1] = targets[0] + 1
    if select(values, NULL, count, targets, 2, found):
        return -1
    out[0] = found[0] + (place - <Py_ssize_t>place) * (found[1] - found[0])
    return 0


def quantile(const double[::1] values, const double[::1] weights, double level, bint interpolates):
    """Return a quantile of finite values, whose weights are positive or None."""
    cdef double found
    cdef const double* given = NULL
    if weights is not None:
        given = &weights[0]
    if find_quantile(&values[0], given, values.shape[0], level, interpolates, &found):
        raise MemoryError("mlfast ran out of memory.")
    return found
