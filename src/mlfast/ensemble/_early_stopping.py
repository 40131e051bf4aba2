"""Scoring a histogram booster after each round, and deciding when to stop."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring

from mlfast._base.columns import Columns, as_rows, check_columns, row_count
from mlfast._boosting.booster import Booster
from mlfast._boosting.histograms import HistogramFit
from mlfast._boosting.losses import Floats
from mlfast._boosting.samples import Samples
from mlfast._sklearn.parameters import parameter_defaults

# A scorer sees at most so many of the training rows, as in scikit-learn.
_SCORED_ROWS = 10_000


class EarlyStopping:
    """Keeps a history of scores for the training samples, and for any others."""

    def __init__(self, model: Any, fit: HistogramFit, parts: Sequence[Samples]) -> None:
        self._model = model
        self.histories = [
            list(vars(model).get(name, ()))
            for name in ("train_score_", "validation_score_")[: len(parts)]
        ]
        self._judges: list[Any] = [fit.training_loss, fit.validation_loss]
        self._sign = -1
        if model.scoring != "loss":
            self._sign, starts = 1, (0, len(parts[0]))
            self._judges = [
                _Judge(model, fit, *pair) for pair in zip(parts, starts, strict=False)
            ]

    def record(self) -> None:
        for history, judge in zip(self.histories, self._judges, strict=False):
            history.append(self._sign * judge())

    def has_stalled(self) -> bool:
        history, patience = self.histories[-1], self._model.n_iter_no_change
        if len(history) <= patience:
            return False
        needed = history[-patience - 1] + self._tolerance(history[0])
        return not any(score > needed for score in history[-patience:])

    def _tolerance(self, first_score: float) -> float:
        """The default would end every fit on targets in small units, so it scales."""
        model = self._model
        is_default = model.tol == parameter_defaults(model._stock_class)["tol"]
        if is_default and model.scoring == "loss":
            return float(model.tol * min(abs(first_score), 1))
        return float(model.tol)


class _Judge:
    """Calls a scorer on a copy of the estimator that knows these rows' scores."""

    def __init__(
        self, model: Any, fit: HistogramFit, samples: Samples, start: int
    ) -> None:
        self._fit = fit
        self._places = np.arange(len(samples))
        if not start and len(samples) > _SCORED_ROWS:
            by_class = is_classifier(model)
            drawn = samples.draw(_SCORED_ROWS, model._random_seed, by_class=by_class)
            self._places = np.flatnonzero(drawn)
            samples = samples.take(self._places)
        self._places += start
        self._rows, self._y = as_rows(samples.columns, samples.chosen), samples.targets
        if is_classifier(model):
            self._y = model.classes_[samples.targets.astype(np.intp)]
        self._options = (
            {} if samples.weights is None else {"sample_weight": samples.weights}
        )
        self._model = object.__new__(type(model))
        vars(self._model).update(vars(model), _checked_scores=self._score)
        self._scorer = check_scoring(self._model, model.scoring)

    def __call__(self) -> float:
        return float(self._scorer(self._model, self._rows, self._y, **self._options))

    def _score(self, X: Any) -> Floats:
        if X is self._rows:
            return np.array(self._fit.scores[self._places], order="C")
        baseline, forest = self._model._baseline_prediction[0], self._fit.forest()
        columns = self._columns_of(X)
        if forest is None:
            return np.full((row_count(columns), len(baseline)), baseline, np.float64)
        return Booster(forest, self._model._fitted_loss, baseline).score(columns, 1)

    def _columns_of(self, X: Any) -> Columns:
        """An array is like the scorer's rows: nameless, with numbered categories."""
        if not isinstance(X, np.ndarray):
            return self._model._query_columns(X)
        plain = object.__new__(self._model._stock_class)
        plain.n_features_in_ = self._model.n_features_in_
        return check_columns(plain, X, None)
