"""Classification by a vote of the neighbours."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import neighbors

from mlfast._base.estimator import fitted_method
from mlfast._base.scores import accuracy
from mlfast._base.targets import check_classes
from mlfast._base.threads import thread_count
from mlfast._base.warn import warn
from mlfast._kernels.neighbors.vote import elect
from mlfast.neighbors._base import NeighborsEstimator
from mlfast.neighbors._nearest import NearestSearch
from mlfast.neighbors._radius import RadiusSearch


class _Classifier(NeighborsEstimator):
    _known_parameters = NeighborsEstimator._known_parameters | {"weights"}
    _fitted_attributes: ClassVar[tuple[str, ...]] = (
        *NeighborsEstimator._fitted_attributes,
        "classes_",
        "outputs_2d_",
        "_y",
    )

    def fit(self, X: Any, y: Any) -> Self:
        """Index the rows of X, with labels of shape (n_samples[, n_outputs])."""
        return self._fit(X, y)

    @fitted_method
    def predict(self, X: Any) -> NDArray[Any]:
        """Return the class with the most weight among each query's neighbours.

        A tie goes to the first in `classes_`. With `X=None`, each fitted row is
        predicted from the others.
        """
        columns = []
        for output, (classes, winners, _) in enumerate(self._elect(X, False)):
            column = classes[winners]
            (outliers,) = (winners < 0).nonzero()
            if len(outliers):
                column[outliers] = self._outlier_label(output, outliers)
            columns.append(column)
        return np.column_stack(columns) if self.outputs_2d_ else columns[0]

    @fitted_method
    def predict_proba(self, X: Any) -> Any:
        """Return each class's share of the weight, of shape (n_queries, n_classes).

        With several outputs, the result is a list of such arrays. With `X=None`, each
        fitted row is predicted from the others.
        """
        tables = []
        for output, (classes, winners, shares) in enumerate(self._elect(X, True)):
            (outliers,) = (winners < 0).nonzero()
            if len(outliers):
                shares[outliers] = classes == self._outlier_label(output, outliers)
            tables.append(shares)
        return tables if self.outputs_2d_ else tables[0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy; with `X=None`, the leave-one-out accuracy."""
        return accuracy(y, self.predict(X), sample_weight)

    def _outlier_label(self, output: int, queries: NDArray[np.intp]) -> Any:
        """Return the label for these queries, which got no vote, or refuse them."""
        raise ValueError(
            f"All neighbors of the queries {queries} have zero weights: no class wins."
        )

    def _outputs(self) -> list[tuple[NDArray[Any], NDArray[np.intp]]]:
        """Return the classes and the encoded labels of each output."""
        if self.outputs_2d_:
            return list(zip(self.classes_, self._y.T, strict=True))
        return [(self.classes_, self._y)]

    def _elect(self, X: Any, with_shares: bool) -> list[tuple[Any, Any, Any]]:
        """Return the classes, the winners and perhaps the shares of each output."""
        threads, outputs = thread_count(self.n_jobs), self._outputs()
        chunks: list[list[Any]] = [[] for _ in outputs]
        for voters in self._voters(X, threads):
            for done, (classes, codes) in zip(chunks, outputs, strict=True):
                done.append(elect(*voters, codes, len(classes), with_shares, threads))
        return [
            (classes, *_joined(done))
            for done, (classes, _) in zip(chunks, outputs, strict=True)
        ]

    def _fit_targets(self, y: Any) -> None:
        self.classes_, self._y = check_classes(self, y, self._fit_X)
        self.outputs_2d_ = self._y.ndim == 2

    def _restore_targets(self) -> None:
        codes = np.asarray(self._y).astype(np.intp, casting="same_kind", copy=False)
        self._y = np.require(codes, requirements=["ALIGNED"])
        if codes.ndim != 1 + self.outputs_2d_ or len(codes) != self.n_samples_fit_:
            raise ValueError("its labels do not match its rows.")
        for classes, column in self._outputs():
            if classes.ndim != 1 or column.min() < 0 or column.max() >= len(classes):
                raise ValueError("its labels do not match its classes.")


