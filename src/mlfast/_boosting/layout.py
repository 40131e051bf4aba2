"""Arranges coded columns into groups, as `_kernels/boosting/matrix.pxd` describes."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mlfast._boosting.binning import Codes, Edges
from mlfast._kernels.boosting.bundles import MOST_BUNDLED_CODES, make_bundles
from mlfast._kernels.boosting.matrix import (
    CANDIDATE_MULTIPLE,
    FEATURE,
    GROUP,
    GROUP_CELLS,
    GROUP_STRIDE,
)

# A sheet should fit the second-level cache, but each costs eight bytes a row.
_SHEET_GROUPS, _MOST_SHEETS = 64, 16
_MOST_CANDIDATES = 2**29

# With NumPy's types, mypy takes seconds over each field of a structured array.
Numbers = Any


class Layout:
    """Uses up the codes. Columns that can never be split are left out."""

    def __init__(
        self,
        codes: Codes,
        edges: Edges,
        is_categorical: NDArray[np.bool_] | None,
        leaves: int,
        threads: int,
    ) -> None:
        self.count, self.total, self.width = codes.count, codes.total, len(edges.counts)
        columns: Numbers = np.zeros(self.width, FEATURE)
        columns["column"], columns["edges"] = np.arange(self.width), edges.counts
        columns["has_missing"] = codes.has_missing
        columns["is_categorical"] = 0 if is_categorical is None else is_categorical
        columns["common"] = columns["table"] = -1
        varies = (edges.counts > 0) | codes.has_missing

        (lines,) = varies[codes.dense_columns].nonzero()
        dense = columns[codes.dense_columns[lines]]
        kept_lines = self._bundle(dense, lines, codes, leaves, threads)
        self.lines = _compacted(codes.lines, kept_lines)
        thin = columns[codes.sparse_columns[varies[codes.sparse_columns]]]
        if codes.zero_codes is not None:
            thin["common"] = codes.zero_codes[thin["column"]]
            thin["group"] = len(kept_lines) + _pack_in_order(thin["edges"] + 2)
        self.features: Numbers = np.empty(len(dense) + len(thin), FEATURE)
        self.features[: len(dense)] = dense[dense["group"].argsort(kind="stable")]
        self.features[len(dense) :] = thin
        self._number_candidates()
        self._list_spreads()
        self.by_column = codes.by_column
        self.sheets = [self._sheet(*ends) for ends in self._sheet_ends(threads)]

    def _bundle(
        self, features: Numbers, lines: Numbers, codes: Codes, leaves: int, threads: int
    ) -> Numbers:
        """Give each dense feature its group, and return the line of each group."""
        # Validation rows may have gaps where the training rows have none.
        sizes = (
            features["edges"]
            + 1
            + (features["has_missing"] | (self.total > self.count))
        )
        (few,) = np.nonzero(sizes <= MOST_BUNDLED_CODES)
        # Each entry of a table costs about as much as a row of an average node saves.
        budget = min(self.count // leaves, 4096)
        leaders, common, self.tables = make_bundles(
            codes.lines, self.total, lines[few], sizes[few], budget, threads
        )
        (shared,) = np.nonzero(np.bincount(leaders)[leaders] > 1)
        features["common"][few[shared]] = common[shared]
        features["table"][few[shared]] = shared
        lines[few] = lines[few[leaders]]
        kept, features["group"] = np.unique(lines, return_inverse=True)
        return kept

    def _number_candidates(self) -> None:
        features = self.features
        edges, group = features["edges"], features["group"]
        features["candidates"] = np.where(
            features["is_categorical"],
            edges + 1 + features["has_missing"],
            edges + features["has_missing"] * (edges + 1),
        )
        sizes = np.bincount(group)
        groups: Numbers = np.zeros(len(sizes), GROUP)
        self.groups = groups
        groups["line"], groups["end_feature"] = np.arange(len(sizes)), sizes.cumsum()
        groups["first_feature"] = firsts = groups["end_feature"] - sizes
        groups["has_categories"] = np.bincount(group, features["is_categorical"]) > 0
        groups["bins"] = np.bincount(group, edges + 2)
        bins_before = _sums_before(edges + 2)
        features["first_bin"] = bins_before - bins_before[firsts[group]]

        counts = np.bincount(group, features["candidates"]).astype(np.int64)
        padded = (counts // CANDIDATE_MULTIPLE + 1) * CANDIDATE_MULTIPLE
        self.candidates = int(padded.sum())
        if self.candidates > _MOST_CANDIDATES:
            raise ValueError(
                f"The features have {self.candidates:,} possible splits in all, and "
                f"the limit is {_MOST_CANDIDATES:,}: lower max_bins."
            )
        groups["first_candidate"] = _sums_before(padded)
        groups["totals"] = groups["first_candidate"] + counts
        before = _sums_before(features["candidates"])
        within = before - before[firsts[group]]
        features["first_candidate"] = groups["first_candidate"][group] + within

    def _list_spreads(self) -> None:
        members = self.features[self.features["table"] >= 0]
        tables = self.tables[members["table"]]
        member, cell = np.nonzero(tables != members["common"][:, None])
        group = members["group"][member]
        # By cell, so that successive additions go to different bins.
        order = np.lexsort((cell, group))
        bins = members["first_bin"][member] + tables[member, cell]
        self.spreads = np.column_stack([cell, bins])[order]
        sizes = np.bincount(group, minlength=len(self.groups))
        self.groups["first_spread"] = _sums_before(sizes)
        self.groups["end_spread"] = sizes.cumsum()

    def _sheet_ends(self, threads: int) -> list[tuple[int, int]]:
        first, count = len(self.lines), len(self.groups) - len(self.lines)
        rounds = min(count // _SHEET_GROUPS, _MOST_SHEETS) // threads
        sheets = min(max(rounds, 1) * threads, count)
        ends = [first + i * count // max(sheets, 1) for i in range(sheets + 1)]
        return list(itertools.pairwise(ends))

    def _sheet(self, first: int, end: int) -> tuple[int, int, Any]:
        start, stop = (
            self.groups["first_feature"][first],
            self.groups["end_feature"][end - 1],
        )
        features = self.features[start:stop]
        table = self.by_column[:, features["column"]]
        first_cells = (features["group"] - first) * GROUP_STRIDE + features["first_bin"]
        table.data = table.data + first_cells.repeat(np.diff(table.indptr))
        return first, end, table.tocsr()


def _sums_before(sizes: Numbers) -> Numbers:
    return np.asarray(sizes.cumsum(dtype=np.int64) - sizes)


def _pack_in_order(sizes: Numbers) -> Numbers:
    groups, group, used = [], 0, 0
    for size in sizes.tolist():
        if used + size > GROUP_CELLS:
            group, used = group + 1, 0
        used += size
        groups.append(group)
    return np.array(groups, np.int32)


def _compacted(lines: NDArray[np.uint8], kept: Numbers) -> NDArray[np.uint8]:
    """Keep some rows in place, so that the others' memory is returned at once."""
    for place in np.flatnonzero(kept != np.arange(len(kept))):
        lines[place] = lines[kept[place]]
    lines.resize((len(kept), lines.shape[1]), refcheck=False)
    return lines
