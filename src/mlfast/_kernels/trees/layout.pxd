# The layout of a fitted tree, for every kind of ensemble.
#
# A tree is an array of nodes with the root first. The two children of a node are
# adjacent and come after it, so a step is `node += node.child + goes_right`. A leaf has
# child 0 and a NaN for a threshold, so the same step stays on it. The low bits of that
# NaN number its answer: a class outright, or past those a row of the tree's values.

from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t

from mlfast._kernels.trees.bits cimport bits_of, hashed_left, value_of


cdef struct Node:
    double threshold  # values above it go right
    int32_t feature
    int32_t child  # how far ahead the left child is


# One byte of flags for each node, apart, since rows of plain numbers never read them.
cdef enum:
    MISSING_RIGHT = 1
    BY_SET = 2  # the threshold numbers a set of the categories that go left
    BY_HASH = 4  # the threshold is the seed of a hash that routes categories
    BEYOND_FLOAT32 = 8  # it separates training values that are equal as float32

cdef enum:
    SET_WORDS = 8
    SET_SIZE = 32 * SET_WORDS

# The arrays of all trees lie end to end. These are the columns of their starts.
cdef enum:
    NODES
    VALUES
    STATISTICS
    SETS
    PARTS


cdef inline Node make_leaf(uint32_t answer) noexcept nogil:
    return Node(value_of(0x7FF8000000000000ULL | answer), 0, 0)


cdef inline Py_ssize_t leaf_answer(const Node* leaf) noexcept nogil:
    return <uint32_t>bits_of(leaf.threshold)


cdef inline bint category_goes_left(
    double category, uint8_t flags, double threshold, const uint32_t* sets
) noexcept nogil:
    cdef uint32_t number
    if not 0 <= category < (SET_SIZE if flags & BY_SET else 2147483648.0):
        return not flags & MISSING_RIGHT
    number = <uint32_t>category
    if flags & BY_HASH:
        return hashed_left(<uint32_t>threshold, number)
    return sets[<Py_ssize_t>threshold * SET_WORDS + number // 32] >> number % 32 & 1


cdef union Single:
    float value
    int32_t bits


cdef inline double float32_limit(double threshold) noexcept nogil:
    """The largest double that rounds to a float32 at or below a finite threshold."""
    cdef Single below, above
    cdef uint64_t middle
    below.value = <float>threshold
    if below.value > threshold:
        below.bits += 1 if below.bits < 0 else -1
    below.value += <float>0  # not -0.0, whose neighbour lies the other way
    above.bits = below.bits + (-1 if below.bits < 0 else 1)
    if fabs(below.value) == INFINITY or above.value == INFINITY:
        return threshold
    # The middle itself rounds to the neighbour whose last bit is zero.
    middle = bits_of(0.5 * (<double>below.value + <double>above.value))
    return value_of(middle + (below.bits & 1) * (1 if below.bits < 0 else -1))


cdef inline (double, int) threshold_between(
    double low, double high, double wanted
) noexcept nogil:
    """A threshold near `wanted`, or if that is NaN near the middle, and its flags.

    It sends every input the way that its float32 rounding goes, where that can be.
    """
    cdef double below = <float>low, above = <float>high, threshold
    cdef bint is_middle = wanted != wanted
    if high == INFINITY:
        return INFINITY, 0
    threshold = 0.5 * below + 0.5 * above if is_middle else wanted
    threshold = float32_limit(max(threshold, below) if threshold < above else below)
    if low <= threshold < high and fabs(above - below) != INFINITY:
        return threshold, 0
    threshold = 0.5 * low + 0.5 * high if is_middle else wanted
    return threshold if low <= threshold < high else low, BEYOND_FLOAT32
