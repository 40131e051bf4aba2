"""What the two exact boosters share."""

import weakref
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier
from sklearn.model_selection import train_test_split
from sklearn.utils import check_random_state

from mlfast._base.estimator import fitted_method
from mlfast._base.rows import check_rows
from mlfast._base.threads import thread_count
from mlfast._base.warn import warn
from mlfast._base.weights import check_weights
from mlfast._boosting.booster import Booster
from mlfast._boosting.exact import ExactFit
from mlfast._boosting.losses import Floats
from mlfast._boosting.samples import Samples
from mlfast._kernels.boosting.few import Few
from mlfast._sklearn.boosting import stock_constant
from mlfast._sklearn.trees import from_stock_tree
from mlfast._trees.forest import Forest
from mlfast._trees.growing import Targets
from mlfast._trees.nodes import feature_importances, merge
from mlfast.ensemble._boosting import Boosting
from mlfast.ensemble._stages import HISTORIES, run_stages
from mlfast.tree import DecisionTreeRegressor
from mlfast.tree._classes import source_of
from mlfast.tree._rules import feature_count, rules_for
from mlfast.tree._view import ViewedForest

_TREE_PARAMETERS = (
    "ccp_alpha",
    "max_depth",
    "max_features",
    "max_leaf_nodes",
    "min_impurity_decrease",
    "min_samples_leaf",
    "min_samples_split",
    "min_weight_fraction_leaf",
)

# For an estimator whose trees or learning rate were changed after the fit.
_revised: weakref.WeakKeyDictionary[Any, tuple[Forest, Booster]]
_revised = weakref.WeakKeyDictionary()


