"""Histogram boosting on checked samples, a round at a time."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mlfast._boosting.assembly import from_records
from mlfast._boosting.binning import choose_edges, encode
from mlfast._boosting.booster import Booster
from mlfast._boosting.layout import Layout
from mlfast._boosting.losses import Floats, Loss, require_finite, unit_of
from mlfast._boosting.samples import Samples
from mlfast._kernels.boosting.losses import Objective
from mlfast._kernels.boosting.matrix import Matrix
from mlfast._kernels.boosting.rounds import Rounds
from mlfast._kernels.trees.columns import MAX_SIZE
from mlfast._trees.forest import Forest, join

# The least sum of Hessians in a leaf, for rows whose Hessian starts near 1 or above.
_MIN_HESSIAN = 1e-3


@dataclasses.dataclass(frozen=True)
class Rules:
    most_bins: int
    category_counts: Sequence[int]  # -1 for a numeric column
    max_leaves: int
    max_depth: int
    min_leaf: int
    is_best_first: bool
    rate: float
    l2: float
    feature_share: float
    seed: int
    directions: NDArray[np.int8] | None
    path_columns: int  # the most on a path from the root, or 0 for no limit
    clubs: NDArray[np.bool_] | None  # sets of columns that may share a path
    min_hessian: float = _MIN_HESSIAN


class HistogramFit:
    """`parts` are the training samples and perhaps the validation samples.

    Their weights are positive. The fit goes on from the `earlier` trees, if any.
    """

    def __init__(
        self,
        parts: Sequence[Samples],
        loss: Loss,
        rules: Rules,
        baseline: Floats,
        earlier: Forest | None,
        threads: int,
    ) -> None:
        self._earlier, training = earlier, parts[0]
        self._count, self._total = len(training), sum(map(len, parts))
        if self._total > MAX_SIZE:
            raise ValueError(
                f"Boosting is limited to {MAX_SIZE:,} rows; got {self._total:,}."
            )
        self._edges = choose_edges(
            training, rules.most_bins, rules.category_counts, threads
        )
        matrix = Matrix(self._lay_out(parts, rules, threads), threads)

        # Weights and derivatives are scaled by powers of two, to suit float32.
        weight_unit = unit_of(training.total_weight / len(training))
        units = loss.units(training.targets, baseline)
        self._objective = Objective(
            loss, [part.targets for part in parts], len(training), units, threads
        )
        self._total_weights = [part.total_weight * weight_unit for part in parts]
        if any(part.weights is not None for part in parts):
            weights = [
                np.ones(len(p)) if p.weights is None else p.weights for p in parts
            ]
            self._objective.weigh(np.concatenate(weights) * weight_unit)
        self.scores = self._objective.scores.T
        self.scores[:] = baseline
        if earlier is not None:
            booster = Booster(earlier, loss, baseline)
            self.scores[:] = np.concatenate(
                [booster.score(p.columns, threads, chosen=p.chosen) for p in parts]
            )

        self._weight_unit = weight_unit
        rules = dataclasses.replace(
            rules,
            l2=rules.l2 * weight_unit,
            min_hessian=rules.min_hessian * min(weight_unit, 1 / units[1], 1),
        )
        self._rounds = Rounds(matrix, self._objective, rules, threads)
        self._records: list[bytes] = []
        self.round_count = 0 if earlier is None else len(earlier) // loss.outputs
        self._is_differentiated = False

    def _lay_out(self, parts: Sequence[Samples], rules: Rules, threads: int) -> Layout:
        counts = rules.category_counts
        is_categorical = np.array(counts) >= 0 if counts else None
        codes = encode(parts, self._edges, rules.min_leaf, threads)
        return Layout(codes, self._edges, is_categorical, rules.max_leaves, threads)

    def add_round(self) -> None:
        if not self._is_differentiated:
            self._objective.differentiate(False)
        self._records.append(self._rounds.boost(self.round_count))
        self.round_count += 1
        self._is_differentiated = False

    def training_loss(self) -> float:
        """The next round's derivatives come from the same pass."""
        self._is_differentiated = True
        return self._objective.differentiate(True) / self._total_weights[0]

    def validation_loss(self) -> float:
        loss = self._objective.total_loss(self._count, self._total)
        return loss / self._total_weights[1]

    def forest(self) -> Forest | None:
        if not self._records:
            return self._earlier
        require_finite(self.scores)
        forest = from_records(self._records, self._edges)
        forest.weights /= self._weight_unit
        forest.impurities /= self._weight_unit
        return forest if self._earlier is None else join([self._earlier, forest])
