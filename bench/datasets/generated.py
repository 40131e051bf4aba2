"""Seeded point clouds, by the name of their shape."""

import zlib
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.floating]


def isotropic(rng: np.random.Generator, rows: int, columns: int) -> Points:
    return rng.standard_normal((rows, columns))


def uniform(rng: np.random.Generator, rows: int, columns: int) -> Points:
    return rng.random((rows, columns))


def manifold(rng: np.random.Generator, rows: int, columns: int) -> Points:
    """A curved surface of eight dimensions, with a little noise in all columns."""
    surface = np.tanh(isotropic(rng, rows, 8) @ isotropic(rng, 8, columns) / 2)
    return surface + 0.05 * isotropic(rng, rows, columns)


def blobs(
    rng: np.random.Generator, rows: int, columns: int, *, clusters: int, spread: float
) -> Points:
    """Unit Gaussians around centres drawn with standard deviation `spread`."""
    centres = spread * isotropic(rng, clusters, columns)
    points = isotropic(rng, rows, columns)
    points += centres[rng.integers(clusters, size=rows)]
    return points


def outliers(rng: np.random.Generator, rows: int, columns: int) -> Points:
    """Ten huge rows, which ruin any single scale for quantising the rest."""
    points = isotropic(rng, rows, columns)
    points[rng.choice(rows, 10, replace=False)] *= 1e6
    return points


def lognormal(rng: np.random.Generator, rows: int, columns: int) -> Points:
    return rng.lognormal(sigma=2.0, size=(rows, columns))


def lattice(rng: np.random.Generator, rows: int, columns: int) -> Points:
    """Small integers: duplicates at few columns, and tied distances at any width."""
    return rng.integers(10 if columns < 10 else 3, size=(rows, columns)).astype(
        np.float64
    )


SHAPES: dict[str, Callable[[np.random.Generator, int, int], Points]] = {
    "isotropic": isotropic,
    "uniform": uniform,
    "manifold": manifold,
    # A spread of 6 is close to that of scikit-learn's make_blobs.
    "blobs8": partial(blobs, clusters=8, spread=6.0),
    "blobs100": partial(blobs, clusters=100, spread=6.0),
    "blobs1000": partial(blobs, clusters=1000, spread=3.0),
    "overlap20": partial(blobs, clusters=20, spread=1.0),
    "outliers": outliers,
    "lognormal": lognormal,
    "lattice": lattice,
    # So far apart that float32 can barely tell one cluster's points from each other.
    "far_clusters": partial(blobs, clusters=20, spread=1e6),
}


def generate(shape: str, rows: int, columns: int, dtype: str) -> Points:
    rng = np.random.default_rng([zlib.crc32(shape.encode()), rows, columns])
    return SHAPES[shape](rng, rows, columns).astype(dtype, copy=False)