def _joined(chunks: list[tuple[Any, Any]]) -> tuple[Any, Any]:
    if len(chunks) == 1:
        return chunks[0]
    winners, shares = zip(*chunks, strict=True)
    return np.concatenate(winners), None if shares[0] is None else np.concatenate(
        shares
    )


class KNeighborsClassifier(_Classifier, NearestSearch, neighbors.KNeighborsClassifier):
    """Predicts the class that is most common among the nearest rows.

    Parameters and attributes are those of
    :class:`sklearn.neighbors.KNeighborsClassifier`. `algorithm` and `leaf_size` change
    nothing, and `n_jobs=None` uses all cores.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3]], ["low", "low", "high", "high"]
    >>> KNeighborsClassifier(n_neighbors=3).fit(X, y).predict([[2.5]])
    array(['high'], dtype='<U4')
    """

    _stock_class = neighbors.KNeighborsClassifier
    _known_parameters = _Classifier._known_parameters | {"n_neighbors"}


class RadiusNeighborsClassifier(
    _Classifier, RadiusSearch, neighbors.RadiusNeighborsClassifier
):
    """Predicts the class that is most common among the rows within a radius.

    Parameters and attributes are those of
    :class:`sklearn.neighbors.RadiusNeighborsClassifier`. `algorithm` and `leaf_size`
    change nothing, and `n_jobs=None` uses all cores.

    Examples
    --------
    >>> model = RadiusNeighborsClassifier(radius=1, outlier_label=0)
    >>> model.fit([[0], [1], [2], [3]], [0, 0, 1, 1]).predict([[2.5], [9]])
    array([1, 0])
    """

    _stock_class = neighbors.RadiusNeighborsClassifier
    _known_parameters = _Classifier._known_parameters | {"outlier_label", "radius"}
    _fitted_attributes = (*_Classifier._fitted_attributes, "outlier_label_")

    def _fit_targets(self, y: Any) -> None:
        super()._fit_targets(y)
        label, outputs = self.outlier_label, self._outputs()
        if label is None:
            self.outlier_label_ = None
        elif isinstance(label, str) and label == "most_frequent":
            self.outlier_label_ = [
                classes[np.bincount(codes).argmax()] for classes, codes in outputs
            ]
        else:
            labels = [label] * len(outputs) if _is_scalar(label) else list(label)
            _check_outlier_labels(labels, [classes for classes, _ in outputs])
            self.outlier_label_ = labels

    def _restore_targets(self) -> None:
        super()._restore_targets()
        if self.outlier_label_ is not None:
            class_lists = [classes for classes, _ in self._outputs()]
            _check_outlier_labels(self.outlier_label_, class_lists)

    def _outlier_label(self, output: int, queries: NDArray[np.intp]) -> Any:
        if self.outlier_label_ is None:
            raise ValueError(
                f"No neighbors found for the queries {queries}, or none with weight. "
                "Use a larger radius, or set outlier_label."
            )
        label = self.outlier_label_[output]
        if not (self._outputs()[output][0] == label).any():
            warn(
                f"Outlier label {label} is not in training classes, so outliers have a "
                "probability of 0 for each class."
            )
        return label


def _is_scalar(label: Any) -> bool:
    return isinstance(label, str) or not np.iterable(label)


def _check_outlier_labels(labels: list[Any], class_lists: list[NDArray[Any]]) -> None:
    if len(labels) != len(class_lists):
        raise ValueError(
            f"The length of outlier_label is {len(labels)}, but y has "
            f"{len(class_lists)} output(s)."
        )
    for label, classes in zip(labels, class_lists, strict=True):
        if not _is_scalar(label):
            raise TypeError(
                f"outlier_label must be a scalar for each output: {label!r}."
            )
        if np.append(classes, label).dtype != classes.dtype:
            raise TypeError(
                f"The dtype of outlier_label {label!r} does not fit classes of dtype "
                f"{classes.dtype}."
            )
