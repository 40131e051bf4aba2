"""An estimator that holds a `Forest`, and shows it as scikit-learn's objects.

`tree_` and `estimators_` are views, made on first use. Users may assign or edit them,
and predictions then follow. What was last packed from them is remembered
outside the estimator, because a prediction never changes its attributes.
"""

import operator
import weakref
from collections.abc import Callable
from typing import Any, ClassVar

from sklearn.utils.validation import check_is_fitted

from mlfast._base.estimator import Estimator
from mlfast._sklearn.tree_edits import checksum
from mlfast._trees.forest import Forest

# For each estimator: the sources in its view, their checksums, and what they make.
_packed: weakref.WeakKeyDictionary[Any, tuple[list[Any], list[int], Forest]]
_packed = weakref.WeakKeyDictionary()


class ViewedForest(Estimator):
    _view: ClassVar[str]
    _forest: Forest

    def _make_view(self) -> Any:
        raise NotImplementedError

    def _sources_of(self, view: Any) -> list[Any]:
        """Return the objects in a view that tell whether it was edited."""
        raise NotImplementedError

    def _pack(self, sources: list[Any]) -> Forest:
        raise NotImplementedError

    def _check_forest(self, forest: Forest) -> None:
        """Raise ValueError unless the trees suit the estimator."""
        raise NotImplementedError

    def __getattr__(self, name: str) -> Any:
        if name != self._view or "_forest" not in self.__dict__:
            return super().__getattr__(name)
        made = self._make_view()
        view = self.__dict__.setdefault(name, made)
        if view is made:
            sources = self._sources_of(view)
            _packed[self] = sources, _checksums(sources), self._forest
        return view

    def _current_forest(self) -> Forest:
        if self._view not in self.__dict__:
            return self._forest
        sources = self._sources_of(self.__dict__[self._view])
        known, known_sums, packed = _packed.get(self, ([], [], None))
        sums = _checksums(sources)
        is_same = len(known) == len(sources) and all(map(operator.is_, known, sources))
        if packed is None or not is_same or sums != known_sums:
            packed = self._pack(sources)
            self._check_forest(packed)
            _packed[self] = sources, sums, packed
        return packed

    def _fitted_property(self, name: str, compute: Callable[[], Any]) -> Any:
        check_is_fitted(self)
        return getattr(self._stock, name) if "_stock" in self.__dict__ else compute()

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if "_forest" in state or self._view in state:
            state["_forest"] = self._current_forest().to_state()
        state.pop(self._view, None)
        return state

    def _restore(self) -> None:
        self._forest = Forest.from_state(self.__dict__["_forest"])
        self._check_forest(self._forest)


def _checksums(sources: list[Any]) -> list[int]:
    return [checksum(source) for source in sources if type(source) is not Forest]
