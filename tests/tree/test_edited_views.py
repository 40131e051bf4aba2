"""Writing into `tree_` changes predictions, as it does in scikit-learn."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mlfast._sklearn import tree_edits
from mlfast.ensemble import RandomForestRegressor
from mlfast.tree import DecisionTreeRegressor

X = np.random.default_rng(0).random((200, 3), np.float32)
Y = X.sum(axis=1)


def shift_values(tree):
    tree.value[...] += 5


def prune(tree):
    tree.children_left[1] = tree.children_right[1] = -1


def move_threshold(tree):
    tree.__getstate__()["nodes"]["threshold"][0] = 0.1


@pytest.mark.parametrize("edit", [shift_values, prune, move_threshold])
@pytest.mark.parametrize("assigned", [False, True])
def test_a_tree_follows_its_arrays(edit, assigned):
    model = DecisionTreeRegressor(max_depth=4).fit(X, Y)
    if assigned:
        model.tree_ = copy.deepcopy(model.tree_)
    before = model.predict(X)
    edit(model.tree_)
    expected = model.tree_.predict(X).ravel()
    assert (expected != before).any()
    assert_array_equal(model.predict(X), expected)
    assert_array_equal(model.apply(X), model.tree_.apply(X))
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), expected)


def test_a_forest_follows_a_slice_that_is_written_later():
    model = RandomForestRegressor(4, random_state=0).fit(X, Y)
    values = model[2].tree_.value[:, 0]
    before = model.predict(X)
    values += 4
    assert_allclose(model.predict(X), before + 1)


def test_a_tree_that_was_only_read_is_not_read_at_every_prediction(monkeypatch):
    model = DecisionTreeRegressor().fit(X, Y)
    assert model.tree_.threshold[0] > 0
    expected = model.predict(X)
    monkeypatch.delattr(tree_edits, "_read_checksum")
    assert_array_equal(model.predict(X), expected)
