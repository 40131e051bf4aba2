"""Dense or CSR rows of float32 or float64, unpacked for kernels."""

import numpy as np

MAX_SIZE = 2**31 - 2**16


cdef const void* address_of(values) except? NULL:
    cdef const unsigned char[::1] raw = values.ravel().view(np.uint8)
    return &raw[0]


cdef class Table:
    """Wraps a C-contiguous array, or a CSR matrix whose structure has been checked."""

    def __init__(self, matrix):
        self.rows.count, self.rows.width = matrix.shape
        if max(self.rows.count, self.rows.width) > MAX_SIZE:
            raise ValueError(
                f"Distances are limited to {MAX_SIZE:,} rows and as many columns; "
                f"got shape {matrix.shape}."
            )
        if isinstance(matrix, np.ndarray):
            values = self.buffers = np.ascontiguousarray(matrix)
            self.rows.longest = self.rows.width
        else:
            self.buffers = values, starts, columns = (
                np.ascontiguousarray(matrix.data),
                np.ascontiguousarray(matrix.indptr, dtype=np.int64),
                np.ascontiguousarray(matrix.indices, dtype=np.int32),
            )
            self.rows.starts = <const int64_t*>address_of(starts)
            self.rows.columns = <const int32_t*>address_of(columns)
            self.rows.longest = np.diff(starts).max(initial=0)
        if values.dtype.char not in "fd":
            raise TypeError(f"Rows must be float32 or float64, not {values.dtype}.")
        self.rows.single = values.itemsize == 4
        self.rows.values = address_of(values)

    def __len__(self):
        return self.rows.count
