"""A damaged model is refused when it is loaded, or else is safe to use."""

import copy

import numpy as np
import pytest

from mlfast.ensemble import RandomForestClassifier
from tests._trees.datasets import problem
from tests.support.isolation import isolated

ARRAYS = ["starts", "nodes", "flags", "values", "counts", "weights", "impurities"]


def saved():
    _, X, y = problem("gini5", 60, missing=0.1)
    model = RandomForestClassifier(3, min_samples_leaf=2, random_state=0).fit(X, y)
    return X, copy.deepcopy(model.__getstate__())


def load(state):
    model = RandomForestClassifier.__new__(RandomForestClassifier)
    model.__setstate__(state)
    return model


@pytest.mark.parametrize("name", ARRAYS)
@pytest.mark.parametrize(
    "damage", [lambda a: a[:-1], lambda a: a[None], lambda a: a.view("i1"), list]
)
def test_an_array_of_the_wrong_shape_or_type(name, damage):
    _, state = saved()
    state["_forest"][name] = damage(state["_forest"][name])
    with pytest.raises(ValueError, match="damaged"):
        load(state)


@pytest.mark.parametrize(
    ("field", "node", "value"),
    [
        ("feature", 0, 5),
        ("feature", -1, -1),
        ("child", 0, 10_000),
        ("child", 0, 2),
        ("child", 1, -1),
        ("child", -1, 1),
        ("threshold", -1, 0.0),
        ("threshold", -1, np.int64(-1).view(float)),
    ],
)
def test_a_node_that_points_astray(field, node, value):
    _, state = saved()
    state["_forest"]["nodes"][field][node] = value
    with pytest.raises(ValueError, match="damaged"):
        load(state)


@pytest.mark.parametrize(
    "change",
    [{"n_features_in_": 4}, {"classes_": np.arange(2)}, {"_seeds": np.arange(2)}],
)
def test_attributes_that_do_not_match_the_trees(change):
    with pytest.raises(ValueError, match="damaged"):
        load(saved()[1] | change)


@isolated
def test_flipped_bits_never_crash():
    X, intact = saved()
    rng, refused = np.random.default_rng(0), 0
    for _ in range(600):
        state = copy.deepcopy(intact)
        raw = state["_forest"][rng.choice(ARRAYS[:3])].reshape(-1).view(np.uint8)
        raw[rng.integers(len(raw))] ^= 1 << int(rng.integers(8))
        try:
            model = load(state)
        except ValueError:
            refused += 1
            continue
        assert model.predict_proba(X).shape == (60, 5)
        assert model.decision_path(X)[0].shape[0] == 60
        assert model.feature_importances_.shape == (5,)
    assert 100 < refused < 600
