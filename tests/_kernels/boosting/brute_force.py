"""The slow, obvious twin of a histogram tree, on unrounded derivatives."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import sparse, special

from mlfast._boosting.binning import choose_edges
from mlfast._boosting.samples import Samples
from mlfast._kernels.trees.structure import FLAGS


def members(tree, X):
    """Return each node's rows."""
    rows = [np.arange(len(X))] + [None] * (len(tree.nodes) - 1)
    for at, (threshold, feature, child) in enumerate(tree.nodes.tolist()):
        if child:
            values, flags = X[rows[at], feature], tree.flags[at]
            goes_left = values <= threshold
            if flags & FLAGS["by_set"]:
                bits = np.unpackbits(
                    tree.sets[int(threshold)].view("u1"), bitorder="little"
                )
                goes_left = np.isin(values, bits.nonzero())
            goes_left[np.isnan(values)] = not flags & FLAGS["missing_right"]
            rows[at + child], rows[at + child + 1] = (
                rows[at][goes_left],
                rows[at][~goes_left],
            )
    return rows


def scores_by_hand(model, X):
    outputs = model.n_trees_per_iteration_
    scores = np.tile(model._booster.baseline, (len(X), 1))
    for index in range(len(model._forest)):
        tree = model._forest.tree(index)
        for at, rows in enumerate(members(tree, X)):
            if not tree.nodes["child"][at]:
                scores[rows, index % outputs] += (
                    model._booster.rate * tree.values[at, 0]
                )
    return scores


def derivatives(model, scores, y):
    if not hasattr(model, "classes_"):
        return scores - y[:, None], np.ones_like(scores)
    if scores.shape[1] == 1:
        shares, truth = special.expit(scores), y[:, None]
    else:
        shares, truth = special.softmax(scores, axis=1), y[:, None] == model.classes_
    return shares - truth, shares * (1 - shares)


def best_gain(model, codes, sizes, g, h):
    """Try every edge, with missing values on either side."""
    best, l2, terms = 0.0, model.l2_regularization, np.array([g, h, np.ones(len(g))])
    whole = terms.sum(axis=1, keepdims=True)
    for column, size in zip(codes.T, sizes, strict=True):
        bins = np.array([np.bincount(column, term, size + 2) for term in terms])
        left = bins[:, :-1].cumsum(axis=1)
        left = np.hstack([left, left + bins[:, -1:]])
        least = np.minimum(left, whole - left)
        left = left[:, (least[2] >= model.min_samples_leaf) & (least[1] > 1.1e-3)]
        falls = [side[0] ** 2 / (side[1] + l2) for side in (left, whole - left, whole)]
        best = (falls[0] + falls[1] - falls[2]).max(initial=best)
    return best


def check_last_round(model, X, y, weights=None, tolerance=2e-3):
    """Each split is the best, to rounding; each value and count is exact."""
    X = X.toarray() if sparse.issparse(X) else X
    edges = choose_edges(Samples(X, y, weights), model.max_bins, [], 1)
    codes = np.column_stack(
        [
            edges.values[start : start + count].searchsorted(column) + np.isnan(column)
            for column, start, count in zip(
                X.T, edges.starts, edges.counts, strict=True
            )
        ]
    )
    scores = [
        np.tile(model._booster.baseline, (len(X), 1)),
        *model._staged_raw_predict(X),
    ]
    factors = 1 if weights is None else weights[:, None]
    gradients, hessians = (factors * d for d in derivatives(model, scores[-2], y))
    for output, (g, h) in enumerate(zip(gradients.T, hessians.T, strict=True)):
        tree = model._forest.tree(len(model._forest) - len(gradients.T) + output)
        rows, is_fork = members(tree, X), tree.nodes["child"] != 0
        assert tree.counts.tolist() == list(map(len, rows))
        assert tree.counts.min() >= model.min_samples_leaf
        G, H = (np.array([terms[own].sum() for own in rows]) for terms in (g, h))
        values = -model.learning_rate * G / (H + model.l2_regularization)
        assert_allclose(
            tree.values[:, 0], values, rtol=1e-5, atol=1e-6 * abs(values).max()
        )
        best = np.array(
            [best_gain(model, codes[r], edges.counts, g[r], h[r]) for r in rows]
        )
        margin = tolerance * best + 1e-6 * best.max()
        assert is_fork.any()
        assert (abs(tree.impurities - best) <= margin)[is_fork].all()
        # No leaf was passed over for a split of lesser gain.
        is_full = is_fork.sum() + 1 == model.max_leaf_nodes
        last = (np.arange(len(rows)) + tree.nodes["child"])[is_fork].argmax()
        waiting = (best - margin)[:-2][~is_fork[:-2]]
        assert (waiting <= is_full * (best + margin)[is_fork][last]).all()
