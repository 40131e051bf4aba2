# The rows are cut into fixed blocks, and a leaf owns one segment of each block's part of
# `order`. So blocks are partitioned apart from each other, and nothing is ever merged.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t


cdef struct Segment:
    int32_t start
    int32_t count


cdef struct Blocks:
    Py_ssize_t rows  # of each, but for the last of the training and of the validation rows
    Py_ssize_t training
    Py_ssize_t count
    const Segment* whole


cdef struct Cut:
    const Blocks* blocks
    const uint8_t* line  # a code for each row
    uint32_t[8] moving  # the codes that go to the smaller child
    int32_t* order
    # Each row's leaf. Marks serve up to 256 leaves; beyond that they are NULL.
    uint8_t* marks
    int64_t* numbers
    Py_ssize_t leaf  # the parent's number, which the larger child keeps
    Py_ssize_t new_leaf
    Segment* larger  # the parent's, at first
    Segment* smaller
    bint reads_list  # of the parent's rows, and not all the marks
    bint lists_smaller
    bint lists_larger
    bint is_thin  # so that 64 rows seldom hold more than four to list


# `scratch` has room for three blocks and 64 more rows for each.
cdef void cut_block(const Cut* cut, Py_ssize_t block, int32_t* scratch) noexcept nogil
