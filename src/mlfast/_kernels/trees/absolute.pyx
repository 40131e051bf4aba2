"""Absolute error: the error around the median of every prefix and suffix of the rows.

Rows are linked in order of their targets, and unlinked in order of the feature. With
even weights the median then moves a step or two each time, so a scan is linear. With
uneven ones it could move far, so a Fenwick tree finds it in logarithmic time.
"""

from libc.stdint cimport int32_t

from mlfast._kernels.runtime.simd cimport bit_length
from mlfast._kernels.trees.keys cimport key_position, key_rank, make_key, sort_keys
from mlfast._kernels.trees.ranking cimport MISSING
from mlfast._kernels.trees.scan cimport (
    feature_draw, is_large_enough, keeps_direction, merit_of, offer
)
from mlfast._kernels.trees.state cimport Problem, Sample, sample_target, sample_weight

cdef enum:
    EVEN_WEIGHT_RATIO = 32


cdef struct Mass:
    double weight
    double moment  # weight times target


cdef struct Item:
    double weight
    double target  # less the node's median


cdef struct Link:
    int32_t previous
    int32_t next


cdef struct Remainder:
    double error
    double median


# One output's rows by target, counted from 1.
cdef struct Order:
    Item* items
    int32_t* places  # of each row among the items
    double median
    bint is_even


cdef struct Medians:
    Order* orders
    Link* links
    Mass* fenwick
    Remainder* suffixes  # of the rows from each position on
    Remainder* prefixes  # of the rows before each position, counted from the end


cdef Py_ssize_t median_bytes(Py_ssize_t count, Py_ssize_t outputs) noexcept nogil:
    cdef Py_ssize_t shared = sizeof(Link) + sizeof(Mass) + 2 * sizeof(Remainder)
    cdef Py_ssize_t each = sizeof(Order) + (count + 2) * (sizeof(Item) + 4)
    return sizeof(Medians) + (count + 2) * shared + outputs * each


cdef Medians* lay_out(Search* search) noexcept nogil:
    cdef Medians* medians = <Medians*>search.medians
    cdef Py_ssize_t k, size = search.count + 2, outputs = search.problem.outputs
    medians.orders = <Order*>(medians + 1)
    medians.links = <Link*>(medians.orders + outputs)
    medians.fenwick = <Mass*>(medians.links + size)
    medians.suffixes = <Remainder*>(medians.fenwick + size)
    medians.prefixes = medians.suffixes + size
    cdef Item* items = <Item*>(medians.prefixes + size)
    for k in range(outputs):
        medians.orders[k].items = items + k * size
        medians.orders[k].places = <int32_t*>(items + outputs * size) + k * size
    return medians


cdef inline double median_at(
    const Item* item, const Item* following, double below, double total
) noexcept nogil:
    """With exactly half the weight up to an item, the median lies midway after it."""
    if following and below + item.weight <= 0.5 * total * (1 + 1e-15):
        return 0.5 * item.target + 0.5 * following.target
    return item.target


cdef void order_output(Search* search, Order* order, Py_ssize_t output) noexcept nogil:
    cdef const Problem* problem = search.problem
    cdef const Sample* sample
    cdef Item* items = order.items
    cdef Py_ssize_t i, at = 1, count = search.count
    cdef double total = 0, below = 0, lightest, heaviest = 0
    for i in range(count):
        search.keys[i] = make_key(
            problem.target_ranks[search.samples[i].row * problem.outputs + output], i
        )
    sort_keys(search.keys, search.spare_keys, count)
    for i in range(1, count + 1):
        order.places[key_position(search.keys[i - 1])] = i
        sample = search.samples + key_position(search.keys[i - 1])
        items[i].weight = sample_weight(search.sapling, sample)
        items[i].target = sample_target(problem, sample, output)
        total += items[i].weight
    while at < count and below + items[at].weight < 0.5 * total * (1 - 1e-15):
        below += items[at].weight
        at += 1
    order.median = median_at(
        items + at, items + at + 1 if at < count else NULL, below, total
    )
    lightest = total
    for i in range(1, count + 1):
        items[i].target -= order.median
        lightest = min(lightest, items[i].weight)
        heaviest = max(heaviest, items[i].weight)
    order.is_even = heaviest <= EVEN_WEIGHT_RATIO * lightest


cdef void order_targets(Search* search) noexcept nogil:
    cdef Medians* medians = lay_out(search)
    cdef Py_ssize_t output
    for output in range(search.problem.outputs):
        order_output(search, medians.orders + output, output)


