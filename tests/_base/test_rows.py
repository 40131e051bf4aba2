import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from mlfast._base.rows import check_rows
from tests.support.calls import recorded_calls
from tests.support.estimators import assert_same

VALUES = np.arange(12.0).reshape(4, 3)
FRAME = pd.DataFrame(VALUES, columns=list("abc"))


def ours(estimator, X, reset=True):
    return check_rows(estimator, X, 2, reset=reset)


def theirs(estimator, X, reset=True):
    return validate_data(estimator, X, reset=reset, accept_sparse="csr")


def unaligned(values):
    data = b"\0" + values.tobytes()
    return np.frombuffer(data, values.dtype, offset=1).reshape(values.shape)


def outcome(check, *arguments):
    """Return the error, if any, and the warnings of a check."""
    error = None
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            check(*arguments)
        except Exception as raised:
            error = type(raised), str(raised)
    return error, [(warning.category, str(warning.message)) for warning in caught]


DENSE = {
    "array": VALUES,
    "fortran": np.asfortranarray(VALUES),
    "strided": np.repeat(VALUES, 2, axis=1)[:, ::2],
    "reversed": VALUES[::-1].copy()[::-1],
    "unaligned": unaligned(VALUES),
    "swapped": VALUES.astype(VALUES.dtype.newbyteorder()),
    "object": VALUES.astype(object),
    "masked": np.ma.masked_array(VALUES),
    "list": VALUES.tolist(),
    "tuple": tuple(map(tuple, VALUES)),
    "frame": FRAME,
    "unnamed frame": pd.DataFrame(VALUES),
    "mixed frame": FRAME.astype({"a": "int8", "b": "float32"}),
    "nullable frame": FRAME.astype({"a": "Int64", "b": "Float32"}),
    "categorical frame": FRAME.astype({"a": "category"}),
    "polars": pl.DataFrame(VALUES, schema=list("abc")),
}

INVALID = {
    "nan": np.where(VALUES == 11, np.nan, VALUES),
    "infinity": np.where(VALUES == 0, -np.inf, VALUES).astype(np.float32),
    "nan frame": FRAME.where(FRAME != 4),
    "missing frame": FRAME.astype("Int64").where(FRAME != 4),
    "null polars": pl.DataFrame({"a": [1, None], "b": [0.5, 1.0]}),
    "empty polars": pl.DataFrame(),
    "nan sparse": sparse.csr_array([[np.nan, 0, 1]]),
    "no rows": VALUES[:0],
    "no columns": VALUES[:, :0],
    "no sparse rows": sparse.csr_array((0, 3)),
    "empty frame": FRAME[:0],
    "empty list": [],
    "vector": VALUES[0],
    "sparse vector": sparse.coo_array(VALUES[0]),
    "series": FRAME["a"],
    "cube": VALUES[None],
    "ragged": [[1, 2], [3]],
    "complex": VALUES + 1j,
    "complex sparse": sparse.csr_array(VALUES + 1j),
    "strings": [["a", "b", "c"]],
    "string frame": FRAME.assign(a="text"),
    "mixed names": FRAME.set_axis(["a", 1, "c"], axis=1),
    "repeated names": FRAME.set_axis(["a", "a", "c"], axis=1),
    "matrix": sparse.csr_matrix(VALUES).todense(),
    "none": None,
}


@pytest.mark.parametrize("name", DENSE)
def test_dense_input_becomes_clean_rows(name):
    estimator, expected = BaseEstimator(), BaseEstimator()
    rows = ours(estimator, DENSE[name])
    theirs(expected, DENSE[name])
    assert_same(rows, VALUES)
    assert rows.flags.c_contiguous
    assert rows.flags.aligned
    assert_same(vars(estimator), vars(expected))


@pytest.mark.parametrize("name", INVALID)
def test_invalid_input_gets_the_outcome_of_scikit_learn(name):
    X = INVALID[name]
    assert outcome(ours, BaseEstimator(), X) == outcome(theirs, BaseEstimator(), X)


QUERIES = [VALUES, VALUES[:, :2], FRAME, FRAME[["b", "a", "c"]], FRAME[["a", "b"]]]


@pytest.mark.parametrize("queries", [*QUERIES, sparse.csr_array(VALUES[:, :2])])
@pytest.mark.parametrize("fitted", [VALUES, FRAME, DENSE["polars"]])
def test_columns_are_compared_as_in_scikit_learn(fitted, queries):
    estimator = BaseEstimator()
    ours(estimator, fitted)
    expected = outcome(theirs, estimator, queries, False)
    assert outcome(ours, estimator, queries, False) == expected


def test_a_reset_forgets_the_names():
    estimator = BaseEstimator()
    ours(estimator, FRAME)
    ours(estimator, VALUES[:, :2])
    assert vars(estimator) == {"n_features_in_": 2}


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, sparse.csr_array])
@pytest.mark.parametrize(
    ("given", "used"),
    [(dtype, "f4") for dtype in ("?", "i1", "u1", "i2", "u2", "f4")]
    + [(dtype, "f8") for dtype in ("i4", "u4", "i8", "u8", "f8", "g")],
)
def test_the_working_dtype(container, given, used):
    assert ours(BaseEstimator(), container(VALUES.astype(given))).dtype == used


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_clean_arrays_are_not_copied(dtype):
    X = VALUES.astype(dtype)
    assert ours(BaseEstimator(), X) is X


@pytest.mark.parametrize(
    "X",
    [
        VALUES,
        VALUES.tolist(),
        DENSE["mixed frame"],
        DENSE["polars"],
        sparse.csr_array(VALUES),
    ],
)
def test_plain_input_skips_scikit_learn(X):
    estimator = BaseEstimator()
    with recorded_calls() as calls:
        ours(estimator, X)
        ours(estimator, X, reset=False)
    assert not [call for call in calls if call.startswith("sklearn.")]


@pytest.mark.parametrize("X", [INVALID["nan"], [[1.0, None]]])
def test_assume_finite_does_not_let_nan_through(X):
    with config_context(assume_finite=True), pytest.raises(ValueError, match="NaN"):
        ours(BaseEstimator(), X)


def test_a_frame_of_sparse_columns_stays_sparse():
    rows = ours(BaseEstimator(), FRAME.astype(pd.SparseDtype(float, 0)))
    assert_array_equal(rows.toarray(), VALUES)
