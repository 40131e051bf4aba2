"""Input checks: from X as users hold it to the clean rows that kernels take.

Clean rows are finite float32 or float64, in a C-contiguous, aligned, native-endian
array or in canonical CSR. They may share memory with X, which is never written to.

scikit-learn's checks cost 50 µs on an array and 335 µs on a data frame, more than one
row's prediction. So input that is plainly fine skips them, and all else goes through
them, which keeps their conversions, errors and warnings.
"""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import config_context
from sklearn.utils import assert_all_finite
from sklearn.utils.validation import validate_data

from mlfast._base.sparse_rows import verified_csr
from mlfast._kernels.rows.finite import all_finite

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_REAL_KINDS = "fiub"


def check_rows(
    estimator: Any, X: Any, threads: int, *, reset: bool, is_graph: bool = False
) -> Any:
    """Return X as clean rows.

    With `reset`, record its width and column names on the estimator; otherwise compare
    them. With `is_graph`, the entries of a sparse X are neither sorted nor summed.
    """
    rows = numeric_rows(estimator, X, reset, ensure_all_finite=True)
    return clean_rows(estimator, rows, threads, is_graph=is_graph)


def check_rows_with_missing(
    estimator: Any, X: Any, threads: int, *, reset: bool
) -> tuple[Any, bool]:
    """Return X as clean rows, in which dense ones may hold NaN, and whether they do."""
    rows = numeric_rows(estimator, X, reset, ensure_all_finite=False)
    return clean_rows_with_missing(estimator, rows, threads)


def clean_rows_with_missing(
    estimator: Any, rows: Any, threads: int
) -> tuple[Any, bool]:
    if not isinstance(rows, np.ndarray):
        return clean_rows(estimator, rows, threads, is_graph=False), False
    rows = as_floats(rows)
    if all_finite(rows, threads):
        return rows, False
    if np.isinf(rows).any():
        with config_context(assume_finite=False):
            assert_all_finite(rows, allow_nan=True, input_name="X")
    return rows, True


def numeric_rows(estimator: Any, X: Any, reset: bool, ensure_all_finite: bool) -> Any:
    """Return X as a 2-D array of any layout, or as verified CSR."""
    rows, names = (X, None) if type(X) is np.ndarray else _unwrap(X)
    is_plain = (
        rows is not None
        and rows.ndim == 2
        and 0 not in rows.shape
        and rows.dtype.kind in _REAL_KINDS
    )
    if not (is_plain and _take_columns(estimator, rows.shape[1], names, reset)):
        safe = rows if sparse.issparse(rows) else X
        rows = validate_data(
            estimator,
            safe,
            reset=reset,
            accept_sparse="csr",
            ensure_all_finite=ensure_all_finite,
        )
        rows = verified_csr(rows) if sparse.issparse(rows) else np.asarray(rows)
    return rows


def clean_rows(estimator: Any, rows: Any, threads: int, *, is_graph: bool) -> Any:
    """Make clean rows of a 2-D array, or of verified CSR that may be rebound."""
    if isinstance(rows, np.ndarray):
        rows = values = as_floats(rows)
    else:
        rows = rows if is_graph else canonical(rows)
        rows.data = values = as_floats(rows.data)
    if not all_finite(values, threads):
        # Kernels rely on finite rows, so the user's `assume_finite` does not apply.
        with config_context(assume_finite=False):
            name = type(estimator).__name__
            assert_all_finite(values, estimator_name=name, input_name="X")
    return rows


def canonical(rows: Any) -> Any:
    """Return CSR whose entries are sorted and distinct."""
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def _unwrap(X: Any) -> tuple[Any, list[str] | None]:
    """Return the values and column names of a familiar container, or None for both."""
    if type(X) is list:
        try:
            return np.asarray(X), None
        except (TypeError, ValueError):
            return None, None
    pandas = sys.modules.get("pandas")
    if pandas is not None and type(X) is pandas.DataFrame:
        return _unwrap_frame(X)
    polars = sys.modules.get("polars")
    if polars is not None and type(X) is polars.DataFrame:
        return X.to_numpy(), X.columns
    if sparse.issparse(X) and X.ndim == 2:
        return verified_csr(X), None
    return None, None


def _unwrap_frame(frame: Any) -> tuple[Any, list[str] | None]:
    dtypes = set(frame.dtypes.tolist())
    if not all(isinstance(d, np.dtype) and d.kind in _REAL_KINDS for d in dtypes):
        return None, None
    names = frame.columns.tolist()
    name_types = set(map(type, names))
    if name_types not in ({str}, {int}) or not frame.columns.is_unique:
        return None, None
    values = frame.to_numpy(dtype=np.result_type(*map(float_dtype, dtypes)))
    return values, names if str in name_types else None


def _take_columns(
    estimator: Any, width: int, names: list[str] | None, reset: bool
) -> bool:
    """Record the columns of a fit, or tell whether they are those recorded."""
    attributes = estimator.__dict__
    if reset:
        estimator.n_features_in_ = width
        attributes.pop("feature_names_in_", None)
        if names is not None:
            estimator.feature_names_in_ = np.array(names, dtype=object)
        return True
    fitted = attributes.get("feature_names_in_")
    same_names = names is None if fitted is None else names == list(fitted)
    return same_names and width == attributes.get("n_features_in_")


def float_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Choose float32 for itself and for the integers that it holds exactly."""
    if dtype.kind == "f":
        return _FLOAT32 if dtype.itemsize == 4 else _FLOAT64
    return _FLOAT32 if dtype.kind in "iub" and dtype.itemsize <= 2 else _FLOAT64


def as_floats(values: NDArray[Any]) -> NDArray[Any]:
    dtype, flags = float_dtype(values.dtype), values.flags
    if values.dtype == dtype and flags.c_contiguous and flags.aligned:
        return values
    return np.array(values, dtype=dtype, order="C")
