import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from mlfast._boosting.binning import choose_edges, encode
from mlfast._boosting.samples import Samples
from mlfast._kernels.boosting.bundles import make_bundles
from tests._trees.datasets import columns


def reference_edges(values, weights, bins):
    """Whole weights stand for repeats."""
    values = values.repeat(weights)
    values = np.sort(values[~np.isnan(values)])
    distinct = np.unique(values)
    if len(distinct) <= bins:
        return (distinct[1:] + distinct[:-1]) / 2
    ranks, rest = np.divmod(np.arange(1, bins) * len(values), bins)
    return np.unique((values[ranks - (rest == 0)] + values[ranks]) / 2)


def edges_of(X, weights=None, bins=255):
    samples = Samples(X, np.zeros(X.shape[0]), weights)
    edges = choose_edges(samples, bins, [], 2)
    listed = [edges.values[s : s + n] for s, n in zip(*edges[1:], strict=True)]
    return samples, edges, listed


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("bins", [2, 16, 255])
@pytest.mark.parametrize("rows", [1, 33, 510, 3000])
def test_edges_and_codes_match_their_definitions(rows, bins, is_weighted, container):
    rng = np.random.default_rng(rows)
    X = columns(rng, rows, 10)
    X[:, 5:][rng.random((rows, 5)) < 0.1] = np.nan
    repeats = rng.integers(1, 1 + 3**is_weighted, rows)
    weights = repeats / 7 if is_weighted else None
    samples, edges, listed = edges_of(container(X), weights, bins)
    codes = encode([samples], edges, 1, 2)
    assert_array_equal(codes.has_missing, np.isnan(X).any(axis=0))
    for column, found in zip(X.T, listed, strict=True):
        assert_allclose(found, reference_edges(column, repeats, bins), rtol=1e-15)
    for line, j in zip(codes.lines, codes.dense_columns, strict=True):
        expected = listed[j].searchsorted(X[:, j]) + np.isnan(X[:, j])
        assert_array_equal(line[:rows], expected)


@pytest.mark.parametrize("dtype", list("dfBbHhIiQq?"))
def test_any_type_and_layout_is_read_alike(dtype):
    whole = np.random.default_rng(0).integers(120, size=(1400, 6))
    X = (whole - 60 * (dtype in "dfbhiq")).astype(dtype)[::-2, ::2]
    lines = []
    for table in (X, np.asfortranarray(X), np.ascontiguousarray(X, float)):
        samples, edges, _ = edges_of(table)
        lines.append(encode([samples], edges, 1, 2).lines[:, : len(X)])
    assert_array_equal(lines[0], lines[2])
    assert_array_equal(lines[1], lines[2])


def test_extreme_and_adjacent_values_get_bins_of_their_own():
    values = [-np.inf, -1.7e308, -5e-324, 0, 1, np.nextafter(1, 2), 1.7e308, np.inf]
    samples, edges, _ = edges_of(np.array([*values, -0.0, np.nan])[:, None])
    assert encode([samples], edges, 1, 1).lines[0, :10].tolist() == [*range(8), 3, 8]


@pytest.mark.parametrize("rows", [1, 63, 5000])
def test_bundles_lose_nothing(rows):
    rng = np.random.default_rng(rows)
    one_hot = rng.integers(150, size=rows) == np.arange(150)[:, None]
    original = np.vstack([rng.integers(5, size=(7, rows)), one_hot, ~one_hot[:9]])
    lines = np.full((len(original), rows + 64), 200, np.uint8)
    lines[:, :rows] = original
    sizes = np.int32([5] * 7 + [2] * 159)
    leaders, _, tables = make_bundles(lines, rows, np.arange(166), sizes, 999, 2)
    assert len(set(leaders)) < 10
    assert_array_equal(np.take_along_axis(tables, lines[leaders, :rows], 1), original)
