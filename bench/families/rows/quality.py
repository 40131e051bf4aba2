"""How far a fitted model is from the right one."""

from typing import Any

import numpy as np
from scipy import sparse, special
from scipy.sparse.linalg import LinearOperator, lsqr
from sklearn import decomposition, naive_bayes

from bench.definitions import Data, Quality
from bench.families.rows.workloads import REGRESSORS, Job


def reference(job: Job, data: Data) -> Data:
    X, y = data["X"], data["y"]
    if job.is_one_row:
        return {}
    if job.is_bayes:
        return {"expected": getattr(naive_bayes, job.model)().fit(X, y).predict(X)}
    X = X.astype(np.float64, copy=False)
    if job.model == "PCA":
        return {"expected": _variances(job, X)}
    if job.model in REGRESSORS:
        return {"expected": np.array([_objective(job, data, *_regression(job, data))])}
    # mlfast at a tighter tolerance. A peer that ended lower would show as negative.
    from bench.families.rows.entrants import logistic
    from mlfast import linear_model

    model = logistic(linear_model, job, tol=1e-6).fit(X, y, data.get("weights"))
    return {
        "expected": np.array([_objective(job, data, model.coef_, model.intercept_)])
    }


def assess(job: Job, data: Data, answer: Any) -> Quality:
    """The answer is a fitted model, or its predictions."""
    if job.is_one_row:
        return Quality(float("nan"), bool(np.isfinite(answer).all()))
    expected, allowed = data["expected"], 1e-3
    if job.is_bayes:
        error = np.mean(answer != expected)
    elif job.model == "PCA":
        error = np.abs(answer.explained_variance_[: len(expected)] / expected - 1).max()
    else:
        found = _objective(job, data, answer.coef_, answer.intercept_)
        # Wide least squares fits exactly, so its excess is measured against the start.
        size = max(expected[0], 1e-3 * data["y"].var() * job.rows * (not job.classes))
        error = (found - expected[0]) / size
        allowed = 1e-4 if job.model == "logistic" or job.is_sparse else 1e-6
    return Quality(float(error), bool(error <= allowed))


def _objective(job: Job, data: Data, coef: Any, intercept: Any) -> float:
    y, coef = data["y"], np.atleast_2d(np.asarray(coef, np.float64))
    scores = data["X"] @ coef.T + intercept
    if job.model in REGRESSORS:
        losses = (scores[:, 0] - y) ** 2 / 2
    elif len(coef) == 1:
        losses = np.logaddexp(0, scores[:, 0]) - y * scores[:, 0]
    else:
        losses = special.logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]
    penalty = np.abs(coef).sum() if job.is_l1 else (coef**2).sum() / 2
    total = (losses * data.get("weights", 1)).sum()
    return float(total + penalty * (job.model != "least squares"))


def _regression(job: Job, data: Data) -> tuple[Any, float]:
    X, y, alpha = data["X"], data["y"].astype(float), float(job.model == "ridge")
    weights = data.get("weights", np.ones(job.rows))
    mean, offset = weights @ X / weights.sum(), weights @ y / weights.sum()
    if sparse.issparse(X):
        centred = LinearOperator(
            X.shape, lambda v: X @ v - mean @ v, lambda r: X.T @ r - mean * r.sum()
        )
        coef = lsqr(centred, y - offset, alpha**0.5, atol=1e-10, btol=1e-10)[0]
        return coef, offset - mean @ coef
    roots = np.sqrt(weights)
    C, right = (X - mean) * roots[:, None], (y - offset) * roots
    if job.rows < job.columns:
        coef = C.T @ np.linalg.lstsq(C @ C.T + alpha * np.eye(job.rows), right)[0]
    else:
        gram = C.T @ C + alpha * np.eye(job.columns)
        scale = np.sqrt(gram.diagonal())
        scaled = gram / scale / scale[:, None]
        coef = np.linalg.lstsq(scaled, C.T @ right / scale, 1e-12)[0] / scale
    return coef, offset - mean @ coef


def _variances(job: Job, X: Any) -> Any:
    if job.is_sparse or min(X.shape) > 1_000:
        model = decomposition.PCA(job.components, svd_solver="arpack", random_state=0)
        return model.fit(X).explained_variance_
    C = X - X.mean(axis=0)
    squares = np.linalg.eigvalsh(C @ C.T if job.rows < job.columns else C.T @ C)[::-1]
    return squares[: job.components or job.rows - 1] / (job.rows - 1)
