import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

def log_shares(
    counts: _Floats,
    wholes: _Floats | None,
    smoothing: _Floats,
    totals: _Floats,
    threads: int,
) -> _Floats: ...
def log_complements(logs: _Floats, threads: int) -> _Floats: ...
