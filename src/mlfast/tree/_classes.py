"""Single decision trees."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn import tree
from sklearn.base import clone
from sklearn.utils import Bunch, check_random_state, metadata_routing

from mlfast._base.estimator import fitted_method
from mlfast._base.targets import check_targets
from mlfast._kernels.trees.bootstrap import Bootstrap
from mlfast._sklearn.trees import from_stock_tree, to_stock_tree
from mlfast._trees.forest import Forest
from mlfast._trees.growing import Targets, grow, rank
from mlfast._trees.nodes import describe
from mlfast.tree._base import TreeModel
from mlfast.tree._rules import feature_count, rules_for
from mlfast.tree._tasks import Classification, Regression

SEEDS = 2**31 - 1
_NOT_METADATA = {"check_input": metadata_routing.UNUSED}


class SingleTree(TreeModel):
    _known_parameters = TreeModel._known_parameters | {"splitter"}
    _fitted_attributes = (
        *TreeModel._fitted_attributes,
        "max_features_",
        "tree_",
        "_category_counts",
    )
    _view = "tree_"
    __metadata_request__fit = _NOT_METADATA
    __metadata_request__predict = _NOT_METADATA

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True
    ) -> Self:
        """Grow the tree. Input is checked whatever `check_input` says."""
        return self._fit(X, y, sample_weight=sample_weight)

    @fitted_method
    def predict(self, X: Any, check_input: bool = True) -> Any:
        """Return the value, or the heaviest class, of each row's leaf."""
        return self._predictions(self._mean_values(X, check_input))

    @fitted_method
    def apply(self, X: Any, check_input: bool = True) -> Any:
        """Return the number in `tree_` of each row's leaf."""
        if self._is_assigned():
            return self._ask_assigned_tree("apply", X, check_input)
        return self._leaves(X, check_input)[:, 0]

    @fitted_method
    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """Return a sparse matrix of rows by nodes, with ones on each row's path."""
        if self._is_assigned():
            return self._ask_assigned_tree("decision_path", X, check_input)
        return self._paths(self._leaves(X, check_input))

    @fitted_method
    def get_depth(self) -> int:
        """Return the number of splits above the deepest leaf."""
        return self._current_forest().depth()

    @fitted_method
    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        return len(self._current_forest().nodes) // 2 + 1

    def cost_complexity_pruning_path(
        self, X: Any, y: Any, sample_weight: Any = None
    ) -> Any:
        """Return the `ccp_alphas` at which a tree shrinks, and its `impurities`."""
        full = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        alphas, risks = describe(forest_of(full)).pruning_path()
        return Bunch(ccp_alphas=alphas, impurities=risks)

    def _fit_natively(
        self, X: Any, y: Any, sample_weight: Any = None, **_: Any
    ) -> None:
        # scikit-learn's forests call `_fit` with hints that only save its trees time.
        threads = self._threads()
        rows, has_missing = self._fit_rows(X, threads)
        if len(getattr(y, "shape", ())) != 1:
            y = check_targets(self, y, rows)
            y = y[:, 0] if y.shape[1:] == (1,) else y
        targets = self._fit_targets(y, rows, sample_weight)
        rules = rules_for(self, self.splitter, targets)
        self.max_features_ = feature_count(self.max_features, self.n_features_in_)
        self._category_counts = category_counts(self)
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(SEEDS)
        every_row = Bootstrap(rows.shape[0], 0, None, False)
        columns = rank(rows, has_missing, rules, threads)
        self._forest = grow(
            columns, targets, rules, every_row, np.array([seed]), threads
        )

    def _make_view(self) -> Any:
        counts = self._category_counts or [-1] * self.n_features_in_
        return to_stock_tree(describe(self._forest), np.array(counts, np.intp))

    def _sources_of(self, view: Any) -> list[Any]:
        return [view]

    def _pack(self, sources: list[Any]) -> Forest:
        return from_stock_tree(sources[0], isinstance(self, Classification))

    def _is_assigned(self) -> bool:
        return self._current_forest() is not self.__dict__.get("_forest")

    def _ask_assigned_tree(self, method: str, X: Any, check_input: bool) -> Any:
        """A tree from elsewhere has its own numbers for its nodes."""
        rows, _ = self._query_rows(X, self._threads(), check_input)
        return getattr(self.tree_, method)(rows.astype(np.float32))

    def _restore(self) -> None:
        super()._restore()
        counts = self.__dict__.setdefault("_category_counts", None)
        if len(self._forest) != 1 or len(counts or ()) not in (0, self.n_features_in_):
            raise ValueError("it does not hold one tree over its features.")


