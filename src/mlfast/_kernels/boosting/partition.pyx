"""Dividing a leaf's rows between its children.

For a large leaf it is cheapest to compare every row's mark and code, a vector at a time,
and to list only the smaller child, which is the only one to be counted. A small leaf keeps
a list of its rows and reads just their codes.
"""

from libc.stdint cimport int8_t, uint64_t
from libc.string cimport memcpy

from mlfast._kernels.runtime.simd cimport (
    LANES, compress_ints, count_bits, first_lanes, load_ints, sign_mask, vint
)
from mlfast._kernels.runtime.simd_bytes cimport (
    BYTE_LANES, byte_mask, choose_bytes, count_long_bits, equal_bytes, in_set, load_bytes,
    lowest_long_bit, splat_bytes, store_bytes, vbyte
)


cdef inline int32_t* list_bits(
    int32_t* out, uint64_t bits, int32_t first, int abreast
) noexcept nogil:
    """Write a few rows more than there are, which spares most mispredicted branches."""
    cdef int32_t* end = out + count_long_bits(bits)
    cdef int i
    while True:
        for i in range(abreast):
            out[i] = first + lowest_long_bit(bits)
            bits &= bits - 1
        out += abreast
        if out >= end:
            return end


cdef inline bint is_moving(const uint32_t* moving, uint8_t code) noexcept nogil:
    return moving[code // 32] >> code % 32 & 1


cdef inline (Py_ssize_t, Py_ssize_t) scan_marks(
    const Cut* shared, Segment whole, int32_t* smaller, int32_t* larger, int abreast
) noexcept nogil:
    cdef Cut cut = shared[0]  # a copy that no store can alias
    cdef vbyte leaf = splat_bytes(cut.leaf), new_leaf = splat_bytes(cut.new_leaf)
    cdef vbyte marks, inside, moves
    cdef int32_t* smaller_end = smaller
    cdef int32_t* larger_end = larger
    cdef uint64_t moved, present
    cdef Py_ssize_t word, part, row
    for word in range(whole.count // 64):
        moved = present = 0
        for part in range(64 // BYTE_LANES):
            row = whole.start + 64 * word + part * BYTE_LANES
            marks = load_bytes(<int8_t*>cut.marks + row)
            inside = equal_bytes(marks, leaf)
            moves = inside & in_set(load_bytes(<const int8_t*>cut.line + row), cut.moving)
            store_bytes(<int8_t*>cut.marks + row, choose_bytes(moves, new_leaf, marks))
            moved |= byte_mask(moves) << part * BYTE_LANES
            present |= byte_mask(inside) << part * BYTE_LANES
        if abreast:
            smaller_end = list_bits(smaller_end, moved, whole.start + 64 * word, abreast)
            if cut.lists_larger:
                larger_end = list_bits(larger_end, present ^ moved, whole.start + 64 * word, 8)
    for row in range(whole.start + whole.count // 64 * 64, whole.start + whole.count):
        moved = (cut.marks[row] == cut.leaf) & is_moving(shared.moving, cut.line[row])
        smaller_end[0] = larger_end[0] = row
        smaller_end += moved
        larger_end += (cut.marks[row] == cut.leaf) - moved
        cut.marks[row] += moved * (cut.new_leaf - cut.leaf)
    return smaller_end - smaller, larger_end - larger


cdef inline (Py_ssize_t, Py_ssize_t) read_list(
    const Cut* cut, Segment rows, int32_t* smaller, int32_t* larger, int32_t* flags
) noexcept nogil:
    cdef const int32_t* order = cut.order + rows.start
    cdef const uint8_t* line = cut.line
    cdef uint8_t* marks = cut.marks
    cdef int64_t* numbers = cut.numbers
    cdef Py_ssize_t i, moved = 0, kept = 0, new_leaf = cut.new_leaf
    cdef unsigned moves, present
    cdef vint these
    # Apart, so that the cache misses overlap.
    for i in range(rows.count):
        flags[i] = -is_moving(cut.moving, line[order[i]])
    for i in range(rows.count // LANES * LANES + LANES - rows.count):
        flags[rows.count + i] = 0
    memcpy(larger, order, rows.count * sizeof(int32_t))
    for i in range((rows.count + LANES - 1) // LANES):
        these, present = load_ints(larger + i * LANES), first_lanes(rows.count - i * LANES)
        moves = sign_mask(load_ints(flags + i * LANES))
        compress_ints(smaller + moved, these, moves)
        compress_ints(larger + kept, these, present ^ moves)
        moved += count_bits(moves)
        kept += count_bits(present ^ moves)
    if marks:
        for i in range(moved):
            marks[smaller[i]] = new_leaf
    else:
        for i in range(moved):
            numbers[smaller[i]] = new_leaf
    return moved, kept


cdef void cut_block(const Cut* cut, Py_ssize_t block, int32_t* scratch) noexcept nogil:
    cdef Segment rows = cut.larger[block], whole = cut.blocks.whole[block]
    cdef int32_t* larger = scratch + cut.blocks.rows + 64
    cdef Py_ssize_t moved, kept
    if rows.count <= 0:
        cut.smaller[block] = rows
        return
    if cut.reads_list:
        moved, kept = read_list(cut, rows, scratch, larger, larger + cut.blocks.rows + 64)
    elif not cut.lists_smaller:
        scan_marks(cut, whole, scratch, larger, 0)
        return
    elif cut.is_thin:
        moved, kept = scan_marks(cut, whole, scratch, larger, 4)
    else:
        moved, kept = scan_marks(cut, whole, scratch, larger, 10)
    cut.smaller[block] = Segment(rows.start, moved)
    cut.larger[block] = Segment(rows.start + moved, rows.count - moved)
    memcpy(cut.order + rows.start, scratch, moved * sizeof(int32_t))
    if cut.lists_larger:
        memcpy(cut.order + rows.start + moved, larger, kept * sizeof(int32_t))
