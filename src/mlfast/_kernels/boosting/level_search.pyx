"""The best exact split of each node on one level, by bounding and refining.

Histograms, of which a larger child's is a difference, score the splits between bins. Inside
a bin, the left side's excess over the mean moves by at most the rows' absolute deviations,
which bounds the gain. A bin whose bound reaches the best gain is walked in sorted order.
"""

from libc.math cimport fabs
from libc.stdint cimport uint16_t, uint32_t
from libc.string cimport memset

from mlfast._kernels.boosting.presort cimport ROW_MASK
from mlfast._kernels.runtime.simd_gather cimport add_pair, load_pair
from mlfast._kernels.trees.bits cimport draw
from mlfast._kernels.trees.scan cimport gain_of, merit_of


cdef struct Search:
    const Level* level
    Py_ssize_t twig
    Totals whole
    double mean
    double floor  # a gain, over the node's weight, below which no split can win
    Choice* best


cdef inline double* cells_of(const Level* level, Py_ssize_t slot, Py_ssize_t j) noexcept nogil:
    return level.histograms + slot * level.histogram + level.first_cells[j] * level.cell


cdef inline void add_cell(double* cell, const double* terms, Py_ssize_t size) noexcept nogil:
    add_pair(cell, load_pair(terms))
    if size > 2:
        add_pair(cell + 2, load_pair(terms + 2))


cdef inline void count_rows(
    const Level* level, const Twig* twig, const int32_t* features, int count, Py_ssize_t size
) noexcept nogil:
    cdef (const uint16_t*)[FEATURES_ABREAST] codes
    cdef (double*)[FEATURES_ABREAST] cells
    cdef size_t[FEATURES_ABREAST] places
    cdef double[4] terms
    cdef const double* all_terms = level.terms
    cdef const int32_t* rows = level.rows + twig.start
    cdef Py_ssize_t i, k, row = rows[0]
    for k in range(count):
        codes[k] = level.columns[features[k]].codes
        cells[k] = cells_of(level, twig.slot, features[k])
    for i in range(twig.totals.count):
        # All loads come before the stores, whose addresses they might have to wait for.
        for k in range(count):
            places[k] = codes[k][row] * size
        for k in range(size):
            terms[k] = all_terms[row * size + k]
        row = rows[i + 1]
        for k in range(count):
            add_cell(cells[k] + places[k], terms, size)


cdef inline void count_twig(
    const Level* level, const Twig* twig, const int32_t* features, Py_ssize_t count, Py_ssize_t size
) noexcept nogil:
    if count == 4:
        count_rows(level, twig, features, 4, size)
    elif count == 3:
        count_rows(level, twig, features, 3, size)
    elif count == 2:
        count_rows(level, twig, features, 2, size)
    else:
        count_rows(level, twig, features, 1, size)


cdef void count_uncommon(const Level* level, Py_ssize_t j, double** cells) noexcept nogil:
    """Visit only the rows outside the common bin. `cells` is by twig, and never NULL."""
    cdef const Sorted* column = level.columns + j
    cdef const int64_t* twig_of = level.twig_of
    cdef const double* terms = level.terms
    cdef Py_ssize_t code, at, row, twig, size = level.cell, first = level.first - 1
    for code in range(column.bins):
        if code != column.common:
            for at in range(column.starts[code], column.starts[code + 1]):
                row = column.order[at] & ROW_MASK
                twig = max(twig_of[row] - first, 0)
                add_cell(cells[twig] + code * size, terms + row * size, size)


cdef void fill_common(const Level* level, const Twig* twig, Py_ssize_t j) noexcept nogil:
    cdef const Sorted* column = level.columns + j
    cdef double* cells = cells_of(level, twig.slot, j)
    cdef Totals others = Totals(0, 0, 0)
    cdef Py_ssize_t code
    for code in range(column.bins):
        take_cell(&others, cells + code * level.cell, level.count_limit, level.cell)
    cells += column.common * level.cell
    cells[0], cells[1] = twig.totals.sum - others.sum, twig.totals.count - others.count
    if level.cell > 2:
        cells[2] = twig.totals.weight - others.weight


cdef void make_histograms(
    const Level* level, const int32_t* features, Py_ssize_t count, double** cells
) noexcept nogil:
    cdef bint has_common = level.columns[features[0]].common >= 0
    cdef const Twig* twig
    cdef double* inherited
    cdef const double* counted
    cdef Py_ssize_t i, k, j, number, size
    for number in range(level.first, level.end):
        twig = level.twigs + number
        for k in range(count if twig.is_counted else 0):
            size = level.columns[features[k]].bins * level.cell * sizeof(double)
            memset(cells_of(level, twig.slot, features[k]), 0, size)
        if twig.is_counted and not has_common:
            if level.cell == 2:
                count_twig(level, twig, features, count, 2)
            else:
                count_twig(level, twig, features, count, 4)
    for k in range(count):
        j = features[k]
        if has_common:
            # Slot 0 is for waste.
            cells[0] = cells_of(level, 0, j)
            for number in range(level.first, level.end):
                twig = level.twigs + number
                cells[number - level.first + 1] = cells_of(level, twig.is_counted * twig.slot, j)
            count_uncommon(level, j, cells)
            for number in range(level.first, level.end):
                if level.twigs[number].is_counted:
                    fill_common(level, level.twigs + number, j)
        for number in range(level.first, level.end):
            twig = level.twigs + number
            if twig.sibling >= 0:
                inherited = cells_of(level, twig.slot, j)
                counted = cells_of(level, level.twigs[twig.sibling].slot, j)
                for i in range(level.columns[j].bins * level.cell):
                    inherited[i] -= counted[i]


