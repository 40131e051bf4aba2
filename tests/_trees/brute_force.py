"""The slow, obvious twin of the split search: every threshold, from the definitions."""

import itertools

import numpy as np
from numpy.testing import assert_allclose
from scipy import sparse, special
from sklearn.base import is_classifier


def weighted_median(y, weights):
    order = y.argsort()
    y, below = y[order], weights[order].cumsum()
    half = below[-1] / 2
    first = below.searchsorted(half * (1 - 1e-15))
    return (y[first] + y[min(below.searchsorted(half, "right"), len(y) - 1)]) / 2


def describe_sides(criterion, Y, W):
    """Return the value and loss for each row of weights W. Classes in Y are one-hot."""
    totals = W.sum(axis=1, keepdims=True)
    if criterion == "absolute_error":
        # The least absolute error is reached at one of the targets.
        losses = [(W @ np.abs(y[:, None] - y)).min(axis=1) for y in Y.T]
        return None, sum(losses)
    sums = W @ Y
    means = sums / totals
    if criterion == "entropy":
        return means, -special.xlogy(sums, means).sum(axis=1) / np.log(2)
    if criterion == "poisson":
        losses = (W @ special.xlogy(Y, Y) - special.xlogy(sums, means)).sum(axis=1)
        return means, np.where((sums > 0).all(axis=1), losses, np.inf)
    Y = Y - Y.mean(axis=0)
    return means, (W @ Y**2 - (W @ Y) ** 2 / totals).sum(axis=1)


def left_sides(column, is_categorical):
    """Return a mask of the left rows for every way to split on one column."""
    is_missing = np.isnan(column)
    values = np.unique(column[~is_missing])
    if is_categorical:
        choices = itertools.product([False, True], repeat=len(values))
        masks = np.array([np.isin(column, values[list(c)]) for c in choices])
    else:
        masks = column <= values[:, None]
    if is_missing.any():
        masks = np.vstack([masks, (masks | is_missing)[: len(masks) - 1]])
    return masks


class Reference:
    """Holds a fitted tree against the data that it was fitted on."""

    def __init__(self, model, X, y, weights=None):
        self.model, self.tree = model, model.tree_
        weights = np.ones(len(y)) if weights is None else np.asarray(weights, float)
        kept = weights > 0
        self.members = model.decision_path(X).tocsc()[kept]
        self.X = (X.toarray() if sparse.issparse(X) else X)[kept]
        self.weights, self.outputs = weights[kept], model.n_outputs_
        Y = y.reshape(len(y), -1)
        if is_classifier(model):
            Y = np.hstack([column[:, None] == np.unique(column) for column in Y.T])
        self.Y = Y[kept].astype(float)
        mask = model.is_categorical_
        self.is_categorical = np.zeros(X.shape[1], bool) if mask is None else mask

    def rows(self, node):
        starts = self.members.indptr
        return self.members.indices[starts[node] : starts[node + 1]]

    def loss(self, rows):
        W = self.weights[rows][None]
        return describe_sides(self.model.criterion, self.Y[rows], W)[1][0]

    def value(self, rows):
        Y, weights = self.Y[rows], self.weights[rows]
        if self.model.criterion == "absolute_error":
            return np.array([weighted_median(y, weights) for y in Y.T])
        return weights @ Y / weights.sum()

    def allows(self, masks, rows):
        weights = self.weights[rows]
        counts = np.minimum(masks.sum(axis=1), (~masks).sum(axis=1))
        least = self.model.min_weight_fraction_leaf * self.weights.sum()
        is_heavy = np.minimum(masks @ weights, ~masks @ weights) >= least
        return (counts >= self.model.min_samples_leaf) & is_heavy

    def least_loss(self, rows, bounds=(-np.inf, np.inf)):
        """Return the loss after the best allowed split, or infinity."""
        best, directions = np.inf, self.model.monotonic_cst
        for j, column in enumerate(self.X[rows].T):
            masks = left_sides(column, self.is_categorical[j])
            masks = masks[self.allows(masks, rows)]
            (left, left_loss), (right, right_loss) = (
                describe_sides(
                    self.model.criterion, self.Y[rows], m * self.weights[rows]
                )
                for m in (masks, ~masks)
            )
            losses = left_loss + right_loss
            if directions is not None and directions[j]:
                left, right = left[:, -1], right[:, -1]
                is_inside = (np.minimum(left, right) > bounds[0] + 1e-12) & (
                    np.maximum(left, right) < bounds[1] - 1e-12
                )
                losses = losses[is_inside & ((right - left) * directions[j] > 1e-12)]
            best = min(best, losses.min(initial=np.inf))
        return best

    def check_statistics(self):
        tree = self.tree
        is_used = np.arange(tree.max_n_classes) < tree.n_classes[:, None]
        for node in range(tree.node_count):
            rows = self.rows(node)
            weight = self.weights[rows].sum()
            assert tree.n_node_samples[node] == len(rows) >= self.model.min_samples_leaf
            found = tree.weighted_n_node_samples[node], tree.impurity[node]
            expected = weight, self.loss(rows) / weight / self.outputs
            if self.model.monotonic_cst is None:
                found += tuple(tree.value[node][is_used])
                expected += tuple(self.value(rows))
            assert np.allclose(found, expected, rtol=1e-8, atol=1e-10), node

    def check_splits(self):
        """Each split is the best, and each leaf had to be one."""
        tree, depths = self.tree, self.tree.compute_node_depths() - 1
        bounds = {0: (-np.inf, np.inf)}
        for node in range(tree.node_count):
            rows = self.rows(node)
            left, right = tree.children_left[node], tree.children_right[node]
            if left < 0:
                is_pure = (self.Y[rows] == self.Y[rows[0]]).all()
                if not is_pure and depths[node] != self.model.max_depth:
                    assert self.least_loss(rows, bounds[node]) == np.inf, node
                continue
            found = self.loss(self.rows(left)) + self.loss(self.rows(right))
            best = self.least_loss(rows, bounds[node])
            margin = 1e-9 * self.loss(rows) + 1e-11
            if self.model.monotonic_cst is None:
                assert_allclose(
                    found, best, rtol=0, atol=margin, err_msg=f"node {node}"
                )
            assert found <= best + margin, node
            bounds[left], bounds[right] = self.child_bounds(node, *bounds[node])

    def child_bounds(self, node, lower, upper):
        directions, tree = self.model.monotonic_cst, self.tree
        if directions is None or not directions[tree.feature[node]]:
            return (lower, upper), (lower, upper)
        children = tree.children_left[node], tree.children_right[node]
        middle = np.mean([self.value(self.rows(child))[-1] for child in children])
        return ((lower, middle), (middle, upper))[:: directions[tree.feature[node]]]
