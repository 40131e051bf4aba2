"""Rows of a table, with their targets, and how they are set aside."""

import dataclasses
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mlfast._base.columns import Columns
from mlfast._boosting.losses import Floats

Rows = NDArray[np.int64]


@dataclasses.dataclass(frozen=True)
class Samples:
    columns: Columns
    targets: Floats
    weights: Floats | None
    chosen: Rows | None = None
    """Which rows of the columns these are, if not all. So X is never copied."""

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def total_weight(self) -> float:
        return len(self) if self.weights is None else float(self.weights.sum())

    def take(self, rows: Rows) -> Self:
        weights = None if self.weights is None else self.weights[rows]
        chosen = rows if self.chosen is None else self.chosen[rows]
        return type(self)(self.columns, self.targets[rows], weights, chosen)

    def without_weightless(self) -> Self:
        if self.weights is None or self.weights.all():
            return self
        return self.take(np.flatnonzero(self.weights))

    def draw(self, count: int, seed: int, *, by_class: bool) -> NDArray[np.bool_]:
        """Mark so many rows at random. No class loses its last row."""
        random, drawn = np.random.default_rng(seed), np.zeros(len(self), bool)
        if not by_class:
            drawn[random.choice(len(self), count, replace=False)] = True
            return drawn
        labels = self.targets.astype(np.min_scalar_type(int(self.targets.max())))
        sizes, by_label = np.bincount(labels), labels.argsort(kind="stable")
        quotas, remainders = np.divmod(sizes * count, len(self))
        remainders[quotas + 1 >= sizes] = -1
        favoured = np.argsort(-remainders, kind="stable")[: count - quotas.sum()]
        quotas[favoured] += remainders[favoured] >= 0
        for start, size, quota in zip(
            sizes.cumsum() - sizes, sizes, quotas, strict=True
        ):
            drawn[by_label[start + random.choice(size, quota, replace=False)]] = True
        return drawn
