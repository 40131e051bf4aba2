# Exponentials and logarithms of vectors, within about two units in the last place.

from mlfast._kernels.runtime.simd cimport (
    below_doubles, bits_double, choose_doubles, double_bits, splat_doubles, vdouble, vlong
)
from mlfast._kernels.runtime.simd_wide cimport add_product, from_exponent, to_exponent


cdef inline vdouble horner(vdouble higher, vdouble x, double constant) noexcept nogil:
    return add_product(higher, x, splat_doubles(constant))


cdef inline vdouble linear(double slope, vdouble x, double constant) noexcept nogil:
    return horner(splat_doubles(slope), x, constant)


cdef inline vdouble exp_doubles(vdouble x) noexcept nogil:
    """exp(x) for x <= 709, as 2^n exp(r) with |r| <= log(2) / 2; zero if subnormal."""
    # Adding 1.5 * 2^52 leaves the nearest integer in the low bits.
    cdef vdouble rounded = linear(1.4426950408889634, x, 6755399441055744.0)
    cdef vdouble n = rounded - 6755399441055744.0
    cdef vdouble r = add_product(n, splat_doubles(-0.693145751953125), x)
    r = add_product(n, splat_doubles(-1.4286068203094173e-06), r)
    # Taylor's series, by pairs of terms so that the chain is short.
    cdef vdouble square = r * r, total = linear(1.0 / 6227020800.0, r, 1.0 / 479001600)
    total = add_product(total, square, linear(1.0 / 39916800, r, 1.0 / 3628800))
    total = add_product(total, square, linear(1.0 / 362880, r, 1.0 / 40320))
    total = add_product(total, square, linear(1.0 / 5040, r, 1.0 / 720))
    total = add_product(total, square, linear(1.0 / 120, r, 1.0 / 24))
    total = add_product(total, square, linear(1.0 / 6, r, 0.5))
    total = add_product(total, square, r) + 1.0
    total *= bits_double(to_exponent(double_bits(rounded) + 1023))
    return choose_doubles(below_doubles(x, splat_doubles(-708)), splat_doubles(0), total)


cdef inline vdouble log_doubles(vdouble x) noexcept nogil:
    """log(x) for a normal x > 0, as n log(2) + 2 atanh((m - 1) / (m + 1))."""
    cdef vlong n = from_exponent(double_bits(x * 1.4142135623730951)) - 1023
    cdef vdouble m = bits_double(double_bits(x) - to_exponent(n))
    cdef vdouble big = splat_doubles(6755399441055744.0)
    cdef vdouble z = (m - 1.0) / (m + 1.0), square = z * z, fourth = square * square
    cdef vdouble total = linear(2.0 / 19, square, 2.0 / 17)
    total = add_product(total, fourth, linear(2.0 / 15, square, 2.0 / 13))
    total = add_product(total, fourth, linear(2.0 / 11, square, 2.0 / 9))
    total = add_product(total, fourth, linear(2.0 / 7, square, 2.0 / 5))
    total = add_product(total, fourth, linear(2.0 / 3, square, 2.0))
    return add_product(
        bits_double(double_bits(big) + n) - big, splat_doubles(0.6931471805599453), total * z
    )
