from libc.stdint cimport int32_t

from mlfast._kernels.runtime.simd cimport LANES

cdef enum:
    # Where byte products add up in 16 bits, they are widened after this many words.
    CHUNK_WORDS = 16


# A point is a column of 32-bit lines. The first is its bias; then come words of two
# int16 or four int8 coordinates. If `chunked`, a line of starting sums leads each chunk.
cdef struct Code:
    bint bytes, chunked
    bint absolute  # for the 1-norm, in which a "square" is the coordinates' plain sum
    Py_ssize_t width, words, lines
    float box, ball
    float slop  # the most that float32 arithmetic adds to a point's error


# What quantising did to each of LANES points.
cdef struct Quantized:
    int32_t[LANES] half_square  # of the integer point's length, rounded down
    float[LANES] size  # the original point's length
    float[LANES] rounding  # from the confined point to the integer one
    float[LANES] residual  # from the original point to it, and no less than that


cdef Code make_code(Py_ssize_t width, bint bytes, bint absolute) noexcept nogil

cdef double fit_scale(
    const Code* code, const double* sample, double* sizes, Py_ssize_t draws
) noexcept nogil

cdef void quantize(
    const Code* code,
    float* columns,
    bint are_queries,
    int32_t* lines_out,
    Py_ssize_t stride,
    Quantized* out,
) noexcept nogil
