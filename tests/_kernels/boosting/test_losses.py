import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from mlfast._boosting.losses import Loss
from mlfast._kernels.boosting.leaves import draw_subsample, settle_leaves
from mlfast._kernels.boosting.losses import Objective

LEVEL, DELTA = 0.2, 0.7
# Scores z are by output and row.
DEFINITIONS = {
    "squared_error": lambda y, z: (y - z[0]) ** 2 / 2,
    "absolute_error": lambda y, z: abs(y - z[0]),
    "quantile": lambda y, z: np.maximum(LEVEL * (y - z[0]), (1 - LEVEL) * (z[0] - y)),
    "huber": lambda y, z: special.huber(DELTA, y - z[0]),
    "poisson": lambda y, z: np.exp(z[0]) - y * z[0],
    "gamma": lambda y, z: z[0] + y * np.exp(-z[0]),
    "logistic": lambda y, z: np.logaddexp(0, z[0]) - y * z[0],
    "exponential": lambda y, z: np.exp((1 - 2 * y) * z[0]),
    "softmax": lambda y, z: special.logsumexp(z, axis=0) - np.choose(y.astype(int), z),
}


def make(name, rows):
    rng = np.random.default_rng(rows)
    loss = Loss(
        name, 4 if name == "softmax" else 1, LEVEL if name == "quantile" else 0.5
    )
    y = rng.lognormal(size=rows)
    if loss.has_classes:
        y = rng.integers(max(loss.outputs, 2), size=rows) * 1.0
    z, weights = 2 * rng.normal(size=(loss.outputs, rows)), rng.random(rows)
    objective = Objective(loss, [y], rows, None, 2)
    objective.scores[:] = z
    objective.set_delta(DELTA)
    objective.weigh(weights)
    return objective, y, z, weights


def differences(name, y, z, output):
    step = 1e-4 * (np.arange(len(z)) == output)[:, None]
    low, middle, high = (DEFINITIONS[name](y, z + k * step) for k in (-1, 0, 1))
    return (high - low) / 2e-4, (high - 2 * middle + low) / 1e-8


@pytest.mark.parametrize("rows", [3, 256, 1301])
@pytest.mark.parametrize("name", DEFINITIONS)
def test_losses_and_slopes_match_their_definitions(name, rows):
    objective, y, z, weights = make(name, rows)
    losses = weights * DEFINITIONS[name](y, z)
    assert objective.differentiate(True) == pytest.approx(losses.sum(), rel=1e-12)
    assert objective.total_loss(1, rows - 1) == pytest.approx(losses[1:-1].sum())
    for output, slopes in enumerate(objective.slopes):
        assert_allclose(-slopes, differences(name, y, z, output)[0], 1e-6, 1e-4)


@pytest.mark.parametrize("name", DEFINITIONS)
def test_leaf_values_are_newton_steps_or_quantiles(name):
    objective, y, z, weights = make(name, 9001)
    leaves = np.arange(9001) % 3 + 1
    objective.differentiate(False)
    values = settle_leaves(objective, 0, leaves, 5, 0.1)
    assert_allclose(objective.scores[0], z[0] + 0.1 * values[leaves], rtol=1e-14)
    for leaf in (1, 2, 3):
        own = leaves == leaf
        w, residuals = weights[own], (y - z[0])[own]
        if name in ("absolute_error", "quantile", "huber"):
            level = LEVEL if name == "quantile" else 0.5
            expected = np.quantile(residuals, level, method="inverted_cdf", weights=w)
            if name == "huber":
                expected += np.average(
                    (residuals - expected).clip(-DELTA, DELTA), weights=w
                )
        else:
            first, second = differences(name, y[own], z[:, own], 0)
            expected = -(w @ first) / (w @ second) * (0.75 if name == "softmax" else 1)
        assert values[leaf] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("outputs", [1, 3, 5000])
@pytest.mark.parametrize("rows", [1, 2500])
def test_probabilities_keep_their_relative_precision(rows, outputs):
    scores = 40 * np.random.default_rng(0).normal(
        size=(min(rows, 20_000 // outputs), outputs)
    )
    logits = scores if outputs > 1 else np.hstack([0 * scores, scores])
    found = Loss("softmax" if outputs > 1 else "logistic", outputs).probabilities(
        scores
    )
    assert_allclose(found, special.softmax(logits, axis=1), rtol=1e-12)


def test_a_subsample_has_its_size_and_favours_no_row():
    rng = np.random.default_rng(0)
    bags = np.array([draw_subsample(rng.random(10), 3) for _ in range(3000)])
    assert (bags.sum(axis=1) == 3).all()
    assert_allclose(bags.mean(axis=0), 0.3, atol=0.03)
