"""Pass a workload's arrays between processes, in files that any NumPy version reads."""

from pathlib import Path

import numpy as np
from scipy import sparse

from bench.definitions import Data


def save_data(data: Data, folder: Path) -> None:
    for name, array in data.items():
        if sparse.issparse(array):
            sparse.save_npz(folder / name, array, compressed=False)
        else:
            np.save(folder / name, array)


def load_data(folder: Path) -> Data:
    readers = {".npy": np.load, ".npz": sparse.load_npz}
    return {path.stem: readers[path.suffix](path) for path in folder.iterdir()}
