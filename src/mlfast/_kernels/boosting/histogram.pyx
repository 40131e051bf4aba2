"""Counting rows into histograms, with one 64-bit addition for each row and group.

A word holds a gradient in 26 bits, a Hessian in 24 and a count in 14. The first two are
rounded up or down at random, without bias, by a hash of the row. Their scale follows their
mean and not their maximum, so a few huge values cost the others no precision. The cells are
emptied into the histogram whenever the next row could overflow a field.
"""

from libc.math cimport floor
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy, memset

from mlfast._kernels.boosting.losses cimport Magnitudes
from mlfast._kernels.boosting.matrix cimport (
    CELL_STRIDE, CELLS, SLAB_GROUPS, Feature, Group, Spread, slab_codes, slab_stride
)
from mlfast._kernels.runtime.mlfast_pool cimport block_count, stopping
from mlfast._kernels.runtime.simd cimport (
    LANES, bits_float, load_ints, max_ints, multiply_add, prefetch, round_to_ints,
    splat_floats, splat_ints, store_ints, to_floats, vfloat, vint
)
from mlfast._kernels.runtime.simd_bytes cimport (
    load_eight, load_evens, load_odds, next_two_bytes, shift_down, store_paired, wrapping_product
)
from mlfast._kernels.runtime.simd_gather cimport shift_and_add

cdef enum:
    COUNT_BITS = 14
    HESSIAN_BITS = 24
    GRADIENT_SHIFT = COUNT_BITS + HESSIAN_BITS
    GRADIENT_LIMIT = 1 << (63 - GRADIENT_SHIFT)
    MEAN_GRADIENT = 1800  # so that all three fields fill at about the same pace
    ROW_LIMIT = 1 << 21  # of what `round_to_ints` takes
    CHUNK = 2048
    AHEAD = 32  # rows that are prefetched
    PASS_GROUPS = 16  # whose cells fill the first-level cache


cdef struct Load:
    int64_t gradient
    int64_t magnitude  # of the gradients
    int64_t hessian
    int64_t count


cdef struct Pass:
    const uint8_t* codes
    Py_ssize_t stride
    const int32_t* rows
    const uint64_t* words
    Py_ssize_t count
    uint64_t* cells


cdef struct Chunk:
    int32_t[CHUNK + AHEAD + LANES] rows
    uint64_t[CHUNK + LANES] words
    Load load


cdef Rounding plan_rounding(const Aim* aim, Py_ssize_t output, uint32_t key) noexcept nogil:
    cdef const float* pairs = <const float*>aim.pairs + 2 * output * aim.stride
    cdef Magnitudes sizes = aim.magnitudes[output]
    cdef double total = min(max(<double>MEAN_GRADIENT * aim.count, 0.9 * GRADIENT_LIMIT), 2.0**30)
    cdef double gradient_scale = min(
        total / sizes.gradient_sum, ROW_LIMIT / sizes.gradient_most, 1e30
    )
    cdef double hessian_scale = min(
        total / 2 / sizes.hessian_sum, ROW_LIMIT / sizes.hessian_most, 1e30
    )
    if hessian_scale > 8:
        hessian_scale = floor(hessian_scale)  # so that Hessians of one stay exact
    return Rounding(pairs, aim.is_flat, gradient_scale, hessian_scale, key)


cdef inline vfloat dither(vint hashes) noexcept nogil:
    """Uniform in (-1/2, 1/2)."""
    return (to_floats(hashes >> 20) + <float>0.5) * <float>(1.0 / 4096)


cdef inline int64_t total_of(vint values) noexcept nogil:
    cdef int32_t[LANES] lanes
    cdef int64_t total = 0
    cdef int i
    store_ints(lanes, values)
    for i in range(LANES):
        total += lanes[i]
    return total


