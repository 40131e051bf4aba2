import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from mlfast._base.targets import as_real_targets, check_classes
from mlfast.neighbors import KNeighborsClassifier
from tests.support.calls import recorded_calls
from tests.support.estimators import assert_same

# The last class is rare enough to be missed by a sample of the labels.
PLACES = np.r_[np.random.default_rng(0).integers(2, size=997), 2, 0, 1]
WORDS = ["pear", "fig", "apple"]
CLASSES = [
    np.array([0, 1, 2]),
    np.array([7, -3, 90]),
    np.array([127, -128, 0], np.int8),
    np.array([2**62, -(2**63), 5]),
    np.array([2**64 - 1, 2**64 - 3, 2**64 - 2], np.uint64),
    np.array([True, False, True]),
    np.array([3.0, -1.0, 0.0], np.float32),
    np.array([1e15, 2.0, 1e17]),
    np.array(WORDS),
    np.array(WORDS, dtype=object),
    np.array(["2020", "2010", "2030"], "datetime64[Y]"),
]


def check(y, rows=None):
    X = np.zeros((len(y) if rows is None else rows, 1))
    return check_classes(KNeighborsClassifier(), y, X)


@pytest.mark.parametrize("classes", CLASSES, ids=str)
def test_encoding_equals_numpy_unique(classes):
    y = classes[PLACES]
    assert_same(check(y), np.unique(y, return_inverse=True))


def test_each_output_is_encoded_apart():
    classes, codes = check(np.array([[5, 1], [3, 1], [5, 9]]))
    assert_same(classes, [np.array([3, 5]), np.array([1, 9])])
    assert_same(codes, np.array([[1, 0], [0, 0], [1, 1]], np.intp))


@pytest.mark.parametrize(
    "y",
    [
        WORDS * 2,
        pl.Series(WORDS * 2),
        pd.Series(WORDS * 2, dtype=object),
        pd.Series(WORDS * 2, dtype="string"),
        pd.Series(WORDS * 2, dtype=pd.CategoricalDtype(["unused", *WORDS])),
    ],
)
def test_labels_as_users_hold_them(y):
    classes, codes = check(y)
    assert classes.tolist() == sorted(WORDS)
    assert_same(codes, np.array([2, 1, 0] * 2, np.intp))


@pytest.mark.parametrize("container", [np.asarray, pd.Series])
@pytest.mark.parametrize("classes", [[0, 1, 2], [1.0, 4.0, 2.0], WORDS])
def test_plain_labels_skip_scikit_learn(container, classes):
    y, estimator = container(np.array(classes)[PLACES]), KNeighborsClassifier()
    with recorded_calls() as calls:
        check_classes(estimator, y, PLACES)
    assert not [call for call in calls if call.startswith("sklearn.")]


@pytest.mark.parametrize(
    ("y", "error", "message"),
    [
        (None, ValueError, "requires y"),
        (np.array([1, 2]), ValueError, "inconsistent numbers"),
        (np.array([1, np.nan, 2]), ValueError, "NaN"),
        (np.array([1, np.inf, 2]), ValueError, "infinity"),
        (pd.Series(["a", np.nan, "a"]), ValueError, "NaN"),
        (np.array([0.5, 1, 2]), ValueError, "Unknown label type"),
        (np.array([1, 2, 3], dtype=object), ValueError, "Unknown label type"),
        (np.full((3, 2), 0.5), ValueError, "Unknown label type"),
        (np.zeros((3, 0)), ValueError, "0 feature"),
        (np.zeros((3, 2, 2)), ValueError, "dim 3"),
        (sparse.eye_array(3), TypeError, "dense data is required"),
    ],
)
def test_invalid_labels_are_refused(y, error, message):
    with pytest.raises(error, match=message):
        check(y, rows=3)


def test_a_column_of_labels_is_flattened_with_a_warning():
    with pytest.warns(DataConversionWarning, match="column-vector") as caught:
        _, codes = check(PLACES[:, None])
    assert_array_equal(codes, PLACES)
    assert caught[0].filename == __file__


def test_mostly_distinct_labels_warn():
    with pytest.warns(UserWarning, match="regression"):
        check(np.arange(30))


@pytest.mark.parametrize("dtype", ["f4", "f8", ">f8", "i2", "?", "O"])
def test_real_targets(dtype):
    y = as_real_targets(np.eye(3, dtype=dtype)[:, :2])
    assert_same(y, np.eye(3, 2, dtype="f4" if dtype == "f4" else "f8"))
    assert y.flags.c_contiguous


@pytest.mark.parametrize("y", [WORDS, [1.0, None]])
def test_real_targets_must_be_numbers(y):
    with pytest.raises(ValueError, match=r"convert|NaN"):
        as_real_targets(np.array(y))
