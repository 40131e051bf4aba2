"""Growing one tree on histograms, best leaf first.

Each split counts only its smaller child. The larger one inherits the parent's histogram,
less that of its sibling.
"""

from libc.math cimport INFINITY, ceil
from libc.stdlib cimport realloc
from libc.string cimport memcpy, memset

from mlfast._kernels.boosting.carry cimport keep_root, may_carry, recall_root
from mlfast._kernels.boosting.crew cimport close_ledger, cut_rows, examine, open_ledger
from mlfast._kernels.boosting.histogram cimport Rounding, Selection, plan_rounding
from mlfast._kernels.boosting.matrix cimport CELLS, Binned, Feature
from mlfast._kernels.boosting.partition cimport Cut, Segment
from mlfast._kernels.boosting.splits cimport Criteria, Search, Side, children_bounds, gain_of
from mlfast._kernels.trees.bits cimport as_fraction, draw

cdef enum:
    LISTED_SHARE = 16  # a leaf with a smaller part of the rows reads its list
    CATEGORY_SMOOTHING = 10
    SEARCHED_QUEUE = 1024  # the longest in which the worst leaf is looked for


cdef struct Growth:
    Crew* crew
    const Rules* rules
    Sprout* sprout
    Rounding rounding
    Criteria criteria
    uint64_t seed


cdef int make_room(Sprout* sprout) noexcept nogil:
    cdef void* moved
    if sprout.count + 2 <= sprout.room:
        return 0
    sprout.room = 2 * sprout.room + 64
    moved = realloc(sprout.buds, sprout.room * sizeof(Bud))
    if moved:
        sprout.buds = <Bud*>moved
        moved = realloc(sprout.queue, sprout.room * sizeof(int32_t))
    if moved:
        sprout.queue = <int32_t*>moved
    return 0 if moved else -1


cdef inline bint precedes(const Sprout* sprout, int32_t one, int32_t other) noexcept nogil:
    cdef double first = sprout.buds[one].priority, second = sprout.buds[other].priority
    return first > second or (first == second and one < other)