cdef double node_median(const Search* search, Py_ssize_t output) noexcept nogil:
    return (<Medians*>search.medians).orders[output].median


cdef inline void add(Mass* mass, const Item* item, double sign) noexcept nogil:
    mass.weight += sign * item.weight
    mass.moment += sign * item.weight * item.target


cdef void build_fenwick(Mass* tree, const Item* items, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, parent
    for i in range(1, count + 1):
        tree[i] = Mass(items[i].weight, items[i].weight * items[i].target)
    for i in range(1, count + 1):
        parent = i + (i & -i)
        if parent <= count:
            tree[parent].weight += tree[i].weight
            tree[parent].moment += tree[i].moment


cdef inline Py_ssize_t descend_fenwick(
    const Mass* tree, Py_ssize_t count, double half, Mass* below_out
) noexcept nogil:
    """The first item at which the weight reaches `half`."""
    cdef Py_ssize_t at = 0, step = <Py_ssize_t>1 << (bit_length(count) - 1)
    cdef Mass below = Mass(0, 0)
    while step:
        if at + step < count and below.weight + tree[at + step].weight < half:
            at += step
            below.weight += tree[at].weight
            below.moment += tree[at].moment
        step >>= 1
    below_out[0] = below
    return at + 1


cdef void add_remainders(
    const Medians* medians,
    const Order* order,
    const uint64_t* keys,
    Py_ssize_t step,
    Py_ssize_t count,
    Remainder* out,
) noexcept nogil:
    """Add to `out[i]` the error of the rows that are left when i keys are removed."""
    cdef const Item* items = order.items
    cdef const Item* following
    cdef Link* links = medians.links
    cdef Mass total = Mass(0, 0), below = Mass(0, 0)
    cdef Py_ssize_t i, gone, at = 1
    for i in range(1, count + 1):
        links[i] = Link(i - 1, i + 1)
        add(&total, items + i, 1)
    if not order.is_even:
        build_fenwick(medians.fenwick, items, count)
    for i in range(count):
        if order.is_even:
            while at > count or (
                below.weight >= 0.5 * total.weight and links[at].previous
            ):
                at = links[at].previous
                add(&below, items + at, -1)
            while (
                below.weight + items[at].weight < 0.5 * total.weight
                and links[at].next <= count
            ):
                add(&below, items + at, 1)
                at = links[at].next
        else:
            at = descend_fenwick(medians.fenwick, count, 0.5 * total.weight, &below)
        out[i].error += (total.moment - 2 * below.moment) - items[at].target * (
            total.weight - 2 * below.weight
        )
        following = items + links[at].next if links[at].next <= count else NULL
        out[i].median = median_at(items + at, following, below.weight, total.weight)

        gone = order.places[key_position(keys[i * step])]
        add(&total, items + gone, -1)
        add(&below, items + gone, -<double>(gone < at))
        links[links[gone].previous].next = links[gone].next
        links[links[gone].next].previous = links[gone].previous
        if gone == at:
            at = links[at].next
        while not order.is_even and gone <= count:
            add(
                medians.fenwick + gone,
                items + order.places[key_position(keys[i * step])],
                -1,
            )
            gone += gone & -gone


cdef void scan_absolute(
    Search* search, const uint64_t* keys, Split* split
) noexcept nogil:
    cdef const Medians* medians = <Medians*>search.medians
    cdef const Order* order
    cdef const Remainder* left
    cdef const Remainder* right
    cdef Py_ssize_t i, output, count = search.count
    cdef double gain, left_weight = 0
    for i in range(count):
        medians.suffixes[i].error = medians.prefixes[i].error = 0
    for output in range(search.problem.outputs):
        order = medians.orders + output
        add_remainders(medians, order, keys, 1, count, medians.suffixes)
        add_remainders(medians, order, keys + count - 1, -1, count, medians.prefixes)
    for i in range(1, count):
        left_weight += search.terms[key_position(keys[i - 1]) * search.term_count]
        left, right = medians.prefixes + count - i, medians.suffixes + i
        gain = medians.suffixes[0].error - left.error - right.error
        gain = gain if gain > 0 else 0
        split.rank = key_rank(keys[i - 1])
        if gain < search.floor or not key_rank(keys[i]) != split.rank != MISSING:
            continue
        if is_large_enough(search, left_weight, i) and (
            not search.problem.directions
            or keeps_direction(
                search, split, order.median + left.median, order.median + right.median
            )
        ):
            split.merit = merit_of(gain, feature_draw(search, split.feature))
            offer(search, split)
