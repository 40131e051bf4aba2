import numpy as np
from numpy.typing import NDArray

def expand(
    distances: NDArray[np.float64],
    nearest_groups: NDArray[np.intp],
    members: NDArray[np.int32],
    starts: NDArray[np.intp],
    query_groups: NDArray[np.int32],
    k: int,
    skip_self: bool,
    threads: int,
) -> tuple[NDArray[np.float64], NDArray[np.intp]]: ...
