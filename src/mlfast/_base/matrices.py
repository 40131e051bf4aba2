"""Input checks for the rows engine, which reads dense X in place, in any order.

Its passes notice NaN and infinity on their way, so dense X gets no pass of its own for
them. A fit runs inside `fitting`, which turns that notice into scikit-learn's error.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import config_context
from sklearn.utils import assert_all_finite

from mlfast._base.rows import clean_rows, float_dtype, numeric_rows
from mlfast._base.threads import thread_count
from mlfast._rows.lapack import one_blas_thread
from mlfast._rows.matrix import DenseMatrix, Matrix, NotFiniteError, SparseMatrix

_SERIAL_SIZE = 2048
_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


def check_matrix(
    estimator: Any,
    X: Any,
    *,
    reset: bool,
    n_jobs: int | None = None,
    accept_sparse: bool = True,
    is_multiplied: bool = False,
) -> tuple[Matrix, bool]:
    """Return X as a matrix, and whether it came as float32, as results then do.

    Sparse rows that are only multiplied may keep repeated and unsorted entries.
    """
    if not reset and _is_small_query(estimator, X):
        return DenseMatrix(X, 1), X.itemsize == 4
    if not accept_sparse and sparse.issparse(X):
        raise TypeError(
            "Sparse data was passed for X, but dense data is required. "
            "Use '.toarray()' to convert to a dense numpy array."
        )
    rows = numeric_rows(estimator, X, reset, ensure_all_finite=True)
    is_single = rows.dtype.kind == "f" and rows.dtype.itemsize == 4
    if is_single and rows is not X and hasattr(X, "dtypes"):
        # A frame of small integers is converted to float32 too, but without rounding.
        is_single = any(str(dtype).lower() == "float32" for dtype in X.dtypes)
    if not isinstance(rows, np.ndarray):
        threads = thread_count(n_jobs)
        rows = clean_rows(estimator, rows, threads, is_graph=is_multiplied)
        return SparseMatrix(rows, threads), is_single
    return dense_matrix(rows, thread_count(n_jobs)), is_single


def _is_small_query(estimator: Any, X: Any) -> bool:
    """Whether X is so small and plain that any further check would take longest."""
    attributes = estimator.__dict__
    return (
        type(X) is np.ndarray
        and X.ndim == 2
        and 0 < X.size <= _SERIAL_SIZE
        and X.shape[1] == attributes.get("n_features_in_")
        and X.dtype in _FLOATS
        and X.flags.aligned
        and "feature_names_in_" not in attributes
    )


def dense_matrix(rows: NDArray[Any], threads: int) -> DenseMatrix:
    dtype = float_dtype(rows.dtype)
    if rows.dtype != dtype or not rows.flags.aligned:
        rows = rows.astype(dtype)
    return DenseMatrix(rows, threads)


def require_finite_rows(estimator: Any, matrix: Matrix) -> None:
    if not matrix.is_finite():
        with config_context(assume_finite=False):
            name = type(estimator).__name__
            assert_all_finite(matrix.values, estimator_name=name, input_name="X")


@contextlib.contextmanager
def fitting(estimator: Any, matrix: Matrix) -> Iterator[None]:
    try:
        with one_blas_thread:
            yield
        return
    except NotFiniteError:
        pass
    require_finite_rows(estimator, matrix)
    raise ValueError(
        f"The input to {type(estimator).__name__} holds values so large that the sum "
        "of their squares overflows. Divide it by a constant."
    )


def checked_answer(
    estimator: Any, matrix: Matrix, answer: tuple[NDArray[Any], bool]
) -> NDArray[Any]:
    """Unpack a kernel's answer, after a closer look at X if a score was not finite."""
    if not answer[1]:
        require_finite_rows(estimator, matrix)
    return answer[0]


def require_shape(estimator: Any, name: str, *shapes: tuple[int, ...]) -> None:
    """Check a loaded attribute."""
    values = getattr(estimator, name)
    values = values if sparse.issparse(values) else np.asarray(values)
    if values.shape not in shapes or values.dtype.kind not in "fiu":
        raise ValueError(f"{name} is not an array of numbers of shape {shapes[0]}.")
