# Scoring splits one at a time, for any criterion.
#
# With weight w and sum s on the left, out of totals W and S, the quadratic score is the
# sum over channels of scale * (s W - w S)^2 / (w (W - w)).

from libc.stdint cimport int32_t, uint64_t

from mlfast._kernels.trees.bits cimport bits_of, draw, value_of
from mlfast._kernels.trees.state cimport Search, Side, Split

cdef enum:
    TIE_BITS = 16


# Checks the limits on a split with this quadratic score, and offers it.
cdef void judge(
    Search* search, const Side* left, Split* split, double score
) noexcept nogil
# Considers the splits between sorted keys, moving all of their rows to `left`.
cdef void scan_keys(
    Search* search, const uint64_t* keys, Py_ssize_t count, Side* left, Split* split
) noexcept nogil
# Considers every split of one feature, from sorted keys of all the node's rows.
cdef void scan_feature(
    Search* search, uint64_t* keys, Py_ssize_t feature
) noexcept nogil
# The same for one order of the keys, as `split` describes it.
cdef void scan_order(Search* search, const uint64_t* keys, Split* split) noexcept nogil


cdef inline uint64_t feature_draw(
    const Search* search, Py_ssize_t feature
) noexcept nogil:
    """Random bits of this node for a feature. The lowest TIE_BITS break ties."""
    return draw(search.bud.seed, feature)


cdef inline uint64_t merit_of(double gain, uint64_t drawn) noexcept nogil:
    """The gain rounded to 36 bits, then the feature's place in the node's random order.

    The rounding lets gains tie that differ only by the order of their sums.
    """
    cdef uint64_t low = (1 << TIE_BITS) - 1
    return (bits_of(gain) + (1 << (TIE_BITS - 1))) & ~low | drawn & low | 1


cdef inline double gain_of(uint64_t merit) noexcept nogil:
    return value_of(merit >> TIE_BITS << TIE_BITS)


cdef inline bint outranks(const Split* split, const Split* other) noexcept nogil:
    """A total order, so the winner is the same in whatever order splits are met."""
    if split.merit != other.merit:
        return split.merit > other.merit
    if split.feature != other.feature:
        return split.feature < other.feature
    if split.missing_left != other.missing_left:
        return other.missing_left
    return split.rank < other.rank


cdef inline void offer(Search* search, const Split* split) noexcept nogil:
    if outranks(split, &search.best):
        search.best = split[0]
        search.floor = gain_of(split.merit) * (1 - 1e-9)


cdef inline Split split_on(Py_ssize_t feature, bint missing_left) noexcept nogil:
    return Split(0, 0, 0, <int32_t>feature, 0, 0, missing_left)


cdef inline Side empty_side(const Search* search, double* sums) noexcept nogil:
    cdef Py_ssize_t channel
    sums[0] = 0
    for channel in range(1, search.channels):
        sums[channel] = 0
    return Side(0, 0, sums)


cdef inline void add_row(
    const Search* search, Side* side, Py_ssize_t position
) noexcept nogil:
    cdef const double* terms = search.terms + position * search.term_count
    cdef Py_ssize_t k, outputs = search.problem.outputs
    side.weight += terms[0]
    side.count += 1
    if search.has_labels:
        for k in range(outputs):
            side.sums[search.labels[position * outputs + k]] += terms[0]
    else:
        for k in range(outputs):
            side.sums[k] += terms[1 + k]


cdef inline void consider(
    Search* search, const Side* left, Split* split
) noexcept nogil:
    cdef double right_weight = max(search.weight - left.weight, search.least_weight)
    cdef double excess, spread = 0, product = left.weight * right_weight
    cdef Py_ssize_t c
    for c in range(search.channels):
        excess = left.sums[c] * search.weight - left.weight * search.totals[c]
        spread += search.scales[c] * (excess * excess)
    if spread >= search.floor * product:
        judge(search, left, split, spread / product)


cdef inline bint is_large_enough(
    const Search* search, double left_weight, Py_ssize_t left_count
) noexcept nogil:
    cdef double least = search.sapling.min_weight
    return (
        min(left_count, search.count - left_count) >= search.problem.min_leaf
        and (least == 0 or min(left_weight, search.weight - left_weight) >= least)
    )


cdef inline bint keeps_direction(
    const Search* search, Split* split, double left, double right
) noexcept nogil:
    """Whether children with these values obey the constraints. Notes their middle."""
    cdef int direction = search.problem.directions[split.feature]
    split.middle = 0.5 * left + 0.5 * right
    return direction == 0 or (
        (right - left) * direction >= 0
        and min(left, right) >= search.bud.bounds.lower
        and max(left, right) <= search.bud.bounds.upper
    )
