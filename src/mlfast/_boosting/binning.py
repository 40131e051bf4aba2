"""From a table to its bins: the edges of each column, and the code of each value."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mlfast._base.columns import as_rows
from mlfast._boosting.samples import Samples
from mlfast._kernels.boosting.binning import code_dense, code_sparse, find_edges
from mlfast._kernels.boosting.source import Source

# The most rows that decide the edges, as in scikit-learn.
_SAMPLED_ROWS = 200_000
# A sparse column with a greater share of stored values is faster to count as bytes.
_DENSE_SHARE = 1 / 10
_LINE = 64


class Edges(NamedTuple):
    values: NDArray[np.float64]
    starts: NDArray[np.int64]
    counts: NDArray[np.int32]


@dataclasses.dataclass
class Codes:
    """The codes of the training rows, and after them those of the validation rows."""

    count: int
    total: int
    has_missing: NDArray[np.bool_]  # for each column, in the training rows
    dense_columns: NDArray[np.intp]
    lines: NDArray[np.uint8]  # one for each of those, padded for vector loads
    sparse_columns: NDArray[np.intp]
    by_column: Any = None  # CSC of the stored values' codes
    zero_codes: NDArray[np.uint8] | None = None


def choose_edges(
    training: Samples, most_bins: int, category_counts: Sequence[int], threads: int
) -> Edges:
    """A categorical column has a count that is not negative, and a bin for each."""
    if len(training) > _SAMPLED_ROWS:
        # One row from each stretch, at a place that is the same in every fit.
        ends = np.arange(_SAMPLED_ROWS + 1) * len(training) // _SAMPLED_ROWS
        training = training.take(np.random.default_rng(0).integers(ends[:-1], ends[1:]))
    if sparse.issparse(training.columns):
        sample = as_rows(training.columns, training.chosen).tocsc()
    else:
        sample = Source(training.columns, training.chosen)
    edges = Edges(*find_edges(sample, training.weights, most_bins, threads))
    for column, count in enumerate(category_counts):
        if count > 0:
            start, edges.counts[column] = edges.starts[column], count - 1
            edges.values[start : start + count - 1] = np.arange(count - 1) + 0.5
    return edges


def encode(
    parts: Sequence[Samples], edges: Edges, min_leaf: int, threads: int
) -> Codes:
    """Take the training rows, and perhaps the validation rows."""
    count, total = len(parts[0]), sum(map(len, parts))
    if sparse.issparse(parts[0].columns):
        tables = [sparse.csr_array(as_rows(p.columns, p.chosen)) for p in parts]
        table = sparse.vstack(tables).tocsc()
        return _encode_sparse(table, count, edges, min_leaf, threads)
    width = len(edges.counts)
    lines, start, missing = _empty_lines(width, total), 0, []
    for part in parts:
        if sparse.issparse(part.columns):
            source = Source(as_rows(part.columns, part.chosen).toarray())
        else:
            source = Source(part.columns, part.chosen)
        missing.append(code_dense(source, edges, lines[:, start:], threads))
        start += len(part)
    return Codes(count, total, missing[0], np.arange(width), lines, np.arange(0))


def _encode_sparse(
    table: Any, count: int, edges: Edges, min_leaf: int, threads: int
) -> Codes:
    total, width = table.shape
    has_missing = np.zeros(width, bool)
    (gaps,) = np.nonzero(np.isnan(table.data) & (table.indices < count))
    has_missing[table.indptr.searchsorted(gaps, side="right") - 1] = True
    table.data, zero_codes = code_sparse(table, edges, threads)
    stored = np.diff(table.indptr)
    (dense,) = np.nonzero(stored > _DENSE_SHARE * total)
    lines = _empty_lines(len(dense), total)
    for line, column in zip(lines, dense, strict=True):
        entries = slice(*table.indptr[column : column + 2])
        line[:] = zero_codes[column]
        line[table.indices[entries]] = table.data[entries]
    # The zeros stay together, so the others must be enough for a leaf.
    (thin,) = np.nonzero((stored >= min_leaf) & (stored <= _DENSE_SHARE * total))
    return Codes(count, total, has_missing, dense, lines, thin, table, zero_codes)


def _empty_lines(count: int, rows: int) -> NDArray[np.uint8]:
    # An odd number of cache lines keeps the columns out of each other's cache sets.
    return np.empty((count, (rows // _LINE + 2 | 1) * _LINE), np.uint8)
