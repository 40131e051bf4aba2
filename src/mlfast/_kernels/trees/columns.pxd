from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint64_t

from mlfast._kernels.distance.table cimport Rows
from mlfast._kernels.runtime.simd_gather cimport load_word
from mlfast._kernels.trees.ranking cimport Column


# The two-valued columns, if each row has the rarer value in few of them.
cdef struct Indicators:
    Py_ssize_t count
    const int32_t* features  # these, and then all others
    # For each row, the numbers of those where it does, padded with numbers past theirs.
    uint16_t* entries
    Py_ssize_t row_entries


cdef struct Data:
    Rows rows
    Column* columns  # NULL if the rows are not ranked
    bint has_missing
    # Dense rows. A rank takes one byte where it is its own code, and else four.
    const uint8_t* codes
    const uint8_t* column_codes  # the same, column-major
    const uint8_t* ranks
    Py_ssize_t rank_bytes  # of a row
    int rank_bits
    bint is_few_valued  # so that many columns are constant in a small node
    Indicators indicators
    # Sparse rows: the rank of each entry, and each column as sorted keys of rows.
    int32_t* entry_ranks
    uint64_t* column_keys
    const int64_t* column_starts


cdef class Columns:
    cdef Data data
    cdef list buffers
    cdef void* keep(self, array) except? NULL
    cdef rank_dense(self, int threads)
    cdef plan_indicators(self)
    cdef rank_sparse(self, matrix, int threads)


cdef struct Codes:
    const uint8_t* first
    Py_ssize_t row_step
    Py_ssize_t column_step


cdef inline Codes codes_for(
    const Data* data, Py_ssize_t rows, Py_ssize_t columns
) noexcept nogil:
    """The layout in which reading so many rows and columns misses the cache least."""
    cdef Py_ssize_t count = data.rows.count, width = data.rows.width
    cdef Py_ssize_t column_lines = columns * min(rows, count // 64)
    cdef Py_ssize_t row_lines = rows * min(columns, width // 64 + 1)
    if rows > 256 and column_lines <= row_lines and count * width < 0x7FFFFFFF:
        return Codes(data.column_codes, 1, count)
    return Codes(data.codes, width, 1)


cdef inline int32_t dense_rank(
    const Data* data, const Column* column, Py_ssize_t row
) noexcept nogil:
    return load_word(data.ranks + row * data.rank_bytes + column.offset) & column.mask


cdef inline int32_t sparse_rank(
    const Data* data, Py_ssize_t feature, Py_ssize_t row
) noexcept nogil:
    cdef Py_ssize_t at = data.rows.starts[row], half
    cdef Py_ssize_t length = data.rows.starts[row + 1] - at
    while length > 1:
        half = length // 2
        at += half * (data.rows.columns[at + half] <= feature)
        length -= half
    if length and data.rows.columns[at] == feature:
        return data.entry_ranks[at]
    return data.columns[feature].zero_rank