cdef void round_pairs(const Rounding* rounding, Chunk* chunk, Py_ssize_t count) noexcept nogil:
    """Turn the chunk's words from pairs of floats into packed integers."""
    cdef vfloat gradient_scale = splat_floats(rounding.gradient_scale)
    cdef vfloat hessian_scale = splat_floats(rounding.hessian_scale)
    cdef vint key = splat_ints(rounding.key), zero = splat_ints(0)
    cdef vint hashes, gradients, hessians
    cdef vint gradient_sum = zero, magnitude_sum = zero, hessian_sum = zero
    cdef int32_t* words
    cdef Py_ssize_t i
    memset(chunk.words + count, 0, LANES * sizeof(uint64_t))
    memset(chunk.rows + count, 0, (AHEAD + LANES) * sizeof(int32_t))
    for i in range(block_count(count, LANES)):
        words = <int32_t*>(chunk.words + i * LANES)
        hashes = wrapping_product(load_ints(chunk.rows + i * LANES) ^ key, 0x9E3779B1U)
        hashes = wrapping_product(hashes ^ shift_down(hashes, 15), 0x85EBCA6BU)
        gradients = round_to_ints(
            multiply_add(bits_float(load_evens(words)), gradient_scale, dither(hashes))
        )
        hessians = round_to_ints(
            multiply_add(
                bits_float(load_odds(words)),
                hessian_scale,
                dither(shift_and_add(hashes, 12, zero)),
            )
        )
        gradient_sum += gradients
        magnitude_sum += max_ints(gradients, -gradients)
        hessian_sum += hessians
        store_paired(
            words,
            shift_and_add(hessians, COUNT_BITS, splat_ints(1)),
            shift_and_add(gradients, GRADIENT_SHIFT - 32, hessians >> (32 - COUNT_BITS)),
        )
    chunk.load = Load(total_of(gradient_sum), total_of(magnitude_sum), total_of(hessian_sum), count)


cdef inline void add_rows(Pass work, Py_ssize_t groups) noexcept nogil:
    """Load each row before the stores of the one before, which it might else wait for."""
    cdef const uint8_t* row = work.codes + work.rows[0] * work.stride
    cdef uint64_t low, high, word, next_low = load_eight(row), next_high = load_eight(row + 8)
    cdef Py_ssize_t i, j
    row = work.codes + work.rows[1] * work.stride
    for i in range(work.count):
        prefetch(work.codes + work.rows[i + AHEAD] * work.stride)
        low, high, word = next_low, next_high, work.words[i]
        next_low, next_high = load_eight(row), load_eight(row + 8)
        row = work.codes + work.rows[i + 2] * work.stride
        for j in range(groups):
            if j % 2 == 0:
                low = next_two_bytes(high if j == 8 else low, j % 8 != 0)
            work.cells[j * CELL_STRIDE + (low >> j % 2 * 8 & 255)] += word


cdef inline void add_rows_near(Pass work, Py_ssize_t groups, Py_ssize_t least) noexcept nogil:
    if groups == least:
        add_rows(work, least)
    elif groups == least + 1:
        add_rows(work, least + 1)
    elif groups == least + 2:
        add_rows(work, least + 2)
    else:
        add_rows(work, least + 3)


cdef void add_pass(Pass work, Py_ssize_t groups) noexcept nogil:
    """Each width has its own unrolled loop."""
    if groups < 5:
        add_rows_near(work, groups, 1)
    elif groups < 9:
        add_rows_near(work, groups, 5)
    elif groups < 13:
        add_rows_near(work, groups, 9)
    else:
        add_rows_near(work, groups, 13)


