"""Orders points into leaves, by splitting the most varied column at its mean.

Every segment is stored column by column, so a split is one vector compression of each
column into a second buffer, and the leaves come out ready to scan.
"""

import numpy as np

from libc.stdint cimport uint8_t, uint16_t
from libc.string cimport memcpy

from mlfast._kernels.distance.frame cimport (
    Placement, centre_sample, place_doubles, place_floats, typical
)
from mlfast._kernels.distance.table cimport address_of
from mlfast._kernels.runtime.mlfast_pool cimport block_count, run, stopping
from mlfast._kernels.runtime.simd cimport (
    compress_doubles,
    compress_floats,
    count_bits,
    first_lanes,
    lane_sum,
    mask_at_most,
    multiply_add,
)

cdef enum:
    FRAME_DRAWS = 32
    PLACED_PER_TASK = 2048
    SAMPLED_VECTORS = 32
    # Past this depth segments are halved where they lie, which bounds the depth on data
    # whose splits peel off a few rows each.
    DEEPEST_SPLIT = 96
    OVERRUN = 4 * LANES


cdef struct Segment:
    Py_ssize_t start, end
    int depth


cdef struct Build:
    Placement placement
    Py_ssize_t count, width
    bint single
    void* points[2]  # a segment lies in buffer depth % 2
    int32_t* numbers[2]
    uint8_t* depths
    uint16_t* masks  # a bit for each point of a segment: whether it goes left
    Segment* segments
    Segment* halves  # two for each segment, if they are to be split just once


