"""Exact boosting on clean rows, which are ranked once, a stage at a time."""

import numpy as np
from numpy.typing import NDArray

from mlfast._boosting.assembly import from_grown
from mlfast._boosting.growers import Bag, bagged, grower_for
from mlfast._boosting.losses import Floats, Loss, require_finite, weighted_quantile
from mlfast._boosting.samples import Samples
from mlfast._kernels.boosting.leaves import draw_subsample, settle_leaves
from mlfast._kernels.boosting.losses import Objective
from mlfast._trees.forest import Forest, join
from mlfast._trees.growing import Rules

_SEEDS = 2**31 - 1


class ExactFit:
    """`scores` are those of the training rows and then of the validation rows."""

    def __init__(
        self,
        training: Samples,
        validation: Samples | None,
        loss: Loss,
        rules: Rules,
        scores: Floats,
        earlier: Forest | None,
        threads: int,
    ) -> None:
        self.parts = [training] if validation is None else [training, validation]
        self._loss, self._grower = loss, grower_for(self.parts, rules, threads)
        targets = [part.targets for part in self.parts]
        self._objective = Objective(loss, targets, len(training), None, threads)
        self._objective.scores[:] = scores.T
        self._forest = earlier
        self._values: list[Floats] = []
        # Deviances, as scikit-learn reports them.
        self._factor = 2 if loss.name in ("squared_error", "logistic") else 1

    def draw_bag(
        self, share: float, random: np.random.RandomState
    ) -> NDArray[np.bool_]:
        count = len(self.parts[0])
        return draw_subsample(random.uniform(size=count), max(int(share * count), 1))

    def adapt_loss(self) -> None:
        """Before each stage, Huber's bend moves to a quantile of the errors."""
        training = self.parts[0]
        if self._loss.name == "huber":
            errors = np.abs(
                training.targets - self._objective.scores[0, : len(training)]
            )
            require_finite(errors)
            self._objective.set_delta(
                weighted_quantile(errors, training.weights, self._loss.level)
            )

    def add_stage(self, bag: Bag, rate: float, random: np.random.RandomState) -> None:
        objective = self._objective
        weights = self._weigh(bag)
        if weights is not None and not weights.any():
            raise ValueError(
                "A subsample has only rows of zero weight: raise `subsample`, or drop "
                "those rows."
            )
        objective.differentiate(False)
        for output, slopes in enumerate(objective.slopes):
            leaves, nodes = self._grower.grow(slopes, bag, random.randint(_SEEDS))
            self._values.append(settle_leaves(objective, output, leaves, nodes, rate))

    def training_scores(self) -> Floats:
        return np.array(self._objective.scores[:, : len(self.parts[0])].T)

    def training_loss(self, bag: Bag) -> float:
        weights, count = self._weigh(bag), len(self.parts[0])
        return self._mean_loss(0, count, count if weights is None else weights.sum())

    def validation_loss(self) -> float:
        training, validation = self.parts
        weights = validation.weights
        if weights is not None:
            weights = np.concatenate([np.zeros(len(training)), weights])
        self._objective.weigh(weights)
        end = len(training) + len(validation)
        return self._mean_loss(len(training), end, validation.total_weight)

    def forest(self) -> Forest | None:
        if self._values:
            require_finite(self._objective.scores)
            grown = from_grown(self._grower.take_trees(), self._values)
            self._forest = (
                grown if self._forest is None else join([self._forest, grown])
            )
            self._values = []
        return self._forest

    def _mean_loss(self, start: int, end: int, weight: float) -> float:
        total = self._factor * self._objective.total_loss(start, end)
        return total / weight if weight else float("nan")

    def _weigh(self, bag: Bag) -> Floats | None:
        weights = bagged(self.parts[0].weights, bag)
        self._objective.weigh(weights)
        return weights
