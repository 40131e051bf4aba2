"""What the two histogram boosters share."""

import dataclasses
import math
from collections.abc import Iterator
from numbers import Integral
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from mlfast._base.categories import categorical_mask
from mlfast._base.columns import Columns, check_columns, learn_columns, row_count
from mlfast._base.threads import thread_count
from mlfast._base.weights import check_weights
from mlfast._boosting.booster import Booster
from mlfast._boosting.histograms import HistogramFit
from mlfast._boosting.losses import Floats
from mlfast._boosting.samples import Samples
from mlfast._kernels.boosting.few import Few
from mlfast._sklearn.boosting import stock_predictors
from mlfast._trees.forest import Forest
from mlfast._trees.nodes import shares
from mlfast.ensemble._boosting import Boosting
from mlfast.ensemble._early_stopping import EarlyStopping
from mlfast.ensemble._hist_rules import rules_for

# With more rows than this, early stopping is on by default.
_LARGE_TABLE = 10_000


class HistBoosting(Boosting):
    _known_parameters = frozenset(
        {
            "categorical_features",
            "class_weight",
            "early_stopping",
            "interaction_cst",
            "l2_regularization",
            "learning_rate",
            "loss",
            "max_bins",
            "max_depth",
            "max_features",
            "max_iter",
            "max_leaf_nodes",
            "min_samples_leaf",
            "monotonic_cst",
            "n_iter_no_change",
            "quantile",
            "random_state",
            "scoring",
            "tol",
            "validation_fraction",
            "verbose",
            "warm_start",
        }
    )
    _unsaved_attributes = ("_booster", "_predictors")
    _fitted_attributes = (
        *_unsaved_attributes,
        "classes_",
        "do_early_stopping_",
        "feature_names_in_",
        "is_categorical_",
        "n_features_in_",
        "n_trees_per_iteration_",
        "train_score_",
        "validation_score_",
        "_baseline_prediction",
        "_categories",
        "_fitted_loss",
        "_fitted_with_sw",
        "_forest",
        "_random_seed",
    )
    _fitted_with_sw: bool
    _forest: Forest

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Grow the trees. `X_val` and `y_val` replace the held-out rows."""
        return self._fit(
            X,
            y,
            sample_weight=sample_weight,
            X_val=X_val,
            y_val=y_val,
            sample_weight_val=sample_weight_val,
        )

    @property
    def n_iter_(self) -> int:
        """The number of rounds."""
        check_is_fitted(self)
        if "_stock" in self.__dict__:
            return int(self._stock.n_iter_)
        return len(self._forest) // self._fitted_loss.outputs

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of the gain of all splits."""
        check_is_fitted(self)
        if "_stock" in self.__dict__:
            raise AttributeError("scikit-learn's booster has no feature_importances_.")
        forest = self._forest
        gains = np.bincount(forest.nodes["feature"], forest.impurities, forest.features)
        return shares(gains)

    def _encode_validation_targets(self, y: Any, rows: Any) -> Floats:
        return self._fit_targets(y, rows)[0]

    def _weigh_classes(self, targets: Floats, weights: Floats | None) -> Floats | None:
        return weights

    def _hand_over_cause(self, X: Any) -> str | None:
        if not isinstance(self.loss, str):
            return "a loss object"
        return super()._hand_over_cause(X)

    def _warm_attributes(self) -> tuple[str, ...]:
        if self.warm_start and "_forest" in self.__dict__:
            return tuple(set(self._fitted_attributes) - set(self._unsaved_attributes))
        return ()

    def _fit_natively(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> None:
        earlier = self.__dict__.get("_forest")
        if earlier is None:
            random = check_random_state(self.random_state)
            self._random_seed = int(random.randint(2**32 - 1, dtype="u8"))
        elif self.max_iter < self.n_iter_:
            raise ValueError(
                f"max_iter={self.max_iter} must be larger than or equal to "
                f"n_iter_={self.n_iter_} when warm_start==True"
            )
        parts = self._set_aside(
            self._training_samples(X, y, sample_weight),
            self._validation_samples(X_val, y_val, sample_weight_val),
        )
        training, loss = parts[0], self._fitted_loss
        rules = rules_for(self, len(training))
        if earlier is None:
            constant = loss.best_constant(
                training.targets, training.weights, interpolates=True
            )
            self._baseline_prediction = loss.scores_of(constant[None])
        baseline = self._baseline_prediction[0]
        fit = HistogramFit(parts, loss, rules, baseline, earlier, thread_count())
        stopping = EarlyStopping(self, fit, parts) if self.do_early_stopping_ else None
        del parts, training
        self._boost(fit, stopping)
        self._forest = fit.forest() or self._forest
        self._booster = Booster(self._forest, loss, baseline)

    def _training_samples(self, X: Any, y: Any, sample_weight: Any) -> Samples:
        is_warm = "_forest" in self.__dict__
        if is_warm:
            # The earlier trees know the categories by their old numbers.
            columns = self._query_columns(X)
            self._require_same_categorical_features(X)
        else:
            self.is_categorical_ = categorical_mask(X, self.categorical_features)
            columns, self._categories = learn_columns(self, X, self.is_categorical_)
        targets, self._fitted_loss = self._fit_targets(y, _shape_of(columns))
        self.n_trees_per_iteration_ = self._fitted_loss.outputs
        weights = check_weights(sample_weight, len(targets))
        self._fitted_with_sw = weights is not None or (is_warm and self._fitted_with_sw)
        weights = self._weigh_classes(targets, weights)
        return Samples(columns, targets, weights).without_weightless()

    def _require_same_categorical_features(self, X: Any) -> None:
        if isinstance(self.categorical_features, str):
            return
        before: Any = self.is_categorical_
        now: Any = categorical_mask(X, self.categorical_features)
        if not np.array_equal(now, before):
            raise ValueError(
                "warm_start needs the same categorical_features as before."
            )

    def _validation_samples(self, X: Any, y: Any, sample_weight: Any) -> Samples | None:
        if X is None and y is None:
            if sample_weight is not None:
                raise ValueError("sample_weight_val needs X_val and y_val.")
            return None
        if y is None:
            raise ValueError("X_val is provided, but y_val was not provided.")
        if X is None:
            raise ValueError("y_val is provided, but X_val was not provided.")
        if not self.early_stopping:
            raise ValueError(
                "X_val and y_val are passed to fit while at the same time "
                "early_stopping is False. Set it to 'auto' or True, or leave them out."
            )
        columns = self._query_columns(X)
        targets = self._encode_validation_targets(y, _shape_of(columns))
        weights = check_weights(sample_weight, len(targets))
        return Samples(columns, targets, weights).without_weightless()

    def _set_aside(self, samples: Samples, given: Samples | None) -> list[Samples]:
        """Return the training samples, and any validation samples."""
        self.do_early_stopping_ = bool(self.early_stopping)
        if self.early_stopping == "auto":
            self.do_early_stopping_ = given is not None or len(samples) > _LARGE_TABLE
        if given is not None:
            return [samples, given]
        size = self.validation_fraction
        if size is None or not self.do_early_stopping_:
            return [samples]
        count = (
            int(size) if isinstance(size, Integral) else math.ceil(size * len(samples))
        )
        held = np.zeros(0, bool)
        if count < len(samples):
            held = samples.draw(count, self._random_seed, by_class=is_classifier(self))
        if not held.any():
            raise ValueError(
                f"validation_fraction={size} cannot divide {len(samples)} sample(s) "
                "into training and validation rows."
            )
        return [samples.take(np.flatnonzero(rows)) for rows in (~held, held)]

    def _boost(self, fit: HistogramFit, stopping: EarlyStopping | None) -> None:
        if stopping and not fit.round_count:
            stopping.record()
        while fit.round_count < self.max_iter:
            fit.add_round()
            if stopping:
                stopping.record()
            if self.verbose > 1:
                scores = (
                    [f"{h[-1]:.5f}" for h in stopping.histories] if stopping else []
                )
                print(f"[{fit.round_count}/{self.max_iter}]", *scores)
            if stopping and stopping.has_stalled():
                break
        if self.verbose:
            print(f"Fit {fit.round_count * self.n_trees_per_iteration_} trees.")
        histories: list[list[float]] = [
            *(stopping.histories if stopping else ()),
            [],
            [],
        ]
        self.train_score_, self.validation_score_ = map(np.array, histories[:2])

    def _query_columns(self, X: Any) -> Columns:
        return check_columns(self, X, self._categories)

    def _few(self) -> Few | None:
        attributes = self.__dict__
        if "_booster" not in attributes or "feature_names_in_" in attributes:
            return None
        return self._booster.few if attributes["_categories"] is None else None

    def _checked_scores(self, X: Any) -> Floats:
        return self._booster.score(self._query_columns(X), thread_count())

    def _staged_raw_predict(self, X: Any) -> Iterator[Floats]:
        return self._booster.score_by_round(self._query_columns(X), thread_count())

    def __getattr__(self, name: str) -> Any:
        if name == "_predictors" and "_forest" in self.__dict__:
            view = stock_predictors(self._forest, self._fitted_loss.outputs)
            return self.__dict__.setdefault(name, view)
        return super().__getattr__(name)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = dataclasses.replace(tags.input_tags, sparse=True)
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if "_forest" in state:
            state["_forest"] = self._forest.to_state()
        return state

    def _restore(self) -> None:
        self._restore_loss()
        self._forest = Forest.from_state(self.__dict__["_forest"])
        widths = {self._forest.features, self.n_features_in_}
        if self._categories is not None:
            widths.add(len(self._categories))
        if len(widths) > 1 or len(self._forest.impurities) != len(self._forest.nodes):
            raise ValueError("its trees do not match its features.")
        (baseline,) = self._baseline_prediction
        self._booster = Booster(self._forest, self._fitted_loss, baseline)


def _shape_of(columns: Columns) -> Any:
    """Stands in for X where only its length is checked."""
    return SimpleNamespace(shape=(row_count(columns),))
