"""Who races on linear models, PCA and naive Bayes, and at which settings."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

from bench.definitions import OURS, SKLEARN, Data, Entrant
from bench.families.rows.workloads import REGRESSORS, Job

INTELEX = "scikit-learn-intelex"
Build = Callable[..., Any]
Enters = Callable[[Job], bool]


def logistic(module: Any, job: Job, **options: Any) -> Any:
    if job.is_l1:
        options = {"l1_ratio": 1.0, "solver": "saga"} | options
    return module.LogisticRegression(**options)


def regressor(module: Any, job: Job, **options: Any) -> Any:
    return (module.Ridge if job.model == "ridge" else module.LinearRegression)(
        **options
    )


def pca(module: Any, job: Job, **options: Any) -> Any:
    return module.PCA(job.components, random_state=0, **options)


def bayes(module: Any, job: Job) -> Any:
    return getattr(module, job.model)()


def glum(module: Any, job: Job, **options: Any) -> Any:
    # Its penalty weighs against the mean loss.
    return module.GeneralizedLinearRegressor(
        family="binomial", alpha=1 / job.rows, l1_ratio=int(job.is_l1), **options
    )


def entrant(
    library: str,
    module: str,
    build: Build,
    enters: Enters,
    blas_threads: int | None = None,
    **options: Any,
) -> Entrant[Job]:
    def prepare(imported: Any, job: Job, data: Data) -> Callable[[], Any]:
        warnings.simplefilter("ignore")  # the quality column tells who converged
        X, y = data["X"], data["y"]
        weights = {"sample_weight": data["weights"]} if "weights" in data else {}

        def fit() -> Any:
            return build(imported, job, **options).fit(X, y, **weights)

        if job.is_one_row:
            return partial(fit().predict, X[:1])
        return (lambda: fit().predict(X)) if job.is_bayes else fit

    words = [options.get("solver") or options.get("svd_solver")]
    words += [f"{name}={options[name]:g}" for name in options if name.endswith("tol")]
    words += ["one BLAS thread"] * bool(blas_threads)
    setting = ", ".join(filter(None, words))
    return Entrant(
        library, module, setting, prepare, enters, blas_threads, library == INTELEX
    )


def is_logistic(job: Job) -> bool:
    return job.model == "logistic"


def is_regressor(job: Job) -> bool:
    return job.model in REGRESSORS


def is_pca(job: Job) -> bool:
    return job.model == "PCA"


def fits_l2(job: Job) -> bool:
    return is_logistic(job) and not (job.is_l1 or job.is_one_row)


def fits_l1(job: Job) -> bool:
    return is_logistic(job) and job.is_l1


def has_small_hessian(job: Job) -> bool:
    return job.columns * (job.classes if job.classes > 2 else 1) <= 1_000


def ends_in_time(job: Job) -> bool:
    """On raw word counts each setting would use up the longest time, so one enters."""
    return not job.is_sparse or "tf-idf" in job.traits


def is_quick(job: Job) -> bool:
    """Fashion-MNIST takes peers so long that only their likeliest settings enter."""
    return ends_in_time(job) and (
        job.is_sparse or job.columns * job.classes < 5_000 or job.rows < 1_000
    )


def is_dense_and_wide(job: Job) -> bool:
    """The loss ends so near zero there that an equal one takes a smaller `tol`."""
    return not job.is_sparse and job.columns > job.rows


def both(first: Enters, second: Enters) -> Enters:
    return lambda job: first(job) and second(job)


def defaults(library: str, package: str, enters: Enters) -> list[Entrant[Job]]:
    kinds = [
        ("linear_model", logistic, is_logistic),
        ("linear_model", regressor, is_regressor),
        ("decomposition", pca, is_pca),
        ("naive_bayes", bayes, lambda job: job.is_bayes and library != INTELEX),
    ]
    return [
        entrant(library, f"{package}.{module}", build, both(is_kind, enters))
        for module, build, is_kind in kinds
    ]


def stock_logistic(enters: Enters, solver: str, **options: Any) -> Entrant[Job]:
    options |= {"solver": solver, "max_iter": 10_000}
    return entrant(SKLEARN, "sklearn.linear_model", logistic, enters, **options)


def stock_pca(enters: Enters, solver: str, **options: Any) -> Entrant[Job]:
    module = "sklearn.decomposition"
    return entrant(
        SKLEARN, module, pca, both(is_pca, enters), svd_solver=solver, **options
    )


def is_dense_fit(job: Job) -> bool:
    return not (job.is_sparse or job.is_one_row)


ENTRANTS = [
    *defaults(OURS, "mlfast", lambda job: True),
    stock_logistic(both(fits_l2, has_small_hessian), "newton-cholesky"),
    stock_logistic(both(fits_l2, ends_in_time), "newton-cg", tol=1e-5),
    stock_logistic(both(fits_l2, is_quick), "newton-cg", tol=1e-5, blas_threads=1),
    stock_logistic(fits_l2, "newton-cg", tol=1e-4, blas_threads=1),
    stock_logistic(both(fits_l2, is_quick), "lbfgs", tol=1e-4),
    stock_logistic(both(fits_l2, ends_in_time), "lbfgs", tol=1e-4, blas_threads=1),
    stock_logistic(both(fits_l2, is_quick), "lbfgs", tol=1e-5, blas_threads=1),
    *(
        stock_logistic(
            both(fits_l2, is_dense_and_wide), solver, tol=tol, blas_threads=1
        )
        for solver in ("newton-cg", "lbfgs")
        for tol in (1e-6, 1e-7)
    ),
    stock_logistic(both(fits_l1, has_small_hessian), "newton-cd-gram"),
    *(
        stock_logistic(fits_l1, solver, tol=tol)
        for solver in ("liblinear", "newton-cd", "saga")
        for tol in (1e-4, 1e-6)
    ),
    *defaults(SKLEARN, "sklearn", lambda job: not (fits_l1(job) or fits_l2(job))),
    entrant(SKLEARN, "sklearn.linear_model", regressor, is_regressor, blas_threads=1),
    entrant(
        SKLEARN,
        "sklearn.linear_model",
        regressor,
        lambda job: job.model == "ridge" and not job.is_one_row,
        solver="lsqr",
    ),
    stock_pca(lambda job: job.columns <= 1_000, "covariance_eigh"),
    stock_pca(lambda job: bool(job.components) and not job.is_sparse, "arpack"),
    stock_pca(lambda job: job.is_sparse or job.rows <= 1_000, "auto", blas_threads=1),
    # Elsewhere scikit-learn-intelex hands over to scikit-learn, which races anyway.
    *defaults(
        INTELEX, "sklearnex", both(is_dense_fit, lambda job: not is_logistic(job))
    ),
    *(
        entrant(
            INTELEX,
            "sklearnex.linear_model",
            logistic,
            both(fits_l2, is_dense_fit),
            solver=solver,
            max_iter=10_000,
        )
        for solver in ("lbfgs", "newton-cg")
    ),
    entrant(
        "glum",
        "glum",
        glum,
        lambda job: (
            is_logistic(job) and job.classes == 2 and "weights" not in job.traits
        ),
    ),
]
