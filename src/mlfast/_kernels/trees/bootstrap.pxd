from libc.stdint cimport int32_t, uint64_t

from mlfast._kernels.trees.state cimport Problem, Sapling


cdef struct Lottery:
    Py_ssize_t rows
    Py_ssize_t draws  # 0 takes every row once
    const double* cumulative  # weights, or NULL for equal chances
    const int32_t* guide  # the first row in each of `rows` equal parts of the weight
    bint balances_classes


cdef class Bootstrap:
    cdef Lottery lottery
    cdef object buffers


# Draws the samples of a tree, and sets its limits that depend on their weight.
cdef void plant(
    const Problem* problem,
    const Lottery* lottery,
    uint64_t seed,
    double* weights_out,
    double* class_scratch,
    Sapling* sapling,
) noexcept nogil
