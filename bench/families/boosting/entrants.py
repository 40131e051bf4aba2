"""Who races on the boosting workloads, at which settings, and on which rows."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import joblib

from bench.definitions import OURS, SKLEARN, Data, Entrant
from bench.families.boosting.workloads import Job
from bench.families.trees.entrants import columns, ydf_trained

Predict = Callable[[Any], Any]
Fit = Callable[..., Predict]

RATE, BINS, LEAF_ROWS = 0.1, 255, 20


def objective(job: Job, squared: str, absolute: str, binary: str, many: str) -> str:
    if job.classes:
        return many if job.classes > 2 else binary
    return absolute if job.oddity == "absolute" else squared


def fit_estimator(module: Any, job: Job, data: Data) -> Predict:
    name = "GradientBoosting" + ("Classifier" if job.classes else "Regressor")
    options: dict[str, Any] = {"n_estimators": job.rounds, "max_depth": job.depth}
    if job.model == "hist":
        name = f"Hist{name}"
        options = {
            "max_iter": job.rounds,
            "max_leaf_nodes": job.leaves,
            "early_stopping": False,
            "categorical_features": list(job.categorical) or None,
        }
    loss = objective(job, "squared_error", "absolute_error", "log_loss", "log_loss")
    model = getattr(module, name)(loss=loss, random_state=0, **options)
    model.fit(data["X"], data["y"], data.get("weights"))
    has_probabilities = job.classes and job.call != "one row"
    return model.predict_proba if has_probabilities else model.predict  # type: ignore[no-any-return]


def train_lightgbm(lightgbm: Any, job: Job, data: Data, **options: Any) -> Any:
    parameters = {
        "objective": objective(job, "l2", "l1", "binary", "multiclass"),
        "num_class": job.classes if job.classes > 2 else 1,
        "num_leaves": job.leaves,
        "max_bin": BINS,
        "num_threads": joblib.cpu_count(),
        "verbose": -1,
    }
    table = lightgbm.Dataset(
        data["X"],
        data["y"],
        weight=data.get("weights"),
        categorical_feature=list(job.categorical),
    )
    return lightgbm.train(parameters | options, table, job.rounds)


def fit_lightgbm(lightgbm: Any, job: Job, data: Data, **options: Any) -> Predict:
    return train_lightgbm(lightgbm, job, data, **options).predict  # type: ignore[no-any-return]


def train_like_xgboost(
    library: Any, make: Any, job: Job, data: Data, **options: Any
) -> Any:
    """hessboost takes XGBoost's parameters too."""
    parameters = {
        "objective": objective(
            job,
            "reg:squarederror",
            "reg:absoluteerror",
            "binary:logistic",
            "multi:softprob",
        ),
        "eta": RATE,
        "nthread": joblib.cpu_count(),
    }
    if job.classes > 2:
        parameters["num_class"] = job.classes
    if job.model == "exact":
        parameters |= {"tree_method": "exact", "max_depth": job.depth}
    else:
        parameters |= {
            "tree_method": "hist",
            "grow_policy": "lossguide",
            "max_depth": 0,
            "max_leaves": job.leaves,
            "max_bin": BINS,
            "min_child_weight": 1 if job.classes else LEAF_ROWS,
        }
    table = make(
        data["X"], data["y"], weight=data.get("weights"), **feature_types(job, data)
    )
    return library.train(parameters | options, table, job.rounds)


def feature_types(job: Job, data: Data) -> dict[str, Any]:
    if not job.categorical:
        return {}
    types = ["c" if j in job.categorical else "q" for j in range(data["X"].shape[1])]
    return {"feature_types": types, "enable_categorical": True}


def fit_xgboost(xgboost: Any, job: Job, data: Data) -> Predict:
    make = xgboost.DMatrix
    if job.model == "hist":
        make = partial(xgboost.QuantileDMatrix, max_bin=BINS)
    return train_like_xgboost(xgboost, make, job, data).inplace_predict  # type: ignore[no-any-return]


def fit_hessboost(hessboost: Any, job: Job, data: Data, **options: Any) -> Predict:
    model = train_like_xgboost(hessboost, hessboost.DMatrix, job, data, **options)
    if job.call == "one row":
        return lambda X: model.predict_row(X[0])
    return model.predict  # type: ignore[no-any-return]


