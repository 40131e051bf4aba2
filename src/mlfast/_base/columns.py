"""Input checks for estimators that read X in place, a column at a time.

*Columns* are a 2-D array of any layout, a list of 1-D arrays, or canonical CSR of
floats. Arrays are aligned, of a type that kernels read, and may hold NaN and infinity.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mlfast._base.categories import Categories, encode_categories, learn_categories
from mlfast._base.rows import as_floats, canonical, numeric_rows
from mlfast._kernels.boosting.source import KINDS

Columns = Any

# Taking a frame apart costs about as much, for each column, as copying this many cells.
_LONG_FRAME = 10_000


def learn_columns(
    estimator: Any, X: Any, is_categorical: NDArray[np.bool_] | None
) -> tuple[Columns, Categories | None]:
    """Return X's columns and categories, and record its width and column names."""
    if is_categorical is not None:
        columns, categories = learn_categories(estimator, X, is_categorical)
        return _readable(columns), categories
    if _is_long_frame(X):
        columns, _ = learn_categories(estimator, X, np.zeros(X.shape[1], bool))
        return _readable(columns), None
    return _readable(numeric_rows(estimator, X, True, ensure_all_finite=False)), None


def check_columns(estimator: Any, X: Any, categories: Categories | None) -> Columns:
    if categories is None and not _is_long_frame(X):
        return _readable(numeric_rows(estimator, X, False, ensure_all_finite=False))
    return _readable(encode_categories(estimator, X, categories or [None] * X.shape[1]))


def row_count(columns: Columns) -> int:
    return len(columns[0]) if isinstance(columns, list) else int(columns.shape[0])


def as_rows(columns: Columns, chosen: NDArray[np.int64] | None = None) -> Any:
    """Return all rows, or those chosen, as contiguous floats or as CSR."""
    if isinstance(columns, list):
        taken = columns if chosen is None else [column[chosen] for column in columns]
        return np.stack(taken, axis=1, dtype=np.float64)
    rows = columns if chosen is None else columns[chosen]
    return rows if sparse.issparse(rows) else as_floats(rows)


def _is_long_frame(X: Any) -> bool:
    if type(X) is np.ndarray or not hasattr(X, "columns") or hasattr(X, "sparse"):
        return False
    shape = getattr(X, "shape", (0,))
    return bool(math.prod(shape) and shape[0] >= _LONG_FRAME)


def _readable(values: Any) -> Any:
    if isinstance(values, list):
        return list(map(_readable, values))
    if isinstance(values, np.ndarray):
        is_readable = values.dtype in KINDS and values.flags.aligned
        return values if is_readable else as_floats(values)
    rows = canonical(values)
    rows.data = as_floats(rows.data)
    return rows
