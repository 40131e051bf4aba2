"""The best split in a histogram, with candidates in the lanes.

With a and b the children's Hessians plus the penalty, and m the node's gradient over a + b,
the gain rises with (left gradient - a m)^2 / (a b). That form does not cancel in float32.
Only the highest score of each run of candidates is kept, and only the winner is searched.
Of equal scores, the lowest column and candidate win.
"""

from libc.math cimport INFINITY
from libc.stdint cimport INT32_MIN, uint64_t
from libc.string cimport memset

from mlfast._kernels.boosting.matrix cimport CELLS, Feature, Group
from mlfast._kernels.runtime.simd cimport (
    LANES, at_most_floats, below_ints, bits_float, float_bits, lane_max, lane_numbers, load_ints,
    lowest_bit, mask_at_most, max_floats, min_floats, multiply_add, splat_floats, splat_ints,
    to_floats, vfloat, vint, wrapping_difference
)
from mlfast._kernels.trees.keys cimport key_position, make_key, sort_keys

cdef enum:
    # A category needs the Hessian of this many average rows to be placed on the left.
    LEAST_SUPPORT = 10
    # Rounding alone gives gains of up to about five times a row's share of the Hessian.
    NOISE_GAIN = 8
    CATEGORY_PLANE = CELLS + LANES


cdef struct Run:
    const int32_t* sums
    Py_ssize_t plane
    Py_ssize_t count
    int direction


cdef struct Terms:
    vint hessian
    vint count_shift
    vint count_span
    vint hessian_shift
    vint hessian_span
    vfloat l2
    vfloat minus_mean
    # For bounded values.
    vint gradient
    vfloat lower
    vfloat upper
    vfloat value
    vfloat direction


cdef inline double node_value(const Criteria* criteria, Side side, Bounds bounds) noexcept nogil:
    return clipped(-side.gradient / (<double>side.hessian + criteria.l2), bounds)


cdef inline (double, double) gain_line(
    const Criteria* criteria, Side whole, Bounds bounds
) noexcept nogil:
    """The slope and intercept of the gain against the score."""
    cdef double l2 = criteria.l2, square = <double>whole.gradient * whole.gradient
    cdef double value = node_value(criteria, whole, bounds)
    if criteria.directions:
        return 1, -l2 * value * value
    return whole.hessian + 2 * l2, -square * l2 / ((whole.hessian + 2 * l2) * (whole.hessian + l2))


cdef double gain_of(const Criteria* criteria, const Split* split, Bounds bounds) noexcept nogil:
    cdef double slope, intercept
    slope, intercept = gain_line(criteria, split.whole, bounds)
    return slope * split.score + intercept


cdef inline Terms make_terms(const Search* search, int direction, bint is_bounded) noexcept nogil:
    cdef const Criteria* criteria = search.criteria
    cdef Side whole = search.best.whole
    cdef Terms terms
    # Shifted by 2^31, so that one signed comparison tests both ends of a range.
    terms.count_shift = splat_ints(criteria.min_leaf + INT32_MIN)
    terms.count_span = splat_ints(whole.count - 2 * criteria.min_leaf + INT32_MIN)
    terms.hessian_shift = splat_ints(criteria.min_hessian + INT32_MIN)
    terms.hessian_span = splat_ints(whole.hessian - 2 * criteria.min_hessian + INT32_MIN)
    terms.hessian, terms.l2 = splat_ints(whole.hessian), splat_floats(criteria.l2)
    terms.minus_mean = splat_floats(-whole.gradient / (whole.hessian + 2 * criteria.l2))
    if is_bounded:
        terms.gradient, terms.direction = splat_ints(whole.gradient), splat_floats(direction)
        terms.lower = splat_floats(search.bounds.lower)
        terms.upper = splat_floats(search.bounds.upper)
        terms.value = splat_floats(node_value(criteria, whole, search.bounds))
    return terms


cdef inline vfloat bounded_gain(
    const Terms* terms, vfloat gradient, vfloat hessian, vfloat* change
) noexcept nogil:
    """How far one side's loss falls from the node's value to its own."""
    change[0] = min_floats(max_floats(-gradient / hessian, terms.lower), terms.upper) - terms.value
    gradient = multiply_add(hessian, terms.value, gradient)
    return -change[0] * multiply_add(hessian, change[0], gradient + gradient)


