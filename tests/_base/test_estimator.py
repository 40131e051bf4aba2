"""Hand-over, and fits that fail."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn import neighbors as stock
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import DistanceMetric
from sklearn.utils.validation import check_is_fitted

from mlfast import FallbackWarning, neighbors
from tests.support.estimators import answers, assert_same, sample_data, stock_twin

NEIGHBORS = [getattr(neighbors, name) for name in neighbors.__all__]
X, Y = sample_data(neighbors.KNeighborsClassifier())
Y = Y.astype(float)  # scikit-learn casts NaN to the dtype of y in a radius regressor


def largest_difference(a, b):
    return np.abs(a - b).max()


def fit_with_hand_over(model, cause, X=X, y=Y):
    with pytest.warns(FallbackWarning, match=cause) as caught:
        model.fit(X, y)
    assert [warning.filename for warning in caught] == [__file__]
    return model


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("make", NEIGHBORS)
@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"metric": largest_difference}, "callable metric"),
        ({"metric": "braycurtis"}, "metric='braycurtis'"),
        ({"metric": "seuclidean", "metric_params": {"V": np.ones(3)}}, "seuclidean"),
    ],
)
def test_a_hand_over_warns_once_and_answers_as_scikit_learn(make, parameters, cause):
    model = fit_with_hand_over(make(**parameters), cause)
    expected = stock_twin(model).fit(X, Y)
    assert_same(answers(model, X[:5]), answers(expected, X[:5]))
    assert_same(
        answers(pickle.loads(pickle.dumps(model)), X[:5]), answers(model, X[:5])
    )
    assert model.effective_metric_ == expected.effective_metric_
    assert vars(model).keys() - vars(clone(model)).keys() == {"_stock"}
    check_is_fitted(model)


def test_unknown_metric_params_are_not_ignored():
    model = neighbors.NearestNeighbors(metric="l1", metric_params={"other": 1})
    with pytest.warns(FallbackWarning, match="'other'"), pytest.raises(TypeError):
        model.fit(X)


def test_a_distance_metric_object_is_handed_over():
    model = neighbors.KNeighborsRegressor(metric=DistanceMetric.get_metric("l1"))
    fit_with_hand_over(model, "object as the metric")
    assert model.score(X, Y) == pytest.approx(stock_twin(model).fit(X, Y).score(X, Y))


def test_a_prebuilt_tree_keeps_its_metric():
    tree = stock.KDTree(X, metric="l1")
    model = fit_with_hand_over(neighbors.NearestNeighbors(), "KDTree", tree)
    assert_same(model.kneighbors(X), tree.query(X, 5))


def test_missing_values_reach_scikit_learn():
    gaps = np.where(X > 0.95, np.nan, X)
    model = neighbors.KNeighborsClassifier(metric="nan_euclidean")
    fit_with_hand_over(model, "nan_euclidean", gaps)
    assert_same(model.predict(gaps), stock_twin(model).fit(gaps, Y).predict(gaps))


class DeviceArray(np.ndarray):
    def __dlpack_device__(self):
        return 2, 0  # the first CUDA device


def test_an_array_on_a_gpu_is_handed_over():
    model = fit_with_hand_over(neighbors.NearestNeighbors(), "GPU", X.view(DeviceArray))
    assert model.n_samples_fit_ == len(X)


class NewerStock(stock.NearestNeighbors):
    def __init__(self, *, n_neighbors=5, novelty=0):
        super().__init__(n_neighbors=n_neighbors)
        self.novelty = novelty


class OnNewerStock(neighbors.NearestNeighbors, NewerStock):
    _stock_class = NewerStock


def test_an_unknown_parameter_is_handed_over_unless_at_its_default():
    with warnings.catch_warnings(action="error"):
        OnNewerStock().fit(X)
    assert fit_with_hand_over(OnNewerStock(novelty=1), "novelty=1")._stock.novelty == 1


class WithOwnParameter(neighbors.NearestNeighbors):
    def __init__(self, scale=1.0, metric="l2"):
        super().__init__(metric=metric)
        self.scale = scale


@pytest.mark.filterwarnings("error")
def test_the_parameters_of_a_subclass_are_its_own_business():
    assert WithOwnParameter(scale=2).fit(X).n_samples_fit_ == len(X)
    model = fit_with_hand_over(WithOwnParameter(2, "canberra"), "canberra")
    assert model.kneighbors(X)[0].shape == (len(X), 5)


def test_parameters_set_after_a_hand_over_take_effect():
    model = fit_with_hand_over(
        neighbors.NearestNeighbors(metric="canberra"), "canberra"
    )
    assert model.set_params(n_neighbors=2).kneighbors(X)[0].shape == (len(X), 2)


def test_refits_switch_both_ways():
    model = neighbors.KNeighborsClassifier().fit(pd.DataFrame(X, columns=[*"abc"]), Y)
    fit_with_hand_over(model.set_params(metric="canberra"), "canberra", X[:, :2], Y + 5)
    assert (model.n_features_in_, model.classes_[0]) == (2, 5)
    assert not hasattr(model, "feature_names_in_")
    assert not hasattr(model, "_index")

    model.set_params(metric="l1").fit(X, Y)
    assert not hasattr(model, "_stock")
    assert_same(answers(model, X), answers(clone(model).fit(X, Y), X))


def test_hand_overs_can_be_forbidden():
    model = neighbors.NearestNeighbors(metric="canberra")
    with warnings.catch_warnings(action="error"), pytest.raises(FallbackWarning):
        model.fit(X)
    with pytest.raises(NotFittedError):
        model.kneighbors(X)


class Interrupting:
    def __array__(self, dtype=None, copy=None):
        raise KeyboardInterrupt


@pytest.mark.filterwarnings("ignore::mlfast.FallbackWarning")
@pytest.mark.parametrize("metric_before", [None, "l2", "canberra"])
@pytest.mark.parametrize("metric", ["l1", "braycurtis"])
@pytest.mark.parametrize(
    ("y", "error"), [(Y + 0.5, ValueError), (Interrupting(), KeyboardInterrupt)]
)
def test_a_failed_fit_changes_nothing(metric_before, metric, y, error):
    model = neighbors.KNeighborsClassifier()
    if metric_before:
        model.set_params(metric=metric_before).fit(X, Y)
    before = vars(model.set_params(metric=metric)).copy()
    with pytest.raises(error):
        model.fit(pd.DataFrame(X[:, :2], columns=["a", "b"]), y)
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is value for name, value in before.items())


def test_a_missing_attribute_has_the_usual_error():
    with pytest.raises(AttributeError, match="has no attribute 'classes_'"):
        _ = neighbors.KNeighborsClassifier().classes_
