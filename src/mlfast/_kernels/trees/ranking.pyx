"""One column's values as exact ranks, and its ranks as byte-sized quantile codes."""

from libc.math cimport INFINITY, NAN
from libc.stdint cimport uint32_t
from libc.stdlib cimport malloc
from libc.string cimport memcpy, memset

from mlfast._kernels.runtime.simd cimport bit_length
from mlfast._kernels.trees.bits cimport bits_of, ordered_bits
from mlfast._kernels.trees.keys cimport key_position, make_key, sort_keys

cdef enum:
    HASH_BITS = 13
    MOST_HASHED = 1 << (HASH_BITS - 2)


cdef void sort_ties(
    const double* values, uint64_t* keys, uint64_t* spare, Py_ssize_t count
) noexcept nogil:
    """Finish sorted keys: sort each run of equal ones by 32 more bits of its values."""
    cdef uint64_t lowest, highest, bits
    cdef Py_ssize_t i, end, start = 0
    cdef int shift
    while start + 1 < count:
        end = start + 1
        while end < count and keys[end] >> 32 == keys[start] >> 32:
            end += 1
        lowest, highest = ~0ULL, 0
        for i in range(start, end if end - start > 1 else start):
            bits = ordered_bits(values[key_position(keys[i])])
            lowest, highest = min(lowest, bits), max(highest, bits)
        if lowest < highest:
            shift = max(bit_length(highest - lowest) - 32, 0)
            for i in range(start, end):
                bits = ordered_bits(values[key_position(keys[i])])
                keys[i] = make_key((bits - lowest) >> shift, key_position(keys[i]))
            sort_keys(keys + start, spare, end - start)
            if shift:
                sort_ties(values, keys + start, spare, end - start)
        start = end


cdef Py_ssize_t sort_present(
    const double* values, Py_ssize_t count, uint64_t* keys, uint64_t* spare
) noexcept nogil:
    """Sort first by place on an even grid, fine enough to leave few ties."""
    cdef double low = INFINITY, high = -INFINITY, scale = 0, value
    cdef Py_ssize_t i, present = 0
    for i in range(count):
        low, high = min(low, values[i]), max(high, values[i])
    if 1e-290 < high - low < INFINITY:
        scale = ((1ULL << min(bit_length(count) + 7, 31)) - 1) / (high - low)
    for i in range(count):
        value = values[i]
        if value == value:
            value = (value - low) * scale if scale else 0
            keys[present] = make_key(<uint32_t>value, i)
            present += 1
    sort_keys(keys, spare, present)
    sort_ties(values, keys, spare, present)
    return present


cdef int rank_by_sorting(
    Column* column,
    const double* values,
    Py_ssize_t count,
    int32_t* ranks_out,
    uint64_t* scratch,
) noexcept nogil:
    cdef Py_ssize_t present = sort_present(values, count, scratch, scratch + count)
    cdef double* distinct = <double*>(scratch + count)
    cdef double value, previous = NAN
    cdef Py_ssize_t i, rank = 0
    column.has_missing = present < count
    if column.has_missing:
        memset(ranks_out, MISSING, count * sizeof(int32_t))
    distinct[MISSING] = NAN
    for i in range(present):
        value = values[key_position(scratch[i])]
        rank += value != previous
        distinct[rank] = previous = value
        ranks_out[key_position(scratch[i])] = rank
    column.distinct = rank
    column.values = <double*>malloc((rank + 1) * sizeof(double))
    if not column.values:
        return -1
    memcpy(column.values, distinct, (rank + 1) * sizeof(double))
    return 0


cdef Py_ssize_t number_by_hashing(
    const double* values, Py_ssize_t count, int32_t* numbers_out, double* seen_out
) noexcept nogil:
    """Number the values as they first appear. Return how many, or 0 if too many."""
    cdef short[1 << HASH_BITS] table
    cdef Py_ssize_t i, seen = 0, most = min(count // 4, <Py_ssize_t>MOST_HASHED)
    cdef int table_bits = min(bit_length(count), <int>HASH_BITS), probes
    cdef uint64_t bits, slot
    memset(table, -1, sizeof(short) << table_bits)
    for i in range(count):
        bits, probes = bits_of(values[i]), 0
        slot = (bits ^ bits >> 32) * 0x9E3779B97F4A7C15ULL >> (64 - table_bits)
        while table[slot] >= 0 and bits_of(seen_out[table[slot]]) != bits:
            slot = (slot + 1) & ((1 << table_bits) - 1)
            probes += 1
        if table[slot] < 0:
            if seen == most or probes > 32:
                return 0
            table[slot], seen_out[seen] = seen, values[i]
            seen += 1
        numbers_out[i] = table[slot]
    return seen


cdef int rank_column(
    Column* column,
    const double* values,
    Py_ssize_t count,
    int32_t* ranks_out,
    uint64_t* scratch,
) noexcept nogil:
    cdef int32_t[MOST_HASHED] seen_ranks
    cdef double* seen_values = <double*>scratch
    cdef Py_ssize_t i, seen = number_by_hashing(values, count, ranks_out, seen_values)
    if not seen:
        return rank_by_sorting(column, values, count, ranks_out, scratch)
    if rank_by_sorting(column, seen_values, seen, seen_ranks, scratch + seen):
        return -1
    for i in range(count):
        ranks_out[i] = seen_ranks[ranks_out[i]]
    return 0


cdef int bin_column(
    Column* column,
    const int32_t* ranks,
    Py_ssize_t count,
    uint8_t* codes_out,
    uint64_t* scratch,
) noexcept nogil:
    cdef uint32_t* sizes = <uint32_t*>scratch
    cdef uint8_t* codes = <uint8_t*>(sizes + column.distinct + 1)
    cdef Py_ssize_t i, rank, before = 0, quantile, previous = -1, bins = 1
    cdef double quantiles_a_row
    if column.distinct < MOST_BINS:
        column.bins = column.distinct + 1
        for i in range(count):
            codes_out[i] = ranks[i]
        return 0
    column.first_ranks = <int32_t*>malloc((MOST_BINS + 1) * sizeof(int32_t))
    if not column.first_ranks:
        return -1
    memset(sizes, 0, (column.distinct + 1) * sizeof(uint32_t))
    for i in range(count):
        sizes[ranks[i]] += 1
    quantiles_a_row = (MOST_BINS - 1.0) / (count - sizes[MISSING])
    column.first_ranks[MISSING] = codes[MISSING] = MISSING
    for rank in range(1, column.distinct + 1):
        # Judged by its middle row, a common value gets a bin to itself.
        quantile = <Py_ssize_t>((before + 0.5 * sizes[rank]) * quantiles_a_row)
        if quantile != previous:
            column.first_ranks[bins], previous = rank, quantile
            bins += 1
        codes[rank] = bins - 1
        before += sizes[rank]
    column.first_ranks[bins], column.bins = column.distinct + 1, bins
    for i in range(count):
        codes_out[i] = codes[ranks[i]]
    return 0
