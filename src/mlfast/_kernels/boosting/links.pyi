import numpy as np
from numpy.typing import NDArray

def class_probabilities(
    scores: NDArray[np.float64], factor: float, threads: int
) -> NDArray[np.float64]: ...
