"""The base of every estimator: all-or-nothing fits, hand-over and saving.

A concrete estimator lists this base before the scikit-learn class that it replaces. It
is always in one of three states: unfitted, fitted by mlfast (`_fitted_attributes` are
set), or handed over (a fitted scikit-learn estimator is in `_stock`, and nothing else).
"""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, Self, TypeVar, cast

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from mlfast._base.saved_state import pack_state, unpack_state
from mlfast._base.warn import warn
from mlfast._sklearn.parameters import check_parameters, parameter_defaults
from mlfast.exceptions import FallbackWarning

_Method = TypeVar("_Method", bound=Callable[..., Any])

_DLPACK_CPU = 1


class Estimator(BaseEstimator):
    _stock_class: ClassVar[type]
    # The parameters that mlfast honours. A newer scikit-learn may bring others.
    _known_parameters: ClassVar[frozenset[str]]
    # All that a fit may set, and the part of it that `_restore` makes anew.
    _fitted_attributes: ClassVar[tuple[str, ...]]
    _unsaved_attributes: ClassVar[tuple[str, ...]] = ()

    def _fit_natively(self, X: Any, y: Any) -> None:
        """Check the data and set the fitted attributes.

        An override takes by name whatever else its `fit` passes to `_fit`.
        """
        raise NotImplementedError

    def _warm_attributes(self) -> tuple[str, ...]:
        """Name the fitted attributes that the coming fit builds on."""
        return ()

    def _restore(self) -> None:
        """Check loaded fitted attributes, and rebuild those that are not saved."""
        raise NotImplementedError

    def _hand_over_cause(self, X: Any) -> str | None:
        """Name what mlfast cannot do in this fit, if anything."""
        for name, default in parameter_defaults(self._stock_class).items():
            if name not in self._known_parameters:
                value = getattr(self, name, default)
                if type(value) is not type(default) or repr(value) != repr(default):
                    return f"the parameter {name}={value!r}"
        device_of = getattr(type(X), "__dlpack_device__", None)
        if device_of is not None and device_of(X)[0] != _DLPACK_CPU:
            return "arrays on a GPU"
        return None

    def _fit(self, X: Any, y: Any = None, **metadata: Any) -> Self:
        """Fit, here or in scikit-learn. On any error, leave the estimator as it was."""
        check_parameters(self)
        before = self.__dict__
        try:
            self.__dict__ = attributes = before.copy()
            cause = self._hand_over_cause(X)
            kept = self._warm_attributes() if cause is None else ()
            for name in (*self._fitted_attributes, "_stock"):
                if name not in kept:
                    attributes.pop(name, None)
            if cause is None:
                self._fit_natively(X, y, **metadata)
            else:
                warn(
                    f"mlfast does not support {cause}, so this {type(self).__name__} "
                    "runs on scikit-learn, at its speed.",
                    FallbackWarning,
                )
                stock = self._stock_class(**self._stock_parameters())
                self._stock = stock.fit(X, y, **metadata)
        except BaseException:
            self.__dict__ = before
            raise
        return self

    def _stock_parameters(self) -> dict[str, Any]:
        defaults = parameter_defaults(self._stock_class)
        return {name: getattr(self, name, value) for name, value in defaults.items()}

    def _current_stock(self) -> Any:
        """Return a view of `_stock` that follows parameters set since the fit."""
        view: Any = object.__new__(self._stock_class)
        view.__dict__ = vars(self._stock) | self._stock_parameters()
        return view

    def __getattr__(self, name: str) -> Any:
        stock = self.__dict__.get("_stock")
        if stock is not None and name in vars(stock):
            return getattr(stock, name)
        # Fails again, with the error of the missing attribute or of its descriptor.
        return object.__getattribute__(self, name)

    def __sklearn_is_fitted__(self) -> bool:
        return "n_features_in_" in self.__dict__ or "_stock" in self.__dict__

    def __getstate__(self) -> dict[str, Any]:
        attributes = dict(super().__getstate__())
        for name in self._unsaved_attributes:
            attributes.pop(name, None)
        return pack_state(attributes, self._fitted_attributes)

    def __setstate__(self, state: dict[str, Any]) -> None:
        unpack_state(self, state, self._stock_class)
        if "_stock" in state or state.keys().isdisjoint(self._fitted_attributes):
            return
        try:
            self._restore()
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            name = type(self).__name__
            raise ValueError(f"The saved {name} is damaged: {error}") from error


def fitted_method(method: _Method) -> _Method:
    """Mark a public method that needs a fit. After a hand-over it is forwarded."""

    @functools.wraps(method)
    def call(self: Estimator, *args: Any, **kwargs: Any) -> Any:
        if "_stock" in self.__dict__:
            return getattr(self._current_stock(), method.__name__)(*args, **kwargs)
        if "n_features_in_" not in self.__dict__:
            check_is_fitted(self)
        return method(self, *args, **kwargs)

    return cast(_Method, call)
