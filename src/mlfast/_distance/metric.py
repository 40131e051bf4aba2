"""The metrics that run in kernels, and what they ask of rows."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from mlfast._kernels.distance.metric import KINDS, MAX_RADIANS, Geometry

METRIC_NAMES = {name: name for name in KINDS} | {
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "p": "minkowski",
}
NAME_OF_EXPONENT = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}
_EXPONENT_OF_NAME = {name: p for p, name in NAME_OF_EXPONENT.items()}


@dataclass(frozen=True)
class Metric:
    """`p` and `weights` belong to minkowski: (sum of w * |x - y| ** p) ** (1 / p)."""

    name: str
    p: float = 2.0
    weights: Any = None

    def geometry(self, width: int) -> Geometry:
        if self.name != "minkowski":
            return Geometry(self.name, _EXPONENT_OF_NAME.get(self.name, 2), None, width)
        if not self.p > 0:
            raise ValueError(f"The Minkowski metric needs p > 0; got {self.p}.")
        if self.weights is None:
            name = NAME_OF_EXPONENT.get(self.p, "minkowski")
            return Geometry(name, self.p, None, width)
        weights = np.array(self.weights, dtype=np.float64)
        if weights.shape != (width,):
            raise ValueError(
                f"The metric's weights w have shape {weights.shape}, "
                f"but X has {width} features."
            )
        if not (np.isfinite(weights) & (weights >= 0)).all():
            raise ValueError("The metric's weights w must be finite and not negative.")
        if self.p == math.inf:  # in the limit, only whether a column counts is left
            return Geometry("chebyshev", self.p, np.sign(weights), width)
        return Geometry("minkowski", self.p, weights, width)

    def check(self, rows: Any) -> None:
        """Raise ValueError if this metric is not defined on the rows."""
        if self.name == "precomputed":
            if _stored_values(rows).min(initial=0) < 0:
                raise ValueError(
                    "Negative values in data passed to precomputed distance matrix."
                )
        elif self.name == "haversine":
            if rows.shape[1] != 2:
                raise ValueError(
                    "Haversine distance only valid in 2 dimensions, latitude and "
                    f"longitude in radians; X has {rows.shape[1]} features."
                )
            if np.abs(_stored_values(rows)).max(initial=0) > MAX_RADIANS:
                raise ValueError(
                    "Haversine distance takes radians; X has a value beyond "
                    f"{MAX_RADIANS:g}."
                )
        elif self.weights is not None and sparse.issparse(rows):
            raise ValueError("A weighted Minkowski metric needs dense input.")


def _stored_values(rows: Any) -> Any:
    return rows if isinstance(rows, np.ndarray) else rows.data
