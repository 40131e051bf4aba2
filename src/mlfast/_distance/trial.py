"""What a few real queries reveal about the rows around them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mlfast._distance.routes import Route
from mlfast._kernels.distance.metric import Geometry
from mlfast._kernels.distance.table import Table

NEIGHBOURS = 16


@dataclass
class Trial:
    """`route` is the best so far, and costs `least` a query."""

    queries: Table
    geometry: Geometry
    threads: int
    route: Route
    least: float

    @cached_property
    def chords(self) -> NDArray[np.float64]:
        """From each query's point to its neighbours', less the first, often itself."""
        search = self.route.search(self.queries, self.threads)
        distances = search.nearest(NEIGHBOURS + 1, check=False)[0][:, 1:]
        chords = map(self.geometry.chord_at, distances.ravel().tolist())
        return np.fromiter(chords, np.float64).reshape(distances.shape)

    @cached_property
    def dimension(self) -> float:
        """The intrinsic dimension D.

        The ratio of a neighbour's distance to a nearer one's has a mean logarithm 1/D.
        """
        with np.errstate(all="ignore"):
            logarithms = np.log(self.chords[:, -1:] / self.chords[:, :-1])
        logarithms = logarithms[logarithms < 10]  # duplicates say nothing
        return len(logarithms) / max(float(logarithms.sum()), 1e-9)
