"""The parameters of LogisticRegression, which scikit-learn 1.10 rearranged.

1.9 has `C` and a deprecated `penalty`. 1.10 has `alpha`, deprecates `C`, `dual`,
`intercept_scaling` and liblinear, and adds solvers.
"""

import math
from dataclasses import dataclass
from typing import Any

from sklearn import get_config
from sklearn.linear_model import LogisticRegression

from mlfast._base.warn import warn
from mlfast._sklearn.parameters import parameter_defaults

HAS_ALPHA = "alpha" in parameter_defaults(LogisticRegression)

_ELASTIC_NET_SOLVERS = ("saga", "newton-cd", "newton-cd-gram", "auto")
_UNSET = "deprecated"


@dataclass(frozen=True)
class Penalty:
    """Weights against the summed loss, and how liblinear treats the intercept."""

    l1: float
    l2: float
    intercept_scaling: float


def penalty_of(model: Any) -> Penalty:
    """Read the parameters, with scikit-learn's warnings and errors for them."""
    strength, ratio = _read_alpha(model) if HAS_ALPHA else _read_penalty(model)
    solver, ratio = model.solver, ratio if strength else 0.0
    if ratio and solver not in ("liblinear", *_ELASTIC_NET_SOLVERS):
        kind = "l1" if ratio == 1 else "elasticnet"
        raise ValueError(
            f"Solver '{solver}' supports only 'l2' penalties with l1_ratio=0, got "
            f"l1_ratio={model.l1_ratio!r}."
            if HAS_ALPHA
            else f"Solver {solver} supports only 'l2' or None penalties, got {kind} "
            "penalty."
        )
    if model.dual not in (False, _UNSET):
        if solver != "liblinear":
            raise ValueError(f"Solver {solver} supports only dual=False, got dual=True")
        if ratio == 1:
            raise ValueError(
                "Unsupported set of arguments: an L1 penalty is not supported when "
                "dual=True."
            )
    if solver == "liblinear" and 0 < ratio < 1:
        raise ValueError(
            "Only solvers 'newton-cd', 'newton-cd-gram' and 'saga' support elasticnet "
            "penalty with 0 < l1_ratio < 1, got solver=liblinear."
            if HAS_ALPHA
            else "Only 'saga' solver supports elasticnet penalty, got solver=liblinear."
        )
    if solver == "liblinear" and not strength:
        raise ValueError(
            "Using alpha=0 (C=np.inf) is not supported for the liblinear solver."
            if HAS_ALPHA
            else "C=np.inf as well as penalty=None is not supported for the liblinear "
            "solver"
        )
    scaling = 1.0 if model.intercept_scaling == _UNSET else model.intercept_scaling
    return Penalty(strength * ratio, strength * (1 - ratio), float(scaling))


def _read_alpha(model: Any) -> tuple[float, float]:
    strength = model.alpha
    if model.C != _UNSET:
        if model.alpha != 1:
            raise ValueError(
                "You must set either 'alpha' or the deprecated 'C', but not both."
            )
        strength = 1 / model.C
        _deprecated("'C'", "1.10", "1.14", " Use alpha=1/C instead.")
    for name in ("intercept_scaling", "dual"):
        if getattr(model, name) != _UNSET:
            _deprecated(f"The parameter '{name}'", "1.10", "1.12")
    if model.solver == "liblinear":
        _deprecated("The solver 'liblinear'", "1.10", "1.12")
    return float(strength), float(model.l1_ratio)


def _read_penalty(model: Any) -> tuple[float, float]:
    penalty, ratio = model.penalty, model.l1_ratio
    if model.n_jobs is not None:
        warn(
            "'n_jobs' has no effect since 1.8 and will be removed in 1.10. Set "
            "MLFAST_NUM_THREADS to limit the threads.",
            FutureWarning,
        )
    if penalty == _UNSET:
        if ratio is None:
            _deprecated("'l1_ratio=None'", "1.8", "1.10", " Use 0 instead.")
        return 1 / float(model.C), float(ratio or 0)
    _deprecated("'penalty'", "1.8", "1.10", " Use 'l1_ratio' and 'C' instead.")
    if penalty == "elasticnet":
        if ratio is None:
            raise ValueError("l1_ratio must be specified when penalty is elasticnet.")
        return 1 / float(model.C), float(ratio)
    if ratio is not None and 0 < ratio < 1:
        warn(
            "l1_ratio parameter is only used when penalty is 'elasticnet'. Got "
            f"(penalty={penalty})"
        )
    if penalty is None:
        if model.C != 1:
            warn("Setting penalty=None will ignore the C and l1_ratio parameters")
        return 0.0, 0.0
    if ratio != (penalty == "l1"):
        warn(f"Inconsistent values: penalty={penalty} with l1_ratio={ratio}.")
    return 1 / float(model.C), float(penalty == "l1")


def _deprecated(what: str, since: str, until: str, advice: str = "") -> None:
    warn(
        f"{what} was deprecated in version {since} and will be removed in {until}."
        + advice,
        FutureWarning,
    )


def resolved_solver(model: Any, penalty: Penalty, shape: tuple[int, int]) -> str:
    """Return the `solver_` that 1.10 reports."""
    if model.solver != "auto":
        return str(model.solver)
    if not penalty.l1:
        return "lbfgs"
    return "newton-cd-gram" if shape[0] >= shape[1] else "newton-cd"


def check_fit_metadata(model: Any, metadata: dict[str, Any]) -> None:
    """Extra arguments of `fit` are meant for callbacks, which mlfast does not call."""
    if metadata and not get_config()["enable_metadata_routing"]:
        raise ValueError(
            "Passing extra keyword arguments to LogisticRegression.fit is only "
            f"supported if enable_metadata_routing=True. Got: {sorted(metadata)}."
        )
    if "_skl_callbacks" in vars(model):
        warn("mlfast's LogisticRegression does not call callbacks. Try verbose=1.")


def installed_parameters(state: dict[str, Any]) -> dict[str, Any]:
    """Translate parameters that the other version saved, to the same objective."""
    if "C" not in state or ("alpha" in state) == HAS_ALPHA:
        return state
    state = state.copy()
    if HAS_ALPHA:
        penalty, _ = state.pop("penalty", _UNSET), state.pop("n_jobs", None)
        state["alpha"], state["C"] = 0.0 if penalty is None else 1 / state["C"], _UNSET
        ratio = state.get("l1_ratio") or 0.0
        state["l1_ratio"] = {"l1": 1.0, "l2": 0.0}.get(penalty, ratio)
        for name, default in (("dual", False), ("intercept_scaling", 1)):
            if state.get(name) == default:
                del state[name]
        return state
    alpha = state.pop("alpha")
    if state["C"] == _UNSET:
        state["C"] = 1 / alpha if alpha else math.inf
    for name in ("dual", "intercept_scaling"):
        if state.get(name) == _UNSET:
            del state[name]
    if state.get("solver") in _ELASTIC_NET_SOLVERS[1:]:
        state["solver"] = "saga" if state.get("l1_ratio") else "lbfgs"
    return state
