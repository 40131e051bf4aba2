"""Readers for the files in the folder of real data. Each returns shuffled rows."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from bench.definitions import Data

# name: file, columns once strings are one-hot, classes
LABELLED = {
    "adult": ("adult.parquet", 105, 2),
    "covertype": ("covertype_50k.parquet", 54, 7),
    "letter": ("letter.parquet", 16, 26),
    "fashion": ("fashion_mnist.parquet", 784, 10),
    "california": ("california_housing.parquet", 13, 0),
    "flights": ("nycflights13.parquet", 134, 0),
    "newsgroups": ("newsgroups_counts.npz", 50_684, 20),
}


def labelled_table(path: Path, dtype: str) -> Data:
    """Read numeric columns as `X`, and the column `target` as class numbers `y`."""
    frame = _read_parquet(path)
    _, y = np.unique(frame.pop("target"), return_inverse=True)
    return _shuffled(X=np.ascontiguousarray(frame.to_numpy(), dtype=dtype), y=y)


def one_hot_table(path: Path, rows: int, unused: tuple[str, ...]) -> Data:
    """Read labelled rows as float64, with strings one-hot and gaps at the median."""
    import pandas as pd

    frame = _read_parquet(path).dropna(subset="target")
    frame = frame.drop(columns=list(unused), errors="ignore")
    y = frame.pop("target").to_numpy()
    frame = pd.get_dummies(frame)
    chosen = np.random.default_rng(0).permutation(len(y))[:rows]
    frame = frame.iloc[chosen].astype(float)
    return {"X": np.ascontiguousarray(frame.fillna(frame.median())), "y": y[chosen]}


def coded_table(path: Path, unused: tuple[str, ...]) -> Data:
    """Read labelled rows as float64, with strings as numbers and gaps as NaN."""
    frame = _read_parquet(path).dropna(subset="target")
    frame = frame.drop(columns=list(unused), errors="ignore")
    y = frame.pop("target").to_numpy()
    for name in frame.select_dtypes(exclude="number"):
        codes, _ = frame[name].factorize()
        frame[name] = np.where(codes < 0, np.nan, codes)
    return _shuffled(X=frame.to_numpy(dtype=float), y=y)


def map_points(path: Path, dtype: str) -> Data:
    """Read latitude and longitude, in radians."""
    degrees = _read_parquet(path)[["Latitude", "Longitude"]].to_numpy()
    return _shuffled(X=np.ascontiguousarray(np.radians(degrees), dtype=dtype))


def word_counts(path: Path, dtype: str) -> Data:
    return _shuffled(X=sparse.csr_array(sparse.load_npz(path), dtype=dtype))


def _read_parquet(path: Path) -> Any:
    # Workers import this module too, and the second interpreter need not have pandas.
    import pandas as pd

    return pd.read_parquet(path)


def _shuffled(**data: Any) -> Data:
    order = np.random.default_rng(0).permutation(data["X"].shape[0])
    return {name: array[order] for name, array in data.items()}
