"""Rounds points to int16 or int8 so that no dot product between them overflows.

A point is first confined: clamped to a box, then shrunk into a ball (one for each
16-bit running sum, where the CPU has those). By Cauchy-Schwarz every sum then fits.
Confining never increases a distance, so for points x, y and their integer points X, Y

    |X - Y| - rounding(x) - rounding(y) <= |x - y| <= |X - Y| + residual(x) + residual(y)

An outlier has a large residual but an ordinary rounding error. It therefore does not
loosen the lower bound, which is the one that the filter tests for all rows at once.
The same holds in the 1-norm, where there is no product and the box is enough.
"""

from libc.math cimport INFINITY, sqrt

from mlfast._kernels.distance.frame cimport typical
from mlfast._kernels.runtime.mlfast_pool cimport block_count
from mlfast._kernels.runtime.simd cimport (
    BYTE_RANGE,
    BYTE_SUMS_ARE_SHORT,
    abs_floats,
    at_most_floats,
    choose_floats,
    load_floats,
    max_floats,
    min_floats,
    multiply_add,
    round_to_ints,
    splat_floats,
    splat_ints,
    sqrt_floats,
    store_floats,
    store_ints,
    to_floats,
    vfloat,
    vint,
)


cdef Code make_code(Py_ssize_t width, bint bytes, bint absolute) noexcept nogil:
    """For at most 65,536 columns, whose rounding lengthens a point by at most 128."""
    cdef Code code
    bytes = bytes and not absolute
    code.bytes, code.chunked = bytes, bytes and BYTE_SUMS_ARE_SHORT
    code.absolute, code.width = absolute, width
    code.words = block_count(width, 4 if bytes else 2)
    code.lines = 1 + code.words + code.chunked * block_count(code.words, CHUNK_WORDS)
    code.box = BYTE_RANGE if bytes else 32000
    # 32 columns share a 16-bit sum, and (178 + sqrt(32) / 2) ** 2 < 2**15.
    code.ball = 178 if code.chunked else 32000
    # Converting a coordinate, the shrinking factor, and the bounds' own arithmetic.
    cdef double longest = min(code.box * sqrt(width), 32000.0)
    code.slop = 0.02 + 6e-8 * (code.box * sqrt(width) + longest * (width / 2.0 + 6))
    if absolute:  # the box alone keeps the sums small, and exact in float32
        code.box, code.ball = min(32000, (1 << 22) // width), 1e18
        code.slop = 0.02 + 4e-7 * code.box * width
    return code


cdef double fit_scale(
    const Code* code, const double* sample, double* sizes, Py_ssize_t draws
) noexcept nogil:
    """The scale at which few of the centred points need confining.

    `sizes` holds their largest coordinates, and is overwritten.
    """
    cdef Py_ssize_t i, j, start, width = code.width
    cdef Py_ssize_t run = 4 * CHUNK_WORDS if code.chunked else width
    cdef double largest, unit, value
    cdef double[4] squares
    for i in range(draws):
        largest, unit, start = 0, 1 / max(sizes[i], 1e-300), 0
        while start < width:
            squares[0] = squares[1] = squares[2] = squares[3] = 0
            for j in range(start, min(start + run, width)):
                value = sample[i * width + j] * unit
                squares[j & 3] += value * value
            squares[0] += squares[1]
            squares[2] += squares[3]
            value = max(squares[0], squares[2]) if code.chunked else squares[0] + squares[2]
            largest = max(largest, value)
            start += run
        sizes[i] *= max(1 / code.box, sqrt(largest) / code.ball)
    # Bytes have no precision to spare. Shorts leave room for tails and distant queries.
    cdef double used = 1 if code.box < 1000 else 0.2
    # Many outliers must not take the precision from the bulk.
    return used / min(typical(sizes, draws, 0.95), 20 * typical(sizes, draws, 0.6))


cdef inline vfloat clamped(const Code* code, vfloat values) noexcept nogil:
    return max_floats(min_floats(values, splat_floats(code.box)), splat_floats(-code.box))


cdef inline vfloat add_length(bint absolute, vfloat total, vfloat values) noexcept nogil:
    return total + abs_floats(values) if absolute else multiply_add(values, values, total)


cdef inline vfloat length(bint absolute, vfloat total) noexcept nogil:
    """Infinite for a point that its frame may have clamped, as squares are already."""
    if not absolute:
        return sqrt_floats(total)
    cdef vint exact = at_most_floats(total, splat_floats(1e29))
    return choose_floats(exact, total, splat_floats(INFINITY))


cdef inline void encode(
    const Code* code,
    const float* columns,
    int per_word,
    int offset,
    bint absolute,
    int32_t* lines_out,
    Py_ssize_t stride,
    Quantized* out,
) noexcept nogil:
    cdef Py_ssize_t chunk, first, w, part, line = 1
    cdef Py_ssize_t chunk_words = CHUNK_WORDS if code.chunked else code.words
    cdef int bits = 32 // per_word
    cdef vfloat[2] squares, factors
    cdef vint[2] totals
    cdef vfloat value, confined, error, zero = splat_floats(0)
    cdef vfloat size = zero, rounding = zero, residual = zero
    cdef vint integer, word, square = splat_ints(0)
    totals[0] = totals[1] = square
    for chunk in range(block_count(code.words, chunk_words)):
        first = chunk * chunk_words
        squares[0] = squares[1] = zero
        for w in range(first, min(first + chunk_words, code.words)):
            for part in range(per_word):
                value = clamped(code, load_floats(columns + (w * per_word + part) * LANES))
                squares[2 * part // per_word] = multiply_add(
                    value, value, squares[2 * part // per_word]
                )
        if not code.chunked:
            squares[0] = squares[1] = squares[0] + squares[1]
        for part in range(2):
            factors[part] = splat_floats(code.ball) / max_floats(
                sqrt_floats(squares[part]), splat_floats(code.ball)
            )
            totals[part] = splat_ints(0)
        line += code.chunked
        for w in range(first, min(first + chunk_words, code.words)):
            word = splat_ints(0)
            for part in range(per_word):
                value = load_floats(columns + (w * per_word + part) * LANES)
                confined = clamped(code, value) * factors[2 * part // per_word]
                integer = round_to_ints(confined)
                size = add_length(absolute, size, value)
                error = confined - to_floats(integer)
                rounding = add_length(absolute, rounding, error)
                error = value - to_floats(integer)
                residual = add_length(absolute, residual, error)
                square = square + (integer if absolute else integer * integer)
                totals[2 * part // per_word] = totals[2 * part // per_word] + integer
                word = word | (
                    (integer + splat_ints(offset)) & splat_ints((1 << bits) - 1)
                ) << part * bits
            store_ints(lines_out + line * stride, word)
            line += 1
        # A query's bytes are offset to be unsigned; a row's starting sums undo that.
        for part in range(2):
            totals[part] = totals[part] * splat_ints(-BYTE_RANGE if code.bytes else 0)
        if code.chunked:
            store_ints(
                lines_out + (1 + chunk * (CHUNK_WORDS + 1)) * stride,
                totals[0] & splat_ints(0xffff) | totals[1] << 16,
            )
            totals[0] = totals[1] = splat_ints(0)
    store_ints(lines_out, totals[0] + totals[1] - ((square + splat_ints(1)) >> 1))
    store_ints(out.half_square, square >> 1)
    cdef vfloat up = splat_floats(1 + (code.width + 8) * 6e-8), slop = splat_floats(code.slop)
    store_floats(out.size, length(absolute, size))
    store_floats(out.rounding, length(absolute, rounding) * up + slop)
    store_floats(out.residual, length(absolute, max_floats(rounding, residual)) * up + slop)


cdef void quantize(
    const Code* code,
    float* columns,
    bint are_queries,
    int32_t* lines_out,
    Py_ssize_t stride,
    Quantized* out,
) noexcept nogil:
    """Encode LANES points. `columns` has their coordinates and room for three more."""
    cdef Py_ssize_t j
    for j in range(code.width, code.width + 3):
        store_floats(columns + j * LANES, splat_floats(0))
    if code.bytes:
        encode(code, columns, 4, BYTE_RANGE * are_queries, False, lines_out, stride, out)
    elif code.absolute:
        encode(code, columns, 2, 0, True, lines_out, stride, out)
    else:
        encode(code, columns, 2, 0, False, lines_out, stride, out)
