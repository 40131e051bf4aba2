"""Seeded tables whose columns take every route through the tree kernels."""

import numpy as np

from mlfast.tree import DecisionTreeClassifier, DecisionTreeRegressor

# name: criterion, classes, outputs
TASKS = {
    "squared": ("squared_error", 0, 1),
    "absolute": ("absolute_error", 0, 1),
    "poisson": ("poisson", 0, 1),
    "gini2": ("gini", 2, 1),
    "gini5": ("gini", 5, 1),
    "entropy2": ("entropy", 2, 1),
    "entropy5": ("entropy", 5, 1),
    "squared_outputs": ("squared_error", 0, 2),
    "absolute_outputs": ("absolute_error", 0, 2),
    "gini_outputs": ("gini", 3, 2),
    "entropy_outputs": ("entropy", 2, 2),
}


def columns(rng, rows, width=5):
    makers = [
        lambda: rng.normal(size=rows),
        lambda: rng.integers(-3, 4, rows) / 10,
        lambda: rng.lognormal(size=rows) * (rng.random(rows) < 0.5),
        lambda: 1.0 * (rng.random(rows) < 0.2),
        lambda: rng.integers(400, size=rows) - 200.0,
    ]
    return np.column_stack([makers[j % len(makers)]() for j in range(width)])


def problem(task, rows, seed=0, width=5, missing=0.0, **parameters):
    """Return an unfitted tree, X and y. The signal is weak, so splits come close."""
    criterion, classes, outputs = TASKS[task]
    rng = np.random.default_rng([seed, rows])
    X = columns(rng, rows, width)
    signal = np.sin(X[:, :5] / (X[:, :5].std(axis=0) + 1e-9))
    y = 0.5 * signal @ rng.normal(size=(signal.shape[1], outputs))
    y += rng.normal(size=y.shape)
    if classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, classes) / classes))
    elif criterion == "poisson":
        y = rng.poisson(np.exp(y / 2)) + 1.0 * (np.arange(rows) == 0)[:, None]
    X[:, :3][rng.random(X[:, :3].shape) < missing] = np.nan
    make = DecisionTreeClassifier if classes else DecisionTreeRegressor
    model = make(criterion=criterion, random_state=seed, **parameters)
    return model, X, y[:, 0] if outputs == 1 else y


def uneven_weights(rows, seed=0):
    rng = np.random.default_rng(seed)
    return rng.lognormal(sigma=1.5, size=rows) * (rng.random(rows) < 0.9)


def arrays_of(model):
    """Return the bytes of a fitted model's trees."""
    state = model._forest.to_state()
    return {k: v.tobytes() for k, v in state.items() if isinstance(v, np.ndarray)}
