"""Generators of rows that strain a screen, each in its own way."""

import numpy as np


def isotropic(rng, n, d):
    return rng.normal(size=(n, d))


def clustered(rng, n, d):
    return rng.uniform(-10, 10, (6, d))[rng.integers(6, size=n)] + isotropic(rng, n, d)


def tight_and_far_apart(rng, n, d):
    centres = rng.normal(0, 1e6, (4, d))
    spreads = 10.0 ** rng.integers(-5, 0, (4, 1))
    group = rng.integers(4, size=n)
    return centres[group] + spreads[group] * isotropic(rng, n, d)


def outliers(rng, n, d):
    rows = isotropic(rng, n, d)
    rows[rng.integers(n, size=12)] *= 10.0 ** rng.integers(1, 35, (12, 1))
    return rows


def log_normal(rng, n, d):
    return rng.lognormal(0, 3, (n, d))


def lattice(rng, n, d):
    return rng.integers(3, size=(n, d)).astype(float)


def one_decimal(rng, n, d):
    return rng.integers(1, 6, size=(n, d)) / 10


def timestamps(rng, n, d):
    return isotropic(rng, n, d) + 1.7e9 * (np.arange(d) == 0)


def mixed_units(rng, n, d):
    return isotropic(rng, n, d) * 10.0 ** rng.integers(-8, 8, d)


def mostly_zero(rng, n, d):
    return isotropic(rng, n, d) * (rng.random((n, d)) < 1.5 / d)


def repeated(rng, n, d):
    return isotropic(rng, 9, d)[rng.integers(9, size=n)]


def corners(rng, n, d):
    """Every coordinate at an extreme, to overflow the integer sums if anything can."""
    signs = rng.choice([-1.0, 1.0], (n, 1)) * np.where(rng.random((n, d)) < 0.05, -1, 1)
    return signs * np.where(rng.random((n, 1)) < 0.03, 50, 1)


def geometric(rng, n, d):
    """Each split at a mean peels off a few rows."""
    return 2.0 ** rng.integers(-100, 100, (n, d))


DATASETS = [
    isotropic,
    clustered,
    tight_and_far_apart,
    outliers,
    log_normal,
    lattice,
    one_decimal,
    timestamps,
    mixed_units,
    mostly_zero,
    repeated,
    corners,
    geometric,
]