cdef void add_entries(const Sheet* sheet, Pass work) noexcept nogil:
    cdef const int32_t* rows = work.rows
    cdef const int64_t* starts = sheet.starts
    cdef const int32_t* entries = sheet.entries
    cdef Py_ssize_t i, entry
    cdef uint64_t word
    for i in range(work.count):
        prefetch(starts + rows[i + AHEAD])
        prefetch(entries + starts[rows[i + AHEAD // 2]])
        word = work.words[i]
        for entry in range(starts[rows[i]], starts[rows[i] + 1]):
            work.cells[entries[entry]] += word


cdef void add_chunk(const Binned* binned, Part part, Pass work) noexcept nogil:
    cdef Py_ssize_t slab, groups, group = part.first_group
    if part.sheet:
        add_entries(part.sheet, work)
        return
    while group < part.end_group:
        slab = group // SLAB_GROUPS
        groups = min(part.end_group, (slab + 1) * SLAB_GROUPS) - group
        groups = block_count(groups, block_count(groups, PASS_GROUPS))
        work.codes = slab_codes(binned, slab) + group % SLAB_GROUPS
        work.stride = slab_stride(binned, slab)
        add_pass(work, groups)
        work.cells += groups * CELL_STRIDE
        group += groups


cdef inline void cumulate(
    Feature feature, uint64_t* bins, uint64_t total, uint64_t* out
) noexcept nogil:
    cdef Py_ssize_t i, edges = feature.edges
    cdef uint64_t running = 0
    if feature.common >= 0:
        bins[feature.common] = 0
        for i in range(edges + 2):
            running += bins[i]
        bins[feature.common], running = total - running, 0
    if feature.is_categorical:
        memcpy(out, bins, feature.candidates * sizeof(uint64_t))
        return
    for i in range((edges + 1) // 4):
        out[4 * i] = running + bins[4 * i]
        out[4 * i + 1] = out[4 * i] + bins[4 * i + 1]
        out[4 * i + 2] = out[4 * i + 1] + bins[4 * i + 2]
        out[4 * i + 3] = running = out[4 * i + 2] + bins[4 * i + 3]
    for i in range((edges + 1) // 4 * 4, edges + 1):
        out[i] = running = running + bins[i]
    if feature.has_missing:
        running = bins[edges + 1]
        for i in range(edges):
            out[edges + 1 + i] = out[i] + running


cdef void list_candidates(
    const Binned* binned, Group group, const Tally* tally, uint64_t* cells, uint64_t total
) noexcept nogil:
    """Move a group's cells to the tally's sums."""
    cdef const Spread* spreads = binned.spreads
    cdef const Feature* feature
    cdef uint64_t* bins = cells
    cdef uint64_t* sums = tally.sums
    cdef Py_ssize_t i
    if binned.features[group.first_feature].table >= 0:
        bins = tally.bins
        memset(bins, 0, group.bins * sizeof(uint64_t))
        for i in range(group.first_spread, group.end_spread):
            bins[spreads[i].bin] += cells[spreads[i].cell]
    for i in range(group.first_feature, group.end_feature):
        feature = binned.features + i
        cumulate(
            feature[0],
            bins + feature.first_bin,
            total,
            sums + (feature.first_candidate - group.first_candidate),
        )
    memset(sums + group.totals - group.first_candidate, 0, LANES * sizeof(uint64_t))
    sums[group.totals - group.first_candidate] = total
    memset(cells, 0, (group.bins if bins == cells else <Py_ssize_t>CELLS) * sizeof(uint64_t))


cdef inline void unpack(
    const uint64_t* sums, Py_ssize_t vectors, int32_t* out, Py_ssize_t plane, bint adds
) noexcept nogil:
    cdef vint low, high, gradients, hessians, counts
    cdef Py_ssize_t i
    for i in range(vectors):
        low = load_evens(<const int32_t*>(sums + i * LANES))
        high = load_odds(<const int32_t*>(sums + i * LANES))
        gradients = high >> (GRADIENT_SHIFT - 32)
        counts = low & ((1 << COUNT_BITS) - 1)
        hessians = shift_and_add(high, 32 - COUNT_BITS, shift_down(low, COUNT_BITS))
        hessians &= (1 << HESSIAN_BITS) - 1
        if adds:
            gradients += load_ints(out + i * LANES)
            hessians += load_ints(out + plane + i * LANES)
            counts += load_ints(out + 2 * plane + i * LANES)
        store_ints(out + i * LANES, gradients)
        store_ints(out + plane + i * LANES, hessians)
        store_ints(out + 2 * plane + i * LANES, counts)


cdef void empty_cells(
    const Binned* binned, Part part, const Tally* tally, Load load, int32_t* histogram, bint adds
) noexcept nogil:
    cdef uint64_t total = (
        <uint64_t>load.gradient << GRADIENT_SHIFT | load.hessian << COUNT_BITS | load.count
    )
    cdef Group group
    cdef Py_ssize_t i, vectors
    for i in range(part.end_group - part.first_group):
        group = binned.groups[part.first_group + i]
        list_candidates(binned, group, tally, tally.cells + i * CELL_STRIDE, total)
        vectors = (group.totals - group.first_candidate) // LANES + 1
        if adds:
            unpack(tally.sums, vectors, histogram + group.first_candidate, binned.candidates, True)
        else:
            unpack(tally.sums, vectors, histogram + group.first_candidate, binned.candidates, False)


cdef inline Load combined(Load one, Load other, int sign) noexcept nogil:
    return Load(
        one.gradient + sign * other.gradient,
        one.magnitude + sign * other.magnitude,
        one.hessian + sign * other.hessian,
        one.count + sign * other.count,
    )


cdef inline bint fits(Load load) noexcept nogil:
    return (
        load.magnitude < GRADIENT_LIMIT
        and load.hessian < 1 << HESSIAN_BITS
        and load.count < 1 << COUNT_BITS
    )


cdef Load fitting_rows(const uint64_t* words, Load held) noexcept nogil:
    """Take rows for as long as they fit. The caller knows that one does not."""
    cdef Load more, taken = Load(0, 0, 0, 0)
    cdef int64_t gradient
    while True:
        gradient = <int64_t>words[taken.count] >> GRADIENT_SHIFT
        more = Load(
            gradient,
            max(gradient, -gradient),
            words[taken.count] >> COUNT_BITS & ((1 << HESSIAN_BITS) - 1),
            1,
        )
        more = combined(taken, more, 1)
        if not fits(combined(held, more, 1)):
            return taken
        taken = more


cdef Py_ssize_t gather(
    const Rounding* rounding, Selection* selection, Py_ssize_t* used, Chunk* chunk
) noexcept nogil:
    """Take the next rows, of which `used` of the first segment are gone, and their pairs."""
    cdef const uint64_t* pairs = <const uint64_t*>rounding.pairs
    cdef const uint32_t* gradients = <const uint32_t*>rounding.pairs
    cdef uint64_t one = <uint64_t>0x3F800000 << 32  # as the second float
    cdef Py_ssize_t i, start, size, count = 0
    while selection.count and count < CHUNK:
        start = selection.segments.start + used[0]
        size = min(selection.segments.count - used[0], CHUNK - count)
        if selection.order:
            memcpy(chunk.rows + count, selection.order + start, size * sizeof(int32_t))
        else:
            for i in range(size):
                chunk.rows[count + i] = start + i
        count += size
        used[0] += size
        if used[0] == selection.segments.count:
            selection.segments += 1
            selection.count -= 1
            used[0] = 0
    if rounding.is_flat:
        for i in range(count):
            chunk.words[i] = one | gradients[chunk.rows[i]]
    elif selection.order or not count:
        for i in range(count):
            chunk.words[i] = pairs[chunk.rows[i]]
    else:
        memcpy(chunk.words, pairs + chunk.rows[0], count * sizeof(uint64_t))
    return count


cdef void count_rows(
    const Binned* binned,
    const Rounding* rounding,
    Selection selection,
    Part part,
    const Tally* tally,
    int32_t* histogram,
    bint adds,
) noexcept nogil:
    cdef Chunk chunk
    cdef Load taken, held = Load(0, 0, 0, 0)
    cdef Py_ssize_t done, used = 0
    while selection.count:
        round_pairs(rounding, &chunk, gather(rounding, &selection, &used, &chunk))
        done = 0
        while chunk.load.count:
            taken = chunk.load
            if not fits(combined(held, taken, 1)):
                taken = fitting_rows(chunk.words + done, held)
            add_chunk(
                binned,
                part,
                Pass(NULL, 0, &chunk.rows[done], &chunk.words[done], taken.count, tally.cells),
            )
            held, chunk.load = combined(held, taken, 1), combined(chunk.load, taken, -1)
            done += taken.count
            if chunk.load.count:
                empty_cells(binned, part, tally, held, histogram, adds)
                held, adds = Load(0, 0, 0, 0), True
                if stopping():
                    return
    empty_cells(binned, part, tally, held, histogram, adds)
