"""Every screen gives the answer of a brute-force search, bit for bit."""

import numpy as np
import pytest
from scipy import sparse

from mlfast._distance import Metric
from mlfast._distance.routes import CellRoute, ProjectedRoute, Route, TreeRoute
from mlfast._kernels.distance.filter import Filter
from mlfast._kernels.distance.inverted import InvertedIndex
from mlfast._kernels.distance.kdtree import KdTree
from mlfast._kernels.distance.panels import Panels
from mlfast._kernels.distance.projection import Projection, draw_points
from mlfast._kernels.distance.screen import Screen
from mlfast._kernels.distance.table import Table
from tests._kernels.distance import brute_force
from tests._kernels.distance.brute_force import assert_identical, measured
from tests._kernels.distance.datasets import (
    DATASETS,
    clustered,
    corners,
    isotropic,
    lattice,
    mostly_zero,
)

THREADS = 2


def routes(rows, geometry):
    table = Table(rows)
    yield Route(Screen(table, geometry))
    for precise in (False, True):
        yield TreeRoute(KdTree(table, geometry, precise, THREADS))
    if geometry.norm <= 2:
        for as_bytes in (False, True):
            panels = Panels(table, geometry, as_bytes, THREADS)
            yield Route(Filter(table, geometry, panels))
        panels = Panels(table, geometry, False, THREADS, headroom=32)
        yield Route(Filter(table, geometry, panels))
        reach = np.median(measured(rows[:1], rows, geometry))
        yield CellRoute(table, geometry, Table(rows[:7]), reach, THREADS)
    if geometry.norm == 2 and not geometry.is_weighted and geometry.width >= 4:
        yield ProjectedRoute(
            table, geometry, random_projection(table, geometry), THREADS
        )


