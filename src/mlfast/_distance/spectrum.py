"""Finds a few axes along which most rows differ by more than neighbours do."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from mlfast._kernels.distance.metric import Geometry
from mlfast._kernels.distance.projection import AXES_MULTIPLE, Projection, draw_points
from mlfast._kernels.distance.table import Table

FEWEST_AXES = 12
MOST_AXES = 128
DRAWS_PER_AXIS = 6
TESTED_ROWS = 1000
TESTED_QUERIES = 24


def most_axes(width: int) -> int:
    return min(width // 3 // AXES_MULTIPLE * AXES_MULTIPLE, MOST_AXES)


def best_projection(
    rows: NDArray[Any],
    geometry: Geometry,
    queries: Table,
    reach: NDArray[np.float64],
    axis_cost: float,
    threads: int,
) -> tuple[Projection, float] | None:
    """Choose leading principal axes for queries that want the rows within `reach`.

    `axis_cost` is that of screening a row along one axis, in reference distances.
    Returns the projection and the share of the rows that are expected to pass it.
    """
    count = most_axes(geometry.width)
    draws = min(max(DRAWS_PER_AXIS * count, 400), len(rows))
    centre, points, sizes = draw_points(Table(rows), geometry, draws)
    ordinary = float(np.partition(sizes, -draws // 20)[-draws // 20])
    if not 1e-290 < ordinary < 1e290:
        return None
    # BLAS's idle threads would spin on the cores that the search is about to need.
    with _thread_pools().limit(limits=1, user_api="blas"):
        axes = _leading_axes(points[sizes <= ordinary] / ordinary, count)

    full = Projection(geometry, centre, 1 / ordinary, axes)
    # Not the rows that the axes were fitted to, which lie unusually well along them.
    others = full.apply(Table(rows[:: len(rows) // TESTED_ROWS + 1]), False, threads)[0]
    with np.errstate(over="ignore"):
        gaps = others - full.apply(queries, True, threads)[0][:TESTED_QUERIES, None]
        squares = np.einsum("qrgj,qrgj->qrg", *[_in_groups(gaps)] * 2).cumsum(axis=2)
        passed = (squares <= (reach[:TESTED_QUERIES, None, None] / ordinary) ** 2).mean(
            axis=(0, 1)
        )
    counts = np.arange(1, len(passed) + 1) * AXES_MULTIPLE
    costs = np.where(counts < FEWEST_AXES, np.inf, counts * axis_cost + passed)
    best = int(costs.argmin())
    chosen = Projection(geometry, centre, 1 / ordinary, axes[: counts[best]])
    return chosen, float(passed[best])


def _leading_axes(points: NDArray[np.float64], count: int) -> Any:
    """Subspace iteration. The axes need only be orthonormal: a poor fit costs time."""
    basis = points[:count].T
    for _ in range(2):
        basis = np.linalg.qr(points.T @ (points @ basis))[0]
    scores = points @ basis
    return (basis @ np.linalg.eigh(scores.T @ scores)[1][:, ::-1]).T


def _in_groups(values: Any) -> Any:
    return values.reshape(*values.shape[:-1], -1, AXES_MULTIPLE)


@functools.cache
def _thread_pools() -> Any:
    return ThreadpoolController()
