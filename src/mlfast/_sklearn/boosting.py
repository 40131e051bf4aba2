"""The private objects of scikit-learn's boosters, which other libraries read."""

from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor

from mlfast._boosting.losses import Floats, Loss
from mlfast._kernels.trees.structure import FLAGS, find_depths
from mlfast._trees.forest import Forest


def stock_loss(loss: Loss) -> Any:
    from sklearn._loss import loss as stock

    if loss.name == "softmax":
        return stock.HalfMultinomialLoss(n_classes=loss.outputs)
    if loss.name in ("huber", "quantile"):
        make = stock.HuberLoss if loss.name == "huber" else stock.PinballLoss
        return make(quantile=loss.level)
    return {
        "absolute_error": stock.AbsoluteError,
        "exponential": stock.ExponentialLoss,
        "gamma": stock.HalfGammaLoss,
        "logistic": stock.HalfBinomialLoss,
        "poisson": stock.HalfPoissonLoss,
        "squared_error": stock.HalfSquaredError,
    }[loss.name]()


def stock_constant(loss: Loss, constant: Floats) -> Any:
    """Return the default `init_`: a fitted estimator that predicts the constant."""
    rows = np.zeros((len(constant), 1))
    if loss.has_classes:
        labels = np.arange(float(len(constant)))
        estimator = DummyClassifier(strategy="prior").fit(rows, labels, constant)
    elif loss.name == "squared_error":
        estimator = DummyRegressor(strategy="mean").fit(rows, constant)
    else:
        level = loss.level if loss.name == "quantile" else 0.5
        estimator = DummyRegressor(strategy="quantile", quantile=level).fit(
            rows, constant
        )
    del estimator.n_features_in_
    return estimator


def stock_predictors(forest: Forest, outputs: int) -> list[list[Any]]:
    """Features keep their places; scikit-learn would put categorical ones first."""
    trees = [_stock_predictor(forest.tree(index)) for index in range(len(forest))]
    return [trees[first : first + outputs] for first in range(0, len(trees), outputs)]


def _stock_predictor(tree: Forest) -> Any:
    from sklearn.ensemble._hist_gradient_boosting.common import PREDICTOR_RECORD_DTYPE
    from sklearn.ensemble._hist_gradient_boosting.predictor import TreePredictor

    nodes: Any = tree.nodes
    is_fork, by_set = nodes["child"] != 0, tree.flags & FLAGS["by_set"] > 0
    left = np.arange(len(nodes)) + nodes["child"]
    records: Any = np.zeros(len(nodes), PREDICTOR_RECORD_DTYPE)
    records["value"], records["count"] = tree.values[:, 0], tree.counts
    records["feature_idx"], records["is_leaf"] = nodes["feature"], ~is_fork
    records["num_threshold"] = np.where(is_fork & ~by_set, nodes["threshold"], 0)
    records["missing_go_to_left"] = is_fork & (tree.flags & FLAGS["missing_right"] == 0)
    records["left"], records["right"] = is_fork * left, is_fork * (left + 1)
    records["gain"] = np.where(is_fork, tree.impurities, -1)
    records["depth"] = find_depths(nodes, np.empty(len(nodes), np.int32))
    records["is_categorical"] = by_set
    records["bitset_idx"][by_set] = nodes["threshold"][by_set]
    return TreePredictor(records, tree.sets.copy(), tree.sets.copy())
