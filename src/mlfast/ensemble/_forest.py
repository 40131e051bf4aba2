"""What all forests share: bootstraps, warm starts, out-of-bag rows and members."""

import dataclasses
from collections.abc import Iterator
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import check_random_state

from mlfast._base.estimator import fitted_method
from mlfast._base.warn import warn
from mlfast._kernels.trees.bootstrap import Bootstrap
from mlfast._sklearn.parameters import parameter_defaults
from mlfast._sklearn.trees import from_stock_tree
from mlfast._trees.forest import Forest
from mlfast._trees.growing import Targets, grow, rank
from mlfast._trees.nodes import merge
from mlfast.tree._base import TreeModel
from mlfast.tree._classes import (
    SEEDS,
    SingleTree,
    category_counts,
    source_of,
    tree_class_counts,
)
from mlfast.tree._rules import feature_count, rules_for

_OUT_OF_BAG = ("oob_decision_function_", "oob_prediction_", "oob_score_")
_UNKNOWN_SEED = -1  # of a member whose rows mlfast did not draw


class ForestModel(TreeModel):
    _known_parameters = TreeModel._known_parameters | {
        "bootstrap",
        "max_samples",
        "n_estimators",
        "n_jobs",
        "oob_score",
        "verbose",
        "warm_start",
    }
    _fitted_attributes = (
        *TreeModel._fitted_attributes,
        *_OUT_OF_BAG,
        "estimator_",
        "estimators_",
        "_n_samples",
        "_n_samples_bootstrap",
        "_sample_weight",
        "_seeds",
    )
    # The constructor's template is a scikit-learn object, so loading makes it anew.
    _unsaved_attributes = ("estimator", "estimator_", "estimator_params")
    _view = "estimators_"
    _member_class: ClassVar[type]
    _splitter: ClassVar[str]

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees. With `bootstrap`, weights are chances to be drawn."""
        return self._fit(X, y, sample_weight=sample_weight)

    @fitted_method
    def predict(self, X: Any) -> Any:
        """Return the mean of the trees' values, or the class of highest mean share."""
        return self._predictions(self._mean_values(X))

    @fitted_method
    def apply(self, X: Any) -> NDArray[np.int64]:
        """Return the number of each row's leaf in each tree."""
        if self._has_foreign_members():
            return np.column_stack(self._ask_members("apply", X))
        return self._leaves(X)

    @fitted_method
    def decision_path(self, X: Any) -> tuple[Any, NDArray[np.int64]]:
        """Return a sparse matrix of rows by nodes, and each tree's first column."""
        if self._has_foreign_members():
            paths = self._ask_members("decision_path", X)
            starts = np.cumsum([0, *(path.shape[1] for path in paths)])
            return sparse.hstack(paths).tocsr(), starts
        return self._paths(self._leaves(X)), self._current_forest().node_starts.copy()

    @property
    def estimators_samples_(self) -> Any:
        """The rows that were drawn for each tree."""
        return self._fitted_property(
            "estimators_samples_", lambda: list(self._drawn_rows())
        )

    def __len__(self) -> int:
        if "_forest" in self.__dict__ and "estimators_" not in self.__dict__:
            return len(self._forest)
        return len(self.estimators_)

    def _score_out_of_bag(self, values: NDArray[np.float64], targets: Targets) -> None:
        raise NotImplementedError

    def _balances_each_tree(self) -> bool:
        return False

    def _warm_attributes(self) -> tuple[str, ...]:
        kept = ("estimators_", "_forest", "_seeds", *_OUT_OF_BAG)
        return kept if self.warm_start else ()

    def _fit_natively(self, X: Any, y: Any, sample_weight: Any = None) -> None:
        if sparse.issparse(y):
            raise ValueError("sparse multilabel-indicator for y is not supported.")
        threads = self._threads()
        rows, has_missing = self._fit_rows(X, threads)
        targets = self._fit_targets(y, rows, sample_weight)
        rules = rules_for(self, self._splitter, targets)
        self._plan_bootstrap(targets)
        earlier, old_seeds = self._take_earlier_trees()
        seeds = check_random_state(self.random_state).randint(
            SEEDS, size=self.n_estimators
        )
        seeds[: len(old_seeds)] = old_seeds
        self._seeds, new_seeds = seeds, seeds[len(old_seeds) :]
        if self.verbose:
            print(f"Growing {len(new_seeds)} trees on {threads} threads.")
        if earlier is None or len(new_seeds):
            if self.bootstrap:
                targets = dataclasses.replace(targets, weights=None)
            columns = rank(rows, has_missing, rules, threads)
            grown = grow(columns, targets, rules, self._bootstrap(), new_seeds, threads)
            del columns
            self._forest = grown if earlier is None else merge([earlier, grown])
        else:
            warn(
                "Warm-start fitting without increasing n_estimators does not fit new "
                "trees."
            )
            self._forest = earlier
        if self.oob_score and (len(new_seeds) or "oob_score_" not in self.__dict__):
            self._score_out_of_bag(
                self._out_of_bag(rows, has_missing, threads), targets
            )

    def _plan_bootstrap(self, targets: Targets) -> None:
        rows, weights, wanted = len(targets.values), targets.weights, self.max_samples
        if not self.bootstrap and wanted is not None:
            raise ValueError(
                "`max_sample` cannot be set if `bootstrap=False`. Either switch to "
                "`bootstrap=True` or set `max_sample=None`."
            )
        if not self.bootstrap and self.oob_score:
            raise ValueError("Out of bag estimation only available if bootstrap=True")
        if wanted is not None and not isinstance(wanted, Integral):
            total = rows if weights is None else weights.sum()
            wanted = max(int(wanted * total), 1)
            if wanted < max(10, rows ** (1 / 3)):
                warn(
                    f"Using the fractional value max_samples={self.max_samples} when "
                    f"the total weight of the samples is {total} results in a low "
                    f"number ({wanted}) of bootstrap samples. We recommend passing "
                    "`max_samples` as an integer instead."
                )
        self._n_samples = rows
        self._n_samples_bootstrap = int(wanted or rows) if self.bootstrap else None
        self._sample_weight = weights if self.bootstrap else None

    def _bootstrap(self) -> Bootstrap:
        draws = self._n_samples_bootstrap or 0
        balances = self._balances_each_tree()
        return Bootstrap(self._n_samples, draws, self._sample_weight, balances)

    def _drawn_rows(self) -> Iterator[NDArray[np.int32]]:
        seeds = self._current_seeds()
        if self.bootstrap and _UNKNOWN_SEED in seeds:
            raise ValueError(
                "estimators_ holds trees that no mlfast forest grew, so their samples "
                "and out-of-bag rows are unknown."
            )
        return map(self._bootstrap().rows_of, (max(seed, 0) for seed in seeds))

    def _take_earlier_trees(self) -> tuple[Forest | None, list[int]]:
        """Return what a warm start keeps, and drop its view."""
        if not self.__dict__.get("estimators_", "_forest" in self.__dict__):
            self.__dict__.pop("estimators_", None)
            return None, []
        if self.is_categorical_ is not None:
            raise ValueError(
                "warm_start is not supported with categorical features: the new data "
                "could number their categories differently."
            )
        forest, seeds = self._current_forest(), self._current_seeds()
        self._check_forest(forest)
        if len(seeds) > self.n_estimators:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to "
                f"len(estimators_)={len(seeds)} when warm_start==True"
            )
        self.__dict__.pop("estimators_", None)
        return forest, seeds

    def _out_of_bag(self, rows: Any, has_missing: bool, threads: int) -> NDArray[Any]:
        """Return each row's mean value over the trees that did not draw it."""
        forest = self._forest
        sums = np.zeros((self._n_samples, forest.values.shape[1]))
        votes = np.zeros(self._n_samples)
        for index, drawn in enumerate(self._drawn_rows()):
            is_out = np.ones(self._n_samples, bool)
            is_out[drawn] = False
            chosen = np.flatnonzero(is_out)
            forest.tree(index).walker.add_values(
                rows, has_missing, threads, sums, chosen
            )
            votes += is_out
        if not votes.all():
            warn(
                "Some inputs do not have OOB scores. This probably means too few trees "
                "were used to compute any reliable OOB estimates."
            )
        return sums / votes.clip(min=1)[:, None]

    def _current_seeds(self) -> list[int]:
        if "estimators_" not in self.__dict__:
            return list(map(int, self._seeds))
        return list(map(_seed_of, self.estimators_))

    def __getattr__(self, name: str) -> Any:
        if name == "estimator_" and "_forest" in self.__dict__:
            return self._member_class()
        return super().__getattr__(name)

    def _make_view(self) -> list[SingleTree]:
        names = parameter_defaults(self._member_class).keys() & vars(self).keys()
        parameters = {name: getattr(self, name) for name in names - {"class_weight"}}
        is_categorical = self.__dict__.get("is_categorical_")
        if "categorical_features" in parameters:
            parameters["categorical_features"] = is_categorical
        fitted: dict[str, Any] = {
            "is_categorical_": is_categorical,
            "max_features_": feature_count(self.max_features, self.n_features_in_),
            "n_features_in_": self.n_features_in_,
            "n_outputs_": self.n_outputs_,
            "_category_counts": category_counts(self),
        }
        # As in scikit-learn, members see classes and categories as numbers.
        if numbers := [np.arange(float(count)) for count in self._class_counts()]:
            fitted["classes_"] = numbers if len(numbers) > 1 else numbers[0]
            fitted["n_classes_"] = tree_class_counts(self._class_counts())
        members = []
        for index, seed in enumerate(self._seeds.tolist()):
            state = None if seed == _UNKNOWN_SEED else seed
            member = self._member_class(**parameters | {"random_state": state})
            vars(member).update(fitted, _forest=self._forest.tree(index))
            members.append(member)
        return members

    def _sources_of(self, view: Any) -> list[Any]:
        return list(map(source_of, view))

    def _pack(self, sources: list[Any]) -> Forest:
        if not sources:
            raise ValueError("estimators_ is empty, so there is no tree to ask.")
        has_classes = bool(self._class_counts())
        return merge(
            [
                s if type(s) is Forest else from_stock_tree(s, has_classes)
                for s in sources
            ]
        )

    def _has_foreign_members(self) -> bool:
        """Trees from elsewhere have their own numbers for their nodes."""
        members = self.__dict__.get("estimators_", ())
        return any(source_of(m) is not vars(m).get("_forest") for m in members)

    def _ask_members(self, method: str, X: Any) -> list[Any]:
        rows, _ = self._query_rows(X, self._threads(), True)
        return [getattr(member, method)(rows) for member in self.estimators_]

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if "_forest" in state:
            state["_seeds"] = np.array(self._current_seeds())
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        blank = self._stock_class()
        self.estimator, self.estimator_params = blank.estimator, blank.estimator_params

    def _restore(self) -> None:
        super()._restore()
        if self._seeds.shape != (len(self._forest),) or self._seeds.dtype.kind != "i":
            raise ValueError("its seeds do not match its trees.")


def _seed_of(member: Any) -> int:
    state = member.random_state if isinstance(member, SingleTree) else None
    return int(state) if isinstance(state, Integral) else _UNKNOWN_SEED
