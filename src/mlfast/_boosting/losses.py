"""A loss's best constant and its link. The kernels hold its derivatives."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from mlfast._base.threads import thread_count
from mlfast._kernels.boosting.links import class_probabilities
from mlfast._kernels.boosting.losses import OVERFLOW
from mlfast._kernels.boosting.quantiles import quantile

Floats = NDArray[np.float64]

_EPSILON = np.finfo(np.float64).eps
_SHARED_SCORES = 4096
_LOG_LINKED = ("poisson", "gamma")


class Loss(NamedTuple):
    name: str
    outputs: int = 1
    level: float = 0.5
    """Of the quantile, or of the share of residuals that Huber's loss squares."""

    @property
    def has_classes(self) -> bool:
        return self.name in ("logistic", "exponential", "softmax")

    def best_constant(
        self, targets: Floats, weights: Floats | None, *, interpolates: bool
    ) -> Floats:
        """Return the best single prediction: for classes, their shares."""
        if weights is not None:
            weights = weights * unit_of(weights.max())
        if self.has_classes:
            totals = np.bincount(targets.astype(np.intp), weights, max(self.outputs, 2))
            return np.asarray(totals / totals.sum())
        if self.name in ("absolute_error", "huber", "quantile"):
            level = self.level if self.name == "quantile" else 0.5
            return np.array([weighted_quantile(targets, weights, level, interpolates)])
        return np.array([np.average(targets, weights=weights)])

    def scores_of(self, predictions: Floats) -> Floats:
        """Apply the link to rows of predictions."""
        if self.name in _LOG_LINKED:
            return np.log(predictions.clip(min=np.finfo(np.float64).tiny))
        if not self.has_classes:
            return predictions
        shares = predictions.clip(_EPSILON, 1 - _EPSILON)
        if self.name == "softmax":
            logs = np.log(shares)
            return np.asarray(logs - logs.mean(axis=1, keepdims=True))
        return np.asarray(logit(shares[:, 1:]) / self._logit_per_score)

    def means(self, scores: Floats) -> Floats:
        flat = scores.ravel()
        return np.exp(flat) if self.name in _LOG_LINKED else flat

    def probabilities(self, scores: Floats) -> Floats:
        threads = thread_count() if scores.size > _SHARED_SCORES else 1
        return class_probabilities(scores, self._logit_per_score, threads)

    def units(self, targets: Floats, baseline: Floats) -> tuple[float, float]:
        """Return powers of two that bring gradients and Hessians near 1."""
        if self.name == "squared_error":
            spread = max(targets.max() - baseline[0], baseline[0] - targets.min())
            return unit_of(spread), 1.0
        if self.name == "poisson":
            return unit_of(targets.mean()), unit_of(targets.mean())
        return 1.0, 1.0

    @property
    def _logit_per_score(self) -> int:
        return 2 if self.name == "exponential" else 1


def class_loss(name: str, classes: int) -> Loss:
    if name == "log_loss":
        return Loss("softmax", classes) if classes > 2 else Loss("logistic")
    if classes > 2:
        raise ValueError(
            f"loss='{name}' is only suitable for a binary classification problem, you "
            f"have n_classes={classes}. Please use loss='log_loss' instead."
        )
    return Loss(name)


def weighted_quantile(
    values: Floats, weights: Floats | None, level: float, interpolates: bool = False
) -> float:
    if weights is not None and not weights.all():
        values, weights = values[weights > 0], weights[weights > 0]
    return quantile(values, weights, level, interpolates and weights is None)


def require_finite(values: Floats) -> None:
    if not (math.isfinite(values.min()) and math.isfinite(values.max())):
        raise ValueError(OVERFLOW)


def unit_of(size: Any) -> float:
    """Return the power of two that takes a size to between 1 and 2."""
    return math.ldexp(1, min(1 - math.frexp(size or 1)[1], 1000))
