# Sums over the columns of two rows, in the one order that defines the reference
# distance: eight running sums, added pairwise, then the last width % 8 columns in turn.
# It does not depend on the vector width, and up to 128 columns it is NumPy's order.

from libc.math cimport fabs, pow

from mlfast._kernels.runtime.simd cimport (
    WIDE_LANES,
    abs_doubles,
    below_doubles,
    bits_double,
    choose_doubles,
    double_bits,
    load_as_doubles,
    load_doubles,
    max_doubles,
    min_doubles,
    prefetch,
    real,
    splat_doubles,
    splat_longs,
    sqrt_doubles,
    store_doubles,
    vdouble,
    vlong,
)


# Tags that choose, at compile time, what a column adds.
cdef struct Square:
    char tag
cdef struct Absolute:
    char tag
cdef struct Product:
    char tag
cdef struct Length:  # the second row's square
    char tag
cdef struct Power:  # weight * |difference| ** p
    char tag
cdef struct Largest:  # the largest weight * |difference|, and no sum
    char tag

ctypedef fused Term:
    Square
    Absolute
    Product
    Length
    Power
    Largest

cdef struct Terms:
    double p
    const double* weights  # or NULL


cdef inline vdouble whole_power(vdouble base, int exponent) noexcept nogil:
    cdef vdouble result = base if exponent & 1 else splat_doubles(1)
    while exponent > 1:
        exponent >>= 1
        base = base * base
        if exponent & 1:
            result = result * base
    return result


cdef inline vdouble any_power(vdouble base, double p) noexcept nogil:
    """2 ** (p * log2(base)) by two series, to about 1e-16 times that exponent."""
    cdef vdouble one = splat_doubles(1), zero = splat_doubles(0)
    cdef vdouble integral = splat_doubles(6755399441055744.0)  # 1.5 * 2**52
    cdef vlong subnormal = below_doubles(base, splat_doubles(1e-300))
    cdef vlong bits = double_bits(
        base * choose_doubles(subnormal, splat_doubles(2.0**64), one)
    )
    # Split off the exponent that leaves a mantissa between sqrt(1/2) and sqrt(2).
    cdef vlong exponent = (bits - double_bits(splat_doubles(0.7071067811865476))) >> 52
    cdef vdouble mantissa = bits_double(bits - (exponent << 52))
    # Each series is summed as two, of alternate terms, which halves its latency.
    cdef vdouble ratio = (mantissa - one) / (mantissa + one), square = ratio * ratio
    cdef vdouble even = zero, odd = zero, fourth = square * square
    cdef int n
    for n in range(21, 0, -4):
        even = even * fourth + splat_doubles(2.8853900817779268 / n)
        odd = odd * fourth + splat_doubles(2.8853900817779268 / (n + 2))
    cdef vdouble series = even + odd * square
    exponent = exponent - (subnormal & splat_longs(64))
    cdef vdouble scaled = splat_doubles(p) * (
        bits_double(exponent + double_bits(integral)) - integral + series * ratio
    )
    scaled = max_doubles(min_doubles(scaled, splat_doubles(1024)), splat_doubles(-1023))
    cdef vdouble whole = scaled + integral
    cdef vdouble rest = (scaled - (whole - integral)) * splat_doubles(0.6931471805599453)
    cdef double coefficient = 1 / 6227020800.0  # 1 / 13!
    even, odd, square = zero, zero, rest * rest
    for n in range(13, 0, -2):
        odd = odd * square + splat_doubles(coefficient)
        even = even * square + splat_doubles(coefficient * n)
        coefficient *= n * (n - 1)
    series = (even + odd * rest) * bits_double((double_bits(whole) + splat_longs(1023)) << 52)
    return choose_doubles(below_doubles(zero, base), series, zero)


cdef inline vdouble add_columns(
    const Term* term, vdouble sums, vdouble a, vdouble b, const Terms* terms, Py_ssize_t j
) noexcept nogil:
    cdef vdouble gap = a - b
    if Term is Square:
        return sums + gap * gap
    elif Term is Absolute:
        return sums + abs_doubles(gap)
    elif Term is Product:
        return sums + a * b
    elif Term is Length:
        return sums + b * b
    else:
        gap = abs_doubles(gap)
        if Term is Power:
            if terms.p <= 64 and terms.p == <int>terms.p:
                gap = whole_power(gap, <int>terms.p)
            elif terms.p <= 64 and terms.p == <int>terms.p + 0.5:
                gap = whole_power(gap, <int>terms.p) * sqrt_doubles(gap)
            else:
                gap = any_power(gap, terms.p)
        if terms.weights:
            gap = gap * load_doubles(terms.weights + j)
        return sums + gap if Term is Power else max_doubles(gap, sums)


cdef inline double add_column(
    const Term* term, double total, double a, double b, const Terms* terms, Py_ssize_t j
) noexcept nogil:
    cdef double gap = fabs(a - b)
    if Term is Square:
        return total + gap * gap
    elif Term is Absolute:
        return total + gap
    elif Term is Product:
        return total + a * b
    elif Term is Length:
        return total + b * b
    else:
        if Term is Power:
            gap = gap * gap if terms.p == 2 else pow(gap, terms.p)
        if terms.weights:
            gap *= terms.weights[j]
        return total + gap if Term is Power else max(total, gap)


cdef inline double pairwise(const double* s) noexcept nogil:
    return ((s[0] + s[1]) + (s[2] + s[3])) + ((s[4] + s[5]) + (s[6] + s[7]))


cdef inline double fold_and_fetch(
    const Term* term,
    const double* a,
    const real* b,
    Py_ssize_t width,
    const Terms* terms,
    const real* upcoming,
) noexcept nogil:
    """Fold, while the row `upcoming` is brought into the cache."""
    cdef vdouble[4] sums
    cdef double[8] s
    cdef double total = 0
    cdef Py_ssize_t block, j, v
    if width >= 8:
        for v in range(8 // WIDE_LANES):
            sums[v] = splat_doubles(0)
        for block in range(width >> 3):
            prefetch(upcoming + 8 * block)
            for v in range(8 // WIDE_LANES):
                j = 8 * block + v * WIDE_LANES
                sums[v] = add_columns(
                    term, sums[v], load_doubles(a + j), load_as_doubles(b + j), terms, j
                )
        for v in range(8 // WIDE_LANES):
            store_doubles(&s[v * WIDE_LANES], sums[v])
        if Term is Largest:
            total = max(s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7])
        else:
            total = pairwise(s)
    for v in range(width & 7):
        j = (width & ~7) + v
        total = add_column(term, total, a[j], b[j], terms, j)
    return total


cdef inline double fold(
    const Term* term, const double* a, const real* b, Py_ssize_t width, const Terms* terms
) noexcept nogil:
    return fold_and_fetch(term, a, b, width, terms, b)
