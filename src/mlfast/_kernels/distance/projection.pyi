import numpy as np
from numpy.typing import NDArray

from mlfast._kernels.distance.metric import Geometry
from mlfast._kernels.distance.table import Table

_Doubles = NDArray[np.float64]

AXES_MULTIPLE: int

def draw_points(
    table: Table, geometry: Geometry, draws: int
) -> tuple[_Doubles, _Doubles, _Doubles]: ...

class Projection:
    stretch: float
    def __init__(
        self, geometry: Geometry, centre: _Doubles, scale: float, axes: _Doubles
    ) -> None: ...
    def apply(
        self, table: Table, are_queries: bool, threads: int
    ) -> tuple[NDArray[np.float32], _Doubles]: ...
