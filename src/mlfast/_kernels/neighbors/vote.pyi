from typing import Any

import numpy as np
from numpy.typing import NDArray

def elect(
    starts: NDArray[np.intp],
    indices: NDArray[np.intp],
    weights: NDArray[np.float64] | None,
    labels: NDArray[np.intp],
    classes: int,
    with_shares: bool,
    threads: int,
) -> tuple[NDArray[np.intp], NDArray[np.float64] | None]: ...
def average(
    starts: NDArray[np.intp],
    indices: NDArray[np.intp],
    weights: NDArray[np.float64] | None,
    targets: NDArray[np.floating[Any]],
    threads: int,
) -> NDArray[np.float64]: ...
def inverse_distances(
    starts: NDArray[np.intp], distances: NDArray[np.float64], threads: int
) -> NDArray[np.float64]: ...
