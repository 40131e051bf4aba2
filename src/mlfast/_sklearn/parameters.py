"""Constructor parameters, as the installed scikit-learn defines and checks them."""

import functools
import inspect
from collections.abc import Hashable, Mapping
from typing import Any

from sklearn import get_config

_IMMUTABLE_TYPES = frozenset({type(None), bool, int, float, str})
_MAX_REMEMBERED = 1024
_accepted: set[Hashable] = set()


@functools.lru_cache(maxsize=256)
def parameter_defaults(estimator_class: type[Any]) -> Mapping[str, Any]:
    """Map the constructor's parameters to their defaults, or to `Parameter.empty`."""
    _, *parameters = inspect.signature(estimator_class.__init__).parameters.values()
    return {p.name: p.default for p in parameters if p.kind is not p.VAR_KEYWORD}


def check_parameters(estimator: Any) -> None:
    """Raise scikit-learn's error for a parameter outside its constraints."""
    if get_config()["skip_parameter_validation"]:
        return
    # The check takes 50 µs, a tenth of a small fit, so settings that passed are
    # remembered. The types are part of the key because 1 == 1.0 == True.
    estimator_class: type = type(estimator)
    values = [getattr(estimator, name) for name in parameter_defaults(estimator_class)]
    types = tuple(map(type, values))
    immutable = _IMMUTABLE_TYPES.issuperset(types)
    key = (estimator_class, types, *values)
    if immutable and key in _accepted:
        return
    estimator._validate_params()
    if immutable:
        if len(_accepted) >= _MAX_REMEMBERED:
            _accepted.clear()
        _accepted.add(key)
