"""The rows of the table for linear models, PCA and naive Bayes, and their data."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from bench.datasets.real import LABELLED, one_hot_table
from bench.definitions import Bar, Data, Workload

REAL_ROWS = {
    "adult": 48_842,
    "covertype": 50_000,
    "letter": 20_000,
    "fashion": 10_000,
    "california": 20_640,
    "newsgroups": 11_314,
}
REGRESSORS = ("least squares", "ridge")


@dataclass(frozen=True)
class Job:
    model: str  # logistic, least squares, ridge, PCA, or a naive Bayes class
    rows: int
    columns: int
    classes: int
    is_sparse: bool
    traits: tuple[str, ...]
    components: int | None

    @property
    def is_bayes(self) -> bool:
        return self.model.endswith("NB")

    @property
    def is_l1(self) -> bool:
        return "L1" in self.traits

    @property
    def is_one_row(self) -> bool:
        return "one row" in self.traits


def _generated(job: Job) -> Data:
    """Columns share a few factors, so they are correlated and their spectrum decays."""
    rng = np.random.default_rng([job.rows, job.columns])
    factors = min(job.columns, 30)
    loadings = rng.standard_normal((factors, job.columns))
    loadings /= np.arange(1, factors + 1)[:, None] ** 0.5
    X = rng.standard_normal((job.rows, job.columns))
    X += rng.standard_normal((job.rows, factors)) @ loadings
    scores = X @ rng.standard_normal((job.columns, max(job.classes, 1)))
    scores *= 2 / scores.std()
    scores += rng.gumbel(size=scores.shape)
    if job.is_bayes and job.model != "GaussianNB":
        X = np.floor(np.abs(X))
    return {"X": X, "y": scores.argmax(axis=1) if job.classes else scores[:, 0]}


def _real(job: Job, path: Path) -> Data:
    if job.is_sparse:
        X = sparse.csr_matrix(sparse.load_npz(path), dtype=np.float64)
        table = {"X": X, "y": np.load(path)["target"]}
    else:
        table = one_hot_table(path, job.rows, ())
    if job.classes:
        table["y"] = np.unique(table["y"], return_inverse=True)[1] % job.classes
    return table


def _load(job: Job, path: Path | None = None) -> Data:
    data = _generated(job) if path is None else _real(job, path)
    X: Any = data["X"]
    if "tf-idf" in job.traits:
        from sklearn.feature_extraction.text import TfidfTransformer

        X = TfidfTransformer().fit_transform(X)
        X.sort_indices()
    if "scaled" in job.traits:
        X = (X - X.mean(axis=0)) / np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
    if "unit range" in job.traits:
        X = X / 255
    if "float32" in job.traits:
        X = X.astype(np.float32)
    if "Fortran" in job.traits:
        X = np.asfortranarray(X)
    if "weights" in job.traits:
        data["weights"] = np.random.default_rng(0).lognormal(size=job.rows)
    y = data["y"].astype(X.dtype) if job.model in REGRESSORS else data["y"]
    return data | {"X": X, "y": y}


def _bar(job: Job) -> Bar:
    if job.is_one_row:
        return Bar(10.0, 10.0, over_sklearn=True)
    if job.model == "logistic":
        if job.is_sparse and not job.traits:  # no peer ends in time: a lower bound
            return Bar(4.0, 1.0, over_sklearn=True)
        is_large = job.rows * job.columns >= 5_000_000 or job.rows >= 50_000
        return Bar(1.0 if job.is_l1 else 4.0 if is_large else 2.0, 1.0)
    if job.is_bayes:
        return Bar(5.0 if job.model == "GaussianNB" else 2.0, 1.0)
    return Bar(1.5, 1.0)


def row(
    model: str,
    data: str | tuple[int, int, int],
    *traits: str,
    components: int | None = None,
) -> Workload[Job]:
    """`data` names a real table, or gives rows, columns and classes to generate."""
    if isinstance(data, str):
        (file, columns, classes), rows = LABELLED[data], REAL_ROWS[data]
    else:
        file, (rows, columns, classes) = None, data
    classes = 2 if "binary" in traits else classes
    job = Job(model, rows, columns, classes, data == "newsgroups", traits, components)
    label = data if file else f"classes{classes}" if classes else "factors"
    words = [model, label, f"{rows}x{columns}", *traits]
    words += [f"k={components}"] * bool(components)
    return Workload(" ".join(words), job, partial(_load, job), _bar(job), file)


WORKLOADS = [
    row("logistic", (1_500, 20, 2)),
    row("logistic", (1_500, 30, 5)),
    row("logistic", (500_000, 30, 2)),
    row("logistic", (200_000, 100, 2), "float32"),
    row("logistic", (100_000, 50, 10)),
    row("logistic", (30_000, 500, 2)),
    row("logistic", "adult"),
    row("logistic", "adult", "scaled"),
    row("logistic", "letter"),
    row("logistic", "covertype", "scaled"),
    row("logistic", "fashion", "unit range"),
    row("logistic", "newsgroups"),
    row("logistic", "newsgroups", "tf-idf"),
    row("logistic", (100_000, 50, 2), "L1"),
    row("logistic", "adult", "scaled", "L1"),
    row("logistic", "newsgroups", "tf-idf", "binary", "L1"),
    row("least squares", (1_000, 20, 0)),
    row("least squares", (1_000_000, 20, 0)),
    row("least squares", (200_000, 100, 0)),
    row("least squares", (20_000, 600, 0)),
    row("least squares", (500, 10_000, 0)),
    row("least squares", "california"),
    row("least squares", "adult"),
    row("ridge", (1_000_000, 20, 0)),
    row("ridge", (200_000, 100, 0), "float32"),
    row("ridge", (20_000, 600, 0)),
    row("ridge", (500, 10_000, 0)),
    row("ridge", "newsgroups", "tf-idf"),
    row("PCA", (1_000, 20, 0)),
    row("PCA", (1_000_000, 20, 0)),
    row("PCA", (200_000, 100, 0), components=10),
    row("PCA", (200_000, 100, 0), "float32", components=10),
    row("PCA", "fashion", components=50),
    row("PCA", (500, 10_000, 0)),
    row("PCA", (4_000, 3_000, 0), components=10),
    row("PCA", "newsgroups", "tf-idf", components=20),
    row("GaussianNB", (1_000, 20, 3)),
    row("GaussianNB", (300_000, 30, 5)),
    row("GaussianNB", "fashion"),
    row("MultinomialNB", (200_000, 50, 5)),
    row("MultinomialNB", "newsgroups"),
    row("ComplementNB", "newsgroups", "tf-idf"),
    row("BernoulliNB", (200_000, 50, 5)),
    row("BernoulliNB", "newsgroups"),
    row("CategoricalNB", (200_000, 20, 5)),
    *(
        row(model, (2_000, 30, classes), "one row")
        for model, classes in (("logistic", 3), ("ridge", 0), ("GaussianNB", 3))
    ),
    # Shapes and layouts that nothing was tuned on.
    row("logistic", (170_000, 43, 3), "Fortran", "weights"),
    row("logistic", (8_000, 130, 4)),
    row("logistic", (400, 7_000, 3)),
    row("least squares", (330_000, 57, 0), "Fortran", "weights"),
    row("ridge", (45_000, 230, 0)),
    row("PCA", (70_000, 170, 0), "Fortran", components=25),
    row("GaussianNB", (90_000, 75, 12), "float32"),
]
