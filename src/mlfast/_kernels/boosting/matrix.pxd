# The binned training table.
#
# A *group* is what one histogram of 256 cells counts: one feature, a bundle (bundles.pyx),
# or sparse features whose bins lie side by side. Dense groups come first. Their bytes are
# stored by group, for partitioning, and by row in *slabs* of up to 32, for counting.
#
# A node's histogram holds the sums on the left of every *candidate* split, all features end
# to end. A numeric feature has a candidate for each edge. If it has missing values, these
# send them right, the next splits them from the rest, and one more for each edge sends them
# left. A categorical feature has each bin's own sums instead. After a group's candidates
# come the node's totals, and zeros up to a multiple of the lanes.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t

cdef enum:
    CELLS = 256
    # At a stride of 2 kB, every group's commonest cell would compete for one cache set.
    CELL_STRIDE = CELLS + 8
    SLAB_GROUPS = 32


cdef struct Feature:
    int32_t column  # of X
    int32_t group
    int32_t edges  # so its values have one more bin, and missing ones the bin after that
    int32_t has_missing
    int32_t is_categorical
    int32_t common  # the bin that holds what the others leave of the total, or -1
    int32_t first_bin  # among its group's
    int32_t first_candidate
    int32_t candidates
    int32_t table  # of a bundled feature's code in each cell, or -1


cdef struct Group:
    int32_t first_feature
    int32_t end_feature
    int32_t first_candidate
    int32_t totals  # their place after the candidates
    int32_t bins
    int32_t has_categories
    int32_t first_spread  # these tell which cells of a bundle add up to each bin
    int32_t end_spread
    int32_t line  # its row of `lines`


cdef struct Spread:
    uint16_t cell
    uint16_t bin


# Sparse groups by row. An entry is a cell, counted from the first group's.
cdef struct Sheet:
    Py_ssize_t first_group
    Py_ssize_t end_group
    const int64_t* starts
    const int32_t* entries


cdef struct Binned:
    Py_ssize_t count  # of training rows
    Py_ssize_t total  # with the validation rows, which follow and are never counted
    Py_ssize_t width  # of X
    const Feature* features
    const Group* groups
    Py_ssize_t dense_groups
    Py_ssize_t group_count
    Py_ssize_t candidates
    const Spread* spreads
    const uint8_t* tables
    const uint8_t* lines
    Py_ssize_t line_stride
    uint8_t* slabs
    const Sheet* sheets
    Py_ssize_t sheet_count
    # Sparse features by column of X.
    const int64_t* column_starts
    const int32_t* column_rows
    const uint8_t* column_codes


cdef class Matrix:
    cdef Binned binned
    cdef list buffers
    cdef void* keep(self, array, dtype) except? NULL


cdef inline Py_ssize_t slab_stride(const Binned* binned, Py_ssize_t slab) noexcept nogil:
    cdef Py_ssize_t groups = binned.dense_groups - slab * SLAB_GROUPS
    return SLAB_GROUPS if groups > 16 else 16 if groups > 8 else 8


cdef inline uint8_t* slab_codes(const Binned* binned, Py_ssize_t slab) noexcept nogil:
    return binned.slabs + slab * SLAB_GROUPS * binned.count
