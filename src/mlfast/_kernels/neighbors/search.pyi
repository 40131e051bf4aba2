import numpy as np
from numpy.typing import NDArray

from mlfast._kernels.distance.metric import Geometry
from mlfast._kernels.distance.screen import Screen
from mlfast._kernels.distance.table import Table

_Doubles = NDArray[np.float64]
_Indices = NDArray[np.intp]

OVERFLOW: str

class Search:
    cost: tuple[float, float]
    def __init__(
        self,
        screen: Screen,
        queries: Table,
        threads: int,
        order: NDArray[np.int32] | None = None,
        homes: NDArray[np.int32] | None = None,
        skip_self: bool = False,
    ) -> None: ...
    def measure_by(
        self,
        rows: Table,
        queries: Table,
        geometry: Geometry,
        stretch: float,
        errors: _Doubles,
    ) -> None: ...
    def probe_nearest(self, k: int) -> None: ...
    def probe_within(self, radii: _Doubles) -> None: ...
    def nearest(self, k: int, check: bool = True) -> tuple[_Doubles, _Indices]: ...
    def within(
        self, radii: _Doubles, by_distance: bool, budget: int | None = None
    ) -> tuple[_Indices, _Indices, _Doubles] | None: ...
