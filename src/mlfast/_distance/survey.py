"""Quick looks at whether rows fall into tight clusters, or have long tails."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mlfast._kernels.distance.metric import Geometry
from mlfast._kernels.distance.projection import draw_points
from mlfast._kernels.distance.seeds import farthest_first
from mlfast._kernels.distance.table import Table

# Balls around cells prune once they are about this small beside the rows' spread.
TIGHT = 0.55


class Seeds(NamedTuple):
    """Rows that have nearly all others within `radius`."""

    numbers: NDArray[np.int32]
    radius: float


class Survey:
    """Measures about as many distances as there are rows.

    `contraction` is the radius within which a few seeds cover a sample, over the
    sample's spread.
    """

    def __init__(self, table: Table, geometry: Geometry) -> None:
        self._table, self._geometry = table, geometry
        count = int(math.sqrt(len(table)) / 2)
        seeds, radii, to_first, to_nearest = farthest_first(
            table, geometry, 4 * count, count
        )
        to_first.sort()
        to_nearest.sort()
        spread, near = float(to_first[3 * count]), float(to_nearest[count // 2])
        last = int(np.argmax(radii / 1.25 <= radii[-1]))
        self._first_seeds = Seeds(seeds[: last + 1], float(radii[last]))
        self.contraction = self._first_seeds.radius / spread
        # Some rows very near a seed, the rest far from all: more clusters than seeds.
        self.is_clustered = self.contraction < TIGHT or 1.5 * near < TIGHT * spread
        self._radius = min(2 * near, TIGHT * spread)
        self._most = min(len(table) // 40, max(2 * count, 200))
        self.cost_of_seeds = 2 * self._most**2 * (50 + geometry.width)

    def seeds(self) -> Seeds | None:
        """Return a seed for each cluster, or None if there are too many."""
        if self.contraction < TIGHT:
            return self._first_seeds
        seeds, _, _, uncovered = farthest_first(
            self._table, self._geometry, 6 * self._most, self._most, self._radius
        )
        return None if len(uncovered) else Seeds(seeds, self._radius)


def crest_factor(table: Table, geometry: Geometry) -> float:
    """A typical point's largest coordinate over their root mean square.

    It is below 4 for Gaussian columns. Above, bytes lose that much of their precision.
    """
    _, points, largest = draw_points(table, geometry, 16)
    with np.errstate(all="ignore"):
        points /= largest[:, None]
        squares = np.sort(np.einsum("ij,ij->i", points, points))
    return math.sqrt(geometry.width / max(1, float(squares[4])))