class ExactBoosting(Boosting, ViewedForest):
    _known_parameters = frozenset(
        {
            *_TREE_PARAMETERS,
            "alpha",
            "criterion",
            "init",
            "learning_rate",
            "loss",
            "n_estimators",
            "n_iter_no_change",
            "random_state",
            "subsample",
            "tol",
            "validation_fraction",
            "verbose",
            "warm_start",
        }
    )
    _unsaved_attributes = ("_booster",)
    _fitted_attributes = (
        *HISTORIES,
        "classes_",
        "estimators_",
        "feature_names_in_",
        "init_",
        "max_features_",
        "n_classes_",
        "n_estimators_",
        "n_features_in_",
        "n_trees_per_iteration_",
        "oob_score_",
        "_booster",
        "_constant",
        "_fitted_loss",
        "_forest",
        "_generator_state",
        "_member_parameters",
    )
    _view = "estimators_"
    _constant: Floats | None  # what the default `init` predicts
    _generator_state: Any
    _member_parameters: dict[int, dict[str, Any]]  # by the first stage that had them

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, monitor: Any = None
    ) -> Self:
        """Grow the trees, until `monitor(stage, self, variables)` returns true."""
        return self._fit(X, y, sample_weight=sample_weight, monitor=monitor)

    @fitted_method
    def apply(self, X: Any) -> Floats:
        """Return the number of each row's leaf in each tree."""
        threads = thread_count()
        rows = check_rows(self, X, threads, reset=False)
        if self._current_forest() is self._forest:
            leaves = self._forest.walker.leaves(rows, False, threads)
        else:
            # Trees from elsewhere have their own numbers for their nodes.
            members = np.ravel(self.estimators_)
            leaves = np.column_stack([member.apply(rows) for member in members])
        outputs = (self.n_trees_per_iteration_,) if is_classifier(self) else ()
        return leaves.astype(np.float64).reshape(len(leaves), -1, *outputs)

    @property
    def feature_importances_(self) -> Any:
        """Each feature's share of the fall in impurity, over all trees."""
        return self._fitted_property(
            "feature_importances_",
            lambda: feature_importances(
                self._current_forest(), weighs_trees_alike=False
            ),
        )

    def __len__(self) -> int:
        if "_forest" in self.__dict__ and "estimators_" not in self.__dict__:
            return len(self._forest) // self._fitted_loss.outputs
        return len(self.estimators_)

    def _check_weighted_classes(self, samples: Samples) -> None:
        pass

    def _warm_attributes(self) -> tuple[str, ...]:
        is_warm = self.warm_start and "_forest" in self.__dict__ and len(self)
        return self._fitted_attributes if is_warm else ()

    def _fit_natively(
        self, X: Any, y: Any, sample_weight: Any = None, monitor: Any = None
    ) -> None:
        if getattr(self, "criterion", "deprecated") != "deprecated":
            warn(
                "The parameter `criterion` is deprecated and has no effect. Leave it "
                "to its default value to avoid this warning.",
                FutureWarning,
            )
        threads, is_warm = thread_count(), "_forest" in self.__dict__
        rows = check_rows(self, X, threads, reset=not is_warm)
        targets, self._fitted_loss = self._fit_targets(y, rows)
        self.n_trees_per_iteration_ = self._fitted_loss.outputs
        self.max_features_ = feature_count(self.max_features, self.n_features_in_)
        samples = Samples(rows, targets, check_weights(sample_weight, len(targets)))
        self._check_weighted_classes(samples)
        training, validation = self._set_aside(samples)
        parts = [training] if validation is None else [training, validation]

        if is_warm:
            if self.n_estimators < len(self):
                raise ValueError(
                    f"n_estimators={self.n_estimators} must be larger or equal to "
                    f"estimators_.shape[0]={len(self)} when warm_start==True"
                )
            earlier, random = self._current_forest(), _resumed(self._generator_state)
            booster = self._make_booster(earlier)  # another loss has another baseline
            scores = [
                booster.score(part.columns, threads, self._initial_scores(part.columns))
                for part in parts
            ]
        else:
            self._fit_start(training)
            scores = [self._starting_scores(part.columns) for part in parts]
            earlier, random = None, check_random_state(self.random_state)
        template = SimpleNamespace(
            **self._tree_parameters(),
            criterion="squared_error",
            is_categorical_=None,
            monotonic_cst=None,
            n_features_in_=self.n_features_in_,
        )
        rules = rules_for(
            template, "best", Targets(training.targets[:, None], (), None)
        )
        fit = ExactFit(
            training,
            validation,
            self._fitted_loss,
            rules,
            np.concatenate(scores),
            earlier,
            threads,
        )
        first = len(self) if is_warm else 0
        older = self.__dict__.get("_member_parameters", {})
        self._member_parameters = {k: v for k, v in older.items() if k < first}
        self._member_parameters[first] = self._tree_parameters()
        run_stages(self, fit, first, random, monitor)
        self._generator_state = random.get_state(legacy=False)

    def _set_aside(self, samples: Samples) -> tuple[Samples, Samples | None]:
        if self.n_iter_no_change is None:
            return samples, None
        # scikit-learn's own split, so that the same seed holds out the same rows.
        divided = train_test_split(
            np.arange(len(samples)),
            random_state=self.random_state,
            test_size=self.validation_fraction,
            stratify=samples.targets if is_classifier(self) else None,
        )
        training, validation = (
            Samples(part.columns[part.chosen], part.targets, part.weights)
            for part in map(samples.take, divided)
        )
        if is_classifier(self) and len(np.unique(training.targets)) < self.n_classes_:
            raise ValueError(
                "The training data after the early stopping split is missing some "
                "classes. Try using another random seed."
            )
        if not (training.total_weight and validation.total_weight):
            raise ValueError("One side of the early stopping split has no weight.")
        return training, validation

    def _fit_start(self, training: Samples) -> None:
        self._constant = None
        if self.init is None:
            self._constant = self._fitted_loss.best_constant(
                training.targets, training.weights, interpolates=True
            )
        elif isinstance(self.init, str):
            self.init_ = self.init
        else:
            self.init_ = clone(self.init, safe=False)
            _fit_initial_estimator(self.init_, training)

    def _baseline(self) -> Floats:
        if self._constant is None:
            return np.zeros(self._fitted_loss.outputs)
        return np.asarray(
            self._fitted_loss.scores_of(np.asarray(self._constant)[None])[0]
        )

    def _initial_scores(self, rows: Any) -> Floats | None:
        """Return what an `init` estimator makes of the rows, if there is one."""
        initial = self.__dict__.get("init_", "zero")
        if isinstance(initial, str):
            return None
        predict = initial.predict_proba if is_classifier(self) else initial.predict
        predictions = np.array(predict(rows), np.float64, order="C")
        scores = self._fitted_loss.scores_of(predictions.reshape(len(predictions), -1))
        if scores.shape != (rows.shape[0], self._fitted_loss.outputs):
            raise ValueError(
                f"The init estimator's predictions have the shape {predictions.shape}, "
                "which does not suit X and y."
            )
        if not np.isfinite(scores).all():
            raise ValueError("The init estimator predicts NaN or infinity.")
        return np.ascontiguousarray(scores)

    def _starting_scores(self, rows: Any) -> Floats:
        scores = self._initial_scores(rows)
        return (
            np.tile(self._baseline(), (rows.shape[0], 1)) if scores is None else scores
        )

    def _take_trees(self, fit: ExactFit) -> None:
        self.__dict__.pop("estimators_", None)
        self._forest = fit.forest() or self._forest
        self._booster = self._make_booster(self._forest)

    def _make_booster(self, forest: Forest) -> Booster:
        return Booster(
            forest,
            self._fitted_loss,
            self._baseline(),
            self.learning_rate,
            needs_finite=True,
        )

    def _current_booster(self) -> Booster:
        forest, booster = self._current_forest(), self._booster
        if forest is self._forest and booster.rate == self.learning_rate:
            return booster
        known, booster = _revised.get(self, (None, booster))
        if known is not forest or booster.rate != self.learning_rate:
            booster = self._make_booster(forest)
            _revised[self] = forest, booster
        return booster

    def _score_rows(self, rows: Any, threads: int) -> Floats:
        return self._current_booster().score(rows, threads, self._initial_scores(rows))

    def _few(self) -> Few | None:
        attributes = self.__dict__
        if attributes.get("_constant") is None or "feature_names_in_" in attributes:
            return None
        return self._current_booster().few

    def _checked_scores(self, X: Any) -> Floats:
        threads = thread_count()
        return self._score_rows(check_rows(self, X, threads, reset=False), threads)

    def _staged_raw_predict(self, X: Any, check_input: bool = True) -> Iterator[Floats]:
        threads = thread_count()
        rows = check_rows(self, X, threads, reset=False)
        start = self._initial_scores(rows)
        return self._current_booster().score_by_round(rows, threads, start)

    def __getattr__(self, name: str) -> Any:
        if name == "init_" and (constant := self.__dict__.get("_constant")) is not None:
            return stock_constant(self._fitted_loss, constant)
        return super().__getattr__(name)

    def _tree_parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _TREE_PARAMETERS}

    def _make_view(self) -> NDArray[Any]:
        members = np.empty(len(self._forest), object)
        parameters: dict[str, Any] = {}
        for index in range(len(members)):
            stage = index // self._fitted_loss.outputs
            parameters = self._member_parameters.get(stage, parameters)
            members[index] = member = DecisionTreeRegressor(**parameters)
            features = feature_count(member.max_features, self.n_features_in_)
            member.__dict__.update(
                is_categorical_=None,
                max_features_=features,
                n_features_in_=self.n_features_in_,
                n_outputs_=1,
                _category_counts=None,
                _forest=self._forest.tree(index),
            )
        return members.reshape(-1, self._fitted_loss.outputs)

    def _sources_of(self, view: Any) -> list[Any]:
        return [source_of(member) for stage in view for member in stage]

    def _pack(self, sources: list[Any]) -> Forest:
        if not sources:
            raise ValueError("estimators_ is empty, so there is no tree to ask.")
        return merge(
            [s if type(s) is Forest else from_stock_tree(s, False) for s in sources]
        )

    def _check_forest(self, forest: Forest) -> None:
        if forest.features != self.n_features_in_ or len(forest.sets):
            raise ValueError("the trees do not match the estimator's features.")

    def _restore(self) -> None:
        super()._restore()
        self._restore_loss()
        self._booster = self._make_booster(self._forest)


def _resumed(state: Any) -> np.random.RandomState:
    random = np.random.RandomState(getattr(np.random, state["bit_generator"])())
    random.set_state(state)
    return random


def _fit_initial_estimator(estimator: Any, training: Samples) -> None:
    if training.weights is None:
        estimator.fit(training.columns, training.targets)
        return
    try:
        estimator.fit(
            training.columns, training.targets, sample_weight=training.weights
        )
    except (TypeError, ValueError) as error:
        signs = ("keyword argument 'sample_weight'", "stepname__parameter")
        if any(sign in str(error) for sign in signs):
            name = type(estimator).__name__
            raise ValueError(
                f"The initial estimator {name} does not support sample weights."
            ) from error
        raise