cdef inline vfloat score_lanes(
    const Terms* terms, Run run, Py_ssize_t at, bint is_bounded
) noexcept nogil:
    """NaN where a candidate breaks a rule."""
    cdef vint gradients = load_ints(run.sums + at), hessians = load_ints(run.sums + run.plane + at)
    cdef vint counts = load_ints(run.sums + 2 * run.plane + at)
    cdef vint barred = (
        below_ints(terms.count_span, wrapping_difference(counts, terms.count_shift))
        | below_ints(terms.hessian_span, wrapping_difference(hessians, terms.hessian_shift))
    )
    cdef vfloat left = to_floats(hessians) + terms.l2
    cdef vfloat right = to_floats(wrapping_difference(terms.hessian, hessians)) + terms.l2
    cdef vfloat scores, left_change, right_change
    if is_bounded:
        scores = bounded_gain(terms, to_floats(gradients), left, &left_change) + bounded_gain(
            terms, to_floats(wrapping_difference(terms.gradient, gradients)), right, &right_change
        )
        barred |= ~at_most_floats(terms.direction * left_change, terms.direction * right_change)
    else:
        scores = multiply_add(left, terms.minus_mean, to_floats(gradients))
        scores = scores * scores / (left * right)
    return bits_float(float_bits(scores) | barred)