def category_counts(model: TreeModel) -> list[int] | None:
    categories = model.__dict__.get("_categories")
    return categories and [-1 if known is None else len(known) for known in categories]


def tree_class_counts(counts: tuple[int, ...]) -> Any:
    """Return `n_classes_` in the NumPy types of a tree; a forest's are Python's."""
    return np.array(counts, np.intp).squeeze()[()]


def source_of(member: Any) -> Any:
    """Return our arrays, or else scikit-learn's `Tree`, for any fitted tree."""
    attributes = vars(member)
    if "_forest" in attributes:
        return member._current_forest()
    return member.tree_


def forest_of(member: Any) -> Forest:
    source = source_of(member)
    if isinstance(source, Forest):
        return source
    return from_stock_tree(source, hasattr(member, "classes_"))


class _Classifier(SingleTree, Classification):
    __metadata_request__predict_proba = _NOT_METADATA

    def _fit_targets(self, y: Any, rows: Any, sample_weight: Any) -> Targets:
        targets = super()._fit_targets(y, rows, sample_weight)
        self.n_classes_ = tree_class_counts(targets.classes)
        return targets

    @fitted_method
    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """Return the classes' shares of each leaf: a list, for several outputs."""
        return self._shares(self._mean_values(X, check_input))


class DecisionTreeClassifier(_Classifier, tree.DecisionTreeClassifier):
    """A classification tree, grown with exact splits on all cores.

    Parameters and attributes are those of :class:`sklearn.tree.DecisionTreeClassifier`.

    Examples
    --------
    >>> model = DecisionTreeClassifier().fit([[0], [1], [5]], ["low", "low", "high"])
    >>> model.predict([[2], [4]]).tolist()
    ['low', 'high']
    """

    _stock_class = tree.DecisionTreeClassifier


class DecisionTreeRegressor(SingleTree, Regression, tree.DecisionTreeRegressor):
    """A regression tree, grown with exact splits on all cores.

    Parameters and attributes are those of :class:`sklearn.tree.DecisionTreeRegressor`.

    Examples
    --------
    >>> model = DecisionTreeRegressor(max_depth=1).fit([[0], [1], [5]], [1, 2, 9])
    >>> model.predict([[2], [4]])
    array([1.5, 9. ])
    """

    _stock_class = tree.DecisionTreeRegressor


class ExtraTreeClassifier(_Classifier, tree.ExtraTreeClassifier):
    """A classification tree with random thresholds: a member of extra trees.

    Parameters and attributes are those of :class:`sklearn.tree.ExtraTreeClassifier`.

    Examples
    --------
    >>> ExtraTreeClassifier().fit([[0], [1], [5]], [0, 0, 1]).predict([[1], [5]])
    array([0, 1])
    """

    _stock_class = tree.ExtraTreeClassifier


class ExtraTreeRegressor(SingleTree, Regression, tree.ExtraTreeRegressor):
    """A regression tree with random thresholds: a member of extra trees.

    Parameters and attributes are those of :class:`sklearn.tree.ExtraTreeRegressor`.

    Examples
    --------
    >>> ExtraTreeRegressor().fit([[0], [1], [5]], [1, 2, 9]).predict([[1], [5]])
    array([2., 9.])
    """

    _stock_class = tree.ExtraTreeRegressor
