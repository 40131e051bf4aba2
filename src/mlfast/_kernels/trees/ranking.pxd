from libc.stdint cimport int32_t, uint8_t, uint64_t

cdef enum:
    MISSING = 0  # the rank and the code of NaN; values count from 1
    MOST_BINS = 256
    RANKING_WORDS = 3  # of scratch for each value, plus as many again in all


cdef struct Column:
    double* values  # the distinct ones, by rank
    # A bin is a run of ranks, and its number is their code. NULL if codes are ranks.
    int32_t* first_ranks
    int32_t distinct
    int32_t bins  # the bin of missing values included
    int32_t offset  # of this column's bytes in a row of ranks
    int32_t mask  # of the word at that offset
    int32_t zero_rank  # for sparse rows
    int32_t rare_rank  # of a dense column with two values and none missing; else 0
    int32_t indicator  # its number among those
    bint has_missing


# Both return -1 if memory runs out.
cdef int rank_column(
    Column* column,
    const double* values,
    Py_ssize_t count,
    int32_t* ranks_out,
    uint64_t* scratch,
) noexcept nogil
cdef int bin_column(
    Column* column,
    const int32_t* ranks,
    Py_ssize_t count,
    uint8_t* codes_out,
    uint64_t* scratch,
) noexcept nogil


cdef inline int32_t first_rank(const Column* column, Py_ssize_t code) noexcept nogil:
    return column.first_ranks[code] if column.first_ranks else code


cdef inline bint is_mixed_bin(const Column* column, Py_ssize_t code) noexcept nogil:
    return first_rank(column, code + 1) - first_rank(column, code) > 1
