"""The rows of the trees table, and their data."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score, r2_score

from bench.datasets.real import LABELLED
from bench.datasets.supervised import generated, real
from bench.definitions import Bar, Data, Quality, Workload

REAL_ROWS = {
    "adult": 39_000,
    "covertype": 40_000,
    "letter": 16_000,
    "fashion": 10_000,
    "california": 16_000,
    "flights": 100_000,
    "newsgroups": 9_000,
}


@dataclass(frozen=True)
class Job:
    call: str  # fit, predict or one row
    model: str  # tree, forest or extra
    trees: int
    classes: int
    is_sparse: bool = False
    oddity: str = ""  # weights or missing
    parameters: dict[str, Any] = field(default_factory=dict)

    @property
    def is_default(self) -> bool:
        return not (self.is_sparse or self.oddity or self.parameters)


def assess(job: Job, data: Data, answer: Any) -> Quality:
    """The answer is the fitted model's `predict`, or what that returned."""
    predicted = np.ravel(answer(data["X_test"]) if callable(answer) else answer)
    if job.call == "one row":
        return Quality(float("nan"), bool(np.isfinite(predicted).all()))
    score = accuracy_score if job.classes else r2_score
    return Quality(float(score(data["y_test"], predicted)), True)


def _bar(job: Job) -> Bar:
    wanted = 5.0 if job.call == "one row" else 3.0
    if job.call == "fit" and job.model != "tree" and not job.classes:
        wanted = 5.0
    return Bar(avx512=wanted if job.is_default else 1.0, avx2=1.0)


def row(
    call: str,
    model: str,
    trees: int,
    data: str | tuple[int, int, int],
    oddity: str = "",
    **parameters: Any,
) -> Workload[Job]:
    """`data` names a real table, or gives rows, columns and classes to generate."""
    if isinstance(data, str):
        (file, columns, classes), rows = LABELLED[data], REAL_ROWS[data]
        label, load = data, partial(real, rows=rows, classes=classes, oddity=oddity)
    else:
        file, (rows, columns, classes) = None, data
        label = f"classes{classes}" if classes else "friedman"
        load = partial(generated, *data, oddity)
    job = Job(call, model, trees, classes, data == "newsgroups", oddity, parameters)
    words = [call, model + str(trees) * (model != "tree"), label, f"{rows}x{columns}"]
    words += [oddity] * bool(oddity) + [f"{k}={v}" for k, v in parameters.items()]
    return Workload(" ".join(words), job, load, _bar(job), file)


MEDIUM, MEDIUM_CLASSES = (20_000, 12, 0), (20_000, 24, 2)

WORKLOADS = [
    row("fit", "tree", 1, (1_000, 20, 2)),
    row("fit", "tree", 1, (50_000, 28, 2)),
    row("fit", "tree", 1, (100_000, 12, 0)),
    *(
        row("fit", "tree", 1, n)
        for n in ("adult", "covertype", "california", "flights")
    ),
    row("fit", "forest", 100, (1_000, 20, 2)),
    row("fit", "forest", 100, (30_000, 16, 2)),
    row("fit", "forest", 10, (100_000, 28, 2)),
    row("fit", "forest", 2, (1_000_000, 16, 2)),
    row("fit", "forest", 10, (30_000, 50, 10)),
    *(row("fit", "forest", 20, n) for n in ("adult", "covertype", "letter", "fashion")),
    row("fit", "forest", 100, (1_000, 10, 0)),
    row("fit", "forest", 4, (100_000, 20, 0)),
    row("fit", "forest", 2, (1_000_000, 8, 0)),
    row("fit", "forest", 20, "california"),
    row("fit", "forest", 2, "flights"),
    row("fit", "extra", 10, (100_000, 28, 2)),
    row("fit", "extra", 20, "covertype"),
    row("fit", "extra", 20, "california"),
    row("fit", "extra", 4, (100_000, 20, 0)),
    # The default 100 trees, on shapes that nothing was tuned on.
    row("fit", "forest", 100, (7_000, 45, 3)),
    row("fit", "forest", 100, (60_000, 9, 2)),
    row("fit", "forest", 100, (9_000, 17, 0)),
    row("fit", "extra", 100, (12_000, 33, 5)),
    row("predict", "forest", 100, (24_000, 21, 4)),
    row("fit", "forest", 10, MEDIUM_CLASSES, "weights"),
    row("fit", "forest", 10, MEDIUM_CLASSES, "missing"),
    row("fit", "forest", 10, MEDIUM_CLASSES, criterion="entropy"),
    row("fit", "forest", 10, "letter", criterion="entropy"),
    row("fit", "forest", 2, MEDIUM, criterion="absolute_error"),
    row("fit", "forest", 4, "california", criterion="poisson"),
    row("fit", "forest", 6, MEDIUM, min_samples_leaf=5),
    row("fit", "forest", 10, "newsgroups"),
    row("predict", "forest", 50, "covertype"),
    row("predict", "forest", 50, "california"),
    row("predict", "forest", 20, (100_000, 16, 2)),
    row("one row", "forest", 100, MEDIUM_CLASSES),
    row("one row", "forest", 100, (5_000, 10, 0)),
]
