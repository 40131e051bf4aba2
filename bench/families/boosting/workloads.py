"""The rows of the boosting table, and their data."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import log_loss, mean_absolute_error, r2_score

from bench.datasets.real import LABELLED, coded_table
from bench.datasets.supervised import UNUSED_FLIGHT_COLUMNS, generated, real, split
from bench.definitions import Bar, Data, Quality, Workload

REAL_ROWS = {
    "adult": 39_000,
    "covertype": 40_000,
    "letter": 16_000,
    "fashion": 56_000,
    "california": 16_000,
    "flights": 260_000,
    "newsgroups": 9_000,
}
# With each string column kept as one categorical column: its width, and their places.
CATEGORICAL = {"adult": (14, (1, 3, 5, 6, 7, 8, 9, 13)), "flights": (14, (7, 9, 10))}


@dataclass(frozen=True)
class Job:
    call: str  # fit, predict or one row
    model: str  # hist or exact
    rounds: int
    classes: int
    leaves: int = 31
    depth: int = 3  # of exact trees
    oddity: str = ""  # weights, missing, categorical, sparse or absolute
    categorical: tuple[int, ...] = ()


def assess(job: Job, data: Data, answer: Any) -> Quality:
    """The answer is a function that predicts values or probabilities, or its result."""
    y = data["y_test"]
    predicted = np.asarray(
        answer(data["X_test"]) if callable(answer) else answer, float
    )
    if job.call == "one row":
        return Quality(float("nan"), bool(np.isfinite(predicted).all()))
    if job.oddity == "absolute":
        return Quality(float(mean_absolute_error(y, predicted)), True)
    if not job.classes:
        return Quality(1 - float(r2_score(y, predicted)), True)
    predicted = predicted.reshape(len(y), -1)
    if predicted.shape[1] > 1:
        predicted /= predicted.sum(axis=1, keepdims=True)
    return Quality(float(log_loss(y, predicted, labels=range(job.classes))), True)


def _real(path: Path, rows: int, classes: int, oddity: str) -> Data:
    if oddity == "categorical":
        table = coded_table(path, UNUSED_FLIGHT_COLUMNS)
        y = np.unique(table["y"], return_inverse=True)[1] if classes else table["y"]
        return split(table["X"], y, rows, "")
    data = real(path, rows, classes, oddity)
    if oddity == "sparse":
        weigh = TfidfTransformer().fit(data["X"]).transform
        data["X"], data["X_test"] = weigh(data["X"]), weigh(data["X_test"])
    return data


def row(
    call: str,
    model: str,
    rounds: int,
    data: str | tuple[int, int, int],
    oddity: str = "",
    **sizes: int,
) -> Workload[Job]:
    """`data` names a real table, or gives rows, columns and classes to generate."""
    categorical: tuple[int, ...] = ()
    if isinstance(data, str):
        (file, columns, classes), rows = LABELLED[data], REAL_ROWS[data]
        label, load = data, partial(_real, rows=rows, classes=classes, oddity=oddity)
        if oddity == "categorical":
            columns, categorical = CATEGORICAL[data]
    else:
        file, (rows, columns, classes) = None, data
        label = f"classes{classes}" if classes else "friedman"
        load = partial(generated, *data, oddity)
    job = Job(
        call, model, rounds, classes, oddity=oddity, categorical=categorical, **sizes
    )
    words = [call, f"{model}{rounds}", label, f"{rows}x{columns}"]
    words += [oddity] * bool(oddity) + [f"{k}={v}" for k, v in sizes.items()]
    return Workload(" ".join(words), job, load, Bar(avx512=2.0, avx2=1.0), file)


MEDIUM = (50_000, 20, 2)

WORKLOADS = [
    row("fit", "hist", 100, (5_000, 20, 2)),
    row("fit", "hist", 100, (5_000, 10, 0)),
    row("fit", "hist", 100, (5_000, 30, 5)),
    row("fit", "hist", 100, (5_000, 800, 2)),
    row("fit", "hist", 100, (100_000, 28, 2)),
    row("fit", "hist", 100, (100_000, 100, 0)),
    row("fit", "hist", 100, (2_000_000, 10, 0)),
    row("fit", "hist", 100, (1_000_000, 28, 2)),
    row("fit", "hist", 100, "adult"),
    row("fit", "hist", 100, "adult", "categorical"),
    row("fit", "hist", 100, "covertype"),
    row("fit", "hist", 100, "flights"),
    row("fit", "hist", 100, "flights", "categorical"),
    row("fit", "hist", 10, "fashion"),
    row("fit", "hist", 100, (100_000, 28, 2), leaves=255),
    row("fit", "hist", 1000, (20_000, 16, 0)),
    row("fit", "hist", 100, MEDIUM, "weights"),
    row("fit", "hist", 100, MEDIUM, "missing"),
    row("fit", "hist", 100, (50_000, 12, 0), "absolute"),
    row("fit", "hist", 2, "newsgroups", "sparse"),
    row("fit", "exact", 100, (1_000, 10, 0)),
    row("fit", "exact", 100, (20_000, 20, 2)),
    row("fit", "exact", 20, (200_000, 10, 0)),
    row("fit", "exact", 100, (10_000, 20, 2), depth=6),
    row("fit", "exact", 100, "adult"),
    row("fit", "exact", 10, "covertype"),
    # Shapes that nothing was tuned on.
    row("fit", "hist", 100, (30_000, 45, 3)),
    row("fit", "hist", 100, (400_000, 14, 2)),
    row("fit", "hist", 100, (12_000, 230, 0)),
    row("fit", "hist", 20, "letter"),
    row("fit", "hist", 100, "california"),
    row("fit", "exact", 50, (60_000, 13, 0), depth=4),
    row("predict", "hist", 50, (30_000, 150, 0)),
    row("predict", "hist", 100, (200_000, 28, 2)),
    row("predict", "hist", 100, (4_000, 10, 0)),
    row("predict", "hist", 30, "covertype"),
    row("predict", "hist", 100, MEDIUM, leaves=255),
    row("predict", "hist", 100, MEDIUM, "missing"),
    row("one row", "hist", 100, MEDIUM),
    row("one row", "hist", 100, (20_000, 10, 0)),
]
