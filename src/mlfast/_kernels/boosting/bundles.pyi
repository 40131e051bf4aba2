import numpy as np
from numpy.typing import NDArray

MOST_BUNDLED_CODES: int

def make_bundles(
    codes: NDArray[np.uint8],
    count: int,
    columns: NDArray[np.int64],
    sizes: NDArray[np.int32],
    budget: int,
    threads: int,
) -> tuple[NDArray[np.int32], NDArray[np.uint8], NDArray[np.uint8]]: ...