cdef int place_block(void* context, Py_ssize_t block, int worker) noexcept nogil:
    cdef Build* build = <Build*>context
    cdef Placement placement = build.placement
    cdef Py_ssize_t i, j, lane, start = block * PLACED_PER_TASK, count = build.count
    cdef Py_ssize_t size = min(PLACED_PER_TASK, count - start)
    cdef int32_t[LANES] numbers
    placement.spare += worker * 2 * LANES * build.width
    cdef double* lines = placement.spare + LANES * build.width
    for i in range(start, start + size):
        build.numbers[0][i] = i
    for i in range(size // LANES):
        j = start + i * LANES
        if build.single:
            place_floats(&placement, build.numbers[0] + j, <float*>build.points[0] + j, count)
        else:
            place_doubles(&placement, build.numbers[0] + j, <double*>build.points[0] + j, count)
    start += size - size % LANES
    if size % LANES:
        for lane in range(LANES):
            numbers[lane] = min(start + lane, count - 1)
        place_doubles(&placement, numbers, lines, LANES)
        for j in range(build.width):
            for lane in range(size % LANES):
                i = j * count + start + lane
                if build.single:
                    (<float*>build.points[0])[i] = min(max(lines[j * LANES + lane], -1e30), 1e30)
                else:
                    (<double*>build.points[0])[i] = lines[j * LANES + lane]
    return 0


cdef Py_ssize_t widest_column(
    const real* points, Py_ssize_t size, Py_ssize_t width, Py_ssize_t vectors,
    real* mean_out,
) noexcept nogil:
    """Judge by some evenly spread vectors. Returns -1 if no column varies in them."""
    cdef Py_ssize_t i, j, widest = -1
    cdef Py_ssize_t step = block_count(size - LANES, vectors - 1)
    cdef const real* column
    cdef vfloat offset, sums, squares
    cdef float mean, spread, most = 0, share = 1.0 / (vectors * LANES)
    for j in range(width):
        column = points + j * size
        sums = squares = splat_floats(0)
        for i in range(vectors):
            offset = offsets(column + min(i * step, size - LANES), column[0])
            sums, squares = sums + offset, multiply_add(offset, offset, squares)
        mean = lane_sum(sums) * share
        spread = lane_sum(squares) * share
        if spread < 1e37:
            spread -= mean * mean
        if spread > most:
            most, widest, mean_out[0] = spread, j, column[0] + mean
    return widest


cdef inline Py_ssize_t mark_left(
    const real* column, Py_ssize_t size, real threshold, uint16_t* masks_out
) noexcept nogil:
    cdef Py_ssize_t i, n_left = 0
    cdef unsigned mask
    for i in range(block_count(size, LANES)):
        mask = mask_at_most(offsets(column + i * LANES, threshold), splat_floats(0))
        masks_out[i] = mask = mask & first_lanes(size - i * LANES)
        n_left += count_bits(mask)
    return n_left


cdef inline void compress(real* out, const real* values, unsigned mask) noexcept nogil:
    cdef unsigned low = mask & ((1 << WIDE_LANES) - 1)
    if real is float:
        compress_floats(out, load_floats(values), mask)
    else:
        compress_doubles(out, load_doubles(values), low)
        compress_doubles(
            out + count_bits(low), load_doubles(values + WIDE_LANES), mask >> WIDE_LANES
        )


cdef inline void deal(
    const real* column,
    const uint16_t* masks,
    Py_ssize_t size,
    real* left,
    const real* left_end,
    real* right,
    const real* right_end,
) noexcept nogil:
    """Deal a column to both sides. Whole vectors are written only short of the ends."""
    cdef size_t i = 0, mask, n_left
    cdef real* side
    left_end, right_end = left_end - LANES, right_end - LANES
    while i * LANES < <size_t>size and left <= left_end and right <= right_end:
        mask, n_left = masks[i], count_bits(masks[i])
        compress(left, column + i * LANES, mask)
        compress(right, column + i * LANES, mask ^ ((1 << LANES) - 1))
        left, right, i = left + n_left, right + LANES - n_left, i + 1
    for i in range(i * LANES, <size_t>size):
        mask = masks[i // LANES] >> i % LANES & 1
        side = left if mask else right
        memcpy(side, column + i, sizeof(real))
        left += mask
        right += 1 - mask


cdef Py_ssize_t split(const Build* build, Segment segment, real* tag) noexcept nogil:
    """Move a segment's two halves to the other buffer. Returns where they meet."""
    cdef Py_ssize_t j, width = build.width, start = segment.start
    cdef Py_ssize_t size = segment.end - start, n_left = 0
    cdef int side = segment.depth % 2
    cdef const real* source = <real*>build.points[side] + start * width
    cdef real* left = <real*>build.points[1 - side] + start * width
    cdef uint16_t* masks = build.masks + 2 * start // LANES
    cdef real mean = 0
    if segment.depth < DEEPEST_SPLIT:
        j = min(size // (16 * LANES) + 32 // LANES, SAMPLED_VECTORS)
        j = widest_column(source, size, width, j, &mean)
        if j < 0:
            j = widest_column(source, size, width, block_count(size, LANES), &mean)
        if j >= 0:
            n_left = mark_left(source + j * size, size, mean, masks)
    if not 0 < n_left < size:
        n_left = size // 2
        for j in range(block_count(size, LANES)):
            masks[j] = first_lanes(max(n_left - j * LANES, 0))

    cdef real* right = left + n_left * width
    for j in range(width):
        deal(
            source + j * size, masks, size,
            left + j * n_left, right, right + j * (size - n_left), left + size * width,
        )
    cdef float* numbers = <float*>build.numbers[1 - side] + start  # only moved, as bits
    deal(
        <const float*>build.numbers[side] + start, masks, size,
        numbers, numbers + n_left, numbers + n_left, numbers + size,
    )
    build.depths[start + n_left] = segment.depth + 1
    return start + n_left


cdef void split_once(const Build* build, Segment whole, Segment* halves_out) noexcept nogil:
    cdef Py_ssize_t middle = (
        split(build, whole, <float*>NULL) if build.single
        else split(build, whole, <double*>NULL)
    )
    halves_out[0] = Segment(whole.start, middle, whole.depth + 1)
    halves_out[1] = Segment(middle, whole.end, whole.depth + 1)


cdef void split_fully(const Build* build, Segment segment) noexcept nogil:
    cdef Py_ssize_t start = segment.start, size = segment.end - start
    cdef Py_ssize_t row_bytes = build.width * (4 if build.single else 8)
    cdef Segment[2] halves
    if size > LEAF_SIZE:
        if size > 4096 and stopping():
            return
        split_once(build, segment, halves)
        split_fully(build, halves[0])
        split_fully(build, halves[1])
    elif segment.depth % 2:
        memcpy(
            <char*>build.points[0] + start * row_bytes,
            <char*>build.points[1] + start * row_bytes,
            size * row_bytes,
        )
        memcpy(build.numbers[0] + start, build.numbers[1] + start, size * sizeof(int32_t))


cdef int split_segment(void* context, Py_ssize_t index, int worker) noexcept nogil:
    cdef Build* build = <Build*>context
    if build.halves:
        split_once(build, build.segments[index], build.halves + 2 * index)
    else:
        split_fully(build, build.segments[index])
    return 0


cdef split_all(Build* build, int threads):
    """Split the large segments a level at a time, until there is work for all threads."""
    cdef Py_ssize_t large = max(build.count // (4 * threads), 4096)
    cdef Segment segment
    segments, small = [(0, build.count, 0)], []
    cdef unsigned char[::1] memory
    while segments:
        small += [each for each in segments if each[1] - each[0] <= large]
        segments = [each for each in segments if each[1] - each[0] > large]
        memory = bytearray(3 * (len(segments) + len(small)) * sizeof(Segment))
        build.segments = <Segment*>&memory[0]
        build.halves = build.segments + len(segments) if segments else NULL
        for i, (start, end, depth) in enumerate(segments or small):
            build.segments[i] = Segment(start, end, depth)
        run(split_segment, build, len(segments or small), threads)
        segments = [
            (segment.start, segment.end, segment.depth)
            for segment in build.halves[:2 * len(segments)]
        ]


cdef class Partition:
    def __init__(
        self, Table table not None, Geometry geometry not None, bint single, int threads
    ):
        cdef Py_ssize_t count = table.rows.count, width = geometry.space.width
        self.single, self.count, self.width = single, count, width

        cdef Py_ssize_t draws = min(count, FRAME_DRAWS)
        cdef double[FRAME_DRAWS] sizes
        cdef double[::1] centre = np.empty(width)
        cdef double[::1] spare = np.empty(max(draws + 1, 2 * threads * LANES) * width)
        centre_sample(
            &geometry.space, &table.rows, NULL, count, draws, &centre[0], &spare[0], sizes
        )
        self.frame = Frame(&centre[0], 1 / typical(sizes, draws, 0.75))

        cdef Build build
        build.placement = Placement(
            &geometry.space, &table.rows, False, &self.frame, &spare[0]
        )
        build.count, build.width, build.single = count, width, single
        points, numbers = [], []
        for side in range(2):
            points.append(np.empty(count * width + OVERRUN, "f" if single else "d"))
            numbers.append(np.empty(count + OVERRUN, np.int32))
            points[side][count * width:] = 0
            build.points[side] = <void*>address_of(points[side])
            build.numbers[side] = <int32_t*>address_of(numbers[side])
        depths = np.zeros(count, np.uint8)
        masks = np.empty(2 * count // LANES + 2, np.uint16)
        build.depths = <uint8_t*>address_of(depths)
        build.masks = <uint16_t*>address_of(masks)

        run(place_block, &build, block_count(count, PLACED_PER_TASK), threads)
        split_all(&build, threads)
        self.points, self.numbers = build.points[0], build.numbers[0]
        self.depths, self.order = depths, numbers[0][:count]
        self.buffers = centre, points[0]
