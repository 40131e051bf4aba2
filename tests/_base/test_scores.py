import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import accuracy_score, r2_score

from mlfast._base.scores import accuracy, r2

RNG = np.random.default_rng(0)
WEIGHTS = RNG.random(50)
LABELS = RNG.integers(2, size=(2, 50))
TARGETS = RNG.normal(size=(2, 50))
WORDS = np.array(["no", "yes"])[LABELS]


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize(
    ("y", "predicted"),
    [
        LABELS,
        WORDS,
        (LABELS[0].astype(float), LABELS[1].astype(bool)),
        (LABELS[0].tolist(), LABELS[1]),
        (LABELS[0][:, None], LABELS[1]),
        (pd.Series(WORDS[0]), WORDS[1].astype(object)),
        (LABELS.T, np.sort(LABELS.T)),
    ],
)
def test_accuracy_equals_scikit_learn(y, predicted, weights):
    score = accuracy(y, predicted, weights)
    assert type(score) is float
    assert score == accuracy_score(y, predicted, sample_weight=weights)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize(
    ("y", "predicted"),
    [
        TARGETS,
        TARGETS + 1.7e9,
        LABELS.astype(np.uint8),
        (pd.Series(TARGETS[0]), TARGETS[1]),
        (TARGETS.T, TARGETS.T * [0.5, 2]),
        (np.ones(50), np.ones(50)),
        (np.ones(50), TARGETS[1]),
    ],
)
def test_r2_equals_scikit_learn(y, predicted, weights):
    expected = r2_score(y, predicted, sample_weight=weights)
    assert r2(y, predicted, weights) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("score", "y", "predicted", "message"),
    [
        (accuracy, TARGETS[0], LABELS[0], "continuous"),
        (accuracy, WORDS[0], LABELS[0], "Mix of label"),
        (accuracy, LABELS[0][:1], LABELS[0], "inconsistent"),
        (r2, TARGETS[0], np.full(50, np.nan), "NaN"),
        (r2, TARGETS[0][:1], TARGETS[0], "inconsistent"),
    ],
)
def test_targets_that_cannot_be_scored_are_refused(score, y, predicted, message):
    with pytest.raises(ValueError, match=message):
        score(y, predicted, None)


def test_r2_of_one_row_is_undefined():
    with pytest.warns(UndefinedMetricWarning):
        assert np.isnan(r2(np.ones(1), np.zeros(1), None))