cdef void sift_up(Sprout* sprout, Py_ssize_t at, int32_t bud) noexcept nogil:
    while at and precedes(sprout, bud, sprout.queue[(at - 1) // 2]):
        sprout.queue[at] = sprout.queue[(at - 1) // 2]
        at = (at - 1) // 2
    sprout.queue[at] = bud


cdef int32_t dequeue(Sprout* sprout) noexcept nogil:
    cdef int32_t* queue = sprout.queue
    cdef int32_t first = queue[0], last = queue[sprout.waiting - 1]
    cdef Py_ssize_t child = 1, at = 0
    sprout.waiting -= 1
    while child < sprout.waiting:
        child += child + 1 < sprout.waiting and precedes(sprout, queue[child + 1], queue[child])
        if precedes(sprout, last, queue[child]):
            break
        queue[at] = queue[child]
        at, child = child, 2 * child + 1
    queue[at] = last
    return first


cdef void drop_hopeless(Growth* growth) noexcept nogil:
    """Close the leaves that rank below the splits that are left, which halves the histograms."""
    cdef Sprout* sprout = growth.sprout
    cdef Py_ssize_t i, worst, splits = growth.rules.max_leaves - (sprout.count + 1) // 2
    while splits < sprout.waiting <= SEARCHED_QUEUE:
        sprout.waiting -= 1
        worst = sprout.waiting
        for i in range((sprout.waiting + 1) // 2, sprout.waiting):
            if precedes(sprout, sprout.queue[worst], sprout.queue[i]):
                worst = i
        close_ledger(growth.crew, sprout.buds[sprout.queue[worst]].ledger)
        if worst < sprout.waiting:
            sift_up(sprout, worst, sprout.queue[sprout.waiting])


cdef inline Py_ssize_t column_of(const Growth* growth, Py_ssize_t bud) noexcept nogil:
    return growth.crew.binned.features[growth.sprout.buds[bud].split.feature].column


cdef void allow_interactions(const Growth* growth, Py_ssize_t bud, uint8_t* out) noexcept nogil:
    cdef const Rules* rules = growth.rules
    cdef const Bud* buds = growth.sprout.buds
    cdef const uint8_t* members
    cdef Py_ssize_t j, club, on_path = 0, above = buds[bud].parent, width = growth.crew.binned.width
    memset(out, 0, width)
    if not rules.club_count:
        while above >= 0:
            on_path += not out[column_of(growth, above)]
            out[column_of(growth, above)], above = True, buds[above].parent
        if not rules.path_columns or on_path < rules.path_columns:
            memset(out, True, width)
    for club in range(rules.club_count):
        members, above = rules.clubs + club * width, buds[bud].parent
        while above >= 0 and members[column_of(growth, above)]:
            above = buds[above].parent
        for j in range(width if above < 0 else 0):
            out[j] |= members[j]


cdef Search plan_search(const Growth* growth, Py_ssize_t bud, Py_ssize_t side) noexcept nogil:
    cdef const Rules* rules = growth.rules
    cdef Py_ssize_t j, wanted, left = 0, width = growth.crew.binned.width
    cdef uint8_t* allowed = growth.crew.allowed + side * width
    cdef uint64_t seed = draw(growth.seed, bud)
    cdef Search search
    search.criteria, search.bounds = &growth.criteria, growth.sprout.buds[bud].bounds
    search.histogram, search.allowed = growth.sprout.buds[bud].ledger.histogram, NULL
    if rules.path_columns or rules.club_count or rules.feature_share < 1:
        search.allowed = allowed
        allow_interactions(growth, bud, allowed)
    if rules.feature_share < 1:
        for j in range(width):
            left += allowed[j]
        wanted = <Py_ssize_t>ceil(rules.feature_share * left)
        for j in range(width):
            if allowed[j]:
                allowed[j] = as_fraction(draw(seed, j)) * left < wanted
                wanted -= allowed[j]
                left -= 1
    return search


cdef void queue_or_close(Growth* growth, Py_ssize_t number, const Search* search) noexcept nogil:
    cdef Bud* bud = growth.sprout.buds + number
    if not search or not search.best.score:
        if not growth.sprout.keeps_ledgers:
            close_ledger(growth.crew, bud.ledger)
        return
    bud.split, bud.priority = search.best, -bud.count
    if growth.rules.is_best_first:
        bud.priority = gain_of(&growth.criteria, &bud.split, bud.bounds)
    sift_up(growth.sprout, growth.sprout.waiting, number)
    growth.sprout.waiting += 1


cdef void list_left_codes(const Feature* feature, Split* split) noexcept nogil:
    """Missing values that the fit never saw go to the larger child."""
    cdef Py_ssize_t word, missing = feature.edges + 1, codes = split.candidate % missing + 1
    cdef bint missing_left = 2 * <Py_ssize_t>split.left.count > split.whole.count
    if not feature.is_categorical:
        for word in range(8):
            split.categories[word] = (1ULL << min(max(codes - 32 * word, 0), 32)) - 1
    if feature.has_missing:
        missing_left = not feature.is_categorical and split.candidate >= missing
    split.categories[missing // 32] |= <uint32_t>missing_left << missing % 32


cdef void aim_cut(Crew* crew, const Split* split, bint left_moves, Cut* cut) noexcept nogil:
    cdef const Binned* binned = crew.binned
    cdef const Feature* feature = binned.features + split.feature
    cdef const uint8_t* table
    cdef Py_ssize_t i, j = feature.column
    memcpy(cut.moving, split.categories, sizeof(cut.moving))
    if feature.table >= 0:
        memset(cut.moving, 0, sizeof(cut.moving))
        table = binned.tables + <Py_ssize_t>feature.table * CELLS
        for i in range(CELLS):
            cut.moving[i // 32] |= <uint32_t>holds(split.categories, table[i]) << i % 32
    for i in range(0 if left_moves else 8):
        cut.moving[i] = ~cut.moving[i]
    if feature.group < binned.dense_groups:
        cut.line = binned.lines + binned.groups[feature.group].line * binned.line_stride
        return
    cut.line = crew.sparse_line
    memset(crew.sparse_line, feature.common, binned.total)
    for i in range(binned.column_starts[j], binned.column_starts[j + 1]):
        crew.sparse_line[binned.column_rows[i]] = binned.column_codes[i]


cdef inline bint may_split(const Growth* growth, const Bud* bud) noexcept nogil:
    return (
        (growth.sprout.count + 1) // 2 < growth.rules.max_leaves
        and bud.depth < growth.rules.max_depth
        and bud.count >= 2 * growth.rules.min_leaf
    )


cdef void add_children(Growth* growth, int32_t number) noexcept nogil:
    cdef Bud* parent = growth.sprout.buds + number
    cdef Bud* children = growth.sprout.buds + growth.sprout.count
    cdef Side left = parent.split.left, whole = parent.split.whole
    cdef double l2 = growth.criteria.l2
    cdef Py_ssize_t side
    parent.left = growth.sprout.count
    growth.sprout.count += 2
    for side in range(2):
        children[side].parent, children[side].left = number, 0
        children[side].depth = parent.depth + 1
        children[side].count = whole.count - left.count if side else left.count
    children[0].bounds, children[1].bounds = children_bounds(
        parent.bounds,
        growth.rules.directions[column_of(growth, number)] if growth.rules.directions else 0,
        -left.gradient / (left.hessian + l2),
        (<double>left.gradient - whole.gradient) / (whole.hessian - left.hessian + l2),
    )


cdef int split_leaf(Growth* growth, int32_t number) noexcept nogil:
    cdef Crew* crew = growth.crew
    cdef Bud* buds = growth.sprout.buds
    cdef Bud* parent = buds + number
    cdef Py_ssize_t few = crew.binned.count // LISTED_SHARE
    cdef Search first, second
    cdef Cut cut
    add_children(growth, number)
    cdef bint left_moves = buds[parent.left].count < buds[parent.left + 1].count
    cdef Bud* smaller = buds + parent.left + (not left_moves)
    cdef Bud* larger = buds + parent.left + left_moves
    smaller.leaf, smaller.ledger = growth.sprout.count // 2, open_ledger(crew)
    larger.leaf, larger.ledger = parent.leaf, parent.ledger
    if not smaller.ledger:
        return -1

    list_left_codes(crew.binned.features + parent.split.feature, &parent.split)
    aim_cut(crew, &parent.split, left_moves, &cut)
    cut.blocks, cut.order = &crew.blocks, crew.order
    cut.marks, cut.numbers = crew.marks, crew.numbers
    cut.leaf, cut.new_leaf = larger.leaf, smaller.leaf
    cut.larger, cut.smaller = larger.ledger.segments, smaller.ledger.segments
    cut.reads_list = parent.is_listed and (parent.count < few or not crew.marks)
    smaller.is_listed = cut.lists_smaller = growth.sprout.keeps_ledgers or may_split(growth, larger)
    larger.is_listed = cut.lists_larger = cut.reads_list or larger.count < few
    cut.is_thin = 2 * smaller.count < few
    if cut_rows(crew, &cut, parent.count):
        return 1

    cdef bint wanted = may_split(growth, smaller)
    if cut.lists_smaller:
        first = plan_search(growth, smaller - buds, 0)
        second = plan_search(growth, larger - buds, 1)
        if examine(
            crew,
            &growth.rounding,
            Selection(crew.order, smaller.ledger.segments, crew.blocks.training),
            smaller.count,
            &first,
            wanted,
            &second,
        ):
            return 1
    queue_or_close(growth, smaller - buds, &first if wanted else NULL)
    queue_or_close(growth, larger - buds, &second if may_split(growth, larger) else NULL)
    return 0


cdef int plant(Growth* growth) noexcept nogil:
    cdef Crew* crew = growth.crew
    cdef const Binned* binned = crew.binned
    cdef Bud* root = growth.sprout.buds
    cdef Py_ssize_t row
    cdef Search search
    growth.sprout.count = 1
    memset(root, 0, sizeof(Bud))
    root.parent, root.count, root.bounds = -1, binned.count, Bounds(-INFINITY, INFINITY)
    root.ledger, root.is_listed = open_ledger(crew), not crew.marks
    if not root.ledger:
        return -1
    memcpy(root.ledger.segments, crew.blocks.whole, crew.blocks.count * sizeof(Segment))
    if crew.marks:
        memset(crew.marks, 0, binned.total)
    else:
        for row in range(binned.total):
            crew.order[row], crew.numbers[row] = row, 0
    search = plan_search(growth, 0, 0)
    cdef double scale = growth.rounding.gradient_scale
    cdef bint is_recalled = growth.sprout.keeps_ledgers and recall_root(crew, scale, root.ledger)
    if examine(
        crew,
        &growth.rounding,
        Selection(NULL, crew.blocks.whole, crew.blocks.training),
        0 if is_recalled else binned.count,
        &search,
        may_split(growth, root),
        NULL,
    ):
        return 1
    if growth.sprout.keeps_ledgers and not is_recalled:
        keep_root(crew, scale, root.ledger)
    queue_or_close(growth, 0, &search)
    return 0


cdef int grow(
    Crew* crew, const Rules* rules, const Aim* aim, Py_ssize_t tree, Sprout* sprout
) noexcept nogil:
    cdef Py_ssize_t output = tree % aim.outputs
    cdef Growth growth
    growth.crew, growth.rules, growth.sprout = crew, rules, sprout
    growth.seed = draw(rules.seed, tree)
    # The rounding ignores the seed, so a fit that draws nothing is the same every time.
    growth.rounding = plan_rounding(aim, output, draw(0, tree))
    sprout.keeps_ledgers = may_carry(crew, aim, &growth.rounding, rules.min_leaf)
    cdef double unit = growth.rounding.hessian_scale * aim.hessian_unit
    growth.criteria = Criteria(
        crew.binned,
        rules.directions,
        min(rules.l2 * unit, 1e18),
        min(CATEGORY_SMOOTHING * unit, 1e18),
        <int32_t>min(ceil(rules.min_hessian * unit) + (not rules.min_hessian * unit), 2.0**30),
        rules.min_leaf,
    )
    cdef int status = make_room(sprout) or plant(&growth)
    while not status and sprout.waiting and (sprout.count + 1) // 2 < rules.max_leaves:
        status = make_room(sprout) or split_leaf(&growth, dequeue(sprout))
        if not sprout.keeps_ledgers:
            drop_hopeless(&growth)
    while sprout.waiting and not sprout.keeps_ledgers:
        sprout.waiting -= 1
        close_ledger(crew, sprout.buds[sprout.queue[sprout.waiting]].ledger)
    return status
