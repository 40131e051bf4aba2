"""Who races on the trees workloads, at which settings, and on which rows."""

import signal
from collections.abc import Callable
from functools import partial
from typing import Any

import joblib
import numpy as np

from bench.definitions import OURS, SKLEARN, Data, Entrant
from bench.families.trees.workloads import Job

Predict = Callable[[Any], Any]
Fit = Callable[[Any, Job, Data], Predict]

CLASS_NAMES = {"tree": "DecisionTree", "forest": "RandomForest", "extra": "ExtraTrees"}


def build(module: Any, job: Job, **options: Any) -> Any:
    name = CLASS_NAMES[job.model] + ("Classifier" if job.classes else "Regressor")
    if job.model != "tree":
        options = {"n_estimators": job.trees, "n_jobs": -1} | options
    return getattr(module, name)(random_state=0, **job.parameters, **options)


def fit_estimator(module: Any, job: Job, data: Data) -> Predict:
    model = build(module, job).fit(data["X"], data["y"], data.get("weights"))
    if job.call == "one row" and module.__name__.startswith("sklearn."):
        model.set_params(n_jobs=1)  # starting joblib's threads costs more than the row
    return model.predict  # type: ignore[no-any-return]


def fit_snapml(module: Any, job: Job, data: Data) -> Predict:
    options = {"n_jobs": joblib.cpu_count(), "use_histograms": False}
    if job.model == "forest" and not job.classes:
        options["max_features"] = data["X"].shape[1]
    model = build(module, job, **options)
    model.fit(data["X"], data["y"], data.get("weights"))
    return model.predict  # type: ignore[no-any-return]


def columns(X: Any) -> dict[str, Any]:
    return {f"x{j}": column for j, column in enumerate(X.T)}


def fit_pyfru(pyfru: Any, job: Job, data: Data) -> Predict:
    import pandas as pd

    width, y = data["X"].shape[1], pd.Series(data["y"])
    make, tries = pyfru.RandomForestRegressor, width
    if job.classes:
        make, tries = pyfru.RandomForestClassifier, int(width**0.5)
        y = y.astype(str).astype("category")
    model = make(job.trees, tries, seed=0, threads=joblib.cpu_count())
    model.fit(pd.DataFrame(columns(data["X"])), y)
    return lambda X: np.asarray(
        model.predict(pd.DataFrame(columns(X))), data["y"].dtype
    )


def ydf_trained(learner: Any, data: Data) -> Any:
    try:
        return learner.train(columns(data["X"]) | {"y": data["y"]}, verbose=0)
    except ValueError as error:
        if "interrupted" in str(error):  # it caught the alarm that ends slow entrants
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.raise_signal(signal.SIGALRM)
        raise


def fit_ydf(ydf: Any, job: Job, data: Data) -> Predict:
    is_tree, width = job.model == "tree", data["X"].shape[1]
    learner = ydf.RandomForestLearner(
        label="y",
        task=ydf.Task.CLASSIFICATION if job.classes else ydf.Task.REGRESSION,
        num_trees=job.trees,
        max_depth=-1,
        min_examples=1,
        bootstrap_training_dataset=not is_tree,
        num_candidate_attributes=int(width**0.5) if job.classes and not is_tree else -1,
        compute_oob_performances=False,
        num_threads=joblib.cpu_count(),
    )
    model = ydf_trained(learner, data)
    if job.classes:
        return lambda X: model.predict_class(columns(X)).astype(int)
    return lambda X: model.predict(columns(X))


def entrant(
    library: str,
    module: str,
    fit: Fit,
    enters: Callable[[Job], bool],
    setting: str = "",
    **options: Any,
) -> Entrant[Job]:
    def prepare(imported: Any, job: Job, data: Data) -> Callable[[], Any]:
        if job.call == "fit":
            return lambda: fit(imported, job, data)
        queries = data["X_test"][:1] if job.call == "one row" else data["X_test"]
        return partial(fit(imported, job, data), queries)

    return Entrant(library, module, setting, prepare, enters, **options)


def trees_and_forests(library: str, package: str) -> list[Entrant[Job]]:
    return [
        entrant(library, f"{package}.tree", fit_estimator, is_tree, "tree"),
        entrant(
            library, f"{package}.ensemble", fit_estimator, lambda job: not is_tree(job)
        ),
    ]


def is_tree(job: Job) -> bool:
    return job.model == "tree"


def onedal_supports(job: Job) -> bool:
    """Elsewhere scikit-learn-intelex hands over to scikit-learn, which races anyway."""
    is_special = (
        job.is_sparse or job.oddity == "missing" or "criterion" in job.parameters
    )
    return not (is_tree(job) or is_special)


def snapml_supports(job: Job) -> bool:
    return job.model != "extra" and job.is_default


ENTRANTS = [
    *trees_and_forests(OURS, "mlfast"),
    entrant(
        "scikit-learn-intelex",
        "sklearnex.ensemble",
        fit_estimator,
        onedal_supports,
        "256 bins",
        needs_second_python=True,
    ),
    entrant(
        "pyfru",
        "pyfru",
        fit_pyfru,
        lambda job: job.model == "forest" and job.is_default,
    ),
    entrant("snapml", "snapml", fit_snapml, snapml_supports, "exact"),
    entrant(
        "ydf",
        "ydf",
        fit_ydf,
        lambda job: snapml_supports(job) and job.call != "one row",
    ),
    *trees_and_forests(SKLEARN, "sklearn"),
]