cdef inline int64_t take_cell(
    Totals* side, const double* cell, int64_t count_limit, Py_ssize_t size
) noexcept nogil:
    cdef int64_t count = <int64_t>cell[1] & (count_limit - 1)
    side.sum += cell[0]
    side.weight += cell[2] if size > 2 else count
    side.count += count
    return count


cdef void offer(Search* search, Totals left, int feature, int code, int position) noexcept nogil:
    cdef Totals whole = search.whole
    cdef double right = whole.weight - left.weight
    if (
        min(left.count, whole.count - left.count) < search.level.min_leaf
        or min(left.weight, right) < search.level.min_weight
    ):
        return
    cdef double excess = left.sum * right - (whole.sum - left.sum) * left.weight
    cdef Choice choice = Choice(0, feature, code, position, left)
    choice.merit = merit_of(
        excess * excess / (left.weight * right * whole.weight),
        draw(search.level.twigs[search.twig].seed, feature),
    )
    if outranks(&choice, search.best):
        search.best[0], search.floor = choice, floor_of(&choice, whole)


cdef inline double floor_of(const Choice* choice, Totals whole) noexcept nogil:
    return gain_of(choice.merit) / whole.weight * (1 - 1e-6)


cdef void refine(Search* search, const Opening* opening, int32_t* positions) noexcept nogil:
    cdef const Level* level = search.level
    cdef const Sorted* column = level.columns + opening.feature
    cdef const uint32_t* order = column.order
    cdef const int64_t* twig_of = level.twig_of
    cdef Py_ssize_t i, at, row, found = 0, twig = search.twig, end = column.starts[opening.bin + 1]
    cdef uint32_t is_new = 0, is_own
    cdef Totals left = opening.left
    cdef double excess
    # The top bit of each position tells whether its value differs from the last one's.
    for at in range(column.starts[opening.bin], end):
        is_new |= order[at] & ~<uint32_t>ROW_MASK
        is_own = twig_of[order[at] & ROW_MASK] == twig
        positions[found] = at | is_new
        found += is_own
        is_new &= is_own - 1
    for i in range(found - 1):
        row = order[positions[i] & ROW_MASK] & ROW_MASK
        take_cell(&left, level.terms + row * level.cell, level.count_limit, level.cell)
        excess = fabs(left.sum - search.mean * left.weight) + 4
        if excess * excess >= search.floor * left.weight * (search.whole.weight - left.weight):
            if positions[i + 1] < 0:
                offer(search, left, opening.feature, opening.bin, positions[i + 1] & ROW_MASK)


cdef inline Search start_search(const Level* level, Py_ssize_t twig, Notes* notes) noexcept nogil:
    cdef Totals whole = level.twigs[twig].totals
    cdef Choice* best = notes.choices + twig - level.first
    return Search(level, twig, whole, whole.sum / whole.weight, floor_of(best, whole), best)


cdef void refine_openings(
    const Level* level, const Opening* openings, Py_ssize_t count, Notes* notes
) noexcept nogil:
    cdef Search search
    cdef Py_ssize_t i
    search.twig = -1
    for i in range(count):
        if openings[i].twig != search.twig:
            search = start_search(level, openings[i].twig, notes)
        if openings[i].bound >= search.floor:
            refine(&search, openings + i, notes.scratch)


cdef inline void scan_bins(
    Search* search, int feature, Py_ssize_t size, Notes* notes
) noexcept nogil:
    """Each excess is taken to be four units larger, which covers its rounding."""
    cdef const Level* level = search.level
    cdef const Sorted* column = level.columns + feature
    cdef const double* cells = cells_of(level, level.twigs[search.twig].slot, feature)
    cdef Totals before, left = Totals(0, 0, 0)
    cdef double mean = search.mean, whole = search.whole.weight, floor = search.floor
    cdef double least = max(level.min_weight, 1.0 if size > 2 else level.min_leaf)
    cdef double excess = 0, earlier, reach, spread, narrowest = 0
    least *= whole - least
    cdef int64_t count, count_limit = level.count_limit
    cdef Py_ssize_t code
    spread = least
    for code in range(column.bins):
        before, earlier, narrowest = left, excess, spread
        count = take_cell(&left, cells + code * size, count_limit, size)
        excess = left.sum - mean * left.weight
        spread = max(left.weight * (whole - left.weight), least)
        narrowest = min(narrowest, spread)
        reach = (
            fabs(excess + earlier) + cells[code * size + 1]
            + fabs(mean) * (left.weight - before.weight)
        )
        reach = max(0.5 * reach, fabs(excess)) + 4
        if (reach * reach >= floor * narrowest) & (count > 0):
            if (fabs(excess) + 4) * (fabs(excess) + 4) >= floor * spread:
                offer(search, left, feature, code, column.starts[code + 1])
            if count > 1 and column.is_mixed[code]:
                notes.openings[notes.open] = Opening(
                    reach * reach / narrowest, before, search.twig, feature, code
                )
                notes.open += 1
                if notes.open == MOST_OPENINGS:
                    refine_openings(level, notes.openings, notes.open, notes)
                    notes.open, search.floor = 0, floor_of(search.best, search.whole)
            floor = search.floor


cdef void search_features(
    const Level* level, const int32_t* features, Py_ssize_t count, Notes* notes
) noexcept nogil:
    cdef Search search
    cdef Py_ssize_t k, number
    make_histograms(level, features, count, <double**>notes.scratch)
    for number in range(level.first, level.end):
        search = start_search(level, number, notes)
        for k in range(count if level.twigs[number].is_searched else 0):
            if level.cell == 2:
                scan_bins(&search, features[k], 2, notes)
            else:
                scan_bins(&search, features[k], 4, notes)
