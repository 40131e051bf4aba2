from typing import Any

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

NODE: np.dtype[Any]
FLAGS: dict[str, int]

def find_fault(
    tree: NDArray[Any], flags: NDArray[np.uint8], width: int, answers: int, sets: int
) -> str | None: ...
def find_depths(
    trees: NDArray[Any], parents_out: NDArray[np.int32]
) -> NDArray[np.int32]: ...
def trace_paths(
    leaves: NDArray[np.int64], parents: NDArray[np.int32], ends: NDArray[np.int64]
) -> NDArray[np.int32]: ...
def merge_children(
    tree: NDArray[Any],
    values: _Floats,
    counts: _Floats,
    weights: _Floats,
    impurities: _Floats,
    is_logarithmic: bool,
    unit: float,
) -> None: ...
def float32_limits(thresholds: _Floats) -> _Floats: ...
def prune(tree: NDArray[Any], risks: _Floats, alpha: float) -> NDArray[np.bool_]: ...
def weakest_links(tree: NDArray[Any], risks: _Floats) -> tuple[_Floats, _Floats]: ...
