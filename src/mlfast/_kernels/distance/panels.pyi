import numpy as np
from numpy.typing import NDArray

from mlfast._kernels.distance.metric import Geometry
from mlfast._kernels.distance.table import Table

MAX_WIDTH: int

class Panels:
    def __init__(
        self,
        table: Table,
        geometry: Geometry,
        bytes: bool,
        threads: int,
        order: NDArray[np.int32] | None = None,
        starts: NDArray[np.intp] | None = None,
        headroom: float = 1,
    ) -> None: ...