def fit_catboost(catboost: Any, job: Job, data: Data) -> Predict:
    model = catboost.CatBoost(
        {
            "loss_function": objective(job, "RMSE", "MAE", "Logloss", "MultiClass"),
            "iterations": job.rounds,
            "learning_rate": RATE,
            "grow_policy": "Lossguide",
            "max_leaves": job.leaves,
            "depth": 16,
            "min_data_in_leaf": LEAF_ROWS,
            "border_count": BINS - 1,
            "bootstrap_type": "No",
            "leaf_estimation_iterations": 1,
            "thread_count": joblib.cpu_count(),
            "allow_writing_files": False,
            "verbose": False,
        }
    ).fit(data["X"], data["y"], sample_weight=data.get("weights"))
    kind = "Probability" if job.classes else "RawFormulaVal"
    return partial(model.predict, prediction_type=kind)


def fit_daal4py(builders: Any, job: Job, data: Data) -> Predict:
    import lightgbm

    model = builders.convert_model(train_lightgbm(lightgbm, job, data))
    has_probabilities = job.classes and job.call != "one row"
    return model.predict_proba if has_probabilities else model.predict  # type: ignore[no-any-return]


def fit_lleaves(lleaves: Any, job: Job, data: Data) -> Predict:
    import lightgbm

    with TemporaryDirectory() as folder:
        path = str(Path(folder, "model.txt"))
        train_lightgbm(lightgbm, job, data).save_model(path)
        model = lleaves.Model(path)
        model.compile()
    return partial(
        model.predict, n_jobs=1 if job.call == "one row" else joblib.cpu_count()
    )


def fit_ydf(ydf: Any, job: Job, data: Data) -> Predict:
    learner = ydf.GradientBoostedTreesLearner(
        label="y",
        task=ydf.Task.CLASSIFICATION if job.classes else ydf.Task.REGRESSION,
        num_trees=job.rounds,
        growing_strategy="BEST_FIRST_GLOBAL",
        max_num_nodes=job.leaves,
        max_depth=16,
        min_examples=LEAF_ROWS,
        validation_ratio=0.0,
        discretize_numerical_columns=True,
        num_threads=joblib.cpu_count(),
    )
    model = ydf_trained(learner, data)
    return lambda X: model.predict(columns(X))


def entrant(
    library: str,
    module: str,
    fit: Fit,
    enters: Callable[[Job], bool] = lambda job: True,
    setting: str = "",
    needs_second_python: bool = False,
    **options: Any,
) -> Entrant[Job]:
    def prepare(imported: Any, job: Job, data: Data) -> Callable[[], Any]:
        if job.call == "fit":
            return lambda: fit(imported, job, data, **options)
        queries = data["X_test"][:1] if job.call == "one row" else data["X_test"]
        return partial(fit(imported, job, data, **options), queries)

    return Entrant(library, module, setting, prepare, enters, None, needs_second_python)


def fits_histograms(job: Job) -> bool:
    return job.call == "fit" and job.model == "hist"


def predicts(job: Job) -> bool:
    return job.call != "fit"


ENTRANTS = [
    entrant(OURS, "mlfast.ensemble", fit_estimator),
    entrant("hessboost", "hessboost", fit_hessboost),
    entrant(
        "hessboost",
        "hessboost",
        fit_hessboost,
        fits_histograms,
        "quantised",
        use_quantized_grad=True,
    ),
    entrant("lightgbm", "lightgbm", fit_lightgbm, fits_histograms),
    entrant(
        "lightgbm",
        "lightgbm",
        fit_lightgbm,
        fits_histograms,
        "quantised",
        use_quantized_grad=True,
    ),
    entrant("xgboost-cpu", "xgboost", fit_xgboost),
    entrant(
        "catboost",
        "catboost",
        fit_catboost,
        # It has one tree a round for all classes, and its own coding of categories.
        lambda job: fits_histograms(job) and job.classes <= 2 and not job.categorical,
    ),
    entrant(
        "scikit-learn-intelex", "daal4py.mb", fit_daal4py, predicts, "daal4py", True
    ),
    entrant("lleaves", "lleaves", fit_lleaves, predicts, "", True),
    entrant("ydf", "ydf", fit_ydf, lambda job: job.call == "predict"),
    entrant(
        SKLEARN, "sklearn.ensemble", fit_estimator, lambda job: job.oddity != "sparse"
    ),
]