cdef inline float highest_of(const Search* search, Run run, bint is_bounded) noexcept nogil:
    cdef Terms terms = make_terms(search, run.direction, is_bounded)
    cdef Py_ssize_t i, last = (run.count - 1) // LANES * LANES
    cdef vint is_past = below_ints(splat_ints(run.count - 1 - last), lane_numbers())
    cdef vfloat highest = max_floats(
        bits_float(float_bits(score_lanes(&terms, run, last, is_bounded)) | is_past),
        splat_floats(0),
    )
    for i in range(last // LANES):
        highest = max_floats(score_lanes(&terms, run, i * LANES, is_bounded), highest)
    return lane_max(highest)


cdef inline float highest_score(const Search* search, Run run) noexcept nogil:
    if search.criteria.directions:
        return highest_of(search, run, True)
    return highest_of(search, run, False)


cdef Split locate(const Search* search, Run run, float score) noexcept nogil:
    """The first candidate of the run that has this score, which is the run's highest."""
    cdef bint is_bounded = search.criteria.directions != NULL
    cdef Terms terms = make_terms(search, run.direction, is_bounded)
    cdef Split split
    cdef Py_ssize_t at = -LANES
    cdef unsigned found = 0
    while not found:
        at += LANES
        found = mask_at_most(splat_floats(score), score_lanes(&terms, run, at, is_bounded))
    at += lowest_bit(found)
    split.score, split.candidate, split.whole = score, at, search.best.whole
    split.left = Side(run.sums[at], run.sums[run.plane + at], run.sums[2 * run.plane + at])
    return split


cdef void keep_better(const Binned* binned, Split* best, const Split* other) noexcept nogil:
    if other.score > best.score or (
        other.score == best.score > 0
        and binned.features[other.feature].column < binned.features[best.feature].column
    ):
        best[0] = other[0]


cdef inline Run numeric_run(
    const Search* search, Py_ssize_t number, Py_ssize_t end
) noexcept nogil:
    cdef const Criteria* criteria = search.criteria
    cdef const Feature* feature = criteria.binned.features + number
    return Run(
        search.histogram + feature.first_candidate,
        criteria.binned.candidates,
        end - feature.first_candidate,
        criteria.directions[feature.column] if criteria.directions else 0,
    )


cdef void finish_search(Search* search) noexcept nogil:
    cdef const Binned* binned = search.criteria.binned
    cdef Split split
    if not search.run_score:
        return
    cdef Run run = numeric_run(search, search.run_feature, search.run_end)
    split = locate(search, run, search.run_score)
    split.feature, search.run_score = search.run_feature, 0
    while split.candidate >= binned.features[split.feature].candidates:
        split.candidate -= binned.features[split.feature].candidates
        split.feature += 1
    keep_better(binned, &search.best, &split)


cdef inline void search_numbers(Search* search, Py_ssize_t feature, Py_ssize_t end) noexcept nogil:
    cdef float score = highest_score(search, numeric_run(search, feature, end))
    if score <= search.floor or score < search.run_score or score < search.best.score:
        return
    if score == search.run_score:
        finish_search(search)
    search.run_score, search.run_feature, search.run_end = score, feature, end


cdef Py_ssize_t order_categories(const Search* search, Run run, uint64_t* keys) noexcept nogil:
    """Sort the well-supported categories by their smoothed mean, and count them."""
    cdef uint64_t[CELLS] spare
    cdef float[CELLS] means
    cdef const int32_t* hessians = run.sums + run.plane
    cdef double least = <double>LEAST_SUPPORT * search.best.whole.hessian / search.best.whole.count
    cdef float low = INFINITY, high = -INFINITY
    cdef Py_ssize_t i, count = 0
    for i in range(run.count):
        keys[count] = i
        count += hessians[i] >= least
    for i in range(count):
        means[i] = run.sums[keys[i]] / (hessians[keys[i]] + search.criteria.smoothing)
        low, high = min(low, means[i]), max(high, means[i])
    if not low < high:
        return 0
    for i in range(count):
        keys[i] = make_key(<uint32_t>((means[i] - low) / (high - low) * (1 << 23)), keys[i])
    sort_keys(keys, spare, count)
    return count


cdef void search_categories(Search* search, Py_ssize_t number) noexcept nogil:
    """Try up to half of the ordered categories on the left, from either end."""
    cdef const Feature* feature = search.criteria.binned.features + number
    cdef Run bins = numeric_run(search, number, feature.first_candidate + feature.candidates)
    cdef uint64_t[CELLS] keys
    cdef int32_t[3 * CATEGORY_PLANE] sums
    cdef Py_ssize_t i, plane, category, count = order_categories(search, bins, keys)
    cdef Py_ssize_t half = (count + 1) // 2
    cdef Run run = Run(&sums[0], CATEGORY_PLANE, 2 * half - 1, 0)
    cdef int32_t rising, falling
    if not count:
        return
    for plane in range(3):
        rising = falling = 0
        memset(sums + plane * CATEGORY_PLANE + 2 * half, 0, LANES * sizeof(int32_t))
        for i in range(half):
            rising += bins.sums[plane * bins.plane + key_position(keys[i])]
            falling += bins.sums[plane * bins.plane + key_position(keys[count - 1 - i])]
            sums[plane * CATEGORY_PLANE + i] = rising
            sums[plane * CATEGORY_PLANE + half + i] = falling
    cdef float score = highest_score(search, run)
    if score <= search.floor or score < search.run_score or score < search.best.score:
        return
    cdef Split split = locate(search, run, score)
    split.feature = number
    memset(split.categories, 0, sizeof(split.categories))
    for i in range(split.candidate % half + 1):
        category = key_position(keys[i if split.candidate < half else count - 1 - i])
        split.categories[category // 32] |= <uint32_t>1 << category % 32
    keep_better(search.criteria.binned, &search.best, &split)


cdef void start_search(Search* search, Py_ssize_t group) noexcept nogil:
    """Read the node's totals from a group that has been counted."""
    cdef const Criteria* criteria = search.criteria
    cdef const int32_t* totals = search.histogram + criteria.binned.groups[group].totals
    cdef Py_ssize_t plane = criteria.binned.candidates
    cdef Side whole = Side(totals[0], totals[plane], totals[2 * plane])
    cdef double slope, intercept, value, noise
    search.best.whole, search.best.score, search.run_score = whole, 0, 0
    search.floor = INFINITY
    if whole.hessian // 2 >= criteria.min_hessian and whole.count // 2 >= criteria.min_leaf:
        slope, intercept = gain_line(criteria, whole, search.bounds)
        value = node_value(criteria, whole, search.bounds)
        noise = <double>NOISE_GAIN * whole.count / (whole.hessian + criteria.l2)
        search.floor = (noise * (1 + value * value) - intercept) / slope


cdef void search_group(Search* search, Py_ssize_t number) noexcept nogil:
    cdef const Binned* binned = search.criteria.binned
    cdef const Group* group = binned.groups + number
    cdef const Feature* feature
    cdef Py_ssize_t i
    if not search.floor < INFINITY:
        return
    if not (group.has_categories or search.allowed or search.criteria.directions):
        search_numbers(search, group.first_feature, group.totals)
        return
    for i in range(group.first_feature, group.end_feature):
        feature = binned.features + i
        if search.allowed and not search.allowed[feature.column]:
            continue
        if feature.is_categorical:
            search_categories(search, i)
        else:
            search_numbers(search, i, feature.first_candidate + feature.candidates)
