"""Checks and encoding of y. As for rows, only plain input skips scikit-learn."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import check_array, check_consistent_length
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from mlfast._base.warn import warn

_SAMPLED_LABELS = 256


def plain_array(y: Any) -> NDArray[Any] | None:
    """Return y as an array if that needs no interpretation."""
    if type(y) is np.ndarray:
        return y
    pandas = sys.modules.get("pandas")
    if pandas is None or type(y) is not pandas.Series:
        return None
    is_plain = isinstance(y.dtype, np.dtype | pandas.StringDtype)
    return np.asarray(y) if is_plain else None


def label_kind(labels: NDArray[Any]) -> type | None:
    """Return `int` or `str` if all labels are whole numbers or all are strings."""
    kind = labels.dtype.kind
    if kind == "f":
        is_whole = (np.abs(labels) < np.float64(2**53)) & (labels == np.rint(labels))
        return int if is_whole.all() else None
    if kind == "O":
        return str if set(map(type, labels.ravel().tolist())) == {str} else None
    return int if kind in "iub" else str if kind == "U" else None


def check_targets(estimator: Any, y: Any, rows: Any) -> NDArray[Any]:
    """Return y as a dense array of one or two dimensions, as long as `rows`."""
    values = plain_array(y)
    if (
        values is not None
        and values.ndim in (1, 2)
        and values.size
        and len(values) == rows.shape[0]
        and (
            np.isfinite(values).all()
            if values.dtype.kind == "f"
            else label_kind(values)
        )
    ):
        return values
    if y is None:
        validate_data(estimator, y=None)  # raises the error for a missing target
    checked = check_array(
        y, ensure_2d=False, dtype=None, input_name="y", estimator=estimator
    )
    check_consistent_length(rows, checked)
    return np.asarray(checked)


def as_real_targets(y: NDArray[Any]) -> NDArray[Any]:
    """Return checked targets as a contiguous, aligned float32 or float64 array."""
    if y.dtype.kind in "mM":
        # As floats they would count an unstated unit, and NaT would be -9.2e18.
        raise ValueError(
            f"y must hold numbers, not {y.dtype}: convert it to a count of seconds or "
            "of another unit."
        )
    if y.dtype.kind not in "fiub":
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
    dtype = np.float32 if y.dtype == np.float32 else np.float64
    return np.require(y, dtype, ["C_CONTIGUOUS", "ALIGNED"])


def check_classes(estimator: Any, y: Any, rows: Any) -> tuple[Any, NDArray[np.intp]]:
    """Return the sorted classes of y, and each label's place in them.

    For several outputs, that is a list of arrays and a column of places for each.
    """
    if _is_factorizable(y) and len(y) == rows.shape[0]:
        # pandas finds the distinct labels without making a Python string for each row.
        places, distinct = y.factorize()
        distinct = np.asarray(distinct)
        is_plain = label_kind(distinct) is str and len(distinct) <= len(y) // 2
        if is_plain and places.min() >= 0:
            classes, codes = _encode(distinct)
            return classes, codes.take(places)
    return _encode_outputs(check_targets(estimator, y, rows))


def _is_factorizable(y: Any) -> bool:
    pandas = sys.modules.get("pandas")
    if pandas is None or type(y) is not pandas.Series:
        return False
    return isinstance(y.dtype, pandas.StringDtype | pandas.CategoricalDtype)


def _encode_outputs(y: NDArray[Any]) -> tuple[Any, NDArray[np.intp]]:
    if y.ndim == 2 and y.shape[1] == 1:
        warn(
            "A column-vector y was passed when a 1d array was expected: "
            "pass y.ravel() to avoid this warning.",
            DataConversionWarning,
        )
        y = y[:, 0]
    if y.ndim == 2:
        check_classification_targets(y)
        classes, codes = zip(*map(_encode, y.T), strict=True)
        return list(classes), np.column_stack(codes)
    if label_kind(y) is None:
        check_classification_targets(y)
        return _encode(y)
    encoded = _encode(y)
    if len(encoded[0]) > len(y) // 2:
        check_classification_targets(y)  # may warn that y looks like a quantity
    return encoded


def _encode(labels: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """Do what `np.unique(return_inverse=True)` does, without sorting all labels."""
    if labels.dtype.kind == "O":
        return _encode_by_hashing(labels)
    if labels.dtype.kind in "fiub":
        low, high = int(labels.min()), int(labels.max())
        if high - low < len(labels) and max(-low, high) < 2**31:
            return _encode_by_counting(labels, low)
    return _encode_by_searching(labels)


def _encode_by_counting(
    labels: NDArray[Any], low: int
) -> tuple[NDArray[Any], NDArray[np.intp]]:
    codes = labels.astype(np.intp)
    codes -= low
    counts = np.bincount(codes)
    (present,) = counts.nonzero()
    if len(present) < len(counts):
        codes = (np.cumsum(counts > 0, dtype=np.intp) - 1).take(codes)
    return (present + low).astype(labels.dtype), codes


def _encode_by_hashing(labels: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    items = labels.tolist()
    classes = sorted(set(items))
    code_of = {label: code for code, label in enumerate(classes)}
    codes = np.fromiter(map(code_of.__getitem__, items), np.intp, len(items))
    return np.array(classes, dtype=object), codes


def _encode_by_searching(labels: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    classes = np.unique(labels[:: len(labels) // _SAMPLED_LABELS + 1])
    codes = classes.searchsorted(labels)
    missed = labels[classes.take(codes, mode="clip") != labels]
    if len(missed):
        classes = np.union1d(classes, missed)
        codes = classes.searchsorted(labels)
    return classes, codes


def check_single_classes(
    estimator: Any, y: Any, rows: Any
) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """Do what `check_classes` does, for an estimator that has one output."""
    classes, codes = check_classes(estimator, y, rows)
    if codes.ndim != 1:
        raise ValueError(
            f"y should be a 1d array, got an array of shape {codes.shape} instead."
        )
    return classes, codes
