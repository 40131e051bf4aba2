import numpy as np
from numpy.typing import NDArray

from mlfast._kernels.distance.metric import Geometry
from mlfast._kernels.distance.table import Table

class Partition:
    order: NDArray[np.int32]
    def __init__(
        self, table: Table, geometry: Geometry, single: bool, threads: int
    ) -> None: ...
