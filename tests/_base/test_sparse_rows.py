import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator

from mlfast._base.rows import check_rows
from tests.support.isolation import isolated

VALUES = np.array([[1.0, 0, 2, 0], [0, 0, 0, 0], [0, 3, 4, 0], [5, 0, 0, 6]])
FORMATS = ("bsr", "coo", "csc", "csr", "dia", "dok", "lil")


def check(X, is_graph=False):
    return check_rows(BaseEstimator(), X, 2, reset=True, is_graph=is_graph)


def repeated_entries(dtype=float):
    data = np.array([1, 2, 0, 4], dtype)
    return sparse.csr_array((data, [2, 0, 1, 2], [0, 4, 4, 4]), shape=(3, 3))


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("format", FORMATS)
def test_every_format_becomes_csr_of_the_same_kind(format, kind):
    rows = check(getattr(sparse, f"{format}_{kind}")(VALUES))
    assert type(rows) is getattr(sparse, f"csr_{kind}")
    assert rows.has_canonical_format
    assert_array_equal(rows.toarray(), VALUES)


@pytest.mark.parametrize("dtypes", [("i8", "i8"), ("i4", "i8"), ("u1", "i2")])
def test_index_arrays_of_any_integer_dtype_and_stride(dtypes):
    X = sparse.csr_array(VALUES)
    X.indices = X.indices.astype(dtypes[0]).repeat(2)[::2]
    X.indptr = X.indptr.astype(dtypes[1])
    rows = check(X)
    assert rows.indices.dtype == rows.indptr.dtype
    assert rows.indices.dtype in (np.int32, np.int64)
    assert rows.indices.flags.c_contiguous
    assert_array_equal(rows.toarray(), VALUES)


@pytest.mark.parametrize("dtype", [float, int])
def test_repeated_entries_are_summed_in_a_copy(dtype):
    X = repeated_entries(dtype)
    X.has_canonical_format = True  # stale, as after an edit of the arrays
    before = pickle.dumps(X)
    rows = check(X)
    assert rows.indices.tolist() == [0, 1, 2]
    assert rows.data.tolist() == [2, 0, 5]
    assert pickle.dumps(X) == before


def test_a_sum_that_overflows_is_refused():
    X = repeated_entries()
    X.data[:] = 1e308
    with pytest.raises(ValueError, match="infinity"):
        check(X)


@pytest.mark.parametrize("dtype", [float, int])
def test_a_graph_keeps_its_entries(dtype):
    rows = check(repeated_entries(dtype), is_graph=True)
    assert rows.indices.tolist() == [2, 0, 1, 2]
    assert rows.data.tolist() == [1, 2, 0, 4]


def malformed_matrices():
    def altered(format, name, change):
        X = sparse.csr_array(VALUES)
        X = X.tobsr((2, 2)) if format == "bsr" else X.asformat(format)
        setattr(X, name, change(getattr(X, name)))
        return X

    for format in ("bsr", "csc", "csr"):
        yield altered(format, "indices", lambda a: a + 10**8)
        yield altered(format, "indices", lambda a: a - 1)
        yield altered(format, "indices", lambda a: a[:-1])
        yield altered(format, "indices", lambda a: a + 0.5)
        yield altered(format, "indptr", lambda a: a[:-1])
        yield altered(format, "indptr", lambda a: a * 10**6)
        yield altered(format, "indptr", lambda a: a - 1)
        yield altered(format, "indptr", lambda a: np.r_[0, 10**8, a[2:] * 0])
        yield altered(format, "data", lambda a: a[:1])
        yield altered(format, "data", lambda a: a[..., None])
    yield altered("coo", "row", lambda a: a + 10**8)
    yield altered("coo", "col", lambda a: a - 1)
    yield altered("coo", "data", lambda a: a[:1])
    yield altered("dia", "offsets", lambda a: a[:1])
    yield altered("lil", "data", lambda a: a[::-1])
    yield altered("lil", "rows", lambda a: a[:1])
    beyond = sparse.lil_array(VALUES)
    beyond.rows[0][1] = 10**8
    yield beyond


@isolated
def test_malformed_structure_is_refused():
    for X in malformed_matrices():
        with pytest.raises(ValueError, match=r"Malformed|index|length|offsets"):
            check(X)
