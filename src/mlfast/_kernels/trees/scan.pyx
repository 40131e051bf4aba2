"""The gain of a split, and scans over sorted rows that look for the best.

A gain is the fall in weight times impurity, summed over outputs, in nats for entropy.
Logarithms are taken only for splits whose chi-squared score could beat the best gain.
"""

from libc.math cimport fabs, log

from mlfast._kernels.trees.absolute cimport scan_absolute
from mlfast._kernels.trees.keys cimport key_position, key_rank, make_key
from mlfast._kernels.trees.ranking cimport MISSING
from mlfast._kernels.trees.state cimport ABSOLUTE, LAST_RANK, LOGARITHMIC


cdef inline double divergence(double found, double expected) noexcept nogil:
    """found log(found / expected) - found + expected, which is never negative."""
    cdef double x = (found - expected) / expected
    if found <= 0:
        return expected
    if fabs(x) < 1e-3:  # where the formula cancels
        return expected * x * x * (1 / 2.0 - x * (1 / 6.0 - x * (1 / 12.0 - x / 20)))
    return found * log(found / expected) - (found - expected)


cdef inline double channel_gain(
    double left, double total, double left_share, double right_share
) noexcept nogil:
    if total <= 0:
        return 0
    return divergence(left, total * left_share) + divergence(
        total - left, total * right_share
    )


cdef double logarithmic_gain(
    const Search* search, const Side* left, double right_weight
) noexcept nogil:
    """Negative for a split that leaves a Poisson child with a mean of zero."""
    cdef double left_share = left.weight / search.weight, gain = 0, part, total
    cdef double right_share = right_weight / search.weight
    cdef Py_ssize_t channel
    for channel in range(search.channels):
        part, total = left.sums[channel], search.totals[channel]
        if not search.problem.classes and min(part, total - part) <= 1e-12 * total:
            return -1
        gain += channel_gain(part, total, left_share, right_share)
    if search.problem.classes and not search.has_labels:
        gain += channel_gain(
            left.weight - part, search.weight - total, left_share, right_share
        )
    return gain


cdef void judge(
    Search* search, const Side* left, Split* split, double score
) noexcept nogil:
    cdef double right_weight = max(search.weight - left.weight, search.least_weight)
    if not is_large_enough(search, left.weight, left.count):
        return
    if search.problem.directions and not keeps_direction(
        search,
        split,
        search.centres[0] + left.sums[0] / left.weight,
        search.centres[0] + (search.totals[0] - left.sums[0]) / right_weight,
    ):
        return
    if search.problem.criterion == LOGARITHMIC:
        score = min(logarithmic_gain(search, left, right_weight), score)
    if score >= 0:
        split.merit = merit_of(score, feature_draw(search, split.feature))
        offer(search, split)


cdef void scan_one_channel(
    Search* search, const uint64_t* keys, Py_ssize_t count, Side* left, Split* split
) noexcept nogil:
    """`scan_keys` with the sums in registers."""
    cdef double weight = left.weight, part = left.sums[0], excess, spread, product
    cdef Py_ssize_t i, position, before = left.count
    for i in range(count):
        position = key_position(keys[i])
        weight += search.terms[2 * position]
        part += search.terms[2 * position + 1]
        excess = part * search.weight - weight * search.totals[0]
        spread = search.scales[0] * (excess * excess)
        product = weight * max(search.weight - weight, search.least_weight)
        if spread >= search.floor * product and i + 1 < count:
            split.rank = key_rank(keys[i])
            if split.rank != key_rank(keys[i + 1]) and split.rank != MISSING:
                left.weight, left.count, left.sums[0] = weight, before + i + 1, part
                judge(search, left, split, spread / product)
    left.weight, left.count, left.sums[0] = weight, before + count, part


cdef void scan_keys(
    Search* search, const uint64_t* keys, Py_ssize_t count, Side* left, Split* split
) noexcept nogil:
    cdef Py_ssize_t i
    if search.channels == 1:
        scan_one_channel(search, keys, count, left, split)
        return
    for i in range(count):
        add_row(search, left, key_position(keys[i]))
        split.rank = key_rank(keys[i])
        if i + 1 < count and key_rank(keys[i + 1]) != split.rank != MISSING:
            consider(search, left, split)


cdef void scan_order(Search* search, const uint64_t* keys, Split* split) noexcept nogil:
    cdef Side left
    if key_rank(keys[0]) == key_rank(keys[search.count - 1]):
        return
    if search.problem.criterion == ABSOLUTE:
        scan_absolute(search, keys, split)
    else:
        left = empty_side(search, search.left_sums)
        scan_keys(search, keys, search.count, &left, split)


cdef void scan_feature(
    Search* search, uint64_t* keys, Py_ssize_t feature
) noexcept nogil:
    cdef Py_ssize_t missing = 0
    cdef Split split = split_on(feature, True)
    # Missing values sort first. Copied past the end, they also come last.
    while missing < search.count and key_rank(keys[missing]) == MISSING:
        keys[search.count + missing] = make_key(LAST_RANK, key_position(keys[missing]))
        missing += 1
    if missing:
        scan_order(search, keys, &split)
    split.missing_left = False
    scan_order(search, keys + missing, &split)
