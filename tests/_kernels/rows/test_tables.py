"""Products of rows with a table, at every remainder of lanes, tiles and chunks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from mlfast._kernels.rows import predict, sums
from mlfast._kernels.rows.panel import Rows

OUTPUTS = [1, 2, 3, 4, 7, 8, 9, 13, 16, 17, 31, 33, 50, 64, 67, 100]


def make(rows, width, outputs, dtype):
    rng = np.random.default_rng([rows, width, outputs])
    X = rng.normal(size=(rows, width)) * (rng.random((rows, width)) < 0.7)
    return X.astype(dtype), rng.normal(size=(width, outputs)), rng.normal(size=outputs)


@pytest.mark.parametrize("shape", [(1, 1), (6, 3), (35, 64), (700, 19)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_project(shape, dtype):
    for outputs in OUTPUTS:
        X, table, offsets = make(*shape, outputs, dtype)
        shift, single = np.linspace(0, 1, shape[1]), dtype == np.float32
        found, is_finite = predict.project(Rows(X, shift), table, offsets, single, 2)
        assert is_finite
        expected = (X - shift) @ table + offsets
        assert_allclose(found, expected, atol=300 * np.finfo(dtype).eps)
        X[-1, -1] = np.inf
        assert not predict.project(Rows(X, shift), table, offsets, single, 2)[1]


@pytest.mark.parametrize("shape", [(1, 1), (3, 300), (35, 64)])
@pytest.mark.parametrize(("dtype", "index"), [("f", np.int64), ("d", np.int32)])
@pytest.mark.parametrize("threshold", [None, 0.5])
def test_sums_of_terms(shape, dtype, index, threshold):
    for outputs in OUTPUTS:
        X, table, offsets = make(*shape, outputs, dtype)
        expected = (X if threshold is None else threshold < X) @ table + offsets
        found, _ = predict.few_rows(Rows(X, None, threshold), table, offsets, "scores")
        assert_allclose(found, expected, atol=1e-12)
        rows = sparse.csr_array(X)
        parts = rows.data, rows.indices.astype(index), rows.indptr.astype(index)
        found, _ = predict.sparse_rows(
            *parts, shape[1], threshold, True, table, offsets, "scores", 2
        )
        assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("last", [-9, 9, 10, -10, 1 + 1e-15, 1e-300, np.nan, np.inf])
def test_small_integers(last):
    X = np.random.default_rng(0).integers(-9, 10, (3000, 13)).astype(float)
    X[-1, -1] = last
    assert sums.are_small_integers(Rows(X), 9, 2) == (abs(last) == 9)
