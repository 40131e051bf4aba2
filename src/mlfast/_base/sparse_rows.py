"""Any SciPy sparse container as CSR whose structure has been verified.

SciPy trusts a container's index arrays, and its compiled routines read and write out of
bounds if they are wrong. So each format is checked before SciPy converts it. Results
are new containers, which may share arrays with the input but none of its cached flags.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse


def verified_csr(X: Any) -> Any:
    """Return a 2-D sparse container as CSR. The entries of CSR stay as they are."""
    if X.format != "csr":
        X = _verified(X).tocsr()
    is_matrix = not isinstance(X, sparse.sparray)
    return csr_from_parts(X.data, X.indices, X.indptr, X.shape, is_matrix=is_matrix)


def csr_from_parts(
    data: NDArray[Any],
    indices: NDArray[Any],
    indptr: NDArray[Any],
    shape: tuple[int, int],
    *,
    is_matrix: bool,
) -> Any:
    """Build CSR over contiguous, aligned arrays, or raise ValueError."""
    _require(np.ndim(data) == 1, "data is not one-dimensional")
    _check_compressed(data, indices, indptr, *shape)
    parts = tuple(_native(part) for part in (data, indices, indptr))
    return (sparse.csr_matrix if is_matrix else sparse.csr_array)(parts, shape=shape)


def _verified(X: Any) -> Any:
    rows, columns = X.shape
    if X.format == "csc":
        _require(X.data.ndim == 1, "data is not one-dimensional")
        _check_compressed(X.data, X.indices, X.indptr, columns, rows)
    elif X.format == "bsr":
        _require(X.data.ndim == 3 and all(X.data.shape[1:]), "data is not in blocks")
        height, width = X.blocksize
        _require(rows % height == columns % width == 0, "blocks do not tile the shape")
        _check_compressed(X.data, X.indices, X.indptr, rows // height, columns // width)
    elif X.format == "lil":
        lengths = list(map(len, X.rows))
        _require(len(lengths) == rows, "the list of rows does not match the shape")
        _require(lengths == list(map(len, X.data)), "rows and data differ in length")
    # The constructors of these two formats check all that conversion relies on.
    elif X.format == "coo":
        return type(X)((X.data, X.coords), shape=X.shape)
    elif X.format == "dia":
        return type(X)((X.data, X.offsets), shape=X.shape)
    return X


def _check_compressed(
    data: NDArray[Any],
    indices: NDArray[Any],
    indptr: NDArray[Any],
    lines: int,
    line_length: int,
) -> None:
    for part in (indices, indptr):
        is_index_array = isinstance(part, np.ndarray) and part.dtype.kind in "iu"
        _require(is_index_array and part.ndim == 1, "indices are not integer vectors")
    _require(len(indptr) == lines + 1 > 0, "indptr does not match the shape")
    _require(len(indices) == len(data), "indices and data differ in length")
    _require(indptr[0] == 0 and indptr[-1] <= len(data), "indptr does not match data")
    _require(not (indptr[1:] < indptr[:-1]).any(), "indptr decreases")
    used = indices[: indptr[-1]]
    in_range = not len(used) or (used.min() >= 0 and used.max() < line_length)
    _require(in_range, "an index is out of range")


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(f"Malformed sparse matrix: {fault}.")


def _native(values: NDArray[Any]) -> NDArray[Any]:
    if values.flags.c_contiguous and values.flags.aligned and values.dtype.isnative:
        return values
    return np.array(values, dtype=values.dtype.newbyteorder("="), order="C")
