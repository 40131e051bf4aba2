"""From scikit-learn's `metric`, `p` and `metric_params` to the engine's Metric."""

from typing import Any

from sklearn.neighbors import VALID_METRICS

from mlfast._base.warn import warn
from mlfast._distance import METRIC_NAMES, NAME_OF_EXPONENT, Metric


def unsupported_metric(metric: Any, metric_params: dict[str, Any] | None) -> str | None:
    """Describe the metric if the engine does not have it."""
    if callable(metric):
        return "a callable metric"
    if not isinstance(metric, str):
        return f"a {type(metric).__name__} object as the metric"
    if metric not in METRIC_NAMES:
        return f"metric={metric!r}"
    understood = ("p", "w") if METRIC_NAMES[metric] == "minkowski" else ()
    for key in metric_params or ():
        if key not in understood:
            return f"metric_params[{key!r}] with metric={metric!r}"
    return None


def effective_metric(
    metric: str, p: float | None, metric_params: dict[str, Any] | None
) -> tuple[str, dict[str, Any]]:
    """Return `effective_metric_` and `effective_metric_params_`."""
    params = dict(metric_params or {})
    if "p" in params and p is not None:
        warn(
            "Parameter p is found in metric_params, which takes priority.",
            SyntaxWarning,
        )
    if metric != "minkowski":
        return metric, params
    p, weights = params.get("p", p), params.get("w")
    if p is None:
        raise ValueError(
            "metric='minkowski' needs p, as a parameter or in metric_params."
        )
    if weights is None and p in NAME_OF_EXPONENT:
        return NAME_OF_EXPONENT[p], {}
    return metric, {"p": p, "w": weights}


def engine_metric(name: str, params: dict[str, Any]) -> Metric:
    """Return the Metric for an effective name and its parameters."""
    return Metric(METRIC_NAMES[name], params.get("p", 2.0), params.get("w"))


def check_algorithm(
    algorithm: str, name: str, params: dict[str, Any], is_sparse: bool
) -> None:
    """Refuse and warn where scikit-learn does, so that code can move both ways.

    The engine itself has no use for `algorithm`.
    """
    is_tree = algorithm in ("ball_tree", "kd_tree")
    if algorithm != "auto" and name not in VALID_METRICS[algorithm]:
        raise ValueError(
            f"Metric {name!r} not valid with algorithm={algorithm!r}: use 'auto'."
        )
    if is_sparse and is_tree:
        warn(
            f"cannot use tree with sparse input: algorithm={algorithm!r} is set aside."
        )
    elif algorithm == "kd_tree" and params.get("w") is not None:
        raise ValueError("algorithm='kd_tree' is not valid with weights w: use 'auto'.")
    elif 0 < params.get("p", 2) < 1:
        if is_tree:
            raise ValueError(
                f'algorithm="{algorithm}" does not support 0 < p < 1: use "auto".'
            )
        warn("Mind that for 0 < p < 1 the triangle inequality does not hold.")
