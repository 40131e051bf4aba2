"""The transformer, and the estimators inside scikit-learn's tools."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import neighbors as stock
from sklearn.cluster import DBSCAN
from sklearn.datasets import load_wine
from sklearn.ensemble import BaggingClassifier
from sklearn.manifold import Isomap
from sklearn.metrics import pairwise_distances
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from mlfast import neighbors
from tests.support.estimators import assert_same, sample_data, stock_twin

X, Y = sample_data(neighbors.KNeighborsClassifier(), rows=100)


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
def test_the_transformer_equals_scikit_learn(mode):
    model = neighbors.KNeighborsTransformer(mode=mode, n_neighbors=3)
    expected = stock_twin(model)
    assert_same(model.fit_transform(X[:80]), expected.fit_transform(X[:80]), 1e-12)
    assert_same(model.transform(X[80:]), expected.transform(X[80:]), 1e-12)
    assert_same(model.get_feature_names_out(), expected.get_feature_names_out())


def test_the_transformer_refuses_frame_output_like_scikit_learn():
    with pytest.raises(ValueError, match="sparse"):
        neighbors.KNeighborsTransformer().set_output(transform="pandas").fit_transform(
            X
        )


@pytest.mark.parametrize(
    ("consumer", "method"),
    [
        (lambda: Isomap(metric="precomputed", eigen_solver="dense"), "fit_transform"),
        (lambda: DBSCAN(0.2, min_samples=3, metric="precomputed"), "fit_predict"),
    ],
)
@pytest.mark.filterwarnings("ignore:Precomputed sparse input was not sorted")
def test_the_graph_feeds_scikit_learn(consumer, method):
    ours, theirs = (
        make_pipeline(library.KNeighborsTransformer(n_neighbors=8), consumer())
        for library in (neighbors, stock)
    )
    assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-9)


def test_the_graph_feeds_our_classifier():
    chain = make_pipeline(
        neighbors.KNeighborsTransformer(),
        neighbors.KNeighborsClassifier(metric="precomputed"),
    )
    direct = neighbors.KNeighborsClassifier().fit(X[:80], Y[:80])
    chain.fit(X[:80], Y[:80])
    assert_same(chain.predict_proba(X[80:]), direct.predict_proba(X[80:]))


def test_a_grid_search_over_a_pipeline_of_frames():
    frame, y = load_wine(return_X_y=True, as_frame=True)
    grid = {"knn__n_neighbors": [1, 6], "knn__weights": ["uniform", "distance"]}
    scores = []
    for library in (neighbors, stock):
        scaler = StandardScaler().set_output(transform="pandas")
        pipeline = Pipeline(
            [("scale", scaler), ("knn", library.KNeighborsClassifier())]
        )
        search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(frame, y)
        scores.append(search.cv_results_["mean_test_score"])
    assert_same(*scores)


def test_cross_validation_splits_precomputed_distances():
    model = neighbors.KNeighborsClassifier(metric="precomputed")
    expected = cross_val_score(stock.KNeighborsClassifier(), X, Y, cv=3)
    assert_same(cross_val_score(model, pairwise_distances(X), Y, cv=3), expected)


def test_bagging():
    ours, theirs = (
        BaggingClassifier(library.KNeighborsClassifier(), 3, random_state=0).fit(X, Y)
        for library in (neighbors, stock)
    )
    assert np.array_equal(ours.predict_proba(X), theirs.predict_proba(X))
