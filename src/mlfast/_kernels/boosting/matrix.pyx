"""Unpacks the binned table, which matrix.pxd describes, and copies it into slabs."""

import numpy as np

from mlfast._kernels.distance.table cimport address_of
from mlfast._kernels.runtime.mlfast_pool cimport block_count, run
from mlfast._kernels.runtime.simd cimport LANES

cdef enum:
    BLOCK_ROWS = 1024
    LINE = 64

FEATURE = np.dtype([(name, "i4") for name in (
    "column", "group", "edges", "has_missing", "is_categorical", "common", "first_bin",
    "first_candidate", "candidates", "table",
)])
GROUP = np.dtype([(name, "i4") for name in (
    "first_feature", "end_feature", "first_candidate", "totals", "bins", "has_categories",
    "first_spread", "end_spread", "line",
)])
GROUP_CELLS, GROUP_STRIDE, CANDIDATE_MULTIPLE = CELLS, CELL_STRIDE, LANES


cdef int transpose_block(void* context, Py_ssize_t block, int worker) noexcept nogil:
    cdef const Binned* binned = <Binned*>context
    cdef Py_ssize_t i, group, stride, start = block * BLOCK_ROWS
    cdef Py_ssize_t end = min(start + BLOCK_ROWS, binned.count)
    cdef const uint8_t* line
    cdef uint8_t* out
    for group in range(binned.dense_groups):
        line = binned.lines + binned.groups[group].line * binned.line_stride
        out = slab_codes(binned, group // SLAB_GROUPS) + group % SLAB_GROUPS
        stride = slab_stride(binned, group // SLAB_GROUPS)
        for i in range(start, end):
            out[i * stride] = line[i]
    return 0


cdef class Matrix:
    """Takes a `Layout`."""

    def __init__(self, layout, int threads):
        cdef Binned* binned = &self.binned
        cdef Sheet* sheet
        self.buffers = []
        binned.count, binned.total, binned.width = layout.count, layout.total, layout.width
        binned.features = <Feature*>self.keep(layout.features, FEATURE)
        binned.groups = <Group*>self.keep(layout.groups, GROUP)
        binned.group_count, binned.candidates = len(layout.groups), layout.candidates
        binned.spreads = <Spread*>self.keep(layout.spreads, np.uint16)
        binned.tables = <uint8_t*>self.keep(layout.tables, np.uint8)
        binned.lines = <uint8_t*>self.keep(layout.lines, np.uint8)
        binned.dense_groups, binned.line_stride = layout.lines.shape

        binned.sheet_count = len(layout.sheets)
        binned.sheets = sheet = <Sheet*>self.keep(
            np.empty(binned.sheet_count * sizeof(Sheet), np.uint8), np.uint8
        )
        for first_group, end_group, by_row in layout.sheets:
            sheet.first_group, sheet.end_group = first_group, end_group
            sheet.starts = <int64_t*>self.keep(by_row.indptr, np.int64)
            sheet.entries = <int32_t*>self.keep(by_row.data, np.int32)
            sheet += 1
        if binned.sheet_count:
            binned.column_starts = <int64_t*>self.keep(layout.by_column.indptr, np.int64)
            binned.column_rows = <int32_t*>self.keep(layout.by_column.indices, np.int32)
            binned.column_codes = <uint8_t*>self.keep(layout.by_column.data, np.uint8)

        cdef Py_ssize_t last = max(binned.dense_groups - 1, 0) // SLAB_GROUPS
        cdef Py_ssize_t row_bytes = last * SLAB_GROUPS + slab_stride(binned, last)
        cdef size_t start = <size_t>self.keep(
            np.empty(binned.count * row_bytes + 2 * LINE, np.uint8), np.uint8
        )
        binned.slabs = <uint8_t*>((start + LINE - 1) // LINE * LINE)
        run(transpose_block, binned, block_count(binned.count, BLOCK_ROWS), threads)

    cdef void* keep(self, array, dtype) except? NULL:
        array = np.ascontiguousarray(array, dtype)
        self.buffers.append(array)
        return <void*>address_of(array)
