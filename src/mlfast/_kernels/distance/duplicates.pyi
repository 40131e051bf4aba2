import numpy as np
from numpy.typing import NDArray

from mlfast._kernels.distance.table import Table

_Numbers = NDArray[np.int32]

def group_rows(table: Table, draws: int, threads: int) -> tuple[_Numbers, _Numbers]: ...
def list_members(groups: _Numbers, count: int) -> tuple[_Numbers, NDArray[np.intp]]: ...
