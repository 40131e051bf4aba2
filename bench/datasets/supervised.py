"""Labelled tables, with a quarter as many rows held out as there are to train on."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.datasets import make_classification, make_friedman1

from bench.datasets.real import one_hot_table
from bench.definitions import Data

# The first two give the target away, and the others are nearly one to a row.
UNUSED_FLIGHT_COLUMNS = ("arr_time", "air_time", "tailnum", "time_hour")


def split(X: Any, y: Any, rows: int, oddity: str) -> Data:
    rng = np.random.default_rng(0)
    if oddity == "missing":
        X[rng.random(X.shape) < 0.1] = np.nan
    train, test = slice(rows), slice(rows, rows + rows // 4)
    data = {"X": X[train], "y": y[train], "X_test": X[test], "y_test": y[test]}
    return data | ({"weights": rng.lognormal(size=rows)} if oddity == "weights" else {})


def generated(rows: int, columns: int, classes: int, oddity: str) -> Data:
    total = rows + rows // 4
    if classes:
        X, y = make_classification(
            total,
            columns,
            n_informative=columns // 2,
            n_classes=classes,
            random_state=1,
        )
    else:
        X, y = make_friedman1(total, columns, noise=1.0, random_state=1)
    return split(np.ascontiguousarray(X), y, rows, oddity)


def real(path: Path, rows: int, classes: int, oddity: str) -> Data:
    if path.suffix == ".npz":
        X, y = sparse.csr_matrix(sparse.load_npz(path)), np.load(path)["target"]
        order = np.random.default_rng(0).permutation(len(y))
        return split(X[order].astype(np.float32), y[order], rows, oddity)
    table = one_hot_table(path, rows + rows // 4, UNUSED_FLIGHT_COLUMNS)
    y = np.unique(table["y"], return_inverse=True)[1] if classes else table["y"]
    return split(table["X"], y, rows, oddity)
