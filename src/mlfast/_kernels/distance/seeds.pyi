import numpy as np
from numpy.typing import NDArray

from mlfast._kernels.distance.metric import Geometry
from mlfast._kernels.distance.table import Table

_Doubles = NDArray[np.float64]

def farthest_first(
    table: Table, geometry: Geometry, draws: int, most: int, enough: float = -1
) -> tuple[NDArray[np.int32], _Doubles, _Doubles, _Doubles]: ...
