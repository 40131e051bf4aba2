from libc.float cimport FLT_MAX
from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from mlfast._kernels.distance.folds cimport Absolute, Largest, Square
from mlfast._kernels.distance.partition cimport Partition, offsets
from mlfast._kernels.runtime.simd cimport (
    LANES,
    abs_floats,
    at_most_floats,
    bits_float,
    choose_floats,
    float_bits,
    lane_min,
    lane_numbers,
    max_floats,
    min_floats,
    multiply_add,
    real,
    splat_floats,
    splat_ints,
    vfloat,
)

cdef enum:
    FANOUT = 16
    NODE_VECTORS = FANOUT // LANES

ctypedef fused NormTag:
    Square
    Absolute
    Largest


# A leaf if `size` is positive, with `first` its position; else the node `first`.
cdef struct Child:
    int32_t first, size


cdef struct Node:
    Child[FANOUT] children
    int32_t count


cdef struct Tree:
    Py_ssize_t width
    bint single
    const void* points
    const int32_t* numbers
    Node* nodes  # the root first
    Py_ssize_t n_nodes
    void* boxes  # by node and column: the children's lower bounds, then their upper


cdef class Hierarchy:
    cdef Tree tree
    cdef object buffers


cdef inline vfloat add_gaps(const NormTag* norm, vfloat sums, vfloat gaps) noexcept nogil:
    if NormTag is Square:
        return multiply_add(gaps, gaps, sums)
    elif NormTag is Absolute:
        return sums + abs_floats(gaps)
    else:
        return max_floats(abs_floats(gaps), sums)


cdef inline vfloat outside(vfloat before, vfloat after) noexcept nogil:
    return max_floats(max_floats(before, after), splat_floats(0))


cdef inline void key_children(
    const NormTag* norm, const Tree* tree, const real* point, Py_ssize_t node,
    vfloat* keys_out,
) noexcept nogil:
    """A child's key is its box's score, with its own number in the last four bits."""
    cdef const real* box = <const real*>tree.boxes + node * tree.width * 2 * FANOUT
    cdef Py_ssize_t j, v
    cdef vfloat gaps
    for v in range(NODE_VECTORS):
        keys_out[v] = splat_floats(1e-37)  # no subnormals, which a CPU may be set to flush
    for j in range(tree.width):
        for v in range(NODE_VECTORS):
            gaps = outside(
                offsets(box + v * LANES, point[j]),
                -offsets(box + FANOUT + v * LANES, point[j]),
            )
            keys_out[v] = add_gaps(norm, keys_out[v], gaps)
        box += 2 * FANOUT
    for v in range(NODE_VECTORS):
        keys_out[v] = bits_float(
            float_bits(min_floats(keys_out[v], splat_floats(FLT_MAX))) & splat_ints(-FANOUT)
            | lane_numbers() + splat_ints(v * LANES)
        )


cdef inline float pop_least(vfloat* keys) noexcept nogil:
    cdef Py_ssize_t v
    cdef vfloat lanes = keys[0]
    for v in range(1, NODE_VECTORS):
        lanes = min_floats(keys[v], lanes)
    cdef float least = lane_min(lanes)
    for v in range(NODE_VECTORS):
        keys[v] = choose_floats(
            at_most_floats(keys[v], splat_floats(least)), splat_floats(INFINITY), keys[v]
        )
    return least


cdef inline int child_number(float key) noexcept nogil:
    return (<int32_t*>&key)[0] & (FANOUT - 1)
