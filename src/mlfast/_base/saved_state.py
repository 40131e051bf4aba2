"""What a pickle of an estimator holds: a format number, plain arrays and scalars.

The state is the estimator's attributes, less what can be rebuilt. Fitted sparse rows
and routing requests are taken apart, so that no SciPy or scikit-learn layout is stored.
"""

import inspect
from collections.abc import Iterable
from typing import Any

from scipy import sparse

from mlfast._base.sparse_rows import csr_from_parts
from mlfast._sklearn.parameters import parameter_defaults
from mlfast._sklearn.routing import REQUEST_ATTRIBUTE, export_requests, import_requests

# Raise this whenever an older mlfast would misread the state.
FORMAT = 1

_FORMAT_KEY = "_mlfast_format"
_SPARSE_KEY = "_mlfast_sparse"
_REQUESTS_KEY = "_mlfast_requests"


def pack_state(attributes: dict[str, Any], fitted: Iterable[str]) -> dict[str, Any]:
    """Return the state to save for an estimator's attributes."""
    state: dict[str, Any] = {**attributes, _FORMAT_KEY: FORMAT}
    for name in fitted:
        if sparse.issparse(state.get(name)):
            rows = state.pop(name)
            state.setdefault(_SPARSE_KEY, {})[name] = {
                "data": rows.data,
                "indices": rows.indices,
                "indptr": rows.indptr,
                "shape": tuple(map(int, rows.shape)),
                "is_matrix": not isinstance(rows, sparse.sparray),
            }
    if REQUEST_ATTRIBUTE in state:
        state[_REQUESTS_KEY] = export_requests(state.pop(REQUEST_ATTRIBUTE))
    return state


def unpack_state(estimator: Any, state: dict[str, Any], stock_class: type) -> None:
    """Set the attributes of a blank estimator from saved state."""
    state = state.copy()
    _check_format(state.pop(_FORMAT_KEY, None), type(estimator).__name__)
    requests = state.pop(_REQUESTS_KEY, None)
    for name, parts in state.pop(_SPARSE_KEY, {}).items():
        state[name] = csr_from_parts(**parts)
    # The installed scikit-learn may have parameters that the saving one lacked.
    defaults = {
        name: default
        for owner in (stock_class, type(estimator))
        for name, default in parameter_defaults(owner).items()
        if default is not inspect.Parameter.empty
    }
    vars(estimator).update(defaults | state)
    if requests is not None:
        import_requests(estimator, requests)


def _check_format(number: object, name: str) -> None:
    if not isinstance(number, int) or number < 1:
        raise ValueError(
            f"This {name} was not saved by mlfast: it has no format number."
        )
    if number > FORMAT:
        raise ValueError(
            f"This {name} was saved in format {number}, and the installed mlfast reads "
            f"formats up to {FORMAT}. Upgrade mlfast, or fit the model again."
        )