def random_projection(table, geometry):
    """Onto all axes but a few, where only the error bound keeps a neighbour in."""
    width = geometry.width
    gaussian = np.random.default_rng(0).normal(size=(width, min(width // 4 * 4, 40)))
    centre, _, sizes = draw_points(table, geometry, min(len(table), 30))
    scale = 1 / np.clip(np.median(sizes), 1e-290, 1e290)
    return Projection(geometry, centre, scale, np.linalg.qr(gaussian)[0].T)


def search(route, queries):

    return route.search(Table(queries), THREADS)


def check_route(route, queries, distances, rng):
    n_rows = distances.shape[1]
    for k in {1, min(rng.integers(2, 18), n_rows), rng.integers(n_rows) // 3 + 1}:
        found = search(route, queries).nearest(k)
        assert_identical(found, brute_force.nearest(distances, k))
    # Each radius is exactly some row's distance.
    radii = np.sort(distances, axis=1)[:, min(rng.integers(40), n_rows - 1)].copy()
    by_distance = bool(rng.integers(2))
    found = search(route, queries).within(radii, by_distance)
    assert_identical(found, brute_force.within(distances, radii, by_distance))


def draw(rng, dataset, n, d):
    """Rows, and queries of which some are rows, in a random pair of dtypes."""
    values = dataset(rng, n + 30, d)
    rows = values[:n].astype(rng.choice([np.float32, np.float64]))
    return rows, values[max(n - 9, 0) :].astype(rng.choice([rows.dtype, np.float64]))


@pytest.mark.parametrize("dataset", DATASETS)
@pytest.mark.parametrize("width", [1, 3, 8, 13, 33, 66, 131])
def test_euclidean(dataset, width):
    rng = np.random.default_rng([width, DATASETS.index(dataset)])
    rows, queries = draw(rng, dataset, rng.integers(300, 1500), width)
    distances = brute_force.all_distances(queries, rows)
    for route in routes(rows, Metric("euclidean").geometry(width)):
        check_route(route, queries, distances, rng)


@pytest.mark.parametrize("dataset", DATASETS)
@pytest.mark.parametrize("name", ["sqeuclidean", "manhattan", "chebyshev"])
def test_other_norms(dataset, name):
    rng = np.random.default_rng([len(name), DATASETS.index(dataset)])
    width = rng.integers(1, 20)
    rows, queries = draw(rng, dataset, 700, width)
    distances = brute_force.all_distances(queries, rows, name)
    for route in routes(rows, Metric(name).geometry(width)):
        check_route(route, queries, distances, rng)


@pytest.mark.parametrize("dataset", DATASETS)
@pytest.mark.parametrize("p", ["cosine", 0.5, 1, 1.5, 2, 3, 7.5, np.inf])
def test_cosine_and_weighted_minkowski(dataset, p):
    rng = np.random.default_rng(DATASETS.index(dataset))
    width = rng.integers(2, 20)
    rows, queries = draw(rng, dataset, 500, width)
    weights = rng.lognormal(size=width) * (np.arange(width) != 1)
    metric = Metric("cosine") if p == "cosine" else Metric("minkowski", p, weights)
    distances = measured(queries, rows, metric.geometry(width))
    for route in routes(rows, metric.geometry(width)):
        check_route(route, queries, distances, rng)


@pytest.mark.parametrize("spread", [1e-9, 1e-4, 1, 200])
def test_haversine(spread):
    rng = np.random.default_rng(0)
    rows, queries = draw(rng, lambda *shape: 0.7 + spread * isotropic(*shape), 800, 2)
    geometry = Metric("haversine").geometry(2)
    for route in routes(rows, geometry):
        check_route(route, queries, measured(queries, rows, geometry), rng)


@pytest.mark.parametrize("count", [1, 2, 15, 16, 17, 63, 64, 65, 66, 129, 1025])
def test_counts_around_vector_and_leaf_sizes(count):
    rng = np.random.default_rng(count)
    rows, queries = draw(rng, isotropic, count, 5)
    for route in routes(rows, Metric("euclidean").geometry(5)):
        for few in (queries[:1], queries[:2], queries[:7], queries[:8]):
            check_route(route, few, brute_force.all_distances(few, rows), rng)


@pytest.mark.parametrize("name", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("exponents", [(-300, -299), (-170, 0), (0, 200), (290, 291)])
def test_extreme_magnitudes(name, exponents):
    rng = np.random.default_rng(0)
    values = clustered(rng, 430, 9) * 10.0 ** rng.choice(exponents, (430, 1))
    rows, queries, geometry = values[:400], values[390:], Metric(name).geometry(9)
    distances = measured(queries, rows, geometry)
    for route in routes(rows, geometry):
        check_route(route, queries, distances, rng)
    route = Route(InvertedIndex(Table(sparse.csr_array(rows)), geometry))
    check_route(route, sparse.csr_array(queries), distances, rng)


@pytest.mark.parametrize("shift", [3, 1e3, 1e20, 1e40])
def test_queries_far_from_all_rows(shift):
    rng = np.random.default_rng(0)
    rows, queries = clustered(rng, 600, 20), shift * clustered(rng, 20, 20)
    for route in routes(rows, Metric("euclidean").geometry(20)):
        check_route(route, queries, brute_force.all_distances(queries, rows), rng)


@pytest.mark.parametrize("dataset", DATASETS)
@pytest.mark.parametrize("name", ["euclidean", "manhattan", "chebyshev"])
def test_packets_of_ordered_queries(dataset, name):
    rng = np.random.default_rng([len(name), DATASETS.index(dataset)])
    width = rng.integers(1, 5)
    rows, _ = draw(rng, dataset, rng.integers(400, 700), width)
    distances = brute_force.all_distances(rows, rows, name)
    for precise in (False, True):
        tree = KdTree(Table(rows), Metric(name).geometry(width), precise, THREADS)
        for k, skip_self in [(1, True), (rng.integers(2, 20), False), (127, True)]:
            found = TreeRoute(tree).search(tree.table, THREADS, skip_self).nearest(k)
            assert_identical(found, brute_force.nearest(distances, k, skip_self))


def test_wrong_guesses_are_searched_again():
    """All 60 near rows but 15 lie late in the order in which the filter takes them."""
    rng = np.random.default_rng(0)
    count, step = 2003, 1238  # a prime, and the first whole number above count / phi
    rows = isotropic(rng, count, 12) + 20
    visited = np.arange(count) * step % count
    rows[visited[:15]] = 0.1 * isotropic(rng, 15, 12)
    rows[visited[-45:]] = isotropic(rng, 45, 12) + 3
    queries = 0.1 * isotropic(rng, 9, 12)
    expected = brute_force.nearest(brute_force.all_distances(queries, rows), 60)
    for route in routes(rows, Metric("euclidean").geometry(12)):
        assert_identical(search(route, queries).nearest(60), expected)


@pytest.mark.parametrize("dataset", [isotropic, corners, lattice])
@pytest.mark.parametrize("name", ["euclidean", "manhattan"])
def test_thousands_of_columns(dataset, name):
    rng = np.random.default_rng(0)
    rows, queries = draw(rng, dataset, 100, 4099)
    geometry = Metric(name).geometry(4099)
    distances = measured(queries, rows, geometry)
    for route in routes(rows, geometry):
        check_route(route, queries, distances, rng)


@pytest.mark.parametrize("dataset", DATASETS)
@pytest.mark.parametrize("name", ["euclidean", "sqeuclidean", "manhattan", "cosine"])
def test_sparse_rows_give_the_dense_bits(dataset, name):
    rng = np.random.default_rng(DATASETS.index(dataset))
    width = rng.integers(3, 90)

    def thinned(*shape):
        return dataset(*shape) * (rng.random(shape[1:]) < rng.uniform(0.02, 0.4))

    rows, queries = draw(rng, thinned, 400, width)
    geometry = Metric(name).geometry(width)
    distances = measured(queries, rows, geometry)
    for screen in (InvertedIndex, Screen):
        route = Route(screen(Table(sparse.csr_array(rows)), geometry))
        check_route(route, sparse.csr_array(queries), distances, rng)


def test_sparse_rows_with_a_billion_columns():
    rng = np.random.default_rng(0)
    rows, queries = draw(rng, mostly_zero, 200, 400)

    def spread_out(values):
        csr = sparse.csr_array(values)
        parts = csr.data, csr.indices * 2_000_001, csr.indptr
        return sparse.csr_array(parts, shape=(len(values), 10**9))

    geometry = Metric("euclidean").geometry(10**9)
    route = Route(InvertedIndex(Table(spread_out(rows)), geometry))
    check_route(
        route, spread_out(queries), brute_force.all_distances(queries, rows), rng
    )


@pytest.mark.parametrize("name", ["euclidean", "manhattan"])
def test_a_query_clamped_in_its_home_cell_still_reaches_far_cells(name):
    rng = np.random.default_rng(0)
    groups = [(0, 1e-6), (9, 1), (1e31, 1e20)]
    rows = np.vstack([at + spread * isotropic(rng, 50, 3) for at, spread in groups])
    queries, geometry = 3 * rows[-5:], Metric(name).geometry(3)
    route = CellRoute(Table(rows), geometry, Table(rows[[0, 50]]), 100, THREADS)
    check_route(route, queries, brute_force.all_distances(queries, rows, name), rng)
