"""`mlfast demo`: the same Pipeline with mlfast's estimator and with scikit-learn's."""

from collections.abc import Sequence
from pkgutil import resolve_name
from time import perf_counter
from typing import Any

import sklearn
from numpy.typing import NDArray
from sklearn.model_selection import train_test_split
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from mlfast import __version__
from mlfast._base.threads import thread_count
from mlfast._cli.demo_cases import CASES, Case
from mlfast._kernels import cpu

# The first run pays for imports and threads, so the best of several is shown.
RUNS = 3
ROW = "{:<29} {:<10} {:>13} {:>13} {:>9} {:>6} {:>10}"


def run(cases: Sequence[Case] = CASES) -> int:
    print(
        f"mlfast {__version__} ({cpu.LEVEL}, threads: {thread_count()})"
        f" beside scikit-learn {sklearn.__version__} (n_jobs=-1).\n"
        "Each runs make_pipeline(StandardScaler(), estimator): fit on 3/4 of the rows\n"
        f"and predict the rest. Times are the best of {RUNS} runs.\n"
        "Agreement is the share of equal predictions. Trees draw their own random\n"
        "numbers, so for their regressors it is the correlation.\n"
    )
    print(
        ROW.format(
            "estimator", "data", "shape", "scikit-learn", "mlfast", "ratio", "agreement"
        )
    )
    for case in cases:
        print(_compare(case), flush=True)
    return 0


def _compare(case: Case) -> str:
    X, y = case.load()
    X_train, X_test, y_train, _ = train_test_split(X, y, random_state=0)
    (our_seconds, ours), (their_seconds, theirs) = (
        _time(_pipeline(library, case), X_train, y_train, X_test)
        for library in ("mlfast", "sklearn")
    )
    return ROW.format(
        case.estimator.rpartition(".")[2],
        case.data_name,
        "{:,} x {}".format(*X.shape),
        f"{their_seconds * 1e3:.1f} ms",
        f"{our_seconds * 1e3:.1f} ms",
        f"{their_seconds / our_seconds:.1f}x",
        f"{case.agreement(ours, theirs):.2%}",
    )


def _pipeline(library: str, case: Case) -> Pipeline:
    estimator = resolve_name(f"{library}.{case.estimator}")()
    # mlfast uses all cores unless told otherwise; scikit-learn has to be asked.
    if library == "sklearn" and "n_jobs" in estimator.get_params():
        estimator.set_params(n_jobs=-1)
    return make_pipeline(StandardScaler(), estimator)


def _time(
    pipeline: Pipeline, X: NDArray[Any], y: NDArray[Any], X_test: NDArray[Any]
) -> tuple[float, NDArray[Any]]:
    """Return the best time to fit and predict, and the predictions."""
    seconds = []
    for _ in range(RUNS):
        start = perf_counter()
        predictions = pipeline.fit(X, y).predict(X_test)
        seconds.append(perf_counter() - start)
    return min(seconds), predictions
