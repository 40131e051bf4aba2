"""Checks of `sample_weight`."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array


def check_weights(sample_weight: Any, rows: int) -> NDArray[np.float64] | None:
    """Return a new array of weights: finite, not negative, and not all zero."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(rows, sample_weight)
    if type(sample_weight) is not np.ndarray or sample_weight.dtype.kind not in "fiub":
        sample_weight = check_array(
            sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
        )
    weights = np.array(sample_weight, dtype=np.float64)
    if weights.ndim != 1:
        raise ValueError(
            f"Sample weights must be 1D array or scalar, got {weights.ndim}D array."
        )
    if len(weights) != rows:
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(rows,)}!")
    require_usable(weights, "sample_weight")
    return weights


def require_usable(weights: NDArray[np.float64], source: str) -> None:
    if not np.isfinite(weights).all():
        raise ValueError(f"Input {source} contains NaN or infinity.")
    if weights.min() < 0:
        raise ValueError(f"Negative values in data passed to `{source}`.")
    if not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
