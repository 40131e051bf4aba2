"""Categorical columns: finding them, and numbering their values in sorted order.

A missing value, and a category that the fit did not see, become NaN.
"""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

# For each column, its categories, or None if it is numeric.
Categories = list[NDArray[Any] | None]


def categorical_mask(X: Any, features: Any) -> NDArray[np.bool_] | None:
    """Interpret `categorical_features`. None means that no column is categorical."""
    if features is None:
        return None
    if isinstance(features, str):
        dtypes = X.schema.types if _is_arrow(X) else X.dtypes if _is_frame(X) else ()
        kinds = ("CategoricalDtype", "Categorical", "Enum", "DictionaryType")
        mask = np.array([type(dtype).__name__ in kinds for dtype in dtypes], bool)
    else:
        mask = _listed_columns(X, np.asarray(features))
    return mask if mask.any() else None


def _listed_columns(X: Any, features: NDArray[Any]) -> NDArray[np.bool_]:
    width = (X if sparse.issparse(X) else _as_table(X)).shape[1]
    if features.dtype.kind == "b" and features.size:
        if features.shape != (width,):
            raise ValueError(
                "categorical_features set as a boolean mask must have shape "
                f"(n_features,), got: {features.shape}"
            )
        return features.copy()
    listed = features.ravel().tolist()
    if listed and all(isinstance(name, str) for name in listed):
        listed = [_column_number(X, name) for name in listed]
    elif listed and features.dtype.kind not in "iu":
        raise ValueError(
            "categorical_features must be an array-like of bool, int or str, got: "
            f"{features.dtype.name}."
        )
    if not all(0 <= number < width for number in listed):
        raise ValueError(
            "categorical_features set as integer indices must be in [0, n_features - 1]"
        )
    return np.isin(np.arange(width), listed)


def _column_number(X: Any, name: str) -> int:
    if not _is_frame(X):
        raise ValueError(
            "categorical_features should be passed as an array of integers or as a "
            "boolean mask when the model is fitted on data without feature names."
        )
    names = list(X.column_names if _is_arrow(X) else X.columns)
    if name not in names:
        raise ValueError(
            f"categorical_features has an item value {name!r} which is not a valid "
            f"feature name of the training data. Observed feature names: {names}"
        )
    return names.index(name)


def learn_categories(
    estimator: Any, X: Any, mask: NDArray[np.bool_]
) -> tuple[list[NDArray[Any]], Categories]:
    """Return X's columns as numbers, and its categories. Record its column names."""
    categories: Categories = [None] * len(mask)
    return _encode(estimator, X, mask, categories, reset=True), categories


def encode_categories(
    estimator: Any, X: Any, categories: Categories
) -> list[NDArray[Any]]:
    mask = np.array([known is not None for known in categories])
    return _encode(estimator, X, mask, categories, reset=False)


def _encode(
    estimator: Any, X: Any, mask: NDArray[np.bool_], categories: Categories, reset: bool
) -> list[NDArray[Any]]:
    if sparse.issparse(X):
        raise NotImplementedError(
            "Categorical features not supported with sparse inputs"
        )
    X = _as_table(X)
    validate_data(estimator, X, reset=reset, skip_check_array=True)
    if not X.shape[0]:
        raise ValueError("Found array with 0 sample(s) while at least 1 is required.")
    encoded = []
    for j, column in enumerate(_columns_of(X)):
        if not mask[j]:
            encoded.append(_as_numbers(column))
            continue
        places, distinct = _factorize(column)
        known = categories[j]
        if known is None:
            known = categories[j] = _sorted_categories(distinct)
        number_of = {value: number for number, value in enumerate(known.tolist())}
        numbers = [number_of.get(value, np.nan) for value in distinct]
        dtype = np.float32 if len(known) <= 2**24 else np.float64
        encoded.append(np.array([*numbers, np.nan], dtype)[places])
    return encoded


def _columns_of(table: Any) -> Iterable[Any]:
    if hasattr(table, "iloc"):
        return (column for _, column in table.items())
    if _is_arrow(table):
        return map(_decoded, table.columns)
    return (table[:, j] for j in range(table.shape[1]))


def _decoded(column: Any) -> Any:
    """Arrow would turn a dictionary's nulls into one of its values."""
    if type(column.type).__name__ == "DictionaryType":
        return column.cast(column.type.value_type)
    return column


def _as_numbers(column: Any) -> NDArray[Any]:
    if hasattr(column, "to_physical") and (
        column.dtype.is_temporal() or str(column.dtype).endswith("Int128")
    ):
        # As polars converts a whole frame. NumPy would make a number of a null date.
        column = column.to_physical().cast(float)
    values = np.asarray(column)
    if values.dtype.kind in "fiub":
        return values
    checked = check_array(
        column,
        dtype=np.float64,
        ensure_2d=False,
        ensure_all_finite=False,
        input_name="X",
    )
    return np.asarray(checked)


def _is_frame(X: Any) -> bool:
    return hasattr(X, "columns") and (hasattr(X, "dtypes") or _is_arrow(X))


def _is_arrow(X: Any) -> bool:
    arrow = sys.modules.get("pyarrow")
    return arrow is not None and isinstance(X, arrow.Table | arrow.RecordBatch)


def _as_table(X: Any) -> Any:
    if not _is_frame(X):
        X = np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)
        if X.ndim != 2:
            raise ValueError(f"Expected 2D array, got {X.ndim}D array instead.")
    return X


def _factorize(column: Any) -> tuple[NDArray[np.intp], list[Any]]:
    """Return each value's place among the distinct ones; -1 may stand for missing."""
    if hasattr(column, "factorize"):
        places, distinct = column.factorize()
        return places, distinct.tolist()
    if hasattr(column, "to_physical") and not column.dtype.is_numeric():
        # polars would otherwise make a Python object for each row.
        present = column.unique().drop_nulls()
        numbers = list(range(len(present)))
        places = column.replace_strict(present, numbers, default=-1, return_dtype=int)
        return places.to_numpy(), present.to_list()
    values = np.asarray(column)
    if values.dtype.kind != "O":
        distinct, places = np.unique(values, return_inverse=True)
        return places, distinct.tolist()
    seen: dict[Any, int] = {}
    found = [seen.setdefault(value, len(seen)) for value in values.tolist()]
    return np.array(found), list(seen)


def _sorted_categories(distinct: list[Any]) -> NDArray[Any]:
    absent = getattr(sys.modules.get("pandas"), "NA", None)
    present = [v for v in distinct if v is not None and v is not absent and v == v]
    try:
        return np.fromiter(sorted(present), object)
    except TypeError as error:
        raise TypeError(
            "A categorical column must hold only strings or only numbers."
        ) from error
