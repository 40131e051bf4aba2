"""Summaries of a block of rows. Those of two blocks add up to that of both."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mlfast._rows.lapack import Floats, reciprocal, triangle

# A sum of squares may exceed its centred part by this much before it is taken again.
MOST_CANCELLATION = 1e3


class NotFiniteError(ValueError):
    """A pass met NaN or infinity: in X, or in the sums of its squares."""


def require_finite(*results: Any) -> None:
    if not all(np.isfinite(result).all() for result in results):
        raise NotFiniteError


@dataclass(frozen=True)
class Moments:
    """Each class's weight, and its columns' means and sums of squared deviations."""

    weights: Floats
    means: Floats
    squares: Floats

    @property
    def variances(self) -> Floats:
        return self.squares * reciprocal(self.weights)[:, None]

    def __add__(self, other: Self) -> Self:
        weights = self.weights + other.weights
        share = (other.weights / np.where(weights > 0, weights, 1))[:, None]
        gaps = other.means - self.means
        between = gaps * gaps * (share * self.weights[:, None])
        squares = self.squares + other.squares + between
        return type(self)(weights, self.means + share * gaps, squares)

    def pooled(self) -> Self:
        """Return the moments of all classes together."""
        weight = self.weights.sum(keepdims=True)
        origin, weights = self.means[self.weights.argmax()], self.weights[:, None]
        mean = origin + (weights * (self.means - origin)).sum(axis=0) / weight
        squares = (self.squares + weights * (self.means - mean) ** 2).sum(axis=0)
        return type(self)(weight, mean[None], squares[None])


@dataclass(frozen=True)
class Ranges:
    """Each column's least and greatest value; NaN if one is not finite."""

    low: Floats
    high: Floats

    def __add__(self, other: Self) -> Self:
        return type(self)(
            np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        )


@dataclass(frozen=True)
class Scatter:
    """The weighted sums of products of deviations from the mean.

    `products` has a row for each column of X, and a column for each of X and targets.
    """

    weight: float
    mean: Floats
    products: Floats

    def __add__(self, other: Self) -> Self:
        if not other.weight:
            return self
        weight, gap = self.weight + other.weight, other.mean - self.mean
        share = other.weight / weight
        between = np.outer(gap[: len(self.products)], gap) * (share * self.weight)
        products = self.products + other.products + between
        return type(self)(weight, self.mean + share * gap, products)

    def about_zero(self) -> Self:
        """Return the plain sums of products, for a model without an intercept."""
        own = self.mean[: len(self.products)]
        products = self.products + np.outer(own, self.mean) * self.weight
        return type(self)(self.weight, np.zeros_like(self.mean), products)


@dataclass(frozen=True)
class Triangle:
    """R of the rows' QR decomposition: R.T @ R is their Gram matrix, never formed."""

    upper: Floats

    def __add__(self, other: Self) -> Self:
        return type(self)(triangle(np.vstack([self.upper, other.upper])))


@dataclass(frozen=True)
class Slope:
    """A summed loss, and its gradient in the shape of the model."""

    loss: float
    gradient: Floats

    def __add__(self, other: Self) -> Self:
        return type(self)(self.loss + other.loss, self.gradient + other.gradient)
