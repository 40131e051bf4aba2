"""Whether an array holds a NaN or an infinity."""

from libc.stdint cimport int32_t

from mlfast._kernels.runtime.mlfast_pool cimport block_count, run
from mlfast._kernels.runtime.simd cimport (
    LANES, load_ints, max_ints, sign_mask, splat_ints, vint
)

cdef enum:
    BLOCK_WORDS = 1 << 16


cdef struct Check:
    const int32_t* words
    Py_ssize_t size
    # The exponent bits of the even and the odd 32-bit words, in turn. A value is not
    # finite when all of its exponent bits are set.
    int32_t[LANES] exponents
    int32_t full
    bint finite


cdef int check_block(void* context, Py_ssize_t block, int worker) noexcept nogil:
    cdef Check* check = <Check*>context
    cdef Py_ssize_t i = block * BLOCK_WORDS
    cdef Py_ssize_t end = min(i + BLOCK_WORDS, check.size)
    cdef vint exponents = load_ints(check.exponents), largest = splat_ints(0)
    while i + LANES <= end:
        largest = max_ints(largest, load_ints(check.words + i) & exponents)
        i += LANES
    if sign_mask(splat_ints(check.full - 1) - largest):
        check.finite = False
    for i in range(i, end):
        if check.words[i] & check.exponents[i % 2] == check.full:
            check.finite = False
    return 0


def all_finite(values, int threads):
    """Check a C-contiguous float32 or float64 array of any shape."""
    cdef const int32_t[::1] words = values.ravel().view("i4")
    cdef bint single = values.itemsize == 4
    cdef double two = 2  # only its high word is not zero
    cdef int lane
    cdef Check check
    check.words, check.size, check.finite = &words[0], words.shape[0], True
    check.full = 0x7f800000 if single else 0x7ff00000
    for lane in range(LANES):
        check.exponents[lane] = check.full * (single or (<int32_t*>&two)[lane % 2] != 0)
    run(check_block, &check, block_count(check.size, BLOCK_WORDS), threads)
    return check.finite
