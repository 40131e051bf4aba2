"""Accuracy and R² for `score`.

scikit-learn's metrics spend longer on their checks than mlfast spends on predicting a
thousand rows, so plain unweighted targets are scored here, and all others there.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import accuracy_score, r2_score

from mlfast._base.targets import label_kind, plain_array


def accuracy(y: Any, predicted: NDArray[Any], sample_weight: Any) -> float:
    truth = _comparable(y, predicted, sample_weight)
    if truth is not None and truth.ndim == 1:
        kind = label_kind(truth)
        if kind is not None and kind is label_kind(predicted):
            return int(np.count_nonzero(truth == predicted)) / len(truth)
    return float(accuracy_score(y, predicted, sample_weight=sample_weight))


def r2(y: Any, predicted: NDArray[Any], sample_weight: Any) -> float:
    truth = _comparable(y, predicted, sample_weight)
    if truth is not None and truth.dtype.kind in "fiub":
        truth = truth.astype(np.float64, copy=False)
        with np.errstate(all="ignore"):
            residual = np.square(truth - predicted).sum(axis=0)
            total = np.square(truth - truth.mean(axis=0)).sum(axis=0)
            score = 1 - float(np.mean(residual / total))
        # A constant target, a single row and NaN all end up not finite.
        if math.isfinite(score):
            return score
    return float(r2_score(y, predicted, sample_weight=sample_weight))


def _comparable(y: Any, predicted: Any, sample_weight: Any) -> NDArray[Any] | None:
    truth = plain_array(y) if sample_weight is None else None
    if truth is None or type(predicted) is not np.ndarray:
        return None
    return truth if truth.shape == predicted.shape else None
